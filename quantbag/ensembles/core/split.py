"""Scanning a sorted column for its best cut.

Cutting a node of weight W into parts of weight L and R lowers its squared error by
``W * d**2 / (L * R)``, where d is the left part's weighted sum of deviations from the node's mean.
The *score* of a cut is ``d**2 / (L * R)``. Gini impurity is the squared error of the classes'
indicators: two classes are a target of 0 and 1, and with more, ``d**2`` is summed over them. Only
then are the arrays ``sums`` and ``means`` used.
"""

from typing import Any

import numpy as np

from quantbag.ensembles.core import simd
from quantbag.ensembles.core.simd import LANES, below, gather, gather_pairs, item, load, where
from quantbag.jit import Array, inline

# A row's weight and its weighted target or, with more than two classes, its class's number.
PAIR = np.dtype([("weight", np.float64), ("target", np.float64)], align=True)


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
    """Put two numbers side by side, four times."""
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
        class_even = where(simd.seconds(even, even) == classes, simd.firsts(even, even), 0.0)
        class_odd = where(simd.seconds(odd, odd) == classes, simd.firsts(odd, odd), 0.0)
        one, other, _ = _running_sums(
            _through_odd(class_even, class_odd), class_odd, _pair(sums[k], sums[k + 1])
        )
        sums[k], sums[k + 1] = simd.last(one), simd.last(other)
        one = one - left * means[k]
        other = other - left * means[k + 1]
        squares = squares + (one * one + other * other)
        balance = balance + (one + other)
    # The deviations of all classes sum to zero, which gives that of an odd one out.
    return squares + balance * balance if len(means) % 2 else squares


@inline
def scan(
    rows: Array,
    first: int,
    stop: int,
    x: Array,
    pairs: Array,
    on_left: tuple[float, float],
    node: tuple[float, float],
    many: bool | None,
    classes: tuple[Array, Array],
    min_weight: float,
    best: float,
) -> tuple[float, int]:
    """Find the best cut just after ``rows[i]``, for ``first <= i < stop``.

    Return its score and i, or ``best`` and -1 if none scores more.

    ``on_left`` is the weight and weighted target of the rows already there, and ``node`` the node's
    weight and mean. ``many`` is as in ``Work``, and ``classes`` are their sums and means. Few cuts
    beat the best so far, so only those are divided out, and only the best of them is checked for
    a tie.
    """
    node_weight, mean = node
    sums, means = classes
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
        squares = deviation * deviation
        if many is not None:
            squares = _class_squares(even, odd, left, sums, means)
        right = node_weight - left
        hopeful = squares > left * right * best
        if stop - first > LANES:
            # Starting on the next rows now gives the processor work while it waits for these.
            even = gather_pairs(pairs, rows, first + LANES)
            odd = gather_pairs(pairs, rows, first + LANES + 1)
            through_odd = _through_odd(even, odd)
        else:
            hopeful = hopeful & below(stop - first, LANES)
        last = min(first + LANES, stop)
        if simd.count(hopeful) and value_at(x, rows, first) != value_at(x, rows, last):
            allowed = hopeful & (left >= min_weight) & (right >= min_weight)
            scores = where(allowed, squares / (left * right), -1.0)
            top = simd.largest(scores)
            at = first + simd.first_set(scores == top)
            if value_at(x, rows, at) == value_at(x, rows, at + 1):
                values = gather(x, load(rows, first, LANES))
                next_values = gather(x, load(rows, first + 1, LANES))
                scores = where(values != next_values, scores, -1.0)
                top = simd.largest(scores)
                at = first + simd.first_set(scores == top)
            if top > best:
                best = top
                best_at = at
        first += LANES
    return best, best_at


@inline
def value_at(x: Array, rows: Array, i: int) -> Any:
    """Read ``x[rows[i]]``, with no check of the indices' signs."""
    return item(x, item(rows, i))
