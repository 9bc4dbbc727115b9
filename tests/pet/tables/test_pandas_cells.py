"""The short ways from a pandas frame or a few rows to the matrix agree with polars' columns."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pet
from pet.errors import PetError
from pet.tables.encoding import encode
from pet.tables.frames import to_frame
from pet.tables.rows import Rows
from pet.tables.training_set import training_set

TEXTS = ["a", "b", None, " A ", "new", "", "a\0b", "a\0c", "n/a", "gone", "é", "3", "a"]
NUMBERS = [1.1, 3, np.nan, -999, 1e9, np.inf, 0.5, -0.0, 2.7]
DAYS = ["2023-01-05", None, "2023-03-01 10:00:00.0017", "1969-12-31 23:59:59.9995", "2200-01-01"]
MOMENTS = pd.Series(pd.to_datetime(DAYS, format="ISO8601"))
with np.errstate(over="ignore"):
    COLUMNS = {
        **{f"text as {t}": pd.Series(TEXTS, dtype=t) for t in (object, "str", "category")},
        **{
            f"text as {t}": pd.Series(TEXTS, dtype=t) for t in ("string[python]", "string[pyarrow]")
        },
        **{t: pd.Series(NUMBERS).astype(t) for t in ("f8", "f4", "f2", ">f8", "Float32", "object")},
        **{
            t: pd.Series([3, 1, 0, 99]).astype(t) for t in ("i8", "u1", "Int64", "category", "bool")
        },
        "chunks": pd.concat(
            [
                pd.Series(TEXTS[:4], dtype="string[pyarrow]"),
                pd.Series(TEXTS[4:], dtype="string[pyarrow]"),
            ]
        ),
        "unused categories": pd.Series(TEXTS, dtype="category").iloc[:3],
        "fractions as categories": pd.Series([1.1, 3.0, None], dtype="category"),
        "huge": pd.Series([2**63 + 1, 3], dtype="u8"),
        "sparse": pd.Series([1.0, np.nan, 3.0], dtype="Sparse"),
        "mixed": pd.Series(["a", 3, True, 1.1, None, pd.NA, Decimal("1.1"), date(2023, 2, 1)]),
        "every gap": pd.Series(["a", None, np.nan, pd.NA, pd.NaT], dtype=object),
        "only gaps": pd.Series([None, None]),
        "numbers as text": pd.Series(["1.5", "1,5", "1.234", "x"]),
        "dates as text": pd.Series(DAYS),
        "bytes": pd.Series(["a", b"a"]),
        "lists": pd.Series(["a", ["a"]]),
        "moments": MOMENTS,
        "zoned moments": MOMENTS.dt.tz_localize("Asia/Tokyo"),
        "months": MOMENTS.dt.to_period("M"),
        "spans": MOMENTS - MOMENTS[0],
        "far dates": pd.Series(np.array(["2023-01-05", "12000-01-01"], "datetime64[s]")),
    }
TRAINED_ON = {
    "text": ["a", "b", "a\0b", "gone", "é", "3"],
    "codes": ["3", "1", "0", "1.1"],
    "number": [0.5, 1.1, 3.0, 2.0],
    "date": [date(2023, 1, 1), date(2023, 6, 1), date(1969, 1, 1)],
}


def schema_of(kind, is_untidy):
    table = pl.DataFrame({"x": (TRAINED_ON[kind] + [None] * is_untidy) * 10})
    labels = pl.Series(np.arange(len(table)) % 2)
    schema = training_set(table, labels, None, None, ["x"] * (kind in ("text", "codes"))).schema
    return schema.with_markers(["-999", "2.7", "gone"] * is_untidy)


class ByColumn(Rows):
    """The plain road: every column through polars, however few the rows."""

    def __init__(self, data, wanted):
        super().__init__(to_frame(data, wanted), wanted)

    def few(self):
        return ()


def outcome(schema, frame, reader):
    try:
        encoded = encode(schema, reader(frame, schema.kinds))
    except PetError as error:
        return str(error)
    assert encoded.may_have_gaps or not np.isnan(encoded.matrix).any()
    said = [
        [str(e) for f in each for e in f.errors()] for each in (encoded.warnings, encoded.faults)
    ]
    return repr(encoded.matrix.tolist()), said


@pytest.mark.parametrize(
    ("kind", "is_untidy"), [*((kind, True) for kind in TRAINED_ON), ("text", False)]
)
def test_every_kind_of_column_means_what_it_does_in_polars(kind, is_untidy):
    schema = schema_of(kind, is_untidy)
    for name, column in COLUMNS.items():
        frame = column.to_frame("x")
        singles = [frame.iloc[row : row + 1] for row in range(len(frame))]
        for part in (frame.iloc[:0], frame.iloc[::-2], pd.concat([frame] * 5), *singles):
            assert outcome(schema, part, Rows) == outcome(schema, part, ByColumn), (name, part)


@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize(
    "names", [["X", "y"], ["x", "x"], ["X", " x"], ["X", "x"], ["y", "z"], [0, 1], ["0", "1"]]
)
def test_columns_are_found_by_name_as_in_polars(names, n_rows):
    frame, schema = pd.DataFrame([[1.1, 2.0]] * n_rows, columns=names), schema_of("number", False)
    assert outcome(schema, frame, Rows) == outcome(schema, frame, ByColumn)


def test_the_callers_frame_is_left_as_it_was():
    frame = pd.DataFrame({"x": np.float32([1.1, -999] * 10).astype(float)})
    before, schema = frame.copy(), schema_of("number", True)
    assert encode(schema, Rows(frame, schema.kinds)).matrix[0, 0] == 1.1
    pd.testing.assert_frame_equal(frame, before)


def test_a_batch_without_gaps_is_spared_the_search_for_them_and_gets_the_same_answer():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=600), "c": random.choice(list("abc"), 600)})
    model = pet.learner().fit(frame, frame.x + random.normal(size=600) > 0).model_
    encoded = encode(model.schema, Rows(frame, model.schema.kinds))
    assert not encoded.may_have_gaps
    np.testing.assert_array_equal(model.predict_proba(frame), model.estimate(encoded.matrix)[1])
