"""Finding the table in a grid of text cells, from a CSV file or a sheet."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from pet.errors import PetError, RowError, quoted
from pet.files.batch import BATCH_CELLS, Batch
from pet.files.options import ReadOptions
from pet.tables.frames import refuse_duplicates
from pet.tables.markers import MARKERS
from pet.tables.values import fold

Line = tuple[int, list[str]]  # its number in the file, and its cells
Choose = Callable[[list[str]], list[str]]  # picks the columns to keep

SAMPLE_LINES = 100
_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|totaal|totale|sum|summe|gesamt)\b.{0,20}", re.I)
_FIGURE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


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
    matches = [len(wanted & {fold(cell) for cell in cells}) for _, cells in sample]
    wide = [2 * fill > usual or found > 1 for fill, found in zip(fills, matches, strict=True)]
    best = max(range(len(sample)), key=lambda at: (wide[at], matches[at], -at), default=0)
    return best, matches[best] if sample else 0


def _is_units_row(first: list[str], below: list[list[str]]) -> bool:
    """No number where the rows below have them, but text; or only dashes, for "no unit"."""
    cells = [
        cell.strip()
        for cell, *under in zip(first, *below, strict=False)
        if 2 * sum(bool(_FIGURE.fullmatch(each.strip())) for each in under) > len(under)
    ]
    if not cells or any(cell[:1].isdigit() or _FIGURE.fullmatch(cell) for cell in cells):
        return False
    if not "".join(first).strip(" -\u2013\u2014"):
        return True
    texts = sum(cell.lower() not in MARKERS for cell in cells)
    return texts > 1 or (texts == 1 and 2 * _filled(first) <= len(first))


def _total_label(last: list[str], above: list[list[str]]) -> str | None:
    for place, cell in enumerate(last):
        is_label = _TOTAL.fullmatch(cell.strip())
        if is_label and not any(
            _TOTAL.fullmatch("".join(r[place : place + 1]).strip()) for r in above
        ):
            return cell
    return None


def _data_lines(lines: Iterable[Line], header: list[str], options: ReadOptions) -> Iterator[Line]:
    rows = (line for line in lines if "".join(line[1]).strip() and line[1] != header)
    rows = islice(rows, options.skip_first or 0, None)  # type: ignore[assignment]
    top = list(islice(rows, 20))
    if options.skip_first is None and top[1:] and _is_units_row(top[0][1], [c for _, c in top[1:]]):
        raise PetError(
            f"line {top[0][0]} lacks the numbers of the rows below, like a row of units; "
            f"leave it out with {options.spell('skip_first', 1)}, or read it as data with "
            f"{options.spell('skip_first', 0)}"
        )
    held: deque[Line] = deque()
    recent: deque[list[str]] = deque(maxlen=1000)
    lag = 1 if options.skip_last is None else options.skip_last
    for line in chain(top, rows):
        held.append(line)
        if len(held) > lag:
            recent.append(held[0][1])
            yield held.popleft()
    if options.skip_last is None and held:
        if recent and (label := _total_label(held[0][1], list(recent))):
            raise PetError(
                f"line {held[0][0]} looks like a totals row ({quoted(label)}); leave it out with "
                f"{options.spell('skip_last', 1)}, or read it as data with "
                f"{options.spell('skip_last', 0)}"
            )
        yield held[0]


def _batch(
    lines: list[Line], names: list[str], kept: list[str], widths: set[int], start: int
) -> Batch:
    rows, width, faults = [cells for _, cells in lines], len(names), []
    for row, cells in enumerate(rows):
        if len(cells) != width:
            if len(cells) not in widths or len(cells) < width or _filled(cells[width:]):
                problem = f"it has {len(cells)} fields, but the header names {width}"
                faults.append(RowError(row, "", f"{problem}; check its separators and quotes"))
            rows[row] = (cells + [""] * width)[:width]
    cells = list(chain.from_iterable(rows))
    columns = {name: cells[place::width] for place, name in enumerate(names) if name in kept}
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return Batch(frame, start, np.array([number for number, _ in lines], np.int64), faults)


def grid_batches(
    lines: Iterator[Line], expected: Collection[str], choose: Choose, options: ReadOptions
) -> Iterator[Batch]:
    """At least one batch, of text columns."""
    lines = (line for line in lines if line[0] >= (options.header_line or 1))
    sample = list(islice(lines, SAMPLE_LINES))
    if not any(_filled(cells) for _, cells in sample):
        raise PetError("the file is empty")
    at = 0 if options.header_line else find_header(sample, expected)[0]
    header = sample[at][1]
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    names = [name or f"unnamed {place}" for place, name in enumerate(names, 1)]
    refuse_duplicates(names)
    kept, widths = choose(names), {len(header), usual_width(sample[at + 1 :])[1]}
    rows = _data_lines(chain(sample[at + 1 :], lines), header, options)
    start, size = 0, max(1, BATCH_CELLS // max(len(names), 10))
    while (part := list(islice(rows, size))) or not start:
        yield _batch(part, names, kept, widths, start)
        start += size
