"""A file's bytes as lines of text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse
from typing import IO

from pet.errors import PetError, quoted
from pet.sources.read_options import ReadOptions

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # for text with no byte order mark, in this order
BLOCK_CHARACTERS = 2**16, 2**21  # the first block, which is read several times, and the largest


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
