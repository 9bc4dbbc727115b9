"""The one road of a scoring request: choose a version, decode, score, record, encode."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import polars as pl
from starlette.requests import Request
from starlette.responses import Response

from pet.decisions.options import parse_options
from pet.decisions.query import EncodedRows, Query
from pet.decisions.results import Results
from pet.errors import PetError, WorkLimitError, quoted
from pet.files.reading import TableFile
from pet.streaming import FileJob, Part
from registry.refs import Ref
from service.executor import BoundedExecutor
from service.http.bodies import Bodies
from service.http.media_types import JSON, body_type
from service.http.table_bodies import open_table, query_options
from service.limits import QUICK_VALUES, budget_for, check_size
from service.models.cache import ModelCache
from service.models.entry import CacheEntry, ServedModel
from service.settings import Settings

QUICK_BYTES = 2**14  # a hop to a thread costs more than answering such a body
LARGE_BYTES = 2**20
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
class Scored:
    """A request's rows and results. A table comes in several batches, and JSON in one."""

    n_rows: int
    rows: list[EncodedRows]
    results: list[Results]
    remarks: Sequence[str] = ()  # on how a table was read


@dataclass(slots=True)
class Decoded:
    """What a protocol makes of a call: the query, the rows, and how to write the reply."""

    query: Query
    rows: list[dict[str, Any]] | pl.DataFrame | TableFile
    encode: Callable[[Call, Scored], Response]


Decoder = Callable[[Call], Decoded]


class Dispatcher:
    """Takes each scoring request from its bytes to its reply, on the event loop or a thread."""

    def __init__(self, cache: ModelCache) -> None:
        self.cache, self.settings = cache, cache.settings
        self.bodies = Bodies(self.settings)
        self.usual = BoundedExecutor(2, self.settings.max_queue)
        self.large = BoundedExecutor(1, self.settings.max_large_queue)

    async def choose(self, request: Request, ref: Ref | None = None) -> CacheEntry:
        """The version that answers a request. `ref` stands in for the path's."""
        entry = await self.cache.get(ref or ref_of(request))
        request.scope["pet.log"].update(entry.served.head)
        return entry

    async def handle(
        self, request: Request, decode: Decoder, ref: Ref | None = None, typed: bool = True
    ) -> Response:
        """Answer a request. Unless `typed`, its Content-Type is not looked at."""
        scope = request.scope
        headers, query_string = scope["pet.headers"], scope["query_string"]
        media = body_type(headers.get(b"content-type", b"") if typed else b"")
        if int(headers.get(b"content-length", 0)) > LARGE_BYTES:
            self.large.refuse_if_full()
        served = (await self.choose(request, ref)).served
        body = await self.bodies.read(headers, request.receive)
        call = Call(scope["pet.id"], self.settings, served, headers, query_string, body, *media)
        try:
            response, scope["pet.log"]["rows"] = await self._schedule(call, decode)
        finally:
            self.bodies.release(body)
        response.raw_headers += served.headers
        return response

    async def _schedule(self, call: Call, decode: Decoder) -> tuple[Response, int]:
        """Run a small request on the event loop, and any other on a thread.

        What a row with missing values costs is known only by walking the trees. So the loop gives
        up after about a millisecond, and a thread scores the rows that it has already decoded.
        """
        if len(call.body) > QUICK_BYTES or call.media_type != JSON:
            executor = self.large if len(call.body) > LARGE_BYTES else self.usual
            return await executor.run(lambda: self._answer(call, decode(call)))
        decoded = decode(call)
        try:
            return self._answer(call, decoded, quick=True)
        except WorkLimitError:
            return await self.usual.run(lambda: self._answer(call, decoded))

    def _answer(self, call: Call, decoded: Decoded, quick: bool = False) -> tuple[Response, int]:
        query, rows = decoded.query, decoded.rows
        if isinstance(rows, TableFile):
            scored = _score_table(self.settings, query, rows)
        else:
            scored = _score_rows(self.settings, query, rows, quick)
        self.record(call, query, scored)
        return decoded.encode(call, scored), scored.n_rows

    def record(self, call: Call, query: Query, scored: Scored) -> None:
        """Account for a scored request, exactly once, before its reply is written.

        This alone sees the request id, version, options, rows and results together. It may run on
        the event loop, so it must not block.
        """
        name, features = call.served.version.name, query.model.schema.names
        for batch in scored.rows:
            self.cache.metrics.count_rows(name, features, batch.encoded)


def _score_rows(
    settings: Settings, query: Query, rows: list[dict[str, Any]] | pl.DataFrame, quick: bool
) -> Scored:
    if check_size(settings, query, len(rows)) > QUICK_VALUES and quick:
        raise WorkLimitError
    read = query.read(rows)
    return Scored(len(rows), [read], [query.answer_read(read, budget_for(settings, query, quick))])


def _score_table(settings: Settings, query: Query, table: TableFile) -> Scored:
    job, rows = FileJob(query, budget=budget_for(settings, query, quick=False)), []

    def checked_parts() -> Iterator[Part]:
        for part in job.parts(table):
            check_size(settings, query, job.tally.rows)
            if part.read:
                rows.append(part.read)
            yield part

    results = list(job.results(checked_parts()))
    return Scored(job.tally.rows, rows, results, job.tally.remarks)
