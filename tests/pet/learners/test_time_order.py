"""Rows in time order: how they are recognised, and that the latest judge a correction."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import pet
from pet.learners import time_order
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.tables.training_set import training_set

N_ROWS = 2000
ORDER = np.arange(N_ROWS)


def table(rate=0.3, groups=None, **columns):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": random.normal(size=N_ROWS), **columns})
    return training_set(frame, random.random(N_ROWS) < rate, groups=groups)


def days(numbers):
    return pl.Series(numbers, dtype=pl.Int32).cast(pl.Date)


def split_in_time(data, risk=None):
    risk = np.full(N_ROWS, data.labels.mean()) if risk is None else risk
    return time_order.split_in_time(data, np.column_stack([1 - risk, risk]))


def latest(data):
    early, late = split_in_time(data)
    assert not np.isin(late, early).any()
    return late.tolist()


def test_a_date_that_follows_the_rows_either_way_says_which_are_the_latest():
    assert latest(table(day=days(ORDER // 10))) == list(range(1500, 2000))
    assert latest(table(day=days(-ORDER // 10))) == list(range(500))


def test_drifting_classes_are_taken_for_time():
    assert latest(table(np.linspace(0.1, 0.5, N_ROWS))) == list(range(1500, 2000))


def test_given_times_come_before_the_order_of_the_rows():
    times = np.random.default_rng(1).permutation(N_ROWS).astype(float)
    data = replace(table(day=days(ORDER)), times=times)
    assert latest(data) == np.flatnonzero(times >= 1500).tolist()


def test_the_latest_rows_leave_out_groups_that_have_earlier_rows():
    groups = np.where(ORDER >= 1900, ORDER - 1900, ORDER)
    assert latest(table(groups=groups, day=days(ORDER))) == list(range(1500, 1900))


def test_other_orders_are_not_taken_for_time():
    shuffled = np.random.default_rng(1).permutation(N_ROWS)
    shops = np.array(list("abcd"))[ORDER // 500]
    assert split_in_time(table()) is None
    assert split_in_time(table(day=days(shuffled))) is None
    assert split_in_time(table(ORDER > 1700)) is None
    assert split_in_time(table(np.repeat([0.1, 0.5, 0.2, 0.6], 500), shop=shops)) is None
    assert split_in_time(replace(table(), times=np.zeros(N_ROWS))) is None


def test_rows_sorted_by_an_old_score_are_not_in_time_order_unless_the_rate_drifts_beyond_it():
    risk = np.sort(np.random.default_rng(1).beta(1, 3, N_ROWS))
    assert split_in_time(table(risk), risk) is None
    assert split_in_time(table(risk + 0.2 * (ORDER // 250 % 2)), risk + 0.1) is not None


def test_a_table_sorted_by_an_old_score_keeps_its_correction():
    random = np.random.default_rng(0)
    a, steady, noise = random.normal(size=(3, 4000))
    frame = pl.DataFrame({"a": a, "b": a + 0.1 * noise, "steady": steady})
    labels = random.random(4000) < expit(2 * steady + 1.5 * noise)
    order = np.argsort(steady)
    assert pet.learner(n_estimators=40).fit(frame[order], labels[order]).model_.correction


@pytest.mark.parametrize("reverses", [False, True])
def test_a_correction_is_trusted_only_if_it_holds_on_the_latest_rows(reverses):
    random, order = np.random.default_rng(0), np.arange(6000)
    a, steady = random.normal(size=(2, 6000))
    b = a + 0.1 * random.normal(size=6000)
    sign = np.where(reverses & (order >= 3000), -1, 1)
    labels = random.random(6000) < expit(1.5 * steady + 15 * sign * (a - b))
    frame = pl.DataFrame({"day": days(order // 40), "a": a, "b": b, "steady": steady})
    auto, bag = (
        pet.learner(method, n_estimators=40).fit(frame[:4000], labels[:4000]).model_
        for method in ("auto", "bag")
    )
    loss, bags = (log_loss(labels[4000:], m.predict_proba(frame[4000:])) for m in (auto, bag))
    assert (auto.correction is None) == reverses
    assert loss < (1.005 if reverses else 0.95) * bags


@pytest.mark.parametrize("is_corrected", [False, True])
def test_the_class_rate_of_the_latest_rows_is_not_built_into_the_model(is_corrected):
    random = np.random.default_rng(0)
    order = np.arange(4000)
    a, steady, noise = random.normal(size=(3, 4000))
    score = 1.5 * steady + np.where(order < 3000, -1.5, 0.5) + (1.5 * noise if is_corrected else 0)
    labels = random.random(4000) < expit(score)
    frame = pl.DataFrame({"a": a, "b": a + 0.1 * noise, "steady": steady})
    data = replace(training_set(frame, labels), times=order.astype(float))
    model = fit(data, settings_from({"n_estimators": 24}))
    assert bool(model.correction and model.correction.n_trees) == is_corrected
    assert model.predict_proba(frame)[:, 1].mean() == pytest.approx(labels.mean(), abs=0.03)
