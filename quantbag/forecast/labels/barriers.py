"""The triple barrier: where each decision's trade would end, by the same rules as the ledger's
exits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag import timing
from quantbag.forecast.labels import volatility
from quantbag.forecast.labels.targets import TripleBarrier
from quantbag.market import Prices
from quantbag.market.delistings import delisted_trades
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.ledger.brackets import Bracket, TickerBars, bracket_trades
from quantbag.timing import Bools, Floats, Ints

LOSS = -1
TIME = 0
PROFIT = 1


@dataclass(frozen=True, eq=False)
class Trades:
    """The trade that each decision would open.

    Arrays are time x ticker, by the row of the decision.
    """

    target: TripleBarrier
    side: Floats
    """1 or -1, or 0 where the formula takes neither.

    Without a formula, the label is that of a long trade.
    """
    volatility: Floats
    """The unit of the barriers, known at the decision."""
    gain: Floats
    """The trade's return, with the sign of its side; NaN until it has ended."""
    end: Ints
    """The row on which it ends; ``timing.NEVER`` until then."""
    held: Ints
    """The ticker's own bars until it ends, from 1 to the horizon."""
    touch: Ints
    """What ends it: ``LOSS``, ``PROFIT`` or ``TIME``."""
    wait: Ints
    """The bars until a barrier is touched, from 1; the horizon plus 1 where none is."""

    @cached_property
    def stakes(self) -> tuple[Floats, Floats]:
        """The return to expect of a trade that wins, and of one that loses, both positive.

        Gaps and time limits keep these from being the barriers. So each is the mean, in
        volatilities, of the ticker's trades that have ended so far, and of one at the barrier to
        begin with.
        """
        size = np.abs(self.gain) / self.volatility
        means = []
        for kept, barrier in (
            (self.gain > 0, self.target.profit),
            (self.gain <= 0, self.target.loss),
        ):
            total, count = timing.totals_so_far(size, self.end, kept)
            means.append((total + (barrier or 1.0)) / (count + 1) * self.volatility)
        return means[0], means[1]


def barrier_trades(
    prices: Prices, target: TripleBarrier, side: Floats, horizon: int, fill: timing.Fill
) -> Trades:
    """Follow the trade that each decision would open, within each unbroken run of bars."""
    unit = volatility.trailing(prices, target.volatility_window)
    panels = _bar_panels(prices, fill)
    bracket = Bracket(
        profit=float(target.profit or np.inf),
        loss=float(target.loss or np.inf),
        horizon=horizon,
        lag=timing.fill_lag(fill),
        fills_at_open=fill == "next_open",
    )
    gain = np.full(side.shape, np.nan)
    end = np.full(side.shape, timing.NEVER)
    held, touch, wait = np.zeros((3, *side.shape), np.int32)
    for column in range(side.shape[1]):
        rows_with_bars = np.flatnonzero(~np.isnan(panels.close[:, column]))
        breaks = np.flatnonzero(np.diff(timing.spells(prices.index[rows_with_bars]))) + 1
        for rows in np.split(rows_with_bars, breaks):
            bars = TickerBars(*(panel[rows, column].astype(float) for panel in panels))
            sides = side[rows, column].astype(float)
            outcomes = bracket_trades(bars, bracket, sides, unit[rows, column].astype(float))
            ended = ~np.isnan(outcomes.gain)
            gain[rows, column] = outcomes.gain
            end[rows[ended], column] = rows[outcomes.last_row[ended]]
            held[rows, column] = outcomes.bars_held
            touch[rows[outcomes.reason == layout.STOP_LOSS], column] = LOSS
            touch[rows[outcomes.reason == layout.TAKE_PROFIT], column] = PROFIT
            wait[rows, column] = outcomes.bars_to_touch
    delisted = delisted_trades(prices, fill, horizon)
    for row, column, final_return, last_row in zip(*delisted, strict=True):
        cell = row, column
        if np.isnan(gain[cell]) and side[cell] and not np.isnan(unit[cell]):
            gain[cell] = side[cell] * final_return
            end[cell] = last_row
            held[cell] = min(last_row - row, horizon)
            wait[cell] = horizon + 1
    return Trades(target, side, unit, gain, end, held, touch, wait)


def _bar_panels(prices: Prices, fill: timing.Fill) -> TickerBars:
    """Return every ticker's bars, time x ticker, without the opens and ranges that are unusable."""
    high = prices.high.to_numpy()
    low = prices.low.to_numpy()
    close = prices.close.to_numpy()
    moved = (high > low) & (low > 0)
    # A bar of one price has a range only in a ticker that has shown one. A fund's never do.
    has_range = moved | (np.logical_or.accumulate(moved) & (high == low))
    return TickerBars(
        fill_price=prices.fill_prices(fill),
        open=np.where(prices.unusable_opens(), np.nan, prices.open),
        high=np.where(has_range, np.maximum(high, close), np.nan),
        low=np.where(has_range, np.minimum(low, close), np.nan),
        close=close,
    )


def open_trades(trades: Trades, taken: Bools, limit: Ints) -> Ints:
    """Time x ticker: the row of the decision whose trade is open after each close; -1 where none
    is.

    A ticker has one trade at a time. Once it has ended, the next decision that is ``taken`` opens
    another. ``limit`` is the row at which a trade is over at the latest, since one that meets a
    break in the bars has no end.
    """
    source = np.empty(taken.shape, np.int64)
    current = np.full(taken.shape[1], -1)
    until = np.zeros(taken.shape[1], np.int64)
    for row in range(len(taken)):
        free = until <= row
        current = np.where(free, np.where(taken[row], row, -1), current)
        until = np.where(free & taken[row], np.minimum(trades.end[row], limit[row]), until)
        source[row] = current
    return source
