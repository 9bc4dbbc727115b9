"""Finding the table in a grid of text cells, from a CSV file or a sheet."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from pet.errors import LimitError, PetError, RowError, quoted
from pet.sources.batch import BATCH_CELLS, Batch, joined
from pet.sources.layout_checks import FIGURE, RECENT_ROWS, is_data_row, is_note, total_label
from pet.sources.read_options import ReadOptions
from pet.sources.tidy_blocks import Block, Line
from pet.tables.frames import refuse_duplicates, series_of_values
from pet.tables.markers import MARKERS
from pet.tables.values import fold

Rows = Iterator[Line | Block]  # each step treats a block as it would treat its lines
Choose = Callable[[list[str]], list[str]]  # picks the columns to keep

SAMPLE_LINES = 100
MAX_HELD = 100_000  # rows kept back while the last ones are sought


class Typed(str):
    """A sheet's number, date or boolean. Its text serves only to find the table."""

    value: Any


class Notes:
    """The counts of lines that were not plain rows, for remarks."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, int] = {}
        self.doubts: list[str] = []  # what only the user can settle

    def add(self, what: str, line: Line) -> None:
        self.counts[what] += 1
        self.first.setdefault(what, line[0])

    def remarks(self) -> Iterator[str]:
        for what, count in self.counts.items():
            said = what.format(n=f"{count:,}", s="s" * (count > 1))
            yield f"{said} ({'the first is ' * (count > 1)}line {self.first[what]})."


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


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


def _is_units_row(first: list[str], below: list[list[str]]) -> bool:
    """No number where the rows below have them, but text; or only dashes, for "no unit"."""
    cells = [
        cell.strip()
        for cell, *under in zip(first, *below, strict=False)
        if 2 * sum(bool(FIGURE.fullmatch(each.strip())) for each in under) > len(under)
    ]
    if not cells or any(cell[:1].isdigit() or FIGURE.fullmatch(cell) for cell in cells):
        return False
    if not "".join(first).strip(" -\u2013\u2014"):
        return True
    texts = sum(cell.lower() not in MARKERS for cell in cells)
    return texts > 1 or (texts == 1 and 2 * _filled(first) <= len(first))


def _lines(piece: Line | Block) -> Iterable[Line]:
    return piece if isinstance(piece, Block) else (piece,)


def _top(rows: Rows, count: int) -> tuple[list[Line], Rows]:
    """The first lines, and the rest."""
    top: list[Line] = []
    for piece in rows:
        if isinstance(piece, Block) and len(piece) > count - len(top):
            piece, rest = piece.cut(count - len(top))
            return [*top, *piece], chain([rest], rows)
        top += _lines(piece)
        if len(top) == count:
            break
    return top, rows


def _from_line(rows: Rows, number: int) -> Rows:
    for piece in rows:
        if isinstance(piece, Block):
            if rest := piece.cut(number - piece.first)[1]:
                yield rest
        elif piece[0] >= number:
            yield piece


def _is_plain(block: Block, header: list[str]) -> bool:
    """Whether a block is as wide as the header, and does not repeat it."""
    return block.cells.width == len(header) and not block.has_row(lambda at, c: c == header[at])


def _rows(pieces: Rows, header: list[str], is_sheet: bool, notes: Notes) -> Rows:
    """A line with nothing on it is a row only in a table of one column."""
    for piece in pieces:
        if isinstance(piece, Block):
            is_plain = _is_plain(piece, header)
            yield from [piece] if is_plain else _rows(iter(piece), header, is_sheet, notes)
        elif (cells := piece[1]) == header:
            notes.add("Left out {n} repeat{s} of the header", piece)
        elif len(header) == 1 or (len(cells) > 1 and not is_sheet) or not _is_blank(cells):
            yield piece
        elif is_sheet:
            notes.add("Left out {n} blank row{s} of the sheet", piece)


def _without_first(rows: Rows, options: ReadOptions, notes: Notes) -> Rows:
    """Blank rows do not count among those to skip, here or at the end."""
    if (left := options.skip_first) is not None:
        while left:
            top, rows = _top(rows, left)
            for line in top:
                notes.add("Left out {n} row{s} under the header", line)
            left -= sum(not _is_blank(cells) for _, cells in top) if top else left
        return rows
    top, rows = _top(rows, SAMPLE_LINES)
    filled = [line for line in top if not _is_blank(line[1])][:20]
    below = [cells for _, cells in filled[1:] if not is_note(cells, len(filled[0][1]))]
    if below and _is_units_row(filled[0][1], below):
        notes.doubts.append(
            f"line {filled[0][0]} lacks the numbers of the rows below, like a row of units; "
            f"leave it out with {options.spell('skip_first', 1)}, or read it as data with "
            f"{options.spell('skip_first', 0)}"
        )
    return chain(top, rows)


def _without_last(rows: Rows, count: int, notes: Notes) -> Rows:
    held: deque[Line] = deque()
    filled = 0
    for line in rows:
        if isinstance(line, Block):
            most, last = line.cut(len(line) - count)
            if most:
                yield from held
                yield most
                held, filled = deque(), 0
            held += last
            filled += len(last)
        else:
            held.append(line)
            filled += not _is_blank(line[1])
        while held and (filled > count or _is_blank(held[0][1])):
            filled -= not _is_blank(held[0][1])
            yield held.popleft()
        if len(held) > MAX_HELD:
            raise LimitError(f"too many blank rows follow line {held[0][0]}; remove them")
    for line in held:
        notes.add("Left out {n} row{s} at the end", line)


def _checked(rows: Rows, width: int, options: ReadOptions, notes: Notes) -> Rows:
    """Notes the blank rows. At the end, raises all the doubts about the layout together."""
    recent: deque[Line | Block] = deque(maxlen=RECENT_ROWS)
    for line in rows:
        if isinstance(line, Block):
            recent.append(line)
            sizes = [len(each) if isinstance(each, Block) else 1 for each in reversed(recent)]
            for _ in range(np.count_nonzero(np.cumsum(sizes)[:-1] >= RECENT_ROWS)):
                recent.popleft()
        elif _is_blank(line[1]):
            notes.add("Read {n} empty row{s} as missing values", line)
        else:
            recent.append(line)
        if not notes.doubts:
            yield line
    if options.skip_last is None:
        ends = (p.cut(len(p) - RECENT_ROWS)[1] if isinstance(p, Block) else [p] for p in recent)
        last = list(chain.from_iterable(ends))[-RECENT_ROWS:]
        notes.doubts += _doubts_of_end(last, width, options)
    if notes.doubts:
        raise PetError("\nAlso, ".join(notes.doubts))


def _doubts_of_end(lines: list[Line], width: int, options: ReadOptions) -> Iterator[str]:
    rows, what = [cells for _, cells in lines], None
    while len(rows) > 1 and is_note(rows[-1], width):
        what = f"a note ({quoted(rows.pop()[0])})"
    if len(rows) > 1 and (label := total_label(rows[-1], rows[:-1])):
        what = f"a totals row ({quoted(label)})"
        rows.pop()
    if count := len(lines) - len(rows):
        these = "it and the rest" if count > 1 else "it"
        yield (
            f"line {lines[-count][0]} looks like {what}; leave {these} out with "
            f"{options.spell('skip_last', count)}, or read it as data with "
            f"{options.spell('skip_last', 0)}"
        )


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


def _sheet_column(name: str, cells: list[str]) -> pl.Series:
    if Typed not in set(map(type, cells)):
        return pl.Series(name, cells, pl.String)
    values = [c.value if isinstance(c, Typed) else c if c.strip() else None for c in cells]
    if datetime in set(map(type, values)):  # a moment at midnight comes as a date
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    return series_of_values(name, values)


def _batch(
    lines: list[Line], names: list[str], kept: list[str], widths: set[int], is_sheet: bool
) -> Batch:
    rows, width, faults = [cells for _, cells in lines], len(names), []
    for row, cells in enumerate(rows):
        if len(cells) != width:
            is_ragged = len(cells) not in widths or len(cells) < width or _filled(cells[width:])
            if is_ragged and not _is_blank(cells):
                problem = f"it has {len(cells)} fields, but the header names {width}"
                faults.append(RowError(row, "", f"{problem}; check its separators and quotes"))
            rows[row] = (cells + [""] * width)[:width]
    cells = list(chain.from_iterable(rows))
    wanted = set(kept)
    columns = {name: cells[place::width] for place, name in enumerate(names) if name in wanted}
    to_column = _sheet_column if is_sheet else partial(pl.Series, dtype=pl.String)
    frame = pl.DataFrame([to_column(*each) for each in columns.items()] or None, height=len(rows))
    return Batch(frame, 0, np.array([number for number, _ in lines], np.int64), faults)


def _block_batch(block: Block, names: list[str], kept: list[str]) -> Batch:
    wanted = set(kept)
    columns = [c.alias(name) for name, c in zip(names, block.cells, strict=True) if name in wanted]
    lines = np.arange(block.first, block.first + len(block), dtype=np.int64)
    return Batch(pl.DataFrame(columns or None, height=len(block)), 0, lines)


def _in_sizes(rows: Rows, size: int) -> Iterator[list[list[Line] | Block]]:
    """So many rows at a time, as blocks and lists of lines; at least once."""
    part: list[list[Line] | Block] = []
    count = 0
    for piece in rows:
        rest: list[Line] | Block = piece if isinstance(piece, Block) else [piece]
        while rest:
            taken, rest = rest.cut(size - count % size) if isinstance(rest, Block) else (rest, [])
            if part and isinstance(part[-1], list) and isinstance(taken, list):
                part[-1] += taken
            else:
                part.append(taken)
            count += len(taken)
            if count % size == 0:
                yield part
                part = []
    if part or not count:
        yield part or [[]]


def grid_batches(
    lines: Rows,
    expected: Collection[str],
    choose: Choose,
    options: ReadOptions,
    remarks: list[str],
    is_sheet: bool = False,
) -> Iterator[Batch]:
    """The batches of the table in a grid of cells.

    At least one batch. Only a sheet's columns can be other than text.
    """
    if options.header_line:
        lines = _from_line(lines, options.header_line)
    sample, lines = _top(lines, SAMPLE_LINES)
    if not any(_filled(cells) for _, cells in sample):
        raise PetError("the file is empty")
    at, header = _header(sample, expected, options)
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    names = [name or f"unnamed {place}" for place, name in enumerate(names, 1)]
    refuse_duplicates(names)
    kept, widths = choose(names), {len(header), usual_width(sample[at + 1 :])[1]}
    notes = Notes()
    for line in sample[: max(at, 0)]:
        if not _is_blank(line[1]) and not line[1][0].startswith("sep="):
            notes.add("Left out {n} line{s} above the header", line)
    rows = _rows(chain(sample[at + 1 :], lines), header, is_sheet, notes)
    rows = _without_first(rows, options, notes)
    if options.skip_last:
        rows = _without_last(rows, options.skip_last, notes)
    rows = _checked(rows, len(names), options, notes)
    start = 0
    for part in _in_sizes(rows, max(1, BATCH_CELLS // max(len(names), 10))):
        first, batches = start, []
        for piece in part:
            if isinstance(piece, Block) and piece.cells.width == len(names):
                batch = _block_batch(piece, names, kept)
            else:
                batch = _batch(list(piece), names, kept, widths, is_sheet)
            batches.append(replace(batch, start=start - first))
            start += len(piece)
        yield replace(joined(batches), start=first)
    remarks += notes.remarks()
