"""The one road of a scoring request, over any transport: choose a version, score, record."""

import asyncio
import types
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Generic, NamedTuple

from pet.scoring.query import Query
from registry.refs import Ref
from service.callers import Caller
from service.codecs.table_bodies import TableBody
from service.keys import Right
from service.lanes import Lane, Reply
from service.limits import MuchTextError, RequestBudget
from service.models.cache import ModelCache
from service.models.entry import CacheEntry, ServedModel
from service.recording import Recording
from service.scoring import (
    QUICK_WORK,
    SMALL_WORK,
    USUAL_WORK,
    WALKS_A_CHARACTER,
    GivenRows,
    Scored,
    read_rows,
    read_table,
    work_of,
)

SMALL_BYTES = 2**14
USUAL_BYTES = 2**20
TURN = object()  # yielded between two steps of a request, where others may take theirs
Steps = Generator[object, None, Reply]


@dataclass(slots=True)
class Question(Generic[Reply]):
    """What a protocol makes of a request: the query, the rows, and how to write the reply."""

    query: Query
    rows: GivenRows | TableBody
    encode: Callable[[Scored], Reply]


class _Deferred(NamedTuple):
    """A request that has been read, and is too much work for the place where that was done."""

    work: float
    steps: Steps[Any]


def _at_once(steps: Steps[Reply]) -> Reply:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value


@types.coroutine
def _in_turns(steps: Steps[Reply]) -> Steps[Reply]:
    """Only a request without a task takes turns: see `service.http.eager`."""
    return _at_once(steps) if asyncio.current_task() else (yield from steps)


@types.coroutine
def end_turn() -> Steps[None]:
    if not asyncio.current_task():
        yield TURN


class Dispatcher:
    """Answers scoring requests, each on the event loop or in the smallest lane that it fits.

    So no request waits behind much larger ones. Its bytes tell where it is read, and the rows
    that were read tell whether it is scored there too.
    """

    def __init__(self, cache: ModelCache) -> None:
        self.cache = cache
        self.settings = settings = cache.settings
        self.small = Lane(2, settings.max_queue, SMALL_BYTES, SMALL_WORK)
        self.usual = Lane(2, settings.max_queue, USUAL_BYTES, USUAL_WORK)
        self.large = Lane(1, settings.max_large_queue)
        folder = settings.decision_log
        is_required = settings.decision_log_required
        self.recording = Recording(folder, is_required, cache.metrics) if folder else None

    def lane_for(self, n_bytes: int = 0, work: float = 0) -> Lane:
        lanes = self.small, self.usual, self.large
        return next(lane for lane in lanes if n_bytes <= lane.max_bytes and work <= lane.max_work)

    async def find(
        self, caller: Caller, ref: Ref, rights: Collection[Right], is_callers: bool = True
    ) -> CacheEntry:
        """The version that `ref` names, for a caller with one of these rights. If it is loading,
        the caller waits. Unless `is_callers`, the service's own settings chose it."""
        caller.permit.check(ref if is_callers else Ref(ref.name, is_bare=True), rights)
        caller.wanted = ref.name
        entry = await self.cache.get(ref)
        caller.logged.update(entry.served.head)
        return entry

    async def choose(
        self, caller: Caller, ref: Ref, right: Right = "score", is_callers: bool = True
    ) -> ServedModel:
        """The version that scores a caller's rows, which may be a canary."""
        named = await self.find(caller, ref, (right,), is_callers)
        entry = self.cache.route(named, ref, caller.routing_key)
        if entry is not named:
            caller.logged.update(entry.served.head)
        return entry.served

    async def answer(
        self,
        caller: Caller,
        served: ServedModel,
        decode: Callable[[], Question[Reply]],
        n_bytes: int,
        is_table: bool = False,
    ) -> Reply:
        """The reply to the question that `decode` makes of a request of `n_bytes`."""
        if n_bytes <= SMALL_BYTES and not is_table:
            reply = await _in_turns(self._steps(caller, served, decode, QUICK_WORK))
        else:
            lane = self.lane_for(n_bytes)
            reply = await self._run(
                caller, lane, self._steps(caller, served, decode, lane.max_work)
            )
        if isinstance(reply, _Deferred):
            reply = await self._run(caller, self.lane_for(work=reply.work), reply.steps)
        return reply

    @staticmethod
    async def _run(caller: Caller, lane: Lane, steps: Steps[Any]) -> Any:
        """Take the steps in a lane, for as long as the caller waits."""
        work = asyncio.create_task(lane.run(partial(_at_once, steps)))
        leaving = asyncio.ensure_future(caller.leaving())
        try:
            try:
                await asyncio.wait((work, leaving), return_when=asyncio.FIRST_COMPLETED)
            finally:
                caller.has_left = work.cancel()
                leaving.cancel()
            caller.check()
            return work.result()
        finally:
            del work  # or its error and this frame would keep each other, and the rows, alive

    def _steps(
        self,
        caller: Caller,
        served: ServedModel,
        decode: Callable[[], Question[Reply]],
        max_work: float,
    ) -> Steps[Reply | _Deferred]:
        yield TURN
        question = decode()
        yield TURN
        query = question.query
        caller.permit.check_options(query.options)
        budget = RequestBudget(self.settings, query, caller.check)
        if isinstance(question.rows, TableBody):
            budget.lane_bytes = max_work / WALKS_A_CHARACTER
            try:
                scored = read_table(question.rows, budget, served.role_columns)
            except MuchTextError:
                return _Deferred(inf, self._steps(caller, served, decode, inf))
        else:
            scored = read_rows(question.rows, budget)

        def finish() -> Steps[Reply]:
            yield TURN
            scored.results = list(scored.pending)
            yield TURN
            if query.options.rejects:
                scored.results[0].rejects = scored.rejects
                caller.logged["rejects"] = len(scored.rejects)
                self.cache.metrics.count("rejects", served.version.name, n=len(scored.rejects))
            caller.check()
            origin = self.recording and self.recording.identify(caller, scored)
            reply = question.encode(scored)
            if self.recording and origin:  # last, so that a reply that fails leaves no record
                caller.check()
                self.recording.write(origin, served, query, scored)
            self.cache.metrics.count_scored(served.version, query, scored.rows, scored.results)
            caller.logged["rows"] = scored.n_rows
            yield TURN
            return reply

        work = work_of(scored, budget)
        return (yield from finish()) if work <= max_work else _Deferred(work, finish())
