"""Sending rows down trees, and the weighted median of their answers."""

from typing import Any

import numpy as np

from quantbag.ensembles.core import binned
from quantbag.ensembles.core.grow import LEAF, push
from quantbag.ensembles.core.partition import partition_by_value
from quantbag.ensembles.core.simd import leading_zeros, trailing_zeros
from quantbag.jit import TRUE, ZERO, Array, by_type, folder_kernel, inline, routine

DAMAGED = "The model's trees are damaged. Fit it again."


@inline
def _divide(x: Array, node: Any, rows: Array, start: int, end: int, scratch: Array) -> int:
    if not 0 <= node.feature < len(x):
        raise ValueError(DAMAGED)
    test = x[node.feature], node.threshold, node.missing_left
    return partition_by_value(rows, rows, start, end, test, scratch, TRUE)


divide = by_type(binned.BinnedTable, binned.divide, _divide)


@routine
def route(
    nodes: Array, x: Any, first: int, stop: int, rows: Array, scratch: Array, pending: Array
) -> int:
    """Sort the rows ``first:stop`` into leaves by partitions, which beat walking each one down.

    ``x`` is float32 columns or a ``BinnedTable``. Return the number of leaves reached; ``reached``
    gives each. ``pending`` needs an entry for each row or for each leaf, and one more.
    """
    for i in range(stop - first):
        rows[i] = first + i
    index = ZERO
    start = ZERO
    end = stop - first
    n_pending = ZERO
    n_leaves = ZERO
    while True:
        node = nodes[index]
        if node.feature != LEAF:
            if not index < node.left < len(nodes) - 1:
                raise ValueError(DAMAGED)
            middle = divide(x, node, rows, start, end, scratch)
            if middle == start:
                index = node.left + 1
                continue
            if middle < end:
                push(pending, n_pending, node.left + 1, middle, end, end, end)
                n_pending += 1
            index = node.left
            end = middle
            continue
        n_leaves += 1
        push(pending, len(pending) - n_leaves, index, start, end, end, end)
        if n_pending == 0:
            return n_leaves  # type: ignore[no-any-return]
        n_pending -= 1
        index = pending[n_pending].node
        start = pending[n_pending].start
        end = pending[n_pending].end


@inline
def reached(pending: Array, rows: Array, i: int) -> tuple[int, Array]:
    """The i-th leaf that ``route`` reached, and its rows."""
    entry = pending[len(pending) - 1 - i]
    return entry.node, rows[entry.start : entry.end]


@folder_kernel
def add_members(
    offsets: Array,
    nodes: Array,
    values: Array,
    scales: Array,
    x: Array,
    rows: Array,
    pending: Array,
    out: Array,
    skip: int,
) -> None:
    """Add each member's values times its scale to ``out`` (member x row x output).

    Where ``out`` has one member, all are added to that.

    ``x`` holds the rows from ``skip`` on. They go in blocks that fit ``pending``; ``rows`` is two
    padded blocks of 0.
    """
    block = len(pending) - 1
    n_outputs = values.shape[1]
    for first in range(0, x.shape[1], block):
        for member in range(len(scales)):
            root = offsets[member]
            end = offsets[member + 1]
            sums = out[min(member, len(out) - 1), skip:]
            if not 0 <= root < end <= len(nodes):
                raise ValueError(DAMAGED)
            stop = min(first + block, x.shape[1])
            n_leaves = route(nodes[root:end], x, first, stop, rows[0], rows[1], pending)
            for i in range(n_leaves):
                leaf, inside = reached(pending, rows[0], i)
                scale = scales[member]
                outputs = values[root + leaf]
                if n_outputs == 1:
                    value = scale * outputs[0]
                    for j in range(len(inside)):
                        sums[np.uint32(inside[j]), 0] += value
                else:
                    for j in range(len(inside)):
                        for k in range(n_outputs):
                            sums[np.uint32(inside[j]), k] += scale * outputs[k]


@inline
def _next_rank(present: Array, rank: int) -> int:
    """Find the lowest set bit of ``present`` above ``rank``."""
    word = rank >> 6
    bits = present[rank >> 6] & (-2 << (rank & 63))
    while bits == 0:
        word += 1
        if word == len(present):
            raise ValueError(DAMAGED)
        bits = present[word]
    return 64 * word + trailing_zeros(bits)  # type: ignore[no-any-return]


@inline
def _previous_rank(present: Array, rank: int) -> int:
    """Find the highest set bit of ``present`` below ``rank``."""
    word = rank >> 6
    bits = present[rank >> 6] & ~(-1 << (rank & 63))
    while bits == 0:
        word -= 1
        if word < 0:
            raise ValueError(DAMAGED)
        bits = present[word]
    return 64 * word + 63 - leading_zeros(bits)  # type: ignore[no-any-return]


@folder_kernel
def staged_medians(
    ranks: Array, says: Array, members: Array, sizes: Array, present: Array, out: Array
) -> None:
    """``out[i, row]`` is the weighted median of ``ranks[:sizes[i], row]``, for rising ``sizes``.

    A row's ranks are distinct, so a bit for each in ``present`` keeps them sorted as members join,
    and the median moves a step or so each time. ``says`` are positive integers, so that their sums
    are exact; ``members`` are by rank.
    """
    for row in range(ranks.shape[1]):
        present[:] = 0
        size = 0
        median: Any = np.int64(ranks[0, row])
        lead = 0  # the weight up to and including the median, less the weight above it
        for i in range(len(sizes)):
            while size < sizes[i]:
                rank = np.int64(ranks[size, row])
                present[np.uint64(rank >> 6)] |= 1 << (rank & 63)
                lead += says[size] * (2 * (rank <= median) - 1)
                size += 1
            while lead < 0:
                median = _next_rank(present, median)
                lead += 2 * says[members[median]]
            while lead >= 2 * says[members[median]]:
                lead -= 2 * says[members[median]]
                median = _previous_rank(present, median)
            out[i, row] = median
