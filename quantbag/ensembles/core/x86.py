"""The vector functions that a partition needs and that LLVM's portable vectors lack: AVX-512's and AVX2's own.

They only move row numbers, so a processor that has neither gets the same result from a plain loop.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config

from quantbag.ensembles.core.emit import I32, Vector, call, emit_gather, primitive, shuffle, suffix

_FEATURES = vars(config)["CPU_FEATURES"]  # set where Numba is told to compile for another processor
_FEATURES = (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES).split(",")
HAS_AVX512 = "+avx512f" in _FEATURES
HAS_COMPRESS = HAS_AVX512 or "+avx2" in _FEATURES  # elsewhere a plain loop is quicker than any stand-in

WIDE = 16 if HAS_AVX512 else 8  # lanes of 32 bits, which are moved and never added


def _look_up(builder: Any, table: Any, n_words: int, places: Any) -> Any:
    """Words from the first ``n_words`` lanes of a long vector, which AVX-512 holds in its registers."""
    same = places.type
    parts = [shuffle(builder, table, table, list(range(i, i + WIDE))) for i in range(0, n_words, WIDE)]
    parts = [
        call(builder, "llvm.x86.avx512.vpermi2var.d.512", same, low, places, high)
        for low, high in zip(parts[::2], parts[1::2], strict=True)
    ]
    bit = 2 * WIDE
    while len(parts) > 1:
        upper = builder.icmp_unsigned("!=", builder.and_(places, same(bit)), same(0))
        parts = [builder.select(upper, high, low) for low, high in zip(parts[::2], parts[1::2], strict=True)]
        bit *= 2
    return parts[0]


@primitive
def unmarked(typing: Any, marks: Any, rows: Any, n_words: Any) -> Any:
    """Whether each row's bit is clear in ``marks``: an int32 array, or the first ``n_words`` lanes of a long vector.
    Only AVX-512 can take the vector, which it reads several times sooner than it gathers."""
    if not isinstance(n_words, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        same = values[1].type
        places = builder.lshr(values[1], same(5))
        if not isinstance(marks, Vector):
            words = emit_gather(context, builder, marks, values[0], places)
        else:
            words = _look_up(builder, values[0], n_words.literal_value, places) if HAS_AVX512 else same(0)
        bits = call(builder, f"llvm.fshl.{suffix(rows)}", same, same(1), same(1), values[1])  # 1 << row % 32
        return builder.icmp_unsigned("==", builder.and_(words, bits), same(0))

    return Vector(types.boolean, rows.lanes)(marks, rows, n_words), emit


# For each mask of eight lanes, those that are set and then the rest.
_SET_FIRST = bytearray(i for mask in range(256) for wanted in (1, 0) for i in range(8) if mask >> i & 1 == wanted)


def _compress(context: Any, builder: Any, vector: Any, mask: Any) -> Any:
    same, byte = vector.type, ir.IntType(8)
    if HAS_AVX512:
        return call(builder, "llvm.x86.avx512.mask.compress.v16i32", same, vector, same(0), mask)
    if not HAS_COMPRESS:
        return vector  # in code that never runs
    table = context.insert_unique_const(builder.module, "set_first", cgutils.make_bytearray(_SET_FIRST))
    rows = builder.bitcast(table, ir.VectorType(byte, WIDE).as_pointer())
    picks = builder.load(builder.gep(rows, [builder.zext(builder.bitcast(mask, byte), I32)]), align=1)
    return call(builder, "llvm.x86.avx2.permd", same, vector, builder.zext(picks, same))


@primitive
def compress(typing: Any, vector: Any, mask: Any) -> Any:
    """``vector[mask]`` in the first lanes, for ``WIDE`` int32. Each other lane is zero or one of the rest."""
    return vector(vector, mask), lambda context, builder, _, values: _compress(context, builder, *values)


@primitive
def set_first(typing: Any, vector: Any, mask: Any) -> Any:
    """``vector[mask]`` and then ``vector[~mask]``, for ``WIDE`` int32."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        front, bits = _compress(context, builder, *values), ir.IntType(WIDE)
        if not HAS_AVX512:
            return front
        n_set = builder.ctpop(builder.zext(builder.bitcast(values[1], bits), I32))
        after = builder.bitcast(builder.trunc(builder.shl(I32(-1), n_set), bits), values[1].type)
        rest = _compress(context, builder, values[0], builder.xor(values[1], values[1].type(1)))
        return call(builder, "llvm.x86.avx512.mask.expand.v16i32", front.type, rest, front, after)

    return vector(vector, mask), emit
