"""A file of any supported format, as batches of rows. Its contents tell the format."""

import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, cast

from pet.errors import PetError
from pet.files.batch import Batch
from pet.files.binary import columnar_batches, excel_lines
from pet.files.decoding import open_text
from pet.files.grid import SAMPLE_LINES, Choose, grid_batches
from pet.files.json_lines import json_batches
from pet.files.read_options import Format, ReadOptions
from pet.files.text import find_separator, split_lines

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
_JSON_LINE = re.compile(r'\{\s*"[^"]*"\s*:.*\}\s*')


def _peek(file: IO[bytes]) -> bytes:
    start = file.read(8)
    file.seek(0)
    return start


def _spooled(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


class TableFile:
    """A file that holds a table, in any format that we read.

    `format` and `separator` are known once the first batch is read, and `remarks` after the
    last. `most_bytes` bounds what Parquet or Arrow from a stranger may unpack to. If `sparse`, a
    key that a JSON line lacks is a missing value, not a fault.
    """

    def __init__(
        self,
        source: Path | IO[bytes],
        options: ReadOptions,
        format: Format | None = None,
        most_bytes: int | None = None,
        sparse: bool = False,
    ) -> None:
        self.source, self.options, self.format = source, options, format
        self.most_bytes, self.sparse = most_bytes, sparse
        self.separator: str | None = None
        self.remarks: list[str] = []  # what the user should know of how it was read

    @property
    def is_typed(self) -> bool:
        """Whether the format tells text from numbers."""
        return self.format not in ("csv", "excel")

    def _open(self, stack: ExitStack) -> IO[bytes]:
        file = self.source
        if isinstance(file, Path):
            file = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
        if not file.seekable():
            file = _spooled(file, stack)
        if self.format is not None:
            return file
        if zipped := _peek(file).startswith(b"\x1f\x8b"):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file)))
        start = _peek(file)
        self.format = next((kind for s, kind in _SIGNATURES.items() if start.startswith(s)), None)
        return _spooled(file, stack) if zipped and self.format else file

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        """`expected` are names that the header should have."""
        try:
            with ExitStack() as stack:
                file, options = self._open(stack), self.options
                if self.format in ("parquet", "arrow"):
                    yield from columnar_batches(
                        file, self.format == "parquet", choose, self.most_bytes
                    )
                elif self.format == "excel":
                    rows = excel_lines(file, expected, options, self.remarks)
                    yield from grid_batches(
                        rows, expected, choose, options, self.remarks, is_sheet=True
                    )
                else:
                    with open_text(file, options, self.remarks) as lines:
                        yield from self._text_batches(lines, expected, choose)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise PetError("the gzip data is damaged or cut short") from None

    def _text_batches(
        self, lines: Iterable[str], expected: Collection[str], choose: Choose
    ) -> Iterator[Batch]:
        top = list(islice(lines, 2 * SAMPLE_LINES))
        opening = "".join("".join(top)[:200].split())
        if self.format is None and opening.startswith('[{"'):
            raise PetError("the file is one JSON array; write one object a line (JSON Lines)")
        has_objects = opening.startswith(('{"', "{}")) or any(map(_JSON_LINE.fullmatch, top[:5]))
        self.format = self.format or ("jsonl" if has_objects else "csv")
        if self.format == "jsonl":
            return json_batches(lines, expected, choose, self.sparse)
        self.separator = self.options.separator or find_separator(top, expected)
        rows = split_lines(lines, self.separator, self.options)
        return grid_batches(rows, expected, choose, self.options, self.remarks)
