"""Running a `BitProgram`. For rows that no split shares out, it gives the same sums as walking."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pet.compiled import U, allocating_kernel, inlined
from pet.trees.predict import bitvector
from pet.trees.predict.bitvector import ALL_ROWS, END, NO_ROWS, BitProgram
from pet.trees.predict.compiled_forest import CompiledForest
from pet.trees.predict.layout import FIRST_CUT, IS_CATEGORICAL
from pet.trees.predict.traversal import add_values, encode_feature
from pet.trees.predict.vectors import WORDS, at_most, equal_to, operate, prefetch, spell

VECTOR_ROWS = 64 * WORDS
MAX_VECTORS = 4  # in a set of rows
MAX_TEST_BYTES = 2**23
FEW_TESTS = 64  # of one feature; up to here, trying each on all rows beats a search for each row
TOGETHER = 4  # trees whose values are added in one pass
AHEAD = 6  # rows, for prefetching


@inlined
def _add_together(
    out: np.ndarray,
    values: np.ndarray,
    program: BitProgram,
    weights: np.ndarray,
    tree: int,
    codes: np.ndarray,
) -> None:
    """Add the values of four trees from `tree` on, in their order, given the rows' `codes`."""
    starts = program.starts
    n_lanes = values.shape[1]
    flat = values.reshape(-1)
    ea = program.ends[starts[tree, END] :]
    eb = program.ends[starts[tree + 1, END] :]
    ec = program.ends[starts[tree + 2, END] :]
    ed = program.ends[starts[tree + 3, END] :]
    wa = weights[tree]
    wb = weights[tree + 1]
    wc = weights[tree + 2]
    wd = weights[tree + 3]
    ca = codes[0]
    cb = codes[1]
    cc = codes[2]
    cd = codes[3]
    sums = out.reshape(-1)
    if n_lanes == 1:
        for row in range(len(out)):
            r = U(row)
            a = ea[ca[r]]
            b = eb[cb[r]]
            c = ec[cc[r]]
            d = ed[cd[r]]
            sums[r] = sums[r] + wa * flat[a] + wb * flat[b] + wc * flat[c] + wd * flat[d]
        return
    width = U(n_lanes)
    for row in range(len(out)):
        r = U(row)
        a = ea[ca[r]] * width
        b = eb[cb[r]] * width
        c = ec[cc[r]] * width
        d = ed[cd[r]] * width
        if n_lanes == 2:  # a loop of fixed length is spared a vector loop's set-up
            for lane in range(2):
                k = U(lane)
                at = U(2 * row + lane)
                sums[at] = (
                    sums[at]
                    + wa * flat[a + k]
                    + wb * flat[b + k]
                    + wc * flat[c + k]
                    + wd * flat[d + k]
                )
            continue
        later = U(min(row + AHEAD, len(out) - 1))
        for lane in range(0, (n_lanes + 7) * (n_lanes > 8), 8):
            prefetch(flat, ea[ca[later]] * width + U(lane))
            prefetch(flat, eb[cb[later]] * width + U(lane))
            prefetch(flat, ec[cc[later]] * width + U(lane))
            prefetch(flat, ed[cd[later]] * width + U(lane))
        for lane in range(n_lanes):
            k = U(lane)
            at = r * width + U(lane)
            sums[at] = (
                sums[at] + wa * flat[a + k] + wb * flat[b + k] + wc * flat[c + k] + wd * flat[d + k]
            )


@inlined
def _try_each_test(
    thresholds: np.ndarray,
    numeric: bool,
    values: np.ndarray,
    own: np.ndarray,
    passing: np.ndarray,
    used: int,
) -> int:
    """Give each of a feature's tests the next entry of `passing`; return the last one used."""
    n_words = len(values) // 64
    for code in range(len(own)):
        own[code] = used + 1 + code
        rows = passing[used + 1 + code]
        if code == len(own) - 1:
            for word in range(n_words):
                rows[U(word)] = ~at_most(values, U(word), np.inf)
        elif numeric:
            threshold = thresholds[code] if code < len(own) - 2 else np.inf
            for word in range(n_words):
                rows[U(word)] = at_most(values, U(word), threshold)
        else:
            for word in range(n_words):
                rows[U(word)] = equal_to(values, U(word), np.float64(code))
    return used + len(own)


@inlined
def _sort_into_tests(
    codes: np.ndarray, numeric: bool, own: np.ndarray, passing: np.ndarray, used: int
) -> int:
    """The same from the rows' codes. A feature may have far more thresholds than the block has
    rows, so tests with the same outcome share an entry. Entry 0 is empty."""
    missing = U(len(own) - 1)
    n_words = passing.shape[1]
    for code in range(len(own)):
        own[U(code)] = 0
    for row in range(len(codes)):
        own[min(U(codes[U(row)]), missing)] = 1
    first = used + 1
    below = 0
    for code in range(len(own)):
        used += own[U(code)]
        below = used if own[U(code)] else below * (numeric and U(code) != missing)
        own[U(code)] = below
    for entry in range(first, used + 1):
        for word in range(n_words):
            passing[U(entry), U(word)] = 0
    for row in range(len(codes)):
        entry = own[min(U(codes[U(row)]), missing)]
        passing[entry, U(row >> 6)] |= U(1) << U(row & 63)
    for entry in range(first + 1, used + 1 - (own[missing] > 0) if numeric else 0):
        for word in range(n_words):
            passing[U(entry), U(word)] |= passing[U(entry - 1), U(word)]
    return used


@inlined
def _run_tests(
    program: BitProgram,
    compiled: CompiledForest,
    matrix: np.ndarray,
    start: int,
    codes: np.ndarray,
    padded: np.ndarray,
    passing: np.ndarray,
    where: np.ndarray,
) -> None:
    """Of the `len(codes)` rows from `start`, those that pass test t go in `passing[where[t]]`."""
    n_rows = len(codes)
    used = 0
    for feature in program.features:
        own = where[program.first_test[feature] : program.first_test[feature + 1]]
        numeric = not compiled.features[feature, IS_CATEGORICAL]
        values = matrix[feature][start : start + n_rows]
        if len(own) > FEW_TESTS:
            encode_feature(compiled, feature, values, codes, 1)
            used = _sort_into_tests(codes, numeric, own, passing, used)
            continue
        if n_rows % 64:
            for row in range(n_rows):
                padded[U(row)] = values[U(row)]
            values = padded[: n_rows + -n_rows % 64]
        thresholds = compiled.thresholds[compiled.features[feature, FIRST_CUT] :]
        used = _try_each_test(thresholds, numeric, values, own, passing, used)


@inlined
def _max_entries(program: BitProgram, n_rows: int) -> int:
    n_entries = 1
    for feature in program.features:
        n_entries += min(program.first_test[feature + 1] - program.first_test[feature], n_rows)
    return n_entries


@inlined
def _vectors_a_set(program: BitProgram, n_rows: int) -> int:
    """Wider sets spread an operation's fixed cost over more rows, while the tests stay in cache."""
    for count in range(min(MAX_VECTORS, -(-n_rows // VECTOR_ROWS)), 1, -1):
        if _max_entries(program, count * VECTOR_ROWS) * count * WORDS * 8 <= MAX_TEST_BYTES:
            return count
    return 1


@allocating_kernel
def _row_sets(count: int, n_words: int) -> np.ndarray:
    """Unfilled, each on whole cache lines: a vector that straddles two is slow to read back."""
    memory = np.empty(count * n_words + WORDS, np.uint64)
    skipped = -np.int64(memory.ctypes.data >> 3) % WORDS
    return memory[skipped : skipped + count * n_words].reshape(count, n_words)


@inlined
def _run_tree(
    program: BitProgram,
    tree: int,
    where: np.ndarray,
    passing: np.ndarray,
    sets: np.ndarray,
    n_rows: int,
    codes: np.ndarray,
) -> None:
    """Write the code of each row's end."""
    n_bits = trailing_zeros(program.starts[tree + 1, END] - program.starts[tree, END])
    for bit in range(n_bits):
        for word in range(sets.shape[1]):
            sets[U(bit), U(word)] = 0
    stride = U(sets.shape[1] // WORDS)
    in_use = U(-(-n_rows // VECTOR_ROWS))
    for at in range(
        program.starts[tree, bitvector.OPERATION], program.starts[tree + 1, bitvector.OPERATION]
    ):
        tests = program.tests[U(at)]
        used = program.sets[U(at)]
        test = where[tests[0]] * stride
        other = where[tests[1]] * stride
        low = used[bitvector.LOW] * stride
        high = used[bitvector.HIGH] * stride
        out = used[bitvector.BEFORE] * stride
        flip = used[bitvector.FLIP] * stride
        for v in range(in_use):
            operate(sets, passing, test + v, other + v, low + v, high + v, out + v, flip + v)
    for word in range((n_rows + 63) >> 6):
        spell(sets, n_bits, U(word), codes)


@allocating_kernel
def run_program(
    program: BitProgram, compiled: CompiledForest, values: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """For each row, the weighted sum of `values` at the nodes where it ends."""
    out = np.zeros((matrix.shape[1], values.shape[1]))
    n_trees = len(compiled.roots)
    block_rows = VECTOR_ROWS * _vectors_a_set(program, len(out))
    codes = np.empty(block_rows, np.uint32)
    padded = np.zeros(block_rows)
    where = np.zeros(program.first_test[-1], np.uint32)
    passing = _row_sets(_max_entries(program, block_rows), block_rows // 64)
    sets = _row_sets(program.n_sets, block_rows // 64)
    for word in range(block_rows // 64):
        passing[0, word] = 0
        sets[NO_ROWS, word] = 0
        sets[ALL_ROWS, word] = ~U(0)
    spelled = np.empty((TOGETHER, block_rows + 32), np.uint16)  # staggered in the cache
    for start in range(0, len(out), block_rows):
        block = out[start : start + block_rows]
        _run_tests(program, compiled, matrix, start, codes[: len(block)], padded, passing, where)
        for tree in range(n_trees):
            place = tree % TOGETHER
            _run_tree(program, tree, where, passing, sets, len(block), spelled[place])
            if place == TOGETHER - 1:
                _add_together(block, values, program, compiled.tree_weight, tree - place, spelled)
        for tree in range(n_trees - n_trees % TOGETHER, n_trees):
            ends = program.ends[program.starts[tree, END] :]
            own = spelled[tree % TOGETHER]
            for row in range(len(block)):
                add_values(block, row, values, ends[own[U(row)]], compiled.tree_weight[tree])
    return out
