"""A table too large for memory, as blocks to learn from.

A sample of its rows decides the columns' kinds and conventions, as a small table's rows do. A pass
over all the rows then finds the categories, classes, gaps and ranges that the sample lacks.
"""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from pet.errors import Caution, LimitError, PetError
from pet.evaluation.fingerprints import Fingerprints
from pet.learners.auto import MAX_CLASSES
from pet.learners.copies import Repeats
from pet.learners.counts import with_counts
from pet.learners.factory import Workers
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.large.table import Block, LargeTable
from pet.limits import MAX_CATEGORIES
from pet.sources.batch import Batch
from pet.sources.for_model import parser_for
from pet.sources.labelled import LabelledTable, unlabelled_remark, usable_rows
from pet.statistics import row_hashes, seven_digits
from pet.tables.conventions import Notation
from pet.tables.distribution import summarise
from pet.tables.inference import one_spelling
from pet.tables.kinds import UNSEEN, Text
from pet.tables.parsing import ColumnParser
from pet.tables.schema import Feature, Schema
from pet.tables.training_set import (
    TrainingSet,
    checked_codes,
    checked_times,
    distinct_texts,
    encode_weights,
    feature_of,
    refuse_as_time,
)
from pet.training.reading import TrainingSource, say_remarks
from pet.training.retraining import bias_remarks, young_remarks
from pet.training.table import category_texts
from pet.training.texts import FEW_ROWS_EACH

MAX_COPIES = 0.001  # of the sample; more equal rows than that are separate cases
MAX_DISTINCT = 4 * MAX_CATEGORIES  # spellings in a column, past which they are no longer counted
GAPS, LOW, HIGH, FRACTIONS = range(4)  # the columns of `Survey.extents`


class Survey(NamedTuple):
    """What some rows hold."""

    tallies: dict[str, pl.DataFrame | None]  # each category's rows and weight; None for too many
    extents: np.ndarray  # for each feature; GAPS is their weight
    n_rows: int
    weight: float
    n_unlabelled: int
    n_young: int

    @classmethod
    def of_all(cls, surveys: Iterable["Survey"]) -> "Survey":
        pending: list[Survey] = []
        for survey in surveys:
            pending.append(survey)
            if len(pending) > 16:
                pending = [cls._merged(pending)]
        return cls._merged(pending)

    @classmethod
    def _merged(cls, surveys: list["Survey"]) -> "Survey":
        tallies: dict[str, pl.DataFrame | None] = dict.fromkeys(surveys[0].tallies)
        for name in tallies:
            parts = [own for each in surveys if (own := each.tallies[name]) is not None]
            if len(parts) == len(surveys):
                merged = pl.concat(parts).group_by("text").sum().sort("text")
                tallies[name] = merged if len(merged) <= MAX_DISTINCT else None
        stacked = np.array([each.extents for each in surveys])
        extents = stacked.sum(axis=0)
        extents[:, LOW] = stacked[:, :, LOW].min(axis=0)
        extents[:, HIGH] = stacked[:, :, HIGH].max(axis=0)
        totals = [sum(column) for column in zip(*(each[2:] for each in surveys), strict=True)]
        return cls(tallies, extents, *totals)


def _tally(column: pl.Series, weights: np.ndarray) -> pl.DataFrame:
    rows = pl.DataFrame({"text": column, "weight": weights})
    sums = rows.group_by("text").agg(pl.len().cast(pl.Int64).alias("rows"), pl.sum("weight"))
    texts = sums["text"]
    is_text = texts.dtype in (pl.String, pl.Categorical, pl.Enum)
    return sums.with_columns(texts.cast(pl.String) if is_text else category_texts(texts))


def _group_keys(column: pl.Series, positions: np.ndarray) -> np.ndarray:
    """A row with no group is a group of its own."""
    feature = feature_of(column, "categorical")
    checksums = np.array([*(zlib.crc32(text.encode()) for text in feature.categories), 0])
    codes = checked_codes(feature, column)
    keys = checksums[np.nan_to_num(codes, nan=-1).astype(np.int64)]
    return row_hashes(np.where(np.isnan(codes), -1.0 - positions, keys)[None])


class _Rows(NamedTuple):
    """A batch's rows that count, with their columns parsed."""

    table: LabelledTable
    weights: np.ndarray
    times: np.ndarray | None
    n_unlabelled: int
    n_young: int


@dataclass(frozen=True)
class _Reader:
    """Reads batches under a schema."""

    schema: Schema
    label: Feature
    roles: dict[str, Feature]  # the weight, group and time
    written: Schema  # the conventions
    notation: Notation
    due: float  # a row with a later time is younger than the horizon
    mean_weight: float = 1.0
    are_copies: bool = True  # whether equal rows are taken for copies, and so kept together

    def _rows(self, batch: Batch) -> _Rows:
        columns = (*self.roles.values(), *self.schema.features, self.label)
        kinds = {feature.name: feature.kind for feature in columns}
        notation = replace(self.notation, marks=Counter(), orders=Counter())
        parser = ColumnParser(self.written, notation)
        cells = pl.DataFrame([batch.column(name, kind) for name, kind in kinds.items()])
        batch = replace(batch, faults=list(batch.faults))
        frame = parser.parse(cells, kinds, batch.faults)
        labels = frame[self.label.name]
        is_labelled = ~np.isnan(self.label.encode(labels))
        labels = labels.clone().scatter(np.flatnonzero(~is_labelled), None)
        features = frame[self.schema.names]
        kept, _ = usable_rows(batch, features, labels)
        extras = {role: frame[feature.name] for role, feature in self.roles.items()}
        table = LabelledTable(features, labels, extras, batch, np.arange(len(labels)), [])
        table = table if is_labelled.all() else table.take(np.flatnonzero(is_labelled))
        weights = np.ones(len(table.labels))
        times = None
        with table.locating():
            if "weight" in extras:
                weights = encode_weights(table.extras["weight"]) / self.mean_weight
            if "time" in extras:
                times = checked_times(table.extras["time"])
        is_due = np.ones(len(weights), np.bool_) if times is None else times <= self.due
        if len(rows := np.flatnonzero(is_due & (weights > 0))) < len(weights):
            table = table.take(rows)
        n_unlabelled = len(kept) - len(weights)
        times = None if times is None else times[rows]
        return _Rows(table, weights[rows], times, n_unlabelled, int(np.sum(~is_due)))

    def survey(self, batch: Batch) -> Survey:
        table, weights, _, n_unlabelled, n_young = self._rows(batch)
        extents = np.tile([0, np.inf, -np.inf, 0], (len(self.schema.features), 1))
        with table.locating():
            tallies: dict[str, pl.DataFrame | None] = {
                self.label.name: _tally(table.labels, weights)
            }
            for feature, column, own in zip(
                self.schema.features, table.features, extents, strict=True
            ):
                if feature.is_categorical:
                    tallies[feature.name] = _tally(column, weights)
                    continue
                codes = checked_codes(feature, column)
                own[GAPS] = weights[np.isnan(codes)].sum()
                own[LOW] = np.fmin.reduce(codes, initial=np.inf)
                own[HIGH] = np.fmax.reduce(codes, initial=-np.inf)
                own[FRACTIONS] = np.any(np.floor(codes) < codes)
        return Survey(tallies, extents, len(weights), weights.sum(), n_unlabelled, n_young)

    def block(self, batch: Batch) -> Block | None:
        table, weights, times, _, _ = self._rows(batch)
        if not len(weights):
            return None
        matrix = np.empty((len(self.schema.features), len(weights)))
        texts = {}
        for place, (feature, column) in enumerate(
            zip(self.schema.features, table.features, strict=True)
        ):
            matrix[place] = codes = feature.encode(column)
            if feature.is_categorical:  # only the texts that are read as missing are left unseen
                matrix[place, codes == UNSEEN] = np.nan
            elif feature.is_text:
                texts[place] = np.array(Text(feature).texts(column, codes), object)
        labels = self.label.encode(table.labels).astype(np.int64)
        data = TrainingSet(
            self.schema,
            self.label.categories,
            matrix,
            labels,
            weights if "weight" in self.roles else None,
            times=times,
            texts=texts,
        )
        positions = batch.start + table.kept
        if "group" in self.roles:
            with table.locating():
                return Block(data, positions, _group_keys(table.extras["group"], positions))
        return Block(
            data, positions, row_hashes(matrix if self.are_copies else positions[None] + 0.0)
        )


def _with_categories(feature: Feature, tally: pl.DataFrame, least: int, is_exact: bool) -> Feature:
    """The feature with the categories that it lacked, if they have at `least` so many rows."""
    new = tally.filter(feature.encode(tally["text"]) == UNSEEN, pl.col("rows") >= least)["text"]
    if new.is_empty():
        return feature
    new = new if is_exact else one_spelling(new)[0]
    texts = pl.Series([*feature.categories, *new], dtype=pl.String)
    return replace(feature, categories=distinct_texts(texts))


def _described(feature: Feature, tally: pl.DataFrame, n_rows: int) -> Feature:
    """A categorical feature with the distribution of all the rows."""
    codes = feature.encode(tally["text"])
    codes = np.where(codes == UNSEEN, np.nan, codes)
    found = summarise(codes, tally["weight"].to_numpy(), len(feature.categories))
    found = replace(found, rows=n_rows, missing=float(f"{found.missing:.6g}"))
    return replace(feature, has_missing=found.missing > 0, distribution=found)


def _widened(feature: Feature, extent: np.ndarray, survey: Survey) -> Feature:
    """Another feature with the gaps and the range of all the rows. Its bins are the sample's."""
    found = feature.distribution
    assert found
    missing = float(f"{extent[GAPS] / survey.weight:.6g}")
    shares = np.array(found.shares) * (1 - missing) / (sum(found.shares) or 1)
    found = replace(
        found, rows=survey.n_rows, missing=missing, shares=tuple(shares.round(8).tolist())
    )
    if not feature.is_text and found.shares:
        low, high = extent[[LOW, HIGH]].tolist()
        found = replace(found, low=low, high=high, whole=not extent[FRACTIONS])
    return replace(feature, has_missing=missing > 0, distribution=found)


class Identity(NamedTuple):
    """What is remembered of a large table's rows."""

    fingerprints: Fingerprints
    digest: str  # the same in every file format
    times: np.ndarray  # the first and the last of each block, if it has a column of them


def _identity(block: Block) -> tuple[Fingerprints, int, list[float]]:
    data = block.data
    hashes = row_hashes(data.matrix)
    whole = hashes + row_hashes(np.array([data.labels, data.row_weights])) * (hashes | 1)
    span = [] if data.times is None else [data.times.min(), data.times.max()]
    return Fingerprints.of_hashes(hashes), int(whole.sum()), span


def _identified(table: LargeTable, workers: Workers) -> Identity:
    fingerprints = Fingerprints.of_hashes(np.empty(0, np.uint64))
    total = 0
    times = []
    for own, hashed, span in table.each(_identity, workers):
        fingerprints = fingerprints.joined(own)
        total += hashed
        times += span
    names = [[f.name, f.kind, f.categories] for f in table.schema.features]
    text = json.dumps([names, table.classes, total % 2**64])
    return Identity(fingerprints, hashlib.sha256(text.encode()).hexdigest()[:32], np.array(times))


@dataclass(frozen=True)
class StreamedTable:
    """A large table, with the sample that its columns were judged on."""

    blocks: LargeTable
    sample: LabelledTable
    sampled: TrainingSet  # under the sample's own schema
    remarks: list[str]
    identity: Identity

    def checked(self, say: Callable[[str], None]) -> "StreamedTable":
        """The table, once each remark on it, and each leak, has been said."""
        say_remarks(self.remarks, self.sampled, say)
        return self

    @property
    def outline(self) -> TrainingSet:
        """The whole table's schema and class weights, as an empty row of each class."""
        table = self.blocks
        labels = np.arange(len(table.classes))
        matrix = np.full((len(table.schema.features), len(labels)), np.nan)
        return TrainingSet(table.schema, table.classes, matrix, labels, table.class_weights)


def _reader(
    source: TrainingSource, sample: LabelledTable, data: TrainingSet, due: float
) -> _Reader:
    """What reads all the rows as the sample was read."""
    written = sample.written
    assert written
    roles = {
        role: written.features[written.names.index(c.name)] for role, c in sample.extras.items()
    }
    if "time" in roles:
        refuse_as_time(roles["time"])
    label = Feature(
        sample.labels.name, "categorical", data.classes, conventions=written.conventions
    )
    due = due if "time" in roles and roles["time"].is_date else np.inf
    return _Reader(
        data.schema, label, roles, written, parser_for(source.source, written).given, due
    )


def _whole_schema(
    schema: Schema,
    found: Survey,
    of_sample: Survey,
    exact: Collection[str | None],
    remarks: list[str],
) -> Schema:
    """The sample's schema, with what only all the rows show."""
    features = []
    for feature, extent in zip(schema.features, found.extents, strict=True):
        name = feature.name
        if not feature.is_categorical:
            features.append(_widened(feature, extent, found))
            continue
        if (tally := found.tallies[name]) is not None:
            seen = of_sample.tallies[name]
            reads_rare_as_missing = seen is not None and UNSEEN in feature.encode(seen["text"])
            least = FEW_ROWS_EACH + 1 if reads_rare_as_missing else 1
            feature = _with_categories(feature, tally, least, name in exact)
        if tally is not None and len(feature.categories) <= MAX_CATEGORIES:
            features.append(_described(feature, tally, found.n_rows))
            continue
        reason = f"it has more than {MAX_CATEGORIES:,} categories"
        if name in exact or len(schema.features) == 1:
            raise LimitError(
                f"column {name!r} cannot be used: {reason}; drop it if it is an identifier"
            )
        remarks.append(Caution(f"Left out {name!r}: {reason}."))
    return replace(schema, features=tuple(features))


def stream(
    source: TrainingSource,
    settings: Hyperparameters,
    horizon: timedelta | None = None,
    infers_outcomes: bool = False,
) -> StreamedTable | None:
    """A large source as blocks. None if it must be read whole: if its weights are counts, it has
    too many classes to correct, it is a decision log, or missing outcomes are to be inferred."""
    if not source.is_large or source.layout.is_log:
        return None
    workers = source.workers
    sample, cells = source.sample()
    data = sample.labelled().for_training()
    if with_counts(data, settings.weights_are).are_counts or data.n_classes > MAX_CLASSES:
        return None
    due = (datetime.now(UTC) - horizon).timestamp() * 1000 if horizon else np.inf
    reader = _reader(source, sample, data, due)
    found = Survey.of_all(source.batches.each(reader.survey, workers))
    if found.n_unlabelled and infers_outcomes:
        return None
    remarks = [f"The columns were judged on {cells.frame.height:,} of the rows.", *sample.remarks]
    remarks += young_remarks(found.n_young, found.n_rows)
    remarks += bias_remarks(found.n_unlabelled, found.n_rows)
    remarks += [unlabelled_remark(found.n_unlabelled)] if found.n_unlabelled else []
    schema = _whole_schema(data.schema, found, reader.survey(cells), source.layout.exact, remarks)

    by_label = found.tallies[reader.label.name]
    assert by_label is not None
    places = reader.label.encode(by_label["text"]).astype(np.int64)
    class_rows = np.bincount(places, by_label["rows"], data.n_classes)
    class_weights = np.bincount(places, by_label["weight"], data.n_classes)
    if np.count_nonzero(class_rows) < 2:
        raise PetError("the rows that are old enough have only one class; two are needed")
    mean_weight = float(seven_digits(np.array(found.weight / found.n_rows)))
    if is_weighted := data.weights is not None:
        class_weights = seven_digits(class_weights / mean_weight)
    repeats = Repeats(data)
    are_copies = repeats.size.max() < MAX_COPIES * len(data) and not repeats.are_by_chance()
    reader = replace(reader, schema=schema, mean_weight=mean_weight, are_copies=are_copies)
    encoded = source.batches.mapped(reader.block, workers)
    blocks = LargeTable(schema, data.classes, class_rows, class_weights, is_weighted, encoded.each)
    return StreamedTable(blocks, sample.labelled(), data, remarks, _identified(blocks, workers))
