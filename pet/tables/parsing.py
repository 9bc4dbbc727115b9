"""A file's cells as typed columns. A file may be in another convention than the model as a whole,
and this is where that is found out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import RowError
from pet.tables.conventions import Conventions, Notation
from pet.tables.frames import as_text, is_tag_list, with_tags_joined
from pet.tables.kinds import KINDS, ColumnKind
from pet.tables.schema import Feature, Kind, Schema

Kinds = Mapping[str, Kind | None]  # None: leave the column as it is
# In place of a decimal mark, for a file that we wrote: its numbers are as good as typed ones.
AS_TYPED: Any = "as typed"


def _as_floats(column: pl.Series) -> pl.Series:
    """A column that was edited since we wrote it may stay text."""
    with suppress(pl.exceptions.PolarsError):
        return column.replace("", None).cast(pl.Float64)
    return column


def without_own_markers(column: pl.Series, conventions: Conventions) -> pl.Series:
    """The column with null for each text or value that the user named as missing."""
    if not conventions.missing or column.dtype.is_nested():
        return column
    if column.dtype == pl.Object:
        is_marker = without_own_markers(as_text(column), conventions).is_null()
        cells = [None if gone else cell for cell, gone in zip(column, is_marker, strict=True)]
        return pl.Series(column.name, cells, pl.Object)
    markers = Feature(column.name, "categorical", conventions.missing)
    codes = markers.encode(column.cast(pl.String) if column.dtype.is_float() else column)
    return column.clone().scatter(np.flatnonzero((codes >= 0) & np.isfinite(codes)), None)


class ColumnParser:
    """Reads one table's columns, batch by batch."""

    def __init__(self, schema: Schema, notation: Notation) -> None:
        self.schema = schema
        self.given = notation
        self.is_as_typed = notation.decimal == AS_TYPED
        self.decimal = None if self.is_as_typed else notation.decimal
        self.notation = replace(notation, decimal=self.decimal)
        self._readers: dict[tuple[str, Kind], ColumnKind] = {}

    @property
    def learned(self) -> dict[str, Conventions]:
        """The conventions of the columns whose cells showed others than the schema's."""
        return {
            reader.feature.name: reader.conventions
            for reader in self._readers.values()
            if reader.conventions != reader.feature.conventions
        }

    def _reader(self, name: str, kind: Kind) -> ColumnKind:
        if (name, kind) not in self._readers:
            self._readers[name, kind] = KINDS[kind](self.schema.column(name, kind))
        return self._readers[name, kind]

    def parse(self, frame: pl.DataFrame, kinds: Kinds, faults: list[RowError]) -> pl.DataFrame:
        """Numbers become Float64 and dates Datetime. Cells that cannot be read join `faults`."""
        columns = {column.name: column for column in frame}
        readers = {name: self._reader(name, kind) for name, kind in kinds.items() if kind}
        for name, reader in readers.items():
            column = with_tags_joined(columns[name]) if reader.is_text else columns[name]
            if self.is_as_typed and reader.is_numeric:
                column = _as_floats(column)
            if reader.dtype is None or column.dtype in (pl.String, pl.Object):
                column = without_own_markers(column, reader.conventions)
            elif column.dtype in (pl.Categorical, pl.Enum):
                column = column.cast(pl.String)
            if reader.has_categories and column.dtype == pl.Object:  # as text, a list would pass
                lists = (row for row, cell in enumerate(column.to_list()) if is_tag_list(cell))
                faults += [RowError(row, name, "a list is not a category") for row in lists]
            reader.survey(column, self.notation)
            columns[name] = column
        for name, reader in readers.items():
            if reader.dtype is not None:
                reader.settle(columns[name], self.notation)
                columns[name] = self._typed(reader, columns[name], faults)
        return pl.DataFrame(list(map(as_text, columns.values())))

    def _typed(self, reader: ColumnKind, column: pl.Series, faults: list[RowError]) -> pl.Series:
        codes = reader.encode(column)
        refused = np.isinf(codes)
        if not self.is_as_typed and (doubts := reader.doubts(codes, lambda: column)) is not None:
            refused |= doubts
        problems = {}
        for row in np.flatnonzero(refused).tolist():
            cell = repr(column[row])
            if cell not in problems:
                problems[cell] = reader.problem(column[row])
            faults.append(RowError(row, column.name, problems[cell]))
        if problems:
            codes = np.where(refused, np.nan, codes)
        return pl.Series(column.name, codes, nan_to_null=True).cast(reader.dtype)
