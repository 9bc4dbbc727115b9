"""Scores for probabilities. `labels` are places in the classes; `weights` may be None."""

from collections.abc import Iterable

import numpy as np

Weights = np.ndarray | None

CLIP = 1e-15  # an uncalibrated tree can give the true class 0
TIE = 1e-12  # scores this close differ only by rounding
N_BINS = 10
NAMES = {
    "log_loss": "log-loss",
    "half_brier": "half-Brier",
    "auc": "AUC",
    "calibration_error": "calibration error",
}


def row_log_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's negative log-probability of its true class, in nats."""
    return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], CLIP))


def log_loss(probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None) -> float:
    """The mean of `row_log_loss`."""
    return float(np.average(row_log_loss(probabilities, labels), weights=weights))


def row_half_brier(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Half of each row's squared error, summed over the classes: from 0 to 1."""
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    return (squares + 1) / 2 - probabilities[np.arange(len(labels)), labels]


def half_brier(probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None) -> float:
    """The mean of `row_half_brier`."""
    return float(np.average(row_half_brier(probabilities, labels), weights=weights))


def score_steps(scores: np.ndarray) -> np.ndarray:
    """Each score's place among the distinct scores, from the highest down."""
    order = np.argsort(-scores)
    step = np.empty_like(order)
    step[order] = np.cumsum(np.append(0, -np.diff(scores[order]) > TIE))
    return step


def auc(scores: np.ndarray, hits: np.ndarray, weights: Weights = None) -> float:
    """The area under the ROC curve: the chance that a hit outscores a miss, ties counting half.
    A row may be a hit in part, such as by its probability."""
    step = score_steps(scores)
    weighted = 1.0 if weights is None else weights
    good = np.bincount(step, weighted * hits)
    bad = np.bincount(step, weighted * (1 - hits))
    return float(np.sum(bad * (np.cumsum(good) - good / 2)) / (good.sum() * bad.sum()))


def mean_auc(classes: Iterable[tuple[np.ndarray, np.ndarray]], weights: Weights) -> float | None:
    """The mean AUC of each class's scores and hits, by frequency. None with only one class."""
    areas = []
    sizes = []
    weighted = 1.0 if weights is None else weights
    for scores, hits in classes:
        if np.any(weighted * hits) and np.any(weighted * (1 - hits)):
            areas.append(auc(scores, hits, weights))
            sizes.append(np.sum(weighted * hits))
    return float(np.average(areas, weights=sizes)) if areas else None


def expected_auc(probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None) -> float:
    """The mean AUC of each class against the rest, by frequency. NaN with only one class."""
    area = mean_auc(((probabilities[:, c], labels == c) for c in np.unique(labels)), weights)
    return np.nan if area is None else area


def _binned(probabilities: np.ndarray) -> tuple[np.ndarray | int, np.ndarray, np.ndarray]:
    """The class that each row's calibration is judged on, its probability, and the bin of that."""
    judged = 1 if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    scores = probabilities[np.arange(len(probabilities)), judged]
    return judged, scores, np.minimum(scores * N_BINS, N_BINS - 1).astype(int)


def calibration_error(
    probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None
) -> float:
    """The mean gap between predicted and observed over ten equal bins: for the second of two
    classes, or else for each row's likeliest class."""
    judged, scores, bins = _binned(probabilities)
    weights = np.ones(len(scores)) if weights is None else weights
    gaps = np.bincount(bins, weights * (scores - (labels == judged)))
    return float(abs(gaps).sum() / weights.sum())


def chance_calibration_error(
    probabilities: np.ndarray, weights: np.ndarray, are_counts: bool = False
) -> float:
    """About the calibration error that independent rows show if their probabilities are right."""
    _, scores, bins = _binned(probabilities)
    variances = np.bincount(bins, (weights if are_counts else weights**2) * scores * (1 - scores))
    return float(np.sqrt(2 / np.pi * variances.clip(0)).sum() / weights.sum())


def measure(
    probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None
) -> dict[str, float]:
    """Every metric that these rows define."""
    functions = log_loss, half_brier, expected_auc, calibration_error
    found = zip(NAMES, (f(probabilities, labels, weights) for f in functions), strict=True)
    return {name: value for name, value in found if not np.isnan(value)}
