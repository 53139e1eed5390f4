"""Measures each feature across the tickers of each date, in one pass over the feature matrix.

A value and its place among the date's rows, its slot, are packed into one integer key. So NumPy's
vectorised sort orders every feature of many dates in one call, and all horizons share that order.

References
----------
Spearman (1904), "The proof and measurement of association between two things".
Grinold and Kahn (2000), "Active Portfolio Management", on the information coefficient.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantbag.forecast import Dataset
from quantbag.forecast.features.matrix import Singles
from quantbag.jit import kernel
from quantbag.study.screening.measures import Measures, Outcomes
from quantbag.timing import Floats, Ints

FEWEST_TICKERS = 5
CELLS_AT_ONCE = 2**19
MISSING = np.iinfo(np.int64).max
SLOT = 2**32 - 1
MAGNITUDE = 2**31 - 1
INFINITY = 0x7F800000
"""The bits of a float32 that give its size, and their value from which it is not finite."""
Bytes = NDArray[np.int8]


class _Ranking(NamedTuple):
    """One column on one date, by slot."""

    ranks: Singles
    """Centred on 0, with ties sharing their mean; NaN for a slot that was left out."""
    quantiles: Bytes
    """From 0, as ``pandas.qcut`` makes them. Ties stay together."""
    kept: Ints
    """The keys that were ranked, in order."""


class _Memory(NamedTuple):
    """What is carried from date to date."""

    sides: Bytes
    """Recent date x feature x ticker: 1 in the top quantile, -1 in the bottom one, else 0."""
    books: Singles
    """Feature x horizon x ticker: the smoothed ranks."""


def measure_across_tickers(
    data: Dataset,
    outcomes: Outcomes,
    measures: Measures,
    progress: Callable[[int, int], None] | None,
) -> Floats:
    """Fill in ``measures``, and give the sums over dates of each two features' rank correlation."""
    n_features, n_horizons, n_dates = measures.ic.shape
    n_tickers = int(data.column.max()) + 1
    starts = data.row.searchsorted(np.arange(n_dates + 1))
    counts = np.diff(starts)
    memory = _Memory(
        np.zeros((outcomes.horizons.max() + 1, n_features, n_tickers), np.int8),
        np.zeros((n_features, n_horizons, n_tickers), np.float32),
    )
    products = np.zeros((n_features, n_features))
    step = max(CELLS_AT_ONCE // (n_features * int(counts.max())), 1)
    for first in range(0, n_dates, step):
        edges = starts[first : first + step + 1]
        rows = slice(edges[0], edges[-1])
        feature_keys = _sorted_keys(data[rows].X, edges)
        return_keys = _sorted_keys(outcomes.returns[:, rows].T, edges)
        scores = np.zeros((n_features, edges[-1] - edges[0]), np.float32)
        _measure_dates(
            first, edges, feature_keys, return_keys, data.column, outcomes, memory, measures, scores
        )
        products += scores @ scores.T
        if progress:
            progress(first + len(edges) - 1, n_dates)
    return products


def _sorted_keys(values: Singles, edges: Ints) -> Ints:
    """Date x column x place: the keys of row x column ``values``, with the missing ones last."""
    keys = np.empty((len(edges) - 1, values.shape[1], np.diff(edges).max()), np.int64)
    bits = np.ascontiguousarray(values).view(np.int32)
    bits.flags.writeable = False  # As a mapped file's are, so that one compilation serves both.
    _pack(bits, edges - edges[0], keys)
    keys.sort()
    return keys


@kernel
def _pack(bits: NDArray[np.int32], edges: Ints, keys: Ints) -> None:
    """Floats of one sign sort as their bits do, so a key is the signed size and then the slot."""
    for date in range(len(keys)):
        of_date = bits[edges[date] : edges[date + 1]]
        for column in range(bits.shape[1]):
            line = keys[date, column]
            line[len(of_date) :] = MISSING
            for slot in range(len(of_date)):
                size = np.int64(of_date[slot, column]) & MAGNITUDE
                signed = -size if of_date[slot, column] < 0 else size
                line[slot] = (signed << 32) + slot if size < INFINITY else MISSING


@kernel
def _new_ranking(n_slots: int) -> _Ranking:
    return _Ranking(
        np.zeros(n_slots, np.float32), np.zeros(n_slots, np.int8), np.zeros(n_slots, np.int64)
    )


@kernel
def _rank(keys: Ints, other: Singles, n_quantiles: int, ranking: _Ranking) -> int:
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


@kernel
def _measure_dates(
    first_date: int,
    edges: Ints,
    feature_keys: Ints,
    return_keys: Ints,
    columns: Ints,
    outcomes: Outcomes,
    memory: _Memory,
    measures: Measures,
    scores: Singles,
) -> None:
    """Measure every feature on some dates. ``scores`` gets its ranks, of unit length a date."""
    n_quantiles = measures.quantile_sums.shape[2]
    for day in range(len(feature_keys)):
        date = first_date + day
        start = edges[day]
        end = edges[day + 1]
        everyone = np.zeros(end - start, np.float32)
        feature = _new_ranking(end - start)
        cut_feature = _new_ranking(end - start)
        cut_returns = _new_ranking(end - start)
        returns = [_new_ranking(end - start) for _ in outcomes.horizons]
        n_returns = [
            _rank(return_keys[day, h], everyone, 1, returns[h]) for h in range(len(returns))
        ]
        for f in range(feature_keys.shape[1]):
            keys = feature_keys[day, f]
            n_values = _rank(keys, everyone, n_quantiles, feature)
            score = scores[f, start - edges[0] : end - edges[0]]
            varies = n_values >= FEWEST_TICKERS and _scale(feature.ranks, score)
            _add_earnings(date, f, start, score, columns, outcomes, memory, measures)
            memory.sides[date % len(memory.sides), f] = 0
            if not varies:
                continue
            _add_turnover(
                date, f, feature, n_values, columns[start:end], outcomes, memory, measures
            )
            for h in range(len(returns)):
                # Each side is ranked again only where the other lacks some of its tickers.
                x = feature
                y = returns[h]
                n_both = _count_both(x.ranks, y.ranks)
                if n_both < FEWEST_TICKERS:
                    continue
                if n_both < n_values:
                    x = cut_feature
                    _rank(keys, y.ranks, n_quantiles, x)
                if n_both < n_returns[h]:
                    y = cut_returns
                    _rank(return_keys[day, h], x.ranks, 1, y)
                ic = _correlation(x.ranks, y.ranks)
                if np.isnan(ic):
                    continue
                measures.ic[f, h, date] = ic
                measures.comparable_ic[f, h, date] = ic * np.sqrt(n_both / n_returns[h])
                if n_both >= n_quantiles:
                    _add_quantiles(f, h, start, x, outcomes, measures)


def _summing(function: Callable[..., float]) -> Callable[..., float]:
    """Compile a kernel whose sums may be taken in any order, which lets them be vectorised."""
    return kernel(function, fastmath={"reassoc"})


@kernel
def _count_both(x: Singles, y: Singles) -> int:
    count = 0
    for slot in range(len(x)):
        count += not np.isnan(x[slot] + y[slot])
    return count


@_summing
def _product(x: Singles, y: Singles) -> float:
    """The inner product, without the slots that are NaN."""
    total = 0.0
    for slot in range(len(x)):
        term = np.float64(x[slot]) * np.float64(y[slot])
        total += 0.0 if np.isnan(term) else term
    return total


@kernel
def _correlation(x: Singles, y: Singles) -> float:
    return _product(x, y) / np.sqrt(_product(x, x) * _product(y, y))  # type: ignore[no-any-return]


@kernel
def _scale(ranks: Singles, score: Singles) -> bool:
    """Write the ranks at unit length, with 0 for NaN; or say that they are all tied."""
    length = np.float32(np.sqrt(_product(ranks, ranks)))
    if length == 0:
        return False
    for slot in range(len(ranks)):
        score[slot] = 0 if np.isnan(ranks[slot]) else ranks[slot] / length
    return True


@kernel
def _add_earnings(
    date: int,
    f: int,
    start: int,
    score: Singles,
    columns: Ints,
    outcomes: Outcomes,
    memory: _Memory,
    measures: Measures,
) -> None:
    """Move each horizon's book towards the scores, and note what it earns on the next two bars."""
    if date + 2 >= measures.earned.shape[2]:
        return
    end = start + len(score)
    tickers = columns[start:end]
    held = np.empty(len(score), np.float32)
    for h, horizon in enumerate(outcomes.horizons):
        book = memory.books[f, h]
        speed = np.float32(2 / (horizon + 1))
        for slot in range(len(score)):
            ticker = np.uint64(tickers[slot])
            held[slot] = book[ticker] + speed * (score[slot] - book[ticker])
            book[ticker] = held[slot]
        measures.earned[f, h, date + 1] += _product(held, outcomes.next_bar[start:end])
        measures.earned[f, h, date + 2] += _product(held, outcomes.bar_after[start:end])


@kernel
def _add_turnover(
    date: int,
    f: int,
    feature: _Ranking,
    count: int,
    tickers: Ints,
    outcomes: Outcomes,
    memory: _Memory,
    measures: Measures,
) -> None:
    ordered = feature.kept[:count]
    bottom = _leading_tickers(ordered, feature.quantiles, tickers)
    top = _leading_tickers(ordered[::-1], feature.quantiles, tickers)
    today = memory.sides[date % len(memory.sides), f]
    for ticker in bottom:
        today[ticker] = -1
    for ticker in top:
        today[ticker] = 1
    for h, horizon in enumerate(outcomes.horizons):
        before = memory.sides[(date - horizon) % len(memory.sides), f]
        if before.any():
            share_new = (_share_new(bottom, before, -1) + _share_new(top, before, 1)) / 2
            measures.turnover_sums[f, h, 0] += share_new
            measures.turnover_sums[f, h, 1] += 1


@kernel
def _leading_tickers(ordered: Ints, quantiles: Bytes, tickers: Ints) -> Ints:
    """The tickers of the quantile with which some keys begin."""
    leading = np.empty(len(ordered), np.int64)
    count = 0
    for key in ordered:
        if quantiles[key & SLOT] != quantiles[ordered[0] & SLOT]:
            break
        leading[count] = tickers[key & SLOT]
        count += 1
    return leading[:count]


@kernel
def _share_new(tickers: Ints, before: Bytes, side: int) -> float:
    n_new = 0
    for ticker in tickers:
        n_new += before[ticker] != side
    return n_new / len(tickers)


@kernel
def _add_quantiles(
    f: int, h: int, start: int, feature: _Ranking, outcomes: Outcomes, measures: Measures
) -> None:
    """Add one date's returns by quantile. Where ties empty an outer quantile, the next serves."""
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
    for place in filled:
        measures.quantile_sums[f, h, place] += sums[place] / counts[place] - mean
        measures.quantile_counts[f, h, place] += 1
    low = filled[0]
    high = filled[-1]
    measures.spread_sums[f, h, 0] += sums[high] / counts[high] - sums[low] / counts[low]
    measures.spread_sums[f, h, 1] += sound_sums[high] / counts[high] - sound_sums[low] / counts[low]
    measures.spread_sums[f, h, 2] += 1
