"""A short way to the scoring routes.

They read their own bodies, and FastAPI's layers, routing and dependency solving would cost as much
again as scoring a row.
"""

from collections.abc import Callable

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self.app
        prefix = scope.get("root_path", "") + PREFIX
        if scope.get("method") == "POST" and scope["path"].startswith(prefix):
            ref, _, kind = scope["path"].removeprefix(prefix).partition("/")
            if kind in self.by_kind:
                scope["path_params"] = {"ref": ref, "kind": kind}
                answer = self.short_way
        await answer(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = route = self.by_kind[scope["path_params"]["kind"]]
        response = await route.endpoint(Request(scope, receive))
        await response(scope, receive, send)
