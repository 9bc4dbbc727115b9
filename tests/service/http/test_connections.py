"""Slow and vanished callers, against a real service on loopback."""

import json
import os
import re
import socket
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.support.processes import eventually, pet_service
from tests.support.service import chances, score
from tests.support.tables import ROW

LIMITS = {"HEADER_SECONDS": 1, "BODY_SECONDS": 0.5, "REPLY_SECONDS": 1, "MAX_CONNECTIONS": 6}
LIMITS |= {"ROOT_PATH": "/pet", "SERVICE_HOST": "127.0.0.1", "MAX_UNREAD_BYTES": 1}
HEAD = b"POST /v1/models/loans/leaves HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def strict(store, tmp_path_factory):
    env = {f"PET_{name}": str(value) for name, value in LIMITS.items()} | {"PET_HOME": str(store)}
    with pet_service(tmp_path_factory.mktemp("strict"), env=env) as server:
        yield server


@pytest.fixture
def connect(strict):
    with ExitStack() as stack:

        def connect(data):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", strict.port), 20))
            link.sendall(data)
            return link

        yield connect


def until_closed(link):
    pieces = []
    with suppress(ConnectionError):
        while piece := link.recv(2**20):
            pieces.append(piece)
    return b"".join(pieces)


def test_unfinished_requests_are_closed(strict, connect):
    links = [connect(data) for data in (b"", HEAD, HEAD + b"Content-Length: 9\r\n\r\n")]
    assert chances(score(strict))
    assert [until_closed(link) for link in links] == [b""] * 3


@pytest.mark.thorough
def test_a_whole_request_leaves_no_deadline_behind(connect):
    bodies = b"{}", json.dumps({"rows": [ROW]}).encode()
    requests = [HEAD + b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies]
    links = list(map(connect, requests))
    time.sleep(2.5)
    for link in links:
        link.sendall(HEAD + b"Connection: close\r\n\r\n")
        assert until_closed(link).count(b"HTTP/1.1 ") == 2


def test_endless_headers_are_refused(connect):
    assert b"headers are over" in until_closed(connect(HEAD + b"X: " + b"a" * 2**16))


def test_silent_connections_make_way(strict, connect):
    links = [connect(b"") for _ in range(8)]
    assert chances(score(strict))
    assert until_closed(links[0]) == b""


def test_an_unread_reply_is_dropped_and_a_read_one_is_whole(strict, connect):
    body = json.dumps({"rows": [ROW | {"id": "x" * 2**20}] * 12, "id": "id"}).encode()
    link = connect(HEAD + b"Content-Length: %d\r\n\r\n" % len(body) + body)
    assert link.recv(12) == b"HTTP/1.1 200"
    reply = httpx.post(f"{strict.url}/v1/models/loans/leaves", content=body, timeout=20)
    assert len(chances(reply)) == 12
    assert len(until_closed(link)) < len(reply.content) - 2**20


@pytest.mark.thorough
def test_workers_end_with_their_parent(store, tmp_path):
    with pet_service(tmp_path, env={"PET_HOME": str(store), "PET_WORKERS": "2"}) as server:
        assert chances(score(server))
        os.kill(server.process.pid, 9)

        def is_refused():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        eventually(is_refused, 30)


def test_replies_keep_their_order_and_headers_whichever_way_they_are_sent(connect):
    def request(name, more=b""):
        body = json.dumps({"rows": [ROW]}).encode()
        head = b"X-Request-Id: %b\r\nContent-Length: %d\r\n%b\r\n" % (name, len(body), more)
        return HEAD.replace(b"leaves", b"score") + head + body

    link = connect(request(b"one") + request(b"two"))
    received = b""
    while received.count(b"]}") < 2:
        received += link.recv(2**20)
    link.sendall(request(b"end", b"Connection: close\r\n"))
    replies = (received + until_closed(link)).split(b"HTTP/1.1 200 OK\r\n")[1:]
    assert [re.findall(rb"x-request-id: (\w+)", r) for r in replies] == [
        [b"one"],
        [b"two"],
        [b"end"],
    ]
    varying = rb"(date|x-request-id|connection): .*\r\n"
    assert len({re.sub(varying, b"", reply) for reply in replies}) == 1


def test_short_replies_are_logged_and_leave_the_connection_reading(strict):
    padded = json.dumps({"rows": [ROW]}) + " " * 100_000  # uvicorn stops reading at such a body
    with httpx.Client(base_url=strict.url, timeout=20) as client:
        for name in "first-short", "second-short":
            headers = {"x-request-id": name}
            reply = client.post("/v1/models/loans/score", content=padded, headers=headers)
            assert (reply.status_code, reply.headers["x-request-id"]) == (200, name)
    line = eventually(lambda: re.search(r'.*"second-short".*', strict.log.read_text()))
    assert json.loads(line[0])["status"] == 200


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_reply_without_a_body_is_sent(strict, connection):
    url = f"{strict.url}/docs/static/swagger-ui.css"
    assert httpx.head(url, headers={"connection": connection}, timeout=20).status_code == 200
