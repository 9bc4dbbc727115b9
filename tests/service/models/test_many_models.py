"""Following many models by their stamps, in a database and through a server."""

import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import registry
from registry.lookup import resolve
from registry.refs import Ref
from service.models import watcher
from tests.support.many_models import register_many
from tests.support.processes import HOST, mlflow_server
from tests.support.stores import force, mlflow_client

COPIES = "a", "b", "c", "d", "long"


@pytest.fixture(params=["embedded", pytest.param("server", marks=pytest.mark.thorough)])
def many(request, home, tmp_path, monkeypatch, no_charts):
    register_many(COPIES)
    for number in range(3):
        mlflow_client().set_registered_model_tag("long", f"note.{number}", "")
    monkeypatch.setattr("registry.stamps.LONG_HISTORY", 2)
    with ExitStack() as stack:
        if request.param == "server":
            server = stack.enter_context(mlflow_server(tmp_path, f"sqlite:///{home}/mlflow.db"))
            monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        yield request.param


def test_only_what_changed_is_looked_up_and_every_change_is_followed(many, serve, monkeypatch):
    service = serve().step().step().step()
    looked_up = []

    def described(ref):
        return service.get(f"/v1/models/{ref}")

    monkeypatch.setattr(watcher, "resolve", lambda s, r: looked_up.append(r.name) or resolve(s, r))
    confirmed = service.cache.entries[Ref("a")].confirmed
    service.step()
    assert looked_up == (["long"] if many == "server" else [])
    assert service.cache.entries[Ref("a")].confirmed > confirmed

    assert described("d@v2").is_success
    service.step()
    for name in "a", "long":
        mlflow_client().set_registered_model_alias(name, "champion", "2")
    force("b", 2)
    registry.canary("b", 1, share=0.1)
    mlflow_client().delete_registered_model("c")
    mlflow_client().delete_model_version("d", "2")
    service.step().step()
    assert [described(name).json()["version"] for name in ("a", "long")] == [2, 2]
    assert [described(ref).status_code for ref in ("c", "d@v2")] == [404, 404]
    registry.canary("b", 1, share=0.3)
    assert service.step().get("/v1/models/b").json()["canary"]["share"] == 0.3


def test_a_registry_that_asks_for_fewer_requests_gets_fewer(home, serve, monkeypatch):
    paths = []

    class Throttling(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_error(429)

    with HTTPServer((HOST, 0), Throttling) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{HOST}:{server.server_port}")
            monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
            service = serve()
            pauses = [service.step().watcher._pause for _ in range(7)]
        finally:
            server.shutdown()
    assert len(paths) == 7
    assert pauses[:5] == sorted(pauses[:5]) and pauses[0] > 1 and 45 <= pauses[-1] <= 60
