"""A new calibrator for the same trees."""

import numpy as np
import polars as pl
import pytest

import pet
import registry
from pet.evaluation.assessment import assess
from pet.evaluation.missing_outcomes import account_for
from pet.evaluation.recalibration import folds_of, recalibrate
from tests.support.tables import loans


def riskier(n_rows, seed):
    """Loans from a time when two thirds of the good customers stayed away."""
    rows = loans(n_rows, seed)
    return rows.filter((pl.col("outcome") == "bad") | (pl.int_range(n_rows) % 3 == 0))


def test_a_moved_base_rate_is_followed_and_promoted(home, no_charts, run):
    past = loans(1500, 1)
    fitted = pet.learner(n_estimators=20, priors={"bad": 0.1, "good": 0.9})
    registry.log_model(fitted.fit(past.drop("outcome"), past["outcome"]), "loans")
    registry.promote("loans", 1)
    riskier(4000, 2).write_csv("recent.csv", separator=";")
    said = run("recalibrate", "loans", "recent.csv", "--json")
    assert "priors are dropped" in said.err
    assert said.json["metrics"]["test_log_loss"] < 0.8 * said.json["before"]["test_log_loss"]

    old, new, later = *map(registry.load_model, ("loans", "loans@challenger")), riskier(4000, 3)
    rate, risks = (later["outcome"] == "bad").mean(), new.predict_proba(later)[:, 0]
    assert risks.mean() == pytest.approx(rate, abs=0.03)
    assert np.all(np.diff(risks[np.argsort(old.predict_proba(later)[:, 0])]) > -1e-12)
    blank = dict.fromkeys(new.schema.names)
    assert new.predict_proba([blank])[0, 0] == pytest.approx(rate, abs=0.03)
    reasons = [m.score(later[:5], reasons={"class": "bad"}).reasons for m in (old, new)]
    assert reasons[0].contributions == pytest.approx(reasons[1].contributions)
    assert registry.promote("loans", 2, data=later).move.version == 2

    with pytest.raises(pet.PetError, match="of these rows trained loans"):
        registry.recalibrate("loans", past)
    with pytest.raises(pet.PetError, match="wait for more outcomes"):
        registry.recalibrate("loans", later.head(15))


def test_it_helps_on_banks_drift(data):
    bank = pl.read_parquet(data / "large/bank.parquet")
    past, recent, last = bank[:36_168], bank[36_168:40_689], bank[40_689:]
    model = pet.learner().fit(past.drop("class"), past["class"]).model_
    found = assess(model, "test", recent, recent["class"])
    account = account_for(found.labels >= 0, found.probabilities[:, 0])
    new = recalibrate(found, account, folds_of(found.matrix.hashes, None)).model
    before, after = (
        pet.evaluate(m, last, last["class"]).metrics["test_log_loss"] for m in (model, new)
    )
    assert after < 0.95 * before


def test_rows_without_outcomes_count_towards_the_base_rate(home, no_charts, run):
    past, recent = loans(1500, 1), loans(3000, 2)
    fitted = pet.learner(n_estimators=20).fit(past.drop("outcome"), past["outcome"])
    registry.promote("loans", registry.log_model(fitted, "loans"))
    approved = pl.Series(fitted.predict_proba(recent)[:, 0] < 0.4)
    recent.with_columns(pl.when(approved).then("outcome")).write_parquet("log.parquet")
    assert (
        "the probabilities of loans version 1 stand"
        in run("recalibrate", "loans", "log.parquet").err
    )
    rate = (recent["outcome"] == "bad").mean()
    assert registry.load_model("loans@v2").frequencies[0] == pytest.approx(rate, abs=0.04)
    recent.drop("outcome").write_parquet("unlabelled.parquet")
    run("monitor", "loans@v2", "unlabelled.parquet")
    said = run("promote", "loans", 2, "--data", "log.parquet", "--dry-run", "--margin", "5%")
    assert "scored out of fold" in said.err
