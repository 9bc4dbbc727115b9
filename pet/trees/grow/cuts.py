"""The best place to cut an ordered list of cases in two.

A list holds words of rank << 32 | i, in rising order, where i indexes the search's two arrays.
It is a node's sorted column, or the non-empty cells of a histogram. `scratch.total` has each
class's weight on both sides, and `scratch.left` what starts on the left. Impurity is entropy
times weight, in bits. A search returns the impurity after the cut (inf if there is none), the
penalty, the ranks on either side, and the weight on the left.
"""

from typing import NamedTuple

import numpy as np

from pet.compiled import U, inlined
from pet.trees.grow.workspace import Scratch

TOLERANCE = 1e-6  # J48's, for comparing weights and gains
LOW_HALF = np.uint64(0xFFFFFFFF)
HIGH_HALF = ~LOW_HALF
HALF = np.uint64(32)

Cut = tuple[float, float, int, int, float]


class Search(NamedTuple):
    """What stays the same while the cuts of one feature at one node are tried."""

    n_classes: int
    whole: bool  # all weights are whole numbers, so logarithms can be looked up
    min_side: float
    tie: float  # a later cut must be better by this much
    penalty: float  # times log2(candidates)
    ceiling: float  # a cut matters only if its impurity plus penalty is below this
    weights: np.ndarray
    classes: np.ndarray
    table: np.ndarray  # see `Columns.xlogx`


@inlined
def xlogx(x: float, whole: bool, table: np.ndarray) -> float:
    """x * log2(x), from the table if x is known to be whole."""
    if whole:
        return float(table[U(np.int64(x))])
    return float(x * np.log2(x)) if x > 1e-12 else 0.0


@inlined
def impurity(counts: np.ndarray, n_classes: int, whole: bool, table: np.ndarray) -> float:
    """The entropy of the class counts times their sum, in bits."""
    weight = terms = 0.0
    for c in range(n_classes):
        weight += counts[U(c)]
        terms += xlogx(counts[U(c)], whole, table)
    return xlogx(weight, whole, table) - terms


@inlined
def _two_sides(a: float, b: float, all_a: float, all_b: float, whole: bool, t: np.ndarray) -> float:
    if whole:
        i = np.int64(a)
        j = np.int64(b)
        k = np.int64(all_a - a)
        m = np.int64(all_b - b)
        return float(t[U(i + j)] - t[U(i)] - t[U(j)] + (t[U(k + m)] - t[U(k)] - t[U(m)]))
    c = all_a - a
    d = all_b - b
    left = xlogx(a + b, False, t) - xlogx(a, False, t) - xlogx(b, False, t)
    return left + (xlogx(c + d, False, t) - xlogx(c, False, t) - xlogx(d, False, t))


@inlined
def _accumulate(scratch: Scratch, search: Search, words: np.ndarray) -> int:
    """Two classes' running weights at the end of each rank; no branch on a change of rank."""
    below = scratch.below
    ranks = scratch.cut_ranks
    weights = search.weights
    a = scratch.left[0]
    b = scratch.left[1]
    last = U(0)
    previous = words[0] >> HALF
    for word in words:
        rank = word >> HALF
        case = word & LOW_HALF
        last += U(rank != previous)
        second = weights[case] * search.classes[case]
        a += weights[case] - second
        b += second
        below[0, last] = a
        below[1, last] = b
        ranks[last] = rank
        previous = rank
    return np.int64(last)  # type: ignore[return-value]


@inlined
def best_two_class_cut(scratch: Scratch, search: Search, words: np.ndarray) -> Cut:
    """The best cut where two classes are present.

    Impurity is concave in the two left weights, so within a run of cuts it is at least its lowest
    value on the corners of their bounding box. Most runs are ruled out that way.
    """
    stop = _accumulate(scratch, search, words)
    a = scratch.below[0]
    b = scratch.below[1]
    whole = search.whole
    table = search.table
    all_a = scratch.total[0]
    all_b = scratch.total[1]
    start = 0
    least = search.min_side - TOLERANCE
    while start < stop and a[U(start)] + b[U(start)] < least:
        start += 1
    while start < stop and all_a + all_b - a[U(stop - 1)] - b[U(stop - 1)] < least:
        stop -= 1
    if start == stop:
        return np.inf, 0.0, 0, 0, 0.0

    penalty = search.penalty * np.log2(stop - start) if stop - start > 1 else 0.0
    hopeless = search.ceiling - penalty
    run = stop - start
    if run > 16:
        run = 4 + int(0.5 * np.sqrt(run))
        for i in range(start, stop, run):
            found = _two_sides(a[U(i)], b[U(i)], all_a, all_b, whole, table)
            hopeless = min(hopeless, found + 4 * search.tie)

    best = np.inf
    best_at = 0
    for first in range(start, stop, run):
        end = min(first + run, stop)
        if run < stop - start:
            bound = np.inf
            for corner in range(4):
                x = U(end - 1 if corner & 1 else first)
                y = U(end - 1 if corner & 2 else first)
                bound = min(bound, _two_sides(a[x], b[y], all_a, all_b, whole, table))
            if bound > hopeless:
                continue
        for i in range(first, end):
            found = _two_sides(a[U(i)], b[U(i)], all_a, all_b, whole, table)
            better = found < best - search.tie
            best, best_at = (found, i) if better else (best, best_at)
    low = scratch.cut_ranks[U(best_at)]
    high = scratch.cut_ranks[U(best_at + 1)]
    left = a[U(best_at)] + b[U(best_at)]
    return best, penalty, np.int64(low), np.int64(high), left  # type: ignore[return-value]


@inlined
def best_cut(scratch: Scratch, search: Search, words: np.ndarray) -> Cut:
    """The best cut for any number of classes.

    A case changes one class's term, so the sum is kept up to date.
    """
    left = scratch.left
    total = scratch.total
    terms = scratch.terms
    whole = search.whole
    weights = search.weights
    classes = search.classes
    table = search.table
    on_left = on_both = term_sum = 0.0
    for c in range(search.n_classes):
        k = U(c)
        on_left += left[k]
        on_both += total[k]
        terms[k] = xlogx(left[k], whole, table) + xlogx(total[k] - left[k], whole, table)
        term_sum += terms[k]

    best = np.inf
    low = U(0)
    high = U(0)
    best_left = 0.0
    candidates = 0
    least = search.min_side - TOLERANCE
    previous = words[0] >> HALF
    for word in words:
        rank = word >> HALF
        case = word & LOW_HALF
        if rank != previous and on_left >= least and on_both - on_left >= least:
            candidates += 1
            sides = xlogx(on_left, whole, table) + xlogx(on_both - on_left, whole, table)
            if sides - term_sum < best - search.tie:
                best = sides - term_sum
                low = previous
                high = rank
                best_left = on_left
        previous = rank
        k = classes[case]
        on_left += weights[case]
        left[k] += weights[case]
        term = xlogx(left[k], whole, table) + xlogx(total[k] - left[k], whole, table)
        term_sum += term - terms[k]
        terms[k] = term
    penalty = search.penalty * np.log2(candidates) if candidates > 1 else 0.0
    return best, penalty, np.int64(low), np.int64(high), best_left  # type: ignore[return-value]


@inlined
def cut_at(scratch: Scratch, search: Search, words: np.ndarray, rank: int) -> Cut:
    """The one cut just above `rank`, drawn at random or forced by the user."""
    left = scratch.left
    total = scratch.total
    whole = search.whole
    table = search.table
    for word in words:
        if word >> HALF > U(rank):
            break
        left[search.classes[word & LOW_HALF]] += search.weights[word & LOW_HALF]
    on_left = on_right = terms = 0.0
    for c in range(search.n_classes):
        right = total[U(c)] - left[U(c)]
        on_left += left[U(c)]
        on_right += right
        terms += xlogx(left[U(c)], whole, table) + xlogx(right, whole, table)
    if min(on_left, on_right) < search.min_side - TOLERANCE:
        return np.inf, 0.0, 0, 0, 0.0
    found = xlogx(on_left, whole, table) + xlogx(on_right, whole, table) - terms
    return found, 0.0, rank, rank + 1, on_left
