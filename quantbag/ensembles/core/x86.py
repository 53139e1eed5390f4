"""The vector functions of a partition, for x86 processors with AVX-512 or AVX2.

They only move row numbers, so any other processor gets the same result from a plain loop, and never
runs them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config

from quantbag.ensembles.core.emit import (
    I32,
    Vector,
    address,
    call,
    emit_gather,
    primitive,
    shuffle,
    suffix,
)


def _target_features() -> list[str]:
    """List the features that Numba compiles for. Its settings can turn off some of the host's."""
    features = vars(config)["CPU_FEATURES"]
    if features is None:
        features = codegen.get_host_cpu_features()
    return str(features).split(",")


_FEATURES = _target_features()
HAS_AVX512 = "+avx512f" in _FEATURES
HAS_VECTORS = HAS_AVX512 or "+avx2" in _FEATURES
WIDE = 16 if HAS_AVX512 else 8  # lanes of 32 bits


def _look_up(builder: Any, table: Any, n_words: int, places: Any) -> Any:
    """Pick words from the first ``n_words`` lanes of a long vector, which is held in registers."""
    lanes = places.type
    starts = range(0, n_words, WIDE)
    registers = [shuffle(builder, table, table, list(range(i, i + WIDE))) for i in starts]
    candidates = [
        call(builder, "llvm.x86.avx512.vpermi2var.d.512", lanes, low, places, high)
        for low, high in zip(registers[::2], registers[1::2], strict=True)
    ]
    # Each higher bit of a place chooses between two candidates, until one is left.
    bit = 2 * WIDE
    while len(candidates) > 1:
        is_upper = builder.icmp_unsigned("!=", builder.and_(places, lanes(bit)), lanes(0))
        candidates = [
            builder.select(is_upper, high, low)
            for low, high in zip(candidates[::2], candidates[1::2], strict=True)
        ]
        bit *= 2
    return candidates[0]


@primitive
def bit_is_clear(typing: Any, marks: Any, rows: Any, n_words: Any) -> Any:
    """Test whether each row's bit is clear in ``marks``, with AVX-512.

    ``marks`` is an int32 array, or a long vector of which the first ``n_words`` lanes count. The
    vector is read several times sooner than the array is gathered.
    """
    if not isinstance(n_words, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lanes = values[1].type
        places = builder.lshr(values[1], lanes(5))
        if isinstance(marks, Vector):
            words = _look_up(builder, values[0], n_words.literal_value, places)
        else:
            words = emit_gather(context, builder, marks, values[0], places)
        # Rotating 1 gives 1 << row % 32.
        bits = call(builder, f"llvm.fshl.{suffix(rows)}", lanes, lanes(1), lanes(1), values[1])
        return builder.icmp_unsigned("==", builder.and_(words, bits), lanes(0))

    return Vector(types.boolean, rows.lanes)(marks, rows, n_words), emit


@primitive
def byte_is_clear(typing: Any, marks: Any, rows: Any, at: Any) -> Any:
    """Test ``marks[rows[at : at + WIDE]] == 0``, for marks of 0 or 1.

    It uses plain loads, which beat AVX2's gather.
    """
    mask = Vector(types.boolean, WIDE)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = ir.IntType(8)(0)
        for lane in reversed(range(WIDE)):
            place = builder.add(values[2], values[2].type(lane))
            row = builder.load(address(context, builder, rows, values[1], place, I32))
            mark = builder.load(address(context, builder, marks, values[0], row, bits.type))
            bits = builder.add(builder.add(bits, bits), mark)
        clear = builder.zext(builder.not_(bits), ir.IntType(max(WIDE, 8)))
        return builder.bitcast(clear, context.get_value_type(mask))

    return mask(marks, rows, types.intp), emit


def _permute(builder: Any, vector: Any, mask: Any) -> Any:
    """Put the set lanes first and the rest after them, by AVX2 and a table of the 256 orders."""
    is_set = np.arange(256)[:, None] >> np.arange(8) & 1
    orders = np.argsort(1 - is_set, axis=1, kind="stable").astype(np.uint8)
    table = cgutils.global_constant(builder, "orders", cgutils.make_bytearray(orders.tobytes()))
    order_type = ir.VectorType(ir.IntType(8), 8)
    index = builder.zext(builder.bitcast(mask, ir.IntType(8)), I32)
    place = builder.gep(builder.bitcast(table, order_type.as_pointer()), [index])
    order = builder.zext(builder.load(place, align=1), vector.type)
    return call(builder, "llvm.x86.avx2.permd", vector.type, vector, order)


def _compress(builder: Any, vector: Any, mask: Any) -> Any:
    if not HAS_AVX512:
        return _permute(builder, vector, mask)
    instruction = "llvm.x86.avx512.mask.compress.v16i32"
    return call(builder, instruction, vector.type, vector, vector.type(0), mask)


@primitive
def compress(typing: Any, vector: Any, mask: Any) -> Any:
    """Move ``vector[mask]`` to the first of ``WIDE`` int32 lanes. The others hold valid rows."""
    return vector(vector, mask), lambda context, builder, _, values: _compress(builder, *values)


@primitive
def set_first(typing: Any, vector: Any, mask: Any) -> Any:
    """Join ``vector[mask]`` and ``vector[~mask]``, for ``WIDE`` int32."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rows, is_set = values
        if not HAS_AVX512:
            return _permute(builder, rows, is_set)
        bits = ir.IntType(WIDE)
        front = _compress(builder, rows, is_set)
        rest = _compress(builder, rows, builder.xor(is_set, is_set.type(1)))
        n_set = builder.ctpop(builder.zext(builder.bitcast(is_set, bits), I32))
        after = builder.bitcast(builder.trunc(builder.shl(I32(-1), n_set), bits), is_set.type)
        return call(builder, "llvm.x86.avx512.mask.expand.v16i32", front.type, rest, front, after)

    return vector(vector, mask), emit
