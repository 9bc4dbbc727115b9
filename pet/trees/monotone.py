"""Making a tree's values monotone in some features.

At every split on such a feature, each leaf on the low side is brought to at most each leaf on the
high side. That is more than a complete row needs, but it holds however a row's other, unknown
values are shared among the branches. Done from the bottom up, it is the least change in squares
that achieves this: the leaves that overlap all move to one level.
"""

import numpy as np

from pet.compiled import allocating_kernel, inlined
from pet.trees.forest import THRESHOLD, Forest
from pet.trees.pruning import subtree_sums


@inlined
def _list_leaves(first_child: np.ndarray, top: int, found: np.ndarray, start: int) -> int:
    """Write the leaves below `top` into `found` from `start`; return where they end."""
    found[start] = top
    stop = start + 1
    for at in range(start, len(found)):
        if at == stop:
            break
        while first_child[found[at]]:
            found[stop] = first_child[found[at]] + 1
            found[at] = first_child[found[at]]
            stop += 1
    return stop


@allocating_kernel
def level_leaves(
    first_child: np.ndarray, signs: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    """Change the leaves' `values` so that they rise at each two-way split of sign 1, and fall at
    each of sign -1. A leaf's `first_child` is 0."""
    leaves = np.empty(len(values), np.int64)
    for node in range(len(values) - 1, -1, -1):
        if not signs[node]:
            continue
        middle = _list_leaves(first_child, first_child[node] + (signs[node] < 0), leaves, 0)
        stop = _list_leaves(first_child, first_child[node] + (signs[node] > 0), leaves, middle)
        low = leaves[:middle]
        high = leaves[middle:stop]
        top = values[low].max()
        bottom = values[high].min()
        if top <= bottom:
            continue
        for _ in range(24):
            level = (top + bottom) / 2
            excess = 0.0
            for leaf in low:
                excess += weights[leaf] * max(values[leaf] - level, 0.0)
            for leaf in high:
                excess -= weights[leaf] * max(level - values[leaf], 0.0)
            top, bottom = (top, level) if excess > 0 else (level, bottom)
        for leaf in low:
            values[leaf] = min(values[leaf], top)
        for leaf in high:
            values[leaf] = max(values[leaf], top)


def monotone(forest: Forest, probabilities: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Two classes' probabilities (nodes, 2), such that the second's follows each feature's
    direction: 1, -1, or 0 for none."""
    if not directions.any():
        return probabilities
    # A split between the known and the missing values puts no two values in order.
    is_ordered = (forest.kind == THRESHOLD) & np.isfinite(forest.threshold)
    values = probabilities[:, 1].copy()
    weights = np.array(forest.weight)
    level_leaves(
        forest.first_child.astype(np.int64),
        directions[forest.feature] * is_ordered,
        weights,
        values,
    )
    is_leaf = forest.n_children == 0
    means = np.clip(subtree_sums(forest, values * weights * is_leaf) / weights, 0, 1)
    values = np.where(is_leaf, values, means)
    return np.column_stack([1 - values, values])
