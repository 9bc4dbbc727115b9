"""A short way to the scoring routes.

They read their own bodies, and FastAPI's routing and dependency solving would cost as much again
as scoring a row.
"""

from collections.abc import Sequence

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from service.http.json_bodies import JsonResponse

PREFIX = "/v1/models/"


def _sent_at_once(scope: Scope, response: Response) -> bool:
    """The service's own connections can send a JSON reply for less than ASGI's messages cost."""
    if type(response) is not JsonResponse or not (reply := scope.get("pet.reply")):
        return False
    if not reply(
        [*response.raw_headers, (b"x-request-id", scope["pet.id"].encode())], response.body
    ):
        return False
    scope["pet.status"] = 200
    return True


class Shortcut:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self.app = app
        self.by_last_word = {
            route.path.removeprefix(PREFIX + "{ref}/"): route
            for route in routes
            if isinstance(route, APIRoute) and route.methods == {"POST"} and PREFIX in route.path
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        prefix = scope.get("root_path", "") + PREFIX
        if scope.get("method") == "POST" and scope["path"].startswith(prefix):
            ref, _, word = scope["path"].removeprefix(prefix).partition("/")
            if route := self.by_last_word.get(word):
                scope["route"] = route
                scope["path_params"] = {"ref": ref}
                response = await route.endpoint(Request(scope, receive))
                if not _sent_at_once(scope, response):
                    await response(scope, receive, send)
                return
        await self.app(scope, receive, send)
