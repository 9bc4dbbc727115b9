"""Content-Type and Accept."""

import pytest

from service.codecs.media_types import body_type, reply_type
from service.errors import HttpError


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (b"", ("application/json", None)),
        (b"application/vnd.api+json; charset=utf-8", ("application/json", None)),
        (b'Text/CSV ; note="a;b"; Charset="Latin-1"', ("text/csv", "latin-1")),
    ],
)
def test_body_types(header, expected):
    assert body_type(header) == expected


@pytest.mark.parametrize("header", [b"text/html", b"csv", b"\xff", b"text/plain; a*=x; a*0=y"])
def test_other_body_types_are_refused(header):
    with pytest.raises(HttpError) as refusal:
        body_type(header)
    assert refusal.value.status == 415


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (b"", "application/json"),
        (b"text/html, */*;q=0.8", "application/json"),
        (b"*/*, text/csv", "text/csv"),
        (b"text/csv;q=0.4, application/json;q=0.5", "application/json"),
        (b"application/json;q=0.4, text/csv; q=0.5", "text/csv"),
        (b"text/csv;q=0", "application/json"),
        (b"text/csv;q=high, application/jsonl", "application/jsonl"),
    ],
)
def test_reply_types(header, expected):
    assert reply_type(header) == expected
