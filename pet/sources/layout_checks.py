"""Signs that a line of a grid is not what its place suggests: a header, units, totals or notes."""

import math
import re
from itertools import pairwise

from pet.errors import quoted
from pet.sources.batch import Line
from pet.sources.read_options import ReadOptions
from pet.tables.values import MARKERS

FIGURE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
RECENT_ROWS = 1000  # the rows that a last one is compared with
_TOTAL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totaal|totale|sum|summe|gesamt)\b(.{0,20})", re.I
)


def _is_figure(cell: str) -> bool:
    return bool(FIGURE.fullmatch(cell.strip()))


def is_data_row(header: list[str], below: list[list[str]]) -> bool:
    """Whether a header is like the rows below: numbers above numbers, and categories that recur."""
    below = [cells for cells in below if len(cells) == len(header) and cells != header]
    figures = []
    recurring = []
    for cell, *under in zip(header, *below, strict=True):
        if not cell.strip() or cell.strip().lower() in MARKERS:
            continue
        if 2 * sum(map(_is_figure, under)) > len(under):
            if not _is_figure(cell):
                return False
            figures.append(cell.strip())
        elif 2 * len(set(under)) <= len(under) > 0:
            recurring.append(cell in under)
    if recurring:
        return 2 * sum(recurring) >= len(recurring) and sum(recurring) + len(figures) > 1
    # Years, and the numbers that pandas gives to columns, are names.
    count = all(f.isdecimal() and len(f) < 5 for f in figures) and all(
        int(a) + 1 == int(b) for a, b in pairwise(figures)
    )
    return bool(figures) and not count


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _adds_up(last: list[str], above: list[list[str]]) -> bool:
    """Whether a figure is its column's sum, or could be, where we cannot add the column up."""
    for cell, *over in zip(last, *(row for row in above if len(row) >= len(last)), strict=False):
        if _is_figure(cell):
            total = sum(_number(each) for each in over if _is_figure(each))
            value = _number(cell)
            is_partial = len(above) >= RECENT_ROWS - 1 and abs(value) >= abs(total)
            if is_partial or math.isnan(total + value) or math.isclose(total, value, rel_tol=1e-3):
                return True
    return False


def _total_label(last: list[str], above: list[list[str]]) -> str | None:
    """The cell that marks a row as totals. A name such as Total Care needs the figures to agree."""
    for place, cell in enumerate(last):
        found = _TOTAL.fullmatch(cell.strip())
        if not found or any(_TOTAL.fullmatch("".join(r[place : place + 1]).strip()) for r in above):
            continue
        has_gaps = len(last) < len(above[-1]) or not all(map(str.strip, last))
        is_bare = not found[1].strip(" :") and sum(not _is_figure(each) for each in last) == 1
        if has_gaps or is_bare or _adds_up(last, above):
            return cell
    return None


def _is_note(cells: list[str], width: int) -> bool:
    """Whether a line is a sentence, where a row should be."""
    is_alone = width > 2 * len(cells) or len(cells) == 1 < width
    return is_alone and len(cells[0].split()) > 2


def _is_units_row(first: list[str], below: list[list[str]]) -> bool:
    """No number where the rows below have them, but text; or only dashes, for "no unit"."""
    cells = [
        cell.strip()
        for cell, *under in zip(first, *below, strict=False)
        if 2 * sum(map(_is_figure, under)) > len(under)
    ]
    if not cells or any(cell[:1].isdigit() or _is_figure(cell) for cell in cells):
        return False
    if not "".join(first).strip(" -\u2013\u2014"):
        return True
    texts = sum(cell.lower() not in MARKERS for cell in cells)
    return texts > 1 or (texts == 1 and 2 * sum(bool(c.strip()) for c in first) <= len(first))


def _ways_out(option: str, count: int, options: ReadOptions) -> str:
    these = "it and the rest" if count > 1 else "it"
    return (
        f"leave {these} out with {options.spell(option, count)}, or read it as data with "
        f"{options.spell(option, 0)}"
    )


def start_doubts(lines: list[Line], options: ReadOptions) -> list[str]:
    """What only the user can settle about a table's first rows."""
    if options.skip_first is not None or not lines:
        return []
    (number, first), *rest = lines
    if not _is_units_row(first, [cells for _, cells in rest if not _is_note(cells, len(first))]):
        return []
    advice = _ways_out("skip_first", 1, options)
    return [f"line {number} lacks the numbers of the rows below, like a row of units; {advice}"]


def end_doubts(lines: list[Line], width: int, options: ReadOptions) -> list[str]:
    """The same, about its last rows."""
    rows = [cells for _, cells in lines]
    what = None
    while len(rows) > 1 and _is_note(rows[-1], width):
        what = f"a note ({quoted(rows.pop()[0])})"
    if len(rows) > 1 and (label := _total_label(rows[-1], rows[:-1])):
        what = f"a totals row ({quoted(label)})"
        rows.pop()
    if options.skip_last is not None or not what:
        return []
    count = len(lines) - len(rows)
    return [f"line {lines[-count][0]} looks like {what}; {_ways_out('skip_last', count, options)}"]
