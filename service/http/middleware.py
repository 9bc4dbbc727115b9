"""What every request passes through: access, a request id, the log, metrics and errors."""

import hmac
import random
import re
import time
from functools import lru_cache
from http import HTTPStatus
from logging import ERROR
from typing import Any

from polars.exceptions import PanicException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pet.errors import LimitError, ModelFileError, PetError, RowError
from pet.scoring.encoded_json import dumps
from registry.errors import NotFoundError, UnavailableError
from service.codecs.media_types import JSON, PROBLEM
from service.dispatch import Caller
from service.errors import CallerLeftError, HttpError, NotReadyError
from service.logs import log, log_request, trace
from service.metrics import Metrics
from service.settings import Settings, is_loopback

HEALTH_PATHS = frozenset(
    {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/ping", "/health"}
)
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_HOST = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")
_STATUSES = {
    400: CallerLeftError,
    404: NotFoundError,
    413: LimitError,
    503: NotReadyError | UnavailableError | ModelFileError,
    422: PetError,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def _own_path(scope: Scope) -> str:
    """The path without a proxy's prefix, which the server puts back."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def problem_type(path: str) -> str:
    """The media type of a path's failures. KServe's client reads only those in plain JSON."""
    return JSON if f"{path}/".startswith("/v2/") else PROBLEM


def problem_response(error: PetError, scope: Scope) -> Response:
    """A failure as RFC 9457 problem details."""
    fitting = (status for status, kind in _STATUSES.items() if isinstance(error, kind))
    status = error.status if isinstance(error, HttpError) else next(fitting)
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
    media_type = problem_type(_own_path(scope))
    if media_type == JSON:
        body["error"] = detail
    elif scope["path"].endswith("/invocations"):
        body |= {"error_code": _MLFLOW_CODES.get(status, "BAD_REQUEST"), "message": detail}
    return Response(dumps(body), status, _HEADERS.get(status), media_type)


class RequestMiddleware:
    """The outermost layer, in plain ASGI: Starlette's base class costs more than scoring a row.

    It gives each request its `state.caller`.
    """

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self.app = app
        self.settings = settings
        self.metrics = metrics
        self.keys = [key.encode() for key in settings.api_keys]
        self._is_open_to = lru_cache(64)(self._check_host)

    def _check_host(self, header: bytes, address: str) -> bool:
        """Whether a host is served without keys. A web page can point its own name at loopback."""
        found = _HOST.fullmatch(header.lower())
        host = (found[1] or found[2]).decode() if found else ""
        allowed = is_loopback(host) or host in map(str.lower, self.settings.allowed_hosts)
        return self.settings.no_auth or (allowed and is_loopback(address))

    def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        if self.keys:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            matches = [hmac.compare_digest(given.strip(), key) for key in self.keys]
            if scheme.lower() == b"bearer" and any(matches):
                return
            path = _own_path(scope)
            if path not in HEALTH_PATHS and not f"{path}/".startswith("/docs/"):
                raise HttpError(401, "send an API key, as 'Authorization: Bearer KEY'")
        elif not self._is_open_to(headers.get(b"host", b""), scope["server"][0]):
            raise HttpError(403, "without API keys, only local host names are served")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = time.perf_counter()
        status = 0
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = b"%016x" % random.getrandbits(64)
        # After the body, only a disconnection can be received.
        caller = Caller(request_id.decode(), receive, headers.get(b"pet-routing-key"))
        scope.setdefault("state", {})["caller"] = caller

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            self._admit(scope, headers)
            await self.app(scope, receive, send_with_id)
            status = status or 200  # the connection sent it at once
        except (Exception, PanicException) as error:
            if not isinstance(error, PetError):
                log("crashed", ERROR, request_id=caller.request_id, trace=trace(error))
                error = HttpError(500, "a fault in the service; its log has this request's id")
            if not status:
                await problem_response(error, scope)(scope, receive, send_with_id)
        scope["state"].clear()  # it leads back to the scope, which only the collector would free

        seconds = time.perf_counter() - started
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.count_request(route, status, seconds)
        if self.settings.access_log and not (status == 200 and route in HEALTH_PATHS):
            fields = {
                "request_id": caller.request_id,
                "method": scope["method"],
                "route": route,
                "status": status,
                "ms": round(1e5 * seconds) / 100,
            }
            log_request(fields | caller.logged)
