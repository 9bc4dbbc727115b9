"""The bootstrap of weighted means, by row, by group or by case."""

from abc import ABC, abstractmethod

import numpy as np

RESAMPLES = 2000
MAX_BLOCKS = 4000
MIN_UNITS = 30  # a bootstrap of fewer is far too sure of itself


class Resampling(ABC):
    """A way to draw resamples of the rows."""

    n_units: int

    @abstractmethod
    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values` in each resample."""

    def interval(self, values: np.ndarray) -> tuple[float, float]:
        """The 90% interval of their mean."""
        low, high = np.quantile(self.means(values), [0.05, 0.95]).tolist()
        return low, high


class Bootstrap(Resampling):
    """The bootstrap by row or by group.

    Rows that share a number in `units` are drawn together. Every call uses the same draws,
    so that figures from two calls are paired.
    """

    def __init__(self, units: np.ndarray, weights: np.ndarray) -> None:
        # Resampling random blocks of rows gives the same spread, at a cost that does not grow.
        random = np.random.default_rng(0)
        n_units = int(units.max()) + 1
        n_blocks = min(n_units, MAX_BLOCKS)
        self.blocks = random.permutation(n_units)[units] % n_blocks
        self.weights = weights
        self.n_units = int(np.count_nonzero(np.bincount(units, weights)))
        self.times_drawn = np.empty((RESAMPLES, n_blocks))
        for times in self.times_drawn:
            times[:] = np.bincount(random.integers(n_blocks, size=n_blocks), minlength=n_blocks)
        self.sizes = self.times_drawn @ np.bincount(self.blocks, weights) + 1e-300

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.times_drawn @ np.bincount(self.blocks, self.weights * values) / self.sizes


class CaseBootstrap(Resampling):
    """Draws the cases of a table of counts one by one, as from the rows written out."""

    def __init__(self, cases: np.ndarray) -> None:
        random = np.random.default_rng(0)
        self.n_units = int(cases.sum())
        self.shares = cases / self.n_units
        self.blocks = np.arange(len(cases)) % MAX_BLOCKS
        if len(cases) <= MAX_BLOCKS:
            self.scales = np.ones(len(cases))
            drawn = random.multinomial(self.n_units, self.shares, RESAMPLES)
            self.shifts = drawn / self.n_units - self.shares
        else:  # so many cases have a normal mean; random signs keep a block's rows independent
            self.scales = random.choice([-1, 1], len(cases)) * np.sqrt(cases) / self.n_units
            self.shifts = random.standard_normal((RESAMPLES, MAX_BLOCKS))

    def means(self, values: np.ndarray) -> np.ndarray:
        mean = self.shares @ values
        return mean + self.shifts @ np.bincount(self.blocks, self.scales * (values - mean))
