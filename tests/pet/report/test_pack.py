"""The validation pack: its figures against plain references, and what its page says of them."""

import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import pet
import registry
from pet.evaluation.assessment import assess, reference_of
from pet.evaluation.benchmark import benchmarked, fit_benchmark
from pet.evaluation.provenance import MeasuredOn
from pet.evaluation.training_record import TrainingRecord
from pet.metrics import calibration_error, chance_calibration_error
from pet.monitoring.stability import feature_stability, score_stability
from pet.tables.training_set import training_set
from tests.support.paths import ROOT
from tests.support.tables import loans, sales

pytestmark = pytest.mark.usefixtures("no_charts")
GRADES = {"A": 0.0001, "B": 0.2, "C": 0.5, "D": 1}


def dated_loans(n_rows, seed, start, n_days=90):
    days = (date.fromisoformat(start) - date(1970, 1, 1)).days + np.arange(n_rows) % n_days
    return loans(n_rows, seed).with_columns(day=pl.Series(days, dtype=pl.Int32).cast(pl.Date))


def findings(page):
    """Each finding's status and sentence, by its title."""
    rows = BeautifulSoup(page, "html.parser").select("#findings tr")
    return {row.th.text: tuple(cell.text for cell in row.select("td")) for row in rows}


def text_of(page, selector):
    return " ".join(BeautifulSoup(page, "html.parser").select_one(selector).text.split())


def assessed(model, rows):
    return assess(model, "test", rows, rows["outcome"])


def test_each_month_has_its_own_gini_and_verdict(fitted):
    rows = dated_loans(3000, 5, "2024-01-01")
    is_spoilt = (pl.col("day").dt.month() == 3) & (pl.col("amount") < 4000)
    rows = rows.with_columns(outcome=pl.when(is_spoilt).then(pl.lit("bad")).otherwise("outcome"))
    found = pet.evaluate(fitted, rows, rows["outcome"], time="day")
    parts = found.validation.periods.parts
    assert [part.name for part in parts] == ["2024-01", "2024-02", "2024-03"]
    for month, part in enumerate(parts, 1):
        own = rows.filter(pl.col("day").dt.month() == month)
        is_bad = (own["outcome"] == "bad").to_numpy()
        scores = fitted.predict_proba(own)[:, 0]
        assert part.gini == pytest.approx(2 * roc_auc_score(is_bad, scores) - 1)
        assert part.verdict.predicted == pytest.approx(scores.mean())
    random = np.random.default_rng(0)
    draws = random.integers(len(own), size=(200, len(own)))
    ginis = [2 * roc_auc_score(is_bad[drawn], scores[drawn]) - 1 for drawn in draws]
    width = np.ptp(np.quantile(ginis, [0.05, 0.95]))
    assert np.ptp(part.gini_interval) == pytest.approx(width, rel=0.2)
    status, said = findings(found.report())["Gini and calibration by month"]
    assert (status, "too low in '2024-03'" in said) == ("flagged", True)


def test_a_month_that_loses_its_ranking_is_flagged_though_its_rate_holds(fitted):
    rows = dated_loans(3000, 5, "2024-01-01")
    shuffled = pl.col("outcome").shuffle(0).over(pl.col("day").dt.month())
    is_spoilt = pl.col("day").dt.month() == 2
    rows = rows.with_columns(outcome=pl.when(is_spoilt).then(shuffled).otherwise("outcome"))
    found = pet.evaluate(fitted, rows, rows["outcome"], time="day")
    assert found.validation.periods.weakly_ranked == ["2024-02"]
    assert findings(found.report())["Gini and calibration by month"][0] == "flagged"


def test_many_months_become_quarters_and_undated_rows_stay_apart(fitted):
    rows = dated_loans(1500, 5, "2020-01-01", 1461)
    rows = rows.with_columns(day=pl.when(pl.col("amount") > 500).then("day"))
    periods = pet.evaluate(fitted, rows, rows["outcome"], time="day").validation.periods
    names = [part.name for part in periods.parts]
    assert (names[0], *names[-2:]) == ("2020 Q1", "2023 Q4", "(no date)")
    assert sum(part.outcomes for part in periods.parts) == 1500


def test_grades_share_one_risk_and_an_empty_one_is_not_passed(fitted):
    model = fitted.model_.with_policy(policy={"class": "bad", "grades": GRADES})
    rows = loans(2000, 5)
    found = pet.evaluate(model, rows, rows["outcome"])
    empty, *parts = found.validation.grades.parts
    assert (empty.outcomes, empty.result) == (0, "not judged")
    scores = model.predict_proba(rows)[:, 0]
    limits = list(GRADES.values())
    for part, low, high in zip(parts, limits, limits[1:], strict=False):
        own = rows.filter((low < scores) & (scores <= high))["outcome"] == "bad"
        exact = binomtest(own.sum(), len(own)).proportion_ci(1 - 0.05 / 3)
        assert part.verdict.interval == pytest.approx(tuple(exact))
    few = pet.evaluate(model, rows[:20], rows["outcome"][:20]).report()
    assert {status for status, _ in findings(few).values()} == {"not judged"}


def test_a_features_index_is_the_textbook_one(fitted):
    rows = loans(6000, 5)
    shifted = rows.filter((pl.col("region") == "south") | (pl.col("amount") % 200 == 0))
    assert {each.reading for each in feature_stability(assessed(fitted.model_, rows))} == {"stable"}
    first = feature_stability(assessed(fitted.model_, shifted))[0]
    before, now = (
        table["region"].value_counts(normalize=True).sort("region")["proportion"].to_numpy()
        for table in (loans(1500), shifted)
    )
    assert (first.name, first.reading) == ("region", "large shift")
    assert first.psi == pytest.approx(np.sum((now - before) * np.log(now / before)), rel=0.01)


def test_new_gaps_and_unseen_categories_are_shifts(fitted):
    rows = loans(1000, 5).with_columns(
        region=pl.when(pl.col("amount") > 3000).then("region").otherwise(pl.lit("moon")),
        age=pl.when(pl.col("amount") > 3000).then("age"),
    )
    found = {each.name: each for each in feature_stability(assessed(fitted.model_, rows))}
    assert {name for name, each in found.items() if each.has_shifted} == {"region", "age"}
    assert "are missing" in found["age"].where


def test_the_scores_index_uses_the_stored_deciles(fitted):
    model = fitted.model_
    stored = assessed(model, loans(4000, 5))
    young = assessed(model, loans(4000, 6).filter(pl.col("age") < 50))
    edges = np.quantile(stored.probabilities[:, 0], np.arange(1, 10) / 10)
    now = np.bincount(edges.searchsorted(young.probabilities[:, 0])) / len(young.labels)
    reference = reference_of(model, stored)
    textbook = np.sum((now - 0.1) * np.log(now / 0.1))
    assert score_stability(young, reference, 0).psi == pytest.approx(textbook, rel=0.05)
    assert score_stability(stored, reference, 0).psi < 0.001
    # Sharper scores for the same rows, as a refit may give.
    refitted = replace(stored, probabilities=stored.probabilities.round())
    assert score_stability(refitted, reference, 0).has_shifted
    means = {"bad": refitted.probabilities[:, 0].mean()}
    found = score_stability(refitted, replace(reference, means=means), 0, is_refitted=True)
    assert found.reading == "may be the refit"
    assert score_stability(young, reference, 0, is_refitted=True).has_shifted


def test_the_benchmark_is_as_good_as_a_logistic_regression_on_the_true_terms(fitted):
    def terms(rows):
        income = np.log(rows["income"].fill_null(40_000).to_numpy())
        return np.column_stack([rows["age"] / 10, income, rows["region"] == "south"])

    past = loans(1500)
    rows = loans(4000, 5)
    stored = fit_benchmark(training_set(past.drop("outcome"), past["outcome"]))
    found = benchmarked(assessed(fitted.model_, rows), stored)
    oracle = LogisticRegression().fit(terms(past), past["outcome"]).predict_proba(terms(rows))
    assert found.logistic["log_loss"] == pytest.approx(log_loss(rows["outcome"], oracle), rel=0.02)
    assert found.lead == pytest.approx(found.logistic["log_loss"] - found.model["log_loss"])
    shifted = stored.probabilities(fitted.model_.schema, np.full((4, 1), np.nan), [0.01, 0.99])
    assert shifted[0, 0] < 0.02


def test_a_cross_fitted_benchmark_never_sees_a_row_or_its_group():
    random = np.random.default_rng(0)
    shops = np.repeat(np.arange(200), 10)
    rows = pl.DataFrame({"shop": [f"s{shop}" for shop in shops], "size": random.random(2000)})
    labels = random.choice(["a", "b"], 200)[shops]
    model = pet.learner("c4.4").fit(rows, labels)
    found = pet.evaluate(model, rows, labels, groups=shops)
    assert found.validation.benchmark.is_cross_fitted
    assert found.validation.benchmark.logistic["gini"] < 0.2
    assert "passed" not in {status for status, _ in findings(found.report()).values()}


def test_chance_is_the_calibration_error_of_right_probabilities():
    random = np.random.default_rng(0)
    scores = random.beta(1, 3, 3000)
    given = np.column_stack([1 - scores, scores])
    errors = [calibration_error(given, random.random(3000) < scores) for _ in range(200)]
    chance = chance_calibration_error(given, np.ones(3000))
    assert chance == pytest.approx(np.mean(errors), rel=0.1)


@pytest.mark.parametrize(
    ("last", "stored_auc", "status", "said"),
    [
        ("2023-12-31", 0.7, "passed", "These rows are out of time"),
        ("2023-12-31", 0.95, "flagged", "a clear fall"),
        ("2024-01-09", 0.7, "not judged", "90 of the 900 rows are not dated after"),
        (None, 0.7, "not judged", "is unknown"),
    ],
)
def test_only_later_rows_are_out_of_time(fitted, last, stored_auc, status, said):
    rows = dated_loans(900, 5, "2024-01-01")
    found = pet.evaluate(fitted, rows, rows["outcome"], time="day")
    record = TrainingRecord(found.metrics | {"test_auc": stored_auc}, MeasuredOn(500))
    basis = replace(found.measured_on, training_period=last and ("2023-01-01", last))
    page = replace(found, record=record, measured_on=basis).report()
    [finding] = [own for title, own in findings(page).items() if title.startswith("Training")]
    assert (finding[0], said in finding[1]) == (status, True)


def test_the_gini_of_approved_rows_is_not_set_against_that_of_all(fitted):
    rows = loans(3000, 5)
    stored = pet.evaluate(fitted, rows, rows["outcome"])
    is_declined = pl.Series(fitted.predict_proba(rows)[:, 0] > 0.3)
    found = pet.evaluate(fitted, rows, rows["outcome"].set(is_declined, None))
    assert found.metrics["test_auc"] < stored.metrics["test_auc"] - 0.05
    shown = findings(
        replace(found, record=TrainingRecord(stored.metrics, MeasuredOn(3000))).report()
    )
    assert shown["Training against these rows"][0] == "not judged"
    assert f"says nothing of the {is_declined.sum():,} rows" in shown["Calibration"][1]


def test_derived_features_are_listed_and_a_class_named_1_is_no_figure(monkeypatch):
    monkeypatch.undo()  # the tree is wanted
    rows, labels = sales(1600)
    model = pet.learner(n_estimators=30).fit(rows[:1200], labels[:1200]).model_
    page = pet.evaluate(model, rows[1200:], labels[1200:]).report()
    assert model.corrector.schema.names[-1] in text_of(page, "#derived")
    assert "Probability of '0'" in text_of(page, "#tree thead")


def test_a_model_of_the_first_format_says_what_it_cannot_show():
    folder = ROOT / "tests/fixtures/format-1"
    model = pet.load(folder / "auto")
    rows = json.loads((folder / "auto.json").read_text())["rows"]
    page = pet.evaluate(model, rows, np.resize(model.classes, len(rows))).report()
    status, said = findings(page)["Population stability"]
    assert (status, "features' distributions in training were not kept" in said) == (
        "not judged",
        True,
    )
    assert "not kept" in text_of(page, "#left-out-of-training")


def test_a_version_keeps_what_the_pack_needs(home, run):
    def with_gaps(rows):
        return rows.with_columns(outcome=pl.when(pl.int_range(pl.len()) >= 7).then("outcome"))

    past = with_gaps(dated_loans(900, 1, "2023-01-01", 300))
    registry.train(past, "loans", target="outcome", time="day", drop=["amount"], method="c4.4")
    recent = with_gaps(dated_loans(900, 2, "2024-01-01"))
    recent.write_csv("recent.csv", date_format="%d/%m/%Y")
    asked = "evaluate", "loans@v1", "recent.csv", "--json"
    assert "validation" not in run(*asked).json
    pack = run(*asked, "--time", "day", "--report", "page.html").json["validation"]
    assert (pack["later_share"], len(pack["periods"]["parts"])) == (1, 3)
    assert (pack["benchmark"]["fitted_rows"], pack["benchmark"]["is_cross_fitted"]) == (893, False)
    page = Path("page.html").read_text()
    assert "7 unlabelled rows. Left out 'amount'" in text_of(page, "#left-out-of-training")
    assert "Of 900 rows, 893 have outcomes" in text_of(page, "#left-out")
    assert "Stored: hold-out" in text_of(page, "#training")
    assert "before the refit on all rows" in text_of(page, "#stability")
    assert "needs a column of dates" in run(*asked, "--time", "region", ok=False).err

    registry.set_policy("loans@v1", policy={"class": "bad", "grades": GRADES})
    registry.train(recent, "loans", like="loans@v2")
    stored = max(home.rglob("report.html"), key=lambda path: path.stat().st_mtime).read_text()
    assert "Back-test of the grades" in findings(stored)


def test_what_only_the_approved_show_is_judged_no_further_than_it_goes(fitted):
    rules = [
        {"name": "cut-off", "when": [["p_bad", ">", 0.55]], "action": "decline"},
        {"name": "old", "when": [["region", "==", "east"], ["age", ">", 30]], "action": "decline"},
        {"name": "rest", "when": [], "action": "approve"},
    ]
    terms = {"class": "bad", "rules": rules, "grades": {"A": 0.5, "B": 1}}
    model = fitted.model_.with_policy(policy=terms)
    rows = dated_loans(4000, 5, "2025-01-01")
    is_approved = pl.Series(model.decide(rows).actions) == "approve"
    labels = rows["outcome"].set(~is_approved, None)
    found = pet.evaluate(model, rows, labels, by="region", time="day")
    assert found.validation.grades.parts[1].result == "not judged"
    said = findings(found.report())
    assert (
        said["Treatment by region"][0] == "flagged" and "'east'" in said["Treatment by region"][1]
    )
    assert "should give" not in said["Gini and calibration by month"][1]
    shuffled = rows["outcome"].shuffle(0).set(~is_approved, None)
    said = findings(pet.evaluate(model, rows, shuffled, time="day").report())
    assert "should give" in said["Gini and calibration by month"][1]
