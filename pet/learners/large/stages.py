"""Boosting on more rows than memory holds.

The binned rows are dealt into stages, of which one is in memory at a time. A visit to a stage
brings its rows up to date with the trees so far, and grows a few more on them. The visits go round
for as long as the held-out rows gain, and then once more with those rows learned from too.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pet.learners.factory import Workers
from pet.learners.seeds import Stream
from pet.model.correction import by_class
from pet.spill import Spill
from pet.statistics import seven_digits
from pet.trees.boost.bins import Bins
from pet.trees.boost.booster import TINY, Booster, BoostParams, Rounds, add_trees

STAGE_BYTES = 200 * 2**20
PIECE = 2**16  # rows that one thread brings up to date
STEP = 5  # trees between two looks at the held-out rows
STEPS_A_LAP = 20  # or one for each stage
MOST_STEPS = 300
PATIENCE = 6  # steps, and a tenth of those so far
MIN_GAIN = 5e-5  # that a step must bring, as a share of the held-out loss
FURTHER = 0.1  # the share of further steps, with the held-out rows


class Binned(NamedTuple):
    """Rows as boosting reads them."""

    codes: np.ndarray  # (columns, rows)
    labels: np.ndarray
    weights: np.ndarray
    is_held: np.ndarray
    start: np.ndarray  # (lanes, rows): the log-odds before the first tree

    def take(self, rows: np.ndarray) -> "Binned":
        return Binned(*(array.take(rows, axis=-1) for array in self))


def count_stages(n_rows: int, n_columns: int, n_classes: int) -> int:
    """How many stages keep each within its memory."""
    return -(-n_rows * (n_columns + 30 + 16 * n_classes) // STAGE_BYTES)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    logits = np.ascontiguousarray(by_class(scores).T)  # sums along a short last axis are slow
    return softmax(logits, axis=0).T


class StagedBooster:
    """The stages of one table, and the trees that are grown on them."""

    def __init__(
        self, bins: Bins, params: BoostParams, n_stages: int, seed: int, workers: Workers
    ) -> None:
        self.bins = bins
        self.params = params
        self.n_stages = n_stages
        self.workers = workers
        self.random = Stream.BOOSTING.random(seed)
        self.steps: list[Rounds] = []
        self._spill = Spill()
        self._n_blocks = 0
        self._seen = [0] * n_stages  # the steps that are in each stage's kept scores

    def add(self, parts: list[Binned]) -> None:
        """Keep a block's part of each stage."""
        for stage, part in enumerate(parts):
            self._spill.put((stage, self._n_blocks), part, sum(array.nbytes for array in part))
        self._n_blocks += 1

    def _visit(self, stage: int, with_held: bool) -> Booster:
        """A booster on the stage's rows."""
        keys = [(stage, block) for block in range(self._n_blocks)]
        parts = list(zip(*self.workers.each(self._spill.get, keys), strict=True))
        rows = Binned(*self.workers.each(lambda own: np.concatenate(own, axis=-1), parts))
        del parts
        bins = self.bins._replace(codes=rows.codes)
        seen = self._seen[stage]
        scores = self._spill.get(stage) if seen else rows.start.T.copy()
        start = np.empty((len(scores), max(scores.shape[1], 2)), np.float32)
        new = self.steps[seen:]
        trees = Rounds(*map(np.concatenate, zip(*new, strict=True))) if new else None

        def catch_up(first: int) -> None:
            own = scores[first : first + PIECE]
            if trees:
                add_trees(bins, trees, own, first)
            start[first : first + len(own)] = _probabilities(own)

        self.workers.each(catch_up, range(0, len(scores), PIECE))
        self._spill.put(stage, scores, scores.nbytes)
        self._seen[stage] = len(self.steps)
        weights = rows.weights if with_held else rows.weights * ~rows.is_held
        n_threads = self.workers.n_threads
        return Booster(bins, rows.labels, weights, start, self.params, self.random, n_threads)

    def _step(self, booster: Booster) -> Rounds:
        trees = booster.advance(STEP, counted=True)
        self.steps.append(trees._replace(counts=seven_digits(trees.counts)))
        self.workers.progress(STEP * len(self.steps), None)
        return trees

    def _steps(self) -> Iterator[Rounds]:
        """Further steps without end, from stage after stage."""
        n_steps = MOST_STEPS if self.n_stages == 1 else max(STEPS_A_LAP // self.n_stages, 1)
        for stage in cycle(range(self.n_stages)):
            booster = self._visit(stage, with_held=False)
            for _ in range(n_steps):
                yield self._step(booster)
            del booster

    def grow(self, held: Binned, most_steps: int) -> None:
        """Grow trees while some `held` rows gain, and keep those up to the best."""
        bins = self.bins._replace(codes=held.codes)
        scores = held.start.T.copy()

        def loss_after(trees: Rounds | None, first: int) -> float:
            rows = slice(first, first + PIECE)
            if trees:
                add_trees(bins, trees, scores[rows], first)
            given = np.take_along_axis(_probabilities(scores[rows]), held.labels[rows, None], 1)
            return -float(np.sum(held.weights[rows] * np.log(given[:, 0] + TINY), dtype=float))

        charged = []
        for trees in chain([None], self._steps()):
            losses = self.workers.each(partial(loss_after, trees), range(0, len(scores), PIECE))
            charged.append(sum(losses) * (1 + MIN_GAIN) ** len(self.steps))
            best = int(np.argmin(charged))
            if len(self.steps) >= min(1.1 * best + PATIENCE, most_steps):
                break
        del self.steps[best:]
        self._seen = [seen if seen <= best else 0 for seen in self._seen]

    def finish(self) -> None:
        """Go round once more, gently, with the held-out rows."""
        n_steps = math.ceil(FURTHER * len(self.steps) / self.n_stages)
        self.params = self.params._replace(rate=self.params.rate / 2)
        for stage in range(self.n_stages if n_steps else 0):
            booster = self._visit(stage, with_held=True)
            for _ in range(n_steps):
                self._step(booster)
            del booster
