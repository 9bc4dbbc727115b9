"""Finding the decisions that were acted on, and joining a table of outcomes to them.

Ids are held as 64-bit hashes, and both sides wait on disk in partitions that are joined one at a
time. What stays in memory is about ten bytes for each decision that is labelled or passed over.
"""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from pet.decision_log.traffic import Term, had_traffic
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
PARTITION_BITS = 5
PARTITIONS = 2**PARTITION_BITS
_UUID = "^[0-9A-Fa-f]{8}(-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$"
# An id is the hash of its text without leading zeros, and the number of those zeros.
_ID = [("key", "u8"), ("zeros", "u1"), ("time", "f8")]
_OUTCOME = np.dtype([*_ID, ("label", "i4")])
_DECISION = np.dtype([*_ID, ("decision", "u8"), ("version", "u4"), ("claim", "u1")])
_MARK = np.dtype([("key", "u8"), ("mark", "i2")])  # by the hash of a decision_id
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


def id_texts(ids: pl.Series) -> pl.Series:
    """Ids in one spelling, or null if blank: 123, 123.0 and ' 123' agree. Leading zeros stay."""
    texts = as_text(ids).cast(pl.String).str.strip_chars(SPACES)
    if texts.str.contains("[.,']").any():
        texts = texts.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "$1")
        texts = texts.str.replace("^'([-=+@])", "$1")  # as we guard a CSV cell
    if (is_uuid := texts.str.contains(_UUID).fill_null(False)).any():
        texts = texts.str.to_lowercase().zip_with(is_uuid, texts)
    return texts.replace("", None)


def _keyed(texts: pl.Series, dtype: np.dtype, **others: np.ndarray) -> np.ndarray:
    is_padded = texts.str.contains("^0[0-9]+$").fill_null(False)
    bare = texts.str.strip_chars_start("0").replace("", "0").zip_with(is_padded, texts)
    zeros = (texts.str.len_bytes() - bare.str.len_bytes()).fill_null(0).clip(0, 255)
    rows = np.empty(len(texts), dtype)
    for name, values in {"key": bare.hash().to_numpy(), "zeros": zeros, **others}.items():
        rows[name] = np.asarray(values)
    return rows


class _Partitions:
    """Rows in nameless temporary files, divided into ranges of keys, each in its order."""

    def __init__(self, stack: ExitStack, dtype: np.dtype, parts: Iterable[np.ndarray]) -> None:
        self.dtype = dtype
        self.files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(PARTITIONS)]  # noqa: SIM115
        for rows in parts:
            places = (rows["key"] >> (64 - PARTITION_BITS)).astype(np.uint8)
            ends = np.bincount(places, minlength=PARTITIONS).cumsum()
            pieces = np.split(rows.take(places.argsort(kind="stable")), ends[:-1])
            for file, piece in zip(self.files, pieces, strict=True):
                file.write(piece.tobytes())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for file in self.files:
            file.seek(0)
            rows = np.frombuffer(file.read(), self.dtype)
            columns = {name: rows[name].copy() for name in self.dtype.names or ()}
            yield pl.DataFrame(columns, nan_to_null=True)


def _rows(dtype: np.dtype, frame: pl.DataFrame) -> np.ndarray:
    return np.rec.fromarrays([frame[name].to_numpy() for name in dtype.names or ()], dtype)


class _Marks:
    """A small number for each of some decisions."""

    def __init__(self, stack: ExitStack, parts: Iterable[pl.DataFrame]) -> None:
        waiting = _Partitions(stack, _MARK, (_rows(_MARK, part) for part in parts))
        self._table = pl.concat((part.sort("key") for part in waiting), rechunk=True)

    def of(self, hashes: pl.Series) -> np.ndarray:
        """Each decision's number, or -1."""
        keys, marks = (column.to_numpy() for column in self._table)
        wanted = hashes.to_numpy()
        found = np.full(len(wanted), -1)
        if len(keys):
            order = wanted.argsort()  # searching in order spares the cache
            places = keys[:-1].searchsorted(wanted[order])
            found[order] = np.where(keys[places] == wanted[order], marks[places], -1)
        return found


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
                reported = _Partitions(stack, _OUTCOME, rows)
            except PetError as error:
                raise PetError(f"{name}: {error}") from None
            by_id = by_key = _Partitions(stack, _DECISION, map(self._decisions, decisions))
            if self.key == "decision_id":
                rekeyed = (part.with_columns(key="decision", zeros=0) for part in by_id)
                by_key = _Partitions(stack, _DECISION, (_rows(_DECISION, p) for p in rekeyed))
            self._labels = _Marks(stack, map(self._join, reported, by_key))
            recurs = self.key == "decision_id" and any(map(self._has_recurring_ids, by_id))
            self._passed_over = _Marks(stack, (self._others(part, recurs) for part in by_id))

    def labels(self, records: pl.DataFrame) -> pl.Series:
        """The target column for some records. It is null where the outcome is unknown."""
        codes = pl.Series(self._labels.of(records["decision_id"].hash())).replace(-1, None)
        return pl.Series(self.target, self.classes, pl.String).gather(codes)

    def acted_on(self, records: pl.DataFrame) -> pl.Series:
        """Whether each record was acted on: it was neither retried nor a version's trial."""
        stands = self._passed_over.of(records["decision_id"].hash()) < 0
        if self._has_traffic:  # otherwise every caller names a version
            is_pinned = records["version"].is_in(list(self._pinned)).to_numpy()
            stands &= had_traffic(records, self._traffic) | is_pinned
        return pl.Series("acted_on", stands)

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

    def _read(self, table: Source, id_column: str | None) -> Iterator[np.ndarray]:
        expected = dict.fromkeys([id_column or "id", self.target])
        choose = partial(self._choose, id_column=id_column)
        for batch, cells in read_as(table, expected, self.schema, choose=choose):
            time = self.columns.get("time")
            ids = self._ids(batch)
            codes = self._codes(cells[self.columns["label"]], batch)
            batch.raise_first_fault()
            times = cells[time].dt.epoch("ms").to_numpy() if time else np.full(len(ids), np.nan)
            kept = (codes >= 0) & ids.is_not_null().to_numpy()
            self.counts.update(rows=len(kept), blank=int((~kept).sum()))
            yield _keyed(ids.filter(kept), _OUTCOME, time=times[kept], label=codes[kept])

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

    def _decisions(self, records: pl.DataFrame) -> np.ndarray:
        is_live = had_traffic(records, self._traffic)
        self._has_traffic |= bool(is_live.any())
        by_champion = had_traffic(records, [term for term in self._traffic if term.is_champion])
        has_action = records["action"].is_not_null().to_numpy()
        return _keyed(
            id_texts(records["id"]).fill_null(records["decision_id"]),
            _DECISION,
            time=records["time"].dt.epoch("ms").to_numpy(),
            decision=records["decision_id"].hash().to_numpy(),
            version=records["version"].to_numpy(),
            claim=_HAD_TRAFFIC * is_live + _HAS_ACTION * has_action + _BY_CHAMPION * by_champion,
        )

    def _settled(self, reported: pl.DataFrame) -> pl.DataFrame:
        """One row for each id: the outcome that stands, and when it was first reported."""
        rows = reported.sort("time", maintain_order=True)
        label = pl.col("label")
        ids = rows.group_by("key", "zeros").agg(label.last(), reported=pl.col("time").min())
        agreeing = rows.join(ids, on=["key", "zeros", "label"], how="semi").height
        self.counts.update(repeated=agreeing - ids.height, corrected=rows.height - agreeing)
        return ids

    def _matched(self, ids: pl.DataFrame, made: pl.DataFrame) -> pl.DataFrame:
        """The ids that the log has, as it spells them. 00123 is 123 only if neither side has
        a second way to write that number."""
        logged = made.select("key", "zeros").unique()
        exact = ids.join(logged, on=["key", "zeros"], how="semi")
        near = ids.join(logged, on="key", how="semi")
        respelled = (
            near.unique("key", keep="none")
            .join(exact, on="key", how="anti")
            .drop("zeros")
            .join(logged.unique("key", keep="none"), on="key")
        )
        self.counts.update(
            unmatched=ids.height - near.height,
            ambiguous=near.height - exact.height - respelled.height,
        )
        both = exact.with_columns(respelled=False), respelled.with_columns(respelled=True)
        return pl.concat(both, how="diagonal")

    def _join(self, reported: pl.DataFrame, made: pl.DataFrame) -> pl.DataFrame:
        """The decision and label of each outcome in one partition."""
        time = pl.col("time")
        first = pl.col("reported")
        # A date without a time of day covers all of that day.
        known_by = pl.when(first % DAY == 0).then(first + DAY - 1).otherwise(first)
        is_live = pl.col("claim") >= _HAD_TRAFFIC
        nearness = pl.when("early").then(-time).otherwise(time)
        chosen = (
            made.with_row_index("order")
            .join(self._matched(self._settled(reported), made), on=["key", "zeros"])
            .with_columns(early=(time > known_by).fill_null(False))
            .sort(is_live, ~pl.col("early"), "claim", nearness, "order")
            .group_by("key", "zeros")
            .agg(pl.all().last(), rescored=pl.len() > 1)
        )
        # An outcome that no record with traffic could take shows that its version is in use.
        self._pinned.update(chosen.filter(~is_live)["version"].unique())
        since, until = self._period
        inside = chosen.filter(time >= since, time < until).with_columns(late=first >= until)
        self.counts.update(joined=inside.height, other_period=chosen.height - inside.height)
        self.counts.update({name: int(inside[name].sum()) for name in NOTES})
        return chosen.select(key="decision", mark="label")

    def _has_recurring_ids(self, made: pl.DataFrame) -> bool:
        """Whether an id has several outcomes, as a customer's has."""
        labelled = made.filter(self._labels.of(made["decision"]) >= 0)
        return labelled.select("key", "zeros").is_duplicated().any()

    def _others(self, made: pl.DataFrame, recurs: bool) -> pl.DataFrame:
        """The records in one partition that gave way to another of their id. Where ids recur,
        only one of the same day replaces a record."""
        day = pl.col("time") // DAY if recurs else pl.lit(0)
        is_last = pl.struct("key", "zeros", day=day).is_last_distinct()
        return (
            made.with_columns(is_labelled=self._labels.of(made["decision"]) >= 0)
            .sort("is_labelled", "claim", "time", maintain_order=True)
            .filter(~is_last, ~pl.col("is_labelled"))
            .select(key="decision", mark=0)
        )
