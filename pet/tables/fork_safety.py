"""Forked processes. A child inherits polars' pool without its threads, and would wait for ever."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from pet.errors import PetError

_IMPORTER = os.getpid()


def _runs_polars(process: int) -> bool:
    for thread in Path(f"/proc/{process}/task").glob("*/comm"):
        with suppress(OSError):  # it has just ended
            if thread.read_text().startswith(("polars-", "async-executor")):
                return True
    return False


@cache
def _is_lost_in(process: int) -> bool:
    if process == _IMPORTER or _runs_polars(process):
        return False
    is_orphan = Path("/proc/self").exists() and not Path(f"/proc/{_IMPORTER}").exists()
    return is_orphan or _runs_polars(_IMPORTER) or _runs_polars(os.getppid())


def polars_is_lost() -> bool:
    """Whether this process was forked from one that has used polars, or may have."""
    return _is_lost_in(os.getpid())


def needs_polars(work: str) -> None:
    """Refuse work that would hang."""
    if polars_is_lost():
        raise PetError(
            f"{work} cannot run in a forked process, since polars' threads do not survive a fork; "
            "start it with multiprocessing.get_context('spawn'), or use joblib"
        )
