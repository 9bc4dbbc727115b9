"""A feature's values in training, in brief: for telling odd values, and shifts, from usual ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

N_BINS = 20


@dataclass(frozen=True)
class Distribution:
    """A feature's training values, in brief.

    Shares are of the training weight, and add up to 1 with `missing`. A categorical feature has
    a share for each category. Another has one for each bin: up to and including each of `edges`,
    and then above the last.
    """

    rows: int
    missing: float
    shares: tuple[float, ...]
    edges: tuple[float, ...] = ()
    low: float = 0.0
    high: float = 0.0
    whole: bool = False  # no value had a fraction

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Beyond these, a number is far outside the training range: by the range's width again
        (more on a small table), below zero where none was, or tiny where all were well above it."""
        span = self.high - self.low
        if not span:  # no tree can have used the feature
            return -np.inf, np.inf
        known = self.rows * (1 - self.missing)
        margin = span * max(1.0, 100 / max(known, 1))
        low = self.low - margin
        if self.low >= 0 and known >= 100:
            low = max(low, self.low / 20 if self.low > span / 50 else -span / 1000)
        return low, self.high + margin

    @property
    def median(self) -> float:
        """The upper end of the bin that holds the middle number."""
        middle = np.searchsorted(np.cumsum(self.shares), sum(self.shares) / 2)
        return (*self.edges, self.high)[middle]

    def admits(self, values: np.ndarray) -> np.ndarray:
        """Whether training makes each number plausible."""
        low, high = self.bounds
        return (values >= low) & (values <= high) & ((values == np.rint(values)) | (not self.whole))


def summarise(
    codes: np.ndarray, weights: np.ndarray | None, n_categories: int | None
) -> Distribution:
    """The distribution of one encoded column. `n_categories` is None for numbers and dates."""
    is_known = ~np.isnan(codes)
    known = codes[is_known]
    total = len(codes) if weights is None else weights.sum()
    own = None if weights is None else weights[is_known]

    def shares(sizes: np.ndarray) -> tuple[float, ...]:
        return tuple(float(f"{share:.6g}") for share in (sizes / total).tolist())

    missing = float(np.average(~is_known, weights=weights))
    if n_categories is not None or not len(known):
        sizes = np.bincount(known.astype(np.int64), own, n_categories or 0)
        return Distribution(len(codes), missing, shares(sizes))
    ordered = np.sort(known)
    edges = np.unique(ordered[np.arange(N_BINS) * len(ordered) // N_BINS][1:])
    edges = edges[edges < ordered[-1]]
    if own is None:
        sizes = np.diff([0, *np.searchsorted(ordered, edges, "right"), len(ordered)])
    else:
        sizes = np.bincount(np.searchsorted(edges, known), own, len(edges) + 1)
    return Distribution(
        len(codes),
        missing,
        shares(sizes),
        edges=tuple(edges.tolist()),
        low=float(ordered[0]),
        high=float(ordered[-1]),
        whole=np.array_equal(ordered, np.rint(ordered)),
    )
