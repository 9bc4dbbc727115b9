"""The one road of a scoring request: choose a version, decode, score, encode, record."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive

from pet.errors import PetError, WorkLimitError, quoted
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.reading import TableFile
from registry.refs import Ref
from service.executor import BoundedExecutor
from service.http.bodies import Bodies
from service.http.media_types import JSON, body_type
from service.http.table_bodies import open_table, query_options
from service.limits import LARGE, QUICK, SMALL, USUAL, Attempt, caller_left
from service.models.cache import ModelCache
from service.models.entry import CacheEntry, ServedModel
from service.models.routing import route
from service.recording import Recording
from service.scoring import GivenRows, Scored, score_rows, score_table
from service.settings import Settings

__all__ = ["Call", "Decoded", "Dispatcher", "Scored", "ref_of"]

UNPACKED = 4  # a Parquet or Arrow body may unpack to this many times the largest body

parse_ref = lru_cache(256)(Ref.parse)


def ref_of(request: Request) -> Ref:
    """The model that a request's path names."""
    given = request.path_params
    return parse_ref(f"{given['ref']}@v{given['version']}" if "version" in given else given["ref"])


@dataclass(slots=True)
class Call:
    """A request as it was received, with the version that will answer it."""

    request_id: str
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

    def probabilities_query(self, given: dict[str, Any]) -> Query:
        """The query of a protocol whose replies have room for probabilities alone."""
        query = self.query("score", given)
        if query.options.evidence or query.options.reasons or query.options.id:
            raise PetError("this route takes the options 'priors' and 'strict' only; use /score")
        return query

    def table(self) -> TableFile:
        """The body as a table, not yet read."""
        reading = {"encoding": self.charset} | query_options(self.query_string, is_table=True)[1]
        max_bytes = UNPACKED * self.settings.max_body_bytes
        return open_table(self.body, self.media_type, reading, max_bytes)


@dataclass(slots=True)
class Decoded:
    """What a protocol makes of a call: the query, the rows, and how to write the reply."""

    query: Query
    rows: GivenRows | TableFile
    encode: Callable[[Call, Scored], Response]


Decoder = Callable[[Call], Decoded]


class Dispatcher:
    """Takes each scoring request from its bytes to its reply, on the event loop or a thread."""

    def __init__(self, cache: ModelCache) -> None:
        self.cache = cache
        self.settings = cache.settings
        self.bodies = Bodies(self.settings)
        self.small = BoundedExecutor(2, self.settings.max_queue)
        self.usual = BoundedExecutor(2, self.settings.max_queue)
        self.large = BoundedExecutor(1, self.settings.max_large_queue)
        folder = self.settings.decision_log
        is_required = self.settings.decision_log_required
        self.recording = Recording(folder, is_required, cache.metrics) if folder else None

    async def choose(
        self, request: Request, ref: Ref | None = None, scores: bool = False
    ) -> CacheEntry:
        """The version that describes a model, or `scores` rows. `ref` stands in for the path's."""
        headers = request.scope["pet.headers"]
        entry = await route(self.cache, ref or ref_of(request), headers, scores)
        request.scope["pet.log"].update(entry.served.head)
        return entry

    async def handle(
        self, request: Request, decode: Decoder, ref: Ref | None = None, typed: bool = True
    ) -> Response:
        """Answer a request. Unless `typed`, its Content-Type is not looked at."""
        scope = request.scope
        headers = scope["pet.headers"]
        query_string = scope["query_string"]
        media = body_type(headers.get(b"content-type", b"") if typed else b"")
        if int(headers.get(b"content-length", 0)) > USUAL.body_bytes:
            self.large.refuse_if_full()
        served = (await self.choose(request, ref, scores=True)).served
        body = await self.bodies.read(headers, request.receive)
        call = Call(scope["pet.id"], self.settings, served, headers, query_string, body, *media)
        try:
            response, scope["pet.log"]["rows"] = await self._schedule(call, decode, request.receive)
        finally:
            self.bodies.release(body)
        response.raw_headers += served.headers
        return response

    async def _schedule(
        self, call: Call, decode: Decoder, receive: Receive
    ) -> tuple[Response, int]:
        """Run a tiny request on the event loop, and any other on a thread while its caller waits.

        What a row with missing values costs is known only by walking the trees. So the loop gives
        up after about a millisecond, and a thread scores the rows that it has already decoded.
        """
        decoded = None
        if call.media_type == JSON and len(call.body) <= QUICK.body_bytes:
            decoded = decode(call)
            try:
                return self._answer(call, decoded, Attempt(self.settings, QUICK))
            except WorkLimitError:
                pass
        work = asyncio.create_task(self._through_lanes(call, decode, decoded))
        leaving = asyncio.ensure_future(receive())  # after the body, only a disconnection comes
        try:
            await asyncio.wait((work, leaving), return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise caller_left()
            return work.result()
        finally:
            work.cancel()
            leaving.cancel()
            del work  # or its error and this frame would keep each other, and the rows, alive

    async def _through_lanes(
        self, call: Call, decode: Decoder, decoded: Decoded | None
    ) -> tuple[Response, int]:
        """Try the lanes from the smallest, so that no request waits behind much larger ones."""

        def answer(attempt: Attempt) -> tuple[Response, int]:
            nonlocal decoded
            decoded = decoded or decode(call)
            return self._answer(call, decoded, attempt)

        # A table of any length is measured outside the last lane, to be refused without a wait.
        size = len(call.body) if call.media_type == JSON else min(len(call.body), USUAL.body_bytes)
        for executor, allowance in (self.small, SMALL), (self.usual, USUAL), (self.large, LARGE):
            if size > allowance.body_bytes:
                continue
            attempt = Attempt(self.settings, allowance)
            try:
                return await executor.run(partial(answer, attempt))
            except WorkLimitError:
                if allowance is LARGE:
                    raise
            finally:
                attempt.is_abandoned = True
        raise AssertionError("the last lane takes any size")

    def _answer(self, call: Call, decoded: Decoded, attempt: Attempt) -> tuple[Response, int]:
        query = decoded.query
        rows = decoded.rows
        if isinstance(rows, TableFile):
            scored = score_table(attempt, query, rows, call.body, call.served.role_columns)
        else:
            scored = score_rows(attempt, query, rows)
        attempt.stop_if_abandoned()
        version = call.served.version
        if self.recording is None:
            response = decoded.encode(call, scored)
        else:
            # Recording comes last, so that a reply that cannot be made leaves no record.
            origin = self.recording.identify(call.request_id, scored)
            response = decoded.encode(call, scored)
            attempt.stop_if_abandoned()
            self.recording.write(origin, call.served, query, scored)
        self.cache.metrics.count_scored(version, query, scored.rows, scored.results)
        return response, scored.n_rows
