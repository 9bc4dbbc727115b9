"""Slow, obvious versions of the kernels: C4.5 as J48 has it, and scoring."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.stats import norm

from pet.tables.kinds import UNSEEN
from pet.trees.forest import CATEGORY, FRACTIONAL, LEAF, SET, THRESHOLD

SMALL = 1e-6


@dataclass
class Node:
    counts: np.ndarray
    feature: int | None = None
    threshold: float | None = None
    children: dict = field(default_factory=dict)


def impurity(counts):
    total = sum(counts)
    return -sum(count * math.log2(count / total) for count in counts if count > 1e-12)


class C45:
    """Cases are a weight for every row, 0 for those that are not at the node."""

    def __init__(self, data, weights, min_cases=2):
        self.data, self.weights, self.min_cases = data, weights, min_cases
        self.n_categories = data.schema.n_categories

    def counts(self, weights):
        return np.bincount(self.data.labels, weights, len(self.data.classes))

    def branches(self, weights, feature, threshold):
        values = self.data.matrix[feature]
        known = ~np.isnan(values)
        keys = values if threshold is None else values > threshold
        parts = {}
        for key in np.unique(keys[known & (weights > 0)]):
            own = weights * (known & (keys == key))
            parts[int(key)] = own + weights * ~known * own.sum() / weights[known].sum()
        return parts

    def rate(self, weights, feature):
        """Gain, split information and threshold, or None if there is no valid test."""
        values, total = self.data.matrix[feature], weights.sum()
        known = weights * ~np.isnan(values)
        distinct = np.unique(values[known > 0])

        def gain(parts):
            after = sum(impurity(self.counts(part)) for part in parts)
            return (impurity(self.counts(known)) - after) / total

        def information(parts):
            return impurity([*(part.sum() for part in parts), total - known.sum()]) / total

        if self.n_categories[feature] >= 0:
            parts = [known * (values == value) for value in distinct]
            if sum(part.sum() >= self.min_cases - SMALL for part in parts) < 2:
                return None
            return gain(parts), information(parts), None

        least = max(self.min_cases, min(25, 0.1 * known.sum() / len(self.data.classes)))
        cuts = []
        for low, high in pairwise(distinct):
            parts = [known * (values <= low), known * (values > low)]
            if min(part.sum() for part in parts) >= least - SMALL:
                cuts.append((gain(parts), parts, low + (high - low) / 2 * (1 + SMALL)))
        best = None
        for cut in cuts:
            best = cut if best is None or cut[0] > best[0] + SMALL else best
        if best is None or (net := best[0] - math.log2(len(cuts)) / total) <= SMALL:
            return None
        return net, information(best[1]), values[values <= best[2]].max()

    def grow(self, weights=None):
        weights = self.weights if weights is None else weights
        node = Node(self.counts(weights))
        total = node.counts.sum()
        if total < 2 * self.min_cases - SMALL or total - node.counts.max() < SMALL:
            return node
        features = range(len(self.n_categories))
        tests = {f: test for f in features if (test := self.rate(weights, f))}
        averaged = [
            t[0] for f, t in tests.items() if self.n_categories[f] < 0.3 * self.weights.sum()
        ]
        best = 0
        for feature, (gain, information, threshold) in tests.items():
            if averaged and gain >= np.mean(averaged) - 1e-3 and gain / information > best + SMALL:
                best, node.feature, node.threshold = gain / information, feature, threshold
        if node.feature is not None:
            parts = self.branches(weights, node.feature, node.threshold)
            node.children = {key: self.grow(part) for key, part in parts.items()}
        return node

    def collapse(self, node):
        def errors(each):
            if each.children:
                return sum(map(errors, each.children.values()))
            return each.counts.sum() - each.counts.max()

        if errors(node) >= node.counts.sum() - node.counts.max() - 1e-3:
            return Node(node.counts)
        node.children = {key: self.collapse(child) for key, child in node.children.items()}
        return node

    def charge(self, node, weights):
        """The errors expected of `node`, were it given these cases."""
        if node is None or not node.children:
            counts = self.counts(weights)
            errors = counts.sum() - counts.max()
            return errors + extra_errors(counts.sum(), errors)
        parts = self.branches(weights, node.feature, node.threshold)
        return sum(self.charge(node.children.get(key), part) for key, part in parts.items())

    def prune(self, node, weights=None):
        weights = self.weights if weights is None else weights
        leaf = Node(self.counts(weights))
        if node is None or not node.children:
            return leaf
        parts = self.branches(weights, node.feature, node.threshold)
        children = {key: self.prune(node.children.get(key), part) for key, part in parts.items()}
        pruned = Node(leaf.counts, node.feature, node.threshold, children)
        most = max(child.counts.sum() for child in children.values())
        heaviest = [child for child in children.values() if child.counts.sum() > most - SMALL][-1]
        as_leaf, as_is, raised = (self.charge(each, weights) for each in (leaf, pruned, heaviest))
        if as_leaf <= min(as_is, raised) + 0.1 + SMALL:
            return leaf
        return self.prune(heaviest, weights) if raised <= as_is + 0.1 + SMALL else pruned


def extra_errors(n, errors, confidence=0.25):
    if errors < 1:
        none = n * (1 - confidence ** (1 / n))
        return none + errors * (extra_errors(n, 1) - none)
    if errors + 0.5 >= n:
        return max(n - errors, 0)
    z, h = norm.ppf(1 - confidence), errors + 0.5
    return n * (h + z * z / 2 + z * math.sqrt(h * (1 - h / n) + z * z / 4)) / (n + z * z) - errors


def assert_same_tree(forest, at, node):
    assert np.allclose(forest.counts[at], node.counts)
    assert forest.n_children[at] == len(node.children)
    if node.children:
        assert forest.feature[at] == node.feature
        assert node.threshold is None or forest.threshold[at] == node.threshold
        for child, (key, expected) in zip(forest.children(at), node.children.items(), strict=True):
            assert node.threshold is not None or forest.category[child] == key
            assert_same_tree(forest, child, expected)


def categories_reaching(model, node, place):
    forest, size = model.forest, model.schema.n_categories[place]
    reaching = np.ones(size, bool)
    while (above := forest.parent[node]) >= 0:
        if forest.kind[above] == SET and forest.feature[above] == place:
            reaching &= forest.second_set(above, size) == node - forest.first_child[above]
        node = above
    return reaching


def weight_with_a_category(model, node, place):
    """A node's weight, less that of the nodes below it that only gaps in a feature reach."""
    forest = model.forest
    if not categories_reaching(model, node, place).any():
        return 0.0
    if forest.kind[node] == LEAF:
        return forest.weight[node]
    return sum(weight_with_a_category(model, child, place) for child in forest.children(node))


def ends(model, node, row):
    """The nodes where an encoded row ends, with weights that have yet to add up to 1."""
    forest = model.forest
    if forest.kind[node] == LEAF:
        return {node: 1.0}
    children, value = list(forest.children(node)), row[forest.feature[node]]
    place, weights = forest.feature[node], forest.weight[children]
    unseen = forest.kind[node] != THRESHOLD and value == UNSEEN
    has_no_side = forest.missing[node] == FRACTIONAL or not model.schema.features[place].has_missing
    if unseen and not has_no_side:
        weights = [weight_with_a_category(model, child, place) for child in children]
    if unseen or (math.isnan(value) and has_no_side):
        return {
            end: weight * share / sum(weights)
            for child, share in zip(children, weights, strict=True)
            if share
            for end, weight in ends(model, child, row).items()
        }
    if math.isnan(value):
        taken = [children[forest.missing[node]]]
    elif forest.kind[node] == THRESHOLD:
        taken = [children[int(value > forest.threshold[node])]]
    elif forest.kind[node] == CATEGORY:
        taken = [child for child in children if forest.category[child] == value]
    else:
        byte = forest.set_bits[forest.set_start[node] + int(value) // 8]
        taken = [children[byte >> int(value) % 8 & 1]]
    if not taken:
        return {node: 1.0}
    lift = float(model.compiled.lift[taken[0]]) if len(model.compiled.lift) else 1.0
    return {end: weight * lift for end, weight in ends(model, taken[0], row).items()}


def uncalibrated(model, row):
    trees = [ends(model, int(root), row) for root in model.forest.roots]
    answers = [np.average(model.probabilities[list(t)], 0, list(t.values())) for t in trees]
    return model.forest.tree_weight @ answers


def calibrated(model, raw):
    calibrator = model.calibrator
    odds = np.exp(calibrator.slope * np.log(raw + calibrator.offset) + calibrator.bias)
    return odds / odds.sum()


def best_two_way_gain(values, labels, is_categorical):
    """In bits, over every threshold and side for missing values, or every set of categories."""
    known, distinct = ~np.isnan(values), np.unique(values[~np.isnan(values)])
    if is_categorical:
        sets = (
            [v for i, v in enumerate(distinct) if n >> i & 1] for n in range(2 ** len(distinct))
        )
        sides = [np.isin(values, chosen) for chosen in sets]
    else:
        sides = [values <= value for value in distinct]
    sides += [side | ~known for side in sides]
    after = (impurity(np.bincount(labels[s])) + impurity(np.bincount(labels[~s])) for s in sides)
    return impurity(np.bincount(labels)) - min(after)
