"""Logistic regression with an elastic net's penalties, by coordinate descent on sparse columns."""

import numpy as np
from scipy.sparse import csc_array

from pet.compiled import U, allocating_kernel

MAX_STEP = 2.5  # that one row asks for, in log-odds; a longer Newton step can overshoot
RIDGE, LASSO = range(2)  # the columns of `penalties`
MAX_SCORE = 100.0


@allocating_kernel
def _descend(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    penalties: np.ndarray,
    signs: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    scores: np.ndarray,
    n_sweeps: int,
    tolerance: float,
) -> None:
    n_lanes, n_rows = scores.shape
    is_binary = n_lanes == 1
    odds = np.exp(np.clip(scores, -MAX_SCORE, MAX_SCORE))
    state = np.empty((n_rows, 3))  # side by side: a row's gradient, hessian and score
    for _ in range(n_sweeps):
        gain = 0.0
        totals = odds.sum(axis=0) + is_binary
        for lane in range(n_lanes):
            for row in range(n_rows):
                r = U(row)
                p = odds[lane, r] / totals[r]
                error = (labels[r] == lane + is_binary) - p
                state[r, 0] = weights[r] * error
                state[r, 1] = weights[r] * max(p * (1 - p), abs(error) / MAX_STEP)
                state[r, 2] = scores[lane, r]
            for column in range(len(penalties)):
                before = coefficients[lane, column]
                gradient = -penalties[column, RIDGE] * before
                hessian = penalties[column, RIDGE]
                for at in range(starts[column], starts[column + 1]):
                    value = values[U(at)]
                    gradient += value * state[U(rows[U(at)]), 0]
                    hessian += value * value * state[U(rows[U(at)]), 1]
                after = before + gradient / hessian
                size = max(abs(after) - penalties[column, LASSO] / hessian, 0.0)
                after = 0.0 if signs[column] * after < 0 else np.copysign(size, after)
                step = after - before
                if step == 0:
                    continue
                coefficients[lane, column] += step
                gain += step * step * hessian / 2
                for at in range(starts[column], starts[column + 1]):
                    r = U(rows[U(at)])
                    state[r, 0] -= step * values[U(at)] * state[r, 1]
                    state[r, 2] += step * values[U(at)]
            for row in range(n_rows):
                r = U(row)
                scores[lane, r] = state[r, 2]
                others = max(totals[r] - odds[lane, r], 1e-12 * totals[r])
                odds[lane, r] = np.exp(min(max(state[r, 2], -MAX_SCORE), MAX_SCORE))
                totals[r] = others + odds[lane, r]
        if gain < tolerance:
            return


class Regression:
    """A fit that can go on under another penalty. Rows of weight 0 are only scored.

    The first column is the intercept. With two classes there is one lane, for the second. A
    coefficient keeps to its column's sign, unless that is 0.
    """

    def __init__(
        self,
        columns: csc_array,
        signs: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        start: np.ndarray,
    ) -> None:
        self.columns = columns
        self.signs = signs
        self.labels = labels
        self.weights = weights
        self.coefficients = start.copy()  # (lanes, columns)
        self.scores = np.ascontiguousarray((columns @ start.T).T)  # (lanes, rows)

    def fit(self, penalties: np.ndarray, n_sweeps: int, tolerance: float) -> None:
        """Sweep over the columns until a sweep gains less than `tolerance` nats."""
        columns = self.columns.indptr, self.columns.indices, self.columns.data
        problem = penalties, self.signs, self.labels, self.weights
        _descend(*columns, *problem, self.coefficients, self.scores, n_sweeps, tolerance)
