"""A real Dask scheduler and worker processes, on loopback."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import pet
import registry
from pet.cluster import connect
from pet.training.reading import RUN
from tests.support.large import make_small
from tests.support.payments import write_payments
from tests.support.processes import BIN, HOST, eventually, free_port, running
from tests.support.tables import COSTS, loans, mixed


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address, local = f"tcp://{HOST}:{port}", ["--host", HOST, "--no-dashboard"]
    local += ["--dashboard-address", f"{HOST}:0"]
    with ExitStack() as stack:
        stack.enter_context(
            running([BIN / "dask", "scheduler", "--port", port, *local], port, folder)
        )
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        workers = []

        def two_workers():
            command = [BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *local]
            workers[:] = [worker for worker in workers if worker.process.poll() is None]
            while len(workers) < 2:
                workers.append(stack.enter_context(running(command, 0, folder)))
            client.wait_for_workers(2, timeout=60)
            return address, client, workers

        yield two_workers


def with_a_worker_killed(cluster, job):
    address, client, workers = cluster()
    with ThreadPoolExecutor(1) as pool:

        def kill():
            eventually(lambda: all(client.processing().values()), pause=0.002)
            workers[0].signal(signal.SIGKILL)
            workers[0].process.wait()

        killer = pool.submit(kill)
        outcome = job(address)
        killer.result()
    return outcome


@pytest.mark.parametrize("method", ["auto", "c4.4-b"])
def test_a_bag_grown_on_workers_equals_the_local_one(cluster, method):
    def checksum(scheduler=None):
        learner = pet.learner(method, n_estimators=200, scheduler=scheduler)
        return learner.fit(*mixed(0, 6000)).model_.checksum

    assert with_a_worker_killed(cluster, checksum) == checksum()


@pytest.mark.parametrize("command", ["score", "rank --class bad --top 20 --group region"])
def test_a_folder_scored_on_workers_equals_the_local_result(cluster, run, in_store, command):
    Path("parts").mkdir()
    for number in range(12):
        loans(20_000, number % 6).write_parquet(f"parts/{number:02}.parquet")
    Path("parts/last").write_text(loans(5).write_csv() * 2)
    name, *options = command.split()
    arguments = name, "loans", "parts", "--id", "amount", *options
    remote = with_a_worker_killed(cluster, lambda address: run(*arguments, "--scheduler", address))
    local = run(*arguments)
    assert remote.out == local.out
    assert all("last: Left out 1 repeat" in each.err for each in (local, remote))


def test_a_capacity_spans_the_files_of_all_workers(cluster, run, in_store):
    Path("parts").mkdir()
    for number in range(3):
        loans(200, number).write_parquet(f"parts/{number}.parquet")
    Path("costs.json").write_text(json.dumps(COSTS))
    arguments = "decide", "loans", "parts", "--costs", "costs.json", "--capacity", "decline=7"
    remote = run(*arguments, "--scheduler", cluster()[0]).out
    assert (remote, remote.count(",decline,")) == (run(*arguments).out, 7)


def test_workers_record_the_weight_of_the_files_that_have_it(cluster, run, home, monkeypatch):
    monkeypatch.setenv("PET_DECISION_LOG", "log")
    Path("parts").mkdir()
    loans(200).with_columns(w=1.5).write_csv("parts/0.csv")
    loans(3).write_csv("parts/1.csv")
    run("train", "parts/0.csv", "--name=m", "--target=outcome", "--weight=w", "--method=c4.4")
    run("score", "m@v1", "parts", "--scheduler", cluster()[0])
    assert registry.read_log("m")["w"].to_list() == [1.5] * 200 + [None] * 3


def test_a_lost_scheduler_is_an_error_of_ours(tmp_path, monkeypatch):
    port = free_port()
    address = f"tcp://{HOST}:{port}"
    local = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    with (
        running([BIN / "dask", "scheduler", "--port", port, *local], port, tmp_path) as scheduler,
        running([BIN / "dask", "worker", address, "--no-nanny", *local], 0, tmp_path),
    ):
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        monkeypatch.setattr("pet.cluster.WAIT_SECONDS", 2)

        def tasks():
            yield 2
            scheduler.signal(signal.SIGKILL)
            scheduler.process.wait()
            yield 3

        with pytest.raises(pet.PetError, match="was lost"), connect(address) as connected:
            list(connected.map(pow, 2, tasks()))


def test_a_large_folder_is_learned_from_on_workers_as_it_is_here(cluster, run, home, monkeypatch):
    make_small(monkeypatch)
    monkeypatch.setattr("pet.training.reading.RUN", RUN)  # as on the workers
    Path("loans").mkdir()
    for number in range(8):
        loans(1500, number).write_parquet(f"loans/{number}.parquet")
    command = "train", "loans", "--target", "outcome", "--name", "large"
    remote = with_a_worker_killed(cluster, lambda address: run(*command, "--scheduler", address))
    assert "judged on" in remote.err
    run(*command)
    first, second = (registry.load_model(f"large@v{number}") for number in (1, 2))
    assert first.checksum == second.checksum


@pytest.mark.thorough
def test_workers_need_less_memory_than_the_table_takes(run, home):
    write_payments(Path("payments"), 4_000_000, 125_000)  # 960 MB as numbers
    command = "train", "payments", "--target", "fraud", "--name", "large"
    with LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit="900MB", host=HOST, dashboard_address=None
    ) as workers:
        before = set(workers.scheduler.workers)
        run(*command, "--scheduler", workers.scheduler_address)
        assert set(workers.scheduler.workers) == before  # none was restarted for its memory
    run(*command)
    assert registry.load_model("large@v1").checksum == registry.load_model("large@v2").checksum
