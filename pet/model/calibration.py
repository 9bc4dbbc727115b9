"""The calibrator, softmax(slope * log(p + offset) + bias), and reweighting to other priors."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pet.compiled import U, allocating_kernel
from pet.statistics import as_evidence

FLOOR = 1e-9  # keeps a calibrated probability off 0 and 1

# The fit's penalties, in nats: they matter on small tables and fade on large ones.
SLOPE_PULL = 1.0
BIAS_PULL = 4.0
OFFSET_PULL = 0.25
USUAL_OFFSET = 0.01  # times the smallest class frequency
SLOPE_RANGE = (1e-3, 20.0)

# Logits (classes, rows), and what turns the gradient by them into that by the fitted numbers.
Logits = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True)
class Calibrator:
    """The numbers in softmax(slope * log(p + offset) + bias), with a bias for each class."""

    slope: float
    offset: float
    bias: tuple[float, ...]


@allocating_kernel
def finish(raw: np.ndarray, slope: float, offset: float, factors: np.ndarray) -> np.ndarray:
    """Calibrate (unless `slope` is 0), multiply each class by its factor, and normalise."""
    n_rows, n_classes = raw.shape
    out = np.empty((n_rows, n_classes))
    floor = FLOOR if slope else 0.0
    for row in range(n_rows):
        r = U(row)
        total = 0.0
        top = 0.0
        for c in range(n_classes):
            top = max(top, raw[r, U(c)])
        for c in range(n_classes):
            p = raw[r, U(c)]
            if slope == 1:
                p += offset
            elif slope:
                p = 1.0 if p == top else np.exp(slope * np.log((p + offset) / (top + offset)))
            out[r, U(c)] = p * factors[U(c)]
            total += out[r, U(c)]
        scale = (1 - n_classes * floor) / total
        for c in range(n_classes):
            out[r, U(c)] = out[r, U(c)] * scale + floor
    return out


def apply(calibrator: Calibrator, raw: np.ndarray) -> np.ndarray:
    """The calibrated probabilities for `raw` (rows, classes)."""
    return finish(raw, calibrator.slope, calibrator.offset, np.exp(calibrator.bias))


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_lock = threading.Lock()
_held = list[Any]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS would wake its threads for each tiny step, which is 30 times slower on a busy machine.
    The limit is the whole process's, so the last thread out restores what the first found."""
    with _lock:
        _held.append(None if _held else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limit := _held.pop():
                limit.restore_original_limits()


def fit_softmax(
    logits_at: Callable[[np.ndarray], Logits],
    labels: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    pull: np.ndarray,
    bounds: Sequence[tuple[float, float]],
    **options: float,
) -> tuple[np.ndarray, float]:
    """The numbers with the least mean log-loss when each is pulled to its start, and that loss."""
    from scipy.optimize import minimize

    truth = (labels, np.arange(len(labels)))
    total = weights.sum()

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits, gradient = logits_at(x)
        logits -= logits.max(axis=0)
        residual = np.exp(logits)
        sums = residual.sum(axis=0)
        loss = np.sum(weights * (np.log(sums) - logits[truth]))
        residual *= weights / sums
        residual[truth] -= weights
        away = x - start
        loss += np.sum(pull * away**2)
        return loss / total, (gradient(residual) + 2 * pull * away) / total

    with one_blas_thread():
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return found.x, float(found.fun)


def fit_calibrator(
    raw: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[Calibrator, float]:
    """Fit to predictions for rows that the trees did not see; also return the penalised loss.

    Scores are measured from the base rate, so that slope 0 gives the base rate and slope 1 changes
    nothing, both with no bias. The biases can then be pulled towards 0 whatever the slope.
    """
    n_classes = raw.shape[1]
    weights = as_evidence(weights)
    seen = np.bincount(labels, weights, n_classes)
    base = (seen + 1 / n_classes) / (seen.sum() + 1)
    usual = np.log(USUAL_OFFSET * base.min())
    columns = np.ascontiguousarray(raw.T)

    def logits_at(x: np.ndarray) -> Logits:
        slope = x[0]
        offset = np.exp(x[1])
        shifted = columns + offset
        scores = np.log(shifted / (base + offset)[:, None])

        def gradient(residual: np.ndarray) -> np.ndarray:
            by_class = residual.sum(axis=1)
            by_offset = np.sum(residual / shifted) - np.sum(by_class / (base + offset))
            return np.array([np.sum(residual * scores), slope * offset * by_offset, *by_class])

        return slope * scores + (np.log(base) + x[2:])[:, None], gradient

    pull = np.array([SLOPE_PULL, OFFSET_PULL, *[BIAS_PULL] * n_classes])
    start = np.array([1.0, usual, *np.zeros(n_classes)])
    bounds = [SLOPE_RANGE, (-25, 0), *[(-20, 20)] * n_classes]
    best, loss = fit_softmax(logits_at, labels, weights, start, pull, bounds, ftol=1e-8)
    slope = float(best[0])
    offset = float(np.exp(best[1]))
    bias = np.log(base) + best[2:] - slope * np.log(base + offset)
    return Calibrator(slope, offset, tuple((bias - bias.max()).tolist())), loss


def unchanged(n_classes: int) -> Calibrator:
    """The calibrator for probabilities that are calibrated already."""
    return Calibrator(1.0, 1e-12, (0.0,) * n_classes)
