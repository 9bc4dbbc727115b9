"""Results go to standard output; remarks and progress to standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pet.report.text import printable


def say(text: object) -> None:
    """Print a remark on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def tell(text: object) -> None:
    """Print a result on standard output."""
    print(printable(text), flush=True)


def tell_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


class Remarks(logging.Handler):
    """Hands each message that is logged to a function."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


@contextmanager
def progress() -> Iterator[Callable[[str], Callable[..., None]]]:
    """Gives a function that starts a bar, which is told how many are done, and of how many. Off a
    terminal, nothing is drawn."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from pet.sources.blocks import showing

    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bars:

        def start(description: str) -> Callable[..., None]:
            task = bars.add_task(printable(description), total=None)
            return lambda done, total=None: bars.update(task, completed=done, total=total)

        with showing(start):
            yield start
