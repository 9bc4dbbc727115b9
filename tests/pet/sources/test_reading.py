"""Rows never vanish or shift between a file and its results, and values keep every digit."""

import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import pet
from pet.sources.batch import joined, stacked_column
from pet.sources.json_lines import JSON_BATCH
from pet.sources.read_options import ReadOptions
from pet.sources.source import TableFile
from pet.sources.table_writers import WRITERS
from pet.tables.frames import series_of_values
from tests.support.tables import loans

ROWS = loans(6, 1).drop("outcome")
HEADER, *LINES = ROWS.write_csv().splitlines()
EMPTY = "," * (ROWS.width - 1)
WITH_EMPTY_ROW = "\n".join([HEADER, LINES[0], EMPTY, "", LINES[1]]) + "\n"


def read(content, expected=(), sparse=False, choose=list, **options):
    content = content.encode() if isinstance(content, str) else content
    table = TableFile(io.BytesIO(content), ReadOptions(**options), sparse=sparse)
    return joined(list(table.batches(expected, choose))), " ".join(table.remarks)


def rows_of(content, **options):
    batch, _ = read(content, **options)
    batch.raise_first_fault()
    return batch.frame.rows()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def written(form, *frames):
    with WRITERS[form](out := io.BytesIO()) as write:
        for frame in frames:
            write(frame)
    return io.BytesIO(out.getvalue())


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    "rows",
    [
        [("1", "ok", "5"), ("2", '"big', "6"), ("3", "ok", ""), ("4", '27" tv', "8")],
        [("1", "5", "ok"), ("2", "6", '"15 inch'), ("3", "7", '17"')],
        [("1", "a", "b"), ("2", '"c', "d"), ("3", "e", 'f"')],
        [("ok", "1", "5"), ('"big', "2", "6"), ('tv"', "3", "7")],
        [("a", "b", "c"), ("d", '"e', "f"), ("g", 'h"', "i")],
    ],
)
def test_a_stray_quote_swallows_no_rows(rows, separator):
    content = "".join(separator.join(row) + "\n" for row in [("x", "y", "z"), *rows])
    with pytest.raises(pet.PetError, match=r"line 3 opens a quote.*--multiline no"):
        read(content, "xyz")
    assert rows_of(content, expected="xyz", multiline="no") == rows
    assert read(content, "xyz", multiline="yes")[0].frame.height == 2


@pytest.mark.parametrize(
    "note",
    [
        "two\nlines",
        "a, b, c\nd",
        "12 Main St\nSpringfield, IL, 62701",
        "a, b\n\nc, d, e\nf",
        'a "b"\n',
    ],
)
@pytest.mark.parametrize("order", ["xyn", "xny", "nxy"])
def test_a_quoted_cell_may_span_lines(note, order):
    table = pl.DataFrame({"x": ["1", "2"], "y": ["u", "v"], "n": [note] * 2}).select(*order)
    assert rows_of(table.write_csv(), expected=order) == table.rows()


def test_lines_read_one_by_one_keep_their_whole_quotes():
    assert rows_of('x,y,z\n"a,""b""", "c,\n', multiline="no") == [('a,"b"', '"c', "")]


def test_empty_rows_keep_their_places_except_at_the_end():
    batch, said = read("x,y\n1,2\n,\n\n3,4\n,,\n,\n")
    assert batch.frame["x"].to_list() == ["1", "", "3"]
    assert (batch.lines.tolist(), batch.faults) == ([2, 3, 5], [])
    assert "1 empty row as missing" in said
    assert "2 empty rows at the end" in said
    assert rows_of("x,y\n1,2\n,3\n") == [("1", "2"), ("", "3")]
    assert rows_of("x,y\n,\n") == []
    assert rows_of('x\n1\n\n""\n2\n') == [("1",), ("",), ("",), ("2",)]


def test_what_is_left_out_is_counted():
    content = "Report\n\nx,y,z\nm,m,m\n1,2,3\nx,y,z\n4,5,6\nTotal,7,9\n,,\n"
    with pytest.raises(pet.PetError, match=r"line 8.*totals"):
        read(content, skip_first=1)
    batch, said = read(content, skip_first=1, skip_last=1)
    assert batch.frame["x"].to_list() == ["1", "4"]
    for remark in ("1 line above", "1 row under", "1 repeat of the header", "1 row at the end"):
        assert remark in said


@pytest.mark.parametrize("method", ["write_csv", "write_parquet", "write_ipc", "write_ndjson"])
def test_rows_are_counted_when_no_column_is_kept(method):
    getattr(ROWS, method)(out := io.BytesIO())
    assert read(out.getvalue(), choose=lambda names: [])[0].frame.shape == (6, 0)


def test_a_key_that_appears_late_is_kept():
    content = '{"x": 1}\n' * JSON_BATCH + '{"X": 2, "late": "a"}\n'
    batch, _ = read(content, sparse=True)
    assert (batch.frame.height, batch.faults) == (JSON_BATCH + 1, [])
    assert batch.frame.tail(2).rows() == [(1, None), (2, "a")]
    assert [fault.row for fault in read(content, ["late"])[0].faults] == list(range(JSON_BATCH))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_first_accent_may_come_late(encoding, pack):
    batch, said = read(pack(("x,y\n" + "a,b\n" * 40_000 + "Zoë,5 €\n").encode(encoding)))
    assert (batch.frame.columns, batch.frame.row(-1)) == (["x", "y"], ("Zoë", "5 €"))
    assert bool(said) == (encoding == "cp1252")


def test_a_guessed_encoding_is_named():
    content = "x,y\nŁódź,1\n".encode("cp1250")
    assert all(part in read(content)[1] for part in ("windows-1252", "£ódŸ", "--encoding"))
    batch, said = read(content, encoding="windows-1250")
    assert (batch.frame["x"][0], said) == ("Łódź", "")


def test_a_sheets_cells_keep_their_types():
    rows = [
        [1, 1.234, True, date(2024, 1, 2), "007", 1.234],
        [],
        [2.0, 2, " ", datetime(2024, 1, 2, 3), "a", "2,5"],
    ]
    batch, said = read(workbook([list("abcdef"), *rows]))
    assert batch.frame.dtypes[:5] == [pl.Int64, pl.Float64, pl.Boolean, pl.Datetime, pl.String]
    assert batch.frame["f"].to_list() == series_of_values("f", [1.234, None, "2,5"]).to_list()
    assert "1 empty row as missing values (line 3)" in said


@pytest.mark.parametrize("cells", [(2**53 + 1, 0.5), (1.234, "2,5"), (None, 3), (True, 2)])
def test_batches_of_different_types_join_as_one_batch_would(cells):
    column = stacked_column([pl.Series("x", [cell]) for cell in cells])
    whole = series_of_values("x", cells)
    assert (column.dtype, column.to_list()) == (whole.dtype, whole.to_list())


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128, pl.Decimal(38, 0)])
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "arrow", "excel"])
def test_long_numbers_are_written_whole(form, dtype):
    numbers = [10**18 + step for step in range(4)]
    out = written(form, pl.DataFrame({"id": numbers}).cast(dtype))
    assert [int(cell) for (cell,) in rows_of(out.getvalue())] == numbers


def test_excel_gets_as_text_what_it_would_change():
    moment = datetime(2024, 1, 2, tzinfo=UTC)
    cells = {"a": Decimal("1.25"), "b": Decimal("0.12345678901234567891"), "c": moment}
    sheet = openpyxl.load_workbook(written("excel", pl.DataFrame([cells]))).active
    assert [cell.value for cell in sheet[2]] == [1.25, str(cells["b"]), moment.isoformat()]


def test_a_later_batch_is_not_forced_into_the_first_ones_type():
    numbers, codes = pl.DataFrame({"id": [7]}), pl.DataFrame({"id": ["007"]})
    with pytest.raises(pet.PetError, match="'id' changes"):
        written("parquet", numbers, codes)
    table = pl.read_parquet(written("parquet", numbers.clear(), codes, numbers))
    assert table["id"].to_list() == ["007", "7"]


def test_every_file_of_a_folder_is_scored_or_reported(run, in_store):
    Path("parts").mkdir()
    ROWS[:2].write_parquet("parts/000001_0")
    ROWS[2:4].write_ndjson("parts/part-1.parquet.gzip")
    ROWS[4:].write_csv("parts/z.csv")
    ROWS.write_parquet("parts/_late.parquet")
    Path("parts/_SUCCESS").touch()
    ROWS.write_parquet("whole")
    scored = run("score", "loans", "parts")
    assert scored.out == run("score", "loans", "whole").out
    assert "_late.parquet" in scored.err
    assert "_SUCCESS" not in scored.err
    Path("parts/notes").write_text("not a table")
    assert "notes: no column" in run("score", "loans", "parts", ok=False).err


def test_results_and_rejects_add_up_to_the_rows_given(run, in_store):
    Path("rows").write_text(WITH_EMPTY_ROW + "1,2\n" + LINES[2])
    scored = run("score", "loans", "rows", "--rejects", "bad.parquet")
    assert pl.read_csv(scored.out.encode())["index"].to_list() == [0, 1, 2, 4]
    assert pl.read_parquet("bad.parquet")["index"].to_list() == [3]
    assert "1 empty row as missing values (line 3)" in scored.err


def test_the_formula_guard_is_counted(run, in_store):
    ROWS.with_columns(id=pl.Series(["-Nx3", "@bob", "007", "-5", "a", "b"])).write_csv("rows")
    assert "before 2 cells" in run("score", "loans", "rows", "--id", "id").err
    assert not run("score", "loans", "rows", "--id", "id", "-o", "out.parquet").err


@pytest.mark.parametrize(
    ("route", "key"), [("invocations", "predictions"), ("score", "results")], ids=str
)
def test_an_empty_row_of_a_body_is_scored_like_nulls(http, route, key):
    url, rows = f"/v1/models/loans/{route}", ROWS.to_dicts()
    reply = http.post(url, content=WITH_EMPTY_ROW, headers={"content-type": "text/csv"}).json()
    records = [rows[0], dict.fromkeys(ROWS.columns), rows[1]]
    body = json.dumps({"rows" if route == "score" else "instances": records})
    assert reply[key] == http.post(url, content=body).json()[key]
    assert "1 empty row" in reply["warnings"][0]


@pytest.mark.parametrize("command", ["score", "rank --class bad"])
def test_a_sheet_of_mixed_cells_keeps_its_ids(run, in_store, command):
    ids = [1, "007", 2.5, 10**14 + 1, "a", 6]
    rows = [[name, *row] for name, row in zip(ids, ROWS.rows(), strict=True)]
    rows[5][1] = "old"
    Path("rows").write_bytes(workbook([["id", *ROWS.columns], *rows]))
    name, *options = command.split()
    run(name, "loans", "rows", *options, "--id", "id", "--rejects", "bad.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").sort("index")["id"].to_list() == list(map(str, ids[:5]))
    assert pl.read_csv("bad.csv").select("index", "age").rows() == [(5, "old")]
