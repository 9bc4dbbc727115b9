"""A running service while the world changes around it."""

import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import registry
from benchmarks.processes import HOST, environment, eventually, mlflow_server, pet_service
from tests.support.stores import champion, files_of, fit_loans, force, mlflow_client, truncate
from tests.support.tables import ROW, loans


def score(server, ref="loans", row=ROW, **more):
    return httpx.post(
        f"{server.url}/v1/models/{ref}/score", json={"rows": [row]}, timeout=30, **more
    )


def follows(server, version):
    eventually(lambda: score(server).json().get("version") == version, 20)


def metrics(server, **more):
    families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", **more).text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for s in samples}


@contextmanager
def under_load(*servers):
    """Gives the set of (version, probability) that came back; any failure fails the test."""
    seen, stop = set(), threading.Event()

    def ask(server):
        with httpx.Client(base_url=server.url, timeout=30) as client:
            while not stop.wait(0.005):
                reply = client.post("/v1/models/loans/score", json={"rows": [ROW]})
                body = reply.raise_for_status().json()
                seen.add((body["version"], body["results"][0]["probabilities"]["bad"]))

    with ThreadPoolExecutor(len(servers)) as pool:
        callers = [pool.submit(ask, server) for server in servers]
        try:
            yield seen
        finally:
            stop.set()
        for caller in callers:
            caller.result()


def register_two():
    """Versions 1 (the champion) and 2, and the answers that each should give."""
    both = champion(), fit_loans("c4.4")
    for each in both:
        registry.log_model(each, "loans")
    force("loans", 1)
    return {(number, each.predict_proba([ROW])[0, 0]) for number, each in enumerate(both, 1)}


def test_from_an_empty_store_through_promotion_damage_and_deletion(home, tmp_path):
    with pet_service(tmp_path, until="live") as server:
        assert httpx.get(f"{server.url}/health/ready").status_code == 503
        answers = register_two()
        server.wait_for("/health/ready")
        follows(server, 1)
        for _ in range(2):
            registry.log_model(champion(), "loans")
        truncate("loans", 3)
        header = files_of("loans", 4) / "pet/model.json"
        header.write_text(json.dumps(json.loads(header.read_text()) | {"format_version": 9}))

        def failure():
            return httpx.get(f"{server.url}/v1/models/loans").json()["failed_reload"] or {}

        with under_load(server) as seen:
            force("loans", 2)
            follows(server, 2)
            for version, cause in ((3, "checksum"), (4, "newer format")):
                mlflow_client().set_registered_model_alias("loans", "champion", str(version))
                eventually(lambda cause=cause: cause in failure().get("error", ""))
        assert seen == answers
        eventually(lambda: metrics(server)["pet_reload_failing", "champion", "loans"] == 1)
        assert metrics(server)["pet_reload_failures_total", "loans"] >= 2
        assert server.log.read_text().count('"reload_failed"') == 2
        assert score(server, "loans@v3").status_code == 503
        assert (
            httpx.post(f"{server.url}/invocations", json={"inputs": [ROW]}).json()["version"] == 2
        )

        mlflow_client().delete_registered_model_alias("loans", "champion")
        eventually(lambda: score(server).status_code == 404)
        assert score(server, "loans@v1").json()["checksum"] == champion().model_.checksum
        mlflow_client().delete_registered_model("loans")
        registry.log_model(other := fit_loans("c4.5"), "loans")  # numbered 1 again
        eventually(
            lambda: score(server, "loans@v1").json().get("checksum") == other.model_.checksum
        )


def test_loaded_models_outlive_a_frozen_and_a_dead_registry(home, tmp_path, monkeypatch):
    with mlflow_server(tmp_path) as mlflow:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url.replace("//", "//team:hunter2@"))
        register_two()
        with pet_service(tmp_path) as server, under_load(server):
            mlflow.signal(signal.SIGSTOP)
            eventually(lambda: metrics(server)["pet_registry_up",] == 0)
            refused = score(server, "loans@challenger")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            with pet_service(tmp_path) as restarted:
                assert score(restarted).json()["version"] == 1
            mlflow.signal(signal.SIGKILL)
            with pet_service(tmp_path) as restarted:
                about = httpx.get(f"{restarted.url}/v1/models/loans").json()
                assert about["seconds_since_confirmed"] > 2
                assert not httpx.get(f"{restarted.url}/v1/models").json()["registry_up"]
                with mlflow_server(tmp_path, port=mlflow.port):
                    force("loans", 2)
                    follows(server, 2)
                    follows(restarted, 2)
    assert "hunter2" not in server.log.read_text() + restarted.log.read_text()


def test_keys_logs_and_metrics_under_two_workers(store, tmp_path):
    env = {"PET_HOME": str(store), "PET_API_KEYS": "first-key, second-key"}
    key = {"headers": {"authorization": "Bearer second-key", "x-request-id": "trace-7"}}
    with pet_service(tmp_path, "--workers", 2, env=env) as server:
        for path in ("/v1/models", "/metrics", "/openapi.json", "/v2", "/nothing"):
            assert httpx.get(server.url + path).status_code == 401
        assert score(server, headers={"authorization": "Bearer second-ke"}).status_code == 401
        row = ROW | {"region": "private-value", "income": None}
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda _: score(server, row=row, **key), range(40)))
        assert {reply.headers["x-request-id"] for reply in replies} == {"trace-7"}
        assert score(server, row=ROW | {"age": "private-value"}, **key).status_code == 422
        found = metrics(server, **key)
    route = "/v1/models/{ref}/score"
    assert found["pet_requests_total", route, "200"] == found["pet_rows_total", "loans"] == 40
    assert found["pet_unseen_values_total", "region", "loans"] == 40
    assert found["pet_missing_values_total", "income", "loans"] == 40
    assert found["pet_request_seconds_count", route] == 41
    assert found["pet_live_version", "champion", "loans"] == 1
    log = server.log.read_text()
    assert sum(json.loads(line).get("request_id") == "trace-7" for line in log.splitlines()) >= 41
    assert "-key" not in log and "private-value" not in log + str(found)


@pytest.mark.parametrize(
    ("options", "env", "message"),
    [
        (["--host", "0.0.0.0"], {"PET_API_KEYS": " , "}, "set PET_API_KEYS"),
        ([], {"MLFLOW_TRACKING_URI": "sqlite:///typo/mlflow.db"}, "no MLflow store"),
        ([], {"PET_HOME": "typo"}, "no such folder"),
        ([], {"PET_MAX_ROWS": "many"}, "PET_MAX_ROWS"),
    ],
)
def test_it_refuses_to_start(run, home, tmp_path, monkeypatch, options, env, message):
    monkeypatch.setattr("os.environ", environment(env))
    assert message in run("serve", "--port", 0, *options, ok=False).err
    assert not list(tmp_path.iterdir())


def test_limits_shedding_and_a_graceful_stop(store, tmp_path):
    env = {"PET_HOME": str(store), "PET_CACHE_DIR": str(tmp_path), "PET_CACHE_MODELS": "2"}
    env |= {"PET_MAX_BODY_BYTES": "20000000", "PET_MAX_ROWS": "150000", "PET_MAX_LARGE_QUEUE": "1"}
    large = f'{{"evidence": true, "rows": {loans(150_000).write_json()}}}'.encode()
    with pet_service(tmp_path, env=env) as server, ThreadPoolExecutor(6) as pool:

        def post(content):
            return httpx.post(f"{server.url}/v1/models/loans/score", content=content, timeout=120)

        assert post(iter([b" " * 2**20] * 21)).status_code == 413
        assert "150,000 rows" in post(large.replace(b"[", b"[{},")).json()["detail"]
        for ref in ("loans@v2", "loans@challenger", "loans@v1"):
            assert score(server, ref).status_code == 200
        assert len(list(tmp_path.glob("*/refs/*"))) <= 2

        calls = [pool.submit(post, large) for _ in range(6)]
        eventually(lambda: any(call.done() for call in calls))
        assert (
            score(server).status_code == httpx.get(f"{server.url}/health/live").status_code == 200
        )
        assert not all(call.done() for call in calls)
        assert {call.result().status_code for call in calls} == {200, 503}

        body = json.dumps({"rows": [ROW]}).encode()
        head = "POST /v1/models/loans/score HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        with socket.create_connection((HOST, server.port)) as in_flight:
            in_flight.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
            assert b"100 Continue" in in_flight.recv(1000)
            server.process.terminate()
            time.sleep(0.5)
            in_flight.sendall(body)
            assert b"200 OK" in in_flight.recv(1000)
        assert server.process.wait(30) == 0
