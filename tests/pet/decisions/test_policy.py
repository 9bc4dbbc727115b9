"""Capacities, stored policies and budgets, against slow references."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog

import pet
from pet.decisions import knapsack
from pet.decisions.capacity import assign
from pet.decisions.policy import describe_policy
from pet.scoring.batches import FileJob, Part
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from tests.support.paths import ROOT
from tests.support.stores import fit_loans
from tests.support.tables import COSTS, loans

REVIEW = COSTS | {"review": {"good": 0.3, "bad": 0.3}}
ROWS = loans(200, 3)


@pytest.fixture(scope="module")
def tree():
    """Few leaves, so that many rows tie."""
    return fit_loans("c4.5", 400).model_


def in_parts(model, kind, rows, **options):
    places = np.array_split(np.arange(len(rows)), 5)
    job = FileJob(Query(model, parse_options(kind, options)))
    return list(job.results(Part(rows[each], each, None) for each in places))


@pytest.mark.parametrize("seed", range(60))
def test_an_assignment_costs_what_the_linear_programme_does(seed):
    random = np.random.default_rng(seed)
    n, k = random.integers(1, 60), random.integers(2, 6)
    costs = random.integers(0, 3, (n, k)) * 1.0 if seed % 2 else random.normal(size=(n, k))
    limits = random.multinomial(n + seed % 3, np.ones(k) / k)[: random.integers(1, k + 1)]
    actions = list("abcde"[:k])
    found = assign(actions, costs, dict(zip(actions, limits.tolist(), strict=False)))
    capped, once = np.tile(np.eye(k), n)[: len(limits)], np.kron(np.eye(n), np.ones(k))
    best = linprog(costs.ravel(), capped, limits, once, np.ones(n))
    assert costs[np.arange(n), found.chosen].sum() == pytest.approx(best.fun)
    assert (np.bincount(found.chosen, minlength=k)[: len(limits)] <= limits).all()
    prices = np.array([found.prices.get(action, 0) for action in actions])
    dual = (costs + prices).min(axis=1).sum() - prices[: len(limits)] @ limits
    assert dual == pytest.approx(best.fun)


@pytest.mark.parametrize(("most", "rows"), [(0.145, 29), ("14.5%", 29), (1, 1), ("7", 7), (0, 0)])
def test_a_capacity_is_a_share_or_a_count(tree, most, rows):
    results = tree.decide(ROWS, REVIEW, capacity={"review": most})
    assert results.actions.count("review") == results.summary()["capacity"]["review"] == rows
    assert (results.expected_costs == tree.decide(ROWS, REVIEW).expected_costs).all()


@pytest.mark.parametrize(
    ("capacity", "problem"),
    [
        *(({"review": most}, "share below 1") for most in (1.0, "1.0", "100%", "200%", 2.5)),
        *(({"review": most}, "capacity.review") for most in (-1, True, "few", np.nan)),
        ({"call": 1}, "the actions are"),
        (dict.fromkeys(REVIEW, 0.3), "room for 180 of the 200 rows"),
    ],
)
def test_a_bad_capacity_is_refused(tree, capacity, problem):
    with pytest.raises(pet.PetError, match=problem):
        tree.decide(ROWS, REVIEW, capacity=capacity)


def test_a_capacity_spans_the_parts_of_a_file(tree):
    asked = {"costs": REVIEW, "capacity": {"review": 0.05, "decline": 30}}
    actions = [a for part in in_parts(tree, "decide", ROWS, **asked) for a in part.actions]
    assert actions == tree.decide(ROWS, **asked).actions


@pytest.mark.parametrize("capacity", [{"review": 0.05}, {"review": 0.2, "decline": 0.03}])
def test_prices_meet_the_share_on_fresh_rows(tree, fitted, capacity):
    fresh = loans(20_000, 12)
    for model in tree, fitted.model_:
        priced = model.with_policy(REVIEW, capacity, loans(20_000, 11))
        results = priced.decide(fresh)
        for action, share in capacity.items():
            assert results.actions.count(action) / len(fresh) == pytest.approx(share, abs=0.01)
        alone = [priced.decide([row]).actions[0] for row in fresh.head(100).to_dicts()]
        assert alone == results.actions[:100]


def test_a_policy_is_stored_and_a_requests_costs_replace_it(tree, tmp_path):
    tree.with_policy(REVIEW, {"review": "5%"}, ROWS).save(tmp_path / "model")
    model, plain = pet.load(tmp_path / "model"), tree.decide(ROWS, REVIEW)
    stored = model.decide(ROWS)
    assert stored.actions.count("review") == 10
    assert (stored.expected_costs == plain.expected_costs).all()
    assert stored.summary()["costs"] == plain.summary()["costs"]
    assert stored.summary()["prices"]["review"] > 0
    assert model.decide(ROWS, REVIEW).records() == plain.records()
    assert model.decide(ROWS, capacity={"review": 30}).actions.count("review") == 30
    assert "'review' is held to 5% of rows" in describe_policy(model)[-1]


def test_the_order_of_actions_is_part_of_a_policy(tree, tmp_path):
    same = {"good": 1, "bad": 1}
    tree.with_policy({"z": same, "a": same}).save(tmp_path / "model")
    model = pet.load(tmp_path / "model")
    assert set(model.decide(ROWS).actions) == {"z"}
    assert model.checksum != tree.with_policy({"a": same, "z": same}).checksum


def test_a_model_of_format_1_takes_a_policy(tmp_path):
    [arrays, *_] = sorted((ROOT / "tests/fixtures/format-1").rglob("*.bin"))
    old = pet.load(arrays.parent)
    old.with_policy({"wait": dict.fromkeys(old.classes, 1)}).save(tmp_path / "model")
    model = pet.load(tmp_path / "model")
    assert describe_policy(model)
    assert (model.schema.conventions, model.method) == (old.schema.conventions, old.method)
    assert replace(model, policy=None).checksum == old.checksum


def test_a_policy_that_cannot_work_is_refused(tree):
    for ask, problem in [
        (lambda: tree.decide(ROWS), "no stored policy"),
        (lambda: replace(tree, policy={"costs": 1}).decide(ROWS), "policy is not valid"),
        (lambda: tree.with_policy(REVIEW, {"review": 0.05}), "go together"),
        (lambda: tree.with_policy(REVIEW, {"review": 5}, ROWS), "is a share"),
        (lambda: tree.with_policy(REVIEW, {"review": 0.05}, ROWS.clear()), "no rows"),
    ]:
        with pytest.raises(pet.PetError, match=problem):
            ask()


def test_stability_is_judged_at_the_prices(tree):
    costs = COSTS | {"review": {"good": -99, "bad": -99}}
    model = tree.with_policy(costs, {"review": 0.001}, ROWS)
    assert model.decide(ROWS, evidence=True).evidence.stable.any()


@pytest.mark.parametrize("most_lists", [2, knapsack.MAX_LISTS])
def test_a_budget_buys_what_brute_force_does(monkeypatch, most_lists):
    monkeypatch.setattr(knapsack, "MAX_LISTS", most_lists)
    random, subsets = np.random.default_rng(0), np.array(list(product([0, 1], repeat=11)))
    for trial in range(300):
        costs = random.integers(0, 6, 11) * 1.0 if trial % 2 else random.exponential(3, 11)
        values = costs + 1 if trial % 3 == 0 else random.normal(2, 2, 11)
        budget = round(random.random() * costs.sum())
        best = (subsets @ values)[subsets @ costs <= budget].max()
        rows, shortfall = knapsack.buy(values, costs, budget)
        assert costs[rows].sum() <= budget
        assert values[rows].sum() + shortfall >= best - 1e-9
        assert shortfall <= (values.max() if most_lists == 2 else 0)


def test_a_ranking_under_a_budget_gives_its_spend_and_return(tree):
    rows = pl.concat([ROWS.head(1)] * 3).with_columns(
        worth=pl.Series([70, 50, 50]), fee=pl.Series([0.2, 0.15, 0.15])
    )
    found = tree.rank(rows, "bad", value="worth", budget=0.3, cost="fee")
    summary = found.summary()
    assert found.to_frame().select("index", "cost").rows() == [(1, 0.15), (2, 0.15)]
    assert (summary["expected_spend"], summary["shortfall_at_most"]) == (0.3, 0)
    assert summary["expected_return"] == pytest.approx(100 * tree.predict_proba(rows)[0, 0])
    assert not summary["last_place_tied"]
    assert tree.rank(rows, "bad", budget=0.15, cost="fee").last_place_tied
    assert tree.rank(rows, "bad", budget=0, cost="fee").to_dict()["results"] == []
    with pytest.raises(pet.RowError, match="cannot be negative"):
        tree.rank(rows.with_columns(fee=-1), "bad", budget=1, cost="fee")
    with pytest.raises(pet.PetError, match="go together"):
        tree.rank(rows, "bad", budget=1)


def test_a_ranking_says_when_its_last_place_is_tied(tree):
    chances = np.sort(tree.predict_proba(ROWS)[:, 0])[::-1]
    ties = chances[:-1] == chances[1:]
    for top in np.argmax(ties) + 1, np.argmin(ties) + 1:
        [streamed] = in_parts(tree, "rank", ROWS, top=top, **{"class": "bad"})
        whole = tree.rank(ROWS, "bad", top=top)
        assert streamed.last_place_tied == whole.last_place_tied == ties[top - 1]
    assert not tree.rank(ROWS, "bad").last_place_tied
