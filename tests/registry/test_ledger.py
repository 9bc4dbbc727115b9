"""The ledger between machines, which share a registry but no lock."""

from dataclasses import replace

import pytest
from mlflow import MlflowClient

import registry
from registry import Move, RefusedError
from registry.ledger import Ledger
from registry.store import Store
from tests.support.stores import fit_loans, force, mlflow_client, truncate

pytestmark = pytest.mark.usefixtures("home", "no_charts")


@pytest.fixture
def machines(home, tmp_path, monkeypatch):
    """Two ledgers of a model whose champion is the first of three versions."""
    client = mlflow_client()
    client.create_registered_model("m")
    for _ in range(3):
        client.create_model_version("m", tmp_path.as_uri())
    ledgers = []
    for name in "here", "there":
        monkeypatch.setattr(Store, "lock_folder", tmp_path / name)
        ledgers.append(Ledger(Store(), "m"))
    ledgers[0].move(Move("promote", None, 1))
    return ledgers


def before_the_next(call, monkeypatch, action):
    """Run `action` just before the next such call to MLflow."""
    real = getattr(MlflowClient, call)

    def interleaved(*given):
        monkeypatch.setattr(MlflowClient, call, real)
        action()
        return real(*given)

    monkeypatch.setattr(MlflowClient, call, interleaved)


def steps(ledger):
    return [(move.action, move.previous, move.version) for move in ledger.moves()]


def intend(ledger, version):
    """Leave what a mover has written just before it moves the alias."""
    return ledger._add(Move("promote", 1, version), "pet.history.000002", 2, ledger.owner)


@pytest.mark.parametrize("announced", ["before it looks", "after it has looked"])
def test_a_mover_gives_way_to_the_intent_of_another_machine(machines, monkeypatch, announced):
    here, there = machines
    intents = []

    def announce():
        intents.append(intend(there, 3))

    def finish_while_it_waits(_):
        assert there.champion() == 1
        mlflow_client().set_registered_model_alias("m", "champion", "3")
        there._write(replace(intents[0], pending=None))

    monkeypatch.setattr("registry.ledger.sleep", finish_while_it_waits)
    with there.locked(), here.locked():
        if announced == "before it looks":
            announce()
        else:
            before_the_next("set_registered_model_tag", monkeypatch, announce)
        with pytest.raises(RefusedError, match="just moved the champion to version 3"):
            here.move(Move("promote", 1, 2))
    assert steps(here) == [("promote", None, 1), ("promote", 1, 3)]


def test_a_move_in_mlflow_during_an_intent_is_not_overwritten(machines, monkeypatch):
    here, _ = machines

    def move_outside():
        mlflow_client().set_registered_model_alias("m", "champion", "3")

    before_the_next("set_registered_model_tag", monkeypatch, move_outside)
    with pytest.raises(RefusedError, match="version 3"):
        here.move(Move("promote", 1, 2))
    assert steps(here) == [("promote", None, 1), ("outside", 1, 3)]


def test_the_intent_of_a_dead_machine_lapses(machines, monkeypatch):
    here, there = machines
    intend(there, 3)
    monkeypatch.setattr("registry.ledger.LEASE_SECONDS", 0.3)
    recorded, champion = here.settle()
    assert ([move.version for move in recorded], champion) == ([1], 1)


def test_a_canary_does_not_return_with_its_champion(machines):
    """A machine may die between moving the champion and recording the end of the canary."""
    here, _ = machines
    here.start_canary(Move("canary", 1, 2, evidence={"share": 0.1}))
    assert here.canary().share == 0.1
    here.stop_canary = lambda reason: None
    here.move(Move("promote", 1, 3))
    here.move(Move("rollback", 3, 1))
    assert here.canary() is None


def test_a_canary_is_refused_if_the_champion_moved_meanwhile(machines):
    here, there = machines
    there.move(Move("promote", 1, 3))
    with pytest.raises(RefusedError, match="just moved"):
        here.start_canary(Move("canary", 1, 2, evidence={"share": 0.1}))
    assert "canary" not in mlflow_client().get_registered_model("m").aliases


def test_rollback_refuses_a_version_that_no_longer_loads():
    for _ in range(2):
        force("m", registry.log_model(fit_loans("c4.4", 200), "m"))
    truncate("m", 1)
    with pytest.raises(RefusedError, match="cannot return to the previous champion"):
        registry.rollback("m")
    assert [move.version for move in registry.history("m")] == [1, 2]
