"""`pet log` and `pet audit`, on records that the log's own writer made."""

import doctest
import io
import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import pet
import registry
from pet.decision_log.blocks import Recorder
from pet.decision_log.writing import PendingRecords
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.for_model import read_as
from pet.sources.read_options import ReadOptions
from pet.sources.source import TableFile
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
    run("train", "new.csv", "--like", "loans", "--name", "loans", "--horizon", 0)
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


TEXTS = [
    "-", "+x", "=x", "@x", "'-", "''=x", "'a", "'", "'-5", "-5", " =x", " a", "007", "1.50", "1e5",
    "NA", "None", "true", "a,b", 'a"b', "a\\,b", "a\nb", "\tx",
]  # fmt: skip


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "arrow", "xlsx"])
def test_what_is_written_reads_back_exactly(home, run, record, suffix):
    n = len(TEXTS)
    rows = pl.DataFrame(
        {
            "=grade": TEXTS,
            "x": [0.1 + 0.2, 1.234, -1e-300, 1e20, None, *(k / 7 for k in range(n - 5))],
            "opened": [datetime(1890 + 9 * k, 1, 2, k, 3, 4, 5000 * k) for k in range(n)],
        }
    )
    fitted = pet.learner("c4.4").fit(pl.concat([rows] * 2), ["a"] * n + ["b"] * n)
    registry.log_model(fitted, "loans")
    sent = rows.with_columns(key="=grade").to_dicts()
    sent[0]["opened"], sent[1]["opened"] = "9999-12-31T23:59:59-05:00", "0001-01-01T00:00:00+01:00"
    record(sent)
    run("log", "loans", "-o", file := Path(f"log.{suffix}"))
    kinds = fitted.model_.schema.kinds | {"id": None, "p_a": "numeric"}
    [(batch, found)] = read_as(TableFile(file, ReadOptions()), kinds, fitted.model_.schema)
    logged = registry.read_log("loans")
    assert not batch.faults and found["id"].to_list() == TEXTS
    assert all(found[name].equals(logged[name]) for name in kinds)
    run("score", "loans@v1", file, "--id", "id", "-o", file := Path(f"scores.{suffix}"))
    kinds = {"id": None, "p_a": "numeric"}
    [(_, found)] = read_as(TableFile(file, ReadOptions()), kinds, fitted.model_.schema)
    assert found.rows() == logged.select("id", "p_a").rows()
    if suffix == "csv":
        assert pl.read_csv(file)["id"][:4].to_list() == ["'-", "'+x", "'=x", "'@x"]
        audited = registry.audit("loans", "-")
        assert audited.confirmed and audited.decisions[0]["inputs"]["opened"] == sent[0]["opened"]


def test_an_apostrophe_in_anybody_elses_file_is_kept(tmp_path):
    (path := tmp_path / "theirs.csv").write_text("grade,x\n'-,1\n'=a,2\n")
    [batch] = TableFile(path, ReadOptions()).batches(["grade", "x"], list)
    assert batch.frame["grade"].to_list() == ["'-", "'=a"]


@pytest.mark.parametrize("name", ["*", "^.*$", "a.b"])
def test_a_column_named_like_a_pattern_reads_back(in_store, run, record, name):
    rows = [row | {name: 2.5} for row in ROWS[:3].to_dicts()]
    record(rows, "rank", value=name, **{"class": "bad"})
    record(rows[:1], "rank", group=name, **{"class": "bad"})
    for file, read in (("all.csv", pl.read_csv), ("all.parquet", pq.read_table)):
        run("log", "loans", "--since", "1h", "-o", file)
        assert len(read(file)[name]) == 4
    run("log", "loans", "-o", "all.jsonl")
    assert json.loads(Path("all.jsonl").read_text().splitlines()[0])[name] == "2.5"
    assert run("audit", "loans", "001", "--json").json["decisions"][0]["inputs"][name] == 2.5
    assert registry.forget("loans", "001").erased == 1
    for table in ({"id": ["001"]}, [{"id": "001"}], pl.DataFrame({"id": ["001"]})):
        assert registry.forget("loans", table).not_found == ["001"]
    Path("y.csv").write_text("id,y\n002,bad\n")
    assert "1 with" in run("log", "loans", "--outcomes", "y.csv", "--target", "y").err


def test_retraining_finds_the_time_weight_and_group(home, run, monkeypatch, no_charts):
    monkeypatch.setenv("PET_DECISION_LOG", "log")
    place = pl.int_range(300)
    rows = ROWS.with_columns(
        time=pl.date(2025, 1, 1) + pl.duration(days=place), w=place % 2 + 1.5, firm=place // 3
    )
    rows.drop("key").write_csv("old.csv", separator=";", decimal_comma=True)
    roles = "--time", "time", "--weight", "w", "--group", "firm"
    run("train", "old.csv", "--name", "loans", "--target", "outcome", "--method", "c4.4", *roles)
    force("loans", 1)
    rows = rows.with_columns(loans(300, 6))
    rows.write_csv("new.csv", separator=";", decimal_comma=True)
    run("score", "loans", "new.csv", "--id", "key")
    rows.select("outcome", id="key").write_csv("outcomes.csv")
    run("log", "loans", "--outcomes", "outcomes.csv", "-o", "labelled.csv")
    found = pl.read_csv("labelled.csv", try_parse_dates=True)
    assert found.select("time", "w", "firm").equals(rows.select("time", "w", "firm"))
    assert found["acted_on"].all() and "record_time" in found
    run("train", "labelled.csv", "--like", "loans", "--name", "loans")
    old, new = (
        registry.load_model(f"loans@v{n}").schema.column("income", "numeric") for n in (1, 2)
    )
    assert new.conventions == old.conventions and new.conventions.decimal == ","
    assert new.distribution.high == rows["income"].max()
    run("evaluate", "loans", "labelled.csv")
    run("recalibrate", "loans", "labelled.csv")
    run("promote", "loans", 1, "--data", "labelled.csv")
    Path("gaps.jsonl").write_text(rows[:1].write_ndjson() + ROWS[:1].write_ndjson())
    run("rank", "loans", "gaps.jsonl", "--class", "bad", "--top", 1)
    assert registry.read_log("loans")["w"][-2:].to_list() == [1.5, None]


def test_decisions_younger_than_the_horizon_are_left_out(in_store, run, record, monkeypatch):
    then = (datetime.now() - timedelta(40)).timestamp()
    with monkeypatch.context() as patch:
        patch.setattr("pet.decision_log.writing.new_name", lambda: ("old", int(then * 1e6)))
        record(ROWS[:3])
    record(ROWS[3:5])
    ROWS[1:5].select("outcome", id="key").write_csv("y.csv")
    given = "log", "loans", "--outcomes", "y.csv", "--target", "outcome", "--horizon"
    said = run(*given, "30d").err
    assert "Left out 2 decisions" in said and "3 decisions, 2 with an outcome" in said
    assert "5 decisions, 4 with an outcome" in run(*given, "0").err


def test_forgetting_says_what_it_did(in_store, run, record):
    record(ROWS[:5])
    Path("ids.txt").write_text("001\n\nnobody\n")
    Path("ids.csv").write_text("name,id\nAda,002\n")
    said = run("forget", "loans", "000", "--ids", "ids.txt").out
    assert said == "Erased 2 records.\nNot found: 'nobody'.\n"
    [file] = Path("log").rglob("*.parquet")
    file.with_name("odd.parquet").write_text("not a record")
    outcome = run("forget", "loans", "--ids", "ids.csv", ok=False)
    assert outcome.out == "Erased 1 record.\n" and "may be left" in outcome.err
    exported = run("log", "loans")
    assert exported.err.count("odd.parquet") == 1 and "Wrote 2 decisions" in exported.err


@pytest.mark.parametrize("name", ["read_log", "audit", "forget"])
def test_the_example_in_the_docstring(in_store, record, name):
    record(ROWS[:2].with_columns(key=pl.Series(["A-1", "A-2"])))
    [example] = doctest.DocTestFinder().find(getattr(registry, name), globs={})
    assert example.examples and not doctest.DocTestRunner().run(example).failed


def test_reading_the_log_does_not_wait_for_mlflow():
    code = "import sys, registry; registry.read_log; assert 'mlflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
