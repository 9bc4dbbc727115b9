"""Options and segments find columns and categories however they are spelled."""

import numpy as np
import polars as pl
import pytest

import pet
from tests.support.tables import loans

ROWS = loans(300, 5)


def costs(column):
    return {"approve": {"good": 0, "bad": {"column": column}}, "review": {"good": 900, "bad": 900}}


def test_a_feature_may_be_named_in_another_case(fitted):
    model = fitted.model_
    assert (
        model.decide(ROWS, costs("Amount")).actions == model.decide(ROWS, costs("amount")).actions
    )
    loud = model.rank(ROWS, "bad", value="AMOUNT", group="Region", id="Age", top=2)
    plain = model.rank(ROWS, "bad", value="amount", group="region", id="age", top=2)
    assert loud.records() == plain.records()


def test_a_stored_capacity_of_nothing_is_refused(fitted):
    with pytest.raises(pet.PetError, match="leave 'review' out"):
        fitted.model_.with_policy(costs("amount"), {"review": 0}, ROWS)


@pytest.mark.parametrize("odd", [np.inf, "inf", "unknown"])
def test_segments_merge_spellings_and_set_odd_cells_apart(fitted, odd):
    ratios = [odd, *(str(n) if isinstance(odd, str) else float(n) for n in range(299))]
    by = {"sex": ["f", "F", "m", " M"] * 75, "ratio": pl.Series(ratios)}
    found = pet.evaluate(fitted, ROWS, ROWS["outcome"], by=by).segments
    assert [each.rows for each in found if each.column == "sex"] == [150, 150]
    assert [each.rows for each in found if each.column == "ratio"] == [60, 60, 59, 60, 60, 1]
