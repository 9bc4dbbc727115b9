"""Training, evaluation, recalibration and the gate on tables whose outcomes are partly missing."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pet
import registry
from tests.support.tables import loans

pytestmark = pytest.mark.usefixtures("home", "no_charts")

COSTS = {"approve": {"good": 0, "bad": 1.5}, "decline": {"good": 1, "bad": 0}}
REVIEWS = COSTS | {"review": {"good": 0.3, "bad": 0.3}}


def champion(run, *options, rows=None):
    Path("costs.json").write_text(json.dumps(COSTS))
    (loans(1500, 1) if rows is None else rows).write_parquet("past.parquet")
    run(
        "train",
        "past.parquet",
        "--target",
        "outcome",
        "--name",
        "m",
        "--costs",
        "costs.json",
        *options,
    )
    run("promote", "m", 1)
    return registry.load_model("m")


def known_only(rows, known):
    return rows.with_columns(pl.when(pl.Series(known)).then("outcome"))


def approvals(model, rows):
    return known_only(rows, np.array(model.decide(rows).actions) == "approve")


def true_log_loss(ref):
    rows, risk = loans(5000, 99, with_truth=True)
    given = registry.load_model(ref).predict_proba(rows)[:, 0]
    return -np.mean(risk * np.log(given) + (1 - risk) * np.log(1 - given))


def with_odds(n_rows, seed, factor):
    rows, risk = loans(n_rows, seed, with_truth=True)
    is_bad = np.random.default_rng(seed).random(n_rows) < factor * risk / (1 + (factor - 1) * risk)
    return rows.with_columns(outcome=np.where(is_bad, "bad", "good"))


def test_the_champion_speaks_for_its_declines_and_a_fit_to_approvals_is_refused(run):
    model = champion(run)
    seen = approvals(model, loans(6000, 2))
    seen.write_csv("seen.csv")
    approvals(model, loans(6000, 3)).write_csv("recent.csv")
    n_declined = seen["outcome"].null_count()

    trained = run("train", "seen.csv", "--like", "m", "--name", "m", "--json")
    assert f"{n_declined:,} rows take inferred outcomes" in trained.err
    basis = trained.json["measured_on"]
    assert basis["coverage"]["unseen"] == n_declined
    assert basis["coverage"]["unseen_actions"] == ["decline"]
    assert basis["rows"] == pytest.approx((6000 - n_declined) / 5, rel=0.1)
    assert f"{n_declined:,} inferred outcomes" in registry.load_model("m@v2").counts_are
    assert true_log_loss("m@v2") < 1.005 * true_log_loss("m@v1")
    run("monitor", "m@v2", "recent.csv")  # its reference has the declines too
    run("promote", "m", 2, "--data", "recent.csv", "--dry-run")

    run("train", "seen.csv", "--target", "outcome", "--name", "m", "--costs", "costs.json")
    refused = run("promote", "m", 3, "--data", "recent.csv", "--json", ok=False).json["evidence"]
    assert refused["verdict"] == "worse"
    truly = true_log_loss("m@v3") / true_log_loss("m@v1") - 1
    assert refused["increase"] == pytest.approx(truly, abs=0.03)


def test_bad_outcomes_that_come_first_move_nothing(run):
    champion(run)
    rows = loans(4000, 2)
    is_known = (rows["outcome"] == "bad").to_numpy() | (np.arange(4000) % 10 < 3)
    known_only(rows, is_known).write_csv("early.csv")
    assert "--horizon" in run("recalibrate", "m", "early.csv", ok=False).err
    assert "--horizon" in run("train", "early.csv", "--like", "m", "--name", "m", ok=False).err
    evaluated = run("evaluate", "m", "early.csv", "--json").json
    assert (evaluated["verdict"]["direction"], evaluated["money"]) == ("not judged", None)
    run("recalibrate", "m", "early.csv", "--horizon", "0")
    refused = run("promote", "m", 2, "--data", "early.csv", "--json", ok=False)
    assert refused.json["evidence"]["verdict"] == "outcomes missing"


def test_a_stored_horizon_leaves_out_the_young_and_settles_the_old(run):
    def dated(rows, oldest, youngest):
        ages = np.linspace(oldest, youngest, len(rows))
        return rows.with_columns(
            day=pl.Series([datetime.now(UTC) - timedelta(age) for age in ages])
        )

    champion(run, "--time", "day", "--horizon", "90d", rows=dated(loans(1500, 1), 900, 400))
    rows = dated(loans(4000, 2), 359.95, 0.05)
    is_old = np.arange(4000) < 3000
    is_known = np.where(is_old, np.arange(4000) % 5 > 0, rows["outcome"] == "bad")
    known_only(rows, is_known).write_csv("recent.csv")
    expected = {"measured": 2400, "absent": 600, "young": 1000, "open": 0}
    evaluated = run("evaluate", "m", "recent.csv", "--json").json
    recalibrated = run("recalibrate", "m", "recent.csv", "--json").json
    promoted = run("promote", "m", 2, "--data", "recent.csv", "--dry-run", "--json").json
    trained = run("train", "recent.csv", "--like", "m", "--name", "m", "--json").json
    for found in (evaluated, recalibrated, promoted["evidence"], trained):
        assert found["measured_on"]["coverage"].items() >= expected.items()
    assert run("show", "m@v3", "--json").json["horizon"] == "90d"
    assert true_log_loss("m@v3") < 1.03 * true_log_loss("m@v1")


def test_money_and_shares_of_actions_count_the_declined(run):
    model = champion(run)
    rows = loans(6000, 2)
    seen = approvals(model, rows)
    whole, partial = (
        pet.evaluate(model, each, each["outcome"], by="region") for each in (rows, seen)
    )
    assert partial.money.cost == pytest.approx(whole.money.cost, rel=0.06)
    assert partial.money.assumed_rows == seen["outcome"].null_count()
    assert [s.actions for s in partial.segments] == [s.actions for s in whole.segments]
    assert "among those given 'decline'" in partial.report().replace("&#39;", "'")


def test_recalibration_prices_a_capacity_again_and_the_gate_checks_the_share(run):
    champion(run)
    registry.promote(
        "m",
        registry.set_policy("m", REVIEWS, {"review": 0.1}, loans(4000, 2)),
        force=True,
        reason="start",
    )
    recent = with_odds(6000, 3, 0.3)
    assert registry.promote("m", registry.recalibrate("m", recent), data=recent).move
    actions = np.array(registry.load_model("m").decide(loans(8000, 4)).actions)
    assert np.mean(actions == "review") == pytest.approx(0.1, abs=0.015)

    unlike = loans(8000, 5).filter(pl.col("income") > 50_000)
    stale = registry.set_policy("m", REVIEWS, {"review": 0.1}, unlike)
    found = registry.promote("m", stale, data=with_odds(6000, 6, 0.3), dry_run=True)
    assert found.comparison.verdict == "over capacity"
    assert "'review'" in found.refusal

    recent.write_parquet("recent.parquet")
    run("train", "recent.parquet", "--like", "m", "--name", "m")
    actions = np.array(registry.load_model("m@challenger").decide(loans(8000, 4)).actions)
    assert np.mean(actions == "review") == pytest.approx(0.1, abs=0.025)


def test_rows_vouch_for_their_own_calibrator_only_out_of_fold(run):
    champion(run)
    rows = with_odds(150, 2, 1)
    version = registry.recalibrate("m", rows)
    out_of_fold = run("show", f"m@v{version}", "--json").json["metrics"]["test_log_loss"]
    in_sample = pet.evaluate(registry.load_model("m@v2"), rows, rows["outcome"]).metrics
    found = registry.promote("m", version, data=rows.reverse(), dry_run=True).comparison
    assert found.candidate["log_loss"] == pytest.approx(out_of_fold)
    assert out_of_fold > in_sample["test_log_loss"]


def test_a_reversed_ranking_is_not_recalibrated(run):
    champion(run)
    swapped = loans(1000, 2).with_columns(pl.col("outcome").replace({"bad": "good", "good": "bad"}))
    with pytest.raises(pet.PetError, match=r"ranking is reversed on these rows: AUC is 0\.2"):
        registry.recalibrate("m", swapped)


def test_a_known_category_that_looks_like_a_gap_survives_retraining_on_csv(run):
    def with_na(rows):
        return rows.with_columns(pl.col("region").replace({"south": "NA"}))

    champion(run, rows=with_na(loans(600, 1)))
    with_na(loans(600, 2)).write_csv("recent.csv")
    run("train", "recent.csv", "--like", "m", "--name", "m")
    assert "NA" in registry.load_model("m@v2").schema.column("region", "categorical").categories
