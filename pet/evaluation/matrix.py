"""The encoded rows that a model is measured on, however many they are."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pet.evaluation.resampling import SampleDesign
from pet.learners.copies import Repeats, linked
from pet.learners.counts import counted_cases
from pet.learners.hyperparameters import WeightsAre
from pet.scoring.model import Model
from pet.sources.blocks import Blocks, by_block
from pet.statistics import row_hashes
from pet.tables.encoding import count_warnings, encode
from pet.tables.rows import Rows
from pet.tables.schema import Schema
from pet.tables.training_set import TrainingSet


@dataclass(frozen=True)
class Matrix:
    """A model's matrix in blocks. Of each row, memory need hold only the hash of its codes."""

    schema: Schema
    blocks: Blocks  # each is (rows, features)
    hashes: np.ndarray
    warnings: Counter[tuple[str, str]] = field(default_factory=Counter)  # of encoding

    @classmethod
    def of(cls, schema: Schema, matrix: np.ndarray) -> "Matrix":
        return cls(schema, Blocks([matrix.T]), row_hashes(schema.codes_in(matrix)))

    @classmethod
    def encoded(cls, schema: Schema, rows: Any) -> "Matrix":
        """Any table, or blocks of one. The first fault raises."""
        blocks = Blocks()
        warnings = Counter[tuple[str, str]]()

        def add(block: Any, _: slice) -> np.ndarray:
            encoded = encode(schema, Rows(block, schema.kinds))
            encoded.raise_first_fault()
            blocks.append(encoded.matrix.T, encoded.matrix.shape[1])
            warnings.update(count_warnings(encoded.warnings))
            return row_hashes(schema.codes_in(encoded.matrix))

        hashes = np.concatenate(list(by_block(rows, add, "Encoding")))
        return cls(schema, blocks, hashes, warnings)

    def take(self, rows: np.ndarray) -> "Matrix":
        """The rows at these places, which must not descend."""
        return replace(self, blocks=self.blocks.take(rows), hashes=self.hashes[rows])

    def each(self, function: Callable[[np.ndarray, slice], Any], doing: str = "") -> list[Any]:
        """`function` of each block, as (features, rows), and of its places."""
        return list(by_block(self.blocks, lambda block, at: function(block.T, at), doing))

    @cached_property
    def whole(self) -> np.ndarray:
        """(features, rows), for rows that are known to be few."""
        parts = self.each(lambda block, _: block)
        return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.hstack(parts)

    def column(self, place: int) -> np.ndarray:
        return np.concatenate(self.each(lambda block, _: block[place].copy()))

    def probabilities(self, model: Model) -> np.ndarray:
        return np.concatenate(self.each(lambda block, _: model.estimate(block)[1], "Scoring"))

    def _codes(self) -> Iterator[np.ndarray]:
        """Each feature's codes in turn."""
        places = np.arange(next(iter(self.blocks)).shape[1])
        yield from map(self.column, self.schema.codes_in(places))

    def _patterns(self, labels: np.ndarray, weights: np.ndarray) -> TrainingSet:
        """A table of one column whose rows repeat just as these do."""
        exact = (self.hashes >> np.uint64(11)).astype(np.float64)
        return TrainingSet(self.schema, (), exact[None], labels, weights)

    def cases(
        self, labels: np.ndarray, weights: np.ndarray, weights_are: WeightsAre
    ) -> np.ndarray | None:
        """Each row's cases, if the weights are counts."""
        if weights_are is None and np.all(weights == 1):
            return None
        return counted_cases(self._patterns(labels, weights), weights_are)

    def sample(
        self,
        labels: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
        weights_are: WeightsAre,
    ) -> SampleDesign:
        """How the rows count as evidence: by `groups`, or else by case or with repeats as one."""
        are_counts = self.cases(labels, weights, weights_are) is not None
        if groups is None and not are_counts:
            groups = np.arange(len(labels))
            if not np.diff(np.sort(self.hashes)).all():
                data = self._patterns(labels, weights)
                groups = linked(data, groups, Repeats(data, self._codes).originals()).row_groups
        return SampleDesign(weights, groups, are_counts, labels < 0)
