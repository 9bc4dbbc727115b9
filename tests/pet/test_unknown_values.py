"""Gaps that training never showed, and unseen categories."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import pet
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.tables.kinds import UNSEEN
from service.limits import RequestBudget
from service.settings import Settings
from tests.support.tables import COSTS, ROW, loans

BLANK = dict.fromkeys(ROW)


def blanked(frame, names):
    return frame.with_columns(pl.lit(None, frame.schema[name]).alias(name) for name in names)


def assert_right_on_average(model, frame, positive, place, subsets):
    def log_loss(p):
        return -np.log(np.where(positive, p, 1 - p)).mean()

    for names in subsets:
        predicted = model.predict_proba(blanked(frame, names))[:, place]
        assert predicted.mean() == pytest.approx(positive.mean(), abs=0.03), names
        assert log_loss(predicted) <= 1.01 * log_loss(positive.mean()), names


@pytest.fixture(scope="module", params=["auto", "tree", "c4.4-b"])
def model(request):
    table, size = loans(3000), {} if request.param == "tree" else {"n_estimators": 30}
    return pet.learner(request.param, **size).fit(table.drop("outcome"), table["outcome"]).model_


def test_blanking_keeps_the_mean_of_a_sharply_calibrated_model():
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 4))
    positive = random.random(6000) < expit(6 * x.sum(axis=1) - 12)
    frame = pl.DataFrame(x, schema=list("abcd"))
    model = pet.learner("bag", n_estimators=40).fit(frame[:4000], positive[:4000]).model_
    assert model.calibrator.slope > 1.3
    assert_right_on_average(model, frame[4000:], positive[4000:], 1, ["a", "bc", "abd", "abcd"])


@pytest.mark.parametrize(
    ("name", "related"),
    [
        ("taiwan", ["PAY_0", "PAY_3", "PAY_4", "PAY_5"]),
        ("adult", ["education", "education-num", "marital-status", "relationship", "sex"]),
        ("bank", ["contact", "housing", "day", "age", "job"]),
    ],
)
def test_blanking_keeps_the_mean_on_real_tables(data, name, related):
    table = pl.read_parquet(data / f"large/{name}.parquet").sample(16_000, shuffle=True, seed=0)
    frame, labels = table.drop("class"), table["class"].cast(str)
    model = pet.learner("auto", n_estimators=24).fit(frame[:10_000], labels[:10_000]).model_
    complete = [feature.name for feature in model.schema.features if not feature.has_missing]
    positive = (labels[10_000:] == model.classes[1]).to_numpy()
    subsets = [related[:1], related, complete[::2], complete]
    assert_right_on_average(model, frame[10_000:], positive, 1, subsets)


def test_a_blank_row_gets_the_base_rate_or_the_priors(model):
    together = model.predict_proba([BLANK, ROW, BLANK, BLANK])
    near = 1e-8 if model.calibrator else 0.01  # without one, it is the mean of the leaves
    assert np.allclose(together[[0, 2, 3]], model.frequencies, atol=near)
    assert np.array_equal(together[1], model.predict_proba([ROW])[0])
    shifted = model.predict_proba([BLANK], priors={"bad": 0.1, "good": 0.9})
    assert np.allclose(shifted, [0.1, 0.9], atol=near)


def test_a_blank_row_has_a_wide_range_and_no_stable_decision(model):
    known, blank = model.decide([ROW, BLANK], COSTS, evidence=True).records()
    (low, high), (least, most) = (r["evidence"]["plausible_range"]["bad"] for r in (known, blank))
    assert most - least > max(0.4, high - low)
    assert not blank["evidence"]["action_is_stable"]


def test_leaves_rules_and_reasons_follow_an_unknown_value(model):
    row = ROW | {"age": None, "region": "west"}
    (result,) = model.leaves([row], rules=True, reasons={"class": "bad"}).records()
    trees, weights = ([leaf[key] for leaf in result["leaves"]] for key in ("tree", "weight"))
    assert np.allclose(np.bincount(trees, weights), 1)
    conditions = {part for leaf in result["leaves"] for part in leaf["rule"].split(" and ")}
    assert {c[-11:] for c in conditions if "age" in c} == {"or missing)"}
    assert {c[-10:] for c in conditions if "region" in c} == {"or unseen)"}
    reasons = result["reasons"]
    credit = {each["feature"]: each["contribution"] for each in reasons["features"]}
    assert "income" in credit
    assert not credit.keys() & {"age", "region"}
    total = reasons["base_rate"] + sum(credit.values()) + reasons["remainder"]
    assert total == pytest.approx(reasons["uncalibrated"], abs=1e-12)


@pytest.mark.parametrize("method", ["auto", "tree"])
@pytest.mark.parametrize("gaps", [0.2, 0.7])
def test_an_unseen_category_does_not_inherit_the_risk_of_a_gap(method, gaps):
    random = np.random.default_rng(0)
    shop = random.choice(["a", "b", "c", None], 4000, p=[*[(1 - gaps) / 3] * 3, gaps]).tolist()
    risk = np.array([{"a": 0.05, "b": 0.1, "c": 0.3, None: 0.9}[each] for each in shop])
    frame = pl.DataFrame({"shop": shop, "x": random.normal(size=4000)})
    model = pet.learner(method).fit(frame, random.random(4000) < risk).model_
    unseen, gap = model.predict_proba([{"shop": "new", "x": 0}, {"shop": None, "x": 0}])[:, 1]
    assert unseen == pytest.approx(0.15, abs=0.05)
    assert gap == pytest.approx(0.9, abs=0.05)


def test_unknown_values_score_alike_alone_and_in_a_batch(model):
    matrix = Query(model, parse_options("score", {})).read(loans(3000, 1)).encoded.matrix.copy()
    matrix[0, ::7], matrix[2, ::11], matrix[:, ::13] = np.nan, UNSEEN, np.nan
    alone = [model.estimate(matrix[:, [row]])[1][0] for row in range(80)]
    assert np.array_equal(model.estimate(matrix)[1][:80], alone)


def test_many_blank_rows_cost_no_more_than_one(model):
    options = parse_options("score", {"evidence": True, "reasons": {"class": "bad"}})
    query, left = Query(model, options), []
    for n_rows in (1, 1000):
        budget = RequestBudget(Settings(), query, lambda: None)
        budget.per_row = 0
        assert len(query.answer([BLANK] * n_rows, budget).records()) == n_rows
        left.append(budget.nodes)
    assert left[0] == left[1]
