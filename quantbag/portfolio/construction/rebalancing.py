"""When decisions are made, and how much of the book each one replaces."""

from typing import Literal

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio.periods import period_ends, period_starts
from quantbag.timing import Bools, Floats, Ints

Calendar = Literal[
    "day", "week", "month", "quarter", "year",
    "day_end", "week_end", "month_end", "quarter_end", "year_end",
]  # fmt: skip
DUST = 1e-12
"""A weight this small is what rounding left of zero."""


def on_schedule(prices: Prices, every: int | str) -> Bools:
    """Mark every nth bar, or the first or the last bar of each period of the market's calendar."""
    if isinstance(every, int):
        is_due = np.zeros(len(prices), bool)
        is_due[::every] = True
        return is_due
    if every.endswith("_end"):
        return period_ends(prices, every.removesuffix("_end"))
    return period_starts(prices.index, every)


def after_silence(has_forecast: Bools) -> Bools:
    """The bars on which forecasts arrive after a bar with none, as a monthly vendor's do."""
    return np.asarray(has_forecast & ~np.r_[False, has_forecast[:-1]])


def newest(values: Floats, rows: Ints) -> Floats:
    """At each of ``rows``, each ticker's newest value since the row before.

    A ticker then misses no rebalancing for a holiday.
    """
    span = values[rows[0] : rows[-1] + 1]
    if len(span) == len(rows):
        return span
    found = values[rows]
    has_any = np.logical_or.reduceat(~np.isnan(span), np.r_[0, rows[:-1] + 1 - rows[0]])
    decisions, columns = np.nonzero(has_any & np.isnan(found))
    bars_back = 0
    while len(decisions):
        bars_back += 1
        earlier = values[rows[decisions] - bars_back, columns]
        found[decisions, columns] = earlier
        is_missing = np.isnan(earlier)
        decisions = decisions[is_missing]
        columns = columns[is_missing]
    return found


def in_tranches(weights: pd.DataFrame, eligible: pd.DataFrame, count: int) -> pd.DataFrame:
    """Give each decision 1 / ``count`` of the money, for ``count`` decisions.

    References
    ----------
    Jegadeesh and Titman (1993), "Returns to buying winners and selling losers".
    """
    book = weights.rolling(count, min_periods=1).sum() / count
    return book.where(eligible & (book.abs() > DUST), 0.0)
