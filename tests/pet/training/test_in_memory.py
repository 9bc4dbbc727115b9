"""Python reads a table as the command does, and says what it did in its own words."""

import logging
import warnings

import numpy as np
import pandas as pd
import pytest

import pet
from pet.sources.read_options import ReadOptions
from pet.training.reading import read_for_training
from pet.training.table import Roles

N = 200
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=N)
Y = np.where(X + RANDOM.normal(size=N) > 0, "bad", "good")


def fitted(rows, labels=Y, method="c4.4", groups=None, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        classifier = pet.learner(method, **options).fit(rows, labels, groups=groups)
    assert all(each.category is pet.PetWarning and each.filename == __file__ for each in caught)
    return classifier, [str(each.message) for each in caught]


def test_each_remark_comes_once_and_its_advice_works(caplog):
    rows = {"id": range(N), "x": X, "later": Y, "home": ["own", "?"] * 100}
    with caplog.at_level(logging.INFO, "pet"):
        classifier, [left_out, leak] = fitted(rows)
    assert classifier.model_.schema.names == ["x", "later", "home"]
    assert left_out.endswith("numeric='id' would keep it.")
    assert leak.endswith("give drop='later'.")
    assert caplog.messages == ["In 'home', read '?' as missing."]
    classifier, said = fitted(rows, numeric="id", drop="later")
    assert (classifier.model_.schema.names, said) == (["id", "x", "home"], [])


@pytest.mark.parametrize(
    ("cells", "advice", "options", "kind"),
    [
        (["01/02/2024", "03/04/2024"] * 100, "date_order", {"date_order": "dmy"}, "date"),
        (["ask", *X[1:].astype(str)], "missing='ask'", {"missing": "ask"}, "numeric"),
    ],
)
def test_a_refusal_names_an_option_of_pythons(cells, advice, options, kind):
    with pytest.raises(pet.RowError, match=advice) as caught:
        fitted({"x": cells})
    assert "--" not in str(caught.value)
    assert fitted({"x": cells}, **options)[0].model_.schema.kinds == {"x": kind}


def test_a_pandas_category_stays_categorical():
    rows = pd.DataFrame(
        {"rate": np.arange(N) % 15 + 0.5, "day": ["2024-01-02", "2024-01-03"] * 100}
    )
    assert set(fitted(rows.astype("category"))[0].model_.schema.kinds.values()) == {"categorical"}


def test_an_array_with_a_column_left_out_predicts_by_position():
    rows = np.column_stack([np.arange(N), X])
    classifier, _ = fitted(rows)
    assert (classifier.model_.schema.names, classifier.n_features_in_) == (["x1"], 2)
    expected = fitted(X[:, None])[0].predict_proba(X[:, None])
    assert np.array_equal(classifier.predict_proba(rows), expected)
    assert np.array_equal(classifier.model_.predict_proba(rows[:1]), expected[:1])


def test_labels_are_tidied_and_predictions_are_the_callers_own():
    labels = pd.Series(["BAD", None, *Y[2:]], name="outcome")
    classifier, [merged, unlabelled] = fitted({"x": X}, labels)
    assert "categorical='outcome' keeps them apart" in merged
    assert unlabelled == "Left out 1 unlabelled row."
    assert classifier.classes_.tolist() == ["bad", "good"]
    assert len(fitted({"x": X}, labels, categorical="outcome")[0].classes_) == 3
    assert fitted({"x": X}, Y == "bad")[0].predict({"x": [3.0]}).tolist() == [True]


def test_spellings_stay_apart_if_they_are_declared_or_an_earlier_model_had_them_so():
    rows = {"grade": np.where(X > 0.3, "AA", "Aa"), "y": Y}
    merged, [said] = fitted(rows, drop="y")
    assert merged.model_.schema.features[0].categories == ("Aa",)
    assert "read 'AA' as 'Aa'" in said
    apart = fitted(rows, drop="y", categorical="grade")[0]
    for earlier, count in ((merged, 1), (apart, 2)):
        schema = earlier.model_.schema
        table = read_for_training(rows, Roles("y", kinds=schema.kinds, like=schema), ReadOptions())
        assert table.features["grade"].n_unique() == count


def test_groups_may_name_a_column():
    rows = {"x": X, "customer": np.arange(N) // 4}
    named, _ = fitted(rows, method="bag", n_estimators=5, groups="customer")
    given, _ = fitted({"x": X}, method="bag", n_estimators=5, groups=rows["customer"])
    assert named.model_.checksum == given.model_.checksum


def test_the_constrained_class_can_be_named():
    options = {"method": "bag", "n_estimators": 10, "monotonic_cst": {"debt": 1}}
    classifier, said = fitted({"debt": X}, monotonic_class="bad", **options)
    bad = classifier.predict_proba({"debt": np.linspace(-2, 2, 50)})[:, 0]
    assert (np.diff(bad) >= 0).all()
    assert bad[-1] - bad[0] > 0.5
    assert not said
    assert "constrains 'good'" in fitted({"debt": -X}, **options)[1][0]


def test_what_weights_are_reaches_the_settings():
    classifier = pet.learner("c4.4", weights_are="counts").fit({"x": X}, Y, np.full(N, 2))
    assert classifier.settings_.weights_are == "counts"


def test_ranked_tests_read_the_same_table():
    with pytest.warns(pet.PetWarning, match="Left out 'name'"):
        ranked = pet.ranked_tests({"name": [f"N{row}" for row in range(N)], "x": X}, Y)
    assert ranked["feature"].to_list() == ["x"]
