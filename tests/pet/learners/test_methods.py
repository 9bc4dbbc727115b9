"""The table of methods, and the limits that every method has."""

import numpy as np
import polars as pl
import pytest

import pet
from pet.errors import LimitError, PetError
from pet.learners.fitting import fit
from pet.learners.methods import METHODS, settings_from
from pet.tables.training_set import training_set


def test_every_methods_applied_options_give_the_same_settings_again():
    for name, method in METHODS.items():
        settings = settings_from({"method": name, "seed": 4})
        applied = settings.applied()
        fixed = {option: value for option, value in method.defaults.items() if value is not None}
        assert applied == {"method": name, "seed": 4, "calibrate": False, **fixed}
        assert settings_from(applied) == settings
        assert settings.binary_splits == (name in ("auto", "bag", "tree"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "c4.6"}, "unknown method 'c4.6'"),
        ({"method": "c4.4", "max_leaves": 4}, "no option 'max_leaves', which is for 'tree'"),
        ({"n_estimators": 10_001}, "n_estimators"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(PetError, match=message):
        settings_from(options)


def test_a_thousand_classes_are_the_limit():
    x = np.arange(2002) // 2
    model = fit(
        training_set(pl.DataFrame({"x": x[:2000]}), x[:2000]), settings_from({"method": "id3"})
    )
    assert model.predict_proba([{"x": 999}])[0].argmax() == list(model.classes).index("999")
    with pytest.raises(PetError, match="the limit is 1,000"):
        training_set(pl.DataFrame({"x": x}), x)


def test_a_column_may_have_65_534_categories():
    codes = np.arange(2 * 65_535) // 2
    frame = pl.DataFrame({"k": codes}).select(pl.format("k{}", "k").alias("k"))
    data = training_set(frame[:-2], codes[:-2] % 2, categorical=["k"])
    model = fit(data, settings_from({"method": "id3"}))
    assert model.forest.n_leaves == 65_534
    assert np.array_equal(model.bag_mean(data.matrix)[:, 1], data.labels)
    with pytest.raises(LimitError, match="the limit is 65,534"):
        training_set(frame, codes % 2, categorical=["k"])


@pytest.mark.parametrize("method", ["auto", "bag", "tree", "c4.4"])
def test_our_methods_split_midway_and_the_papers_on_the_lower_value(method):
    random = np.random.default_rng(0)
    rates = random.integers(4, 16, 3000) / 2
    table = {"rate": rates, "x": random.normal(size=3000).round(1)}
    labels = random.random(3000) < np.where(rates > 4, 0.6, 0.1)
    model = pet.learner(method).fit(table, labels).model_
    rows = [{"rate": rate, "x": 0} for rate in (4, 4.000001, 3.999999, 4.499999, 4.5)]
    at, above, below, nearly_next, following = model.predict_proba(rows)[:, 1]
    assert (below, nearly_next) == (at, following)
    assert following > at + 0.3
    assert above == (following if method == "c4.4" else at)
