"""A column is read by the convention that fits it throughout, or by the model's, or is refused."""

import io
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import orjson
import pandas as pd
import polars as pl
import pytest

import pet
from pet.explanations.summary import example_row
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.scoring.batches import FileJob
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.for_model import parser_for
from pet.sources.read_options import ReadOptions
from pet.sources.source import FrameSource, TableFile
from pet.tables.inference import infer_kind
from pet.tables.numbers import NumberCells
from pet.tables.schema import Feature, Schema
from pet.training.reading import read_for_training
from pet.training.table import Roles
from service.codecs.json_reader import JsonReader
from tests.pet.tables.test_cells import DAYS, from_file, from_rows, moment

RANDOM = np.random.default_rng(1)
THIS_YEAR = datetime.now(UTC).year


@pytest.fixture
def learn(tmp_path):
    def learn(cells, kind=None, write=pl.DataFrame.write_csv, **options):
        labels = np.where(pl.Series(cells).rank("dense") % 2 == 0, "bad", "good")
        write(pl.DataFrame({"x": cells, "y": labels}), tmp_path / "table")
        roles = Roles("y", kinds={"x": kind} if kind else {})
        return read_for_training(tmp_path / "table", roles, ReadOptions(**options)).for_training()

    return learn


def column(cells):
    return pl.DataFrame({"x": cells}).write_csv()


@pytest.mark.parametrize("strays", [1, 3])
def test_strays_do_not_set_the_order_of_the_rest(learn, strays):
    schema = learn(DAYS, "date").schema
    cells = ["03/08/2024"] * 200 + ["08/25/2024"] * strays
    with pytest.raises(pet.RowError, match=r"row 0.*ambiguous.*--date-order"):
        from_file(schema, column(cells))
    with pytest.raises(pet.RowError, match=r"row 0.*ambiguous"):
        from_rows(schema, [{"x": cell} for cell in cells])
    assert from_file(schema, column(cells), date_order="mdy")[0] == [moment(2024, 3, 8)]


def test_an_order_that_fits_throughout_needs_no_option(learn):
    found = from_file(learn(DAYS, "date").schema, column([f"{day:%m/%d/%Y}" for day in DAYS]))
    assert found == [[moment(day.year, day.month, day.day)] for day in DAYS]


@pytest.mark.parametrize("separator", [",", ";"])
def test_one_cell_does_not_set_the_decimal_mark_of_the_rest(learn, separator):
    schema = learn(np.arange(1, 3000, 7.5), "numeric").schema
    text = pl.DataFrame({"x": ["1,234"] * 200 + ["2,5"], "z": 1}).write_csv(separator=separator)
    with pytest.raises(pet.RowError, match=r"row 0.*ambiguous.*--decimal"):
        from_file(schema, text)
    assert from_file(schema, text, decimal=",")[0] == [1.234]


def test_a_later_batch_cannot_change_what_an_earlier_one_meant():
    parser = parser_for(FrameSource({"x": [1]}), Schema((Feature("x", "numeric"),)))
    faults = []
    first = parser.parse(pl.DataFrame({"x": ["1.234"]}), {"x": "numeric"}, faults)
    assert first["x"].to_list() == [1.234] and not faults
    parser.parse(pl.DataFrame({"x": ["2,5"] * 50 + ["1.234"]}), {"x": "numeric"}, faults)
    assert len(faults) == 51


@pytest.mark.parametrize(("first", "last"), [(-87, -28), (-95, -18), (-4, 15), (-12, 0)])
def test_two_digit_years_are_one_run(learn, first, last):
    days = [date(THIS_YEAR + year, 6, 15) for year in range(first, last)] * 3
    data = learn([f"{day:%d-%b-%y}" for day in days], "date", date_order="dmy")
    assert data.matrix[0].tolist() == [moment(day.year, 6, 15) for day in days]


MOMENTS = np.array([moment(day.year, day.month, day.day) for day in DAYS], np.int64)
AS_NUMBERS = {
    "seconds": MOMENTS // 1000,
    "milliseconds": MOMENTS,
    "serial": MOMENTS // 86_400_000 + 25_569,
    "compact": np.array([int(f"{day:%Y%m%d}") for day in DAYS]),
}


@pytest.mark.parametrize("form", AS_NUMBERS)
def test_numbers_declared_as_dates_are_read_on_every_road(learn, form):
    numbers = AS_NUMBERS[form]
    data = learn(numbers, "date")
    assert np.array_equal(data.matrix[0], MOMENTS)
    assert learn(numbers, "date", pl.DataFrame.write_parquet).schema == data.schema
    expected = [[each] for each in MOMENTS.tolist()]
    assert from_file(data.schema, column(numbers)) == expected
    assert from_rows(data.schema, pd.DataFrame({"x": numbers.astype(float)})) == expected
    for cells in (*AS_NUMBERS.values(), numbers.astype(str)):
        assert from_rows(data.schema, [{"x": cells[0].item()}]) == expected[:1]


def test_seconds_on_both_sides_of_1970(learn):
    seconds = np.arange(-50, 90) * 10**7
    assert np.array_equal(learn(seconds, "date").matrix[0], seconds * 1000)


def test_years_are_no_serial_numbers(learn):
    with pytest.raises(pet.RowError, match="not a date"):
        learn(np.arange(1950, 2020), "date")


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
def test_yyyymmdd_is_a_date_only_if_every_cell_is_one(dtype):
    cells = pl.Series(AS_NUMBERS["compact"])
    assert infer_kind(cells.cast(dtype), is_typed=True) == "date"
    near_misses = cells.clone().scatter(150, 20230231), cells[:3], cells + 40_000_000
    assert {infer_kind(each.cast(dtype), is_typed=False) for each in near_misses} == {"numeric"}


def test_accountants_negatives(learn):
    cells = ["801.96", "(20.00)", "(1,200.50)", "35.10-"] * 5
    data = learn(cells)
    assert data.matrix[0, :4].tolist() == [801.96, -20, -1200.5, -35.1]
    assert from_rows(data.schema, [{"x": "(20.00)"}]) == [[-20]]
    for cell in ("(20.00", "(-20)", "-20-"):
        with pytest.raises(pet.RowError, match="not a number"):
            from_rows(data.schema, [{"x": cell}])
    assert infer_kind(pl.Series(["(1)", "(2)", "(3)"]), is_typed=False) == "categorical"


def test_letters_among_few_numbers_are_categories():
    boats = [*map(str, range(1, 17))] * 8
    assert infer_kind(pl.Series(boats + [*"ABCD"] * 6), is_typed=False) == "categorical"
    amounts = [*map(str, range(500))]
    for cells in (boats + ["X"] * 24, boats + ["unknown", "refused"] * 9, amounts + [*"AB"] * 20):
        with pytest.raises(pet.RowError, match="not a number"):
            infer_kind(pl.Series(cells), is_typed=False)


def test_a_span_of_time_is_its_seconds():
    hours = RANDOM.integers(1, 99, 200)
    frame = pd.DataFrame({"x": pd.to_timedelta(hours, unit="h")})
    schema = pet.learner("c4.4").fit(frame, hours > 40).model_.schema
    assert schema.kinds == {"x": "numeric"}
    expected = [[3600 * each] for each in hours.tolist()]
    for rows in (frame, pl.from_pandas(frame), {"x": frame["x"].to_numpy()}):
        assert from_rows(schema, rows) == expected
    assert from_rows(schema, frame[:1]) == expected[:1]
    assert from_rows(schema, [{"x": timedelta(hours=2)}, {"x": 7200}]) == [[7200]] * 2


@pytest.fixture
def percent(learn):
    data = learn([f"{rate / 10}%" for rate in range(0, 400, 3)], "numeric")
    return fit(data, settings_from({"method": "c4.4"}))


def test_a_share_is_refused_on_every_road_where_training_had_percent_signs(percent):
    row = {"x": 0.305}
    as_json = JsonReader(percent.schema).read(orjson.dumps([row]), 1)
    shares = pd.DataFrame([row] * 200 + [{"x": 12}])
    for rows in ([row], [{"x": "0.305"}], as_json, shares, pl.from_pandas(shares)):
        with pytest.raises(pet.RowError, match=r"0\.305 could be 0\.305% or 30\.5%"):
            percent.score(rows)
    for cell, value in (("0.305%", 0.305), (30.5, 30.5), (0, 0)):
        assert from_rows(percent.schema, [{"x": cell}]) == [[value]]
    assert len(percent.score([example_row(percent)])) == 1


def results_of_file(model, text, kind, **options):
    job = FileJob(Query(model, parse_options(kind, options)))
    [results] = job.results(job.parts(TableFile(io.BytesIO(text.encode()), ReadOptions())))
    return results


def test_a_small_percentage_in_a_file_is_no_share(percent):
    found = results_of_file(percent, "x\n0.3%\n", "score")
    assert np.array_equal(found.probabilities, percent.predict_proba([{"x": "0.3%"}]))


@pytest.fixture(scope="module")
def model():
    frame = pl.DataFrame({"x": RANDOM.uniform(0, 40, 200), "kind": ["a", "b"] * 100})
    return pet.learner("c4.4").fit(frame, frame["x"] > 15).model_


def test_a_ranking_counts_the_warnings_of_unlisted_rows(model):
    rows = pl.DataFrame({"x": [-900, -800, -700, 20], "kind": "a"})
    told = ["x: value far outside the training range, in 3 of the rows that are not listed"]
    assert model.rank(rows, "true", top=1).to_dict()["warnings"] == told
    from_a_file = results_of_file(model, rows.write_csv(), "rank", top=1, **{"class": "true"})
    assert from_a_file.summary()["warnings"] == told
    assert "warnings" not in model.rank(rows, "true").to_dict()


def test_results_keep_the_pandas_index(model):
    frame = pd.DataFrame({"x": [3, 30], "kind": "a"}, index=[17, 4])
    frame["p"] = model.score(frame).to_pandas().p_true
    assert frame["p"].tolist() == model.predict_proba(frame)[:, 1].tolist()
    assert model.rank(frame, "true", top=1).to_pandas().index.tolist() == [4]


@pytest.mark.parametrize("name", ["x", "kind", "key"])
def test_a_lone_surrogate_is_refused(model, name):
    row = {"x": 1, "kind": "a", "key": "k"} | {name: "a\ud800"}
    arrays = {key: np.array([cell]) for key, cell in row.items()}
    for rows in ([row], [row] * 20, pd.DataFrame([row] * 20, dtype=object), arrays):
        with pytest.raises(pet.RowError, match="surrogate"):
            model.score(rows, id="key").to_frame()
    with pytest.raises(pet.RowError, match="surrogate"):
        pet.learner("c4.4").fit([row, row], [0, 1])


def test_reading_tables_registers_no_fork_hook():
    script = "import pet, os; del os.register_at_fork; import pet.tables.fork_safety"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("cell", "value"), [("$(2,135.04)", -2135.04), ("47,73,653", 4773653)])
def test_other_ways_to_write_an_amount(cell, value):
    assert NumberCells.parse(pl.Series([cell])).values.tolist() == [value]
