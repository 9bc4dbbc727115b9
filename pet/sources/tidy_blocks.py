"""Tidy stretches of delimited text, which Arrow's reader splits far faster than `split_lines`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

Line = tuple[int, list[str]]  # its number in the file, and its cells
Pieces = Iterator[Iterable[Line]]  # a grid in stretches, each read to its end before the next

MAX_CELL = 2**24  # characters
_BLANK = r"^[\s\x1c-\x1f]*$"  # as `str.strip` has it


@dataclass(frozen=True)
class Block:
    """Consecutive lines that are one row each, all equally wide, and none of them blank."""

    first: int  # its number in the file
    cells: pl.DataFrame

    def __iter__(self) -> Iterator[Line]:
        return enumerate(map(list, self.cells.iter_rows()), self.first)

    def has_row(self, fits: Callable[[int, pl.Series], pl.Series]) -> bool:
        """Whether every cell of some row fits. As a rule, the first column settles it."""
        rows = None
        for place in range(self.cells.width):
            column = self.cells.to_series(place)
            found = fits(place, column if rows is None else column.gather(rows))
            if not found.any():
                return False
            rows = np.flatnonzero(found) if rows is None else rows[found.to_numpy()]
        return True


def _holds(text: str, pattern: str) -> bool:
    """By polars' regular expressions, which are many times faster than Python's."""
    return bool(pl.Series([text]).str.contains(pattern).item())


def _has_plain_quotes(text: str, ends: str) -> bool:
    """Whether each quote encloses a whole cell on one line, and no bare cell is padded."""
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^ "{ends}][^"{ends}]*)?'
    return _holds(text, rf"\A{cell}(?:[{ends}]{cell})*\z")


def tidy_block(text: str, separator: str, width: int, first: int) -> Block | None:
    """Whole lines as a block, or None if any of them needs a closer look."""
    is_usual = width > 1 and separator.isascii() and separator not in " \\\0"
    if not is_usual or len(text) > MAX_CELL or "\0" in text or text.startswith("\ufeff"):
        return None
    if "\\" in text and ('\\"' in text or "\\" + separator in text):
        return None
    ends = rf"\r\n\x{ord(separator):02x}"  # of a cell
    if (has_quotes := '"' in text) and not _has_plain_quotes(text, ends):
        return None
    data = text.encode()
    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=separator, quote_char=has_quotes and '"', ignore_empty_lines=False
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:  # a line of another width
        return None
    cells = pl.DataFrame(table)
    if not has_quotes and " " in text and (text[0] == " " or _holds(text, f"[{ends}] ")):
        cells = cells.select(pl.all().str.strip_chars_start(" "))
    block = Block(first, cells)
    return None if block.has_row(lambda _, column: column.str.contains(_BLANK)) else block
