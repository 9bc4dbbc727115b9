"""A correction's trees: trial runs that find how far to boost, and then the run that is kept."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pet.learners.factory import Workers
from pet.learners.seeds import Stream
from pet.model.correction import n_lanes
from pet.model.derived import Derived
from pet.tables.training_set import TrainingSet
from pet.trees.boost.bins import MAX_CATEGORIES, Bins, bin_column, side_by_side
from pet.trees.boost.booster import Booster, BoostParams, Rounds, as_forest
from pet.trees.boost.gradient_grower import MAX_LEAVES
from pet.trees.boost.histograms import Penalties
from pet.trees.forest import LEAF, NODE_TYPES, Forest, one_tree
from pet.trees.pruning import subtree_sums

PENALTIES = Penalties(l2=6.0, min_hessian=1.0, category_l2=15.0, category_cost=0.5)
TRIAL_RATE = 0.15
RATE = 0.08
STRIDE = 5  # rounds between two looks at the held-out rows
MOST_TRIAL_ROUNDS = 400
MOST_ROUNDS = 800  # that are kept; past these, the rate rises to go as far as the trial did
FIRST_TRIAL_STREAM = 2  # of random numbers; the run that is kept has the first
FURTHER = 1.2  # all the rows bear this much more boosting than a trial's do
MAX_TRIED = 64  # features, by one tree
RATE_BINS = 12  # finer bins would tell a row's fold, and with it something of its label
DERIVED_BINS = 32


class BinnedTable(NamedTuple):
    """What boosting learns from."""

    bins: Bins
    places: np.ndarray  # of the binned columns, among the model's features and the derived ones
    labels: np.ndarray
    start: np.ndarray  # each row's probabilities before the first tree
    params: BoostParams


def make_table(
    data: TrainingSet,
    columns: Sequence[int],
    derived: Sequence[Derived],
    values: Iterable[np.ndarray],
    start: np.ndarray,
    directions: Sequence[int],
    rate_bins: int = RATE_BINS,
) -> BinnedTable | None:
    """Bin some of the table's `columns`, and the derived features' `values`. None if there is
    nothing to split on."""
    widths = data.schema.n_categories
    own = sorted(place for place in columns if widths[place] <= MAX_CATEGORIES)
    signs = directions or [0] * len(widths)
    parts = [bin_column(data.matrix[p], widths[p], direction=signs[p]) for p in own]
    for each, column in zip(derived, values, strict=True):
        n_categories = len(each.as_feature(data.schema, data.classes).categories) or -1
        parts.append(
            bin_column(column, n_categories, rate_bins if each.is_by_cell else DERIVED_BINS)
        )
    useful = [j for j, part in enumerate(parts) if np.ptp(part.codes)]
    if not useful:
        return None
    n_leaves = max(4, 12 * (len(data) / 30_000) ** 0.5) * (data.n_classes / 2) ** 0.5
    n_tried = min(max(2, round(0.45 * len(useful))), len(useful), MAX_TRIED)
    params = BoostParams(min(round(n_leaves), MAX_LEAVES), TRIAL_RATE, n_tried, 0.8, PENALTIES)
    places = np.append(own, len(widths) + np.arange(len(derived))).astype(np.int32)[useful]
    return BinnedTable(side_by_side([parts[j] for j in useful]), places, data.labels, start, params)


def constant_table(data: TrainingSet, start: np.ndarray) -> BinnedTable:
    """A table with nothing to split on."""
    bins = bin_column(np.zeros(len(data)), -1)
    params = BoostParams(2, TRIAL_RATE, 1, 0.8, PENALTIES)
    return BinnedTable(bins, np.zeros(1, np.int32), data.labels, start, params)


def run_trials(
    table: BinnedTable, weights: np.ndarray, held: list[np.ndarray], seed: int, workers: Workers
) -> tuple[int, np.ndarray]:
    """Boost without each set of `held` rows, for as long as their joint loss falls. Return the
    rounds, and what was then added to the log-probabilities of those rows, set after set."""
    runs = []
    for number, rows in enumerate(held):
        learned = weights.copy()
        random = Stream.BOOSTING.random(seed, FIRST_TRIAL_STREAM + number)
        learned[rows] = 0
        runs.append(Booster(table.bins, table.labels, learned, table.start, table.params, random))
    rows = np.concatenate(held)
    truth = (np.arange(len(rows)), table.labels[rows])
    counted = weights[rows]

    def advance(number: int) -> np.ndarray:
        runs[number].advance(STRIDE)
        return runs[number].probabilities[held[number]]

    least = np.inf
    n_rounds = 0
    best = table.start[rows]
    done = 0
    while done < min(1.15 * n_rounds + 4 * STRIDE, MOST_TRIAL_ROUNDS):
        found = np.concatenate(workers.each(advance, range(len(runs))))
        done += STRIDE
        loss = -np.sum(counted * np.log(found[truth]))
        if loss < least:
            least = loss
            n_rounds = done
            best = found
    return n_rounds, np.log(best / table.start[rows])


def boost(
    table: BinnedTable, weights: np.ndarray, trial_rounds: int, seed: int, n_threads: int
) -> tuple[Forest, np.ndarray]:
    """Boost on all rows. Return the trees, and values whose mean over the trees is to be added."""
    distance = FURTHER * TRIAL_RATE * trial_rounds
    n_rounds = min(int(distance / RATE), MOST_ROUNDS)
    params = table.params._replace(rate=distance / n_rounds)
    random = Stream.BOOSTING.random(seed, 0)
    booster = Booster(table.bins, table.labels, weights, table.start, params, random, n_threads)
    # In pieces, so that an interrupt is heard.
    parts = [booster.advance(min(25, left), counted=True) for left in range(n_rounds, 0, -25)]
    return as_correction(parts, table)


def as_correction(parts: list[Rounds], table: BinnedTable) -> tuple[Forest, np.ndarray]:
    """Trees that were grown on the table, as `boost` returns them."""
    forest, values = as_forest(parts, table.bins)
    sums = subtree_sums(forest, values * forest.weight[:, None])
    feature = table.places[forest.feature] * (forest.kind != LEAF)
    forest = replace(forest, feature=feature, counts=subtree_sums(forest, forest.counts))
    means = np.where((forest.kind == LEAF)[:, None], values, sums / forest.weight[:, None])
    return forest, forest.n_trees * means


def lone_leaf(data: TrainingSet) -> tuple[Forest, np.ndarray]:
    """What `boost` would return for no rounds: a tree that adds nothing."""
    nodes = dict.fromkeys(NODE_TYPES, np.zeros(1))
    tree = one_tree(nodes, data.class_weights[None], np.empty(0, np.uint8))
    return tree, np.zeros((1, n_lanes(data.n_classes)))


def only_used(
    forest: Forest, n_own: int, derived: Sequence[Derived]
) -> tuple[Forest, list[Derived]]:
    """The derived features that some split tests, and the trees renumbered for them."""
    used = np.union1d(np.arange(n_own), forest.feature)
    feature = np.searchsorted(used, forest.feature).astype(np.int32)
    return replace(forest, feature=feature), [derived[place - n_own] for place in used[n_own:]]
