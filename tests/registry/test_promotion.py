"""Promotion on evidence, history and rollback."""

import json
import signal
import subprocess
from pathlib import Path

import polars as pl
import pytest

import pet
import registry
from tests.support.paths import ROOT
from tests.support.processes import PET, environment
from tests.support.stores import champion, fit_loans, force, mlflow_client, stopped_after, truncate
from tests.support.tables import COSTS, loans

FORCE = ("--force", "--reason", "the regulator asked")


@pytest.fixture(autouse=True)
def first_champion(home, run, no_charts):
    registry.log_model(champion(), "loans")
    run("promote", "loans", 1)
    loans(5000, 9).write_csv("fresh.csv")


def holder():
    return mlflow_client().get_registered_model("loans").aliases["champion"]


def register(count):
    for _ in range(count):
        registry.log_model(champion(), "loans")


def test_a_better_candidate_passes_and_the_evidence_is_kept(run):
    registry.log_model(fit_loans(n_rows=8000, seed=1, n_estimators=40), "loans")
    assert "--data" in run("promote", "loans", 2, ok=False).err
    Path("costs.json").write_text(json.dumps(COSTS))
    printed = run("promote", "loans", 2, "--data", "fresh.csv", "--costs", "costs.json").out
    for text in (
        "half-Brier",
        "AUC",
        "calibration error",
        "cost per row",
        "decisions would change",
    ):
        assert text in printed
    last = run("history", "loans", "--json").json[-1]
    assert (holder(), last["previous"], last["version"], last["forced"]) == (2, 1, 2, False)
    assert (
        last["evidence"]["lower"] < last["evidence"]["increase"] < last["evidence"]["upper"] < 0.02
    )
    assert "5,000 rows of fresh.csv" in run("history", "loans").out


def test_worse_is_told_from_too_few_rows(run):
    registry.log_model(fit_loans(drop=["income", "age"], n_estimators=20), "loans")
    assert "is worse" in run("promote", "loans", 2, "--data", "fresh.csv", ok=False).err
    registry.log_model(fit_loans(seed=2, n_estimators=40), "loans")
    loans(60, 9).write_csv("few.csv")
    assert "too few rows" in run("promote", "loans", 3, "--data", "few.csv", ok=False).err
    assert holder() == 1
    run("promote", "loans", 2, "--data", "fresh.csv", "--margin", "50%")


@pytest.mark.parametrize("seed", [0, 2], ids=["the champion's", "the candidate's"])
def test_training_rows_are_refused_in_any_format(run, seed):
    registry.log_model(fit_loans("c4.4", seed=2), "loans")
    mixed_in = pl.concat([loans(1500, seed).head(400), loans(1000, 9)])
    mixed_in.select(reversed(mixed_in.columns)).write_csv("seen.csv", separator=";")
    assert "was trained on" in run("promote", "loans", 2, "--data", "seen.csv", ok=False).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit(1).alias("tenure"), "new required feature 'tenure'"),
        (pl.col("age").cast(str), "'age' changed from numeric to categorical"),
        (pl.col("outcome").replace("bad", "default"), "the classes changed"),
    ],
)
def test_breaking_callers_needs_leave_even_when_forced(run, change, message):
    table = loans(300).with_columns(change)
    registry.log_model(pet.learner("c4.4").fit(table.drop("outcome"), table["outcome"]), "loans")
    assert message in run("promote", "loans", 2, *FORCE, ok=False).err
    run("promote", "loans", 2, *FORCE, "--allow-breaking")
    assert holder() == 2


def test_force_needs_a_reason_and_never_overrides_loading(run):
    register(2)
    assert "--reason" in run("promote", "loans", 2, "--force", ok=False).err
    truncate("loans", 3)
    assert "does not load" in run("promote", "loans", 3, *FORCE, ok=False).err
    run("promote", "loans", 2, *FORCE)
    assert "forced; the regulator asked" in run("history", "loans").out


def test_rollback_goes_back_step_by_step_and_through_outside_moves(run):
    register(3)
    force("loans", 2)
    mlflow_client().set_registered_model_alias("loans", "champion", "3")
    force("loans", 4)
    assert [run("rollback", "loans", "--json").json["version"] for _ in range(3)] == [3, 2, 1]
    assert "no earlier champion" in run("rollback", "loans", ok=False).err
    actions = [move["action"] for move in run("history", "loans", "--json").json]
    assert actions == ["promote", "promote", "outside", "promote", *["rollback"] * 3]


def assert_true_history(run):
    moves = run("history", "loans", "--json", "--moves-only").json
    assert [move["previous"] for move in moves] == [None, *(m["version"] for m in moves[:-1])]
    assert moves[-1]["version"] == holder()
    assert all(move["action"] == "promote" for move in moves)
    return [move["version"] for move in moves]


@pytest.mark.thorough
def test_racing_promotions_leave_a_true_history(run):
    register(3)
    jobs = [
        subprocess.Popen([*PET, "promote", "loans", n, *FORCE], env=environment()) for n in "234"
    ]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert sorted(assert_true_history(run)) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "versions"),
    [("set_registered_model_tag", [1]), ("set_registered_model_alias", [1, 2])],
)
def test_a_promotion_killed_half_way_leaves_a_true_history(run, call, versions):
    register(2)
    stopped_after(call, signal.SIGKILL, "promote", "loans", 2, *FORCE)
    assert assert_true_history(run) == versions
    force("loans", 3)
    assert assert_true_history(run) == [*versions, 3]


def test_a_history_of_format_1_still_reads(run):
    register(1)
    client, stored = mlflow_client(), ROOT / "tests/fixtures/format-1/history.json"
    for key in client.get_registered_model("loans").tags:
        client.delete_registered_model_tag("loans", key)
    for key, record in json.loads(stored.read_text()).items():
        client.set_registered_model_tag("loans", key, json.dumps(record))
    moves = run("history", "loans", "--json").json
    assert [(m["action"], m["version"]) for m in moves] == [
        ("promote", 1),
        ("promote", 2),
        ("rollback", 1),
    ]
    assert moves[1]["evidence"]["verdict"] == "pass"
    assert "5,000 rows of fresh.csv" in run("history", "loans").out
