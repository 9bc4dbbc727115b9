"""Warnings of constraints that the rows contradict."""

import warnings

import numpy as np
import pytest

import pet


def fit(months, risk, sign):
    labels = np.where(np.random.default_rng(1).random(len(risk)) < risk, "bad", "good")
    options = {"monotonic_cst": {"months": sign}, "monotonic_class": "bad", "n_estimators": 5}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pet.learner("bag", **options).fit({"months": months}, labels)
    return [str(each.message) for each in caught]


MONTHS = np.random.default_rng(0).integers(0, 60, 4000)
RISK = 0.6 - MONTHS / 120


def test_a_special_code_is_named():
    is_coded = np.arange(4000) % 3 == 0
    [warning] = fit(np.where(is_coded, -7, MONTHS), np.where(is_coded, 0.05, RISK), -1)
    assert "Where it is -7, the rate is 5.6%" in warning


def test_the_wrong_direction_costs_all_that_the_feature_tells():
    [warning] = fit(MONTHS, RISK, 1)
    assert "'bad' rises with it, which costs about 7%" in warning


@pytest.mark.parametrize("risk", [RISK, np.full(4000, 0.3)])
def test_a_true_or_idle_constraint_is_not_faulted(risk):
    assert fit(MONTHS, risk, -1) == []
