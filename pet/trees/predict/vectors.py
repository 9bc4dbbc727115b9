"""The bit-vector scorer's vector instructions, which Numba does not find by itself. LLVM fits them
to whatever registers the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORDS = 16  # in a vector of rows
_WORD = ir.IntType(64)
_CODE = ir.IntType(16)
_ROWS = ir.VectorType(ir.IntType(1), 64)


def _data(context: Any, builder: Any, signature: Any, given: Any, place: int) -> Any:
    """The address of the array that is argument number `place`."""
    return context.make_array(signature.args[place])(context, builder, given[place]).data


@intrinsic  # type: ignore[untyped-decorator]
def operate(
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
            data = _data(context, builder, signature, given, array)
            return builder.gep(builder.bitcast(data, vector), [given[index]])

        def load(array: int, index: int) -> Any:
            return builder.load(address(array, index), align=8)

        passes = builder.or_(load(1, 2), load(1, 3))
        before = builder.or_(load(0, 4), builder.and_(load(0, 5), passes))
        builder.store(before, address(0, 6), align=8)
        builder.store(builder.xor(load(0, 7), before), address(0, 7), align=8)

    return types.void(sets, passing, *[types.uint64] * 6), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for a cache line early. With many classes, a leaf's values span several."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        data = _data(context, builder, signature, given, 0)
        address = builder.bitcast(builder.gep(data, [given[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(array, types.uint64), generate


def _comparison(predicate: str) -> Any:
    def compare(typing: Any, values: Any, word: Any, other: Any) -> Any:
        """A bit for each of the 64 `values` of a word of rows: its comparison with `other`."""

        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            vector = ir.VectorType(ir.DoubleType(), 64)
            data = builder.bitcast(
                _data(context, builder, signature, given, 0), vector.as_pointer()
            )
            own = builder.load(builder.gep(data, [given[1]]), align=8)
            passes = builder.fcmp_ordered(predicate, own, _everywhere(builder, vector, given[2]))
            return builder.bitcast(passes, _WORD)

        return types.uint64(values, types.uint64, types.float64), generate

    return intrinsic(compare)


def _everywhere(builder: Any, vector: Any, value: Any) -> Any:
    """A vector of 64 copies of the value."""
    first = builder.insert_element(ir.Constant(vector, None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(cgutils.int32_t, 64), None)
    )


at_most = _comparison("<=")
equal_to = _comparison("==")


@intrinsic  # type: ignore[untyped-decorator]
def spell(typing: Any, sets: Any, n_bits: Any, word: Any, codes: Any) -> Any:
    """Write the `codes` of one word's 64 rows. Bit b of each is its bit in `sets[b]`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        vector = ir.VectorType(_CODE, 64)
        array = context.make_array(signature.args[0])(context, builder, given[0])
        n_words = builder.extract_value(array.shape, 1)
        none = ir.Constant(vector, None)
        spelled = cgutils.alloca_once_value(builder, none)
        with cgutils.for_range(builder, given[1]) as loop:
            at = builder.add(builder.mul(loop.index, n_words), given[2])
            rows = builder.bitcast(builder.load(builder.gep(array.data, [at])), _ROWS)
            bit = _everywhere(
                builder, vector, builder.shl(_CODE(1), builder.trunc(loop.index, _CODE))
            )
            builder.store(
                builder.or_(builder.load(spelled), builder.select(rows, bit, none)), spelled
            )
        out = builder.bitcast(_data(context, builder, signature, given, 3), vector.as_pointer())
        builder.store(builder.load(spelled), builder.gep(out, [given[2]]), align=2)

    return types.void(sets, types.int64, types.uint64, codes), generate
