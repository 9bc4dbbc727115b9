"""A correction: small trees and a linear term, which are added to the bag's log-probabilities.

    corrected = softmax(slope * log(bag + offset) + bias + the trees' values + the linear term)

With two classes a tree has one value, which is added to the second class. A correction that
is only a linear term has a lone leaf, of value 0, in place of trees.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pet.compiled import U, allocating_kernel
from pet.model.calibration import Calibrator
from pet.model.derived import Derivation, derive
from pet.model.linear import LinearTerm, layout_of
from pet.tables.schema import Schema
from pet.trees.forest import Forest
from pet.trees.predict.averaging import FEW_ROWS, Budget, average, average_batch
from pet.trees.predict.bitvector import BitProgram, compile_program
from pet.trees.predict.compiled_forest import compile_forest

BLOCK_ROWS = 4096  # whose derived features are held at once


@dataclass(frozen=True, eq=False)
class Correction:
    """A correction as it is stored. Its trees number the derived features after the model's own,
    and their weighted mean is what is added."""

    forest: Forest
    values: np.ndarray  # (nodes, 1 or classes); a split's is the mean of its training rows'
    derivation: Derivation
    blend: Calibrator
    base_rate: tuple[float, ...]  # in training; a recalibrated model's `frequencies` move on
    unknown_bias: np.ndarray  # (features, classes); see `pet.learners.unknown_bias`
    linear: LinearTerm | None = None

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    @property
    def n_trees(self) -> int:
        return self.forest.n_trees if self.forest.n_nodes > 1 else 0


def n_lanes(n_classes: int) -> int:
    """The number of values in each node."""
    return n_classes if n_classes > 2 else 1


def by_class(values: np.ndarray) -> np.ndarray:
    """Values (..., lanes) as (..., classes)."""
    return values if values.shape[-1] > 1 else np.concatenate([0 * values, values], axis=-1)


def with_derived(schema: Schema, classes: tuple[str, ...], derivation: Derivation) -> Schema:
    """The features that a correction's trees test."""
    derived = (each.as_feature(schema, classes) for each in derivation.features)
    return Schema((*schema.features, *derived))


@allocating_kernel
def _corrected(
    bag: np.ndarray, shifts: np.ndarray, slope: float, offset: float, bias: np.ndarray
) -> np.ndarray:
    out = np.empty(bag.shape)
    for row in range(len(bag)):
        r = U(row)
        if shifts.shape[1] == 1:
            ratio = (bag[r, 1] + offset) / (bag[r, 0] + offset)
            score = slope * np.log(ratio) + bias[1] - bias[0] + shifts[r, 0]
            odds = np.exp(min(max(score, -200.0), 200.0))
            out[r, 0] = 1 / (1 + odds)
            out[r, 1] = odds / (1 + odds)
            continue
        top = -np.inf
        total = 0.0
        for c in range(len(bias)):
            out[r, U(c)] = slope * np.log(bag[r, U(c)] + offset) + bias[U(c)] + shifts[r, U(c)]
            top = max(top, out[r, U(c)])
        for c in range(len(bias)):
            out[r, U(c)] = np.exp(max(out[r, U(c)] - top, -200.0))
            total += out[r, U(c)]
        for c in range(len(bias)):
            out[r, U(c)] /= total
    return out


class Corrector(Correction):
    """A correction, laid out for scoring. A `matrix` is as `encode` gives it."""

    def __init__(self, correction: Correction, schema: Schema, classes: tuple[str, ...]) -> None:
        super().__init__(**vars(correction))
        self.schema = with_derived(schema, classes, self.derivation)
        complete = np.array([not feature.has_missing for feature in self.schema.features])
        self.compiled = compile_forest(self.forest, self.schema.n_categories, complete)
        self.arrays = self.derivation.arrays(schema, self.base_rate)
        self.layout = layout_of(schema)
        self._bias = np.array(self.blend.bias)

    @cached_property
    def program(self) -> BitProgram | None:
        return compile_program(self.forest, self.compiled)

    def extended(self, matrix: np.ndarray) -> np.ndarray:
        """The matrix's features, followed by the derived ones."""
        matrix = np.ascontiguousarray(matrix[: len(self.layout)])
        return derive(self.arrays, matrix, True) if self.derivation.features else matrix

    def shifts(self, matrix: np.ndarray, budget: Budget | None = None) -> np.ndarray:
        """What the trees and the linear term add to each row, (rows, lanes)."""
        shifts = self.tree_shifts(matrix, budget)
        if self.linear:
            shifts += self.linear.amounts(self.layout, matrix)[0].T
        return shifts

    def tree_shifts(self, matrix: np.ndarray, budget: Budget | None = None) -> np.ndarray:
        """The trees' part of that."""
        if not self.n_trees:
            return np.zeros((matrix.shape[1], self.values.shape[1]))
        if (n_rows := matrix.shape[1]) < FEW_ROWS:
            return average(self.compiled, self.values, self.extended(matrix), budget)
        blocks = (
            self.extended(matrix[:, at : at + BLOCK_ROWS]) for at in range(0, n_rows, BLOCK_ROWS)
        )
        return np.concatenate(
            [
                average_batch(self.program, self.compiled, self.values, block, budget)
                for block in blocks
            ]
        )

    def added_at(self, nodes: np.ndarray) -> np.ndarray:
        """What ending at each node adds to the log-probabilities, (nodes, classes)."""
        weights = self.forest.tree_weight[self.forest.tree_of[nodes]]
        return by_class(self.values[nodes] * weights[:, None])

    def corrected(self, bag: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The corrected probabilities, from the bag's (rows, classes) and the trees' shifts."""
        return _corrected(bag, shifts, self.blend.slope, self.blend.offset, self._bias)
