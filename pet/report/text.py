"""Tables as data, and as plain text. `parts.html` draws the same tables as HTML."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text with its control characters escaped, so that it cannot steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns of plain text. No cell is cut, wrapped or read as markup."""
    from rich.console import Console
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    for row in (header, *rows):
        grid.add_row(*(printable(cell).replace("\n", "\\n") for cell in row))
    console = Console(width=sys.maxsize, height=1, markup=False, emoji=False, highlight=False)
    lines = console.render_lines(grid, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


def joined(*parts: object, by: str = "\n") -> str:
    """The text of the parts that are there, by default a line for each."""
    return by.join(str(part) for part in parts if part)


def shown(value: float | None, style: str) -> str:
    """A figure in a format, or a dash if there is none."""
    return "-" if value is None else format(value, style)


def rate(share: float) -> str:
    """A share as a percentage, with enough digits to tell it from none and from all."""
    room = min(share, 1 - share)
    return f"{share:.{1 if room >= 0.01 or room <= 0 else 2 if room >= 0.001 else 3}%}"


class Figures(NamedTuple):
    """A table of text between a title and a caption. A page marks the `flagged` rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    caption: str = ""
    flagged: Collection[int] = ()

    def __str__(self) -> str:
        return joined(self.title, table(self.header, self.rows), self.caption)


Parts = Sequence[str | Figures]  # paragraphs and tables, in reading order
