"""Ranks many columns at once, and the figures that follow from two rankings.

A value and its place in its group, its slot, are packed into one integer key. So NumPy's vectorised
sort orders every column of many groups in one call, and all horizons share that order. A group is
one date's tickers, or one ticker's dates.

References
----------
Spearman (1904), "The proof and measurement of association between two things".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantbag.forecast.features.matrix import Singles
from quantbag.jit import kernel
from quantbag.study.screening.measures import Measures, Outcomes
from quantbag.timing import Ints

MISSING = np.iinfo(np.int64).max
SLOT = 2**32 - 1
MAGNITUDE = 2**31 - 1
INFINITY = 0x7F800000
"""The bits of a float32 that give its size, and their value from which it is not finite."""
Bytes = NDArray[np.int8]


class Ranking(NamedTuple):
    """One column of one group, by slot."""

    ranks: Singles
    """Centred on 0, with ties sharing their mean; NaN for a slot that was left out."""
    quantiles: Bytes
    """From 0, as ``pandas.qcut`` makes them. Ties stay together."""
    kept: Ints
    """The keys that were ranked, in order."""


def sorted_keys(values: Singles, edges: Ints) -> Ints:
    """Group x column x place: the keys of row x column ``values``, with the missing ones last."""
    keys = np.empty((len(edges) - 1, values.shape[1], np.diff(edges).max()), np.int64)
    bits = np.ascontiguousarray(values).view(np.int32)
    bits.flags.writeable = False  # As a mapped file's are, so that one compilation serves both.
    _pack(bits, edges - edges[0], keys)
    keys.sort()
    return keys


@kernel
def _pack(bits: NDArray[np.int32], edges: Ints, keys: Ints) -> None:
    """Floats of one sign sort as their bits do, so a key is the signed size and then the slot."""
    for group in range(len(keys)):
        of_group = bits[edges[group] : edges[group + 1]]
        for column in range(bits.shape[1]):
            line = keys[group, column]
            line[len(of_group) :] = MISSING
            for slot in range(len(of_group)):
                size = np.int64(of_group[slot, column]) & MAGNITUDE
                signed = -size if of_group[slot, column] < 0 else size
                line[slot] = (signed << 32) + slot if size < INFINITY else MISSING


@kernel
def new_ranking(n_slots: int) -> Ranking:
    return Ranking(
        np.zeros(n_slots, np.float32), np.zeros(n_slots, np.int8), np.zeros(n_slots, np.int64)
    )


@kernel
def rank(keys: Ints, other: Singles, n_quantiles: int, ranking: Ranking) -> int:
    """Rank the slots that have a key and also an ``other`` value, and count them."""
    ranks, quantiles, kept = ranking
    ranks[:] = np.nan
    count = 0
    for key in keys:
        if key == MISSING:
            break
        kept[count] = key
        count += not np.isnan(other[np.uint64(key & SLOT)])
    quantile = 0
    first = 0
    while first < count:
        last = first
        while last + 1 < count and kept[last + 1] >> 32 == kept[first] >> 32:
            last += 1
        while (first + last) * n_quantiles > 2 * (count - 1) * (quantile + 1):
            quantile += 1
        for place in range(first, last + 1):
            slot = np.uint64(kept[place] & SLOT)
            ranks[slot] = (first + last - count + 1) / 2
            quantiles[slot] = quantile
        first = last + 1
    return count


def _summing(function: Callable[..., float]) -> Callable[..., float]:
    """Compile a kernel whose sums may be taken in any order, which lets them be vectorised."""
    return kernel(function, fastmath={"reassoc"})


@kernel
def count_both(x: Singles, y: Singles) -> int:
    count = 0
    for slot in range(len(x)):
        count += not np.isnan(x[slot] + y[slot])
    return count


@_summing
def inner_product(x: Singles, y: Singles) -> float:
    """The inner product, without the slots that are NaN."""
    total = 0.0
    for slot in range(len(x)):
        term = np.float64(x[slot]) * np.float64(y[slot])
        total += 0.0 if np.isnan(term) else term
    return total


@kernel
def correlation(x: Singles, y: Singles) -> float:
    return inner_product(x, y) / np.sqrt(inner_product(x, x) * inner_product(y, y))  # type: ignore[no-any-return]


@kernel
def write_scores(ranks: Singles, score: Singles) -> bool:
    """Write the ranks at unit length, with 0 for NaN; or say that they are all tied."""
    length = np.float32(np.sqrt(inner_product(ranks, ranks)))
    if length == 0:
        return False
    for slot in range(len(ranks)):
        score[slot] = 0 if np.isnan(ranks[slot]) else ranks[slot] / length
    return True


@kernel
def add_quantiles(
    f: int, h: int, start: int, feature: Ranking, outcomes: Outcomes, measures: Measures
) -> None:
    """Add one group's returns by quantile. Where ties empty an outer quantile, the next serves."""
    ranks, quantiles, _ = feature
    returns = outcomes.returns[h, start:]
    sound_returns = outcomes.without_doubts[h, start:]
    sums, sound_sums, counts = np.zeros((3, measures.quantile_sums.shape[2]))
    for slot in range(len(ranks)):
        if not np.isnan(ranks[slot]):
            place = np.uint64(quantiles[slot])
            sums[place] += returns[slot]
            sound_sums[place] += sound_returns[slot]
            counts[place] += 1
    filled = np.flatnonzero(counts)
    mean = sums.sum() / counts.sum()
    for quantile in filled:
        measures.quantile_sums[f, h, quantile] += sums[quantile] / counts[quantile] - mean
        measures.quantile_counts[f, h, quantile] += 1
    low = filled[0]
    high = filled[-1]
    measures.spread_sums[f, h, 0] += sums[high] / counts[high] - sums[low] / counts[low]
    measures.spread_sums[f, h, 1] += sound_sums[high] / counts[high] - sound_sums[low] / counts[low]
    measures.spread_sums[f, h, 2] += 1
