"""Finding the table in a grid of text cells, from a CSV file or a sheet."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

import numpy as np
import polars as pl

from pet.errors import LimitError, PetError, RowError, counted
from pet.sources.batch import Batch, Choose, Line, frame_of
from pet.sources.layout_checks import RECENT_ROWS, end_doubts, is_data_row, start_doubts
from pet.sources.read_options import ReadOptions
from pet.tables.frames import refuse_duplicates
from pet.tables.values import fold

Pieces = Iterator[Iterable[Line]]  # a grid in stretches, each read to its end before the next
Restore = Callable[[pl.Series], pl.Series]

BATCH_CELLS = 600_000  # text cells held as Python objects at one time
SAMPLE_LINES = 100
FIRST_ROWS = 20  # the rows that the first one is compared with
MAX_EMPTY_ROWS = 2**20  # in a run: as many as a sheet can have


@dataclass(frozen=True)
class TidyBlock:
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


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def usual_width(sample: Sequence[Line]) -> tuple[int, int]:
    """How many lines have the commonest number of cells (above one), and that number."""
    widths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def find_header(sample: Sequence[Line], expected: Collection[str]) -> tuple[int, int]:
    """The header's place in the sample, and how many of the expected names it has. Titles and
    notes are narrower than the table, and a row of group names lacks the expected ones."""
    wanted = {fold(name) for name in expected}
    fills = [_filled(cells) for _, cells in sample]
    usual = float(np.median([fill for fill in fills if fill] or [0]))
    folded = cache(fold)
    matches = [len(wanted and wanted.intersection(map(folded, cells))) for _, cells in sample]
    wide = [2 * fill > usual or found > 1 for fill, found in zip(fills, matches, strict=True)]
    best = max(range(len(sample)), key=lambda at: (wide[at], matches[at], -at), default=0)
    return best, matches[best] if sample else 0


def _top(pieces: Pieces, count: int) -> tuple[list[Line], Pieces]:
    """The first lines, and the rest."""
    top: list[Line] = []
    for lines in map(iter, pieces):
        top += islice(lines, count - len(top))
        if len(top) == count:
            return top, chain([lines], pieces)
    return top, pieces


def _header(
    sample: list[Line], expected: Collection[str], options: ReadOptions
) -> tuple[int, list[str]]:
    """The header's place in the sample, which is -1 if the names are given, and its cells."""
    if options.columns:
        return 0 if options.header_line else -1, list(options.columns)
    if options.header_line:
        return 0, sample[0][1]
    at, matches = find_header(sample, expected)
    number, header = sample[at]
    is_known = matches == len(expected) > 1
    if not is_known and is_data_row(header, [cells for _, cells in sample[at + 1 :]]):
        raise PetError(
            f"the file seems to have no header: line {number} is like the rows below it; name its "
            f"{len(header):,} columns with {options.spell('columns', 'A,B,...')}, or take that "
            f"line as the names with {options.spell('header_line', number)}"
        )
    return at, header


class _Body:
    """The rows under a header.

    Those that hold something wait in `held`, a frame of each row's line and then its cells, until
    it is certain that they are not among the last. Empty rows wait as their lines alone.
    """

    def __init__(self, header: list[str], names: list[str], usual_width: int) -> None:
        self.header = header
        self.width = len(names)
        self.places = {name: str(place) for place, name in enumerate(names)}
        self.widths = {len(header), usual_width}  # those that spare separators explain
        self.size = max(1, BATCH_CELLS // max(self.width, 10))
        self.held = self._frame([])
        self.empty: list[int] = []
        self.ragged: dict[int, int] = {}  # the number of fields, by line
        self.notes: dict[tuple[str, str], tuple[int, int]] = {}  # a remark's count, and first line
        self.given = 0

    def note(self, what: str, noun: str, lines: Sequence[int]) -> None:
        if lines:
            count, first = self.notes.get((what, noun), (0, lines[0]))
            self.notes[what, noun] = count + len(lines), first

    def remarks(self) -> Iterator[str]:
        for (what, noun), (count, first) in self.notes.items():
            which = "line" if count == 1 else "the first is line"
            yield f"{what.format(counted(count, noun))} ({which} {first})."

    def _frame(self, lines: list[Line]) -> pl.DataFrame:
        cells = list(chain.from_iterable(row for _, row in lines))
        columns = [
            pl.Series(str(at), cells[at :: self.width], pl.String) for at in range(self.width)
        ]
        return pl.DataFrame([pl.Series("line", [line for line, _ in lines], pl.UInt32), *columns])

    def _filled_rows(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Each as wide as the table. A bare line is an empty row only in a table of one column."""
        for line, cells in lines:
            if cells == self.header:
                self.note("Left out {} of the header", "repeat", [line])
            elif not any(map(str.strip, cells)):
                if len(cells) > 1 or len(self.header) == 1:
                    self.empty.append(line)
                if len(self.empty) > MAX_EMPTY_ROWS:
                    raise LimitError(f"too many empty rows follow line {self.empty[0]}")
            elif (count := len(cells)) == self.width:
                yield line, cells
            else:
                if count < self.width or count not in self.widths or _filled(cells[self.width :]):
                    self.ragged[line] = count
                yield line, (cells + [""] * self.width)[: self.width]

    def frames(self, pieces: Pieces) -> Iterator[pl.DataFrame]:
        for piece in pieces:
            if (
                isinstance(piece, TidyBlock)
                and piece.cells.width == len(self.header) == self.width
                and not piece.has_row(lambda at, column: column == self.header[at])
            ):
                yield piece.cells.with_row_index("line", piece.first)
            else:
                rows = self._filled_rows(piece)
                while part := list(islice(rows, self.size)):
                    yield self._frame(part)

    def hold(self, count: int, frames: Iterator[pl.DataFrame]) -> bool:
        """Reads on until so many rows are held. False if the table ends first."""
        while self.held.height < count:
            if (frame := next(frames, None)) is None:
                return False
            self.held = self.held.vstack(frame)
        return True

    def lines(self, rows: pl.DataFrame) -> list[Line]:
        """Some of the held rows, as they were written."""
        return [(line, cells[: self.ragged.get(line)]) for line, *cells in rows.iter_rows()]

    def take(self, count: int) -> tuple[pl.DataFrame, list[int]]:
        """The first rows that are held, and the lines of the empty rows among them."""
        rows = self.held.head(count)
        self.held = self.held.slice(count)
        among = bisect(self.empty, rows["line"][-1]) if rows.height else 0
        empty = self.empty[:among]
        del self.empty[:among]
        return rows, empty

    def batches(self, count: int, kept: list[str], restore: Restore) -> Iterator[Batch]:
        """So many of the held rows, with the empty ones in their places."""
        rows, empty = self.take(count)
        self.note("Read {} as missing values", "empty row", empty)
        lines = np.concatenate([rows["line"], np.array(empty, np.int64)])
        order = np.argsort(lines, kind="stable")
        columns = [restore(rows[self.places[name]]).alias(name) for name in kept]
        if empty:
            columns = [column.extend_constant("", 1) for column in columns]
        for at in range(0, max(len(order), not self.given), self.size):
            part = order[at : at + self.size]
            places = np.minimum(part, rows.height)
            cells = [c.gather(places) if empty else c.slice(at, len(part)) for c in columns]
            batch = Batch(frame_of(cells, len(part)), self.given, lines[part])
            for row, line in enumerate(lines[part].tolist() if self.ragged else ()):
                if fields := self.ragged.pop(line, 0):
                    problem = (
                        f"it has {fields} fields, but the header names {self.width}; "
                        "check its separators and quotes"
                    )
                    batch.faults.append(RowError(row, "", problem))
            self.given += len(part)
            yield batch


def grid_batches(
    pieces: Pieces,
    expected: Collection[str],
    choose: Choose,
    options: ReadOptions,
    remarks: list[str],
    restore: Restore = pl.Series.clone,
) -> Iterator[Batch]:
    """The table in a grid of cells, as at least one batch of text.

    `restore` undoes what a writer did to names and cells. All the doubts about the layout are
    raised together, at the end.
    """
    first_line = options.header_line or 1
    top, pieces = _top(pieces, first_line - 1 + SAMPLE_LINES)
    sample = [line for line in top if line[0] >= first_line]
    if not any(_filled(cells) for _, cells in sample):
        raise PetError("the file is empty")
    at, header = _header(sample, expected, options)
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    names = [name or f"unnamed {place}" for place, name in enumerate(names, 1)]
    names = restore(pl.Series(names, dtype=pl.String)).to_list()
    refuse_duplicates(names)
    kept = choose(names)
    below = sample[at + 1 :]
    body = _Body(header, names, usual_width(below)[1])
    titles = [n for n, c in sample[: max(at, 0)] if _filled(c) and not c[0].startswith("sep=")]
    body.note("Left out {} above the header", "line", titles)
    frames = body.frames(chain([below], pieces))

    skip_first = options.skip_first or 0
    body.hold(skip_first + FIRST_ROWS, frames)
    doubts = start_doubts(body.lines(body.held.head(FIRST_ROWS)), options)
    skipped, empty = body.take(skip_first)
    body.note("Left out {} under the header", "row", sorted([*skipped["line"], *empty]))

    skip_last = options.skip_last or 0
    while body.hold(body.size + skip_last + RECENT_ROWS, frames):
        batches = body.batches(body.size, kept, restore)
        yield from (batch for batch in batches if not doubts)
    doubts += end_doubts(body.lines(body.held.tail(RECENT_ROWS)), len(names), options)
    if doubts:
        raise PetError("\nAlso, ".join(doubts))
    yield from body.batches(max(body.held.height - skip_last, 0), kept, restore)
    body.note("Left out {} at the end", "row", body.held["line"].to_list())
    body.note("Left out {} at the end", "empty row", body.empty)
    remarks += body.remarks()
