"""A training table's batches, which can be gone through again and again: from scratch space here,
or from their files on a cluster's workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Protocol

from pet.errors import PetError, listed
from pet.learners.factory import Cluster, Workers
from pet.learners.large.table import BLOCK_ROWS, LARGE_ROWS
from pet.sources.batch import Batch
from pet.sources.source import FrameSource, Source
from pet.spill import Spill

Reader = Callable[[Source], Iterator[Batch]]
Step = Callable[[Any], Any]


class Batches(Protocol):
    """Batches of rows, or what has been made of them. Functions must survive pickling."""

    @property
    def n_rows(self) -> int: ...

    def each(self, function: Step, workers: Workers, /) -> Iterator[Any]:
        """`function` of each batch, in order."""

    def mapped(self, function: Step, workers: Workers, /) -> "Batches":
        """`function` of each batch, in the batches' place. One that gives None is dropped."""


def _blocks(read: Reader, source: Source) -> Iterator[Batch]:
    """The source's batches, with any large one cut into blocks."""
    for batch in read(source):
        if batch.frame.height <= LARGE_ROWS:
            yield batch
            continue
        for start in range(0, batch.frame.height, BLOCK_ROWS):
            yield batch.take(slice(start, start + BLOCK_ROWS))


class _Spilled:
    def __init__(self) -> None:
        self.n_rows = 0
        self.spill = Spill()
        self.keys: list[int] = []

    def each(self, function: Step, workers: Workers) -> Iterator[Any]:
        return workers.watched(lambda key: function(self.spill.get(key)), self.keys)

    def mapped(self, function: Step, workers: Workers) -> "_Spilled":
        def keep(key: int) -> bool:
            if (value := function(self.spill.get(key))) is not None:
                self.spill.put(key, value, value.nbytes)
            return value is not None

        self.keys = list(compress(self.keys, list(workers.watched(keep, self.keys))))
        return self


def _count(read: Reader, part: Source) -> tuple[Source, int, set[str]]:
    """The part, with what reading it showed; its number of rows; and its columns."""
    n_rows = 0
    for batch in read(part):
        n_rows += batch.frame.height
    return part, n_rows, set(batch.frame.columns)


def _apply(job: tuple[Reader, tuple[Step, ...]], task: tuple[Source, int]) -> list[Any]:
    read, steps = job
    part, start = task
    results = []
    for batch in _blocks(read, part):
        files = [(start + first, name) for first, name in batch.files]
        value: Any = replace(batch, start=start + batch.start, files=files)
        for step in steps[:-1]:
            value = value and step(value)
        if value is not None:
            results.append(steps[-1](value))
    return results


@dataclass(frozen=True)
class _OnCluster:
    """No worker keeps anything, so one that dies costs only the task that it was on."""

    cluster: Cluster
    read: Reader
    parts: list[tuple[Source, int]]  # each with the place of its first row
    n_rows: int
    steps: tuple[Step, ...] = ()

    def each(self, function: Step, workers: Workers) -> Iterator[Any]:
        job = self.read, (*self.steps, function)
        for done, results in enumerate(self.cluster.map(_apply, job, self.parts), 1):
            yield from results
            workers.progress(done, len(self.parts))

    def mapped(self, function: Step, workers: Workers) -> "_OnCluster":
        return replace(self, steps=(*self.steps, function))


def _on_cluster(source: Source, parts: list[Source], read: Reader, cluster: Cluster) -> _OnCluster:
    starts = [0]
    first = None
    for part, n_rows, columns in cluster.map(_count, read, parts):
        source.learn_from(part)
        source.remarks += part.remarks
        starts.append(starts[-1] + n_rows)
        first = first or columns
        if odd := columns ^ first:
            raise PetError(f"the files differ in the columns {listed(sorted(odd))}")
    return _OnCluster(cluster, read, list(zip(parts, starts, strict=False)), starts[-1])


def scan(
    source: Source, read: Reader, workers: Workers, check: Callable[[int, int], None] | None
) -> Batches:
    """Read a source once. `check` is told the rows and columns so far, and may refuse them."""
    if workers.cluster and len(parts := source.parts()) > 1:
        return _on_cluster(source, parts, read, workers.cluster)
    kept = _Spilled()
    for key, batch in enumerate(_blocks(read, source)):
        kept.n_rows += batch.frame.height
        if check:
            check(kept.n_rows, batch.frame.width)
        # The slices of a frame that is in memory anyway cost nothing.
        size = 0 if isinstance(source, FrameSource) else batch.frame.estimated_size()
        kept.spill.put(key, batch, size)
        kept.keys.append(key)
        workers.progress(kept.n_rows, None)
    return kept
