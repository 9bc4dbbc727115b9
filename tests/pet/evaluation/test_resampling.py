"""Intervals by case, and among copies."""

import numpy as np
import polars as pl
import pytest

from pet.evaluation.assessment import assess
from pet.evaluation.resampling import SampleDesign
from tests.support.stores import champion
from tests.support.tables import loans


@pytest.mark.parametrize("n_rows", [50, 6000])
def test_counts_have_the_standard_error_of_their_cases(n_rows):
    random = np.random.default_rng(0)
    cases, values = random.integers(40, size=n_rows), random.normal(size=n_rows)
    error = np.repeat(values, cases).std() / np.sqrt(cases.sum())
    assert SampleDesign(cases, are_counts=True).resampled(values).std() == pytest.approx(
        error, rel=0.07
    )


def test_copies_of_test_rows_do_not_narrow_the_interval():
    def interval(table):
        return assess(champion().model_, "test", table, table["outcome"]).log_loss_interval()

    fresh = loans(200, 5)
    assert interval(pl.concat([fresh] * 9)) == pytest.approx(interval(fresh), abs=0.01)


def test_an_interval_is_at_ninety_percent():
    values = np.random.default_rng(0).normal(size=400)
    low, high = SampleDesign(np.ones(400), np.arange(400)).interval(values)
    assert high - low == pytest.approx(2 * 1.645 * values.std() / 20, rel=0.06)
