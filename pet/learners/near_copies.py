"""Near copies: rows with a twin that is far closer than their other neighbours, and that gives
their label away. Copies from a join, which differ in the joined columns alone, are twins too."""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

from pet.learners.repeats import linked
from pet.statistics import row_hashes
from pet.tables.training_set import TrainingSet

N_NEIGHBOURS = 16  # among which twins are sought
N_DIMENSIONS = 10  # that a wider table is searched in
N_PROBES = 2000  # rows, shared among the classes
FINE = 100  # distinct values; in such columns, few rows agree by chance
N_KEYS = 4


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
    if (joined := _group_joined(data, distinct)) is not data:
        return joined
    labels = data.labels[distinct]
    tree = KDTree(_points(data.matrix[:, distinct]))
    each = max(N_PROBES // len(data.classes), 1)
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
