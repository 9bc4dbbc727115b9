"""The service under load while champions change, MLflow fails, and training jobs are killed.

With `--promotions`, only that many promotions, under load on both HTTP and gRPC.
"""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc
import httpx
import numpy as np
import polars as pl
import psutil
from open_inference.grpc.protocol import ModelInferResponse

import pet
import registry
from benchmarks.command_line import arguments, print_table
from benchmarks.grpc_serving import INFER, by_columns
from registry.promotion import promote
from tests.support.datasets import Dataset, load
from tests.support.processes import (
    HOST,
    PET,
    Server,
    environment,
    eventually,
    free_port,
    mlflow_server,
    pet_service,
)

ROUTE, VERSIONS, PROMOTIONS = "/v1/models/adult/score", 7, 50
# So that many promotions take only minutes.
QUICK_POLL = "0.05"
FEW_ROWS = 3000

Ask = Callable[[], tuple[int, str, float]]  # gives a reply's version, checksum and probability


@dataclass
class Traffic:
    seconds: list[float] = field(default_factory=list)
    failed: int = 0
    misnamed: int = 0
    version: int = 0


class Bench:
    """`expected` has each version's checksum, and its probability for the one row."""

    def __init__(self, row: pl.DataFrame, expected: dict[int, tuple[str, float]]) -> None:
        self.body = {"rows": row.to_dicts()}
        self.message = by_columns("adult", row)
        self.expected = expected
        self.rows: list[list[Any]] = []

    @contextmanager
    def _over_http(self, server: Server) -> Iterator[Ask]:
        def ask() -> tuple[int, str, float]:
            reply = client.post(ROUTE, json=self.body).raise_for_status().json()
            [result] = reply["results"]
            return reply["version"], reply["checksum"], result["probabilities"][">50K"]

        with httpx.Client(base_url=server.url, timeout=10) as client:
            yield ask

    @contextmanager
    def _over_grpc(self, port: int) -> Iterator[Ask]:
        def ask() -> tuple[int, str, float]:
            reply = ModelInferResponse.FromString(infer(self.message, timeout=10))
            _, chance = np.frombuffer(reply.raw_output_contents[0])
            return int(reply.model_version), reply.parameters["checksum"].string_param, chance

        with grpc.insecure_channel(f"{HOST}:{port}") as channel:
            infer = channel.unary_unary(INFER)
            yield ask

    def _call(
        self, connection: AbstractContextManager[Ask], traffic: Traffic, stop: threading.Event
    ) -> None:
        with connection as ask:
            while not stop.wait(0.002):
                started = time.perf_counter()
                try:
                    version, checksum, chance = ask()
                except (httpx.HTTPError, grpc.RpcError):
                    traffic.failed += 1
                    continue
                traffic.seconds.append(time.perf_counter() - started)
                traffic.version = version
                traffic.misnamed += (checksum, chance) != self.expected[version]

    @contextmanager
    def load(self, title: str, server: Server, grpc_port: int = 0) -> Iterator[Traffic]:
        traffic, stop = Traffic(), threading.Event()
        connection = self._over_grpc(grpc_port) if grpc_port else self._over_http(server)
        caller = threading.Thread(target=self._call, args=(connection, traffic, stop))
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


def promotions(bench: Bench, server: Server, grpc_port: int, total: int, pause: float) -> None:
    """Each promotion waits until both callers have had a reply from its version."""
    memory, delays = [], []
    with (
        bench.load(f"{total:,} promotions", server) as by_http,
        bench.load(f"{total:,} promotions, over gRPC", server, grpc_port) as by_grpc,
    ):
        for count in range(1, total + 1):
            force(version := count % VERSIONS + 1)
            started = time.perf_counter()
            eventually(lambda: by_http.version == by_grpc.version == version, pause=0.01)
            delays.append(time.perf_counter() - started)
            time.sleep(pause)
            memory.append(psutil.Process(server.process.pid).memory_info().rss / 2**20)
    print(f"Followed in {np.median(delays):.2f} s (at most {max(delays):.2f}).")
    tenths = (f"{np.median(part):.0f}" for part in np.array_split(memory, min(10, total)))
    print(f"MB in each tenth of the run: {', '.join(tenths)}; at most {max(memory):.0f}.")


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


def log_versions(table: Dataset) -> Bench:
    row, expected = table.features[7], {}
    for seed in range(VERSIONS):
        fitted = pet.learner(random_state=seed, n_jobs=2).fit(table.features, table.labels)
        version = registry.log_model(fitted, "adult")
        expected[version] = fitted.model_.checksum, fitted.predict_proba(row)[0, 1]
    force(1)
    return Bench(row, expected)


def many_promotions(table: Dataset, folder: Path, total: int) -> Bench:
    """On the embedded store, and with models of few rows, which are quick to promote."""
    bench = log_versions(Dataset(table.name, table.features[:FEW_ROWS], table.labels[:FEW_ROWS]))
    port = free_port()
    started = time.perf_counter()
    with pet_service(folder, "--grpc-port", port, env={"PET_POLL_SECONDS": QUICK_POLL}) as server:
        promotions(bench, server, port, total, pause=0)
    print(f"It took {time.perf_counter() - started:.0f} s, with PET_POLL_SECONDS={QUICK_POLL}.")
    return bench


def every_trouble(table: Dataset, folder: Path, data: Path) -> Bench:
    with mlflow_server(folder) as mlflow:
        os.environ["MLFLOW_TRACKING_URI"] = mlflow.url
        bench = log_versions(table)
        many = table.features.sample(100_000, with_replacement=True)
        with pet_service(folder, "--grpc-port", port := free_port()) as server:
            with bench.load("all well", server):
                time.sleep(10)
            promotions(bench, server, port, PROMOTIONS, pause=0.3)
            large_batches(bench, server, f'{{"rows": {many.write_json()}}}'.encode())
            killed_jobs(bench, server, data / "large/adult.parquet")
            mlflow.signal(signal.SIGKILL)
            outage(bench, server, folder, "killed")
            with mlflow_server(folder, port=mlflow.port) as frozen:
                eventually(lambda: httpx.get(f"{server.url}/v1/models").json()["registry_up"])
                frozen.signal(signal.SIGSTOP)
                outage(bench, server, folder, "frozen")
    return bench


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--promotions", type=int)
    given = parser.parse_args()
    table = load(given.data, "adult")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(PET_HOME=scratch, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        if given.promotions:
            bench = many_promotions(table, Path(scratch), given.promotions)
        else:
            bench = every_trouble(table, Path(scratch), given.data.absolute())
    header = ["", "requests", "failed", "wrong version", "median, ms", "99%", "slowest"]
    print_table("One caller, one row a request", header, bench.rows)


if __name__ == "__main__":
    main()
