"""A worker's gRPC server, which starts and stops with HTTP's.

It accepts one call at a time, over several turns of its event loop, and so would starve on one that
HTTP keeps busy. It therefore has a loop of its own, and hands each call to the service's.
"""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType
from typing import Any, TypeVar

import grpc

from service.callers import Reception
from service.dispatch import Dispatcher
from service.grpc.methods import SERVICE, Methods
from service.settings import GRACE_SECONDS, IDLE_SECONDS, Settings, address

Done = TypeVar("Done")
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


def _on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Done]) -> asyncio.Future[Done]:
    """Work on another thread's loop. Cancelling the future cancels it."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def _answer(
    methods: Methods,
    service_loop: asyncio.AbstractEventLoop,
    name: str,
    messages: object,
    context: grpc.aio.ServicerContext,
) -> bytes:
    given = context.invocation_metadata()
    headers = {key.encode(): text.encode() for key, text in given if isinstance(text, str)}
    # Host names are checked to keep web pages out, and those cannot speak gRPC.
    headers[b"host"] = b"localhost"
    own_loop = asyncio.get_running_loop()
    call = methods.call(name, headers, lambda: _on(own_loop, context.read()))
    outcome = await _on(service_loop, call)
    context.set_code(outcome.code)
    context.set_details(outcome.details)
    context.set_trailing_metadata(outcome.trailers)
    return outcome.reply


async def _started(answer: Callable[..., Any], settings: Settings, at: str) -> grpc.aio.Server:
    # On the wire, one message is a stream of one. As a stream, it is read only when asked for.
    handlers = {
        name: grpc.stream_unary_rpc_method_handler(partial(answer, name))
        for name in SERVICE.methods_by_name
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)],
        options=_options(settings),
    )
    server.add_insecure_port(at)
    await server.start()
    return server


@asynccontextmanager
async def listening(
    dispatcher: Dispatcher, reception: Reception, host: str, port: int
) -> AsyncIterator[None]:
    service_loop = asyncio.get_running_loop()
    own_loop = type(service_loop)()
    threading.Thread(target=own_loop.run_forever, name="grpc", daemon=True).start()
    answer = partial(_answer, Methods(dispatcher, reception, host), service_loop)
    server = await _on(own_loop, _started(answer, dispatcher.settings, address(host, port)))
    told = asyncio.Event()

    async def stop_when_told() -> None:
        await told.wait()
        await _on(own_loop, server.stop(GRACE_SECONDS))

    stopping = asyncio.create_task(stop_when_told())
    # The application hears of the end only after HTTP has drained, and both must drain at once.
    tell = partial(service_loop.call_soon_threadsafe, told.set)
    for number in signal.SIGINT, signal.SIGTERM:
        _before_uvicorn(number, tell)
    try:
        yield
    finally:
        told.set()
        await stopping
