"""The default method: a bag of PETs, then small trees that correct what the bag gets wrong.

The correction starts each row from the bag's out-of-bag probabilities. A trial on rows that are
held out says how far to boost, and how to weigh the two. Where rows are in time order, those are
the latest: random folds cannot see that a correction will not last.
"""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pet.learners import bag as plain_bag
from pet.learners.bag import (
    FEWEST_TREES,
    MOST_NODES,
    MOST_TREES,
    SMALL_TABLE,
    grow_small_bag,
)
from pet.learners.boosting import BinnedTable, boost, make_table, only_used, run_trials
from pet.learners.derivation import choose_features, count_cells, training_values
from pet.learners.factory import Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.out_of_sample import MIN_TREES, N_FOLDS, deal, predict
from pet.learners.time_order import split_in_time
from pet.model.calibration import (
    BIAS_PULL,
    SLOPE_RANGE,
    Calibrator,
    Logits,
    apply,
    fit_softmax,
    unchanged,
)
from pet.model.correction import Correction
from pet.model.derived import Derived, derive
from pet.statistics import as_evidence
from pet.tables.training_set import TrainingSet

MAX_BLENDED = 60_000  # rows that a blend is fitted to

MIN_ROWS = 300  # for a correction
MAX_CLASSES = 100
MAX_COLUMNS = 256  # that it may use: the bag's most useful
START = 0.4  # the share of the bag's log-odds that boosting starts from
ALL_FOLDS_BELOW = 12_000  # rows; a larger table's trial needs only two of its folds
# How hard, in nats, the weights are pulled towards those that the trees were grown for. The latest
# rows are one stretch of time, so they say less than their number suggests.
PULL = 5.0
PULL_IN_TIME = 30.0
MIN_GAIN = 8.0  # nats that a correction must save on the held-out rows

NO_CORRECTION = (
    "The rows look to be in time order, and a correction did not help on the latest, so the model "
    "has none. If their order is not time, shuffle them."
)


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
    some = slice(None, None, 1 + len(labels) // MAX_BLENDED)
    labels = labels[some]
    weights = as_evidence(weights[some])
    stacked = np.empty((len(terms), len(base_rate), len(labels)))
    for place, term in enumerate(terms):
        stacked[place] = term[some].T - term[some].mean(axis=1)
    n_terms = len(terms)

    def gradient(residual: np.ndarray) -> np.ndarray:
        return np.append(np.einsum("tcr,cr->t", stacked, residual), residual.sum(axis=1))

    def logits_at(x: np.ndarray) -> Logits:
        weighted = np.einsum("t,tcr->cr", x[:n_terms], stacked)
        return weighted + (np.log(base_rate) + x[n_terms:])[:, None], gradient

    start = np.append(usual, np.zeros(len(base_rate)))
    pull = np.array([weight_pull] * n_terms + [BIAS_PULL] * len(base_rate))
    bounds = [(0, 2)] * n_terms + [(-20, 20)] * len(base_rate)
    best, loss = fit_softmax(logits_at, labels, weights, start, pull, bounds)
    return Blend(best[:n_terms], best[n_terms:], float(loss * weights.sum()))


@dataclass(frozen=True)
class BlendTrial:
    """What the held-out rows showed. The blends' first term is the bag's log-odds."""

    n_rounds: int
    corrected: Blend
    alone: Blend
    helps: bool


def _blended(own: Calibrator, blend: Blend, base_rate: np.ndarray) -> Calibrator:
    """A bag's calibrator and its part in a blend, as one calibrator."""
    weight = np.clip(blend.weights[0], *np.divide(SLOPE_RANGE, own.slope))
    bias = blend.bias + weight * np.array(own.bias) + (1 - weight) * np.log(base_rate)
    slope = float(np.clip(weight * own.slope, *SLOPE_RANGE))
    return Calibrator(slope, own.offset, tuple((bias - bias.max()).tolist()))


def _seven_digits(values: np.ndarray) -> np.ndarray:
    """Further digits are noise, which would double the stored size."""
    return values.astype(np.float32).astype(np.float64)


def _base_rate(data: TrainingSet) -> np.ndarray:
    return (data.class_weights + 0.01) / np.sum(data.class_weights + 0.01)


class CorrectionLearner:
    """A table's bag and derived features, from which a correction is tried and grown."""

    def __init__(
        self,
        data: TrainingSet,
        settings: Hyperparameters,
        forcing: Forcing,
        workers: Workers,
        n_trees: int | None,
    ) -> None:
        self.data = data
        self.bag = grow_small_bag(data, settings, forcing, workers, n_trees)
        self.seed = settings.seed
        self.directions = forcing.directions
        self.workers = workers
        self.base_rate = _base_rate(data)
        _, self.fold = deal(data, self.seed)
        self.start = self.tempered(self.bag.unseen)
        self.columns = self.bag.ranked_features(data.schema.n_categories)[:MAX_COLUMNS]

    @cached_property
    def derived(self) -> list[Derived]:
        """Constrained columns take no part: a ratio or a weekday would not keep their direction."""
        free = [place for place in self.columns if not (self.directions and self.directions[place])]
        unseen = self.bag.unseen
        return choose_features(
            self.data, unseen, self.tempered(unseen, 0.6), free, self.seed, self.workers
        )

    def tempered(self, probabilities: np.ndarray, share: float = START) -> np.ndarray:
        """The probabilities with only a share of their log-odds against the base rate."""
        return softmax(np.log(self.base_rate) + share * np.log(probabilities / self.base_rate), 1)

    def table(self) -> BinnedTable | None:
        values = training_values(self.data, self.derived, self.fold)
        return make_table(
            self.data, self.columns, self.derived, values, self.start, self.directions
        )

    def _judge(
        self,
        table: BinnedTable,
        data: TrainingSet,
        held: list[np.ndarray],
        unseen: np.ndarray,
        pull: float,
    ) -> BlendTrial:
        n_rounds, shifts = run_trials(table, data.row_weights, held, self.seed, self.workers)
        rows = np.concatenate(held)
        log_odds = np.log(unseen / self.base_rate)
        truth = self.base_rate, data.labels[rows], data.row_weights[rows], pull
        corrected = fit_blend([log_odds, shifts], [START, 1.0], *truth)
        alone = fit_blend([log_odds], [1.0], *truth)
        helps = corrected.loss < alone.loss - MIN_GAIN and corrected.weights[1] > 0
        return BlendTrial(n_rounds, corrected, alone, bool(helps))

    def try_on_folds(self, table: BinnedTable) -> BlendTrial:
        n_folds = N_FOLDS if len(self.data) < ALL_FOLDS_BELOW else 2
        held = [np.flatnonzero(self.fold == number) for number in np.unique(self.fold)[:n_folds]]
        return self._judge(table, self.data, held, self.bag.unseen[np.concatenate(held)], PULL)

    def try_on_later(self, both: TrainingSet) -> BlendTrial | None:
        """A trial on the rows that follow this table's own in `both`. None if the bag foresees
        nothing in them: such a stretch cannot tell a better model from a worse one."""
        data = self.data
        bag = self.bag
        late = np.arange(len(data), len(both))
        later = both.take(late)
        unseen = apply(bag.calibrator, predict(bag.forest, bag.probabilities, later))
        truth = self.base_rate, later.labels, later.row_weights, PULL
        foreseen = fit_blend([np.log(unseen / self.base_rate)], [0.0], *truth)
        if foreseen.loss > fit_blend([], [], *truth).loss - MIN_GAIN:
            return None
        arrays = count_cells(data, self.derived).arrays(data.schema, self.base_rate.tolist())
        early = training_values(data, self.derived, self.fold)
        values = map(np.append, early, derive(arrays, later.matrix, False))
        start = np.vstack([self.start, self.tempered(unseen)])
        table = make_table(both, self.columns, self.derived, values, start, self.directions)
        if table is None:
            return None
        trial = self._judge(table, both, [late], unseen, PULL_IN_TIME)
        # What the class rates did lately says little of what they will do next.
        corrected, alone = (b._replace(bias=0 * b.bias) for b in (trial.corrected, trial.alone))
        return replace(trial, corrected=corrected, alone=alone)

    def correction(self, table: BinnedTable, trial: BlendTrial) -> Correction:
        data = self.data
        blend = trial.corrected
        forest, values = boost(table, data.row_weights, trial.n_rounds, self.seed, self.workers)
        forest, derived = only_used(forest, len(data.matrix), self.derived)
        return Correction(
            forest,
            _seven_digits(values * blend.weights[1]),
            count_cells(data, derived),
            _blended(self.bag.calibrator, blend, self.base_rate),
            tuple(self.base_rate.tolist()),
            unknown_bias=np.zeros((len(data.matrix), data.n_classes)),
        )


def _bag_alone(
    data: TrainingSet,
    settings: Hyperparameters,
    forcing: Forcing,
    workers: Workers,
    trial: BlendTrial | None,
) -> FittedTrees:
    """The method `bag`, made as cautious as a trial on the latest rows asks."""
    if not settings.has_size:
        settings = settings.model_copy(update={"n_estimators": MOST_TREES})
    fitted = plain_bag.learn(data, settings, forcing, workers)
    if trial is None or fitted.calibrator is None:
        return fitted
    return replace(fitted, calibrator=_blended(fitted.calibrator, trial.alone, _base_rate(data)))


def learn(
    data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
) -> FittedTrees:
    """Grow a bag, and correct it if that helps."""
    n_trees = settings.n_estimators if settings.has_size else None
    is_too_little = len(data) < MIN_ROWS or (n_trees or MIN_TREES) < MIN_TREES
    if is_too_little or data.are_counts or data.n_classes > MAX_CLASSES:
        return _bag_alone(data, settings, forcing, workers, None)
    trial = None
    learner = CorrectionLearner(data, settings, forcing, workers, n_trees)
    if parts := split_in_time(data, learner.bag.unseen):
        earlier = CorrectionLearner(
            data.take(parts[0]), settings, forcing, workers.unwatched(), FEWEST_TREES
        )
        trial = earlier.try_on_later(data.take(np.concatenate(parts)))
        del earlier
        if trial is None or not trial.helps:
            if data.times is None:
                logging.getLogger("pet").warning(NO_CORRECTION)
            return _bag_alone(data, settings, forcing, workers, trial)
    bag = learner.bag
    table = learner.table()
    if table and not trial:
        trial = learner.try_on_folds(table)
    if not (table and trial and trial.helps):
        # The bag was cut down for a correction to make up for, unless it was small or at its limit.
        is_whole = len(data) < SMALL_TABLE or bag.forest.n_nodes > MOST_NODES / 2
        return bag if is_whole else _bag_alone(data, settings, forcing, workers, None)
    correction = learner.correction(table, trial)
    calibrator = unchanged(data.n_classes)
    rounded = _seven_digits(bag.probabilities)
    return replace(bag, probabilities=rounded, calibrator=calibrator, correction=correction)
