"""The report's metrics, each with its baseline and its 90% interval.

AUC and KS are not means over the rows. Each is resampled through its influence values, whose mean
varies as it does, so no resample needs sorting.
"""

from dataclasses import dataclass

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.evaluation.resampling import MIN_UNITS, Resampling
from pet.metrics import NAMES, TIE, row_half_brier, row_log_loss
from pet.report.curves import Curve

MIN_CASES = 10  # of a class; fewer cannot show how their ranks vary


@dataclass(frozen=True)
class Metric:
    """A figure, and what predicting the class frequencies would score."""

    name: str
    value: float
    baseline: float
    interval: tuple[float, float] | None


def _influences(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Each row's influence on the AUC and on KS. Both have a weighted mean of 0."""
    order = np.argsort(-curve.scores)
    step = np.empty(len(curve.scores), np.int64)
    step[order] = np.cumsum(np.append(0, -np.diff(curve.scores[order]) > TIE))
    false, true = curve.roc
    beaten = 1 - (false[step] + false[step + 1]) / 2
    beating = (true[step] + true[step + 1]) / 2
    cut = np.argmax(true - false)
    share = np.where(curve.hits, curve.rate, 1 - curve.rate)
    on_area = np.where(curve.hits, beaten, beating) - curve.area
    on_ks = np.where(curve.hits, (step < cut) - true[cut], false[cut] - (step < cut))
    return on_area / share, on_ks / share


def _ranking_values(curves: list[Curve]) -> dict[str, np.ndarray]:
    """For AUC, Gini and KS, a value for each row whose weighted mean is that figure."""
    area, ks = np.zeros((2, len(curves[0].scores)))
    for curve in curves:
        on_area, on_ks = _influences(curve)
        own, share = (1, 1.0) if len(curves) == 1 else (curve.hits, curve.rate)
        area += own * curve.area + share * on_area
        ks += own * curve.ks + share * on_ks
    return {"AUC": area, "Gini": 2 * area - 1, "KS": ks}


def metrics_of(assessment: Assessment, curves: list[Curve], bootstrap: Resampling) -> list[Metric]:
    """The metrics. Calibration error has no interval, since noise only ever adds to it."""
    stored = assessment.metrics()
    scored = (assessment.probabilities, assessment.labels)
    is_enough = bootstrap.n_units >= MIN_UNITS
    found = []
    if curves:
        cases = assessment.sample.cases
        sizes = np.bincount(assessment.labels, assessment.weights > 0 if cases is None else cases)
        is_ranked = is_enough and sizes.sum() - sizes.max() >= MIN_CASES
        for name, values in _ranking_values(curves).items():
            low, high = bootstrap.interval(values)
            interval = max(low, -1.0 if name == "Gini" else 0.0), min(high, 1.0)
            value = float(np.average(values, weights=assessment.weights))
            found.append(
                Metric(name, value, 0.5 * (name == "AUC"), interval if is_ranked else None)
            )
    for name, loss in (
        ("log_loss", row_log_loss),
        ("half_brier", row_half_brier),
        ("calibration_error", None),
    ):
        key = f"{assessment.split}_{name}"
        spread = bootstrap.interval(loss(*scored)) if loss and is_enough else None
        found.append(Metric(NAMES[name], stored[key], stored[f"{key}_baseline"], spread))
    return found
