"""Results go to standard output; remarks and progress to standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pet.report.text import printable

if TYPE_CHECKING:
    from registry.artifact import LoadedVersion


def say(text: object) -> None:
    """Print a remark on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def tell(text: object) -> None:
    """Print a result on standard output."""
    print(printable(text), flush=True)


def tell_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def say_remarks_of(logger: logging.Logger) -> None:
    """Send what a package logs, from INFO up, to standard error."""
    logger.handlers = [_Remarks()]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def stored_metrics(loaded: "LoadedVersion") -> str:
    from pet.report.summaries import metrics_table

    return str(metrics_table(loaded.about.metrics, loaded.basis, loaded.model))


def say_warnings(counts: Mapping[tuple[str, str], int]) -> None:
    for (column, kind), count in counts.items():
        say(f"Warning: column {column!r}: {kind} in {count:,} row{'s' * (count > 1)}")


Advance = Callable[[int, int | None], None]  # done, of how many


@contextmanager
def progress() -> Iterator[Callable[[str], Advance]]:
    """Gives a function that starts a bar. Off a terminal, nothing is drawn."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    drawn = console.is_terminal
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not drawn
    ) as bars:

        def start(description: str) -> Advance:
            task = bars.add_task(printable(description), total=None)
            return lambda done, total: bars.update(task, completed=done, total=total)

        yield start
