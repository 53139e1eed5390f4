"""The built-in features of one ticker.

Each reads its own bars, and its value at a bar is known at that bar's close.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.forecast.features import rolling
from quantbag.forecast.features.rolling import shifted
from quantbag.forecast.features.spells import Spell, change
from quantbag.timing import Floats

Compute = Callable[[Spell, int], Floats]
STANDARD = "alpha158"
STANDARD_WINDOWS = (5, 10, 20, 30, 60)


class Indicator(NamedTuple):
    compute: Compute
    windows: tuple[int, ...]
    fewest_bars: int | None = None
    """Set where the windows stand for spans of days. On longer bars they shrink, as far as this."""


def calendar(index: pd.DatetimeIndex) -> dict[str, pd.Index]:
    fields = {"weekday": index.day_of_week, "day": index.day, "month": index.month}
    return fields | (
        {"minute_of_day": index.hour * 60 + index.minute} if timing.is_intraday(index) else {}
    )


def _lagged(of_bar: Callable[[Spell], Floats]) -> Compute:
    """Lag 1 is the bar that ends at the decision's own close."""
    return lambda bars, lag: shifted(of_bar(bars), lag - 1)


def _rsi(bars: Spell, n: int) -> Floats:
    """Wilder's index, 0 to 100: the smoothed rises' share of the smoothed moves, started from a
    plain mean.
    """
    return 100 * bars.smoothed("rise", n) / bars.smoothed("move", n)


def _deviation(bars: Spell, series: str, other: str, n: int) -> Floats:
    """The sample standard deviation.

    ``other`` is any series, chosen so that the sums serve another feature too.
    """
    return np.asarray(np.sqrt(bars.over(rolling.moments, series, other, n)[1] / (n - 1)))


def _correlation(bars: Spell, series: str, other: str, n: int) -> Floats:
    _, xx, yy, xy = bars.over(rolling.moments, series, other, n)
    return np.asarray(xy / np.sqrt(xx * yy))


def _slope(bars: Spell, n: int) -> Floats:
    """Of the least-squares line through the closes, a bar."""
    _, _, tt, xt = bars.over(rolling.moments, "close", "time", n)
    return np.asarray(xt / tt)


def _off_trend(bars: Spell, n: int) -> Floats:
    return np.asarray(
        bars.over(rolling.moments, "close", "time", n)[0] - _slope(bars, n) * ((n - 1) / 2)
    )


def _top(bars: Spell, n: int) -> Floats:
    return np.asarray(bars.over(rolling.highest, "high", n)[0])


def _bottom(bars: Spell, n: int) -> Floats:
    return np.asarray(-bars.over(rolling.highest, "minus_low", n)[0])


def _age(bars: Spell, series: str, n: int) -> Floats:
    return np.asarray(bars.over(rolling.highest, series, n)[1] / n)


def _upper_shadow(bars: Spell) -> Floats:
    return np.asarray(bars.high - np.maximum(bars.open, bars.close))


def _lower_shadow(bars: Spell) -> Floats:
    return np.asarray(np.minimum(bars.open, bars.close) - bars.low)


def _shares(name: str, rise: str, move: str) -> dict[str, Compute]:
    """The rises' share of all the moves, the falls', and the first less the second."""
    return {
        f"{name}rise_share": lambda bars, n: bars.mean(rise, n) / bars.mean(move, n),
        f"{name}fall_share": lambda bars, n: 1 - bars.mean(rise, n) / bars.mean(move, n),
        f"{name}net_rise_share": lambda bars, n: 2 * bars.mean(rise, n) / bars.mean(move, n) - 1,
    }


OF_ONE_BAR: dict[str, Callable[[Spell], Floats]] = {
    "body": lambda bars: bars.close / bars.open - 1,
    "body_share": lambda bars: (bars.close - bars.open) / bars.height,
    "height": lambda bars: bars.height / bars.open,
    "upper_shadow": lambda bars: _upper_shadow(bars) / bars.open,
    "upper_shadow_share": lambda bars: _upper_shadow(bars) / bars.height,
    "lower_shadow": lambda bars: _lower_shadow(bars) / bars.open,
    "lower_shadow_share": lambda bars: _lower_shadow(bars) / bars.height,
    "lean": lambda bars: (2 * bars.close - bars.high - bars.low) / bars.open,
    "lean_share": lambda bars: (2 * bars.close - bars.high - bars.low) / bars.height,
    "to_open": lambda bars: bars.open / bars.close - 1,
    "to_high": lambda bars: bars.high / bars.close - 1,
    "to_low": lambda bars: bars.low / bars.close - 1,
    "to_typical": lambda bars: (bars.high + bars.low + bars.close) / 3 / bars.close - 1,
}
OF_A_WINDOW: dict[str, Compute] = {
    "return": lambda bars, n: change(bars.close, n),
    "average_distance": lambda bars, n: bars.close / bars.mean("close", n) - 1,
    "deviation": lambda bars, n: _deviation(bars, "close", "time", n) / bars.close,
    "slope": lambda bars, n: _slope(bars, n) / bars.close,
    "trend_r2": lambda bars, n: _correlation(bars, "close", "time", n) ** 2,
    "trend_distance": lambda bars, n: _off_trend(bars, n) / bars.close,
    "to_highest": lambda bars, n: _top(bars, n) / bars.close - 1,
    "to_lowest": lambda bars, n: _bottom(bars, n) / bars.close - 1,
    "to_upper_quintile": lambda bars, n: (
        bars.over(rolling.quintiles, "close", n)[1] / bars.close - 1
    ),
    "to_lower_quintile": lambda bars, n: (
        bars.over(rolling.quintiles, "close", n)[0] / bars.close - 1
    ),
    "percentile": lambda bars, n: rolling.rank(bars.close, n),
    "stochastic": lambda bars, n: (
        (bars.close - _bottom(bars, n)) / (_top(bars, n) - _bottom(bars, n))
    ),
    "since_high": lambda bars, n: _age(bars, "high", n),
    "since_low": lambda bars, n: _age(bars, "minus_low", n),
    "high_after_low": lambda bars, n: _age(bars, "minus_low", n) - _age(bars, "high", n),
    "volume_correlation": lambda bars, n: _correlation(bars, "close", "log_volume", n),
    "change_correlation": lambda bars, n: _correlation(bars, "returns", "log_volume_change", n),
    "up_bars": lambda bars, n: bars.mean("rose", n),
    "down_bars": lambda bars, n: bars.mean("fell", n),
    "net_up_bars": lambda bars, n: bars.mean("rose", n) - bars.mean("fell", n),
    **_shares("", "rise", "move"),
    "volume_average": lambda bars, n: bars.mean("traded", n) / bars.traded,
    "volume_deviation": lambda bars, n: (
        _deviation(bars, "traded", "weighted_move", n) / bars.traded
    ),
    "move_variation": lambda bars, n: (
        np.sqrt(bars.over(rolling.moments, "traded", "weighted_move", n)[2] / (n - 1))
        / bars.mean("weighted_move", n)
    ),
    **_shares("volume_", "volume_rise", "volume_move"),
}
"""The standard set is ``OF_ONE_BAR`` and these at each of its windows: the kinds of Qlib's
Alpha158.
"""

INDICATORS = {
    "lag": Indicator(_lagged(lambda bars: bars.returns), (1, 2, 3, 4, 5)),
    "volume_lag": Indicator(_lagged(lambda bars: bars.volume_change), (1, 2, 3, 4, 5)),
    "return": Indicator(OF_A_WINDOW["return"], (5, 21, 63, 252), 1),
    "volatility": Indicator(lambda bars, n: np.sqrt(bars.mean("squared_returns", n)), (21,), 6),
    "range": Indicator(lambda bars, n: bars.mean("range", n), (1,)),
    "gap": Indicator(_lagged(lambda bars: bars.open / shifted(bars.close, 1) - 1), (1,)),
    "average_distance": Indicator(OF_A_WINDOW["average_distance"], (50,), 2),
    "carry": Indicator(lambda bars, n: bars.mean("carry", n, least=1), (1,)),
    "rsi": Indicator(_rsi, (14,)),
    "relative_volume": Indicator(
        lambda bars, n: bars.traded / bars.mean("traded_before", n, least=1), (21,), 3
    ),
}
INDICATORS |= {kind: Indicator(_lagged(of_bar), (1,)) for kind, of_bar in OF_ONE_BAR.items()}
INDICATORS |= {
    kind: Indicator(compute, (20,))
    for kind, compute in OF_A_WINDOW.items()
    if kind not in INDICATORS
}
