"""Where uvicorn's reading of HTTP/1.1 fails ordinary clients."""

import asyncio
from collections.abc import Callable
from types import SimpleNamespace
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Two frames of HTTP/2: empty SETTINGS, and GOAWAY with the error HTTP_1_1_REQUIRED.
_FRAMES = "000000 04 00 00000000", "000014 07 00 00000000 00000000 0000000d"
HTTP_1_1_REQUIRED = bytes.fromhex("".join(_FRAMES)) + b"use HTTP/1.1"


class Connection(HttpToolsProtocol):
    """Uvicorn's connection, which by itself drops the body of a request that offers an upgrade,
    takes trailers for headers, and resets a caller that it refuses early."""

    is_ending = False  # nothing more is read as a request
    is_in_body = False

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data and not self.is_ending:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as offer:
                data = self._without_upgrade() + data[offer.args[0] :]
            except HttpParserError:
                self._refuse()
        self.on_read_complete()

    def on_read_complete(self) -> None:
        if self.is_in_body:
            self._close_cycle_with(self._linger)

    def _without_upgrade(self) -> bytes:
        """The request's head again, for a new parser. The old one has skipped the body."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            self._refuse()
        lines = [b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's has
        return b"\r\n".join([*lines, b"", b""])

    def _refuse(self) -> None:
        self.is_ending = True
        if self.parser.get_method() == b"PRI":
            self.logger.warning("A caller spoke HTTP/2, and this port takes HTTP/1.1.")
            self.transport.write(HTTP_1_1_REQUIRED)
            self.transport.write_eof()
        else:
            self.logger.warning("Invalid HTTP request received.")
            self.send_400_response("Invalid HTTP request received.")

    def _close_cycle_with(self, close: Callable[[], None]) -> None:
        own = self.transport
        stand_in = SimpleNamespace(write=own.write, is_closing=own.is_closing, close=close)
        self.cycle.transport = cast(asyncio.Transport, stand_in)

    def _linger(self) -> None:
        """Let a caller finish sending: a reset would lose the reply that says what was wrong."""
        if self.is_in_body and not self.transport.is_closing():
            self.is_ending = True
            self.transport.write_eof()
        else:
            self.transport.close()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_headers_complete()
        self.is_in_body = True
        self.headers = []  # for any trailers
        if self.expect_100_continue and not self.pipeline:
            # Even before a refusal, or the next bytes could be the body or another request.
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.cycle.waiting_for_100_continue = False

    def on_message_complete(self) -> None:
        if self.is_in_body:
            self.is_in_body = False
            super().on_message_complete()
