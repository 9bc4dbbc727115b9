"""Rows that repeat, exactly or nearly, as groups that no bag, fold or hold-out may part.

No row is dropped. Grouping honest repeats costs a little efficiency, and parting copies flatters,
so repeats are grouped unless the table shows that they are separate cases.

A near copy has a twin that is far closer than its other neighbours, and that gives its label away.
Copies from a join, which differ in the joined columns alone, are twins too.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.stats import rankdata

from pet.statistics import numbered, row_hashes
from pet.tables.lexicon import MIN_ROWS
from pet.tables.training_set import TrainingSet

MAX_GROUP = 0.1  # of the rows; a larger group could not be held out
COARSE = 0.9  # of coverage plus twice the disagreement; from here on, chance explains repeats
NO_CHANCE = 1e-9
MIN_CELLS = 4  # of a class; the sizes of fewer share a factor by chance
MIN_DISSENT = 10  # rows of a pattern outside its commonest class, which no few copies give

N_NEIGHBOURS = 16  # among which twins are sought
N_DIMENSIONS = 10  # that a wider table is searched in
N_PROBES = 2000  # rows, shared among the classes
FINE = 100  # distinct values; in such columns, few rows agree by chance
N_KEYS = 4


class Repeats:
    """A table's patterns, which are its distinct rows of features, and their cells. A cell is a
    pattern with one label. `columns` gives the features, if `data` only tells the rows apart."""

    def __init__(
        self, data: TrainingSet, columns: Callable[[], Iterable[np.ndarray]] | None = None
    ) -> None:
        self.data = data
        self.columns = columns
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
        are_categories = []  # of the columns that vary
        columns = self.columns() if self.columns else self.data.matrix
        for feature, values in zip(self.data.schema.features, columns, strict=True):
            if chances.sum() < NO_CHANCE:  # further columns could only lower it
                break
            places = numbered(values)
            chances *= np.bincount(places)[places] / len(places)
            if places.any():
                has_names = feature.is_text and np.median(self.size) >= MIN_ROWS
                are_categories.append(feature.is_categorical or has_names)
        return 0.0 if are_categories == [False] else float(chances.sum())

    def disagreement(self) -> float:
        """The share of the lesser classes' cells whose pattern has another class too. Copying
        adds no cell, so it cannot feign this."""
        cells = 1 / self.cell_size
        is_lesser = self.labels != np.bincount(self.labels, cells).argmax()
        return float(cells[is_lesser & self.is_mixed].sum() / max(cells[is_lesser].sum(), 1))

    def are_by_chance(self) -> bool:
        """Whether the table is so coarse that separate cases must often be alike."""
        return self.coverage() + 2 * self.disagreement() > COARSE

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
        if self.are_by_chance():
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


def _points(matrix: np.ndarray) -> np.ndarray:
    """The rows as points. Ranks give each column the same spread, whatever its unit."""
    random = np.random.default_rng(0)
    axes = np.eye(len(matrix))
    if len(matrix) > N_DIMENSIONS:
        axes = random.normal(size=(len(matrix), N_DIMENSIONS))
    points = np.zeros((matrix.shape[1], axes.shape[1]))
    for values, axis in zip(matrix, axes, strict=True):
        points += np.outer(rankdata(np.nan_to_num(values, nan=np.inf)), axis)
    return points


def _neighbours(tree: KDTree, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' neighbours, nearest first, and which are twins: those before the last gap at
    which the distance doubles."""
    distances, places = tree.query(tree.data[rows], range(2, N_NEIGHBOURS + 2), eps=1)
    is_gap = np.diff(distances, append=0) > distances
    return places, np.cumsum(is_gap[:, ::-1], axis=1)[:, ::-1] > 0


def _gives_away(near: int, far: int, n_wrong: int) -> bool:
    """Whether twins differ in their labels far less often than other neighbours do. The gap must
    be sure, large, and a good part of all that those neighbours get wrong."""
    return bool(far - near > max(4 * np.sqrt(far + near), 0.75 * far, n_wrong / 4))


def _group_joined(data: TrainingSet, distinct: np.ndarray) -> TrainingSet:
    """Twins that agree exactly in two fine quantities."""
    matrix = data.matrix[:, distinct]
    sizes = np.array([len(np.unique(values)) for values in matrix])
    is_key = (data.schema.n_categories < 0) & (sizes >= FINE) & (sizes < len(distinct))
    is_key[data.schema.text_places] = False
    keys = [place for place in np.argsort(-sizes) if is_key[place]][:N_KEYS]
    for pair in combinations(keys, 2):
        order = np.lexsort(matrix[list(pair)])
        is_twin = ~np.diff(matrix[list(pair)][:, order]).astype(bool).any(axis=0)
        differs = np.diff(data.labels[distinct[order]]) != 0
        others = np.flatnonzero(~is_twin)
        beyond = others[np.searchsorted(others[:-1], np.flatnonzero(is_twin))]
        if _gives_away(differs[is_twin].sum(), differs[beyond].sum(), differs[others].sum()):
            return linked(data, distinct[order[:-1][is_twin]], distinct[order[1:][is_twin]])
    return data


def group_near_copies(data: TrainingSet) -> TrainingSet:
    """The table with twins in one group, if they agree on the label far more than other neighbours
    do. Otherwise the very same table."""
    distinct = np.unique(row_hashes(data.matrix), return_index=True)[1]
    if len(distinct) <= 2 * N_NEIGHBOURS:
        return data
    joined = _group_joined(data, distinct)
    if joined is not data:
        return joined
    labels = data.labels[distinct]
    tree = KDTree(_points(data.matrix[:, distinct]))
    each = max(N_PROBES // data.n_classes, 1)
    probes = np.concatenate([np.flatnonzero(labels == c)[:each] for c in np.unique(labels)])
    places, is_twin = _neighbours(tree, probes)
    differs = labels[places] != labels[probes, None]
    has_twin = is_twin[:, 0]
    beyond = differs[np.arange(len(probes)), is_twin.sum(axis=1)]  # the nearest that is no twin
    near = differs[has_twin, 0].sum()
    far = beyond[has_twin].sum()
    if not _gives_away(near, far, beyond.sum()):
        return data
    places, is_twin = _neighbours(tree, np.arange(len(distinct)))
    return linked(data, distinct[np.nonzero(is_twin)[0]], distinct[places[is_twin]])
