"""`auto` on a large table, in three passes over its blocks.

The first draws the sample that the bag, the linear term and the choice of derived features come
from. The second counts the categories' classes. The third counts the bag's leaves and bins the
rows, on which the correction is then boosted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pet.learners.assembly import assemble, forcing_of
from pet.learners.auto import MAX_CLASSES, PULL, PULL_IN_TIME, CorrectionLearner, Trees
from pet.learners.bag import BagGrower
from pet.learners.blend import START, Blend, HeldOut, Part, fit_blend
from pet.learners.boosting import BinnedTable, as_correction, constant_table, make_table, only_used
from pet.learners.factory import Workers
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.large.cells import HELD, CellCounts, OutOfFold, Tally, affordable, tally
from pet.learners.large.stages import MOST_STEPS, PATIENCE, Binned, StagedBooster, count_stages
from pet.learners.large.table import (
    HELD_SHARE,
    LARGE_ROWS,
    Block,
    Draw,
    HoldOut,
    LargeTable,
    joined,
)
from pet.learners.linear import LinearLearner
from pet.learners.out_of_sample import N_FOLDS
from pet.learners.seeds import Stream
from pet.learners.time_order import direction_of_time
from pet.learners.uncertainty import of_large_table
from pet.learners.unknown_bias import with_unknown_bias
from pet.learners.vocabulary import with_lexicons
from pet.model.calibration import apply
from pet.model.correction import by_class
from pet.model.derived import Derived
from pet.scoring.model import Model
from pet.statistics import seven_digits
from pet.tables.kinds import UNSEEN
from pet.tables.training_set import TrainingSet
from pet.trees.boost.bins import Bins, rebinned
from pet.trees.predict.traversal import count_ends
from pet.trees.pruning import subtree_sums

SAMPLE_ROWS = 90_000  # that the bag is grown on, besides those of rare classes
PILOT_ROWS = 20_000  # that its kinds of tree are chosen on
RARE_ROWS = 20_000  # that the classes are topped up to, in equal parts
MEASURED_ROWS = 200_000  # of those held out
TREE_ROWS = 500_000  # about as many as a boosted tree draws
LEAST_ROW_SHARE = 0.25
RATE = 0.07
RATE_BINS = 64
BAG_TREES = 32
FIXED = 1e6  # a pull that no rows outweigh


class LargeFit(NamedTuple):
    """A model of all the rows; and the model before it learned from those held out, with a sample
    of them, and a `sample` of the others."""

    model: Model
    measured: Model
    held: Block
    sample: Block


@dataclass(frozen=True)
class _Reader:
    """Reads blocks as a model of the sample does."""

    model: Model
    hold_out: HoldOut

    def read(self, block: Block) -> tuple[TrainingSet, np.ndarray]:
        """The rows with the model's own matrix, and their folds."""
        schema = self.model.schema
        data = replace(block.data, schema=schema, matrix=block.data.matrix_for(schema))
        fold = (N_FOLDS * block.chances(Stream.FOLDS, self.hold_out.seed)).astype(np.int64)
        return data, np.where(self.hold_out.holds(block), HELD, fold)


@dataclass(frozen=True)
class _Counter(_Reader):
    derived: list[Derived]
    draw: Draw

    def __call__(self, block: Block) -> tuple[list[Tally], Block]:
        """A block's cell counts, and some of its held-out rows."""
        data, fold = self.read(block)
        return tally(data, fold, self.derived), self.draw(block.take(np.flatnonzero(fold == HELD)))


@dataclass(frozen=True)
class _Binner(_Reader):
    out_of_fold: OutOfFold
    bins: Bins
    places: np.ndarray
    n_stages: int
    sampled: np.ndarray  # the positions of the rows that the model saw
    unseen: np.ndarray  # and their probabilities from the parts of it that did not

    def _start(self, block: Block, matrix: np.ndarray) -> np.ndarray:
        start = self.model.corrected(self.model.bag_mean(matrix), matrix)
        places = np.searchsorted(self.sampled[:-1], block.positions)
        is_sampled = self.sampled[places] == block.positions
        start[is_sampled] = self.unseen[places[is_sampled]]
        logs = np.log(start.T.clip(1e-30))
        return (logs if len(logs) > 2 else logs[1:] - logs[0]).astype(np.float32)

    def binned(self, block: Block, data: TrainingSet, fold: np.ndarray) -> Binned:
        own = data.matrix[: len(data.schema.features)]
        columns = [*own, *self.out_of_fold.values(own, fold)]
        return Binned(
            rebinned(self.bins, [columns[place] for place in self.places]),
            data.labels.astype(np.uint16),
            data.row_weights.astype(np.float32),
            fold == HELD,
            self._start(block, data.matrix),
        )

    def __call__(self, block: Block) -> tuple[list[Binned], np.ndarray]:
        """A block's part of each stage, and its counts in the bag's leaves."""
        data, fold = self.read(block)
        counts = np.zeros(self.model.forest.counts.shape)
        count_ends(self.model.compiled, data.matrix, data.labels, data.row_weights, counts)
        rows = self.binned(block, data, fold)
        stage = (self.n_stages * block.chances(Stream.STAGES, self.hold_out.seed)).astype(np.int64)
        return [rows.take(np.flatnonzero(stage == n)) for n in range(self.n_stages)], counts


class _LargeLearner:
    """A large table, with the bag and the linear term of its sample."""

    def __init__(
        self,
        table: LargeTable,
        drawn: Block,
        hold_out: HoldOut,
        settings: Hyperparameters,
        workers: Workers,
    ) -> None:
        self.table = table
        self.hold_out = hold_out
        self.settings = settings
        self.workers = workers
        self.seed = settings.seed
        self.sample = drawn.take(np.flatnonzero(~hold_out.holds(drawn)))
        data = self.sample.grouped()
        if data.weights is not None:
            data = replace(data, weights=data.weights / data.weights.mean())
        self.data = data
        forcing = forcing_of(data, settings)
        if not settings.has_size:
            settings = settings.model_copy(update={"n_estimators": BAG_TREES})
        named = with_lexicons(data)
        some = named.take(np.flatnonzero(named.row_groups % -(-len(data) // PILOT_ROWS) == 0))
        plan = settings.bag_plan or BagGrower(some, settings, forcing, self.workers).plan
        self.planned = settings.model_copy(update={"bag_plan": plan})
        self.small = CorrectionLearner(named, self.planned, forcing, self.workers)
        del self.small.grower  # whose unpruned trees take much memory
        # Rates learn a category from every row, and no tree could undo the sample's error in it.
        is_category = np.array([feature.is_categorical for feature in named.schema.features])
        others = replace(named, matrix=np.where(is_category[:, None], UNSEEN, named.matrix))
        self.small.linear = LinearLearner(others, forcing.directions, self.workers)

    def _model(self, blend: Blend, trees: Trees | None = None) -> Model:
        fitted = self.small.with_parts(blend, trees)
        whole = self.table.class_weights, self.table.is_weighted
        model = assemble(fitted, self.small.data, self.settings, *whole)
        uncertainty = of_large_table(model, len(self.table), len(self.data))
        return replace(model, uncertainty=uncertainty)

    def _start(self) -> tuple[Blend, np.ndarray]:
        """What boosting starts from, and the sample's probabilities under it, out of fold."""
        small = self.small
        trial = small.on_folds(N_FOLDS, with_trees=False)
        assert trial.held
        rows, _, parts = trial.held
        weights = dict(trial.blend.weights)
        weights["bag"] *= START
        logits = np.empty(small.bag.unseen.shape)
        logits[rows] = sum(weight * parts[name] for name, weight in weights.items())
        blend = trial.blend._replace(weights=weights, bias=0 * trial.blend.bias)
        return blend, softmax(np.log(small.base_rate) + logits, axis=1)

    def _count(self, start: Model) -> tuple[CellCounts, Block]:
        """The categories' counts, and a sample of the held-out rows."""
        small = self.small
        derived = affordable(small.derived, start.schema, len(start.classes))
        held_rows = HELD_SHARE * self.table.class_rows
        draw = Draw.of(held_rows, MEASURED_ROWS, RARE_ROWS / 10, Stream.MEASURED_ROWS, self.seed)
        held = []

        def tallies() -> Iterator[list[Tally]]:
            for own, rows in self.table.each(
                _Counter(start, self.hold_out, derived, draw), self.workers
            ):
                held.append(rows)
                yield own

        return CellCounts.of(small.data, derived, tallies()), joined(held, self.table.schema)

    def _bin(
        self, start: Model, unseen: np.ndarray, cells: CellCounts, held: Block
    ) -> tuple[StagedBooster, BinnedTable, Binned]:
        """Bin all the rows, and give the bag their counts. The `held` ones are returned too."""
        small = self.small
        out_of_fold = cells.out_of_fold(start.schema, small.base_rate)
        values = out_of_fold.values(
            small.data.matrix, _Reader(start, self.hold_out).read(self.sample)[1]
        )
        table = make_table(
            small.data, small.columns, cells.features, values, unseen, small.directions, RATE_BINS
        )
        table = table or constant_table(small.data, unseen)
        bins = table.bins._replace(codes=table.bins.codes[:, :0].copy())
        n_stages = count_stages(len(self.table), len(bins.sizes), len(start.classes))
        share = min(max(TREE_ROWS / len(self.table), LEAST_ROW_SHARE), table.params.row_share)
        params = table.params._replace(rate=RATE, row_share=share)
        booster = StagedBooster(bins, params, n_stages, self.seed, self.workers)
        binner = _Binner(
            start,
            self.hold_out,
            out_of_fold,
            bins,
            table.places,
            n_stages,
            self.sample.positions,
            unseen,
        )
        forest = small.bag.forest
        counts = np.zeros(forest.counts.shape)
        for parts, own in self.table.each(binner, self.workers):
            booster.add(parts)
            counts += own
        if self.table.is_weighted:
            counts = seven_digits(counts)  # the last digits depend on the blocks
        small.bag = replace(small.bag, forest=replace(forest, counts=subtree_sums(forest, counts)))
        return booster, table, binner.binned(held, *binner.read(held))

    def _weighed(self, model: Model, start: Blend, held: TrainingSet, trial: Blend | None) -> Blend:
        """The parts' weights: from a `trial` on the latest rows, or else from those `held` out."""
        small = self.small
        corrector = model.corrector
        assert corrector
        matrix = held.matrix_for(model.schema)
        bag = apply(small.bag.calibrator, model.bag_mean(matrix))
        parts: dict[Part, np.ndarray] = {"bag": np.log(bag / small.base_rate)}
        parts["trees"] = by_class(corrector.tree_shifts(matrix))
        if corrector.linear:
            term, _, mean = small.linear.term(start.weights["linear"])
            amounts = by_class(term.amounts(corrector.layout, matrix)[0].T) + mean
            parts["linear"] = amounts / start.weights["linear"] - np.log(small.base_rate)
        usual: dict[Part, float] = {**start.weights, "trees": 1.0}
        is_timed = self.hold_out.after is not None
        pull = PULL_IN_TIME if is_timed else PULL
        if trial and trial.weights.keys() == usual.keys():
            usual = trial.weights
            pull = FIXED
        blend = fit_blend(
            parts, usual, HeldOut(small.base_rate, held.labels, held.row_weights, pull)
        )
        # What the class rates did lately says little of what they will do next.
        return blend._replace(bias=0 * blend.bias) if is_timed else blend

    def fit(self, trial: "_LargeLearner | None" = None) -> LargeFit:
        """Boost, no further than a `trial` on the latest rows went, if one has been fitted."""
        start, unseen = self._start()
        first = self._model(start)
        cells, held = self._count(first)
        booster, table, watched = self._bin(first, unseen, cells, held)

        def model(blend: Blend, with_held: bool) -> Model:
            if not booster.steps:
                return self._model(blend)
            forest, values = as_correction(booster.steps, table)
            forest, derived = only_used(forest, len(first.schema.features), cells.features)
            return self._model(blend, (forest, values, cells.derivation(derived, with_held)))

        booster.grow(watched, trial.n_steps + PATIENCE if trial else MOST_STEPS)
        self.n_steps: int = len(booster.steps)
        plain = start._replace(weights=start.weights | {"trees": 1.0})
        self.blend: Blend = self._weighed(
            model(plain, False), start, held.data, trial.blend if trial else None
        )
        measured = model(self.blend, False)
        if self.hold_out.after is not None:
            return LargeFit(measured, measured, held, self.sample)
        booster.finish()
        final = with_unknown_bias(model(self.blend, True), self.data, self.workers)
        return LargeFit(final, measured, held, self.sample)


def can_stream(settings: Hyperparameters) -> bool:
    """Whether a large table can be learned from a block at a time under these settings."""
    return settings.method == "auto" and not settings.has_few_trees


def is_large(data: TrainingSet) -> bool:
    """Whether a table in memory is better learned from in that way."""
    return len(data) > LARGE_ROWS and data.n_classes <= MAX_CLASSES and not data.are_counts


def fit_large(table: LargeTable, settings: Hyperparameters, workers: Workers) -> LargeFit:
    """Learn `auto` from a large table. Rows in time order are learned from twice: first without
    the latest, to see how much will last, and then with them, since they may hold what is new."""
    least = RARE_ROWS / len(table.classes)
    draw = Draw.of(table.class_rows, SAMPLE_ROWS, least, Stream.TUNING_ROWS, settings.seed)
    drawn = joined(list(table.each(draw, workers)), table.schema)
    at_random = HoldOut(settings.seed)
    learner = _LargeLearner(table, drawn, at_random, settings, workers)
    has_times = drawn.data.times is not None
    direction = 1 if has_times else direction_of_time(learner.small.data, learner.small.bag.unseen)
    latest = at_random.of_latest(drawn, direction) if direction else at_random
    if latest == at_random:
        return learner.fit()
    trial = _LargeLearner(table, drawn, latest, learner.planned, workers)
    tried = trial.fit()
    fitted = learner.fit(trial)
    return tried._replace(model=fitted.model) if has_times else fitted
