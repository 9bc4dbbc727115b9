"""`pet log` and `pet audit`, on records that the log's own writer made."""

import io
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import pet
import registry
from pet.decisions.options import parse_options
from pet.decisions.query import Query
from pet.records.blocks import Recorder
from pet.records.writing import PendingRecords
from tests.support.stores import force
from tests.support.tables import COSTS, loans, sales

ROWS = loans(300, 5).with_row_index("key").with_columns(pl.format("00{}", "key").alias("key"))


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("PET_DECISION_LOG", str(folder := tmp_path / "log"))

    def record(rows, kind="score", version=1, model=None, **options):
        model = model or registry.load_model(f"loans@v{version}")
        query = Query(model, parse_options(kind, {"id": "key"} | options))
        read, recorder = query.read(rows), Recorder(query)
        with PendingRecords(folder, "loans", version, recorder) as pending:
            pending.add(recorder.block(read, query.answer_read(read)))
            pending.commit()

    return record


def test_the_labelled_log_is_taken_as_it_is(home, run, record, no_charts):
    rows = ROWS.rename({"age": "day", "income": "time", "outcome": "action"})
    loans(400).rename({"age": "day", "income": "time", "outcome": "action"}).write_csv("old.csv")
    run("train", "old.csv", "--name", "loans", "--target", "action", "--method", "c4.4")
    force("loans", 1)
    record(rows)
    record(rows[:20], "decide", costs=COSTS)
    rows[:250].select("action", id=pl.col("key").cast(int)).write_csv("outcomes.csv")
    for file in map(Path, ("new.csv", "new.parquet")):
        file.touch(0o644)
        said = run("log", "loans", "--outcomes", "outcomes.csv", "-o", file).err
        assert "320 decisions, 250 with an outcome" in said
        assert "20 had an id that was scored more than once" in said
        assert file.stat().st_mode & 0o777 == 0o600
    rows[:250].write_csv("plain.csv")
    plain, *logged = (
        run("evaluate", "loans", file, "--json").json["metrics"]
        for file in ("plain.csv", "new.csv", "new.parquet")
    )
    assert logged == [pytest.approx(plain)] * 2
    run("promote", "loans", 1, "--data", "new.csv")
    run("train", "new.csv", "--like", "loans", "--name", "loans")
    assert registry.load_model("loans@v2").schema.names == ["day", "time", "region", "amount"]


def test_versions_with_other_columns_share_one_table(in_store, run, record):
    record(ROWS[:3])
    other = ROWS.select(age=pl.format("a{}", pl.col("age") // 20), debt="amount", key="key")
    record(
        other[:2],
        version=9,
        model=pet.learner("c4.4").fit(other.drop("key"), ROWS["outcome"]).model_,
    )
    run("log", "loans", "--since", "1h", "-o", "all.parquet")
    found = pl.read_parquet("all.parquet")
    assert Path("all.parquet").stat().st_mode & 0o777 == 0o600
    assert (found["age"].dtype, found["debt"].count(), found["region"].count()) == (pl.String, 2, 3)
    assert pl.read_csv(io.StringIO(run("log", "loans").out)).columns == found.columns
    Path("y.csv").write_text("id,y\n000,bad\n")
    said = run("log", "loans", "--outcomes", "y.csv", "--target", "y").err
    assert "did not read 'income', 'region', 'amount'" in said
    assert "no decisions" in run("log", "loans", "--until", "1h", ok=False).err
    assert "inside the log" in run("log", "loans", "-o", "log/all.csv", ok=False).err


def test_an_audit_replays_every_record_of_an_id(in_store, run, record):
    rows = ROWS[:20].with_columns(region=pl.lit("moon"), income=None, loss=2.0)
    costs = COSTS | {"approve": {"good": 0, "bad": {"column": "loss"}}}
    record(rows, priors={"bad": 0.1, "good": 0.9})
    record(rows, "decide", 2, costs=costs, reasons={"class": "bad", "top": 1})
    record(rows, "decide", costs=COSTS, capacity={"decline": 1})
    record(rows, "rank", top=1, **{"class": "bad"})
    found = run("audit", "loans", "003", "--json").json["decisions"]
    assert [len(each["replay"]["checked"]) for each in found] == [1, 2, 1, 1]
    assert found[1]["inputs"] == rows.drop("key", "outcome").row(3, named=True)
    assert found[1]["replay"]["reasons"]["class"] == "bad"
    text = run("audit", "loans", "003").out
    for part in ("scored 4 times", "The action was not checked", "The rank was not checked"):
        assert part in text
    assert run("audit", "loans", found[1]["decision_id"], "--json").json["decisions"] == found[1:2]
    assert "no logged decision" in run("audit", "loans", "3", ok=False).err


def test_an_audit_follows_the_stored_policy_and_reads_dates(home, run, record):
    rows, labels = sales(300)
    registry.log_model(pet.learner("c4.4").fit(rows, labels), "loans")
    costs = {"skip": {0: 0, 1: 5}, "call": {0: 1, 1: 0}}
    force("loans", 1)
    registry.set_policy("loans", costs, {"call": 0.2}, rows)
    record(rows[:40].with_columns(key=pl.lit("a")), "decide", 2)
    text = run("audit", "loans", "a").out
    assert text.count("the same probabilities and action.") == text.count("held to 20%") == 40


def test_an_audit_fails_unless_the_replay_confirms_it(in_store, run, record):
    record(ROWS[:1], "decide", costs=COSTS)
    [file] = Path("log").rglob("*.parquet")
    changed = pl.read_parquet(file).with_columns(pl.col("p_bad") + 1e-9, action=pl.lit("wait"))
    pq.write_table(changed.to_arrow().cast(pq.read_schema(file)), file)
    record(ROWS[1:2], version=2, model=registry.load_model("loans@v1"))
    record(ROWS[2:3], version=9, model=registry.load_model("loans@v1"))
    problems = "probability of 'bad' is", "now has the checksum", "has no version 9"
    for key, problem in zip(ROWS["key"], problems, strict=False):
        outcome = run("audit", "loans", key, ok=False)
        assert (outcome.status, problem in outcome.out, "income" in outcome.out) == (1, True, True)
    assert "and was 'wait'" in run("audit", "loans", "000", "--json", ok=False).out
