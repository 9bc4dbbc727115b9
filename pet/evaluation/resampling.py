"""How rows count as evidence, and the bootstrap of their means: by row, by group or by case."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from pet.statistics import effective_rows, numbered

RESAMPLES = 2000
MAX_BLOCKS = 4000
MIN_UNITS = 30  # a bootstrap of fewer is far too sure of itself
FEW_EVENTS = 10  # with fewer hits or misses, their own spread says too little

Bootstrap = Callable[[np.ndarray], np.ndarray]  # each row's value, to each resample's mean


def _by_group(groups: np.ndarray, weights: np.ndarray) -> Bootstrap:
    """Draws the rows of one group together."""
    # Resampling random blocks of groups gives the same spread, at a cost that does not grow.
    random = np.random.default_rng(0)
    n_groups = groups.max() + 1
    n_blocks = min(n_groups, MAX_BLOCKS)
    blocks = random.permutation(n_groups)[groups] % n_blocks
    times_drawn = np.empty((RESAMPLES, n_blocks))
    for times in times_drawn:
        times[:] = np.bincount(random.integers(n_blocks, size=n_blocks), minlength=n_blocks)
    sizes = times_drawn @ np.bincount(blocks, weights) + 1e-300
    return lambda values: times_drawn @ np.bincount(blocks, weights * values) / sizes


def _by_case(cases: np.ndarray) -> Bootstrap:
    """Draws the cases of a table of counts one by one, as from the rows written out."""
    random = np.random.default_rng(0)
    n_cases = int(cases.sum())
    shares = cases / n_cases
    blocks = np.arange(len(cases)) % MAX_BLOCKS
    if len(cases) <= MAX_BLOCKS:
        scales = np.ones(len(cases))
        shifts = random.multinomial(n_cases, shares, RESAMPLES) / n_cases - shares
    else:  # so many cases have a normal mean; random signs keep a block's rows independent
        scales = random.choice([-1, 1], len(cases)) * np.sqrt(cases) / n_cases
        shifts = random.standard_normal((RESAMPLES, MAX_BLOCKS))

    def means(values: np.ndarray) -> np.ndarray:
        mean = shares @ values
        return mean + shifts @ np.bincount(blocks, scales * (values - mean))

    return means


@dataclass(frozen=True)
class SampleDesign:
    """How much each row counts, and which rows are one piece of evidence."""

    weights: np.ndarray
    groups: np.ndarray | None = None  # rows that stand or fall together share a number
    are_counts: bool = False  # each weight is a number of separate cases
    is_open: np.ndarray | None = None  # the rows whose outcomes may yet turn out either way

    @property
    def cases(self) -> np.ndarray | None:
        """Each row's cases, in a table of counts."""
        return np.rint(self.weights).astype(np.int64) if self.are_counts else None

    @property
    def has_enough(self) -> bool:
        """Whether there are enough cases, or groups, to resample."""
        if self.groups is None:
            return bool(np.rint(self.weights).sum() >= MIN_UNITS)
        return bool(np.count_nonzero(np.bincount(self.groups, self.weights)) >= MIN_UNITS)

    @cached_property
    def resampled(self) -> Bootstrap:
        """Every call uses the same draws, so that figures from two calls are paired."""
        if self.groups is None:
            return _by_case(np.rint(self.weights))
        return _by_group(self.groups, self.weights)

    def __getstate__(self) -> dict[str, object]:
        """What is cached is large, and is made again when it is needed."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def interval(self, values: np.ndarray) -> tuple[float, float] | None:
        """The 90% interval of their mean; None if there is too little to resample."""
        if not self.has_enough:
            return None
        low, high = np.quantile(self.resampled(values), [0.05, 0.95]).tolist()
        return low, high

    def weighted(self, factors: np.ndarray) -> "SampleDesign":
        """The same rows, with their weights multiplied."""
        return replace(self, weights=self.weights * factors)

    def take(self, rows: np.ndarray) -> "SampleDesign":
        groups = None if self.groups is None else self.groups[rows]
        is_open = None if self.is_open is None else self.is_open[rows]
        return SampleDesign(self.weights[rows], groups, self.are_counts, is_open)

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have weight, and the number of each one's group."""
        kept = np.flatnonzero(self.weights)
        return kept, np.arange(len(kept)) if self.groups is None else numbered(self.groups[kept])

    def effective_size(self, hits: np.ndarray) -> tuple[float, int | None]:
        """How many plain rows would measure the rate of `hits` as well as these do (Korn and
        Graubard's size), and the number of groups if any has several rows. A row may be a hit in
        part, such as by its probability."""
        if self.are_counts and self.groups is None:
            rate = self.mean(hits)
            variance = self.mean((hits - rate) ** 2)
            gain = rate * (1 - rate) / variance if hits.dtype != bool and variance > 1e-24 else 1
            return float(self.weights.sum() * gain), None
        kept, units = self._units
        shares = self.weights[kept] / self.weights.sum()
        hits = hits[kept]
        sizes = np.bincount(units, shares)
        hit = np.bincount(units, shares * hits)
        n_groups = len(sizes) if len(sizes) < len(kept) else None
        rate = hit.sum()
        kish = effective_rows(sizes)
        variance = np.sum((hit - rate * sizes) ** 2)
        size = rate * (1 - rate) / variance if variance > 1e-24 else kish
        if min(np.count_nonzero(hit), np.count_nonzero(sizes > hit)) < FEW_EVENTS:
            size = min(size, kish)
        if n_groups:  # groups that happen to agree are no better than their rows taken apart
            size = min(
                size,
                SampleDesign(self.weights[kept], None, self.are_counts).effective_size(hits)[0],
            )
        return float(size), n_groups
