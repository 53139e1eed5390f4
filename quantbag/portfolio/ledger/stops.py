"""A position's exits: the levels that it carries from bar to bar, and when they close it.

A bar runs from its open through its high and its low, in an unknown order, to its close. Exits are
filled so that they neither gain nor lose against the ticks on average, unless the fills are simple.
"""

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import folder_kernel, inline, routine
from quantbag.portfolio.ledger import intrabar, layout
from quantbag.portfolio.ledger.bars import usual_volume, volatility
from quantbag.portfolio.ledger.exit_levels import (
    DUST,
    better,
    beyond,
    exit_at,
    exit_within,
    profit_level,
    stop_level,
    touches,
)
from quantbag.portfolio.ledger.fills import Pass, worst_price
from quantbag.portfolio.ledger.layout import Bar, Position, Terms
from quantbag.timing import Floats


@inline
def _stop(terms: Terms, position: Position) -> tuple[float, int]:
    """Return the nearer of the fixed and the trailing stop, and which it is."""
    side = position.side
    fixed = stop_level(side, position.entry, position.unit, terms.stop_loss)
    trailing = stop_level(side, position.peak, position.unit, terms.trailing_stop)
    if side * trailing > side * fixed:
        return trailing, layout.TRAILING_STOP
    return fixed, layout.STOP_LOSS


@inline
def _profit(terms: Terms, position: Position) -> float:
    return profit_level(position.side, position.entry, position.unit, terms.take_profit)


@inline
def set_quiet_range(terms: Terms, position: Position) -> None:
    """Set the bounds within which a bar sets off no exit and moves no level.

    Most bars come near no level. Two comparisons then stand in for all the tests here.
    """
    side = position.side
    best = _profit(terms, position)
    if terms.trailing_stop < np.inf:
        best = better(best, position.peak, -side)
    stop = _stop(terms, position)[0]
    worst = stop * (1 + 2 * side * np.copysign(DUST, stop))
    position.floor = worst if side > 0 else best
    position.ceiling = best if side > 0 else worst


@inline
def passes_quietly(terms: Terms, position: Position, low: float, high: float) -> bool:
    """Test whether these prices set off no exit, in whatever order they came.

    If so, the levels follow a new peak.
    """
    if position.floor < low and high < position.ceiling:
        return True
    side = position.side
    old_peak = position.peak
    worst = low if side > 0 else high
    best = high if side > 0 else low
    position.peak = better(old_peak, best, side)
    is_stopped = touches(worst, _stop(terms, position)[0], side)
    if is_stopped or beyond(best, _profit(terms, position), side):
        position.peak = old_peak
        return False
    set_quiet_range(terms, position)
    return True


@inline
def reason_at(terms: Terms, position: Position, price: float) -> int:
    """Return the exit that one price sets off. The price becomes the peak if it is the best yet."""
    stop, stop_reason = _stop(terms, position)
    position.peak = better(position.peak, price, position.side)
    reason = exit_at(price, stop, _profit(terms, position), position.side)
    return stop_reason if reason == layout.STOP_LOSS else reason


@inline
def reason_within(run: Pass, bar: Bar, ticker: int, just_entered: bool) -> tuple[int, float]:
    """Return the exit that the bar's range sets off, and its price.

    ``just_entered`` says that a limit order opened the position within this bar.
    """
    if run.terms.simple_fills:
        return _simple_exit(run, bar, ticker, just_entered)
    return _unbiased_exit(run, bar, ticker, just_entered)


@routine
def _unbiased_exit(run: Pass, bar: Bar, ticker: int, just_entered: bool) -> tuple[int, float]:
    """Fill as the bar's ticks would on average.

    Where the bar hides the price of a stop, it fills at the close. On a fair bet that is worth what
    any earlier trade was, whereas a level that is known only from the finished bar is not.
    """
    terms = run.terms
    position = run.entries.positions[ticker]
    side = position.side
    close = position.mark
    open_ = run.market.open[ticker, bar.t]
    has_open = not position.flags & layout.BAD_OPEN
    worst = worst_price(run.market, bar.t, ticker, side)
    best = worst_price(run.market, bar.t, ticker, -side)
    stop, stop_reason = _stop(terms, position)
    profit = _profit(terms, position)
    is_stopped = touches(worst, stop, side)
    takes_profit = beyond(best, profit, side)
    may_predate_entry = just_entered and not beyond(close, profit, side)
    is_ambiguous = takes_profit and (is_stopped or may_predate_entry)
    stop_price = close
    if has_open and (is_stopped or is_ambiguous):
        ticks = run.entries.ticks[ticker]
        intrabar.catch_up(run.market, ticks, ticker, np.int64(bar.t))
        width = abs((best - worst) / open_)
        sigma, overshoot = intrabar.volatility_and_overshoot(ticks, width)
        slipped = stop - side * abs(open_) * intrabar.slippage(sigma, overshoot)
        stop_price = better(slipped, worst, side)
        if is_ambiguous:
            unit = side * abs(open_) * sigma
            # Ticks pass a level where a continuous path would reach one that is a little further.
            further = overshoot / sigma
            chance = intrabar.chance_of_profit(
                (position.entry - open_) / unit - further if just_entered else 0.0,
                (stop - open_) / unit - further,
                (profit - open_) / unit + further,
                (close - open_) / unit,
                is_stopped,
            )
            takes_profit = intrabar.happens(ticks, chance)
    elif is_ambiguous:
        takes_profit = False
    position.peak = better(position.peak, close if just_entered else best, side)
    raised_stop, raised_reason = _stop(terms, position)
    fell_from_peak = not just_entered and beyond(open_, close, side)
    reason = layout.NO_EXIT
    price = close
    if takes_profit:
        reason = layout.TAKE_PROFIT
        price = better(profit, worst, side)
    elif is_stopped:
        reason = stop_reason
        price = stop_price
    elif touches(worst if fell_from_peak else close, raised_stop, side):
        reason = raised_reason
        is_ambiguous = True
    run.entries.counts[layout.AMBIGUOUS] += is_ambiguous and not position.leaving
    return reason, price


@routine
def _simple_exit(run: Pass, bar: Bar, ticker: int, just_entered: bool) -> tuple[int, float]:
    """Fill at the level. Where the order of the prices matters, take the worse for the position."""
    market = run.market
    terms = run.terms
    position = run.entries.positions[ticker]
    side = position.side
    close = position.mark
    has_open = not position.flags & layout.BAD_OPEN
    worst = worst_price(market, bar.t, ticker, side)
    best = worst_price(market, bar.t, ticker, -side)
    stop, stop_reason = _stop(terms, position)
    profit = _profit(terms, position)
    is_ambiguous = beyond(best, profit, side)
    if just_entered:
        # The bar's best price may have come before the entry. Only the close surely came after.
        best = close
    position.peak = better(position.peak, best, side)
    raised_stop, raised_reason = _stop(terms, position)
    peak_may_precede_dip = best != close and worst != market.open[ticker, bar.t]
    reason, price = exit_within(worst, best, close, has_open, stop, profit, side)
    if reason == layout.STOP_LOSS:
        reason = stop_reason
        is_ambiguous = is_ambiguous or price != stop or raised_stop != stop
    elif reason == layout.TAKE_PROFIT:
        is_ambiguous = False
    elif touches(close, raised_stop, side):
        reason = raised_reason
        price = raised_stop
    elif touches(worst, raised_stop, side) and peak_may_precede_dip:
        reason = raised_reason
        price = raised_stop
        is_ambiguous = True
    run.entries.counts[layout.AMBIGUOUS] += is_ambiguous and not position.leaving
    return reason, price


@inline
def reason_at_close(run: Pass, bar: Bar, ticker: int) -> int:
    """Return the exit that becomes an ordinary order at this close."""
    market = run.market
    terms = run.terms
    position = run.entries.positions[ticker]
    if np.isnan(position.unit):  # It was opened before its volatility could be measured.
        position.unit = volatility(market.adjusted_close, ticker, bar.t, terms.volatility_window)
    if position.flags & layout.NO_RANGE:
        reason = reason_at(terms, position, position.mark)
        position.floor = np.inf
        if reason:
            return reason
    age_at_fill = position.age if terms.fill == layout.SAME_CLOSE else position.age + 1
    return layout.MAX_BARS if age_at_fill >= terms.max_bars else layout.NO_EXIT


@folder_kernel
def next_bar(
    close: Floats,
    volume: Floats,
    terms: Terms,
    positions: NDArray[np.void],
    scratch: Floats,
    standing: NDArray[np.void],
) -> None:
    """Fill in a ``STANDING`` record for each ticker, as the bar after the last would see it."""
    last = close.shape[1] - 1
    for ticker, position in enumerate(positions):
        record = standing[ticker]
        record.usual_volume = usual_volume(volume, ticker, last, scratch)
        record.unit = 1.0
        if terms.volatility_window:
            record.unit = volatility(close, ticker, last, terms.volatility_window)
        record.stop = _stop(terms, position)[0] if position.shares else np.nan
        record.take_profit = _profit(terms, position) if position.shares else np.nan


@inline
def leave(run: Pass, bar: Bar, ticker: int, reason: int) -> None:
    """Order a position closed, and bar its side while the target stays on it.

    An order for the other side stands.
    """
    position = run.entries.positions[ticker]
    if not position.leaving:
        run.entries.counts[layout.EXITS] += 1
        if position.target * position.side > 0:
            position.barred = position.side
    if not position.leaving or position.leaving == layout.MAX_BARS:
        position.leaving = reason
    if not position.order * position.side < 0:
        position.order = 0.0
        position.limit = np.nan
    if len(run.market.illiquidity):
        position.illiquidity = run.market.illiquidity[ticker, bar.known]
