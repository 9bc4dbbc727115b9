"""How well a model ranks each class against the rest: the figures, and their charts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.explanations.summary import shown_class
from pet.metrics import auc, steps
from pet.report.charts import N_COLOURS, Axis, Chart, Series, percent, short

MAX_CURVES = 40
MAX_NAMED = 4  # when the classes outnumber the colours
MAX_POINTS = 150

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
    def roc(self) -> Points:
        """The false and the true positive rate at each distinct score, from the highest down."""
        good, bad = (
            np.append(0, np.cumsum(x)) for x in steps(self.scores, self.hits, self.weights)
        )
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


def curves_of(assessment: Assessment) -> list[Curve]:
    """The rarer of two classes, or each of more that the rows have, the commonest first."""
    classes = assessment.model.classes
    weights = assessment.weights
    sizes = np.bincount(assessment.labels, weights, len(classes))
    shown = shown_class(assessment.model)
    return [
        Curve(c, short(classes[c]), assessment.probabilities[:, c], assessment.labels == c, weights)
        for c in np.argsort(-sizes, kind="stable").tolist()
        if 0 < sizes[c] < sizes.sum() and shown in (None, c)
    ]


def class_colour(place: int, rank: int, n_classes: int) -> int:
    """A class's own colour if there are enough for all, or else that of its rank in the chart."""
    return place if 2 < n_classes <= N_COLOURS else rank


def _lines(curves: list[Curve], points: Callable[[Curve], Points], n_classes: int) -> list[Series]:
    """The classes that are hardest to rank in colour, and the rest in grey behind them."""
    n_named = n_classes if n_classes <= N_COLOURS else MAX_NAMED
    named: list[Series] = []
    others: list[Series] = []
    for rank, curve in enumerate(sorted(curves, key=lambda curve: curve.area)):
        x, y = points(curve)
        along = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)) / max(y.max(), 1)))
        shown = np.unique(np.searchsorted(along, np.linspace(0, along[-1], MAX_POINTS)))
        if rank < n_named:
            colour = class_colour(curve.place, rank, n_classes)
            named.append(Series(x[shown], y[shown], curve.name, colour=colour))
        else:
            name = "" if others else f"{len(curves) - rank} easier classes"
            others.append(Series(x[shown], y[shown], name, colour=None))
    return others + named


def ranking_charts(curves: list[Curve], n_classes: int) -> list[Chart]:
    """The ROC curve, the gains and the lift."""

    def shares(title: str) -> Axis:
        return Axis.fitting(title, [0, 1], percent)

    curves = curves[:MAX_CURVES]
    taken = shares("share of rows taken, best first")
    chance = Series([0, 1], [0, 1], look="guide", colour=None)
    lifts = _lines(curves, Curve.lift, n_classes)
    return [
        Chart(
            "ROC curve",
            "How well the scores rank a class above the rest.",
            shares("false positive rate"),
            shares("true positive rate"),
            [chance, *_lines(curves, lambda curve: curve.roc, n_classes)],
        ),
        Chart(
            "Gains",
            "How much of a class you find by working down its ranking.",
            taken,
            shares("share of the class found"),
            [chance, *_lines(curves, Curve.gains, n_classes)],
        ),
        Chart(
            "Lift",
            "How much richer the top of the ranking is than a random pick.",
            taken,
            Axis.fitting("times the base rate", [0, *(np.max(each.y) for each in lifts)]),
            [Series([0, 1], [1, 1], look="guide", colour=None), *lifts],
        ),
    ]


def cost_chart(curves: list[Curve]) -> Chart:
    """The cost of three ways to decide, against the cost of a miss; a mean over the classes."""
    powers = np.linspace(-1, 2, 61)
    ratios = 10**powers
    paid = np.zeros((3, len(powers)))
    for curve in (curves := curves[:MAX_CURVES]):
        order = np.argsort(curve.scores)
        weights = curve.weights[order] / curve.weights.sum()
        hits = curve.hits[order]
        missed, spared = (np.append(0, np.cumsum(weights * each)) for each in (hits, ~hits))
        for row, thresholds in enumerate((1 / (1 + ratios), np.full(len(ratios), 0.5))):
            at = np.searchsorted(curve.scores[order], thresholds, "right")
            paid[row] += ratios * missed[at] + spared[-1] - spared[at]
        paid[2] += np.minimum(ratios * missed[-1], spared[-1])
    paid /= len(curves)
    costs = Axis.fitting("cost per row, in false alarms", [0, 1.05 * paid[2].max()])
    paid[paid > costs.high] = np.nan
    return Chart(
        "Cost against the cost ratio",
        "What deciding by expected cost saves, as a miss gets dearer than a false alarm.",
        Axis("cost of a miss, in false alarms", -1, 2, [(n, f"{10**n:g}") for n in range(-1, 3)]),
        costs,
        [
            Series(powers, paid[2], "no model", "guide", None),
            Series(powers, paid[1], "act above 50%", colour=1),
            Series(powers, paid[0], "cheapest action"),
        ],
    )
