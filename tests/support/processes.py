"""Real servers on loopback, for benchmarks and tests. Each is stopped by its own process id."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx

HOST = "127.0.0.1"
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
BIN = Path(sys.executable).parent
PET = [sys.executable, "-m", "pet_cli"]
# Runs a command and prints its peak memory in MB, which in a child starts at its parent's.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""

Found = TypeVar("Found")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def eventually(check: Callable[[], Found], seconds: float = 60, pause: float = 0.05) -> Found:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError):
            if found := check():
                return found
        if time.monotonic() > deadline:
            raise TimeoutError(f"not so after {seconds} s")
        time.sleep(pause)


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, **OFFLINE, "PATH": path, **(extra or {})}


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def signal(self, number: int) -> None:
        """To the process and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def wait_for(self, path: str, seconds: float = 180) -> None:
        def answers() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"the server stopped:\n{self.log.read_text()[-3000:]}")
            return client.get(path).status_code == 200

        with httpx.Client(base_url=self.url) as client:  # a new one takes 50 ms, for certificates
            eventually(answers, seconds)


@contextmanager
def running(
    command: Sequence[object], port: int, folder: Path, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    log = folder / f"server-{port}.log"
    with log.open("ab") as out:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=out,
            stderr=out,
            cwd=folder,
            env=environment(env),
            start_new_session=True,
        )
    server = Server(process, port, log)
    try:
        yield server
    finally:
        server.signal(signal.SIGKILL)
        process.wait()


@contextmanager
def pet_service(
    folder: Path, *options: object, env: Mapping[str, str] | None = None, until: str = "ready"
) -> Iterator[Server]:
    port = free_port()
    with running([*PET, "serve", "--port", port, *options], port, folder, env) as server:
        server.wait_for(f"/health/{until}")
        yield server


@contextmanager
def mlflow_server(
    folder: Path, database: str | None = None, port: int = 0, options: Sequence[str] = ()
) -> Iterator[Server]:
    port = port or free_port()
    command = [
        *(BIN / "mlflow", "server", "--host", HOST, "--port", port, "--workers", 1),
        *("--backend-store-uri", database or f"sqlite:///{folder / 'server.db'}"),
        *("--artifacts-destination", folder / "served-artifacts", *options),
    ]
    with running(command, port, folder, {"MLFLOW_TRACKING_URI": ""}) as server:
        server.wait_for("/health")
        yield server
