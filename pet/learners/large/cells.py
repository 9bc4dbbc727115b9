"""The class counts of categories and their combinations over a whole large table, fold by fold."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pet.learners.out_of_sample import N_FOLDS
from pet.model.derived import (
    MAX_COMBINATIONS,
    Derivation,
    Derived,
    DerivedArrays,
    cell_keys,
    combinations,
    derive,
    rates,
)
from pet.statistics import seven_digits
from pet.tables.schema import Schema
from pet.tables.training_set import TrainingSet

HELD = N_FOLDS  # the fold of the rows that are held out
MAX_COUNTS = 1_000_000  # cells times classes, over all combinations

Tally = tuple[np.ndarray, np.ndarray]  # rising keys of a cell, fold and class; and their weights


def affordable(features: Sequence[Derived], schema: Schema, n_classes: int) -> list[Derived]:
    """The features, less the widest combinations if all their cells could not be held."""
    sizes = {s: np.prod(schema.n_categories[list(s)] + 1.0) for s in combinations(features)}
    narrowest = sorted(sizes, key=sizes.__getitem__)
    needed = np.cumsum([sizes[sources] * n_classes for sources in narrowest])
    kept = narrowest[: np.count_nonzero(needed <= MAX_COUNTS)]
    return [each for each in features if not each.is_by_cell or each.sources in kept]


def _summed(keys: np.ndarray, weights: np.ndarray) -> Tally:
    if len(keys) and keys.max() < 8 * len(keys):
        sums = np.bincount(keys, weights)
        return np.flatnonzero(sums), sums[sums > 0]
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, weights)


def tally(data: TrainingSet, fold: np.ndarray, features: Sequence[Derived]) -> list[Tally]:
    """One block's counts, for each combination."""
    tallies = []
    for sources in combinations(features):
        keys = cell_keys(data.schema, data.matrix, sources)
        keys = (keys * (HELD + 1) + fold) * data.n_classes + data.labels
        tallies.append(_summed(keys, data.row_weights))
    return tallies


class CellCounts(NamedTuple):
    """The derived features, with the counts (cells, folds and `HELD`, classes) of their cells."""

    features: tuple[Derived, ...]
    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(
        cls, like: TrainingSet, features: Sequence[Derived], blocks: Iterable[list[Tally]]
    ) -> "CellCounts":
        """The sum of the blocks' tallies."""
        widths = like.schema.n_categories + 1
        shape = HELD + 1, like.n_classes
        sums = [np.zeros((widths[list(s)].prod(), *shape)) for s in combinations(features)]
        for tallies in blocks:
            for own, (places, weights) in zip(sums, tallies, strict=True):
                own.reshape(-1)[places] += weights
        keys = [np.empty(0, np.int64)]
        counts = [np.empty((0, *shape))]
        for number, own in enumerate(sums):
            seen = np.flatnonzero(own.any(axis=(1, 2)))
            keys.append(seen * MAX_COMBINATIONS + number)
            counts.append(seven_digits(own[seen]))  # the last digits depend on the blocks
        return cls(tuple(features), np.concatenate(keys), np.concatenate(counts))

    def derivation(self, features: Sequence[Derived], with_held: bool) -> Derivation:
        """What a model stores for some of the features."""
        numbers = {sources: n for n, sources in enumerate(combinations(features))}
        renumbered = np.array([numbers.get(s, -1) for s in combinations(self.features)], np.int64)
        cells, before = np.divmod(self.keys, MAX_COMBINATIONS)
        counts = self.counts[:, : HELD + with_held].sum(axis=1)
        kept = (renumbered[before] >= 0) & counts.any(axis=1)
        keys = cells * MAX_COMBINATIONS + renumbered[before]
        return Derivation(tuple(features), keys[kept], counts[kept])

    def out_of_fold(self, schema: Schema, base_rate: np.ndarray) -> "OutOfFold":
        counts = np.concatenate([self.counts, np.zeros((1, *self.counts.shape[1:]))])
        learned = counts[:, :HELD].sum(axis=1)
        arrays = Derivation(self.features, self.keys, learned[:-1]).arrays(schema, list(base_rate))
        tables = []
        for fold in range(N_FOLDS):
            others = np.maximum(learned - counts[:, fold], 0)
            total = others.sum(axis=1, keepdims=True)
            # A new row will meet the counts of all the folds.
            scaled = total * N_FOLDS / (N_FOLDS - 1)
            tables.append(np.hstack([rates(others, total, base_rate), scaled]))
        return OutOfFold(arrays, [*tables, arrays.cells])


class OutOfFold(NamedTuple):
    """Derives training rows' features from the folds that they are not in."""

    arrays: DerivedArrays
    cells: list[np.ndarray]  # for each fold

    def values(self, matrix: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """(derived features, rows)."""
        values = np.empty((len(self.arrays.steps), len(fold)))
        for number, cells in enumerate(self.cells):
            rows = np.flatnonzero(fold == number)
            arrays = self.arrays._replace(cells=cells)
            values[:, rows] = derive(arrays, matrix.take(rows, axis=1), False)
        return values
