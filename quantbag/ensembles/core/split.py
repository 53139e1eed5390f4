"""The two passes that a tree's time goes into: scanning a sorted column for its best cut, and partitioning rows.

Cutting a node of weight W into parts of weight L and R lowers its squared error by ``W * d**2 / (L * R)``, where d is
the left part's weighted sum of deviations from the node's mean. The *score* of a cut is ``d**2 / (L * R)``. Gini
impurity is the squared error of the classes' indicators: two classes are a target of 0 and 1, and with more, ``d**2``
is summed over them. So ``sums`` and ``means`` have one entry, or one a class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quantbag.ensembles.core import simd
from quantbag.ensembles.core.jit import Array, inline
from quantbag.ensembles.core.simd import HAS_COMPRESS, LANES, WIDE, below, gather, gather_pairs, load, where

# A row's weight and its weighted target or, with more than two classes, its class's number.
PAIR = np.dtype([("weight", np.float64), ("target", np.float64)], align=True)


@inline
def add_rows(rows: Array, start: int, end: int, pairs: Array, sums: Array) -> float:
    """Add the weighted targets of ``rows[start:end]`` to ``sums``, and return their weight."""
    weight = target = 0.0
    if len(sums) > 1:
        for i in range(start, end):
            pair = pairs[np.uint32(rows[np.uint64(i)])]
            sums[np.uint64(int(pair.target))] += pair.weight
            weight += pair.weight
        return weight
    if end - start >= LANES:
        both = zeros = simd.repeat(0.0)
        while end - start >= LANES:
            both = both + (gather_pairs(pairs, rows, start) + gather_pairs(pairs, rows, start + 1))
            start += LANES
        weight, target = simd.total(simd.firsts(both, zeros)), simd.total(simd.seconds(both, zeros))
    while start < end:
        pair = pairs[np.uint32(rows[np.uint64(start)])]
        weight, target, start = weight + pair.weight, target + pair.target, start + 1
    sums[0] += target
    return weight


@inline
def _pair(first: float, second: float) -> Any:
    return simd.firsts(simd.repeat(first), simd.repeat(second))


@inline
def _running_sums(even: Any, odd: Any, before: Any) -> tuple[Any, Any, Any]:
    """Running sums of eight pairs, given as the even and the odd ones, on top of ``before`` (one pair, four times).

    Return those of the first of each pair, those of the second, and the next ``before``.
    """
    nothing = simd.repeat(-0.0)
    through_odd = even + odd
    through_odd = through_odd + simd.shift_one_pair(nothing, through_odd)
    through_odd = through_odd + simd.shift_two_pairs(nothing, through_odd) + before
    through_even = through_odd - odd
    after = simd.last_pair(through_odd, through_odd)
    return simd.firsts(through_even, through_odd), simd.seconds(through_even, through_odd), after


@inline
def _class_squares(even: Any, odd: Any, left: Any, sums: Array, means: Array) -> Any:
    """``d**2`` summed over the classes, at eight cuts. ``sums`` moves on past those rows."""
    squares = balance = simd.repeat(0.0)
    for k in range(0, len(means) - 1, 2):  # two classes at a time, as a pair
        classes = _pair(np.float64(k), np.float64(k + 1))
        own_even = where(simd.seconds(even, even) == classes, simd.firsts(even, even), 0.0)
        own_odd = where(simd.seconds(odd, odd) == classes, simd.firsts(odd, odd), 0.0)
        one, other, _ = _running_sums(own_even, own_odd, _pair(sums[k], sums[k + 1]))
        sums[k], sums[k + 1] = simd.last(one), simd.last(other)
        one, other = one - left * means[k], other - left * means[k + 1]
        squares, balance = squares + (one * one + other * other), balance + (one + other)
    return squares + balance * balance if len(means) % 2 else squares  # the deviations of all classes sum to zero


@inline
def scan(
    rows: Array,
    first: int,
    stop: int,
    x: Array,
    pairs: Array,
    left_weight: float,
    sums: Array,
    node_weight: float,
    means: Array,
    min_weight: float,
    best: float,
) -> tuple[float, int]:
    """The best score of a cut just after ``rows[i]``, for ``first <= i < stop``, and its i; -1 unless over ``best``.

    ``left_weight`` and ``sums`` describe the rows already on the left. Few cuts beat the best so far, so only those are
    divided out, and checked for a tie or too light a side.
    """
    best_at, mean = -1, means[0]
    before = _pair(left_weight, sums[0])
    while first < stop:
        even, odd = gather_pairs(pairs, rows, first), gather_pairs(pairs, rows, first + 1)
        left, running, before = _running_sums(even, odd, before)
        deviation = running - left * mean
        squares = deviation * deviation
        if len(means) > 1:
            squares = _class_squares(even, odd, left, sums, means)
        right = node_weight - left
        hopeful = below(stop - first, LANES) & (squares > left * right * best)
        if simd.count(hopeful):
            untied = gather(x, load(rows, first, LANES)) != gather(x, load(rows, first + 1, LANES))
            scores = where(
                hopeful & untied & (left >= min_weight) & (right >= min_weight), squares / (left * right), -1.0
            )
            top = simd.largest(scores)
            if top > best:
                best, best_at = top, first + simd.first_set(scores == top)
        first += LANES
    return best, best_at


@inline
def toggle(marks: Array, rows: Array, start: int, end: int) -> None:
    """Flip the bit of each of ``rows[start:end]``."""
    for i in range(start, end):
        row = np.uint32(rows[np.uint64(i)])
        marks[row >> np.uint32(5)] ^= 1 << (row & 31)


def _partitioner(lanes_go_left: Callable[..., Any], row_goes_left: Callable[..., Any]) -> Callable[..., int]:
    """A partition by one test, which is given twice: for a vector of rows, and for one row."""
    lanes_go_left, row_goes_left = inline(lanes_go_left), inline(row_goes_left)

    @inline
    def partition(source: Array, rows: Array, start: int, end: int, test: Any, scratch: Array) -> int:
        """Put ``source[start:end]`` into ``rows``, which may be the same array: first the rows that go left, then the
        rest, each in their old order. Return where the rest begin. No branch depends on the data."""
        middle, n_right = start, 0
        if HAS_COMPRESS:
            ahead = lanes_go_left(test, load(source, start, WIDE))
            while start < end:
                some, inside = load(source, start, WIDE), below(end - start, WIDE)
                left, right = inside & ahead, inside & simd.flip(ahead, True)
                if end - start > WIDE:  # before the stores, which it would wait for
                    ahead = lanes_go_left(test, load(source, start + WIDE, WIDE))
                simd.store_where(rows, middle, simd.compress(some, left), inside)
                simd.store(scratch, n_right, simd.compress(some, right))
                start, middle, n_right = start + WIDE, middle + simd.count(left), n_right + simd.count(right)
            i = 0
            while i < n_right:
                simd.store_where(rows, middle + i, load(scratch, i, WIDE), below(n_right - i, WIDE))
                i += WIDE
        else:
            for i in range(start, end):
                row = np.uint32(source[np.uint64(i)])
                goes_left = row_goes_left(test, row)
                rows[np.uint64(middle)] = scratch[np.uint64(n_right)] = row
                middle, n_right = middle + goes_left, n_right + 1 - goes_left
            for i in range(n_right):
                rows[np.uint64(middle + i)] = scratch[np.uint64(i)]
        return middle

    return partition


def _lanes_by_mark(test: Any, rows: Any) -> Any:
    marks, marked_go_left = test
    return simd.flip(simd.marked(marks, rows), not marked_go_left)


def _row_by_mark(test: Any, row: Any) -> Any:
    marks, marked_go_left = test
    return (marks[row >> np.uint32(5)] >> (row & 31)) & 1 == marked_go_left


def _lanes_by_value(test: Any, rows: Any) -> Any:
    x, threshold, missing_left = test
    values = gather(x, rows)
    return simd.flip(values > threshold, True) if missing_left else values <= threshold


def _row_by_value(test: Any, row: Any) -> Any:
    x, threshold, missing_left = test
    return not x[row] > threshold if missing_left else x[row] <= threshold


# Growing repeats one test on every column, so it first reduces the test to a bit a row, which stays in the cache.
partition_by_mark = _partitioner(_lanes_by_mark, _row_by_mark)
partition_by_value = _partitioner(_lanes_by_value, _row_by_value)
