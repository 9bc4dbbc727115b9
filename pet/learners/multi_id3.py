"""Kwok and Carter's multiple trees. A node's tests are ranked by gain, and each tree's top levels
are picked from that ranking: by a person, or by a rule."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pet.errors import PetError
from pet.learners.c45 import ID3, spec_for
from pet.learners.factory import TreeFactory, TreeSpec, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import ForcedTest, Forcing, parse_condition
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.out_of_sample import deal, folds, predict
from pet.metrics import half_brier
from pet.model.smoothing import frequencies, votes
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest, join
from pet.trees.grow.params import ANY
from pet.trees.grow.workspace import LOW_RANK

GOOD = 0.1  # a test worth forcing has at least this share of the best gain at its node
MAX_BRANCHES = 16  # the heaviest branches of a root get a forced test; the rest choose freely


class RatedTest(NamedTuple):
    """A feature's best test at a node. A categorical feature has no threshold."""

    feature: int
    threshold: float | None
    gain: float  # bits for each case
    gain_ratio: float


def follow(data: TrainingSet, weights: np.ndarray, feature: int, taken: np.ndarray) -> np.ndarray:
    """The weights down one branch. A row that lacks the value comes along in part."""
    missing = np.isnan(data.matrix[feature])
    share = weights[taken].sum() / max(weights[~missing].sum(), 1e-300)
    return np.where(missing, share, taken) * weights


def rate_tests(factory: TreeFactory, weights: np.ndarray) -> list[RatedTest]:
    """Each feature's best test on the rows with these weights, by ID3's rules."""
    grower = factory.grower
    draws = np.ones(len(weights), np.int64)
    columns = grower.columns
    grower.workspace.scratch.gain.fill(-np.inf)
    grower.grow(ID3.growth._replace(min_cases=1.0, max_depth=1), draws, weights)
    scratch = grower.workspace.scratch
    rated = []
    for feature in np.flatnonzero(scratch.gain > -np.inf).tolist():
        threshold = None
        if not columns.categorical[feature]:
            threshold = float(columns.values_of(feature)[scratch.test[feature, LOW_RANK]])
        gain = max(float(scratch.gain[feature]), 0.0)
        rated.append(RatedTest(feature, threshold, gain, gain / scratch.split_info[feature]))
    return sorted(rated, key=lambda test: -round(test.gain, 12))


def tests_at(data: TrainingSet, path: Sequence[str]) -> pl.DataFrame:
    """The table of ranked tests at the node that the conditions in `path` lead to."""
    weights = data.row_weights
    for text in path:
        feature, sign, code = parse_condition(data.schema, text)
        compare = {"=": np.equal, "<=": np.less_equal, ">": np.greater}[sign]
        weights = follow(data, weights, feature, compare(data.matrix[feature], code))
        if not weights.any():
            raise PetError(f"no row is left after {text!r}")
    rows = []
    for test in rate_tests(TreeFactory(data, 0), weights):
        chosen = data.schema.features[test.feature]
        cut = "" if test.threshold is None else f"<={chosen.text(test.threshold)}"
        rows.append((chosen.name + cut, chosen.name, test.gain, test.gain_ratio))
    schema = {"test": str, "feature": str, "gain": float, "gain_ratio": float}
    return pl.DataFrame(rows, schema, orient="row")


def good_tests(factory: TreeFactory, weights: np.ndarray) -> list[RatedTest]:
    """The tests worth forcing at the node with these row weights, best first."""
    rated = rate_tests(factory, weights)
    return [test for test in rated if test.gain >= GOOD * rated[0].gain]


def branches(data: TrainingSet, root: RatedTest) -> dict[int, np.ndarray]:
    """The rows' weights in each of the heaviest branches of a root."""
    values = data.matrix[root.feature]
    if root.threshold is not None:
        values = np.where(np.isnan(values), np.nan, values > root.threshold)
    keys, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    heaviest = keys[np.argsort(-sizes, kind="stable")[:MAX_BRANCHES]]
    return {int(k): follow(data, data.row_weights, root.feature, values == k) for k in heaviest}


def different_tops(factory: TreeFactory, n_trees: int) -> list[Forcing]:
    """The forced top two levels of each of `n_trees` trees.

    Roots go down the ranking of good tests, a feature each. Below a root, each branch takes the
    good test whose feature earlier trees used least: first together with this root, then on the
    second level at all. Ties go by gain, so the first tree is ID3's own.
    """
    roots = good_tests(factory, factory.data.row_weights)
    pairs: Counter[frozenset[int]] = Counter()
    seconds: Counter[int] = Counter()
    tops = []
    for number in range(n_trees if roots else 0):
        root = roots[number % len(roots)]
        tests = [ForcedTest(0, ANY, root.feature)]
        for branch, weights in branches(factory.data, root).items():
            features = [test.feature for test in good_tests(factory, weights)]
            if features:
                least_used = min(
                    features, key=lambda f: (pairs[frozenset((root.feature, f))], seconds[f])
                )
                tests.append(ForcedTest(1, branch, least_used))
        used = {test.feature for test in tests[1:]}
        pairs.update(frozenset((root.feature, feature)) for feature in used)
        seconds.update(used)
        tops.append(Forcing(tuple(tests), protects=False))
    return tops or [Forcing()]


def _tops(factory: TreeFactory, n_trees: int, forcing: Forcing) -> list[Forcing]:
    """Each tree's top. The user's levels are common to all the trees, which differ on the next."""
    if not forcing.tests:
        return different_tops(factory, n_trees)
    depth = forcing.tests[-1].depth + 1
    taken = {test.feature for test in forcing.tests}
    rated = rate_tests(factory, factory.data.row_weights)
    free = [test.feature for test in rated if test.feature not in taken][:n_trees]
    tops = [replace(forcing, tests=(*forcing.tests, ForcedTest(depth, ANY, f))) for f in free]
    return tops or [forcing]


def _estimates(forest: Forest, settings: Hyperparameters) -> np.ndarray:
    return votes(forest) if settings.combine == "vote" else frequencies(forest)


def _held_out_weights(
    data: TrainingSet, settings: Hyperparameters, specs: list[TreeSpec], workers: Workers
) -> np.ndarray:
    """The inverse of each top's cross-validated half-Brier score."""
    errors = np.zeros(len(specs))
    data, fold = deal(data, settings.seed)
    for part, held in folds(data, fold):
        rest = data.take(held)
        trees = workers.grow(TreeFactory(part, settings.seed), list(enumerate(specs)))
        for place, tree in enumerate(trees):
            predicted = predict(tree, _estimates(tree, settings), rest)
            error = half_brier(predicted, rest.labels, rest.weights)
            errors[place] += error * rest.row_weights.sum()
    return 1 / (errors / data.row_weights.sum() + 1e-6)


def learn(
    data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
) -> FittedTrees:
    """Grow ID3 trees with different tops, and combine them."""
    factory = TreeFactory(data, settings.seed)
    specs = [spec_for(settings, top) for top in _tops(factory, settings.n_estimators, forcing)]
    forest = join(workers.grow(factory, list(enumerate(specs))))
    if settings.tree_weights == "held-out":
        forest = forest.weighted(_held_out_weights(data, settings, specs, workers))
    return FittedTrees(forest, _estimates(forest, settings))
