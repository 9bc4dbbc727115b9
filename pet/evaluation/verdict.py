"""Predicted against observed for one class: is the model's level right on these rows?"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri, stdtrit

from pet.errors import quoted

LEVEL = 0.95
FEW_EVENTS = 10  # with fewer hits or misses, their own spread says too little

Direction = Literal["too low", "too high", "in line"]


@dataclass(frozen=True)
class Sample:
    """How much each row counts, and which rows are one piece of evidence."""

    weights: np.ndarray
    groups: np.ndarray | None = None  # rows that stand or fall together share a number
    are_counts: bool = False  # each weight is a number of separate cases

    def take(self, rows: np.ndarray) -> "Sample":
        groups = None if self.groups is None else self.groups[rows]
        return Sample(self.weights[rows], groups, self.are_counts)

    def effective_size(self, hits: np.ndarray) -> tuple[float, int | None]:
        """How many plain rows would measure the rate of `hits` as well as these do (Korn and
        Graubard's size), and the number of groups if any has several rows."""
        if self.are_counts and self.groups is None:
            return float(self.weights.sum()), None
        kept = np.flatnonzero(self.weights)
        shares, hits = self.weights[kept] / self.weights.sum(), hits[kept]
        units = np.arange(len(kept))
        if self.groups is not None:
            units = np.unique(self.groups[kept], return_inverse=True)[1]
        sizes, hit = np.bincount(units, shares), np.bincount(units, shares * hits)
        n_groups = len(sizes) if len(sizes) < len(kept) else None
        rate, kish = hit.sum(), 1 / (sizes @ sizes)
        variance = np.sum((hit - rate * sizes) ** 2)
        size = rate * (1 - rate) / variance if variance > 1e-24 else kish
        if min(np.count_nonzero(hit), np.count_nonzero(sizes > hit)) < FEW_EVENTS:
            size = min(size, kish)
        if n_groups:  # groups that happen to agree are no better than their rows taken apart
            size = min(
                size, Sample(self.weights[kept], None, self.are_counts).effective_size(hits)[0]
            )
        return float(size), n_groups

    def interval(self, hits: np.ndarray, level: float = LEVEL) -> tuple[float, float]:
        """Wilson's interval of the rate of `hits`, at their effective size."""
        size, n_groups = self.effective_size(hits)
        if n_groups == 1:
            return 0.0, 1.0
        rate, tail = float(np.average(hits, weights=self.weights)), (1 + level) / 2
        pull = float(stdtrit(n_groups - 1, tail) if n_groups else ndtri(tail)) ** 2 / size
        middle, half = rate + pull / 2, (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5
        low, high = (middle - half) / (1 + pull), (middle + half) / (1 + pull)
        return low if rate > 0 else 0.0, high if rate < 1 else 1.0


@dataclass(frozen=True)
class Verdict:
    """A class's mean predicted probability beside its observed rate. As text, it is a sentence.

    `interval` is that of the observed rate, at `level`. `direction` is "too low" or "too high" if
    the prediction lies outside it, and else "in line".
    """

    class_name: str
    predicted: float
    observed: float
    interval: tuple[float, float]
    direction: Direction
    level: float = LEVEL

    @property
    def distance(self) -> float:
        """The gap, in lengths of the interval's arm on that side: above 1 is outside."""
        arm = self.interval[self.predicted > self.observed] - self.observed
        return abs(self.predicted - self.observed) / max(abs(arm), 1e-12)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"sentence": str(self)}

    def __str__(self) -> str:
        rates = self.predicted, self.observed, *self.interval
        predicted, observed, low, high = percentages(*rates)
        figures = (
            f"it predicts {predicted} where {observed} happened "
            f"({100 * self.level:.4g}% interval {low} to {high})"
        )
        name = quoted(self.class_name)
        if self.direction == "in line":
            return f"These rows show no bias in the model's probability of {name}: {figures}."
        return f"The model's probability of {name} is {self.direction} on these rows: {figures}."


def percentages(*rates: float) -> list[str]:
    """Rates as text, with enough decimals to give the largest three digits."""
    decimals = int(np.clip(-np.floor(np.log10(max(*rates, 1e-9))), 1, 6))
    return [f"{rate:.{decimals}%}" for rate in rates]


def judge(
    class_name: str,
    predicted: np.ndarray,
    hits: np.ndarray,
    sample: Sample | None = None,
    level: float = LEVEL,
) -> Verdict:
    """The verdict on each row's probability of a class, given whether the row was of it."""
    sample = sample or Sample(np.ones(len(hits)))
    mean, observed = (float(np.average(x, weights=sample.weights)) for x in (predicted, hits))
    low, high = sample.interval(hits, level)
    direction: Direction = "too low" if mean < low else "too high" if mean > high else "in line"
    return Verdict(class_name, mean, observed, (low, high), direction, level)


def judge_classes(
    classes: tuple[str, ...], probabilities: np.ndarray, labels: np.ndarray, sample: Sample
) -> list[Verdict]:
    """Each class's verdict. The intervals widen with their number, so that a sound model is
    faulted no more often for having many classes. Two mirror each other, and are one test."""
    level = LEVEL if len(classes) <= 2 else 1 - (1 - LEVEL) / len(classes)
    return [
        judge(name, probabilities[:, place], labels == place, sample, level)
        for place, name in enumerate(classes)
    ]
