"""The method `bag`. A pilot finds which kinds of tree suit the table; the bag is then smoothed
as strongly as its out-of-bag predictions ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pet.learners.counts import Counts
from pet.learners.factory import TreeFactory, TreeSpec, TreeTask, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.out_of_sample import OutOfBag, out_of_bag, sample_rows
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


def best_strength(
    factory: TreeFactory,
    tasks: Sequence[TreeTask],
    forest: Forest,
    gains: np.ndarray,
    n_cells: int = TUNING_CELLS,
    workers: Workers | None = None,
) -> tuple[float, float]:
    """The best smoothing strength, and the total log-loss that it gives out of bag, calibrated."""
    rows = sample_rows(factory, max(n_cells // len(factory.data.classes), 5000))
    held = OutOfBag(factory, tasks, forest, rows)
    directions = np.array(tasks[0][1].forcing.directions)
    n_cases = held.data.cases.sum() if isinstance(held.data, Counts) else len(rows)

    def loss(strength: float) -> float:
        probabilities = towards_ancestors(forest, trust(gains, strength))
        return float(n_cases * held.loss(monotone(forest, probabilities, directions)))

    return descend(loss, STRENGTHS, 2, workers or Workers())


def _mixture(losses: np.ndarray) -> np.ndarray:
    """Each kind's share of the bag. A pilot counts for more the more clearly it leads: by more
    than luck gives, which is some tens of nats."""
    belief = PILOT_BELIEF * np.exp((losses.min() - losses) / 25)
    return belief @ PILOTS / belief.sum()


class Nursery:
    """Grows bags of the four kinds of tree. A tree that two bags share is grown once."""

    def __init__(
        self, factory: TreeFactory, settings: Hyperparameters, forcing: Forcing, workers: Workers
    ) -> None:
        self.factory = factory
        self.workers = workers
        self.grown = dict[int, Forest]()
        self.specs = [
            TreeSpec(growth._replace(min_cases=settings.min_cases), "subsample", forcing=forcing)
            for growth in kinds_of_tree(len(factory.data.matrix))
        ]

    def tasks(self, shares: np.ndarray, n_trees: int) -> list[TreeTask]:
        """The trees of a bag that has these shares of the kinds."""
        counts = np.diff(np.round(np.cumsum([0, *shares]) * n_trees)).astype(int).tolist()
        return [
            (place * len(self.specs) + kind, self.specs[kind])
            for kind, count in enumerate(counts)
            for place in range(count)
        ]

    def sow(self, tasks: list[TreeTask], planned: int = 0, still_to_come: int = 0) -> None:
        """Grow those of the trees that are new. `planned` is the size of the final bag."""
        new = [task for task in tasks if task[0] not in self.grown]
        before = len(self.grown)
        total = before + len(new) + still_to_come
        report = self.workers.progress
        counted = replace(self.workers, progress=lambda n, _: report(before + n, total))
        self.grown.update(zip(dict(new), counted.grow(self.factory, new, planned), strict=True))

    def grow(self, tasks: list[TreeTask], planned: int = 0) -> Forest:
        """The tasks' unpruned trees."""
        self.sow(tasks, planned)
        return join([self.grown[number] for number, _ in tasks])

    def tuned(
        self, shares: np.ndarray, n_trees: int, n_cells: int
    ) -> tuple[list[TreeTask], Forest, np.ndarray, float]:
        """A bag's tasks and trees, each split's trust, and the smoothing strength that gives it."""
        tasks = self.tasks(shares, n_trees)
        forest = self.grow(tasks, n_trees)
        gains = split_gains(forest)
        strength, _ = best_strength(self.factory, tasks, forest, gains, n_cells, self.workers)
        return tasks, forest, trust(gains, strength), strength

    def best_shares(self, pilot_trees: int, n_cells: int, planned: int) -> np.ndarray:
        """The shares of the kinds that small trial bags favour, for a bag of `planned` trees."""
        pilots = [self.tasks(shares, pilot_trees) for shares in PILOTS]
        self.sow(
            list({task[0]: task for tasks in pilots for task in tasks}.values()), planned, planned
        )

        def loss(tasks: list[TreeTask]) -> float:
            pilot = join([self.grown[number] for number, _ in tasks])
            return best_strength(self.factory, tasks, pilot, split_gains(pilot), n_cells)[1]

        return _mixture(np.array(self.workers.each(loss, pilots)))


def smoothed(
    forest: Forest, trusted: np.ndarray, negligible: float, forcing: Forcing
) -> tuple[Forest, np.ndarray]:
    """The trees and their probabilities, less the subtrees that would barely move the estimate:
    most of the nodes, as a rule."""
    matters = subtree_sums(forest, trusted > negligible) > 0
    forest, kept = keep_splits(forest, matters | forcing.fixed(forest))
    probabilities = towards_ancestors(forest, trusted[kept])
    return forest, monotone(forest, probabilities, np.array(forcing.directions))


def learn(
    data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
) -> FittedTrees:
    """Grow the pilots and then the bag that they favour, and smooth it."""
    factory = TreeFactory(data, settings.seed)
    n_trees = settings.n_estimators
    nursery = Nursery(factory, settings, forcing, workers)
    shares = nursery.best_shares(PILOT_TREES, TUNING_CELLS, n_trees)
    tasks, forest, trusted, _ = nursery.tuned(shares, n_trees, TUNING_CELLS)
    forest, probabilities = smoothed(forest, trusted, NEGLIGIBLE_TRUST, forcing)
    unseen = out_of_bag(factory, tasks, forest, probabilities) if settings.calibrate else None
    return FittedTrees(forest, probabilities, unseen=unseen)
