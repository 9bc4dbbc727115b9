"""Bounds on what slow callers may hold: connections, unfinished requests and unread replies."""

import asyncio
from math import inf
from time import monotonic
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.settings import Settings

MAX_HEADER_BYTES = 2**16


class _JoiningTransport:
    """A transport that sends a reply's head with its body, as a write costs more than a row."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.is_closing = transport.is_closing
        self.head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.transport, name)

    def write(self, data: bytes) -> None:
        if not self.head and data.startswith(b"HTTP/1.1 200"):
            self.head = data
        else:
            self.transport.writelines((self.head, data))
            self.head = b""

    def flush(self) -> None:
        if self.head and not self.is_closing():  # the reply had no body
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self.transport.close()


class BoundedConnection(HttpToolsProtocol):
    """Uvicorn's connection, which by itself would wait for a caller without end.

    Each has one slow timer that looks at its deadlines, so that a request need not set any.
    """

    settings: ClassVar[Settings]  # a worker gives these before it listens
    unread: ClassVar[dict["BoundedConnection", int]] = {}  # replies' sizes, oldest first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.joining = _JoiningTransport(transport)
        super().connection_made(self.joining)  # type: ignore[arg-type]
        self.heard = monotonic()
        self.request_due = self.heard + self.settings.header_seconds
        self.reply_due = inf
        self.header_bytes = 0
        self._check_deadlines()
        if len(self.connections) > self.settings.max_connections:
            everyone: set[Any] = self.connections
            quietest = min((each for each in everyone if each.is_idle), key=lambda c: c.heard)
            everyone.discard(quietest)
            quietest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.timer.cancel()
        self.unread.pop(self, None)
        super().connection_lost(exc)

    @property
    def is_idle(self) -> bool:
        """Whether no request is being answered, and no reply is on its way."""
        is_answered = self.cycle is None or self.cycle.response_complete
        return is_answered and not self.transport.get_write_buffer_size()

    def _check_deadlines(self) -> None:
        now = monotonic()
        settings = self.settings
        pause = min(1, settings.header_seconds / 4, settings.reply_seconds / 4)
        self.timer = self.loop.call_later(pause, self._check_deadlines)
        is_sending = self.transport.get_write_buffer_size()
        self.reply_due = min(self.reply_due, now + settings.reply_seconds) if is_sending else inf
        if now > (self.reply_due if is_sending else self.request_due):
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self.heard = monotonic()
        if self.request_due == inf and self.cycle.response_complete:
            self.request_due = self.heard + self.settings.header_seconds
        self.header_bytes += len(data)
        super().data_received(data)
        if self.header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        # Later than the body's own deadline, so that a caller who has begun it gets a 408.
        self.request_due = self.heard + self.settings.body_seconds + self.settings.header_seconds
        self.header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self.header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.request_due = inf
        if self.cycle.response_complete:  # refused early, so uvicorn's idle timer is gone
            self.request_due = self.heard + self.timeout_keep_alive
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.joining.flush()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self.unread[self] = self.transport.get_write_buffer_size()
        while len(self.unread) > 1 and sum(self.unread.values()) > self.settings.max_unread_bytes:
            oldest = next(iter(self.unread))
            del self.unread[oldest]
            oldest.transport.abort()

    def resume_writing(self) -> None:
        self.unread.pop(self, None)
        self.reply_due = inf
        super().resume_writing()
