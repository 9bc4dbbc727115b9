"""Requests that arrive together, against a real service on loopback."""

import json
import signal
import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

import pytest

from service.http.eager import MAX_TOGETHER
from service.keys import add_key
from tests.support.processes import eventually, pet_service
from tests.support.service import SCORE
from tests.support.tables import ROW


def request(path, body, more=""):
    text = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n{more}"
    return f"{head}\r\n{text}".encode()


def reply(link):
    with HTTPResponse(link) as received:
        received.begin()
        return received.status, received.read()


@contextmanager
def together(server, requests):
    """A connection for each request. The service is paused until all are sent."""
    with ExitStack() as stack:
        address = "127.0.0.1", server.port
        links = [stack.enter_context(socket.create_connection(address, 30)) for _ in requests]
        for link in links:
            link.sendall(b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert reply(link)[0] == 200
        with ExitStack() as paused:
            server.signal(signal.SIGSTOP)
            paused.callback(server.signal, signal.SIGCONT)
            for link, sent in zip(links, requests, strict=True):
                link.sendall(sent)
            yield links, paused.close


def test_each_gets_the_reply_that_it_would_get_alone(service, http):
    costs = {"yes": {"good": 0, "bad": 5}, "no": {"good": 1, "bad": 0}}
    asked = [(SCORE, {"rows": [ROW | {"age": 20 + at}]}) for at in range(MAX_TOGETHER)]
    asked[3:3] = [
        (SCORE, {"rows": [ROW | {"age": "old"}]}),
        (SCORE, {"rows": [ROW] * 300}),
        (SCORE + "?id=age", {"rows": [ROW]}),
        ("/v1/models/loans@v2/score", {"rows": [ROW]}),
        ("/v1/models/absent/score", {"rows": [ROW]}),
        ("/v1/models/loans/decide", {"rows": [ROW], "costs": costs}),
        ("/v1/models/loans/leaves", {"rows": [ROW] * 50, "rules": True}),
        ("/v1/models/loans/invocations", {"dataframe_records": [ROW]}),
    ]
    with together(service, [request(*each) for each in asked]) as (links, resume):
        links.pop().close()
        resume()
        found = list(map(reply, links))
        for link in links:
            link.sendall(request(*asked[0]))
        assert set(map(reply, links)) == {found[0]}
    headers = {"connection": "close"}  # such a request is left to uvicorn
    alone = [http.post(path, json=body, headers=headers) for path, body in asked[:-1]]
    assert found == [(each.status_code, each.content) for each in alone]
    assert {status for status, _ in found} == {200, 404, 422}


def test_a_kept_connection_of_http_1_0_is_closed(service):
    sent = request(SCORE, {"rows": [ROW]}, "Connection: keep-alive\r\n")
    with socket.create_connection(("127.0.0.1", service.port), 20) as link:
        link.sendall(sent.replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert (reply(link)[0], link.recv(1)) == (200, b"")


@pytest.mark.thorough
def test_keys_rates_logs_and_shutdown_hold(store, tmp_path):
    keys = tmp_path / "keys.json"
    secrets = [
        add_key(keys, "web", ["loans"], ["score", "choose"])[0],
        add_key(keys, "slow", ["loans"], ["score"], rate=0.01)[0],
        add_key(keys, "reader", ["loans"], ["describe"])[0],
        add_key(keys, "other", ["wide"], ["score"])[0],
        "wrong",
    ]
    asked = [request(SCORE, {"rows": [ROW]}, f"Authorization: Bearer {s}\r\n") for s in secrets]
    env = {"PET_HOME": str(store), "PET_KEYS_FILE": str(keys)}
    with pet_service(tmp_path, env=env) as server:
        with together(server, [*asked, asked[1]]) as (links, resume):
            resume()
            statuses = [reply(link)[0] for link in links]
        assert statuses in ([200, 200, 403, 404, 401, 429], [200, 429, 403, 404, 401, 200])
        unloaded = asked[0].replace(b"loans", b"loans@v2")
        with together(server, [asked[0], unloaded]) as (links, resume):
            server.signal(signal.SIGTERM)
            resume()
            assert [reply(link)[0] for link in links] == [200, 200]
        eventually(lambda: server.process.poll() is not None)
    lines = map(json.loads, server.log.read_text().splitlines())
    logged = [line["status"] for line in lines if line.get("method") == "POST"]
    assert sorted(logged) == sorted([*statuses, 200, 200])
