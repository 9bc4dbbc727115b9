"""Answering the scoring requests that arrive whole, together and without a task for each.

They take each step in turn, so its code and trees are still in the processor's cache for the next
one. None waits for others to arrive. The application is the same as under uvicorn, which takes
over a request that must wait; until then it has no task, and so can set no time-out.
"""

import asyncio
import re
from collections.abc import Coroutine
from functools import lru_cache
from typing import Any, ClassVar

from starlette.types import Message

from service.dispatch import TURN
from service.http.connections import BoundedConnection
from service.http.fast_route import FastRoute

MAX_TOGETHER = 16  # the first reply waits for all their steps
_PLAIN_URL = re.compile(rb"(/[\w/@.-]*)(?:\?([^#]*))?")  # which needs no decoding


@lru_cache(256)
def _scope_of(app: FastRoute, root_path: str, url: bytes) -> dict[str, Any] | None:
    """What a POST to a scoring route has in its scope."""
    found = _PLAIN_URL.fullmatch(url)
    if not found or not (routed := app.routed(path := found[1].decode())):
        return None
    return routed | {"method": "POST", "path": root_path + path, "query_string": found[2] or b""}


class _Exchange:
    """ASGI's `receive` and `send` for a whole request, which may be given a `cycle` later."""

    __slots__ = "body", "cycle"
    cycle: Any

    def __init__(self, body: bytes) -> None:
        self.body: bytes | None = body

    async def receive(self) -> Message:
        body, self.body = self.body, None
        if body is None:
            await asyncio.sleep(0)  # for the cycle
            return await self.cycle.receive()
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        await asyncio.sleep(0)
        await self.cycle.send(message)


class EagerConnection(BoundedConnection):
    """A connection that keeps a scoring request from uvicorn, if one read brings all of it."""

    due: ClassVar[dict["EagerConnection", Coroutine[Any, Any, None]]] = {}  # whole requests
    app: Any
    held: list[bytes] | None = None  # the body of a request that may yet prove whole
    may_hold = False

    @property
    def is_idle(self) -> bool:
        return self not in self.due and super().is_idle

    def shutdown(self) -> None:
        self._settle()
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        self._settle()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._settle()
        super().on_message_begin()

    def data_received(self, data: bytes) -> None:
        self.may_hold = True  # once a read, or one caller could keep all the others waiting
        super().data_received(data)

    def on_read_complete(self) -> None:
        if (held := self.held) is not None:
            self.held = None
            super().on_headers_complete()
            for piece in held:
                super().on_body(piece)
        super().on_read_complete()

    def on_headers_complete(self) -> None:
        parser = self.parser
        is_usual = (
            self.may_hold
            and self.is_answered
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade())
        )
        self.may_hold = False
        if is_usual and (known := _scope_of(self.app, self.root_path, self.url)):
            self.scope.update(known)  # type: ignore[typeddict-item]
            self.held = []
            self.headers = []  # for any trailers
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self.held is None:
            super().on_body(body)
        else:
            self.held.append(body)

    def on_message_complete(self) -> None:
        if self.held is None:
            super().on_message_complete()
            return
        self.exchange = exchange = _Exchange(b"".join(self.held))
        self.held = None
        self.expect_nothing()
        self.scope["state"]["reply_at_once"] = self.reply_at_once
        if not self.due:
            self.loop.call_soon(self._answer_all)
        self.due[self] = self.app.short_way(self.scope, exchange.receive, exchange.send)
        if len(self.due) >= MAX_TOGETHER:
            self._answer_all()

    @classmethod
    def _answer_all(cls) -> None:
        while cls.due:
            for connection, answering in list(cls.due.items()):
                try:
                    if (awaited := answering.send(None)) is TURN:
                        continue
                    connection._hand_over(answering, awaited)
                except StopIteration:
                    pass
                except Exception:  # the others must still be answered
                    connection.logger.exception("Exception in ASGI application")
                    connection.transport.abort()
                del cls.due[connection]

    def _settle(self) -> None:
        """Uvicorn knows nothing of a request that is due, so nothing may overtake it."""
        if self in self.due:
            self._answer_all()

    def _hand_over(self, answering: Coroutine[Any, Any, None], awaited: Any) -> None:
        """Let uvicorn finish a request that has begun to wait, for a future or else for a cycle."""

        async def resume(*_: object) -> None:
            if awaited is not None:
                await asyncio.wait([awaited])
            await asyncio.create_task(answering)

        app, self.app = self.app, resume
        super().on_headers_complete()
        self.app = app
        self.is_in_body = False
        self.expect_nothing()
        self.exchange.cycle = self.cycle
