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
from pet.evaluation.assessment import assess
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.paired import ScoredRows, Trial
from pet.evaluation.resampling import CaseBootstrap
from pet.metrics import measure, row_log_loss
from tests.support.stores import champion, files_of
from tests.support.tables import loans

TRAIN = ("train", "train.csv", "--name", "m", "--target", "outcome", "--method", "tree")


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
    nudged = pl.col(pl.Float64) + pl.int_range(pl.len()) * 1e-6  # copies would need no group
    loans(40, 1)[np.repeat(np.arange(40), 20)].with_columns(customer, nudged).write_csv("fresh.csv")
    run(*TRAIN, "--group", "customer")
    run("promote", "m", 1)
    run("train", "train.csv", "--name", "m", "--like", "m", "--max-leaves", 2)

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


def test_rows_of_a_doubled_table_are_not_called_fresh():
    rows = np.random.default_rng(0).normal(size=(3, 400))
    fingerprints = Fingerprints.of(np.tile(rows[:, :200], 2))
    assert fingerprints.overlap(rows[:, :200]).trained_on is None
    assert fingerprints.overlap(rows[:, 200:]).trained_on is False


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
        "rows": 100,
        "file": "train.csv",
        "hold_out": "random",
        "weight": None,
        "group": None,
        "reweighted_to_priors": True,
        "trained_on": False,
    }
    about = json.loads((path := files_of("m", 2) / "about.json").read_text())
    del about["measured_on"], about["warnings"]
    path.write_text(json.dumps(about))
    assert run("show", "m", "--json").json["measured_on"] == shown


def test_a_leak_replaces_the_advice_to_serve(home, run):
    table = loans(600)
    table.with_columns(written_off=pl.col("outcome") == "bad").write_csv("train.csv")
    last = run(*TRAIN).err.splitlines()[-1]
    assert last.startswith("Warning")
    assert "written_off" in last
    [warning] = run(*TRAIN, "--json").json["warnings"]
    assert run("show", "m@v2", "--json").json["warnings"] == [warning]
    assert 'class="warning"' in (files_of("m", 2) / "report.html").read_text()


def verdict(labels, before, after, units=None, costs=(None, None)):
    def scored(probabilities, cost):
        losses = {"log_loss": row_log_loss(probabilities, labels)}
        losses |= {} if cost is None else {"cost": cost}
        return ScoredRows(
            probabilities, probabilities, measure(probabilities, labels), losses, None
        )

    units = np.arange(len(labels)) if units is None else units
    trial = Trial(tuple("abcde"[: before.shape[1]]), labels, np.ones(len(labels)), units)
    return trial.compare(*map(scored, (before, after), costs), margin=0.02).verdict


def drawn(n_rows, n_classes):
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(n_classes), n_rows)
    return (truth.cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1), truth


def shifted(probabilities, factor):
    moved = probabilities * [factor, *[1] * (probabilities.shape[1] - 1)]
    return moved / moved.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_sharper_candidate_is_refused_if_its_mean_is_clearly_off(n_classes):
    labels, truth = drawn(20_000, n_classes)
    blunt = (truth + 1 / n_classes) / 2
    assert verdict(labels, blunt, truth) == "pass"
    assert verdict(labels, blunt, shifted(truth, 1.05)) == "pass"
    assert verdict(labels, blunt, shifted(truth, 1.5)) == "biased"
    assert verdict(labels, shifted(blunt, 1.6), shifted(truth, 1.5)) == "pass"


def test_a_bias_that_few_groups_cannot_show_is_not_called_one():
    labels, truth = drawn(40, 2)
    units = np.repeat(np.arange(40), 200)
    sides = labels[units], truth[units], shifted(truth, 0.7 if labels.mean() < 0.5 else 1.4)[units]
    assert verdict(*sides, units) != "biased"


def test_a_surely_dearer_candidate_is_refused():
    labels, truth = drawn(5000, 2)
    cost, noise = np.random.default_rng(1).normal(size=(2, 5000))
    noise -= noise.mean()
    assert verdict(labels, truth, truth, costs=(cost, cost + noise + 0.01)) == "pass"
    assert verdict(labels, truth, truth, costs=(cost, cost + noise + 0.1)) == "dearer"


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


def test_cells_of_fixed_size_with_other_outcomes_are_fresh():
    cells = np.array([[0.0, 0, 1, 1]])
    fingerprints = Fingerprints.of(cells, np.array([30, 70, 60, 40]))
    assert fingerprints.overlap(cells, np.array([70, 30, 40, 60])).trained_on is True
    assert fingerprints.overlap(cells, np.array([33, 67, 55, 45])).trained_on is None


@pytest.mark.parametrize("n_rows", [50, 6000])
def test_counts_have_the_standard_error_of_their_cases(n_rows):
    random = np.random.default_rng(0)
    cases, values = random.integers(40, size=n_rows), random.normal(size=n_rows)
    error = np.repeat(values, cases).std() / np.sqrt(cases.sum())
    assert CaseBootstrap(cases).means(values).std() == pytest.approx(error, rel=0.07)


def test_copies_of_test_rows_do_not_narrow_the_interval():
    def interval(table):
        return assess(champion().model_, "test", table, table["outcome"]).log_loss_interval()

    fresh = loans(200, 5)
    assert interval(pl.concat([fresh] * 9)) == pytest.approx(interval(fresh), abs=0.01)
