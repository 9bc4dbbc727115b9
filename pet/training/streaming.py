"""A table too large for memory, as blocks to learn from.

A sample of its rows decides the columns' kinds and conventions, as a small table's rows do. A pass
over all the rows then finds the categories, classes, gaps and ranges that the sample lacks.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from pet.errors import PetError
from pet.evaluation.fingerprints import Fingerprints
from pet.learners.auto import MAX_CLASSES
from pet.learners.copies import Repeats
from pet.learners.counts import with_counts
from pet.learners.factory import Workers
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.large.table import Block, LargeTable
from pet.sources.labelled import LabelledTable, junk_remarks, unlabelled_remark
from pet.statistics import row_hashes, seven_digits
from pet.tables.training_set import (
    TrainingSet,
)
from pet.training.block_reader import reader_like
from pet.training.reading import TrainingSource, say_remarks
from pet.training.retraining import bias_remarks, young_remarks
from pet.training.survey import Survey, whole_schema

MAX_COPIES = 0.001  # of the sample; more equal rows than that are separate cases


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
    reader = reader_like(source, sample, data, due)
    found = Survey.of_all(source.batches.each(partial(Survey.of, reader), workers))
    if found.n_unlabelled and infers_outcomes:
        return None
    remarks = [f"The columns were judged on {cells.frame.height:,} of the rows."]
    of_sample_alone = junk_remarks(cells.frame.height - len(sample.labels))
    remarks += [remark for remark in sample.remarks if remark not in of_sample_alone]
    n_others = source.batches.n_rows - found.n_rows - found.n_unlabelled - found.n_young
    if n_others > 0:
        remarks.append(f"Left out {n_others:,} rows that are empty, unreadable or of weight 0.")
    remarks += young_remarks(found.n_young, found.n_rows)
    remarks += bias_remarks(found.n_unlabelled, found.n_rows)
    remarks += [unlabelled_remark(found.n_unlabelled)] if found.n_unlabelled else []
    schema = whole_schema(
        data.schema, found, Survey.of(reader, cells), source.layout.exact, remarks
    )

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
