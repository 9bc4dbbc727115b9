"""A short way to the scoring routes.

They read their own bodies, and FastAPI's routing and dependency solving would cost as much again
as scoring a row.
"""

from collections.abc import Sequence

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

PREFIX = "/v1/models/"


class FastRoute:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self.app = app
        self.by_last_word = {
            route.path.removeprefix(PREFIX + "{ref}/"): route
            for route in routes
            if isinstance(route, APIRoute) and route.methods == {"POST"} and PREFIX in route.path
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        prefix = scope.get("root_path", "") + PREFIX
        if scope.get("method") == "POST" and scope["path"].startswith(prefix):
            ref, _, word = scope["path"].removeprefix(prefix).partition("/")
            if route := self.by_last_word.get(word):
                scope["route"] = route
                scope["path_params"] = {"ref": ref}
                answer = await route.endpoint(Request(scope, receive))
        await answer(scope, receive, send)
