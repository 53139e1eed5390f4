"""The triple barrier: where each decision's trade would end, by the same rules as the ledger's exits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from quantbag import timing
from quantbag.forecast import volatility
from quantbag.forecast.targets import TripleBarrier
from quantbag.market import Prices
from quantbag.timing import Bools, Floats, Ints

LOSS, TIME, PROFIT = -1, 0, 1


@dataclass(frozen=True, eq=False)
class Trades:
    """The trade that each decision would open. Arrays are time x ticker, by the row of the decision."""

    target: TripleBarrier
    side: Floats
    """1 or -1, or 0 where the formula takes neither. Without a formula, the label is that of a long trade."""
    volatility: Floats
    """The unit of the barriers, known at the decision."""
    gain: Floats
    """The trade's return, with the sign of its side; NaN until it has ended."""
    end: Ints
    """The row on which it ends; ``timing.NEVER`` until then."""
    held: Ints
    """The ticker's own bars until it ends, from 1 to the horizon."""
    touch: Ints
    """What ends it: ``LOSS``, ``PROFIT``, or ``TIME``, which leaves the time to a barrier censored."""

    @cached_property
    def stakes(self) -> tuple[Floats, Floats]:
        """The return to expect of a trade that wins, and of one that loses, both positive.

        Gaps and time limits keep these from being the barriers. So each is the mean, in volatilities, of the ticker's
        trades that have ended so far, and of one at the barrier to begin with.
        """
        n_rows, n_tickers = self.end.shape
        size, means = np.abs(self.gain) / self.volatility, []
        for kept, barrier in ((self.gain > 0, self.target.profit), (self.gain <= 0, self.target.loss)):
            cells = self.end[kept] * n_tickers + np.nonzero(kept)[1]
            total, count = (
                np.bincount(cells, weights, self.end.size).reshape(n_rows, n_tickers).cumsum(axis=0)
                for weights in (size[kept], None)
            )
            means.append((total + (barrier or 1.0)) / (count + 1) * self.volatility)
        return means[0], means[1]


def barrier_trades(prices: Prices, target: TripleBarrier, side: Floats, horizon: int, fill: timing.Fill) -> Trades:
    unit, price = volatility.trailing(prices, target.volatility_window), prices.fill_prices(fill)
    open_ = np.where(prices.unusable_opens(), np.nan, prices.open)
    high, low, close = (frame.to_numpy() for frame in (prices.high, prices.low, prices.close))
    gain, end = np.full(price.shape, np.nan), np.full(price.shape, timing.NEVER)
    held, touch = np.zeros(price.shape, np.int32), np.zeros(price.shape, np.int8)
    levels = (target.profit or np.inf, target.loss or np.inf)
    for column in range(price.shape[1]):
        rows = np.flatnonzero(~np.isnan(close[:, column]))
        for spell in np.split(rows, np.flatnonzero(np.diff(timing.spells(prices.index[rows]))) + 1):
            own = np.array([each[spell, column] for each in (price, open_, high, low, close, unit, side)], float)
            gains, exits, bars, touches = _walk(own, *levels, horizon, timing.fill_lag(fill), fill == "next_open")
            gain[spell, column], held[spell, column], touch[spell, column] = gains, bars, touches
            end[spell[exits >= 0], column] = spell[exits[exits >= 0]]
    return Trades(target, side, unit, gain, end, held, touch)


@njit(cache=True, nogil=True)
def _walk(
    bars: Floats, profit: float, loss: float, horizon: int, lag: int, at_open: bool
) -> tuple[Floats, Ints, Ints, Ints]:
    """For each of one ticker's bars: its trade's gain, last bar (-1 if it has not ended), length and ending."""
    price, open_, high, low, close, unit, sides = bars[0], bars[1], bars[2], bars[3], bars[4], bars[5], bars[6]
    n = len(price)
    gains, exits = np.full(n, np.nan), np.full(n, -1, np.int64)
    lengths, touches = np.zeros(n, np.int64), np.zeros(n, np.int64)
    for decision in range(n - lag):
        side, entry = sides[decision], decision + lag
        if side == 0 or np.isnan(unit[decision]):
            continue
        # Prices are multiplied by the side, so that a short's profit is upwards too.
        take = side * price[entry] * (1 + side * profit * unit[decision])
        stop = side * price[entry] * (1 - side * loss * unit[decision])
        first = entry if at_open and not np.isnan(open_[entry]) else entry + 1
        touch, out = TIME, np.nan
        for bar in range(first, min(entry + horizon + 1, n)):
            opened, length = side * open_[bar], bar + 1 - first
            ordered = touch != TIME or bar == entry + horizon
            best, worst = (high[bar], low[bar]) if side > 0 else (-low[bar], -high[bar])
            if ordered and at_open and not np.isnan(opened):
                out, length = opened, length - 1
            elif touch != TIME:
                out = side * price[bar]
            elif np.isnan(best + worst):  # With no range, a level is tested at the close and the exit is an order.
                touch = LOSS if side * close[bar] <= stop else PROFIT if side * close[bar] >= take else TIME
                out = side * price[bar] if ordered or (touch != TIME and lag == 0) else np.nan
            elif bar > entry and (opened <= stop or opened >= take):
                out, touch = opened, LOSS if opened <= stop else PROFIT
            elif worst <= stop or best > take:  # Where both are touched, the stop is taken to come first.
                out, touch = (stop, LOSS) if worst <= stop else (take, PROFIT)
            elif ordered:
                out = side * price[bar]
            if not np.isnan(out):
                gains[decision], exits[decision] = out / price[entry] - side, bar
                lengths[decision], touches[decision] = max(1, min(length, horizon)), touch
                break
    return gains, exits, lengths, touches


def open_trades(trades: Trades, taken: Bools, limit: Ints) -> Ints:
    """Time x ticker: the row of the decision whose trade is open after each close; -1 where none is.

    A ticker has one trade at a time. Once it has ended, the next decision that is ``taken`` opens another. ``limit``
    is the row at which a trade is over at the latest, since one that meets a break in the bars has no end.
    """
    source, current = np.empty(taken.shape, np.int64), np.full(taken.shape[1], -1)
    until = np.zeros(taken.shape[1], np.int64)
    for row in range(len(taken)):
        free = until <= row
        current = np.where(free, np.where(taken[row], row, -1), current)
        until = np.where(free & taken[row], np.minimum(trades.end[row], limit[row]), until)
        source[row] = current
    return source
