"""`pet monitor`, on a file and on the log."""

import doctest
import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from registry.monitoring import monitor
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
        (loans(5), ["--ignore", "agee"], "no feature 'agee'"),
        (loans(5), ["--target", "paid"], "no column 'paid'"),
        (loans(5), ["--by", "Region+sx"], "no column 'sx'"),
        (loans(5), ["--horizon", "soon"], "not a span"),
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
    nothing = run("monitor", "loans", "--since", "2200-01-01", "--report", "a.html", ok=False)
    assert nothing.status == 4
    assert "There are no rows" in nothing.out
    assert "There are no rows" in Path("a.html").read_text()


def test_retries_and_trials_change_nothing(in_store, run, monkeypatch, tmp_path):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    rows = loans(600, 9).with_row_index("id")
    rows.write_csv("rows.csv")
    rows[:200].write_csv("retried.csv")
    outcomes = rows.select(
        "id", outcome=pl.when(pl.col("id") % 3 > 0).then("outcome").otherwise(pl.lit("bad"))
    )
    run("score", "loans@v2", "rows.csv", "--id", "id", "-o", "out.csv")
    run("score", "loans", "rows.csv", "--id", "id", "-o", "out.csv")
    before = monitor("loans", outcomes=outcomes.to_pandas())
    run("score", "loans", "retried.csv", "--id", "id", "-o", "out.csv")
    run("score", "loans@v2", "rows.csv", "--id", "id", "-o", "out.csv")
    run("score", "loans@v2", "rows.csv", "-o", "out.csv")
    after = monitor("loans", outcomes=outcomes)
    assert (after.status, after.findings) == (3, before.findings)
    assert after.rows == after.outcomes.coverage.measured == monitor("loans").rows == 600
    assert "2,000 records of retries and trials" in after.notes[0]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_table_of_the_log_keeps_its_times_and_actions(in_store, name):
    number = pl.int_range(1200)
    table = loans(1200, 9).with_columns(
        decision_id=number,
        time=pl.lit(datetime.now(UTC)) - pl.duration(days=number % 2 * 100),
        action=pl.when(number % 3 == 0).then(pl.lit("decline")).otherwise(pl.lit("approve")),
        outcome=pl.when(number % 3 > 0).then("outcome"),
        acted_on=number < 600,
    )
    (table.write_csv if name.endswith("csv") else table.write_parquet)(name)
    coverage = monitor("loans", name, horizon="90d").outcomes.coverage
    assert (coverage.rows, coverage.young, coverage.measured) == (600, 300, 200)
    assert coverage.unseen_actions == ("decline",)


@pytest.mark.parametrize("as_date", [True, False])
def test_a_file_is_divided_by_the_time_column(home, run, no_charts, as_date):
    def dated(seed):
        day = pl.int_range(1000) // 10 + 100 * seed
        return loans(1000, seed).with_columns(day=day.cast(pl.Date) if as_date else day)

    dated(0).write_csv("past.csv")
    run(
        "train",
        "past.csv",
        "--target",
        "outcome",
        "--name",
        "m",
        "--time",
        "day",
        "--method",
        "c4.4",
    )
    recent = dated(1).with_columns(age=pl.when(pl.int_range(1000) < 880).then("age"))
    recent = recent.drop("outcome").sample(fraction=1, shuffle=True, seed=0)
    history = monitor("m@v1", recent).features
    gaps = [each["gaps"] for each in next(f for f in history if f.name == "age").history]
    assert (gaps[0], gaps[-1]) == (0, 1)


def test_the_example_in_the_docstring(home, no_charts, fitted):
    names = {"classifier": fitted, "fresh": loans(300, 9)}
    [example] = doctest.DocTestFinder().find(monitor, globs=names)
    assert doctest.DocTestRunner().run(example) == (0, 4)


def test_a_column_that_the_log_lacks_comes_from_the_outcomes(in_store, run, monkeypatch, tmp_path):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    rows = loans(1200, 9).with_row_index("id")
    rows.write_csv("rows.csv")
    Path("costs.json").write_text(json.dumps(COSTS))
    run("decide", "loans", "rows.csv", "--costs", "costs.json", "--id", "id", "-o", "out.csv")
    known = rows.with_columns(approved=pl.read_csv("out.csv")["action"] == "approve").select(
        "approved",
        id=pl.col("id").cast(pl.String).str.zfill(6),
        outcome=pl.when("approved").then("outcome"),
        sex=pl.when(pl.col("age") > 40).then(pl.lit("<m>")).otherwise(pl.lit("f")),
    )
    known.reverse().write_csv("outcomes.csv")
    asked = "monitor", "loans", "--outcomes", "outcomes.csv", "--by", "Sex,sex+region"
    found = run(*asked, "--json", "--report", "a.html").json
    shares = known.group_by("sex").agg(pl.mean("approved"))
    own = {s["value"]: s["actions"]["approve"] for s in found["segments"] if s["column"] == "sex"}
    assert own == pytest.approx(dict(shares.iter_rows()))
    assert {rate["share"] for rate in found["segments"][0]["error_rates"]} == {None}
    assert list(found["outcomes"]["segments"]) == ["sex", "sex+region"]
    assert found["fairness"]["proxies"][0]["features"][0]["feature"] == "age"
    page = Path("a.html").read_text()
    assert "Treatment by sex+region" in page
    assert "<m>" not in page

    partial = monitor("loans", outcomes=known.filter("approved"), by="sex")
    assert partial.status == 4
    assert "Give it for every row" in partial.not_judged
    assert "no column 'sx'" in run(*asked, "--by", "sx+age", ok=False).err
