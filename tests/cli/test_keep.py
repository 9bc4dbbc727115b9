"""The option `keep`, in the command, in Python and over HTTP."""

import io
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from openpyxl import load_workbook

import pet
from tests.cli.test_recording import where  # noqa: F401
from tests.support.tables import COSTS, loans

KEPT = ["account", "opened", "owed", "note", "age"]


def accounts(n_rows=30, seed=0):
    return loans(n_rows, seed).with_columns(
        account=pl.int_range(n_rows) + 2**60 + 100 * seed,
        opened=pl.lit(date(2024, 2, 29)),
        owed=pl.lit(Decimal("12.50")),
        note=pl.Series(["007", "=1+1", None] * (n_rows // 3)),
    )


@pytest.mark.parametrize(
    "command",
    ["score", "rank --class bad --top 7", "decide --costs costs.json --capacity decline=10%"],
)
def test_kept_cells_follow_their_rows(run, in_store, where, command):  # noqa: F811
    Path("costs.json").write_text(json.dumps(COSTS))
    Path("in").mkdir()
    tables = [accounts(30, seed).cast({"age": pl.String}) for seed in range(2)]
    tables[1][4, "age"] = "old"
    for number, table in enumerate(tables):
        table.write_parquet(f"in/{number}.parquet")
    verb, *own = command.split()
    keep = "--keep", ",".join(KEPT), "--rejects", "bad.parquet"
    run(verb, "loans", "in", *own, *keep, "-o", "out.parquet", *where)
    found = pl.read_parquet("out.parquet")
    expected = pl.concat(tables)[KEPT]
    assert found.columns[1:6] == KEPT
    assert found[KEPT].schema == expected.schema
    assert found[KEPT].equals(expected[found["index"]])
    assert pl.read_parquet("bad.parquet")["account"].to_list() == [expected[34, "account"]]


def test_kept_text_stays_text(run, in_store):
    accounts(3).write_csv("in.csv")
    for name in "out.csv", "out.xlsx", "out.json":
        run("score", "loans", "in.csv", "--keep", "note", "-o", name)
    assert pl.read_csv("out.csv", infer_schema=False)["note"].to_list() == ["007", "'=1+1", ""]
    cells = load_workbook("out.xlsx").active["B"][1:3]
    assert [(cell.value, cell.data_type) for cell in cells] == [("007", "s"), ("=1+1", "s")]
    results = json.loads(Path("out.json").read_text())["results"]
    assert [each["kept"]["note"] for each in results] == ["007", "=1+1", ""]


def test_a_name_that_the_results_use_is_prefixed(fitted):
    names = ["p_bad", "Version", "index", "input_index", "id"]
    rows = loans(3).with_columns(pl.lit(name).alias(name) for name in names)
    for table in rows, rows.to_pandas(), rows.to_dicts():
        found = fitted.model_.score(table, keep=names).to_frame()
        renamed = ["input_p_bad", "input_Version", "input_input_index", "input_index", "id"]
        assert found[renamed].row(0) == tuple(names)
        assert found["p_bad"].equals(fitted.model_.score(rows).to_frame()["p_bad"])


@pytest.mark.parametrize(("keep", "problem"), [(["nope"], "absent"), (["age", "AGE"], "twice")])
def test_bad_names_are_refused(fitted, keep, problem):
    with pytest.raises(pet.PetError, match=problem):
        fitted.model_.score(loans(3), keep=keep)


def test_keep_over_http(http):
    table = accounts().drop("opened", "owed")
    path = "/v1/models/loans/score"
    kept = table["account", "note", "age"]
    for n_rows in 1, 30:
        reply = http.post(path, json={"rows": table[:n_rows].to_dicts(), "keep": kept.columns})
        assert [each["kept"] for each in reply.json()["results"]] == kept[:n_rows].to_dicts()
    arrow = "application/vnd.apache.arrow.stream"
    body = table.write_ipc_stream(None).getvalue()
    for keep in "account,note,age", json.dumps(kept.columns):
        headers = {"content-type": arrow, "accept": arrow}
        reply = http.post(path, content=body, params={"keep": keep}, headers=headers)
        assert pl.read_ipc_stream(io.BytesIO(reply.content))[kept.columns].equals(kept)
