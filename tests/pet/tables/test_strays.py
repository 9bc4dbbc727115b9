"""A few odd cells do not change what the others mean."""

import numpy as np
import polars as pl
import pytest

import pet
from pet.sources.table_writers import guarded
from pet.tables.inference import infer_kind, one_spelling

AGES = [str(18 + row % 70) for row in range(300)]


@pytest.mark.parametrize("stray", ["07", "1234567890123456789"])
def test_one_code_among_numbers_is_named(stray):
    with pytest.raises(pet.RowError, match=f"'{stray}' looks like a code") as caught:
        infer_kind(pl.Series("age", [*AGES[:5], stray, *AGES[5:]]), is_typed=False)
    assert caught.value.row == 5


@pytest.mark.parametrize(
    "codes",
    [
        ["01234", *(str(10_000 + 97 * row) for row in range(300))],
        [f"{row % 95 + 1:02}" for row in range(300)],
        ["1" * 17, *(str(10**14 + row) for row in range(300))],
        ["01", *"123" * 100],
    ],
)
def test_codes_stay_categories(codes):
    assert infer_kind(pl.Series("code", codes), is_typed=False) == "categorical"


@pytest.mark.parametrize(
    ("usual", "strays"), [(["True", "False"], ["1", "0"]), (["1", "0"], ["TRUE", "false"])]
)
def test_a_flag_written_in_two_ways_has_two_values(usual, strays):
    merged, remarks = one_spelling(pl.Series("flag", usual * 20 + strays))
    assert merged.to_list() == usual * 21
    assert repr(strays[0]) in remarks[0]


def test_negative_numbers_with_a_decimal_comma_are_no_formulas():
    cells = pl.Series(["-2,5", "-1.200,50", "-1,200", "-1+2", "-2,5+A1"])
    assert guarded(cells).to_list() == ["-2,5", "-1.200,50", "-1,200", "'-1+2", "'-2,5+A1"]


@pytest.fixture(scope="module")
def fitted():
    frame = pl.DataFrame({"x": np.arange(40.0) % 10, "kind": ["a", "b"] * 20})
    return frame, pet.learner("c4.4").fit(frame, frame["x"] > 4)


@pytest.mark.parametrize("marker", ["?", "N/A", "\\N"])
def test_a_marker_is_no_group_to_rank_within(fitted, marker):
    frame, classifier = fitted
    rows = frame[:3].with_columns(region=pl.Series(["NA", "EU", marker]))
    assert len(classifier.model_.rank(rows[:2], "true", group="region", top=1)) == 2
    with pytest.raises(pet.RowError, match=r"row 2.*missing"):
        classifier.model_.rank(rows, "true", group="region", top=1)


def test_a_structured_array_is_a_table_with_names(fitted):
    frame, classifier = fitted
    records = frame.to_pandas().to_records(index=False)
    refitted = pet.learner("c4.4").fit(records, frame["x"] > 4)
    assert list(refitted.feature_names_in_) == ["x", "kind"]
    assert np.array_equal(refitted.predict_proba(records), classifier.predict_proba(frame))


def test_the_range_alone_does_not_make_a_comma_a_decimal_mark():
    small = np.linspace(-3, 3, 200)
    model = pet.learner("c4.4").fit({"x": small, "amount": 9000 + 2500 * small}, small > 0).model_
    with pytest.raises(pet.RowError, match="ambiguous"):
        model.score([{"x": "1,234", "amount": 9000}])
    texts, numbers = ({"x": 0.5, "amount": amount} for amount in ("9,234", 9234))
    assert model.score([texts]).records() == model.score([numbers]).records()
