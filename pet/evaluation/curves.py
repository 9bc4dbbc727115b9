"""The figures of a report: each class's curves, the metrics with their intervals, and deciles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pet.evaluation.assessment import Assessment
from pet.evaluation.resampling import SampleDesign
from pet.evaluation.verdict import Verdict, judge, shared_level
from pet.explanations.summary import shown_class
from pet.metrics import (
    N_BINS,
    NAMES,
    auc,
    chance_calibration_error,
    row_half_brier,
    row_log_loss,
    score_steps,
)
from pet.statistics import equal_bands, largest_first

MIN_CASES = 10  # of a class; fewer cannot show how their ranks vary

Points = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Curve:
    """One class against the rest."""

    place: int  # among the classes
    name: str
    scores: np.ndarray
    hits: np.ndarray
    weights: np.ndarray

    @cached_property
    def area(self) -> float:
        return auc(self.scores, self.hits, self.weights)

    @cached_property
    def rate(self) -> float:
        return float(np.average(self.hits, weights=self.weights))

    @cached_property
    def step(self) -> np.ndarray:
        return score_steps(self.scores)

    @cached_property
    def roc(self) -> Points:
        """The false and the true positive rate at each distinct score, from the highest down."""
        good = np.cumsum(np.bincount(self.step + 1, self.weights * self.hits))
        bad = np.cumsum(np.bincount(self.step + 1, self.weights * ~self.hits))
        return bad / bad[-1], good / good[-1]

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the most by which the true rate leads the false."""
        false, true = self.roc
        return float(np.max(true - false))

    def gains(self) -> Points:
        false, true = self.roc
        return self.rate * true + (1 - self.rate) * false, true

    def lift(self) -> Points:
        taken = np.linspace(0.01, 1, 100)
        return taken, np.interp(taken, *self.gains()) / taken

    def costs(self, ratios: np.ndarray) -> np.ndarray:
        """For each cost of a miss in false alarms, the cost per row of the cheapest action, of
        acting above 50%, and of treating all rows alike."""
        order = np.argsort(self.scores)
        weights = self.weights[order] / self.weights.sum()
        missed = np.append(0, np.cumsum(weights * self.hits[order]))
        spared = np.append(0, np.cumsum(weights * ~self.hits[order]))
        thresholds = np.broadcast_arrays(1 / (1 + ratios), 0.5)
        at = np.searchsorted(self.scores[order], thresholds, "right")
        alike = np.minimum(ratios * missed[-1], spared[-1])
        return np.vstack([ratios * missed[at] + spared[-1] - spared[at], alike])


def curves_of(assessment: Assessment) -> list[Curve]:
    """The rarer of two classes, or each of more that the rows have, the commonest first."""
    classes = assessment.model.classes
    weights = assessment.weights
    sizes = np.bincount(assessment.labels, weights, len(classes))
    shown = shown_class(assessment.model)
    return [
        Curve(c, classes[c], assessment.probabilities[:, c], assessment.labels == c, weights)
        for c in largest_first(sizes).tolist()
        if 0 < sizes[c] < sizes.sum() and shown in (None, c)
    ]


@dataclass(frozen=True)
class Metric:
    """A figure beside a `baseline`: what predicting the class frequencies would score. That has
    next to no calibration error, whose baseline is instead what right probabilities would show."""

    name: str
    value: float
    baseline: float
    interval: tuple[float, float] | None


def _influences(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Each row's influence on the AUC and on KS. Both have a weighted mean of 0."""
    step = curve.step
    false, true = curve.roc
    beaten = 1 - (false[step] + false[step + 1]) / 2
    beating = (true[step] + true[step + 1]) / 2
    cut = np.argmax(true - false)
    share = np.where(curve.hits, curve.rate, 1 - curve.rate)
    on_area = np.where(curve.hits, beaten, beating) - curve.area
    on_ks = np.where(curve.hits, (step < cut) - true[cut], false[cut] - (step < cut))
    return on_area / share, on_ks / share


def gini_interval(curve: Curve, sample: SampleDesign) -> tuple[float, float] | None:
    """The 90% interval of a curve's Gini, from its rows' influences; None for too few cases."""
    cases = sample.weights > 0 if sample.cases is None else sample.cases
    if not sample.has_enough or np.bincount(curve.hits, cases, 2).min() < MIN_CASES:
        return None
    influences = 2 * _influences(curve)[0]
    if sample.groups is None:
        variance = sample.weights @ influences**2
    else:
        variance = np.sum(np.bincount(sample.groups, sample.weights * influences) ** 2)
    reach = float(ndtri(0.95) * np.sqrt(variance) / sample.weights.sum())
    gini = 2 * curve.area - 1
    return max(gini - reach, -1.0), min(gini + reach, 1.0)


def _ranking_values(curves: list[Curve]) -> dict[str, np.ndarray]:
    """For AUC, Gini and KS, a value for each row whose weighted mean is that figure, and varies
    as it does. So no resample needs sorting."""
    area = np.zeros(len(curves[0].scores))
    ks = area.copy()
    for curve in curves:
        on_area, on_ks = _influences(curve)
        own = 1 if len(curves) == 1 else curve.hits
        share = 1 if len(curves) == 1 else curve.rate
        area += own * curve.area + share * on_area
        ks += own * curve.ks + share * on_ks
    return {"AUC": area, "Gini": 2 * area - 1, "KS": ks}


def metrics_of(assessment: Assessment, curves: list[Curve]) -> list[Metric]:
    """The metrics. Calibration error has no interval, since noise only ever adds to it."""
    sample = assessment.sample
    labels = assessment.labels
    sizes = np.bincount(labels, sample.weights > 0 if sample.cases is None else sample.cases)
    is_ranked = sizes.sum() - sizes.max() >= MIN_CASES
    found = []
    for name, values in _ranking_values(curves).items() if curves else ():
        interval = sample.interval(values) if is_ranked else None
        if interval:
            interval = max(interval[0], -1.0 if name == "Gini" else 0.0), min(interval[1], 1.0)
        found.append(Metric(name, sample.mean(values), 0.5 if name == "AUC" else 0.0, interval))
    stored = assessment.metrics()
    for name, loss in {"log_loss": row_log_loss, "half_brier": row_half_brier}.items():
        key = f"{assessment.split}_{name}"
        interval = sample.interval(loss(assessment.probabilities, labels))
        found.append(Metric(NAMES[name], stored[key], stored[f"{key}_baseline"], interval))
    error = stored[f"{assessment.split}_calibration_error"]
    chance = chance_calibration_error(assessment.probabilities, sample.weights, sample.are_counts)
    return [*found, Metric(NAMES["calibration_error"], error, chance, None)]


@dataclass(frozen=True)
class Deciles:
    """The bins, from the highest probabilities down. Each array has an entry for each."""

    of_class: str | None  # None stands for each row's likeliest class
    rows: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    share: np.ndarray  # of the weight
    verdicts: list[Verdict]

    @property
    def found(self) -> np.ndarray:
        """The share of all hits that lie in each bin or above it."""
        hits = np.cumsum(self.share * [each.observed for each in self.verdicts])
        return hits / (hits[-1] or 1)


def deciles_of(assessment: Assessment) -> Deciles:
    """The deciles of the rarer of two classes, or else of each row's likeliest. Their intervals
    are widened so that chance alone faults any of them no more often than one verdict."""
    found = assessment.take(assessment.weights > 0)
    shown = shown_class(found.model)
    judged = found.probabilities.argmax(axis=1) if shown is None else shown
    scores = found.probabilities[np.arange(len(found.labels)), judged]
    hits = found.labels == judged
    bins = equal_bands(-scores, found.weights, N_BINS)
    parts = [np.flatnonzero(bins == number) for number in range(bins.max() + 1)]
    level = shared_level(len(parts))
    sample = found.sample
    return Deciles(
        of_class=None if shown is None else found.model.classes[shown],
        rows=np.bincount(bins, sample.cases),
        lowest=np.array([scores[rows].min() for rows in parts]),
        highest=np.array([scores[rows].max() for rows in parts]),
        share=np.bincount(bins, found.weights) / found.weights.sum(),
        verdicts=[judge("", scores[rows], hits[rows], sample.take(rows), level) for rows in parts],
    )
