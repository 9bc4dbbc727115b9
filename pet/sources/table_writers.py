"""Writing tables batch by batch. Users' text stays text in CSV and Excel.

A spreadsheet runs a CSV cell that starts like a formula, and a leading ' keeps it text. A cell that
starts with apostrophes before such a text gets one more, so the guard can be undone.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.errors import LimitError, PetError, counted, listed
from pet.sources.addresses import AnyPath
from pet.sources.batch import widened
from pet.tables.dates import within_calendar
from pet.tables.numbers import ANY_NUMBER

Write = Callable[[pl.DataFrame], None]

SUFFIXES = {
    ".csv": "csv",
    ".txt": "csv",
    "": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".xlsx": "excel",
}
EXCEL_ROWS = 1_048_575
EXCEL_CHARACTERS = 32_767
_FORMULA = r"(\s*[-=+@]|[\t\r])"
_OUR_COLUMNS = (
    {"decision_id", "version", "checksum", "options"},  # the decision log
    {"index", "version", "checksum", "warnings"},  # results
    {"index", "reason"},  # rejects
)


def _needs_guard(texts: pl.Series) -> pl.Series:
    is_risky = texts.str.contains(f"^'*{_FORMULA}")
    return is_risky & ~texts.str.contains(f"^'*(?:{ANY_NUMBER})$") if is_risky.any() else is_risky


def guarded(texts: pl.Series) -> pl.Series:
    is_risky = _needs_guard(texts)
    return ("'" + texts).zip_with(is_risky, texts).alias(texts.name) if is_risky.any() else texts


def unguarded(texts: pl.Series) -> pl.Series:
    is_guarded = texts.str.starts_with("'")
    if not is_guarded.any():
        return texts
    return texts.str.slice(1).zip_with(is_guarded & _needs_guard(texts), texts)


def is_our_header(line: str, separator: str) -> bool:
    """Whether we wrote the table. In anybody else's, an apostrophe is part of its cell."""
    names = {re.sub("^(record_)+", "", name.strip('"\r\n')) for name in line.split(separator)}
    return any(columns <= names for columns in _OUR_COLUMNS)


def format_of(path: AnyPath) -> str:
    """The format that a file's suffix names."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise PetError(f"cannot write {suffix!r} files, only {listed(filter(None, SUFFIXES), 20)}")
    return SUFFIXES[suffix]


def flat(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame, if each of its values fits one cell."""
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise PetError(f"column {name!r} holds {dtype.base_type()}, which has no cell form")
    return pl.DataFrame(list(map(within_calendar, frame)))


@contextmanager
def _delimited(
    file: IO[bytes], separator: str, remarks: list[str] | None = None
) -> Iterator[Write]:
    started = False
    changed = 0

    def guard(column: pl.Series) -> pl.Series:
        nonlocal changed
        if column.dtype not in (pl.String, pl.Enum, pl.Categorical):
            return column
        texts = column.cast(pl.String)
        safe = guarded(texts)
        changed += 0 if safe is texts else int((safe != texts).sum())
        return safe

    def write(frame: pl.DataFrame) -> None:
        nonlocal started
        safe = pl.DataFrame(list(map(guard, flat(frame))))
        if not started:
            safe.columns = guard(pl.Series(frame.columns)).to_list()
        # Readers take the spaces before a bare cell for padding.
        is_padded = any(c.dtype == pl.String and c.str.starts_with(" ").any() for c in safe)
        text = io.BytesIO()
        safe.write_csv(
            text,
            separator=separator,
            include_header=not started,
            quote_style="non_numeric" if is_padded else "necessary",
        )
        file.write(text.getbuffer())
        started = True

    yield write
    if changed and remarks is not None:
        remarks.append(
            f"Put ' before {counted(changed, 'cell')} that a spreadsheet would run as a "
            "formula. Our commands take it off again; for other programs, write Parquet."
        )


@contextmanager
def _json_lines(file: IO[bytes]) -> Iterator[Write]:
    def write(frame: pl.DataFrame) -> None:
        file.write(flat(frame).write_ndjson().encode())

    yield write


def _as_type(column: Any, field: Any) -> Any:
    """A later batch's column in the type that the file began with, if no value changes."""
    if column.type == field.type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    with suppress(pa.ArrowException):
        if (converted := column.cast(field.type)).cast(column.type).equals(column):
            return converted
    raise PetError(
        f"column {field.name!r} changes from {field.type} to {column.type} part-way; "
        "write CSV or JSON Lines, which can hold both"
    )


@contextmanager
def _columnar(file: IO[bytes], opener: Callable[..., Any]) -> Iterator[Write]:
    with ExitStack() as stack:
        writer: Any = None
        schema: Any = None

        def write(frame: pl.DataFrame) -> None:
            nonlocal writer, schema
            frame = frame.with_columns(pl.col(pl.Null, pl.Int128, pl.UInt128).cast(pl.String))
            table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            if writer is None:
                schema = table.schema
                if not frame.height:  # the first rows settle the types
                    return
                writer = stack.enter_context(opener(file, schema))
            columns = list(map(_as_type, table.columns, schema))
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))

        yield write
        if writer is None and schema is not None:
            opener(file, schema).close()


def _parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    """Numbers and decision ids seldom repeat, so a dictionary for them is time lost."""
    texts = [field.name for field in schema if pa.types.is_large_string(field.type)]
    return pq.ParquetWriter(file, schema, use_dictionary=[t for t in texts if t != "decision_id"])


class _AllDigits(float):
    """A number that the workbook's writer, which formats to 16 digits, cannot round."""

    def __format__(self, spec: str) -> str:
        return repr(float(self))


def _excel_cell(cell: Any) -> Any:
    """Excel keeps 15 digits of a number, and no time zone; what that would change goes as text."""
    if isinstance(cell, Decimal):
        return cell if Decimal(f"{float(cell):.15g}") == cell and abs(cell) < 1e15 else f"{cell:f}"
    if isinstance(cell, int | float) and abs(cell) >= 1e15:
        return str(cell)
    if isinstance(cell, float):
        return _AllDigits(cell)
    if isinstance(cell, date) and not 1900 < cell.year < 9999:
        return cell.isoformat()
    if isinstance(cell, datetime) and (cell.tzinfo or cell.microsecond % 1000):
        return cell.isoformat()
    if isinstance(cell, str) and len(cell) > EXCEL_CHARACTERS:
        raise LimitError(
            f"an Excel cell holds {EXCEL_CHARACTERS:,} characters; write CSV or Parquet"
        )
    return cell


@contextmanager
def _excel(file: IO[bytes]) -> Iterator[Write]:
    from xlsxwriter import Workbook

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    packed = io.BytesIO()  # a workbook's writer seeks backwards, which gzip cannot
    with Workbook(packed, options) as book:
        sheet = book.add_worksheet()
        at = 0

        def write(frame: pl.DataFrame) -> None:
            nonlocal at
            if at + frame.height > EXCEL_ROWS + bool(at):
                raise LimitError(f"Excel holds {EXCEL_ROWS:,} rows; write CSV or Parquet")
            rows = pl.DataFrame(list(map(widened, flat(frame)))).rows()
            for row in ([] if at else [frame.columns]) + rows:
                for place, cell in enumerate(map(_excel_cell, row)):
                    if isinstance(cell, str):
                        sheet.write_string(at, place, cell)
                    else:
                        sheet.write(at, place, cell)
                at += 1

        yield write
    file.write(packed.getbuffer())


WRITERS: dict[str, Callable[..., Any]] = {
    "csv": partial(_delimited, separator=","),
    "tsv": partial(_delimited, separator="\t"),
    "jsonl": _json_lines,
    "parquet": partial(_columnar, opener=_parquet_writer),
    "arrow": partial(_columnar, opener=pa.ipc.new_file),
    "arrow-stream": partial(_columnar, opener=pa.ipc.new_stream),
    "excel": _excel,
}


def open_writer(form: str, file: IO[bytes], remarks: list[str]) -> Any:
    """One of `WRITERS`, which adds to `remarks` if it has to change cells."""
    return WRITERS[form](file, remarks=remarks) if form in ("csv", "tsv") else WRITERS[form](file)
