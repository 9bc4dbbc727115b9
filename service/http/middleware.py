"""What every request passes through: access, a request id, the log, metrics and errors."""

import hmac
import random
import re
import time
from functools import lru_cache
from logging import ERROR

from polars.exceptions import PanicException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pet.errors import PetError
from service.errors import HttpError
from service.http.problems import problem_response
from service.logs import log, log_request, trace
from service.metrics import Metrics
from service.settings import Settings, is_loopback

HEALTH_PATHS = frozenset(
    {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/ping", "/health"}
)
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_HOST = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")


class RequestMiddleware:
    """The outermost layer, in plain ASGI: Starlette's base class costs more than scoring a row."""

    def __init__(
        self, app: ASGIApp, settings: Settings, metrics: Metrics, keyless: frozenset[str]
    ) -> None:
        self.app = app
        self.settings = settings
        self.metrics = metrics
        self.keyless = keyless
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
            is_valid = scheme.lower() == b"bearer" and any(matches)
            if not is_valid and scope["path"] not in self.keyless:
                raise HttpError(401, "send an API key, as 'Authorization: Bearer KEY'")
        elif not self._is_open_to(headers.get(b"host", b""), scope["server"][0]):
            raise HttpError(403, "without API keys, only local host names are served")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        if prefix := scope.get("root_path"):
            # The server puts back the prefix that the proxy took off; nothing of ours wants it.
            scope["path"] = scope["path"].removeprefix(prefix)
            scope["root_path"] = ""
        started = time.perf_counter()
        scope["pet.status"] = 0
        scope["pet.headers"] = headers = dict(scope["headers"])
        scope["pet.log"] = {}
        request_id = headers.get(b"x-request-id", b"")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = b"%016x" % random.getrandbits(64)
        scope["pet.id"] = request_id.decode()

        async def send_with_id(message: Message) -> None:
            if not scope["pet.status"]:
                scope["pet.status"] = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            self._admit(scope, headers)
            await self.app(scope, receive, send_with_id)
        except (Exception, PanicException) as error:
            if not isinstance(error, PetError):
                log("crashed", ERROR, request_id=scope["pet.id"], trace=trace(error))
                error = HttpError(500, "a fault in the service; its log has this request's id")
            if not scope["pet.status"]:
                await problem_response(error, scope["path"])(scope, receive, send_with_id)

        seconds = time.perf_counter() - started
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.count_request(route, status := scope["pet.status"], seconds)
        if self.settings.access_log and not (status == 200 and route in HEALTH_PATHS):
            log_request(scope["pet.id"], scope["method"], route, status, seconds, scope["pet.log"])
