"""Calibrating rows with unknown values, whose answers are mixtures of many leaves.

A calibrator is fitted to whole rows, and mostly sharpens them. A mixture is already a mean of sharp
answers, and sharpening it would understate a rare class. So the more of a row's answer its unknown
values hide, the less the calibrator applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pet.trees.forest import LEAF, Forest


def _impurity(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(1 - (probabilities**2).sum(axis=-1), 1e-12)


@dataclass(frozen=True)
class Ignorance:
    """What the trees say of a row of which nothing is known."""

    raw: np.ndarray
    hidden: float  # the variance among a tree's leaves, summed over classes

    def blend(
        self,
        raw: np.ndarray,
        hidden: np.ndarray,
        calibrated: np.ndarray,
        base_rate: Sequence[float],
    ) -> np.ndarray:
        """A mix of `calibrated` and the base rate, by how much of each row's answer is hidden."""
        most = max(self.hidden, 1e-12) / _impurity(self.raw)
        doubt = np.minimum(hidden / _impurity(raw) / most, 1)[:, None]
        plain = (raw + 1e-9) * np.array(base_rate) / (self.raw + 1e-9)
        return (1 - doubt) * calibrated + doubt * plain / plain.sum(axis=1, keepdims=True)


def ignorance_of(forest: Forest, probabilities: np.ndarray) -> Ignorance:
    """The forest's answer for a row with no known value, and the variance behind it."""
    at_leaves = forest.weight * (forest.kind == LEAF)
    raw, hidden = np.zeros(probabilities.shape[1]), 0.0
    for tree, tree_weight in enumerate(forest.tree_weight):
        nodes = slice(*forest.tree_start[tree : tree + 2])
        shares, values = at_leaves[nodes] / at_leaves[nodes].sum(), probabilities[nodes]
        mean = shares @ values
        raw += tree_weight * mean
        hidden += tree_weight * (np.einsum("i,ij,ij", shares, values, values) - mean @ mean)
    return Ignorance(raw, hidden)
