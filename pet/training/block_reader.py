"""A large table's batches as blocks to learn from, read as its sample was."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pet.learners.large.table import Block
from pet.sources.batch import Batch
from pet.sources.for_model import parser_for
from pet.sources.labelled import LabelledTable, usable_rows
from pet.statistics import row_hashes
from pet.tables.conventions import Notation
from pet.tables.kinds import UNSEEN, Text
from pet.tables.parsing import ColumnParser
from pet.tables.schema import Feature, Schema
from pet.tables.training_set import (
    TrainingSet,
    checked_times,
    encode_weights,
    refuse_as_time,
)
from pet.tables.values import category_text, plain
from pet.training.reading import TrainingSource


def _group_keys(column: pl.Series, positions: np.ndarray) -> np.ndarray:
    """A row with no group is a group of its own."""
    distinct = column.unique().drop_nulls()
    texts = (category_text(value) for value in distinct.to_list())
    checksums = [text and zlib.crc32(plain(text).encode()) for text in texts]
    keys = column.replace_strict(distinct, checksums, default=None, return_dtype=pl.Float64)
    return row_hashes(np.where(keys.is_null(), -1.0 - positions, keys)[None])


class ParsedRows(NamedTuple):
    """A batch's rows that count, with their columns parsed."""

    table: LabelledTable
    weights: np.ndarray
    times: np.ndarray | None
    n_unlabelled: int
    n_young: int


@dataclass(frozen=True)
class BlockReader:
    """Reads batches under a schema."""

    schema: Schema
    label: Feature
    roles: dict[str, Feature]  # the weight, group and time
    written: Schema  # the conventions
    notation: Notation
    due: float  # a row with a later time is younger than the horizon
    mean_weight: float = 1.0
    are_copies: bool = True  # whether equal rows are taken for copies, and so kept together

    def rows(self, batch: Batch) -> ParsedRows:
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
        return ParsedRows(table, weights[rows], times, n_unlabelled, int(np.sum(~is_due)))

    def block(self, batch: Batch) -> Block | None:
        table, weights, times, _, _ = self.rows(batch)
        if not len(weights):
            return None
        matrix = np.empty((len(self.schema.features), len(weights)))
        texts = {}
        for place, feature in enumerate(self.schema.features):
            column = table.features[feature.name]
            matrix[place] = codes = feature.encode(column)
            if feature.is_categorical:  # only the texts that are read as missing are left unseen
                matrix[place, codes == UNSEEN] = np.nan
            elif feature.is_text:
                texts[place] = np.array(Text(feature).texts(column, codes), object)
        labels = self.label.encode(table.labels).astype(np.int64)
        data = TrainingSet(
            Schema(()),
            self.label.categories,
            matrix,
            labels,
            weights if "weight" in self.roles else None,
            times=times,
            texts=texts,
        )
        positions = batch.start + table.kept
        if "group" in self.roles:
            keys = _group_keys(table.extras["group"], positions)
        else:
            keys = row_hashes(matrix if self.are_copies else positions[None].astype(float))
        return Block(data, positions, keys)


def reader_like(
    source: TrainingSource, sample: LabelledTable, data: TrainingSet, due: float
) -> BlockReader:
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
    return BlockReader(
        data.schema, label, roles, written, parser_for(source.source, written).given, due
    )
