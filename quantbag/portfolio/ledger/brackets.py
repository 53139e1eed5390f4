"""Bracket trades: a stop, a profit target and a time limit, opened at each bar of one ticker.

These are the trades behind triple-barrier labels. They overlap, so the ledger cannot hold them,
but they end by its arithmetic.
"""

from typing import NamedTuple

import numpy as np

from quantbag.jit import folder_kernel, inline
from quantbag.portfolio.ledger.exit_levels import exit_at, exit_within, profit_level, stop_level
from quantbag.portfolio.ledger.layout import NO_EXIT
from quantbag.timing import Floats, Ints


class TickerBars(NamedTuple):
    """One ticker's bars, with no gaps."""

    fill_price: Floats
    """Where an ordinary order fills."""
    open: Floats
    """NaN where it is unusable."""
    high: Floats
    low: Floats
    """The high and the low are NaN where the bar has no range to test a level on."""
    close: Floats


class Bracket(NamedTuple):
    """The terms of every trade."""

    profit: float
    loss: float
    """The distances to the two levels, in units; infinite where there is no level."""
    horizon: int
    lag: int
    """The bars from a decision to its fill."""
    fills_at_open: bool


class BracketOutcomes(NamedTuple):
    """How each trade ended, by the row of its decision."""

    gain: Floats
    """The return, with the sign of the side."""
    last_row: Ints
    bars_held: Ints
    reason: Ints
    """``STOP_LOSS``, ``TAKE_PROFIT``, or ``NO_EXIT`` where time ran out."""
    bars_to_touch: Ints
    """The horizon plus 1 where no level was reached."""


def bracket_trades(
    bars: TickerBars, bracket: Bracket, sides: Floats, units: Floats
) -> BracketOutcomes:
    """Follow the trade that each bar's decision opens. One that has not ended has a NaN gain.

    ``sides`` are 1, -1, or 0 for no trade. ``units`` are what a distance of 1 stands for.
    """
    n_rows = len(sides)
    outcomes = BracketOutcomes(np.full(n_rows, np.nan), *np.zeros((4, n_rows), np.int64))
    _follow_all(bars, bracket, sides, units, outcomes)
    return outcomes


@folder_kernel
def _follow_all(
    bars: TickerBars, bracket: Bracket, sides: Floats, units: Floats, outcomes: BracketOutcomes
) -> None:
    for decision in range(len(sides) - bracket.lag):
        if sides[decision] != 0 and not np.isnan(units[decision]):
            _follow(bars, bracket, decision, sides[decision], units[decision], outcomes)


@inline
def _follow(
    bars: TickerBars,
    bracket: Bracket,
    decision: int,
    side: float,
    unit: float,
    outcomes: BracketOutcomes,
) -> None:
    """Walk one trade to its end, and write down its outcome."""
    entry_row = decision + bracket.lag
    entry = bars.fill_price[entry_row]
    stop = stop_level(side, entry, unit, bracket.loss)
    profit = profit_level(side, entry, unit, bracket.profit)
    entered_at_open = bracket.fills_at_open and not np.isnan(bars.open[entry_row])
    first_row = entry_row if entered_at_open else entry_row + 1
    last_row = entry_row + bracket.horizon
    reason = NO_EXIT
    bars_to_touch = bracket.horizon + 1
    for row in range(first_row, min(last_row + 1, len(bars.close))):
        open_ = bars.open[row]
        close = bars.close[row]
        has_open = not np.isnan(open_)
        has_range = not np.isnan(bars.high[row])
        order_waits = reason != NO_EXIT or row == last_row
        leaves_at_open = order_waits and bracket.fills_at_open and has_open
        gap_reason = exit_at(open_, stop, profit, side)
        price = np.nan
        if not has_range and order_waits:
            price = bars.fill_price[row]
            reason = reason or exit_at(price, stop, profit, side)
        elif not has_range:
            # A level is tested at the close, and the exit is an ordinary order.
            reason = exit_at(close, stop, profit, side)
            if reason != NO_EXIT and bracket.lag == 0:
                price = close
        elif gap_reason != NO_EXIT or leaves_at_open:
            leaves_at_open = True
            price = open_
            reason = reason or gap_reason
        else:
            worst = bars.low[row] if side > 0 else bars.high[row]
            best = bars.high[row] if side > 0 else bars.low[row]
            reached, price = exit_within(worst, best, close, has_open, stop, profit, side)
            if reached != NO_EXIT:
                reason = reached
            elif order_waits:
                price = close
        bars_held = row - first_row if leaves_at_open else row - first_row + 1
        bars_held = min(max(bars_held, 1), bracket.horizon)
        if reason != NO_EXIT:
            bars_to_touch = min(bars_to_touch, bars_held)
        if not np.isnan(price):
            outcomes.gain[decision] = side * price / entry - side
            outcomes.last_row[decision] = row
            outcomes.bars_held[decision] = bars_held
            outcomes.reason[decision] = reason
            outcomes.bars_to_touch[decision] = bars_to_touch
            return
