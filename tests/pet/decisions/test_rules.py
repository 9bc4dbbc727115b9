"""Rules, points, grades and reason codes, held against plain Python."""

import itertools
import json
import math
import operator
from datetime import date

import numpy as np
import polars as pl
import pytest

import pet
from pet.decisions.policy_file import policy_text
from pet.errors import PetError
from pet.scoring.encoded_json import reply_pieces
from tests.support.tables import COSTS, ROW, loans

REVIEW = COSTS | {"review": {"good": 0.3, "bad": 0.3}}
SCALE = {"points": {"score": 600, "odds": 50, "double": 20}, "grades": {"A": 0.1, "B": 0.4, "C": 1}}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "in": lambda cell, values: cell in values,
    "not in": lambda cell, values: cell not in values,
}


def applications(n_rows=400, seed=3):
    random = np.random.default_rng(seed)
    rows = loans(n_rows, seed).drop("outcome").to_dicts()
    for row in rows:
        row["channel"] = random.choice(["web", "shop", "broker"]).item()
        row["debts"] = int(random.integers(5))
        row["opened"] = date(2024, int(random.integers(1, 13)), 1)
        row["region"] = "abroad" if random.random() < 0.1 else row["region"]
        for name in row:
            row[name] = None if random.random() < 0.1 else row[name]
    return rows


ROWS = applications()


@pytest.fixture(scope="module")
def model(fitted):
    return fitted.model_


def ruled(model, *rules, rows=ROWS, **more):
    listed = [
        {"name": f"r{at}", "when": when, "action": action}
        for at, (when, action) in enumerate(rules)
    ]
    policy = {"class": "bad", "costs": REVIEW, "rules": listed, **SCALE, **more}
    return model.with_policy(rows=rows, policy=policy)


def holds(condition, cells):
    name, sign, value = condition
    if sign.startswith("is"):
        return (cells[name] is None) == (sign == "is")
    return cells[name] is not None and COMPARISONS[sign](cells[name], value)


CONDITIONS = [
    *(["age", sign, 40] for sign in ("<", "<=", ">", ">=", "==", "!=")),
    ["age", "in", list(range(20, 70, 3))],
    ["income", "<", 30000.5],
    ["income", "is", "missing"],
    ["region", "!=", "north"],
    ["region", "==", "abroad"],
    ["region", "not in", ["south", "Côte"]],
    ["channel", "in", ["web", "shop"]],
    ["channel", "!=", "web"],
    ["channel", "is", "missing"],
    ["debts", "is", "missing"],
    ["debts", ">=", 3],
    ["debts", "is not", "missing"],
    ["opened", "<", date(2024, 6, 1)],
    ["p_bad", ">=", 0.4],
    ["p_good", ">", 0.9],
    ["points", "<", 520],
    ["grade", "in", ["A", "C"]],
    ["unknown_values", ">=", 1],
]


@pytest.mark.parametrize("seed", range(12))
def test_the_first_rule_that_holds_decides_and_else_the_costs(model, seed):
    random = np.random.default_rng(seed)
    rules = [
        ([CONDITIONS[at] for at in random.choice(len(CONDITIONS), size)], action)
        for size, action in zip([3, 2, 2, 1], itertools.cycle(REVIEW))
    ]
    policy = ruled(model, *rules)
    results = policy.decide(pl.DataFrame(ROWS))
    records = results.records()
    for row, found, by_costs in zip(ROWS, records, model.decide(ROWS, REVIEW).actions, strict=True):
        p = found["probabilities"]["bad"]
        cells = row | {
            "p_bad": p,
            "p_good": found["probabilities"]["good"],
            "points": 600 + 20 * math.log2((1 - p) / p / 50),
            "grade": "A" if p <= 0.1 else "B" if p <= 0.4 else "C",
            "unknown_values": sum(row[name] in (None, "abroad") for name in ROW),
        }
        taking = (
            (f"r{at}", action)
            for at, (when, action) in enumerate(rules)
            if all(holds(each, cells) for each in when)
        )
        assert (found["rule"], found["action"]) == next(taking, (None, by_costs))
        assert (found["points"], found["grade"]) == (pytest.approx(cells["points"]), cells["grade"])
    for row, found in zip(ROWS[:10], records, strict=False):
        assert policy.decide([row]).records()[0] == found | {"index": 0}
    assert results.to_frame()["rule"].to_list() == [each["rule"] for each in records]


def test_the_fast_json_is_the_records(model):
    rows = loans(50, 1).with_columns(pl.col("income").fill_null(9000))
    policy = ruled(model, ([["age", "<", 40]], "review"))
    for results in policy.decide(rows), policy.score(rows):
        assert b"".join(reply_pieces({}, [results])).decode() == json.dumps(
            results.to_dict(), separators=(",", ":")
        )


def test_a_ranking_has_its_own_rows_points_and_a_callers_costs_have_no_rules(model):
    policy = ruled(model, ([], "review"))
    everyone = policy.score(ROWS).to_frame()
    best = policy.rank(ROWS, "bad", top=5)
    assert best.to_frame()["points"].to_list() == everyone["points"][best.index].to_list()
    assert [each["grade"] for each in best.records()] == ["C"] * 5
    own = policy.decide(ROWS, COSTS)
    assert own.actions == model.decide(ROWS, COSTS).actions
    assert "rule" not in own.records()[0]


def test_capacities_count_the_rows_that_rules_decide(model):
    rows = loans(4000, 5)
    rule = [["age", "<", 22]], "review"
    stored = ruled(model, rule, rows=rows, capacity={"review": "10%"})
    for results in stored.decide(rows), ruled(model, rule).decide(rows, capacity={"review": 0.1}):
        table = results.to_frame()
        assert (table["action"] == "review").sum() == pytest.approx(400, abs=1)
        assert set(table.filter(rows["age"] < 22)["action"]) == {"review"}
    with pytest.raises(PetError, match="the rules alone give 'review' to"):
        ruled(model, rule, rows=rows, capacity={"review": "2%"})


def test_money_counts_them_too(model):
    rows = loans(2000, 5)
    policy = ruled(model, ([["age", "<", 40]], "review"))
    pairs = zip(policy.decide(rows).actions, rows["outcome"], strict=True)
    paid = np.mean([REVIEW[action][outcome] for action, outcome in pairs])
    assert pet.evaluate(policy, rows, rows["outcome"]).money.cost == pytest.approx(paid)


def test_rules_without_costs_decide_and_say_nothing_of_money(model):
    rows = loans(300, 5)
    rules = [
        {"name": "cut-off", "when": [["p_bad", ">", "30%"]], "action": "no"},
        {"name": "the rest", "when": [], "action": "yes"},
    ]
    bare = model.with_policy(policy={"class": "bad", "rules": rules})
    reply = bare.decide(rows).to_dict()
    expected = np.where(model.predict_proba(rows)[:, 0] > 0.3, "no", "yes").tolist()
    assert [each["action"] for each in reply["results"]] == expected
    assert "costs" not in reply and "expected_costs" not in reply["results"][0]
    assert pet.evaluate(bare, rows, rows["outcome"]).money is None


def test_an_action_is_stable_only_if_no_rule_turns_within_the_range(model):
    rows = loans(500, 5)
    band = [["p_bad", ">", 0.7], ["p_bad", "<", 0.71]]
    policy = ruled(model, ([["age", "<", 25]], "approve"), (band, "review"))
    table = policy.decide(rows, evidence=True).to_frame()
    is_young = rows["age"] < 25
    assert table.filter(is_young)["action_is_stable"].all()
    others = table.filter(~is_young, pl.col("low_bad") > 0.4)
    crosses = (others["low_bad"] < 0.71) & (others["high_bad"] > 0.7)
    assert crosses.any() and not crosses.all()
    assert others["action_is_stable"].equals(~crosses)


def test_a_codes_features_count_as_one_reason(model):
    rows = loans(200, 5)
    codes = {"R1": {"text": "Means", "features": ["Income", "age"]}}
    coded = model.with_policy(policy={"class": "bad", "reason_codes": codes})
    asked = {"class": "bad", "top": 4}
    together = coded.score(rows, reasons=asked | {"direction": "up"})
    apart = model.score(rows, reasons=asked).records()
    for before, after in zip(apart, together.records(), strict=True):
        own = {each["feature"]: each["contribution"] for each in before["reasons"]["features"]}
        total = own.get("age", 0) + own.get("income", 0)
        found = [each for each in after["reasons"]["features"] if each["code"]]
        assert [each["contribution"] for each in found] == ([total] if total > 0 else [])
        for each in found:
            assert each["feature"] == max(["age", "income"], key=lambda name: own.get(name, 0))
    pairs = together.to_frame().select("code_1", "text_1").unique().rows()
    assert set(pairs) == {("R1", "Means"), (None, None)}


def test_new_costs_keep_the_rules(model):
    policy = ruled(model, ([["age", "<", 40]], "decline"))
    assert policy.with_policy(COSTS).decide([ROW | {"age": 20}]).records()[0]["rule"] == "r0"


def test_a_rules_column_must_be_sent_and_readable(model):
    policy = ruled(model, ([["debts", ">", 2]], "decline"))
    with pytest.raises(PetError, match="column 'debts': the column is absent"):
        policy.decide([ROW])
    with pytest.raises(PetError, match="column 'debts'"):
        policy.decide([ROW | {"debts": "many"}])
    assert len(policy.score([ROW])) == 1


def test_another_spelling_of_a_named_value_never_passes_its_rule_by(model):
    rules = ([["fraud", "==", True]], "decline"), ([["trade", "in", ["01", "x"]]], "review")
    policy = ruled(model, *rules, rows=[ROW | {"fraud": True, "trade": "01"}])
    flags = [True, "Yes", "y", 1, "T", False, "no", "unknown", None]
    table = pl.DataFrame([ROW | {"fraud": f and str(f), "trade": "02"} for f in flags[1:5]])
    assert set(policy.decide(table).to_frame()["rule"]) == {"r0"}
    found = policy.decide([ROW | {"fraud": flag, "trade": 2} for flag in flags]).to_frame()
    assert found["rule"].to_list() == ["r0"] * 5 + [None] * 4
    with pytest.raises(PetError, match="1 could be the rule's '01'"):
        policy.decide([ROW | {"fraud": False, "trade": 1}])


def test_rows_that_are_given_must_suit_the_policy(model):
    with pytest.raises(PetError, match="column 'channel'"):
        ruled(model, ([["channel", ">", 3]], "review"))
    with pytest.raises(PetError, match="column 'amt'"):
        ruled(model, costs={"wait": {"good": 0, "bad": {"column": "amt"}}})
    with pytest.warns(pet.PetWarning, match="'r0' takes 0 of"):
        ruled(model, ([["channel", "==", "wbe"]], "review"))


def test_a_feature_named_grade_is_told_from_the_policys():
    rows = loans(300).rename({"region": "grade"})
    model = pet.learner("c4.4").fit(rows.drop("outcome"), rows["outcome"]).model_
    with pytest.raises(PetError, match="input_grade or policy_grade"):
        ruled(model, ([["grade", "==", "C"]], "review"), rows=None)
    both = [["input_grade", "==", "south"], ["policy_grade", "==", "C"]]
    table = ruled(model, (both, "review"), rows=None).decide(rows).to_frame()
    assert table["rule"].is_not_null().equals((rows["grade"] == "south") & (table["grade"] == "C"))


FILE = """\
class: bad
costs: {approve: {good: 0, bad: 3}, decline: {good: 1, bad: 0}}
rules:
  - {name: young, when: [[age, "<", 18]], action: decline}
  - name: place
    when:
      - [region, in, [south]]
    action: decline
points: {score: 600, odds: 50, double: 20}
grades: {A: 1%, B: 0.1, C: 1}
reason_codes:
  010: {text: NO, features: [age]}
"""


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("class: bad", "class: awful", "line 1: unknown class 'awful'"),
        ("class: bad\n", "", "'class' is required"),
        ("good: 1, ", "", "line 2: the costs of 'decline' leave out"),
        ("[[age", "[[agee", "line 4: 'agee' is no feature"),
        ("[[age", "[[p_worse", "line 4: 'p_worse' is no feature"),
        ('"<"', '"=<"', "line 4: .*'=<' is not one of"),
        ('"<"', ">=", "line 4: not valid YAML.*straight quotes"),
        ('"<"', "!= ", "line 4: .*straight quotes"),
        ('[[age, "<", 18]]', '[age, "<", 18]', "line 4: .*a list of conditions"),
        ('[[age, "<", 18]]', "[]", "line 5: no row gets to 'place'"),
        ("18", "young", "line 4: for 'age'"),
        ("18", "null", "line 4: .*not None"),
        ('age, "<", 18', 'p_bad, ">", 40', "line 4: a probability is from 0 to 1"),
        ('age, "<", 18', "grade, ==, Z", "line 4: 'Z' is not one of 'A', 'B', 'C'"),
        ("south", "suoth", "line 7: 'region' was never 'suoth'"),
        ("in, [south]", '"<", south', "line 7: 'region' holds categories"),
        ("    action: decline", "    action: refuse", "line 8: the action 'refuse' has no costs"),
        (
            "    action: decline",
            "    acton: decline",
            "line 5: the key 'rules.1.action' is required",
        ),
        ("name: place", "name: young", "line 5: two rules are named"),
        ("costs:", "# costs:", "line 3: nothing decides the rows"),
        ("odds: 50", "odds: 0", "line 9: .*greater than 0"),
        ("B: 0.1", "B: 0.001", "line 10: .*must rise"),
        ("B: 0.1", "A: 0.1", "line 10: 'A' is given twice"),
        ("C: 1", "C: 0.9", "line 10: .*must be 1"),
        ("grades:", "gardes:", "line 10: unknown key 'gardes'"),
        ("[age]}", "[height]}", "line 12: there is no feature 'height'"),
        ("[age]}", "[age]}\n  R2: {text: x, features: [age]}", "line 13: 'age' is in the code"),
        ("points:", "capacity: {decline: 5%}\npoints:", "line 9: a capacity and the rows"),
        ("class: bad", "class: !!python/name:os.system ''", "line 1: YAML takes"),
        ("class: bad", "class: &a [*a]", "too deeply nested"),
    ],
)
def test_a_mistake_is_refused_with_its_line(model, tmp_path, old, new, said):
    (path := tmp_path / "policy.yaml").write_text(FILE.replace(old, new, 1))
    with pytest.raises(PetError, match=f"policy.yaml, .*{said}"):
        model.with_policy(policy=path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_stored_as_written_and_printed_back(model, tmp_path, encoding):
    (path := tmp_path / "policy.yaml").write_text(FILE, encoding, newline="\r\n")
    model.with_policy(policy=path).save(tmp_path / "model")
    stored = pet.load(tmp_path / "model")
    assert stored.policy["reason_codes"] == {"010": {"text": "NO", "features": ["age"]}}
    path.write_text(policy_text(stored))
    assert model.with_policy(policy=path).checksum == stored.checksum


@pytest.mark.parametrize("more", [{}, {"top": 7}, {"budget": 500}, {"group": "region", "top": 2}])
def test_a_net_ranking_lists_only_rows_that_gain(model, more):
    rows = loans(300, 5).with_columns(fee=pl.col("age") * 20.0)
    gains = model.predict_proba(rows)[:, 0] * rows["amount"].to_numpy() - rows["fee"].to_numpy()
    found = model.rank(rows, "bad", value="amount", cost="fee", net=True, **more)
    assert found.expected_values.tolist() == sorted(gains[found.index], reverse=True)
    assert found.expected_values.min() > 0
    assert found.summary()["expected_spend"] <= more.get("budget", math.inf)
    if not more:
        assert len(found) == (gains > 0).sum() < len(rows)
