"""A forest laid out for scoring. It is derived on loading and never stored.

A row's values become small codes: a category's number, or how many of the feature's thresholds
lie below the value, found in float64 so that nothing is rounded. Every kind of split is then the
same step, with no branch:

    next = first_child + steps[offset + code]

A categorical node has its own run of `steps`. Thresholds share three ramps, 0...0 1...1 x...x,
entered at an offset that puts the rise at the threshold; a missing value's code lands in the x's.
STOP keeps a row where it is: at a leaf, an empty branch, or a value to be shared out.

A value is unknown if training showed nothing like it: a gap in a feature that was complete, or an
unseen category, whose code follows that for missing. Every split shares an unknown value out.
"""

from typing import Any, NamedTuple

import numpy as np

from pet.compiled import inlined, kernel
from pet.errors import LimitError
from pet.trees.forest import CATEGORY, FRACTIONAL, LEAF, SET, THRESHOLD, Forest
from pet.trees.predict.layout import CHILD, FEATURE, FIRST_CUT, GAP_CODE, IS_CATEGORICAL, OFFSET
from pet.trees.predict.shares import branch_shares

STOP = 0xFFFF
MAX_STEPS = 2**30


class CompiledForest(NamedTuple):
    """The arrays that the scoring kernels read."""

    routes: np.ndarray  # (nodes, 3): feature, offset, first child. Leaves read a spare feature.
    steps: np.ndarray
    thresholds: np.ndarray  # each numeric feature's, sorted, end to end
    features: np.ndarray  # (features + 1, 3): first threshold, categorical, the code for missing
    n_children: np.ndarray
    share: np.ndarray  # a node's part of a row that its parent shares out
    lift: np.ndarray  # see `pet.trees.predict.lifts`; empty for none
    shares_gaps: np.ndarray  # for each feature, whether some split shares its gaps out
    tests_categories: np.ndarray  # and whether it has categories that some split tests
    roots: np.ndarray
    tree_weight: np.ndarray
    most_pending: int  # bounds the branches that one row can have waiting in one tree


def n_codes(compiled: CompiledForest) -> np.ndarray:
    """How many outcomes each feature has: its categories or intervals, and one for missing."""
    first, categorical, gap_code = compiled.features.T
    return np.where(categorical[:-1], gap_code[:-1] + 1, np.diff(first) + 2)


@inlined
def threshold_rank(compiled: CompiledForest, node: Any) -> int:
    """The place of a node's threshold among its feature's."""
    ramp = compiled.features[compiled.routes[node, FEATURE], GAP_CODE] // 2
    return int(ramp - 1 - (compiled.routes[node, OFFSET] - 1) % (3 * ramp))


@kernel
def _fill_category_steps(
    steps: np.ndarray,
    routes: np.ndarray,
    nodes: np.ndarray,
    n_categories: np.ndarray,
    kind: np.ndarray,
    missing: np.ndarray,
    n_children: np.ndarray,
    category: np.ndarray,
    set_start: np.ndarray,
    set_bits: np.ndarray,
) -> None:
    for node in nodes:
        feature, offset, first = routes[node]
        size = n_categories[feature]
        if kind[node] == CATEGORY:
            for child in range(n_children[node]):
                steps[offset + category[first + child]] = child
        else:
            for code in range(size):
                steps[offset + code] = set_bits[set_start[node] + (code >> 3)] >> (code & 7) & 1
        if missing[node] != FRACTIONAL:
            steps[offset + size] = missing[node]


def compile_forest(
    forest: Forest, n_categories: np.ndarray, complete: np.ndarray | None = None
) -> CompiledForest:
    """Lay a forest out for scoring. `n_categories` is -1 for a numeric feature.

    `complete` marks the features that had no gaps in training. Without it, the result is for
    training rows only, which hold no unknown value.
    """
    n_features = len(n_categories)
    missing = forest.missing
    if complete is not None:
        missing = np.where(complete[forest.feature], np.int8(FRACTIONAL), missing)
        missing.flags.writeable = False  # as the forest's own, so one kernel serves both
        share = branch_shares(forest, n_categories, complete)
    elif np.any(missing == FRACTIONAL):
        share = forest.weight / forest.weight[forest.parent]
    else:
        share = np.empty(0)
    routes = np.zeros((forest.n_nodes, 3), np.uint32)
    routes[:, FEATURE] = np.where(forest.kind == LEAF, n_features, forest.feature)
    routes[:, CHILD] = forest.first_child

    numeric = np.flatnonzero(forest.kind == THRESHOLD)
    numeric = numeric[np.argsort(forest.feature[numeric], kind="stable")]
    groups = np.split(numeric, np.searchsorted(forest.feature[numeric], range(1, n_features)))
    found = [np.unique(forest.threshold[group], return_inverse=True) for group in groups]
    ramp = max(len(thresholds) for thresholds, _ in found) + 1
    # steps[0] is the leaves' STOP; the ramps for missing = FRACTIONAL, 0 and 1 follow.
    ramp_start = 1 + 3 * ramp * (missing[numeric].astype(np.int64) + 1)
    routes[numeric, OFFSET] = ramp_start + ramp - 1 - np.concatenate([ranks for _, ranks in found])

    by_category = np.flatnonzero((forest.kind == CATEGORY) | (forest.kind == SET))
    offsets = np.cumsum(np.append(1 + 9 * ramp, n_categories[forest.feature[by_category]] + 2))
    if offsets[-1] > MAX_STEPS:
        raise LimitError(
            "the trees have too many branches on wide categories to score; "
            "use the method 'auto', fewer trees, or drop the widest column"
        )
    routes[by_category, OFFSET] = offsets[:-1]
    steps = np.full(offsets[-1], STOP, np.uint16)
    steps[1 : offsets[0]] = np.repeat([0, 1, STOP, 0, 1, 0, 0, 1, 1], ramp)
    splits = forest.kind, missing, forest.n_children, forest.category
    _fill_category_steps(
        steps, routes, by_category, n_categories, *splits, forest.set_start, forest.set_bits
    )

    features = np.zeros((n_features + 1, 3), np.int64)
    features[1:, FIRST_CUT] = np.cumsum([len(thresholds) for thresholds, _ in found])
    features[:-1, IS_CATEGORICAL] = n_categories >= 0
    features[:-1, GAP_CODE] = np.where(n_categories >= 0, n_categories, 2 * ramp)
    shares_gaps = np.zeros(n_features, np.bool_)
    shares_gaps[forest.feature[(missing == FRACTIONAL) & (forest.kind != LEAF)]] = True
    return CompiledForest(
        routes=routes,
        steps=steps,
        thresholds=np.concatenate([thresholds for thresholds, _ in found]),
        features=features,
        n_children=forest.n_children,
        share=share,
        lift=np.empty(0, np.float32),
        shares_gaps=shares_gaps,
        tests_categories=np.bincount(forest.feature[by_category], minlength=n_features) > 0,
        roots=forest.roots,
        tree_weight=forest.tree_weight,
        most_pending=int(np.diff(forest.tree_start).max()) if len(share) else 1,
    )
