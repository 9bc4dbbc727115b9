"""Tables of counts, in which a row stands for as many separate cases as its weight says."""

from dataclasses import replace

import numpy as np

from pet.errors import PetError
from pet.learners.copies import Repeats
from pet.learners.hyperparameters import WeightsAre
from pet.tables.training_set import TrainingSet

MAX_CASES = 2**53  # beyond it every float is a whole number
MAX_PIECES = 10_000
LISTED_SHARE = 0.75  # of the weight, in the patterns that a tabulation lists for several classes


def _is_tabulation(data: TrainingSet) -> bool:
    """Whether the table lists its patterns once for each class. Sampled rows with weights are all
    distinct, or repeat within a class too."""
    repeats = Repeats(data)
    # A column that was left out, such as the month, lists each class equally often.
    is_even = np.ptp(repeats.cell_size[repeats.size > 1]) == 0 if repeats.is_mixed.any() else False
    further = data.row_weights - 1  # a lone case can have only one class
    return bool(is_even and further[repeats.is_mixed].sum() > LISTED_SHARE * further.sum())


def counted_cases(data: TrainingSet, weights_are: WeightsAre) -> np.ndarray | None:
    """The cases that each row stands for, if the weights are declared to be counts or can be
    nothing else."""
    if data.weights is None or weights_are == "importance":
        return None
    rows = np.flatnonzero((data.weights > 0) & (data.labels >= 0))
    are_whole = not np.any(data.weights[rows] % 1) and data.weights.sum() < MAX_CASES
    if weights_are == "counts" and not are_whole:
        raise PetError(
            "counts must be whole numbers that add up to less than 2^53; correct the weights, or "
            "give --weights-are importance"
        )
    if weights_are or (are_whole and len(rows) and _is_tabulation(data.take(rows))):
        return np.rint(data.weights).astype(np.int64)
    return None


def with_counts(data: TrainingSet, weights_are: WeightsAre) -> TrainingSet:
    """The table, marked as one of counts if it is."""
    return data if counted_cases(data, weights_are) is None else replace(data, are_counts=True)


def written_out(
    data: TrainingSet, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Predictions for counts, cut into pieces of like weight, so that a calibrator, which takes
    unequal weights for less evidence, sees about as much as there is."""
    if not data.are_counts:
        return probabilities, labels, weights
    n_pieces = np.ceil(weights / max(1, weights.sum() / MAX_PIECES)).astype(np.int64)
    rows = np.repeat(np.arange(len(labels)), n_pieces)
    return probabilities[rows], labels[rows], (weights / n_pieces)[rows]
