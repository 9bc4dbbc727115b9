"""A model's whole life after promotion, against real processes."""

import itertools
import json
import signal
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest

from tests.support.processes import PET, environment, eventually, pet_service
from tests.support.tables import loans

COSTS = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
DECIDE = "/v1/models/loans/decide"


def later_loans(n_rows):
    """Applicants like those of training, whose odds of default have tripled."""
    rows, truth = loans(n_rows, 7, with_truth=True)
    is_bad = np.random.default_rng(8).random(n_rows) < 3 * truth / (1 + 2 * truth)
    return rows.with_columns(outcome=np.where(is_bad, "bad", "good")).with_row_index("id")


def answered_until_killed(server, rows, enough):
    """Send rows singly and in batches from four callers, and kill the service in their midst."""
    answered, numbers = [], itertools.count()

    def call():
        with httpx.Client(base_url=server.url) as client, suppress(httpx.TransportError):
            for number in numbers:
                part = rows[20 * number : 20 * number + (20 if number % 2 else 1)]
                reply = client.post(DECIDE, json={"rows": part, "id": "id"})
                answered.extend(reply.json()["results"] if reply.status_code == 200 else ())

    callers = [threading.Thread(target=call) for _ in range(4)]
    for caller in callers:
        caller.start()
    try:
        eventually(lambda: len(answered) >= enough, pause=0.001)
    finally:
        server.signal(signal.SIGKILL)
        for caller in callers:
            caller.join()
    return answered


def versions_by_key(server, row):
    with httpx.Client(base_url=server.url) as client:
        replies = (
            client.post(DECIDE, json={"rows": [row]}, headers={"Pet-Routing-Key": f"key-{key}"})
            for key in range(60)
        )
        return [reply.json()["version"] for reply in replies]


@pytest.mark.thorough
def test_the_loop(home, tmp_path, run, no_charts, monkeypatch):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    loans(2500, 1).write_csv("past.csv")
    Path("costs.json").write_text(json.dumps(COSTS))
    run("train", "past.csv", "--target", "outcome", "--name", "loans", "--costs", "costs.json")
    run("promote", "loans", 1)
    later = later_loans(40_000)
    rows = later.drop("outcome").to_dicts()

    with pet_service(tmp_path, "--workers", 2) as server:
        answered = answered_until_killed(server, rows, 3000)
    with pet_service(tmp_path, "--workers", 2) as server:
        run("log", "loans", "-o", "all.parquet")
        logged = pl.read_parquet("all.parquet")
        times = Counter(logged["decision_id"])
        assert {times[result["decision_id"]] for result in answered} == {1}
        assert logged["id"].is_unique().all()

        later.select("id", "outcome").write_csv("outcomes.csv")
        watch = [*PET, "monitor", "loans", "--outcomes", "outcomes.csv"]
        watched = subprocess.run(watch, env=environment(), capture_output=True, text=True)
        assert watched.returncode == 3, watched.stderr
        assert "recalibrate" in watched.stdout.lower()

        run("log", "loans", "--outcomes", "outcomes.csv", "-o", "labelled.parquet")
        run("recalibrate", "loans", "labelled.parquet")
        compared = run("promote", "loans", 2, "--data", "labelled.parquet", "--dry-run", "--json")
        assert compared.json["would_promote"]

        run("canary", "loans", 2, "--share", "50%")

        def is_sticky():
            first, second = (versions_by_key(server, rows[0]) for _ in range(2))
            return first == second and 15 < first.count(2) < 45

        eventually(is_sticky)
        run("promote", "loans", 2, "--data", "labelled.parquet")
        eventually(lambda: set(versions_by_key(server, rows[0])) == {2})

    told = answered[0]
    audited = run("audit", "loans", told["decision_id"]).out
    assert "version 1" in audited
    assert told["action"] in audited
