"""`pet monitor`, on a file and on the log."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.support.tables import COSTS, loans


def test_a_file_gives_a_status_a_sentence_and_a_page(in_store, run):
    loans(500, 9).drop("outcome").write_csv("rows.csv")
    assert run("monitor", "loans", "rows.csv").out.startswith("Nothing found in 500 rows.")
    loans(500, 9).with_columns(pl.col("amount") * 100).write_csv("rows.csv")
    found = run("monitor", "loans", "rows.csv", "--by", "Region", "--report", "a.html", ok=False)
    assert found.status == 3
    assert "Look at the feed of 'amount'" in found.out
    assert "By region" in Path("a.html").read_text()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (loans(5).drop("age"), [], "no column 'age'"),
        (loans(5).clear(), [], "no rows"),
        (loans(5).with_columns(outcome=pl.lit("late")), [], "'late' is not one of"),
        (loans(5), ["--since", "7d"], "apply to the decision log"),
    ],
)
def test_bad_input_is_an_error_and_no_finding(in_store, run, rows, options, message):
    rows.write_csv("rows.csv")
    refused = run("monitor", "loans", "rows.csv", *options, ok=False)
    assert refused.status == 1
    assert message in refused.err


def test_each_record_is_judged_by_the_answer_it_was_given(in_store, run, monkeypatch, tmp_path):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    rows = loans(600, 9).with_row_index("id")
    rows[:400].write_csv("first.csv")
    rows[400:].write_csv("second.csv")
    rows.select("id", "outcome").write_csv("outcomes.csv")
    Path("costs.json").write_text(json.dumps(COSTS))
    run("decide", "loans", "first.csv", "--costs", "costs.json", "--id", "id", "-o", "1.csv")
    run("score", "loans@v2", "second.csv", "--id", "id", "-o", "2.csv")
    given = pl.concat(pl.read_csv(name)["p_bad"] for name in ("1.csv", "2.csv"))
    asked = "monitor", "loans", "--outcomes", "outcomes.csv", "--by", "version", "--since", "1d"
    found = run(*asked, "--json", "--report", "a.html").json
    assert (found["version"], found["rows"], found["outcomes"]["known"]) == (1, 600, 600)
    assert found["outcomes"]["overall"][0]["predicted"] == pytest.approx(given.mean())
    assert [each["known"] for each in found["outcomes"]["segments"]["version"]] == [400, 200]
    assert "400 by version 1, 200 by version 2" in found["notes"][0]
    assert "no decisions" in run("monitor", "loans", "--since", "2200-01-01", ok=False).err
