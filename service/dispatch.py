"""The one scoring path. Each protocol is an adapter that turns a `Call` into a `Response`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from pet.decisions.options import parse_options
from pet.decisions.query import Query
from pet.decisions.results import Results
from pet.errors import PetError, WorkLimitError, quoted
from pet.streaming import FileJob, Part
from pet.tables.encoding import Encoded
from registry.refs import Ref
from service.executor import BoundedExecutor
from service.http.bodies import Bodies
from service.http.json_bodies import parse_object
from service.http.table_bodies import JSON, body_type, open_table, query_options
from service.limits import budget_for, check_size
from service.models.cache import ModelCache
from service.models.entry import ServedModel
from service.settings import Settings

QUICK_BYTES = 2**14  # a hop to a thread costs more than answering such a body
LARGE_BYTES = 2**20
UNPACKED = 4  # a Parquet or Arrow body may unpack to this many times the largest body
_JSON_HEADER = JSON.encode()


@dataclass(slots=True)
class Call:
    """One request to one version."""

    settings: Settings
    served: ServedModel
    count: Callable[[ServedModel, Encoded], None]
    headers: dict[bytes, bytes]
    query_string: bytes
    body: bytes
    media_type: str
    charset: str | None
    quick: bool = False  # on the event loop, where a WorkLimitError means "use a thread"
    rows: int = 0
    remarks: Sequence[str] = ()  # on how a table was read, once it has been

    def json(self, size: int | None = None) -> dict[str, Any]:
        return parse_object(self.body[:size], self.settings)

    def query(self, kind: str, given: dict[str, Any]) -> Query:
        if self.query_string:
            in_query = query_options(self.query_string, self.media_type != JSON)[0]
            if twice := given.keys() & in_query.keys():
                raise PetError(f"the option {quoted(min(twice))} is given twice")
            given = given | in_query
        if kind == "score" and not given:
            return self.served.plain
        return Query(self.served.model, parse_options(kind, given))

    def probabilities_only(self, given: dict[str, Any]) -> Query:
        query = self.query("score", given)
        if query.options.evidence or query.options.reasons or query.options.id:
            raise PetError("this route takes the options 'priors' and 'strict' only; use /score")
        return query

    def answer(self, query: Query, rows: Any, n_rows: int) -> Results:
        check_size(self.settings, query, n_rows, self.quick)
        read = query.read(rows)
        results = query.answer_read(read, budget_for(self.settings, query, self.quick))
        self._counted(read.encoded)
        return results

    def _counted(self, encoded: Encoded) -> None:
        self.rows += encoded.matrix.shape[1]
        self.count(self.served, encoded)

    def answer_table(self, query: Query) -> Iterator[Results]:
        reading = query_options(self.query_string, is_table=True)[1]
        reading.setdefault("encoding", self.charset)
        reading["missing"] = [*self.served.missing, *reading.get("missing", ())]
        most_bytes = UNPACKED * self.settings.max_body_bytes
        table = open_table(self.body, self.media_type, reading, most_bytes)
        job = FileJob(query, budget=budget_for(self.settings, query, quick=False))

        def parts() -> Iterator[Part]:
            for part in job.parts(table):
                check_size(self.settings, query, job.tally.rows, False)
                yield part
                if part.read:
                    self._counted(part.read.encoded)
            self.remarks = job.tally.remarks

        return job.results(parts())


Adapter = Callable[[Call], Response]


class Scorer:
    def __init__(self, live: ModelCache) -> None:
        self.live, self.settings = live, live.settings
        self.bodies = Bodies(self.settings)
        self.usual = BoundedExecutor(2, self.settings.max_queue)
        self.large = BoundedExecutor(1, self.settings.max_large_queue)

    async def handle(
        self, request: Request, ref: Ref, adapter: Adapter, typed: bool = True
    ) -> Response:
        """Unless `typed`, the Content-Type is not looked at."""
        scope = request.scope
        headers = scope["pet.headers"]
        given = headers.get(b"content-type", b"")
        media = body_type(given) if typed and given != _JSON_HEADER else (JSON, None)
        if int(headers.get(b"content-length", 0)) > LARGE_BYTES:
            self.large.refuse_if_full()
        served = (await self.live.get(ref)).served
        scope["pet.log"].update(served.head)
        body = await self.bodies.read(headers, request.receive)
        try:
            count, query_string = self.live.metrics.count_rows, scope["query_string"]
            call = Call(self.settings, served, count, headers, query_string, body, *media)
            response = await self._run(adapter, call)
        finally:
            self.bodies.release(body)
        scope["pet.log"]["rows"] = call.rows
        response.raw_headers += served.headers
        return response

    async def _run(self, adapter: Adapter, call: Call) -> Response:
        if len(call.body) <= QUICK_BYTES and call.media_type == JSON:
            call.quick = True
            try:
                return adapter(call)
            except WorkLimitError:
                call.quick = False
        lane = self.large if len(call.body) > LARGE_BYTES else self.usual
        return await lane.run(lambda: adapter(call))
