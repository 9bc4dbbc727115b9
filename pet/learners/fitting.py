"""From a training set and settings to a Model."""

import shlex
from dataclasses import replace

import numpy as np

from pet.errors import PetError, listed
from pet.learners.copies import group_near_copies, group_repeats
from pet.learners.counts import with_counts
from pet.learners.factory import ONE_THREAD, Workers
from pet.learners.fitted import FittedTrees, cross_validated
from pet.learners.forcing import checked_constraints, parse_forcing
from pet.learners.hyperparameters import BagPlan, Hyperparameters
from pet.learners.methods import METHODS
from pet.learners.uncertainty import uncertainty_of
from pet.learners.vocabulary import with_lexicons
from pet.model.calibration import fit_calibrator
from pet.scoring.model import Model
from pet.statistics import drawn_evenly, effective_rows
from pet.tables.kinds import UNSEEN
from pet.tables.training_set import TrainingSet
from pet.validation import checked_priors

N_ROWS = 600  # that the bias for unknown values is measured on
MAX_FEATURES = 16
LEAST_SHARE = 0.02  # of the splits; a feature with fewer hides next to nothing
MANY_SINGLETONS = 0.01  # of the rows; the trees have then learned what a new category means


def check_weights(data: TrainingSet, settings: Hyperparameters) -> None:
    """Refuse weights that leave next to no data."""
    if data.weights is None or data.are_counts:
        return
    n_rows = len(data)
    total = data.weights.sum()
    effective = effective_rows(data.weights)
    if effective < max(min(10, n_rows / 10), min(30, n_rows / 100)):
        raise PetError(
            f"the weights are so unequal that the {n_rows:,} rows count as {effective:.1f}: the "
            f"largest, {data.weights.max():g}, is {data.weights.max() / total:.0%} of their sum; "
            "correct or cap the largest weights, or train without weights"
        )
    if not settings.binary_splits and total < max(min(10, n_rows / 2), min(101, n_rows / 10)):
        raise PetError(
            f"the weights of the {n_rows:,} rows add up to {total:.3g}, and {settings.method!r} "
            "takes a weight as a number of cases; scale the weights to a mean of 1, or use the "
            "method 'auto'"
        )


def reads_text(settings: Hyperparameters) -> bool:
    return settings.method == "auto"


def refuse_text(names: list[str]) -> None:
    """Refuse the text columns, if there are any, of a method that cannot read them."""
    if names:
        raise PetError(
            f"only the method 'auto' reads text, so {listed(names)} cannot be text here; give "
            f"--categorical {shlex.quote(names[0])} or --drop {shlex.quote(names[0])}"
        )


def fit(data: TrainingSet, settings: Hyperparameters, workers: Workers = ONE_THREAD) -> Model:
    """Learn a model, after seeing to the table's counts and copies."""
    data = with_counts(data, settings.weights_are)
    if not (settings.is_as_published or data.are_counts):
        data = group_near_copies(group_repeats(data))
    return fit_examined(data, settings, workers)[0]


def fit_examined(
    data: TrainingSet, settings: Hyperparameters, workers: Workers
) -> tuple[Model, BagPlan | None]:
    """Fit to a table whose copies and counts have been seen to. Also return `auto`'s choices."""
    check_weights(data, settings)
    if not reads_text(settings):
        refuse_text([data.schema.names[place] for place in data.texts])
    is_weighted = data.weights is not None and not data.are_counts
    priors = None if settings.priors is None else checked_priors(data.classes, settings.priors)
    forcing = parse_forcing(data.schema, data.matrix, settings.forced_tests, settings.binary_splits)
    if constraints := checked_constraints(data, settings):
        directions = constraints.directions(data.schema, data.classes)
        forcing = replace(forcing, directions=tuple(directions.tolist()))
    if data.groups is not None and data.groups.max() == 0:
        raise PetError("all the rows are in one group, so none can be held out")
    if settings.binary_splits and is_weighted:
        # The papers' methods take a weight as a number of cases. Ours judge a split by the
        # evidence for it, which a weight's unit must not change.
        data = replace(data, weights=data.row_weights / data.row_weights.mean())

    def learn(rows: TrainingSet, chosen: Hyperparameters) -> FittedTrees:
        return METHODS[settings.method].learn(rows, chosen, forcing, workers)

    named = with_lexicons(data)
    fitted = learn(named, settings)
    lexicons = fitted.lexicons or named.schema.lexicons
    calibrator = fitted.calibrator if settings.calibrate else None
    if settings.calibrate and calibrator is None:
        plain = settings.model_copy(update={"calibrate": False})
        unseen = cross_validated(named, settings.seed, lambda part: learn(part, plain))
        calibrator, _ = fit_calibrator(*unseen)
    weights = data.class_weights
    one_case = data.row_weights.mean() if is_weighted else 1.0
    weights = np.where(weights > 0, weights, one_case / len(weights))
    counted = "bootstrap draws" if fitted.bootstrapped else "training rows"
    model = Model(
        method=settings.method,
        schema=replace(named.schema, lexicons=lexicons),
        classes=data.classes,
        forest=fitted.forest,
        probabilities=fitted.probabilities,
        counts_are=f"weighted {counted}" if is_weighted else counted,
        frequencies=tuple((weights / weights.sum()).tolist()),
        calibrator=calibrator,
        priors=priors,
        correction=fitted.correction,
        constraints=constraints,
    )
    model = replace(model, uncertainty=uncertainty_of(model, data, fitted.misfit))
    if settings.calibrate:
        model = with_unknown_bias(model, data, workers)
    return model, fitted.bag_plan


def _typical_rows(model: Model, data: TrainingSet) -> np.ndarray:
    """A matrix of rows that are evenly spread, by weight, over the model's answers."""
    some = data.take(np.arange(0, len(data), 1 + len(data) // (8 * N_ROWS)))
    matrix = some.matrix_for(model.schema)
    order = np.argsort(model.estimate(matrix)[0][:, np.argmax(model.frequencies)], kind="stable")
    places = drawn_evenly(some.row_weights[order], N_ROWS)
    return matrix.take(order[places], axis=1)


def _unknown_code(data: TrainingSet, place: int) -> float | None:
    """What hides a feature; None if training has shown what that means."""
    feature = data.schema.features[place]
    values = data.matrix[place]
    if not feature.is_categorical:
        return None if feature.has_missing else np.nan
    sizes = np.bincount(values[~np.isnan(values)].astype(np.int64))
    return UNSEEN if np.sum(sizes == 1) < MANY_SINGLETONS * len(data) else None


def with_unknown_bias(model: Model, data: TrainingSet, workers: Workers) -> Model:
    """The model, with its correction's `unknown_bias` measured on its training rows.

    When a feature is unknown, the trees average their values over the branches, and an average of
    log-odds understates a rare class. So each feature is hidden from some training rows, and gets
    the bias that brings their mean probabilities back to what they were.
    """
    correction = model.correction
    if correction is None or model.corrector is None:
        return model
    trees = correction.forest
    n_features = len(model.corrector.schema.features)
    uses = np.bincount(trees.feature, trees.weight * (trees.n_children > 0), n_features)
    uses = correction.derivation.credited(uses / max(uses.sum(), 1e-300))
    whole = _typical_rows(model, data)
    if correction.linear:
        spreads = correction.linear.amounts(model.corrector.layout, whole, True).std(axis=2).sum(1)
        uses = np.maximum(uses, spreads / max(spreads.sum(), 1e-300))
    bias = np.zeros(correction.unknown_bias.shape)
    wanted = model.estimate(whole, model.frequencies)[1].mean(axis=0)

    def measure(place: int) -> None:
        if uses[place] < LEAST_SHARE or (code := _unknown_code(data, place)) is None:
            return
        matrix = whole.copy()
        leaf_variance = np.zeros(N_ROWS)
        matrix[place, ~np.isnan(matrix[place])] = code
        bag = model.bag_mean(matrix, leaf_variance=leaf_variance)
        mixture = model.mixture(matrix, bag, model.corrected(bag, matrix), leaf_variance)
        for _ in range(8):
            found = mixture.answer(np.exp(bias[place])).mean(axis=0)
            bias[place] = np.clip(bias[place] + np.log(wanted / found), -1, 1)

    workers.each(measure, np.argsort(-uses, kind="stable")[:MAX_FEATURES].tolist())
    return replace(model, correction=replace(correction, unknown_bias=bias))
