"""Results go to standard output; remarks and progress to standard error."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pet.evaluation.provenance import Basis
    from pet.scoring.model import Model
    from registry.artifact import LoadedVersion

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text with its control characters escaped, so that it cannot steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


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


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns of plain text. No cell is cut, wrapped or read as markup."""
    from rich.console import Console
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    for row in (header, *rows):
        grid.add_row(*(printable(cell).replace("\n", "\\n") for cell in row))
    console = Console(width=sys.maxsize, height=1, markup=False, emoji=False, highlight=False)
    lines = console.render_lines(grid, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


def metrics_table(metrics: Mapping[str, float], basis: "Basis | None", model: "Model") -> str:
    """Metrics as a table, with the rows and the priors that they were measured under."""
    from pet.evaluation.provenance import priors_in_words
    from pet.explanations.summary import metric_rows

    lines = ["No metrics: it was registered without test rows."]
    if basis is not None:
        header = f"on {basis.counted}", "model", "class frequencies alone"
        lines = [table(header, metric_rows(metrics)), str(basis)]
    return "\n".join(filter(None, [*lines, priors_in_words(model)]))


def stored_metrics(loaded: "LoadedVersion") -> str:
    return metrics_table(loaded.about.metrics, loaded.basis, loaded.model)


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
