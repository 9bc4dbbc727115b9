"""Predicted against observed for one class: is the model's level right on these rows?"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from pet.errors import quoted
from pet.evaluation.missing_outcomes import HORIZON_ADVICE
from pet.evaluation.resampling import SampleDesign

LEVEL = 0.95
MIN_EVENTS = 5  # expected or seen; with fewer, hardly any prediction could be faulted

Direction = Literal["too low", "too high", "in line", "not judged"]


@dataclass(frozen=True)
class Verdict:
    """A class's mean predicted probability beside its observed rate. As text, it is a sentence.

    `interval` is that of the observed rate, at `level`. `direction` is "too low" or "too high" if
    the prediction lies outside it. Inside it, that is "in line", or "not judged" if an
    `open_share` of the rows may yet turn out either way.
    """

    class_name: str
    predicted: float
    observed: float
    interval: tuple[float, float]
    direction: Direction
    level: float = LEVEL
    open_share: float = 0.0

    @classmethod
    def of(
        cls,
        class_name: str,
        predicted: float,
        observed: float,
        size: float,
        level: float = LEVEL,
        open_share: float = 0.0,
    ) -> "Verdict":
        """The one test of predicted against observed: Clopper and Pearson's exact interval, for
        as much evidence as `size` plain rows give.

        `predicted` is the mean of all the rows, and `observed` the rate among those whose outcome
        is not open. The interval holds however the open ones turn out.
        """
        least = observed * (1 - open_share)
        tail = (1 - level) / 2
        low = _exact_lower_end(least, size, tail)
        high = 1 - _exact_lower_end(1 - least - open_share, size, tail)
        inside: Direction = "not judged" if open_share else "in line"
        direction = "too low" if predicted < low else "too high" if predicted > high else inside
        return cls(class_name, predicted, observed, (low, high), direction, level, open_share)

    @property
    def is_off(self) -> bool:
        return self.direction in ("too low", "too high")

    def has_enough(self, size: float) -> bool:
        """Whether `size` plain rows hold or predict enough cases for "in line" to mean anything."""
        rarer = max(min(rate, 1 - rate) for rate in (self.predicted, self.observed))
        return rarer * size >= MIN_EVENTS

    @property
    def nearest(self) -> float:
        """The rate under the open outcomes that are kindest to the model."""
        least = self.observed * (1 - self.open_share)
        return float(np.clip(self.predicted, least, least + self.open_share))

    @property
    def distance(self) -> float:
        """The gap, in lengths of the interval's arm on that side: above 1 is outside."""
        arm = self.interval[self.predicted > self.nearest] - self.nearest
        return abs(self.predicted - self.nearest) / max(abs(arm), 1e-12)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"sentence": str(self)}

    def __str__(self) -> str:
        predicted, nearest, low, high = percentages(self.predicted, self.nearest, *self.interval)
        name = quoted(self.class_name)
        if self.direction == "not judged":
            return (
                f"These rows cannot judge the model's probability of {name}: it predicts "
                f"{predicted}, and the missing outcomes leave the rate anywhere from {low} to "
                f"{high}. {HORIZON_ADVICE}."
            )
        if self.open_share:
            nearest = f"at {'least' if self.direction == 'too low' else 'most'} {nearest}"
        figures = (
            f"it predicts {predicted} where {nearest} happened "
            f"({100 * self.level:.4g}% interval {low} to {high})"
        )
        if self.direction == "in line":
            return f"On average, the probability of {name} is in line with these rows: {figures}."
        return f"The model's probability of {name} is {self.direction} on these rows: {figures}."


def _exact_lower_end(rate: float, size: float, tail: float) -> float:
    hits = min(rate, 1) * size
    return float(betaincinv(hits, size - hits + 1, tail)) if hits > 1e-9 else 0.0


def shared_level(n_tests: int) -> float:
    """The level at which chance faults any of several tests no more often than one at `LEVEL`."""
    return LEVEL if n_tests <= 1 else 1 - (1 - LEVEL) / n_tests


def percentages(*rates: float) -> list[str]:
    """Rates as text, with enough decimals to give the largest three digits."""
    decimals = int(np.clip(-np.floor(np.log10(max(*rates, 1e-9))), 1, 6))
    return [f"{rate:.{decimals}%}" for rate in rates]


def judge(
    class_name: str,
    predicted: np.ndarray,
    hits: np.ndarray,
    sample: SampleDesign | None = None,
    level: float = LEVEL,
) -> Verdict:
    """The verdict on each row's probability of a class, given whether the row was of it."""
    sample = sample or SampleDesign(np.ones(len(hits)))
    if not sample.weights.any():
        return Verdict.of(class_name, float(predicted.mean()), 0, 0, level, open_share=1)
    size, n_groups = sample.effective_size(hits)
    if n_groups:  # a few groups tell their own spread poorly
        tail = (1 + level) / 2
        size *= (ndtri(tail) / stdtrit(n_groups - 1, tail)) ** 2 if n_groups > 1 else 0
    open_share = 0.0 if sample.is_open is None else sample.mean(sample.is_open)
    observed = sample.mean(hits) / max(1 - open_share, 1e-300)
    return Verdict.of(class_name, sample.mean(predicted), observed, size, level, open_share)


def judge_classes(
    classes: tuple[str, ...], probabilities: np.ndarray, labels: np.ndarray, sample: SampleDesign
) -> list[Verdict]:
    """Each class's verdict. The intervals widen with their number, so that a sound model is
    faulted no more often for having many classes. Two mirror each other, and are one test."""
    level = shared_level(1 if len(classes) == 2 else len(classes))
    return [
        judge(name, probabilities[:, place], labels == place, sample, level)
        for place, name in enumerate(classes)
    ]
