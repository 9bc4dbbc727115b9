"""The service under load while champions change, MLflow fails, and training jobs are killed."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

import pet
import registry
from benchmarks.command_line import arguments, print_table
from registry.promotion import promote
from tests.support.datasets import load
from tests.support.processes import PET, Server, environment, eventually, mlflow_server, pet_service

ROUTE, VERSIONS, PROMOTIONS = "/v1/models/adult/score", 7, 50


@dataclass
class Traffic:
    seconds: list[float] = field(default_factory=list)
    failed: int = 0
    misnamed: int = 0
    version: int = 0


class Bench:
    def __init__(self, row: dict[str, Any], expected: dict[int, float]) -> None:
        self.body, self.expected = {"rows": [row]}, expected
        self.rows: list[list[Any]] = []

    def _call(self, server: Server, traffic: Traffic, stop: threading.Event) -> None:
        with httpx.Client(base_url=server.url, timeout=10) as client:
            while not stop.wait(0.002):
                started = time.perf_counter()
                try:
                    reply = client.post(ROUTE, json=self.body).raise_for_status().json()
                except httpx.HTTPError:
                    traffic.failed += 1
                    continue
                traffic.seconds.append(time.perf_counter() - started)
                traffic.version, [result] = reply["version"], reply["results"]
                traffic.misnamed += (
                    result["probabilities"][">50K"] != self.expected[reply["version"]]
                )

    @contextmanager
    def load(self, title: str, server: Server) -> Iterator[Traffic]:
        traffic, stop = Traffic(), threading.Event()
        caller = threading.Thread(target=self._call, args=(server, traffic, stop))
        caller.start()
        try:
            yield traffic
        finally:
            stop.set()
            caller.join()
        times = (f"{1000 * each:.1f}" for each in np.quantile(traffic.seconds, [0.5, 0.99, 1]))
        self.rows.append(
            [title, f"{len(traffic.seconds):,}", traffic.failed, traffic.misnamed, *times]
        )


def force(version: int) -> None:
    promote("adult", version, force=True, reason="a benchmark")


def promotions(bench: Bench, server: Server) -> None:
    memory, delays = [], []
    with bench.load(f"{PROMOTIONS} promotions", server) as traffic:
        for count in range(1, PROMOTIONS + 1):
            force(version := count % VERSIONS + 1)
            started = time.perf_counter()
            eventually(lambda wanted=version: traffic.version == wanted, pause=0.01)  # type: ignore[misc]
            delays.append(time.perf_counter() - started)
            time.sleep(0.3)
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 2**20)
    print(f"Followed in {np.median(delays):.1f} s (at most {max(delays):.1f}).")
    print(f"MB: 5th {memory[4]:.0f}, 50th {memory[-1]:.0f}, at most {max(memory[4:]):.0f}.")


def killed_jobs(bench: Bench, server: Server, file: Path) -> None:
    command = [*PET, "train", str(file), "--target", "class", "--name", "adult", "--trees", "20"]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    subprocess.run(command, env=environment(), check=True, **quiet)
    whole = time.perf_counter() - started
    with bench.load("training jobs killed at 12 points", server):
        for share in (0.3, 0.5, 0.7, *np.linspace(0.85, 1.25, 9)):
            job = subprocess.Popen(command, env=environment(), **quiet)
            time.sleep(share * whole)
            job.kill()
            job.wait()
    versions = httpx.get(f"{server.url}/v1/models").json()["models"][0]["versions"]
    for version in versions:
        registry.load_model(f"adult@v{version}")
    print(
        f"{len(versions) - VERSIONS - 1} of 12 killed jobs had registered, and each version loads."
    )


def large_batches(bench: Bench, server: Server, body: bytes) -> None:
    def post(_: int) -> int:
        return httpx.post(server.url + ROUTE, content=body, timeout=120).status_code

    with bench.load("beside batches of 100,000 JSON rows", server), ThreadPoolExecutor(2) as pool:
        assert set(pool.map(post, range(8))) == {200}


def outage(bench: Bench, server: Server, folder: Path, state: str) -> None:
    with bench.load(f"MLflow {state}", server):
        time.sleep(10)
        started = time.perf_counter()
        status = httpx.post(f"{server.url}/v1/models/other/score", json=bench.body).status_code
        print(
            f"MLflow {state}: {status} for another model in {time.perf_counter() - started:.3f} s."
        )
    with pet_service(folder) as again, bench.load(f"restarted with MLflow {state}", again):
        time.sleep(5)


def main() -> None:
    data = arguments(__doc__).parse_args().data.absolute()
    table = load(data, "adult")
    row, expected = table.features.row(7, named=True), {}
    with tempfile.TemporaryDirectory() as scratch, mlflow_server(folder := Path(scratch)) as mlflow:
        os.environ.update(PET_HOME=scratch, MLFLOW_TRACKING_URI=mlflow.url, MLFLOW_REGISTRY_URI="")
        for seed in range(VERSIONS):
            fitted = pet.learner(random_state=seed, n_jobs=2).fit(table.features, table.labels)
            expected[registry.log_model(fitted, "adult")] = fitted.predict_proba([row])[0, 1]
        force(1)
        bench, many = Bench(row, expected), table.features.sample(100_000, with_replacement=True)
        with pet_service(folder) as server:
            with bench.load("all well", server):
                time.sleep(10)
            promotions(bench, server)
            large_batches(bench, server, f'{{"rows": {many.write_json()}}}'.encode())
            killed_jobs(bench, server, data / "large/adult.parquet")
            mlflow.signal(signal.SIGKILL)
            outage(bench, server, folder, "killed")
            with mlflow_server(folder, port=mlflow.port) as frozen:
                eventually(lambda: httpx.get(f"{server.url}/v1/models").json()["registry_up"])
                frozen.signal(signal.SIGSTOP)
                outage(bench, server, folder, "frozen")
    header = ["", "requests", "failed", "wrong version", "median, ms", "99%", "slowest"]
    print_table("One caller, one row a request", header, bench.rows)


if __name__ == "__main__":
    main()
