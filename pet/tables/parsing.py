"""A file's cells as typed columns. A file may be in another convention than the model as a whole,
and this is where that is found out."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import RowError
from pet.tables.columns import ColumnReader, encode_cells
from pet.tables.conventions import Conventions, DateOrder, Mark, Spell
from pet.tables.dates import DateReader, elect_order, nearest_century, order_votes
from pet.tables.frames import as_text
from pet.tables.numbers import Certainty, NumberCells, NumberReader, elect_mark
from pet.tables.schema import Feature, Kind, Schema

Kinds = Mapping[str, Kind | None]  # None: leave the column as it is
# In place of a decimal mark, for a file that we wrote: its numbers are as good as typed ones.
AS_TYPED: Any = "as typed"


def _texts(column: pl.Series) -> pl.Series | None:
    """The cells that are text, if any can be. Typed cells have no say in a file's conventions."""
    if column.dtype == pl.Object:
        return pl.Series(
            [v if isinstance(v, str) else None for v in column.to_list()], dtype=pl.String
        )
    return column if column.dtype == pl.String else None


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
    codes = encode_cells(markers, column.cast(pl.String) if column.dtype.is_float() else column)
    return column.clone().scatter(np.flatnonzero((codes >= 0) & np.isfinite(codes)), None)


class Tidier:
    """Reads one file, batch by batch. `decimal` and `date_order` are what the user said of it."""

    def __init__(
        self,
        schema: Schema,
        spell: Spell,
        decimal: Mark | None,
        date_order: DateOrder | None,
        has_semicolons: bool,
        is_learning: bool = False,
    ) -> None:
        self.schema, self.spell, self.has_semicolons = schema, spell, has_semicolons
        self.is_as_typed = decimal == AS_TYPED
        self.decimal = None if self.is_as_typed else decimal
        self.date_order = date_order
        self.is_learning = is_learning
        self.column_votes: dict[str, Counter[str]] = defaultdict(Counter)
        self.mark_votes: Counter[str] = Counter()
        self.order_votes: Counter[str] = Counter()
        self.learned: dict[str, Conventions] = {}  # once a column's cells have depended on them
        self.in_percent: set[str] = set()  # columns whose bare numbers have shown to be no shares

    def _number_reader(self, feature: Feature, cells: NumberCells) -> NumberReader:
        name, own = feature.name, feature.conventions
        votes = self.column_votes[name]
        mark, certainty = elect_mark(own, votes, self.mark_votes, self.has_semicolons)
        if self.decimal:
            mark, certainty = self.decimal, Certainty.GIVEN
        if self.is_learning:
            own = replace(own, unit=cells.usual_unit() or own.unit)
        if votes.total() or own.unit:
            thousands = bool(self.decimal) or cells.groups_thousands(mark)
            earlier = self.learned.setdefault(name, replace(own, decimal=mark, thousands=thousands))
            if earlier.decimal != mark:
                mark, certainty = earlier.decimal, Certainty.DOUBTFUL
        return NumberReader(
            mark, certainty, feature.distribution, own.unit, self.spell, self.is_learning
        )

    def _date_reader(self, feature: Feature, votes: Counter[str]) -> DateReader:
        own = feature.conventions
        # A column that shows its own order keeps it, if that is how it was in training too.
        shown = votes if own.date_order and votes[own.date_order] else self.order_votes
        found = replace(
            own,
            date_order=self.date_order or elect_order(own.date_order, shown),
            first_year=own.first_year or (nearest_century() if self.date_order else None),
        )
        if found.date_order and (votes.total() or self.date_order):
            found = self.learned.setdefault(feature.name, found)
        return DateReader(found.date_order, found.first_year, self.spell)

    def _possible_shares(
        self, feature: Feature, column: pl.Series, cells: NumberCells | None
    ) -> list[RowError]:
        """A spreadsheet keeps 30% as 0.3. So where training had percent signs, bare numbers are
        in doubt until one of them is too large for a share."""
        if feature.distribution is None or feature.name in self.in_percent:
            return []
        values = column.to_numpy()
        is_bare = np.abs(values) > 0
        if cells is not None and cells.units is not None:
            is_bare &= cells.units.is_null().to_numpy()
        rows = np.flatnonzero(is_bare)
        seen, sizes = feature.distribution, np.abs(values[rows])
        largest = max(abs(seen.low), abs(seen.high))
        # As a share, it would be training's largest times ten, or times two and over 100%.
        if (sizes > min(largest / 10, max(1, largest / 50))).any():
            self.in_percent.add(feature.name)
            return []
        problem = "{0:g} could be {0:g}% or {1:g}%; write it as text with the sign, as in training"
        return [
            RowError(row, column.name, problem.format(values[row], 100 * values[row]))
            for row in rows.tolist()
        ]

    def tidy(self, frame: pl.DataFrame, kinds: Kinds, faults: list[RowError]) -> pl.DataFrame:
        """Numbers become Float64 and dates Datetime. Cells that cannot be read join `faults`."""
        features = {name: self.schema.column(name, kind) for name, kind in kinds.items() if kind}
        if self.is_as_typed:
            numeric = {name for name, feature in features.items() if feature.kind == "numeric"}
            frame = pl.DataFrame([_as_floats(c) if c.name in numeric else c for c in frame])
        numbers, dates = {}, {}
        for name, feature in features.items():
            texts = None if feature.kind == "categorical" else _texts(frame[name])
            if texts is not None and feature.kind == "numeric":
                texts = without_own_markers(texts, feature.conventions)
                numbers[name] = NumberCells.parse(texts)
                self.column_votes[feature.name] += (votes := numbers[name].votes())
                self.mark_votes += votes
            elif texts is not None:
                dates[name] = order_votes(texts.drop_nulls().unique())
                self.order_votes += dates[name]
        columns = {column.name: as_text(column) for column in frame if column.name not in features}
        for name, feature in features.items():
            if feature.kind == "categorical":
                columns[name] = without_own_markers(as_text(frame[name]), feature.conventions)
                continue
            reader = ColumnReader(
                feature,
                self._number_reader(feature, numbers[name]) if name in numbers else None,
                self._date_reader(feature, dates[name]) if name in dates else None,
            )
            columns[name] = _typed(reader, frame[name], numbers.get(name), faults)
            if feature.kind == "numeric" and feature.conventions.unit == "%":
                faults += self._possible_shares(feature, columns[name], numbers.get(name))
        return pl.DataFrame([columns[name] for name in frame.columns])


def _typed(
    reader: ColumnReader, column: pl.Series, parsed: NumberCells | None, faults: list[RowError]
) -> pl.Series:
    codes, problems = reader.read(column, parsed), {}
    if (refused := np.isinf(codes)).any():
        for row in np.flatnonzero(refused).tolist():
            if (cell := repr(column[row])) not in problems:
                problems[cell] = reader.problem(column[row])
            faults.append(RowError(row, column.name, problems[cell]))
        codes = np.where(refused, np.nan, codes)
    typed = pl.Series(column.name, codes, nan_to_null=True)
    return typed.cast(pl.Int64).cast(pl.Datetime("ms")) if reader.feature.kind == "date" else typed
