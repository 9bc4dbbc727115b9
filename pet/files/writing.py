"""Writing tables batch by batch. Users' text stays text in CSV and Excel."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.errors import LimitError, PetError, listed
from pet.files.atomic import whole_file
from pet.tables.values import NUMBER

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


def format_of(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise PetError(f"cannot write {suffix!r} files, only {listed(filter(None, SUFFIXES), 20)}")
    return SUFFIXES[suffix]


def defused(texts: pl.Series) -> pl.Series:
    """A spreadsheet runs a CSV cell that starts like a formula; a leading ' keeps it text."""
    risky = texts.str.contains(r"^\s*[-=+@]|^[\t\r]") & ~texts.str.contains(f"^{NUMBER}$")
    return ("'" + texts).zip_with(risky, texts).alias(texts.name) if risky.any() else texts


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise PetError(f"column {name!r} holds {dtype.base_type()}, which has no cell form")
    return frame


@contextmanager
def _delimited(file: IO[bytes], separator: str) -> Iterator[Write]:
    started = False

    def write(frame: pl.DataFrame) -> None:
        nonlocal started
        safe = pl.DataFrame([defused(c) if c.dtype == pl.String else c for c in _flat(frame)])
        safe.columns = defused(pl.Series(frame.columns)).to_list()
        file.write(safe.write_csv(separator=separator, include_header=not started).encode())
        started = True

    yield write


@contextmanager
def _json_lines(file: IO[bytes]) -> Iterator[Write]:
    def write(frame: pl.DataFrame) -> None:
        file.write(_flat(frame).write_ndjson().encode())

    yield write


@contextmanager
def _columnar(file: IO[bytes], opener: Callable[..., Any]) -> Iterator[Write]:
    with ExitStack() as stack:
        writer = schema = None

        def write(frame: pl.DataFrame) -> None:
            nonlocal writer, schema
            frame = frame.with_columns(pl.col(pl.Null).cast(pl.String))
            table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            if writer is None:
                writer, schema = stack.enter_context(opener(file, table.schema)), table.schema
            try:
                writer.write_table(table.cast(schema))
            except pa.ArrowInvalid as error:
                raise PetError(f"a column changes its type part-way: {error}") from None

        yield write


def _parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    """Probabilities and places seldom repeat, so a dictionary for them is time lost."""
    texts = [field.name for field in schema if pa.types.is_large_string(field.type)]
    return pq.ParquetWriter(file, schema, use_dictionary=texts)


@contextmanager
def _excel(file: IO[bytes]) -> Iterator[Write]:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
    with Workbook(file, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet, at = book.add_worksheet(), 0

        def write(frame: pl.DataFrame) -> None:
            nonlocal at
            if at + frame.height > EXCEL_ROWS + bool(at):
                raise LimitError(f"Excel holds {EXCEL_ROWS:,} rows; write CSV or Parquet")
            for row in ([] if at else [frame.columns]) + _flat(frame).rows():
                for place, cell in enumerate(row):
                    # Excel keeps 15 digits of a number, which would change a long identifier.
                    if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 1e15):
                        sheet.write_string(at, place, str(cell))
                    else:
                        sheet.write(at, place, cell)
                at += 1

        yield write


WRITERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "csv": partial(_delimited, separator=","),
    "tsv": partial(_delimited, separator="\t"),
    "jsonl": _json_lines,
    "parquet": partial(_columnar, opener=_parquet_writer),
    "arrow": partial(_columnar, opener=pa.ipc.new_file),
    "arrow-stream": partial(_columnar, opener=pa.ipc.new_stream),
    "excel": _excel,
}


@contextmanager
def output_file(path: Path) -> Iterator[IO[bytes]]:
    with whole_file(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with gzip.GzipFile("", "wb", 3, file) as zipped:
            yield cast(IO[bytes], zipped)
