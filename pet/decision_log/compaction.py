"""Turning the segments that nobody writes any more into Parquet.

A segment's Parquet file has its stem, appears whole, and from then on stands for it. So a crash at
any step loses and doubles nothing, and any process can take the work up again.

A model's `.types` has each column's first type, so that a column has one type in all its files. A
line has a column and its type, or no name and the CRC-32 of all that comes before it. The settled
files tell the same, more slowly, so a `.types` that cannot be trusted is made again from them.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.decision_log.format import (
    DAMAGED,
    DRAFT,
    PENDING,
    SEGMENT,
    logger,
    settled_path,
    warn_of_damage,
)
from pet.decision_log.segment_files import SegmentReader, lock, private
from pet.decision_log.settled_files import write_settled
from pet.errors import PetError

_TYPES_FILE = ".types"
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
        _trusted((model / _TYPES_FILE).read_bytes(), model / _TYPES_FILE)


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
    with open(model / _TYPES_FILE, "a+b", opener=private) as file:
        lock(file)
        file.seek(0)
        text = file.read()
        known = _trusted(text, model / _TYPES_FILE)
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
                stored = f"{stored}_as_{word}"
                renamed[name] = stored
            known[stored.casefold()] = word
        if added := b"".join(_line(*each) for each in list(known.items())[n_written:]):
            file.write(added + _line("", zlib.crc32(text + added)))
    return renamed


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, draft: Path) -> Iterator[BinaryIO]:
    """A file to write, which then takes the place of `path` for good, unless it stays empty."""
    try:
        with open(draft, "wb", opener=private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if draft.stat().st_size:
            draft.replace(path)
            sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def settle(segment: Path) -> None:
    """Settle a segment, unless its writer lives. It makes no folder, so a deleted day stays so."""
    with suppress(FileNotFoundError), segment.open("r+b") as file:
        if not lock(file, wait=False) or not segment.exists():
            return
        reader = SegmentReader(file, is_finished=True)
        if segment.suffix == SEGMENT:  # what a command left pending, it never delivered
            rename = partial(stored_names, segment.parent.parent)
            with replacing(settled_path(segment), segment.with_suffix(DRAFT)) as draft:
                write_settled(draft, reader.coded_tables(), rename)
        if reader.is_damaged:
            warn_of_damage(segment.replace(segment.with_suffix(DAMAGED)))
        else:
            segment.unlink()


def settle_all(folder: Path, name: str = "*") -> None:
    """Settle what closed and dead writers have left. What fails stays readable, for a later try."""
    for path in sorted(folder.glob(f"{name}/day=*/.*")):
        try:
            if path.suffix in (SEGMENT, PENDING):
                settle(path)
        except (OSError, PetError) as error:
            logger.warning("cannot settle %s: %s", path, error)
