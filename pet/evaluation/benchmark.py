"""A model against a logistic regression on the same features, on rows that neither has seen."""

from dataclasses import dataclass, replace

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.learners.factory import ONE_THREAD
from pet.learners.linear import LinearLearner, Split
from pet.metrics import expected_auc, row_log_loss
from pet.model.benchmark import Benchmark, without_texts
from pet.model.correction import n_lanes
from pet.statistics import numbered
from pet.tables.training_set import TrainingSet

MAX_ROWS = 100_000  # that a regression is fitted to
MAX_CELLS = 2_000_000  # rows times lanes, and rows times a tenth of the features
MAX_COEFFICIENTS = 100_000
MIN_GROUPS = 50
N_FOLDS = 5


def _folds(groups: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(groups.max() + 1)[groups] % N_FOLDS


def _sample(data: TrainingSet, size: int) -> TrainingSet:
    """About `size` rows at most. Rare classes keep all theirs, and weights restore the shares."""
    weights = data.row_weights
    if len(data) > size:
        sizes = np.bincount(data.labels)[data.labels]
        chances = np.minimum(1, size / data.n_classes / sizes)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < chances)
        weights = (weights / chances)[rows]
        data = data.take(rows)
    return replace(data, weights=weights if data.are_counts else weights / weights.mean())


def fit_benchmark(data: TrainingSet, most_rows: int = MAX_ROWS) -> Benchmark | None:
    """A penalised regression on ranks, categories and gaps. None if the table has only texts, too
    few rows, or too many categories and classes."""
    schema, places = without_texts(data.schema)
    lanes = n_lanes(data.n_classes)
    n_coefficients = lanes * (schema.n_categories.clip(1) + 1).sum()
    if not 0 < n_coefficients <= MAX_COEFFICIENTS or data.row_groups.max() + 1 < MIN_GROUPS:
        return None
    data = _sample(data, min(most_rows, MAX_CELLS // max(lanes, len(places) // 10)))
    data = replace(data, schema=schema, matrix=data.matrix[places], texts={})
    learner = LinearLearner(data, (), ONE_THREAD)
    is_held = _folds(data.row_groups) == 0
    # The trial chooses the penalties.
    learner.held_out([Split(data.row_weights * ~is_held, np.flatnonzero(is_held))])
    term, _, intercepts = learner.term(1.0)
    arrays = {name: values.tolist() for name, values in vars(term).items()}
    sizes = data.class_weights + 0.01  # a class may have no rows
    return Benchmark(len(data), (sizes / sizes.sum()).tolist(), intercepts.tolist(), arrays)


@dataclass(frozen=True)
class Benchmarked:
    """The model's and a logistic regression's figures on the same `rows` rows.

    The regression learned from `fitted_rows` rows: of the model's training, or if `is_cross_fitted`
    of the measured rows in the other folds. `lead` is its log-loss less the model's, so it is
    positive where the model is better; its interval is at 90%, and None for too few rows.
    """

    rows: int
    fitted_rows: int
    is_cross_fitted: bool
    model: dict[str, float | None]
    logistic: dict[str, float | None]
    lead: float
    lead_interval: tuple[float, float] | None


def _cross_fitted(found: Assessment) -> tuple[np.ndarray, int] | None:
    """Each row's probabilities from a regression of the other folds, and the fewest rows that one
    was fitted to. Groups and copies stay in one fold."""
    model = found.model
    matrix = found.matrix.whole
    sample = found.sample
    groups = np.arange(len(found.labels)) if sample.groups is None else numbered(sample.groups)
    data = TrainingSet(model.schema, model.classes, matrix, found.labels, found.weights, groups)
    data = replace(data, are_counts=sample.are_counts)
    folds = _folds(groups)
    probabilities = np.empty(found.probabilities.shape)
    sizes = []
    for fold in np.unique(folds):
        others = np.flatnonzero(folds != fold)
        if not len(others):
            return None
        if (fitted := fit_benchmark(data.take(others), MAX_ROWS // N_FOLDS)) is None:
            return None
        probabilities[folds == fold] = fitted.probabilities(model.schema, matrix[:, folds == fold])
        sizes.append(fitted.rows)
    return probabilities, min(sizes)


def benchmarked(assessment: Assessment, stored: Benchmark | None) -> Benchmarked | None:
    """Against the `stored` regression, or else against one that is cross-fitted to a sample of the
    rows. None if none can be fitted."""
    found = assessment.labelled
    model = found.model
    if stored:
        blocks = found.matrix.each(
            lambda block, _: stored.probabilities(model.schema, block, model.priors)
        )
        rival = np.concatenate(blocks)
        fitted_rows = stored.rows
    else:
        found = found.take(found.weights > 0).sampled()
        if (fitted := _cross_fitted(found)) is None:
            return None
        rival, fitted_rows = fitted

    def figures(probabilities: np.ndarray) -> dict[str, float | None]:
        area = expected_auc(probabilities, found.labels, found.weights)
        loss = found.sample.mean(row_log_loss(probabilities, found.labels))
        return {"gini": None if np.isnan(area) else 2 * area - 1, "log_loss": loss}

    leads = row_log_loss(rival, found.labels) - row_log_loss(found.probabilities, found.labels)
    return Benchmarked(
        rows=len(leads),
        fitted_rows=fitted_rows,
        is_cross_fitted=stored is None,
        model=figures(found.probabilities),
        logistic=figures(rival),
        lead=found.sample.mean(leads),
        lead_interval=found.sample.interval(leads),
    )
