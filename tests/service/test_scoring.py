"""Refusing before the work, lanes by work, and stopping when the caller leaves."""

import asyncio
import gzip
import io
import threading

import polars as pl
import pytest

from pet.scoring.query import Query
from service import scoring
from service.settings import Settings
from tests.support.service import SCORE, chances, problem
from tests.support.tables import ROW

TYPES = {
    "parquet": "application/vnd.apache.parquet",
    "ipc": "application/vnd.apache.arrow.file",
    "ipc_stream": "application/vnd.apache.arrow.stream",
    "csv": "text/csv",
    "ndjson": "application/x-ndjson",
}


def table(form, n_rows, row=ROW):
    getattr(pl.DataFrame([row] * n_rows), f"write_{form}")(out := io.BytesIO())
    headers = {"content-type": TYPES[form], "content-encoding": "gzip"}
    return {"content": gzip.compress(out.getvalue()), "headers": headers}


@pytest.mark.parametrize("form", TYPES)
def test_too_long_a_table_is_refused_unread(limited, monkeypatch, form):
    monkeypatch.delattr(scoring, "FileJob")
    reply = limited(max_reply_values=5000).post(SCORE + "?reasons=bad", **table(form, 2000))
    assert "over 5,000 values" in problem(reply, 413)


@pytest.mark.parametrize("form", TYPES)
def test_unused_columns_count_as_cells(limited, form):
    service, row = limited(max_cells=5 * (len(ROW) + 6)), ROW | dict.fromkeys("uvwxyz", 1)
    assert len(chances(service.post(SCORE, **table(form, 5, row)))) == 5
    assert "values" in problem(service.post(SCORE, **table(form, 6, row)), 413)


def test_steps_give_the_same_reply(local, monkeypatch):
    rows = [ROW | {"age": 18 + n % 90, "n": n} for n in range(600)]

    def replies():
        url, csv = SCORE + "?reasons=bad&id=n", pl.DataFrame(rows).write_csv()
        as_csv = local.post(url, content=csv, headers={"content-type": "text/csv"})
        return local.post(url, json={"rows": rows}).json()["results"], as_csv.json()["results"]

    whole = replies()
    monkeypatch.setattr(scoring, "STEP_WALKS", 1)
    assert replies() == whole


def test_a_caller_who_leaves_stops_the_work_and_holds_nobody_up(limited, monkeypatch):
    service, started, gate, steps = limited(), threading.Event(), threading.Event(), []
    assert chances(service.score())
    answer, usual = Query.answer_read, service.dispatcher.usual
    room = usual.room

    def held(query, *given):
        if query.options.reasons:
            steps.append(1)
            started.set()
            gate.wait(20)
        return answer(query, *given)

    monkeypatch.setattr(Query, "answer_read", held)
    monkeypatch.setattr(scoring, "STEP_WALKS", 1)

    async def leave(gone):
        sent, replies = table("parquet", 5000), []
        messages = [{"type": "http.request", "body": sent["content"]}]

        async def receive():
            return messages.pop() if messages else await gone.wait() and {"type": "http.disconnect"}

        async def send(message):
            replies.append(message)

        headers = [(k.encode(), v.encode()) for k, v in sent["headers"].items()]
        scope = {"type": "http", "method": "POST", "path": SCORE, "query_string": b"reasons=bad"}
        scope |= {"headers": [*headers, (b"host", b"localhost")], "server": ("127.0.0.1", 80)}
        await service.client._transport.app(scope, receive, send)
        return replies[0]["status"]

    async def play():
        gone = asyncio.Event()
        callers = [asyncio.create_task(leave(gone)) for _ in range(3)]
        await asyncio.to_thread(started.wait, 20)
        assert chances(await service.client.post(SCORE, **table("csv", 1)))
        gone.set()
        assert await asyncio.gather(*callers) == [400] * 3
        await asyncio.sleep(0.01)

    service.runner.run(play())
    gate.set()
    usual.pool.shutdown()
    assert len(steps) in (1, 2) and usual.room == room


@pytest.mark.parametrize("name", ["a%00", "nope", "zip", "punycode", "undefined", "%ff"])
def test_a_bad_encoding_is_named(local, name):
    asked = local.post(f"{SCORE}?encoding={name}", **table("csv", 1))
    declared = local.post(SCORE, content="a", headers={"content-type": f"text/csv; charset={name}"})
    assert "not a text encoding" in problem(asked, 422) and problem(declared, 422)


def test_variables_from_kubernetes_are_not_settings(monkeypatch):
    plain = Settings()
    for name in ("PET_PORT", "PET_PORT_8000_TCP", "PET_SERVICE_HOST", "PET_SERVICE_PORT"):
        monkeypatch.setenv(name, "tcp://127.0.0.1:8000")
    assert Settings() == plain
