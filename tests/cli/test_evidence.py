"""Figures say what they were measured on, and the gate measures what the champion was for."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import pet
import registry
from tests.support.stores import champion, files_of
from tests.support.tables import loans

pytestmark = pytest.mark.usefixtures("no_charts")
TRAIN = ("train", "train.csv", "--name", "m", "--target", "outcome", "--method", "c4.5-l")


def sampled(n_rows, seed):
    """A tenth of the good loans is kept, each standing for ten."""
    table = loans(n_rows, seed).with_row_index("i")
    is_bad = pl.col("outcome") == "bad"
    kept = table.filter(is_bad | (pl.col("i") % 10 == 0))
    return kept.with_columns(w=pl.when(is_bad).then(1).otherwise(10)).drop("i")


def test_the_stored_weight_judges_both_versions(home, run):
    sampled(3000, 0).write_csv("train.csv")
    (fresh := sampled(3000, 1)).write_csv("fresh.csv")
    fresh.drop("w").write_csv("bare.csv")
    run(*TRAIN, "--weight", "w")
    run("promote", "m", 1)
    second = run("train", "train.csv", "--name", "m", "--like", "m", "--drop", "w", "--json")
    assert second.json["measured_on"]["weight"] is None
    assert "no longer the weight column" in second.err

    refused = run("promote", "m", 2, "--data", "fresh.csv", "--json", ok=False)
    evidence = refused.json["evidence"]
    assert (evidence["verdict"], evidence["measured_on"]["weight"]) == ("worse", "w")
    assert "weighted by 'w'" in refused.err
    scores = registry.load_model("m").predict_proba(fresh)
    weighted = log_loss(fresh["outcome"], scores, sample_weight=fresh["w"])
    metrics = run("evaluate", "m", "fresh.csv", "--json").json["metrics"]
    assert metrics["test_log_loss"] == pytest.approx(weighted)
    assert evidence["champion"]["log_loss"] == pytest.approx(weighted)

    for command in ("evaluate m", "promote m 2 --data", "train --name m --like m"):
        assert "--no-weight" in run(*command.split(), "bare.csv", ok=False).err
    metrics = run("evaluate", "m", "bare.csv", "--no-weight", "--json").json["metrics"]
    assert metrics["test_log_loss"] == pytest.approx(log_loss(fresh["outcome"], scores))
    run("promote", "m", 2, "--data", "bare.csv", "--no-weight")
    assert "of bare.csv, unweighted, not trained on" in run("history", "m").out


def test_the_stored_group_is_resampled(home, run):
    customer = pl.format("c{}", pl.int_range(pl.len()) // 20).alias("customer")
    loans(600).with_columns(customer).write_csv("train.csv")
    nudged = pl.col(pl.Float64) + pl.int_range(pl.len()) * 0.01  # copies would need no group
    loans(40, 1)[np.repeat(np.arange(40), 20)].with_columns(customer, nudged).write_csv("fresh.csv")
    run(*TRAIN, "--group", "customer")
    run("promote", "m", 1)
    run("train", "train.csv", "--name", "m", "--like", "m", "--min-cases", 300)

    def widths(*options):
        low, high = run("evaluate", "m", "fresh.csv", "--json", *options).json["log_loss_interval"]
        asked = "--data", "fresh.csv", "--json", "--margin", 0, *options
        evidence = run("promote", "m", 2, *asked, ok=False).json["evidence"]
        return np.array([high - low, evidence["upper"] - evidence["lower"]])

    assert widths() / widths("--no-group") == pytest.approx(np.sqrt(20), rel=0.25)


def test_training_rows_are_called_so_or_refused(home, run):
    (seen := loans(1500)).write_csv("seen.csv")
    with pytest.raises(pet.PetError, match=r"100% .* are training rows"):
        registry.log_model(champion(), "m", test=(seen, seen["outcome"]))
    registry.log_model(champion(), "m")
    reply = run("evaluate", "m@v1", "seen.csv", "--report", "page.html", "--json").json
    assert reply["measured_on"]["trained_on"] is True
    for text in (Path("page.html").read_text(), run("evaluate", "m@v1", "seen.csv").out):
        assert "1,500 training rows of seen.csv" in text
        assert "test rows" not in text
    registry.log_model(champion().model_, "m", target="outcome")
    assert run("evaluate", "m@v2", "seen.csv", "--json").json["measured_on"]["trained_on"] is None


def test_priors_and_reweighting_are_printed_also_for_older_versions(home, run):
    loans(500).write_csv("train.csv")
    loans(200, 1).write_csv("fresh.csv")
    run(*TRAIN, "--priors", "bad=0.05,good=0.95")
    trained = run("train", "train.csv", "--name", "m", "--like", "m@v1")
    assert 'priors {"bad": 0.05, "good": 0.95}' in trained.err
    stored = [trained.out, run("show", "m@v2").out, (files_of("m", 2) / "report.html").read_text()]
    assert all("reweighted to the priors" in text for text in stored)
    for text in (*stored, run("evaluate", "m@v2", "fresh.csv").out, run("promote", "m", 2).err):
        assert "priors bad 5%, good 95%" in text

    shown = run("show", "m", "--json").json["measured_on"]
    assert shown == {
        "coverage": None,
        "rows": 100,
        "file": "train.csv",
        "hold_out": "random",
        "weight": None,
        "group": None,
        "reweighted_to_priors": True,
        "trained_on": False,
        "training_file": "train.csv",
        "training_rows": 500,
    } | dict.fromkeys(["time", "period", "training_period"])
    about = json.loads((path := files_of("m", 2) / "about.json").read_text())
    del about["measured_on"], about["warnings"]
    path.write_text(json.dumps(about))
    assert run("show", "m", "--json").json["measured_on"] == shown | dict.fromkeys(
        ["training_file", "training_rows"]
    )


def test_a_leak_replaces_the_advice_to_serve(home, run):
    table = loans(600)
    table.with_columns(written_off=pl.col("outcome") == "bad").write_csv("train.csv")
    last = run(*TRAIN).err.splitlines()[-1]
    assert last.startswith("Warning")
    assert "written_off" in last
    [warning] = run(*TRAIN, "--json").json["warnings"]
    assert run("show", "m@v2", "--json").json["warnings"] == [warning]
    assert 'class="warning"' in (files_of("m", 2) / "report.html").read_text()


def test_the_command_names_a_bias(home, run):
    registry.log_model(champion(), "m")
    run("promote", "m", 1)
    biased = replace(champion().model_, priors=(0.6, 0.4))
    registry.log_model(biased, "m", training_rows=loans(1500))
    loans(4000, 1).write_csv("fresh.csv")
    refused = run("promote", "m", 2, "--data", "fresh.csv", "--margin", "90%", ok=False)
    assert "is biased: its mean prediction of 'bad'" in refused.err


def test_missing_markers_pass_to_a_like_version_and_to_its_evaluation(home, run):
    for name, table in {"train": loans(600), "fresh": loans(300, 1)}.items():
        table.with_columns(pl.col("income").fill_null(-999)).write_csv(f"{name}.csv")
    loans(300, 1).write_csv("gaps.csv")
    run(*TRAIN, "--missing=-999")
    assert "markers '-999'" in run("train", "train.csv", "--name", "m", "--like", "m@v1").err
    asked = ("m@v1", "gaps.csv"), ("m@v2", "fresh.csv")
    first, second = (run("evaluate", *each, "--json").json["metrics"] for each in asked)
    assert first == second
    assert json.loads((files_of("m", 2) / "about.json").read_text())["missing"] == ["-999"]


def tabulated(seed):
    random = np.random.default_rng(seed)
    a, b = random.integers(3, size=(2, 20_000))
    is_bad = random.random(len(a)) < 0.1 + 0.2 * a + 0.05 * b
    cases = pl.DataFrame({"a": a, "b": b, "outcome": np.where(is_bad, "bad", "good")})
    return cases, cases.group_by(cases.columns, maintain_order=True).len("n")


def test_fresh_counts_are_judged_as_the_cases_written_out(home, run):
    tabulated(0)[1].write_csv("train.csv")
    cases, counts = tabulated(1)
    cases.write_csv("cases.csv")
    counts.write_csv("fresh.csv")
    run(*TRAIN, "--weight", "n")
    run("promote", "m", 1)
    tested = run(*TRAIN, "--weight", "n", "--seed", 1, "--test", "fresh.csv", "--json").json
    assert tested["measured_on"]["trained_on"] is None
    found = run("evaluate", "m", "fresh.csv", "--json").json["log_loss_interval"]
    written = run("evaluate", "m", "cases.csv", "--no-weight", "--json").json["log_loss_interval"]
    assert found == pytest.approx(written, abs=5e-4)
    assert "was trained on" in run("promote", "m", 2, "--data", "train.csv", ok=False).err
    passed = run("promote", "m", 2, "--data", "fresh.csv", "--json").json
    assert passed["evidence"]["verdict"] == "pass"


def test_what_weights_are_is_stored_inherited_and_overridden(home, run):
    for seed, name in enumerate(("train.csv", "fresh.csv")):
        loans(200, seed).with_columns(n=100, other=100).write_csv(name)
    run(*TRAIN, "--drop", "other", "--weight", "n", "--weights-are", "counts")
    like = "train", "train.csv", "--name", "m", "--like", "m@v1"
    assert "20,000 cases" in run(*like).err
    assert "taken as counts" not in run(*like, "--weight", "other").err
    assert "taken as counts" not in run(*like, "--no-weight").err
    assert "give that too" in run(*TRAIN, "--weights-are", "counts", ok=False).err

    def width(*options):
        return np.ptp(
            run("evaluate", "m@v2", "fresh.csv", "--json", *options).json["log_loss_interval"]
        )

    assert width("--weights-are", "importance") / width() == pytest.approx(10, rel=0.2)
    assert width("--weight", "other") == width("--weights-are", "importance")

    def review(*options):
        return run("monitor", "m@v2", "fresh.csv", "--json", *options, ok=False).json

    assert review() == review("--weights-are", "counts")
