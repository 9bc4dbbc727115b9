"""Each segment's rate over the highest or the lowest, with an interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pet.evaluation.resampling import SampleDesign
from pet.evaluation.verdict import LEVEL, judge

Interval = tuple[float, float | None]  # without an upper end, the ratio could be of any size


class Ratio(NamedTuple):
    """A ratio and its interval. It has no `value` if the rate that it is held to is zero."""

    value: float | None = None
    interval: Interval | None = None


class Part(NamedTuple):
    """A segment's rows, and how they count. Only a large one can be the reference."""

    rows: np.ndarray
    sample: SampleDesign
    is_large: bool


def rate_interval(
    hits: np.ndarray, sample: SampleDesign, level: float = LEVEL
) -> tuple[float, float]:
    """The interval that a verdict gives to a rate."""
    return judge("", hits, hits, sample, level).interval


def _correlations(values: np.ndarray, rates: np.ndarray, parts: Sequence[Part]) -> np.ndarray:
    """How the segments' rates vary together, through the groups that have rows in several."""
    groups = [part.sample.groups for part in parts if part.sample.groups is not None]
    if not groups:
        return np.eye(len(parts))
    residuals = [
        part.sample.weights * (values[part.rows] - rate)
        for part, rate in zip(parts, rates, strict=True)
    ]
    starts = np.cumsum([0, *map(len, groups)])
    by_group = csr_array((np.concatenate(residuals), np.concatenate(groups), starts))
    covariances = (by_group @ by_group.T).toarray()
    spreads = np.sqrt(covariances.diagonal())
    return covariances / np.maximum(np.outer(spreads, spreads), 1e-300)


def _lower_ends(rates: np.ndarray, ends: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """The lower end of each rate over each other, from the `ends` of the rates' own intervals.
    It is Donner and Zou's recovery of variances."""
    below = rates - ends[:, 0]
    above = ends[:, 1] - rates
    product = np.outer(rates, rates) - correlations * np.outer(below, above)
    top = (rates**2 - below**2)[:, None]
    bottom = rates**2 - above**2
    root = np.sqrt(np.maximum(product**2 - top * bottom, 0))
    return top / np.maximum(product + root, 1e-300)


class Rates:
    """The mean of each row's value, from 0 to 1, in some segments of which at least one is large.

    The segment that looks highest may not be so in truth. A rate over the highest is the least of
    its ratios to all the large segments, so each end of its interval is the least of theirs. The
    least of many upper ends is too low by chance, and so those share their risk.
    """

    def __init__(self, values: np.ndarray, parts: Sequence[Part]) -> None:
        self.means = np.array([part.sample.mean(values[part.rows]) for part in parts])
        self.large = np.flatnonzero([part.is_large for part in parts])
        correlations = _correlations(values, self.means, parts)
        n_rivals = max(len(self.large) - all(part.is_large for part in parts), 1)

        def lower_ends(level: float) -> np.ndarray:
            ends = [rate_interval(values[part.rows], part.sample, level) for part in parts]
            found = _lower_ends(self.means, np.array(ends), correlations)
            np.fill_diagonal(found, 1)
            return found

        self._alone = lower_ends(LEVEL)
        self._jointly = lower_ends(1 - (1 - LEVEL) / n_rivals)

    def over_highest(self) -> list[Ratio]:
        lows = self._alone[:, self.large].min(axis=1)
        inverses = self._jointly[self.large].max(axis=0)
        return self._over(self.means[self.large].max(), lows, inverses)

    def over_lowest(self) -> list[Ratio]:
        lows = self._jointly[:, self.large].max(axis=1)
        inverses = self._alone[self.large].min(axis=0)
        return self._over(self.means[self.large].min(), lows, inverses)

    def _over(self, reference: float, lows: np.ndarray, inverses: np.ndarray) -> list[Ratio]:
        """`inverses` are those of the upper ends."""
        return [
            Ratio(
                float(mean / reference) if reference else None,
                (float(low), float(1 / inverse) if inverse else None),
            )
            for mean, low, inverse in zip(self.means, lows, inverses, strict=True)
        ]
