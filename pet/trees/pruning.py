"""Pruning that needs only a tree's counts. Each rule marks the splits for `keep_splits`."""

import heapq

import numpy as np
from scipy.special import chdtrc

from pet.compiled import allocating_kernel, kernel
from pet.trees.forest import LEAF, NODE_TYPES, SET, Forest


@kernel
def _add_upwards(parent: np.ndarray, values: np.ndarray) -> None:
    """Add each node's values to all its ancestors'. Children come after parents."""
    for node in range(len(parent) - 1, -1, -1):
        if parent[node] >= 0:
            for c in range(values.shape[1]):
                values[parent[node], c] += values[node, c]


@kernel
def _mark_kept(parent: np.ndarray, splits: np.ndarray, kept: np.ndarray) -> None:
    for node in range(len(parent)):
        kept[node] = parent[node] < 0 or (kept[parent[node]] and splits[parent[node]])


def subtree_sums(forest: Forest, values: np.ndarray) -> np.ndarray:
    """For each node, the sum of `values` over itself and all its descendants."""
    sums = values.astype(np.float64).reshape(forest.n_nodes, -1)
    _add_upwards(forest.parent, sums)
    return sums.reshape(values.shape)


def keep_splits(forest: Forest, splits: np.ndarray) -> tuple[Forest, np.ndarray]:
    """Make a leaf of every node not marked in `splits`; also return which nodes remain."""
    kept = np.empty(forest.n_nodes, np.bool_)
    _mark_kept(forest.parent, splits, kept)
    number = np.append(0, np.cumsum(kept)).astype(np.int32)
    nodes = {name: getattr(forest, name)[kept] for name in NODE_TYPES}
    nodes["first_child"] = number[nodes["first_child"]]
    leaf = ~splits[kept] | (nodes["kind"] == LEAF)
    for name in NODE_TYPES.keys() - {"category"}:
        nodes[name][leaf] = 0
    pruned = Forest(
        **nodes,
        counts=forest.counts[kept],
        set_bits=forest.set_bits if np.any(nodes["kind"] == SET) else forest.set_bits[:0],
        tree_start=number[forest.tree_start],
        tree_weight=forest.tree_weight,
    )
    return pruned, kept


def splits_that_cut_errors(forest: Forest) -> np.ndarray:
    """C4.5's collapsing: a subtree must make fewer training errors than a leaf would."""
    errors = forest.weight - forest.counts.max(axis=1)
    return subtree_sums(forest, errors * (forest.kind == LEAF)) < errors - 1e-3


def significant_splits(forest: Forest, level: float) -> np.ndarray:
    """The splits that chi-square pruning keeps.

    Leaves merge into their parent, from the bottom up, until a split is significant by Pearson's
    test on its branch-by-class table. Classes absent from the node do not count.
    """
    rates = forest.counts / forest.weight[:, None]
    expected = rates[forest.parent] * forest.weight[:, None]
    terms = np.divide(
        (forest.counts - expected) ** 2, expected, out=np.zeros_like(expected), where=expected > 0
    )
    statistic = forest.sum_over_children(terms.sum(axis=1))
    freedom = (forest.n_children - 1) * (np.count_nonzero(forest.counts, axis=1) - 1)
    significant = (freedom > 0) & (chdtrc(np.maximum(freedom, 1), statistic) < level)
    return subtree_sums(forest, significant) > 0


@allocating_kernel
def _entropies(counts: np.ndarray) -> np.ndarray:
    entropies = np.zeros(len(counts))
    for node in range(len(counts)):
        weight = 0.0
        present = 0
        for count in counts[node]:
            weight = weight + count
            present = present + (count > 0)
        if present > 1:
            for count in counts[node]:
                if count > 0:
                    entropies[node] -= count * np.log(count / weight)
    return entropies


def split_gains(forest: Forest) -> np.ndarray:
    """How much each split raises the training log-likelihood, in nats."""
    entropy = _entropies(forest.counts)
    return np.maximum(entropy - forest.sum_over_children(entropy), 0) * (forest.kind != LEAF)


def best_splits(tree: Forest, max_leaves: int, fixed: np.ndarray) -> np.ndarray:
    """The `fixed` splits, then those that gain most, best first. A weak split is valued with its
    best child's, so that it does not hide a strong one."""
    gain = split_gains(tree)
    best_child = np.zeros(tree.n_nodes)
    np.maximum.at(best_child, tree.parent[1:], gain[1:])
    value = np.where(fixed, np.inf, np.maximum(gain, (gain + best_child) / 2))
    splits = np.zeros(tree.n_nodes, np.bool_)
    leaves = 1
    waiting = [(0.0, 0)]
    while waiting:
        _, node = heapq.heappop(waiting)
        if tree.kind[node] != LEAF and leaves + tree.n_children[node] - 1 <= max_leaves:
            splits[node] = True
            leaves += tree.n_children[node] - 1
            for child in tree.children(node):
                heapq.heappush(waiting, (-value[child], child))
    return splits
