"""Rankings, leaves, costs, priors, evidence and reasons."""

import re

import numpy as np
import polars as pl
import pytest

import pet
from pet.scoring.encoded_json import dumps, reply_pieces
from pet.scoring.options import parse_priors
from tests.support.datasets import load
from tests.support.generated import draw
from tests.support.tables import COSTS, ROW, loans, mixed


@pytest.fixture(scope="module")
def model(fitted):
    return fitted.model_


def test_ranking_is_best_first_with_ties_in_input_order(model):
    table = pl.concat([loans(40, 1)] * 2)
    chance = model.predict_proba(table)[:, 0]
    reply = model.rank(table, "bad", top=25).to_dict()
    expected = sorted(range(80), key=lambda row: (-chance[row], row))[:25]
    assert [result["index"] for result in reply["results"]] == expected
    assert [result["rank"] for result in reply["results"]] == list(range(1, 26))
    assert reply["expected_hits"] == pytest.approx(chance[expected].sum())


@pytest.mark.parametrize("classes", [("a", "b"), ('5% "late"', "%d\\\n", "é,}")])
def test_a_long_reply_is_the_plain_json_of_its_results(classes):
    frame, labels = mixed(0, 2500, len(classes))
    model = pet.learner(n_estimators=3).fit(frame, np.array(classes)[labels]).model_
    frame[1500, "c"] = "unseen"
    for results in model.score(frame), model.rank(frame, classes[0]), model.score(frame, id="a"):
        assert len(results.warnings) == 1
        assert b"".join(reply_pieces({}, [results])) == dumps(results.to_dict())


def test_ranking_by_value_within_groups(model):
    table = loans(200, 1)
    worth = model.predict_proba(table)[:, 0] * table["amount"].to_numpy()
    reply = model.rank(table, "bad", top=2, value="amount", group="region").to_dict()
    for region in table["region"].unique():
        rows = np.flatnonzero(table["region"] == region)
        listed = [(r["rank"], r["index"]) for r in reply["results"] if r["group"] == region]
        assert listed == list(enumerate(rows[np.argsort(-worth[rows])][:2], 1))
    assert reply["expected_value"] == pytest.approx(
        sum(worth[r["index"]] for r in reply["results"])
    )


def test_a_tie_goes_to_the_first_action_and_actions_need_not_be_classes(model):
    same = {"good": 1, "bad": 1}
    assert model.decide([ROW], {"wait": same, "call": same}).actions == ["wait"]
    assert model.decide([ROW], COSTS | {"review": {"good": -1, "bad": -1}}).actions == ["review"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"a": {"good": 1}}}, "leave out the class 'bad'"),
        ({"costs": {"a": {"good": 1, "bad": 1, "ugly": 1}}}, "unknown class 'ugly'"),
        ({"costs": {"a": {"good": 1, "bad": float("nan")}}}, "costs.a.bad"),
        ({"costs": {"a": {"good": 1, "bad": {"column": "debt"}}}}, "'debt'"),
        ({"costs": {}}, "costs"),
        ({"costs": COSTS, "priors": {"good": 0.5, "bad": 0.1}}, "add up to 1"),
        ({"costs": COSTS, "evidense": True}, "unknown option 'evidense'"),
    ],
)
def test_bad_options_are_named(model, options, message):
    with pytest.raises(pet.PetError, match=message):
        model.decide([ROW], **options)


def test_a_missing_amount_is_an_error(model):
    costs = {"approve": {"good": 0, "bad": {"column": "income"}}}
    with pytest.raises(pet.RowError, match="row 1, column 'income'"):
        model.decide([ROW, ROW | {"income": None}], costs)


def test_shifted_priors_and_row_costs_come_close_to_the_best_possible():
    pool, (fresh, truth) = loans(30_000), loans(30_000, 1, with_truth=True)
    kept = (pool["outcome"] == "bad").to_numpy() | (np.arange(30_000) % 6 == 0)
    sample, rate = pool.filter(kept), (pool["outcome"] == "bad").mean()
    model = pet.learner(n_estimators=60).fit(sample.drop("outcome"), sample["outcome"]).model_
    costs = {
        "approve": {"good": 0, "bad": {"column": "amount", "times": 0.6, "plus": 20}},
        "decline": {"good": 900, "bad": 0},
    }
    expected = np.stack([truth * (0.6 * fresh["amount"].to_numpy() + 20), (1 - truth) * 900])

    def cost(**options):
        return expected[model.decide(fresh, costs, **options).chosen, np.arange(30_000)].mean()

    best = expected.min(axis=0).mean()
    assert cost(priors={"bad": rate, "good": 1 - rate}) < 1.03 * best < 1.15 * best < cost()


def test_stored_priors_apply_and_a_requests_own_replace_them(model):
    table, rare, even = loans(1500), {"bad": 0.02, "good": 0.98}, {"bad": 0.5, "good": 0.5}
    stored = pet.learner(n_estimators=40, priors=rare).fit(table.drop("outcome"), table["outcome"])
    assert np.allclose(stored.predict_proba(table), model.predict_proba(table, priors=rare))
    replaced = stored.model_.score(table, priors=even)
    assert np.allclose(replaced.probabilities, model.predict_proba(table, priors=even))
    assert replaced.summary()["priors"] == even


def test_priors_as_text():
    assert parse_priors("<=50K=0.9, >50K=10%") == {"<=50K": 0.9, ">50K": 0.1}
    assert parse_priors("a,b=.5,1=0.5") == {"a,b": 0.5, "1": 0.5}
    with pytest.raises(pet.PetError, match="CLASS=P"):
        parse_priors("a=0.5,a=0.5")


def test_german_is_cheaper_to_decide_by_its_published_costs(data):
    train, test = load(data, "german").split()
    fitted = pet.learner().fit(train.features, train.labels)
    actions = fitted.model_.decide(test.features, COSTS).actions
    likeliest = np.where(fitted.predict(test.features) == "good", "approve", "decline")
    by_costs, by_class = (
        sum(COSTS[action][label] for action, label in zip(each, test.labels, strict=True))
        for each in (actions, likeliest)
    )
    assert by_costs < 0.8 * by_class


@pytest.mark.parametrize("method", ["auto", "c4.4-b", "tree"])
def test_reasons_add_up_to_the_uncalibrated_probability(method):
    model = pet.learner(method, calibrate=False).fit(*mixed(0, 400, 3)).model_
    for result in model.score(mixed(1, 40)[0], reasons={"class": 1, "top": 2}).records():
        reasons = result["reasons"]
        moves = [each["contribution"] for each in reasons["features"]]
        total = reasons["base_rate"] + sum(moves) + reasons["remainder"]
        assert total == pytest.approx(result["probabilities"]["1"], abs=1e-12)
        assert moves == sorted(moves, key=abs, reverse=True)
        assert len(moves) <= 2


def test_reasons_are_the_mean_gain_over_both_orders_of_two_features():
    cells = {
        ("x", 0): [1] * 8 + [0] * 2,
        ("x", 1): [1] * 4 + [0] * 6,
        ("y", 0): [0] * 10,
        ("y", 1): [0] * 10,
    }
    rows = [{"idle": 7, "b": b, "a": a} for (a, b), labels in cells.items() for _ in labels]
    model = pet.learner("id3").fit(rows, [y for labels in cells.values() for y in labels]).model_
    [result] = model.score(rows[:1], reasons={"class": 1}).records()
    credit = {each["feature"]: each["contribution"] for each in result["reasons"]["features"]}
    neither, a, b, both = 0.3, 0.6, 0.4, 0.8
    gains = {"a": (a - neither + both - b) / 2, "b": (b - neither + both - a) / 2}
    assert credit == pytest.approx(gains)


def test_the_range_narrows_with_data_and_widens_where_it_is_thin():
    fresh, _, truth = draw("linear", 1500, 9)
    widths = []
    for n_rows in (300, 8000):
        found = pet.learner().fit(*draw("linear", n_rows, 0)[:2]).model_.score(fresh, evidence=True)
        low, high = found.evidence.low[:, 1], found.evidence.high[:, 1]
        assert np.all((low <= found.probabilities[:, 1]) & (found.probabilities[:, 1] <= high))
        assert np.mean((low <= truth) & (truth <= high)) > 0.8
        widths.append(high - low)
    assert widths[1].mean() < 0.7 * widths[0].mean()
    middling, far = np.abs(truth - 0.5) < 0.2, np.abs(fresh[:, :3]).max(axis=1) > 1.7
    assert widths[1][middling & far].mean() > widths[1][middling & ~far].mean()


def test_an_action_is_stable_only_if_the_range_stays_on_one_side(model):
    results = model.decide(loans(300, 1), COSTS, evidence=True).records()
    for result in results:
        low, high = result["evidence"]["plausible_range"]["bad"]
        assert result["evidence"]["action_is_stable"] == (not low < 1 / 6 < high)
    assert len({result["evidence"]["action_is_stable"] for result in results}) == 2


def satisfies(row, rule):
    """An independent reading of the printed rule."""

    def holds(text):
        if found := re.fullmatch(r"\((.*) or missing\)", text):
            return row[re.search(r"\b[a-e]\b", text)[0]] is None or holds(found[1])
        if found := re.fullmatch(r"(\w) is (missing|known)", text):
            return (row[found[1]] is None) == (found[2] == "missing")
        if found := re.fullmatch(r"(\w) (=|!=|in|not in) (.*)", text):
            listed = row[found[1]] in found[3].strip("{}").split(", ")
            return row[found[1]] is not None and listed == (found[2] in ("=", "in"))
        return eval(text, {}, row)

    return rule == "every row" or all(map(holds, rule.split(" and ")))


@pytest.mark.parametrize("method", ["auto", "c4.4-b"])
def test_a_row_satisfies_its_rule_on_and_beside_thresholds(method):
    frame, labels = mixed(0, 300)
    frame = frame.with_columns(pl.col("a") + 1.7e12)
    model = pet.learner(method, n_estimators=4).fit(frame, labels).model_
    nudged = frame.with_columns(
        pl.Series("b", np.nextafter(frame["b"].to_numpy(), 9)).fill_nan(None)
    )
    rows = pl.concat([frame, nudged]).to_dicts()
    for row, result in zip(rows, model.leaves(rows, rules=True).records(), strict=True):
        assert all(satisfies(row, leaf["rule"]) for leaf in result["leaves"])
        assert sum(leaf["weight"] for leaf in result["leaves"]) == pytest.approx(4)
