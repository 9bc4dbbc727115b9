"""Calibrating rows with unknown values, whose answers are mixtures of many leaves.

A calibrator is fitted to whole rows, and mostly sharpens them. A mixture is already a mean of sharp
answers, and sharpening it would understate a rare class. So the more of a row's answer is unknown,
the less the calibrator applies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pet.trees.forest import LEAF, Forest


def _impurity(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(1 - (probabilities**2).sum(axis=-1), 1e-12)


def _scaled(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    odds = probabilities * factors
    return odds / odds.sum(axis=1, keepdims=True)


class Marginal:
    """What the trees say of a row of which nothing is known. Its `leaf_variance` is the variance
    among a tree's leaves, summed over classes."""

    def __init__(self, forest: Forest, probabilities: np.ndarray) -> None:
        at_leaves = forest.weight * (forest.kind == LEAF)
        self.raw = np.zeros(probabilities.shape[1])
        self.leaf_variance = 0.0
        for tree, tree_weight in enumerate(forest.tree_weight):
            nodes = slice(*forest.tree_start[tree : tree + 2])
            shares = at_leaves[nodes] / at_leaves[nodes].sum()
            values = probabilities[nodes]
            mean = shares @ values
            square = np.einsum("i,ij,ij", shares, values, values)
            self.raw += tree_weight * mean
            self.leaf_variance += tree_weight * (square - mean @ mean)

    def unknown_share(self, raw: np.ndarray, leaf_variance: np.ndarray) -> np.ndarray:
        """How much of each row's answer is unknown, from 0 to 1."""
        most = max(self.leaf_variance, 1e-12) / _impurity(self.raw)
        return np.minimum(leaf_variance / _impurity(raw) / most, 1)

    def plain(self, raw: np.ndarray, base_rate: Sequence[float]) -> np.ndarray:
        """The trees' answers unsharpened, scaled so that knowing nothing gives the base rate."""
        return _scaled(raw + 1e-9, np.array(base_rate) / (self.raw + 1e-9))


class Mixture(NamedTuple):
    """Two answers for rows with unknown values, and how far each row takes the plain one."""

    sharp: np.ndarray
    plain: np.ndarray
    unknown_share: np.ndarray

    def answer(self, factors: np.ndarray) -> np.ndarray:
        """The probabilities, after multiplying the sharp ones by `factors`."""
        share = self.unknown_share[:, None]
        return (1 - share) * _scaled(self.sharp, factors) + share * self.plain
