"""The training table as the grower reads it: each column sorted once, for the whole bag."""

from typing import NamedTuple

import numpy as np

from pet.trees.forest import midpoints

# Up to this many distinct values, counting a node's cases into a histogram beats keeping them
# sorted. Both ways are exact.
HISTOGRAM_VALUES = 256


class Columns(NamedTuple):
    """The training table, by rank.

    A value's rank is its place among the column's distinct values; missing is the top rank.
    """

    ranks: np.ndarray  # (features, rows)
    n_values: np.ndarray
    categorical: np.ndarray
    values: np.ndarray  # the distinct values of each numeric column, end to end
    midway: np.ndarray  # between each of those and the next
    first_value: np.ndarray
    is_sorted: np.ndarray  # whether a feature lives in `order`, or else in `slots`
    place: np.ndarray  # its index there
    order: np.ndarray  # (sorted features, rows) of rank << 32 | row, rising
    slots: np.ndarray  # (rows, counted features) of first_slot + rank
    first_slot: np.ndarray  # multiples of 8, so that a feature's marks are whole words
    labels: np.ndarray
    n_classes: int
    xlogx: np.ndarray  # n * log2(n) for whole n

    def values_of(self, feature: int) -> np.ndarray:
        """A numeric feature's distinct values, by rank."""
        return self.values[self.first_value[feature] : self.first_value[feature + 1]]


def build_columns(
    matrix: np.ndarray, n_categories: np.ndarray, labels: np.ndarray, n_classes: int
) -> Columns:
    """Rank and sort a table's columns.

    `matrix` is (features, rows), NaN for missing; `n_categories` is -1 for a numeric feature.
    """
    n_features, n_rows = matrix.shape
    categorical = n_categories >= 0
    ranks = np.empty((n_features, n_rows), np.uint32)
    n_values = n_categories.astype(np.int64)
    values = [np.empty(0)] * n_features
    orders = []
    for feature, column in enumerate(matrix):
        if categorical[feature]:
            ranks[feature] = np.where(np.isnan(column), n_values[feature], column)
            continue
        distinct, ranks[feature] = np.unique(column, return_inverse=True)
        values[feature] = distinct[~np.isnan(distinct)]
        n_values[feature] = len(values[feature])
        if n_values[feature] > HISTOGRAM_VALUES:
            words = ranks[feature].astype(np.uint64) << 32 | np.arange(n_rows, dtype=np.uint64)
            orders.append(np.sort(words))

    is_sorted = ~categorical & (n_values > HISTOGRAM_VALUES)
    first_slot = np.cumsum([0, *np.where(is_sorted, 0, (n_values + 8) // 8 * 8)])
    slots = ranks[~is_sorted].T + first_slot[:-1][~is_sorted].astype(np.uint32)
    whole = np.arange(2 * n_rows + 2, dtype=np.float64)
    joined = np.concatenate(values)
    return Columns(
        ranks=ranks,
        n_values=n_values,
        categorical=categorical,
        values=joined,
        midway=midpoints(joined[:-1], joined[1:]),
        first_value=np.cumsum([0, *map(len, values)]),
        is_sorted=is_sorted,
        place=np.where(is_sorted, np.cumsum(is_sorted), np.cumsum(~is_sorted)) - 1,
        order=np.array(orders, np.uint64).reshape(len(orders), n_rows),
        slots=np.ascontiguousarray(slots),
        first_slot=first_slot,
        labels=labels.astype(np.uint16),
        n_classes=n_classes,
        xlogx=whole * np.log2(np.maximum(whole, 1)),
    )
