"""Bags of smoothed trees. Pilots find which kinds of tree suit the table, and the bag is smoothed
as strongly as its out-of-bag predictions ask for.

The method `bag` has a given size. The bag that `auto` corrects has as many trees and nodes as are
worth their time in the whole model.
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
from pet.learners.sizing import Stake, microseconds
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

# The bag of `auto`.
FEWEST_TREES = 32
TRIAL_TREES = 48  # out-of-bag predictions come from at least so many
MOST_TREES = 200
MOST_NODES = 300_000  # that a bag grows to: further trees take too long to fit, and too much space
SMALL_TABLE = 2000  # rows; so few need larger pilots, and a larger bag, to choose on
SMALL_TUNING_CELLS = 40_000
PRUNING_LEVELS = (NEGLIGIBLE_TRUST, 0.5, 0.7, 0.85)
PRUNING_DOUBT = 2.0  # nats a level, so that luck on a few rows does not prune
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
    """A bag, with each training row's calibrated out-of-bag probabilities."""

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


def _best_size(
    bag: UnprunedBag, plan: BagPlan, stake: Stake, sizes: range, workers: Workers
) -> BagPlan:
    """The plan, with the pruning and the one of the `sizes` that cost least in loss and time."""
    counts = np.array(sizes)

    @cache
    def costs(level: float) -> np.ndarray:
        forest, probabilities = bag.smoothed(plan.strength, level)
        held = bag.held_out(forest, SMALL_TUNING_CELLS)
        endless, noise = held.loss_by_size(probabilities)
        doubt = PRUNING_DOUBT * PRUNING_LEVELS.index(level) / len(held.data)
        time = microseconds(forest, probabilities.shape[1]) / forest.n_trees
        return stake.worth(endless + doubt + noise / counts) + time * counts

    level, _ = descend(lambda level: costs(level).min(), PRUNING_LEVELS, 0, workers)
    return plan._replace(n_trees=sizes[costs(level).argmin()], pruning_level=level)


class BagGrower:
    """Grows the bag of `auto`: first one to try a correction on, and then one of the size that the
    trial shows it to need. The settings' plan, if any, settles both."""

    def __init__(
        self, data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
    ) -> None:
        self.trees = TreeCache(_without_wide(data, forcing), settings, forcing, workers)
        self.workers = workers
        self.settings = settings
        self.is_small = len(data) < SMALL_TABLE
        usual = MOST_TREES if self.is_small else TRIAL_TREES
        self.n_tried = settings.n_estimators if settings.has_size else usual
        self.plan = settings.bag_plan or self._first_plan()
        if settings.has_size:
            self.plan = self.plan._replace(n_trees=self.n_tried)

    def _first_plan(self) -> BagPlan:
        pilot_trees = PILOT_TREES if self.is_small else PILOT_TREES // 2
        shares = self.trees.best_shares(pilot_trees, SMALL_TUNING_CELLS, self.n_tried)
        bag = self.trees.bag(shares, self.n_tried)
        strength, _ = bag.best_strength(SMALL_TUNING_CELLS, self.workers)
        return BagPlan(tuple(shares.tolist()), self.n_tried, strength, NEGLIGIBLE_TRUST)

    def _unpruned(self, plan: BagPlan) -> UnprunedBag:
        return self.trees.bag(plan.shares, max(plan.n_trees, self.n_tried))

    def first(self) -> Bag:
        return self._bag(self.plan)

    def sized(self, first: Bag, stake: Stake) -> Bag:
        """The bag that is worth its time, in a model where the `first` had this stake."""
        if self.settings.bag_plan:
            return first
        affordable = max(self.n_tried, self.n_tried * MOST_NODES // first.forest.n_nodes)
        sizes = range(FEWEST_TREES, min(MOST_TREES, affordable) + 1, 8)
        if self.settings.has_size:
            sizes = range(self.n_tried, self.n_tried + 1)
        plan = _best_size(self._unpruned(self.plan), self.plan, stake, sizes, self.workers)
        if plan.n_trees > self.n_tried:  # more trees need less smoothing
            bag = self._unpruned(plan)
            strength, _ = bag.best_strength(SMALL_TUNING_CELLS, self.workers)
            sizes = range(plan.n_trees, plan.n_trees + 1)
            plan = _best_size(bag, plan._replace(strength=strength), stake, sizes, self.workers)
            del bag
        return first if plan == self.plan else self._bag(plan)

    def _bag(self, plan: BagPlan) -> Bag:
        factory = self.trees.factory
        data = factory.data
        bag = self._unpruned(plan)
        tasks = bag.tasks
        forest, probabilities = bag.smoothed(plan.strength, plan.pruning_level)
        del bag

        rows = np.arange(len(data))
        sums = OutOfBag(factory, tasks, forest, rows, self.workers).sums(probabilities)
        sums += 1e-12 * data.class_weights / data.class_weights.sum()  # if no tree left a row out
        raw = sums / sums.sum(axis=1, keepdims=True)
        some = factory.sample_rows()
        calibrator, _ = fit_calibrator(raw[some], data.labels[some], data.row_weights[some])
        unseen = apply(calibrator, raw)
        if plan.n_trees < len(tasks):
            fewer = self.trees.bag(plan.shares, plan.n_trees)
            forest, probabilities = fewer.smoothed(plan.strength, plan.pruning_level)
        return Bag(forest, probabilities, calibrator=calibrator, bag_plan=plan, unseen=unseen)
