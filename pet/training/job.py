"""Training with honest metrics: on a test file, or on a hold-out and then again on all rows."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError
from pet.evaluation.assessment import Assessment, assess, labelled_rows
from pet.evaluation.context import Context
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.independence import Units
from pet.evaluation.provenance import Coverage, Period, period_of
from pet.learners.cases import check_weights, describe, examine, without_copies
from pet.learners.counts import Counts
from pet.learners.factory import Workers
from pet.learners.fitting import fit_examined
from pet.learners.hyperparameters import Settings
from pet.scoring.model import Model
from pet.sources.labelled import LabelledTable
from pet.tables.frames import to_series
from pet.tables.schema import Feature
from pet.tables.training_set import TrainingSet, checked_codes, kind_of
from pet.training.holdout import drift, hold_out_cases, hold_out_originals
from pet.training.leaks import leak_remarks
from pet.training.retraining import Inference

# From here on, the hold-out's bag takes the final bag's size, mix, smoothing and pruning. So few
# and coarse choices cannot flatter so many rows.
MANY_ROWS = 20_000

Stage = Callable[[str], Workers]  # told what starts, it says where to run it


@dataclass(frozen=True)
class TrainedModel:
    """A model with what is registered beside it."""

    model: Model
    assessment: Assessment | None = None
    fingerprints: Fingerprints | None = None
    warnings: tuple[str, ...] = ()
    trained_on: bool | None = None  # whether it saw the rows of `assessment`; None if unknown
    period: Period | None = None  # of those rows, by the time column
    training_period: Period | None = None
    coverage: Coverage | None = None  # of the table that those rows are from
    population: Assessment | None = None  # those rows, and the ones beside them with no outcome
    rows: LabelledTable | None = None  # the cells of `population`


def digest_of(data: TrainingSet) -> str:
    """A hash of the table as it was learned, so the same in every file format."""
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
    """Fit on one part and measure on the other. `rows` are `data`'s places in the table."""
    learned, held = (np.flatnonzero(each) for each in weights)
    part = table.for_training(rows[learned], data.classes)
    if data.times is not None:
        part = replace(part, times=data.times[learned])
    if data.weights is not None:
        part = replace(part, weights=weights[0][learned])
    part = Counts.of(part) if isinstance(data, Counts) else part
    model, _ = fit_examined(part, settings, stage("Measuring on a hold-out"))
    held_weights = None if data.weights is None else pl.Series("weight", weights[1][held])
    own = table.take(rows[held])
    return assess(model, "holdout", own.features, own.labels, held_weights, own.extras.get("group"))


def _measured_on_test(
    trained: TrainedModel, everyone: Assessment, context: Context | None = None
) -> TrainedModel:
    scored = everyone.probabilities, everyone.labels, everyone.weights
    account = (context or Context()).account(trained.model, *scored)
    found = everyone.take(everyone.counting(account))
    return replace(trained, assessment=found, coverage=account.gaps, population=everyone)


def _with_hold_out(
    trained: TrainedModel, found: Assessment, inference: Inference | None
) -> TrainedModel:
    """Inferred labels would only show how like the earlier model this one is, so they are part
    of the population but are not measured on."""
    if inference is None:
        found = found.under_priors()
        return replace(trained, assessment=found, population=found)
    everyone = replace(found, weights=found.weights * inference.stands_for).under_priors()
    labels = np.where(inference.is_inferred, -1, found.labels)
    return replace(
        trained,
        assessment=(everyone if everyone.reweighted else found).take(labels >= 0),
        population=replace(everyone, labels=labels),
        coverage=inference.coverage,
    )


def refuse_training_rows(test: TrainingSet, fingerprints: Fingerprints) -> bool | None:
    """Refuse test rows that were trained on. Return False, or None if that cannot be told."""
    if (overlap := fingerprints.overlap(test.matrix, Units.of(test).cases)).is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of the test rows are training rows, against "
            f"{overlap.repeat_rate:.0%} by chance, so their metrics would flatter; give rows "
            "that were not trained on, or no test rows"
        )
    return overlap.trained_on


def run_experiment(
    table: LabelledTable,
    data: TrainingSet,
    settings: Settings,
    test: LabelledTable | None,
    stage: Stage,
    say: Callable[[str], None],
    inference: Inference | None = None,
    test_context: Context | None = None,
) -> TrainedModel:
    """Check the table, fit on all of it, and measure on `test` or else on a hold-out."""
    weights = table.extras.get("weight")
    rows = np.arange(len(table.labels)) if weights is None else np.flatnonzero(weights.cast(float))
    with table.locating():
        times = _times(table)
    times = None if times is None else times[rows]
    data, originals = examine(replace(data, times=times), times)
    distinct = without_copies(data, originals)
    learned = data if settings.is_as_published else distinct
    check_weights(learned, settings)
    fingerprints = Fingerprints.of(
        distinct.matrix, data.cases if isinstance(data, Counts) else None
    )
    trained_on: bool | None = False
    if test is not None:
        with test.locating():
            tested, _ = labelled_rows(data, test.features, test.labels, test.extras.get("weight"))
        trained_on = refuse_training_rows(tested, fingerprints)
    warnings = tuple(leak_remarks(distinct))
    for remark in (*describe(data, originals, settings), *warnings):
        say(remark)
    if test is None:
        is_in_order = times is None and not isinstance(data, Counts)
        if is_in_order and (drifting := drift(distinct.labels, data.classes)):
            say(drifting)
        parts = _held_out_weights(data, originals, times, settings)
    model, plan = fit_examined(learned, settings, stage("Fitting on all rows"))
    if inference:
        inference = inference.take(rows)
        model = inference.described(model, data)
    trained = TrainedModel(model, None, fingerprints, warnings, trained_on)
    held = np.flatnonzero(parts[1]) if test is None else np.empty(0, np.int64)
    if test is None:
        if len(learned) >= MANY_ROWS:
            settings = settings.model_copy(update={"bag_plan": plan})
        found = _on_hold_out(table, rows, data, parts, settings, stage)
        trained = _with_hold_out(trained, found, inference and inference.take(held))
        trained = replace(trained, rows=table.take(rows[held]))
    else:
        found = assess(model, "test", test.features, test.labels, test.extras.get("weight"))
        trained = replace(_measured_on_test(trained, found, test_context), rows=test)
    if times is None:
        return trained
    kind = kind_of(table.extras["time"])
    period, whole = period_of(times[held], kind), period_of(times, kind)
    return replace(trained, period=period, training_period=whole)


def check_fitted(
    model: Model, fingerprints: Fingerprints | None, test: tuple[Any, Any] | None
) -> TrainedModel:
    """An experiment's checks and metrics, for a model fitted elsewhere. Only its test rows are at
    hand with their labels, so leaks are sought in those."""
    if test is None:
        return TrainedModel(model, None, fingerprints)
    labels = to_series("label", test[1])
    everyone = assess(model, "test", test[0], labels)
    seen = everyone.labelled
    data = TrainingSet(model.schema, model.classes, seen.matrix, seen.labels)
    trained_on = refuse_training_rows(data, fingerprints) if fingerprints else None
    warnings = tuple(leak_remarks(without_copies(*examine(data))))
    return _measured_on_test(
        TrainedModel(model, None, fingerprints, warnings, trained_on), everyone
    )
