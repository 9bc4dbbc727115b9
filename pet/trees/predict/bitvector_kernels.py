"""Running a `BitProgram`. For rows that no split shares out, it gives the same sums as walking."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pet.compiled import U, allocating_kernel, inlined
from pet.trees.predict import bitvector
from pet.trees.predict.bitvector import ALL_ROWS, N_BITS, NO_ROWS, BitProgram
from pet.trees.predict.compiled_forest import CompiledForest
from pet.trees.predict.layout import IS_CATEGORICAL
from pet.trees.predict.traversal import add_values, encode_rows

WORDS = 16  # in a vector
VECTOR_ROWS = 64 * WORDS
MAX_VECTORS = 4  # in a set of rows
MAX_TEST_BYTES = 2**23
AHEAD = 12  # rows, for prefetching
# A byte's eight bits, each in a byte of its own.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


@intrinsic  # type: ignore[untyped-decorator]
def _operate(
    typing: Any,
    sets: Any,
    passing: Any,
    test: Any,
    other: Any,
    low: Any,
    high: Any,
    out: Any,
    bit: Any,
) -> Any:
    """sets[out] = sets[low] | sets[high] & (passing[test] | passing[other]); sets[bit] ^= that.

    Indices count vectors. As a loop, it would stay word by word, since the sets may overlap.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        vector = ir.VectorType(ir.IntType(64), WORDS).as_pointer()

        # Both numbers are places among the arguments: 0 is `sets`, 1 `passing`, 2 `test`....
        def address(array: int, index: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, given[array]).data
            return builder.gep(builder.bitcast(data, vector), [given[index]])

        def load(array: int, index: int) -> Any:
            return builder.load(address(array, index), align=8)

        passes = builder.or_(load(1, 2), load(1, 3))
        before = builder.or_(load(0, 4), builder.and_(load(0, 5), passes))
        builder.store(before, address(0, 6), align=8)
        builder.store(builder.xor(load(0, 7), before), address(0, 7), align=8)

    return types.void(sets, passing, *[types.uint64] * 6), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for a cache line early. With many classes, a leaf's values span several."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, given[0]).data
        address = builder.bitcast(builder.gep(data, [given[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(array, types.uint64), generate


@inlined
def _add_all(out: np.ndarray, values: np.ndarray, reached: np.ndarray, weight: float) -> None:
    n_classes = values.shape[1]
    if n_classes <= 2:
        for row in range(len(out)):
            add_values(out, row, values, reached[U(row)], weight)
        return
    for row in range(len(out)):
        ahead = U(reached[U(row + AHEAD)]) * U(n_classes)
        for c in range(0, n_classes + 7, 8):
            _prefetch(values, ahead + U(c))
        add_values(out, row, values, reached[U(row)], weight)


@inlined
def _run_tests(
    program: BitProgram,
    compiled: CompiledForest,
    codes: np.ndarray,
    n_rows: int,
    passing: np.ndarray,
    where: np.ndarray,
) -> None:
    """The rows that pass test t go in `passing[where[t]]`. A feature may have far more thresholds
    than the block has rows, so tests with the same outcome share an entry. Entry 0 is empty."""
    width, n_words, used = len(compiled.features), passing.shape[1], 0
    for feature in range(width - 1):
        own = where[program.first_test[feature] : program.first_test[feature + 1]]
        missing, numeric = U(len(own) - 1), not compiled.features[feature, IS_CATEGORICAL]
        for code in range(len(own)):
            own[U(code)] = 0
        for row in range(n_rows):
            own[min(U(codes[U(row * width + feature)]), missing)] = 1
        first, below = used + 1, 0
        for code in range(len(own)):
            used += own[U(code)]
            below = used if own[U(code)] else below * (numeric and U(code) != missing)
            own[U(code)] = below
        for entry in range(first, used + 1):
            for word in range(n_words):
                passing[U(entry), U(word)] = 0
        for row in range(n_rows):
            entry = own[min(U(codes[U(row * width + feature)]), missing)]
            passing[entry, U(row >> 6)] |= U(1) << U(row & 63)
        for entry in range(first + 1, used + 1 - (own[missing] > 0) if numeric else 0):
            for word in range(n_words):
                passing[U(entry), U(word)] |= passing[U(entry - 1), U(word)]


@inlined
def _spell(bits: np.ndarray, first: int, n_rows: int, out: np.ndarray) -> None:
    """One byte of each row's code, eight rows at a time, from the sets of its bits."""
    for group in range((n_rows + 7) >> 3):
        spelled = U(0)
        for bit in range(first, first + 8):
            spelled |= _SPREAD[bits[U(bit), U(group)]] << U(bit - first)
        out[U(group)] = spelled


@inlined
def _max_entries(program: BitProgram, n_rows: int) -> int:
    n_entries = 1
    for feature in range(len(program.first_test) - 1):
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
) -> None:
    for bit in range(N_BITS):
        for word in range(sets.shape[1]):
            sets[U(bit), U(word)] = 0
    stride, in_use = U(sets.shape[1] // WORDS), U(-(-n_rows // VECTOR_ROWS))
    for at in range(
        program.starts[tree, bitvector.OPERATION], program.starts[tree + 1, bitvector.OPERATION]
    ):
        tests, used = program.tests[U(at)], program.sets[U(at)]
        test, other = where[tests[0]] * stride, where[tests[1]] * stride
        low, high = used[bitvector.LOW] * stride, used[bitvector.HIGH] * stride
        out, flip = used[bitvector.BEFORE] * stride, used[bitvector.FLIP] * stride
        for v in range(in_use):
            _operate(sets, passing, test + v, other + v, low + v, high + v, out + v, flip + v)


@allocating_kernel
def run_program(
    program: BitProgram, compiled: CompiledForest, values: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """For each row, the weighted sum of `values` at the nodes where it ends."""
    out = np.zeros((matrix.shape[1], values.shape[1]))
    block_rows = VECTOR_ROWS * _vectors_a_set(program, len(out))
    codes = np.empty(block_rows * len(compiled.features), np.uint32)
    where = np.zeros(program.first_test[-1], np.uint32)
    passing = _row_sets(_max_entries(program, block_rows), block_rows // 64)
    sets = _row_sets(program.n_sets, block_rows // 64)
    for word in range(block_rows // 64):
        passing[0, word], sets[NO_ROWS, word], sets[ALL_ROWS, word] = 0, 0, ~U(0)
    spelled = np.empty((2, block_rows // 8), np.uint64)
    bits, halves = sets.view(np.uint8), spelled.view(np.uint8)
    reached = np.zeros(block_rows + AHEAD, np.uint32)
    for start in range(0, len(out), block_rows):
        block = out[start : start + block_rows]
        encode_rows(compiled, matrix, start, len(block), codes)
        _run_tests(program, compiled, codes, len(block), passing, where)
        for tree in range(len(compiled.roots)):
            _run_tree(program, tree, where, passing, sets, len(block))
            _spell(bits, 0, len(block), spelled[0])
            _spell(bits, 8, len(block), spelled[1])
            ends, weight = (
                program.ends[program.starts[tree, bitvector.END] :],
                compiled.tree_weight[tree],
            )
            for row in range(len(block)):
                reached[U(row)] = ends[U(halves[0, U(row)]) | U(halves[1, U(row)]) << U(8)]
            _add_all(block, values, reached, weight)
    return out
