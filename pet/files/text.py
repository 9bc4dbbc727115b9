"""Text as cells: delimited lines, and JSON."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import jiter

from pet.errors import PetError
from pet.files.grid import FIGURE, SAMPLE_LINES, Line, find_header, usual_width
from pet.files.read_options import ReadOptions
from pet.tables.markers import MARKERS

SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')

csv.field_size_limit(2**24)


def _cells_of_line(line: str, separator: str) -> list[str]:
    """A line on its own, where a quote that does not enclose a whole cell is a plain character."""
    if not (line := line.rstrip("\r\n")):
        return []
    mark, pad = re.escape(separator), "" if separator == " " else " *+"
    cells = re.findall(f'{pad}(?:"((?:[^"]|"")*+)"{pad}|([^{mark}]*)){mark}', line + separator)
    return [plain or enclosed.replace('""', '"') for enclosed, plain in cells]


def _are_rows(lines: list[str], separator: str, widths: Collection[int], is_padded: bool) -> bool:
    """Whether the lines that a quote ties together look like rows: as wide as the table, with
    numbers where the first has them. The lines of an address or a note seldom do."""
    first, *rest = (_cells_of_line(line, separator) for line in lines if line.strip("\r\n"))
    figures = [place for place, cell in enumerate(first) if FIGURE.fullmatch(cell.strip(' "'))]
    is_prose = not is_padded and separator + " " in "".join(lines)

    def is_row(cells: list[str]) -> bool:
        if len(cells) not in widths:
            return False
        under = [cells[place].strip(' "') for place in figures if place < len(cells)]
        if all(cell.lower() in MARKERS or not cell for cell in under):
            return not is_prose
        return any(map(FIGURE.fullmatch, under))

    count = sum(map(is_row, rest))
    return 2 * count >= max(len(rest), 1) and len(first) >= min(widths)


def split_lines(lines: Iterable[str], separator: str, options: ReadOptions) -> Iterator[Line]:
    """The cells of each row of delimited text, with the number of its first line."""
    if options.multiline == "no":
        yield from enumerate((_cells_of_line(line, separator) for line in lines), 1)
        return
    ended, number, width, is_padded = False, 1, 0, False
    held: list[str] = []  # the lines of the row being read
    way_out = f"read each line as a row with {options.spell('multiline', 'no')}"

    def source() -> Iterator[str]:
        nonlocal ended
        for line in lines:
            held.append(line)
            yield line
        ended = True

    try:
        for cells in csv.reader(source(), delimiter=separator, skipinitialspace=separator != " "):
            if ended:  # the reader ran off the end of the file inside this row
                raise csv.Error
            if len(held) > 1 and not options.multiline:
                widths = {len(cells), width} if width > 1 else {len(cells)}
                if _are_rows(held, separator, widths, is_padded):
                    raise PetError(
                        f"line {number} opens a quote that closes on line {number + len(held) - 1}"
                        f", but these lines look like rows of their own; {way_out}, or keep them "
                        f"in one cell with {options.spell('multiline', 'yes')}"
                    )
            if width < 2:  # as a rule, the header
                is_padded = separator + " " in held[0]
            yield number, cells
            number += len(held)
            width = len(cells) or width
            held.clear()
    except csv.Error:
        raise PetError(f"line {number} opens a quote that is never closed; {way_out}") from None


def find_separator(top: list[str], expected: Collection[str]) -> str:
    """The one that shows most of the expected names, then the most regular table."""
    if top and (hint := _EXCEL_HINT.fullmatch(top[0])) and hint[1] != '"':
        return hint[1]

    def merit(separator: str) -> tuple[int, ...]:
        rows = csv.reader(top, delimiter=separator, skipinitialspace=True)
        try:
            sample = list(enumerate(islice(rows, SAMPLE_LINES)))
        except csv.Error:
            return ()
        return find_header(sample, expected)[1], *usual_width(sample)

    return max(SEPARATORS, key=merit)


def parse_json(text: bytes) -> Any:
    """The value of a JSON text.

    NaN is allowed, as a missing value; a repeated key is not.
    """
    try:
        return jiter.from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        raise PetError(f"not valid JSON: {str(error)[:200]}") from None
