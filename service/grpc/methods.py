"""The protocol's methods, and the way of every call through the reception."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from grpc import StatusCode, aio
from open_inference.grpc import protocol
from polars.exceptions import PanicException

from pet.errors import PetError
from registry.refs import Ref
from service.callers import Caller, Reception
from service.dispatch import Dispatcher
from service.errors import HttpError, NotReadyError, TooOftenError, status_of
from service.grpc.messages import decode
from service.inference import READY_RIGHTS, SERVER, model_metadata

SERVICE = protocol.DESCRIPTOR.services_by_name["GRPCInferenceService"]
_HEALTH = ("ServerLive", "ServerReady")
# The failures that these methods answer with `ready: false`, which is an empty message.
_NOT_READY = {"ServerReady": (503,), "ModelReady": (404, 503)}
_CODES = {
    400: StatusCode.CANCELLED,
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    408: StatusCode.DEADLINE_EXCEEDED,
    413: StatusCode.RESOURCE_EXHAUSTED,
    422: StatusCode.INVALID_ARGUMENT,
    429: StatusCode.RESOURCE_EXHAUSTED,
    503: StatusCode.UNAVAILABLE,
}
_MOST_DETAIL = 600  # characters: clients refuse trailers past 8 KiB, and one may take 12 bytes

Receive = Callable[[], Awaitable[Any]]  # gives a call's message
Method = Callable[[Caller, Receive], Awaitable[bytes]]


class Outcome(NamedTuple):
    """How a call ends."""

    reply: bytes
    trailers: list[tuple[str, str]]
    code: StatusCode = StatusCode.OK
    details: str = ""


@lru_cache(256)
def _ref(name: str, version: str) -> Ref:
    return Ref.parse(f"{name}@v{version}" if version else name)


class Methods:
    """The methods of a server on `host`.

    Each reads its own message, so none is received from a caller who has not been admitted.
    """

    def __init__(self, dispatcher: Dispatcher, reception: Reception, host: str) -> None:
        self.dispatcher = dispatcher
        self.reception = reception
        self.settings = dispatcher.settings
        self.host = host
        self.by_name: dict[str, Method] = {
            "ServerLive": self._server_live,
            "ServerReady": self._server_ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelInfer": self._model_infer,
        }

    async def call(self, name: str, headers: dict[bytes, bytes], receive: Receive) -> Outcome:
        reception = self.reception
        # This task is cancelled when the caller leaves, so there is nothing else to wait for.
        caller = reception.greet(headers, asyncio.Future)
        trailers = [("x-request-id", caller.request_id)]
        status = 400  # if it is cancelled
        try:
            reception.admit(caller, headers, self.host, name in _HEALTH)
            reply = await self.by_name[name](caller, receive)
            status = 200
            return Outcome(reply, trailers)
        except (Exception, PanicException) as error:
            failure = reception.failure(caller, error)
            status = status_of(failure)
            details = str(failure)[:_MOST_DETAIL]
            if isinstance(failure, TooOftenError):
                trailers.append(("retry-after", str(failure.seconds)))
            del failure  # or it and this frame would keep each other, and the rows, alive
            if status in _NOT_READY.get(name, ()):
                return Outcome(b"", trailers)
            return Outcome(b"", trailers, _CODES.get(status, StatusCode.INTERNAL), details)
        finally:
            route = f"/{SERVICE.full_name}/{name}"
            reception.account(caller, "POST", route, status, name in _HEALTH)

    async def _read(self, receive: Receive, kind: Any) -> tuple[Any, int]:
        """The request, and its size in bytes."""
        seconds = self.settings.body_seconds
        try:
            async with asyncio.timeout(seconds):
                data = await receive()
        except TimeoutError:
            raise HttpError(408, f"the message took over {seconds:g} s to arrive") from None
        if data is aio.EOF:
            most = self.settings.max_body_bytes
            raise HttpError(413, f"no whole message of up to {most:,} bytes arrived")
        try:
            return kind.FromString(data), len(data)
        except DecodeError:
            raise PetError(f"the message is not a {kind.__name__}") from None

    async def _server_live(self, caller: Caller, receive: Receive) -> bytes:
        return protocol.ServerLiveResponse(live=True).SerializeToString()

    async def _server_ready(self, caller: Caller, receive: Receive) -> bytes:
        cache = self.dispatcher.cache
        if not (cache.started and cache.entries):
            raise NotReadyError("no model is loaded")
        return protocol.ServerReadyResponse(ready=True).SerializeToString()

    async def _server_metadata(self, caller: Caller, receive: Receive) -> bytes:
        return protocol.ServerMetadataResponse(**SERVER).SerializeToString()

    async def _model_ready(self, caller: Caller, receive: Receive) -> bytes:
        request, _ = await self._read(receive, protocol.ModelReadyRequest)
        await self.dispatcher.find(caller, _ref(request.name, request.version), READY_RIGHTS)
        return protocol.ModelReadyResponse(ready=True).SerializeToString()

    async def _model_metadata(self, caller: Caller, receive: Receive) -> bytes:
        request, _ = await self._read(receive, protocol.ModelMetadataRequest)
        ref = _ref(request.name, request.version)
        entry = await self.dispatcher.find(caller, ref, ["describe"])
        about = model_metadata(entry.served, self.settings)
        about["properties"] = about.pop("parameters")
        return protocol.ModelMetadataResponse(**about).SerializeToString()

    async def _model_infer(self, caller: Caller, receive: Receive) -> bytes:
        request, n_bytes = await self._read(receive, protocol.ModelInferRequest)
        ref = _ref(request.model_name, request.model_version)
        served = await self.dispatcher.choose(caller, ref)
        question = partial(decode, served, self.settings, request)
        return await self.dispatcher.answer(caller, served, question, n_bytes)
