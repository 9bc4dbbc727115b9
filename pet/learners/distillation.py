"""The method `tree`: one small tree, distilled from a bag.

It is grown on the bag's probabilities, which are far less noisy than labels, and its nodes give
the bag's mean probability. Its counts are then taken from the real rows.
"""

from dataclasses import replace

import numpy as np

from pet.learners import bag
from pet.learners.factory import TreeFactory, TreeSpec, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.out_of_sample import predict
from pet.learners.seeds import Stream
from pet.model.calibration import apply
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest
from pet.trees.monotone import monotone
from pet.trees.predict.averaging import ends
from pet.trees.predict.compiled_forest import compile_forest
from pet.trees.pruning import best_splits, keep_splits, split_gains, subtree_sums

TEACHER_TREES = 100
MIN_ROWS = 5000  # smaller tables are filled up with made-up rows for the bag to label
SWAPPED = 0.25  # the share of a made-up row's values that come from other rows
TOP_CLASSES = 8
MIN_GAIN = 0.1  # nats; below it a split only makes the tree longer
GROWTH = bag.TWO_WAY._replace(gain_ratio=False, cut_penalty=0.0, min_cases=2.0)


def _leaves_of(tree: Forest, data: TrainingSet) -> np.ndarray:
    return ends(compile_forest(tree, data.schema.n_categories), data.matrix).nodes


def node_totals(tree: Forest, data: TrainingSet, amounts: np.ndarray) -> np.ndarray:
    """The sum of the rows' `amounts` (rows, classes) at each node that they pass."""
    reached = _leaves_of(tree, data)
    totals = np.column_stack([np.bincount(reached, each, tree.n_nodes) for each in amounts.T])
    return subtree_sums(tree, totals)


def node_counts(tree: Forest, data: TrainingSet) -> np.ndarray:
    """The rows' class counts (nodes, classes) at each node that they pass."""
    counts = np.zeros(tree.counts.shape)
    np.add.at(counts, (_leaves_of(tree, data), data.labels), data.row_weights)
    return subtree_sums(tree, counts)


def _lesson_rows(data: TrainingSet, seed: int) -> TrainingSet:
    """The rows for the bag to label: real ones, filled up with made-up ones if they are few."""
    limit = max(2 * bag.TUNING_CELLS // data.n_classes, MIN_ROWS)
    rows = TreeFactory(data, seed).sample_rows(limit)
    random = Stream.MADE_UP_ROWS.random(seed)
    n_made = max(0, MIN_ROWS - int(data.cases.sum() if data.are_counts else len(rows)))
    # Made-up rows are drawn from the cases, which a table of counts must write out for it.
    pool = np.repeat(np.arange(len(data)), data.cases if data.are_counts and n_made else 1)
    made = pool[random.integers(len(pool), size=n_made)]
    lesson = data.take(np.append(rows, made))
    for values, known in zip(lesson.matrix[:, len(rows) :], data.matrix, strict=True):
        swapped = random.random(n_made) < SWAPPED
        values[swapped] = known[random.choice(pool, np.count_nonzero(swapped))]
    weights = lesson.row_weights
    if data.are_counts:
        weights[len(rows) :] = 1
    weights *= data.row_weights.sum() / weights.sum()
    return TrainingSet(data.schema, data.classes, lesson.matrix, lesson.labels, weights)


def _teach(
    data: TrainingSet, lesson: TrainingSet, seed: int, forcing: Forcing, workers: Workers
) -> np.ndarray:
    """The calibrated probabilities that a bag grown on `data` gives the lesson's rows."""
    settings = Hyperparameters(seed=seed, n_estimators=TEACHER_TREES, calibrate=True)
    teacher = bag.learn(data, settings, Forcing(directions=forcing.directions), workers)
    assert teacher.calibrator
    taught = predict(teacher.forest, teacher.probabilities, lesson)
    return apply(teacher.calibrator, taught)


def soft_labels(lesson: TrainingSet, taught: np.ndarray) -> TrainingSet:
    """Each row once for each of its likelier classes, weighted by that class's probability."""
    classes = np.argsort(-taught, axis=1)[:, :TOP_CLASSES]
    shares = np.take_along_axis(taught, classes, axis=1)
    rows, places = np.nonzero(shares > 0.1 * np.minimum(0.1, taught.mean(axis=0))[classes])
    copies = lesson.take(rows)
    weights = copies.row_weights * shares[rows, places]
    return replace(copies, labels=classes[rows, places], weights=weights)


def learn(
    data: TrainingSet, settings: Hyperparameters, forcing: Forcing, workers: Workers
) -> FittedTrees:
    """Grow one tree on a bag's probabilities, and cut it back to `max_leaves`."""
    lesson = _lesson_rows(data, settings.seed)
    taught = _teach(data, lesson, settings.seed, forcing, workers)
    spec = TreeSpec(GROWTH, forcing=forcing)
    tree = TreeFactory(soft_labels(lesson, taught), settings.seed).grow((0, spec))

    is_real = tree.sum_over_children(node_counts(tree, data).sum(axis=1) == 0) == 0
    is_useful = subtree_sums(tree, split_gains(tree) > MIN_GAIN) > 0
    tree, _ = keep_splits(tree, is_real & (is_useful | forcing.fixed(tree)))
    tree, _ = keep_splits(tree, best_splits(tree, settings.max_leaves, forcing.fixed(tree)))
    totals = node_totals(tree, lesson, taught * lesson.row_weights[:, None])
    probabilities = totals / totals.sum(axis=1, keepdims=True)
    tree = replace(tree, counts=node_counts(tree, data))
    probabilities = monotone(tree, probabilities, np.array(forcing.directions))
    learned = probabilities[_leaves_of(tree, lesson)]
    distances = ((taught - learned) ** 2 / (learned + 1e-12)).sum(axis=1) / (data.n_classes - 1)
    misfit = float(np.average(distances, weights=lesson.row_weights))
    return FittedTrees(tree, probabilities, misfit=misfit)
