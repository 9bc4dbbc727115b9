"""The bit-vector scorer's program: a forest as operations on sets of rows. It is never stored.

Number a tree's ends (where a row can stop) from left to right. Each split lies on a boundary
between two of them, and the rows that end before that boundary are

    before = low | (high & passes)

where `low` and `high` are the same sets for the boundaries on either side of the split's subtree,
and `passes` holds the rows that take its first branch. With a bit for each row, that one
operation takes a thousand rows through a split. Boundary k then flips its rows' bit number
`trailing_zeros(k)`, which spells out a Gray code for each row's end.

`passes` is the union of two tests. A test is "at most this threshold", "this category" or
"missing"; a larger set of categories takes several operations.

For example, take this tree, and four rows (x, y): (9, 0), (3, 1), (7, 4) and (4, 6).

    A: x <= 5   yes: B: y <= 2   yes: end 0
                                 no:  end 1
                no:  C: x <= 8   yes: end 2
                                 no:  end 3

A set has a digit for each row, in that order, so 0101 holds the second and the fourth.

    split  boundary  low       high      passes  before  flips
    A      2         none      all       0101    0101    bit 1
    B      1         none      A = 0101  1100    0100    bit 0
    C      3         A = 0101  all       0111    0111    bit 0

Bit 1 is now 0101, and bit 0 is 0100 ^ 0111 = 0011. Read row by row, the codes are 0, 2, 1 and 3.
`BitProgram.ends` turns them into the nodes of ends 3, 0, 2 and 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pet.compiled import allocating_kernel, inlined
from pet.trees.forest import CATEGORY, LEAF, THRESHOLD, Forest
from pet.trees.predict.compiled_forest import CompiledForest, n_codes, threshold_rank
from pet.trees.predict.layout import CHILD, FEATURE, GAP_CODE, OFFSET

MAX_NODES = 65_000  # in a tree, so that ends and sets are numbered in 16 bits
NO_TEST = 0
# The sets that a program works in: bits of the code, a spare, no rows, all rows, boundaries.
SPARE = 16
NO_ROWS = 17
ALL_ROWS = 18
FIRST_BOUNDARY = 19
LOW, HIGH, BEFORE, FLIP = range(4)  # columns of `sets`
OPERATION, END = range(2)  # columns of `starts`


class BitProgram(NamedTuple):
    """Every tree's operations, end to end, and the tables for reading their results."""

    tests: np.ndarray  # (operations, 2): the two tests whose union is `passes`
    sets: np.ndarray  # (operations, 4): low, high, before, the bit to flip
    ends: np.ndarray  # each tree's nodes by code, end to end
    starts: np.ndarray  # (trees + 1, 2): the first operation, and the first entry in `ends`
    first_test: np.ndarray  # a feature's tests go by code, and its last one is "missing"
    features: np.ndarray  # those that some split tests
    n_sets: int


@inlined
def _lesser_side(compiled: CompiledForest, node: Any) -> tuple[int, int]:
    """The branch of a SET node that fewer codes take, and how many they are."""
    feature = compiled.routes[node, FEATURE]
    offset = compiled.routes[node, OFFSET]
    first = second = 0
    for step in compiled.steps[offset:][: compiled.features[feature, GAP_CODE] + 1]:
        first += step == 0
        second += step == 1
    return (0, first) if first <= second else (1, second)


@allocating_kernel
def _sizes(compiled: CompiledForest, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends and the operations in each node's subtree."""
    n_ends = np.zeros(len(kind), np.int64)
    n_operations = np.zeros(len(kind), np.int64)
    for node in range(len(kind) - 1, -1, -1):
        n_ends[node] = kind[node] == LEAF or kind[node] == CATEGORY
        if kind[node] == CATEGORY:
            n_operations[node] = compiled.n_children[node]
        elif kind[node] == THRESHOLD:
            n_operations[node] = 1
        elif kind[node] != LEAF:
            n_operations[node] = max(1, (_lesser_side(compiled, node)[1] + 1) // 2)
        for child in range(compiled.n_children[node]):
            n_ends[node] += n_ends[compiled.routes[node, CHILD] + child]
            n_operations[node] += n_operations[compiled.routes[node, CHILD] + child]
    return n_ends, n_operations


@inlined
def _emit(
    program: BitProgram, at: int, test: int, other: int, low: int, high: int, before: int, bit: int
) -> int:
    """Write one operation at `at`; return the next place."""
    program.tests[at, 0] = test
    program.tests[at, 1] = other
    program.sets[at, LOW] = low
    program.sets[at, HIGH] = high
    program.sets[at, BEFORE] = before
    program.sets[at, FLIP] = bit
    return at + 1


@inlined
def _emit_set(
    program: BitProgram,
    compiled: CompiledForest,
    node: Any,
    at: int,
    low: int,
    high: int,
    before: int,
    bit: int,
) -> int:
    """Write a SET node's operations, two categories to each; return the next place."""
    feature = compiled.routes[node, FEATURE]
    offset = compiled.routes[node, OFFSET]
    (side, left) = _lesser_side(compiled, node)
    held = NO_TEST
    if left == 0:
        return _emit(program, at, NO_TEST, NO_TEST, low, high, before, bit)
    for code in range(compiled.features[feature, GAP_CODE] + 1):
        if compiled.steps[offset + code] == side:
            test = program.first_test[feature] + code
            left = left - 1
            if held == NO_TEST and left:
                held = test
            else:
                at = _emit(program, at, test, held, low, high, before, SPARE if left else bit)
                held = NO_TEST
                low = before
    return at


@allocating_kernel
def _write_program(
    program: BitProgram,
    compiled: CompiledForest,
    kind: np.ndarray,
    missing: np.ndarray,
    category: np.ndarray,
    n_ends: np.ndarray,
) -> None:
    """Fill in the program, depth first, so that a boundary's set is at hand for the splits beside
    it."""
    for tree, root in enumerate(compiled.roots):
        at = program.starts[tree, OPERATION]
        ends = program.ends[program.starts[tree, END] :]
        last = n_ends[root] - 1
        stack = [(np.int64(root), NO_ROWS, ALL_ROWS, FIRST_BOUNDARY, np.int64(0))]
        while stack:
            node, low, high, free, end = stack.pop()
            feature = compiled.routes[node, FEATURE]
            first = np.int64(compiled.routes[node, CHILD])
            if kind[node] == LEAF or kind[node] == CATEGORY:
                count = compiled.n_children[node]
                for place in range(count):
                    child = first + place
                    before = free + place
                    stack.append((child, low, before, free + count, end))
                    test = program.first_test[feature] + category[child]
                    end = end + n_ends[child]
                    at = _emit(program, at, test, NO_TEST, low, high, before, trailing_zeros(end))
                    low = before
                ends[end ^ end >> 1 ^ last ^ last >> 1] = node  # a leaf, or any empty branch
                continue
            side = 0 if kind[node] == THRESHOLD else _lesser_side(compiled, node)[0]
            boundary = end + n_ends[first + side]
            bit = trailing_zeros(boundary)
            if kind[node] == THRESHOLD:
                rank = threshold_rank(compiled, node)
                gaps = program.first_test[feature + 1] - 1 if missing[node] == 0 else NO_TEST
                at = _emit(
                    program, at, program.first_test[feature] + rank, gaps, low, high, free, bit
                )
            else:
                at = _emit_set(program, compiled, node, at, low, high, free, bit)
            stack.append((first + 1 - side, free, high, free + 1, boundary))
            stack.append((first + side, low, free, free + 1, end))


def compile_program(forest: Forest, compiled: CompiledForest) -> BitProgram | None:
    """The forest's program; None if the trees are so large that walking is always faster."""
    if np.diff(forest.tree_start).max() > MAX_NODES:
        return None
    n_ends, n_operations = _sizes(compiled, forest.kind)
    codes = 2 ** np.ceil(np.log2(n_ends[forest.roots])).astype(np.int64)
    starts = np.cumsum([(0, 0), *zip(n_operations[forest.roots], codes, strict=True)], axis=0)
    program = BitProgram(
        tests=np.empty((starts[-1, OPERATION], 2), np.uint32),
        sets=np.empty((starts[-1, OPERATION], 4), np.uint16),
        ends=np.zeros(starts[-1, END], np.uint32),
        starts=starts,
        first_test=np.cumsum([NO_TEST + 1, *n_codes(compiled)]),
        features=np.unique(forest.feature[forest.kind != LEAF]).astype(np.int64),
        n_sets=0,
    )
    _write_program(program, compiled, forest.kind, forest.missing, forest.category, n_ends)
    return program._replace(n_sets=int(program.sets.max(initial=ALL_ROWS)) + 1)
