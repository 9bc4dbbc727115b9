"""What monitoring raises, and the test of significance that each finding must pass."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, ndtri, rel_entr

# Each family of tests has its part of a 5% chance of a false alarm, and divides it among them.
FEATURES_RISK = 0.015
SCORES_RISK = 0.01
OUTCOMES_RISK = 0.015
MIN_ODDS = 1.25  # the least ratio of odds that matters overall
MIN_PART_ODDS = 1.5  # and in a part of the rows

Remedy = Literal["check the feed", "retrain", "recalibrate", "wait for outcomes"]


@dataclass(frozen=True)
class Finding:
    """A change that is both large and beyond chance, with what to do about it."""

    kind: Literal["feed", "feature", "score", "actions", "calibration", "segment", "ranking"]
    subject: str
    remedy: Remedy
    sentence: str


def odds_apart(one: float, other: float) -> float:
    """The ratio of two rates' odds, the greater over the less."""
    return float(np.exp(np.ptp(logit(np.clip([one, other], 1e-12, 1 - 1e-12)))))


def critical(risk: float, n_tests: int = 1) -> float:
    """The standard errors that the largest of some gaps passes by chance with at most this risk."""
    return float(-ndtri(risk / 2 / max(n_tests, 1)))


def surprise(now: ArrayLike, rows: float, before: ArrayLike, rows_before: float) -> np.ndarray:
    """How many standard errors apart two samples' shares are. It is the root of the likelihood
    ratio statistic, which holds up near 0 and 1, where a difference over its error does not."""
    one = np.clip(now, 0, 1)
    other = np.clip(before, 0, 1)
    pooled = np.clip((rows * one + rows_before * other) / (rows + rows_before), 1e-15, 1 - 1e-15)
    gain = sum(
        size * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
        for size, share in ((rows, one), (rows_before, other))
    )
    return np.sqrt(2 * np.maximum(gain, 0))
