"""A model's `.types`: each column's first type, so that a column has one type in all its files.

A line has a column and its type, or no name and the CRC-32 of all that comes before it. The settled
files tell the same, more slowly, so a `.types` that cannot be trusted is made again from them.
"""

import zlib
from contextlib import suppress
from pathlib import Path

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.decision_log.format import logger
from pet.decision_log.segment_files import lock, private

_NAME = ".types"
_WORDS = {
    pl.Float64: "number",
    pl.String: "text",
    pl.Enum: "text",
    pl.Datetime: "date",
    pl.Int64: "integer",
}


def _line(name: str, value: str | int) -> bytes:
    return orjson.dumps([name, value]) + b"\n"


def _trusted(text: bytes, path: Path) -> dict[str, str] | None:
    """The types, if a checksum vouches for them all. Damage is reported."""
    known = {}
    checksum = 0
    is_vouched = False
    for line in text.splitlines(keepends=True):
        is_vouched = line == _line("", checksum)
        checksum = zlib.crc32(line, checksum)
        if is_vouched:
            continue
        with suppress(ValueError, TypeError):
            name, word = orjson.loads(line)
            if word in _WORDS.values() and line == _line(name, word):
                known[name] = word
                continue
        logger.warning("%s is damaged. No record is lost, and settling makes it again.", path)
        return None
    return known if is_vouched else None


def check_types(model: Path) -> None:
    """Report it if a model's `.types` is damaged."""
    with suppress(OSError):
        _trusted((model / _NAME).read_bytes(), model / _NAME)


def _settled_types(model: Path) -> dict[str, str]:
    known: dict[str, str] = {}
    for path in sorted(model.glob("day=*/*.parquet")):
        with suppress(pa.ArrowException, OSError, ValueError, KeyError):
            for column in pl.DataFrame(pq.read_schema(path).empty_table()):
                known.setdefault(column.name.casefold(), _WORDS[type(column.dtype)])
    return known


def stored_names(model: Path, schema: pl.Schema) -> dict[str, str]:
    """New names for the columns that earlier files have with another type, as when a feature has
    become a category."""
    with open(model / _NAME, "a+b", opener=private) as file:
        lock(file)
        file.seek(0)
        text = file.read()
        known = _trusted(text, model / _NAME)
        n_written = len(known or ())
        if known is None:
            known = _settled_types(model)
            text = b""
            file.truncate(0)
        renamed = {}
        for name, dtype in schema.items():
            word = _WORDS[type(dtype)]
            stored = name
            while known.get(stored.casefold(), word) != word or (
                stored != name and stored in schema
            ):
                renamed[name] = stored = f"{stored}_as_{word}"
            known[stored.casefold()] = word
        if added := b"".join(_line(*each) for each in list(known.items())[n_written:]):
            file.write(added + _line("", zlib.crc32(text + added)))
    return renamed
