"""Rows to the scorer's matrix, under the rules for rows, with their warnings and faults."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pet.compiled import kernel
from pet.errors import RowError, quoted
from pet.tables.floats import as_written, restore_decimals
from pet.tables.kinds import Categories, ColumnKind, Text
from pet.tables.rows import Cells, Rows
from pet.tables.schema import Feature, Schema
from pet.tables.values import built_in

UNSEEN_CATEGORY = Categories.warning
UNEXPECTED_MISSING = "missing value"
OUT_OF_RANGE = ColumnKind.warning
BAD_VALUE = "bad value"
REQUIRED = "required"
_NUMBERS = (int, float)


@dataclass(frozen=True, slots=True)
class CellIssue:
    """The rows in which one column has one kind of trouble. Messages are made on demand."""

    kind: str
    feature: Feature
    rows: np.ndarray
    cells: Cells

    def problem(self, row: int) -> str:
        if self.kind == UNSEEN_CATEGORY:
            return f"the category {quoted(self.cells[row])} was not seen in training"
        if self.kind == UNEXPECTED_MISSING:
            return "the value is missing, which it never was in training"
        if self.kind == OUT_OF_RANGE and (seen := self.feature.distribution):
            value = self.feature.encode([self.cells[row]])[0]
            numbers = map(self.feature.text, (value, seen.low, seen.high))
            return "{} is far outside the training range, {} to {}".format(*numbers)
        if self.kind == REQUIRED:
            return "the value is missing, and the answer depends on it"
        return self.feature.reader.problem(self.cells[row])

    def errors(self) -> Iterator[RowError]:
        return (RowError(row, self.feature.name, self.problem(row)) for row in self.rows.tolist())


@dataclass(slots=True)
class Encoded:
    """Rows as the scorer takes them, with what was odd or wrong in them."""

    matrix: np.ndarray  # (features and their texts' measures, rows)
    warnings: list[CellIssue]
    faults: list[CellIssue]
    may_have_gaps: bool = True
    texts: dict[int, list[str | None]] = field(default_factory=dict)  # by their features' places

    def raise_first_fault(self) -> None:
        if self.faults:
            raise next(min(self.faults, key=lambda finding: finding.rows[0]).errors())


def count_warnings(warnings: Sequence[CellIssue]) -> Counter[tuple[str, str]]:
    """The number of rows for each column and kind of warning."""
    return Counter({(found.feature.name, found.kind): len(found.rows) for found in warnings})


def _unusual_code(feature: Feature, value: Any) -> float:
    """The code of a cell that is no exact category or plain number in range: NaN for a gap, and
    infinity if it takes its whole column to tell what it means, or if it deserves a warning."""
    value = built_in(value)
    if value is None or (type(value) is float and math.isnan(value)):
        return math.nan
    is_looked_up = feature.reader.exact is not None
    if not is_looked_up and type(value) not in _NUMBERS:
        return math.inf
    if is_looked_up or feature.marker_codes:
        value = feature.encode([value])[0]
    low, high = feature.reader.plain_bounds
    return math.inf if value < low or value > high else float(value)


def _encode_plain(schema: Schema, records: Sequence[Mapping[str, Any]]) -> Encoded | None:
    """The usual single request: exact names, and nothing to warn of. Else None."""
    codes: list[float] = []
    texts: dict[int, list[str | None]] = {place: [] for place in schema.text_places}
    has_gaps = False
    try:
        for record in records:
            for name, categories, has_missing, low, high, markers in schema.lookups:
                code = value = record[name]
                if categories is not None:
                    code = categories.get(value)
                elif type(value) not in _NUMBERS or not low <= value <= high:
                    code = None
                if code is None or (markers and as_written(np.array(code)) in markers):
                    place = len(codes) % len(schema.features)
                    if isinstance(reader := schema.features[place].reader, Text):
                        code, text = reader.read(value)
                        texts[place].append(text)
                    else:
                        code = _unusual_code(reader.feature, value)
                    if math.isinf(code) or (math.isnan(code) and not has_missing):
                        return None
                    has_gaps |= math.isnan(code)
                codes.append(code)
    except (KeyError, TypeError, ValueError, OverflowError):  # the columns will name the cause
        return None
    values = np.array(codes, np.float64)
    restore_decimals(values)
    matrix = np.ascontiguousarray(values.reshape(len(records), -1).T)
    return Encoded(matrix, [], [], has_gaps, texts)


@kernel
def _survey(codes: np.ndarray, low: float, high: float) -> tuple[int, int]:
    """How many codes are missing, and how many are outside the range."""
    n_gaps = n_outside = 0
    for i in range(len(codes)):
        n_gaps += codes[i] != codes[i]
        n_outside += (codes[i] < low) | (codes[i] > high)
    return n_gaps, n_outside


def _encode_column(
    feature: Feature, rows: Rows, codes: np.ndarray, is_parsed: bool
) -> Cells | None:
    """Fill `codes`, and return the cells, unless pandas' own array made them needless."""
    reader = feature.reader
    array = rows.array(feature.name)
    cells = None
    if array is None or not reader.encode_array(array, codes):
        cells = rows.cells(feature.name)
        codes[:] = reader.encode(cells)
    if not is_parsed:
        doubts = reader.doubts(codes, lambda: rows.cells(feature.name))
        if doubts is not None:
            codes[doubts] = np.inf
    return cells


def encode(schema: Schema, rows: Rows, strict: bool = False, is_parsed: bool = False) -> Encoded:
    """Rows as a matrix. Under `strict`, each warning is a fault.

    If the rows were read for this model before, `is_parsed` says that no number is in doubt.
    """
    few = rows.few()
    encoded = few and _encode_plain(schema, few)
    encoded = encoded or _encode_columns(schema, rows, strict, is_parsed)
    if encoded.texts:
        encoded.matrix = schema.with_measures(encoded.matrix, encoded.texts)
    return encoded


def _encode_columns(schema: Schema, rows: Rows, strict: bool, is_parsed: bool) -> Encoded:
    encoded = Encoded(np.empty((len(schema.features), rows.count)), [], [], may_have_gaps=False)
    warnings = encoded.faults if strict else encoded.warnings
    cells: Cells | None
    for place, (feature, codes) in enumerate(zip(schema.features, encoded.matrix, strict=True)):
        if isinstance(feature.reader, Text):
            cells = rows.cells(feature.name)
            encoded.texts[place] = feature.reader.read_into(codes, cells)
        else:
            cells = _encode_column(feature, rows, codes, is_parsed)
        low, high = feature.bounds
        n_gaps, n_outside = _survey(codes, float(low), float(high))
        encoded.may_have_gaps |= bool(n_gaps or n_outside)
        if not n_outside and (feature.has_missing or not n_gaps):
            continue
        cells = rows.cells(feature.name) if cells is None else cells
        refused = np.isinf(codes)
        checks = [
            (BAD_VALUE, refused, encoded.faults),
            (UNEXPECTED_MISSING, np.isnan(codes) & (not feature.has_missing), warnings),
            (feature.reader.warning, ((codes < low) | (codes > high)) & ~refused, warnings),
        ]
        for kind, where, findings in checks:
            if where.any():
                findings.append(CellIssue(kind, feature, np.flatnonzero(where), cells))
        codes[refused] = np.nan
    return encoded


def encode_amounts(name: str, rows: Rows, faults: list[CellIssue], schema: Schema) -> np.ndarray:
    """A numeric column that costs or values depend on, so no cell may be missing."""
    feature = schema.column(name, "numeric")
    cells = rows.cells(name)
    amounts = feature.encode(cells)
    faults += required_faults(feature, cells, amounts)
    return amounts


def required_faults(feature: Feature, cells: Cells, codes: np.ndarray) -> list[CellIssue]:
    """The faults in a column where every cell needs a value.

    Numbers past 1e100 are refused too: their products with costs could overflow.
    """
    checks = (BAD_VALUE, np.abs(codes) > 1e100), (REQUIRED, np.isnan(codes))
    return [CellIssue(kind, feature, np.flatnonzero(at), cells) for kind, at in checks if at.any()]
