"""A settled file: Parquet that any tool reads, sealed so that damage to any byte is found.

    PAR1 | row groups | seal | seal | footer

Parquet's own checksums leave out its page headers and its footer. A seal is a frame, in a gap that
other readers never look at, with the CRC-32 of each row group and a copy of the footer. So one
damaged place costs one row group at most. Files from before there were seals are read on trust.
"""

import io
import mmap
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.decision_log.format import (
    BATCH_BYTES,
    FORMAT,
    OWN_COLUMNS,
    batch_rows,
    check_format,
    in_runs,
)
from pet.decision_log.segment_files import HEAD_BYTES, Frame, read_frames
from pet.errors import PetError

FORMAT_KEY = b"pet.log.format"  # in the file's metadata
RENAMED_KEY = b"pet.log.renamed"
GROUPS_A_TABLE = 10
LEAST_GROUP = 100  # rows
_MAGIC = b"PAR1"
_SEAL = b'{"pet.log.seal":'
_REPEATED = ("checksum", "query", "options", "applied")  # long texts that many records share
_DAMAGE = (
    pa.ArrowException,
    OSError,
    ValueError,
    LookupError,
    PetError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


def _writer(sink: BinaryIO, schema: pa.Schema, renamed: dict[str, str]) -> pq.ParquetWriter:
    """Without Arrow's own schema in the file, coded texts are read as plain ones."""
    texts = [f.name for f in schema if pa.types.is_dictionary(f.type) or f.type == "large_string"]
    coded = [name for name in texts if name not in ("decision_id", "id")]
    codes = pa.dictionary(pa.int32(), pa.large_string())
    fields = [field.with_type(codes) if field.name in coded else field for field in schema]
    writer = pq.ParquetWriter(
        sink,
        pa.schema(fields),
        use_dictionary=[*coded, "time", "version"],
        write_batch_size=2**14,
        write_statistics=["time", "version"],
        write_page_checksum=True,
        store_schema=False,
    )
    writer.add_key_value_metadata({FORMAT_KEY: str(FORMAT), RENAMED_KEY: orjson.dumps(renamed)})
    return writer


def _row_groups(table: pl.DataFrame, renamed: dict[str, str]) -> Iterator[pa.Table]:
    size = max(LEAST_GROUP, -(-table.height // GROUPS_A_TABLE))
    columns = []
    for column in table:
        if isinstance(column.dtype, pl.Enum) and len(column.dtype.categories) > LEAST_GROUP:
            column = column.cast(pl.String)  # or each group would hold all the categories
        columns.append(column.alias(renamed.get(column.name, column.name)))
    return (group.to_arrow() for group in pl.DataFrame(columns).iter_slices(size))


def _taken(sink: io.BytesIO) -> bytes:
    written = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return written


def write_settled(
    file: BinaryIO, tables: Iterable[pl.DataFrame], rename: Callable[[pl.Schema], dict[str, str]]
) -> bool:
    """False if there are no records. `rename` gives the names to store some columns under."""
    rest = filter(len, tables)
    if (first := next(rest, None)) is None:
        return False
    renamed = rename(first.schema)
    sink = io.BytesIO()
    sums = []
    schema = next(_row_groups(first.head(1), renamed)).schema
    with _writer(sink, schema, renamed) as writer:
        file.write(_taken(sink))
        for table in chain([first], rest):
            for group in _row_groups(table, renamed):
                writer.write_table(group.cast(writer.schema), group.num_rows)
                written = _taken(sink)
                sums.append((file.tell(), len(written), zlib.crc32(written)))
                file.write(written)
    footer = _taken(sink)
    seal = Frame(_SEAL + orjson.dumps(sums) + b"}", zlib.compress(footer, 1))
    file.write(2 * seal.packed() + footer)
    return True


def _last_seal(file: BinaryIO) -> Frame | None:
    """None for a file that never had one."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = last = data.rfind(_SEAL)
        while at >= HEAD_BYTES:
            if isinstance(seal := next(read_frames(file, at - HEAD_BYTES)), Frame):
                return seal
            at = data.rfind(_SEAL, 0, at)
    if last >= 0:
        raise ValueError("no seal is whole")
    return None


def _column(name: str, cells: pa.ChunkedArray) -> pl.Series:
    """Rows share a repeated text, so that they cost the same however long it is."""
    if not pa.types.is_dictionary(cells.type):
        return pl.Series(name, cells)
    return pl.concat(
        pl.Series(name, each.dictionary).gather(pl.Series(each.indices)) for each in cells.chunks
    )


class SettledReader:
    """The records of a settled file that are as they were written."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.is_damaged = False
        self.is_lost = False  # nothing of it can be read
        self.lost_groups: list[int] = []
        self.renamed: dict[str, str] = {}
        self._sums: list[list[int]] = []  # each row group's start, size and CRC-32
        try:
            self._open()
        except _DAMAGE:
            self.is_damaged = self.is_lost = True

    def _bytes(self, start: int, size: int = -1) -> bytes:
        self.file.seek(start)
        return self.file.read(size)

    def _open(self) -> None:
        source: Any = self.file
        if seal := _last_seal(self.file):
            [self._sums] = orjson.loads(seal.notes).values()
            footer = zlib.decompress(seal.body)
            start, size, _ = self._sums[-1]
            ends = self._bytes(0, len(_MAGIC)) + self._bytes(start + size)
            self.is_damaged = ends != _MAGIC + 2 * seal.packed() + footer
            source = pa.BufferReader(_MAGIC + footer)
        metadata = pq.read_metadata(source)
        notes = metadata.metadata or {}
        check_format(int(notes[FORMAT_KEY]), self.file.name)
        self.renamed = orjson.loads(notes[RENAMED_KEY])
        self._parquet = pq.ParquetFile(
            self.file, metadata=metadata, read_dictionary=_REPEATED, page_checksum_verification=True
        )
        own = {stored: name for name, stored in self.renamed.items()}
        self._names = {each: own.get(each, each) for each in self._parquet.schema_arrow.names}
        if not OWN_COLUMNS.keys() <= set(self._names.values()):
            raise ValueError("it lacks a record's columns")

    def read(self, groups: list[int], columns: Collection[str] | None) -> pl.DataFrame | None:
        """Some row groups, checked by Parquet's own checksums alone. None if they fail."""
        stored = [each for each, name in self._names.items() if not columns or name in columns]
        with suppress(*_DAMAGE):
            table = self._parquet.read_row_groups(groups, stored, use_threads=False)
            if not self._sums or self.is_damaged:
                table.validate(full=True)  # polars trusts offsets
            records = pl.DataFrame([_column(self._names[each], table[each]) for each in stored])
            if all(OWN_COLUMNS.get(each.name, each.dtype) == each.dtype for each in records):
                return records
        return None

    def _is_whole(self, group: int) -> bool:
        if not self._sums:
            return True
        start, size, checksum = self._sums[group]
        with suppress(OSError):
            if zlib.crc32(self._bytes(start, size)) == checksum:
                return True
        self._lose([group])
        return False

    def _lose(self, groups: list[int]) -> None:
        self.is_damaged = True
        self.lost_groups += groups

    def _share(self, group: int) -> float:
        """A row group without a seal is read alone, so that its damage costs no other."""
        own = self._parquet.metadata.row_group(group)
        shares = own.num_rows / batch_rows(len(self._names)), own.total_byte_size / BATCH_BYTES
        return max(shares) if self._sums else 1

    def tables(
        self, columns: Collection[str] | None = None, holding: pl.Expr | None = None
    ) -> Iterator[pl.DataFrame]:
        """The records. Those stretches are skipped in which no row meets `holding`."""
        groups = range(0 if self.is_lost else self._parquet.num_row_groups)
        for run in in_runs(filter(self._is_whole, groups), self._share):
            if holding is not None:
                keys = self.read(run, holding.meta.root_names())
                if keys is not None and keys.filter(holding).is_empty():
                    continue
            if (table := self.read(run, columns)) is None:
                self._lose(run)
            else:
                yield table
