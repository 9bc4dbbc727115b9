"""Predictions for training rows from trees that did not see them: out of bag, or by folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pet.learners.counts import written_out
from pet.learners.factory import ONE_THREAD, TreeFactory, TreeTask, Workers
from pet.learners.hyperparameters import MIN_TREES
from pet.learners.seeds import Stream
from pet.learners.sizing import loss_from_noise
from pet.model.calibration import Calibrator, apply, fit_calibrator
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest
from pet.trees.predict.averaging import average
from pet.trees.predict.compiled_forest import compile_forest

N_FOLDS = 5

Unseen = tuple[np.ndarray, np.ndarray, np.ndarray]  # probabilities, labels, weights


def predict(forest: Forest, probabilities: np.ndarray, data: TrainingSet) -> np.ndarray:
    """A forest's uncalibrated probabilities (rows, classes) for rows of the training table."""
    return average(compile_forest(forest, data.schema.n_categories), probabilities, data.matrix)


def shuffled_by_class(
    labels: np.ndarray, groups: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Each row's place when the groups are shuffled, and then sorted by their rarest class."""
    rarest_last = np.argsort(-np.bincount(labels)[labels], kind="stable")
    of_group = np.zeros(groups.max() + 1, np.int64)
    of_group[groups[rarest_last]] = labels[rarest_last]
    return np.argsort(np.lexsort((random.random(len(of_group)), of_group)))[groups]


def deal(data: TrainingSet, seed: int) -> tuple[TrainingSet, np.ndarray]:
    """The rows, and the fold of each. The cases of a count are shared out, and groups stay whole.
    Classes are spread evenly, since a fold's surplus of a class is its complement's lack."""
    random = Stream.FOLDS.random(seed)
    if data.are_counts and data.groups is None:
        parts = random.multinomial(data.cases, [1 / N_FOLDS] * N_FOLDS)
        rows, fold = np.nonzero(parts)
        return replace(data.take(rows), weights=parts[rows, fold].astype(float)), fold
    return data, shuffled_by_class(data.labels, data.row_groups, random) % N_FOLDS


def folds(data: TrainingSet, fold: np.ndarray) -> Iterator[tuple[TrainingSet, np.ndarray]]:
    """The rows to learn from, and the places of those held out."""
    for number in np.unique(fold):
        yield data.take(np.flatnonzero(fold != number)), np.flatnonzero(fold == number)


class OutOfBag:
    """Some trees, and which of the given rows each of them left out."""

    def __init__(
        self,
        factory: TreeFactory,
        tasks: Sequence[TreeTask],
        forest: Forest,
        rows: np.ndarray,
        workers: Workers = ONE_THREAD,
    ) -> None:
        self.data = factory.data.take(rows)
        self.workers = workers
        self.compiled = compile_forest(forest, self.data.schema.n_categories)
        self.left_out = np.array(
            [factory.left_out(number, spec.sampling).take(rows) for number, spec in tasks]
        )

    def sums(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's weighted sum of probabilities over the trees that left it out, if any."""

        def score(start: int) -> np.ndarray:
            rows = np.s_[:, start : start + size]
            only = np.ascontiguousarray(self.left_out[rows])
            return average(self.compiled, probabilities, self.data.matrix[rows], only=only)

        size = max(-(-len(self.data) // self.workers.n_threads), 1000)
        return np.concatenate(self.workers.each(score, range(0, len(self.data), size)))

    def unseen(self, probabilities: np.ndarray) -> Unseen:
        """Probabilities, labels and weights of the rows that some tree left out."""
        data = self.data
        sums = self.sums(probabilities)
        totals = np.einsum("ij->i", sums)
        kept = totals > 0
        return written_out(
            data, sums[kept] / totals[kept, None], data.labels[kept], data.row_weights[kept]
        )

    def loss(self, probabilities: np.ndarray) -> float:
        """The mean log-loss of those rows, once calibrated."""
        return fit_calibrator(*self.unseen(probabilities))[1]

    def loss_by_size(self, probabilities: np.ndarray) -> tuple[float, float]:
        """`a` and `b`, where a bag of n such trees has the loss a + b / n. The gap between the odd
        and the even trees' answers shows the noise that more trees would average away."""
        roots = self.compiled.roots
        is_odd = (np.searchsorted(roots, np.arange(len(probabilities)), "right") % 2)[:, None]
        sums = self.sums(np.hstack([probabilities * is_odd, probabilities * (1 - is_odd)]))
        halves = sums.reshape(len(sums), 2, -1)
        voters = halves.sum(axis=2) * len(roots)
        kept = voters.all(axis=1)
        halves = halves[kept] * len(roots)
        voters = voters[kept]
        weights = self.data.row_weights[kept]
        raw = halves.sum(axis=1) / voters.sum(axis=1, keepdims=True)
        calibrator, loss = fit_calibrator(raw, self.data.labels[kept], weights)
        gap = halves[:, 0] / voters[:, :1] - halves[:, 1] / voters[:, 1:]
        in_log_odds = calibrator.slope * gap / (raw + calibrator.offset)
        noise = loss_from_noise(in_log_odds, apply(calibrator, raw)) / np.sum(1 / voters, axis=1)
        endless = loss - np.average(noise / voters.sum(axis=1), weights=weights)
        return float(endless), float(np.average(noise, weights=weights))


def bag_calibrator(
    factory: TreeFactory, tasks: Sequence[TreeTask], forest: Forest, probabilities: np.ndarray
) -> Calibrator | None:
    """A calibrator from the rows that a bag's trees left out; None if the bag is too small."""
    if len(tasks) < MIN_TREES:
        return None
    held = OutOfBag(factory, tasks, forest, factory.sample_rows())
    return fit_calibrator(*held.unseen(probabilities))[0]
