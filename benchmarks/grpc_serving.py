"""gRPC beside MLServer's. Both servers run on one core, and the callers on another."""

import asyncio
import json
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import polars as pl
import psutil
from open_inference.grpc.protocol import ModelInferRequest

import pet
import registry
from benchmarks.command_line import arguments, print_table
from benchmarks.serving import BODIES, _key, _mlserver, _on_one_core, _with_key
from service.codecs.tensors import raw_bytes
from tests.support.datasets import load, numbered
from tests.support.processes import HOST, Server, free_port

INFER = "/inference.GRPCInferenceService/ModelInfer"
CALLERS = 8


class Target(NamedTuple):
    """A server, its gRPC port, and the messages to send it in turn."""

    name: str
    server: Server
    port: int
    messages: Sequence[bytes]


def by_columns(ref: str, rows: pl.DataFrame, is_raw: bool = True) -> bytes:
    """A request with a tensor for each column."""
    request = ModelInferRequest(model_name=ref)
    for column in rows:
        is_text = column.dtype == pl.String
        values = column.fill_null("").to_list() if is_text else column.cast(pl.Float64).to_numpy()
        datatype = "BYTES" if is_text else "FP64"
        tensor = request.inputs.add(name=column.name, datatype=datatype, shape=[len(rows)])
        if is_raw:
            request.raw_input_contents.append(raw_bytes(values))
        elif is_text:
            tensor.contents.bytes_contents.extend(map(str.encode, values))
        else:
            tensor.contents.fp64_contents.extend(values)
    return request.SerializeToString()


def _as_matrix(matrix: np.ndarray, is_raw: bool) -> bytes:
    """MLServer's request: one tensor, whose categories the caller has already numbered."""
    request = ModelInferRequest(model_name="adult")
    request.outputs.add(name="predict_proba")
    tensor = request.inputs.add(name="x", datatype="FP32", shape=matrix.shape)
    if is_raw:
        request.raw_input_contents.append(matrix.tobytes())
    else:
        tensor.contents.fp32_contents.extend(matrix.ravel())
    return request.SerializeToString()


async def _load(target: Target, key: dict[str, str], seconds: float) -> list[float]:
    """Requests a second, the server's microseconds a request, and the callers' share of a core.

    Messages are sent as ready bytes, and a call that fails ends the run.
    """
    process = psutil.Process(target.server.process.pid)
    messages = cycle(target.messages)
    metadata = list(key.items())
    async with grpc.aio.insecure_channel(f"{HOST}:{target.port}") as channel:
        infer = channel.unary_unary(INFER)
        await infer(next(messages), metadata=metadata, timeout=60, wait_for_ready=True)

        async def call() -> int:
            count = 0
            while time.perf_counter() < started + seconds:
                await infer(next(messages), metadata=metadata)
                count += 1
            return count

        theirs = sum(process.cpu_times()[:2])
        own = time.process_time()
        started = time.perf_counter()
        count = sum(await asyncio.gather(*(call() for _ in range(CALLERS))))
        taken = time.perf_counter() - started
        theirs = sum(process.cpu_times()[:2]) - theirs
        return [count / taken, 1e6 * theirs / count, (time.process_time() - own) / taken]


async def _race(
    title: str, targets: Sequence[Target], key: dict[str, str], rounds: int, seconds: float
) -> None:
    """The targets come in pairs: ours, then MLServer's."""
    found = np.array([[await _load(each, key, seconds) for each in targets] for _ in range(rounds)])
    rows = []
    for at, target in enumerate(targets):
        rate, microseconds, busy = np.median(found[:, at], axis=0)
        by_rate, by_time, _ = np.median(found[:, at] / found[:, at | 1], axis=0)
        times = f"{microseconds:,.0f}", f"{1 / by_time:.1f}"
        rows.append([target.name, f"{rate:,.0f}", f"{by_rate:.1f}", *times, f"{busy:.0%}"])
    header = ["server", "requests a second", "over MLServer's", "processor, microseconds"]
    print_table(title, [*header, "MLServer's over this", "the callers' core"], rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("mlserver", type=Path, help="the command, in an environment of its own")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="of each server in each round")
    given = parser.parse_args()
    train, test = load(given.data, "adult").split()
    fit_on, matrix = numbered(train, test)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(PET_HOME=str(folder), MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        np.save(folder / "x.npy", fit_on)
        np.save(folder / "y.npy", train.labels)
        hundred = pet.learner(n_estimators=100, n_jobs=2).fit(train.features, train.labels)
        registry.log_model(hundred, "adult")
        registry.promote("adult", 1, force=True, reason="a benchmark")
        port, our_port = free_port(), free_port()
        command = [*_with_key(folder), "--port", port, "--grpc-port", our_port]
        ours = stack.enter_context(_on_one_core(folder, command, port, "/health/ready"))
        command = _mlserver(folder, given.mlserver.absolute(), port := free_port())
        theirs = stack.enter_context(_on_one_core(folder, command, port, "/v2/models/adult/ready"))
        their_port = json.loads((folder / "settings.json").read_text())["grpc_port"]
        os.sched_setaffinity(0, {1})
        runner = stack.enter_context(asyncio.Runner())
        for size, count in (1, BODIES), (1000, 10):
            parts = [slice(at * size, (at + 1) * size) for at in range(count)]
            targets = []
            for form, is_raw in ("raw", True), ("typed", False):
                named = [by_columns("adult", test.features[part], is_raw) for part in parts]
                arrays = [_as_matrix(matrix[part], is_raw) for part in parts]
                targets.append(Target(f"petserve, {form}", ours, our_port, named))
                targets.append(Target(f"MLServer, {form}", theirs, their_port, arrays))
            title = f"{size:,} row{'s' * (size > 1)} a request, 100 trees"
            runner.run(_race(title, targets, _key(folder), given.rounds, given.seconds))


if __name__ == "__main__":
    main()
