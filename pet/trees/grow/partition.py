"""Sending a node's cases down its branches, keeping every sorted column in order."""

import numpy as np

from pet.compiled import U, inlined
from pet.trees.forest import FRACTIONAL, THRESHOLD
from pet.trees.grow.cuts import HALF, HIGH_HALF, LOW_HALF
from pet.trees.grow.gains import Node
from pet.trees.grow.ranked_columns import Columns
from pet.trees.grow.workspace import Cases, Scratch


@inlined
def assign_branches(
    columns: Columns,
    scratch: Scratch,
    node: Node,
    kind: int,
    feature: int,
    rank: int,
    missing: int,
    n_branches: int,
) -> None:
    """Fill `moves`, and each branch's known size and weight. Branch `n_branches` holds the cases
    to be shared out. Categories go where `branch_of` says."""
    ranks = columns.ranks[U(feature)]
    missing_rank = columns.n_values[U(feature)]
    if_missing = n_branches if missing == FRACTIONAL else missing
    for branch in range(n_branches + 1):
        scratch.branch_size[U(branch)] = 0
        scratch.branch_weight[U(branch)] = 0.0
    for i in range(len(node.rows)):
        value = ranks[node.rows[U(i)]]
        known = np.int64(value > rank) if kind == THRESHOLD else scratch.branch_of[value]
        branch = U(if_missing if value == missing_rank else known)
        scratch.moves[U(i)] = branch << HALF | U(scratch.branch_size[branch])
        scratch.branch_size[branch] += 1
        scratch.branch_weight[branch] += node.weights[U(i)]


@inlined
def place_branches(scratch: Scratch, start: int, n_branches: int) -> int:
    """List the non-empty branches in `used`, and give each its room; return how many."""
    n_children = 0
    shared = scratch.branch_size[U(n_branches)]
    for branch in range(n_branches):
        scratch.branch_start[U(branch)] = start
        if scratch.branch_size[U(branch)]:
            scratch.used[U(n_children)] = branch
            n_children += 1
            start += scratch.branch_size[U(branch)] + shared
    scratch.branch_start[U(n_branches)] = start
    return n_children


@inlined
def move_cases(
    cases: Cases, scratch: Scratch, node: Node, target: int, n_branches: int, n_children: int
) -> None:
    """Copy the node's rows and weights to its children's places in the buffer `target`."""
    rows = cases.rows[U(target)]
    weights = cases.weights[U(target)]
    known_weight = 0.0
    for branch in scratch.used[:n_children]:
        known_weight += scratch.branch_weight[U(branch)]
    for i in range(len(node.rows)):
        branch = scratch.moves[U(i)] >> HALF
        place = scratch.moves[U(i)] & LOW_HALF
        if branch < U(n_branches):
            at = U(scratch.branch_start[branch]) + place
            rows[at] = node.rows[U(i)]
            weights[at] = node.weights[U(i)]
            continue
        for child in scratch.used[:n_children]:
            at = U(scratch.branch_start[U(child)] + scratch.branch_size[U(child)]) + place
            share = scratch.branch_weight[U(child)] / known_weight
            # A weight of zero would hide the case from the histogram's readers.
            rows[at] = node.rows[U(i)]
            weights[at] = max(node.weights[U(i)] * share, 1e-300)


@inlined
def move_list(
    scratch: Scratch, words: np.ndarray, out: np.ndarray, n_branches: int, n_children: int
) -> None:
    """Partition one sorted column stably, renumbering its cases for their new nodes."""
    moves = scratch.moves
    if n_branches == 2 and scratch.branch_size[2] == 0:
        # Cursors in registers, and no branch to mispredict.
        left = U(scratch.branch_start[0])
        right = U(scratch.branch_start[1])
        for word in words:
            move = moves[word & LOW_HALF]
            side = move >> HALF
            out[left + ((right - left) & (U(0) - side))] = word & HIGH_HALF | move & LOW_HALF
            left += U(1) - side
            right += side
        return
    cursor = scratch.cursor
    for child in scratch.used[:n_children]:
        cursor[U(child)] = scratch.branch_start[U(child)]
    for word in words:
        move = moves[word & LOW_HALF]
        branch = move >> HALF
        renumbered = word & HIGH_HALF | move & LOW_HALF
        if branch < U(n_branches):
            out[U(cursor[branch])] = renumbered
            cursor[branch] += 1
            continue
        for child in scratch.used[:n_children]:
            out[U(cursor[U(child)])] = renumbered + U(scratch.branch_size[U(child)])
            cursor[U(child)] += 1
