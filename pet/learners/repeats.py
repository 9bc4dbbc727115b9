"""Rows that repeat, exactly or nearly, as groups that no bag, fold or hold-out may part.

No row is dropped. Grouping honest repeats costs a little efficiency, and parting copies flatters,
so repeats are grouped unless the table shows that they are separate cases.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pet.statistics import numbered, row_hashes
from pet.tables.training_set import TrainingSet

MAX_GROUP = 0.1  # of the rows; a larger group could not be held out
COARSE = 0.9  # of coverage plus twice the disagreement; from here on, chance explains repeats
MIN_CELLS = 4  # of a class; the sizes of fewer share a factor by chance
MIN_DISSENT = 10  # rows of a pattern outside its commonest class, which no few copies give


class Repeats:
    """A table's patterns, which are its distinct rows of features, and their cells. A cell is a
    pattern with one label."""

    def __init__(self, data: TrainingSet) -> None:
        self.data = data
        self.labels = numbered(data.labels)  # a missing outcome is a class of its own
        self.pattern = numbered(row_hashes(data.matrix))
        self.cell = numbered(self.pattern * (self.labels.max() + 1) + self.labels)
        # For each row, the number of rows in its pattern, and in its cell.
        self.size = np.bincount(self.pattern)[self.pattern]
        self.cell_size = np.bincount(self.cell)[self.cell]
        self.is_mixed = self.cell_size < self.size

    def coverage(self) -> float:
        """The chance that values drawn from each column apart make one of the patterns. The values
        of a lone quantity make no grid."""
        chances = 1 / self.size
        kinds = []
        for feature, values in zip(self.data.schema.features, self.data.matrix, strict=True):
            places = numbered(values)
            chances *= np.bincount(places)[places] / len(places)
            if places.any():
                kinds.append(feature.kind)
        return 0.0 if kinds in (["numeric"], ["date"]) else float(chances.sum())

    def disagreement(self) -> float:
        """The share of the lesser classes' cells whose pattern has another class too. Copying
        adds no cell, so it cannot feign this."""
        cells = 1 / self.cell_size
        is_lesser = self.labels != np.bincount(self.labels, cells).argmax()
        return float(cells[is_lesser & self.is_mixed].sum() / max(cells[is_lesser].sum(), 1))

    def _runs(self) -> np.ndarray:
        """Each row as a unit of its own, but for a class that is there several times over."""
        times = np.ones_like(self.labels)
        for label in range(self.labels.max() + 1):
            sizes = self.cell_size[self.labels == label]
            if np.sum(1 / sizes).round() >= MIN_CELLS and not np.any(sizes % sizes.min()):
                times[self.labels == label] = sizes.min()
        order = np.argsort(self.cell, kind="stable")
        places = np.argsort(order)
        within = places - np.searchsorted(self.cell[order], self.cell)
        return order[places - within % times]

    def originals(self) -> np.ndarray:
        """For each row, the first of those that it may be a copy of."""
        rows = np.arange(len(self.data))
        originals = np.unique(self.pattern, return_index=True)[1][self.pattern]
        if self.cell_size.max() == 1:
            return originals
        if self.coverage() + 2 * self.disagreement() > COARSE:
            is_design = not (np.ptp(self.size) or self.is_mixed.any())  # a grid, evenly repeated
            originals = rows if is_design else self._runs()
        commonest = np.zeros_like(rows)
        np.maximum.at(commonest, self.pattern, self.cell_size)
        return np.where(self.size - commonest[self.pattern] < MIN_DISSENT, originals, rows)


def linked(data: TrainingSet, rows: np.ndarray, others: np.ndarray) -> TrainingSet:
    """The table with each of `rows` in one group with its row in `others`."""
    before = data.row_groups
    size = before.max() + 1
    links = coo_array((np.ones(len(rows)), (before[rows], before[others])), (size, size))
    joined = connected_components(links, directed=False)[1][before]
    is_too_large = np.bincount(joined)[joined] > MAX_GROUP * len(data)
    groups = numbered(np.where(is_too_large, size + before, joined))
    return replace(data, groups=groups) if groups.max() < before.max() else data


def group_repeats(data: TrainingSet) -> TrainingSet:
    """The table with its possible copies in groups, or the very same table if it has none."""
    return linked(data, np.arange(len(data)), Repeats(data).originals())
