"""Calibrating rows with unknown values, whose answers are mixtures of many leaves.

A calibrator is fitted to whole rows, and mostly sharpens them. A mixture is already a mean of sharp
answers, and sharpening it would understate a rare class. So the more of a row's answer its unknown
values hide, the less the calibrator applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pet.trees.forest import LEAF, Forest


def _impurity(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(1 - (probabilities**2).sum(axis=-1), 1e-12)


@dataclass(frozen=True)
class Ignorance:
    """What the trees say of a row of which nothing is known."""

    raw: np.ndarray
    hidden: float  # the variance among a tree's leaves, summed over classes

    def doubt(self, raw: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """How much of each row's answer is hidden, from 0 to 1."""
        most = max(self.hidden, 1e-12) / _impurity(self.raw)
        return np.minimum(hidden / _impurity(raw) / most, 1)

    def plain(self, raw: np.ndarray, base_rate: Sequence[float]) -> np.ndarray:
        """The trees' answers unsharpened, scaled so that knowing nothing gives the base rate."""
        return scaled(raw + 1e-9, np.array(base_rate) / (self.raw + 1e-9))


class Mixture(NamedTuple):
    """Two answers for rows with unknown values, and how far each row takes the plain one."""

    sharp: np.ndarray
    plain: np.ndarray
    doubt: np.ndarray

    def answer(self, factors: np.ndarray) -> np.ndarray:
        """The probabilities, after multiplying the sharp ones by `factors`."""
        doubt = self.doubt[:, None]
        return (1 - doubt) * scaled(self.sharp, factors) + doubt * self.plain


def scaled(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    odds = probabilities * factors
    return odds / odds.sum(axis=1, keepdims=True)


def ignorance_of(forest: Forest, probabilities: np.ndarray) -> Ignorance:
    """The forest's answer for a row with no known value, and the variance behind it."""
    at_leaves = forest.weight * (forest.kind == LEAF)
    raw = np.zeros(probabilities.shape[1])
    hidden = 0.0
    for tree, tree_weight in enumerate(forest.tree_weight):
        nodes = slice(*forest.tree_start[tree : tree + 2])
        shares = at_leaves[nodes] / at_leaves[nodes].sum()
        values = probabilities[nodes]
        mean = shares @ values
        raw += tree_weight * mean
        hidden += tree_weight * (np.einsum("i,ij,ij", shares, values, values) - mean @ mean)
    return Ignorance(raw, hidden)
