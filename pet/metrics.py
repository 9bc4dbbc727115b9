"""Scores for probabilities. `labels` are places in the classes; `weights` may be None."""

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


def steps(scores: np.ndarray, hits: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """The weight of hits and of misses at each distinct score, from the highest down."""
    order = np.argsort(-scores)
    step = np.cumsum(np.append(0, -np.diff(scores[order]) > TIE))
    weights = np.ones(len(scores)) if weights is None else weights[order]
    return np.bincount(step, weights * hits[order]), np.bincount(step, weights * ~hits[order])


def auc(scores: np.ndarray, hits: np.ndarray, weights: Weights = None) -> float:
    """The area under the ROC curve: the chance that a hit outscores a miss, ties counting half."""
    good, bad = steps(scores, hits, weights)
    return float(np.sum(bad * (np.cumsum(good) - good / 2)) / (good.sum() * bad.sum()))


def expected_auc(probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None) -> float:
    """The mean AUC of each class against the rest, by frequency. NaN with only one class."""
    sizes = np.bincount(labels, weights)
    present = np.flatnonzero(sizes)
    if len(present) < 2:
        return float("nan")
    areas = [auc(probabilities[:, c], labels == c, weights) for c in present]
    return float(np.average(areas, weights=sizes[present]))


def reliability(
    scores: np.ndarray, hits: np.ndarray, weights: Weights = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of the scale that has rows: its number, weight, mean score and hit rate."""
    weights = np.ones(len(scores)) if weights is None else weights
    bins = np.minimum((scores * N_BINS).astype(np.int64), N_BINS - 1)
    size, predicted, seen = (np.bincount(bins, weights * x, N_BINS) for x in (1, scores, hits))
    used = np.flatnonzero(size)
    return used, size[used], predicted[used] / size[used], seen[used] / size[used]


def calibration_error(
    probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None
) -> float:
    """The mean gap between predicted and observed over ten equal bins: for the second of two
    classes, or else for each row's likeliest class."""
    two = probabilities.shape[1] == 2
    judged = np.ones(len(labels), np.int64) if two else probabilities.argmax(axis=1)
    scores = probabilities[np.arange(len(labels)), judged]
    _, size, predicted, seen = reliability(scores, labels == judged, weights)
    return float(np.average(np.abs(predicted - seen), weights=size))


def measure(
    probabilities: np.ndarray, labels: np.ndarray, weights: Weights = None
) -> dict[str, float]:
    """Every metric that these rows define."""
    functions = log_loss, half_brier, expected_auc, calibration_error
    found = zip(NAMES, (f(probabilities, labels, weights) for f in functions), strict=True)
    return {name: value for name, value in found if not np.isnan(value)}
