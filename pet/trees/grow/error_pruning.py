"""C4.5's error-based pruning, with subtree raising.

Raising a branch sends all of its parent's cases through it, which changes counts and can open
branches that were empty. So this works on linked nodes with the training cases at hand, and
flattens the result. It handles C4.5's trees: thresholds and category branches, fractional.
"""

from typing import NamedTuple

import numpy as np

from pet.compiled import allocating_kernel, kernel
from pet.trees.forest import CATEGORY, FRACTIONAL, LEAF, Forest, one_tree

CONFIDENCE = 0.25
Z = 0.6744897501960817  # the normal quantile for 1 - CONFIDENCE
SLACK = 0.1 + 1e-6  # the smaller tree wins unless it is charged this much more

# Columns of `links`. TEST is the grown node whose split this one uses; KEY its own branch.
TEST, KEY, CHILD, SIBLING = range(4)
NONE = -1


class Grown(NamedTuple):
    """The tests of the unpruned tree, by node, and the table that it was grown on."""

    kind: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    matrix: np.ndarray
    labels: np.ndarray
    n_classes: int


@kernel
def leaf_charge(weight: float, errors: float) -> float:
    """The errors that C4.5 expects of a leaf: the upper end of a confidence interval."""
    if weight < 1e-6:
        return 0.0
    none_wrong = weight * (1 - CONFIDENCE ** (1 / weight))
    at = max(errors, 1.0)
    if at + 0.5 >= weight:
        extra = max(weight - at, 0.0)
    else:
        h = at + 0.5
        upper = (h + Z * Z / 2 + Z * np.sqrt(h * (1 - h / weight) + Z * Z / 4)) / (weight + Z * Z)
        extra = weight * upper - at
    return float(errors + (extra if errors >= 1 else none_wrong + errors * (extra - none_wrong)))


@allocating_kernel
def _count(grown: Grown, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.zeros(grown.n_classes)
    for i in range(len(rows)):
        counts[grown.labels[rows[i]]] += weights[i]
    return counts


@kernel
def _charge(counts: np.ndarray) -> float:
    weight = majority = 0.0
    for count in counts:
        weight = weight + count
        majority = max(majority, count)
    return leaf_charge(weight, weight - majority)


@allocating_kernel
def _distribute(
    grown: Grown, test: int, rows: np.ndarray, weights: np.ndarray
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """The key, rows and weights of each non-empty branch, in rising order of key."""
    keys = np.empty(len(rows), np.int64)  # 0 for missing, else the key + 1
    for i in range(len(rows)):
        value = grown.matrix[grown.feature[test], rows[i]]
        key = value if grown.kind[test] == CATEGORY else 1.0 * (value > grown.threshold[test])
        keys[i] = 0 if np.isnan(value) else int(key) + 1
    n_keys = keys.max() + 1
    sizes = np.zeros(n_keys + 1, np.int64)
    known = np.zeros(n_keys)
    for i in range(len(rows)):
        sizes[keys[i] + 1] += 1
        known[keys[i]] += weights[i] * (keys[i] > 0)
    starts = np.cumsum(sizes)
    order = np.empty(len(rows), np.int64)
    cursor = starts.copy()
    for i in range(len(rows)):
        order[cursor[keys[i]]] = i
        cursor[keys[i]] += 1
    branches = []
    all_known = known.sum()
    for k in range(1, n_keys):
        own = sizes[k + 1]
        if own:
            new_rows = np.empty(own + sizes[1], np.int64)
            new_weights = np.empty(own + sizes[1])
            for j in range(own + sizes[1]):
                i = order[starts[k] + j] if j < own else order[j - own]
                new_rows[j] = rows[i]
                new_weights[j] = weights[i] * (1.0 if j < own else known[k] / all_known)
            branches.append((k - 1, new_rows, new_weights))
    return branches


@kernel
def _child_with_key(links: np.ndarray, first: int, key: int) -> int:
    while first != NONE and links[first, KEY] != key:
        first = links[first, SIBLING]
    return first


@allocating_kernel
def _charge_if_raised(
    grown: Grown, links: np.ndarray, top: int, rows: np.ndarray, weights: np.ndarray
) -> float:
    charge = 0.0
    stack = [(top, rows, weights)]
    while stack:
        node, rows, weights = stack.pop()
        if node == NONE or links[node, CHILD] == NONE:
            charge += _charge(_count(grown, rows, weights))
            continue
        for key, part, shares in _distribute(grown, links[node, TEST], rows, weights):
            stack.append((_child_with_key(links, links[node, CHILD], key), part, shares))
    return charge


@allocating_kernel
def _prune(
    grown: Grown, links: np.ndarray, weights: np.ndarray, fixed: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    counts = [np.zeros(0)] * len(links)
    charges = [0.0] * len(links)
    rows = np.flatnonzero(weights)
    stack = [(0, rows, weights[rows], False)]
    while stack:
        node, rows, weights, children_done = stack.pop()
        if not children_done:
            counts[node] = _count(grown, rows, weights)
            charges[node] = _charge(counts[node])
            if links[node, CHILD] == NONE:
                continue
            stack.append((node, rows, weights, True))
            following = links[node, CHILD]
            previous = NONE
            for key, part, shares in _distribute(grown, links[node, TEST], rows, weights):
                child = following
                if child != NONE and links[child, KEY] == key:
                    following = links[child, SIBLING]
                else:  # raised cases open a branch that was empty
                    child = len(counts)
                    counts.append(np.zeros(0))
                    charges.append(0.0)
                    if child == len(links):
                        links = np.concatenate((links, links))
                    links[child, KEY] = key
                    links[child, CHILD] = NONE
                    links[child, SIBLING] = following
                    if previous == NONE:
                        links[node, CHILD] = child
                    else:
                        links[previous, SIBLING] = child
                previous = child
                stack.append((child, part, shares, False))
            continue

        as_subtree = 0.0
        heaviest = links[node, CHILD]
        child = links[node, CHILD]
        while child != NONE:
            as_subtree += charges[child]
            if counts[child].sum() > counts[heaviest].sum() - 1e-6:
                heaviest = child
            child = links[child, SIBLING]
        if node < len(fixed) and fixed[node]:
            charges[node] = as_subtree
            continue
        if_raised = _charge_if_raised(grown, links, heaviest, rows, weights)
        if charges[node] < min(as_subtree, if_raised) + SLACK:
            links[node, CHILD] = NONE
        elif if_raised < as_subtree + SLACK:
            links[node, TEST], links[node, CHILD] = links[heaviest, TEST], links[heaviest, CHILD]
            stack.append((node, rows, weights, False))
        else:
            charges[node] = as_subtree
    return links, counts


@allocating_kernel
def _prune_and_flatten(
    grown: Grown, links: np.ndarray, weights: np.ndarray, fixed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The surviving nodes, breadth first: their links, numbers of children, and counts."""
    links, counts = _prune(grown, links, weights, fixed)
    flat = np.empty_like(links)
    flat_counts = np.empty((len(links), grown.n_classes))
    order = np.zeros(len(links), np.int64)
    n_children = np.zeros(len(links), np.int64)
    done = 0
    size = 1
    while done < size:
        for column in range(4):
            flat[done, column] = links[order[done], column]
        for c in range(grown.n_classes):
            flat_counts[done, c] = counts[order[done]][c]
        child = flat[done, CHILD]
        while child != NONE:
            order[size] = child
            child = links[child, SIBLING]
            n_children[done] += 1
            size += 1
        done += 1
    return flat[:size], n_children[:size], flat_counts[:size]


def prune_by_errors(
    tree: Forest, matrix: np.ndarray, labels: np.ndarray, weights: np.ndarray, fixed: np.ndarray
) -> Forest:
    """The tree after C4.5's error-based pruning.

    `weights` are those that the tree was grown with, 0 for rows that it did not draw. The splits
    marked in `fixed` stay.
    """
    number = np.arange(tree.n_nodes)
    place = number - tree.first_child[tree.parent]
    has_sibling = (tree.parent >= 0) & (place + 1 < tree.n_children[tree.parent])
    links = np.column_stack(
        [
            number,
            np.where(tree.category >= 0, tree.category, place),
            np.where(tree.kind == LEAF, NONE, tree.first_child),
            np.where(has_sibling, number + 1, NONE),
        ]
    )
    grown = Grown(tree.kind, tree.feature, tree.threshold, matrix, labels, tree.counts.shape[1])
    links, n_children, counts = _prune_and_flatten(grown, links, weights, fixed)

    split = n_children > 0
    test = links[:, TEST] * split
    kind = tree.kind[test] * split
    under_category = np.append(False, np.repeat(kind == CATEGORY, n_children))
    nodes = {
        "kind": kind,
        "feature": tree.feature[test] * split,
        "threshold": np.where(split, tree.threshold[test], 0),
        "missing": FRACTIONAL * split,
        "first_child": (1 + np.cumsum(n_children) - n_children) * split,
        "n_children": n_children,
        "category": np.where(under_category, links[:, KEY], -1),
        "set_start": np.zeros_like(test),
    }
    return one_tree(nodes, counts, tree.set_bits)
