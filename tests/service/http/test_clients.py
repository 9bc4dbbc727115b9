"""What real clients sent, replayed on a socket.

clients.json has the bytes of each connection, as Latin-1. Every client scored `ROW` at its
defaults, in chunks, gzipped and, if it can, with `Expect: 100-continue`.
"""

import json
import re
import socket
import time
from http.client import parse_headers
from pathlib import Path

import pytest

from tests.support.service import SCORE, score
from tests.support.tables import ROW

SENT = {
    client: [text.encode("latin-1") for text in connections]
    for client, connections in json.loads(
        Path(__file__).with_name("clients.json").read_text()
    ).items()
}
[HTTP_2] = SENT.pop("curl --http2-prior-knowledge")
CUTS = {
    "whole": rb"\Z",
    "between requests": rb"(?=POST /)",
    "after heads": rb"(?<=\r\n\r\n)",
    "around heads": rb"(?<=\r\n\r\n)|(?=POST /)",
    "within the last line end": rb"(?<=\r\n\r)",
    "a byte into bodies and requests": rb"(?s)(?<=\r\n\r\n.)|(?=OST /)",
    "a byte short": rb"(?s)(?=.POST /|.\Z)",
    "at every line end": rb"(?=[\r\n])|(?<=\n)",
}
BODY = json.dumps({"rows": [ROW]}).encode()
HEAD = b"POST %b HTTP/1.1\r\nHost: localhost\r\n" % SCORE.encode()
OFFER = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
LAST = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def sized(head, body=BODY):
    return head + b"Content-Length: %d\r\n\r\n" % len(body) + body


def connect(service):
    link = socket.create_connection(("127.0.0.1", service.port), 20)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


def replies(service, pieces):
    """The status and body of each final reply, until the service closes the connection."""
    found = []
    with connect(service) as link, link.makefile("rb") as received:
        for piece in filter(None, pieces):
            link.sendall(piece)
            time.sleep(0.0005)  # so that it is read by itself
        while line := received.readline():
            body = received.read(int(parse_headers(received).get("content-length", 0)))
            found.append((int(line.split()[1]), body))
    return [reply for reply in found if reply[0] != 100]


def statuses(service, *pieces):
    return [status for status, _ in replies(service, pieces)]


@pytest.fixture(scope="module")
def scored(service):
    return 200, score(service).content


@pytest.mark.parametrize("cut", [*CUTS, pytest.param("at every byte", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("client", SENT)
def test_each_request_is_answered_once(service, scored, client, cut):
    for sent in SENT[client]:
        pieces = re.split(CUTS.get(cut, b""), sent)
        if b"Connection: close" in sent:
            found = replies(service, pieces)
        else:
            *found, last = replies(service, [*pieces, LAST])
            assert b"live" in last[1]
        assert found == [scored] * sent.count(b"POST /")


@pytest.mark.parametrize("more", [b"", OFFER, b"Expect: 100-continue\r\n"])
@pytest.mark.parametrize(("model", "status"), [(b"loans", 422), (b"no/such", 404)])
def test_a_body_is_never_a_request(service, more, model, status):
    head = HEAD.replace(b"loans", model) + more
    inner = sized(HEAD)
    chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(inner), inner)
    for sent in sized(head, inner), head + chunked:
        assert statuses(service, sent + LAST) == [status, 200]
        assert statuses(service, *sent.partition(inner), LAST) == [status, 200]


@pytest.mark.parametrize(
    "sent",
    [
        sized(HEAD + OFFER + b"Transfer-Encoding: chunked\r\n"),
        sized(HEAD + OFFER + b"Content-Length: 0\r\n"),
        sized(HEAD + b"Content-Length: 0\r\n"),
        sized(b"CONNECT localhost:1 HTTP/1.1\r\n"),
    ],
)
def test_a_body_of_doubtful_length_ends_the_connection(service, sent):
    assert statuses(service, sent + LAST) == [400]


def test_trailers_are_not_headers(service, scored):
    chunks = b"%x\r\n%b\r\n0\r\nAccept: text/csv\r\n\r\n" % (len(BODY), BODY)
    sent = HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + chunks
    assert replies(service, [sent + LAST])[0] == scored


@pytest.mark.parametrize("more", [b"", OFFER])
def test_a_caller_that_waits_is_told_to_continue(service, more):
    with connect(service) as link:
        link.sendall(sized(HEAD + more + b"Expect: 100-continue\r\n").removesuffix(BODY))
        assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        link.sendall(BODY)
        assert link.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(("model", "status"), [(b"loans", 200), (b"no/such", 404)])
def test_a_caller_that_sends_a_large_body_before_reading_gets_its_reply(service, model, status):
    head = HEAD.replace(b"loans", model) + OFFER + b"Connection: close\r\n"
    assert statuses(service, sized(head, BODY + b" " * 2**23)) == [status]


def test_http_2_is_told_to_use_http_1(service):
    with connect(service) as link, link.makefile("rb") as received:
        link.sendall(HTTP_2)
        settings, frame = received.read(9), received.read()
    assert (settings[3], frame[3], int.from_bytes(frame[:3])) == (4, 7, len(frame) - 9)
    assert frame.endswith(b"\x0duse HTTP/1.1")
