"""Rows with no value at all. Each reaches every leaf, so a batch works out only one of them."""

import numpy as np

ALL = slice(None)


def blank_rows(matrix: np.ndarray) -> np.ndarray:
    """The places of the rows in `matrix` (features, rows) that are all missing."""
    rows = np.isnan(matrix[0]).nonzero()[0]
    return rows[np.isnan(matrix[:, rows]).all(axis=0)] if len(rows) else rows


def with_one_blank(matrix: np.ndarray, blanks: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """The matrix less all but the first of its `blanks`, and each original row's place in it."""
    if len(blanks) < 2:
        return matrix, ALL
    kept = np.ones(matrix.shape[1], np.bool_)
    kept[blanks[1:]] = False
    places = np.cumsum(kept) - 1
    places[blanks] = blanks[0]
    return matrix.compress(kept, axis=1), places
