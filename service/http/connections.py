"""Bounds on what slow callers may hold: connections, unfinished requests and unread replies."""

import asyncio
from math import inf
from time import monotonic
from typing import Any, ClassVar

from service.http.parsing import Connection
from service.settings import Settings

MAX_HEADER_BYTES = 2**16
MAX_JOINED_BYTES = 2**18  # of a body that is copied behind its head


class BoundedConnection(Connection):
    """A connection that does not wait for a caller without end, as uvicorn's would.

    Each has one slow timer that looks at its deadlines, so that a request need not set any.
    """

    settings: ClassVar[Settings]  # a worker gives these before it listens
    unread: ClassVar[dict["BoundedConnection", int]] = {}  # replies' sizes, oldest first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.heard = monotonic()
        self.request_due = self.heard + self.settings.header_seconds
        self.reply_due = self.idle_due = inf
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
    def is_answered(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    @property
    def is_idle(self) -> bool:
        """Whether no request is being answered, and no reply is on its way."""
        return self.is_answered and not self.transport.get_write_buffer_size()

    def _check_deadlines(self) -> None:
        now = monotonic()
        settings = self.settings
        pause = min(1, settings.header_seconds / 4, settings.reply_seconds / 4)
        self.timer = self.loop.call_later(pause, self._check_deadlines)
        is_sending = self.transport.get_write_buffer_size()
        self.reply_due = min(self.reply_due, now + settings.reply_seconds) if is_sending else inf
        if now > (self.reply_due if is_sending else self.request_due):
            self.transport.abort()
        elif now > self.idle_due:
            self.transport.close()

    def data_received(self, data: bytes) -> None:
        self.heard = monotonic()
        self.idle_due = inf
        if self.request_due == inf and self.is_answered:
            self.request_due = self.heard + self.settings.header_seconds
        self.header_bytes += 0 if self.is_ending else len(data)
        super().data_received(data)
        if self.header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        # Later than the body's own deadline, so that a caller who has begun it gets a 408.
        self.request_due = self.heard + self.settings.body_seconds + self.settings.header_seconds
        self.idle_due = inf
        self.header_bytes = 0
        super().on_headers_complete()
        self.scope["state"]["reply_at_once"] = self.reply_at_once

    def reply_at_once(self, headers: list[tuple[bytes, bytes]], body: bytes) -> bool:
        """Send a short reply of status 200 whose headers need no check, or return False.

        ASGI's two writes, checks and timer cost more than scoring a row. They are left the
        callers who are slow, are leaving, or have sent another request.
        """
        cycle = None if self.is_answered else self.cycle  # an eager request has none
        transport = self.transport
        is_kept = cycle is None or cycle.keep_alive
        is_usual = is_kept and not self.pipeline and len(body) <= MAX_JOINED_BYTES
        if not is_usual or transport.is_closing() or transport.get_write_buffer_size():
            return False
        lines = b"\r\n".join(map(b": ".join, self.server_state.default_headers + headers))
        transport.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (lines, body))
        if cycle:
            cycle.response_started = cycle.response_complete = True
            self.flow.resume_reading()
        self.idle_due = monotonic() + self.timeout_keep_alive
        return True

    def on_body(self, body: bytes) -> None:
        self.header_bytes = 0
        super().on_body(body)

    def expect_nothing(self) -> None:
        """Lift the bounds on a request, now that it is whole."""
        self.request_due = inf
        self.header_bytes = 0

    def on_message_complete(self) -> None:
        if self.is_in_body:
            self.expect_nothing()
            if self.cycle.response_complete:  # refused early, so uvicorn's idle timer is gone
                self.request_due = self.heard + self.timeout_keep_alive
        super().on_message_complete()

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
