"""Crossed segments, ratios, error rates and proxies, on rows whose truth is known."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

import pet
from pet.evaluation.error_rates import DecidedRows
from pet.evaluation.fairness import Fairness
from pet.evaluation.missing_outcomes import MEASURED
from pet.evaluation.proxies import Features, find_proxies
from pet.evaluation.ratios import Part, Rates
from pet.evaluation.resampling import SampleDesign
from pet.evaluation.segmentation import crossed_columns, split
from pet.evaluation.segments import Segmenter
from pet.report.fairness import segment_parts
from pet.tables.schema import Feature, Schema
from tests.support.tables import COSTS, loans

ROWS = 3000
RISKS = {"approve": 0.1, "review": 0.4, "decline": 0.8}


@pytest.fixture(scope="module")
def rows(fitted):
    """Loans with a sex that nothing tells, and whether `COSTS` approve them."""
    table = loans(ROWS, 9)
    risk = fitted.model_.predict_proba(table)[:, fitted.model_.classes.index("bad")]
    sex = np.random.default_rng(3).choice(["f", "m"], ROWS)
    return table.with_columns(sex=sex, approved=5 * risk <= 1 - risk)


def evaluated(fitted, rows, by="sex", **options):
    found = pet.evaluate(fitted, rows, rows["outcome"], by=by, costs=COSTS, class_="bad", **options)
    json.dumps(found.to_dict(), allow_nan=False)
    return found


def treated(counts, with_actions=True):
    """The segments of rows that got `RISKS`' actions so many times in each."""
    values = np.repeat(list(counts), [sum(own) for own in counts.values()])
    given = np.concatenate([np.repeat(list(RISKS), own) for own in counts.values()])
    predicted = np.array([RISKS[name] for name in given])
    ones = np.ones(len(given))
    actions = {name: given == name for name in RISKS if with_actions}
    labels = (predicted < 0.5).astype(int)
    decided = DecidedRows(
        ("bad", "good"), labels, SampleDesign(ones), actions, MEASURED * ones, ones
    )
    segmenter = Segmenter(decided, 0, predicted, ones > 0)
    return segmenter.segments("x", split(pl.Series(values), ones), can_compare=True)


def test_a_small_segment_is_not_the_best_treated():
    counts = {"a": (400, 0, 100), "b": (200, 0, 300), "c": (5, 0, 0)}
    found = treated(counts)
    assert [each.ratio for each in found] == pytest.approx([1, 0.5, 1.25])
    assert [each.adverse_ratio for each in found] == pytest.approx([1, 3, 0])
    assert [each.is_best for each in found] == [True, False, False]
    assert (found[2].is_small, found[2].auc, found[2].ratio_of) == (True, None, "approve")
    assert treated(counts, with_actions=False)[1].ratio == pytest.approx(0.52 / 0.24)


def test_a_segment_that_is_approved_most_but_declined_most_is_not_best():
    found = treated({"a": (600, 50, 350), "b": (500, 450, 50)})
    assert (found[0].ratio, found[0].adverse_ratio) == pytest.approx((1, 7))
    assert not any(each.is_best for each in found)
    treatment = segment_parts(found, Fairness(), with_calibration=False)[0]
    assert "'decline' is clearly over 1.25 for 'a'." in treatment.caption
    assert "'approve' may or may not reach 0.8 for 'b'." in treatment.caption


def test_a_lone_segment_is_not_held_to_itself():
    assert treated({"a": (400, 0, 100)})[0].ratio is None


def test_a_ratio_to_nothing_has_no_value_and_no_upper_end():
    declined = treated({"a": (500, 0, 0), "b": (400, 0, 100)})[1]
    assert (declined.adverse_ratio, declined.adverse_interval[1]) == (None, None)
    assert declined.adverse_interval[0] > 10


@pytest.mark.parametrize(
    ("name", "parts"),
    [("a + b", ["a", "b"]), ("c++", ["c++"]), ("c+++a", ["c++", "a"]), ("a+z", ["a", "z"])],
)
def test_a_plus_crosses_columns_unless_it_is_in_a_name(name, parts):
    assert crossed_columns(name, {"a", "b", "c++"}.__contains__) == parts


def test_crossed_segments_and_their_error_rates_are_the_weighted_shares(fitted, rows):
    weights = np.random.default_rng(4).uniform(0.5, 2, ROWS)
    rows = rows.with_columns(old=pl.col("age") > 40)
    found = evaluated(fitted, rows, "sex+old", sample_weight=weights)
    assert [each.value for each in found.segments][:2] == ["f + false", "f + true"]
    inside = rows.select((pl.col("sex") == "f") & pl.col("old")).to_series().to_numpy()
    for rate in found.segments[1].error_rates:
        among = weights * inside * (rows["outcome"] == rate.class_name).to_numpy()
        given = rows["approved"] == (rate.action == "approve")
        assert rate.share == pytest.approx(np.average(given, weights=among))
        assert rate.interval[0] < rate.share < rate.interval[1]
    sex, old = found.fairness.proxies
    assert not sex.together.is_proxy
    assert (old.features[0].feature, old.features[0].is_proxy) == ("age", True)
    assert "The model can tell 'old' in part from 'age'" in str(found)


def test_error_rates_are_not_judged_where_the_declined_have_no_outcomes(fitted, rows):
    truth = evaluated(fitted, rows).segments[0]
    found = evaluated(fitted, rows.with_columns(outcome=pl.when("approved").then("outcome")))
    assert found.segments[0].ratio_interval == truth.ratio_interval
    for rate, real in zip(found.segments[0].error_rates, truth.error_rates, strict=True):
        assert rate.share is None
        assert rate.interval[0] <= real.share <= rate.interval[1]
    assert "could not be judged" in found._repr_html_()


def test_outcomes_of_some_of_the_declined_stand_only_for_their_own_segment(fitted, rows):
    truth = evaluated(fitted, rows).segments[1]
    is_tried = (pl.col("sex") == "m") & (pl.int_range(ROWS) % 2 == 0)
    partial = rows.with_columns(outcome=pl.when(pl.col("approved") | is_tried).then("outcome"))
    women, men = evaluated(fitted, partial, horizon="0").segments
    assert {rate.share for rate in women.error_rates} == {None}
    shares = [rate.share for rate in truth.error_rates]
    assert [rate.share for rate in men.error_rates] == pytest.approx(shares, abs=0.04)


def test_a_column_that_only_the_approved_have_is_not_judged(fitted, rows):
    found = evaluated(fitted, rows.with_columns(sex=pl.when("approved").then("sex")))
    assert {(each.ratio, len(each.error_rates)) for each in found.segments} == {(None, 0)}
    assert "0% of those given 'decline'" in found.fairness.not_judged["sex"]
    assert "over the highest" not in str(found)


def proxies(features, matrix, values, sample):
    drawn = Features.drawn(Schema(features), sample, lambda at: np.array(matrix, float)[:, at])
    return find_proxies("sex", split(pl.Series(values), sample.weights), drawn)


def test_features_that_only_tell_together_are_found_and_many_values_tell_nothing():
    random = np.random.default_rng(5)
    one, other = random.normal(size=(2, ROWS))
    shop = Feature("shop", "categorical", tuple(map(str, range(1000))))
    features = Feature("one", "numeric"), Feature("other", "numeric"), shop
    matrix = one, other, random.integers(1000, size=ROWS)
    found = proxies(features, matrix, one * other > 0, SampleDesign(np.ones(ROWS)))
    assert not any(each.is_proxy for each in found.features)
    assert found.together.auc > 0.9


def test_a_feature_that_only_tells_the_customer_is_no_proxy():
    random = np.random.default_rng(6)
    customer = np.arange(ROWS) // 10
    feature = Feature("shop", "categorical", tuple(map(str, range(300))))
    sex = random.choice(["f", "m"], 300)[customer]
    found = proxies((feature,), [customer], sex, SampleDesign(np.ones(ROWS), customer))
    assert not found.together.is_proxy


def test_too_few_rows_do_not_clear_the_features(fitted, rows):
    found = evaluated(fitted, rows[:40])
    assert found.fairness.proxies[0].together is None
    assert "could not judge the proxies" in str(found)


@pytest.mark.thorough
@pytest.mark.parametrize("rates", [[0.6, 0.45], [0.6] * 8 + [0.45]])
@pytest.mark.parametrize("design", ["plain", "weighted", "grouped"])
def test_intervals_cover_the_ratio_to_the_truly_highest_and_lowest(rates, design):
    random = np.random.default_rng(7)
    rates = np.array(rates)
    truth = np.r_[rates / rates.max(), rates / rates.min()]
    groups = np.arange(ROWS) // (50 if design == "grouped" else 1)
    covered = []
    for _ in range(500):
        codes = random.integers(len(rates), size=ROWS)
        # A group, such as a branch, favours some segments at the cost of the others.
        leaning = random.normal(size=ROWS)[groups] * (-1) ** codes
        given = 0.8 * leaning + 0.6 * random.normal(size=ROWS) < ndtri(rates)[codes]
        sample = SampleDesign(random.lognormal(0, design == "weighted", ROWS), groups)
        places = (np.flatnonzero(codes == code) for code in range(len(rates)))
        found = Rates(given, [Part(own, sample.take(own), True) for own in places])
        ends = np.array([each.interval for each in found.over_highest() + found.over_lowest()])
        covered.append((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
    assert 0.93 <= np.mean(covered, axis=0).min() < 0.995


def test_the_favourable_action_is_that_of_the_safest_rows(fitted):
    rules = [
        {"name": "large", "when": [["amount", ">", 9000], ["p_bad", "<", 0.2]], "action": "review"},
        {"name": "cut-off", "when": [["p_bad", ">", 0.6]], "action": "decline"},
        {"name": "rest", "when": [], "action": "approve"},
    ]
    model = fitted.model_.with_policy(policy={"class": "bad", "rules": rules})
    rows = loans(2000, 5)
    found = pet.evaluate(model, rows, rows["outcome"], by="region").segments[0]
    assert (found.ratio_of, found.adverse_of) == ("approve", "decline")
