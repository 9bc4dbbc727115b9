"""Reading the decision log, settled or not. Nothing here writes or waits.

Damage costs only the records that it touched, and is reported to the logger `pet.decision_log`.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from pet.decision_log.compaction import check_types
from pet.decision_log.format import (
    BATCH_BYTES,
    DAMAGED,
    LEADING,
    SEGMENT,
    TRAILING,
    TYPES,
    added_columns,
    batch_rows,
    free_name,
    input_columns,
    logger,
    segment_path,
    settled_path,
    warn_of_damage,
)
from pet.decision_log.segment_files import SegmentReader
from pet.decision_log.settled_files import SettledReader
from pet.errors import PetError, quoted
from pet.tables.dates import moment_texts, within_calendar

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


def _matching(
    days: Sequence[Path], columns: Sequence[str] | None, holding: pl.Expr | None
) -> Iterator[pl.DataFrame]:
    """Records in batches that are bounded in cells and in bytes, and never empty."""
    if days:
        check_types(days[0].parent)
    for segment in chain.from_iterable(map(segments_of, days)):
        for table in _tables(segment, columns, holding):
            kept = table if holding is None else table.filter(holding)
            fitting = BATCH_BYTES * kept.height // max(kept.estimated_size(), 1)
            yield from kept.iter_slices(max(1, min(int(fitting), 2 * batch_rows(kept.width))))


def _column(records: pl.DataFrame, name: str) -> pl.Series:
    """It is null where the records lack it."""
    return records[name] if name in records else pl.Series(name).extend_constant(None, len(records))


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
    holding = pl.all_horizontal(bounds) if bounds else None
    for frame in _matching(day_folders(folder, name, first, last), wanted, holding):
        yield frame if columns is None else pl.DataFrame({c: _column(frame, c) for c in columns})


def find_records(folder: Path, name: str, id: str) -> list[dict[str, Any]]:
    """The records with this caller's id or decision_id, oldest first. Dates among their inputs are
    text, since Python cannot hold them all."""
    holding = (pl.col("id") == id) | (pl.col("decision_id") == id)
    found = []
    for batch in _matching(day_folders(folder, name), None, holding):
        columns = [moment_texts(c) if c.dtype == TYPES["date"] else c for c in batch]
        found += pl.DataFrame(columns).to_dicts()
    return sorted(found, key=lambda record: record["time"])


class LogTable:
    """Some batches of records as one table, though their versions may differ in their columns. A
    column whose type varies is text."""

    def __init__(self, batches: Iterable[pl.DataFrame]) -> None:
        types = dict(LEADING)
        self.versions: set[int] = set()
        self.rows_with: Counter[str] = Counter()  # by column, the records that have it
        self.filled: Counter[str] = Counter()  # and those in which it is not null
        self.inputs: dict[str, str] = {}  # the columns that a model reads, and their names
        added: dict[str, None] = {}
        inputs = set[str]()
        for batch in batches:
            own = added_columns(batch.columns).values()
            added |= dict.fromkeys(own)
            inputs |= set(batch.columns) - set(own)
            self.rows_with.update(dict.fromkeys(batch.columns, batch.height))
            self.filled.update({column.name: column.count() for column in batch})
            self.versions.add(batch["version"][0])
            for name, dtype in batch.schema.items():
                if types.setdefault(name, dtype) != dtype:
                    types[name] = pl.String()
        last = TRAILING | {name: types[name] for name in added if name not in inputs}
        self.types = {name: dtype for name, dtype in types.items() if name not in last} | last
        self.names: dict[str, str] = {}  # where the table's differ from the records'

    def free_name(self, name: str, others: Iterable[str] = ()) -> str:
        return free_name(name, (*self.types, *self.names.values(), *others))

    def name_for_model(
        self, features: Sequence[str], optional: Sequence[str], classes: Sequence[str], target: str
    ) -> None:
        """Give the inputs their own names, so that the model can read the table. A column of the
        record that is in their way, or in the target's, gets the prefix `record_`. An `optional`
        input that no caller sent is left out."""
        for name, column in input_columns(dict.fromkeys([*features, *optional]), classes).items():
            if name in features:
                self.names[column] = name
            elif self.filled[column]:
                self.names[column] = name
                self.rows_with[column] = self.filled[column]
            else:
                self.types.pop(column, None)
        self.inputs = dict(self.names)
        wanted = {name.casefold() for name in (*self.names.values(), target)}
        for column in self.types:
            if column not in self.names and column.casefold() in wanted:
                self.names[column] = self.free_name(column, [target])

    def partial_inputs(self) -> list[str]:
        """The model's inputs that some records lack."""
        total = self.rows_with["decision_id"]
        return [name for column, name in self.inputs.items() if self.rows_with[column] < total]

    def fit(self, batch: pl.DataFrame) -> pl.DataFrame:
        """A batch with the table's columns."""
        if any(
            self.types.get(column.name) not in (column.dtype, pl.String) and column.count()
            for column in batch
        ):
            raise PetError("the log gained a column while it was being read; run this again")
        columns = {}
        for name, dtype in self.types.items():
            column = _column(batch, name)
            column = within_calendar(column) if dtype == pl.String else column
            columns[self.names.get(name, name)] = column.cast(dtype)
        return pl.DataFrame(columns)
