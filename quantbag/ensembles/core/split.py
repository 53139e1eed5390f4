"""The two passes that a tree's time goes into: scanning a sorted column for its best cut, and
partitioning rows.

Cutting a node of weight W into parts of weight L and R lowers its squared error by
``W * d**2 / (L * R)``, where d is the left part's weighted sum of deviations from the node's mean.
The *score* of a cut is ``d**2 / (L * R)``. Gini impurity is the squared error of the classes'
indicators: two classes are a target of 0 and 1, and with more, ``d**2`` is summed over them. Only
then are the arrays ``sums`` and ``means`` used.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quantbag.ensembles.core import simd, x86
from quantbag.ensembles.core.simd import LANES, below, gather, gather_pairs, item, load, where
from quantbag.ensembles.core.x86 import HAS_AVX512, WIDE
from quantbag.jit import Array, inline

# A row's weight and its weighted target or, with more than two classes, its class's number.
PAIR = np.dtype([("weight", np.float64), ("target", np.float64)], align=True)
# the marks are padded to the first of these
HELD_WORDS = 256
_HALF_HELD = 128


@inline
def add_classes(rows: Array, start: int, end: int, pairs: Array, sums: Array) -> float:
    """Add the weights of ``rows[start:end]`` to their classes' ``sums``, and return their total."""
    weight = 0.0
    for i in range(start, end):
        pair = pairs[np.uint32(item(rows, i))]
        sums[np.uint64(int(pair.target))] += pair.weight
        weight += pair.weight
    return weight


@inline
def add_rows(rows: Array, start: int, end: int, pairs: Array) -> tuple[float, float]:
    """The weight and the weighted target of ``rows[start:end]``."""
    weight = target = 0.0
    if end - start >= LANES:
        both = zeros = simd.repeat(0.0)
        while end - start >= LANES:
            both = both + (gather_pairs(pairs, rows, start) + gather_pairs(pairs, rows, start + 1))
            start += LANES
        weight = simd.total(simd.firsts(both, zeros))
        target = simd.total(simd.seconds(both, zeros))
    while start < end:
        pair = pairs[np.uint32(rows[np.uint64(start)])]
        weight = weight + pair.weight
        target = target + pair.target
        start = start + 1
    return weight, target


@inline
def _pair(first: float, second: float) -> Any:
    return simd.firsts(simd.repeat(first), simd.repeat(second))


@inline
def _through_odd(even: Any, odd: Any) -> Any:
    """Of eight pairs, given as the even and the odd ones, the running sums up to each odd one."""
    nothing = simd.repeat(-0.0)
    sums = even + odd
    sums = sums + simd.shift_one_pair(nothing, sums)
    return sums + simd.shift_two_pairs(nothing, sums)


@inline
def _running_sums(through_odd: Any, odd: Any, before: Any) -> tuple[Any, Any, Any]:
    """Running sums of eight pairs, on top of ``before`` (one pair, four times).

    Return those of the first of each pair, those of the second, and the next ``before``.
    """
    through_odd = through_odd + before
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
        one, other, _ = _running_sums(
            _through_odd(own_even, own_odd), own_odd, _pair(sums[k], sums[k + 1])
        )
        sums[k], sums[k + 1] = simd.last(one), simd.last(other)
        one = one - left * means[k]
        other = other - left * means[k + 1]
        squares = squares + (one * one + other * other)
        balance = balance + (one + other)
    return (
        squares + balance * balance if len(means) % 2 else squares
    )  # the deviations of all classes sum to zero


@inline
def scan(
    rows: Array,
    first: int,
    stop: int,
    x: Array,
    pairs: Array,
    on_left: tuple[float, float],
    node: tuple[float, float],
    classes: tuple[bool, Array, Array],
    min_weight: float,
    best: float,
) -> tuple[float, int]:
    """The best score of a cut just after ``rows[i]``, for ``first <= i < stop``, and its i; -1
    unless over ``best``.

    ``on_left`` is the weight and weighted target of the rows already there, and ``node`` the node's
    weight and mean. ``classes`` says whether there are over two, and gives their sums and means.
    Few cuts beat the best so far, so only those are divided out, and only the best of them is
    checked for a tie.
    """
    (node_weight, mean) = node
    (many, sums, means) = classes
    best_at = -1
    before = _pair(on_left[0], on_left[1])
    if first >= stop:
        return best, best_at
    even = gather_pairs(pairs, rows, first)
    odd = gather_pairs(pairs, rows, first + 1)
    through_odd = _through_odd(even, odd)
    while first < stop:
        left, running, before = _running_sums(through_odd, odd, before)
        deviation = running - left * mean
        squares = _class_squares(even, odd, left, sums, means) if many else deviation * deviation
        right = node_weight - left
        hopeful = squares > left * right * best
        if (
            stop - first > LANES
        ):  # Starting on the next rows now gives the processor work while it waits for these.
            even = gather_pairs(pairs, rows, first + LANES)
            odd = gather_pairs(pairs, rows, first + LANES + 1)
            through_odd = _through_odd(even, odd)
        else:
            hopeful = hopeful & below(stop - first, LANES)
        if simd.count(hopeful) and value_at(x, rows, first) != value_at(
            x, rows, min(first + LANES, stop)
        ):
            scores = where(
                hopeful & (left >= min_weight) & (right >= min_weight),
                squares / (left * right),
                -1.0,
            )
            top = simd.largest(scores)
            at = first + simd.first_set(scores == top)
            if value_at(x, rows, at) == value_at(x, rows, at + 1):
                untied = gather(x, load(rows, first, LANES)) != gather(
                    x, load(rows, first + 1, LANES)
                )
                scores = where(untied, scores, -1.0)
                top = simd.largest(scores)
                at = first + simd.first_set(scores == top)
            if top > best:
                best = top
                best_at = at
        first += LANES
    return best, best_at


@inline
def value_at(x: Array, rows: Array, i: int) -> Any:
    return item(x, item(rows, i))


@inline
def toggle(marks: Array, rows: Array, start: int, end: int) -> None:
    """Flip the bit of each of ``rows[start:end]``."""
    for i in range(start, end):
        row = np.uint32(rows[np.uint64(i)])
        marks[row >> np.uint32(5)] ^= 1 << (row & 31)


def _partitioner(
    lanes_go_first: Callable[..., Any], row_goes_first: Callable[..., Any]
) -> Callable[..., int]:
    """A partition by one test, which is given twice: for a vector of rows, and for one row."""
    lanes_go_first = inline(lanes_go_first)
    row_goes_first = inline(row_goes_first)

    @inline
    def partition(
        source: Array, rows: Array, start: int, end: int, test: Any, scratch: Array, both: bool
    ) -> int:
        """Put ``source[start:end]`` into ``rows``, which may be the same array: the rows that pass
        the test and, if ``both`` are wanted, then the rest, each in their old order. Return where
        the rest begin.
        """
        middle = start
        n_rest = 0
        if not HAS_AVX512:
            for i in range(start, end):
                row = np.uint32(item(source, i))
                goes_first = row_goes_first(test, row)
                rows[np.uint64(middle)] = scratch[np.uint64(n_rest)] = row
                middle = middle + goes_first
                n_rest = n_rest + 1 - goes_first
            for i in range(n_rest * both):
                rows[np.uint64(middle + i)] = scratch[np.uint64(i)]
            return middle
        if end - start <= WIDE:
            some = load(source, start, WIDE)
            passed = below(end - start, WIDE) & lanes_go_first(test, some)
            simd.store(rows, start, x86.set_first(some, passed))
            return start + simd.count(passed)  # type: ignore[no-any-return]
        beyond = load(
            source, end, WIDE
        )  # Whole vectors are stored, so these rows must be put back.
        while end - start > WIDE:
            some = load(source, start, WIDE)
            passed = lanes_go_first(test, some)
            simd.store(rows, middle, x86.compress(some, passed))
            if both:
                simd.store(scratch, start - middle, x86.compress(some, simd.flip(passed, True)))
            start = start + WIDE
            middle = middle + simd.count(passed)
        some = load(source, start, WIDE)
        passed = below(end - start, WIDE) & lanes_go_first(test, some)
        simd.store(rows, middle, x86.compress(some, passed))
        if both:
            simd.store(scratch, start - middle, x86.compress(some, simd.flip(passed, True)))
        middle = middle + simd.count(passed)
        i = 0
        while both and middle + i < end:
            simd.store(rows, middle + i, load(scratch, i, WIDE))
            i += WIDE
        simd.store(rows, end, beyond)
        return int(middle)

    return partition


@inline
def hold(marks: Array) -> Any:
    """The first of the marks, in registers. They are all that a table of up to 8,192 rows has."""
    return load(marks, 0, HELD_WORDS)


def _lanes_unmarked(test: Any, rows: Any) -> Any:
    marks, held = test
    if len(marks) <= _HALF_HELD:
        return x86.unmarked(held, rows, _HALF_HELD)
    if len(marks) <= HELD_WORDS:
        return x86.unmarked(held, rows, HELD_WORDS)
    return x86.unmarked(marks, rows, 0)


def _row_unmarked(test: Any, row: Any) -> Any:
    return (test[0][row >> np.uint32(5)] >> (row & 31)) & 1 == 0


def _lanes_by_value(test: Any, rows: Any) -> Any:
    x, threshold, missing_left = test
    values = gather(x, rows)
    return simd.flip(values > threshold, True) if missing_left else values <= threshold


def _row_by_value(test: Any, row: Any) -> Any:
    x, threshold, missing_left = test
    return not x[row] > threshold if missing_left else x[row] <= threshold


# Growing repeats one test on every column, so it first reduces the test to a bit a row, which stays
# in the cache.
partition_by_mark = _partitioner(_lanes_unmarked, _row_unmarked)
partition_by_value = _partitioner(_lanes_by_value, _row_by_value)
