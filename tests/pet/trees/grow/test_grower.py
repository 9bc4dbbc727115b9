"""The grower, against the plain reference and on extreme values."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pet
from pet.errors import LimitError
from pet.learners.bag import TWO_WAY
from pet.learners.factory import TreeFactory, TreeSpec
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.tables.training_set import training_set
from pet.trees.grow import grower
from pet.trees.pruning import split_gains
from tests.support import reference
from tests.support.small_tables import classes, gaps, seeds
from tests.support.tables import mixed


@given(seeds, classes, gaps, st.sampled_from([15, 60, 400]), st.sampled_from([1, 2, 5]))
def test_c44_grows_the_reference_tree(seed, n_classes, gap, n_rows, min_cases):
    data = training_set(*mixed(seed, n_rows, n_classes, gap))
    model = fit(data, settings_from({"method": "c4.4", "min_cases": min_cases}))
    expected = reference.C45(data, np.ones(n_rows), min_cases).grow()
    reference.assert_same_tree(model.forest, 0, expected)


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


def test_fractional_routing_stops_at_its_limit_on_memory(monkeypatch):
    # Each of 100 branches gets all 400 rows that lack the category.
    table = (
        pl.DataFrame({"a": [f"k{i % 100}" for i in range(400)] + [None] * 400}),
        np.arange(800) % 2,
    )
    assert pet.learner("c4.4").fit(*table).model_.forest.n_leaves == 100
    monkeypatch.setattr(grower, "MAX_FRACTIONAL_BYTES", 2**18)
    with pytest.raises(LimitError, match="would need over 4 GB"):
        pet.learner("c4.4").fit(*table)
