"""The grower's memory, allocated once for each thread and reused from tree to tree."""

from typing import NamedTuple

import numpy as np

from pet.trees.forest import NODE_TYPES
from pet.trees.grow.ranked_columns import Columns

# What the grower returns in place of a node count when it runs out of room.
NEEDS_CASES = -1
NEEDS_NODES = -2
NEEDS_FRAMES = -3
NEEDS_SET_BITS = -4
LOW_RANK, HIGH_RANK, GAP_SIDE = range(3)  # columns of `Scratch.test`
PLACE, AT_NODE = range(2)  # columns of `Scratch.position`


class Nodes(NamedTuple):
    """The tree so far; see `Forest`."""

    kind: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing: np.ndarray
    first_child: np.ndarray
    n_children: np.ndarray
    category: np.ndarray
    set_start: np.ndarray
    counts: np.ndarray
    set_bits: np.ndarray


class Cases(NamedTuple):
    """The cases of the nodes that wait to be split, as a stack in two buffers.

    The top node's children are written to the other buffer, from the same offset. Everything
    above that offset is free in both, so nothing is copied back, and children may hold more
    cases than their parent (a case with a missing value goes to all of them).
    """

    rows: np.ndarray  # (2, room)
    weights: np.ndarray  # (2, room)
    lists: np.ndarray  # (2, sorted features, room) of rank << 32 | place among the node's cases
    frames: np.ndarray  # (room, 6): depth, branch taken, node, buffer, start, size
    alive: np.ndarray  # (room, features): whether the feature may still vary in the frame's node


class Scratch(NamedTuple):
    """Working arrays for the node that is being split."""

    # For each case of the current node.
    classes: np.ndarray  # numbered among the classes present
    moves: np.ndarray  # branch << 32 | place in it
    below: np.ndarray  # (2, cases): each class's weight up to a candidate cut
    cut_ranks: np.ndarray
    # For each class.
    local_class: np.ndarray
    node: np.ndarray
    total: np.ndarray
    left: np.ndarray
    absent: np.ndarray  # the cases that lack the feature
    terms: np.ndarray
    # For each histogram slot, or cell (slot and class).
    histogram: np.ndarray
    marks: np.ndarray  # 1 where the slot is in use
    mark_words: np.ndarray  # the same memory, eight marks at a time
    used: np.ndarray
    sort_keys: np.ndarray
    position: np.ndarray  # (slots, 2): a category's place in its ordering, and in which node
    cells: np.ndarray
    cell_weights: np.ndarray
    cell_classes: np.ndarray
    # For each branch.
    branch_of: np.ndarray
    branch_size: np.ndarray
    branch_weight: np.ndarray
    branch_start: np.ndarray
    cursor: np.ndarray
    # For each feature.
    tried: np.ndarray
    counted: np.ndarray
    gain: np.ndarray  # -inf where the feature has no valid test
    split_info: np.ndarray
    test: np.ndarray  # (features, 3): the ranks on either side of the cut, side for missing
    random: np.ndarray


class Workspace:
    """One thread's `nodes`, `cases` and `scratch`."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        n_rows = len(columns.labels)
        self.room = {
            NEEDS_CASES: 2 * n_rows + 64,
            NEEDS_NODES: n_rows + 64,
            NEEDS_FRAMES: 256,
            NEEDS_SET_BITS: n_rows + 1024,
        }
        self._allocate()

    def enlarge(self, shortage: int) -> None:
        """Triple the room that ran out. The tree must then be grown again."""
        self.room[shortage] *= 3
        self._allocate()

    def _allocate(self) -> None:
        columns = self.columns
        room = self.room
        n_features, n_rows = columns.ranks.shape
        n_classes = columns.n_classes
        n_slots = int(columns.first_slot[-1]) + 8
        n_cells = min(n_slots * n_classes, n_rows) + 2
        n_branches = int(columns.n_values[columns.categorical].max(initial=2)) + 2
        self.nodes = Nodes(
            **{name: np.zeros(room[NEEDS_NODES], dtype) for name, dtype in NODE_TYPES.items()},
            counts=np.zeros((room[NEEDS_NODES], n_classes)),
            set_bits=np.zeros(room[NEEDS_SET_BITS], np.uint8),
        )
        self.cases = Cases(
            rows=np.empty((2, room[NEEDS_CASES]), np.uint32),
            weights=np.empty((2, room[NEEDS_CASES])),
            lists=np.empty((2, len(columns.order), room[NEEDS_CASES]), np.uint64),
            frames=np.empty((room[NEEDS_FRAMES], 6), np.int64),
            alive=np.empty((room[NEEDS_FRAMES], n_features), np.bool_),
        )
        marks = np.zeros(n_slots, np.uint8)
        self.scratch = Scratch(
            classes=np.empty(n_rows, np.uint16),
            moves=np.empty(n_rows, np.uint64),
            below=np.empty((2, n_rows + 2)),
            cut_ranks=np.empty(n_rows + 2, np.uint32),
            local_class=np.empty(n_classes, np.uint16),
            node=np.empty(n_classes),
            total=np.empty(n_classes),
            left=np.empty(n_classes),
            absent=np.empty(n_classes),
            terms=np.empty(n_classes),
            histogram=np.zeros(n_slots * n_classes),
            marks=marks,
            mark_words=marks.view(np.uint64),
            used=np.empty(n_slots, np.int64),
            sort_keys=np.empty(n_slots),
            position=np.empty((n_slots, 2), np.int64),
            cells=np.empty(n_cells, np.uint64),
            cell_weights=np.empty(n_cells),
            cell_classes=np.empty(n_cells, np.uint16),
            branch_of=np.empty(n_branches, np.int64),
            branch_size=np.empty(n_branches, np.int64),
            branch_weight=np.empty(n_branches),
            branch_start=np.empty(n_branches, np.int64),
            cursor=np.empty(n_branches, np.int64),
            tried=np.empty(n_features, np.int64),
            counted=np.empty(n_features, np.uint32),
            gain=np.empty(n_features),
            split_info=np.empty(n_features),
            test=np.empty((n_features, 3), np.int64),
            random=np.zeros(1, np.uint64),
        )
