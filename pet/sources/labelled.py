"""A table's rows with their labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from pet.errors import Caution, PetError, RowError, counted
from pet.sources.batch import Batch, stacked_column
from pet.sources.blocks import Blocks
from pet.tables.rows import match_column
from pet.tables.schema import Schema
from pet.tables.training_set import TrainingSet, training_set

MAX_DOUBTS = 50


@dataclass
class LabelledTable:
    """The rows of a file with their labels, which are null where the outcome is missing."""

    features: pl.DataFrame
    labels: pl.Series
    extras: dict[str, pl.Series]
    batch: Batch
    kept: np.ndarray  # their places in the file
    remarks: list[str]
    written: Schema | None = None  # the conventions that its cells were read under
    beside: pl.DataFrame = field(default_factory=pl.DataFrame)  # see `Roles.beside`

    def column(self, name: str) -> pl.Series | None:
        """The column that was read under this name, if any was."""
        columns = [*self.extras.values(), *self.beside, *self.features]
        names = [column.name for column in columns]
        found = name if name in names else match_column(name, self.features.columns, ())
        return None if found is None else columns[names.index(found)]

    def columns(self, names: Iterable[str]) -> pl.DataFrame:
        """Those of the named columns that were read."""
        found = {name: self.column(name) for name in names}
        return pl.DataFrame({name: own for name, own in found.items() if own is not None})

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            extras={role: column[rows] for role, column in self.extras.items()},
            kept=self.kept[rows],
            beside=self.beside[rows] if self.beside.width else self.beside,
        )

    def labelled(self) -> "LabelledTable":
        """Just the rows that have a label."""
        if not self.labels.has_nulls():
            return self
        remark = unlabelled_remark(self.labels.null_count())
        rows = self.labels.is_not_null().arg_true().to_numpy()
        return replace(self.take(rows), remarks=[*self.remarks, remark])

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Faults in these rows are reported by their place in the file."""
        try:
            yield
        except RowError as error:
            in_file = RowError(int(self.kept[error.row]), error.column, error.problem)
            raise self.batch.located(in_file) from None

    def for_training(
        self, rows: np.ndarray | None = None, classes: tuple[str, ...] | None = None
    ) -> TrainingSet:
        def chosen(part: Any) -> Any:
            return part if part is None or rows is None else part[rows]

        weights, groups = (chosen(self.extras.get(role)) for role in ("weight", "group"))
        with self.locating():
            return training_set(
                chosen(self.features),
                chosen(self.labels),
                weights,
                groups,
                (),
                classes,
                self.written,
            )


@dataclass(kw_only=True)
class ScannedTable(LabelledTable):
    """A table of any length. Its whole rows are in `blocks`, and `features` has only the columns
    that are not a model's own."""

    blocks: Blocks
    names: list[str]  # of all the columns

    def column(self, name: str) -> pl.Series | None:
        found = name if name in self.names else match_column(name, self.names, ())
        if found is None:
            return None
        if found in self.features:
            return self.features[found]
        return stacked_column([block[found] for block in self.blocks])

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), blocks=self.blocks.take(rows))


def unlabelled_remark(n_rows: int) -> str:
    return Caution(f"Left out {counted(n_rows, 'unlabelled row')}.")


def raise_doubts(batch: Batch, faults: list[RowError]) -> None:
    """Raise the first fault of each column in one message, so that one more run can settle all."""
    firsts: dict[str, RowError] = {}
    for fault in sorted(faults, key=lambda fault: fault.row):
        firsts.setdefault(fault.column, batch.located(fault))
    if len(firsts) == 1:
        raise next(iter(firsts.values()))
    if firsts:
        lines = "".join(f"\n  {fault}" for fault in list(firsts.values())[:MAX_DOUBTS])
        raise PetError(f"{len(firsts):,} columns need a correction or an option:{lines}")


def usable_rows(
    batch: Batch, features: pl.DataFrame, labels: pl.Series
) -> tuple[np.ndarray, list[str]]:
    """The places of the rows, but for those with no label that are empty or cannot be read, such
    as a note under the table. A fault in any other row raises."""
    is_unlabelled = labels.is_null().to_numpy()
    raise_doubts(batch, [f for f in batch.faults if not (f.column and is_unlabelled[f.row])])
    is_junk = np.all([column.is_null().to_numpy() for column in features], axis=0) & is_unlabelled
    is_junk[[fault.row for fault in batch.faults]] = True
    return np.flatnonzero(~is_junk), junk_remarks(int(is_junk.sum()))


def junk_remarks(n_rows: int) -> list[str]:
    return [f"Left out {n_rows:,} empty or unreadable rows that have no label."] if n_rows else []
