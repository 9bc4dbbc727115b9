"""A file's bytes as lines of text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO

from bs4.dammit import EncodingDetector

from pet.errors import PetError, quoted
from pet.files.read_options import ReadOptions

GUESS = "windows-1252"  # for bytes that are not UTF-8
BLOCK_CHARACTERS = 2**16
# Python's handlers of decoding errors are global, so this tells ours whose file it is reading.
_reading: ContextVar["Text"] = ContextVar("reading")


def _guess(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    text = _reading.get()
    text.guessed = text.guessed or error.object[error.start : error.start + 12]
    return error.object[error.start : error.end].decode(GUESS), error.end


codecs.register_error("pet.guess", _guess)


class Text:
    """Each pass gives the lines from the first."""

    def __init__(self, file: IO[bytes], encoding: str | None) -> None:
        encoding = encoding or EncodingDetector.strip_byte_order_mark(file.read(4))[1]
        errors = "strict" if encoding else "pet.guess"
        self.stream = io.TextIOWrapper(file, encoding or "utf-8", errors, newline="")
        self.guessed = b""  # the first bytes that were not UTF-8

    def _block(self) -> list[str]:
        token = _reading.set(self)
        try:
            return self.stream.readlines(BLOCK_CHARACTERS)
        finally:
            _reading.reset(token)

    def __iter__(self) -> Iterator[str]:
        self.stream.seek(0)
        if block := self._block():
            block[0] = block[0].removeprefix("\ufeff")
            if "\0" in block[0]:
                raise UnicodeError
        while block:
            yield from block
            block = self._block()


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
