"""Predicted against observed in ten bins of equal weight, with a test of calibration."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrik, chdtrc

from pet.evaluation.assessment import Assessment
from pet.explanations.summary import shown_class
from pet.metrics import N_BINS
from pet.report.charts import Axis, Chart, Series, percent, short

MIN_VARIANCE = 3  # in cases; the count of a thinner bin is too far from normal to test alone


@dataclass(frozen=True)
class Deciles:
    """The bins, from the highest probabilities down. Each array has an entry for each."""

    of_class: str | None  # None stands for each row's likeliest class
    rows: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    share: np.ndarray  # of the weight
    predicted: np.ndarray
    observed: np.ndarray
    variance: np.ndarray  # of the observed rate, if the probabilities are right

    @property
    def found(self) -> np.ndarray:
        """The share of all hits that lie in each bin or above it."""
        hits = np.cumsum(self.share * self.observed)
        return hits / (hits[-1] or 1)

    @property
    def _trials(self) -> np.ndarray:
        """How many equal, independent cases would vary as each bin does."""
        return np.maximum(self.predicted * (1 - self.predicted) / self.variance, 1)

    @property
    def chance(self) -> np.ndarray:
        """The range (2, bins) that holds a right model's observed rate 9 times in 10, or more."""
        trials = np.rint(np.minimum(self._trials, 1e9))
        counts = bdtrik([[0.05], [0.95]], trials, np.clip(self.predicted, 1e-12, 1 - 1e-12))
        return np.ceil(np.nan_to_num(counts) - 1e-6).clip(0, trials) / trials

    @property
    def p_value(self) -> float | None:
        """That of the Hosmer-Lemeshow test, with thin bins joined; None with too few cases."""
        gaps = self.share * (self.observed - self.predicted)
        parts = np.column_stack(
            [gaps, self.share**2 * self.variance, self._trials**2 * self.variance]
        )
        joined = [np.zeros(3)]
        for part in parts:
            if joined[-1][2] >= MIN_VARIANCE:
                joined.append(np.zeros(3))
            joined[-1] += part
        if joined[-1][2] < MIN_VARIANCE:
            thin = joined.pop()
            if not joined:
                return None
            joined[-1] += thin
        gap, variance, _ = np.transpose(joined)
        # The model was not fitted to these bins, so no degree of freedom is lost.
        return float(chdtrc(len(joined), np.sum(gap**2 / variance)))

    def chart(self) -> Chart:
        """The reliability diagram."""
        points = np.array([*self.chance, self.predicted, self.observed])
        y, caption = Axis.fitting("observed", points, percent), "A point for each decile"
        if np.median(self.predicted) < points.max() / 5:  # a rare class would crowd the corner
            points, caption = np.sqrt(points), f"{caption}, on a square-root scale"
            y = Axis.fitting("observed", points, lambda root: percent(root**2))
            top = min(y.high, 1.05 * points.max())
            y = replace(y, high=top, ticks=[tick for tick in y.ticks if tick[0] <= top])
        low, high, predicted, observed = points
        what = "the likeliest class" if self.of_class is None else short(self.of_class)
        ends, at = [y.low, y.high], np.repeat(predicted, 2)
        return Chart(
            "Reliability",
            f"{caption}. The dashed line is perfect.",
            replace(y, title=f"predicted probability of {what}"),
            y,
            [
                Series(ends, ends, look="guide", colour=None),
                Series(at, Series.between(low, high), "range of chance", "strokes", None),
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


def deciles_of(assessment: Assessment, groups: np.ndarray | None = None) -> Deciles:
    """The deciles of the rarer of two classes, or else of each row's likeliest."""
    kept, shown = np.flatnonzero(assessment.weights), shown_class(assessment.model)
    likeliest = assessment.probabilities.argmax(axis=1)[kept]
    judged = likeliest if shown is None else shown
    scores, hits = assessment.probabilities[kept, judged], assessment.labels[kept] == judged
    weights, units = assessment.weights[kept], assessment.units
    cases = np.ones(len(kept)) if units.cases is None else units.cases[kept]
    weights = weights / weights.mean()
    bins = _bins(scores, weights)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins, weights * values)

    def case_weight(among: np.ndarray) -> np.ndarray:
        """What one case weighs in each row's bin. Hits and misses differ under priors."""
        squares, sizes = total(among * weights / cases), total(among)
        usual = squares.sum() / sizes.sum() if sizes.any() else 1.0
        return ((squares + usual**2) / (sizes + usual))[bins]

    size = np.bincount(bins, weights)
    weight = (1 - scores) * case_weight(hits) + scores * case_weight(~hits)
    variance = total(scores * (1 - scores) * weight) / size**2
    # Errors that go together within a group, or among copies, add to the variance.
    errors, numbers = weights * (hits - scores), (units.numbers if groups is None else groups)[kept]
    cells, cell = np.unique(numbers * N_BINS + bins, return_inverse=True)
    together = np.bincount(cells % N_BINS, np.bincount(cell, errors) ** 2)
    variance *= np.maximum(together / (np.bincount(bins, errors**2) + 1e-300), 1)
    lowest, highest = np.ones(len(size)), np.zeros(len(size))
    np.minimum.at(lowest, bins, scores)
    np.maximum.at(highest, bins, scores)
    return Deciles(
        None if shown is None else assessment.model.classes[shown],
        np.bincount(bins, cases),
        lowest,
        highest,
        size / size.sum(),
        total(scores) / size,
        total(hits) / size,
        np.maximum(variance, 1e-30),
    )
