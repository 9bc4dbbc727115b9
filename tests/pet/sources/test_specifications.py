"""Each format is read as its own specification means it."""

import csv
import io
import json
import sys
from datetime import date, datetime

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pet
from pet.sources.batch import joined
from pet.sources.source import open_source
from pet.tables.rows import Rows
from tests.pet.sources.test_reading import read, rows_of

NESTED = [
    {"customer": None, "y": "a"},
    {"customer": {"tenure": 3, "home": {"y": "Lund"}}, "y": "b"},
]
FLAT = {"customer.tenure": [None, 3], "customer.home.y": [None, "Lund"], "y": ["a", "b"]}


def frame_of(data):
    batch = joined(list(open_source(data, sparse=True).batches((), list)))
    batch.raise_first_fault()
    return batch.frame


@pytest.fixture
def delta(tmp_path):
    """A table of the rows 2, 4 and 5, whose files also hold 1 and 3."""
    deltalake = pytest.importorskip("deltalake")
    path = tmp_path / "lake" / "loans"
    for numbers in [1, 2, 3], [4, 5]:
        part = pa.table({"x": numbers, "month": [f"m{number % 2}" for number in numbers]})
        deltalake.write_deltalake(path, part, mode="append", partition_by=["month"])
    deltalake.DeltaTable(path).delete("x = 1 or x = 3")
    return path


def test_a_delta_table_has_only_its_current_rows(delta):
    for path in delta, delta.parent:
        assert frame_of(path).sort("x").rows() == [(2, "m0"), (4, "m0"), (5, "m1")]
    source = open_source(delta)
    assert joined(list(source.batches((), list))).frame.equals(frame_of(delta))
    assert source.partition_keys == {"month"}


def test_a_delta_table_is_never_read_from_its_files(delta, monkeypatch):
    with pytest.raises(pet.PetError, match="whole Delta table"):
        frame_of(delta / "month=m1")
    for path in delta.rglob("*.parquet"):
        path.unlink()
    with pytest.raises(pet.PetError, match="Delta table cannot be read"):
        frame_of(delta)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(pet.PetError, match="pip install deltalake"):
        frame_of(delta)


def test_a_folder_with_no_log_is_plain_files(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1], "month": ["m"]}), tmp_path / "delta", ["month"])
    source = open_source(tmp_path / "delta")
    assert next(source.batches((), list)).frame.rows() == [(1, "m")]
    assert source.partition_keys == {"month"}


def test_sparks_timestamps(tmp_path):
    moments = [datetime(9999, 12, 31), datetime(1600, 1, 1), datetime(2024, 9, 1, 1, 2, 3, 4)]
    table = pa.table({"t": moments})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert frame_of(tmp_path / "a")["t"].to_list() == moments


@pytest.fixture(params=["stata", "spss"])
def survey(request, tmp_path):
    table = pd.DataFrame({"age": [30, 90, 41], "home": [1, 2, 1]})
    labels = {"age": {90: "90 or older"}, "home": {1: "own", 2: "rent", 3: "other"}}
    if request.param == "stata":
        table.to_stata(tmp_path / "a", write_index=False, value_labels=labels)
    else:
        write = pytest.importorskip("pyreadstat").write_sav
        write(table, tmp_path / "a", variable_value_labels=labels)
    return tmp_path / "a"


def test_only_a_fully_labelled_column_is_categories(survey):
    assert frame_of(survey).rows() == [(30, "own"), (90, "rent"), (41, "own")]


def test_labelled_values_can_be_had_as_either_kind(survey):
    (batch,) = open_source(survey).batches((), list)
    assert batch.column("age", "categorical").to_list() == ["30", "90 or older", "41"]
    assert batch.column("home", "numeric").to_list() == [1, 2, 1]


def test_declared_gaps_are_missing(tmp_path):
    pytest.importorskip("pyreadstat").write_sav(
        pd.DataFrame({"income": [-9, 500, -8], "debt": [-9, 1, 2]}),
        tmp_path / "a",
        variable_value_labels={"income": {-9: "Refused"}},
        missing_ranges={"income": [{"lo": -9, "hi": -8}]},
    )
    assert frame_of(tmp_path / "a").rows() == [(None, -9), (500, 1), (None, 2)]


@pytest.mark.parametrize("method", ["write_json", "write_ndjson", "write_parquet", "write_ipc"])
def test_nested_values_in_a_file_are_columns(tmp_path, method):
    getattr(pl.DataFrame(NESTED), method)(tmp_path / "a")
    assert frame_of(tmp_path / "a").to_dict(as_series=False) == FLAT
    some = read((tmp_path / "a").read_bytes(), choose=lambda names: ["customer.home.y"])[0]
    assert some.frame.rows() == [(None,), ("Lund",)]


@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_nested_values_in_memory_are_columns(form):
    assert frame_of(form(NESTED)).to_dict(as_series=False) == FLAT
    rows = Rows(form(NESTED), FLAT)
    assert {name: list(rows.cells(name)) for name in FLAT} == FLAT


def test_a_model_scores_rows_nested_or_flat():
    rows = [{"customer": {"tenure": at % 40}} for at in range(200)]
    labels = ["a" if at % 40 < 20 else "b" for at in range(200)]
    fitted = pet.PETClassifier(method="c4.4").fit(rows, labels)
    flat = fitted.predict_proba([{"customer.tenure": 0}, {"customer.tenure": 39}])
    assert flat[0, 0] > 0.9 > 0.1 > flat[1, 0]
    assert (fitted.predict_proba([rows[0], rows[39]]) == flat).all()


def test_a_dot_in_a_name_makes_no_absent_column_missing():
    for record in {"age": None}, {"age": {"2": 5}}:
        with pytest.raises(pet.PetError, match="absent"):
            Rows([record], ["age", "age.1"]).cells("age.1")


def test_a_key_of_both_values_and_objects_is_a_fault():
    batch, _ = read("\n".join(map(json.dumps, [{"a": 1}, {"a": {"b": 2}}])), sparse=True)
    assert [(fault.row, fault.column) for fault in batch.faults] == [(1, "a")]


def test_a_byte_that_windows_1252_lacks():
    assert rows_of(b"x,y\nMalm\x90,1\n") == [("Malm\x90", "1")]
    assert rows_of(b"x,y\n5 \x80,1\nMalm\x90,2\n") == [("5 €", "1"), ("Malm\\x90", "2")]


@pytest.mark.parametrize("word", ["Zoë", "5 €", "£20", "Århus", "“a”", "½", "CAFÉ", "Ñ"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_one_accent_in_a_small_file(word, encoding):
    assert rows_of(f"x,y\n{word},1\n".encode(encoding)) == [(word, "1")]


@pytest.mark.parametrize(
    "content", ["x,y\né,1\n".encode() + b"\xe9\x90,2\n", "x,y\né,1\né,2\n".encode("utf-16-le")]
)
def test_the_advice_on_encodings_works(content):
    with pytest.raises(pet.PetError, match="--encoding") as refusal:
        read(content)
    advised = str(refusal.value).split()[-1]
    assert [y for _, y in rows_of(content, encoding=advised)] == ["1", "2"]


def test_a_long_cell_is_read_without_changing_pythons_limit():
    assert rows_of(f'x,y\n"{"a" * 200_000}",1\n')[0][0] == "a" * 200_000
    assert csv.field_size_limit() != 2**24


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def test_a_data_dictionary_is_not_the_table():
    table = [["opened", "plan", "y"], [date(2024, 1, 2), "a", "bad"]]
    meanings = [["Column", "Meaning"], ["y", "outcome"], ["opened", "a day"], ["plan", "tariff"]]
    assert rows_of(workbook(notes=meanings, data=table), expected="y") == [tuple(table[1])]
    with pytest.raises(pet.PetError, match="--sheet"):
        read(workbook(old=[["Title"], *table], new=table), "y")
