"""Sending rows down trees, and the weighted median of their answers."""

import numpy as np

from quantbag.ensembles.core.grow import LEAF, push
from quantbag.ensembles.core.jit import Array, entry, inline, routine
from quantbag.ensembles.core.split import partition


@routine
def route(nodes: Array, x: Array, first: int, stop: int, rows: Array, scratch: Array, pending: Array) -> int:
    """Sort the rows ``first:stop`` into leaves by partitioning them, which beats walking each down on its own.

    Return the number of leaves reached; ``reached`` gives each. ``pending`` needs an entry for each row, and one more.
    """
    for i in range(stop - first):
        rows[i] = first + i
    index, start, end, n_pending, n_leaves = 0, 0, stop - first, 0, 0
    while True:
        node = nodes[index]
        if node.feature != LEAF:
            middle = partition(rows, rows, start, end, x[node.feature], node.threshold, node.missing_left, scratch)
            if middle == start:
                index = node.left + 1
                continue
            if middle < end:
                push(pending, n_pending, node.left + 1, middle, end, end, end)
                n_pending += 1
            index, end = node.left, middle
            continue
        n_leaves += 1
        push(pending, len(pending) - n_leaves, index, start, end, end, end)
        if n_pending == 0:
            return n_leaves
        n_pending -= 1
        index, start, end = pending[n_pending].node, pending[n_pending].start, pending[n_pending].end


@inline
def reached(pending: Array, rows: Array, i: int) -> tuple[int, Array]:
    """The i-th leaf that ``route`` reached, and its rows."""
    entry = pending[len(pending) - 1 - i]
    return entry.node, rows[entry.start : entry.end]


@entry
def add_members(
    offsets: Array, nodes: Array, values: Array, scales: Array, x: Array, rows: Array, pending: Array, out: Array
) -> None:
    """Add each member's values times its scale to ``out`` (member x row x output), or to ``out[0]`` if that is all.

    Rows go in blocks that fit ``pending``; ``rows`` is two padded blocks of zeros.
    """
    block, n_outputs = len(pending) - 1, values.shape[1]
    for first in range(0, x.shape[1], block):
        for member in range(len(scales)):
            root, sums = offsets[member], out[min(member, len(out) - 1)]
            for i in range(route(nodes[root:], x, first, min(first + block, x.shape[1]), rows[0], rows[1], pending)):
                leaf, inside = reached(pending, rows[0], i)
                for k in range(n_outputs):
                    value = scales[member] * values[root + leaf, k]
                    for j in range(len(inside)):
                        sums[np.uint32(inside[j]), k] += value


@entry
def staged_medians(
    answers: Array, order: Array, weights: Array, sizes: Array, links: Array, out: Array, first: int
) -> None:
    """``out[i, first + row]`` is the weighted median of ``answers[row, :sizes[i]]``, for rising ``sizes``.

    ``order`` sorts each row of answers. Members leave that sorted list from the last to the first, and the median moves
    a step or so each time. The weights are positive integers, so that no rounding depends on the members that left.
    """
    n = answers.shape[1]
    rank, lower, higher = links[0], links[1], links[2]  # ranks count from 1; 0 and n + 1 are the list's ends
    for row in range(answers.shape[0]):
        members = order[row]
        total = 0
        for i in range(n):
            rank[members[i]], lower[i + 1], higher[i + 1] = i + 1, i, i + 2
            total += weights[i]
        higher[0], lower[n + 1] = 1, n
        size, median, through = n, 0, 0  # the weight of the list up to and including the median
        for i in range(len(sizes) - 1, -1, -1):
            while size > sizes[i]:
                size -= 1
                gone = rank[size]
                higher[lower[gone]], lower[higher[gone]] = higher[gone], lower[gone]
                total -= weights[size]
                through -= weights[size] * (gone <= median)
                median = lower[gone] if gone == median else median
            while 2 * through < total:
                median = higher[median]
                through += weights[members[median - 1]]
            while 2 * (through - weights[members[median - 1]]) >= total:
                through -= weights[members[median - 1]]
                median = lower[median]
            out[i, first + row] = answers[row, members[median - 1]]
