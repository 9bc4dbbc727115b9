"""Proof that a forest from a file is safe for the kernels, which check no index themselves."""

import numpy as np

from pet.errors import ModelFileError
from pet.trees.forest import CATEGORY, FRACTIONAL, LEAF, NODE_TYPES, SET, THRESHOLD, Forest


def require(holds: object, what: str) -> None:
    """Raise ModelFileError, naming `what`, unless `holds` is true throughout."""
    if not np.all(holds):  # type: ignore[call-overload]
        raise ModelFileError(f"the model is damaged: {what}")


def _check_links(forest: Forest) -> None:
    starts = forest.tree_start.astype(np.int64)
    n_nodes = forest.n_nodes
    require(forest.n_trees > 0 and len(starts) == forest.n_trees + 1, "no trees")
    require(starts[0] == 0 and starts[-1] == n_nodes and all(np.diff(starts) > 0), "tree bounds")
    first = forest.first_child.astype(np.int64)
    size = forest.n_children.astype(np.int64)
    split = forest.kind != LEAF
    require((size >= 0) & (split == (size > 0)), "numbers of children")
    require(size.sum() == n_nodes - forest.n_trees, "numbers of children")
    inside = (first > np.arange(n_nodes)) & (first + size <= starts[1:][forest.tree_of])
    require(np.where(split, inside, first == 0), "a child lies outside its tree")
    require(np.count_nonzero(forest.parent < 0) == forest.n_trees, "a node has two parents")


def _check_splits(forest: Forest, n_categories: np.ndarray) -> None:
    kind = forest.kind
    require((forest.feature >= 0) & (forest.feature < len(n_categories)), "an unknown feature")
    width = n_categories[forest.feature]
    require((kind == LEAF) | ((kind == THRESHOLD) == (width < 0)), "a split of the wrong kind")
    require((kind == LEAF) | (kind == CATEGORY) | (forest.n_children == 2), "numbers of branches")
    require((forest.missing >= FRACTIONAL) & (forest.missing <= 1), "a rule for missing values")
    require((kind != CATEGORY) | (forest.missing == FRACTIONAL), "a rule for missing values")
    require(~np.isnan(forest.threshold), "a threshold")
    start = forest.set_start[kind == SET].astype(np.int64)
    end = start + (width[kind == SET] + 7) // 8
    require((start >= 0) & (end <= len(forest.set_bits)), "a set of categories")
    branch = np.flatnonzero((forest.parent >= 0) & (kind[forest.parent] == CATEGORY))
    code = forest.category[branch]
    above = forest.parent[branch]
    require((code >= 0) & (code < width[above]), "an unknown category")
    rising = (branch == forest.first_child[above]) | (code > forest.category[branch - 1])
    require(rising, "a category has two branches")


def check_forest(forest: Forest, n_categories: np.ndarray, n_classes: int) -> None:
    """Raise ModelFileError unless the forest keeps every invariant and suits these features."""
    flat = (forest.kind, forest.set_bits, forest.tree_start, forest.tree_weight)
    require([array.ndim == 1 for array in flat], "array shapes")
    require([getattr(forest, name).shape == (forest.n_nodes,) for name in NODE_TYPES], "lengths")
    require(forest.counts.shape == (forest.n_nodes, n_classes), "the shape of the counts")
    require(forest.kind <= SET, "an unknown kind of node")
    _check_links(forest)
    _check_splits(forest, n_categories)
    require(forest.counts.min() >= 0 and forest.counts.max() < 1e200, "counts")
    require(forest.weight > 0, "an empty node")
    child = forest.parent >= 0
    require(forest.weight[child] <= forest.weight[forest.parent[child]] * 1.001, "counts")
    weights = forest.tree_weight
    require(weights.min() >= 0 and weights.max() <= 1, "tree weights")
    require(abs(weights.sum() - 1) < 1e-9, "tree weights")
