"""What every HTTP request passes through: the reception, a request id and the form of errors."""

from http import HTTPStatus
from typing import Any

from polars.exceptions import PanicException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pet.errors import PetError, RowError
from pet.scoring.encoded_json import dumps
from service.callers import Reception
from service.codecs.media_types import JSON, PROBLEM
from service.errors import TooOftenError, status_of

HEALTH_PATHS = frozenset(
    {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/ping", "/health"}
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def own_path(scope: Scope) -> str:
    """The path without a proxy's prefix, which the server puts back."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def problem_type(path: str) -> str:
    """The media type of a path's failures. KServe's client reads only those in plain JSON."""
    return JSON if f"{path}/".startswith("/v2/") else PROBLEM


def problem_response(error: PetError, scope: Scope) -> Response:
    """A failure as RFC 9457 problem details."""
    status = status_of(error)
    detail = str(error)
    body: dict[str, Any] = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
    }
    if isinstance(error, RowError):
        body["row"] = error.row
        if error.column:
            body["column"] = error.column
    # The other protocols' clients look for the message under names of their own.
    media_type = problem_type(own_path(scope))
    if media_type == JSON:
        body["error"] = detail
    elif scope["path"].endswith("/invocations"):
        body |= {"error_code": _MLFLOW_CODES.get(status, "BAD_REQUEST"), "message": detail}
    headers = _HEADERS.get(status)
    if isinstance(error, TooOftenError):
        headers = {"Retry-After": str(error.seconds)}
    return Response(dumps(body), status, headers, media_type)


class RequestMiddleware:
    """The outermost layer, in plain ASGI: Starlette's base class costs more than scoring a row.

    It gives each request its `state.caller`.
    """

    def __init__(self, app: ASGIApp, reception: Reception) -> None:
        self.app = app
        self.reception = reception

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        reception = self.reception
        status = 0
        headers = dict(scope["headers"])
        # After the body, only a disconnection can be received.
        caller = reception.greet(headers, receive)
        scope.setdefault("state", {})["caller"] = caller

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                request_id = b"x-request-id", caller.request_id.encode()
                message["headers"] = [*message["headers"], request_id]
            await send(message)

        path = own_path(scope)
        is_health = path in HEALTH_PATHS
        try:
            is_public = is_health or f"{path}/".startswith("/docs/")
            reception.admit(caller, headers, scope["server"][0], is_public)
            await self.app(scope, receive, send_with_id)
            status = status or 200  # the connection sent it at once
        except (Exception, PanicException) as error:
            failure = reception.failure(caller, error)
            if not status:
                await problem_response(failure, scope)(scope, receive, send_with_id)
            del failure  # or it and this frame would keep each other, and the rows, alive
        scope["state"].clear()  # it leads back to the scope, which only the collector would free
        route = getattr(scope.get("route"), "path", "other")
        reception.account(caller, scope["method"], route, status, is_health)
