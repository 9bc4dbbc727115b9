"""Scoring a request's rows within its limits, in steps between which it can be stopped."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pet.scoring.batches import Answered, FileJob, Part
from pet.scoring.options import LeavesOptions
from pet.scoring.query import EncodedRows, Query
from pet.scoring.results import Results
from pet.sources.batch import Batch
from pet.sources.grid import Choose
from pet.sources.reading import TableFile
from pet.tables.parsing import Kinds
from pet.trees.predict.averaging import shared_rows
from service.codecs.json_reader import JsonRows
from service.http.table_sizes import least_shape
from service.limits import Attempt

GivenRows = list[dict[str, Any]] | pl.DataFrame | JsonRows
STEP_WALKS = 400_000  # rows times trees, between two looks at whether the caller is still there


@dataclass(slots=True)
class Scored:
    """A request's rows and results. Tables and explanations may come in several batches."""

    n_rows: int
    rows: list[EncodedRows]
    results: list[Results]
    answered: list[Answered]  # with the rows that a ranking left out
    remarks: Sequence[str] = ()  # on how a table was read


def _explains(query: Query) -> bool:
    options = query.options
    return bool(options.evidence or options.reasons or isinstance(options, LeavesOptions))


def _steps(query: Query, n_rows: int) -> list[range]:
    size = max(256, STEP_WALKS // query.model.n_trees)
    return [range(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def score_rows(attempt: Attempt, query: Query, rows: GivenRows) -> Scored:
    attempt.admit(query, n_rows := len(rows))
    read = query.read(rows)
    budget = attempt.budget(query)
    if not _explains(query) or query.needs_all_rows or len(steps := _steps(query, n_rows)) < 2:
        results = query.answer_read(read, budget)
        return Scored(n_rows, [read], [results], [Answered(read, results)])
    read.encoded.raise_first_fault()
    answered = []
    rows = rows.records if isinstance(rows, JsonRows) else rows
    for step in steps:
        some = query.read(rows[step.start : step.stop], is_parsed=True)
        results = query.answer_read(some, budget)
        results.positions = np.array(step)
        answered.append(Answered(some, results))
    return Scored(n_rows, [read], [each.results for each in answered], answered)


class _AdmittedTable(TableFile):
    """A table whose size, with its unused columns, is checked after each batch."""

    def __init__(self, table: TableFile, body: bytes, attempt: Attempt, query: Query) -> None:
        super().__init__(io.BytesIO(body), table.options, table.format, table.most_bytes)
        self.attempt = attempt
        self.query = query
        self.n_columns = 0

    def batches(self, expected: Collection[str], choose: Choose) -> Iterator[Batch]:
        def count_and_choose(names: list[str]) -> list[str]:
            self.n_columns = max(self.n_columns, len(names))
            return choose(names)

        for batch in super().batches(expected, count_and_choose):
            self.attempt.admit(self.query, batch.start + batch.frame.height, self.n_columns)
            yield batch


def _in_steps(query: Query, parts: list[Part]) -> Iterator[Part]:
    """Only explanations, and rows that take several branches, are slow enough to count."""
    for part in parts:
        slow = np.arange(part.frame.height)
        if part.read and not _explains(query):
            slow = np.flatnonzero(shared_rows(query.model.compiled, part.read.encoded.matrix))
        if cuts := [slow[step.start] for step in _steps(query, len(slow))[1:]]:
            yield from map(part.take, np.split(np.arange(part.frame.height), cuts))
        else:
            yield part


def score_table(
    attempt: Attempt, query: Query, table: TableFile, body: bytes, logged: Kinds
) -> Scored:
    """The whole table is read first, so that nothing is scored for a request that is refused.

    `logged` are the further columns that the decision log keeps.
    """
    attempt.admit(query, *least_shape(table, body), n_bytes=len(body))
    job = FileJob(query, budget=attempt.budget(query))
    answered: list[Answered] = []
    if attempt.settings.decision_log:
        job.witness = answered.append
        job.optional = logged
    parts = list(job.parts(_AdmittedTable(table, body, attempt, query)))
    steps = _in_steps(query, parts)
    results = list(job.results(list(steps) if query.capacity else steps))  # a list is not spooled
    rows = [part.read for part in parts if part.read]
    return Scored(job.tally.rows, rows, results, answered, job.tally.remarks)
