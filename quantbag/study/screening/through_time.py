"""Measures a feature through time: do its high dates come before a ticker's high returns?

That serves where the tickers of a date cannot be ranked: there are too few, or they share the
feature, which is then set against their mean return.

References
----------
Stambaugh (1999), "Predictive regressions", on the bias of a slow predictor.
Hjalmarsson (2010), "Predicting global stock returns", on recursive demeaning.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from quantbag.forecast import Dataset
from quantbag.forecast.features.matrix import Singles
from quantbag.study.screening.measures import Measures, Outcomes
from quantbag.timing import Bools, Floats

Panel = Callable[[Singles], pd.DataFrame]
"""Lays a value for each row out as time x ticker."""


def measure_through_time(data: Dataset, f: int, outcomes: Outcomes, measures: Measures) -> Floats:
    """Fill in the ``measures`` of feature ``f``, and give its mean standard rank on each date."""
    values = data.feature(data.names[f])
    n_dates = measures.ic.shape[2]
    for array, blank in zip(measures, Measures.empty(1, 1, 1, 1), strict=True):
        array[f] = blank.flat[0]
    panel = _layout(data, values, n_dates)
    feature = panel(values)
    next_bar = panel(outcomes.next_bar)
    bar_after = panel(outcomes.bar_after)
    scores = _standard_ranks(feature)
    for h, horizon in enumerate(outcomes.horizons):
        returns = panel(outcomes.returns[h]).where(feature.notna())
        known = feature.where(returns.notna())
        x = _standard_ranks(known)
        y = _standard_ranks(returns)
        measures.ic[f, h] = _mean_by_date(x * y)
        measures.comparable_ic[f, h] = np.nan_to_num(_mean_by_date(_without_hindsight(x, y)))
        book = scores.fillna(0).ewm(span=horizon, adjust=False).mean()
        earned = (book * next_bar).shift(1, fill_value=0) + (book * bar_after).shift(
            2, fill_value=0
        )
        measures.earned[f, h] = earned.sum(axis=1)
        quantiles = _quantiles(known.where(x.notna()), measures.quantile_sums.shape[2])
        if np.isfinite(quantiles).any():
            sound_returns = panel(outcomes.without_doubts[h]).where(returns.notna())
            _set_quantiles(f, h, quantiles, returns, sound_returns, measures)
            measures.turnover_sums[f, h] = _turnover(quantiles, horizon), 1
    return np.nan_to_num(_mean_by_date(scores))


def _layout(data: Dataset, values: Singles, n_dates: int) -> Panel:
    """Choose a column for each ticker, or one of their mean where they all share the values."""

    def by_ticker(by_row: Singles) -> pd.DataFrame:
        panel = np.full((n_dates, data.column.max() + 1), np.nan)
        panel[data.row, data.column] = by_row
        return pd.DataFrame(panel)

    def of_market(by_row: Singles) -> pd.DataFrame:
        return pd.DataFrame(_mean_by_date(by_ticker(by_row)))

    panel = by_ticker(values)
    is_everywhere = panel.count(axis=1).isin([0]) | (
        panel.count(axis=1) == np.bincount(data.row, minlength=n_dates)
    )
    differs = panel.max(axis=1) > panel.min(axis=1)
    return of_market if is_everywhere.all() and not differs.any() else by_ticker


def _standard_ranks(panel: pd.DataFrame) -> pd.DataFrame:
    """Each column's ranks through time, with mean 0 and variance 1; NaN where they are all tied."""
    ranks = panel.rank()
    return (ranks - ranks.mean()) / ranks.std(ddof=0)


def _mean_by_date(panel: pd.DataFrame) -> Floats:
    means: Floats = panel.mean(axis=1).to_numpy()
    return means


def _without_hindsight(x: pd.DataFrame, y: pd.DataFrame) -> pd.DataFrame:
    """The products, with the feature centred on its past and the returns on those still to come.

    Centred on the whole sample, a low price comes before a high return even on a random walk.
    """
    return (x - x.expanding().mean()) * (y - y[::-1].expanding().mean()[::-1])


def _quantiles(panel: pd.DataFrame, n_quantiles: int) -> Floats:
    """Each value's quantile among its column's, from 0. Ties stay together."""
    share_below = (panel.rank() - 1) / (panel.count() - 1)
    quantiles: Floats = np.ceil((share_below.to_numpy() * n_quantiles).round(9)).clip(min=1) - 1
    return quantiles


def _outer(quantiles: Floats) -> tuple[Bools, Bools]:
    """Where a column is in its lowest quantile that has any values, and in its highest."""
    return quantiles == np.fmin.reduce(quantiles), quantiles == np.fmax.reduce(quantiles)


def _set_quantiles(
    f: int,
    h: int,
    quantiles: Floats,
    returns: pd.DataFrame,
    sound_returns: pd.DataFrame,
    measures: Measures,
) -> None:
    n_quantiles = measures.quantile_sums.shape[2]
    known = np.isfinite(quantiles)
    places = quantiles[known].astype(int)
    above_mean = (returns - returns.mean()).to_numpy()
    sound_above_mean = (sound_returns - sound_returns.mean()).to_numpy()
    measures.quantile_sums[f, h] = np.bincount(places, above_mean[known], n_quantiles)
    measures.quantile_counts[f, h] = np.bincount(places, minlength=n_quantiles)
    bottom, top = _outer(quantiles)
    spreads = [panel[top].mean() - panel[bottom].mean() for panel in (above_mean, sound_above_mean)]
    measures.spread_sums[f, h] = *spreads, 1


def _turnover(quantiles: Floats, horizon: int) -> float:
    """The share of the bars in the two outer quantiles that were not there a horizon before."""
    shares = [
        (side[horizon:] & ~side[:-horizon]).sum() / max(side[horizon:].sum(), 1)
        for side in _outer(quantiles)
    ]
    return float(np.mean(shares))
