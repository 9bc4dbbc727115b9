"""Monotone constraints hold for the final probability, whatever else is in the row."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import pet
from pet.trees.monotone import level_leaves

SIGNS = {"debt": 1, "income": -1, "opened": 1}


def applicants(seed, n_rows):
    """Risk that goes against the constraints in places, with gaps, a ratio and a wide category."""
    random = np.random.default_rng(seed)
    income, age = random.lognormal(10, 0.6, n_rows), random.uniform(18, 80, n_rows)
    debt, days = income * random.lognormal(-1, 0.6, n_rows), random.integers(700, size=n_rows)
    shop, cards = random.integers(80, size=n_rows), random.poisson(3, n_rows) + 1
    score = 1.5 * np.log(debt / income) + np.sin(income / 4000) + np.sin(days / 40) + shop % 3 - 1
    score += 1.5 * (age / cards < 12) + np.where(age < 30, -1, 1) * np.log(debt / 8000) / 2
    labels = np.where(random.random(n_rows) < 1 / (1 + np.exp(-score)), "bad", "good")
    table = {
        "debt": np.where(random.random(n_rows) < 0.1, np.nan, debt),
        "income": income,
        "opened": np.datetime64("2022-01-01") + days,
        "age": age,
        "cards": np.where(random.random(n_rows) < 0.05, np.nan, cards),
        "shop": shop.astype(str),
        "region": random.choice(list("abcd"), n_rows),
    }
    return pl.DataFrame(table), labels


@cache
def constrained(method, calibrate=True):
    signs = {name: -sign for name, sign in SIGNS.items()}  # `classes_[1]` is "good"
    size = {"n_estimators": 24} if method != "tree" else {}
    learner = pet.learner(method, monotonic_cst=signs, calibrate=calibrate, **size)
    return learner.fit(*applicants(0, 3000)).model_


def untidy_rows(seed):
    """Rows in which any value may be missing or unseen."""
    rows, random = applicants(seed, 60)[0], np.random.default_rng(seed)
    rows = rows.with_columns(rows["shop"].scatter(np.arange(0, 60, 5), "new"))
    blanked = (np.flatnonzero(random.random(60) < np.linspace(0, 0.8, 60)) for _ in rows.columns)
    return pl.DataFrame(
        [column.scatter(at, None) for column, at in zip(rows, blanked, strict=True)]
    )


def largest_fall(model, name, priors=None):
    values = applicants(1, 40)[0].fill_nan(0)[name].sort()
    rows = untidy_rows(2).drop(name).join(values.to_frame(), how="cross", maintain_order="left")
    risks = model.predict_proba(rows, priors=priors)[:, 0].reshape(60, -1)
    assert len(np.unique(risks[:, 0])) > 5 and (np.ptp(risks, axis=1).any() or name == "opened")
    return -(SIGNS[name] * np.diff(risks, axis=1)).min()


@pytest.mark.parametrize("name", SIGNS)
@pytest.mark.parametrize(
    ("method", "calibrate"), [("auto", True), ("auto", False), ("bag", True), ("tree", True)]
)
def test_no_row_breaks_a_constraint(method, calibrate, name):
    model = constrained(method, calibrate)
    assert (model.correction is not None) == (method == "auto")
    assert largest_fall(model, name) < 1e-14
    assert largest_fall(model, name, {"bad": 0.02, "good": 0.98}) < 1e-14


def test_a_free_model_does_break_them():
    model = pet.learner(n_estimators=24).fit(*applicants(0, 3000)).model_
    assert all(largest_fall(model, name) > 0.01 for name in SIGNS)


def test_constraints_are_stored(tmp_path):
    constrained("auto").save(tmp_path)
    model = pet.load(tmp_path)
    assert model.constraints.signs("bad") == SIGNS
    assert largest_fall(model, "income") < 1e-14


def test_signs_are_for_the_second_of_the_callers_own_classes():
    x = np.linspace(0, 1, 200)[:, None]
    for labels in (np.where(x > 0.5, 10, 9), np.where(x > 0.5, "a", "B"), x > 0.5):
        fitted = pet.learner("tree", monotonic_cst=[1]).fit(x, labels[:, 0])
        assert fitted.predict_proba(x)[-1, 1] > 0.9 > 0.1 > fitted.predict_proba(x)[0, 1]


def test_levelling_is_the_nearest_monotone_fit():
    from sklearn.isotonic import isotonic_regression

    random = np.random.default_rng(0)
    first_child = np.append(np.arange(1, 15, 2), np.zeros(8, np.int64))  # a full tree of depth 3
    for _ in range(20):
        weights, values = random.uniform(1, 5, 15), random.random(15)
        wanted = isotonic_regression(values[7:], sample_weight=weights[7:])
        level_leaves(first_child, np.sign(first_child), weights, values)
        assert values[7:] == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    ("method", "signs", "message"),
    [
        ("auto", {"salary": 1}, "salary"),
        ("auto", {"region": 1}, "'region' holds categories"),
        ("auto", {"age": 2}, "use 1, -1 or 0"),
        ("auto", [1, 0], "a sign for each of the 7 columns"),
        ("c4.4", {"age": 1}, "takes no constraints"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(method, signs, message):
    with pytest.raises(pet.PetError, match=message):
        pet.learner(method, monotonic_cst=signs).fit(*applicants(0, 100))


def test_constraints_need_two_classes():
    with pytest.raises(pet.PetError, match="need two classes"):
        pet.learner(monotonic_cst={"age": 1}).fit(applicants(0, 99)[0], list("abc") * 33)
