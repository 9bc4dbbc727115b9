"""Bags of smoothed trees. Pilots find which kinds of tree suit the table, and the bag is smoothed
as strongly as its out-of-bag predictions ask for.

The method `bag` has a given size. The small bag that `auto` corrects has as few trees and nodes as
its out-of-bag predictions allow.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pet.learners.factory import ONE_THREAD, TreeFactory, TreeSpec, TreeTask, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import BagPlan, Hyperparameters
from pet.learners.out_of_sample import OutOfBag, bag_calibrator
from pet.model.calibration import Calibrator, apply, fit_calibrator
from pet.model.smoothing import towards_ancestors, trust
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest, join
from pet.trees.grow.params import GrowerParams
from pet.trees.monotone import monotone
from pet.trees.pruning import keep_splits, split_gains, subtree_sums

TWO_WAY = GrowerParams(
    min_cases=1.0, category_sets=True, fractional=False, c45_sizes=False, midway=True
)
PILOT_TREES = 24
# The pilots' shares of the four kinds: each alone, and the blend that suits most tables.
PILOTS = np.vstack([np.eye(4), [0.1, 0.3, 0.3, 0.3]])
PILOT_BELIEF = np.array([0.05, 0.15, 0.1, 0.1, 0.6])
TUNING_CELLS = 400_000  # rows times classes that settings are chosen on
STRENGTHS = (0.5, 1.5, 3.0, 5.0, 8.0, 14.0, 30.0, 100.0)
NEGLIGIBLE_TRUST = 0.25

# The small bag.
FEWEST_TREES = 48
MOST_TREES = 200
MOST_NODES = 200_000  # past this, further trees cost more time and space than they are worth
SMALL_TABLE = 2000  # rows; so few cannot tell what a smaller bag would lose
SMALL_TUNING_CELLS = 40_000
# What the bag may lose by its size, and again by pruning, as a share of its log-loss. The
# correction wins most of that back.
TOLERANCE = 0.005
PRUNING_LEVELS = (0.7, 0.5, NEGLIGIBLE_TRUST)
MAX_CATEGORIES = 1000


def kinds_of_tree(n_features: int) -> list[GrowerParams]:
    """The four kinds of tree that a bag blends, from greedy to random."""
    root = float(n_features**-0.5)
    careful = TWO_WAY._replace(cut_penalty=0.5, set_penalty=1.0)
    loose = TWO_WAY._replace(cut_penalty=0.25, set_penalty=0.5, needs_gain=False, gain_ratio=False)
    return [
        careful._replace(feature_share=0.75),
        careful._replace(feature_share=0.3),
        loose._replace(feature_share=0.7 * root),
        loose._replace(feature_share=max(0.3, root), random_cuts=True, set_penalty=0.0),
    ]


def descend(
    loss: Callable[[float], float], grid: Sequence[float], start: int, workers: Workers
) -> tuple[float, float]:
    """Walk downhill along the grid; return the best point and its loss. A second thread tries the
    point after the next."""
    loss = cache(loss)
    best = start
    for step in (1, -1):
        while 0 <= best + step < len(grid):
            ahead = [grid[at] for at in (best, best + step, best + 2 * step) if 0 <= at < len(grid)]
            workers.each(loss, ahead[: 3 if workers.n_threads > 1 and best != start else 2])
            if loss(grid[best + step]) >= loss(grid[best]):
                break
            best += step
    return grid[best], loss(grid[best])


class UnprunedBag:
    """Trees as they were grown, from which smoothed bags are cut."""

    def __init__(self, factory: TreeFactory, tasks: list[TreeTask], forest: Forest) -> None:
        self.factory = factory
        self.tasks = tasks
        self.forest = forest
        self.forcing = tasks[0][1].forcing
        self.gains = split_gains(forest)

    def held_out(self, forest: Forest, n_cells: int) -> OutOfBag:
        """These trees or a pruning of them, with a sample of rows to choose settings on."""
        rows = self.factory.sample_rows(max(n_cells // self.factory.data.n_classes, 5000))
        return OutOfBag(self.factory, self.tasks, forest, rows)

    def _probabilities(self, forest: Forest, trusted: np.ndarray) -> np.ndarray:
        directions = np.array(self.forcing.directions)
        return monotone(forest, towards_ancestors(forest, trusted), directions)

    def best_strength(
        self, n_cells: int = TUNING_CELLS, workers: Workers = ONE_THREAD
    ) -> tuple[float, float]:
        """The best smoothing strength, and its total log-loss out of bag, once calibrated."""
        held = self.held_out(self.forest, n_cells)
        n_cases = held.data.cases.sum() if held.data.are_counts else len(held.data)

        def loss(strength: float) -> float:
            probabilities = self._probabilities(self.forest, trust(self.gains, strength))
            return float(n_cases * held.loss(probabilities))

        return descend(loss, STRENGTHS, 2, workers)

    def smoothed(self, strength: float, negligible: float) -> tuple[Forest, np.ndarray]:
        """The trees and their probabilities, less the subtrees whose trust is `negligible`: most
        of the nodes, as a rule."""
        trusted = trust(self.gains, strength)
        matters = subtree_sums(self.forest, trusted > negligible) > 0
        forest, kept = keep_splits(self.forest, matters | self.forcing.fixed(self.forest))
        return forest, self._probabilities(forest, trusted[kept])


class TreeCache:
    """Grows bags of the four kinds of tree. A tree that two bags share is grown once."""

    def __init__(
        self, data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
    ) -> None:
        self.factory = TreeFactory(data, settings.seed)
        self.workers = workers
        self.grown = dict[int, Forest]()
        self.specs = [
            TreeSpec(growth._replace(min_cases=settings.min_cases), "subsample", forcing=forcing)
            for growth in kinds_of_tree(len(data.matrix))
        ]

    def tasks(self, shares: Iterable[float], n_trees: int) -> list[TreeTask]:
        """The trees of a bag that has these shares of the kinds."""
        counts = np.diff(np.round(np.cumsum([0, *shares]) * n_trees)).astype(int).tolist()
        return [
            (place * len(self.specs) + kind, self.specs[kind])
            for kind, count in enumerate(counts)
            for place in range(count)
        ]

    def grow_missing(self, tasks: list[TreeTask], planned: int, still_to_come: int = 0) -> None:
        """Grow those of the trees that are new. `planned` is the size of the final bag."""
        new = {number: spec for number, spec in tasks if number not in self.grown}
        before = len(self.grown)
        total = before + len(new) + still_to_come
        report = self.workers.progress
        counted = replace(self.workers, progress=lambda n, _: report(before + n, total))
        trees = counted.grow(self.factory, list(new.items()), planned)
        self.grown.update(zip(new, trees, strict=True))

    def _joined(self, tasks: list[TreeTask]) -> UnprunedBag:
        return UnprunedBag(self.factory, tasks, join([self.grown[number] for number, _ in tasks]))

    def bag(self, shares: Iterable[float], n_trees: int) -> UnprunedBag:
        tasks = self.tasks(shares, n_trees)
        self.grow_missing(tasks, n_trees)
        return self._joined(tasks)

    def best_shares(self, pilot_trees: int, n_cells: int, planned: int) -> np.ndarray:
        """Each kind's share of a bag of `planned` trees. A pilot counts for more the more clearly
        it leads: by more than luck gives, which is some tens of nats."""
        pilots = [self.tasks(shares, pilot_trees) for shares in PILOTS]
        self.grow_missing([task for tasks in pilots for task in tasks], planned, planned)
        losses = self.workers.each(lambda own: self._joined(own).best_strength(n_cells)[1], pilots)
        belief = PILOT_BELIEF * np.exp((min(losses) - np.array(losses)) / 25)
        return belief @ PILOTS / belief.sum()


def learn(
    data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
) -> FittedTrees:
    """Grow the pilots and then the bag that they favour, and smooth it."""
    trees = TreeCache(data, settings, forcing, workers)
    shares = trees.best_shares(PILOT_TREES, TUNING_CELLS, settings.n_estimators)
    bag = trees.bag(shares, settings.n_estimators)
    strength, _ = bag.best_strength(TUNING_CELLS, workers)
    smoothed = bag.smoothed(strength, NEGLIGIBLE_TRUST)
    calibrator = bag_calibrator(bag.factory, bag.tasks, *smoothed) if settings.calibrate else None
    return FittedTrees(*smoothed, calibrator=calibrator)


@dataclass(frozen=True, kw_only=True)
class Bag(FittedTrees):
    """A small bag, with each training row's calibrated out-of-bag probabilities."""

    calibrator: Calibrator
    unseen: np.ndarray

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
    if not is_wide.any():
        return data
    return replace(data, matrix=np.where(is_wide[:, None], 0.0, data.matrix))


def _trees_needed(bag: UnprunedBag, strength: float, workers: Workers) -> int:
    """A bag's loss falls as 1 / its size, so halving the bag shows how much there is to gain."""
    forest = bag.forest
    trusted = trust(bag.gains, strength)
    n_nodes = 2 * int(np.count_nonzero(trusted > NEGLIGIBLE_TRUST)) + forest.n_trees
    affordable = forest.n_trees * MOST_NODES // n_nodes
    if affordable <= forest.n_trees:
        return forest.n_trees
    held = bag.held_out(forest, SMALL_TUNING_CELLS)
    probabilities = towards_ancestors(forest, trusted)
    halved = probabilities * (forest.tree_of % 2)[:, None]
    voters = held.left_out.mean() * forest.n_trees
    whole, half = workers.each(held.loss, [probabilities, halved])
    needed = (half - whole) * voters / (TOLERANCE * whole)
    return int(np.clip(8 * np.ceil(needed / 8), FEWEST_TREES, min(MOST_TREES, affordable)))


def _pruning_level(bag: UnprunedBag, strength: float, workers: Workers) -> float:
    """The trust below which subtrees go: as high as the tolerance allows."""

    def loss(level: float) -> float:
        forest, probabilities = bag.smoothed(strength, level)
        return bag.held_out(forest, SMALL_TUNING_CELLS).loss(probabilities)

    losses = np.array(workers.each(loss, PRUNING_LEVELS))
    return PRUNING_LEVELS[np.argmax(losses <= losses[-1] * (1 + TOLERANCE / 3))]


def _plan(trees: TreeCache, n_trees: int | None) -> BagPlan:
    workers = trees.workers
    is_small = len(trees.factory.data) < SMALL_TABLE
    size = n_trees or (MOST_TREES if is_small else FEWEST_TREES)
    pilot_trees = PILOT_TREES if is_small else PILOT_TREES // 2
    shares = trees.best_shares(pilot_trees, SMALL_TUNING_CELLS, size)
    bag = trees.bag(shares, size)
    strength, _ = bag.best_strength(SMALL_TUNING_CELLS, workers)
    if not (n_trees or is_small):
        size = _trees_needed(bag, strength, workers)
    if size > len(bag.tasks):
        bag = trees.bag(shares, size)
        strength, _ = bag.best_strength(SMALL_TUNING_CELLS, workers)
    level = NEGLIGIBLE_TRUST if is_small else _pruning_level(bag, strength, workers)
    return BagPlan(tuple(shares.tolist()), size, strength, level)


def grow_small_bag(
    data: TrainingSet,
    settings: Hyperparameters,
    forcing: Forcing,
    workers: Workers,
    n_trees: int | None,
) -> Bag:
    """A bag of `n_trees` or, for None, of as many as it needs; or as the settings' plan says."""
    trees = TreeCache(_without_wide(data, forcing), settings, forcing, workers)
    plan = settings.bag_plan or _plan(trees, n_trees)
    bag = trees.bag(plan.shares, n_trees or plan.n_trees)
    factory = bag.factory
    tasks = bag.tasks
    del trees
    forest, probabilities = bag.smoothed(plan.strength, plan.pruning_level)
    del bag

    sums = OutOfBag(factory, tasks, forest, np.arange(len(data)), workers).sums(probabilities)
    sums += 1e-12 * data.class_weights / data.class_weights.sum()  # for a row that no tree left out
    raw = sums / sums.sum(axis=1, keepdims=True)
    some = factory.sample_rows()
    calibrator, _ = fit_calibrator(raw[some], data.labels[some], data.row_weights[some])
    unseen = apply(calibrator, raw)
    return Bag(forest, probabilities, calibrator=calibrator, bag_plan=plan, unseen=unseen)
