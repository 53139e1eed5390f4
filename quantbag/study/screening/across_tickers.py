"""Measures each feature across the tickers of each date, in one pass over the feature matrix.

References
----------
Grinold and Kahn (2000), "Active Portfolio Management", on the information coefficient.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quantbag.forecast import Dataset
from quantbag.forecast.features.matrix import Singles
from quantbag.jit import kernel
from quantbag.study.screening.measures import Measures, Outcomes
from quantbag.study.screening.ranking import (
    SLOT,
    Bytes,
    Ranking,
    add_quantiles,
    correlation,
    count_both,
    inner_product,
    new_ranking,
    rank,
    sorted_keys,
    write_scores,
)
from quantbag.timing import Floats, Ints

FEWEST_TICKERS = 5
CELLS_AT_ONCE = 2**19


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
        feature_keys = sorted_keys(data[rows].X, edges)
        return_keys = sorted_keys(outcomes.returns[:, rows].T, edges)
        scores = np.zeros((n_features, edges[-1] - edges[0]), np.float32)
        _measure_dates(
            first, edges, feature_keys, return_keys, data.column, outcomes, memory, measures, scores
        )
        products += scores @ scores.T
        if progress:
            progress(first + len(edges) - 1, n_dates)
    return products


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
        feature = new_ranking(end - start)
        cut_feature = new_ranking(end - start)
        cut_returns = new_ranking(end - start)
        returns = [new_ranking(end - start) for _ in outcomes.horizons]
        n_returns = [
            rank(return_keys[day, h], everyone, 1, returns[h]) for h in range(len(returns))
        ]
        for f in range(feature_keys.shape[1]):
            keys = feature_keys[day, f]
            n_values = rank(keys, everyone, n_quantiles, feature)
            score = scores[f, start - edges[0] : end - edges[0]]
            varies = n_values >= FEWEST_TICKERS and write_scores(feature.ranks, score)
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
                n_both = count_both(x.ranks, y.ranks)
                if n_both < FEWEST_TICKERS:
                    continue
                if n_both < n_values:
                    x = cut_feature
                    rank(keys, y.ranks, n_quantiles, x)
                if n_both < n_returns[h]:
                    y = cut_returns
                    rank(return_keys[day, h], x.ranks, 1, y)
                ic = correlation(x.ranks, y.ranks)
                if np.isnan(ic):
                    continue
                measures.ic[f, h, date] = ic
                measures.comparable_ic[f, h, date] = ic * np.sqrt(n_both / n_returns[h])
                if n_both >= n_quantiles:
                    add_quantiles(f, h, start, x, outcomes, measures)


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
        measures.earned[f, h, date + 1] += inner_product(held, outcomes.next_bar[start:end])
        measures.earned[f, h, date + 2] += inner_product(held, outcomes.bar_after[start:end])


@kernel
def _add_turnover(
    date: int,
    f: int,
    feature: Ranking,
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
