"""The bag that `auto` corrects: as few trees and nodes as its out-of-bag predictions allow."""

from dataclasses import dataclass, replace

import numpy as np

from pet.learners.bag import NEGLIGIBLE_TRUST, PILOT_TREES, Nursery, smoothed
from pet.learners.factory import TreeFactory, TreeTask, Workers
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import BagPlan, Hyperparameters
from pet.learners.out_of_sample import OutOfBag, sample_rows
from pet.model.calibration import Calibrator, apply, fit_calibrator
from pet.model.smoothing import towards_ancestors, trust
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest
from pet.trees.pruning import split_gains

FEWEST_TREES = 48
MOST_TREES = 200
MOST_NODES = 200_000  # past this, further trees cost more time and space than they are worth
SMALL_TABLE = 2000  # rows; so few cannot tell what a smaller bag would lose
TUNING_CELLS = 40_000  # rows times classes
# What the bag may lose by its size, and again by pruning, as a share of its log-loss. The
# correction wins most of that back.
TOLERANCE = 0.005
PRUNING_LEVELS = (0.7, 0.5)
MAX_CATEGORIES = 1000


@dataclass(frozen=True)
class Bag:
    """A smoothed bag, with each training row's calibrated out-of-bag probabilities."""

    forest: Forest
    probabilities: np.ndarray
    calibrator: Calibrator
    unseen: np.ndarray
    plan: BagPlan

    def ranked_features(self, n_categories: np.ndarray) -> list[int]:
        """The features: first those too wide for the bag, then by what their splits gained."""
        gains = np.bincount(self.forest.feature, split_gains(self.forest), len(n_categories))
        gains[n_categories > MAX_CATEGORIES] = np.inf
        return np.argsort(-gains, kind="stable").tolist()


def _without_wide(data: TrainingSet, forcing: Forcing) -> TrainingSet:
    """The table with its very wide categories made constant. The correction's rates do better with
    them, where the bag's sets would be large, and slow for every new category."""
    is_wide = data.schema.n_categories > MAX_CATEGORIES
    is_wide[[test.feature for test in forcing.tests]] = False
    return (
        replace(data, matrix=np.where(is_wide[:, None], 0.0, data.matrix))
        if is_wide.any()
        else data
    )


def _trees_needed(
    held: OutOfBag, forest: Forest, probabilities: np.ndarray, workers: Workers
) -> int:
    """A bag's loss falls as 1 / its size, so halving the bag shows how much there is to gain."""
    halved = probabilities * (forest.tree_of % 2)[:, None]
    voters = held.left_out.mean() * forest.n_trees
    whole, half = workers.each(held.loss, [probabilities, halved])
    needed = (half - whole) * voters / (TOLERANCE * whole)
    return int(np.clip(8 * np.ceil(needed / 8), FEWEST_TREES, MOST_TREES))


def _pruning_level(
    nursery: Nursery, tasks: list[TreeTask], forest: Forest, trusted: np.ndarray, rows: np.ndarray
) -> float:
    """The trust below which subtrees go: as high as the tolerance allows."""

    def loss(level: float) -> float:
        smaller, probabilities = smoothed(forest, trusted, level, tasks[0][1].forcing)
        return OutOfBag(nursery.factory, tasks, smaller, rows).loss(probabilities)

    least, *losses = nursery.workers.each(loss, [NEGLIGIBLE_TRUST, *PRUNING_LEVELS])
    allowed = (
        level
        for level, found in zip(PRUNING_LEVELS, losses, strict=True)
        if found <= least * (1 + TOLERANCE / 3)
    )
    return next(allowed, NEGLIGIBLE_TRUST)


def _plan(nursery: Nursery, n_trees: int | None) -> BagPlan:
    factory = nursery.factory
    workers = nursery.workers
    is_small = len(factory.data) < SMALL_TABLE
    n_trees = n_trees or (MOST_TREES if is_small else None)
    pilot_trees = PILOT_TREES if is_small else PILOT_TREES // 2
    shares = nursery.best_shares(pilot_trees, TUNING_CELLS, n_trees or FEWEST_TREES)
    rows = sample_rows(factory, max(TUNING_CELLS // len(factory.data.classes), 5000))
    tasks, forest, trusted, strength = nursery.tuned(shares, n_trees or FEWEST_TREES, TUNING_CELLS)
    if n_trees is None:
        n_nodes = 2 * np.count_nonzero(trusted > NEGLIGIBLE_TRUST) + len(tasks)
        n_trees = len(tasks)
        affordable = len(tasks) * MOST_NODES // int(n_nodes)
        if affordable > n_trees:
            held = OutOfBag(factory, tasks, forest, rows)
            values = towards_ancestors(forest, trusted)
            n_trees = min(_trees_needed(held, forest, values, workers), affordable)
        if n_trees > len(tasks):
            tasks, forest, trusted, strength = nursery.tuned(shares, n_trees, TUNING_CELLS)
    level = NEGLIGIBLE_TRUST if is_small else _pruning_level(nursery, tasks, forest, trusted, rows)
    return BagPlan(tuple(shares.tolist()), n_trees, strength, level)


def grow_small_bag(
    data: TrainingSet,
    settings: Hyperparameters,
    forcing: Forcing,
    workers: Workers,
    n_trees: int | None,
) -> Bag:
    """A bag of `n_trees` or, for None, of as many as it needs; or as the settings' plan says."""
    factory = TreeFactory(_without_wide(data, forcing), settings.seed)
    nursery = Nursery(factory, settings, forcing, workers)
    plan = settings.bag_plan or _plan(nursery, n_trees)
    tasks = nursery.tasks(np.array(plan.shares), n_trees or plan.n_trees)
    forest = nursery.grow(tasks)
    del nursery
    trusted = trust(split_gains(forest), plan.strength)
    forest, probabilities = smoothed(forest, trusted, plan.pruning_level, forcing)

    sums = OutOfBag(factory, tasks, forest, np.arange(len(data)), workers).sums(probabilities)
    sums += 1e-12 * data.class_weights / data.class_weights.sum()  # for a row that no tree left out
    raw = sums / sums.sum(axis=1, keepdims=True)
    some = sample_rows(factory)
    calibrator, _ = fit_calibrator(raw[some], data.labels[some], data.row_weights[some])
    return Bag(forest, probabilities, calibrator, apply(calibrator, raw), plan)
