"""Turning the segments that nobody writes any more into Parquet.

A segment's Parquet file has its stem, appears whole, and from then on stands for it. So a crash at
any step loses and doubles nothing, and any process can take the work up again.
"""

import logging
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.errors import PetError
from pet.records.format import (
    DAMAGED,
    FORMAT,
    FORMAT_KEY,
    PENDING,
    RENAMED_KEY,
    SEGMENT,
    settled_path,
)
from pet.records.segment_files import SegmentReader, is_linked, lock, private

_TYPE_WORDS = {
    pl.Float64: "number",
    pl.String: "text",
    pl.Enum: "text",
    pl.Datetime: "date",
    pl.Int64: "integer",
}


def _stored_names(model: Path, schema: pl.Schema) -> dict[str, str]:
    """New names for the columns that earlier files have with another type, as when a feature has
    become a category. The model's folder keeps a line for each column's first type."""
    with open(model / ".types", "a+b", opener=private) as file:
        lock(file)
        file.seek(0)
        whole, _, torn = file.read().rpartition(b"\n")
        file.truncate(file.tell() - len(torn))
        known, renamed = dict(map(orjson.loads, whole.splitlines())), {}
        for name, dtype in schema.items():
            word, stored = _TYPE_WORDS[type(dtype)], name
            while known.get(stored.casefold(), word) != word or (
                stored != name and stored in schema
            ):
                renamed[name] = stored = f"{stored}_as_{word}"
            if stored.casefold() not in known:
                file.write(orjson.dumps([stored.casefold(), word]) + b"\n")
    return renamed


def _writer(file: BinaryIO, schema: pa.Schema, renamed: dict[str, str]) -> pq.ParquetWriter:
    """Without Arrow's own schema in the file, coded texts are read as plain ones."""
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    codes = pa.dictionary(pa.int32(), pa.large_string())
    fields = [field.with_type(codes) if field.name in coded else field for field in schema]
    writer = pq.ParquetWriter(
        file,
        pa.schema(fields),
        use_dictionary=[*coded, "time", "version"],
        write_batch_size=2**14,
        write_statistics=["time", "version"],
        store_schema=False,
    )
    writer.add_key_value_metadata({FORMAT_KEY: str(FORMAT), RENAMED_KEY: orjson.dumps(renamed)})
    return writer


def _write_parquet(reader: SegmentReader, draft: Path) -> bool:
    """False if there are no records."""
    with open(draft, "wb", opener=private) as file:
        with ExitStack() as stack:
            writer, renamed = None, {}
            for frame in reader.tables(coded=True):
                if writer is None:
                    renamed = _stored_names(draft.parent.parent, frame.schema)
                table = (frame := frame.rename(renamed)).to_arrow()
                if writer is None:
                    writer = stack.enter_context(_writer(file, table.schema, renamed))
                writer.write_table(table.cast(writer.schema))
        file.flush()
        os.fsync(file.fileno())
    return writer is not None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def settle(segment: Path) -> None:
    """Settle a segment, unless its writer lives. It makes no folder, so a deleted day stays so."""
    with suppress(FileNotFoundError), segment.open("r+b") as file:
        if not lock(file, wait=False) or not segment.exists():
            return
        reader, draft = SegmentReader(file, segment), segment.with_suffix(".draft")
        try:
            # What a command left pending, it never delivered.
            if segment.suffix == SEGMENT and _write_parquet(reader, draft) and is_linked(file):
                draft.replace(settled_path(segment))
                _sync_folder(segment.parent)
        finally:
            draft.unlink(missing_ok=True)
        if reader.is_damaged:
            segment.replace(segment.with_suffix(DAMAGED))
        else:
            segment.unlink()


def settle_all(folder: Path, name: str = "*") -> None:
    """Settle what closed and dead writers have left. What fails stays readable, for a later try."""
    for path in sorted(folder.glob(f"{name}/day=*/.*")):
        try:
            if path.suffix in (SEGMENT, PENDING):
                settle(path)
        except (OSError, PetError) as error:
            logging.getLogger(__name__).warning("cannot settle %s: %s", path, error)
