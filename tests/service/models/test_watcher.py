"""Following the registry, one step of the watcher at a time."""

import json

import registry
from registry.lookup import resolve
from registry.refs import Ref
from service.models import watcher
from tests.support.service import chances, problem
from tests.support.stores import (
    champion,
    files_of,
    fit_loans,
    mlflow_client,
    register_foreign,
    truncate,
)
from tests.support.tables import ROW


def point_champion_at(version):
    mlflow_client().set_registered_model_alias("loans", "champion", str(version))


def test_from_an_empty_store_through_promotion_damage_and_deletion(home, serve, events):
    service, first, second = serve().step(), champion(), fit_loans("c4.4")
    assert problem(service.get("/health/ready"), 503) == "no model is loaded"
    for each in (first, second, second, second):
        registry.log_model(each, "loans")
    for version, model in enumerate((first, second), 1):
        point_champion_at(version)
        assert service.step().get("/health/ready").status_code == 200
        reply, expected = service.score(), [model.predict_proba([ROW])[0, 0]]
        assert (reply.json()["version"], chances(reply)) == (version, expected)

    truncate("loans", 3)
    header = files_of("loans", 4) / "pet/model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format_version": 9}))
    for version, cause in ((3, "checksum"), (4, "newer format")):
        point_champion_at(version)
        failure = service.step().step().get("/v1/models/loans").json()["failed_reload"]
        assert failure["version"] == version and cause in failure["error"]
        assert chances(service.score()) == expected
    assert [line["version"] for line in events("reload_failed")] == [3, 4]
    assert service.metrics()["pet_reload_failing", "champion", "loans"] == 1
    assert service.metrics()["pet_reload_failures_total", "loans"] >= 2
    assert service.get("/v1/models/loans@v2").json()["failed_reload"] is None
    assert problem(service.score("loans@v3"), 503)
    assert service.post("/invocations", json={"inputs": [ROW]}).json()["version"] == 2

    mlflow_client().delete_registered_model_alias("loans", "champion")
    assert problem(service.step().score(), 404)
    assert service.score("loans@v1").json()["checksum"] == first.model_.checksum
    mlflow_client().delete_registered_model("loans")
    registry.log_model(second, "loans")  # numbered 1 again
    assert service.step().score("loans@v1").json()["checksum"] == second.model_.checksum


def test_loaded_models_outlive_the_store(home, serve, events):
    registry.log_model(champion(), "loans")
    point_champion_at(1)
    service, expected = serve().step(), [champion().predict_proba([ROW])[0, 0]]
    away = (home / "mlflow.db").rename(home / "away.db")
    assert chances(service.step().score()) == expected
    assert "does not answer" in problem(service.score("other"), 503)
    assert service.metrics()["pet_registry_up",] == 0
    away.rename(home / "mlflow.db")
    assert service.step().metrics()["pet_registry_up",] == 1
    assert len(events("registry_down")) == len(events("registry_back")) == 1


def test_the_registry_is_followed_without_the_cache_folder(home, serve, events, tmp_path):
    for _ in range(2):
        registry.log_model(fit_loans("c4.4"), "loans")
    point_champion_at(2)
    service = serve().step()
    (tmp_path / "cache").rename(home / "away")
    (tmp_path / "cache").touch()  # unlike permissions, this stops root too
    point_champion_at(1)
    for each in (service, serve()):
        assert each.step().score().json()["version"] == 1
        assert each.get("/health/ready").json()["degraded"]
        assert each.metrics()["pet_cache_writable",] == 0
    assert events("cache_unwritable")

    (tmp_path / "cache").unlink()
    (home / "away").rename(tmp_path / "cache")
    assert service.step().metrics()["pet_cache_writable",] == 1
    assert service.cache.disk.note(Ref("loans")).version.number == 1
    mlflow_client().delete_registered_model("loans")
    assert problem(service.step().score(), 404)


def test_a_crash_on_one_name_confirms_nothing_and_holds_up_no_other(home, serve, monkeypatch):
    for name in ("first", "loans", "loans"):
        registry.log_model(fit_loans("c4.4"), name)
        mlflow_client().set_registered_model_alias(name, "champion", "1")
    service = serve().step()
    confirmed = service.cache.entries[Ref("first")].confirmed
    monkeypatch.setattr(
        watcher, "resolve", lambda s, ref: 1 / 0 if ref.name == "first" else resolve(s, ref)
    )
    point_champion_at(2)
    assert service.step().score().json()["version"] == 2
    assert service.cache.entries[Ref("first")].confirmed == confirmed


def test_somebody_elses_model_is_always_not_found(home, serve, tmp_path):
    register_foreign("theirs", tmp_path / "foreign")
    service = serve().step()
    assert [service.score("theirs").status_code for _ in range(2)] == [404, 404]
