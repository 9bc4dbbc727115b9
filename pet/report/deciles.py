"""Predicted against observed in ten bins of equal weight."""

from dataclasses import dataclass, replace

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.evaluation.verdict import LEVEL, Verdict, judge
from pet.explanations.summary import shown_class
from pet.metrics import N_BINS
from pet.report.charts import Axis, Chart, Series, percent, short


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

    def chart(self) -> Chart:
        """The reliability diagram."""
        points = np.array([[*v.interval, v.predicted, v.observed] for v in self.verdicts]).T
        y = Axis.fitting("observed", points, percent)
        caption = "A point for each decile"
        if np.median(points[2]) < points.max() / 5:  # a rare class would crowd the corner
            points = np.sqrt(points)
            caption = f"{caption}, on a square-root scale"
            y = Axis.fitting("observed", points, lambda root: percent(root**2))
            top = min(y.high, 1.05 * points.max())
            y = replace(y, high=top, ticks=[tick for tick in y.ticks if tick[0] <= top])
        low, high, predicted, observed = points
        what = "the likeliest class" if self.of_class is None else short(self.of_class)
        ends = [y.low, y.high]
        at = np.repeat(predicted, 2)
        return Chart(
            "Reliability",
            f"{caption}. The dashed line is perfect.",
            replace(y, title=f"predicted probability of {what}"),
            y,
            [
                Series(ends, ends, look="guide", colour=None),
                Series(at, Series.between(low, high), "its interval", "strokes", None),
                Series(predicted, observed, "observed", "dotted-line"),
            ],
        )


def _bins(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's bin. Equal scores share one, so there may be fewer than ten."""
    _, step = np.unique(-scores, return_inverse=True)
    sizes = np.bincount(step, weights)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique(np.minimum(middles * N_BINS, N_BINS - 1).astype(int), return_inverse=True)[1][
        step
    ]


def deciles_of(assessment: Assessment) -> Deciles:
    """The deciles of the rarer of two classes, or else of each row's likeliest. Their intervals
    are widened so that chance alone faults any of them no more often than one verdict."""
    found = assessment.take(assessment.weights > 0)
    shown = shown_class(found.model)
    judged = found.probabilities.argmax(axis=1) if shown is None else shown
    scores = found.probabilities[np.arange(len(found.labels)), judged]
    hits = found.labels == judged
    bins = _bins(scores, found.weights)
    parts = [np.flatnonzero(bins == number) for number in range(bins.max() + 1)]
    level = 1 - (1 - LEVEL) / len(parts)
    sample = found.sample
    return Deciles(
        of_class=None if shown is None else found.model.classes[shown],
        rows=np.bincount(bins, found.sample.cases),
        lowest=np.array([scores[rows].min() for rows in parts]),
        highest=np.array([scores[rows].max() for rows in parts]),
        share=np.bincount(bins, found.weights) / found.weights.sum(),
        verdicts=[judge("", scores[rows], hits[rows], sample.take(rows), level) for rows in parts],
    )
