"""What the trades within a bar probably did: how far they ran past a stop, and in what order.

A stop fills at the first trade beyond its level. How far beyond depends on the size of a tick's
move, which a ticker's earlier bars show in two ways. The fewer ticks a bar has, the more often its
open or close is also its high or low. And where prices jump, closes lie beyond the levels that
their bars crossed, on average.

Where a bar reached both a stop and a profit target, the chance that each came first is that of a
Brownian motion with the same open and close. Distances here are in volatilities of one bar.

References
----------
Sparre Andersen (1953), "On sums of symmetrically dependent random variables".
Siegmund (1979), "Corrected diffusion approximations in certain random walk problems".
Broadie, Glasserman and Kou (1997), "A continuity correction for discrete barrier options".
"""

from typing import Any

import numpy as np

from quantbag.jit import inline, routine
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.ledger.layout import MarketArrays, Ticks

RANGE_BARS = 20
SHAPE_BARS = 2000
"""The memory, in bars, of the mean range, and of the figures that describe the ticks."""
MEAN_RANGE = np.sqrt(8 / np.pi)
"""That of a Brownian motion."""
OVERSHOOT_SLOPE = 0.5826 * np.sqrt(np.pi)
"""Of n ticks, the first is the highest once in sqrt(pi n), and a level is overshot by
0.5826 / sqrt(n).
"""
PRIOR_SHARE = 0.06
PRIOR_BARS = 2
"""Before a ticker has bars, this share of opens are taken to be highs, as with 90 ticks a bar."""
LEAST_JUMP_BARS = 60
WIDEST_RANGE = 4
"""A bar that is wider than this many of the usual units brings its own scale."""
LARGEST_OVERSHOOT = 0.6
MOST_REFLECTIONS = 1000


@routine
def catch_up(market: MarketArrays, ticks: Ticks, ticker: int, t: Any) -> None:
    """Add the ticker's bars before row ``t`` to its running figures."""
    keep = 1 - 1 / SHAPE_BARS
    for row in range(ticks.next_row, t):
        open_ = market.open[ticker, row]
        rise = (market.high[ticker, row] - open_) / abs(open_)
        fall = (open_ - market.low[ticker, row]) / abs(open_)
        move = (market.close[ticker, row] - open_) / abs(open_)
        width = rise + fall
        is_usable = not market.flags[ticker, row] & layout.BAD_OPEN
        if not (is_usable and width > 0 and min(rise, fall) >= 0 and -fall <= move <= rise):
            continue
        n_extremes = (rise == 0) + (fall == 0) + (move == rise) + (move == -fall)
        scale = max(ticks.mean_range, width / WIDEST_RANGE)
        # How far the close lies beyond each level that the bar crossed, summed over those levels.
        overrun = ((rise - fall) * move - (rise**2 + fall**2) / 2) / scale**2
        ticks.n_bars = keep * ticks.n_bars + 1
        ticks.at_extremes = keep * ticks.at_extremes + n_extremes / 4
        if ticks.n_bars > RANGE_BARS / 4:
            ticks.crossed = keep * ticks.crossed + width / scale
            ticks.overrun = keep * ticks.overrun + overrun
            ticks.overrun_squares = keep**2 * ticks.overrun_squares + overrun**2
        ticks.mean_range += (width - ticks.mean_range) / min(ticks.n_bars, RANGE_BARS)
    ticks.next_row = max(ticks.next_row, t)


@inline
def volatility_and_overshoot(ticks: Ticks, width: float) -> tuple[float, float]:
    """Return a bar's volatility, and the mean overshoot of a level, as fractions of the price.

    ``width`` is the range of the bar at hand, likewise.
    """
    mean_range = ticks.mean_range if ticks.n_bars else width
    share = (ticks.at_extremes + PRIOR_SHARE * PRIOR_BARS) / (ticks.n_bars + PRIOR_BARS)
    # Few ticks also leave the range short of a Brownian motion's, by an overshoot at each end.
    overshoot = OVERSHOOT_SLOPE * share / (MEAN_RANGE - 2 * OVERSHOOT_SLOPE * share)
    if ticks.n_bars > LEAST_JUMP_BARS:
        # The overrun holds for jumps too, but is noisy. It counts as far as it exceeds its error.
        excess = ticks.overrun / ticks.crossed - overshoot
        error_variance = ticks.overrun_squares / ticks.crossed**2
        if excess > 0 and excess**2 > error_variance:
            overshoot += excess - error_variance / excess
    volatility = mean_range * (1 + 2 * overshoot) / MEAN_RANGE
    return max(volatility, width / WIDEST_RANGE), overshoot * mean_range


@inline
def slippage(volatility: float, overshoot: float) -> float:
    """Return the slippage that averages ``overshoot`` once it is cut off at the bar's extreme."""
    return overshoot / (1 - min(overshoot / volatility, LARGEST_OVERSHOOT))


@inline
def _density(length: float) -> float:
    """Weigh the paths that, with their turns reflected into a straight line, have this length."""
    return float(np.exp(-(length**2) / 2))


@routine
def _first_then(travelled: float, start: float, first: float, then: float, close: float) -> float:
    """Weigh the paths from ``start`` that reach ``first`` before ``then``, and later that too."""
    between = abs(then - first)
    if between == np.inf:
        return 0.0
    total = 0.0
    for n_crossings in range(1, MOST_REFLECTIONS):
        is_odd = n_crossings % 2 == 1
        to_level = abs(start - first) if is_odd else abs(start - then)
        term = _density(travelled + to_level + n_crossings * between + abs(close - then))
        total += term if is_odd else -term
        if term <= 1e-6 * total:
            break
    return total


@inline
def _both(travelled: float, start: float, low: float, high: float, close: float) -> float:
    """Weigh the paths from ``start`` that reach two levels, in either order."""
    if start >= high:
        return _density(travelled + start - low + abs(close - low))
    low_first = _first_then(travelled, start, low, high, close)
    return low_first + _first_then(travelled, start, high, low, close)


@routine
def chance_of_profit(
    entry: float, stop: float, profit: float, close: float, reached_stop: bool
) -> float:
    """Return the chance that a position took its profit, in a bar that reached that level.

    Prices count from the open, in the position's favour. ``entry`` is where a limit order opened
    it within the bar, or 0 if it was held at the open.
    """
    if reached_stop:
        profit_first = _first_then(-entry, entry, profit, stop, close)
        return profit_first / _both(0.0, 0.0, stop, profit, close)
    after_entry = _density(-entry + profit - entry + abs(close - profit))
    after_entry -= _both(-entry, entry, stop, profit, close)
    at_any_time = _both(0.0, 0.0, entry, profit, close) - _both(0.0, 0.0, stop, profit, close)
    return after_entry / at_any_time


@inline
def happens(ticks: Ticks, chance: float) -> bool:
    """Decide an event so that, over a ticker's bars, as many happen as their chances add up to.

    The first goes the likelier way. To decide each that way would favour the nearer level.
    """
    ticks.chance_owed += min(chance, 1.0) if chance > 0 else 0.0
    if ticks.chance_owed <= 0.5:
        return False
    ticks.chance_owed -= 1
    return True
