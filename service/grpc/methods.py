"""The protocol's methods, and the way of every call through the reception."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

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

Method = Callable[[Caller, aio.ServicerContext], Awaitable[bytes]]


@lru_cache(256)
def _ref(name: str, version: str) -> Ref:
    return Ref.parse(f"{name}@v{version}" if version else name)


def _headers(context: aio.ServicerContext) -> dict[bytes, bytes]:
    given = context.invocation_metadata()
    headers = {name.encode(): text.encode() for name, text in given if isinstance(text, str)}
    # Host names are checked to keep web pages out, and those cannot speak gRPC.
    headers[b"host"] = b"localhost"
    return headers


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

    async def call(self, name: str, messages: object, context: aio.ServicerContext) -> bytes:
        reception = self.reception
        headers = _headers(context)
        # gRPC cancels this task when the caller leaves, so there is nothing else to wait for.
        caller = reception.greet(headers, asyncio.Future)
        trailers = [("x-request-id", caller.request_id)]
        status = 400  # if it is cancelled
        reply = b""
        try:
            reception.admit(caller, headers, self.host, name in _HEALTH)
            reply = await self.by_name[name](caller, context)
            status = 200
        except (Exception, PanicException) as error:
            failure = reception.failure(caller, error)
            status = status_of(failure)
            if isinstance(failure, TooOftenError):
                trailers.append(("retry-after", str(failure.seconds)))
            if status not in _NOT_READY.get(name, ()):
                context.set_code(_CODES.get(status, StatusCode.INTERNAL))
                context.set_details(str(failure)[:_MOST_DETAIL])
            del failure  # or it and this frame would keep each other, and the rows, alive
        finally:
            route = f"/{SERVICE.full_name}/{name}"
            reception.account(caller, "POST", route, status, name in _HEALTH)
        context.set_trailing_metadata(trailers)
        return reply

    async def _read(self, context: aio.ServicerContext, kind: Any) -> tuple[Any, int]:
        """The request, and its size in bytes."""
        seconds = self.settings.body_seconds
        try:
            async with asyncio.timeout(seconds):
                data = await context.read()
        except TimeoutError:
            raise HttpError(408, f"the message took over {seconds:g} s to arrive") from None
        if data is aio.EOF:
            most = self.settings.max_body_bytes
            raise HttpError(413, f"no whole message of up to {most:,} bytes arrived")
        try:
            return kind.FromString(data), len(data)
        except DecodeError:
            raise PetError(f"the message is not a {kind.__name__}") from None

    async def _server_live(self, caller: Caller, context: aio.ServicerContext) -> bytes:
        return protocol.ServerLiveResponse(live=True).SerializeToString()

    async def _server_ready(self, caller: Caller, context: aio.ServicerContext) -> bytes:
        cache = self.dispatcher.cache
        if not (cache.started and cache.entries):
            raise NotReadyError("no model is loaded")
        return protocol.ServerReadyResponse(ready=True).SerializeToString()

    async def _server_metadata(self, caller: Caller, context: aio.ServicerContext) -> bytes:
        return protocol.ServerMetadataResponse(**SERVER).SerializeToString()

    async def _model_ready(self, caller: Caller, context: aio.ServicerContext) -> bytes:
        request, _ = await self._read(context, protocol.ModelReadyRequest)
        await self.dispatcher.find(caller, _ref(request.name, request.version), READY_RIGHTS)
        return protocol.ModelReadyResponse(ready=True).SerializeToString()

    async def _model_metadata(self, caller: Caller, context: aio.ServicerContext) -> bytes:
        request, _ = await self._read(context, protocol.ModelMetadataRequest)
        ref = _ref(request.name, request.version)
        entry = await self.dispatcher.find(caller, ref, ["describe"])
        about = model_metadata(entry.served, self.settings)
        about["properties"] = about.pop("parameters")
        return protocol.ModelMetadataResponse(**about).SerializeToString()

    async def _model_infer(self, caller: Caller, context: aio.ServicerContext) -> bytes:
        request, n_bytes = await self._read(context, protocol.ModelInferRequest)
        ref = _ref(request.model_name, request.model_version)
        served = await self.dispatcher.choose(caller, ref)
        question = partial(decode, served, self.settings, request)
        return await self.dispatcher.answer(caller, served, question, n_bytes)
