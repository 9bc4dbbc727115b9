"""Parquet, Arrow and Excel files."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, time
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from pet.errors import PetError, listed
from pet.sources.batch import Batch, Choose
from pet.sources.grid import SAMPLE_LINES, find_header, grid_batches
from pet.sources.read_options import ReadOptions
from pet.sources.size_limits import SizeGuard
from pet.sources.tidy_blocks import Line
from pet.tables.frames import refuse_duplicates, series_of_values
from pet.tables.values import fold

BATCH_ROWS = 131_072
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_DAMAGE = (
    pa.ArrowException,
    OSError,
    UnicodeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


def flat_fields(fields: Iterable[Any]) -> Iterator[Any]:
    """Arrow's fields, with the members of a struct in its place, as `customer.tenure`."""
    for field in fields:
        yield from flat_fields(field.flatten()) if pa.types.is_struct(field.type) else [field]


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
        return (reader := pa.ipc.open_stream(file)).schema, reader
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def columnar_batches(
    file: IO[bytes], is_parquet: bool, choose: Choose, most_bytes: int | None
) -> Iterator[Batch]:
    """The batches of a Parquet or Arrow file."""
    guard = None if most_bytes is None else SizeGuard(most_bytes)
    try:
        schema, parts = (pq.read_schema(file), ()) if is_parquet else _arrow_parts(file, guard)
        refuse_duplicates([field.name for field in flat_fields(schema)])
        fields = {field.name: field for field in flat_fields(schema)}
        kept = choose([name for name in fields if not name.startswith("__index_level_")])
        if guard:
            guard.check_types(map(fields.get, kept))
        if is_parquet:
            parts = _parquet_parts(file, [fields[name] for name in kept], guard)
        yield from arrow_batches(parts, schema, kept, guard)
    except _DAMAGE as error:
        kind = "Parquet" if is_parquet else "Arrow"
        raise PetError(f"the {kind} data is damaged or cut short: {str(error)[:200]}") from None


def _value(cell: Any) -> Any:
    """A sheet's cell as a number, a date, a boolean or text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    return cell if isinstance(cell, int | float | date) else str(cell)


def _text(cell: Any) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    return str(cell).lower() if isinstance(cell, bool) else str(_value(cell))


def _lines(rows: list[list[Any]]) -> Iterator[Line]:
    """A sheet as text, which serves only to find the table."""
    return enumerate((list(map(_text, row)) for row in rows), 1)


def _typed_column(name: str, cells: list[Any]) -> pl.Series:
    values = list(map(_value, cells))
    types = set(map(type, values))
    if types <= {str}:
        return pl.Series(name, values, pl.String)
    if datetime in types:  # a moment at midnight comes as a date
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    return series_of_values(name, [v if str(v).strip() else None for v in values])


def _sheet(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)


def _describes(top: list[Line], header: list[str]) -> bool:
    """Whether a sheet lists most of a header's names down one column, as a data dictionary does."""
    columns = [(0, list(column)) for column in zip(*(cells for _, cells in top), strict=True)]
    names = set(filter(None, map(fold, header[:SAMPLE_LINES])))
    return 2 * find_header(columns, names)[1] > max(len(names), 2)


def _best_sheets(book: CalamineWorkbook, expected: Collection[str]) -> list[str]:
    """Those whose header has most of the expected names, apart from any that describe another."""
    tops = {name: list(_lines(_sheet(book, name)[:SAMPLE_LINES])) for name in book.sheet_names}
    found = {name: find_header(top, expected) for name, top in tops.items() if top}
    most = max((fit for _, fit in found.values()), default=0)
    headers = {name: tops[name][at][1] for name, (at, fit) in found.items() if fit == most}
    tables = [
        name
        for name in headers
        if not any(_describes(tops[name], headers[other]) for other in headers.keys() - {name})
    ]
    return tables or list(tops)


def excel_batches(
    file: IO[bytes],
    expected: Collection[str],
    choose: Choose,
    options: ReadOptions,
    remarks: list[str],
) -> Iterator[Batch]:
    """The table on the named sheet, or else on the one that fits best."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = book.sheet_names
        if options.sheet is not None:
            if options.sheet not in sheets:
                raise PetError(f"there is no sheet {options.sheet!r}, only {listed(sheets)}")
            sheets = [options.sheet]
        best = _best_sheets(book, expected) if len(sheets) > 1 else sheets
        if len(best) > 1:
            choice = options.spell("sheet", "NAME")
            raise PetError(f"the table could be on any of {listed(best)}; choose with {choice}")
        if others := [name for name in sheets if name not in best]:
            remarks.append(f"Read the sheet {best[0]!r}, and not {listed(others)}.")
        rows = _sheet(book, best[0])
    except CalamineError as error:
        raise PetError(f"the file is not a readable Excel workbook: {error}") from None
    places: dict[str, int] = {}

    def choose_places(names: list[str]) -> list[str]:
        places.update((name, place) for place, name in enumerate(names))
        return choose(names)

    for batch in grid_batches(iter([_lines(rows)]), expected, choose_places, options, remarks):
        assert batch.lines is not None
        part = [rows[line - 1] + [""] * (len(places) - len(rows[0])) for line in batch.lines]
        columns = [
            _typed_column(name, [row[places[name]] for row in part]) for name in batch.frame.columns
        ]
        yield replace(batch, frame=pl.DataFrame(columns or None, height=len(part)))
