"""Reading the decision log, settled or not. Nothing here writes, locks or waits."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import BinaryIO

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pet.errors import PetError, quoted
from pet.records.format import (
    DAMAGED,
    FORMAT_KEY,
    OWN_COLUMNS,
    RENAMED_KEY,
    SEGMENT,
    batch_rows,
    check_format,
    segment_path,
    settled_path,
)
from pet.records.segment_files import SegmentReader, warn_of_damage

VARIABLE = "PET_DECISION_LOG"


def configured_folder() -> Path | None:
    """The log's folder, or None if the log is off."""
    given = os.environ.get(VARIABLE)
    return Path(given).expanduser() if given else None


def log_folder() -> Path:
    """The log's folder, which must exist."""
    if (folder := configured_folder()) is None:
        raise PetError(f"the decision log is off: set {VARIABLE} to its folder")
    if not folder.is_dir():
        raise PetError(f"{VARIABLE} is {folder}, and there is no such folder")
    return folder


def _listed(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _segments(folder: Path, name: str, first: date, last: date) -> Iterator[Path]:
    """The path that each file of records has, or had before it was settled."""
    if Path(name).name != name or name.startswith("."):
        raise PetError(f"{quoted(name)} cannot name a model")
    for day in sorted(_listed(folder / name)):
        if not f"day={first}" <= day <= f"day={last}":
            continue
        # One listing can miss both names of a file that settles meanwhile; the next then has it.
        path, stems = folder / name / day, set()
        for file in sorted(map(Path, {*_listed(path), *_listed(path)})):
            if file.suffix == (SEGMENT if file.name.startswith(".") else ".parquet"):
                stems.add(file.stem.removeprefix("."))
            elif file.suffix == DAMAGED:
                warn_of_damage(path / file)
        yield from (segment_path(path, stem) for stem in sorted(stems))


def _opened(segment: Path) -> BinaryIO | None:
    """A segment is deleted only after its Parquet file appears. With neither, it is forgotten."""
    for path in (segment, settled_path(segment)):
        with suppress(FileNotFoundError):
            return path.open("rb")
    return None


def _settled(
    file: BinaryIO, columns: Sequence[str] | None, holding: pl.Expr | None
) -> Iterator[pl.DataFrame]:
    parquet = pq.ParquetFile(file)
    notes = parquet.metadata.metadata or {}
    if FORMAT_KEY not in notes:
        raise PetError(f"{file.name} is not a file of the decision log")
    check_format(int(notes[FORMAT_KEY]), Path(file.name))
    names = {stored: name for name, stored in orjson.loads(notes[RENAMED_KEY]).items()}
    stored = parquet.schema_arrow.names
    wanted = [each for each in stored if columns is None or names.get(each, each) in columns]
    for group in range(parquet.num_row_groups):
        if holding is not None:
            keys = pl.DataFrame(parquet.read_row_group(group, list({*holding.meta.root_names()})))
            if not keys.select(holding.any()).item():
                continue
        frame = pl.DataFrame(parquet.read_row_group(group, wanted)).rename(names, strict=False)
        yield from frame.iter_slices(2 * batch_rows(len(stored)))


def _matching(
    segments: Iterator[Path], columns: Sequence[str] | None, holding: pl.Expr | None
) -> Iterator[pl.DataFrame]:
    keep: Callable[[pl.DataFrame], pl.DataFrame] = (
        (lambda frame: frame) if holding is None else (lambda frame: frame.filter(holding))
    )
    for segment in segments:
        if (file := _opened(segment)) is None:
            continue
        with file:
            is_settled = file.name.endswith(".parquet")
            frames = (
                _settled(file, columns, holding)
                if is_settled
                else SegmentReader(file, segment).tables()
            )
            try:
                yield from filter(len, map(keep, frames))
            except (pa.ArrowException, OSError) as error:
                raise PetError(f"cannot read {file.name}: {error}") from None


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_log(
    folder: Path,
    name: str,
    since: datetime | None = None,
    until: datetime | None = None,
    columns: Sequence[str] | None = None,
) -> Iterator[pl.DataFrame]:
    """A model's records from `since` and before `until` (UTC, if they have no zone), each once.

    Batches are bounded and never empty. They come day by day, but not in order of time within a
    day. A batch is of one version, and inputs can differ between batches, even in type. Any of
    `columns` that a batch lacks is null.
    """
    first, last, bounds = date.min, date.max, []
    if since is not None:
        first = _in_utc(since).date()
        bounds.append(pl.col("time") >= _in_utc(since))
    if until is not None:
        last = _in_utc(until).date()
        bounds.append(pl.col("time") < _in_utc(until))
    wanted = None if columns is None else [*columns, "time"]
    holding = None if not bounds else bounds[0] if len(bounds) == 1 else bounds[0] & bounds[1]
    for frame in _matching(_segments(folder, name, first, last), wanted, holding):
        if columns is not None:
            absent = [pl.lit(None).alias(each) for each in columns if each not in frame.schema]
            frame = frame.with_columns(absent)[list(columns)]
        yield frame


def find_records(folder: Path, name: str, id: str) -> pl.DataFrame:
    """The records with this caller's id or decision_id, oldest first. There may be none."""
    holding = (pl.col("id") == id) | (pl.col("decision_id") == id)
    found = list(_matching(_segments(folder, name, date.min, date.max), None, holding))
    if not found:
        return pl.DataFrame(schema=OWN_COLUMNS)
    return pl.concat(found, how="diagonal_relaxed").sort("time", maintain_order=True)
