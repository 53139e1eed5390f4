"""Measures features through time: do their high dates come before a ticker's high returns?

That serves where the tickers of a date cannot be ranked: there are too few, or they share the
feature, which is then set against their mean return. Each ticker's figures count alike.

References
----------
Stambaugh (1999), "Predictive regressions", on the bias of a slow predictor.
Hjalmarsson (2010), "Predicting global stock returns", on recursive demeaning.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quantbag.forecast import Dataset
from quantbag.forecast.features.matrix import Singles
from quantbag.jit import ZERO, kernel
from quantbag.study.screening.measures import Measures, Outcomes
from quantbag.study.screening.ranking import (
    SLOT,
    Ranking,
    add_quantiles,
    new_ranking,
    rank,
    sorted_keys,
    write_scores,
)
from quantbag.timing import Floats, Ints

FEWEST_VALUES = 5
ROWS_AT_ONCE = 2**14


class _Series(NamedTuple):
    """One ticker's rows, or the market's."""

    features: Ints
    """Their places among the measures."""
    dates: Ints
    values: Singles
    """Row x feature."""
    outcomes: Outcomes


def measure_through_time(
    data: Dataset, features: Ints, outcomes: Outcomes, measures: Measures
) -> Floats:
    """Fill in the ``measures`` of some features. Give feature x date: their summed ranks."""
    for array in measures:
        array[features] = 0
    counts = np.zeros(measures.ic.shape, np.float32)
    scores = np.zeros((len(measures.ic), measures.ic.shape[2]), np.float32)
    for series in _all_series(data, features, outcomes):
        edges = np.array([0, len(series.dates)])
        (feature_keys,) = sorted_keys(series.values, edges)
        (return_keys,) = sorted_keys(series.outcomes.returns.T, edges)
        _measure_series(series, feature_keys, return_keys, measures, counts, scores)
    for f in features:
        measures.ic[f] /= np.where(counts[f] > 0, counts[f], np.nan)
        measures.comparable_ic[f] /= np.maximum(counts[f], 1)
    return scores[features].astype(float)


def _all_series(data: Dataset, features: Ints, outcomes: Outcomes) -> Iterator[_Series]:
    """Yield the market with the features that its tickers share, then each ticker with the rest."""
    dates, starts, date_of_row = np.unique(data.row, return_index=True, return_inverse=True)
    of_first_ticker = data[starts].X[:, features]
    is_shared = np.ones(len(features), bool)
    for first in range(0, len(data), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        values = data[rows].X[:, features]
        others = of_first_ticker[date_of_row[rows]]
        is_shared &= ((values == others) | (np.isnan(values) & np.isnan(others))).all(axis=0)
    horizons, *by_row = outcomes
    if is_shared.any():
        means = Outcomes(horizons, *(_means_by_date(array, starts) for array in by_row))
        values = np.ascontiguousarray(of_first_ticker[:, is_shared])
        yield _Series(features[is_shared], dates, values, means)
    if is_shared.all():
        return
    by_ticker = np.argsort(data.column, kind="stable")
    for its_rows in np.split(by_ticker, np.flatnonzero(np.diff(data.column[by_ticker])) + 1):
        values = data[its_rows].X.take(features[~is_shared], axis=1)
        its_outcomes = Outcomes(horizons, *(array.take(its_rows, axis=-1) for array in by_row))
        yield _Series(features[~is_shared], data.row[its_rows], values, its_outcomes)


def _means_by_date(by_row: Singles, starts: Ints) -> Singles:
    counts = np.add.reduceat(np.isfinite(by_row), starts, axis=-1)
    sums = np.add.reduceat(np.nan_to_num(by_row), starts, axis=-1, dtype=float)
    return np.ascontiguousarray(sums / np.where(counts > 0, counts, np.nan), np.float32)


@kernel
def _measure_series(
    series: _Series,
    feature_keys: Ints,
    return_keys: Ints,
    measures: Measures,
    counts: Singles,
    scores: Singles,
) -> None:
    """Add one series to the measures. ``counts`` are of the series in each date's sum."""
    dates = series.dates
    n_quantiles = measures.quantile_sums.shape[2]
    everyone = np.zeros(len(dates), np.float32)
    feature = new_ranking(len(dates))
    returns = new_ranking(len(dates))
    x = np.zeros(len(dates), np.float32)
    y = np.zeros(len(dates), np.float32)
    for place, f in enumerate(series.features):
        n_values = rank(feature_keys[place], everyone, n_quantiles, feature)
        if n_values < FEWEST_VALUES or not write_scores(feature.ranks, x):
            continue
        for slot, date in enumerate(dates):
            scores[f, date] += x[slot]
        for h, horizon in enumerate(series.outcomes.horizons):
            _add_earnings(x, series, horizon, measures.earned[f, h])
            _add_turnover(feature, n_values, horizon, measures.turnover_sums[f, h])
        for h in range(len(return_keys)):
            n_both = rank(feature_keys[place], series.outcomes.returns[h], n_quantiles, feature)
            rank(return_keys[h], feature.ranks, 1, returns)
            vary = write_scores(feature.ranks, x) and write_scores(returns.ranks, y)
            if n_both < FEWEST_VALUES or not vary:
                continue
            known = np.flatnonzero(~np.isnan(feature.ranks))
            _add_products(f, h, known, dates, x, y, measures, counts)
            if n_both >= n_quantiles:
                add_quantiles(f, h, ZERO, feature, series.outcomes, measures)


@kernel
def _add_products(
    f: int,
    h: int,
    known: Ints,
    dates: Ints,
    x: Singles,
    y: Singles,
    measures: Measures,
    counts: Singles,
) -> None:
    """Add each date's part in the correlation of two scores, so scaled that it is their mean.

    Centred on the whole sample, a low price comes before a high return even on a random walk. So
    the comparable form centres the feature on its past, and the returns on those still to come.
    """
    n = len(known)
    x_so_far = 0.0
    y_to_come = 0.0
    for done, slot in enumerate(known):
        x_so_far += x[slot]
        unbiased = (x[slot] - x_so_far / (done + 1)) * (y[slot] - y_to_come / (n - done))
        y_to_come -= y[slot]
        measures.ic[f, h, dates[slot]] += n * x[slot] * y[slot]
        measures.comparable_ic[f, h, dates[slot]] += n * unbiased
        counts[f, h, dates[slot]] += 1


@kernel
def _add_earnings(score: Singles, series: _Series, horizon: int, earned: Singles) -> None:
    held = 0.0
    for slot, date in enumerate(series.dates):
        held += 2 / (horizon + 1) * (score[slot] - held)
        if date + 2 < len(earned):
            earned[date + 1] += held * series.outcomes.next_bar[slot]
            earned[date + 2] += held * series.outcomes.bar_after[slot]


@kernel
def _add_turnover(feature: Ranking, count: int, horizon: int, sums: Floats) -> None:
    """Add the share of each outer quantile's bars that were not in it a horizon before."""
    ranks, quantiles, ordered = feature
    for outer in (quantiles[ordered[0] & SLOT], quantiles[ordered[count - 1] & SLOT]):
        n_held = 0
        n_new = 0
        for slot in range(horizon, len(ranks)):
            if not np.isnan(ranks[slot]) and quantiles[slot] == outer:
                n_held += 1
                n_new += np.isnan(ranks[slot - horizon]) or quantiles[slot - horizon] != outer
        if n_held:
            sums[0] += n_new / n_held
            sums[1] += 1
