"""What a correction adds for a value that is unknown."""

from dataclasses import replace

import numpy as np

from pet.learners.factory import Workers
from pet.scoring.model import Model
from pet.statistics import drawn_evenly
from pet.tables.kinds import UNSEEN
from pet.tables.training_set import TrainingSet

N_ROWS = 600  # that the bias for unknown values is measured on
MAX_FEATURES = 16
LEAST_SHARE = 0.02  # of the splits; a feature with fewer hides next to nothing
MANY_SINGLETONS = 0.01  # of the rows; the trees have then learned what a new category means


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
