"""Reading the decision log, settled or not. Nothing here writes or waits.

Damage costs only the records that it touched, and is reported to the logger `pet.decision_log`.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from pet.decision_log.column_types import check_types
from pet.decision_log.format import (
    DAMAGED,
    SEGMENT,
    TYPES,
    batch_rows,
    logger,
    segment_path,
    settled_path,
    warn_of_damage,
)
from pet.decision_log.segment_files import SegmentReader
from pet.decision_log.settled_files import SettledReader
from pet.errors import PetError, quoted
from pet.tables.dates import moment_texts

BATCH_BYTES = 32 * 2**20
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
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)
    return []


def day_folders(
    folder: Path, name: str, first: date = date.min, last: date = date.max
) -> list[Path]:
    """A model's days, oldest first."""
    if Path(name).name != name or name.startswith("."):
        raise PetError(f"{quoted(name)} cannot name a model")
    days = sorted(_listed(folder / name))
    return [folder / name / day for day in days if f"day={first}" <= day <= f"day={last}"]


def segments_of(day: Path) -> list[Path]:
    """The path that each file of a day has as a segment, or had, or will have."""
    # One listing can miss both names of a file that settles meanwhile; the next then has it.
    files = map(Path, {*_listed(day), *_listed(day)})
    stems = {f.stem.removeprefix(".") for f in files if f.name[0] == "." or f.suffix == ".parquet"}
    return [segment_path(day, stem) for stem in sorted(stems)]


def _tables(
    segment: Path, columns: Sequence[str] | None, holding: pl.Expr | None
) -> Iterator[pl.DataFrame]:
    """A segment is deleted only after its Parquet file appears. With neither, it is forgotten."""
    reader: SegmentReader | SettledReader
    for path in (segment, settled_path(segment)):
        try:
            with path.open("rb") as file:
                if path.suffix == SEGMENT:
                    reader = SegmentReader(file)
                    yield from reader.tables()
                else:
                    reader = SettledReader(file)
                    yield from reader.tables(columns, holding)
            if reader.is_damaged:
                warn_of_damage(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            logger.warning("%s cannot be read, so records are missing: %s", path, error.strerror)
        break
    if (kept := segment.with_suffix(DAMAGED)).exists():
        warn_of_damage(kept)


def in_batches(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Records in batches that are bounded in cells and in bytes, and never empty."""
    within_bytes = int(BATCH_BYTES * table.height / max(table.estimated_size(), 1))
    return table.iter_slices(max(1, min(within_bytes, 2 * batch_rows(table.width))))


def _matching(
    days: Sequence[Path], columns: Sequence[str] | None, holding: pl.Expr | None
) -> Iterator[pl.DataFrame]:
    if days:
        check_types(days[0].parent)
    for day in days:
        for segment in segments_of(day):
            for table in _tables(segment, columns, holding):
                yield from in_batches(table if holding is None else table.filter(holding))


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
    first = date.min
    last = date.max
    bounds = []
    if since is not None:
        first = _in_utc(since).date()
        bounds.append(pl.col("time") >= _in_utc(since))
    if until is not None:
        last = _in_utc(until).date()
        bounds.append(pl.col("time") < _in_utc(until))
    wanted = None if columns is None else [*columns, "time"]
    holding = None if not bounds else bounds[0] if len(bounds) == 1 else bounds[0] & bounds[1]
    for frame in _matching(day_folders(folder, name, first, last), wanted, holding):
        if columns is not None:
            absent = pl.Series([None]).new_from_index(0, frame.height)
            frame = pl.DataFrame({name: frame.get_column(name, default=absent) for name in columns})
        yield frame


def find_records(folder: Path, name: str, id: str) -> list[dict[str, Any]]:
    """The records with this caller's id or decision_id, oldest first. Dates among their inputs are
    text, since Python cannot hold them all."""
    holding = (pl.col("id") == id) | (pl.col("decision_id") == id)
    found = []
    for batch in _matching(day_folders(folder, name), None, holding):
        columns = [moment_texts(c) if c.dtype == TYPES["date"] else c for c in batch]
        found += pl.DataFrame(columns).to_dicts()
    return sorted(found, key=lambda record: record["time"])
