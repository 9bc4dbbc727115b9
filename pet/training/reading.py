"""Reading a table to learn from: once through, and then whole or as a sample."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from pet.errors import Caution, LimitError, PetError
from pet.learners.factory import ONE_THREAD, Workers
from pet.learners.fitting import refuse_text
from pet.learners.large.table import LARGE_ROWS
from pet.sources.batch import Batch, gathered, joined
from pet.sources.labelled import LabelledTable
from pet.sources.read_options import ReadOptions
from pet.sources.source import Source, open_source
from pet.tables.frames import as_text
from pet.tables.schema import ColumnNames
from pet.tables.training_set import MAX_CLASSES, TrainingSet
from pet.training.batches import scan
from pet.training.remarks import leak_remarks
from pet.training.table import Layout, Roles, labelled_table

MAX_CELLS = 500_000_000  # of a table that is held in memory
SAMPLE_ROWS = 100_000  # that a large table's columns are judged on
RUN = 500  # neighbours that are sampled together, so that a counter still counts


def _cells(roles: Roles, source: Source) -> Iterator[Batch]:
    """The batches of the columns that have a use."""

    def choose(names: list[str]) -> list[str]:
        source.names = names
        layout = Layout(roles, names)
        return list(dict.fromkeys([*layout.read, *layout.beside.values()]))

    for batch in source.batches([roles.target, *roles.kinds], choose):
        batch.raise_first_fault()
        yield batch


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise LimitError(
            f"this job needs its table in memory, where the limit is {MAX_CELLS:,} cells: "
            f"{MAX_CELLS // n_columns:,} rows of these columns. Give fewer rows, or use the method "
            "'auto' on a table in which every outcome is known and no weight is a count"
        )


def _in_sample(share: float, places: np.ndarray, labels: pl.Series) -> np.ndarray:
    """Evenly spaced runs of rows, and the first row of each class."""
    run = places // RUN
    is_chosen = np.floor((run + 1) * share) > np.floor(run * share)
    is_chosen[as_text(labels).arg_unique()[: MAX_CLASSES + 1]] = True
    return np.flatnonzero(is_chosen)


def _sample(share: float, target: str, batch: Batch) -> Batch:
    return batch.take(_in_sample(share, batch.row_places, batch.frame[target]))


def _same(batch: Batch) -> Batch:
    return batch


class TrainingSource:
    """A file, a table in memory or any other source, read through once.

    Unless it `may_stream`, one that is too large for memory is refused as soon as that shows.
    """

    def __init__(
        self,
        data: Any,
        roles: Roles,
        options: ReadOptions,
        workers: Workers = ONE_THREAD,
        may_stream: bool = False,
    ) -> None:
        if not roles.target:
            raise PetError("name the column to predict with --target")
        if not roles.reads_text:
            dropped = ColumnNames(roles.drop)
            texts = [name for name, kind in roles.kinds.items() if kind == "text"]
            refuse_text([name for name in texts if dropped.find(name) is None])
        self.roles = roles
        self.workers = workers
        self.source = open_source(data, options, sparse=True, target=roles.target)
        check = None if may_stream else _check_size
        self.batches = scan(self.source, partial(_cells, roles), workers, check)
        if not self.batches.n_rows:
            raise PetError("the table has a header but no rows")
        self.layout = Layout(roles, self.source.names)
        self.is_large = may_stream and self.batches.n_rows > LARGE_ROWS

    def whole(self) -> LabelledTable:
        """All the rows. Their cells decide the kinds, the categories and the conventions."""
        _check_size(self.batches.n_rows, len(self.layout.read))
        cells = joined(list(self.batches.each(_same, self.workers)))
        del self.batches  # to free their memory
        return labelled_table(self.source, replace(cells), self.roles, self.layout)

    def sample(self) -> tuple[LabelledTable, Batch]:
        """Some of the rows, read as `whole` would, and their cells as they are in the source."""
        share = SAMPLE_ROWS / self.batches.n_rows
        sample = partial(_sample, share, self.layout.target)
        cells = sample(gathered(list(self.batches.each(sample, self.workers))))
        return labelled_table(self.source, replace(cells), self.roles, self.layout, share), cells


def say_remarks(remarks: list[str], data: TrainingSet, say: Callable[[str], None]) -> None:
    """Say each remark on a table, and each leak in it."""
    for remark in (*remarks, *map(Caution, leak_remarks(data))):
        say(remark)


def checked_training_set(table: LabelledTable, say: Callable[[str], None]) -> TrainingSet:
    """The labelled rows as numbers. Each remark on them, and each leak, is said."""
    table = table.labelled()
    learned = table.for_training()
    say_remarks(table.remarks, learned, say)
    return learned


def read_for_training(data: Any, roles: Roles, options: ReadOptions) -> LabelledTable:
    """A whole table to learn from."""
    return TrainingSource(data, roles, options).whole()
