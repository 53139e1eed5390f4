"""When decisions are made, and how much of the book each one replaces."""

from typing import Literal

import numpy as np
import pandas as pd

from quantbag.timing import Bools, Ints

Calendar = Literal["day", "week", "month", "quarter", "year"]
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
DUST = 1e-12
"""A weight this small is what rounding left of zero."""


def on_schedule(index: pd.DatetimeIndex, every: int | str) -> Bools:
    """Every nth bar, or the first bar of each period of the calendar.

    The last bar of a month cannot serve: only the bar after it shows that it was the last.
    """
    if isinstance(every, int):
        return np.asarray(np.arange(len(index)) % every == 0)
    periods = index.tz_localize(None).to_period(PERIODS[every]).asi8
    return np.asarray(np.diff(periods, prepend=periods[0] - 1) != 0)


def after_silence(has_forecast: Bools) -> Bools:
    """The bars on which forecasts arrive after a bar with none, as a monthly vendor's do."""
    return np.asarray(has_forecast & ~np.r_[False, has_forecast[:-1]])


def newest(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """At each of ``rows``, the newest value since the row before.

    A ticker then misses no rebalancing for a holiday.
    """
    span = frame.iloc[rows[0] : rows[-1] + 1]
    if len(span) == len(rows):
        return span
    next_decision = np.searchsorted(rows, np.arange(rows[0], rows[-1] + 1))
    return span.groupby(next_decision).last().set_axis(frame.index[rows])


def in_tranches(weights: pd.DataFrame, eligible: pd.DataFrame, count: int) -> pd.DataFrame:
    """Give each decision 1 / ``count`` of the money, for ``count`` decisions.

    References
    ----------
    Jegadeesh and Titman (1993), "Returns to buying winners and selling losers".
    """
    book = weights.rolling(count, min_periods=1).sum() / count
    return book.where(eligible & (book.abs() > DUST), 0.0)
