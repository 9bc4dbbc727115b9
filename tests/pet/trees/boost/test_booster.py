"""The gradient grower and the booster, against the slow reference and the ordinary scorer."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from scipy.special import softmax

from pet.model.correction import by_class
from pet.tables.training_set import training_set
from pet.trees.boost.bins import MAX_CATEGORIES, bin_column, side_by_side
from pet.trees.boost.booster import MAX_STEP, Booster, BoostParams, as_forest
from pet.trees.boost.gradient_grower import MAX_LEAVES
from pet.trees.boost.histograms import Penalties
from pet.trees.checks import check_forest
from pet.trees.forest import LEAF, SET, THRESHOLD
from pet.trees.predict.averaging import average
from pet.trees.predict.compiled_forest import compile_forest
from pet.trees.pruning import subtree_sums
from tests.support import boosting_reference
from tests.support.small_tables import classes, gaps, seeds
from tests.support.tables import mixed

PENALTIES = Penalties(l2=2.0, min_hessian=0.7, category_l2=4.0, category_cost=0.2)
EVERY_ROW = 1e9  # as a share of the rows
PARAMS = BoostParams(6, 0.5, 5, EVERY_ROW, PENALTIES)


def booster_for(data, weights, params, seed=0, start=None):
    random = np.random.default_rng(seed)
    if start is None:  # uneven, so that no two splits tie
        start = softmax(random.normal(0, 0.5, (len(data), len(data.classes))), axis=1)
    bins = side_by_side(list(map(bin_column, data.matrix, data.schema.n_categories)))
    return Booster(bins, data.labels, weights, start, params, random), start


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("share_of_gaps", [0, 0.25])
@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_the_booster_matches_the_reference(seed, n_classes, share_of_gaps, is_weighted):
    data = training_set(*mixed(seed, 130, n_classes, share_of_gaps))
    weights = np.random.default_rng(seed).choice([0, 0.25, 1, 3.5] if is_weighted else [1.0], 130)
    booster, start = booster_for(data, weights, PARAMS, seed)
    assert booster.advance(3).sizes.min() > 3
    kept = weights > 0
    table = data.matrix[:, kept], data.schema.n_categories >= 0, data.labels[kept], weights[kept]
    expected = boosting_reference.boost(*table, start[kept], PARAMS, 3, MAX_STEP)
    assert np.abs(booster.probabilities[kept] - expected).max() < 1e-4


def test_a_step_from_a_tiny_probability_is_capped():
    data = training_set(pl.DataFrame({"x": [0.0] * 50 + [1.0] * 50}), [0] * 50 + [1] * 50)
    params = BoostParams(2, 1.0, 1, EVERY_ROW, Penalties(0.01, 0.0, 1.0, 0.0))
    booster, _ = booster_for(data, np.ones(100), params, start=np.tile([0.999, 0.001], (100, 1)))
    assert booster.advance(1).values.max() == MAX_STEP


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sample_of_the_rows_takes_the_whole_tables_step_on_average(n_classes):
    data = training_set(*mixed(0, 2000, n_classes))
    start = np.tile(softmax(np.arange(n_classes)), (2000, 1))

    def first_step(share, seed):
        params = PARAMS._replace(row_share=share)
        return booster_for(data, np.ones(2000), params, seed, start)[0].advance(1).values[0, 0]

    steps = [first_step(0.3, seed) for seed in range(40)]
    assert np.std(steps, axis=0).min() > 1e-3
    assert np.allclose(np.mean(steps, axis=0), first_step(EVERY_ROW, 0), atol=0.03)


def scored_as_boosted(data, weights, params, seed=0):
    """Check that the emitted forest is sound, and is what the booster grew. Return it."""
    booster, start = booster_for(data, weights, params, seed)
    parts = [booster.advance(n_trees, counted=True) for n_trees in (3, 2)]
    forest, values = as_forest(parts, booster.bins)
    forest = replace(forest, counts=subtree_sums(forest, forest.counts))
    check_forest(forest, data.schema.n_categories, len(data.classes))
    compiled = compile_forest(forest, data.schema.n_categories)
    shifts = by_class(5 * average(compiled, values, data.matrix))
    assert np.allclose(softmax(np.log(start) + shifts, axis=1), booster.probabilities, atol=1e-5)

    at_leaf = 5 * average(compiled, np.eye(forest.n_nodes), data.matrix)
    counts = at_leaf.T @ (np.eye(len(data.classes))[data.labels] * weights[:, None])
    assert np.allclose(forest.counts, subtree_sums(forest, counts))
    assert np.allclose(forest.counts[forest.roots], np.bincount(data.labels, weights))
    return forest


@given(seeds, classes, gaps)
def test_the_ordinary_scorer_gives_the_boosters_own_probabilities(seed, n_classes, share_of_gaps):
    data = training_set(*mixed(seed, 300, n_classes, share_of_gaps))
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 2], 300)
    scored_as_boosted(data, weights, BoostParams(8, 0.3, 3, 0.6, PENALTIES), seed)


@pytest.mark.parametrize(
    "values",
    [
        1 + np.arange(6) * 2.0**-52,
        1.7e12 + np.arange(6),
        np.arange(-3, 3) * 5e-324,
        [-1.7e308, -1e300, -1e-300, 1e-300, 1e300, 1.7e308],
    ],
    ids=["neighbours", "milliseconds", "denormal", "extreme"],
)
def test_thresholds_part_awkward_numbers_as_their_bins_did(values):
    places = np.arange(600) % 6
    data = training_set(pl.DataFrame({"x": np.array(values)[places]}), places % 2)
    forest = scored_as_boosted(data, np.ones(600), PARAMS._replace(n_features=1))
    assert len(set(forest.threshold[forest.kind == THRESHOLD])) == 5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_most_leaves_bins_and_categories_fit(n_classes):
    random = np.random.default_rng(0)
    columns = np.column_stack([random.normal(size=3000), np.arange(3000) % MAX_CATEGORIES])
    columns[random.random(columns.shape) < 0.1] = np.nan
    frame = pl.DataFrame(columns, schema=["x", "k"]).fill_nan(None)
    data = training_set(frame, random.integers(n_classes, size=3000), categorical=["k"])
    params = BoostParams(MAX_LEAVES, 0.3, 2, EVERY_ROW, Penalties(1.0, 0.1, 1.0, 0.0))
    forest = scored_as_boosted(data, np.ones(3000), params)
    assert forest.n_leaves == 5 * MAX_LEAVES
    assert set(forest.kind) == {LEAF, THRESHOLD, SET}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_trees_are_the_same_on_any_number_of_threads(n_classes):
    data = training_set(*mixed(0, 2000, n_classes))
    one, start = booster_for(data, np.ones(2000), BoostParams(8, 0.3, 3, 0.6, PENALTIES))
    rows = np.random.default_rng(0).integers(2000, size=100_000)
    bins = one.bins._replace(codes=one.bins.codes.take(rows, axis=1))
    grown = []
    for n_threads in (1, 3):
        given = data.labels[rows], np.ones(len(rows)), start[rows], one.params
        booster = Booster(bins, *given, np.random.default_rng(0), n_threads)
        assert len(booster.spaces) == n_threads
        grown.append([*booster.advance(4, counted=True), booster.probabilities])
    assert all(map(np.array_equal, *grown))
