"""Weighing the bag, the correction's trees and the linear term on rows that were held out."""

from collections.abc import Mapping
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from pet.model.calibration import BIAS_PULL, SLOPE_RANGE, Calibrator, Logits, fit_softmax
from pet.statistics import as_evidence

Part = Literal["bag", "trees", "linear"]

MAX_BLENDED = 60_000  # rows that a blend is fitted to
START = 0.4  # the share of the bag's log-odds that boosting starts from
LINEAR_SHARE = 0.3  # the linear term's usual weight
# What a part must save on the held-out rows: in nats, and as a share of the loss.
MIN_GAINS: dict[Part, tuple[float, float]] = {"trees": (8.0, 0.0), "linear": (0.5, 0.0005)}


class HeldOut(NamedTuple):
    """Rows to weigh the parts on. `pull` is how hard, in nats, weights keep to the usual ones."""

    base_rate: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    pull: float


class Blend(NamedTuple):
    """The numbers in softmax(log(base rate) + bias + the weighted sum of some parts' log-odds)."""

    weights: dict[Part, float]
    bias: np.ndarray
    loss: float  # in nats, over all the rows that it was fitted to
    mean_loss: float

    def calibrator(self, own: Calibrator, base_rate: np.ndarray) -> Calibrator:
        """A bag's own calibrator and its part in the blend, as one calibrator."""
        weight = np.clip(self.weights["bag"], *np.divide(SLOPE_RANGE, own.slope))
        bias = self.bias + weight * np.array(own.bias) + (1 - weight) * np.log(base_rate)
        slope = float(np.clip(weight * own.slope, *SLOPE_RANGE))
        return Calibrator(slope, own.offset, tuple((bias - bias.max()).tolist()))


def fit_blend(parts: Mapping[Part, np.ndarray], usual: dict[Part, float], rows: HeldOut) -> Blend:
    """Fit a weight for each part (rows, classes) that has a `usual` one."""
    some = slice(None, None, 1 + len(rows.labels) // MAX_BLENDED)
    labels = rows.labels[some]
    weights = as_evidence(rows.weights[some])
    n_parts = len(usual)
    n_classes = len(rows.base_rate)
    stacked = np.empty((n_parts, n_classes, len(labels)))
    for place, name in enumerate(usual):
        stacked[place] = parts[name][some].T - parts[name][some].mean(axis=1)

    def gradient(residual: np.ndarray) -> np.ndarray:
        return np.append(np.einsum("tcr,cr->t", stacked, residual), residual.sum(axis=1))

    def logits_at(x: np.ndarray) -> Logits:
        weighted = np.einsum("t,tcr->cr", x[:n_parts], stacked)
        return weighted + (np.log(rows.base_rate) + x[n_parts:])[:, None], gradient

    start = np.append(list(usual.values()), np.zeros(n_classes))
    pull = np.array([rows.pull] * n_parts + [BIAS_PULL] * n_classes)
    bounds = [(0, 2)] * n_parts + [(-20, 20)] * n_classes
    best, loss = fit_softmax(logits_at, labels, weights, start, pull, bounds)
    found = dict(zip(usual, best[:n_parts].tolist(), strict=True))
    return Blend(found, best[n_parts:], float(loss * weights.sum()), loss)


def _usual_weights(added: tuple[Part, ...]) -> dict[Part, float]:
    """Those that the parts were grown for."""
    usual: dict[Part, float] = {"bag": START, "trees": 1.0} if "trees" in added else {"bag": 1.0}
    if "linear" in added:
        usual = {name: (1 - LINEAR_SHARE) * weight for name, weight in usual.items()}
        usual["linear"] = LINEAR_SHARE
    return usual


def best_blend(parts: Mapping[Part, np.ndarray], rows: HeldOut) -> Blend:
    """The blend of the bag with those of the other parts that earn their place."""
    others = [name for name in parts if name != "bag"]
    choices = [added for size in range(len(parts)) for added in combinations(others, size)]

    def charged(blend: Blend) -> float:
        costs = [MIN_GAINS[name] for name in blend.weights if name != "bag"]
        return blend.loss + sum(nats + share * blend.loss for nats, share in costs)

    return min((fit_blend(parts, _usual_weights(added), rows) for added in choices), key=charged)
