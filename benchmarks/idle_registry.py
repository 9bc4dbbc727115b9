"""What 200 idle models cost the service, and how soon it follows a promotion among them."""

import os
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil

import registry
from benchmarks.command_line import print_table
from registry.ledger import Ledger, Move
from registry.store import Store
from tests.support.many_models import register_many
from tests.support.processes import Server, eventually, mlflow_server, pet_service

N_MODELS = 200
N_RECORDS = 1000
SECONDS = 40
N_PROMOTIONS = 6


def _stock() -> None:
    register_many(f"m{number}" for number in range(N_MODELS))
    ledger = Ledger(Store(), "m0")
    for number in range(N_RECORDS):
        refusal = Move("refused", 1, 2, evidence={"refusal": "x" * 1500})
        ledger._add(refusal, f"pet.refusal.{number:020d}", 0)


def _share_of_a_core(server: Server) -> Callable[[], str]:
    """A function that gives the processor time of the server's processes since now."""
    root = psutil.Process(server.process.pid)
    processes = [root, *root.children(recursive=True)]

    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    before = used()
    started = time.monotonic()
    return lambda: f"{(used() - before) / (time.monotonic() - started):.1%}"


def _delay(service: Server, name: str) -> float:
    """From the end of a promotion until the service has the new version."""
    url = f"{service.url}/v1/models/{name}"
    with httpx.Client() as client:
        other = 3 - client.get(url).json()["version"]
        time.sleep(random.uniform(0, 2))
        registry.promote(name, other, force=True, reason="a benchmark")
        started = time.monotonic()
        eventually(lambda: client.get(url).json()["version"] == other)
        return time.monotonic() - started


def _measure(folder: Path, is_remote: bool) -> list[str]:
    with ExitStack() as stack:
        env = {"PET_CACHE_MODELS": str(N_MODELS)}
        servers = []
        if is_remote:
            servers.append(
                stack.enter_context(mlflow_server(folder, f"sqlite:///{folder}/mlflow.db"))
            )
            env["MLFLOW_TRACKING_URI"] = servers[0].url
        service = stack.enter_context(pet_service(folder, env=env))
        time.sleep(15)  # for the first round of look-ups
        meters = list(map(_share_of_a_core, [service, *servers]))
        time.sleep(SECONDS)
        shares = [meter() for meter in meters] + ["-"]
        delays = [_delay(service, f"m{number}") for number in range(N_PROMOTIONS)]
    return ["`mlflow server`" if is_remote else "SQLite", *shares[:2], f"{max(delays):.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PET_HOME=folder, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        _stock()
        rows = [_measure(Path(folder), is_remote) for is_remote in (False, True)]
    header = ["registry", "the service, of a core", "MLflow, of a core", "slowest promotion, s"]
    print_table(f"{N_MODELS} idle models, one with {N_RECORDS:,} records", header, rows)


if __name__ == "__main__":
    main()
