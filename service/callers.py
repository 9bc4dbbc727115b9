"""The start and the end of every request, over any transport: its caller, and its account."""

import random
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from logging import ERROR
from typing import Any

from pet.errors import PetError
from service.access import Access, Permit
from service.errors import CallerLeftError, HttpError, NoKeyError
from service.logs import log, log_request, trace
from service.metrics import Metrics
from service.settings import Settings
from service.tracing import start_tracing

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")


@dataclass(slots=True)
class Caller:
    """Whoever sent a request. `leaving` waits until they hang up."""

    request_id: str
    leaving: Callable[[], Awaitable[object]]
    routing_key: bytes | None = None
    admitted: Permit | None = None
    started: float = field(default_factory=time.perf_counter)
    logged: dict[str, Any] = field(default_factory=dict)  # for the request's line in the log
    has_left: bool = False
    wanted: str | None = None  # the model that they named, which need not exist
    headers: dict[bytes, bytes] = field(default_factory=dict, repr=False)  # they hold the key

    @property
    def permit(self) -> Permit:
        """What they may do. A route that asks for it is never public."""
        if self.admitted is None:
            raise NoKeyError("this needs an API key")
        return self.admitted

    def check(self) -> None:
        if self.has_left:
            raise CallerLeftError("the connection closed before the reply was ready")


class Reception:
    """Each transport calls `greet`, `admit` and, however the request ends, `account`.

    Headers have their names in lower case.
    """

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings = settings
        self.metrics = metrics
        self.access = Access(settings)
        self.tracing = start_tracing()

    def close(self) -> None:
        if self.tracing:
            self.tracing.close()

    def greet(
        self, headers: dict[bytes, bytes], leaving: Callable[[], Awaitable[object]]
    ) -> Caller:
        given = headers.get(b"x-request-id")
        is_usable = given and _REQUEST_ID.fullmatch(given)
        request_id = given.decode() if given and is_usable else f"{random.getrandbits(64):016x}"
        return Caller(request_id, leaving, headers.get(b"pet-routing-key"), headers=headers)

    def admit(
        self, caller: Caller, headers: dict[bytes, bytes], address: str, is_public: bool = False
    ) -> None:
        """Check the key and its rate. `address` is the one that the request came to."""
        caller.admitted = permit = self.access.permit(headers, address, is_public)
        if permit and permit.name:
            caller.logged["caller"] = permit.name
            permit.count_request()

    @staticmethod
    def failure(caller: Caller, error: BaseException) -> PetError:
        """What the caller is told of an error. One that is not ours may quote a row."""
        if isinstance(error, PetError):
            return error
        log("crashed", ERROR, request_id=caller.request_id, trace=trace(error))
        return HttpError(500, "a fault in the service; its log has this request's id")

    def account(
        self, caller: Caller, method: str, route: str, status: int, is_health: bool = False
    ) -> None:
        """Count, trace and log a request that has ended. `status` is as in HTTP."""
        seconds = time.perf_counter() - caller.started
        logged = caller.logged
        model = logged.get("model")
        if status == 503 and not model and self.metrics.knows(caller.wanted):
            model = logged["model"] = caller.wanted
        self.metrics.count_request(route, status, seconds, logged.get("caller"), model)
        if (self.settings.access_log or self.tracing) and not (status == 200 and is_health):
            fields = {
                "request_id": caller.request_id,
                "method": method,
                "route": route,
                "status": status,
                "ms": round(1e5 * seconds) / 100,
                **logged,
            }
            if self.tracing:
                fields["trace_id"] = self.tracing.record(caller.headers, fields, seconds)
            if self.settings.access_log:
                log_request(fields)
