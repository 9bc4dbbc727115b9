"""The default method: a bag of PETs, then small trees and a linear term that correct it.

The correction's trees start each row from the bag's out-of-bag probabilities. A trial on rows that
are held out says how far to boost, which parts help, how to weigh them, and so how large a bag
is worth its time. Where rows are in time order, those are the latest: random folds cannot see that
a correction will not last.
"""

import logging
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pet.errors import listed
from pet.learners import bag as plain_bag
from pet.learners.bag import MOST_TREES, TRIAL_TREES, BagGrower
from pet.learners.blend import MIN_GAINS, START, Blend, HeldOut, Part, best_blend, fit_blend
from pet.learners.boosting import BinnedTable, boost, lone_leaf, make_table, only_used, run_trials
from pet.learners.derivation import choose_features, count_cells, training_values
from pet.learners.factory import Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import MIN_TREES, Hyperparameters
from pet.learners.linear import LinearLearner, Split
from pet.learners.out_of_sample import N_FOLDS, deal, predict
from pet.learners.sizing import Stake
from pet.learners.time_order import split_in_time
from pet.model.calibration import apply, unchanged
from pet.model.correction import Correction
from pet.model.derived import Derivation, Derived, derive
from pet.statistics import seven_digits
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest

MIN_ROWS = 30  # for a linear term
MIN_BOOSTED_ROWS = 300
MAX_CLASSES = 100
MAX_COLUMNS = 256  # that boosting may use: the bag's most useful
ALL_FOLDS_BELOW = 12_000  # rows; a larger table's trial needs only two of its folds
# How hard the weights are pulled. The latest rows are one stretch of time, so they say less than
# their number suggests. But beside a text, the usual weights are too poor a guess to lean on.
PULL = 5.0
PULL_IN_TIME = 30.0

NO_CORRECTION = (
    "The rows look to be in time order, and a correction did not help on the latest, so the model "
    "has none. If their order is not time, shuffle them."
)
TEXT_UNREAD = (
    "The model does not read {}: that takes a linear term, which needs at least "
    f"{MIN_ROWS} rows that are not counts, {MIN_TREES} trees, and at most {MAX_CLASSES} classes."
)


Trees = tuple[Forest, np.ndarray, Derivation]  # with their values and derived features


class Trial(NamedTuple):
    """What the held-out rows showed."""

    blend: Blend
    n_rounds: int
    # With folds: the rows that were held out, their labels, and each part's log-odds for them.
    held: tuple[np.ndarray, HeldOut, dict[Part, np.ndarray]] | None = None

    @property
    def helps(self) -> bool:
        return len(self.blend.weights) > 1


def _base_rate(data: TrainingSet) -> np.ndarray:
    return (data.class_weights + 0.01) / np.sum(data.class_weights + 0.01)


class CorrectionLearner:
    """A table's bag and derived features, from which a correction is tried and grown."""

    def __init__(
        self, data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
    ) -> None:
        self.data = data
        self.grower = BagGrower(data, settings, forcing, workers)
        self.bag = self.grower.first()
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

    @cached_property
    def table(self) -> BinnedTable | None:
        if len(self.data) < MIN_BOOSTED_ROWS:
            return None
        values = training_values(self.data, self.derived, self.fold)
        return make_table(
            self.data, self.columns, self.derived, values, self.start, self.directions
        )

    @cached_property
    def linear(self) -> LinearLearner:
        return LinearLearner(self.data, self.directions, self.workers)

    def tempered(self, probabilities: np.ndarray, share: float = START) -> np.ndarray:
        """The probabilities with only a share of their log-odds against the base rate."""
        return softmax(np.log(self.base_rate) + share * np.log(probabilities / self.base_rate), 1)

    def _parts(
        self, unseen: np.ndarray, splits: list[Split], base_rate: np.ndarray
    ) -> dict[Part, np.ndarray]:
        """The log-odds of the bag and of the linear term, for the splits' held-out rows."""
        linear = self.linear.held_out(splits)
        return {"bag": np.log(unseen / base_rate), "linear": linear - np.log(base_rate)}

    def untried(self) -> Trial:
        """The bag as it is."""
        rows = HeldOut(self.base_rate, self.data.labels, self.data.row_weights, PULL)
        parts: dict[Part, np.ndarray] = {"bag": np.log(self.bag.unseen / self.base_rate)}
        return Trial(best_blend(parts, rows), 0)

    def on_folds(self, n_folds: int, with_trees: bool) -> Trial:
        """A trial on the first folds."""
        weights = self.data.row_weights
        numbers = np.unique(self.fold)[:n_folds]
        held = [np.flatnonzero(self.fold == number) for number in numbers]
        splits = [Split(weights * (self.fold != self.fold[rows[0]]), rows) for rows in held]
        rows = np.concatenate(held)
        parts = self._parts(self.bag.unseen[rows], splits, self.base_rate)
        n_rounds = 0
        if with_trees and self.table:
            n_rounds, parts["trees"] = run_trials(
                self.table, weights, held, self.seed, self.workers
            )
        truth = HeldOut(self.base_rate, self.data.labels[rows], weights[rows], PULL)
        return Trial(best_blend(parts, truth), n_rounds, (rows, truth, parts))

    def try_in_time(
        self, earlier: "CorrectionLearner", early: np.ndarray, late: np.ndarray
    ) -> Trial | None:
        """A trial on the `late` rows, of what `earlier` learned from the `early` ones. None if
        nothing in them is foreseen: such a stretch cannot tell a better model from a worse one."""
        bag = earlier.bag
        both = self.data.take(np.append(early, late))
        later = self.data.take(late)
        unseen = apply(bag.calibrator, predict(bag.forest, bag.probabilities, later))
        learned = np.zeros(len(self.data))
        learned[early] = earlier.data.row_weights
        parts = self._parts(unseen, [Split(learned, late)], earlier.base_rate)
        rows = HeldOut(earlier.base_rate, later.labels, later.row_weights, PULL)
        seers: list[Part] = ["bag", "linear"] if self.data.texts else ["bag"]
        foreseen = fit_blend(parts, dict.fromkeys(seers, 0.0), rows)
        if foreseen.loss > fit_blend({}, {}, rows).loss - MIN_GAINS["trees"][0]:
            return None
        n_rounds = 0
        if table := earlier.table_with(both, later, unseen):
            held = [np.arange(len(early), len(both))]
            n_rounds, parts["trees"] = run_trials(
                table, both.row_weights, held, self.seed, self.workers
            )
        blend = best_blend(parts, rows._replace(pull=PULL if self.data.texts else PULL_IN_TIME))
        # What the class rates did lately says little of what they will do next.
        return Trial(blend._replace(bias=0 * blend.bias), n_rounds)

    def table_with(
        self, both: TrainingSet, later: TrainingSet, unseen: np.ndarray
    ) -> BinnedTable | None:
        """The table of `both` this one's rows and the `later` ones, which are new to the bag."""
        data = self.data
        arrays = count_cells(data, self.derived).arrays(data.schema, self.base_rate.tolist())
        early = training_values(data, self.derived, self.fold)
        values = map(np.append, early, derive(arrays, later.matrix, False))
        start = np.vstack([self.start, self.tempered(unseen)])
        return make_table(both, self.columns, self.derived, values, start, self.directions)

    def resize(self, trial: Trial) -> Trial:
        """Give the bag the size that it needs beside the other parts, and weigh them anew."""
        first = self.bag
        self.bag = self.grower.sized(
            first, Stake(trial.blend.weights["bag"], trial.blend.mean_loss)
        )
        del self.grower  # whose unpruned trees take much memory
        if trial.held is None or self.bag is first:
            return trial
        rows, truth, parts = trial.held
        parts = parts | {"bag": np.log(self.bag.unseen[rows] / self.base_rate)}
        return trial._replace(blend=best_blend(parts, truth))

    def corrected(self, trial: Trial) -> FittedTrees:
        """The bag, with the parts that the trial chose, learned from all the rows."""
        data = self.data
        if "trees" not in trial.blend.weights or not self.table:
            return self.with_parts(trial.blend)
        table = self.table._replace(start=self.tempered(self.bag.unseen))
        n_threads = self.workers.n_threads
        forest, values = boost(table, data.row_weights, trial.n_rounds, self.seed, n_threads)
        forest, derived = only_used(forest, len(data.matrix), self.derived)
        return self.with_parts(trial.blend, (forest, values, count_cells(data, derived)))

    def with_parts(self, blend: Blend, trees: Trees | None = None) -> FittedTrees:
        """The bag with these trees and, if the blend has one, the linear term."""
        data = self.data
        forest, values, derivation = trees or (*lone_leaf(data), count_cells(data, []))
        linear = None
        lexicons = data.schema.lexicons
        if weight := blend.weights.get("linear"):
            linear, lexicons, mean = self.linear.term(weight)
            blend = blend._replace(bias=blend.bias + mean - weight * np.log(self.base_rate))
        correction = Correction(
            forest,
            seven_digits(values * blend.weights.get("trees", 0)),
            derivation,
            blend.calibrator(self.bag.calibrator, self.base_rate),
            tuple(self.base_rate.tolist()),
            np.zeros((len(data.matrix), data.n_classes)),
            linear,
        )
        return replace(
            self.bag,
            probabilities=seven_digits(self.bag.probabilities),
            calibrator=unchanged(data.n_classes),
            correction=correction,
            lexicons=lexicons,
        )


def learn(
    data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
) -> FittedTrees:
    """Grow a bag, and correct it if that helps."""
    log = logging.getLogger("pet")
    is_too_little = len(data) < MIN_ROWS or settings.has_few_trees
    if is_too_little or data.are_counts or data.n_classes > MAX_CLASSES:
        if data.texts:
            log.warning(TEXT_UNREAD.format(listed([data.schema.names[p] for p in data.texts])))
        if not settings.has_size:
            settings = settings.model_copy(update={"n_estimators": MOST_TREES})
        return plain_bag.learn(data, settings, forcing, workers)
    learner = CorrectionLearner(data, settings, forcing, workers)
    if parts := split_in_time(data, learner.bag.unseen):
        small = settings.model_copy(update={"n_estimators": TRIAL_TREES})
        earlier = CorrectionLearner(data.take(parts[0]), small, forcing, workers.unwatched())
        trial = learner.try_in_time(earlier, *parts) or learner.untried()
        del earlier
        if not trial.helps and data.times is None:
            log.warning(NO_CORRECTION)
    else:
        trial = learner.on_folds(N_FOLDS if len(data) < ALL_FOLDS_BELOW else 2, True)
    trial = learner.resize(trial)
    if trial.helps:
        return learner.corrected(trial)
    bag = learner.bag
    if parts:  # as cautious as the latest rows ask
        return replace(bag, calibrator=trial.blend.calibrator(bag.calibrator, learner.base_rate))
    return bag
