"""A file's bytes as lines of text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import IO

from pet.errors import PetError, quoted
from pet.sources.read_options import ReadOptions

GUESS = "windows-1252"  # for bytes that are not UTF-8
BLOCK_CHARACTERS = 2**16, 2**21  # the first block, which is read several times, and the others
# Python's handlers of decoding errors are global, so this tells ours whose file it is reading.
_reading: ContextVar["Text"] = ContextVar("reading")


def _guess(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    text = _reading.get()
    text.guessed = text.guessed or error.object[error.start : error.start + 12]
    return error.object[error.start : error.end].decode(GUESS), error.end


codecs.register_error("pet.guess", _guess)


def lines_of(text: str) -> Iterator[str]:
    """Lines with their ends. Unlike in `str.splitlines`, a form feed ends none."""
    return io.StringIO(text, newline="")


def cut_up(text: str, size: int) -> list[str]:
    """Pieces of whole lines, each of at least this size but for the last."""
    stream = io.StringIO(text, newline="")
    return list(iter(lambda: stream.read(size) + stream.readline(), ""))


class Text:
    """Each pass gives the lines from the first."""

    def __init__(self, file: IO[bytes], encoding: str | None) -> None:
        if not encoding and not (start := file.read(4)).isascii():
            from bs4.dammit import EncodingDetector  # slow to import, and seldom needed

            encoding = EncodingDetector.strip_byte_order_mark(start)[1]
        errors = "strict" if encoding else "pet.guess"
        self.stream = io.TextIOWrapper(file, encoding or "utf-8", errors, newline="")
        self.guessed = b""  # the first bytes that were not UTF-8

    def _block(self, size: int) -> str:
        token = _reading.set(self)
        try:
            return self.stream.read(size) + self.stream.readline()
        finally:
            _reading.reset(token)

    def blocks(self) -> Iterator[str]:
        """The text from its start, in pieces of whole lines."""
        self.stream.seek(0)
        first, later = BLOCK_CHARACTERS
        block = self._block(first).removeprefix("\ufeff")
        if "\0" in next(lines_of(block), ""):
            raise UnicodeError
        while block:
            yield block
            block = self._block(later)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(lines_of, self.blocks()))


@contextmanager
def open_text(file: IO[bytes], options: ReadOptions, remarks: list[str]) -> Iterator[Text]:
    """The file as text."""
    try:
        yield (text := Text(file, options.encoding))
    except (UnicodeError, LookupError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        raise PetError(
            "the file is not a table in a known format, or not text in one encoding; name its "
            f"encoding, as in {options.spell('encoding', GUESS)}"
        ) from None
    if text.guessed:
        sample = quoted(text.guessed.splitlines()[0].decode(GUESS, "replace"))
        remarks.append(
            f"The text is not UTF-8, so it was read as {GUESS}, which gives {sample}. If that is "
            f"wrong, name the encoding, as in {options.spell('encoding', 'windows-1250')}."
        )
