"""A worker's gRPC server, which shares the event loop with HTTP and stops with it."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType
from typing import Any

import grpc

from service.callers import Reception
from service.dispatch import Dispatcher
from service.grpc.methods import SERVICE, Methods
from service.settings import GRACE_SECONDS, IDLE_SECONDS, Settings, address

_MOST = 2**31 - 1  # that an option may be


def _options(settings: Settings) -> list[tuple[str, int]]:
    options = {
        "max_receive_message_length": settings.max_body_bytes,
        "max_metadata_size": 2**16,
        "absolute_max_metadata_size": 2**16,
        "max_allowed_incoming_connections": settings.max_connections,
        "server_handshake_timeout_ms": 1000 * settings.header_seconds,
        "max_connection_idle_ms": 1000 * IDLE_SECONDS,
        # Or the window would grow, and let a caller send megabytes before it is admitted.
        "http2.bdp_probe": 0,
        "so_reuseport": 1,  # the workers share the port
    }
    return [(f"grpc.{name}", min(int(value), _MOST)) for name, value in options.items()]


def _before_uvicorn(number: signal.Signals, action: Callable[[], object]) -> None:
    """Add to uvicorn's handler of a signal. It puts back the earlier handler when it ends."""
    theirs: Any = signal.getsignal(number)

    def handle(number: int, frame: FrameType | None) -> None:
        action()
        theirs(number, frame)

    signal.signal(number, handle)


@asynccontextmanager
async def listening(
    dispatcher: Dispatcher, reception: Reception, host: str, port: int
) -> AsyncIterator[None]:
    settings = dispatcher.settings
    methods = Methods(dispatcher, reception, host)
    # On the wire, one message is a stream of one. As a stream, it is read only when asked for.
    handlers = {
        name: grpc.stream_unary_rpc_method_handler(partial(methods.call, name))
        for name in SERVICE.methods_by_name
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)],
        options=_options(settings),
    )
    server.add_insecure_port(address(host, port))
    await server.start()
    told = asyncio.Event()

    async def stop_when_told() -> None:
        await told.wait()
        await server.stop(GRACE_SECONDS)

    stopping = asyncio.create_task(stop_when_told())
    # The application hears of the end only after HTTP has drained, and both must drain at once.
    tell = partial(asyncio.get_running_loop().call_soon_threadsafe, told.set)
    for number in signal.SIGINT, signal.SIGTERM:
        _before_uvicorn(number, tell)
    try:
        yield
    finally:
        told.set()
        await stopping
