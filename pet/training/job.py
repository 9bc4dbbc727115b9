"""Training with honest metrics: on a test file, or on a hold-out and then again on all rows."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError
from pet.evaluation.assessment import Assessment, assess, labelled_rows
from pet.evaluation.benchmark import fit_benchmark
from pet.evaluation.context import DecisionContext
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.matrix import Matrix
from pet.evaluation.provenance import MeasuredOn, period_of
from pet.learners.copies import Repeats, group_near_copies, group_repeats
from pet.learners.counts import with_counts
from pet.learners.factory import Workers
from pet.learners.fitting import check_weights, fit_examined
from pet.learners.forcing import checked_constraints
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.large.learner import fit_large
from pet.model.benchmark import Benchmark
from pet.scoring.model import Model
from pet.sources.labelled import LabelledTable, ScannedTable
from pet.tables.frames import to_series
from pet.tables.training_set import TrainingSet, checked_times, kind_of
from pet.training.holdout import hold_out
from pet.training.remarks import (
    case_remarks,
    constraint_remarks,
    drift_remarks,
    leak_remarks,
)
from pet.training.retraining import Inference
from pet.training.streaming import StreamedTable

# From here on, the hold-out's bag takes the final bag's size, mix, smoothing and pruning. So few
# and coarse choices cannot flatter so many rows.
MANY_ROWS = 20_000
SPARSE_GRID = 0.1  # chance leaves some rows single in a table that covers no more of its grid

NEAR_COPIES = (
    "Many rows are near copies of others. The metrics are of held-out rows without a twin in "
    "training: {}. A hold-out that parts twins gives {}, which new cases will not reach. If a "
    "column says whose rows they are, give it as --group."
)

Parts = tuple[np.ndarray, np.ndarray]  # each row's weight in learning, and in measuring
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
    benchmark: Benchmark | None = None  # fitted to the rows of `model`
    measured_benchmark: Benchmark | None = None  # fitted to those of the model in `assessment`


def digest_of(data: TrainingSet) -> str:
    """A hash of the table as it was learned, so the same in every file format."""
    names = [[f.name, f.kind, f.categories] for f in data.schema.features], data.classes
    hashed = hashlib.sha256(json.dumps(names).encode())
    for values in (*data.matrix, data.labels, data.row_weights):
        hashed.update(np.where(np.isnan(values), np.inf, values + 0.0).tobytes())
    return hashed.hexdigest()[:32]


def _times(table: LabelledTable, rows: np.ndarray) -> np.ndarray | None:
    if (column := table.extras.get("time")) is None:
        return None
    with table.locating():
        return checked_times(column)[rows]


def _fingerprints(data: TrainingSet) -> Fingerprints:
    """Only the originals' where every row is copied, since there any row would pass for a chance
    match of a training row."""
    if data.are_counts:
        return Fingerprints.of(data.matrix, data.cases)
    repeats = Repeats(data)
    if repeats.size.min() == 1 or repeats.coverage() > SPARSE_GRID:
        return Fingerprints.of(data.matrix, None)
    return Fingerprints.of(data.matrix[:, np.unique(repeats.originals())], None)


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
    everyone = replace(everyone, times=context.times)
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
    hashes: np.ndarray, fingerprints: Fingerprints, cases: np.ndarray | None = None
) -> bool | None:
    """Refuse test rows that were trained on. Return False, or None if that cannot be told."""
    overlap = fingerprints.overlap(hashes, cases)
    if overlap.is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of the test rows are training rows, against "
            f"{overlap.repeat_rate:.0%} by chance, so their metrics would flatter; give rows "
            "that were not trained on, or no test rows"
        )
    return overlap.trained_on


def _check_test(
    test: ScannedTable, like: TrainingSet, fingerprints: Fingerprints, settings: Hyperparameters
) -> bool | None:
    with test.locating():
        matrix, labels, weights = labelled_rows(
            like, test.blocks, test.labels, test.extras.get("weight")
        )
    cases = matrix.cases(labels, weights, settings.weights_are)
    return refuse_training_rows(matrix.hashes, fingerprints, cases)


def _on_test(
    trained: TrainedModel,
    test: ScannedTable,
    context: DecisionContext | None,
    trained_on: bool | None,
    settings: Hyperparameters,
) -> TrainedModel:
    rows = test.blocks, test.labels, test.extras.get("weight")
    found = assess(trained.model, "test", *rows, weights_are=settings.weights_are)
    trained = replace(trained, rows=test, measured_benchmark=trained.benchmark)
    return _measured_on_test(trained, found, context or DecisionContext(), trained_on)


def _with_periods(
    trained: TrainedModel, table: LabelledTable, times: np.ndarray | None, held: np.ndarray | None
) -> TrainedModel:
    """`times` are those of the training rows, and `held` of those that were held out."""
    if times is None or trained.basis is None or "time" not in table.extras:
        return trained
    kind = kind_of(table.extras["time"])
    period = None if held is None else period_of(held, kind)
    basis = replace(trained.basis, period=period, training_period=period_of(times, kind))
    return replace(trained, basis=basis)


def _dates(table: LabelledTable, times: np.ndarray | None) -> np.ndarray | None:
    """Some of a table's times, unless they are plain numbers."""
    column = table.extras.get("time")
    return times if column is not None and kind_of(column) == "date" else None


def _warnings(
    data: TrainingSet, grouped: TrainingSet, settings: Hyperparameters
) -> tuple[str, ...]:
    return *leak_remarks(grouped), *constraint_remarks(data, checked_constraints(data, settings))


class _Experiment:
    """A table to learn from, with its times, counts and copies seen to."""

    def __init__(
        self, table: LabelledTable, data: TrainingSet, settings: Hyperparameters, stage: Stage
    ) -> None:
        self.table = table
        self.settings = settings
        self.stage = stage
        # The places of `data`'s rows in the table, which still has those of weight 0.
        self.rows = np.arange(len(table.labels))
        if "weight" in table.extras:
            self.rows = np.flatnonzero(table.extras["weight"].cast(float))
        data = with_counts(replace(data, times=_times(table, self.rows)), settings.weights_are)
        check_weights(data, settings)
        self.data = data
        self.repeated = data if data.are_counts else group_repeats(data)
        self.grouped = data if data.are_counts else group_near_copies(self.repeated)
        self.learned = data if settings.is_as_published else self.grouped
        self.fingerprints = _fingerprints(data)

    def fit(self, inference: Inference | None) -> Model:
        """The model of all rows. With many rows, later fits take over its bag's plan."""
        model, plan = fit_examined(self.learned, self.settings, self.stage("Fitting on all rows"))
        if len(self.data) >= MANY_ROWS:
            self.settings = self.settings.model_copy(update={"bag_plan": plan})
        return inference.take(self.rows).described(model, self.data) if inference else model

    def _assess(self, data: TrainingSet, parts: Parts) -> tuple[Assessment, Benchmark | None]:
        """Fit on one part and measure on the other. The benchmark learns from the same part."""
        learned, held = map(np.flatnonzero, parts)
        part = self.table.for_training(self.rows[learned], data.classes)
        own = replace(data, weights=None if data.weights is None else parts[0]).take(learned)
        own = replace(own, schema=part.schema, matrix=part.matrix, texts=part.texts)
        model, _ = fit_examined(own, self.settings, self.stage("Measuring on a hold-out"))
        tested = self.table.take(self.rows[held])
        found = assess(
            model,
            "holdout",
            tested.features,
            tested.labels,
            pl.Series("weight", parts[1][held]),
            weights_are="counts" if data.are_counts else "importance",
        )
        apart = data.take(held)
        found = replace(found, groups=apart.groups, times=_dates(self.table, apart.times))
        return found, fit_benchmark(own)

    def on_hold_out(
        self, trained: TrainedModel, parts: Parts, inference: Inference | None
    ) -> TrainedModel:
        found, benchmark = self._assess(self.learned, parts)
        warnings = trained.warnings
        if self.grouped is not self.repeated:
            flattered, _ = self._assess(self.repeated, hold_out(self.repeated, self.settings.seed))
            warnings += (NEAR_COPIES.format(_figures(found), _figures(flattered)),)
        held = self.rows[parts[1] != 0]
        rows = self.table.take(held)
        trained = replace(trained, warnings=warnings, rows=rows, measured_benchmark=benchmark)
        trained = _with_hold_out(trained, found, inference and inference.take(held))
        times = self.data.times
        return _with_periods(
            trained, self.table, times, None if times is None else times[parts[1] != 0]
        )


def run_experiment(
    table: LabelledTable,
    data: TrainingSet,
    settings: Hyperparameters,
    test: ScannedTable | None,
    stage: Stage,
    say: Callable[[str], None],
    inference: Inference | None = None,
    test_context: DecisionContext | None = None,
) -> TrainedModel:
    """Check the table, fit on all of it, and measure on `test` or else on a hold-out. Whatever
    can be refused is refused before a tree grows."""
    experiment = _Experiment(table, data, settings, stage)
    trained_on = (
        _check_test(test, experiment.data, experiment.fingerprints, settings) if test else None
    )
    warnings = _warnings(experiment.data, experiment.grouped, settings)
    remarks = case_remarks(experiment.data, experiment.grouped)
    if test is None:
        remarks += drift_remarks(experiment.data, experiment.grouped)
    for remark in remarks:
        say(remark)
    if test is None:
        parts = hold_out(experiment.grouped, settings.seed)
    trained = TrainedModel(experiment.fit(inference), None, experiment.fingerprints, warnings)
    trained = replace(trained, benchmark=fit_benchmark(experiment.learned))
    if test is None:
        return experiment.on_hold_out(trained, parts, inference)
    trained = _on_test(trained, test, test_context, trained_on, settings)
    return _with_periods(trained, table, experiment.data.times, None)


def run_streamed(
    table: StreamedTable,
    settings: Hyperparameters,
    test: ScannedTable | None,
    stage: Stage,
    say: Callable[[str], None],
    test_context: DecisionContext | None = None,
) -> TrainedModel:
    """The same for a large table, whose one fit has a hold-out of its own."""
    identity = table.identity
    trained_on = _check_test(test, table.outline, identity.fingerprints, settings) if test else None
    sample = table.sampled
    warnings = _warnings(sample, sample, settings)
    if test is None and "time" not in table.sample.extras:
        for remark in drift_remarks(sample, sample):
            say(remark)
    model, measured, held, others = fit_large(table.blocks, settings, stage("Fitting on all rows"))
    benchmark = fit_benchmark(others.grouped())
    trained = TrainedModel(model, None, identity.fingerprints, warnings, benchmark=benchmark)
    if test:
        trained = _on_test(trained, test, test_context, trained_on, settings)
        return _with_periods(trained, table.sample, identity.times, None)
    rows = held.grouped()
    matrix = rows.matrix_for(measured.schema)
    probabilities = measured.estimate(matrix)[1]
    found = Assessment(
        measured,
        "holdout",
        Matrix.of(measured.schema, matrix),
        probabilities,
        rows.labels,
        rows.row_weights,
        groups=rows.groups,
        weights_are="importance",
        times=_dates(table.sample, rows.times),
    )
    trained = _with_hold_out(replace(trained, measured_benchmark=benchmark), found, None)
    return _with_periods(trained, table.sample, identity.times, rows.times)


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
    codes = model.schema.codes_in(seen.matrix.whole)
    data = TrainingSet(model.schema, model.classes, codes, seen.labels)
    trained_on = refuse_training_rows(seen.matrix.hashes, fingerprints) if fingerprints else None
    warnings = tuple(leak_remarks(group_repeats(data)))
    trained = TrainedModel(model, None, fingerprints, warnings)
    return _measured_on_test(trained, everyone, DecisionContext(), trained_on)
