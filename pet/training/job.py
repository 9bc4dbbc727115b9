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
from pet.evaluation.context import DecisionContext
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.provenance import MeasuredOn, period_of
from pet.learners.copies import group_near_copies, group_repeats
from pet.learners.counts import Counts, counted_cases, with_counts
from pet.learners.factory import Workers
from pet.learners.fitting import check_weights, fit_examined
from pet.learners.forcing import checked_constraints
from pet.learners.hyperparameters import Hyperparameters, WeightsAre
from pet.scoring.model import Model
from pet.sources.labelled import LabelledTable
from pet.tables.frames import to_series
from pet.tables.schema import Feature
from pet.tables.training_set import TrainingSet, checked_codes, kind_of
from pet.training.holdout import drift, hold_out
from pet.training.remarks import case_remarks, constraint_remarks, leak_remarks, original_rows
from pet.training.retraining import Inference

# From here on, the hold-out's bag takes the final bag's size, mix, smoothing and pruning. So few
# and coarse choices cannot flatter so many rows.
MANY_ROWS = 20_000

NEAR_COPIES = (
    "Many rows are near copies of others. The metrics are of held-out rows without a twin in "
    "training: {}. A hold-out that parts twins gives {}, which new cases will not reach. If a "
    "column says whose rows they are, give it as --group."
)

Stage = Callable[[str], Workers]  # told what starts, it says where to run it


@dataclass(frozen=True)
class TrainedModel:
    """A model with what is registered beside it."""

    model: Model
    assessment: Assessment | None = None
    fingerprints: Fingerprints | None = None
    warnings: tuple[str, ...] = ()
    basis: MeasuredOn | None = None  # the rows of `assessment`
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


def _on_hold_out(
    table: LabelledTable,
    rows: np.ndarray,
    data: TrainingSet,
    weights: tuple[np.ndarray, np.ndarray],
    settings: Hyperparameters,
    stage: Stage,
) -> Assessment:
    """Fit on one part and measure on the other. `rows` are `data`'s places in the table."""
    learned, held = (np.flatnonzero(each) for each in weights)
    part = table.for_training(rows[learned], data.classes)
    own = replace(data, weights=None if data.weights is None else weights[0]).take(learned)
    own = replace(own, schema=part.schema, matrix=part.matrix)
    model, _ = fit_examined(own, settings, stage("Measuring on a hold-out"))
    tested = table.take(rows[held])
    found = assess(
        model,
        "holdout",
        tested.features,
        tested.labels,
        pl.Series("weight", weights[1][held]),
        weights_are="counts" if isinstance(data, Counts) else "importance",
    )
    return replace(found, groups=data.take(held).groups)


def _figures(found: Assessment) -> str:
    metrics = found.under_priors().metrics()
    area = metrics.get("holdout_auc", np.nan)
    return f"AUC {area:.3f} and log-loss {metrics['holdout_log_loss']:.4f}"


def _measured_on_test(
    trained: TrainedModel, everyone: Assessment, context: DecisionContext, trained_on: bool | None
) -> TrainedModel:
    account = context.account(
        trained.model, everyone.probabilities, everyone.labels, everyone.weights
    )
    found = everyone.take(everyone.counting(account))
    basis = MeasuredOn(len(found.labelled.labels), trained_on=trained_on, coverage=account.gaps)
    return replace(trained, assessment=found, basis=basis, population=everyone)


def _with_hold_out(
    trained: TrainedModel, found: Assessment, inference: Inference | None
) -> TrainedModel:
    """Inferred labels would only show how like the earlier model this one is, so they are part
    of the population but are not measured on."""
    everyone = measured = found.under_priors()
    if inference:
        weights = found.weights * inference.stands_for
        everyone = replace(found, weights=weights, weights_are=None).under_priors()
        measured = (everyone if everyone.reweighted else found).take(~inference.is_inferred)
        everyone = replace(everyone, labels=np.where(inference.is_inferred, -1, found.labels))
    basis = MeasuredOn(
        len(measured.labels),
        reweighted_to_priors=measured.reweighted,
        trained_on=False,
        coverage=inference.coverage if inference else None,
    )
    return replace(trained, assessment=measured, basis=basis, population=everyone)


def refuse_training_rows(
    test: TrainingSet, fingerprints: Fingerprints, weights_are: WeightsAre = None
) -> bool | None:
    """Refuse test rows that were trained on. Return False, or None if that cannot be told."""
    overlap = fingerprints.overlap(test.matrix, counted_cases(test, weights_are))
    if overlap.is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of the test rows are training rows, against "
            f"{overlap.repeat_rate:.0%} by chance, so their metrics would flatter; give rows "
            "that were not trained on, or no test rows"
        )
    return overlap.trained_on


def run_experiment(
    table: LabelledTable,
    data: TrainingSet,
    settings: Hyperparameters,
    test: LabelledTable | None,
    stage: Stage,
    say: Callable[[str], None],
    inference: Inference | None = None,
    test_context: DecisionContext | None = None,
) -> TrainedModel:
    """Check the table, fit on all of it, and measure on `test` or else on a hold-out."""
    weights = table.extras.get("weight")
    rows = np.arange(len(table.labels)) if weights is None else np.flatnonzero(weights.cast(float))
    with table.locating():
        times = _times(table)
    times = None if times is None else times[rows]
    data = with_counts(replace(data, times=times), settings.weights_are)
    check_weights(data, settings)
    cases = data.cases if isinstance(data, Counts) else None
    repeated = group_repeats(data) if cases is None else data
    grouped = group_near_copies(repeated) if cases is None else data
    learned = data if settings.is_as_published else grouped
    fingerprints = Fingerprints.of(data.matrix[:, original_rows(data)], cases)
    if test is not None:
        with test.locating():
            tested, _ = labelled_rows(data, test.features, test.labels, test.extras.get("weight"))
        trained_on = refuse_training_rows(tested, fingerprints, settings.weights_are)
    constraints = checked_constraints(data, settings)
    warnings = (*leak_remarks(grouped), *constraint_remarks(data, constraints))
    for remark in case_remarks(data, grouped):
        say(remark)
    if test is None:
        shuffled = np.random.default_rng(0).permutation(len(data))
        one_each = shuffled[np.unique(grouped.row_groups[shuffled], return_index=True)[1]]
        labels = data.labels[np.sort(one_each)] if data.groups is None else data.labels
        if times is None and cases is None and (drifting := drift(labels, data.classes)):
            say(drifting)
        parts = hold_out(grouped, settings.seed)
    model, plan = fit_examined(learned, settings, stage("Fitting on all rows"))
    if inference:
        inference = inference.take(rows)
        model = inference.described(model, data)
    trained = TrainedModel(model, None, fingerprints, warnings)
    held = np.empty(0, np.int64)
    if test is None:
        held = np.flatnonzero(parts[1])
        if len(learned) >= MANY_ROWS:
            settings = settings.model_copy(update={"bag_plan": plan})
        found = _on_hold_out(table, rows, learned, parts, settings, stage)
        if grouped is not repeated:
            parted = hold_out(repeated, settings.seed)
            flattered = _on_hold_out(table, rows, repeated, parted, settings, stage)
            warning = NEAR_COPIES.format(_figures(found), _figures(flattered))
            trained = replace(trained, warnings=(*warnings, warning))
        trained = _with_hold_out(trained, found, inference and inference.take(held))
        trained = replace(trained, rows=table.take(rows[held]))
    else:
        found = assess(
            model,
            "test",
            test.features,
            test.labels,
            test.extras.get("weight"),
            weights_are=settings.weights_are,
        )
        trained = replace(
            _measured_on_test(trained, found, test_context or DecisionContext(), trained_on),
            rows=test,
        )
    if times is None or trained.basis is None:
        return trained
    kind = kind_of(table.extras["time"])
    basis = replace(
        trained.basis, period=period_of(times[held], kind), training_period=period_of(times, kind)
    )
    return replace(trained, basis=basis)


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
    warnings = tuple(leak_remarks(group_repeats(data)))
    trained = TrainedModel(model, None, fingerprints, warnings)
    return _measured_on_test(trained, everyone, DecisionContext(), trained_on)
