"""Joining a file of outcomes to the decisions that they belong to.

Ids are held as 64-bit hashes, and both sides wait on disk in partitions that are joined one at a
time. What stays in memory is about ten bytes for each labelled decision.
"""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from pet.errors import PetError, RowError, listed, quoted
from pet.files.batch import Batch
from pet.files.matching import tidier_for
from pet.files.read_options import ReadOptions
from pet.files.reading import TableFile
from pet.tables.columns import encode_cells
from pet.tables.frames import as_text
from pet.tables.markers import MARKERS
from pet.tables.schema import ColumnNames, Feature, Kind, Schema
from pet.tables.values import EXACT_INTEGERS, SPACES, milliseconds

KEY_COLUMNS = ("decision_id", "id", "time")  # what the join needs of each record
TIME_NAMES = ("outcome_time", "outcome_date", "time", "timestamp", "date")
PARTITION_BITS = 5
PARTITIONS = 2**PARTITION_BITS
_DAY = 86_400_000  # milliseconds
_UUID = "^[0-9A-Fa-f]{8}(-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$"
# An id is the hash of its text without leading zeros, and the number of those zeros.
_ID = [("key", "u8"), ("zeros", "u1"), ("time", "f8")]
_OUTCOME, _DECISION = np.dtype([*_ID, ("label", "i4")]), np.dtype([*_ID, ("decision", "u8")])
_LABEL = np.dtype([("key", "u8"), ("label", "u2")])  # by the hash of a decision_id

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
    "rescored": "had an id that was scored more than once, and went to one decision each",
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


class Outcomes:
    """A file of outcomes, matched to decisions. `label` then adds them to batches of records.

    `decisions` are the `KEY_COLUMNS` of a model's whole log, whatever the period, so that an
    outcome belongs to the same decision in every period. That is the last one for its id, or, if
    the file has times, the last one before the outcome was first reported. Of several rows for
    one id the last wins, or the latest. `counts` has `rows`, and each of `FATES` and `NOTES`.
    """

    def __init__(
        self,
        path: Path,
        target: str,
        classes: Sequence[str],
        decisions: Iterable[pl.DataFrame],
        *,
        schema: Schema | None = None,
        reading: ReadOptions | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        id_column: str | None = None,
    ) -> None:
        self.target, self.classes, self.schema = target, tuple(classes), schema or Schema(())
        self.counts = Counter(dict.fromkeys(["rows", *FATES, *NOTES], 0))
        self.key = "id"  # the column of the records that the file refers to
        self.columns: dict[str, str] = {}  # the file's own names for id, label and time
        self._period = (
            milliseconds(since) if since else -np.inf,
            milliseconds(until) if until else np.inf,
        )
        self._table = TableFile(path, reading or ReadOptions(), sparse=True, target=target)
        with ExitStack() as stack:
            try:
                reported = _Partitions(stack, _OUTCOME, self._read(id_column))
            except PetError as error:
                raise PetError(f"{path.name}: {error}") from None
            made = _Partitions(stack, _DECISION, map(self._decisions, decisions))
            joined = _Partitions(stack, _LABEL, map(self._join, reported, made))
            size, at = self.counts["joined"], 0
            self._decision_keys, self._labels = np.empty(size, "u8"), np.empty(size, "u2")
            for part in joined:
                span = slice(at, at := at + part.height)
                self._decision_keys[span], self._labels[span] = part.sort("key").get_columns()

    def label(self, records: pl.DataFrame) -> pl.DataFrame:
        """The records with the target column, which is null where the outcome is unknown."""
        return records.with_columns(self.labels(records))

    def labels(self, records: pl.DataFrame) -> pl.Series:
        """That column alone."""
        keys, codes = records["decision_id"].hash().to_numpy(), np.full(records.height, np.nan)
        if len(self._labels):
            order = keys.argsort()  # searching in order spares the cache
            places = self._decision_keys[:-1].searchsorted(keys[order])
            is_known = self._decision_keys[places] == keys[order]
            codes[order[is_known]] = self._labels[places[is_known]]
        known = pl.Series(codes, nan_to_null=True).cast(pl.UInt32)
        return pl.Series(self.target, self.classes, pl.String).gather(known)

    @property
    def remarks(self) -> list[str]:
        """How the file was read, and what became of its rows, in sentences."""
        fates, notes = (
            [f"{self.counts[name]:,} {text}" for name, text in kind.items() if self.counts[name]]
            for kind in (FATES, NOTES)
        )
        lines = [f"Of {self.counts['rows']:,} rows of outcomes: {'; '.join(fates) or 'none'}."]
        lines += [f"Of those joined: {'; '.join(notes)}."] * bool(notes)
        if time := self.columns.get("time"):
            lines.insert(0, f"Took {quoted(time)} for the time of each outcome.")
        return self._table.remarks + lines

    def _choose(self, names: list[str], id_column: str | None) -> list[str]:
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
        return list(self.columns.values())

    def _read(self, id_column: str | None) -> Iterator[np.ndarray]:
        tidier = None
        expected = [id_column or "id", self.target]
        for batch in self._table.batches(expected, lambda names: self._choose(names, id_column)):
            tidier = tidier or tidier_for(self._table, self.schema)
            label, time = self.columns["label"], self.columns.get("time")
            kinds: dict[str, Kind] = {label: "categorical"}
            if time:
                kinds[time] = "date"
            cells = tidier.tidy(batch.frame.select(list(kinds)), kinds, batch.faults)
            ids, codes = self._ids(batch), self._codes(cells[label], batch)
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
        codes = encode_cells(Feature(self.target, "categorical", self.classes), cells)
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
        if self.key not in records:
            return np.empty(0, _DECISION)
        texts = id_texts(records[self.key])
        times, keys = records["time"].dt.epoch("ms"), records["decision_id"].hash()
        rows = _keyed(texts, _DECISION, time=times.to_numpy(), decision=keys.to_numpy())
        return rows[texts.is_not_null().to_numpy()]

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

    def _join(self, reported: pl.DataFrame, made: pl.DataFrame) -> np.ndarray:
        """The decision and label of each outcome in one partition."""
        time, first = pl.col("time"), pl.col("reported")
        # A date without a time of day covers all of that day.
        known_by = pl.when(first % _DAY == 0).then(first + _DAY - 1).otherwise(first)
        chosen = (
            made.with_row_index("order")
            .join(self._matched(self._settled(reported), made), on=["key", "zeros"])
            .with_columns(early=(time > known_by).fill_null(False))
            .sort(pl.when("early").then(-time).otherwise(time), "order")
            .group_by("key", "zeros")
            .agg(pl.all().last(), rescored=pl.len() > 1)
        )
        since, until = self._period
        inside = chosen.filter(time >= since, time < until).with_columns(late=first >= until)
        self.counts.update(joined=inside.height, other_period=chosen.height - inside.height)
        self.counts.update({name: int(inside[name].sum()) for name in NOTES})
        return np.rec.fromarrays([inside["decision"], inside["label"]], _LABEL)
