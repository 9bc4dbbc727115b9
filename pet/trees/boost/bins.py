"""The training table as the gradient grower reads it: a byte for each cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pet.compiled import U, kernel
from pet.trees.forest import midpoints

GAP = 0  # the bin of a missing value
MAX_BINS = 254  # of a number, apart from GAP
MAX_CATEGORIES = 62  # so that a set of bins fits a signed word
SAMPLED_ROWS = 50_000  # that a column's edges are found on


class Bins(NamedTuple):
    """Binned columns. A number's bin is 1 plus the count of its edges that lie below it, and a
    category's is 1 plus its code."""

    codes: np.ndarray  # (features, rows)
    sizes: np.ndarray  # each feature's number of bins, with GAP
    categorical: np.ndarray
    edges: np.ndarray  # (features, 256), filled up with infinity
    directions: np.ndarray  # 1 or -1 where the trees' values must rise or fall with a feature


def find_edges(column: np.ndarray, n_bins: int) -> np.ndarray:
    """Edges that give each distinct value a bin or, if those are too many, each bin like counts."""
    column = column[:: 1 + len(column) // SAMPLED_ROWS]
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    last = np.arange(len(values) - 1)
    if len(values) > n_bins:
        # A very common value fills only its own bin, and leaves the other bins to the rest.
        capped = counts
        for _ in range(4):
            capped = np.minimum(counts, capped.sum() / n_bins)
        running = np.cumsum(capped)
        last = np.unique(np.searchsorted(running, np.arange(1, n_bins) * running[-1] / n_bins))
        last = last[last < len(values) - 1]
    return midpoints(values[last], values[last + 1])


@kernel
def fill_bins(column: np.ndarray, edges: np.ndarray, n_edges: int, codes: np.ndarray) -> None:
    """Write each number's bin. All rows' searches take the same steps, so they go side by side."""
    for row in range(len(codes)):
        codes[U(row)] = 0
    step = 128
    while step:
        for row in range(len(codes) if step <= n_edges else 0):
            code = codes[U(row)]
            codes[U(row)] = code + step * (edges[U(code + step - 1)] < column[U(row)])
        step >>= 1
    for row in range(len(codes)):
        codes[U(row)] = (codes[U(row)] + 1) * (column[U(row)] == column[U(row)])


def bin_column(
    column: np.ndarray, n_categories: int, n_bins: int = MAX_BINS, direction: int = 0
) -> Bins:
    """One column's bins. `n_categories` is -1 for a number."""
    edges = np.full((1, 256), np.inf)
    size = n_categories + 1
    if n_categories < 0:
        found = find_edges(column, n_bins)
        edges[0, : len(found)] = found
        size = len(found) + 2
    bins = Bins(
        np.empty(0), np.array([size]), np.array([n_categories >= 0]), edges, np.array([direction])
    )
    return bins._replace(codes=rebinned(bins, [column]))


def rebinned(bins: Bins, columns: Sequence[np.ndarray]) -> np.ndarray:
    """The codes that other rows' columns have in these bins."""
    codes = np.empty((len(columns), len(columns[0])), np.uint8)
    for place, column in enumerate(columns):
        if bins.categorical[place]:
            codes[place] = np.nan_to_num(column, nan=GAP - 1) + 1
        else:
            values = np.require(column, np.float64, ["C", "W"])
            fill_bins(values, bins.edges[place], bins.sizes[place] - 2, codes[place])
    return codes


def side_by_side(parts: Sequence[Bins]) -> Bins:
    """The parts' columns as one table."""
    return Bins(*map(np.concatenate, zip(*parts, strict=True)))
