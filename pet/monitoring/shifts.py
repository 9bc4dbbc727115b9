"""How far a feature's values have moved from those of training, and whether chance explains it."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binom, chi2

from pet.errors import quoted
from pet.evaluation.verdict import percentages
from pet.monitoring.findings import surprise
from pet.monitoring.measures import KnownShare
from pet.tables.kinds import UNSEEN
from pet.tables.schema import Feature

# A feature's bins are those of training, then two for odd values and one for gaps.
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


class Shift(NamedTuple):
    """A share of the known values that moved, in words too, and the chance of so much by luck."""

    size: float = 0.0
    words: str = ""
    chance: float = 1.0
    is_fall: bool = False  # more numbers are low


def _largest_change(feature: Feature, counts: np.ndarray, trained: np.ndarray) -> Shift:
    """In the share of one category, or of the values up to one edge."""
    now = counts[:LOW] / counts[:GAP].sum()
    before = trained / trained.sum()
    if not feature.is_categorical:
        now = np.cumsum(now) + counts[LOW] / counts[:GAP].sum()
        before = np.cumsum(before)
    # Only a fall in known words counts: training's own rows have more than new ones.
    changes = now - before if isinstance(feature, KnownShare) else np.abs(now - before)
    cut = int(np.argmax(changes.round(5)))
    if feature.is_categorical:
        values = quoted(feature.categories[cut])
    else:
        edge = typical_values(feature)[cut] if cut < len(now) - 1 else feature.bounds[1]
        values = f"up to {feature.text(edge if abs(edge) >= 1e6 else float(f'{edge:.6g}'))}"
    share, usual = percentages(now[cut], before[cut])
    gap = surprise(now[cut], counts[:GAP].sum(), before[cut], trained.sum())
    return Shift(
        float(abs(now[cut] - before[cut])),
        f"{share} are {values}, against {usual} in training",
        chi2.sf(gap**2, 1) * len(now),
        not feature.is_categorical and bool(now[cut] > before[cut]),
    )


def _reshuffle(counts: np.ndarray, trained: np.ndarray) -> Shift:
    """The share that moved among all the categories (their total variation distance), less what
    would move if the rows of each were dealt to the two tables at random."""
    n_rows = counts[:GAP].sum()
    part = n_rows / (n_rows + trained.sum())
    # Each unseen value counts as a category of its own, which can only overstate chance.
    pooled = np.append(counts[:LOW] + trained, 1)
    copies = np.append(pooled[:-1] > 0, counts[ODD])
    gaps = abs(np.append(counts[:LOW], 1) - part * pooled)
    whole = np.ceil(pooled.round(2))
    above = np.floor(part * whole) + 1
    by_chance = 2 * above * (1 - part) * binom.pmf(above, whole, part)  # De Moivre's mean deviation
    size = max(float(copies @ (gaps - by_chance) / 2 / n_rows / (1 - part)), 0.0)
    pearson = copies @ (gaps**2 / np.maximum(pooled, 1)) / part / (1 - part)
    words = f"{size:.1%} have moved among its categories, beyond what chance moves"
    return Shift(size, words, chi2.sf(pearson, max(copies.sum() - 1, 1)))


def shifts_of(feature: Feature, counts: np.ndarray) -> list[Shift]:
    """Each measure of a feature's shift, from the plain rows in each of its bins."""
    assert feature.distribution
    trained = training_shares(feature)[:LOW] * feature.distribution.rows
    if not counts[:GAP].any() or not trained.any():
        return [Shift()]
    found = [_largest_change(feature, counts, trained)]
    if feature.is_categorical:
        found.append(_reshuffle(counts, trained))
    return found
