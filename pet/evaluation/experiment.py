"""Training with honest metrics: on a test file, or on a hold-out and then again on all rows."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pet.errors import PetError, RowError
from pet.evaluation.assessment import Assessment, assess, checked_weights
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.holdout import drift, hold_out_cases, hold_out_originals
from pet.evaluation.leaks import leak_remarks
from pet.evaluation.units import Units
from pet.files.labelled import LabelledTable
from pet.learners.cases import check_weights, describe, examine, without_copies
from pet.learners.counts import Counts
from pet.learners.factory import Workers
from pet.learners.fitting import fit_examined
from pet.learners.hyperparameters import Settings
from pet.model import Model
from pet.tables.encoding import encode
from pet.tables.rows import Rows
from pet.tables.schema import Feature
from pet.tables.training_set import TrainingSet, checked_codes, encode_labels, kind_of

Stage = Callable[[str], Workers]  # told what starts, it says where to run it


@dataclass(frozen=True)
class TrainedModel:
    model: Model
    assessment: Assessment | None = None
    fingerprints: Fingerprints | None = None
    digest: str | None = None
    n_rows: int | None = None
    warnings: tuple[str, ...] = ()


def digest_of(data: TrainingSet) -> str:
    """Of the table as it was learned, so the same in every file format."""
    names = [[f.name, f.kind, f.categories] for f in data.schema.features], data.classes
    hashed = hashlib.sha256(json.dumps(names).encode())
    for values in (*data.matrix, data.labels, data.row_weights):
        hashed.update(np.where(np.isnan(values), np.inf, values + 0.0).tobytes())
    return hashed.hexdigest()[:32]


def _times(table: LabelledTable) -> np.ndarray | None:
    if (column := table.extras.get("time")) is None:
        return None
    if kind_of(column) == "categorical":
        raise PetError(f"the time column {column.name!r} must hold dates or numbers")
    times = checked_codes(Feature(column.name, kind_of(column)), column)
    for row in np.flatnonzero(np.isnan(times))[:1].tolist():
        raise RowError(row, column.name, "the time is missing")
    return times


def _held_out_weights(
    data: TrainingSet, originals: np.ndarray | None, times: np.ndarray | None, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in learning, and in measuring."""
    if isinstance(data, Counts) and data.groups is None and times is None:
        cases = hold_out_cases(data.labels, data.cases, settings.seed)
        return data.row_weights - cases, cases.astype(float)
    rows = np.arange(len(data))
    sources = rows if originals is None else originals
    learned, held = hold_out_originals(data.labels, sources, settings.seed, data.groups, times)
    once = np.zeros(len(data))
    once[sources == rows] = without_copies(data, originals).row_weights
    weights = data.row_weights if settings.is_as_published else once
    return weights * np.isin(rows, learned), once * np.isin(rows, held)


def _on_hold_out(
    table: LabelledTable,
    rows: np.ndarray,
    data: TrainingSet,
    weights: tuple[np.ndarray, np.ndarray],
    settings: Settings,
    stage: Stage,
) -> Assessment:
    """`rows` are the places of `data`'s rows in the table."""
    learned, held = (np.flatnonzero(each) for each in weights)
    part = table.for_training(rows[learned], data.classes)
    if data.weights is not None:
        part = replace(part, weights=weights[0][learned])
    part = Counts.of(part) if isinstance(data, Counts) else part
    model = fit_examined(part, settings, stage("Measuring on a hold-out"))
    held_weights = None if data.weights is None else pl.Series("weight", weights[1][held])
    return assess(
        model, "holdout", table.features[rows[held]], table.labels[rows[held]], held_weights
    ).under_priors()


def _refuse_training_rows(
    test: LabelledTable, data: TrainingSet, fingerprints: Fingerprints
) -> None:
    with test.locating():
        encoded = encode(data.schema, Rows(test.features, data.schema.kinds))
        encoded.raise_first_fault()
        labels = encode_labels(test.labels, data.classes)
        weights = checked_weights(test.extras.get("weight"), len(labels))
    cases = Units.of(TrainingSet(data.schema, data.classes, encoded.matrix, labels, weights)).cases
    if (overlap := fingerprints.overlap(encoded.matrix, cases)).is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of the test rows are training rows, against "
            f"{overlap.repeat_rate:.0%} by chance, so their metrics would flatter; give rows "
            "that are not in the training file, or leave out --test"
        )


def run_experiment(
    table: LabelledTable,
    data: TrainingSet,
    settings: Settings,
    test: LabelledTable | None,
    stage: Stage,
    say: Callable[[str], None],
) -> TrainedModel:
    weights = table.extras.get("weight")
    rows = np.arange(len(table.labels)) if weights is None else np.flatnonzero(weights.cast(float))
    with table.locating():
        times = _times(table) if test is None else None
    times = None if times is None else times[rows]
    data, originals = examine(data, times)
    distinct = without_copies(data, originals)
    learned = data if settings.is_as_published else distinct
    check_weights(learned, settings)
    fingerprints = Fingerprints.of(
        distinct.matrix, data.cases if isinstance(data, Counts) else None
    )
    if test is not None:
        _refuse_training_rows(test, data, fingerprints)
    warnings = tuple(leak_remarks(distinct))
    for remark in (*describe(data, originals, settings), *warnings):
        say(remark)
    if test is None:
        is_in_order = times is None and not isinstance(data, Counts)
        if is_in_order and (drifting := drift(distinct.labels, data.classes)):
            say(drifting)
        parts = _held_out_weights(data, originals, times, settings)
        assessment = _on_hold_out(table, rows, data, parts, settings, stage)
    model = fit_examined(learned, settings, stage("Fitting on all rows"))
    if test is not None:
        with test.locating():
            assessment = assess(
                model, "test", test.features, test.labels, test.extras.get("weight")
            )
    return TrainedModel(model, assessment, fingerprints, digest_of(data), len(data), warnings)
