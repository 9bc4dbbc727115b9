"""Boosting: round after round, a small tree is fitted to what the probabilities still get wrong.

A tree's values are added to the log-probabilities: with two classes to the second's alone.
"""

from typing import Any, NamedTuple

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.trees.boost.bins import Bins
from pet.trees.boost.gradient_grower import (
    CHILD,
    CHUNK,
    CUT,
    FEATURE,
    GAPS_GO,
    BoostWorkspace,
    find_leaves,
    grow_tree,
    make_room,
    team_sum,
)
from pet.trees.boost.histograms import F32, Penalties, hessian_of
from pet.trees.boost.team import run_together
from pet.trees.forest import LEAF, SET, THRESHOLD, Forest
from pet.trees.monotone import level_leaves

UNITS = 2**28  # that all the rows' errors come to; a sample's sums then fit half a word
MAX_STEP = 5.0  # before the rate: Newton overshoots where a probability is tiny
ERROR_UNITS = 2**24  # in 1; as whole numbers, the chunks' errors add up alike in any order
TINY = 1e-30  # keeps float32 probabilities off the slow denormal numbers


class BoostParams(NamedTuple):
    """How the trees of one run are grown."""

    n_leaves: int
    rate: float
    n_features: int  # that each tree tries
    row_share: float  # about how many of the rows a tree sees; it favours those with large errors
    penalties: Penalties


class Rounds(NamedTuple):
    """Trees as they are grown: each has space for the most nodes that it may have."""

    sizes: np.ndarray
    splits: np.ndarray  # (trees, nodes, 4)
    values: np.ndarray  # (trees, nodes, lanes)
    counts: np.ndarray  # (trees, nodes, classes)


@inlined
def _chance(salt: Any, row: int) -> Any:
    """A number from 0 to 1 that depends only on the salt and the row."""
    mixed = (U(row) + salt) * U(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> U(32)) * U(0xD6E8FEB86659FD93)
    return F32(np.int32(mixed >> U(40))) * F32(2.0**-24)


@inlined
def _draw_rows(
    p: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    sure: Any,
    unit: float,
    salt: Any,
    space: BoostWorkspace,
) -> int:
    """Take each row with the chance `error / sure`, and write its gradients, scaled up to make up
    for that chance. Return the number of rows."""
    count = U(0)
    n_lanes = space.words.shape[1]
    per_unit = F32(1 / unit)
    for row in range(space.first, space.last):
        space.rows[count] = row
        count += U(errors[U(row)] > sure * _chance(salt, row))
    for i in range(count):
        row = space.rows[U(i)]
        scale = weights[row] * max(sure / errors[row], F32(1)) * per_unit
        if n_lanes == 1:
            gradient = p[row, 0] if labels[row] else -p[row, 1]
            hessian = p[row, 0] * p[row, 1]
            space.words[row, 0] = (np.int64(gradient * scale) << 32) + np.int64(hessian * scale) + 1
            continue
        for c in range(n_lanes):
            own = p[row, U(c)]
            gradient = F32(c == labels[row]) - own
            hessian = own * max(F32(1) - own, F32(0))
            upper = np.int32(gradient * scale)
            lower = np.int32(hessian * scale)
            space.words[row, U(c)] = (np.int64(upper) << 32) + lower + 1
    return int(np.int64(count))


@inlined
def _update(
    p: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    factors: np.ndarray,
    errors: np.ndarray,
) -> float:
    """Multiply each row's probabilities by its leaf's factors. Note each row's error, its weight
    times the probability of the wrong classes, and return their sum."""
    if p.shape[1] == 2:
        flat = p.reshape(-1)
        gains = factors.reshape(-1)
        for row in range(len(labels)):
            first = flat[U(2 * row)]
            second = flat[U(2 * row + 1)] * gains[leaves[U(row)]]
            scale = F32(1) / (first + second)
            first = max(first * scale, F32(TINY))
            second = max(second * scale, F32(TINY))
            flat[U(2 * row)] = first
            flat[U(2 * row + 1)] = second
            errors[U(row)] = weights[U(row)] * (first if labels[U(row)] else second)
    else:
        for row in range(len(labels)):
            r = U(row)
            leaf = leaves[U(row)]
            total = F32(0)
            for c in range(p.shape[1]):
                total += p[r, U(c)] * factors[leaf, U(c)]
            scale = F32(1) / total
            for c in range(p.shape[1]):
                p[r, U(c)] = max(p[r, U(c)] * factors[leaf, U(c)] * scale, F32(TINY))
            errors[r] = weights[r] * (F32(1 + 1e-6) - p[r, labels[r]])
    a = b = 0.0
    for pair in range(len(errors) // 2):
        a = a + errors[U(2 * pair)]
        b = b + errors[U(2 * pair + 1)]
    return float(a + b + errors[-1] * (len(errors) % 2))


@allocating_kernel
def _follow(
    bins: Bins,
    splits: np.ndarray,
    factors: np.ndarray,
    p: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    counts: np.ndarray,
    space: BoostWorkspace,
) -> float:
    """Take a member's rows through one tree, and return the error of all the team's."""
    room = np.empty(CHUNK, np.uint8)
    total = 0
    for first in range(space.first, space.last, CHUNK):
        rows = slice(first, min(first + CHUNK, space.last))
        own = labels[rows]
        leaves = room[: len(own)]
        find_leaves(bins, splits, first, leaves)
        error = _update(p[rows], own, weights[rows], leaves, factors, errors[rows])
        total += int(error * ERROR_UNITS) + 1
        for row in range(len(own) if counts.size else 0):
            counts[leaves[U(row)], own[U(row)]] += weights[U(first + row)]
    return team_sum(space, total) / ERROR_UNITS


@allocating_kernel
def add_trees(bins: Bins, trees: Rounds, scores: np.ndarray, first: int) -> None:
    """Add the trees' values to the `scores` (rows, lanes) of the rows from `first` on."""
    room = np.empty(CHUNK, np.uint8)
    values = trees.values.astype(np.float32)
    for start in range(0, len(scores), CHUNK):
        own = scores[start : start + CHUNK]
        leaves = room[: len(own)]
        for tree in range(len(values)):
            find_leaves(bins, trees.splits[tree], first + start, leaves)
            if own.shape[1] == 1:
                sums = own.reshape(-1)
                steps = values[tree].reshape(-1)
                for row in range(len(own)):
                    sums[U(row)] += steps[leaves[U(row)]]
                continue
            for row in range(len(own)):
                for lane in range(own.shape[1]):
                    own[U(row), U(lane)] += values[tree, leaves[U(row)], U(lane)]


@allocating_kernel
def _keep_directions(
    bins: Bins, splits: np.ndarray, totals: np.ndarray, values: np.ndarray
) -> None:
    """Level one tree's values (nodes, 1), which its splits alone do not keep monotone."""
    signs = np.zeros(len(splits), np.int64)
    weights = np.empty(len(splits))
    for node, split in enumerate(splits):
        if split[CHILD] and split[CUT] < bins.sizes[split[FEATURE]] - 1:
            signs[node] = bins.directions[split[FEATURE]]
        weights[node] = hessian_of(totals[node, 0])
    level_leaves(splits[:, CHILD].copy(), signs, weights, values.reshape(-1))


@allocating_kernel
def _boost(
    bins: Bins,
    p: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    params: BoostParams,
    features: np.ndarray,
    salts: np.ndarray,
    space: BoostWorkspace,
    out: Rounds,
) -> None:
    factors = np.ones(out.values.shape[1:], np.float32)
    n_learned = team_sum(space, np.count_nonzero(weights[space.first : space.last]))
    rows = p, labels, weights, errors
    error = _follow(bins, out.splits[0, :0], factors, *rows, out.counts[0, :0], space)
    for tree in range(len(salts)):
        splits = out.splits[tree]
        values = out.values[tree]
        unit = max(error, 1e-9) / UNITS
        sure = F32(error / (params.row_share * n_learned))
        n_rows = _draw_rows(p, labels, weights, errors, sure, unit, salts[tree], space)
        out.sizes[tree] = grow_tree(
            bins, features[tree], params.penalties, unit, space, n_rows, splits, values
        )
        if bins.directions.any():
            size = out.sizes[tree]
            _keep_directions(bins, splits[:size], space.totals, values[:size])
        for node in range(out.sizes[tree]):
            for lane in range(values.shape[1]):
                values[node, lane] = params.rate * min(max(values[node, lane], -MAX_STEP), MAX_STEP)
                factors[node, lane] = np.exp(values[node, lane])
        error = _follow(bins, splits, factors, *rows, out.counts[tree], space)


class Booster:
    """One run of boosting from the probabilities `start`. Rows of weight 0 are not learned from,
    but their `probabilities` follow along. The trees are the same on any number of threads."""

    def __init__(
        self,
        bins: Bins,
        labels: np.ndarray,
        weights: np.ndarray,
        start: np.ndarray,
        params: BoostParams,
        random: np.random.Generator,
        n_threads: int = 1,
    ) -> None:
        self.bins = bins
        self.params = params
        self.random = random
        self.labels = labels.astype(np.uint16)
        self.weights = weights.astype(np.float32)
        self.probabilities = np.array(start, np.float32, order="C")
        self.n_lanes = start.shape[1] if start.shape[1] > 2 else 1
        self.errors = np.empty(len(labels), np.float32)
        self.spaces = make_room(bins, params.n_features, params.n_leaves, self.n_lanes, n_threads)

    def advance(self, n_trees: int, counted: bool = False) -> Rounds:
        """Grow further trees. Only if `counted` do their leaves get class counts."""
        n_nodes = 2 * self.params.n_leaves - 1
        n_classes = self.probabilities.shape[1]
        out = Rounds(
            sizes=np.zeros(n_trees, np.int64),
            splits=np.zeros((n_trees, n_nodes, 4), np.int64),
            values=np.zeros((n_trees, n_nodes, self.n_lanes)),
            counts=np.zeros((n_trees, n_nodes, n_classes * counted)),
        )
        shuffled = self.random.random((n_trees, len(self.bins.sizes))).argsort(axis=1)
        features = np.sort(shuffled[:, : self.params.n_features], axis=1)
        salts = self.random.integers(2**63, size=n_trees, dtype=np.uint64)
        rows = self.probabilities, self.labels, self.weights, self.errors
        # Every member grows the same trees, and counts its own rows in them.
        outs = [out, *(Rounds(*map(np.copy, out)) for _ in self.spaces[1:])]

        def grow(member: int) -> None:
            space = self.spaces[member]
            _boost(self.bins, *rows, self.params, features, salts, space, outs[member])

        run_together([space.team for space in self.spaces], grow)
        return out._replace(counts=np.sum([each.counts for each in outs], axis=0))


def as_forest(parts: list[Rounds], bins: Bins) -> tuple[Forest, np.ndarray]:
    """Counted trees as a forest, and the values (nodes, lanes). Only leaves have their counts."""
    sizes, *padded = map(np.concatenate, zip(*parts, strict=True))
    used = np.arange(padded[0].shape[1]) < sizes[:, None]
    splits, values, counts = (array[used] for array in padded)
    tree_start = np.cumsum([0, *sizes])
    is_split = splits[:, CHILD] > 0
    splits[~is_split] = 0
    feature = splits[:, FEATURE]
    cut = splits[:, CUT]
    kind = np.where(is_split, np.where(bins.categorical[feature], SET, THRESHOLD), LEAF)
    is_set = kind == SET
    at_edge = (kind == THRESHOLD).nonzero()[0]
    threshold = np.zeros(len(kind))
    threshold[at_edge] = bins.edges[feature[at_edge], cut[at_edge] - 1]
    forest = Forest(
        kind=kind.astype(np.uint8),
        feature=feature.astype(np.int32),
        threshold=threshold,
        missing=splits[:, GAPS_GO].astype(np.int8),
        first_child=(splits[:, CHILD] + np.repeat(tree_start[:-1], sizes) * is_split).astype("i4"),
        n_children=2 * is_split.astype(np.int32),
        category=np.zeros(len(kind), np.int32),
        set_start=(8 * (np.cumsum(is_set) - 1) * is_set).astype(np.int32),
        counts=counts,
        set_bits=(cut[is_set] >> 1).astype("<i8").view(np.uint8),
        tree_start=tree_start.astype(np.int32),
        tree_weight=np.full(len(sizes), 1 / len(sizes)),
    )
    return forest, values
