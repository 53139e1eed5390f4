"""The triple barrier: where each decision's trade would end, by the same rules as the ledger's
exits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag import timing
from quantbag.forecast.labels import volatility
from quantbag.forecast.labels.targets import TripleBarrier
from quantbag.jit import kernel
from quantbag.market import Prices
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
    unit = volatility.trailing(prices, target.volatility_window)
    price = prices.fill_prices(fill)
    open_ = np.where(prices.unusable_opens(), np.nan, prices.open)
    high, low, close = (frame.to_numpy() for frame in (prices.high, prices.low, prices.close))
    spread = (high > low) & (low > 0)
    ranged = spread | (
        np.logical_or.accumulate(spread) & (high == low)
    )  # A fund's bars never have a range.
    high = np.where(ranged, np.maximum(high, close), np.nan)
    low = np.where(ranged, np.minimum(low, close), np.nan)
    gain = np.full(price.shape, np.nan)
    end = np.full(price.shape, timing.NEVER)
    counts = np.zeros((3, *price.shape), np.int32)
    levels = (target.profit or np.inf, target.loss or np.inf)
    for column in range(price.shape[1]):
        rows = np.flatnonzero(~np.isnan(close[:, column]))
        for spell in np.split(rows, np.flatnonzero(np.diff(timing.spells(prices.index[rows]))) + 1):
            own = np.array(
                [each[spell, column] for each in (price, open_, high, low, close, unit, side)],
                float,
            )
            gains, exits, found = _walk(
                own, *levels, horizon, timing.fill_lag(fill), fill == "next_open"
            )
            gain[spell, column] = gains
            counts[:, spell, column] = found
            end[spell[exits >= 0], column] = spell[exits[exits >= 0]]
    return Trades(target, side, unit, gain, end, *counts)


@kernel
def _walk(
    bars: Floats, profit: float, loss: float, horizon: int, lag: int, at_open: bool
) -> tuple[Floats, Ints, Ints]:
    """For each of one ticker's bars: its trade's gain, last bar (-1 if it has not ended), and held,
    touch and wait.
    """
    price = bars[0]
    open_ = bars[1]
    high = bars[2]
    low = bars[3]
    close = bars[4]
    unit = bars[5]
    sides = bars[6]
    n = len(price)
    gains = np.full(n, np.nan)
    exits = np.full(n, -1, np.int64)
    counts = np.zeros((3, n), np.int64)
    for decision in range(n - lag):
        side = sides[decision]
        entry = decision + lag
        if side == 0 or np.isnan(unit[decision]):
            continue
        # Prices are multiplied by the side, so that a short's profit is upwards too.
        take = side * price[entry] * (1 + side * profit * unit[decision])
        stop = side * price[entry] * (1 - side * loss * unit[decision])
        first = entry if at_open and not np.isnan(open_[entry]) else entry + 1
        touch = TIME
        out = np.nan
        wait = horizon + 1
        for bar in range(first, min(entry + horizon + 1, n)):
            opened = side * open_[bar]
            length = bar + 1 - first
            fills_at_open = at_open and not np.isnan(opened)
            ordered = touch != TIME or bar == entry + horizon
            best, worst = (high[bar], low[bar]) if side > 0 else (-low[bar], -high[bar])
            gap = _reached(opened, opened, stop, take)
            within = _reached(worst, best, stop, take)
            if np.isnan(best) and ordered:
                out = side * price[bar]
                length = length - fills_at_open
                touch = touch or _reached(out, out, stop, take)
            elif np.isnan(
                best
            ):  # With no range, a level is tested at the close and the exit is an ordinary order.
                touch = _reached(side * close[bar], side * close[bar], stop, take)
                out = side * close[bar] if touch != TIME and lag == 0 else np.nan
            elif gap != TIME or (ordered and fills_at_open):
                out = opened
                touch = touch or gap
                length = length - 1
            elif within == LOSS:
                # An open that is not known may have gapped past the stop.
                out = min(stop, side * close[bar]) if np.isnan(opened) else stop
                touch = LOSS
            elif within == PROFIT:
                out = max(take, worst)
                touch = PROFIT
            elif ordered:
                out = side * close[bar]
            length = min(max(length, 1), horizon)
            if touch != TIME and length < wait:
                wait = length
            if not np.isnan(out):
                gains[decision] = out / price[entry] - side
                exits[decision] = bar
                counts[0, decision] = length
                counts[1, decision] = touch
                counts[2, decision] = wait
                break
    return gains, exits, counts


@kernel
def _reached(worst: float, best: float, stop: float, take: float) -> int:
    """A stop needs only a touch, and is taken to come first.

    A profit needs the price to trade through it.
    """
    return LOSS if worst <= stop else PROFIT if best > take else TIME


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
