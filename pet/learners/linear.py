"""Learning the linear term: its columns, its penalty, and its scores on held-out rows."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, hstack
from scipy.special import log_softmax, ndtri

from pet.learners.factory import Workers
from pet.learners.logistic import LASSO, RIDGE, Regression
from pet.learners.vocabulary import term_values, weighted
from pet.model.calibration import one_blas_thread
from pet.model.correction import by_class, n_lanes
from pet.model.linear import GAP, N_FACTORS, N_KNOTS, LinearTerm, layout_of, normal_scores
from pet.statistics import drawn_evenly, seven_digits
from pet.tables.kinds import UNSEEN
from pet.tables.lexicon import Lexicon
from pet.tables.training_set import TrainingSet

KNOT_RANKS = np.array([1, 4, 12, 30, 55, 83, 117, 145, 170, 188, 196, 199])  # of 200
# The kinds of column, and the penalties that the search starts from.
INTERCEPT, NUMBER, LEVEL, TERM = range(4)
USUAL_PENALTIES = np.array([[1e-2, 0.0], [2.0, 1.0], [1.0, 0.5], [0.1, 0.05]])
# The penalties that it moves together, in turn. Only a few words may matter, or many a little.
SEARCHED = ([NUMBER, LEVEL], (TERM, LASSO), (TERM, RIDGE))
N_SAMPLED = 2000  # rows, for the features' covariances
PENALTY_STEP = 3.0
MOST_STEPS = 4
LEAST_GAIN = 1.0  # nats on the held-out rows, for the search to go on
MOST_SWEEPS = 30
FEWEST_SWEEPS = 4
SWEEP_WORK = 20_000_000  # cells times lanes times sweeps
TOLERANCE = 1e-4  # nats a row


def _knots(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some quantiles of a number, and the normal scores of their mean ranks."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return np.zeros(N_KNOTS), np.zeros(N_KNOTS)
    known = known[:: 1 + len(known) // 5000]
    order = known[np.argsort(values[known], kind="stable")]
    quantiles = values[order[drawn_evenly(weights[order], 201)]]
    knots = np.unique(quantiles[KNOT_RANKS])
    ranks = np.searchsorted(quantiles, knots) + np.searchsorted(quantiles, knots, "right")
    padding = 0, N_KNOTS - len(knots)
    return np.pad(knots, padding, "edge"), np.pad(ndtri(ranks / 402), padding, "edge")


def _one_hot(codes: np.ndarray, n_columns: int) -> csc_array:
    """A code of -1 has no column."""
    rows = np.flatnonzero(codes >= 0)
    ones = np.ones(len(rows), np.float32)
    return csc_array((ones, (rows, codes[rows])), (len(codes), n_columns))


class Split(NamedTuple):
    """The rows that a trial learns from, as weights, and the places of those that it holds out."""

    weights: np.ndarray
    held: np.ndarray


class LinearLearner:
    """A table as the columns of a logistic regression.

    A feature's columns are its gap, and then its normal score or its categories. A text's
    go on with its terms, and whether it has any.
    """

    def __init__(self, data: TrainingSet, directions: Sequence[int], workers: Workers) -> None:
        self.data = data
        self.workers = workers
        self.n_lanes = n_lanes(data.n_classes)
        self.knots = np.zeros((len(data.matrix), N_KNOTS))
        self.scores = np.zeros(self.knots.shape)
        self.lexicons = data.schema.lexicon_of
        blocks = [csc_array(np.ones((len(data), 1), np.float32))]
        kinds = [[INTERCEPT]]
        for place in range(len(data.matrix)):
            block, own = self._columns(place)
            blocks.append(block)
            kinds.append(own)
        self.columns = hstack(blocks, "csc", np.float32)
        self.columns.indices = self.columns.indices.astype(np.int32)
        self.columns.indptr = self.columns.indptr.astype(np.int64)
        self.kinds = np.concatenate(kinds)
        self.starts = np.cumsum(list(map(len, kinds)))  # of each feature's columns
        self.signs = np.zeros(len(self.kinds))
        self.signs[self.starts[: len(directions)] + 1] = directions
        self.penalties = USUAL_PENALTIES
        self.start = np.zeros((self.n_lanes, len(self.kinds)))
        rates = np.log(data.class_weights + 0.01)
        self.start[:, 0] = (rates - rates[0])[-self.n_lanes :]

    def _columns(self, place: int) -> tuple[csc_array, list[int]]:
        """A feature's columns, and their kinds."""
        data = self.data
        values = data.matrix[place]
        is_gap = np.isnan(values)
        if (size := data.schema.n_categories[place] + 1) > 0:
            codes = np.where(is_gap, 0, np.where(values == UNSEEN, -1, values + 1))
            levels = _one_hot(codes.astype(np.int64), size)
            if place not in self.lexicons:
                return levels, [LEVEL] * size
            terms = term_values(self.lexicons[place], data.texts[place])
            is_unread = _one_hot(np.where(is_gap, -1, np.diff(terms.indptr) == 0), 2)
            columns = hstack([levels, terms.tocsc(), is_unread], "csc")
            return columns, [*[LEVEL] * size, *[TERM] * terms.shape[1], LEVEL, LEVEL]
        self.knots[place], self.scores[place] = _knots(values, data.row_weights)
        scores = normal_scores(self.knots[place], self.scores[place], np.array(values))
        columns = np.column_stack([is_gap, scores]).astype(np.float32)
        return csc_array(columns), [LEVEL, NUMBER]

    def _regression(self, weights: np.ndarray) -> Regression:
        return Regression(self.columns, self.signs, self.data.labels, weights, self.start)

    def _fit(self, regression: Regression, penalties: np.ndarray, effort: int = 1) -> None:
        affordable = SWEEP_WORK // (self.columns.nnz * self.n_lanes)
        n_sweeps = int(np.clip(affordable, FEWEST_SWEEPS, MOST_SWEEPS))
        tolerance = TOLERANCE * len(self.data) / effort
        regression.fit(penalties[self.kinds], effort * n_sweeps, tolerance)

    def held_out(self, splits: Sequence[Split]) -> np.ndarray:
        """The log-probabilities (rows, classes) of the held-out rows, split after split, under the
        penalties that suit them best. Those are kept for `term`."""
        runs = [self._regression(split.weights) for split in splits]
        rows = np.concatenate([split.held for split in splits])
        truth = np.arange(len(rows)), self.data.labels[rows]
        weights = self.data.row_weights[rows]

        def trial(penalties: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            self.workers.each(lambda run: self._fit(run, penalties), runs)
            scores = [run.scores[:, split.held] for run, split in zip(runs, splits, strict=True)]
            logs = log_softmax(by_class(np.hstack(scores).T), axis=1)
            start = np.mean([run.coefficients for run in runs], axis=0)
            return -float(np.sum(weights * logs[truth])), logs, start

        least, best, self.start = trial(self.penalties)
        for moved in SEARCHED if self.lexicons else SEARCHED[:1]:
            first = self.penalties
            for factor in (PENALTY_STEP, 1 / PENALTY_STEP):
                for _ in range(MOST_STEPS):
                    penalties = self.penalties.copy()
                    penalties[moved] *= factor
                    loss, logs, start = trial(penalties)
                    gain = least - loss
                    if gain > 0:
                        least, best, self.start, self.penalties = loss, logs, start, penalties
                    if gain < LEAST_GAIN:
                        break
                if self.penalties is not first:
                    break
        return best

    def _loadings(self, coefficients: np.ndarray) -> np.ndarray:
        """The main factors in what the features add, on some of the rows."""
        weights = self.data.row_weights
        columns = self.columns[drawn_evenly(weights, min(len(weights), N_SAMPLED))]
        amounts = np.array([columns[:, a:b] @ coefficients[a:b] for a, b in pairwise(self.starts)])
        amounts -= amounts.mean(axis=1, keepdims=True)
        flat = amounts.reshape(len(amounts), -1)
        with one_blas_thread():
            variances, factors = np.linalg.eigh(flat @ flat.T / flat.shape[1])
        # Rounding makes the model the same on any processor's linear algebra.
        loadings = (factors * np.sqrt(variances.clip(0)))[:, ::-1][:, :N_FACTORS]
        return (loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)).round(3) + 0.0

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """Those of the regression of all rows, (columns, lanes)."""
        regression = self._regression(self.data.row_weights)
        self._fit(regression, self.penalties, effort=2)
        return regression.coefficients.T

    def term(self, weight: float) -> tuple[LinearTerm, tuple[Lexicon, ...], np.ndarray]:
        """The regression of all rows, times `weight`: as a term that is centred, its lexicons,
        and the mean log-odds (classes) that the term leaves out."""
        data = self.data
        coefficients = weight * self._coefficients
        means = self.columns.T @ (data.row_weights / data.row_weights.sum())
        left_out = by_class(means @ coefficients)
        layout = layout_of(data.schema)
        slopes = np.zeros((len(layout), self.n_lanes))
        levels = np.zeros((len(layout) + data.schema.n_categories.clip(0).sum(), self.n_lanes))
        scores = self.scores.copy()
        lexicons = []
        for place, feature in enumerate(data.schema.features):
            columns = slice(*self.starts[place : place + 2])
            own = coefficients[columns]
            shares = means[columns]
            n_levels = 1 + len(feature.categories)
            has_gaps = shares[0] > 0
            centre = shares[1:] @ own[1:] / max(1 - shares[0], 1e-9)  # of the known values
            if data.schema.n_categories[place] < 0:
                scores[place] -= shares[1] / max(1 - shares[0], 1e-9)
                slopes[place] = own[1]
            else:  # each known row is in just one of these columns, so they can carry the centre
                states = slice(-2, None) if feature.is_text else slice(1, None)
                own[states] -= np.outer(shares[states] > 0, centre)
            own[0] = (own[0] - centre) * has_gaps
            left_out = left_out - by_class(shares[0] * own[0])
            levels[layout[place, GAP] :][:n_levels] = own[:n_levels]
            if feature.is_text:
                terms = seven_digits(own[n_levels:])
                lexicons.append(weighted(self.lexicons[place], terms, data.texts[place]))
        loadings = self._loadings(coefficients)
        term = LinearTerm(self.knots, *map(seven_digits, (scores, slopes, levels, loadings)))
        return term, tuple(lexicons), left_out
