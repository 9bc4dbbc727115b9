"""Work on a Dask cluster. Every task can be run again from its inputs, which the scheduler
keeps, so a worker that dies costs only time."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from pet.decision_log.blocks import INDEX, Block, Recorder
from pet.decision_log.writing import PendingRecords
from pet.errors import PetError
from pet.learners.factory import TreeFactory, TreeTask, in_order
from pet.scoring.batches import Answered, FileJob, JobCounts, Part
from pet.scoring.query import Query
from pet.scoring.results import decision_id_column
from pet.sources.read_options import ReadOptions
from pet.tables.schema import Kind
from pet.trees.forest import Forest

TREES_A_TASK = 4
WAIT_SECONDS = 20

FileTask = tuple[Any, ReadOptions, str | None, bool, str | None, dict[str, Kind]]
FileAnswer = tuple[list[Any], list[pl.DataFrame], JobCounts, list[Block]]


def _same(value: Any) -> Any:
    return value


def _grow(factory: TreeFactory, tasks: Sequence[TreeTask]) -> list[Forest]:
    return [factory.grow(task) for task in tasks]


def _answer_file(query: Query, task: FileTask) -> FileAnswer:
    """One file's tables of results, or rows to weigh with the rest, and the records of the rows
    that it is done with. Indexes count from its top."""
    path, options, name, keep_going, logged_as, optional = task
    rejects: list[pl.DataFrame] = []
    blocks: list[Block] = []
    job = FileJob(query, rejects.append if keep_going else None)
    job.optional = optional

    def on_scored(answered: Answered) -> None:
        answered.results.logged_as = logged_as
        blocks.append(Recorder(query, optional).block(*answered))

    if logged_as:
        job.on_scored = on_scored
    parts = job.parts_of_file(path, options, name)
    if query.needs_all_rows:
        return [job.shortlist(parts)], rejects, job.tally, blocks
    return [results.to_frame() for results in job.results(parts)], rejects, job.tally, blocks


class DaskCluster:
    """A connection to Dask that grows trees and answers queries on files."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._sent: tuple[Any, Any] = None, None

    def map(self, function: Callable[..., Any], common: Any, tasks: Iterable[Any]) -> Iterator[Any]:
        """`function(common, task)` for each task, in order."""
        if self._sent[0] is not common:
            with warnings.catch_warnings():  # the scheduler is meant to keep it, for any worker
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent = common, self.client.submit(_same, common, key=f"pet-{uuid.uuid4()}")
        ahead = 2 * max(1, sum(self.client.nthreads().values()))
        submit = partial(self.client.submit, function, self._sent[1], pure=False)
        yield from in_order(submit, tasks, ahead)

    def grow(self, factory: TreeFactory, tasks: Sequence[TreeTask]) -> Iterator[Forest]:
        batches = (tasks[at : at + TREES_A_TASK] for at in range(0, len(tasks), TREES_A_TASK))
        for trees in self.map(_grow, factory, batches):
            yield from trees

    def answers(
        self,
        job: FileJob,
        files: Iterable[tuple[Any, str | None]],
        options: ReadOptions,
        records: PendingRecords | None = None,
    ) -> Iterator[Any]:
        """What `_answer_file` gives, file after file, with indexes that run through them all."""
        logged_as = records.origin.name if records else None
        keep_going = job.reject is not None
        optional = records.recorder.optional if records else {}
        shared = keep_going, logged_as, optional
        tasks = (
            (data.resolve() if isinstance(data, Path) else data, options, name, *shared)
            for data, name in files
        )
        for found, rejects, tally, blocks in self.map(_answer_file, job.query, tasks):
            first = job.tally.rows
            job.tally.add(tally)
            if records:
                for block in blocks:
                    numbers = block.numbers.copy()  # what Dask hands over may be read-only
                    numbers[INDEX] += first
                    records.add(block._replace(numbers=numbers))
            for frame in rejects if job.reject else ():
                job.reject(frame.with_columns(pl.col("index") + first))  # type: ignore[misc]
            for each in found:
                if isinstance(each, Part):
                    yield replace(each, positions=each.positions + first)
                else:
                    index = each["index"] + first
                    ids = [decision_id_column(logged_as, index)] if logged_as else []
                    yield each.with_columns(index, *ids)


@contextmanager
def connect(address: str) -> Iterator[DaskCluster]:
    """Connect to the Dask scheduler at `address`, and wait for it to have a worker."""
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise PetError("a scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PetError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
            yield DaskCluster(client)
        except TimeoutError:
            raise PetError(f"the Dask scheduler at {address} has no workers") from None
        except KilledWorker:
            raise PetError("one task ended several workers in turn; they may lack memory") from None
        except (CancelledError, ClosedClientError, CommClosedError):
            raise PetError(f"the connection to the Dask scheduler at {address} was lost") from None
