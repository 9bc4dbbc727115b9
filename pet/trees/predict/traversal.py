"""The walking scorer: kernels that take rows node by node down a `CompiledForest`.

`matrix` is (features, rows), with NaN for missing and a negative code for an unseen category.
`budget` bounds the nodes visited; a kernel that exceeds it stops and returns a negative number.
"""

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.trees.predict.compiled_forest import STOP, CompiledForest
from pet.trees.predict.layout import CHILD, FEATURE, FIRST_CUT, GAP_CODE, IS_CATEGORICAL, OFFSET

BLOCK_ROWS = 4096  # rows that pass through a tree while it is in cache
LANES = 512  # pairs of row and tree that walk together
STRIDE = 4  # steps between two sweeps for finished lanes
# Rows of `lanes`: a walking lane's node, its row's first code, the number that it started with,
# and whether it just moved; then, by that number, where it stopped, its row and its tree.
NODE, BASE, OWNER, MOVED, REACHED, ROW, TREE = range(7)
PENDING, ENDED = range(2)  # rows of `spread`'s `nodes` and `weights`


@inlined
def encode_feature(
    compiled: CompiledForest, feature: int, values: np.ndarray, codes: np.ndarray, stride: int
) -> None:
    """Write the code of each of one feature's `values`, `stride` apart."""
    about = compiled.features[feature]
    first = about[FIRST_CUT]
    if_missing = about[GAP_CODE]
    if about[IS_CATEGORICAL]:
        for row in range(len(values)):
            value = values[U(row)]
            known = if_missing + 1 if value < 0 else np.int64(value)
            codes[U(row * stride)] = if_missing if value != value else known
        return
    count = compiled.features[feature + 1, FIRST_CUT] - first
    thresholds = compiled.thresholds[first:]
    for row in range(len(values)):
        codes[U(row * stride)] = 0
    # Every row's search takes the same steps, with no branch, so they can go side by side.
    span = count + 1
    while span > 1:
        half = span >> 1
        middles = thresholds[half - 1 :]
        for row in range(len(values)):
            code = codes[U(row * stride)]
            codes[U(row * stride)] = code + half * (middles[code] < values[U(row)])
        span -= half
    for row in range(len(values)):
        if values[U(row)] != values[U(row)]:
            codes[U(row * stride)] = if_missing


@inlined
def encode_rows(
    compiled: CompiledForest, matrix: np.ndarray, start: int, n_rows: int, codes: np.ndarray
) -> None:
    """Fill `codes` (rows x (features + 1), flat) for `n_rows` rows from `start`."""
    width = len(compiled.features)
    for feature in range(width - 1):
        values = matrix[feature][start : start + n_rows]
        encode_feature(compiled, feature, values, codes[feature:], width)
    for i in range(n_rows):
        codes[U(i * width + width - 1)] = 0


@inlined
def _step(compiled: CompiledForest, codes: np.ndarray, base: int, node: int) -> int:
    routes = compiled.routes
    at = U(node)
    step = compiled.steps[U(routes[at, OFFSET]) + U(codes[U(base) + U(routes[at, FEATURE])])]
    child = U(routes[at, CHILD]) + U(step)
    return at if step == STOP else child


@inlined
def _walk_lanes(
    compiled: CompiledForest, codes: np.ndarray, lanes: np.ndarray, n_lanes: int
) -> int:
    """Take each lane to where it stops. One lane's steps wait on each other and on memory, so
    four advance at once, and finished lanes are swept out so that none waits for the deepest."""
    nodes = lanes[NODE]
    bases = lanes[BASE]
    owners = lanes[OWNER]
    moved = lanes[MOVED]
    reached = lanes[REACHED]
    visited = 0
    while n_lanes:
        for spare in range(n_lanes, n_lanes + 3):
            nodes[U(spare)] = nodes[0]
            bases[U(spare)] = bases[0]
        for i in range(0, n_lanes, 4):
            a = U(i)
            b = U(i + 1)
            c = U(i + 2)
            d = U(i + 3)
            na = U(nodes[a])
            nb = U(nodes[b])
            nc = U(nodes[c])
            nd = U(nodes[d])
            ba = bases[a]
            bb = bases[b]
            bc = bases[c]
            bd = bases[d]
            pa = na
            pb = nb
            pc = nc
            pd = nd
            for _ in range(STRIDE):
                pa = na
                pb = nb
                pc = nc
                pd = nd
                na = _step(compiled, codes, ba, na)
                nb = _step(compiled, codes, bb, nb)
                nc = _step(compiled, codes, bc, nc)
                nd = _step(compiled, codes, bd, nd)
            nodes[a] = na
            nodes[b] = nb
            nodes[c] = nc
            nodes[d] = nd
            moved[a] = na != pa
            moved[b] = nb != pb
            moved[c] = nc != pc
            moved[d] = nd != pd
        visited += STRIDE * n_lanes
        kept = U(0)
        for i in range(n_lanes):
            node = nodes[U(i)]
            base = bases[U(i)]
            owner = owners[U(i)]
            reached[owner] = node
            nodes[kept] = node
            bases[kept] = base
            owners[kept] = owner
            kept += U(moved[U(i)])
        n_lanes = np.int64(kept)  # type: ignore[assignment]
    return visited


@inlined
def _is_shared(compiled: CompiledForest, codes: np.ndarray, base: int, node: int) -> bool:
    """Whether a row that stopped at `node` did so for lack of a value."""
    feature = compiled.routes[U(node), FEATURE]
    if feature == len(compiled.features) - 1:
        return False
    return bool(codes[U(base) + U(feature)] >= compiled.features[feature, GAP_CODE])


@inlined
def spread(
    compiled: CompiledForest,
    codes: np.ndarray,
    base: int,
    start: int,
    nodes: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    """Follow one row down from `start`, through every branch where it is shared out. Where it
    ends goes to row ENDED of `nodes` and `weights`. Return ends and visits."""
    nodes[PENDING, 0] = start
    weights[PENDING, 0] = 1.0
    pending = 1
    n_ends = 0
    visited = 0
    lifted = False
    total = 0.0
    while pending:
        pending -= 1
        node = U(nodes[PENDING, U(pending)])
        weight = weights[PENDING, U(pending)]
        while True:
            visited += 1
            following = _step(compiled, codes, base, node)
            if following == node:
                break
            node = following
            if lifted:
                weight *= compiled.lift[node]
        if _is_shared(compiled, codes, base, node):
            lifted = len(compiled.lift) > 0
            first = np.int64(compiled.routes[node, CHILD])
            for child in range(first + compiled.n_children[node] - 1, first - 1, -1):
                nodes[PENDING, U(pending)] = child
                weights[PENDING, U(pending)] = weight * compiled.share[U(child)]
                pending += compiled.share[U(child)] > 0
        else:
            nodes[ENDED, U(n_ends)] = node
            weights[ENDED, U(n_ends)] = weight
            n_ends = n_ends + 1
            total = total + weight
    for end in range(n_ends if lifted else 0):
        weights[ENDED, U(end)] /= total
    return n_ends, visited


@inlined
def _variance(values: np.ndarray, nodes: np.ndarray, weights: np.ndarray, n_ends: int) -> float:
    """Among the values at the ends that `spread` found, summed over classes."""
    total = 0.0
    for c in range(values.shape[1]):
        mean = square = 0.0
        for end in range(n_ends):
            value = values[U(nodes[ENDED, U(end)]), U(c)]
            mean += weights[ENDED, U(end)] * value
            square += weights[ENDED, U(end)] * value * value
        total += max(square - mean * mean, 0.0)
    return total


@inlined
def add_values(out: np.ndarray, row: int, values: np.ndarray, node: int, weight: float) -> None:
    """Add a node's `values`, times `weight`, to one row of `out`."""
    if out.shape[1] == 2:  # the usual case, spared a vector loop's set-up
        out[U(row), 0] += weight * values[U(node), 0]
        out[U(row), 1] += weight * values[U(node), 1]
    elif out.shape[1] == 1:
        out[U(row), 0] += weight * values[U(node), 0]
    else:
        for c in range(out.shape[1]):
            out[U(row), U(c)] += weight * values[U(node), U(c)]


@inlined
def _score_block(
    compiled: CompiledForest,
    values: np.ndarray,
    codes: np.ndarray,
    out: np.ndarray,
    hidden: np.ndarray,
    only: np.ndarray,
    start: int,
    budget: int,
    lanes: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Add a block of rows' sums to `out`; return the budget left.

    A few rows walk many trees at once; many rows walk one. Either way a row's terms are added in
    the order of the trees, so its result does not depend on its batch.
    """
    n_rows = len(out)
    n_trees = len(compiled.roots)
    width = len(compiled.features)
    trees_at_once = max(1, LANES // n_rows)
    masked = len(only) > 0
    rows = lanes[ROW]
    trees = lanes[TREE]
    for first_tree in range(0, n_trees, trees_at_once):
        for first_row in range(0, n_rows, LANES):
            n = U(0)
            for tree in range(first_tree, min(first_tree + trees_at_once, n_trees)):
                root = compiled.roots[U(tree)]
                for row in range(first_row, min(first_row + LANES, n_rows)):
                    lanes[NODE, n] = root
                    lanes[BASE, n] = row * width
                    lanes[OWNER, n] = n
                    rows[n] = row
                    trees[n] = tree
                    n += U(only[U(tree), U(start + row)]) if masked else U(1)
            budget -= _walk_lanes(compiled, codes, lanes, np.int64(n))  # type: ignore[arg-type]
            for lane in range(n):
                node = lanes[REACHED, U(lane)]
                row = rows[U(lane)]
                weight = compiled.tree_weight[trees[U(lane)]]
                if not _is_shared(compiled, codes, row * width, node):
                    add_values(out, row, values, node, weight)
                    continue
                n_ends, visited = spread(compiled, codes, row * width, node, nodes, weights)
                for end in range(n_ends):
                    part = weight * weights[ENDED, U(end)]
                    add_values(out, row, values, nodes[ENDED, U(end)], part)
                if len(hidden):
                    hidden[start + row] += weight * _variance(values, nodes, weights, n_ends)
                budget -= visited
                if budget < 0:
                    break
            if budget < 0:
                return budget
    return budget


@allocating_kernel
def rows_with(matrix: np.ndarray, gaps_in: np.ndarray, unseen_in: np.ndarray) -> np.ndarray:
    """For each row, whether it has a gap, or an unseen category, in a feature marked for that."""
    found = np.zeros(matrix.shape[1], np.bool_)
    for feature in range(len(gaps_in)):
        values = matrix[feature]
        if gaps_in[feature]:
            for row in range(len(found)):
                found[U(row)] |= values[U(row)] != values[U(row)]
        if unseen_in[feature]:
            for row in range(len(found)):
                found[U(row)] |= values[U(row)] < 0
    return found


@allocating_kernel
def average_values(
    compiled: CompiledForest,
    values: np.ndarray,
    matrix: np.ndarray,
    hidden: np.ndarray,
    only: np.ndarray,
    budget: int,
    per_row: int,
) -> tuple[np.ndarray, int]:
    """For each row, the weighted sum of `values` at the nodes where it ends, and the budget left.

    `only`, unless empty, is (trees, rows) and says which trees score which rows. `hidden`,
    unless empty, gains each row's variance within the trees that share it out.
    """
    n_rows = matrix.shape[1]
    out = np.zeros((n_rows, values.shape[1]))
    codes = np.empty(min(n_rows, BLOCK_ROWS) * len(compiled.features), np.uint32)
    lanes = np.empty((TREE + 1, LANES + 20), np.uint32)
    nodes = np.empty((2, compiled.most_pending), np.uint32)
    weights = np.empty((2, compiled.most_pending))
    for start in range(0, n_rows, BLOCK_ROWS):
        block = out[start : start + BLOCK_ROWS]
        encode_rows(compiled, matrix, start, len(block), codes)
        budget += per_row * len(block)
        budget = _score_block(
            compiled, values, codes, block, hidden, only, start, budget, lanes, nodes, weights
        )
        if budget < 0:
            break
    return out, budget


@allocating_kernel
def count_ends(
    compiled: CompiledForest,
    matrix: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each row's weight to `counts` (nodes, classes), at the node where it stops in each tree.
    That is a split, if the row would be shared out there."""
    width = len(compiled.features)
    codes = np.empty(BLOCK_ROWS * width, np.uint32)
    lanes = np.empty((TREE + 1, LANES + 20), np.uint32)
    for start in range(0, len(labels), BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, len(labels) - start)
        encode_rows(compiled, matrix, start, n_rows, codes)
        for root in compiled.roots:
            for first in range(0, n_rows, LANES):
                n_lanes = min(LANES, n_rows - first)
                for lane in range(n_lanes):
                    lanes[NODE, U(lane)] = root
                    lanes[BASE, U(lane)] = (first + lane) * width
                    lanes[OWNER, U(lane)] = lane
                _walk_lanes(compiled, codes, lanes, n_lanes)
                for lane in range(n_lanes):
                    row = U(start + first + lane)
                    counts[lanes[REACHED, U(lane)], U(labels[row])] += weights[row]


@allocating_kernel
def find_ends(
    compiled: CompiledForest, matrix: np.ndarray, budget: int, max_ends: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Every node where each row ends, tree by tree: row offsets, nodes, weights within the tree,
    and the budget left. It stops early, with short offsets, past `max_ends`."""
    n_rows = matrix.shape[1]
    offsets = np.zeros(n_rows + 1, np.int64)
    found = np.empty(min(n_rows * len(compiled.roots), max_ends), np.int32)
    shares = np.empty(len(found))
    codes = np.empty(len(compiled.features), np.uint32)
    nodes = np.empty((2, compiled.most_pending), np.uint32)
    weights = np.empty((2, compiled.most_pending))
    size = 0
    for row in range(n_rows):
        encode_rows(compiled, matrix, row, 1, codes)
        for root in compiled.roots:
            n_ends, visited = spread(compiled, codes, 0, root, nodes, weights)
            budget -= visited
            if budget < 0 or size + n_ends > max_ends:
                return offsets[: row + 1], found[:size], shares[:size], budget
            if size + n_ends > len(found):
                found = np.concatenate((found, np.empty(size + n_ends, np.int32)))
                shares = np.concatenate((shares, np.empty(size + n_ends)))
            for end in range(n_ends):
                found[size + end] = nodes[ENDED, end]
                shares[size + end] = weights[ENDED, end]
            size += n_ends
        offsets[row + 1] = size
    return offsets, found[:size], shares[:size], budget
