"""How much each feature matters to a model."""

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.metrics import half_brier
from pet.scoring.model import Model
from pet.statistics import drawn_evenly
from pet.trees.pruning import split_gains

MAX_FEATURES = 20
MAX_ROWS = 2000


def _shares(gains: np.ndarray) -> np.ndarray:
    return gains / max(gains.sum(), 1e-300)


def by_gain(model: Model) -> dict[str, float]:
    """Each feature's share of what the splits gained in training, largest first. The bag and its
    correction count for half each."""
    forest = model.forest
    names = model.schema.names
    shares = _shares(np.bincount(forest.feature, split_gains(forest), len(names)))
    if corrector := model.corrector:
        trees = corrector.forest
        values = corrector.values
        moved = trees.weight * np.linalg.norm(values - values[trees.parent], axis=1) ** 2
        gains = np.bincount(
            trees.feature, trees.sum_over_children(moved), len(corrector.schema.names)
        )
        shares = (shares + _shares(corrector.derivation.credited(gains))) / 2
    return {names[f]: shares[f] for f in np.argsort(-shares, kind="stable")}


def sample_of(assessment: Assessment, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` rows that stand for all, with their weights. Heavy rows are drawn more."""
    weights = assessment.weights
    if len(rows := np.flatnonzero(weights)) <= size:
        return rows, weights[rows]
    # Even steps along the ranking keep the few risky rows in proportion.
    rows = rows[np.argsort(assessment.probabilities[rows, 0], kind="stable")]
    places, times = np.unique(drawn_evenly(weights[rows], size), return_counts=True)
    return rows[places], times.astype(float)


def by_shuffling(assessment: Assessment) -> dict[str, float]:
    """The rise in half-Brier on unseen rows when a feature's values are shuffled among them.
    Unlike gain, this gives no credit for fitting noise."""
    model = assessment.model
    random = np.random.default_rng(0)
    rows, weights = sample_of(assessment, MAX_ROWS)
    labels = assessment.labels[rows]
    before = half_brier(assessment.probabilities[rows], labels, weights)
    rises = {}
    for name in list(by_gain(model))[:MAX_FEATURES]:
        matrix = assessment.matrix[:, rows]
        random.shuffle(matrix[model.schema.names.index(name)])
        after = half_brier(model.estimate(matrix)[1], labels, weights)
        rises[name] = after - before
    return dict(sorted(rises.items(), key=lambda entry: -entry[1]))
