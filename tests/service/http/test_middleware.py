"""Access, request ids and failures."""

import json

import pytest

from tests.support.service import problem
from tests.support.tables import ROW


def test_other_failures_are_problems_too(local):
    upload = local.post("/v1/models/loans/score", files={"a": b"1"})
    assert "Content-Type" in problem(upload, 415)
    assert problem(local.get("/v1/models/loans/score"), 405)
    assert problem(local.get("/nothing"), 404)
    assert problem(local.get("/v1/models", headers={"host": "rebound.example"}), 403)


def test_allowed_hosts_are_served_without_keys(limited, monkeypatch):
    monkeypatch.setenv("PET_ALLOWED_HOSTS", "Pets.example, other.example")
    service = limited()
    for host, status in {
        "pets.example:8000": 200,
        "OTHER.example": 200,
        "localhost": 200,
        "[::1]:80": 200,
        "pets.example.org": 403,
        "my.pets.example": 403,
    }.items():
        assert service.get("/health/live", headers={"host": host}).status_code == status, host


@pytest.mark.parametrize(("is_on", "level"), [(True, "INFO"), (False, "INFO"), (True, "WARNING")])
def test_the_access_log(limited, caplog, capfd, is_on, level):
    caplog.set_level(level, "service")
    reply = limited(access_log=is_on).score(rows=[ROW] * 3)
    lines = [
        json.loads(line) for line in capfd.readouterr().err.splitlines() if '"request"' in line
    ]
    expected = {"request_id": reply.headers["x-request-id"], "method": "POST", "status": 200}
    expected |= {"route": "/v1/models/{ref}/score", "model": "loans", "version": 1, "rows": 3}
    assert [{key: line[key] for key in expected} for line in lines] == [expected] * (
        is_on and level == "INFO"
    )
