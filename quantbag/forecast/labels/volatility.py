"""Realised volatility as a label, and the two classic forecasts of it.

All are of one bar's return, as a fraction.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from quantbag.forecast.features import rolling
from quantbag.forecast.features.spells import change, of_closes
from quantbag.market import Prices
from quantbag.timing import Floats

WINDOW = 63
FEWEST_RETURNS = 10
HAR_WINDOWS = (1, 5, 21)
"""A day, a week and a month (Corsi 2009)."""
PAST = "past_volatility_"
"""How the names begin of the features that come with the label."""
EWMA_DECAY = 0.94
"""RiskMetrics' daily figure."""
FLOOR = 0.1
"""A forecast counts as at least this share of the training mean, since a regression can forecast
under zero.
"""


def trailing(prices: Prices, window: int = WINDOW) -> Floats:
    """Root mean square return over each ticker's last bars; NaN until there are enough, or while it
    has not moved.
    """
    least = min(window, FEWEST_RETURNS)
    variance = _of_squares(prices, lambda squares: rolling.mean(squares, window, least))
    return np.sqrt(np.where(variance > 1e-16, variance, np.nan))


def realised(prices: Prices, horizon: int) -> Floats:
    """Root mean square of the ``horizon`` close-to-close returns after each bar."""

    def ahead(squares: Floats) -> Floats:
        means = rolling.mean(squares, horizon, horizon)
        return rolling.shifted(means[::-1], horizon)[::-1]

    return np.sqrt(_of_squares(prices, ahead))


def past(prices: Prices, window: int) -> Floats:
    """Root mean square of as many of the last ``window`` returns as there are."""
    return np.sqrt(_of_squares(prices, lambda squares: rolling.mean(squares, window, 1)))


def ewma(prices: Prices) -> Floats:
    def smoothed(squares: Floats) -> Floats:
        return np.asarray(pd.Series(squares).ewm(alpha=1 - EWMA_DECAY).mean())

    return np.sqrt(_of_squares(prices, smoothed))


def floored(forecast: Floats, baseline: Floats) -> Floats:
    return np.asarray(np.maximum(forecast, FLOOR * np.nan_to_num(baseline)))


def qlike(forecast: Floats, actual: Floats) -> Floats:
    """Patton's (2011) loss on the ratio of the variances: 0 for a perfect forecast, and harder on
    one that is low.
    """
    ratio = (actual / forecast) ** 2
    return np.asarray(ratio - np.log(ratio) - 1)


def _of_squares(prices: Prices, compute: Callable[[Floats], Floats]) -> Floats:
    """``compute`` on the squared returns of each ticker's own bars, never across a break
    in them.
    """

    def of_spell(close: Floats) -> Floats:
        return compute(change(close) ** 2)

    return np.asarray(np.maximum(of_closes(prices, of_spell).to_numpy(), 0))
