"""The way from an HTTP request to the dispatcher."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from pet.errors import PetError, quoted
from pet.scoring.encoded_json import dumps
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from registry.refs import Ref
from service.codecs.media_types import JSON, TABLE_TYPES, body_type
from service.codecs.parameters import protocol_query
from service.codecs.table_bodies import TableBody, query_options
from service.dispatch import SMALL_BYTES, USUAL_BYTES, Dispatcher, Question
from service.http.bodies import Bodies
from service.keys import Right
from service.models.entry import CacheEntry, ServedModel
from service.settings import Settings

_parse_ref = lru_cache(256)(Ref.parse)


class JsonResponse(Response):
    """A reply of JSON text, without the general work of finding its headers."""

    status_code = 200
    background = None

    def __init__(self, body: bytes) -> None:
        self.body: bytes = body
        self.raw_headers = [
            (b"content-length", b"%d" % len(body)),
            (b"content-type", b"application/json"),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["state"]
        if scope["method"] == "POST" and "reply_at_once" in state:
            request_id = b"x-request-id", state["caller"].request_id.encode()
            if state["reply_at_once"]([*self.raw_headers, request_id], self.body):
                return
        await super().__call__(scope, receive, send)


def json_response(value: Any) -> Response:
    return JsonResponse(dumps(value))


def ref_of(request: Request) -> Ref:
    """The model that a request's path names."""
    given = request.path_params
    return _parse_ref(f"{given['ref']}@v{given['version']}" if "version" in given else given["ref"])


@dataclass(slots=True)
class Call:
    """A request as it was received, with the version that will answer it."""

    settings: Settings
    served: ServedModel
    headers: dict[bytes, bytes]
    query_string: bytes
    body: bytes
    media_type: str
    charset: str | None

    def query(self, kind: str, given: dict[str, Any]) -> Query:
        """The options given in the body and in the query string, checked against the model."""
        if self.query_string:
            in_query = query_options(self.query_string, self.media_type != JSON)[0]
            if twice := given.keys() & in_query.keys():
                raise PetError(f"the option {quoted(min(twice))} is given twice")
            given = given | in_query
        if kind == "score" and not given:
            return self.served.plain_query
        return Query(self.served.model, parse_options(kind, given))

    def protocol_query(
        self, parameters: dict[str, Any], strays: Iterable[str]
    ) -> tuple[Query, list[str]]:
        return protocol_query(partial(self.query, "score"), parameters, strays)

    def table(self) -> TableBody:
        """The body as a table, not yet read."""
        reading = {"encoding": self.charset} | query_options(self.query_string, is_table=True)[1]
        return TableBody(self.body, TABLE_TYPES[self.media_type][0], reading, self.settings)


class Frontend:
    """Receives requests for the dispatcher. A route says how to decode them."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.bodies = Bodies(dispatcher.settings)

    async def described(
        self, request: Request, rights: Sequence[Right] = ("describe",)
    ) -> CacheEntry:
        """The version that a path names, which is never a canary in its place."""
        return await self.dispatcher.find(request.state.caller, ref_of(request), rights)

    async def score(
        self,
        request: Request,
        decode: Callable[[Call], Question[Response]],
        ref: Ref | None = None,
        typed: bool = True,
        right: Right = "score",
    ) -> Response:
        """`ref` stands in for the path's. Unless `typed`, Content-Type is not looked at."""
        dispatcher = self.dispatcher
        scope = request.scope
        caller = scope["state"]["caller"]
        headers = caller.headers
        served = await dispatcher.choose(caller, ref or ref_of(request), right, ref is None)
        media, charset = body_type(headers.get(b"content-type", b"") if typed else b"")
        if int(headers.get(b"content-length", 0)) > USUAL_BYTES:
            dispatcher.large.refuse_if_full()
        body = await self.bodies.read(headers, request.receive)
        n_bytes = len(body)
        if media != JSON and TABLE_TYPES[media][0] in ("parquet", "arrow"):
            n_bytes = max(n_bytes, SMALL_BYTES + 1)  # a few bytes can unpack to many rows
        call = Call(
            dispatcher.settings, served, headers, scope["query_string"], body, media, charset
        )
        try:
            response = await dispatcher.answer(
                caller, served, partial(decode, call), n_bytes, is_table=media != JSON
            )
        finally:
            self.bodies.held -= len(body)
        response.raw_headers += served.headers
        return response
