"""Text as cells: delimited lines, and JSON."""

import re
from collections.abc import Collection, Iterator
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from typing import Any

import jiter

from pet.errors import PetError
from pet.sources.decoding import lines_of
from pet.sources.grid import SAMPLE_LINES, find_header, usual_width
from pet.sources.layout_checks import FIGURE
from pet.sources.read_options import WHITESPACE, ReadOptions
from pet.sources.tidy_blocks import MAX_CELL, Line, Pieces, tidy_block
from pet.tables.values import MARKERS

SEPARATORS = ",;\t|"
RARE_SEPARATORS = (WHITESPACE, *"^~:\x01\x1f")
PIECE_COLUMN = 2**13  # characters for each column, below which a block is not worth the call
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')

# Python's CSV parser has one limit on a cell's size for all its users, so we load our own copy.
_PARSER: Any = find_spec("_csv")
csv: Any = module_from_spec(_PARSER)
_PARSER.loader.exec_module(csv)
csv.field_size_limit(MAX_CELL)


def _cut_up(text: str, size: int) -> list[str]:
    """Pieces of whole lines, each of at least this size but for the last."""
    stream = lines_of(text)
    return list(iter(lambda: stream.read(size) + stream.readline(), ""))


def _cells_of_line(line: str, separator: str) -> list[str]:
    """A line on its own, where a quote that does not enclose a whole cell is a plain character."""
    if not (line := line.rstrip("\r\n")):
        return []
    mark = re.escape(separator)
    pad = "" if separator == " " else " *+"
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


def _spaced(line: str) -> str:
    """A line with one space between its cells."""
    return " ".join(re.findall(r'(?:"[^"]*"|\S)+', line)) + "\n"


def _unescaped(line: str, separator: str, width: int) -> str:
    """A line that is a whole row only if backslashes escape, rewritten with plain quotes."""

    def row(text: str, escape: str | None) -> list[str]:
        rows = csv.reader(
            [text], delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True
        )
        try:
            return cells if len(cells := next(rows)) == width else []
        except csv.Error:
            return []

    if row(line, None):
        return line
    escapes = ('"', "\\", separator)  # before anything else, as in a path, a backslash is itself
    doubled = re.sub(r"\\(.)", lambda m: m[0] if m[1] in escapes else "\\" + m[0], line)
    cells = ['"' + cell.replace('"', '""') + '"' for cell in row(doubled, "\\")]
    return separator.join(cells) + "\n" if cells else line


def split_lines(blocks: Iterator[str], separator: str, options: ReadOptions) -> Pieces:
    """The cells of each row of delimited text, with the number of its first line.

    The text comes in blocks of whole lines, and the rows of a tidy one stay together.
    """
    if separator == WHITESPACE:
        blocks = ("".join(map(_spaced, lines_of(text))) for text in blocks)
        separator = " "
    if options.multiline == "no":
        lines = chain.from_iterable(map(lines_of, blocks))
        yield enumerate((_cells_of_line(line, separator) for line in lines), 1)
        return
    ended = False
    number = 1
    width = 0
    is_padded = False
    held: list[str] = []  # the lines of the row being read
    pieces: list[str] = []  # what is left of an untidy block, last first
    way_out = f"read each line as a row with {options.spell('multiline', 'no')}"

    def following() -> str:
        return pieces.pop() if pieces else next(blocks, "")

    def source(text: str) -> Iterator[str]:
        """A block's lines, and the next one's too while a quote is open."""
        nonlocal ended
        while text:
            for line in lines_of(text):
                if "\\" in line and not held and ('\\"' in line or "\\" + separator in line):
                    line = _unescaped(line, separator, width)
                held.append(line)
                yield line
            text = following() if held else ""
        ended = bool(held)

    def rows(text: str) -> Iterator[Line]:
        nonlocal number, width, is_padded
        reader = csv.reader(source(text), delimiter=separator, skipinitialspace=separator != " ")
        for cells in reader:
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

    try:
        while text := following():
            if block := tidy_block(text, separator, width, number):
                number += block.cells.height
                yield block
            elif len(finer := _cut_up(text, PIECE_COLUMN * max(width, 8))) > 1:
                pieces += reversed(finer)  # one odd line slows only its own piece
            else:
                yield list(rows(text))
    except csv.Error:
        raise PetError(f"line {number} opens a quote that is never closed; {way_out}") from None


def find_separator(top: list[str], expected: Collection[str]) -> str:
    """The one that shows most of the expected names, then the most regular table."""
    if top and (hint := _EXCEL_HINT.fullmatch(top[0])) and hint[1] != '"':
        return hint[1]

    def merit(separator: str) -> tuple[int, ...]:
        lines, mark = (
            (map(_spaced, top), " ") if separator == WHITESPACE else (iter(top), separator)
        )
        rows = csv.reader(lines, delimiter=mark, skipinitialspace=True)
        try:
            sample = list(enumerate(islice(rows, SAMPLE_LINES)))
        except csv.Error:
            return ()
        return find_header(sample, expected)[1], *usual_width(sample)

    merits = {separator: merit(separator) for separator in SEPARATORS}
    usual = max(merits, key=merits.__getitem__)
    found, regular, _ = merits[usual] or (0, 0, 0)
    if found or 2 * regular > min(len(top), SAMPLE_LINES):
        return usual
    # A column of plain text has spaces and colons too, so these must split nearly every line alike.
    rare = max(RARE_SEPARATORS, key=merit)
    found, regular, _ = merit(rare) or (0, 0, 0)
    filled = sum(bool(line.strip()) for line in top[:SAMPLE_LINES])
    return rare if found or (expected and regular >= 0.9 * filled > 1) else usual


def parse_json(text: bytes) -> Any:
    """The value of a JSON text.

    NaN is allowed, as a missing value; a repeated key is not.
    """
    try:
        return jiter.from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        raise PetError(f"not valid JSON: {str(error)[:200]}") from None
