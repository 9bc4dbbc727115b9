"""Promotion under stored policies, dry runs, and the record of refusals."""

import numpy as np
import polars as pl
import pytest

import pet
import registry
from tests.support.stores import champion, mlflow_client
from tests.support.tables import COSTS, loans

FRESH = loans(4000, 9)
LAX = {"approve": {"good": 0, "bad": 0.1}, "decline": {"good": 0.2, "bad": 0}}
REVIEW = COSTS | {"review": {"good": 0.3, "bad": 0.3}}


def register(costs, *capacity):
    model = champion().model_.with_policy(costs, *capacity)
    return registry.log_model(model, "loans", target="outcome", training_rows=loans(1500))


def crown(costs):
    registry.promote("loans", register(costs))


def paid(deciding, charging):
    actions = champion().model_.decide(FRESH, costs=deciding).actions
    return np.mean([charging[a][c] for a, c in zip(actions, FRESH["outcome"], strict=True)])


def tags():
    return mlflow_client().get_registered_model("loans").tags


@pytest.fixture(autouse=True)
def _home(home, no_charts):
    FRESH.write_csv("fresh.csv")


def test_one_yardstick_charges_both_and_a_refusal_leaves_rollback_alone(run):
    crown(COSTS)
    register(LAX)
    before = tags()
    with pytest.raises(registry.RefusedError, match="dearer: by the given costs") as refusal:
        registry.promote("loans", 2, data=FRESH, costs=COSTS)
    found = refusal.value.comparison
    assert found.candidate["cost"] == pytest.approx(paid(LAX, COSTS))
    assert found.candidate["own_cost"] == pytest.approx(paid(LAX, LAX))
    (added,) = tags().keys() - before.keys()
    assert not added.startswith("pet.history.")

    found = registry.promote("loans", 2, data=FRESH, margin=0).comparison
    assert (found.yardstick, found.increase) == ("candidate", 0)
    assert found.champion["cost"] == pytest.approx(paid(COSTS, LAX))
    assert found.champion["own_cost"] == pytest.approx(paid(COSTS, COSTS))
    assert registry.rollback("loans").version == 1
    listed = [(move.action, move.version) for move in registry.history("loans")]
    assert listed == [("promote", 1), ("refused", 2), ("promote", 2), ("rollback", 1)]
    assert "dearer" in run("history", "loans").out
    assert "no earlier champion" in run("rollback", "loans", ok=False).err


def test_a_capacity_may_cost_what_the_champions_overrun_is_worth():
    crown(REVIEW)
    register(REVIEW, {"review": 0.05}, loans(4000, 8))
    assert "dearer" in registry.promote("loans", 2, data=FRESH, costs=REVIEW, dry_run=True).refusal
    found = registry.promote("loans", 2, data=FRESH).comparison
    assert found.buys_capacity
    assert found.candidate["cost"] > found.champion["cost"]
    assert found.decisions.candidate["review"] == pytest.approx(0.05, abs=0.015)


def test_the_yardstick_must_have_every_action():
    crown(REVIEW)
    asked = {"data": FRESH, "allow_breaking": True, "dry_run": True}
    assert registry.promote("loans", register(COSTS), **asked).comparison.yardstick == "champion"
    renamed = register({"accept": COSTS["approve"], "decline": COSTS["decline"]})
    with pytest.raises(pet.PetError, match="all of the actions"):
        registry.promote("loans", renamed, **asked)


def test_a_dry_run_changes_nothing_and_needs_no_labels(run):
    crown(COSTS)
    register(LAX)
    before, dry = tags(), ("promote", "loans", 2, "--dry-run", "--data")
    labelled = run(*dry, "fresh.csv", "--json").json
    assert (labelled["would_promote"], labelled["promoted"]) == (True, False)
    assert "by the candidate's costs" in run(*dry, "fresh.csv").out
    old, new = (champion().model_.decide(FRESH, costs=c).actions for c in (COSTS, LAX))
    assert labelled["decisions"]["changed"] == pytest.approx(np.mean(np.array(old) != new))
    for rows in (FRESH.drop("outcome"), FRESH.with_columns(outcome=pl.lit(None, pl.String))):
        rows.write_csv("new.csv")
        found = run(*dry, "new.csv", "--json").json
        assert (found["would_promote"], found["decisions"]) == (None, labelled["decisions"])
        found = registry.promote("loans", 2, data=rows, dry_run=True)
        assert found.decisions.to_dict() == labelled["decisions"]
    assert "no verdict" in run(*dry, "new.csv").out
    assert "no column 'typo'" in run(*dry, "new.csv", "--target", "typo", ok=False).err
    FRESH.head(10).write_csv("few.csv")
    assert "would be refused: too few rows" in run(*dry, "few.csv", ok=False).err
    assert tags() == before
    assert len(registry.history("loans")) == 1
