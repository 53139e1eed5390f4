"""Numba's type for a short vector, its operators, and helpers that write LLVM instructions."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of ``lanes`` values of one ``dtype``."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lanes = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, lanes)  # type: ignore[no-untyped-call]


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    """Pick lanes from two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """Repeat a scalar across the lanes of ``vector``. A vector is returned as it is."""
    if isinstance(kind, Vector):
        return value
    blank = context.get_constant_null(vector)
    one = builder.insert_element(blank, context.cast(builder, value, kind, vector.dtype), I32(0))
    return shuffle(builder, one, blank, [0] * vector.lanes)


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic by name."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any, pointee: Any) -> Any:
    """Point at ``array.flat[at]``, as if a value of type ``pointee`` began there."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), pointee.as_pointer())


def _define(operation: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Give vectors an operator. Either operand may be a scalar."""

    def result(left: Any, right: Any) -> Vector | None:
        vector = left if isinstance(left, Vector) else right
        if not isinstance(vector, Vector):
            return None
        return Vector(types.boolean, vector.lanes) if compares else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        left = spread(context, builder, values[0], signature.args[0], vector)
        right = spread(context, builder, values[1], signature.args[1], vector)
        return emit(builder, left, right)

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
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)


def primitive(definition: Callable[..., Any]) -> Any:
    """A function for compiled code.

    Its definition maps the arguments' types to a signature and an emitter.
    """
    return intrinsic(prefer_literal=True)(definition)


def suffix(vector: Vector) -> str:
    """Spell a vector's type as LLVM's intrinsics do, such as ``v16i32``."""
    return f"v{vector.lanes}{vector.dtype.name[0]}{vector.dtype.bitwidth}"


def emit_gather(context: Any, builder: Any, kind: Any, array: Any, places: Any) -> Any:
    """Load ``array[places]`` for a vector of places."""
    vector = Vector(kind.dtype, places.type.count)
    data = context.make_array(kind)(context, builder, array).data
    addresses = builder.gep(data, [places], source_etype=context.get_data_type(kind.dtype))
    # llvmlite does not know that a vector of indices gives a vector of addresses.
    addresses.type = ir.VectorType(data.type, vector.lanes)
    blank = context.get_constant_null(vector)
    everywhere = ir.VectorType(ir.IntType(1), vector.lanes)(1)
    name = f"llvm.masked.gather.{suffix(vector)}.v{vector.lanes}p0"
    return call(builder, name, blank.type, addresses, I32(4), everywhere, blank)
