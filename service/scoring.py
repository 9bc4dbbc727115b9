"""Reading a request's rows, sizing up their work, and scoring them in steps that can be stopped.

Work is counted in walks: one row's way down one tree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pet.scoring.batches import Answered, FileJob, Part
from pet.scoring.query import EncodedRows, Query
from pet.scoring.rejects import Reject
from pet.scoring.results import Results
from pet.tables.parsing import Kinds
from pet.trees.predict.averaging import shared_rows
from service.codecs.json_reader import JsonRows
from service.codecs.table_bodies import TableBody
from service.limits import RequestBudget

GivenRows = list[dict[str, Any]] | pl.DataFrame | JsonRows
QUICK_WORK = 20_000  # about a millisecond
SMALL_WORK = 250_000
USUAL_WORK = 10_000_000
STEP_WALKS = 400_000  # between two looks at whether the caller is still there
SLOW_WALK = 40  # one that is explained, or takes several branches, counts as this many
WALKS_A_VALUE = 6  # of the reply
NODES_A_WALK = 8
WALKS_A_CHARACTER = 2  # of a text, each time that its words are read


@dataclass(slots=True)
class Scored:
    """A request's rows and results. Tables and explanations may come in several batches."""

    n_rows: int
    rows: list[EncodedRows]
    pending: Iterable[Results]  # going through these does the scoring
    answered: list[Answered]  # with the rows that a ranking left out
    remarks: Sequence[str] = ()  # on how a table was read
    rejects: Sequence[Reject] = ()
    results: Sequence[Results] = ()


def _branching(query: Query, read: EncodedRows) -> np.ndarray:
    """The rows with an unknown value that sends them down several branches."""
    return np.flatnonzero(shared_rows(query.model.compiled, read.encoded.matrix))


def work_of(scored: Scored, budget: RequestBudget) -> int:
    """About how many walks it will take to score the rows and write the reply."""
    query = budget.query
    weight = SLOW_WALK * budget.leaf_cost if budget.explains else 1
    work = weight * scored.n_rows * query.n_trees
    for read in scored.rows:
        if budget.explains:  # it reads the texts again, for the step and for their main words
            texts = (text for own in read.encoded.texts.values() for text in own if text)
            work += 4 * WALKS_A_CHARACTER * sum(map(len, texts))
        if read.encoded.may_have_gaps:
            n_branching = weight * len(_branching(query, read))
            n_nodes = query.model.forest.n_nodes
            # They may reach every node, but seldom do, so that alone makes no request large.
            at_worst = min(n_branching * n_nodes // NODES_A_WALK, 2 * SMALL_WORK)
            work += max(at_worst, n_branching * SLOW_WALK * query.n_trees)
    if query.capacity or (query.ranking and query.ranking.cost is not None):
        work += QUICK_WORK  # a search's time does not follow from the number of rows
    return work + WALKS_A_VALUE * budget.n_values


def _step_rows(query: Query) -> int:
    return max(256, STEP_WALKS // query.n_trees)


def read_rows(rows: GivenRows, budget: RequestBudget) -> Scored:
    query = budget.query
    budget.admit(len(rows))
    good, read, positions, rejects = query.sift(rows)
    n_rows = len(good)
    answered = []

    def answers() -> Iterator[Results]:
        size = _step_rows(query) if budget.explains and not query.needs_all_rows else n_rows
        if n_rows <= size:
            results = query.answer_read(read, budget)
            results.positions = positions
            answered.append(Answered(read, results))
            yield results
            return
        records = good.records if isinstance(good, JsonRows) else good
        places = np.arange(n_rows) if positions is None else positions
        for start in range(0, n_rows, size):
            some = query.read(records[start : start + size], is_parsed=True)
            results = query.answer_read(some, budget)
            results.positions = places[start : start + size]
            answered.append(Answered(some, results))
            yield results

    return Scored(n_rows, [read], answers(), answered, rejects=rejects)


def _in_steps(budget: RequestBudget, parts: list[Part]) -> Iterator[Part]:
    """Only explanations, and rows that take several branches, are slow enough to count."""
    query = budget.query
    size = _step_rows(query)
    for part in parts:
        places = np.arange(part.frame.height)
        slow = _branching(query, part.read) if part.read and not budget.explains else places
        if len(slow) > size:
            yield from map(part.take, np.split(places, slow[size::size]))
        else:
            yield part


def read_table(table: TableBody, budget: RequestBudget, logged: Kinds) -> Scored:
    """The whole table is read first, so that nothing is scored for a request that is refused.

    `logged` are the further columns that the decision log keeps.
    """
    query = budget.query
    table.admit = budget.admit
    table.admit_text = budget.admit_text if query.model.schema.text_places else None
    budget.admit(*table.least_shape())
    job = FileJob(query, budget=budget)
    answered: list[Answered] = []
    if budget.settings.decision_log:
        job.on_scored = answered.append
        job.optional = logged
    parts = list(job.parts(table))
    steps = _in_steps(budget, parts)
    pending = job.results(list(steps) if query.capacity else steps)  # a list is not spooled
    rows = [part.read for part in parts if part.read]
    n_rows = job.tally.rows - job.tally.rejected
    return Scored(n_rows, rows, pending, answered, job.tally.remarks, job.rejects)
