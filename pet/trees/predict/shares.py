"""The shares in which a split sends a row down its branches, when the row's value is unknown."""

import numpy as np

from pet.compiled import allocating_kernel
from pet.trees.forest import FRACTIONAL, SET, Forest


@allocating_kernel
def _gap_weights(
    splits: np.ndarray,
    n_categories: np.ndarray,
    parent: np.ndarray,
    kind: np.ndarray,
    feature: np.ndarray,
    missing: np.ndarray,
    first_child: np.ndarray,
    set_start: np.ndarray,
    set_bits: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """For each branch of a set, its weight that is known to lack the set's feature: that of the
    nodes in it which no category can reach."""
    gaps = np.zeros(len(weight))
    for split in splits:
        size = n_categories[feature[split]]
        branch = first_child[split] + missing[split]
        reaching = np.full((size + 7) >> 3, 255, np.uint8)
        if size % 8:
            reaching[-1] = (1 << size % 8) - 1
        node = np.int64(branch)
        while parent[node] >= 0:
            above = np.int64(parent[node])
            if kind[above] == SET and feature[above] == feature[split]:
                flip = 255 if node == first_child[above] else 0
                for byte in range(len(reaching)):
                    reaching[byte] &= set_bits[set_start[above] + byte] ^ flip
            node = above
        if reaching.any():
            continue
        node = np.int64(branch)
        while parent[node] >= 0:
            if feature[parent[node]] == feature[split]:
                gaps[node] += weight[branch]
            node = np.int64(parent[node])
    return gaps


def branch_shares(forest: Forest, n_categories: np.ndarray, complete: np.ndarray) -> np.ndarray:
    """Each node's part of its parent's weight. Where a set sends gaps one way, only an unseen
    category is shared out. That is a value and no gap, so the gaps' weight is left out."""
    shares = forest.weight / forest.weight[forest.parent]
    sets = (forest.kind == SET) & (forest.missing != FRACTIONAL) & ~complete[forest.feature]
    if not sets.any():
        return shares
    splits = forest.kind, forest.feature, forest.missing, forest.first_child
    bits = forest.set_start, forest.set_bits
    known = forest.weight - _gap_weights(
        np.flatnonzero(sets), n_categories, forest.parent, *splits, *bits, forest.weight
    )
    total = forest.sum_over_children(known)[forest.parent]
    return np.divide(known, total, out=shares, where=sets[forest.parent] & (total > 0))
