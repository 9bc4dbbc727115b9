"""One feature's best test at a node, written to `scratch.gain`, `split_info` and `test`."""

from typing import NamedTuple

import numpy as np

from pet.compiled import U, inlined
from pet.trees.forest import FRACTIONAL
from pet.trees.grow.cuts import (
    HALF,
    LOW_HALF,
    TOLERANCE,
    Search,
    best_cut,
    best_two_class_cut,
    cut_at,
    impurity,
    xlogx,
)
from pet.trees.grow.histograms import list_used_slots, order_categories, take_cells
from pet.trees.grow.params import ANY, GrowerParams
from pet.trees.grow.ranked_columns import Columns
from pet.trees.grow.workspace import GAP_SIDE, HIGH_RANK, LOW_RANK, Scratch


class Node(NamedTuple):
    """The node that is being split, and its cases."""

    number: int
    weight: float
    impurity: float
    n_classes: int  # those present
    whole: bool
    rows: np.ndarray
    weights: np.ndarray


@inlined
def random_fraction(scratch: Scratch) -> float:
    """A random number in [0, 1).

    SplitMix64: the state is one word that the caller seeds, so threads cannot interfere.
    """
    scratch.random[0] += U(0x9E3779B97F4A7C15)
    z = scratch.random[0]
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return float((z ^ (z >> U(31))) >> U(11)) / 2.0**53


@inlined
def _random_class(scratch: Scratch, node: Node) -> int:
    if node.n_classes == 2:
        return 1
    remaining = random_fraction(scratch) * node.weight
    for c in range(node.n_classes - 1):
        remaining -= scratch.node[U(c)]
        if remaining < 0:
            return c
    return node.n_classes - 1


@inlined
def _has_known_rows(
    columns: Columns, node: Node, draws: np.ndarray, feature: int, needed: float
) -> bool:
    """Whether `needed` rows have the feature.

    J48 counts rows as well as weight. The two differ only when the user weights rows.
    """
    known = 0
    for row in node.rows:
        known += draws[row] * (columns.ranks[U(feature), row] != columns.n_values[U(feature)])
        if known >= needed - TOLERANCE:
            return True
    return False


@inlined
def _rate_branches(
    columns: Columns, growth: GrowerParams, scratch: Scratch, node: Node, feature: int, n_used: int
) -> None:
    """Rate the test with a branch for each category."""
    table = columns.xlogx
    whole = node.whole
    n_classes = node.n_classes
    missing_slot = columns.first_slot[U(feature)] + columns.n_values[U(feature)]
    before = node.impurity
    after = 0.0
    sizes = 0.0
    large = 0
    for i in range(n_used):
        slot = scratch.used[U(i)]
        weight = 0.0
        terms = 0.0
        for c in range(n_classes):
            count = scratch.histogram[U(slot * n_classes + c)]
            scratch.histogram[U(slot * n_classes + c)] = 0.0
            scratch.total[U(c)] = scratch.node[U(c)] - count
            weight += count
            terms += xlogx(count, whole, table)
        size = xlogx(weight, whole, table)
        sizes += size
        if slot == missing_slot:
            before = impurity(scratch.total, n_classes, whole, table)
        else:
            after += size - terms
            large += weight >= growth.min_cases - TOLERANCE
    if large >= 2:
        gain = before - after
        scratch.gain[U(feature)] = gain / node.weight if gain > TOLERANCE else 0.0
        scratch.split_info[U(feature)] = (xlogx(node.weight, whole, table) - sizes) / node.weight
        scratch.test[U(feature), GAP_SIDE] = FRACTIONAL


@inlined
def _rate_cuts(
    columns: Columns,
    growth: GrowerParams,
    scratch: Scratch,
    node: Node,
    draws: np.ndarray,
    feature: int,
    forced_rank: int,
    words: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,
    extra_penalty: float,
) -> None:
    """Rate the best test with two branches, from a list in which missing values come last."""
    table = columns.xlogx
    whole = node.whole
    n_classes = node.n_classes
    f = U(feature)
    for c in range(n_classes):
        scratch.absent[U(c)] = 0.0
    n_known = len(words)
    absent = 0.0
    while not columns.categorical[f] and n_known:
        word = words[U(n_known - 1)]
        if word >> HALF != U(columns.n_values[f]):
            break
        scratch.absent[classes[word & LOW_HALF]] += weights[word & LOW_HALF]
        absent += weights[word & LOW_HALF]
        n_known -= 1
    if n_known == 0:
        return

    set_aside = growth.fractional and absent > 0
    for c in range(n_classes):
        scratch.total[U(c)] = scratch.node[U(c)] - set_aside * scratch.absent[U(c)]
    before = impurity(scratch.total, n_classes, whole, table) if set_aside else node.impurity
    shared = node.weight - set_aside * absent
    min_side = growth.min_cases
    if growth.c45_sizes:
        min_side = 0.1 * shared / columns.n_classes
        min_side = growth.min_cases if min_side <= growth.min_cases else min(min_side, 25.0)
        if len(draws) and not _has_known_rows(columns, node, draws, feature, 2 * min_side):
            return
    tie = TOLERANCE * node.weight
    ceiling = before - extra_penalty - tie if growth.needs_gain and forced_rank == ANY else np.inf
    search = Search(
        n_classes, whole, min_side, tie, growth.cut_penalty, ceiling, weights, classes, table
    )

    rank = forced_rank
    if growth.random_cuts and rank == ANY:
        lowest = np.int64(words[0] >> HALF)
        highest = np.int64(words[-1] >> HALF)
        rank = int(lowest + random_fraction(scratch) * (highest - lowest))

    # A learned direction: first the missing values as the top rank, then on the left.
    best = np.inf
    for missing_left in range(2 if absent > 0 and not growth.fractional else 1):
        for c in range(n_classes):
            scratch.left[U(c)] = missing_left * scratch.absent[U(c)]
        part = words[: n_known if missing_left or growth.fractional else len(words)]
        if rank >= 0:
            cut = cut_at(scratch, search, part, rank)
        elif n_classes == 2:
            cut = best_two_class_cut(scratch, search, part)
        else:
            cut = best_cut(scratch, search, part)
        after, penalty, low, high, left = cut
        if after + penalty >= min(best - tie, ceiling):
            continue
        best = after + penalty
        sizes = xlogx(left, whole, table) + xlogx(shared - left, whole, table)
        sizes += xlogx(node.weight - shared, whole, table)
        scratch.gain[f] = (before - best - extra_penalty) / node.weight
        scratch.split_info[f] = (xlogx(node.weight, whole, table) - sizes) / node.weight
        scratch.test[f, LOW_RANK] = low
        scratch.test[f, HIGH_RANK] = high
        if growth.fractional:
            scratch.test[f, GAP_SIDE] = FRACTIONAL
        else:
            scratch.test[f, GAP_SIDE] = 1 - missing_left if absent > 0 else 2 * left < shared


@inlined
def rate_feature(
    columns: Columns,
    growth: GrowerParams,
    scratch: Scratch,
    node: Node,
    draws: np.ndarray,
    feature: int,
    forced_rank: int,
    sorted_words: np.ndarray,
) -> bool:
    """Rate a feature's best test; return whether the feature still varies among the cases."""
    f = U(feature)
    extra_penalty = 0.0
    words = sorted_words
    weights = node.weights
    classes = scratch.classes
    if not columns.is_sorted[f]:
        n_used = list_used_slots(columns, scratch, feature)
        n_classes = node.n_classes
        categorical = columns.categorical[f]
        if categorical and not growth.category_sets:
            _rate_branches(columns, growth, scratch, node, feature, n_used)
            return n_used > 1
        if categorical:
            by_class = _random_class(scratch, node)
            rate = scratch.node[U(by_class)] / node.weight
            order_categories(scratch, n_used, n_classes, by_class, rate, node.number)
            extra_penalty = growth.set_penalty * max(n_used - 2, 0)
        n_cells = take_cells(scratch, n_used, n_classes, columns.first_slot[f], categorical)
        words = scratch.cells[:n_cells]
        weights = scratch.cell_weights
        classes = scratch.cell_classes
    if words[0] >> HALF == words[-1] >> HALF:
        return False
    _rate_cuts(
        columns,
        growth,
        scratch,
        node,
        draws,
        feature,
        forced_rank,
        words,
        weights,
        classes,
        extra_penalty,
    )
    return True
