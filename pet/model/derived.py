"""Features that a model derives from the caller's own: differences, ratios, parts of dates, and
the class rates and counts that categories, or combinations of them, had in training.

A derived value is missing if a value that it needs is. But where training showed gaps in a
category's column, a gap is one more category.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.hash_table import hash_table, slot_of
from pet.tables.schema import Feature, Schema

Operation = Literal[
    "difference", "ratio", "days", "weekday", "month", "day", "hour", "rate", "count"
]
DIFFERENCE, RATIO, DAYS, WEEKDAY, MONTH, DAY, HOUR, RATE, COUNT = range(9)
NAMED_PARTS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}
MAX_SOURCES = 4
# The kind and the numbers of sources that an operation takes, unless it takes one date.
_NEEDS: dict[str, tuple[str, Sequence[int]]] = {
    "difference": ("numeric", (2,)),
    "ratio": ("numeric", (2,)),
    "days": ("date", (2,)),
    "rate": ("categorical", range(1, MAX_SOURCES + 1)),
    "count": ("categorical", range(1, MAX_SOURCES + 1)),
}
MAX_COMBINATIONS = 256  # a cell's key ends in the number of its combination
MAX_CELLS = 2**54  # that a combination could have
PRIOR_ROWS = 2.0  # a rate is smoothed as if its cell had this many more rows, at the base rate
MS_A_DAY = 86_400_000.0
HUGE = 1e300  # stands for a ratio to zero
OPERATION, OF_CLASS, COMBINATION, N_SOURCES, SOURCES = range(5)  # columns of `steps`


@dataclass(frozen=True)
class Derived:
    """One derived feature. `sources` are places among the model's features."""

    operation: Operation
    sources: tuple[int, ...]
    of_class: int = 0  # of a rate

    @property
    def is_by_cell(self) -> bool:
        return self.operation in ("rate", "count")

    def as_feature(self, schema: Schema, classes: Sequence[str]) -> Feature:
        """The feature as trees and rules see it."""
        sources = [schema.features[place] for place in self.sources]
        names = [source.word for source in sources]
        name = {
            "difference": " - ".join(names),
            "ratio": " / ".join(names),
            "days": f"days({' - '.join(names)})",
            "rate": f"rate({classes[self.of_class]} | {', '.join(names)})",
        }.get(self.operation, f"{self.operation}({', '.join(names)})")
        categories = NAMED_PARTS.get(self.operation, ())
        has_missing = not self.is_by_cell and any(source.has_missing for source in sources)
        return _Formula(name, "categorical" if categories else "numeric", categories, has_missing)


class _Formula(Feature):
    @property
    def word(self) -> str:
        return self.name


class DerivedArrays(NamedTuple):
    """The arrays that `derive` reads."""

    steps: np.ndarray  # a row for each derived feature
    radix: np.ndarray  # each source's categories, and one for a gap
    has_missing: np.ndarray
    floors: np.ndarray  # a divisor below its floor would turn a ratio's sign, unlike in training
    keys: np.ndarray
    slots: np.ndarray  # an open hash table of places in `keys`; -1 for none
    cells: np.ndarray  # (keys + 1, classes + 1): the rates and the count; last, an empty cell's


def combinations(features: Sequence[Derived]) -> list[tuple[int, ...]]:
    """The distinct sources of the rates and counts, in the order that numbers them."""
    return list(dict.fromkeys(each.sources for each in features if each.is_by_cell))


def cell_keys(schema: Schema, matrix: np.ndarray, sources: Sequence[int]) -> np.ndarray:
    """For each training row, a number that names its values of the `sources`."""
    keys = np.zeros(matrix.shape[1], np.int64)
    for place in sources:
        codes = np.nan_to_num(matrix[place], nan=-1).astype(np.int64) + 1
        keys = keys * (schema.n_categories[place] + 1) + codes
    return keys


def rates(counts: np.ndarray, total: np.ndarray, base_rate: Any) -> np.ndarray:
    """The smoothed rate of a class that has `counts` of a cell's `total`."""
    return (counts + PRIOR_ROWS * base_rate) / (total + PRIOR_ROWS)


@inlined
def _find_cells(
    arrays: DerivedArrays, step: np.ndarray, matrix: np.ndarray, cells: np.ndarray
) -> None:
    """Each row's place in `arrays.cells`: -1 for an empty cell, -2 for an unexpected gap."""
    for row in range(len(cells)):
        key = 0
        is_unseen = False
        is_gap = False
        for source in step[SOURCES : SOURCES + step[N_SOURCES]]:
            value = matrix[U(source), U(row)]
            is_unseen |= value < 0
            is_gap |= value != value and not arrays.has_missing[U(source)]
            key = key * arrays.radix[U(source)] + (np.int64(value) + 1 if value >= 0 else 0)
        key = key * MAX_COMBINATIONS + step[COMBINATION]
        found = arrays.slots[slot_of(arrays.slots, arrays.keys, key)]
        cells[U(row)] = -2 if is_gap else -1 if is_unseen else found


@inlined
def _date_part(operation: int, moment: float) -> float:
    days = np.floor(moment / MS_A_DAY)
    if operation == HOUR or moment != moment:
        return float((moment - days * MS_A_DAY) / 3_600_000)
    if operation == WEEKDAY:
        return float((np.int64(days) + 3) % 7)  # 1970 began on a Thursday
    # In years that start in March, leap days come last, and five months take 153 days.
    of_era = (np.int64(days) + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    return float((month + 2) % 12 if operation == MONTH else of_year - (153 * month + 2) // 5 + 1)


@allocating_kernel
def derive(arrays: DerivedArrays, matrix: np.ndarray, with_given: bool) -> np.ndarray:
    """A row for each derived feature; if `with_given`, after those of `matrix` (features, rows)."""
    n_features = len(matrix) * with_given
    n_rows = matrix.shape[1]
    out = np.empty((n_features + len(arrays.steps), n_rows))
    cells = np.empty(n_rows, np.int32)
    given = matrix[:n_features].reshape(-1)
    copy = out.reshape(-1)
    found_for = -1
    for at in range(len(given)):
        copy[U(at)] = given[U(at)]
    for place, step in enumerate(arrays.steps):
        operation = step[OPERATION]
        values = out[n_features + place]
        a = matrix[step[SOURCES]]
        b = matrix[step[SOURCES + 1]]
        if operation >= RATE:
            if found_for != step[COMBINATION]:
                _find_cells(arrays, step, matrix, cells)
            found_for = step[COMBINATION]
            column = step[OF_CLASS] if operation == RATE else -1
            for row in range(n_rows):
                cell = cells[U(row)]
                values[U(row)] = np.nan if cell == -2 else arrays.cells[cell, column]
        elif operation == RATIO:
            floor = arrays.floors[step[SOURCES + 1]]
            for row in range(n_rows):
                top = a[U(row)]
                bottom = floor if b[U(row)] < floor else b[U(row)]
                ratio = 0.0 if (top == 0) & (bottom == 0) else top / (bottom + 0.0)
                values[U(row)] = HUGE if ratio > HUGE else -HUGE if ratio < -HUGE else ratio
        elif operation <= DAYS:
            unit = MS_A_DAY if operation == DAYS else 1.0
            for row in range(n_rows):
                values[U(row)] = (a[U(row)] - b[U(row)]) / unit
        else:
            for row in range(n_rows):
                values[U(row)] = _date_part(operation, a[U(row)])
    return out


@dataclass(frozen=True, eq=False)
class Derivation:
    """A model's derived features, with the training counts that its rates come from."""

    features: tuple[Derived, ...]
    keys: np.ndarray  # of the cells that training showed
    counts: np.ndarray  # (cells, classes)

    def suits(self, schema: Schema, n_classes: int) -> bool:
        """Whether `derive`, which checks no index, can safely use this with a model's features."""
        kinds = ["categorical" if f.categories else f.kind for f in schema.features]
        for each in self.features:
            kind, sizes = _NEEDS.get(each.operation, ("date", (1,)))
            if len(each.sources) not in sizes or not 0 <= each.of_class < n_classes:
                return False
            if not all(0 <= s < len(kinds) and kinds[s] == kind for s in each.sources):
                return False
        is_table = self.keys.ndim == 1 and self.counts.shape == (len(self.keys), n_classes)
        return is_table and bool(np.all((self.counts >= 0) & (self.counts < 1e200)))

    def credited(self, amounts: np.ndarray) -> np.ndarray:
        """`amounts` (..., features and derived features), with each derived feature's shared
        equally among its sources."""
        n_own = amounts.shape[-1] - len(self.features)
        own = amounts[..., :n_own].copy()
        for place, each in enumerate(self.features, n_own):
            own[..., each.sources] += amounts[..., place, None] / len(each.sources)
        return own

    def arrays(self, schema: Schema, frequencies: Sequence[float]) -> DerivedArrays:
        numbers = {sources: n for n, sources in enumerate(combinations(self.features))}
        steps = np.zeros((len(self.features), SOURCES + MAX_SOURCES), np.int64)
        for step, each in zip(steps, self.features, strict=True):
            operation = get_args(Operation).index(each.operation)
            sources = each.sources
            head = operation, each.of_class, numbers.get(sources, 0), len(sources)
            step[: SOURCES + len(sources)] = *head, *sources
        counts = np.vstack([self.counts, np.zeros(self.counts.shape[1])])
        total = counts.sum(axis=1, keepdims=True)
        keys = self.keys.view()
        keys.flags.writeable = False  # as a stored model's, so one kernel serves both
        return DerivedArrays(
            steps=steps,
            radix=schema.n_categories + 1,
            has_missing=np.array([feature.has_missing for feature in schema.features]),
            floors=np.array(
                [
                    0.0 if f.distribution and f.distribution.low >= 0 else -np.inf
                    for f in schema.features
                ]
            ),
            keys=keys,
            slots=hash_table(keys),
            cells=np.hstack([rates(counts, total, np.array(frequencies)), total]),
        )
