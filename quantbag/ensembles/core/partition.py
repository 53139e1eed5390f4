"""Partitioning a range of rows stably, by their marks or by a feature's value.

Growing a tree repeats one test on every column, so it first reduces the test to a mark on each
row, which stays in the cache. A mark is a bit with AVX-512, whose registers can hold them all, and
a byte on other processors, which read that sooner.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quantbag.ensembles.core import simd, x86
from quantbag.ensembles.core.simd import PADDING, below, gather, item, load
from quantbag.ensembles.core.x86 import HAS_AVX512, HAS_VECTORS, WIDE
from quantbag.jit import Array, inline

_HELD_WORDS = 256  # of marks in registers: all that a table of 8,192 rows has
_HALF_HELD = 128


def new_marks(n_rows: int) -> Array:
    """Allocate clear marks for this many rows."""
    if not HAS_AVX512:
        return np.zeros(n_rows + PADDING, np.uint8)[:n_rows]
    n_words = n_rows // 32 + 1
    return np.zeros(n_words + _HELD_WORDS, np.int32)[:n_words]


@inline
def mark_undrawn(marks: Array, counts: Array) -> None:
    """Mark the rows whose count is zero, and clear the others."""
    for i in range(len(marks)):
        if HAS_AVX512:
            marks[i] = ~simd.nonzero_bits(counts, 32 * i)
        else:
            marks[i] = counts[i] == 0


@inline
def toggle(marks: Array, rows: Array, start: int, end: int) -> None:
    """Flip the mark of each of ``rows[start:end]``."""
    for i in range(start, end):
        row = np.uint32(rows[np.uint64(i)])
        if HAS_AVX512:
            marks[row >> np.uint32(5)] ^= 1 << (row & 31)
        else:
            marks[row] ^= 1


@inline
def mark_test(marks: Array) -> Any:
    """Make the test that ``partition_by_mark`` takes: unmarked rows go first."""
    if HAS_AVX512:
        return marks, load(marks, 0, _HELD_WORDS)
    return marks


def _bits_clear(test: Any, rows: Array, at: int) -> Any:
    marks, held = test
    lanes = load(rows, at, WIDE)
    if len(marks) <= _HALF_HELD:
        return x86.bit_is_clear(held, lanes, _HALF_HELD)
    if len(marks) <= _HELD_WORDS:
        return x86.bit_is_clear(held, lanes, _HELD_WORDS)
    return x86.bit_is_clear(marks, lanes, 0)


def _bytes_clear(marks: Array, rows: Array, at: int) -> Any:
    return x86.byte_is_clear(marks, rows, at)


def _byte_clear(marks: Array, row: Any) -> Any:
    return marks[row] ^ np.uint8(1)


def _lanes_go_left(test: Any, rows: Array, at: int) -> Any:
    x, threshold, missing_left = test
    values = gather(x, load(rows, at, WIDE))
    return simd.invert(values > threshold) if missing_left else values <= threshold


def _row_goes_left(test: Any, row: Any) -> Any:
    x, threshold, missing_left = test
    return not x[row] > threshold if missing_left else x[row] <= threshold


def _row_partitioner(row_test: Callable[..., Any]) -> Callable[..., int]:
    """Make a partition that tests one row at a time, with no branch on the outcome."""
    goes_first = inline(row_test)

    @inline
    def partition(
        source: Array, rows: Array, start: int, end: int, test: Any, scratch: Array, both: bool
    ) -> int:
        middle = np.uint64(start)
        if not both:
            for i in range(start, end):
                row = np.uint32(item(source, i))
                passes = np.uint64(goes_first(test, row))
                rows[middle] = row
                middle += passes
            return np.int64(middle)  # type: ignore[return-value]
        for i in range(start, end):
            row = np.uint32(item(source, i))
            passes = np.uint64(goes_first(test, row))
            rows[middle] = row
            scratch[np.uint64(i) - middle] = row
            middle += passes
        _copy_back(scratch, rows, np.int64(middle), end, load(rows, end, WIDE))
        return np.int64(middle)  # type: ignore[return-value]

    return partition


def _vector_partitioner(lanes_test: Callable[..., Any]) -> Callable[..., int]:
    """Make a partition that tests ``WIDE`` rows at a time."""
    go_first = inline(lanes_test)

    @inline
    def partition(
        source: Array, rows: Array, start: int, end: int, test: Any, scratch: Array, both: bool
    ) -> int:
        if end - start <= WIDE:
            passed = below(end - start, WIDE) & go_first(test, source, start)
            simd.store(rows, start, x86.set_first(load(source, start, WIDE), passed))
            return start + simd.count(passed)  # type: ignore[no-any-return]
        beyond = load(source, end, WIDE)
        middle = start
        while end - start > WIDE:
            passed = go_first(test, source, start)
            middle = _deal(source, rows, start, middle, passed, scratch, both)
            start += WIDE
        passed = below(end - start, WIDE) & go_first(test, source, start)
        middle = _deal(source, rows, start, middle, passed, scratch, both)
        _copy_back(scratch, rows, middle if both else end, end, beyond)
        return middle

    return partition


@inline
def _deal(
    source: Array, rows: Array, at: int, middle: int, passed: Any, scratch: Array, both: bool
) -> int:
    """Add a vector's passing rows to ``rows`` and the rest to ``scratch``; give the new middle."""
    lanes = load(source, at, WIDE)
    simd.store(rows, middle, x86.compress(lanes, passed))
    if both:
        simd.store(scratch, at - middle, x86.compress(lanes, simd.invert(passed)))
    return middle + simd.count(passed)  # type: ignore[no-any-return]


@inline
def _copy_back(scratch: Array, rows: Array, middle: Any, end: int, beyond: Any) -> None:
    """Fill ``rows[middle:end]`` from ``scratch``, then restore the rows ``beyond`` the range.

    Whole vectors are stored, so those may have been overwritten.
    """
    i = 0
    while middle + i < end:
        simd.store(rows, middle + i, load(scratch, i, WIDE))
        i += WIDE
    simd.store(rows, end, beyond)


# Both take (source, rows, start, end, test, scratch, both). They put ``source[start:end]`` into
# ``rows``, which may be the same array: the rows that pass the test and then, if ``both`` are
# wanted, the rest, each in their old order. They return where the rest begin.
if HAS_VECTORS:
    partition_by_mark = _vector_partitioner(_bits_clear if HAS_AVX512 else _bytes_clear)
    partition_by_value = _vector_partitioner(_lanes_go_left)
else:
    partition_by_mark = _row_partitioner(_byte_clear)
    partition_by_value = _row_partitioner(_row_goes_left)
