"""Rows to the scorer's matrix, under the rules for rows, with their warnings and faults."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pet.errors import RowError, quoted
from pet.tables.columns import encode_cells, problem_with
from pet.tables.floats import restore_decimals
from pet.tables.rows import Cells, Rows
from pet.tables.schema import LARGEST, Feature, Schema

UNSEEN_CATEGORY = "unseen category"
UNEXPECTED_MISSING = "missing value"
OUT_OF_RANGE = "value far outside the training range"
BAD_VALUE = "bad value"
REQUIRED = "required"
_NUMBERS = (int, float)


@dataclass(frozen=True, slots=True)
class Finding:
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
            value = encode_cells(self.feature, [self.cells[row]])[0]
            numbers = map(self.feature.text, (value, seen.low, seen.high))
            return "{} is far outside the training range, {} to {}".format(*numbers)
        if self.kind == REQUIRED:
            return "the value is missing, and the answer depends on it"
        return problem_with(self.feature, self.cells[row])

    def errors(self) -> Iterator[RowError]:
        return (RowError(row, self.feature.name, self.problem(row)) for row in self.rows.tolist())


@dataclass(slots=True)
class Encoded:
    """Rows as the scorer takes them, with what was odd or wrong in them."""

    matrix: np.ndarray  # (features, rows)
    warnings: list[Finding]
    faults: list[Finding]
    may_have_gaps: bool = True

    def raise_first_fault(self) -> None:
        if self.faults:
            raise next(min(self.faults, key=lambda finding: finding.rows[0]).errors())


def count_warnings(warnings: Sequence[Finding]) -> Counter[tuple[str, str]]:
    """The number of rows for each column and kind of warning."""
    return Counter({(found.feature.name, found.kind): len(found.rows) for found in warnings})


def _encode_plain(schema: Schema, records: Sequence[Mapping[str, Any]]) -> Encoded | None:
    """The usual single request: exact names, plain values, nothing to warn of. Else None."""
    codes: list[float] = []
    has_gaps = False
    try:
        for record in records:
            for name, categories, has_missing, low, high, markers in schema.lookups:
                value = record[name]
                if value is None and has_missing:
                    value, has_gaps = math.nan, True
                elif categories is not None:
                    value = categories[value]
                elif type(value) not in _NUMBERS or not low <= value <= high:
                    return None
                if markers and value in markers:
                    return None
                codes.append(value)
    except (KeyError, TypeError):
        return None
    restore_decimals(values := np.array(codes, np.float64))
    return Encoded(np.ascontiguousarray(values.reshape(len(records), -1).T), [], [], has_gaps)


def encode(schema: Schema, rows: Rows, strict: bool = False) -> Encoded:
    """Rows as a matrix. Under `strict`, each warning is a fault."""
    if (few := rows.few()) and (plain := _encode_plain(schema, few)) is not None:
        return plain
    encoded = Encoded(np.empty((len(schema.features), rows.count)), [], [])
    warnings = encoded.faults if strict else encoded.warnings
    for feature, codes in zip(schema.features, encoded.matrix, strict=True):
        cells = rows.cells(feature.name)
        codes[:] = encode_cells(feature, cells)
        low, high = feature.bounds if feature.kind != "categorical" else (0, LARGEST)
        if not rows.count or (low <= codes.min() and codes.max() <= high):  # never so with NaN
            continue
        refused = np.isinf(codes)
        odd = UNSEEN_CATEGORY if feature.kind == "categorical" else OUT_OF_RANGE
        checks = [
            (BAD_VALUE, refused, encoded.faults),
            (UNEXPECTED_MISSING, np.isnan(codes) & (not feature.has_missing), warnings),
            (odd, ((codes < low) | (codes > high)) & ~refused, warnings),
        ]
        for kind, where, findings in checks:
            if where.any():
                findings.append(Finding(kind, feature, np.flatnonzero(where), cells))
        codes[refused] = np.nan
    return encoded


def encode_amounts(name: str, rows: Rows, faults: list[Finding], schema: Schema) -> np.ndarray:
    """A numeric column that costs or values depend on, so no cell may be missing."""
    feature, cells = schema.column(name, "numeric"), rows.cells(name)
    amounts = encode_cells(feature, cells)
    faults += required_faults(feature, cells, amounts)
    return amounts


def required_faults(feature: Feature, cells: Cells, codes: np.ndarray) -> list[Finding]:
    """The faults in a column where every cell needs a value.

    Numbers past 1e100 are refused too: their products with costs could overflow.
    """
    checks = (BAD_VALUE, np.abs(codes) > 1e100), (REQUIRED, np.isnan(codes))
    return [Finding(kind, feature, np.flatnonzero(at), cells) for kind, at in checks if at.any()]
