"""What needs a real server: outages, several workers, signals and starting up."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import registry
from tests.support.processes import HOST, environment, eventually, mlflow_server, pet_service
from tests.support.service import follows, samples, score, under_load
from tests.support.stores import champion, fit_loans, force
from tests.support.tables import ROW


def metrics(server, **more):
    return samples(httpx.get(f"{server.url}/metrics", **more))


@pytest.mark.thorough
def test_loaded_models_outlive_a_frozen_and_a_dead_registry(home, tmp_path, monkeypatch):
    with mlflow_server(tmp_path) as mlflow:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url.replace("//", "//team:hunter2@"))
        registry.log_model(champion(), "loans")
        registry.log_model(fit_loans("c4.4"), "loans")
        force("loans", 1)
        with pet_service(tmp_path) as server, under_load(server) as seen:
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
    answers = {1: champion().predict_proba([ROW]), 2: fit_loans("c4.4").predict_proba([ROW])}
    assert seen and all(answers[version][0, 0] == chance for version, chance in seen)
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
        route = "/v1/models/{ref}/score"

        def once_all_are_counted():
            found = metrics(server, **key)
            counted = found.get(("pet_request_seconds_count", route), 0)
            return counted >= 42 and found.get(("pet_rows_total", "loans"), 0) >= 40 and found

        found = eventually(once_all_are_counted, 10)
    assert found["pet_requests_total", route, "200"] == found["pet_rows_total", "loans"] == 40
    assert found["pet_unseen_values_total", "region", "loans"] == 40
    assert found["pet_missing_values_total", "income", "loans"] == 40
    assert found["pet_request_seconds_count", route] == 42  # with the two that were refused
    assert found["pet_live_version", "champion", "loans"] == 1
    log = server.log.read_text()
    assert sum(json.loads(line).get("request_id") == "trace-7" for line in log.splitlines()) >= 41
    assert "-key" not in log and "private-value" not in log + str(found)


@pytest.mark.parametrize(
    ("options", "env", "message"),
    [
        (["--host", "0.0.0.0"], {"PET_API_KEYS": " , "}, "PET_KEYS_FILE or PET_API_KEYS"),
        ([], {"MLFLOW_TRACKING_URI": "sqlite:///typo/mlflow.db"}, "no MLflow store"),
        ([], {"PET_HOME": "typo"}, "no such folder"),
        ([], {"PET_MAX_ROWS": "many"}, "PET_MAX_ROWS"),
        ([], {"PET_LOG_LEVEL": "loud"}, "PET_LOG_LEVEL"),
    ],
)
def test_it_refuses_to_start(run, home, tmp_path, monkeypatch, options, env, message):
    monkeypatch.setattr("os.environ", environment(env))
    assert message in run("serve", "--port", 0, *options, ok=False).err
    assert not list(tmp_path.iterdir())


def test_a_request_in_flight_outlives_a_stop(store, tmp_path):
    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, server.port)) != 0

    env = {"PET_HOME": str(store), "PET_LOG_LEVEL": "WARNING"}
    with pet_service(tmp_path, env=env) as server:
        body = json.dumps({"rows": [ROW]}).encode()
        head = "POST /v1/models/loans/score HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        with socket.create_connection((HOST, server.port)) as in_flight:
            in_flight.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
            assert b"100 Continue" in in_flight.recv(1000)
            server.process.terminate()
            eventually(refuses_connections)
            in_flight.sendall(body)
            assert b"200 OK" in in_flight.recv(1000)
        assert server.process.wait(30) == 0
    assert '"level":"info"' not in server.log.read_text()
