"""Which rows have the same features, and how their labels fall."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pet.tables.training_set import TrainingSet

_MIX = np.uint64(0xBF58476D1CE4E5B9)


def exact_hashes(matrix: np.ndarray) -> np.ndarray:
    """A hash of each row. Unlike a fingerprint, it tells apart values however close."""
    hashes = np.zeros(matrix.shape[1], np.uint64)
    for values in matrix:
        hashes ^= np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(31)) * _MIX + np.uint64(1)
    return hashes


@dataclass(frozen=True)
class Repeats:
    """A table's rows, grouped by their features and labels.

    A pattern is a distinct row of features, and a cell is a pattern with one label.
    """

    data: TrainingSet
    pattern: np.ndarray  # of each row
    first: np.ndarray  # each pattern's first row
    size: np.ndarray  # each pattern's number of rows

    @classmethod
    def of(cls, data: TrainingSet) -> "Repeats":
        _, first, pattern, size = np.unique(exact_hashes(data.matrix), True, True, True)
        return cls(data, pattern, first, size)

    @cached_property
    def cell(self) -> np.ndarray:
        """The number of each row's cell."""
        keys = self.pattern * len(self.data.classes) + self.data.labels
        return np.unique(keys, return_inverse=True)[1]

    @cached_property
    def cell_size(self) -> np.ndarray:
        """Each cell's number of rows."""
        return np.bincount(self.cell)

    @cached_property
    def n_labels(self) -> np.ndarray:
        """How many classes each pattern has."""
        return np.rint(np.bincount(self.pattern, 1 / self.cell_size[self.cell]))

    @cached_property
    def grid_share(self) -> float:
        """The share of all combinations of the features' values that occur. The values of
        a lone quantity make no grid."""
        n_values = [len(np.unique(values[self.first])) for values in self.data.matrix]
        varied = [f for f, n in zip(self.data.schema.features, n_values, strict=True) if n > 1]
        if len(varied) == 1 and varied[0].kind != "categorical":
            return 0.0
        return float(np.exp(np.log(len(self.first)) - np.log(n_values).sum()))
