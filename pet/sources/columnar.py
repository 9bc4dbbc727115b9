"""Parquet and Arrow files, and Delta tables, whose log says which rows are current."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.errors import LimitError, PetError
from pet.sources.addresses import AnyPath
from pet.sources.batch import Batch, Choose
from pet.sources.object_stores import StorePath
from pet.tables.frames import refuse_duplicates

BATCH_ROWS = 131_072
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_DAMAGE = (
    pa.ArrowException,
    OSError,
    UnicodeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)
_ONE_STREAM = {"datafusion.execution.target_partitions": "1"}  # so that rows keep one order
# In Arrow, a compressed buffer is its unpacked length and then a Zstandard or LZ4 frame.
_FRAMES = re.compile(rb"\x28\xb5\x2f\xfd"), re.compile(rb"\x04\x22\x4d\x18")
_BEYOND_ANY_MEMORY = 2**48  # such a length is other data that happens to look like a frame
_PLAIN_TYPES = (
    pa.types.is_primitive,
    pa.types.is_decimal,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
)


class SizeGuard:
    """The limit on what a Parquet or Arrow file may unpack to: kilobytes can become gigabytes."""

    def __init__(self, most_bytes: int) -> None:
        self.most = most_bytes
        self.text_bytes = 0

    def _check(self, size: int) -> None:
        if size > self.most:
            raise LimitError(f"the table unpacks to over {self.most:,} bytes; send fewer rows")

    @staticmethod
    def check_types(fields: Iterable[Any]) -> None:
        for field in fields:
            kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            if not any(is_plain(kind) for is_plain in _PLAIN_TYPES):
                raise PetError(f"column {field.name!r} must hold text, numbers or dates")

    def check_arrow(self, data: bytes) -> None:
        starts = (found.start() for frame in _FRAMES for found in frame.finditer(data, 8))
        lengths = (int.from_bytes(data[at - 8 : at], "little") for at in starts)
        self._check(sum(length for length in lengths if length < _BEYOND_ANY_MEMORY))

    def parquet_batch_rows(self, chunks: Sequence[Any], usual: int) -> int:
        """Where texts share prefixes, every row could be as long as its whole chunk."""
        self._check(sum(max(c.total_uncompressed_size, 8 * c.num_values) for c in chunks))
        shared = [c.total_uncompressed_size for c in chunks if "DELTA_BYTE_ARRAY" in c.encodings]
        rows = min(usual, self.most // max(sum(shared), 1))
        if rows < 64:
            raise LimitError("too much text in the encoding DELTA_BYTE_ARRAY; use the default one")
        return rows

    def count_text(self, frame: pl.DataFrame) -> None:
        """One long text in a dictionary costs nothing until each of its rows is given a copy."""
        lengths = pl.col(pl.String).str.len_bytes(), pl.col(pl.Categorical, pl.Enum).cat.len_bytes()
        self.text_bytes += sum(int(c.cast(pl.Int64).sum()) for c in frame.select(lengths))
        self._check(self.text_bytes)


def _flat_fields(fields: Iterable[Any]) -> Iterator[Any]:
    """Arrow's fields, with the members of a struct in its place, as `customer.tenure`."""
    for field in fields:
        yield from _flat_fields(field.flatten()) if pa.types.is_struct(field.type) else [field]


def _frame(table: Any, kept: list[str], guard: SizeGuard | None) -> pl.DataFrame:
    height = table.num_rows
    while any(map(pa.types.is_struct, table.schema.types)):
        table.validate()
        table = table.flatten()
    table = table.select(kept)
    table.validate(full=True)  # polars trusts offsets, and the file may be anybody's
    for place, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and (field.type.tz or "").startswith(("+", "-")):
            moments = table[place].cast(pa.timestamp(field.type.unit, "UTC"))  # polars needs a name
            table = table.set_column(place, field.name, moments)
    frame = pl.DataFrame(table if kept else None, height=height)
    if guard:
        guard.count_text(frame)
    return frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))


def arrow_batches(
    parts: Iterable[Any], schema: Any, kept: list[str], guard: SizeGuard | None = None
) -> Iterator[Batch]:
    """Arrow's record batches as ours: at least one."""
    start = 0
    for part in parts:
        for offset in range(0, part.num_rows, BATCH_ROWS):
            frame = _frame(pa.Table.from_batches([part.slice(offset, BATCH_ROWS)]), kept, guard)
            yield Batch(frame, start)
            start += frame.height
    if not start:
        yield Batch(_frame(schema.empty_table(), kept, guard))


def _parquet_parts(file: IO[bytes], kept: list[Any], guard: SizeGuard | None) -> Any:
    about = pq.read_metadata(file)
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    # As dictionaries, a long text that many rows repeat is held once. Arrow cannot read the delta
    # encodings that way.
    delta = {c.path_in_schema for c in chunks if any(e.startswith("DELTA") for e in c.encodings)}
    texts = {field.name for field in kept if field.type in _TEXT_TYPES} - delta
    size = guard.parquet_batch_rows(chunks, BATCH_ROWS) if guard else BATCH_ROWS
    reader = pq.ParquetFile(
        file,
        read_dictionary=texts,
        buffer_size=2**20,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",  # nanoseconds overflow outside the years 1677 to 2262
    )
    return reader.iter_batches(size, columns=[field.name for field in kept], use_threads=False)


def _arrow_parts(file: IO[bytes], guard: SizeGuard | None) -> tuple[Any, Iterable[Any]]:
    if guard:
        guard.check_arrow(file.read())
        file.seek(0)
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    if is_stream:
        reader = pa.ipc.open_stream(file)
        return reader.schema, reader
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def columnar_batches(
    file: IO[bytes], is_parquet: bool, choose: Choose, most_bytes: int | None
) -> Iterator[Batch]:
    """The batches of a Parquet or Arrow file."""
    guard = None if most_bytes is None else SizeGuard(most_bytes)
    try:
        schema, parts = (pq.read_schema(file), ()) if is_parquet else _arrow_parts(file, guard)
        fields = pa.schema(_flat_fields(schema))
        refuse_duplicates(fields.names)
        kept = choose([name for name in fields.names if not name.startswith("__index_level_")])
        chosen = list(map(fields.field, kept))
        if guard:
            guard.check_types(chosen)
        if is_parquet:
            parts = _parquet_parts(file, chosen, guard)
        yield from arrow_batches(parts, schema, kept, guard)
    except _DAMAGE as error:
        kind = "Parquet" if is_parquet else "Arrow"
        raise PetError(f"the {kind} data is damaged or cut short: {str(error)[:200]}") from None


def delta_batches(
    folder: AnyPath, choose: Choose, partition_keys: set[str], origin: dict[str, Any]
) -> Iterator[Batch]:
    """The batches of the table's latest version, which is added to `origin`, as its keys are to
    `partition_keys`."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise PetError("to read a Delta table, run: pip install deltalake") from None
    try:
        if isinstance(folder, StorePath):
            table = DeltaTable(str(folder), storage_options=folder.delta_options)
        else:
            table = DeltaTable(folder)
        origin["delta_version"] = table.version()
        partition_keys.update(table.metadata().partition_columns)
        schema = pa.schema(table.schema().to_arrow())
        kept = choose([field.name for field in _flat_fields(schema)])
        needed = [f.name for f in schema if any(own.name in kept for own in _flat_fields([f]))]
        stream = table.scan(needed or None, session_config=_ONE_STREAM)
        parts = pa.RecordBatchReader.from_stream(stream)
        yield from arrow_batches(parts, parts.schema, kept)
    except (DeltaError, pa.ArrowException, OSError) as error:
        why = str(error).partition("\n")[0]  # a backtrace may follow
        raise PetError(f"the Delta table cannot be read: {why}") from None
