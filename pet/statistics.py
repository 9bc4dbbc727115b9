"""The small pieces of statistics that every layer shares."""

import numpy as np

_MIX = np.uint64(0xBF58476D1CE4E5B9)


def effective_rows(weights: np.ndarray) -> float:
    """Kish's effective sample size: the number of equal rows that carry as much evidence."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / np.sum(scaled**2))


def as_evidence(weights: np.ndarray) -> np.ndarray:
    """The weights, scaled to add up to their effective sample size."""
    return weights * (effective_rows(weights) / weights.sum())


def row_hashes(matrix: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row. Stored models keep these, so they must never change.

    Of the encoded values, so that no file format, column order or spelling changes them.
    Fractions count to float32's precision, which a trip through CSV or Excel keeps.
    """
    hashes = np.zeros(matrix.shape[1], np.uint64)
    for values in matrix:
        with np.errstate(over="ignore"):
            rounded = np.where(values == np.rint(values), values, values.astype(np.float32))
        hashes ^= np.where(np.isnan(values), np.inf, rounded + 0.0).view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(31)) * _MIX + np.uint64(1)
    return hashes


def numbered(keys: np.ndarray) -> np.ndarray:
    """Each key's place among the distinct keys."""
    return np.unique(keys, return_inverse=True)[1]


def drawn_evenly(weights: np.ndarray, size: int) -> np.ndarray:
    """The places of `size` rows, at even steps along the running sum of their weights."""
    reached = np.cumsum(weights)
    return np.searchsorted(reached, (np.arange(size) + 0.5) / size * reached[-1])


def equal_bands(values: np.ndarray, weights: np.ndarray, n_bands: int) -> np.ndarray:
    """Each value's band, from the lowest up. Bands have about equal weight, but equal values
    share one, so there may be fewer."""
    places = numbered(values)
    sizes = np.bincount(places, weights)
    middles = (np.cumsum(sizes) - sizes / 2) / max(sizes.sum(), 1e-300)
    return numbered(np.minimum(middles * n_bands // 1, n_bands - 1))[places]


def largest_first(sizes: np.ndarray) -> np.ndarray:
    """The places of the sizes, from the largest down. Ties keep their order."""
    return np.argsort(-sizes, kind="stable")


def seven_digits(values: np.ndarray) -> np.ndarray:
    """Fitted values without their further digits, which are noise and double the stored size."""
    return values.astype(np.float32).astype(np.float64)
