"""A whole policy through promotion, the service, the log, the audit and retraining."""

import io
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import registry
from pet.training.table import _log_columns
from service.codecs.replies import REPLIES
from tests.support.service import LocalService
from tests.support.stores import force
from tests.support.tables import loans

POLICY = """\
class: bad
costs: {approve: {good: 0, bad: 3}, review: {good: 0.5, bad: 0.5}, decline: {good: 1, bad: 0}}
capacity: {review: 10%}
rules:
  - {name: listed, when: [[rule, ==, "yes"], [time, "<", 2024-06-01]], action: decline}
  - {name: young, when: [[age, "<", 20]], action: review}
points: {score: 600, odds: 50, double: 20}
grades: {A: 0.1, B: 0.4, C: 1}
reason_codes:
  R01: {text: Income and age, features: [income, age]}
"""


def applications(n_rows, seed):
    key = pl.int_range(n_rows)
    return loans(n_rows, seed).with_columns(
        key=key,
        rule=pl.when(key % 7 == 0).then(pl.lit("Yes")).otherwise(pl.lit("no")),
        time=pl.date(2024, key % 12 + 1, 1),
    )


FRESH = applications(1000, 3)
N_LISTED = len(FRESH.filter(pl.col("key") % 7 == 0, pl.col("key") % 12 < 5))


@pytest.fixture
def stored(home, run, fitted, no_charts):
    registry.log_model(fitted, "loans")
    force("loans", 1)
    FRESH.write_csv("fresh.csv")
    Path("policy.yaml").write_text(POLICY)
    return run("policy", "loans", "--file", "policy.yaml", "--data", "fresh.csv")


def test_every_road_gives_one_answer_which_the_log_replays(stored, run, tmp_path, monkeypatch):
    assert f"'listed' takes {N_LISTED} of the 1,000 rows" in stored.err
    force("loans", 2)
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    expected = registry.load_model("loans").decide(FRESH, evidence=True).to_frame()
    expected = expected.select("points", "grade", "action", "rule", "action_is_stable")
    run("decide", "loans", "fresh.csv", "--id", "key", "--evidence", "-o", "decided.parquet")
    assert pl.read_parquet("decided.parquet", columns=expected.columns).equals(expected)
    rows = FRESH.cast({"time": pl.String}).to_dicts()
    with closing(LocalService(cache_dir=tmp_path / "cache")) as service:
        service.step()
        reply = service.post("/v1/models/loans/decide", json={"rows": rows, "id": "key"}).json()
        REPLIES["decide"].model_validate(reply)
        assert [each["rule"] for each in reply["results"]] == expected["rule"].to_list()
        for kind in "score", "decide":
            service.post(f"/v1/models/loans/{kind}", json={"rows": rows[:1], "id": "key"})
        headers = {"content-type": "text/csv", "accept": "text/csv"}
        route = "/v1/models/loans/decide?evidence=true&id=key"
        table = service.post(route, content=FRESH.write_csv(), headers=headers).content
    assert pl.read_csv(io.BytesIO(table), columns=expected.columns).equals(expected)

    logged = registry.read_log("loans").filter(query="decide")
    assert logged["record_rule"].value_counts().filter(record_rule="listed")["count"].item() == (
        3 * N_LISTED + 1
    )
    FRESH.select("outcome", id="key").write_csv("known.csv")
    run("log", "loans", "--outcomes", "known.csv", "--target", "outcome", "-o", "all.csv")
    left_out = _log_columns(pl.read_csv("all.csv").columns)
    assert {"points", "grade", "record_rule"} <= left_out and "rule" not in left_out
    run("log", "loans", "-o", "plain.parquet")
    for export in "all.csv", "plain.parquet":  # where `time` is the rule's, and not the record's
        run("decide", "loans", export, "-o", "again.csv")
        assert (pl.read_csv("again.csv")["rule"] == "listed").sum() == 3 * N_LISTED + 1
    audit = registry.audit("loans", 0, class_="bad")
    assert audit.confirmed and len(audit.decisions) == 5
    last = audit.decisions[-1]
    assert (last["rule"], last["inputs"]["rule"]) == ("listed", "Yes")
    assert last["replay"]["checked"] == ["probabilities", "points", "grade", "rule", "action"]
    assert "R01: Income and age" in run("audit", "loans", "0").out
    for source in (), ("fresh.csv",):
        answers = run("monitor", "loans", *source, "--json").json["answers"]
        assert answers["actions"]["review"] == pytest.approx(0.1, abs=0.002)


def test_promotion_shows_and_guards_the_policy(stored, run):
    force("loans", 2)
    Path("policy.yaml").write_text(run("show", "loans", "--policy").out)
    again = run("policy", "loans", "--file", "policy.yaml", "--data", "fresh.csv", "--json").json
    assert again["checksum"] == registry.load_model("loans").checksum

    Path("policy.yaml").write_text(POLICY.replace("A: 0.1", "A: 0.2").replace("20]", "21]"))
    run("policy", "loans", "--file", "policy.yaml", "--data", "fresh.csv")
    bad = registry.load_model("loans").predict_proba(FRESH)[:, 0]
    for rows in FRESH, FRESH.drop("outcome"):
        found = registry.promote(
            "loans", 4, data=rows, target=None if rows is not FRESH else "outcome", dry_run=True
        ).decisions
        moved = [
            (m.champion, m.candidate, m.rows) for m in found.grades if m.champion != m.candidate
        ]
        assert moved == [("B", "A", ((bad > 0.1) & (bad <= 0.2)).sum())]
        assert (found.rules[0].champion, found.rules[0].candidate) == (N_LISTED, N_LISTED)
        assert found.rules[1].champion < found.rules[1].candidate
    assert "from grade" in str(found) and "rows taken by rule" in str(found)
    force("loans", 4)
    assert "the rule 'young' changed" in run("history", "loans").out

    Path("policy.yaml").write_text(POLICY.replace("points:", "# ").replace("A: 0.1, ", ""))
    run("policy", "loans", "--file", "policy.yaml", "--data", "fresh.csv")
    refusal = run("promote", "loans", "5", "--data", "fresh.csv", ok=False).err
    assert "the grade 'A' is dropped; the points are dropped" in refusal


def test_retraining_inherits_the_whole_policy(stored, run):
    applications(1500, 8).write_csv("later.csv")
    run(
        "train",
        "later.csv",
        "--name",
        "loans",
        "--like",
        "loans@v2",
        "--target",
        "outcome",
        "--method",
        "tree",
    )
    before, after = (registry.load_model(f"loans@v{number}").policy for number in (2, 3))
    for key in "rules", "points", "grades", "reason_codes", "capacity":
        assert after[key] == before[key]
    assert after["prices"] != before["prices"]


def test_a_mistake_registers_nothing(stored, run):
    Path("policy.yaml").write_text(POLICY.replace("time", "tiem"))
    said = run("policy", "loans", "--file", "policy.yaml", "--data", "fresh.csv", ok=False).err
    assert "policy.yaml, line 5: 'tiem' is no feature" in said
    assert run("models", "--json").json["models"][0]["versions"] == [1, 2]


def test_a_capacity_is_priced_again_on_a_dropped_feature_that_the_costs_read(stored, run):
    costs = POLICY.replace("bad: 3}", "bad: {column: amount, times: 0.001}}")
    Path("policy.yaml").write_text(costs)
    run("policy", "loans", "--file", "policy.yaml", "--data", "fresh.csv")
    applications(1500, 8).write_csv("later.csv")
    like = "--like", "loans@v3", "--target", "outcome", "--method", "tree", "--drop", "amount"
    assert "earlier prices" not in run("train", "later.csv", "--name", "loans", *like).err
    assert registry.load_model("loans@v4").policy["priced_on"] != len(FRESH)
