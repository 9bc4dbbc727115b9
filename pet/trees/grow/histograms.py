"""Counting a node's cases by value and class, for columns with few distinct values.

The histogram is all zeros between nodes: whoever reads a cell clears it. Marks say which slots
are in use, so that a node of five cases does not pay for a column of 700 categories.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pet.compiled import U, inlined
from pet.trees.grow.cuts import HALF
from pet.trees.grow.ranked_columns import Columns
from pet.trees.grow.workspace import AT_NODE, PLACE, Scratch

# A category's class rate is drawn towards the node's by this many cases before ordering.
ORDERING_PRIOR = 4.0


@inlined
def count_cases(
    columns: Columns,
    scratch: Scratch,
    rows: np.ndarray,
    weights: np.ndarray,
    n_counted: int,
    n_classes: int,
) -> None:
    """Add the cases to the histograms of the features in `scratch.counted`.

    Row by row: one column at a time would wait on its commonest value's cell at every case.
    """
    histogram = scratch.histogram
    marks = scratch.marks
    stride = U(n_classes)
    counted = scratch.counted[:n_counted]
    for i in range(len(rows)):
        slots = columns.slots[rows[U(i)]]
        weight = weights[U(i)]
        label = U(scratch.classes[U(i)])
        for place in counted:
            slot = U(slots[place])
            histogram[slot * stride + label] += weight
            marks[slot] = 1


@inlined
def list_used_slots(columns: Columns, scratch: Scratch, feature: int) -> int:
    """Move a feature's marks into `scratch.used`, in rising order; return how many."""
    n_used = 0
    for word in range(columns.first_slot[U(feature)] >> 3, columns.first_slot[U(feature + 1)] >> 3):
        marks = scratch.mark_words[U(word)]
        scratch.mark_words[U(word)] = 0
        while marks:
            scratch.used[U(n_used)] = 8 * word + (np.int64(trailing_zeros(marks)) >> 3)
            n_used += 1
            marks &= marks - U(1)
    return n_used


@inlined
def take_cells(
    scratch: Scratch, n_used: int, n_classes: int, first_slot: int, by_place: bool
) -> int:
    """Move the used slots' non-empty cells into a list for `cuts`; return how many."""
    n_cells = U(0)
    for place in range(n_used):
        slot = scratch.used[U(place)]
        rank = U(place if by_place else slot - first_slot) << HALF
        for c in range(n_classes):
            weight = scratch.histogram[U(slot * n_classes + c)]
            scratch.histogram[U(slot * n_classes + c)] = 0.0
            scratch.cells[n_cells] = rank | n_cells
            scratch.cell_weights[n_cells] = weight
            scratch.cell_classes[n_cells] = c
            n_cells += U(weight > 0.0)
    return np.int64(n_cells)  # type: ignore[return-value]


@inlined
def order_categories(
    scratch: Scratch, n_used: int, n_classes: int, by_class: int, rate: float, node: int
) -> None:
    """Sort the used slots by one class's rate, so that a cut in the order is a split on sets."""
    used = scratch.used
    keys = scratch.sort_keys
    for i in range(n_used):
        cell = used[U(i)] * n_classes
        weight = 0.0
        for c in range(n_classes):
            weight += scratch.histogram[U(cell + c)]
        hits = scratch.histogram[U(cell + by_class)]
        keys[U(i)] = (hits + ORDERING_PRIOR * rate) / (weight + ORDERING_PRIOR)
    gap = 1  # Shell sort, since NumPy's sorts allocate
    while gap < n_used // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, n_used):
            key = keys[U(i)]
            slot = used[U(i)]
            j = i
            while j >= gap and keys[U(j - gap)] > key:
                keys[U(j)] = keys[U(j - gap)]
                used[U(j)] = used[U(j - gap)]
                j -= gap
            keys[U(j)] = key
            used[U(j)] = slot
        gap //= 3
    for i in range(n_used):
        scratch.position[U(used[U(i)]), PLACE] = i
        scratch.position[U(used[U(i)]), AT_NODE] = node
