"""Every fast path against the plain reference."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pet
from pet.learners.auto import TWO_WAY
from pet.learners.factory import TreeFactory, TreeSpec
from pet.learners.fitting import fit
from pet.learners.methods import METHODS, settings_from
from pet.tables.columns import UNSEEN
from pet.tables.training_set import training_set
from pet.trees.predict.averaging import average
from pet.trees.predict.bitvector_kernels import run_program
from pet.trees.predict.traversal import shared_rows
from pet.trees.pruning import split_gains
from tests.support import reference
from tests.support.tables import mixed

seeds, classes = st.integers(0, 10**6), st.integers(2, 4)
gaps = st.sampled_from([0, 0.05, 0.3])


@given(seeds, classes, gaps, st.sampled_from([15, 60, 400]), st.sampled_from([1, 2, 5]))
def test_c44_grows_the_reference_tree(seed, n_classes, gap, n_rows, min_cases):
    data = training_set(*mixed(seed, n_rows, n_classes, gap))
    model = fit(data, settings_from({"method": "c4.4", "min_cases": min_cases}))
    expected = reference.C45(data, np.ones(n_rows), min_cases).grow()
    reference.assert_same_tree(model.forest, 0, expected)


@settings(max_examples=30)
@given(seeds, classes, gaps)
def test_c45_prunes_like_the_reference(seed, n_classes, gap):
    data = training_set(*mixed(seed, 150, n_classes, gap))
    plain = reference.C45(data, np.ones(len(data)))
    forest = fit(data, settings_from({"method": "c4.5"})).forest
    reference.assert_same_tree(forest, 0, plain.prune(plain.collapse(plain.grow())))


@settings(max_examples=8)
@given(seeds, classes, gaps)
def test_bootstrap_weights_grow_the_reference_trees(seed, n_classes, gap):
    data = training_set(*mixed(seed, 500, n_classes, gap))
    forest = fit(data, settings_from({"method": "c4.4-b", "n_estimators": 2, "seed": seed})).forest
    for number, root in enumerate(forest.roots):
        draws = TreeFactory(data, seed).draws(number, "bootstrap").astype(float)
        reference.assert_same_tree(forest, root, reference.C45(data, draws).grow())


@given(seeds, classes, gaps, st.sampled_from("abe"))
def test_a_two_way_cut_is_the_best_there_is(seed, n_classes, gap, column):
    frame, labels = mixed(seed, 400, n_classes, gap)
    data = training_set(frame.select(column), labels)
    growth = TWO_WAY._replace(cut_penalty=0.0, gain_ratio=False, max_depth=1)
    gain = split_gains(TreeFactory(data, 0).grow((0, TreeSpec(growth))))[0] / np.log(2)
    assert gain == pytest.approx(
        reference.best_two_way_gain(data.matrix[0], labels, False), abs=2e-3
    )


@given(seeds)
def test_a_set_of_categories_is_close_to_the_best(seed):
    frame, labels = mixed(seed, 1500)
    data = training_set(frame.select("d"), labels)
    gain = split_gains(
        TreeFactory(data, 0).grow((0, TreeSpec(TWO_WAY._replace(cut_penalty=0.0, max_depth=1))))
    )[0]
    best = reference.best_two_way_gain(data.matrix[0], labels, True)
    assert 0.95 * best - 0.1 <= gain / np.log(2) <= best + 1e-6


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_classes", "gap"), [(2, 0.1), (5, 0.1), (2, 0)])
def test_scoring_agrees_with_the_reference(method, n_classes, gap):
    size = {"n_estimators": 21} if "n_estimators" in METHODS[method].defaults else {}
    data = training_set(*mixed(3, 500, n_classes, gap))
    model = fit(data, settings_from({"method": method, "calibrate": True, **size}))
    matrix = training_set(*mixed(4, 100, n_classes, gaps=0.25)).matrix
    matrix = np.column_stack([matrix, data.matrix[:, :20], np.full(5, np.nan)])
    matrix[2, ::3] = matrix[3, ::4] = UNSEEN
    expected = [reference.uncalibrated(model, row) for row in matrix.T]
    raw = model.uncalibrated(matrix)
    assert np.allclose(raw, expected, rtol=0, atol=1e-12)
    final = [reference.calibrated(model, row) for row in expected]
    assert np.allclose(model.calibrated(raw), final, rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", ["auto", "c4.4-b"])
def test_a_row_does_not_depend_on_its_batch(method):
    model = pet.learner(method, n_estimators=25).fit(*mixed(1, 600, 3)).model_
    frame = mixed(2, 9000)[0]
    together = model.predict_proba(frame)
    for start, size in ((0, 1), (5, 3), (100, 9), (200, 37), (4000, 700), (8999, 1)):
        part = frame[start : start + size]
        assert np.array_equal(model.predict_proba(part), together[start : start + size])
        assert np.array_equal(model.predict_proba(part.to_dicts()), together[start : start + size])


@pytest.mark.parametrize("method", ["auto", "c4.4-b", "c4.5-b", "multi-id3"])
def test_one_seed_gives_one_model_on_any_number_of_threads(method):
    def checksum(**options):
        return pet.learner(method, n_estimators=12, **options).fit(*mixed(0, 400)).model_.checksum

    assert checksum(n_jobs=1) == checksum(n_jobs=3)
    assert (checksum(random_state=1) == checksum()) == (method == "multi-id3")


def test_a_tree_depends_only_on_the_seed_and_its_number():
    few, many = (pet.learner("c4.4-b", n_estimators=n).fit(*mixed(0)).model_.forest for n in (3, 9))
    assert np.array_equal(few.counts, many.counts[: few.n_nodes])


def test_a_tree_can_be_deeper_than_python_recurses():
    x = np.arange(3000.0)
    fitted = pet.learner("id3").fit(x[:, None], x % 2)
    assert np.array_equal(fitted.predict(x[:, None]), x % 2)
    assert fitted.model_.leaves(x[-1:, None], rules=True).records()[0]["leaves"][0]["rule"]


@pytest.mark.parametrize("method", ["auto", "c4.4"])
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_rescaling_a_column_changes_nothing(method, scale):
    frame, labels = mixed(5, 300)
    scaled = frame.with_columns(pl.col("a", "b", "e") * scale)
    plain, other = (pet.learner(method).fit(f, labels).predict_proba(f) for f in (frame, scaled))
    assert np.allclose(plain, other)


def test_neighbouring_floats_and_epoch_milliseconds_are_split():
    for low, high in ((1.0, np.nextafter(1.0, 2)), (1.7e12, 1.7e12 + 1)):
        x = np.repeat([low, high], 10)[:, None]
        fitted = pet.learner("c4.4").fit(x, [0] * 10 + [1] * 10)
        assert fitted.predict(x[[0, -1]]).tolist() == [0, 1]


@pytest.mark.parametrize("n_rows", [1, 700, 1024, 1025, 3000, 9500])
@settings(max_examples=6)
@given(seeds, classes, gaps, st.sampled_from(["auto", "c4.4-b", "multi-id3"]))
def test_sifting_equals_walking_to_the_last_bit(n_rows, seed, n_classes, gap, method):
    frame, labels = mixed(seed, 700, n_classes, gap)
    frame = frame.with_columns(wide=(pl.col("b") * 12).round().cast(str))
    data = training_set(frame, labels)
    model = fit(data, settings_from({"method": method, "n_estimators": 4, "calibrate": False}))
    random = np.random.default_rng(seed)
    matrix = np.array([random.choice(values, n_rows) for values in data.matrix])
    matrix = matrix.compress(~shared_rows(model.compiled, matrix), axis=1)
    arrays = model.compiled, model.probabilities, matrix
    assert np.array_equal(run_program(model.program, *arrays), average(*arrays))


def test_a_tree_of_one_leaf_scores_a_batch():
    fitted = pet.learner("c4.5").fit(np.zeros((10, 1)), [0] * 7 + [1] * 3)
    assert np.array_equal(fitted.predict_proba(np.zeros((100, 1))), [[0.7, 0.3]] * 100)
