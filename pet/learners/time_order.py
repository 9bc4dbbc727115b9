"""Telling whether a table's rows are in time order, and which of them are the latest."""

import numpy as np
import polars as pl
from scipy.stats import chi2_contingency

from pet.tables.training_set import TrainingSet

MIN_ROWS = 1500  # with fewer, the latest rows are too few to choose anything on
LATEST_SHARE = 0.25
N_PARTS = 10
MIN_FOLLOWING = 0.3  # the rank correlation of a score with the order of rows sorted by another
MAX_UNEXPLAINED = 0.03  # of the drift in such rows


def _trend(values: np.ndarray) -> float:
    """The correlation of a column's ranks with the order of the rows."""
    values = values[:: 1 + len(values) // 2000]
    ranks = np.unique(values[~np.isnan(values)], return_inverse=True)[1]
    if 2 * len(ranks) < len(values) or not ranks.any():
        return 0.0
    return float(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])


def _is_sorted(codes: np.ndarray) -> bool:
    """Whether a column of categories that is not almost constant is in order, either way."""
    codes = codes[~np.isnan(codes)].astype(np.int64)
    if not len(codes) or np.bincount(codes).max() > 0.99 * len(codes):
        return False
    steps = np.diff(codes)
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _is_sorted_by_score(labels: np.ndarray, unseen: np.ndarray) -> bool:
    """Whether the probabilities follow the order of the rows, and explain nearly all of the drift
    along it. Time leaves changes that no feature explains."""
    if max(abs(_trend(scores)) for scores in unseen.T) < MIN_FOLLOWING:
        return False
    hits = labels[:, None] == np.arange(unseen.shape[1])
    n_parts = 4 * N_PARTS
    rates = np.array([part.mean(axis=0) for part in np.array_split(hits, n_parts)])
    foreseen = np.array([part.mean(axis=0) for part in np.array_split(unseen, n_parts)])
    chance = np.mean(unseen * (1 - unseen)) * n_parts / len(labels)
    unexplained = np.mean((rates - foreseen) ** 2) - chance
    return bool(unexplained < MAX_UNEXPLAINED * rates.var(axis=0).mean())


def drifting_counts(labels: np.ndarray, n_classes: int, n_parts: int) -> np.ndarray | None:
    """The class counts (parts, classes) of equal runs of the rows, if their rates differ by more
    than chance would have it; else None."""
    parts = np.array_split(labels, n_parts)
    seen = np.array([np.bincount(part, minlength=n_classes) for part in parts])
    common = seen[:, seen.sum(axis=0) * len(parts[-1]) >= 2 * len(labels)]  # two rows to a part
    common = common[common.any(axis=1)]
    return seen if common.size and chi2_contingency(common).pvalue < 1e-4 else None


def direction_of_time(data: TrainingSet, unseen: np.ndarray) -> int:
    """1 if the rows run forwards in time, -1 if backwards, and else 0. They are in time order if a
    date follows their order, or if the classes drift along it and the table was not sorted by a
    category or a score. A table that is sorted by its label never is."""
    if np.count_nonzero(np.diff(data.labels)) < 4 * data.n_classes:
        return 0
    columns = list(zip(data.schema.features, data.matrix, strict=True))
    for feature, values in columns:
        if feature.is_date and abs(_trend(values)) > 0.9:
            return int(np.sign(_trend(values)))
    if drifting_counts(data.labels, data.n_classes, N_PARTS) is None:
        return 0
    codes = [values for feature, values in columns if feature.is_categorical]
    codes += [
        pl.Series(list(own), dtype=pl.String).rank("dense").to_numpy()
        for own in data.texts.values()
    ]
    is_sorted = any(map(_is_sorted, codes))
    return 0 if is_sorted or _is_sorted_by_score(data.labels, unseen) else 1


def _times(data: TrainingSet, unseen: np.ndarray) -> np.ndarray | None:
    if data.times is not None:
        return data.times
    direction = direction_of_time(data, unseen)
    return direction * np.arange(len(data)) if direction else None


def split_in_time(data: TrainingSet, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The places of the earlier rows and of the latest; None if time tells nothing here.

    `unseen` are the rows' out-of-bag probabilities. The latest leave out the groups that have
    earlier rows too, if enough others are left.
    """
    times = None if len(data) < MIN_ROWS else _times(data, unseen)
    if times is None:
        return None
    is_early = times <= np.quantile(times, 1 - LATEST_SHARE, method="lower")
    is_late = ~is_early
    fewest = MIN_ROWS * LATEST_SHARE / 2
    if data.groups is not None:
        is_new = is_late & ~np.isin(data.groups, data.groups[is_early])
        is_late = is_new if np.count_nonzero(is_new) >= fewest else is_late
    has_classes = all(np.ptp(data.labels[part]) > 0 for part in (is_early, is_late) if part.any())
    if np.count_nonzero(is_late) < fewest or not has_classes:
        return None
    return np.flatnonzero(is_early), np.flatnonzero(is_late)
