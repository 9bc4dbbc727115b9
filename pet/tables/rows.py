"""A caller's rows, as a frame or a list of objects, read column by column and matched by name."""

from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any

import polars as pl

from pet.errors import PetError, RowError, listed
from pet.tables.frames import is_records, to_frame
from pet.tables.schema import Spellings

# Below this, Python's loops beat the fixed cost of array calls.
FEW_ROWS = 8

Cells = pl.Series | Sequence[Any]
ABSENT = "the column is absent (send null for a missing value)"


def match_column(name: str, columns: Sequence[str], others: Collection[str]) -> str | None:
    """The column that stands for `name`. One that is exactly another wanted name cannot."""
    if name in columns:
        return name
    free = [column for column in columns if column == name or column not in others]
    found = [free[place] for place in Spellings(free).candidates(name)]
    if len(found) > 1:
        raise PetError(f"duplicate column names: {listed(found)} could each be {name!r}")
    return found[0] if found else None


class Rows:
    """A caller's rows, whose columns are found by name.

    `wanted` names every column that will be asked for.
    """

    def __init__(self, data: Any, wanted: Collection[str]) -> None:
        self.wanted = wanted
        self.records: Sequence[Mapping[str, Any]] = ()
        self.frame: pl.DataFrame | None = None
        if is_records(data):
            self.records = data
        else:
            self.frame = to_frame(data, wanted)
        self.count: int = len(data) if self.frame is None else self.frame.height

    def cells(self, name: str) -> Cells:
        if self.frame is None:
            try:
                return list(map(itemgetter(name), self.records))
            except (KeyError, TypeError):
                return self._respelled(name)
        if name in self.frame:
            return self.frame.get_column(name)
        column = match_column(name, self.frame.columns, self.wanted)
        if column is None:
            raise PetError(f"column {name!r} is absent; found {listed(self.frame.columns, 30)}")
        return self.frame.get_column(column)

    def _respelled(self, name: str) -> list[Any]:
        cells, matches = [], {}
        for row, record in enumerate(self.records):
            if not isinstance(record, Mapping):
                raise RowError(row, "", "a row must be an object of column names and values")
            keys = tuple(record)
            if keys not in matches:
                matches[keys] = match_column(name, [str(key) for key in keys], self.wanted)
            column = matches[keys]
            if column is None:
                raise RowError(row, name, ABSENT)
            cells.append(record[column])
        return cells

    def few(self) -> Sequence[Mapping[str, Any]]:
        """The rows as objects, if there are few enough to take one by one."""
        if self.count > FEW_ROWS:
            return ()
        if self.frame is None:
            return self.records
        names = self.frame.columns
        return [dict(zip(names, self.frame.row(row), strict=True)) for row in range(self.count)]
