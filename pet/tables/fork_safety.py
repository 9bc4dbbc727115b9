"""Forked processes. A child inherits polars' pool without its threads, and would wait for ever."""

import os
from contextlib import suppress
from pathlib import Path

from pet.errors import PetError

_pool = {"was_running": False, "is_lost": False}


def _before_fork() -> None:
    for thread in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # it has just ended
            _pool["was_running"] |= thread.read_text().startswith(("polars-", "async-executor"))


os.register_at_fork(
    before=_before_fork, after_in_child=lambda: _pool.update(is_lost=_pool["was_running"])
)


def polars_is_lost() -> bool:
    """Whether this process was forked from one that had used polars."""
    return _pool["is_lost"]


def needs_polars(work: str) -> None:
    """Refuse work that would hang."""
    if polars_is_lost():
        raise PetError(
            f"{work} cannot run in a forked process, since polars' threads do not survive a fork; "
            "start it with multiprocessing.get_context('spawn'), or use joblib"
        )
