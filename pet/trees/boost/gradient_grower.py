"""Growing one small tree on gradients, best split first, with a vector in each leaf."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pet.compiled import U, inlined, kernel
from pet.trees.boost.bins import Bins
from pet.trees.boost.histograms import Penalties, best_cut, fill_histogram, gradient_of, hessian_of
from pet.trees.boost.team import Team, add_up, form_team

MAX_LEAVES = 128  # so that a node's number fits a byte
CHUNK = 8192  # rows that are worked on at once; no two threads share one
CHUNKS_A_THREAD = 4  # at least; with fewer, threads would mostly wait for each other
# Columns of a tree's `splits`. A leaf's CHILD is 0; `best_cut` explains CUT and GAPS_GO.
FEATURE, CHILD, CUT, GAPS_GO = range(4)
START, STOP, HISTOGRAM = range(3)  # columns of `BoostWorkspace.nodes`


class BoostWorkspace(NamedTuple):
    """The arrays that one member of a team grows a tree in. Its own rows are `first:last`."""

    team: Team
    first: int
    last: int
    rows: np.ndarray  # the sampled rows; each node has a run of them
    spare: np.ndarray
    words: np.ndarray  # (all rows, lanes), filled in for the sampled ones
    histograms: np.ndarray  # (leaves, bins, lanes)
    first_bin: np.ndarray
    nodes: np.ndarray
    totals: np.ndarray  # (nodes, lanes)
    gains: np.ndarray
    whole: np.ndarray
    real: np.ndarray


def make_room(
    bins: Bins, n_features: int, n_leaves: int, n_lanes: int, n_threads: int
) -> list[BoostWorkspace]:
    """A workspace for each thread, for trees that each try `n_features` of the columns."""
    n_rows = bins.codes.shape[1]
    n_bins = np.sort(bins.sizes)[-n_features:].sum()
    n_chunks = -(-n_rows // CHUNK)
    members = form_team(min(n_threads, max(n_chunks // CHUNKS_A_THREAD, 1)), n_bins * n_lanes)
    ends = np.minimum(np.arange(len(members) + 1) * n_chunks // len(members) * CHUNK, n_rows)
    words = np.empty((n_rows, n_lanes), np.int64)
    return [
        BoostWorkspace(
            team=team,
            first=first,
            last=last,
            rows=np.empty(last - first + 1, np.uint32),
            spare=np.empty(last - first + 1, np.uint32),
            words=words,
            histograms=np.empty((n_leaves, n_bins, n_lanes), np.int64),
            first_bin=np.zeros(n_features + 1, np.int64),
            nodes=np.empty((2 * n_leaves, 3), np.int64),
            totals=np.empty((2 * n_leaves, n_lanes), np.int64),
            gains=np.empty(2 * n_leaves),
            whole=np.empty((2, 257), np.int64),
            real=np.empty((2, 257), np.float32),
        )
        for team, (first, last) in zip(members, pairwise(ends.tolist()), strict=True)
    ]


@inlined
def team_sum(space: BoostWorkspace, number: Any) -> int:
    """The sum of each member's number."""
    word = space.whole[0][:1]
    word[0] = number
    add_up(space.team, word)
    return int(word[0])


@inlined
def above_cut(code: Any, cut: Any, gaps_go: Any) -> Any:
    """Whether a number takes the second child. Less 1, a gap's bin wraps around to the top."""
    return np.uint8(code - gaps_go) > np.uint8(cut - gaps_go)


@inlined
def _partition(bins: Bins, split: np.ndarray, rows: np.ndarray, spare: np.ndarray) -> int:
    """Move the first child's rows to the front, keeping the order; return their number."""
    column = bins.codes[split[FEATURE]]
    cut = split[CUT]
    gaps_go = split[GAPS_GO]
    categorical = bins.categorical[split[FEATURE]]
    n_first = U(0)
    n_second = U(0)
    for i in range(len(rows)):
        row = rows[U(i)]
        second = (
            U(cut >> column[row] & 1) if categorical else U(above_cut(column[row], cut, gaps_go))
        )
        rows[n_first] = row
        spare[n_second] = row
        n_first = n_first + U(1) - second
        n_second = n_second + second
    for i in range(n_second):
        rows[n_first + U(i)] = spare[U(i)]
    return int(np.int64(n_first))


@inlined
def _examine(
    bins: Bins,
    features: np.ndarray,
    penalties: Penalties,
    unit: float,
    space: BoostWorkspace,
    node: int,
    split: np.ndarray,
    is_final: bool,
) -> None:
    """Note a node's totals and, unless it must stay a leaf, its best split."""
    histogram = space.histograms[space.nodes[node, HISTOGRAM]]
    total = space.totals[node]
    for lane in range(len(total)):
        word = 0
        for code in range(space.first_bin[1]):
            word += histogram[U(code), U(lane)]
        total[lane] = word
    space.gains[node] = 0
    for j in range(0 if is_final else len(features)):
        sums = histogram[space.first_bin[j] : space.first_bin[j + 1]]
        gain, cut, gaps_go = best_cut(
            sums,
            total,
            bins.categorical[features[j]],
            bins.directions[features[j]],
            penalties,
            unit,
            space.whole,
            space.real,
        )
        if gain > space.gains[node]:
            space.gains[node] = gain
            split[FEATURE] = features[j]
            split[CUT] = cut
            split[GAPS_GO] = gaps_go


@kernel
def grow_tree(
    bins: Bins,
    features: np.ndarray,
    penalties: Penalties,
    unit: float,
    space: BoostWorkspace,
    n_rows: int,
    splits: np.ndarray,
    steps: np.ndarray,
) -> int:
    """Grow a tree on `space.rows[:n_rows]`, into `splits` (zeroed) and each node's Newton step
    `steps` (nodes, lanes). Return the number of nodes."""
    nodes = space.nodes
    first_bin = space.first_bin
    histograms = space.histograms
    for j in range(len(features)):
        first_bin[j + 1] = first_bin[j] + bins.sizes[features[j]]
    nodes[0, START] = 0
    nodes[0, STOP] = n_rows
    nodes[0, HISTOGRAM] = 0
    fill_histogram(bins.codes, features, first_bin, space.rows[:n_rows], space.words, histograms[0])
    n_words = first_bin[len(features)] * steps.shape[1]
    add_up(space.team, histograms[0].reshape(-1)[:n_words])
    n_examined = 0
    n_nodes = 1
    while True:
        for node in range(n_examined, n_nodes):
            _examine(
                bins, features, penalties, unit, space, node, splits[node], n_nodes == len(splits)
            )
        n_examined = n_nodes
        node = 0
        for other in range(n_nodes):
            node = other if space.gains[other] > space.gains[node] else node
        if n_nodes == len(splits) or space.gains[node] <= 0:
            break
        start = nodes[node, START]
        stop = nodes[node, STOP]
        middle = start + _partition(bins, splits[node], space.rows[start:stop], space.spare)
        splits[node, CHILD] = n_nodes
        space.gains[node] = 0
        nodes[n_nodes, START] = start
        nodes[n_nodes, STOP] = middle
        nodes[n_nodes + 1, START] = middle
        nodes[n_nodes + 1, STOP] = stop
        # Only the smaller child is counted. The other keeps what is left of its parent's sums.
        small = n_nodes + (team_sum(space, (middle - start) - (stop - middle)) > 0)
        own = (n_nodes + 1) // 2
        inherited = nodes[node, HISTOGRAM]
        nodes[small, HISTOGRAM] = own
        nodes[2 * n_nodes + 1 - small, HISTOGRAM] = inherited
        rows = space.rows[nodes[small, START] : nodes[small, STOP]]
        fill_histogram(bins.codes, features, first_bin, rows, space.words, histograms[own])
        rest = histograms[inherited].reshape(-1)
        part = histograms[own].reshape(-1)
        add_up(space.team, part[:n_words])
        for at in range(n_words):
            rest[U(at)] -= part[U(at)]
        n_nodes += 2
    for node in range(n_nodes):
        for lane, word in enumerate(space.totals[node]):
            steps[node, lane] = gradient_of(word) / (hessian_of(word) + penalties.l2 / unit)
    return n_nodes


@kernel
def find_leaves(bins: Bins, splits: np.ndarray, first: int, leaves: np.ndarray) -> None:
    """Write the leaf that each row from `first` on reaches, by a sweep for each split."""
    for row in range(len(leaves)):
        leaves[U(row)] = 0
    for node in range(len(splits)):
        if not splits[node, CHILD]:
            continue
        column = bins.codes[splits[node, FEATURE]][first:]
        here = np.uint8(node)
        child = np.uint8(splits[node, CHILD])
        cut = splits[node, CUT]
        gaps_go = splits[node, GAPS_GO]
        if bins.categorical[splits[node, FEATURE]]:
            for row in range(len(leaves)):
                below = np.uint8(child + (cut >> column[U(row)] & 1))
                leaves[U(row)] = below if leaves[U(row)] == here else leaves[U(row)]
        else:
            for row in range(len(leaves)):
                below = np.uint8(child + above_cut(column[U(row)], cut, gaps_go))
                leaves[U(row)] = below if leaves[U(row)] == here else leaves[U(row)]
