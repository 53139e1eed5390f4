"""The vector functions that a partition needs, which only AVX-512 has.

They only move row numbers, so any other processor gets the same result from a plain loop, and never
runs them. With AVX2, gathering each row's side takes longer than that loop.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import config

from quantbag.ensembles.core.emit import I32, Vector, call, emit_gather, primitive, shuffle, suffix

_FEATURES = vars(config)["CPU_FEATURES"]  # set where Numba is told to compile for another processor
_FEATURES = (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES).split(
    ","
)
HAS_AVX512 = "+avx512f" in _FEATURES

WIDE = 16  # lanes of 32 bits


def _look_up(builder: Any, table: Any, n_words: int, places: Any) -> Any:
    """Words from the first ``n_words`` lanes of a long vector, which AVX-512 holds in its
    registers.
    """
    same = places.type
    parts = [
        shuffle(builder, table, table, list(range(i, i + WIDE))) for i in range(0, n_words, WIDE)
    ]
    parts = [
        call(builder, "llvm.x86.avx512.vpermi2var.d.512", same, low, places, high)
        for low, high in zip(parts[::2], parts[1::2], strict=True)
    ]
    bit = 2 * WIDE
    while len(parts) > 1:
        upper = builder.icmp_unsigned("!=", builder.and_(places, same(bit)), same(0))
        parts = [
            builder.select(upper, high, low)
            for low, high in zip(parts[::2], parts[1::2], strict=True)
        ]
        bit *= 2
    return parts[0]


@primitive
def unmarked(typing: Any, marks: Any, rows: Any, n_words: Any) -> Any:
    """Whether each row's bit is clear in ``marks``: an int32 array, or the first ``n_words`` lanes
    of a long vector. Only AVX-512 can take the vector, which it reads several times sooner than it
    gathers.
    """
    if not isinstance(n_words, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        same = values[1].type
        places = builder.lshr(values[1], same(5))
        if not isinstance(marks, Vector):
            words = emit_gather(context, builder, marks, values[0], places)
        else:
            words = (
                _look_up(builder, values[0], n_words.literal_value, places)
                if HAS_AVX512
                else same(0)
            )
        bits = call(
            builder, f"llvm.fshl.{suffix(rows)}", same, same(1), same(1), values[1]
        )  # 1 << row % 32
        return builder.icmp_unsigned("==", builder.and_(words, bits), same(0))

    return Vector(types.boolean, rows.lanes)(marks, rows, n_words), emit


def _compress(builder: Any, vector: Any, mask: Any) -> Any:
    if not HAS_AVX512:
        return vector
    return call(
        builder, "llvm.x86.avx512.mask.compress.v16i32", vector.type, vector, vector.type(0), mask
    )


@primitive
def compress(typing: Any, vector: Any, mask: Any) -> Any:
    """``vector[mask]`` in the first lanes, for ``WIDE`` int32. The others are zero."""
    return vector(vector, mask), lambda context, builder, _, values: _compress(builder, *values)


@primitive
def set_first(typing: Any, vector: Any, mask: Any) -> Any:
    """``vector[mask]`` and then ``vector[~mask]``, for ``WIDE`` int32."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        front = _compress(builder, *values)
        bits = ir.IntType(WIDE)
        if not HAS_AVX512:
            return front
        n_set = builder.ctpop(builder.zext(builder.bitcast(values[1], bits), I32))
        after = builder.bitcast(builder.trunc(builder.shl(I32(-1), n_set), bits), values[1].type)
        rest = _compress(builder, values[0], builder.xor(values[1], values[1].type(1)))
        return call(builder, "llvm.x86.avx512.mask.expand.v16i32", front.type, rest, front, after)

    return vector(vector, mask), emit
