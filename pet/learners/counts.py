"""Tables of counts, in which a row stands for as many separate cases as its weight says."""

from dataclasses import replace

import numpy as np

from pet.learners.repeats import Repeats
from pet.tables.training_set import TrainingSet

MAX_CASES = 2**53  # beyond it every float is a whole number
MAX_PIECES = 10_000


class Counts(TrainingSet):
    """A training set whose weights count cases.

    Samples, folds and hold-outs take its cases, not its rows.
    """

    @classmethod
    def of(cls, data: TrainingSet) -> "Counts":
        return cls(data.schema, data.classes, data.matrix, data.labels, data.weights, data.groups)

    @property
    def cases(self) -> np.ndarray:
        """The number of cases that each row stands for."""
        return self.row_weights.astype(np.int64)

    def pieces(self, parts: np.ndarray) -> tuple[TrainingSet, np.ndarray]:
        """A row for each count in `parts` (rows, parts) that is not 0, and its part."""
        rows, part = np.nonzero(parts)
        return replace(self.take(rows), weights=parts[rows, part].astype(float)), part


def are_counts(repeats: Repeats) -> bool:
    """Whether the weights count cases. A tabulation has whole numbers, and lists a pattern once
    for each class; sampled rows with weights are all distinct, or repeat within a class too."""
    data = repeats.data
    weights = data.row_weights
    if np.any(weights != np.rint(weights)) or not len(data) < weights.sum() < MAX_CASES:
        return False
    n_patterns = len(repeats.first)
    if n_patterns == len(data):
        return repeats.grid_share > 0.5
    # A column that was left out, such as the month, lists each class equally often.
    uneven = repeats.cell_size[repeats.cell] * repeats.n_labels[repeats.pattern]
    uneven = np.bincount(repeats.pattern, uneven != repeats.size[repeats.pattern]) > 0
    listed = (repeats.n_labels > 1) & ~uneven
    return bool(
        listed.sum() >= max(0.8 * np.sum(repeats.size > 1), min(8, n_patterns / 2))
        and weights[listed[repeats.pattern]].sum() >= 0.05 * weights.sum()
    )


def written_out(
    data: TrainingSet, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Predictions for counts, cut into pieces of like weight, so that a calibrator, which takes
    unequal weights for less evidence, sees about as much as there is."""
    if not isinstance(data, Counts):
        return probabilities, labels, weights
    n_pieces = np.ceil(weights / max(1, weights.sum() / MAX_PIECES)).astype(np.int64)
    rows = np.repeat(np.arange(len(labels)), n_pieces)
    return probabilities[rows], labels[rows], (weights / n_pieces)[rows]
