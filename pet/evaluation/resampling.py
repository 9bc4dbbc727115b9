"""The bootstrap of weighted means, by row or by group."""

import numpy as np

RESAMPLES = 2000
MOST_BLOCKS = 4000
LEAST_UNITS = 30  # a bootstrap of fewer is far too sure of itself


class Bootstrap:
    """Rows that share a number in `units` are drawn together. Every call uses the same draws,
    so that figures from two calls are paired."""

    def __init__(self, units: np.ndarray, weights: np.ndarray) -> None:
        # Resampling random blocks of rows gives the same spread, at a cost that does not grow.
        random, n_units = np.random.default_rng(0), int(units.max()) + 1
        n_blocks = min(n_units, MOST_BLOCKS)
        self.blocks, self.weights = random.permutation(n_units)[units] % n_blocks, weights
        self.n_units = int(np.count_nonzero(np.bincount(units, weights)))
        self.times_drawn = np.empty((RESAMPLES, n_blocks))
        for times in self.times_drawn:
            times[:] = np.bincount(random.integers(n_blocks, size=n_blocks), minlength=n_blocks)
        self.sizes = self.times_drawn @ np.bincount(self.blocks, weights) + 1e-300

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values` in each resample."""
        return self.times_drawn @ np.bincount(self.blocks, self.weights * values) / self.sizes

    def interval(self, values: np.ndarray) -> tuple[float, float]:
        """The 90% interval of their mean."""
        low, high = np.quantile(self.means(values), [0.05, 0.95]).tolist()
        return low, high
