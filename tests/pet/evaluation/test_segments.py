"""Segments and money, against the same sums done by hand."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import pet
from pet.evaluation.segmentation import split
from tests.support.tables import COSTS, loans


def sizes(values):
    weights = np.ones(len(values))
    found = split(pl.Series("x", values), weights)
    return {name: len(rows) for name, rows in found.parts(weights)}


def test_few_values_stay_apart_and_many_go_in_bands():
    assert list(sizes([10, 2, None, 2]).items()) == [("2", 2), ("10", 1), ("(missing)", 1)]
    assert sizes([None, None]) == {"(missing)": 2}
    bands = {f"{low} to {low + 19}": 20 for low in range(0, 100, 20)}
    assert sizes([*map(float, range(100)), np.nan]) == bands | {"(missing)": 1}
    assert sizes([0] * 80 + list(range(1, 21))) == {"0": 80, "1 to 20": 20}
    days = [date(2024, 1, 1) + timedelta(day) for day in range(50)]
    assert sizes(days)["2024-01-01 to 2024-01-10"] == 10
    assert sizes([f"shop {n}" for n in range(80)])["(others)"] == 30


def test_segments_and_money_are_the_weighted_sums(fitted):
    random = np.random.default_rng(0)
    rows = loans(2000, 9).with_columns(branch=random.choice(["a", "b"], 2000))
    weights, bad = random.uniform(0.5, 2, 2000), (rows["outcome"] == "bad").to_numpy()
    asked = {"sample_weight": weights, "by": "Branch", "class_": "bad"}
    found = pet.evaluate(fitted, rows, rows["outcome"], costs=COSTS, **asked)
    risk = fitted.model_.predict_proba(rows)[:, fitted.model_.classes.index("bad")]
    approved, inside = 5 * risk <= 1 - risk, (rows["branch"] == "a").to_numpy()
    first = found.segments[0]
    assert [first.predicted, first.observed, first.actions["approve"]] == pytest.approx(
        [np.average(x, weights=weights * inside) for x in (risk, bad, approved)]
    )
    assert first.auc == pytest.approx(roc_auc_score(bad, risk, sample_weight=weights * inside))
    paid, declining = (
        np.average(x, weights=weights) for x in (np.where(approved, 5 * bad, ~bad), ~bad)
    )
    money = found.money
    assert (money.best_action, money.is_stored) == ("decline", False)
    assert (money.cost, money.saving) == pytest.approx((paid, declining - paid))
    json.dumps(found.to_dict(), allow_nan=False)

    stored = fitted.model_.with_policy(COSTS)
    assert pet.evaluate(stored, rows, rows["outcome"], **asked).money.cost == money.cost
    free = {"approve": {"good": 0, "bad": 0}}
    assert pet.evaluate(stored, rows, rows["outcome"], costs=free).money.cost == 0
    assert pet.evaluate(fitted, rows, rows["outcome"]).money is None


@pytest.mark.parametrize(
    ("by", "message"), [("shop", "is absent"), ({"x": [1]}, "1 values"), ([1] * 50, "names of")]
)
def test_a_bad_segment_column_is_named(fitted, by, message):
    rows = loans(50, 9)
    with pytest.raises(pet.PetError, match=message):
        pet.evaluate(fitted, rows, rows["outcome"], by=by)
