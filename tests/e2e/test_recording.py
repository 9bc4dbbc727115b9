"""The decision log of real processes."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import polars as pl

from pet.decision_log.compaction import settle_all
from pet.decision_log.forgetting import Erasure, forget_records
from pet.decision_log.reading import read_log
from tests.support.processes import eventually, pet_service
from tests.support.service import SCORE
from tests.support.tables import ROW


def test_killing_two_workers_under_load_loses_no_answered_row(store, tmp_path):
    log, answered = tmp_path / "log", []

    def ask(server, n_rows):
        with (
            httpx.Client(base_url=server.url, timeout=30) as client,
            suppress(httpx.TransportError),
        ):
            for _ in range(5000):
                results = client.post(SCORE, json={"rows": [ROW] * n_rows}).json()["results"]
                answered.extend(result["decision_id"] for result in results)

    env = {"PET_HOME": str(store), "PET_DECISION_LOG": str(log)}
    with pet_service(tmp_path, "--workers", 2, env=env) as server, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(ask, server, n_rows) for n_rows in (1, 1, 3, 300)]
        eventually(lambda: len(answered) > 10_000)
        server.signal(signal.SIGKILL)
    assert not any(caller.exception() for caller in callers)
    eventually(lambda: settle_all(log) or not list(log.rglob("*.segment")))
    recorded = pl.read_parquet(log / "loans/*/*.parquet")["decision_id"]
    assert recorded.is_unique().all() and set(answered) <= set(recorded)


def test_records_are_erased_beside_a_running_service(store, tmp_path):
    log = tmp_path / "log"
    env = {"PET_HOME": str(store), "PET_DECISION_LOG": str(log)}
    with pet_service(tmp_path, env=env) as server, httpx.Client(base_url=server.url) as client:
        client.post(SCORE, json={"rows": [ROW | {"key": key} for key in "ab"], "id": "key"})
        assert forget_records(log, "loans", ["a"]) == Erasure(erased=1)
        client.post(SCORE, json={"rows": [ROW | {"key": "c"}], "id": "key"})
        assert [key for frame in read_log(log, "loans") for key in frame["id"]] == ["b", "c"]
