"""How well one column predicts the label, out of fold. It finds both identifiers and leaks."""

from typing import NamedTuple

import numpy as np

_FOLDS = 5
_PRIOR_ROWS = 2  # each cell's class shares are shrunk as if by so many average rows
_MAX_COUNTS = 1_000_000  # of cells times classes


class ColumnScore(NamedTuple):
    """What a column gains over the base rates, on rows that it did not learn from."""

    skill: float  # the share of the Brier score that it removes
    z: float  # its evidence in standard errors; about standard normal for noise


def intervals(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each number's interval, cut at quantiles and where a class begins. 0 is for gaps."""
    is_filled = ~np.isnan(values)
    filled = np.sort(values[is_filled])
    step = 1 + len(filled) // int(4 * labels.max() + np.sqrt(len(values)))
    starts = np.full(labels.max() + 1, np.inf)
    np.minimum.at(starts, labels[is_filled], values[is_filled])
    cuts = np.union1d(filled[::step], starts)
    return np.where(is_filled, np.searchsorted(cuts, values, "right"), 0)


def folds_of(units: np.ndarray) -> np.ndarray:
    """A fold for each row. Rows of one unit, numbered from 0, share theirs."""
    return np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS


def column_score(
    cells: np.ndarray, labels: np.ndarray, folds: np.ndarray, weights: np.ndarray
) -> ColumnScore:
    """Predict each row by the class shares of its cell, a category or an interval, in the other
    folds. Cells and labels are numbered from 0."""
    prior = np.bincount(labels, weights) / weights.sum()
    cells = np.minimum(cells, _MAX_COUNTS // len(prior))
    counts = np.zeros((_FOLDS, cells.max() + 1, len(prior)))
    np.add.at(counts, (folds, cells, labels), weights)
    others = counts.sum(axis=0) - counts
    sizes = others.sum(axis=2, keepdims=True)
    shifts = (others - sizes * prior) / (sizes + _PRIOR_ROWS)
    agreement = weights * (shifts[folds, cells, labels] - (shifts @ prior)[folds, cells])
    gain = 2 * agreement.sum() - weights @ (shifts**2).sum(axis=2)[folds, cells]
    base = weights.sum() * (1 - prior @ prior)
    # Each pair of rows counts twice: once as each predicts the other.
    error = np.sqrt(2 * agreement @ agreement)
    return ColumnScore(gain / max(base, 1e-9), agreement.sum() / max(error, 1e-9))
