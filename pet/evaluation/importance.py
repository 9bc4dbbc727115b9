"""How much each feature matters to a model."""

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.metrics import half_brier
from pet.model import Model
from pet.trees.pruning import split_gains

MAX_FEATURES = 40
MAX_ROWS = 3000


def by_gain(model: Model) -> dict[str, float]:
    """Each feature's share of what the splits gained in training, largest first."""
    forest, names = model.forest, model.schema.names
    gains = np.bincount(forest.feature, split_gains(forest), len(names))
    return {
        names[f]: gains[f] / max(gains.sum(), 1e-300) for f in np.argsort(-gains, kind="stable")
    }


def by_shuffling(assessment: Assessment) -> dict[str, float]:
    """The rise in half-Brier on unseen rows when a feature's values are shuffled among them.
    Unlike gain, this gives no credit for fitting noise."""
    model, random = assessment.model, np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(assessment.weights))[:MAX_ROWS]
    labels, weights = assessment.labels[rows], assessment.weights[rows]
    before, rises = half_brier(assessment.probabilities[rows], labels, weights), {}
    for name in list(by_gain(model))[:MAX_FEATURES]:
        matrix = assessment.matrix[:, rows]
        random.shuffle(matrix[model.schema.names.index(name)])
        after = half_brier(model.estimate(matrix)[1], labels, weights)
        rises[name] = after - before
    return dict(sorted(rises.items(), key=lambda entry: -entry[1]))
