"""Weighing the bag against its correction, on rows that neither of them learned from."""

from typing import NamedTuple

import numpy as np

from pet.model.calibration import BIAS_PULL
from pet.model.optimiser import minimise
from pet.statistics import as_evidence

MAX_ROWS = 60_000


class Blend(NamedTuple):
    """The numbers in softmax(log(base rate) + bias + the weighted sum of some terms)."""

    weights: np.ndarray
    bias: np.ndarray
    loss: float  # in nats, over all the rows that it was fitted to


def fit_blend(
    terms: list[np.ndarray],
    usual: list[float],
    base_rate: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    weight_pull: float,
) -> Blend:
    """Fit a weight for each term (rows, classes), pulled towards its `usual` one."""
    some = slice(None, None, 1 + len(labels) // MAX_ROWS)
    labels = labels[some]
    weights = weights[some]
    stacked = np.empty((len(terms), len(base_rate), len(labels)))
    for place, term in enumerate(terms):
        stacked[place] = term[some].T - term[some].mean(axis=1)
    weights = as_evidence(weights)
    n_terms = len(terms)
    truth = (labels, np.arange(len(labels)))
    total = weights.sum()
    start = np.array([*usual, *np.zeros(len(base_rate))])
    pull = np.array([weight_pull] * n_terms + [BIAS_PULL] * len(base_rate))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.einsum("t,tcr->cr", x[:n_terms], stacked)
        logits += (np.log(base_rate) + x[n_terms:])[:, None]
        logits -= logits.max(axis=0)
        sums = (residual := np.exp(logits)).sum(axis=0)
        loss = np.sum(weights * (np.log(sums) - logits[truth]))
        residual *= weights / sums
        residual[truth] -= weights
        gradient = np.append(np.einsum("tcr,cr->t", stacked, residual), residual.sum(axis=1))
        away = x - start
        return (loss + np.sum(pull * away**2)) / total, (gradient + 2 * pull * away) / total

    bounds = [(0, 2)] * n_terms + [(-20, 20)] * len(base_rate)
    best, loss = minimise(objective, start, bounds)
    return Blend(best[:n_terms], best[n_terms:], float(loss * total))
