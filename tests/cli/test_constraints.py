"""Constraints and a policy are stored by `pet train`, shown, inherited, and guarded."""

import json
from pathlib import Path

import pytest

import registry
from tests.support.tables import loans

COSTS = {"approve": {"GOOD": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
TRAIN = "train", "loans.csv", "--name", "loans"
FIRST = *TRAIN, "--target", "outcome", "--method", "bag", "--trees", 20


@pytest.fixture(autouse=True)
def files(home, no_charts):
    loans(400, 1).write_csv("loans.csv")
    Path("costs.json").write_text(json.dumps(COSTS))


def test_they_pass_to_a_like_version_and_dropping_them_breaks_callers(run):
    run(*FIRST, "--class", "Bad", "--decreasing", "Income", "--costs", "costs.json")
    run("promote", "loans", 1)
    shown = run("show", "loans").out
    assert "The probability of 'bad' never rises with income." in shown
    assert "The action 'approve' costs 5 for 'bad', 0 for 'good'." in shown

    said = run(*TRAIN, "--like", "loans", "--class", "good", "--decreasing", "amount").err
    assert "its constraints, its policy" in said
    second = registry.load_model("loans@v2")
    assert second.constraints.signs("bad") == {"income": -1, "amount": 1}
    assert second.policy == registry.load_model("loans").policy

    run(*TRAIN, "--like", "loans", "--no-constraints", "--no-policy")
    refused = run("promote", "loans", 3, "--force", "--reason", "a try", ok=False).err
    assert "the constraint on 'income' is dropped" in refused
    assert "the policy is dropped" in refused


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--increasing age", "say which class"),
        ("--class bad", "give one of them"),
        ("--class worse --increasing age", "unknown class 'worse'"),
        ("--class bad --increasing age --decreasing AGE", "both increasing and decreasing"),
    ],
)
def test_unclear_constraints_are_refused_before_fitting(run, options, message):
    said = run(*FIRST, *options.split(), ok=False).err
    assert message in said
    assert "Fitting" not in said
