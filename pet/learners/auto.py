"""The default method. A pilot finds which kinds of tree suit the table; the bag is then smoothed
as strongly as its out-of-bag predictions ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pet.learners.counts import Counts
from pet.learners.factory import TreeFactory, TreeSpec, TreeTask, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import Settings
from pet.learners.out_of_sample import OutOfBag, normalised, out_of_bag, sample_rows
from pet.probabilities.calibration import fit_calibrator
from pet.probabilities.smoothing import towards_ancestors, trust
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest, join
from pet.trees.grow.params import GrowerParams
from pet.trees.pruning import keep_splits, split_gains, subtree_sums

TWO_WAY = GrowerParams(min_cases=1.0, category_sets=True, fractional=False, c45_sizes=False)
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
    loss: Callable[[float], float], grid: Sequence[float], start: int
) -> tuple[float, float]:
    """Walk downhill along the grid; return the best point and its loss."""
    loss, best = cache(loss), start
    for step in (1, -1):
        while 0 <= best + step < len(grid) and loss(grid[best + step]) < loss(grid[best]):
            best += step
    return grid[best], loss(grid[best])


def best_strength(
    factory: TreeFactory, tasks: Sequence[TreeTask], forest: Forest, gains: np.ndarray
) -> tuple[float, float]:
    """The best smoothing strength, and the total log-loss that it gives out of bag, calibrated."""
    rows = sample_rows(factory, max(TUNING_CELLS // len(factory.data.classes), 5000))
    held = OutOfBag(factory, tasks, forest, rows)
    n_cases = held.data.cases.sum() if isinstance(held.data, Counts) else len(rows)

    def loss(strength: float) -> float:
        sums = held.sums(towards_ancestors(forest, trust(gains, strength)))
        return float(n_cases * fit_calibrator(*normalised(sums, held.data))[1])

    return descend(loss, STRENGTHS, 2)


def _mixture(losses: np.ndarray) -> np.ndarray:
    """Each kind's share of the bag. A pilot counts for more the more clearly it leads: by more
    than luck gives, which is some tens of nats."""
    belief = PILOT_BELIEF * np.exp((losses.min() - losses) / 25)
    return belief @ PILOTS / belief.sum()


def grow_bag(
    factory: TreeFactory, settings: Settings, forcing: Forcing, workers: Workers
) -> tuple[list[TreeTask], Forest]:
    """Grow the pilots, then the bag that they favour; return its tasks and its unpruned trees."""
    specs = [
        TreeSpec(growth._replace(min_cases=settings.min_cases), "subsample", forcing=forcing)
        for growth in kinds_of_tree(len(factory.data.matrix))
    ]
    grown: dict[int, Forest] = {}
    expected = settings.n_estimators + PILOT_TREES * len(specs)

    def tasks_for(shares: np.ndarray, n_trees: int) -> list[TreeTask]:
        counts = np.diff(np.round(np.cumsum([0, *shares]) * n_trees)).astype(int).tolist()
        return [
            (place * len(specs) + kind, specs[kind])
            for kind, count in enumerate(counts)
            for place in range(count)
        ]

    def grow(tasks: list[TreeTask]) -> Forest:
        new, before = [task for task in tasks if task[0] not in grown], len(grown)
        counted = replace(workers, progress=lambda n, _: workers.progress(before + n, expected))
        grown.update(zip(dict(new), counted.grow(factory, new, settings.n_estimators), strict=True))
        return join([grown[number] for number, _ in tasks])

    losses = np.empty(len(PILOTS))
    for place, shares in enumerate(PILOTS):
        pilot = grow(tasks := tasks_for(shares, PILOT_TREES))
        _, losses[place] = best_strength(factory, tasks, pilot, split_gains(pilot))
    tasks = tasks_for(_mixture(losses), settings.n_estimators)
    expected = len(grown.keys() | dict(tasks).keys())
    return tasks, grow(tasks)


def learn(data: TrainingSet, settings: Settings, forcing: Forcing, workers: Workers) -> FittedTrees:
    """Grow a bag, smooth it, and drop the subtrees that barely matter."""
    factory = TreeFactory(data, settings.seed)
    tasks, forest = grow_bag(factory, settings, forcing, workers)
    gains = split_gains(forest)
    strength, _ = best_strength(factory, tasks, forest, gains)
    trusted = trust(gains, strength)
    # Subtrees that would barely move the estimate go: most of the nodes, as a rule.
    matters = subtree_sums(forest, trusted > NEGLIGIBLE_TRUST) > 0
    forest, kept = keep_splits(forest, matters | forcing.fixed(forest))
    probabilities = towards_ancestors(forest, trusted[kept])
    unseen = out_of_bag(factory, tasks, forest, probabilities) if settings.calibrate else None
    return FittedTrees(forest, probabilities, unseen=unseen)
