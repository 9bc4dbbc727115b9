"""Derived features, against plain Python."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from pet.learners.derivation import count_cells, training_values
from pet.model.derived import HUGE, PRIOR_ROWS, Derived, derive
from pet.tables.kinds import UNSEEN
from pet.tables.training_set import training_set
from tests.support.tables import mixed


def derived(data, features, matrix=None):
    shares = data.class_weights / data.class_weights.sum()
    arrays = count_cells(data, features).arrays(data.schema, shares.tolist())
    return derive(arrays, data.matrix if matrix is None else matrix, False)


def test_parts_of_dates_agree_with_the_calendar():
    random = np.random.default_rng(0)
    offsets = random.integers(-9 * 10**12, 9 * 10**12, 2000).tolist()
    moments = [datetime(1970, 1, 1) + timedelta(milliseconds=offset) for offset in offsets]
    for year in (1600, 1900, 1968, 1970, 2000, 2024, 2100):
        for first in (datetime(year, 1, 1), datetime(year, 3, 1)):
            moments += [first, first - timedelta(milliseconds=1)]
    frame = pl.DataFrame({"at": [*moments, None], "since": [*moments[::-1], moments[0]]})
    data = training_set(frame, np.arange(len(frame)) % 2)
    parts = [Derived(part, (0,)) for part in ("weekday", "month", "day", "hour")]
    found = derived(data, [*parts, Derived("days", (0, 1))]).T
    weekdays, months = (part.as_feature(data.schema, data.classes).categories for part in parts[:2])
    assert np.isnan(found[-1]).all()
    for at, since, values in zip(moments, moments[::-1], found.tolist(), strict=False):
        weekday, month, day, hour, days = values
        assert (weekdays[int(weekday)], months[int(month)], day) == (f"{at:%a}", f"{at:%b}", at.day)
        midnight = datetime(at.year, at.month, at.day)
        assert hour == pytest.approx((at - midnight) / timedelta(hours=1), abs=1e-9)
        assert days == pytest.approx((at - since) / timedelta(days=1), abs=1e-9)


def test_differences_and_ratios_even_to_zero():
    cases = [
        (6.0, 4.0, 2, 1.5),
        (-1.0, 4.0, -5, -0.25),
        (0.0, 0.0, 0, 0),
        (3.0, 0.0, 3, HUGE),
        (3.0, -0.0, 3, HUGE),
        (-3.0, 0.0, -3, -HUGE),
        (1e300, 1e-300, 1e300, HUGE),
        (np.nan, 0.0, np.nan, np.nan),
        (0.0, np.nan, np.nan, np.nan),
    ]
    a, b, *expected = np.array(cases).T
    data = training_set(pl.DataFrame({"a": a, "b": b}), np.arange(len(a)) % 2)
    found = derived(data, [Derived("difference", (0, 1)), Derived("ratio", (0, 1))])
    assert np.array_equal(found, expected, equal_nan=True)


def rate_and_count(data, among, row, sources, of_class):
    cells = np.nan_to_num(data.matrix[list(sources)], nan=-9).T
    same = among & (cells == cells[row]).all(axis=1)
    hits, total = (data.weights[rows].sum() for rows in (same & (data.labels == of_class), same))
    base_rate = np.average(data.labels == of_class, weights=data.weights)
    return (hits + PRIOR_ROWS * base_rate) / (total + PRIOR_ROWS), total


@pytest.mark.parametrize("n_classes", [2, 4])
def test_rates_and_counts_are_those_of_the_training_rows_with_a_gap_as_a_category(n_classes):
    weights = np.random.default_rng(0).uniform(0.5, 2, 150)
    data = training_set(*mixed(0, 150, n_classes), weights, categorical=["a"])
    combined, last = [(2,), (2, 3), (0, 2, 3)], n_classes - 1
    features = [Derived(kind, each, last) for each in combined for kind in ("rate", "count")]
    fold = np.arange(150) % 5
    new, trained = derived(data, features), np.array(list(training_values(data, features, fold)))
    for row in range(150):
        everyone, other_folds, others = (
            np.array([rate_and_count(data, among, row, each, last) for each in combined])
            for among in (fold >= 0, fold != fold[row], np.arange(150) != row)
        )
        assert np.allclose(new[:, row], everyone.ravel())
        assert np.allclose(trained[::2, row], other_folds[:, 0])
        assert np.allclose(trained[1::2, row], others[:, 1])


def test_an_unseen_cell_has_the_base_rate_and_an_unexpected_gap_is_missing():
    frame = pl.DataFrame({"shop": ["a", "a", "b", "b"], "till": ["x", None, "y", "y"]})
    data = training_set(frame, [1, 0, 0, 0])
    rows = np.array([[0, 0], [0, 1], [UNSEEN, 0], [0, UNSEEN], [0, np.nan], [np.nan, 0]])
    features = [Derived("rate", (0, 1), 1), Derived("count", (0, 1))]
    rate, count = derived(data, features, rows.T.copy())
    one, none = ((hits + PRIOR_ROWS / 4) / (1 + PRIOR_ROWS) for hits in (1, 0))
    assert np.allclose(rate, [one, 0.25, 0.25, 0.25, none, np.nan], equal_nan=True)
    assert np.array_equal(count, [1, 0, 0, 0, 1, np.nan], equal_nan=True)


def test_a_divisor_that_was_never_negative_cannot_turn_a_ratios_sign():
    data = training_set(pl.DataFrame({"a": [1.0, -2.0], "b": [0.0, 4.0]}), [0, 1])
    ratios = [Derived("ratio", (0, 1)), Derived("ratio", (1, 0))]
    assert derived(data, ratios, np.array([[-2.0], [-1.0]])).tolist() == [[-HUGE], [0.5]]
