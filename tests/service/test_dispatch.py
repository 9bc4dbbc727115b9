"""The road of a request: where it runs, and that it is decoded and recorded once."""

import asyncio
import json
import threading

import pytest

from registry.refs import Ref
from service.access import EVERYTHING
from service.callers import Caller
from service.dispatch import Question
from service.lanes import Lane
from service.routes import native
from tests.support.service import SCORE, chances, problem
from tests.support.tables import ROW


@pytest.mark.parametrize(
    ("route", "n_rows", "on_the_loop"),
    [("score", 1, True), ("leaves", 1, True), ("leaves", 20, False), ("score", 1000, False)],
)
def test_a_request_is_decoded_and_recorded_once(
    limited, fitted, monkeypatch, tmp_path, route, n_rows, on_the_loop
):
    service, parsed, seen = limited(decision_log=tmp_path / "log"), [], []
    recording = service.dispatcher.recording
    parse, write = native.parse_object, recording.write

    def watch(origin, served, query, scored):
        seen.append((threading.current_thread(), origin, served.version, scored))
        write(origin, served, query, scored)

    monkeypatch.setattr(native, "parse_object", lambda *given: parsed.append(1) or parse(*given))
    monkeypatch.setattr(recording, "write", watch)
    body, headers = {"rows": [ROW] * n_rows}, {"x-request-id": "r1"}
    reply = service.post(f"/v1/models/loans/{route}", json=body, headers=headers)
    recording.log.close()
    [(thread, origin, version, scored)] = seen
    assert (len(parsed), thread is threading.current_thread()) == (1, on_the_loop)
    assert (origin.request_id, version.number, scored.n_rows) == ("r1", 1, n_rows)
    assert scored.rows[0].encoded.matrix[0].tolist() == [ROW["age"]] * n_rows
    expected = [fitted.predict_proba([ROW])[0, 0]] * n_rows
    assert scored.results[0].probabilities[:, 0].tolist() == chances(reply) == expected
    assert service.metrics()["pet_rows_total", "loans"] == n_rows


@pytest.mark.parametrize(
    ("setting", "queue", "threads", "size"),
    [("max_queue", "usual", 2, 2**15), ("max_large_queue", "large", 1, 2**21)],
)
def test_a_full_queue_refuses_while_single_rows_pass(limited, setting, queue, threads, size):
    service, gate = limited(**{setting: 3}), threading.Event()
    executor, body = getattr(service.dispatcher, queue), json.dumps({"rows": [ROW]}).ljust(size)

    async def fill():
        tasks = [asyncio.create_task(executor.run(gate.wait)) for _ in range(threads + 3)]
        await asyncio.sleep(0)
        return tasks

    tasks = service.runner.run(fill())
    try:
        refused = service.post(SCORE, content=body)
        assert "overloaded" in problem(refused, 503) and refused.headers["retry-after"] == "1"
        assert chances(service.score())
    finally:
        gate.set()
        service.runner.run(asyncio.wait(tasks))
    assert all(task.result() for task in tasks)
    assert chances(service.post(SCORE, content=body))


BLANK = dict.fromkeys("abcde") | {"e": 1}


@pytest.mark.parametrize(
    ("path", "rows", "options", "lanes"),
    [
        ("loans/score", [ROW], {}, []),
        ("loans/leaves", [ROW], {"rules": True}, ["small"]),
        ("loans/rank", [ROW], {"class": "bad", "cost": "amount", "budget": 1}, ["small"]),
        ("loans/score", [ROW] * 1000, {}, ["usual"]),
        ("loans/leaves", [ROW] * 400, {"rules": True}, ["usual", "large"]),
        ("wide/score", [BLANK], {"evidence": True}, ["usual"]),
    ],
)
def test_the_lane_follows_from_the_bytes_and_the_work(
    local, monkeypatch, path, rows, options, lanes
):
    names = {getattr(local.dispatcher, name): name for name in ("small", "usual", "large")}
    taken = []
    run = Lane.run
    monkeypatch.setattr(Lane, "run", lambda lane, job: taken.append(names[lane]) or run(lane, job))
    local.post(f"/v1/models/{path}", json={"rows": rows, **options}).raise_for_status()
    assert taken == lanes


def test_a_question_is_answered_without_http(local, fitted):
    async def ask():
        caller = Caller("r1", asyncio.Event().wait, admitted=EVERYTHING)
        served = await local.dispatcher.choose(caller, Ref.parse("loans"))
        question = Question(served.plain_query, [ROW], lambda scored: scored.results[0])
        return await local.dispatcher.answer(caller, served, lambda: question, n_bytes=2**15)

    results = local.runner.run(ask())
    assert results.probabilities.tolist() == fitted.predict_proba([ROW]).tolist()
