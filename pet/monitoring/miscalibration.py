"""Predicted against observed, in a way that unknown outcomes cannot pass for a gap."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from pet.evaluation.verdict import Sample, percentages
from pet.monitoring.findings import surprise

MIN_ODDS = 1.25  # the least ratio of odds that matters overall
MIN_PART_ODDS, MIN_PART_SHARE = 1.5, 0.05  # the same in a part, and its least share of the events


@dataclass(frozen=True)
class Rates:
    """A class's predicted and observed rate in the rows of `name` whose outcome is known.

    `interval` is the 95% interval of `observed`. The rest is of all its rows: their `weight`, their
    mean probability, and the least and most that their rate can come to once all are known.
    """

    name: str
    class_name: str
    known: int
    predicted: float
    observed: float
    interval: tuple[float, float]
    weight: float
    predicted_of_all: float
    bounds: tuple[float, float]

    @classmethod
    def of(
        cls, name: str, class_name: str, sums: Mapping[str, float], efficiency: float
    ) -> "Rates":
        total, known, hits = sums["all"], sums["known"], sums["hits"]
        cases = Sample(np.array([hits, max(known - hits, 0)]) * efficiency, are_counts=True)
        return cls(
            name, class_name, int(sums["known_rows"]), sums["known_predicted"] / known,
            hits / known, cases.interval(np.array([True, False])), total,
            sums["predicted"] / total, (hits / total, (hits + total - known) / total),
        )  # fmt: skip

    @property
    def nearest(self) -> float:
        """The rate under the unknown outcomes that are kindest to the model."""
        return float(np.clip(self.predicted_of_all, *self.bounds))

    def is_off(self, least_odds: float, efficiency: float, fitted_on: float, limit: float) -> bool:
        """Whether the gap is large and beyond chance, however the unknown outcomes turn out.
        The prediction is itself an estimate, from `fitted_on` rows."""
        pair = np.clip([self.nearest, self.predicted_of_all], 1e-12, 1 - 1e-12)
        gap = surprise(pair[0], self.weight * efficiency, pair[1], fitted_on)
        return bool(np.ptp(logit(pair)) >= np.log(least_odds) and gap > limit)

    def __str__(self) -> str:
        is_low = self.nearest > self.predicted_of_all
        predicted, observed = percentages(self.predicted_of_all, self.nearest)
        bound = "" if np.ptp(self.bounds) < 1e-9 else "at least " if is_low else "at most "
        direction = "too low" if is_low else "too high"
        return f"{direction}: it was {predicted} where {bound}{observed} happened"
