"""A caller's rows, as a frame or a list of objects, read column by column and matched by name."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError, listed
from pet.tables.dates import is_held, within_calendar
from pet.tables.fork_safety import polars_is_lost
from pet.tables.frames import is_records, matchable, to_frame, to_records, to_series
from pet.tables.pandas_cells import column_arrays, first_cells
from pet.tables.schema import ColumnNames

# Below this, Python's loops beat the fixed cost of array calls.
FEW_ROWS = 8

Cells = pl.Series | Sequence[Any]
NO_OBJECT = "a row must be an object of column names and values"
ABSENT = "the column is absent (send null for a missing value)"


class ColumnMatcher:
    """Finds the column that stands for each wanted name. One that is exactly another wanted name
    cannot."""

    def __init__(self, columns: Sequence[str], wanted: Collection[str]) -> None:
        self.columns = dict.fromkeys(columns)
        self.wanted = wanted

    @cached_property
    def _free(self) -> ColumnNames:
        return ColumnNames(column for column in self.columns if column not in self.wanted)

    def find(self, name: str) -> str | None:
        if name in self.columns:
            return name
        found = [self._free.known[place] for place in self._free.candidates(name)]
        if len(found) > 1:
            raise PetError(f"duplicate column names: {listed(found)} could each be {name!r}")
        return found[0] if found else None


def match_column(name: str, columns: Sequence[str], others: Collection[str]) -> str | None:
    """The column that stands for one name."""
    return ColumnMatcher(columns, others).find(name)


def optional_column(name: str, columns: Sequence[str], others: Collection[str]) -> str | None:
    """The same, but none if several could."""
    with suppress(PetError):
        return match_column(name, columns, others)
    return None


class CellFinder:
    """Finds a column's cell in an object, under any spelling and at any depth."""

    def __init__(self, wanted: Collection[str]) -> None:
        self.wanted = wanted
        self._key = cache(lambda keys, name: match_column(name, list(map(str, keys)), ()))

    def cell(self, record: Mapping[str, Any], name: str, is_inner: bool = False) -> Any:
        """Raises KeyError if it is absent. All that a null object would hold is missing."""
        if name in record:
            return record[name]
        keys = tuple(key for key in record if is_inner or key not in self.wanted)
        if (key := self._key(keys, name)) is not None:
            return record[key]
        for dot in re.finditer(r"\.", name):
            if (key := self._key(keys, name[: dot.start()])) is not None:
                if record[key] is None:
                    return None
                if isinstance(record[key], Mapping):
                    return self.cell(record[key], name[dot.end() :], is_inner=True)
        raise KeyError(name)


def _without_dates(cells: pl.Series) -> pl.Series:
    """Dates as text, which holds even those that Python cannot."""
    return cells.cast(pl.String) if cells.dtype in (pl.Date, pl.Datetime) else cells


def _within_calendar(cells: pl.Series) -> pl.Series:
    """The cells, unless one is a date that Python cannot hold, as a database's "infinity" is."""
    if cells.dtype in (pl.Date, pl.Datetime) and not is_held(cells).all():
        cells = within_calendar(cells)
        if cells.dtype != pl.String:
            row = int(is_held(cells).argmin())
            raise RowError(row, cells.name, "the date is outside the years 1 to 9999")
    return cells


class Rows:
    """A caller's rows, whose columns are found by name.

    `wanted` names every column that will be asked for.
    """

    def __init__(self, data: Any, wanted: Collection[str]) -> None:
        self.wanted = wanted
        self.records: Sequence[Mapping[str, Any]] = ()
        self.frame: pl.DataFrame | None = None
        self._data = data
        self._arrays = None
        if is_records(data):
            self.records = data
            self.count: int = len(data)
        elif polars_is_lost():
            self.records = to_records(data)
            self.count = len(self.records)
        elif (arrays := column_arrays(data)) and all(n in arrays for n in wanted if "." in n):
            self._arrays = arrays  # converted only if they are asked for
            self.count = len(data)
        else:
            self.frame = to_frame(data, wanted)
            self.count = self.frame.height

    @cached_property
    def _finder(self) -> CellFinder:
        return CellFinder(self.wanted)

    @cached_property
    def _columns(self) -> ColumnMatcher:
        if self.frame is not None:
            return ColumnMatcher(self.frame.columns, self.wanted)
        return ColumnMatcher(list(matchable(self._arrays or {}, self.wanted)), self.wanted)

    def _column(self, name: str) -> str:
        if self._arrays is not None and name in self._arrays:
            return name
        if (column := self._columns.find(name)) is None:
            found = listed(list(self._columns.columns), 30)
            raise PetError(f"column {name!r} is absent; found {found}")
        return column

    def array(self, name: str) -> Any:
        """A column as pandas holds it, or None if the rows are not a pandas frame."""
        return None if self._arrays is None else self._arrays[self._column(name)]

    def cells(self, name: str) -> Cells:
        if self.frame is not None:
            return _within_calendar(self.frame.get_column(self._column(name)))
        if self._arrays is not None:
            column = self._column(name)
            return _within_calendar(to_series(column, self._data[column]))
        try:
            return list(map(itemgetter(name), self.records))
        except (KeyError, TypeError):
            return self._respelled(name)

    def optional_cells(self, name: str) -> Cells | None:
        """A column that the caller need not send, in any row. No cell is refused."""
        if self.frame is not None:
            column = optional_column(name, tuple(self.frame.columns), self.wanted)
            return None if column is None else _without_dates(self.frame.get_column(column))
        cells = [None] * len(self.records)
        for row, record in enumerate(self.records):
            with suppress(KeyError, PetError, TypeError):
                cells[row] = self._finder.cell(record, name)
        return cells

    def _respelled(self, name: str) -> list[Any]:
        cells = []
        for row, record in enumerate(self.records):
            if not isinstance(record, Mapping):
                raise RowError(row, "", NO_OBJECT)
            try:
                cells.append(self._finder.cell(record, name))
            except KeyError:
                raise RowError(row, name, ABSENT) from None
        return cells

    def absences(self) -> Iterator[RowError]:
        """A fault for each row that is no object, and for each wanted column that a row lacks."""
        wanted = set(self.wanted)
        for row, record in enumerate(self.records):
            if not isinstance(record, Mapping):
                yield RowError(row, "", NO_OBJECT)
            elif not wanted <= record.keys():
                for name in self.wanted:
                    try:
                        self._finder.cell(record, name)
                    except KeyError:
                        yield RowError(row, name, ABSENT)
                    except PetError as error:
                        yield RowError(row, name, str(error))

    def take(self, rows: np.ndarray) -> Any:
        """Some of the rows, as a table or a list."""
        if self.frame is not None:
            return self.frame[rows]
        if self._arrays is not None:
            return self._data.iloc[rows]
        return [self.records[row] for row in rows.tolist()]

    def few(self) -> Sequence[Mapping[str, Any]]:
        """The rows as objects, if there are few enough to take one by one."""
        if self.count > FEW_ROWS:
            return ()
        if (arrays := self._arrays) is not None:
            names = [name for name in self.wanted if name in arrays]
            try:
                columns = [first_cells(arrays[name], self.count) for name in names]
            except (ValueError, OverflowError):  # a date that Python cannot hold
                return ()
            return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        if self.frame is None:
            return self.records
        if not {pl.Date, pl.Datetime}.isdisjoint(map(type, self.frame.dtypes)):
            return ()  # dates are checked by column
        names = self.frame.columns
        return [dict(zip(names, self.frame.row(row), strict=True)) for row in range(self.count)]
