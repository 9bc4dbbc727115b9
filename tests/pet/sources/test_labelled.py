"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import io
from datetime import date, timedelta

import numpy as np
import openpyxl
import polars as pl
import pyarrow.parquet as pq
import pytest

import pet
from pet.scoring.batches import FileJob
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.read_options import ReadOptions
from pet.sources.source import TableFile
from pet.sources.table_writers import WRITERS
from pet.training.job import digest_of
from pet.training.reading import read_for_training
from pet.training.table import Roles
from tests.support.tables import loans

TABLE = loans(120).with_columns(
    opened=pl.Series([date(2023, 1, 1) + timedelta(3 * day % 200) for day in range(120)]),
    branch=pl.Series(["01234", "1234", "00077"] * 40),
)
CLEAN = TABLE.write_csv()
HEADER, *LINES = CLEAN.splitlines()


def written(method, table=TABLE):
    getattr(table, method)(out := io.BytesIO())
    return out.getvalue()


def delta_parquet():
    encodings = {"region": "DELTA_BYTE_ARRAY", "branch": "DELTA_LENGTH_BYTE_ARRAY"}
    pq.write_table(
        TABLE.to_arrow(), out := io.BytesIO(), use_dictionary=False, column_encoding=encodings
    )
    return out.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("loans")
    for row in [["Loans, 2023"], [], TABLE.columns, *TABLE.rows()]:
        sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def with_cells(column, cells):
    texts = TABLE[column].cast(pl.String).scatter(list(cells), list(cells.values()))
    return TABLE.with_columns(texts).write_csv()


GAPS = TABLE["income"].is_null().arg_true().to_list()
SAME = {
    "semicolons and decimal commas": TABLE.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": TABLE.write_csv(decimal_comma=True),
    "tabs": TABLE.write_csv(separator="\t"),
    "Excel's separator line": "sep=;\n" + TABLE.write_csv(separator=";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("north", "NORTH", 3).replace("good", "Good", 2),
    "a stray full stop": CLEAN.replace("good", "good.", 1).replace("south", "south.", 1),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,,\n", 5),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Loans report\nExported on Monday, by the bank\n\n" + CLEAN,
    "missing markers": with_cells("income", dict(zip(GAPS, ["n/a", "?", "#DIV/0!"], strict=False))),
    "thousands marks": TABLE.with_columns(
        pl.col("income").map_elements("{:,.2f}".format, pl.String)
    ).write_csv(),
    "day first": TABLE.write_csv(date_format="%d/%m/%Y"),
    "month first": TABLE.write_csv(date_format="%m/%d/%Y"),
    "month names": TABLE.write_csv(date_format="%d %b %Y"),
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": written("write_parquet"),
    "gzipped Parquet": gzip.compress(written("write_parquet")),
    "Parquet in the delta encodings": delta_parquet(),
    "Arrow file": written("write_ipc"),
    "Arrow stream": written("write_ipc_stream"),
    "JSON Lines": written("write_ndjson"),
    "Excel": workbook(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, roles=None, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_for_training(
            path, Roles("outcome", **roles or {}), ReadOptions(**options)
        ).labelled()

    return read


def test_the_clean_file_is_read_rightly(read):
    data = read(CLEAN).for_training()
    assert list(data.schema.kinds.values()) == [
        *("numeric", "numeric", "categorical", "numeric", "date", "categorical")
    ]
    assert np.array_equal(data.matrix[1], TABLE["income"].to_numpy(), equal_nan=True)
    assert np.array_equal(data.matrix[4], TABLE["opened"].dt.epoch("ms"))
    assert data.schema.features[5].categories == ("00077", "01234", "1234")


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_same_table(read, form):
    assert digest_of(read(SAME[form]).for_training()) == digest_of(read(CLEAN).for_training())


AMBIGUOUS = {
    "1,234": (
        "amount;outcome\n" + "1,234;good\n2,500;bad\n" * 20,
        "'1,234' is ambiguous.*--decimal",
        {"decimal": ","},
        1.234,
    ),
    "day or month": (
        "opened,outcome\n" + "02/01/1970,good\n03/04/1970,bad\n" * 20,
        "day or the month.*--date-order",
        {"date_order": "dmy"},
        86_400_000,
    ),
    "totals": (
        CLEAN + "Total,99,,5000,,,\n",
        "line 122.*totals.*--skip-last 1",
        {"skip_last": 1},
        70,
    ),
    "dashes for units": (
        "\n".join([HEADER, "-,-,,-,,,", *LINES]),
        "line 2.*units.*--skip-first 1",
        {"skip_first": 1},
        70,
    ),
    "units": (
        "\n".join([HEADER, "years,EUR,,EUR,,,", *LINES]),
        "line 2.*units.*--skip-first 1",
        {"skip_first": 1},
        70,
    ),
    "stray text": (
        with_cells("income", {7: "ask Finance"}),
        r"row 7 \(line 9\), column 'income'.*--missing 'ask Finance'.*--categorical",
        {"missing": ("ask Finance",)},
        70,
    ),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, form):
    content, message, options, first_value = AMBIGUOUS[form]
    with pytest.raises(pet.PetError, match=message):
        read(content)
    assert read(content, **options).for_training().matrix[0, 0] == first_value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("outcome", "result"), "no target column 'outcome'"),
        (CLEAN.replace("bad", "good"), "only one class"),
        (CLEAN.replace("amount", "age"), "duplicate column names: 'age'"),
        (CLEAN + '1,2,"north\n', "line 122 opens a quote"),
        (CLEAN + "1,2\n", r"line 122\).*2 fields"),
        (with_cells("income", {3: "inf"}), "row 3.*'income'"),
        (b"// exported\n" + SAME["JSON Lines"], r"line 1\).*not valid JSON"),
        (SAME["Parquet"][:-30], "damaged"),
        (SAME["gzip"][:-30], "damaged"),
        (b"PK\x03\x04 not a workbook", "Excel"),
        (bytes(range(256)), "known format"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 40 else "",
)
def test_a_bad_file_gets_a_clear_error(read, content, message):
    with pytest.raises(pet.PetError, match=message):
        read(content).for_training()


def test_identifiers_free_text_and_unlabelled_rows_are_left_out_aloud(read):
    table = TABLE.with_columns(
        loan_id=pl.int_range(1000, 1120),
        note=pl.format("called the client about item {}", pl.int_range(120)),
        outcome=pl.when(pl.int_range(120) > 2).then("outcome"),
    )
    labelled = read(table.write_csv(), {"reads_text": False})
    assert labelled.features.shape == (117, 6)
    said = " ".join(labelled.remarks)
    for remark in (
        "3 unlabelled rows",
        "'loan_id': it only follows the order",
        "'note': it is an identifier or free text",
    ):
        assert remark in said
    assert "loan_id" in read(table.write_csv(), {"kinds": {"loan_id": "numeric"}}).features


def test_a_repeating_identifier_is_pointed_out(read):
    table = loans(600).with_columns(customer_id=pl.int_range(600) // 3).write_csv()
    assert "--group customer_id" in " ".join(read(table).remarks)
    assert not read(table, {"group": "customer_id"}).remarks


def test_diagnosis_codes_stay_categories(read, data):
    table = pl.read_parquet(data / "large/readmission.parquet").head(20_000)
    table = table.select("diag_1", "diag_2", "diag_3", "num_medications", outcome="class")
    kinds = read(table.write_csv()).for_training().schema.kinds
    assert list(kinds.values()) == ["categorical"] * 3 + ["numeric"]


def test_text_stays_text_in_csv_and_excel():
    texts = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-5", "http://example.com"]
    outputs = {form: io.BytesIO() for form in ("csv", "excel")}
    for form, out in outputs.items():
        with WRITERS[form](out) as write:
            write(pl.DataFrame({"=name": texts}))
    assert outputs["csv"].getvalue().decode().split() == [
        *("'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "-5", "http://example.com")
    ]
    cells = [row[0] for row in openpyxl.load_workbook(outputs["excel"]).active]
    assert [cell.value for cell in cells] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


@pytest.mark.parametrize("options", [{}, {"top": 5, "group": "region"}])
def test_batches_of_exact_and_untidy_categories_rank_alike(fitted, tmp_path, options):
    model, table = fitted.model_, loans(60, 1)
    table.write_parquet(tmp_path / "exact")
    table.with_columns(pl.col("region").str.to_uppercase() + "\u00a0").write_csv(
        tmp_path / "untidy"
    )
    job = FileJob(Query(model, parse_options("rank", {"class": "bad", **options})))
    files = (TableFile(tmp_path / name, ReadOptions()) for name in ("exact", "untidy"))
    [results] = job.results(part for file in files for part in job.parts(file))
    assert results.to_frame().equals(
        model.rank(pl.concat([table] * 2), "bad", **options).to_frame()
    )


def test_a_marker_for_missing_wins_over_a_known_category(fitted, tmp_path):
    model, table = fitted.model_, loans(60, 1)
    table.write_parquet(tmp_path / "table")
    job = FileJob(Query(model, parse_options("score", {})))
    [results] = job.results(
        job.parts(TableFile(tmp_path / "table", ReadOptions(missing=("South",))))
    )
    blanked = table.with_columns(pl.col("region").replace("south", None))
    assert np.array_equal(results.probabilities, model.predict_proba(blanked))


def test_the_order_of_a_frames_own_categories_does_not_matter(fitted):
    table = loans(60, 1)
    names = sorted(set(table["region"]))
    for order in names, names[::-1]:
        coded = table.cast({"region": pl.Enum(order)})
        assert np.array_equal(fitted.predict_proba(coded), fitted.predict_proba(table))
