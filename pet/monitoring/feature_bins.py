"""A feature's bins: those of training, then two for odd values and one for gaps."""

import numpy as np

from pet.tables.kinds import UNSEEN
from pet.tables.schema import Feature

LOW = -3  # far below the training range
ODD = -2  # far above it, unreadable, or an unseen category
GAP = -1


def training_shares(feature: Feature) -> np.ndarray:
    assert feature.distribution
    return np.array([*feature.distribution.shares, 0.0, 0.0, feature.distribution.missing])


def bins_of(feature: Feature, codes: np.ndarray) -> np.ndarray:
    """Each encoded value's bin."""
    seen = feature.distribution
    assert seen
    n_bins = len(seen.shares) - LOW
    if feature.is_categorical:
        bins = np.nan_to_num(codes, posinf=-1, neginf=-1).astype(np.int64)
        bins[bins < 0] = n_bins + ODD
    else:
        low, high = feature.bounds
        bins = np.searchsorted(seen.edges, codes)
        bins[codes < low] = n_bins + LOW
        bins[codes > high] = n_bins + ODD
    bins[np.isnan(codes)] = n_bins + GAP
    return bins


def typical_values(feature: Feature) -> np.ndarray:
    """An encoded value for each bin: one that training had, or just above the last edge."""
    seen = feature.distribution
    assert seen
    if feature.is_categorical:
        return np.array([*range(len(seen.shares)), UNSEEN, UNSEEN, np.nan])
    top = seen.high
    if len(seen.edges) > 1:  # the greatest value may be far out in a tail
        top = min(top, 2 * seen.edges[-1] - seen.edges[-2])
    return np.array([*(*seen.edges, top)[: len(seen.shares)], np.nan, np.nan, np.nan])
