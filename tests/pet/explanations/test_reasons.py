"""Reasons against Shapley values found by their definition."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import pet
from pet.errors import WorkLimitError
from pet.explanations import shapley
from pet.explanations.contributions import shapley_values, source_shares
from pet.explanations.reasons import find_reasons
from pet.model.constraints import Constraints
from pet.model.derived import Derived
from pet.trees.predict.averaging import Budget
from tests.support.shapley import agreement, encoded, over_background, over_branches, scored

NAMES = ["debt", "income", "late", "shop", "noise", "idle"]


def loans(n_rows, seed, n_classes=2):
    random = np.random.default_rng(seed)
    debt, income = np.exp(random.normal(0, 0.5, (2, n_rows)))
    late, shop = random.poisson(0.5, n_rows), random.integers(0, 5, n_rows)
    score = 2 * np.log(debt / income) + late + 0.4 * shop + random.logistic(size=n_rows)
    shops = np.array(list("abcde"))[shop]
    columns = debt, income, late, shops, random.normal(size=n_rows), np.ones(n_rows)
    labels = np.digitize(score, [4] if n_classes == 2 else [0, 2, 4])
    return pl.DataFrame(dict(zip(NAMES, columns, strict=True))), labels


@cache
def fitted(method, n_classes=2):
    model = pet.learner(method).fit(*loans(6000, 0, n_classes)).model_
    return model, encoded(model, loans(100, 1)[0])


def reasons_of(model, matrix, place=1, budget=None, direction=None):
    return find_reasons(model, scored(model, matrix), place, len(matrix), budget, direction)


def by_feature(reasons):
    return np.take_along_axis(reasons.contributions, reasons.features.argsort(axis=1), axis=1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("method", ["auto", "bag", "tree", "c4.4"])
def test_the_top_reason_is_that_of_the_shapley_values(method, n_classes):
    model, matrix = fitted(method, n_classes)
    assert (model.correction is not None) == (method == "auto")
    place = n_classes - 1
    exact = over_branches(model, matrix, place)
    found = shapley_values(model, matrix, model.estimate(matrix)[0], place, Budget())
    assert np.abs(found - exact).mean() < 0.1 * np.abs(exact).mean()
    if method != "auto":  # whose reasons are then stretched, to start from the base rate
        assert agreement(model, matrix, place, exact) >= 0.9


def test_a_corrected_model_starts_from_the_base_rate_and_nears_the_interventional_values():
    model, matrix = fitted("auto")
    reasons = reasons_of(model, matrix)
    assert reasons.base_rate == pytest.approx(loans(6000, 0)[1].mean(), abs=1e-5)
    assert np.median(reasons.remainder) == 0
    assert np.abs(reasons.remainder).mean() < 0.01
    exact = over_background(model, matrix, 1, encoded(model, loans(100, 2)[0]))
    assert agreement(model, matrix, 1, exact) >= 0.8
    sizes = np.abs(by_feature(reasons)).mean(axis=0)
    assert sizes[NAMES.index("idle")] == 0
    assert sizes[NAMES.index("noise")] < sizes[0] / 10


@pytest.mark.parametrize("method", ["c4.4", "c4.5", "c4.4-b"])
def test_a_whole_walk_is_exact_with_multiway_splits_and_gaps(method, monkeypatch):
    monkeypatch.setattr(shapley, "TOLERANCE", 0.0)
    frame, labels = loans(600, 0, 4)
    frame = frame.with_columns(
        frame[name].scatter(range(at, 600, 7), None) for at, name in enumerate(("debt", "shop"))
    )
    model = pet.learner(method).fit(frame, labels).model_
    matrix = encoded(model, frame[:30])
    found = by_feature(reasons_of(model, matrix))
    assert found == pytest.approx(over_branches(model, matrix, 1), abs=1e-6)


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_a_direction_lists_its_own_side_and_keeps_the_sum(direction, sign):
    model, matrix = fitted("auto")
    both, one = reasons_of(model, matrix), reasons_of(model, matrix, direction=direction)
    assert np.array_equal(sign * by_feature(one), np.maximum(sign * by_feature(both), 0))
    assert (np.diff(sign * one.contributions) <= 0).all()
    total = one.base_rate + one.contributions.sum(axis=1) + one.remainder
    assert total == pytest.approx(one.uncalibrated, abs=1e-12)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_reasons_do_not_depend_on_the_batch(n_classes):
    model, matrix = fitted("auto", n_classes)
    alone = [reasons_of(model, matrix[:, [row]]).contributions[0] for row in range(20)]
    assert np.array_equal(reasons_of(model, matrix).contributions[:20], alone)


def test_the_budget_bounds_the_work():
    with pytest.raises(WorkLimitError):
        reasons_of(*fitted("bag"), budget=Budget(10_000))


def test_a_good_income_is_not_blamed_for_a_high_ratio():
    matrix = np.array([[6.0, 1.0, 2.0, 3.0, 0.0], [1.5, 0.2, 0.5, np.nan, 0.9]])
    shares = source_shares(Derived("ratio", (0, 1)), fitted("auto")[0].schema, matrix)
    assert shares[:, 0] == pytest.approx([1, 0, 0.5, 0, 1], abs=0.03)


@pytest.mark.parametrize(("place", "direction"), [(1, "up"), (0, "down")])
def test_the_best_value_of_a_constrained_feature_is_never_adverse(place, direction):
    model, matrix = fitted("bag")
    matrix, noise = matrix.copy(), NAMES.index("noise")
    matrix[noise] = model.schema.features[noise].distribution.high
    held = replace(model, constraints=Constraints("1", decreasing=("noise",)))
    assert by_feature(reasons_of(model, matrix, place, direction=direction))[:, noise].any()
    assert not by_feature(reasons_of(held, matrix, place, direction=direction))[:, noise].any()


@pytest.mark.parametrize("method", ["auto", "bag", "c4.4"])
def test_the_adjustment_leads_to_the_answer_that_was_given(method):
    rows = loans(20, 1)[0].with_columns(pl.col("debt").shift())
    asked = {"priors": {"0": 0.99, "1": 0.01}, "reasons": {"class": "1", "top": 2}}
    results = fitted(method)[0].rank(rows, "0", **asked)
    for record in results.records():
        reasons = record["reasons"]
        terms = [reasons[name] for name in ("base_rate", "remainder", "adjustment")]
        terms += [each["contribution"] for each in reasons["features"]]
        assert sum(terms) == pytest.approx(record["probabilities"]["1"], abs=1e-12)
    table = results.to_frame()
    total = table.select("base_rate", "^contribution_.$", "remainder", "adjustment")
    assert total.sum_horizontal().to_numpy() == pytest.approx(table["p_1"].to_numpy(), abs=1e-12)
    assert table["adjustment"].min() < -0.1
    assert "words_1" not in table.columns
