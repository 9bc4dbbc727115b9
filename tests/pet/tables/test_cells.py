"""A cell has one meaning: the one that training gave it."""

import io
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import pet
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.sources.for_model import read_as
from pet.sources.read_options import ReadOptions
from pet.sources.source import TableFile
from pet.tables.encoding import encode
from pet.tables.floats import as_written
from pet.tables.frames import to_frame
from pet.tables.kinds import UNSEEN
from pet.tables.rows import Rows
from pet.tables.training_set import training_set
from pet.training.reading import read_for_training
from pet.training.table import Roles

N = 200
RANDOM = np.random.default_rng(0)
LABELS = ["good", "bad"] * (N // 2)
DAYS = [date(2023, 1, 1) + timedelta(int(day)) for day in RANDOM.integers(365, size=N)]
TABLE = pl.DataFrame(
    {
        "ratio": RANDOM.uniform(0.1, 3, N).round(3),
        "fee": RANDOM.uniform(1, 9, N).round(1),
        "income": RANDOM.integers(20, 99, N) * 1000,
        "y": LABELS,
    }
)


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() * 1000


@pytest.fixture
def labelled(tmp_path):
    def labelled(table, kinds=None, **options):
        path = tmp_path / "table"
        if isinstance(table, str):
            path.write_text(table)
        else:
            table.write_parquet(path)
        return read_for_training(
            path, Roles("y", kinds=kinds or {}), ReadOptions(**options)
        ).labelled()

    return labelled


@pytest.fixture
def learn(labelled):
    return lambda *given, **options: labelled(*given, **options).for_training().schema


def from_rows(schema, rows):
    encoded = encode(schema, Rows(rows, schema.kinds))
    encoded.raise_first_fault()
    return encoded.matrix.T.tolist()


def from_file(schema, content, **options):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    [(batch, tidied)] = read_as(TableFile(file, ReadOptions(**options)), schema.kinds, schema)
    batch.raise_first_fault()
    return from_rows(schema, tidied)


def one_column(cells):
    return "x,y\n" + "".join(f"{cells[row % len(cells)]},{y}\n" for row, y in enumerate(LABELS))


@pytest.mark.parametrize("cell", [-999, -999.0, "-999", "-999.00", " n/a ", "UNKNOWN", pd.NA])
def test_markers_are_missing_on_every_road(learn, cell):
    schema = learn(one_column([-999, 5, -2000, "unknown"]), missing=("-999", "unknown"))
    assert np.isnan(from_rows(schema, [{"x": cell}])).all()
    assert np.isnan(from_rows(schema, pd.DataFrame({"x": [cell] * 20}))).all()
    assert np.isnan(from_file(schema, f"x,other\n{cell},1\n")).all()


def test_a_date_can_be_a_marker(learn):
    schema = learn(one_column(["2024-01-05", "9999-12-31", "2024-02-05"]), missing=("9999-12-31",))
    assert np.isnan(from_rows(schema, [{"x": date(9999, 12, 31)}, {"x": "9999-12-31"}])).all()


def test_a_stray_decimal_comma_does_not_change_other_cells(learn):
    schema = learn(TABLE.write_csv())
    text = 'ratio,fee,income\n1.234,3,30000\n1.118,"2,5",30000\n'
    assert from_file(schema, text) == [[1.234, 3, 30000], [1.118, 2.5, 30000]]
    with pytest.raises(pet.RowError, match=r"row 1.*'fee'.*'2,5' does not use"):
        from_file(schema, text.replace(",3,", ",3.5,"))


def test_a_stray_decimal_comma_in_training_is_refused(learn):
    table = TABLE.with_columns(fee=pl.Series(["2,5"] + ["3"] * (N - 1)))
    table = table.filter(
        pl.col("ratio").cast(str).str.contains(r"^[1-9]\.\d{3}$") | (pl.col("fee") == "2,5")
    )
    with pytest.raises(pet.RowError, match=r"ambiguous.*--decimal"):
        learn(table.with_columns(pl.col("ratio").clip(1.001).round(3)).write_csv(float_precision=3))


def test_a_whole_file_may_be_in_another_convention(learn):
    text = "ratio;fee;income\n1,234;2,5;41.200\n"
    assert from_file(learn(TABLE), text) == [[1.234, 2.5, 41200]]


def test_a_reading_that_training_rules_out_is_refused(learn):
    schema, text = learn(TABLE), "ratio\tfee\tincome\n1\t3\t41.200\n"
    with pytest.raises(pet.RowError, match=r"'41\.200' is ambiguous.*--decimal"):
        from_file(schema, text)
    assert from_file(schema, text, decimal=",") == [[1, 3, 41200]]


def test_the_stored_decimal_mark_reads_text_but_never_typed_cells(learn):
    schema = learn("x;y\n" + "1.500;good\n0,5;bad\n2.000;bad\n7,25;good\n" * 50)
    rows = [{"x": "1.234"}, {"x": "1,234"}, {"x": 1.234}, {"x": "2,5"}, {"x": "2.5"}]
    expected = [[1234], [1.234], [1.234], [2.5], [2.5]]
    assert from_rows(schema, rows) == from_rows(schema, pd.DataFrame(rows)) == expected
    book = openpyxl.Workbook()
    for row in [["x"], *([row["x"]] for row in rows[:4])]:
        book.active.append(row)
    book.save(out := io.BytesIO())
    assert from_file(schema, out.getvalue()) == expected[:4]


def test_the_order_of_day_and_month_is_stored(learn):
    schema = learn(one_column([f"{day:%m.%d.%Y}" for day in DAYS]))
    february = [[moment(2023, 2, 11)]]
    assert from_file(schema, "x\n02.11.2023\n") == february
    assert from_rows(schema, [{"x": "02.11.2023"}]) == february
    with pytest.raises(pet.RowError, match=r"row 1.*'25\.02\.2023'.*month first.*--date-order"):
        from_file(schema, "x\n02.11.2023\n25.02.2023\n")
    whole = "x\n02.11.2023\n25.02.2023\n26.02.2023\n27.02.2023\n"
    assert from_file(schema, whole)[0] == [moment(2023, 11, 2)]


def test_a_month_with_two_digits_is_ambiguous_until_settled(learn):
    text = one_column(["Dec-15", "Mar-16", "Oct-16"])
    with pytest.raises(pet.RowError, match=r"'Dec-15'.*ambiguous"):
        learn(text)
    assert from_rows(learn(text, date_order="mdy"), [{"x": "Dec-15"}]) == [[moment(2015, 12, 1)]]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-05T11:00:00+02:00",
        "2024-01-05 11:00:00 GMT+2",
        "2024-01-05 11:00:00 UTC+02:00",
        "2024-01-05 11:00 EET",
        "5 Jan 2024, 4:00 AM -0500",
        "2024/01/05 10:00 Europe/Berlin",
        "Jan 5, 2024 9:00",
        datetime(2024, 1, 5, 14, 30, tzinfo=timezone(timedelta(hours=5.5))),
        np.datetime64("2024-01-05T09:00:00.000000000"),
        pd.Period("2024-01-05 09:00", "h"),
    ],
    ids=str,
)
def test_one_moment_has_one_value(learn, cell):
    schema, expected = learn(one_column(DAYS)), [[moment(2024, 1, 5, 9)]]
    assert from_rows(schema, [{"x": cell}]) == expected
    assert from_rows(schema, pd.DataFrame({"x": [cell] * 9})) == expected * 9


@pytest.mark.parametrize("zone", ["IST", "CST", "local"])
def test_an_unclear_zone_is_refused(learn, zone):
    with pytest.raises(pet.RowError, match=f"time zone '{zone}' is unclear"):
        from_rows(learn(one_column(DAYS)), [{"x": f"2024-01-05 11:00 {zone}"}])


def test_float32_is_read_as_numpy_prints_it():
    values = (RANDOM.normal(size=5000) * 10.0 ** RANDOM.integers(-8, 4, 5000)).astype(np.float32)
    assert as_written(values).tolist() == [float(str(value)) for value in values]
    exact = [0.1, 1 / 3, 1234567.125, 2.0**60, np.nextafter(1.1, 2)]
    assert as_written(np.array(exact)).tolist() == exact


@pytest.mark.parametrize("trained", [np.float32, np.float64])
def test_the_width_of_a_float_changes_nothing(trained):
    rates = np.tile(np.arange(1, 30) / 10, 10)
    for cut in (0.7, 1.1):  # float32 rounds the one down and the other up
        model = pet.learner("id3").fit({"x": rates.astype(trained)}, rates > cut)
        for rows in ({"x": rates}, {"x": rates.astype("f4")}):
            assert np.array_equal(model.predict(rows), rates > cut)
        assert not model.predict([{"x": float(np.float32(cut))}])[0]


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Decimal(38, 0)], ids=str)
def test_long_integers_stay_apart(learn, dtype):
    codes = [2**60 + code for code in range(4)]
    schema = learn(pl.DataFrame({"x": pl.Series(codes * 50).cast(dtype), "y": LABELS}))
    assert schema.features[0].categories == tuple(map(str, codes))
    rows = [{"x": cell} for cell in (codes[1], Decimal(codes[2]), str(codes[3]))]
    assert from_rows(schema, rows) == [[1], [2], [3]]
    with pytest.raises(pet.RowError, match="lost digits"):
        from_rows(schema, [{"x": float(codes[1])}])


def test_a_hundred_is_not_a_hundred_thousand():
    names = ["100", "100,000", "100.000"]
    model = pet.learner("id3").fit({"x": names * 2}, names * 2)
    assert model.predict({"x": names}).tolist() == names


def test_classes_that_differ_by_case_stay_apart_only_if_declared(labelled):
    place = np.arange(300) % 3
    table = pl.DataFrame(
        {"x": place + RANDOM.normal(size=300), "y": np.array(["AA", "Aa", "BB"])[place]}
    )
    assert len(labelled(table).for_training().classes) == 2
    assert "--categorical y keeps them apart" in " ".join(labelled(table).remarks)
    assert labelled(table, {"y": "categorical"}).for_training().classes == ("AA", "Aa", "BB")


def test_a_spelling_merged_in_training_is_found_in_scoring(labelled):
    table = labelled(one_column(["Acme Inc", "Beta", "Acme Inc", "Beta", "Acme Inc."]))
    schema = table.for_training().schema
    assert schema.features[0].categories == ("Acme Inc", "Beta")
    assert "read 'Acme Inc.' as 'Acme Inc'" in " ".join(table.remarks)
    assert from_rows(schema, [{"x": "ACME INC."}]) == [[0]]


@pytest.mark.parametrize("cells", [[False, True], [0, 1]], ids=str)
def test_true_is_one(learn, cells):
    rows = [{"x": cell} for cell in (True, 1, 1.0, "TRUE", "1", False, "0", "false")]
    assert from_rows(learn(one_column(cells)), rows) == [[1]] * 5 + [[0]] * 3


def test_r_and_database_markers_are_no_categories(labelled, learn):
    schema = learn(one_column(["own", "rent", "NA", "?", "\\N"]))
    assert schema.features[0].categories == ("own", "rent")
    assert np.isnan(from_rows(schema, [{"x": "NA"}, {"x": "?"}])).all()
    assert labelled(one_column([1, 2, 3]) + "4,NA\n").for_training().classes == ("bad", "good")


def test_namibia_is_a_country(learn):
    assert "NA" in learn(one_column(["DE", "NA", "ZA"])).features[0].categories
    assert from_rows(learn(one_column(["DE", "ZA"])), [{"x": "NA"}]) == [[UNSEEN]]


@pytest.mark.parametrize("income", [41.2, 9_000_000, -999])
def test_a_number_far_outside_training_is_pointed_out(income):
    model = pet.learner("c4.4").fit(TABLE.drop("y"), LABELS).model_
    row = {"ratio": 3.5, "fee": 0.5, "income": income}
    for rows in ([row], [row] * 20):
        [warning] = model.score(rows).warnings[0]
        assert warning == f"income: {income} is far outside the training range, 20000 to 98000"
    with pytest.raises(pet.RowError, match=r"'income'.*far outside"):
        model.predict_proba([row], strict=True)


def test_the_distribution_is_of_the_weights():
    frame = pl.DataFrame({"n": [1.0, 2, 2, None], "c": ["a", "b", "b", "a"]})
    number, category = training_set(frame, list("xyxy"), [1, 2, 3, 4]).schema.features
    seen = number.distribution
    assert (seen.edges, seen.shares, seen.missing) == ((1,), (0.1, 0.5), 0.4)
    assert category.distribution.shares == (0.5, 0.5)


NUMBERS, STAMPS = pd.Series([1, 2, 1, 3]), pd.Series(pd.date_range("2024-01-01", periods=4))
MIDNIGHTS = [moment(2024, 1, day) for day in range(1, 5)]


@pytest.mark.parametrize(
    ("column", "kind", "values"),
    [
        (NUMBERS.astype("category"), "categorical", [0, 1, 0, 2]),
        (pd.cut(NUMBERS, [0, 1.5, 5]), "categorical", [0, 1, 0, 1]),
        (pd.Series([1.5, " ", 2, "n/a"]), "numeric", [1.5, np.nan, 2, np.nan]),
        (NUMBERS.astype(pd.SparseDtype(float, 1)), "numeric", [1, 2, 1, 3]),
        (pd.Series([1, None, 2, 3], dtype="Int64"), "numeric", [1, np.nan, 2, 3]),
        (np.ma.masked_equal([1, 9, 2, 3], 9), "numeric", [1, np.nan, 2, 3]),
        (STAMPS.dt.to_period("D"), "date", MIDNIGHTS),
        (STAMPS.to_numpy("datetime64[ns]"), "date", MIDNIGHTS),
        (
            STAMPS.dt.tz_localize(UTC).dt.tz_convert(timezone(timedelta(hours=5.5))),
            "date",
            MIDNIGHTS,
        ),
    ],
)
def test_pandas_and_numpy_types(column, kind, values):
    data = training_set(to_frame({"x": column}), list("abab"))
    assert data.schema.kinds == {"x": kind}
    assert np.array_equal(data.matrix[0], values, equal_nan=True)
    assert np.array_equal(np.ravel(from_rows(data.schema, {"x": column})), values, equal_nan=True)


def test_a_masked_cell_is_missing():
    table = np.array([[1.0], [np.nan], [2.0], [np.nan]] * 5)
    masked = np.ma.masked_equal(np.nan_to_num(table, nan=-999), -999)
    model = pet.learner("c4.4").fit(masked, [0, 1, 1, 1] * 5)
    assert model.model_.schema.features[0].has_missing
    assert np.array_equal(model.predict_proba(masked), model.predict_proba(table))


def test_categorical_may_be_a_mask():
    model = pet.learner("c4.4", categorical=[False, False, True]).fit(np.eye(3), [0, 1, 1])
    assert list(model.model_.schema.kinds.values()) == ["numeric", "numeric", "categorical"]


def test_shuffled_indexes_get_a_warning():
    frame = TABLE.to_pandas()
    with pytest.warns(UserWarning, match="same index in different orders"):
        pet.learner("c4.4").fit(frame[["fee"]].sort_values("fee"), frame["y"])


def test_markers_apply_to_amounts_too(labelled):
    data = labelled(TABLE.write_csv(), missing=("-999",)).for_training()
    model = fit(data, settings_from({"method": "c4.4"}))
    row = {"ratio": 1, "fee": 2, "income": 30000, "amount": -999}
    with pytest.raises(pet.RowError, match=r"'amount'.*missing"):
        model.decide([row], {"lend": {"good": 0, "bad": {"column": "amount"}}})


def test_thresholds_that_format_1_took_from_float32_still_part_the_same_rows():
    rates = np.tile(np.arange(1, 30) / 10, 10)
    model = pet.learner("id3").fit({"x": rates}, rates > 0.7).model_
    narrow = replace(model.forest, threshold=model.forest.threshold.astype("f4").astype("f8"))
    found = replace(model, forest=narrow).predict_proba({"x": rates.astype("f4")})
    assert np.array_equal(found[:, 1], rates > 0.7)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["13.5%", "7 %", "-0.25%", "0"], [13.5, 7, -0.25, 0]),
        (['"$1,200"', "$35", '"($2,000.50)"', "-$4", "12"], [1200, 35, -2000.5, -4, 12]),
        (['"1.200,50 €"', '"EUR 3,5"', '"0,25€"'], [1200.5, 3.5, 0.25]),
    ],
)
def test_percentages_and_money_are_numbers_as_written(labelled, cells, values):
    data = labelled(one_column(cells)).for_training()
    assert data.matrix[0, : len(values)].tolist() == values
    assert from_rows(data.schema, [{"x": cell.strip('"')} for cell in cells]) == [
        [v] for v in values
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5%", "6%", "0.07"], "'0.07' is not in this column's unit"),
        (["$5", "$6", "€7"], "'€7' is not in this column's unit"),
        (["€1.200", "€2.500"], "ambiguous"),
    ],
)
def test_mixed_or_unclear_units_are_refused(learn, cells, message):
    with pytest.raises(pet.RowError, match=message):
        learn(one_column(cells))


def test_a_percentage_takes_the_scale_that_training_had(learn):
    assert from_rows(learn(one_column([0.05, 0.1, 0.3])), [{"x": "13.5%"}]) == [[0.135]]
    assert from_rows(learn(one_column([5.5, 10, 30])), [{"x": "13.5%"}]) == [[13.5]]


@pytest.mark.parametrize(
    "cells",
    [
        ["<1", *range(1, 21), ">20"],
        [f"{code:03}xx" for code in range(0, 900, 30)],
        [*range(7000, 7030), *(f"QX/7 {code}" for code in range(10))],
    ],
)
def test_grades_and_codes_are_categories(learn, cells):
    assert learn(one_column(cells)).kinds == {"x": "categorical"}
    typed = pl.DataFrame({"x": [str(cells[row % len(cells)]) for row in range(N)], "y": LABELS})
    assert learn(typed).kinds == {"x": "categorical"}


def test_every_doubtful_column_is_in_one_message(learn):
    table = TABLE.with_columns(
        pl.col("fee").cast(str).replace(str(TABLE["fee"][0]), "ask").alias("fee"),
        weight=pl.format("{} kg", pl.int_range(N) % 50),
        opened=pl.lit("01/02/2024"),
    )
    with pytest.raises(pet.PetError, match=r"(?s)3 columns.*'fee'.*'weight'.*'opened'"):
        learn(table.write_csv())


def test_names_match_however_their_words_are_joined():
    schema = training_set(pl.DataFrame({"loan_size": [1, 2], "x1.1": [3, 4]}), ["a", "b"]).schema
    for name in ("Loan Size", "loanSize", "LOAN-SIZE"):
        rows = [{name: 1, "x1.1": 3}]
        assert from_rows(schema, rows) == from_rows(schema, pd.DataFrame(rows)) == [[1, 3]]
        assert from_file(schema, f"{name},x1.1\n1,3\n") == [[1, 3]]
    with pytest.raises(pet.PetError, match="absent"):
        from_rows(schema, [{"loan_size": 1, "x11": 3}])
    with pytest.raises(pet.PetError, match="could each be"):
        from_rows(schema, [{"Loan Size": 1, "loanSize": 2, "x1.1": 3}])


def test_a_spreadsheets_serial_is_a_date_where_training_bears_it_out(learn):
    schema = learn(one_column(DAYS))
    assert from_file(schema, "x\n45000\n45000.5\n") == [
        [moment(2023, 3, 15)],
        [moment(2023, 3, 15, 12)],
    ]
    for number in (19431, 2023, 123_456_789):  # days since 1970, a year, and seconds long ago
        with pytest.raises(pet.RowError, match="not a date"):
            from_rows(schema, [{"x": number}])
