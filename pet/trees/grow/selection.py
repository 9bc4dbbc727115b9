"""Choosing the feature that splits a node."""

import numpy as np

from pet.compiled import U, inlined
from pet.trees.grow.cuts import TOLERANCE
from pet.trees.grow.gains import Node, random_fraction, rate_feature
from pet.trees.grow.histograms import count_cases
from pet.trees.grow.params import ANY, GrowerParams
from pet.trees.grow.ranked_columns import Columns
from pet.trees.grow.workspace import Scratch

NO_TEST = -1


@inlined
def _best_ratio(scratch: Scratch, features: np.ndarray, averaged: np.ndarray) -> int:
    """C4.5's rule: the best gain ratio among the tests with at least average gain."""
    total = 0.0
    count = 0
    for feature in features:
        if scratch.gain[U(feature)] > -np.inf and averaged[U(feature)]:
            total += scratch.gain[U(feature)]
            count += 1
    best = NO_TEST
    best_ratio = 0.0
    for feature in features:
        gain = scratch.gain[U(feature)]
        split_info = scratch.split_info[U(feature)]
        if count and gain >= total / count - 1e-3 and split_info > 0:
            ratio = gain / split_info
            if ratio > best_ratio + TOLERANCE:
                best = feature
                best_ratio = ratio
    return best


@inlined
def _best_gain(scratch: Scratch, features: np.ndarray) -> int:
    best = NO_TEST
    best_gain = -np.inf
    for feature in features:
        if scratch.gain[U(feature)] > best_gain + TOLERANCE:
            best = feature
            best_gain = scratch.gain[U(feature)]
    return best


@inlined
def choose_feature(
    columns: Columns,
    growth: GrowerParams,
    scratch: Scratch,
    node: Node,
    draws: np.ndarray,
    averaged: np.ndarray,
    lists: np.ndarray,
    start: int,
    alive: np.ndarray,
    forced: int,
    forced_rank: int,
) -> int:
    """Try the forced feature, or else batches of features, until one has a valid test."""
    n_features = len(alive)
    tried = scratch.tried
    n_alive = 0
    for feature in range(n_features):
        tried[U(n_alive)] = feature
        n_alive += alive[U(feature)] and (forced == ANY or feature == forced)
    batch = max(1, int(growth.feature_share * n_features + 0.5))
    sampling = batch < n_features

    for first in range(0, n_alive, batch):
        features = tried[first : min(first + batch, n_alive)]
        n_counted = 0
        for i in range(first, first + len(features)):
            if sampling:
                other = U(i + int(random_fraction(scratch) * (n_alive - i)))
                tried[U(i)], tried[other] = tried[other], tried[U(i)]
            scratch.counted[U(n_counted)] = columns.place[U(tried[U(i)])]
            n_counted += not columns.is_sorted[U(tried[U(i)])]
        if n_counted:
            count_cases(columns, scratch, node.rows, node.weights, n_counted, node.n_classes)
        for feature in features:
            f = U(feature)
            words = scratch.cells[:0]
            if columns.is_sorted[f]:
                words = lists[U(columns.place[f])][start : start + len(node.rows)]
            scratch.gain[f] = -np.inf
            alive[f] = rate_feature(
                columns, growth, scratch, node, draws, feature, forced_rank, words
            )
        if growth.gain_ratio and forced == ANY:
            best = _best_ratio(scratch, features, averaged)
        else:
            best = _best_gain(scratch, features)
        if best != NO_TEST:
            return best
    return NO_TEST
