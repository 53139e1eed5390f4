"""Short vectors for compiled code, with NumPy's operators and its broadcasting of scalars.

They are LLVM's portable vectors, which it maps to whatever the processor has. The number of lanes
and the order of the additions are fixed here, so the processor does not change a result. A load or
a store touches every lane, so the arrays that they work on end in ``PADDING`` spare entries.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe import numbers

from quantbag.ensembles.core.emit import (
    I32,
    Vector,
    address,
    call,
    emit_gather,
    primitive,
    shuffle,
    spread,
)

LANES = 8  # of 64 bits
PADDING = 32

leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros


@primitive
def repeat(typing: Any, value: Any) -> Any:
    """``value`` in each of ``LANES`` float64 lanes."""
    vector = Vector(types.float64, LANES)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return spread(context, builder, values[0], value, vector)

    return vector(value), emit


@primitive
def load(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """``array[at : at + lanes]``."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointee = context.get_value_type(vector)
        place = address(context, builder, array, values[0], values[1], pointee)
        return builder.load(place, align=1)

    return vector(array, types.intp, lanes), emit


@primitive
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """``array[at : at + lanes] = vector``."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(values[2], place, align=1)

    return types.none(array, types.intp, vector), emit


@primitive
def item(typing: Any, array: Any, at: Any) -> Any:
    """``array.flat[at]``, for a C-ordered array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointee = context.get_data_type(array.dtype)
        return builder.load(address(context, builder, array, values[0], values[1], pointee))

    return array.dtype(array, types.intp), emit


@primitive
def set_item(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """``array.flat[at] = value``, for a C-ordered array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(values[2], place)

    return types.none(array, types.intp, array.dtype), emit


@primitive
def add_to(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """``array.flat[at : at + lanes] += vector``, for integers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(builder.add(builder.load(place, align=1), values[2]), place, align=1)

    return types.none(array, types.intp, vector), emit


@primitive
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for ``array.flat[at]`` to be brought into the cache. Any ``at`` is harmless."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = address(context, builder, array, values[0], values[1], ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))

    return types.none(array, types.intp), emit


@primitive
def gather(typing: Any, array: Any, rows: Any) -> Any:
    """``array[rows]``."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return emit_gather(context, builder, array, *values)

    return Vector(array.dtype, rows.lanes)(array, rows), emit


@primitive
def nonzero_bits(typing: Any, array: Any, at: Any) -> Any:
    """``array[at : at + 32] != 0`` as the bits of an int32."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        same = context.get_value_type(Vector(array.dtype, 32))
        entries = builder.load(
            address(context, builder, array, values[0], values[1], same), align=1
        )
        return builder.bitcast(builder.icmp_unsigned("!=", entries, same(0)), I32)

    return types.int32(array, types.intp), emit


@primitive
def below(typing: Any, count: Any, lanes: Any) -> Any:
    """The mask of the first ``count`` lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    n = lanes.literal_value

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        limit = spread(context, builder, values[0], types.int32, Vector(types.int32, n))
        return builder.icmp_signed("<", ir.Constant(limit.type, list(range(n))), limit)

    return Vector(types.boolean, n)(types.int32, lanes), emit


@primitive
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """``np.where``, giving float64 lanes."""
    vector = Vector(types.float64, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if_set = spread(context, builder, values[1], signature.args[1], vector)
        if_clear = spread(context, builder, values[2], signature.args[2], vector)
        return builder.select(values[0], if_set, if_clear)

    return vector(mask, chosen, other), emit


@primitive
def invert(typing: Any, mask: Any) -> Any:
    """``~mask``."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.xor(values[0], values[0].type(1))

    return mask(mask), emit


@primitive
def count(typing: Any, mask: Any) -> Any:
    """How many lanes are set."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.ctpop(builder.zext(bits, context.get_value_type(types.intp)))

    return types.intp(mask), emit


@primitive
def first_set(typing: Any, mask: Any) -> Any:
    """The number of the first lane that is set."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.cttz(
            builder.zext(bits, context.get_value_type(types.intp)), cgutils.false_bit
        )

    return types.intp(mask), emit


@primitive
def gather_pairs(typing: Any, pairs: Any, rows: Any, at: Any) -> Any:
    """Load the pairs of the four rows ``rows[at : at + 8 : 2]``.

    It uses plain loads, which beat the processor's gather.
    """
    vector = Vector(types.float64, LANES)
    pair = ir.VectorType(ir.DoubleType(), 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = address(context, builder, pairs, values[0], I32(0), pair)
        parts = []
        for step in (0, 2, 4, 6):
            place = builder.add(values[2], values[2].type(step))
            row = builder.load(address(context, builder, rows, values[1], place, I32))
            parts.append(builder.load(builder.gep(first, [row]), align=8))
        halves = (
            shuffle(builder, parts[0], parts[1], [0, 1, 2, 3]),
            shuffle(builder, parts[2], parts[3], [0, 1, 2, 3]),
        )
        return shuffle(builder, halves[0], halves[1], list(range(LANES)))

    return vector(pairs, rows, types.intp), emit


def _rearrangement(*picks: int) -> Any:
    """A function of two vectors that picks lanes from the two laid end to end."""

    def rearrange(typing: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return shuffle(builder, values[0], values[1], list(picks))

        return first(first, second), emit

    return primitive(rearrange)


# Each takes two vectors of four pairs.
firsts = _rearrangement(0, 8, 2, 10, 4, 12, 6, 14)  # of each pair, taking from the two in turn
seconds = _rearrangement(1, 9, 3, 11, 5, 13, 7, 15)
shift_one_pair = _rearrangement(*range(6, 14))  # the first's last pair, then three of the second
shift_two_pairs = _rearrangement(*range(4, 12))
last_pair = _rearrangement(*(6, 7) * 4)  # of the first, four times


@primitive
def last(typing: Any, vector: Any) -> Any:
    """The last lane."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.extract_element(values[0], I32(LANES - 1))

    return vector.dtype(vector), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    """Make a function that combines a vector's lanes into one, always in the same order."""

    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            folded = values[0]
            for distance in (4, 2, 1):
                partners = [lane ^ distance for lane in range(LANES)]
                folded = combine(builder, folded, shuffle(builder, folded, folded, partners))
            return builder.extract_element(folded, I32(0))

        return vector.dtype(vector), emit

    return primitive(reduce)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@primitive
def folded_product(typing: Any, left: Any, right: Any) -> Any:
    """The high half of a 128-bit product, xor its low half."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), values[0].type)

    return types.int64(types.int64, types.int64), emit
