"""A short way to the scoring routes.

They read their own bodies, and FastAPI's layers, routing and dependency solving would cost as much
again as scoring a row.
"""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from service.dispatch import end_turn
from service.http.middleware import own_path

PREFIX = "/v1/models/"


class FastRoute:
    """An application whose scoring requests pass through `middleware` alone."""

    def __init__(self, app: FastAPI, middleware: Callable[[ASGIApp], ASGIApp]) -> None:
        self.app = app
        self.short_way = middleware(self._answer)
        self.by_kind = {
            route.path.removeprefix(PREFIX + "{ref}/"): route
            for route in app.routes
            if isinstance(route, APIRoute) and route.methods == {"POST"} and PREFIX in route.path
        }

    def routed(self, path: str) -> dict[str, Any] | None:
        """What routing adds to the scope of a POST, if it is a scoring request."""
        ref, _, kind = path.removeprefix(PREFIX).partition("/")
        if path.startswith(PREFIX) and kind in self.by_kind:
            return {"route": self.by_kind[kind], "path_params": {"ref": ref}}
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self.app
        if scope.get("method") == "POST" and (routed := self.routed(own_path(scope))):
            scope.update(routed)
            answer = self.short_way
        await answer(scope, receive, send)

    @staticmethod
    async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
        response = await scope["route"].endpoint(Request(scope, receive))
        await response(scope, receive, send)
        await end_turn()  # the others' replies go before this one's line in the log
