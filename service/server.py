"""Starting the service: checks that must pass before it listens, then uvicorn."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from pet.decision_log.writing import check_writable
from pet.errors import PetError, to_install
from registry.disk_cache import DiskCache
from registry.errors import UnavailableError
from registry.refs import Ref
from registry.store import Store
from service.http.eager import EagerConnection
from service.keys import read_keys
from service.logs import configure_logging, log
from service.settings import (
    GRACE_SECONDS,
    IDLE_SECONDS,
    Settings,
    address,
    is_loopback,
    read_settings,
)
from service.tracing import check_tracing

ORPHAN_SECONDS = 5
_GRPC_ADDRESS = "_PET_GRPC_ADDRESS"  # the variable in which workers are told it


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def free_port(host: str, port: int) -> int:
    """`port` if it can be had; for 0, one that can."""
    try:
        with socket.create_server((host, port), family=_family(host)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise PetError(f"cannot listen on {host}:{port}: {cause}") from None


@contextmanager
def _grpc_port(host: str, port: int) -> Iterator[int]:
    """Hold a port for the workers to share. Otherwise a second service that started before they
    listen would share it too, and answer some of their callers."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its lines are not JSON
    try:
        import_module("open_inference.grpc.service")
    except ImportError:
        raise PetError(f"gRPC needs further packages; {to_install('grpc')}") from None
    port = free_port(host, port)
    with socket.socket(_family(host)) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        try:
            holder.bind((host, port))
        except OSError as error:
            raise PetError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        os.environ[_GRPC_ADDRESS] = f"{host} {port}"
        try:
            yield port
        finally:
            del os.environ[_GRPC_ADDRESS]


def _check_store(settings: Settings) -> None:
    """Refuse a store that is not there, as a mistyped path, unless models once came from it."""
    store = Store()
    disk = DiskCache(store, settings.cache_dir, settings.cache_models, settings.disk_bytes)
    if os.environ.get("PET_HOME") and store.is_embedded and not store.home.is_dir():
        raise PetError(f"PET_HOME is {store.home}, and there is no such folder")
    try:
        store.check_exists(thoroughly=True)
    except UnavailableError:
        if not disk.notes():
            raise


def _end_with_parent() -> None:
    """A worker that outlived a killed parent would hold the port, with nobody to stop it."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(ORPHAN_SECONDS)
        os._exit(1)


def worker_app() -> ASGIApp:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Late, since the metrics library looks for its shared folder when it is imported.
    from service.app import create_app

    EagerConnection.settings = settings = read_settings()
    configure_logging(settings.log_level)
    sys.setswitchinterval(0.0005)  # or each step of a small request waits 5 ms for a large one
    host, _, port = os.environ.get(_GRPC_ADDRESS, "").partition(" ")
    app = create_app(settings, Store(), (host, int(port)) if port else None)
    gc.freeze()  # a full collection over the imported libraries would pause for 0.1 s
    gc.set_threshold(10_000)  # or the rows of a large request are searched for cycles many times
    return app


def run(
    host: str,
    port: int,
    workers: int = 1,
    no_auth: bool = False,
    when_listening: Callable[[], None] | None = None,
    grpc_port: int | None = None,
) -> None:
    if no_auth:
        os.environ["PET_NO_AUTH"] = "true"  # workers read their settings from the environment
    settings = read_settings()
    if settings.keys_file:
        read_keys(settings.keys_file)
    elif not (settings.api_keys or settings.no_auth or is_loopback(host)):
        raise PetError(
            f"on {host}, other machines can reach the service: set PET_KEYS_FILE or PET_API_KEYS, "
            "or give --no-auth"
        )
    if settings.default_model:
        Ref.parse(settings.default_model)
    # MLflow's defaults would take 20 minutes to give up on a server that hangs.
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(settings.registry_seconds)
    with ExitStack() as stack:
        also: dict[str, Any] = {}
        if grpc_port is not None:
            also["grpc"] = address(host, stack.enter_context(_grpc_port(host, grpc_port)))
        port = free_port(host, port)
        check_tracing()
        _check_store(settings)
        if settings.decision_log and settings.decision_log_required:
            check_writable(settings.decision_log)

        configure_logging(settings.log_level)
        log("starting", url=f"http://{address(host, port)}", workers=workers, **also)
        shared = stack.enter_context(tempfile.TemporaryDirectory(prefix="pet-metrics-"))
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        if when_listening:
            threading.Thread(
                target=_await_port, args=(host, port, when_listening), daemon=True
            ).start()
        uvicorn.run(
            "service.server:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            root_path=settings.root_path,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http=EagerConnection,
            ws="none",
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=60,
        )


def _await_port(host: str, port: int, then: Callable[[], None]) -> None:
    while True:
        with suppress(OSError), socket.create_connection((host, port)):
            break
        time.sleep(0.05)
    then()
