"""A file's bytes as text, and delimited text as cells."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, filterfalse, islice
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from pet.errors import PetError, quoted
from pet.sources.batch import Line
from pet.sources.grid import SAMPLE_LINES, Pieces, TidyBlock, find_header, usual_width
from pet.sources.layout_checks import FIGURE
from pet.sources.read_options import WHITESPACE, ReadOptions
from pet.tables.values import MARKERS

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # for text with no byte order mark, in this order
BLOCK_CHARACTERS = 2**16, 2**21  # the first block, which is read several times, and the largest
MAX_CELL = 2**24  # characters
_BLANK = r"^[\s\x1c-\x1f]*$"  # as `str.strip` has it
SEPARATORS = ",;\t|"
RARE_SEPARATORS = (WHITESPACE, *"^~:\x01\x1f")
PIECE_COLUMN = 2**13  # characters for each column, below which a block is not worth the call
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')

# Python's CSV parser has one limit on a cell's size for all its users, so we load our own copy.
_PARSER: Any = find_spec("_csv")
csv: Any = module_from_spec(_PARSER)
_PARSER.loader.exec_module(csv)
csv.field_size_limit(MAX_CELL)


def lines_of(text: str) -> io.StringIO:
    """Lines with their ends. Unlike in `str.splitlines`, a form feed ends none."""
    return io.StringIO(text, newline="")


class Text(io.TextIOWrapper):
    """A file that can be read from its start again and again."""

    def blocks(self) -> Iterator[str]:
        """The text in pieces of whole lines."""
        size, largest = BLOCK_CHARACTERS
        self.seek(0)
        block = (self.read(size) + self.readline()).removeprefix("\ufeff")
        if "\0" in next(lines_of(block), ""):
            raise UnicodeError
        while block:
            yield block
            size = min(2 * size, largest)
            block = self.read(size) + self.readline()

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return chain.from_iterable(map(lines_of, self.blocks()))


@contextmanager
def open_text(file: IO[bytes], options: ReadOptions, remarks: list[str]) -> Iterator[Text]:
    """The file as text, in the encoding that is named or that its first line beyond ASCII has."""
    encoding = options.encoding
    errors = "strict"
    if not encoding and (line := next(filterfalse(bytes.isascii, file), None)):
        from bs4 import UnicodeDammit  # slow to import, and seldom needed

        padding = bytes(-len(line) % 4)  # completes a line end of two or four bytes
        found = UnicodeDammit(line + padding, user_encodings=ENCODINGS)
        encoding = str(found.original_encoding)
        if not encoding.startswith("utf"):
            errors = "backslashreplace"  # Windows-1252 leaves five bytes undefined
            sample = quoted(re.findall(r"\w{,9}[^\0-\x7f]+\w*", str(found.unicode_markup))[0])
            remarks.append(
                f"The text is not UTF-8, so it was read as {encoding}, which gives {sample}. If "
                f"that is wrong, name the encoding, as in {options.spell('encoding', 'cp1250')}."
            )
    encoding = encoding or ENCODINGS[0]
    try:
        yield Text(file, encoding, errors, newline="")
    except (UnicodeError, LookupError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        is_narrow = isinstance(error, UnicodeDecodeError) and b"\0" not in error.object
        advice = options.spell("encoding", "latin-1" if is_narrow else "utf-16-le")
        raise PetError(
            f"the file is not a table in a known format, or not all {encoding} text; save it as "
            f"UTF-8, or name its encoding, as in {advice}"
        ) from None


def _holds(text: str, pattern: str) -> bool:
    """By polars' regular expressions, which are many times faster than Python's."""
    return bool(pl.Series([text]).str.contains(pattern).item())


def _has_plain_quotes(text: str, ends: str) -> bool:
    """Whether each quote encloses a whole cell on one line, and no bare cell is padded."""
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^ "{ends}][^"{ends}]*)?'
    return _holds(text, rf"\A{cell}(?:[{ends}]{cell})*\z")


def tidy_block(text: str, separator: str, width: int, first: int) -> TidyBlock | None:
    """Whole lines split by Arrow's fast reader, or None if any of them needs a closer look."""
    is_usual = width > 1 and separator.isascii() and separator not in " \\\0"
    if not is_usual or len(text) > MAX_CELL or "\0" in text or text.startswith("\ufeff"):
        return None
    if "\\" in text and ('\\"' in text or "\\" + separator in text):
        return None
    ends = rf"\r\n\x{ord(separator):02x}"  # of a cell
    has_quotes = '"' in text
    if has_quotes and not _has_plain_quotes(text, ends):
        return None
    data = text.encode()
    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=separator, quote_char=has_quotes and '"', ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:  # a line of another width
        return None
    cells = pl.DataFrame(table)
    if not has_quotes and " " in text and (text[0] == " " or _holds(text, f"[{ends}] ")):
        cells = cells.select(pl.all().str.strip_chars_start(" "))
    block = TidyBlock(first, cells)
    return None if block.has_row(lambda _, column: column.str.contains(_BLANK)) else block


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
            cells = next(rows)
        except csv.Error:
            return []
        return cells if len(cells) == width else []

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

    @cache
    def merit(separator: str) -> tuple[int, ...]:
        is_spaced = separator == WHITESPACE
        lines = map(_spaced, top) if is_spaced else top
        rows = csv.reader(lines, delimiter=" " if is_spaced else separator, skipinitialspace=True)
        try:
            sample = list(enumerate(islice(rows, SAMPLE_LINES)))
        except csv.Error:
            return 0, 0, 0
        return find_header(sample, expected)[1], *usual_width(sample)

    usual = max(SEPARATORS, key=merit)
    found, regular, _ = merit(usual)
    if found or 2 * regular > min(len(top), SAMPLE_LINES):
        return usual
    # A column of plain text has spaces and colons too, so these must split nearly every line alike.
    rare = max(RARE_SEPARATORS, key=merit)
    found, regular, _ = merit(rare)
    filled = sum(bool(line.strip()) for line in top[:SAMPLE_LINES])
    return rare if found or (expected and regular >= 0.9 * filled > 1) else usual
