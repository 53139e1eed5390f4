"""The two passes that a tree's time goes into: scanning a sorted column for its best cut, and partitioning rows.

Cutting a node of weight W into parts of weight L and R lowers its squared error by ``W * d**2 / (L * R)``, where d is
the left part's weighted sum of deviations from the node's mean. The *score* of a cut is ``d**2 / (L * R)``. Gini
impurity is the squared error of the classes' indicators: two classes are a target of 0 and 1, and with more, ``d**2``
is summed over them. So ``sums`` and ``means`` have one entry, or one a class, and ``y`` is then the class's number.
"""

import numpy as np

from quantbag.ensembles.core import simd
from quantbag.ensembles.core.jit import Array, inline
from quantbag.ensembles.core.simd import HAS_COMPRESS, LANES, WIDE, below, gather, load, where


@inline
def add_rows(rows: Array, start: int, end: int, weight: Array, y: Array, sums: Array) -> float:
    """Add the weighted targets of ``rows[start:end]`` to ``sums``, and return their weight."""
    if len(sums) > 1:
        total = 0.0
        for i in range(start, end):
            sums[int(y[rows[i]])] += weight[rows[i]]
            total += weight[rows[i]]
        return total
    weights = targets = simd.repeat(0.0)
    while start < end:
        some = load(rows, start, LANES)
        w = where(below(end - start, LANES), gather(weight, some), 0.0)
        weights, targets = weights + w, targets + w * gather(y, some)
        start += LANES
    sums[0] += simd.total(targets)
    return simd.total(weights)  # type: ignore[no-any-return]


@inline
def scan(
    rows: Array,
    first: int,
    stop: int,
    x: Array,
    skip_ties: bool,
    weight: Array,
    y: Array,
    left_weight: float,
    sums: Array,
    node_weight: float,
    means: Array,
    min_weight: float,
    to_beat: float,
) -> tuple[float, int]:
    """The best score of a cut just after ``rows[i]``, for ``first <= i < stop``, and its i; -1 unless over ``to_beat``.

    ``left_weight`` and ``sums`` describe the rows already on the left. Each lane keeps its own best until the end.
    """
    best, best_at = simd.repeat(to_beat), simd.repeat(0.0)
    at = simd.cumsum(simd.repeat(1.0)) + (first - 1)
    left_sum, mean = sums[0], means[0]
    while first < stop:
        some = load(rows, first, LANES)
        w, target = gather(weight, some), gather(y, some)
        left = simd.cumsum(w) + left_weight
        left_weight = simd.last(left)
        if len(means) == 1:
            running = simd.cumsum(w * target) + left_sum
            left_sum = simd.last(running)
            deviation = running - left * mean
            squares = deviation * deviation
        else:
            squares = simd.repeat(0.0)
            for k in range(len(means)):
                running = simd.cumsum(where(target == k, w, 0.0)) + sums[k]
                sums[k] = simd.last(running)
                deviation = running - left * means[k]
                squares = squares + deviation * deviation
        right = node_weight - left
        score = squares / (left * right)
        allowed = (at < stop) & (left >= min_weight) & (right >= min_weight)
        if skip_ties:
            allowed = allowed & (gather(x, some) != gather(x, load(rows, first + 1, LANES)))
        better = allowed & (score > best)
        best, best_at = where(better, score, best), where(better, at, best_at)
        first, at = first + LANES, at + LANES
    if simd.count(best > to_beat) == 0:
        return to_beat, -1
    top = simd.largest(best)
    return top, int(-simd.largest(where(best == top, 0.0 - best_at, -np.inf)))


@inline
def partition(
    source: Array, rows: Array, start: int, end: int, x: Array, threshold: float, missing_left: bool, scratch: Array
) -> int:
    """Put ``source[start:end]`` into ``rows``, which may be the same array: first the rows that go left, then the rest,
    each in their old order. Return where the rest begin. No branch depends on the data."""
    middle, n_right = start, 0
    if HAS_COMPRESS:
        while start < end:
            some, inside = load(source, start, WIDE), below(end - start, WIDE)
            values = gather(x, some)
            left = inside & (values <= threshold)
            if missing_left:
                left = simd.unless(inside, values > threshold)
            right = simd.unless(inside, left)
            simd.store_where(rows, middle, simd.compress(some, left), inside)
            simd.store(scratch, n_right, simd.compress(some, right))
            start, middle, n_right = start + WIDE, middle + simd.count(left), n_right + simd.count(right)
        i = 0
        while i < n_right:
            simd.store_where(rows, middle + i, load(scratch, i, WIDE), below(n_right - i, WIDE))
            i += WIDE
    else:
        for i in range(start, end):
            row = source[np.uint64(i)]
            value = x[np.uint32(row)]
            goes_left = not value > threshold if missing_left else value <= threshold
            rows[np.uint64(middle)] = scratch[np.uint64(n_right)] = row
            middle, n_right = middle + goes_left, n_right + 1 - goes_left
        for i in range(n_right):
            rows[np.uint64(middle + i)] = scratch[np.uint64(i)]
    return middle
