"""Columns that are no features: row numbers, identifiers and free text. No name decides."""

import shlex
from collections.abc import Collection
from functools import cached_property

import numpy as np
import polars as pl

from pet.errors import Caution, listed
from pet.limits import MAX_CATEGORIES
from pet.tables.training_set import kind_of
from pet.training.column_score import ColumnScore, column_score, folds_of, intervals
from pet.training.texts import FEW_ROWS_EACH, FEW_VALUES, MANY_VALUES, personal_texts

_IN_ORDER = "it only follows the order of the rows"
_MIN_Z = 2
_MEMORISED = 0.05  # the skill of a number's exact value that suggests a customer's


def _codes(column: pl.Series) -> np.ndarray:
    """A number for each value. 0 is for gaps."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _follows_time(column: pl.Series, times: pl.Series) -> bool:
    """Whether its value seldom changes from one moment to the next, as the month's does."""
    shuffled = np.random.default_rng(0).permutation(len(column))
    by_chance = column[shuffled]
    in_time = by_chance[times[shuffled].arg_sort()]
    return len(in_time.rle()) <= max(column.n_unique(), len(by_chance.rle()) / 10)


def _is_counter(steps: np.ndarray) -> bool:
    """Whether nearly all steps go forward, and more evenly than those of sorted measurements."""
    forward = steps[steps > 0]
    if len(forward) < 0.98 * len(steps):
        return False
    return bool(np.median(forward) <= 3 * forward.min() or forward.std() < 0.7 * forward.mean())


class Screen:
    """Judges the columns of one table. The evidence is its labelled rows, each taken once, since
    a copy of a row would let any identifier predict."""

    def __init__(
        self,
        frame: pl.DataFrame,
        labels: pl.Series,
        extras: dict[str, pl.Series],
        in_any_script: bool,
        share: float,
    ):
        self.frame = frame
        self.labels = labels
        self.extras = extras
        self.in_any_script = in_any_script  # whether notes without spaces are told too
        self.share = share  # of the table's rows that these are
        self.remarks: list[str] = []
        self.repeating: list[str] = []

    @cached_property
    def rows(self) -> pl.Series:
        is_first = (self.frame.hash_rows() ^ self.labels.hash()).is_first_distinct()
        return (is_first & self.labels.is_not_null()).arg_true()

    @cached_property
    def classes(self) -> np.ndarray:
        return _codes(self.labels[self.rows]) - 1

    def _score(self, cells: np.ndarray) -> ColumnScore:
        groups = self.extras.get("group")
        units = np.arange(len(cells)) if groups is None else _codes(groups[self.rows])
        return column_score(cells, self.classes, folds_of(units), np.ones(len(cells)))

    def _predicts(self, texts: pl.Series) -> bool:
        return self._score(_codes(texts[self.rows])).z >= _MIN_Z

    def _has_few_rows_each(self, column: pl.Series) -> bool:
        """Whether it could name customers. A weighted row may stand for any number of rows, and
        a table's only column was meant as a feature."""
        is_wide = column.n_unique() > max(MANY_VALUES, column.count() / self.share / FEW_ROWS_EACH)
        return is_wide and "weight" not in self.extras and self.frame.width > 1

    def _texts(self, column: pl.Series) -> pl.Series | str:
        personal = personal_texts(column.drop_nulls(), self.in_any_script)
        shared = column.replace(personal, None) if len(personal) else column
        if shared.n_unique() > MAX_CATEGORIES:
            return f"it has more than {MAX_CATEGORIES:,} categories"
        if len(personal):
            if not self._predicts(shared):
                return "it is an identifier or free text"
            remark = f"In {column.name!r}, read {len(personal):,} rare texts as missing."
            self.remarks.append(Caution(f"{remark} {_way_out(column)}"))
        elif self._has_few_rows_each(shared):
            self.repeating.append(column.name)
            if not self._predicts(shared):
                return "it is an identifier"
        return shared

    def _numbers(self, column: pl.Series) -> pl.Series | str:
        """A number that predicts nothing alone may do so with another, so only counters go."""
        if column.n_unique() <= FEW_VALUES or (column % 1 != 0).any():
            return column
        cells = column[self.rows]
        runs = cells.drop_nulls().rle().struct["value"].to_numpy()
        if len(runs) <= FEW_VALUES:
            return column
        steps = np.diff(runs) * np.sign(np.median(np.diff(runs)))
        is_counter = _is_counter(steps)
        if len(runs) == cells.count() and (steps > 0).all():
            is_by_label = np.count_nonzero(np.diff(self.classes)) == self.classes.max()
            return _IN_ORDER if is_counter or is_by_label else column
        if not self._has_few_rows_each(cells):
            return column
        by_size = self._score(intervals(cells.to_numpy(), self.classes))
        is_memorised = self._score(_codes(cells)).skill > max(by_size.skill, 0) + _MEMORISED
        if is_memorised or (is_counter and len(runs) < cells.count() / 2):
            self.repeating.append(column.name)
        if is_counter and by_size.z < _MIN_Z:
            return _IN_ORDER
        if by_size.z < _MIN_Z and cells.n_unique() == len(cells):
            if len(runs) >= 2 * MANY_VALUES and _is_counter(np.diff(np.sort(runs))):
                return "it is an identifier: it counts the rows, and predicts nothing"
            self.remarks.append(
                f"Kept {column.name!r}, which differs in every row and predicts nothing alone. "
                f"If it is an identifier, give --drop {shlex.quote(column.name)}."
            )
        return column

    def feature(self, column: pl.Series, is_partition: bool) -> pl.Series | str:
        """The column as it is learned from, or the reason why it is not."""
        if not column.count():
            return "it has no values"
        if is_partition and "time" in self.extras and _follows_time(column, self.extras["time"]):
            return "it is a partition that only follows the time"
        if column.dtype == pl.String:
            return self._texts(column)
        is_suspect = column.dtype == pl.Float64 and self.frame.width > 1
        return self._numbers(column) if is_suspect else column


def _way_out(column: pl.Series) -> str:
    return f"--{kind_of(column)} {shlex.quote(column.name)} would keep it."


def screen_columns(
    frame: pl.DataFrame,
    labels: pl.Series,
    extras: dict[str, pl.Series],
    given: Collection[str],
    partitions: Collection[str],
    in_any_script: bool,
    share: float = 1.0,
) -> tuple[list[pl.Series], list[str]]:
    """The columns to learn from, and remarks on the others. Those `given` a kind are kept."""
    plain = frame.select(pl.col(pl.String, pl.Float64, pl.Datetime))
    screen = Screen(plain, labels, extras, in_any_script, share)
    kept = []
    for column in frame:
        name = column.name
        if name in given:
            kept.append(column)
        elif name not in plain:
            remark = f"Left out {name!r}: its type, {column.dtype.base_type()}, is not supported."
            screen.remarks.append(Caution(remark))
        elif isinstance(found := screen.feature(column, name in partitions), str):
            screen.remarks.append(Caution(f"Left out {name!r}: {found}. {_way_out(column)}"))
        else:
            kept.append(found)
    if screen.repeating and "group" not in extras:
        remark = (
            f"Few rows share each value of {listed(screen.repeating)}. If those are one "
            "customer's rows, they flatter the metrics and the calibration: give "
            f"--group {shlex.quote(screen.repeating[0])}."
        )
        screen.remarks.append(Caution(remark))
    return kept, screen.remarks
