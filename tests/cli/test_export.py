"""`pet export`."""

import doctest
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

import registry
from tests.pet.export.engines import in_onnx
from tests.support.tables import loans


def test_onnx_is_checked_on_a_file(in_store, run):
    rows = loans(50, seed=3)
    rows[0, "age"] = None
    rows.write_csv("rows.csv", separator="|")
    out = run("export", "loans", "-o", "loans.onnx", "--data", "rows.csv", "--separator", "|").out
    assert "50 rows of the data" in out and "no answer for 1 row" in out
    expected = registry.load_model("loans").predict_proba(rows[1:])
    np.testing.assert_allclose(in_onnx("loans.onnx", rows[1:]), expected, atol=1e-9)


def test_sql_reads_the_table_that_it_was_checked_on(in_store, run):
    with closing(sqlite3.connect("bank.db")) as connection:
        loans(20).to_pandas().to_sql("cases", connection)
        loans(30).to_pandas().to_sql("others", connection)
    out = run("export", "loans@v2", "-o", "loans.sql", "--table", "cases", "--data", "bank.db").out
    assert "20 rows of the data" in out
    assert 'FROM "cases"' in Path("loans.sql").read_text()
    loans(10).write_csv("rows.csv")
    out = run("export", "loans@v2", "-o", "loans.sql", "--table", "new", "--data", "rows.csv").out
    assert "10 rows of the data" in out


def test_the_example_in_python(in_store):
    [example] = doctest.DocTestFinder().find(registry.export, globs={"applications": loans(100)})
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_a_failure_is_one_line_and_writes_nothing(in_store, run):
    assert ".onnx or .sql" in run("export", "loans", "-o", "loans.txt", ok=False).err
    assert (
        "absent.csv" in run("export", "loans", "-o", "a.onnx", "--data", "absent.csv", ok=False).err
    )
    assert not list(Path().iterdir())
