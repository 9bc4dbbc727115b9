"""Canaries, from the registry to the version that answers."""

import numpy as np
import pytest

import registry
from pet.errors import PetError
from registry.ledger import Ledger
from registry.refs import Canary
from registry.store import Store
from service.models.cache import position
from tests.support.stores import champion, fit_loans, force, mlflow_client, truncate
from tests.support.tables import ROW

KEYS = [f"customer-{number}" for number in range(40)]


@pytest.fixture
def versions(home, no_charts):
    for _ in range(3):
        registry.log_model(champion(), "loans")
    force("loans", 1)


def running():
    return Ledger(Store(), "loans").canary()


def answered_by(service, version, path="/v1/models/loans/score", body=None):
    """The keys that reach a version."""
    body = body or {"rows": [ROW]}
    replies = {key: service.post(path, json=body, headers={"Pet-Routing-Key": key}) for key in KEYS}
    return {
        k for k, r in replies.items() if r.raise_for_status().headers["pet-version"] == str(version)
    }


def below(share, version=2):
    return {key for key in KEYS if position("loans", version, key.encode()) < share}


def test_keys_spread_evenly_and_keep_their_place_between_releases():
    places = np.array([position("loans", 2, str(key).encode()) for key in range(20_000)])
    for share in (0.01, 0.05, 0.5):
        assert abs((places < share).mean() - share) < 4 * (share * (1 - share) / 20_000) ** 0.5
    assert position("loans", 2, b"7") == int("14008e1bad93", 16) / 2**48


def test_a_canary_takes_its_share_of_the_bare_name_in_every_protocol(versions, serve):
    service = serve().step()
    registry.canary("loans", 2, share="25%")
    assert not answered_by(service, 2)
    few = answered_by(service.step(), 2)
    assert few == below(0.25) == answered_by(serve().step(), 2)
    tensors = [
        {
            "name": name,
            "shape": [1],
            "data": [cell],
            "datatype": "BYTES" if isinstance(cell, str) else "FP64",
        }
        for name, cell in ROW.items()
    ]
    for path in ("/invocations", "/v1/models/loans/invocations", "/v2/models/loans/infer"):
        assert answered_by(service, 2, path, {"inputs": tensors if "v2" in path else [ROW]}) == few
    assert not answered_by(service, 2, "/v1/models/loans@champion/score")

    registry.canary("loans", "canary", share=0.6)
    assert answered_by(service.step(), 2) == below(0.6) > few > set()
    assert {service.score().json()["version"] for _ in range(60)} == {1, 2}
    registry.canary("loans", 2, share="100%")
    described = service.step().get("/v1/models/loans").json()
    assert described["version"] == 1
    assert described["canary"] == {"version": 2, "share": 1, "loaded": True}
    found = service.metrics()
    assert (found["pet_canary_share", "loans"], found["pet_canary_loaded", "loans"]) == (1, 1)
    registry.stop_canary("loans")
    assert not answered_by(service.step(), 2)
    assert ("pet_canary_share", "loans") not in service.metrics()


def test_the_champion_stands_in_for_a_canary_that_does_not_load_or_fit(versions, serve):
    registry.canary("loans", 2, share="10%")
    service, small = serve().step(), serve(cache_models=1).step().step()
    assert answered_by(small, 1) == set(KEYS) and small.metrics()["pet_canary_loaded", "loans"] == 0
    registry.canary("loans", 3, share="50%")
    truncate("loans", 3)
    assert answered_by(service.step(), 1) == set(KEYS)  # and version 2 never has the share of 3
    found = service.metrics()
    assert found["pet_canary_loaded", "loans"] == 0
    assert found["pet_canary_fallbacks_total", "loans"] == len(below(0.5, 3))


def test_a_canary_and_its_end_survive_a_restart_in_an_outage(versions, serve):
    def restarted():
        service = serve()
        service.cache.registry_is_down = True
        service.watcher.supervise()
        return service

    registry.canary("loans", 2, share="50%")
    service = serve().step()
    assert answered_by(restarted(), 2) == below(0.5)
    registry.stop_canary("loans")
    service.step()
    assert not answered_by(restarted(), 2)


def test_a_move_ends_a_canary_and_rollback_ignores_it(versions, run):
    registry.canary("loans", 2, share="0.5%", reason="a first look")
    assert running() == Canary(2, 0.005, 1)
    assert "--stop" in run("rollback", "loans", ok=False).err
    force("loans", 2)
    assert running() is None
    registry.canary("loans", 3, share="5%")
    assert registry.rollback("loans").version == 1
    assert "canary" not in mlflow_client().get_registered_model("loans").aliases
    assert [(move.action, move.version) for move in registry.history("loans")] == [
        ("promote", 1), ("canary", 2), ("promote", 2), ("canary-stop", 2), ("canary", 3),
        ("rollback", 1), ("canary-stop", 3),
    ]  # fmt: skip
    assert len(registry.history("loans", moves_only=True)) == 3
    assert "0.5% of the requests; a first look" in run("history", "loans").out


def test_a_canary_ends_even_if_its_alias_is_left_or_moved(versions, monkeypatch):
    registry.canary("loans", 2, share="5%")
    mlflow_client().set_registered_model_alias("loans", "canary", "3")
    assert running() is None
    registry.canary("loans", 2, share="5%")
    monkeypatch.setattr(Ledger, "stop_canary", lambda *_: None)  # as if killed before it
    force("loans", 3)
    assert running() is None
    registry.rollback("loans")
    assert running() is None


def test_what_cannot_be_a_canary(versions):
    for share in ("5", 1, "101%", "-1%", "nan%", "0%", "some"):
        with pytest.raises(PetError, match="share"):
            registry.canary("loans", 2, share=share)
    with pytest.raises(registry.RefusedError, match="is the champion"):
        registry.canary("loans", 1, share="5%")
    registry.log_model(fit_loans("c4.4", drop=["income"]), "narrow")
    registry.log_model(champion(), "narrow")
    with pytest.raises(registry.RefusedError, match="no champion"):
        registry.canary("narrow", 2, share="5%")
    force("narrow", 1)
    with pytest.raises(registry.RefusedError, match="would break callers"):
        registry.canary("narrow", 2, share="5%")
    assert registry.history("narrow")[-1].action == "refused"
    assert registry.canary("narrow", 2, share="5%", allow_breaking=True).evidence["breaking"]
