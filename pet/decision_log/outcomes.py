"""Finding the decisions that were acted on, and joining a table of outcomes to them.

Both sides wait in nameless temporary files. What stays in memory is the id of each decision
that is labelled or passed over.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyarrow.ipc import new_stream, open_stream

from pet.errors import PetError, RowError, listed, quoted
from pet.sources.batch import Batch
from pet.sources.for_model import read_as
from pet.sources.source import Source
from pet.tables.dates import DAY
from pet.tables.frames import as_text
from pet.tables.parsing import Kinds
from pet.tables.schema import ColumnNames, Feature, Schema
from pet.tables.values import EXACT_INTEGERS, MARKERS, SPACES, milliseconds

KEY_COLUMNS = ("decision_id", "id", "time", "version", "action")  # all that the join reads
TIME_NAMES = ("outcome_time", "outcome_date", "time", "timestamp", "date")
_KINDS: Kinds = {"id": None, "label": "categorical", "time": "date"}
MOST_UNMATCHED = 0.1  # of the outcomes
PARTITIONS = 16  # that are joined one at a time
_UUID = "^[0-9A-Fa-f]{8}(-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$"
_ID = "key", "zeros"  # an id is its text without leading zeros, and the number of those
# A record's claim to be the one that was acted on is a sum of these.
_HAD_TRAFFIC = 4
_HAS_ACTION = 2
_BY_CHAMPION = 1

# Each row of the file is counted under exactly one of these.
FATES = {
    "joined": "joined to a decision",
    "repeated": "repeated an outcome",
    "corrected": "replaced by a correction",
    "other_period": "for decisions outside the period",
    "unmatched": "matched no decision",
    "ambiguous": "left out, since several ids differ only in leading zeros",
    "blank": "had no id or no outcome",
}
# These describe some of the joined ones.
NOTES = {
    "late": "came after the period's end",
    "early": "are dated before any decision for their id, and went to the first",
    "rescored": "had an id that was scored more than once, and went to the decision acted on",
    "respelled": "matched only without their leading zeros",
}


class Term(NamedTuple):
    """A time in which a version had traffic, in milliseconds since 1970. The ends may be open."""

    version: int
    start: float
    end: float
    is_champion: bool


def _had_traffic(records: pl.DataFrame, terms: Sequence[Term]) -> np.ndarray:
    """Whether each record was made within one of its version's terms."""
    versions = records["version"].to_numpy()
    times = records["time"].dt.epoch("ms").to_numpy()
    found = np.zeros(records.height, bool)
    present = set(records["version"].unique())
    for term in terms:
        if term.version in present:
            found |= (versions == term.version) & (times >= term.start) & (times < term.end)
    return found


def id_texts(ids: pl.Series) -> pl.Series:
    """Ids in one spelling, or null if blank: 123, 123.0 and ' 123' agree. Leading zeros stay."""
    texts = as_text(ids).cast(pl.String).str.strip_chars(SPACES)
    if texts.str.contains("[.,']").any():
        texts = texts.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "$1")
        texts = texts.str.replace("^'([-=+@])", "$1")  # as we guard a CSV cell
    if (is_uuid := texts.str.contains(_UUID).fill_null(False)).any():
        texts = texts.str.to_lowercase().zip_with(is_uuid, texts)
    return texts.replace("", None)


def unpadded(ids: pl.Series) -> pl.Series:
    """Ids without the leading zeros of those that are numbers."""
    return ids.str.replace("^0+([0-9]+)$", "$1")


def _keyed(ids: pl.Series) -> pl.DataFrame:
    key = unpadded(ids)
    return pl.DataFrame({"key": key, "zeros": ids.str.len_bytes() - key.str.len_bytes()})


class _Partitions:
    """Rows with an id, a time and columns of these types. They wait in files, each in its order,
    that keep the spellings of an id together."""

    def __init__(self, stack: ExitStack, parts: Iterable[pl.DataFrame], **types: Any) -> None:
        schema = pl.Schema({"key": pl.String, "zeros": pl.UInt32, "time": pl.Float64} | types)
        self.files = [stack.enter_context(TemporaryFile()) for _ in range(PARTITIONS)]  # noqa: SIM115
        writers = [new_stream(file, schema.to_frame().to_arrow().schema) for file in self.files]
        for part in parts:
            rows = part.select(schema.names()).cast(schema)
            for (place,), own in rows.group_by(pl.col("key").hash() % PARTITIONS):
                writers[place].write_table(own.to_arrow())
        for writer in writers:
            writer.close()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for file in self.files:
            file.seek(0)
            yield pl.DataFrame(open_stream(file).read_all()).rechunk()


def _places(known: pl.Series, records: pl.DataFrame) -> pl.Series:
    """Each record's place among some sorted decision ids, or null."""
    ids = records["decision_id"]
    places = known.search_sorted(ids)
    return places.set(known.gather(places, null_on_oob=True).ne_missing(ids), None)


class Outcomes:
    """The decisions that were acted on, and the outcomes in `table` that belong to them.

    `decisions` are the `KEY_COLUMNS` of a model's whole log, whatever the period, so that an
    outcome belongs to the same decision in every period. Among an id's records that is one made
    under `traffic`, then one made before the outcome was first reported, then one with an action,
    then the champion's, and then the latest. `pinned` are versions that callers ask for by name,
    and so are not on trial.

    Of several rows for one id the last wins, or the latest. `counts` has `rows`, and each of
    `FATES` and `NOTES`.
    """

    def __init__(
        self,
        table: Source | None,
        target: str,
        classes: Sequence[str],
        decisions: Iterable[pl.DataFrame],
        *,
        traffic: Sequence[Term] = (),
        pinned: Collection[int] = (),
        schema: Schema | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        id_column: str | None = None,
        name: str = "outcomes",
    ) -> None:
        self.target = target
        self.classes = tuple(classes)
        self.schema = schema or Schema(())
        self.counts = Counter(dict.fromkeys(["rows", *FATES, *NOTES], 0))
        self.key = "id"  # the column of the records that the file refers to
        self.columns: dict[str, str] = {}  # the file's own names for id, label and time
        self._period = (
            milliseconds(since) if since else -np.inf,
            milliseconds(until) if until else np.inf,
        )
        self._table = table
        self._traffic = traffic
        self._pinned = set(pinned)
        self._has_traffic = False
        with ExitStack() as stack:
            try:
                rows = self._read(table, id_column) if table else ()
                reported = _Partitions(stack, rows, label=pl.Int32)
            except PetError as error:
                raise PetError(f"{name}: {error}") from None
            types = {"decision_id": pl.String, "version": pl.UInt32, "claim": pl.UInt8}
            made = keyed = _Partitions(stack, map(self._decisions, decisions), **types)
            if self.key == "decision_id":
                rekeyed = (part.with_columns(key="decision_id", zeros=0) for part in made)
                keyed = _Partitions(stack, rekeyed, **types)
            joined = map(self._join, reported, keyed)
            self._labelled, self._labels = pl.concat(joined).sort("decision_id").rechunk()
            recurs = keyed is not made and any(map(self._has_recurring_ids, made))
            others = (self._others(part, recurs) for part in made)
            self._passed_over = pl.concat(others).sort()

    def labels(self, records: pl.DataFrame) -> pl.Series:
        """The target column for some records. It is null where the outcome is unknown."""
        codes = self._labels.gather(_places(self._labelled, records))
        return pl.Series(self.target, self.classes, pl.String).gather(codes)

    def acted_on(self, records: pl.DataFrame) -> pl.Series:
        """Whether each record was acted on: it was neither retried nor a version's trial."""
        stands = _places(self._passed_over, records).is_null()
        if self._has_traffic:  # otherwise every caller names a version
            is_pinned = records["version"].is_in(list(self._pinned))
            stands &= is_pinned | pl.Series(_had_traffic(records, self._traffic))
        return stands.alias("acted_on")

    @property
    def remarks(self) -> list[str]:
        """How the file was read, and what became of its rows, in sentences."""
        if self._table is None:
            return []
        fates, notes = (
            [f"{self.counts[name]:,} {text}" for name, text in kind.items() if self.counts[name]]
            for kind in (FATES, NOTES)
        )
        lines = [f"Of {self.counts['rows']:,} rows of outcomes: {'; '.join(fates) or 'none'}."]
        if notes:
            lines.append(f"Of those joined: {'; '.join(notes)}.")
        if time := self.columns.get("time"):
            lines.insert(0, f"Took {quoted(time)} for the time of each outcome.")
        return self._table.remarks + lines

    def tell(self, logger: logging.Logger) -> None:
        """Log the remarks, as warnings if so many ids match nothing that they may be broken."""
        is_odd = self.counts["unmatched"] > MOST_UNMATCHED * self.counts["rows"]
        for remark in self.remarks:
            logger.log(logging.WARNING if is_odd else logging.INFO, remark)

    def _choose(self, names: list[str], id_column: str | None) -> Kinds:
        known = ColumnNames(names)
        keys = [name for name in ("decision_id", "id") if known.find(name) is not None]
        if id_column is None and not keys:
            raise PetError(
                f"there is no column 'id' or 'decision_id'; the columns are {listed(names, 40)}"
            )
        key = known.named(id_column or keys[0])
        self.key = "id" if ColumnNames([key]).find("decision_id") is None else "decision_id"
        self.columns = {"id": key, "label": known.named(self.target, "target column")}
        if key == self.columns["label"]:
            raise PetError(f"{quoted(key)} cannot be both the id and the outcome")
        taken = ColumnNames([*self.schema.names, *self.columns.values()])
        for name in TIME_NAMES:
            if known.find(name) is not None and taken.find(name) is None:
                self.columns.setdefault("time", known.named(name))
        return {name: _KINDS[role] for role, name in self.columns.items()}

    def _read(self, table: Source, id_column: str | None) -> Iterator[pl.DataFrame]:
        expected = dict.fromkeys([id_column or "id", self.target])
        choose = partial(self._choose, id_column=id_column)
        for batch, cells in read_as(table, expected, self.schema, choose=choose):
            time = self.columns.get("time")
            ids = self._ids(batch)
            codes = self._codes(cells[self.columns["label"]], batch)
            batch.raise_first_fault()
            times = cells[time].dt.epoch("ms") if time else None
            rows = _keyed(ids).with_columns(time=times, label=codes)
            kept = rows.filter(codes >= 0).drop_nulls("key")
            self.counts.update(rows=rows.height, blank=rows.height - kept.height)
            yield kept

    def _ids(self, batch: Batch) -> pl.Series:
        cells = batch.frame[self.columns["id"]]
        if cells.dtype.is_nested():
            raise PetError(f"column {cells.name!r} holds {cells.dtype.base_type()}, not ids")
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
            is_cut = cells.abs() >= (2**24 if cells.dtype == pl.Float32 else EXACT_INTEGERS)
        else:
            is_cut = as_text(cells).cast(pl.String).str.contains(r"^[0-9][.,][0-9]+[eE]\+[0-9]+$")
        for row in is_cut.arg_true()[:1]:
            problem = f"the id {quoted(cells[row])} has lost digits; save the ids as text"
            batch.faults.append(RowError(row, cells.name, problem))
        return id_texts(cells)

    def _codes(self, cells: pl.Series, batch: Batch) -> np.ndarray:
        """Each cell's place among the classes. It is negative or NaN for a blank."""
        codes = Feature(self.target, "categorical", self.classes).encode(cells)
        if (is_odd := (codes < 0) | np.isinf(codes)).any():
            texts = cells.cast(pl.String, strict=False).str.strip_chars(SPACES).str.to_lowercase()
            is_odd &= ~texts.is_in(list(MARKERS - {"none", "nil"})).fill_null(False).to_numpy()
            for row in np.flatnonzero(is_odd)[:1].tolist():
                problem = (
                    f"{quoted(cells[row])} is not one of the classes {listed(self.classes)}; "
                    f"if it means not yet known, give --missing {quoted(cells[row])}"
                )
                batch.faults.append(RowError(row, cells.name, problem))
        return codes

    def _decisions(self, records: pl.DataFrame) -> pl.DataFrame:
        is_live = _had_traffic(records, self._traffic)
        self._has_traffic |= bool(is_live.any())
        by_champion = _had_traffic(records, [term for term in self._traffic if term.is_champion])
        has_action = records["action"].is_not_null().to_numpy()
        return records.with_columns(
            *_keyed(id_texts(records["id"]).fill_null(records["decision_id"])),
            pl.col("time").dt.epoch("ms"),
            claim=_HAD_TRAFFIC * is_live + _HAS_ACTION * has_action + _BY_CHAMPION * by_champion,
        )

    def _settled(self, reported: pl.DataFrame) -> pl.DataFrame:
        """One row for each id: the outcome that stands, and when it was first reported."""
        rows = reported.sort("time", maintain_order=True)
        ids = rows.group_by(_ID).agg(pl.last("label"), reported=pl.min("time"))
        agreeing = rows.join(ids, on=[*_ID, "label"], how="semi").height
        self.counts.update(repeated=agreeing - ids.height, corrected=rows.height - agreeing)
        return ids

    def _join(self, reported: pl.DataFrame, made: pl.DataFrame) -> pl.DataFrame:
        """The decision and label of each outcome."""
        ids = self._settled(reported)
        time = pl.col("time")
        first = pl.col("reported")
        # A date without a time of day covers all of that day.
        known_by = pl.when(first % DAY == 0).then(first + DAY - 1).otherwise(first)
        is_live = pl.col("claim") >= _HAD_TRAFFIC
        nearness = pl.when("early").then(-time).otherwise(time)
        pairs = made.join(ids.with_row_index("outcome"), on="key", maintain_order="left")
        pairs = pairs.with_columns(
            early=(time > known_by).fill_null(False),
            respelled=pl.col("zeros") != pl.col("zeros_right"),
        )
        n_near = pairs["outcome"].n_unique()
        if pairs["respelled"].any():
            # 00123 is 123 only if neither side has a second way to write that number.
            is_only_way = pl.struct("zeros", "zeros_right").n_unique().over("key") == 1
            pairs = pairs.filter(~pl.col("respelled") | is_only_way)
        chosen = (
            pairs.with_columns(rescored=pl.col("outcome").is_duplicated())
            .sort(is_live, ~pl.col("early"), "claim", nearness, maintain_order=True)
            .filter(pl.col("outcome").is_last_distinct())
        )
        self.counts.update(unmatched=ids.height - n_near, ambiguous=n_near - chosen.height)
        # An outcome that no record with traffic could take shows that its version is in use.
        self._pinned.update(chosen.filter(~is_live)["version"].unique())
        since, until = self._period
        inside = chosen.filter(time >= since, time < until).with_columns(late=first >= until)
        self.counts.update(joined=inside.height, other_period=chosen.height - inside.height)
        self.counts.update({name: int(inside[name].sum()) for name in NOTES})
        return chosen.select("decision_id", "label")

    def _has_recurring_ids(self, made: pl.DataFrame) -> bool:
        """Whether an id has several outcomes, as a customer's has."""
        return made.filter(self.labels(made).is_not_null()).select(_ID).is_duplicated().any()

    def _others(self, made: pl.DataFrame, recurs: bool) -> pl.Series:
        """The records that gave way to another of their id. Where ids recur, only one of the same
        day replaces a record."""
        day = pl.col("time") // DAY if recurs else pl.lit(0)
        rivals = made.filter(made["key"].is_duplicated())
        return (
            rivals.with_columns(is_labelled=self.labels(rivals).is_not_null())
            .sort("is_labelled", "claim", "time", maintain_order=True)
            .filter(~pl.struct(*_ID, day=day).is_last_distinct(), is_labelled=False)
            .get_column("decision_id")
        )
