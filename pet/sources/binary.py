"""Parquet, Arrow and Excel files."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import islice
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from pet.errors import PetError, listed
from pet.sources.batch import Batch
from pet.sources.grid import SAMPLE_LINES, Choose, Typed, find_header
from pet.sources.read_options import ReadOptions
from pet.sources.size_limits import SizeGuard
from pet.sources.tidy_blocks import Line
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


def _frame(part: Any, guard: SizeGuard | None) -> pl.DataFrame:
    part.validate(full=True)  # polars trusts offsets, and the file may be anybody's
    table = pa.Table.from_batches([part])
    for place, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and (field.type.tz or "").startswith(("+", "-")):
            moments = table[place].cast(pa.timestamp(field.type.unit, "UTC"))  # polars needs a name
            table = table.set_column(place, field.name, moments)
    frame = pl.DataFrame(table if part.num_columns else None, height=part.num_rows)
    if guard:
        guard.count_text(frame)
    return frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))


def _parquet_parts(file: IO[bytes], schema: Any, kept: list[str], guard: SizeGuard | None) -> Any:
    about = pq.read_metadata(file)
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    # As dictionaries, a long text that many rows repeat is held once. Arrow cannot read the delta
    # encodings that way.
    delta = {c.path_in_schema for c in chunks if any(e.startswith("DELTA") for e in c.encodings)}
    texts = {name for name in kept if schema.field(name).type in _TEXT_TYPES} - delta
    size = guard.parquet_batch_rows(chunks, BATCH_ROWS) if guard else BATCH_ROWS
    reader = pq.ParquetFile(file, read_dictionary=texts, buffer_size=2**20, pre_buffer=False)
    return reader.iter_batches(size, columns=kept, use_threads=False)


def _arrow_parts(file: IO[bytes], guard: SizeGuard | None) -> tuple[Any, Iterable[Any]]:
    if guard:
        guard.check_arrow(file.read())
        file.seek(0)
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    if is_stream:
        return (reader := pa.ipc.open_stream(file)).schema, reader
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def columnar_batches(
    file: IO[bytes], is_parquet: bool, choose: Choose, most_bytes: int | None
) -> Iterator[Batch]:
    """The batches of a Parquet or Arrow file."""
    guard, start = None if most_bytes is None else SizeGuard(most_bytes), 0
    try:
        schema, parts = (pq.read_schema(file), ()) if is_parquet else _arrow_parts(file, guard)
        refuse_duplicates(schema.names)
        kept = choose([name for name in schema.names if not name.startswith("__index_level_")])
        if guard:
            guard.check_types(map(schema.field, kept))
        for part in _parquet_parts(file, schema, kept, guard) if is_parquet else parts:
            for offset in range(0, part.num_rows, BATCH_ROWS):
                frame = _frame(part.select(kept).slice(offset, BATCH_ROWS), guard)
                yield Batch(frame, start)
                start += frame.height
        if not start:
            yield Batch(_frame(pa.RecordBatch.from_pylist([], schema).select(kept), guard))
    except _DAMAGE as error:
        kind = "Parquet" if is_parquet else "Arrow"
        raise PetError(f"the {kind} data is damaged or cut short: {str(error)[:200]}") from None


def _cell(value: Any) -> str:
    if not isinstance(value, int | float | date):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    cell = Typed(value.isoformat() if isinstance(value, date) else str(value).lower())
    cell.value = value
    return cell


def _sheet_lines(book: CalamineWorkbook, name: str) -> Iterator[Line]:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    return ((number, list(map(_cell, row))) for number, row in enumerate(rows, 1))


def excel_lines(
    file: IO[bytes], expected: Collection[str], options: ReadOptions, remarks: list[str]
) -> Iterator[Line]:
    """The named sheet, or else the one whose header fits best."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if options.sheet is not None:
            if options.sheet not in names:
                raise PetError(f"there is no sheet {options.sheet!r}, only {listed(names)}")
            names = [options.sheet]
        if len(names) > 1:
            tops = (list(islice(_sheet_lines(book, name), SAMPLE_LINES)) for name in names)
            fits = [find_header(top, expected)[1] for top in tops]
            names = [name for name, fit in zip(names, fits, strict=True) if fit == max(fits)]
        if len(names) > 1:
            choice = options.spell("sheet", "NAME")
            raise PetError(f"the table could be on any of {listed(names)}; choose with {choice}")
        if options.sheet is None and (others := [n for n in book.sheet_names if n != names[0]]):
            remarks.append(f"Read the sheet {names[0]!r}, and not {listed(others)}.")
        return _sheet_lines(book, names[0])
    except CalamineError as error:
        raise PetError(f"the file is not a readable Excel workbook: {error}") from None
