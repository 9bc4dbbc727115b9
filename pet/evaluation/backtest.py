"""Predicted against observed in each period and in each grade."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtri

from pet.decisions.scale import Scale
from pet.evaluation.assessment import Assessment
from pet.evaluation.curves import Curve, gini_interval
from pet.evaluation.verdict import Direction, Verdict, judge, shared_level

MAX_PERIODS = 36
MIN_FALL = 0.06  # in Gini: the 0.03 of AUC that monitoring takes for a finding
MIN_SEEN = 2 / 3  # of the best-seen grade's share of rows with outcomes
NO_DATE = "(no date)"
_MONTHS = {"month": 1, "quarter": 3, "year": 12}

Result = Direction | Literal["too few rows"]


@dataclass(frozen=True)
class Part:
    """One class's rates in a period or a grade.

    `share` is of the weight of all rows, and `outcomes` counts the rows with one that counts.
    `verdict` is None without any. `result` is its direction, unless the rows are too few for "in
    line" to mean anything. `gini` is that of the class against the rest, with a 90% interval.
    """

    name: str
    share: float
    outcomes: int
    verdict: Verdict | None
    result: Result
    gini: float | None = None
    gini_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class BackTest:
    """The `parts` by a `unit`: month, quarter, year or grade. Their intervals are widened so that
    chance alone faults any of them no more often than one verdict."""

    class_name: str
    unit: str
    parts: list[Part]
    limits: tuple[float, ...] = ()  # each grade's highest probability

    @property
    def weakly_ranked(self) -> list[str]:
        """The parts whose Gini is below the parts' median by much, and by more than chance."""
        ranked = [
            (part.name, part.gini, part.gini_interval[1] - part.gini)
            for part in self.parts
            if part.gini is not None and part.gini_interval
        ]
        if not ranked:
            return []
        median = np.median([gini for _, gini, _ in ranked])
        widening = ndtri((1 + shared_level(len(ranked))) / 2) / ndtri(0.95)
        return [
            name for name, gini, arm in ranked if median - gini >= max(MIN_FALL, widening * arm)
        ]


def _part(
    found: Assessment, place: int, rows: np.ndarray, name: str, share: float, level: float
) -> Part:
    known = rows[found.labels[rows] >= 0]
    if not len(known):
        return Part(name, share, 0, None, "not judged")
    class_name = found.model.classes[place]
    hits = found.labels[rows] == place
    sample = found.sample.take(rows)
    verdict = judge(class_name, found.probabilities[rows, place], hits, sample, level)
    result: Result = verdict.direction
    if result == "in line" and not verdict.has_enough(sample.effective_size(hits)[0]):
        result = "too few rows"
    hits = found.labels[known] == place
    if hits.all() or not hits.any():
        return Part(name, share, len(known), verdict, result)
    curve = Curve(place, class_name, found.probabilities[known, place], hits, found.weights[known])
    interval = gini_interval(curve, found.sample.take(known))
    return Part(name, share, len(known), verdict, result, 2 * curve.area - 1, interval)


def _parts(
    found: Assessment, place: int, numbers: np.ndarray, names: dict[int, str], sizes: np.ndarray
) -> list[Part]:
    """A part for each of the `names`, by the number that its rows have."""
    counts = found.weights > 0
    level = shared_level(len(np.unique(numbers[counts])))
    return [
        _part(found, place, np.flatnonzero(counts & (numbers == number)), name, share, level)
        for (number, name), share in zip(names.items(), (sizes / sizes.sum()).tolist(), strict=True)
    ]


def by_grade(found: Assessment, everyone: Assessment, scale: Scale | None) -> BackTest | None:
    """Each grade of a policy's scale; None if it has none."""
    if scale is None or not scale.grades:
        return None
    names = dict(enumerate(scale.grades))
    sizes = np.bincount(scale.grade_of(everyone.probabilities), everyone.weights, len(names))
    numbers = scale.grade_of(found.probabilities)
    parts = _parts(found, scale.place, numbers, names, sizes)
    # Where most of a grade was declined, the few outcomes are of its best rows.
    seen = np.bincount(numbers, found.weights, len(names)) / sizes.clip(1e-300)
    for at in np.flatnonzero(seen < MIN_SEEN * seen.max()):
        if parts[at].result == "in line":
            parts[at] = replace(parts[at], result="not judged")
    return BackTest(scale.class_name, "grade", parts, tuple(scale.grades.values()))


def _periods(times: np.ndarray, n_months: int) -> np.ndarray:
    """Each time's period since 1970. A gap's number is above them all."""
    months = np.nan_to_num(times).astype(np.int64).astype("M8[ms]").astype("M8[M]")
    return np.where(np.isnan(times), np.inf, months.astype(np.int64) // n_months)


def _period_name(period: float, unit: str) -> str:
    if np.isinf(period):
        return NO_DATE
    year, within = divmod(int(period), 12 // _MONTHS[unit])
    endings = {"month": f"-{within + 1:02}", "quarter": f" Q{within + 1}", "year": ""}
    return f"{1970 + year}{endings[unit]}"


def by_period(found: Assessment, everyone: Assessment, place: int) -> BackTest | None:
    """Each month, or each quarter or year if there are many; None if the rows have no dates."""
    if found.times is None or everyone.times is None:
        return None
    for unit, n_months in _MONTHS.items():  # noqa: B007 - the last one is kept
        periods, places = np.unique(_periods(everyone.times, n_months), return_inverse=True)
        if len(periods) <= MAX_PERIODS:
            break
    names = dict(enumerate(_period_name(period, unit) for period in periods))
    numbers = np.searchsorted(periods, _periods(found.times, n_months))
    parts = _parts(found, place, numbers, names, np.bincount(places, everyone.weights))
    return BackTest(found.model.classes[place], unit, parts)
