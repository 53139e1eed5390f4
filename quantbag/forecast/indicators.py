"""The built-in features of one ticker. Each reads its own bars, and its value at a bar is known at that bar's close."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing


def lagged_return(bars: pd.DataFrame, lag: int) -> pd.Series:
    """Lag 1 is the return that ends at the decision's own close."""
    return bars["close"].pct_change().shift(lag - 1)


def lagged_volume_change(bars: pd.DataFrame, lag: int) -> pd.Series:
    return _traded(bars).pct_change().shift(lag - 1)


def window_return(bars: pd.DataFrame, window: int) -> pd.Series:
    return bars["close"].pct_change(window)


def volatility(bars: pd.DataFrame, window: int) -> pd.Series:
    """Root mean square of the returns, a bar."""
    return (bars["close"].pct_change() ** 2).rolling(window).mean() ** 0.5


def bar_range(bars: pd.DataFrame, window: int) -> pd.Series:
    return ((bars["high"] - bars["low"]) / bars["close"]).rolling(window).mean()


def gap(bars: pd.DataFrame, lag: int) -> pd.Series:
    return (bars["open"] / bars["close"].shift() - 1).shift(lag - 1)


def average_distance(bars: pd.DataFrame, window: int) -> pd.Series:
    return bars["close"] / bars["close"].rolling(window).mean() - 1


def rsi(bars: pd.DataFrame, window: int) -> pd.Series:
    """Wilder's index, 0 to 100: the smoothed rises' share of the smoothed moves, started from a plain mean."""

    def smooth(moves: pd.Series) -> pd.Series:
        started = moves.where(np.arange(len(moves)) > window, moves.rolling(window).mean())
        return started.ewm(alpha=1 / window, adjust=False).mean()

    change = bars["close"].diff()
    return 100 * smooth(change.clip(lower=0)) / smooth(change.abs())


def relative_volume(bars: pd.DataFrame, window: int) -> pd.Series:
    """Volume over its mean in the bars before."""
    return _traded(bars) / _traded(bars).shift().rolling(window, min_periods=1).mean()


def calendar(index: pd.DatetimeIndex) -> dict[str, pd.Index]:
    fields = {"weekday": index.day_of_week, "day": index.day, "month": index.month}
    return fields | ({"minute_of_day": index.hour * 60 + index.minute} if timing.is_intraday(index) else {})


def _traded(bars: pd.DataFrame) -> pd.Series:
    """Vendors write a volume of 0 where they have none."""
    return bars["volume"].where(bars["volume"] > 0)


class Indicator(NamedTuple):
    compute: Callable[[pd.DataFrame, int], pd.Series]
    windows: tuple[int, ...]


INDICATORS = {
    "lag": Indicator(lagged_return, (1, 2, 3, 4, 5)),
    "volume_lag": Indicator(lagged_volume_change, (1, 2, 3, 4, 5)),
    "return": Indicator(window_return, (5, 21, 63, 252)),
    "volatility": Indicator(volatility, (21,)),
    "range": Indicator(bar_range, (1,)),
    "gap": Indicator(gap, (1,)),
    "average_distance": Indicator(average_distance, (50,)),
    "rsi": Indicator(rsi, (14,)),
    "relative_volume": Indicator(relative_volume, (21,)),
}
