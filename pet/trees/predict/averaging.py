"""Averaging the nodes' values over a forest for each row, within a bound on the work."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pet.errors import WorkLimitError
from pet.trees.predict.bitvector import BitProgram
from pet.trees.predict.bitvector_kernels import VECTOR_ROWS, run_program
from pet.trees.predict.compiled_forest import CompiledForest
from pet.trees.predict.traversal import average_values, find_ends, rows_with

UNLIMITED = 2**62
FEW_ROWS = 32  # never worth a BitProgram
OPERATIONS_A_WALK = 14  # of a BitProgram, in the time that one row takes to walk one tree
_ALL_TREES = np.empty((0, 0), np.bool_)
NOT_WANTED = np.empty(0)


@dataclass(slots=True)
class Budget:
    """What a request may still spend. Rows alone do not bound it: a row with missing values can
    reach every leaf of a tree."""

    nodes: int = UNLIMITED
    per_row: int = 0  # earned as rows are reached, so that hopeless work stops early
    leaves: int = UNLIMITED  # entries in a reply that lists leaves
    leaves_listed: int = 0

    def nodes_for(self, n_rows: int) -> int:
        """The visits allowed once `n_rows` more rows have been reached."""
        return self.nodes + self.per_row * n_rows

    def spend_down_to(self, left: int) -> None:
        """Record the visits that a kernel left over; a negative number means that it gave up."""
        if left < 0:
            raise WorkLimitError(
                "scoring these rows visits more tree nodes than one request may; send fewer rows, "
                "above all fewer with many missing values"
            )
        self.nodes = left


class Ends(NamedTuple):
    """The nodes at which rows end.

    Row i ends at `nodes[offsets[i]:offsets[i + 1]]`; weights add up to 1 in each tree.
    """

    offsets: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray


def average(
    compiled: CompiledForest,
    values: np.ndarray,
    matrix: np.ndarray,
    budget: Budget | None = None,
    only: np.ndarray = _ALL_TREES,
    hidden: np.ndarray = NOT_WANTED,
) -> np.ndarray:
    """The weighted mean (rows, classes) of `values` (nodes, classes) where each row ends.

    `matrix` is (features, rows). See `average_values` for `only` and `hidden`.
    """
    if values.flags.writeable:  # Numba would compile a second kernel for writable arrays
        values = values.view()
        values.flags.writeable = False
    allowed, per_row = (UNLIMITED, 0) if budget is None else (budget.nodes, budget.per_row)
    matrix = np.ascontiguousarray(matrix)
    out, left = average_values(compiled, values, matrix, hidden, only, allowed, per_row)
    if budget is not None:
        budget.spend_down_to(left)
    return out


def ends(compiled: CompiledForest, matrix: np.ndarray, budget: Budget | None = None) -> Ends:
    """Every node at which each row of `matrix` (features, rows) ends, tree by tree."""
    budget = budget or Budget()
    matrix = np.ascontiguousarray(matrix)
    offsets, nodes, weights, left = find_ends(
        compiled, matrix, budget.nodes_for(matrix.shape[1]), budget.leaves - budget.leaves_listed
    )
    budget.spend_down_to(left)
    if len(offsets) <= matrix.shape[1]:
        raise WorkLimitError(
            f"the reply would list more than {budget.leaves:,} leaves; send fewer rows, "
            "above all fewer with many missing values"
        )
    budget.leaves_listed += len(nodes)
    return Ends(offsets, nodes, weights)


def shared_rows(compiled: CompiledForest, matrix: np.ndarray) -> np.ndarray:
    """For each row, whether it holds a value that a split may share out."""
    return rows_with(matrix, compiled.shares_gaps, compiled.tests_categories)


def average_batch(
    program: BitProgram | None,
    compiled: CompiledForest,
    values: np.ndarray,
    matrix: np.ndarray,
    budget: Budget | None = None,
    hidden: np.ndarray = NOT_WANTED,
) -> np.ndarray:
    """What `average` gives, to the last bit, by the faster of the two scorers.

    A program takes as long for one row as for a vector of them, so it gets the rows that no split
    shares out, if they are enough.
    """
    if program is None:
        return average(compiled, values, matrix, budget, hidden=hidden)
    matrix = np.ascontiguousarray(matrix)
    walks = shared_rows(compiled, matrix)
    n_batched = len(walks) - int(np.count_nonzero(walks))
    n_trees = len(compiled.roots)
    work = len(program.tests) + int(program.first_test[-1]) // 8
    if min(n_batched, VECTOR_ROWS) * n_trees * OPERATIONS_A_WALK < work:
        return average(compiled, values, matrix, budget, hidden=hidden)
    if budget is not None:
        budget.spend_down_to(budget.nodes_for(n_batched) - work * -(-n_batched // VECTOR_ROWS))
    if n_batched == len(walks):
        return run_program(program, compiled, values, matrix)
    if 4 * n_batched > 3 * len(walks):  # copying the others out would cost more than these waste
        out = run_program(program, compiled, values, matrix)
    else:
        out = np.empty((len(walks), values.shape[1]))
        out[~walks] = run_program(program, compiled, values, matrix.compress(~walks, axis=1))
    walked = np.zeros(len(walks) - n_batched)
    out[walks] = average(compiled, values, matrix.compress(walks, axis=1), budget, hidden=walked)
    if len(hidden):
        hidden[walks] = walked
    return out
