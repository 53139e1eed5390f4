"""Short vectors for compiled code, with NumPy's operators: a scalar operand is repeated across the lanes.

They are LLVM's portable vectors, which it maps to whatever the processor has. The number of lanes and the order of the
additions are fixed here, so the processor does not change a result. A load or a store touches every lane, so the arrays
that they work on end in ``PADDING`` spare entries.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8  # of 64 bits
WIDE = 16  # lanes of 32 bits
PADDING = 32

# Only AVX-512 has an instruction for ``compress``; elsewhere a plain loop is quicker than LLVM's stand-in.
_FEATURES = vars(config)["CPU_FEATURES"]  # set where Numba is told to compile for another processor
HAS_COMPRESS = "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)

leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lanes = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, lanes)  # type: ignore[no-untyped-call]


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """``value`` as a vector, if it is a scalar."""
    if isinstance(kind, Vector):
        return value
    blank = context.get_constant_null(vector)
    one = builder.insert_element(blank, context.cast(builder, value, kind, vector.dtype), _I32(0))
    return _shuffle(builder, one, blank, [0] * vector.lanes)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), pointee.as_pointer())


def _define(operation: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        vector = left if isinstance(left, Vector) else right
        if not isinstance(vector, Vector):
            return None
        return Vector(types.boolean, vector.lanes) if compares else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        return emit(builder, *(_spread(context, builder, values[i], signature.args[i], vector) for i in (0, 1)))

    type_callable(operation)(lambda context: result)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *kinds)(lower)


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, left, right: compare(builder, symbol, left, right)


# Arithmetic and comparisons are for floats, and & for the masks that comparisons give.
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv", "and_": "and_"}
for _name, _emit in _ARITHMETIC.items():
    _define(getattr(operator, _name), getattr(ir.IRBuilder, _emit))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)


def _primitive(definition: Callable[..., Any]) -> Any:
    """A function for compiled code. Its definition maps the arguments' types to a signature and an emitter."""
    return intrinsic(prefer_literal=True)(definition)


@_primitive
def repeat(typing: Any, value: Any) -> Any:
    """``value`` in each of ``LANES`` float64 lanes."""
    vector = Vector(types.float64, LANES)
    return vector(value), lambda context, builder, _, values: _spread(context, builder, values[0], value, vector)


@_primitive
def load(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """``array[at : at + lanes]``."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, array, values[0], values[1], context.get_value_type(vector)), align=1
        )

    return vector(array, types.intp, lanes), emit


@_primitive
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """``array[at : at + lanes] = vector``."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], values[2].type), align=1)

    return types.none(array, types.intp, vector), emit


@_primitive
def store_where(typing: Any, array: Any, at: Any, vector: Any, mask: Any) -> Any:
    """``store``, but only the lanes in ``mask``."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        _call(builder, f"llvm.masked.store.{_suffix(vector)}.p0", ir.VoidType(), values[2], address, _I32(4), values[3])

    return types.none(array, types.intp, vector, mask), emit


@_primitive
def item(typing: Any, array: Any, at: Any) -> Any:
    """``array.flat[at]``, for a C-ordered array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], context.get_data_type(array.dtype)))

    return array.dtype(array, types.intp), emit


@_primitive
def set_item(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """``array.flat[at] = value``, for a C-ordered array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], values[2].type))

    return types.none(array, types.intp, array.dtype), emit


@_primitive
def add_to(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """``array.flat[at : at + lanes] += vector``, for integers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(builder.add(builder.load(address, align=1), values[2]), address, align=1)

    return types.none(array, types.intp, vector), emit


@_primitive
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for ``array.flat[at]`` to be brought into the cache. Any ``at`` is harmless."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.none(array, types.intp), emit


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}{vector.dtype.name[0]}{vector.dtype.bitwidth}"


def _gather(context: Any, builder: Any, kind: Any, array: Any, places: Any) -> Any:
    vector = Vector(kind.dtype, places.type.count)
    data = context.make_array(kind)(context, builder, array).data
    addresses = builder.gep(data, [places], source_etype=context.get_data_type(kind.dtype))
    addresses.type = ir.VectorType(data.type, vector.lanes)  # llvmlite does not know that vector indices give a vector
    blank, everywhere = context.get_constant_null(vector), ir.VectorType(ir.IntType(1), vector.lanes)(1)
    name = f"llvm.masked.gather.{_suffix(vector)}.v{vector.lanes}p0"
    return _call(builder, name, blank.type, addresses, _I32(4), everywhere, blank)


@_primitive
def gather(typing: Any, array: Any, rows: Any) -> Any:
    """``array[rows]``."""
    signature = Vector(array.dtype, rows.lanes)(array, rows)
    return signature, lambda context, builder, _, values: _gather(context, builder, array, *values)


@_primitive
def marked(typing: Any, marks: Any, rows: Any) -> Any:
    """Whether each row's bit is set in ``marks``, an int32 array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        same = values[1].type
        words = _gather(context, builder, marks, values[0], builder.lshr(values[1], same(5)))
        bits = builder.shl(same(1), builder.and_(values[1], same(31)))
        return builder.icmp_unsigned("!=", builder.and_(words, bits), same(0))

    return Vector(types.boolean, rows.lanes)(marks, rows), emit


@_primitive
def nonzero_bits(typing: Any, array: Any, at: Any) -> Any:
    """``array[at : at + 32] != 0`` as the bits of an int32."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        same = context.get_value_type(Vector(array.dtype, 32))
        entries = builder.load(_address(context, builder, array, values[0], values[1], same), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", entries, same(0)), _I32)

    return types.int32(array, types.intp), emit


@_primitive
def below(typing: Any, count: Any, lanes: Any) -> Any:
    """The mask of the first ``count`` lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    n = lanes.literal_value

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        limit = _spread(context, builder, values[0], types.int32, Vector(types.int32, n))
        return builder.icmp_signed("<", ir.Constant(limit.type, list(range(n))), limit)

    return Vector(types.boolean, n)(types.int32, lanes), emit


@_primitive
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """``np.where``, giving float64 lanes."""
    vector = Vector(types.float64, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0], *(_spread(context, builder, values[i], signature.args[i], vector) for i in (1, 2))
        )

    return vector(mask, chosen, other), emit


@_primitive
def flip(typing: Any, mask: Any, wanted: Any) -> Any:
    """``~mask if wanted else mask``."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.xor(values[0], _spread(context, builder, values[1], types.boolean, mask))

    return mask(mask, types.boolean), emit


@_primitive
def count(typing: Any, mask: Any) -> Any:
    """How many lanes are set."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.ctpop(builder.zext(bits, context.get_value_type(types.intp)))

    return types.intp(mask), emit


@_primitive
def first_set(typing: Any, mask: Any) -> Any:
    """The number of the first lane that is set."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.cttz(builder.zext(bits, context.get_value_type(types.intp)), cgutils.false_bit)

    return types.intp(mask), emit


@_primitive
def compress(typing: Any, vector: Any, mask: Any) -> Any:
    """``vector[mask]`` in the first lanes, and zeros after."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        blank = context.get_constant_null(vector)
        return _call(
            builder, f"llvm.x86.avx512.mask.compress.{_suffix(vector)}", blank.type, values[0], blank, values[1]
        )

    return vector(vector, mask), emit


@_primitive
def gather_pairs(typing: Any, pairs: Any, rows: Any, at: Any) -> Any:
    """The pairs of the four rows ``rows[at : at + 8 : 2]``, by plain loads, which beat the processor's gather."""
    vector, pair = Vector(types.float64, LANES), ir.VectorType(ir.DoubleType(), 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first, parts = _address(context, builder, pairs, values[0], _I32(0), pair), []
        for step in (0, 2, 4, 6):
            place = builder.add(values[2], values[2].type(step))
            row = builder.load(_address(context, builder, rows, values[1], place, _I32))
            parts.append(builder.load(builder.gep(first, [row]), align=8))
        halves = (
            _shuffle(builder, parts[0], parts[1], [0, 1, 2, 3]),
            _shuffle(builder, parts[2], parts[3], [0, 1, 2, 3]),
        )
        return _shuffle(builder, halves[0], halves[1], list(range(LANES)))

    return vector(pairs, rows, types.intp), emit


def _rearrangement(*picks: int) -> Any:
    """A function of two vectors that picks lanes from the two laid end to end."""

    def rearrange(typing: Any, first: Any, second: Any) -> Any:
        return first(first, second), lambda context, builder, _, values: _shuffle(
            builder, values[0], values[1], list(picks)
        )

    return _primitive(rearrange)


# Each takes two vectors of four pairs.
firsts = _rearrangement(0, 8, 2, 10, 4, 12, 6, 14)  # of each pair, taking from the two in turn
seconds = _rearrangement(1, 9, 3, 11, 5, 13, 7, 15)
shift_one_pair = _rearrangement(*range(6, 14))  # the second, moved up to let in the end of the first
shift_two_pairs = _rearrangement(*range(4, 12))
last_pair = _rearrangement(*(6, 7) * 4)  # of the first, four times


@_primitive
def last(typing: Any, vector: Any) -> Any:
    """The last lane."""
    return vector.dtype(vector), lambda context, builder, _, values: builder.extract_element(values[0], _I32(LANES - 1))


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            folded = values[0]
            for distance in (4, 2, 1):
                folded = combine(
                    builder, folded, _shuffle(builder, folded, folded, [i ^ distance for i in range(LANES)])
                )
            return builder.extract_element(folded, _I32(0))

        return vector.dtype(vector), emit

    return _primitive(reduce)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_primitive
def folded_product(typing: Any, left: Any, right: Any) -> Any:
    """The high half of a 128-bit product, xor its low half."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), values[0].type)

    return types.int64(types.int64, types.int64), emit
