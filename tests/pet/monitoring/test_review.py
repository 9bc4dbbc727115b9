"""Monitoring finds what changed, and nothing in what did not."""

import html
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import pet
from pet.evaluation.assessment import assess, reference_of
from pet.metrics import auc, log_loss
from pet.monitoring import tally
from pet.monitoring.review import Training, review
from pet.monitoring.sources import score
from pet.report.over_time import monitoring_page
from pet.tables.encoding import encode
from pet.tables.rows import Rows
from tests.support.tables import COSTS, loans

ROWS = 8000


def fit(table):
    return pet.learner("bag", n_estimators=20).fit(table.drop("outcome"), table["outcome"]).model_


@pytest.fixture(scope="module")
def model():
    return fit(loans(3000)).with_policy(COSTS)


@pytest.fixture(scope="module")
def training(model):
    held = loans(1000, 1)
    found = assess(model, "holdout", held, held["outcome"])
    return Training(reference_of(model, found), found.metrics())


@pytest.fixture(scope="module")
def rows(model):
    """Scored rows whose outcomes follow the probabilities exactly."""
    part = score(model, loans(ROWS, 2))
    return replace(part, labels=drawn(part.probabilities[:, 0]))


def drawn(risks):
    return (np.random.default_rng(3).random(len(risks)) >= risks).astype(int)  # 0 is bad


def raised(found):
    return [(each.kind, each.subject, each.remedy) for each in found.findings]


def test_the_figures_are_those_of_the_plain_metrics(model, training, rows):
    found = review(model, [rows], training)
    assert raised(found) == []
    observed, given = found.outcomes.observed, rows.probabilities
    assert observed["log_loss"] == pytest.approx(log_loss(given, rows.labels))
    assert observed["auc"] == pytest.approx(auc(given[:, 0], rows.labels == 0))
    assert observed["cost"] == pytest.approx(rows.costs[np.arange(ROWS), rows.labels].mean())
    assert found.expected == pytest.approx(observed, rel=0.05)
    json.dumps(found.to_dict(), allow_nan=False)


def test_parts_add_up_and_the_sample_stays_bounded(model, monkeypatch):
    monkeypatch.setattr(tally, "SAMPLE_CELLS", 4000)
    table, whole, parts = loans(ROWS, 2), tally.Tally(model), tally.Tally(model)
    whole.add(score(model, table))
    for piece in table.iter_slices(700):
        parts.add(score(model, piece))
    sums = [each.sums.drop("action", "taken").to_numpy() for each in (parts, whole)]
    assert sums[0] == pytest.approx(sums[1])
    np.testing.assert_equal(parts.counts, whole.counts)
    assert len(parts.sample) <= 1000
    assert parts.sample["time"].mean() == pytest.approx(ROWS / 2, rel=0.1)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("income", pl.lit(None, pl.Float64)),
        ("amount", pl.col("amount") * 100),
        ("region", pl.lit("<b>")),
        ("age", pl.when(pl.int_range(ROWS) < ROWS - 200).then("age")),  # only of late
    ],
)
def test_a_broken_feed_is_named_first(model, training, name, change):
    found = review(model, [score(model, loans(ROWS, 2).with_columns(change.alias(name)))], training)
    assert raised(found)[0] == ("feed", name, "check the feed")


def test_features_come_in_the_order_of_their_effect(model, training):
    moved = loans(ROWS, 2).with_columns(pl.col("income") * 0.6, pl.col("amount") // 2)
    found = review(model, [score(model, moved)], training)
    first = found.features[0]
    assert first.name == "income"
    assert first.push == pytest.approx(found.answers.mean - found.answers.training_mean, abs=0.04)
    assert {"score", "actions", "feature"} == {each.kind for each in found.findings}


def test_outcomes_for_one_action_and_early_bad_ones_are_no_finding(model, training, rows):
    is_unripe = (np.arange(ROWS) >= 4000) & (rows.labels == 1)
    hidden = (rows.actions == "decline").to_numpy() | is_unripe
    found = review(model, [replace(rows, labels=np.where(hidden, -1, rows.labels))], training)
    assert raised(found) == []
    assert found.outcomes.observed["auc"] < found.training["auc"] - 0.05
    coverage = found.outcomes.coverage
    assert coverage.measured == pytest.approx((~hidden[:4000]).sum(), abs=50)
    assert coverage.unseen_actions == ("decline",)


@pytest.mark.parametrize("all_known", [True, False])
def test_a_higher_base_rate_shows_even_before_the_good_outcomes(model, training, rows, all_known):
    labels = drawn(rows.probabilities[:, 0] * 2)
    labels[labels == 1] = 1 if all_known else -1
    found = review(model, [replace(rows, labels=labels)], training)
    assert raised(found) == [
        ("calibration", "bad", "recalibrate" if all_known else "wait for outcomes")
    ]


def test_a_model_that_no_longer_ranks_needs_retraining(model, training, rows):
    found = review(model, [replace(rows, labels=rows.labels[::-1])], training)
    assert raised(found)[0] == ("ranking", "AUC", "retrain")


def test_a_segment_that_is_off_is_named_and_stays_text_on_the_page(model, training, rows):
    inside = np.arange(ROWS) % 10 == 0
    labels = drawn(np.where(inside, 0.75, rows.probabilities[:, 0] * 0.95))
    shop = pl.Series("shop", np.where(inside, "<i>", "other"))
    found = review(model, [replace(rows, labels=labels, by=[shop])], training)
    assert ("segment", "shop", "retrain") in raised(found)
    page = monitoring_page(found)
    assert "&lt;i&gt;" in page
    assert "<i>'" not in page


def test_only_dates_the_time_column_and_ignored_features_may_move_on():
    def dated(start):
        number = pl.int_range(start, start + 2000)
        month = pl.col("age") // 20 + start // 1500
        return loans(2000, start).with_columns(
            serial=number * 1.5, on=number.cast(pl.Date), month=month
        )

    model = fit(dated(0))
    later = [score(model, dated(9000))]
    timed = Training(time_column="serial")
    assert {f.subject for f in review(model, later, Training()).findings} == {"serial", "month"}
    assert {f.subject for f in review(model, later, timed).findings} == {"month"}
    assert review(model, later, timed, ignore=["month"]).status == 0


def test_without_stored_distributions_it_says_so(model, rows):
    features = tuple(replace(each, distribution=None) for each in model.schema.features)
    bare = replace(model, schema=replace(model.schema, features=features))
    found = review(bare, [rows], Training())
    assert (found.features, found.findings) == ([], [])
    assert review(bare, [replace(rows, labels=None)], Training()).status == 4
    assert "does not store its features' training distributions" in found.notes[0]


def test_a_feed_stuck_at_a_placeholder_is_named(model, training):
    found = review(model, [score(model, loans(500, 2).with_columns(age=99))], training)
    assert raised(found)[0] == ("feature", "age", "check the feed")


def test_a_weight_counts_as_copies_of_its_row(model, training, rows):
    weights = np.arange(ROWS) % 3
    found = review(model, [replace(rows, weights=weights.astype(float))], training).outcomes
    copies = np.repeat(rows.labels, weights)
    assert found.overall[0].observed == pytest.approx(np.mean(copies == 0))


def test_each_of_many_classes_is_judged():
    table = loans(3000).with_columns(outcome="region").drop("region")
    model = fit(table)
    part = score(model, table)
    found = review(model, [replace(part, labels=np.arange(3000) % 3)], Training())
    assert [each.class_name for each in found.outcomes.overall] == list(model.classes)
    assert ("calibration", model.classes[3]) in [each[:2] for each in raised(found)]


def with_odds(rows, factor):
    return drawn(expit(logit(rows.probabilities[:, 0]) + np.log(factor)))


@pytest.mark.parametrize(
    ("share", "horizon", "status"),
    [(0, None, 4), (0, timedelta(), 4), (0.8, None, 4), (0.8, timedelta(), 3), (0.95, None, 3)],
)
def test_missing_outcomes_are_never_a_pass(model, training, rows, share, horizon, status):
    labels = np.where(np.arange(ROWS) % 20 < 20 * share, with_odds(rows, 1.5), -1)
    found = review(model, [replace(rows, labels=labels)], training, horizon)
    assert (found.status, bool(found.not_judged)) == (status, status == 4)
    assert str(found.outcomes.coverage) in html.unescape(monitoring_page(found))


@pytest.mark.parametrize(("n_open", "status"), [(3200, 0), (4800, 4)])
def test_most_rows_must_be_measured(model, training, rows, n_open, status):
    hidden = (np.arange(ROWS) >= ROWS - n_open) & (np.arange(ROWS) % 2 == 0)
    labels = np.where(hidden, -1, rows.labels)
    assert review(model, [replace(rows, labels=labels)], training).status == status


def test_young_rows_are_monitored_but_their_outcomes_left_out(model, training, rows):
    age = np.where(np.arange(ROWS) < 3000, 90.01, 89.99)
    times = (datetime.now(UTC).timestamp() - age * 86_400) * 1000
    parts = [replace(rows, times=times, labels=np.where(age < 90, 0, rows.labels))]
    found = review(model, parts, training, timedelta(days=90))
    coverage = found.outcomes.coverage
    assert (found.status, found.rows, coverage.measured, coverage.young) == (0, ROWS, 3000, 5000)
    assert review(model, parts, training, timedelta(days=89)).status == 3
    assert "younger" in review(model, parts, training, timedelta(days=91)).not_judged


def test_a_review_has_one_remedy(model, training, rows):
    def remedies(table):
        part = score(model, table)
        found = review(model, [replace(part, labels=with_odds(part, 2))], training)
        assert "calibration" in {each.kind for each in found.findings}
        return {each.remedy for each in found.findings}, found.advice.split()[0]

    table = loans(ROWS, 2)
    assert remedies(table) == ({"recalibrate"}, "Recalibrate")
    poorer = table.with_columns(pl.col("income") * 0.7)
    assert remedies(poorer) == ({"retrain"}, "Retrain")
    assert remedies(poorer.with_columns(region=pl.lit("new"))) == ({"check the feed"}, "Look")


def test_a_policy_set_after_training_has_its_actions_compared(model, training, rows):
    later = replace(training, reference=replace(training.reference, actions=None))
    assert raised(review(model, [rows], later)) == []
    found = review(
        model, [score(model, loans(ROWS, 2).with_columns(pl.col("income") * 0.6))], later
    )
    assert found.answers.training_actions == pytest.approx(training.reference.actions, abs=0.015)
    assert "actions" in {each.kind for each in found.findings}


def test_a_number_that_never_varied_is_reported_truly():
    model = fit(loans(500).with_columns(fee=0))
    table = loans(500, 1).with_columns(fee=7)
    found = review(model, [score(model, table)], Training())
    assert raised(found) == [("feed", "fee", "check the feed")]
    fee = next(each for each in found.features if each.name == "fee")
    assert fee.where == "0.0% are up to 0, against 100.0% in training"
    warnings = encode(model.schema, Rows(table[:1], model.schema.names)).warnings
    assert [each.feature.name for each in warnings] == ["fee"]
