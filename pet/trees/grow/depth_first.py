"""The kernel that grows one tree, depth first, from an explicit stack."""

import numpy as np

from pet.compiled import U, inlined, kernel
from pet.trees.forest import CATEGORY, LEAF, SET, THRESHOLD
from pet.trees.grow import workspace
from pet.trees.grow.cuts import HIGH_HALF, LOW_HALF, TOLERANCE, impurity
from pet.trees.grow.gains import Node
from pet.trees.grow.params import ANY, GrowerParams
from pet.trees.grow.partition import assign_branches, move_cases, move_list, place_branches
from pet.trees.grow.ranked_columns import Columns
from pet.trees.grow.selection import NO_TEST, choose_feature
from pet.trees.grow.workspace import AT_NODE, GAP_SIDE, HIGH_RANK, LOW_RANK, PLACE, Scratch

# Columns of a forced test and of a frame. Both start with the place in the tree.
DEPTH, BRANCH, FEATURE, RANK = range(4)
NUMBER, BUFFER, START, SIZE = range(2, 6)


@inlined
def _load_root(
    columns: Columns, cases: workspace.Cases, scratch: Scratch, weights: np.ndarray
) -> int:
    """Filter the bag's sorted columns down to the rows that this tree drew."""
    size = U(0)
    for row in range(len(weights)):
        cases.rows[0, size] = row
        cases.weights[0, size] = weights[U(row)]
        scratch.moves[U(row)] = size << U(1) | U(weights[U(row)] > 0)
        size += U(weights[U(row)] > 0)
    for place in range(len(columns.order)):
        out = cases.lists[0, U(place)]
        at = U(0)
        for word in columns.order[U(place)]:
            move = scratch.moves[word & LOW_HALF]
            out[at] = word & HIGH_HALF | move >> U(1)
            at += move & U(1)
    return np.int64(size)  # type: ignore[return-value]


@inlined
def _count_classes(
    columns: Columns,
    scratch: Scratch,
    counts: np.ndarray,
    number: int,
    rows: np.ndarray,
    weights: np.ndarray,
) -> Node:
    """Fill the node's counts, and renumber the classes present: deep nodes have few."""
    for c in range(len(counts)):
        counts[U(c)] = 0.0
    whole = True
    for i in range(len(rows)):
        scratch.classes[U(i)] = columns.labels[rows[U(i)]]
        counts[scratch.classes[U(i)]] += weights[U(i)]
        whole &= weights[U(i)] == np.floor(weights[U(i)])
    weight = 0.0
    present = 0
    for c in range(len(counts)):
        scratch.local_class[U(c)] = present
        scratch.node[U(present)] = counts[U(c)]
        weight += counts[U(c)]
        present += counts[U(c)] > 0
    if 1 < present < len(counts):
        for i in range(len(rows)):
            scratch.classes[U(i)] = scratch.local_class[scratch.classes[U(i)]]
    whole &= weight < len(columns.xlogx)
    mixed = impurity(scratch.node, present, whole, columns.xlogx)
    return Node(number, weight, mixed, present, whole, rows, weights)


@inlined
def _is_final(growth: GrowerParams, scratch: Scratch, node: Node, depth: int) -> bool:
    majority = 0.0
    for c in range(node.n_classes):
        majority = max(majority, scratch.node[U(c)])
    too_small = node.weight < 2 * growth.min_cases - TOLERANCE
    return too_small or node.weight - majority < TOLERANCE or depth >= growth.max_depth


@inlined
def _threshold(columns: Columns, feature: int, low: int, high: int) -> tuple[int, float]:
    """The largest training value not above the midpoint of two ranks, and its rank."""
    values = columns.values[columns.first_value[U(feature)] :]
    if high == columns.n_values[U(feature)]:  # the cut parts known values from missing ones
        return high - 1, np.inf
    # The slack keeps a value that sits on the midpoint on the same side at any scale.
    middle = values[U(low)] + (values[U(high)] / 2 - values[U(low)] / 2) * (1 + TOLERANCE)
    while high - low > 1:
        probe = (low + high) >> 1
        low, high = (probe, high) if values[U(probe)] <= middle else (low, probe)
    return low, values[U(low)]


@inlined
def _write_set(
    columns: Columns, scratch: Scratch, bits: np.ndarray, number: int, feature: int
) -> int:
    """Fill `branch_of` and the set's bits; return the side for missing values. A category that
    the node never saw goes with the heavier side."""
    cut = scratch.test[U(feature), LOW_RANK]
    heavier = scratch.test[U(feature), GAP_SIDE]
    n_values = columns.n_values[U(feature)]
    for i in range(len(bits)):
        bits[U(i)] = 0
    for code in range(n_values + 1):
        slot = U(columns.first_slot[U(feature)] + code)
        seen = scratch.position[slot, AT_NODE] == number
        side = np.int64(scratch.position[slot, PLACE] > cut) if seen else heavier
        scratch.branch_of[U(code)] = side
        if code < n_values:
            bits[U(code >> 3)] |= side << (code & 7)
    return scratch.branch_of[U(n_values)]


@inlined
def _forced_test(forced: np.ndarray, depth: int, branch: int) -> tuple[int, int]:
    feature = rank = ANY
    for i in range(len(forced)):
        if forced[i, DEPTH] == depth and (forced[i, BRANCH] == ANY or forced[i, BRANCH] == branch):
            feature = forced[i, FEATURE]
            rank = forced[i, RANK]
    return feature, rank


@inlined
def _push(
    frame: np.ndarray, number: int, buffer: int, start: int, size: int, depth: int, branch: int
) -> None:
    frame[NUMBER] = number
    frame[BUFFER] = buffer
    frame[START] = start
    frame[SIZE] = size
    frame[DEPTH] = depth
    frame[BRANCH] = branch


@kernel
def grow(
    columns: Columns,
    growth: GrowerParams,
    forced: np.ndarray,
    averaged: np.ndarray,
    row_weights: np.ndarray,
    draws: np.ndarray,
    nodes: workspace.Nodes,
    cases: workspace.Cases,
    scratch: Scratch,
) -> tuple[int, int]:
    """Grow one tree into `nodes`.

    Return the number of nodes (or what there is too little room for), and of set bytes.
    """
    for slot in range(len(scratch.position)):
        scratch.position[slot, AT_NODE] = -1
    for feature in range(len(averaged)):
        cases.alive[0, feature] = True
    _push(cases.frames[0], 0, 0, 0, _load_root(columns, cases, scratch, row_weights), 0, ANY)
    n_frames = 1
    n_nodes = 1
    n_bytes = 0
    nodes.category[0] = -1
    while n_frames:
        n_frames -= 1
        frame = cases.frames[U(n_frames)]
        alive = cases.alive[U(n_frames)]
        number = frame[NUMBER]
        buffer = frame[BUFFER]
        start = frame[START]
        end = start + frame[SIZE]
        depth = frame[DEPTH]
        n = U(number)
        rows = cases.rows[U(buffer)][start:end]
        weights = cases.weights[U(buffer)][start:end]
        node = _count_classes(columns, scratch, nodes.counts[n], number, rows, weights)
        nodes.kind[n] = LEAF
        nodes.feature[n] = 0
        nodes.threshold[n] = 0.0
        nodes.missing[n] = 0
        nodes.first_child[n] = nodes.n_children[n] = nodes.set_start[n] = 0
        if _is_final(growth, scratch, node, depth):
            continue

        lists = cases.lists[U(buffer)]
        only, rank = _forced_test(forced, depth, frame[BRANCH])
        while True:
            feature = choose_feature(
                columns, growth, scratch, node, draws, averaged, lists, start, alive, only, rank
            )
            if feature != NO_TEST or only == ANY:
                break
            only = rank = ANY  # the forced test cannot split this node
        if feature == NO_TEST:
            continue

        f = U(feature)
        n_branches = 2
        missing = scratch.test[f, GAP_SIDE]
        n_values = columns.n_values[f]
        if not columns.categorical[f]:
            kind = THRESHOLD
            low = scratch.test[f, LOW_RANK]
            high = scratch.test[f, HIGH_RANK]
            rank, nodes.threshold[n] = _threshold(columns, feature, low, high)
            if growth.midway and high < n_values:
                nodes.threshold[n] = columns.midway[U(columns.first_value[f] + rank)]
        elif growth.category_sets:
            kind = SET
            nodes.set_start[n] = n_bytes
            n_bytes += (n_values + 7) >> 3
            if n_bytes > len(nodes.set_bits):
                return workspace.NEEDS_SET_BITS, 0
            bits = nodes.set_bits[nodes.set_start[n] : n_bytes]
            missing = _write_set(columns, scratch, bits, number, feature)
        else:
            kind = CATEGORY
            n_branches = n_values
            alive[f] = False
            for code in range(n_values):
                scratch.branch_of[U(code)] = code

        assign_branches(columns, scratch, node, kind, feature, rank, missing, n_branches)
        n_children = place_branches(scratch, start, n_branches)
        if scratch.branch_start[U(n_branches)] > cases.rows.shape[1]:
            return workspace.NEEDS_CASES, 0
        if n_nodes + n_children > len(nodes.kind):
            return workspace.NEEDS_NODES, 0
        if n_frames + n_children > len(cases.frames):
            return workspace.NEEDS_FRAMES, 0
        move_cases(cases, scratch, node, 1 - buffer, n_branches, n_children)
        for other in range(len(alive)):
            if alive[U(other)] and columns.is_sorted[U(other)]:
                place = U(columns.place[U(other)])
                out = cases.lists[U(1 - buffer), place]
                move_list(scratch, lists[place][start:end], out, n_branches, n_children)

        nodes.kind[n] = kind
        nodes.feature[n] = feature
        nodes.missing[n] = missing
        nodes.first_child[n] = n_nodes
        nodes.n_children[n] = n_children
        for branch in scratch.used[:n_children]:
            size = scratch.branch_size[U(branch)] + scratch.branch_size[U(n_branches)]
            at = scratch.branch_start[U(branch)]
            _push(cases.frames[U(n_frames)], n_nodes, 1 - buffer, at, size, depth + 1, branch)
            for other in range(len(alive)):
                cases.alive[U(n_frames), U(other)] = alive[U(other)]
            nodes.category[U(n_nodes)] = branch if kind == CATEGORY else -1
            n_frames += 1
            n_nodes += 1
    return n_nodes, n_bytes
