"""Exits: which level a bar reaches, and at what price.

A bar runs from its open through its high and its low, in an unknown order, to its close. Where the
order matters, the one that is worse for the position is taken. A stop needs only a touch. A profit
is taken by a limit order, which needs the price to trade through it.
"""

import numpy as np

from quantbag.jit import inline
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.ledger.bars import volatility
from quantbag.portfolio.ledger.fills import DUST, Pass, beyond, worst_price
from quantbag.portfolio.ledger.layout import Bar, Position, Terms


@inline
def _better(price: float, other: float, side: float) -> float:
    return side * max(side * price, side * other)


@inline
def _touches(price: float, stop: float, side: float) -> bool:
    return side * (price - stop) <= DUST * price


@inline
def _stop(terms: Terms, position: Position) -> tuple[float, int]:
    """The nearer of the fixed and the trailing stop, and which it is."""
    step = position.side * position.unit
    fixed = position.entry * (1 - step * terms.stop_loss)
    trailing = position.peak * (1 - step * terms.trailing_stop)
    nearer = position.side * trailing > position.side * fixed
    return (trailing, layout.TRAILING_STOP) if nearer else (fixed, layout.STOP_LOSS)


@inline
def _profit(terms: Terms, position: Position) -> float:
    return position.entry * (1 + position.side * position.unit * terms.take_profit)  # type: ignore[no-any-return]


@inline
def set_quiet_range(terms: Terms, position: Position) -> None:
    """Most bars come near no level.

    Two comparisons with these bounds then stand in for all the tests here.
    """
    side = position.side
    best = _profit(terms, position)
    if terms.trailing_stop < np.inf:
        best = _better(best, position.peak, -side)
    worst = _stop(terms, position)[0] * (1 + 2 * side * DUST)
    position.floor, position.ceiling = (worst, best) if side > 0 else (best, worst)


@inline
def passes_quietly(terms: Terms, position: Position, low: float, high: float) -> bool:
    """Whether these prices set off no exit, in whatever order they came.

    If so, the levels follow a new peak.
    """
    if position.floor < low and high < position.ceiling:
        return True
    side = position.side
    peak = position.peak
    worst, best = (low, high) if side > 0 else (high, low)
    position.peak = _better(peak, best, side)
    if _touches(worst, _stop(terms, position)[0], side) or beyond(
        best, _profit(terms, position), side
    ):
        position.peak = peak
        return False
    set_quiet_range(terms, position)
    return True


@inline
def reason_at(terms: Terms, position: Position, price: float) -> int:
    """The exit that one price sets off, or 0. The price becomes the peak if it is the best yet."""
    stop, reason = _stop(terms, position)
    position.peak = _better(position.peak, price, position.side)
    if _touches(price, stop, position.side):
        return reason
    return layout.TAKE_PROFIT if beyond(price, _profit(terms, position), position.side) else 0


@inline
def reason_within(run: Pass, bar: Bar, ticker: int, just_entered: bool) -> tuple[int, float]:
    """The exit that the bar's range sets off, or 0, and its price.

    ``just_entered`` is by a limit within this bar.
    """
    market = run.market
    terms = run.terms
    position = run.entries.positions[ticker]
    side = position.side
    close = position.mark
    no_open = position.flags & layout.BAD_OPEN
    worst = worst_price(market, bar.t, ticker, side)
    best = worst_price(market, bar.t, ticker, -side)
    (stop, reason) = _stop(terms, position)
    profit = _profit(terms, position)
    unsure = beyond(best, profit, side)
    if (
        just_entered
    ):  # The bar's best price may have come before the entry. Only the close surely came after.
        best = close
    position.peak = _better(position.peak, best, side)
    raised, raised_reason = _stop(terms, position)
    if _touches(worst, stop, side):
        price = (
            _better(stop, close, -side) if no_open else stop
        )  # An unknown open may have gapped past the stop.
        unsure = unsure or price != stop or raised != stop
    elif beyond(best, profit, side):
        reason = layout.TAKE_PROFIT
        price = _better(profit, worst, side)
        unsure = False
    elif _touches(close, raised, side):
        reason = raised_reason
        price = raised
    elif _touches(worst, raised, side) and best != close and worst != market.open[ticker, bar.t]:
        # The peak may have come before the dip.
        reason = raised_reason
        price = raised
        unsure = True
    else:
        reason = 0
        price = np.nan
    run.entries.counts[layout.AMBIGUOUS] += unsure and not position.leaving
    return reason, price


@inline
def reason_at_close(run: Pass, bar: Bar, ticker: int) -> int:
    """The exit that becomes an ordinary order at this close, or 0."""
    market = run.market
    terms = run.terms
    position = run.entries.positions[ticker]
    if np.isnan(position.unit):  # It was opened before its volatility could be measured.
        position.unit = volatility(market.close, ticker, bar.t, terms.volatility_window)
    if position.flags & layout.NO_RANGE:
        reason = reason_at(terms, position, position.mark)
        position.floor = np.inf
        if reason:
            return reason
    return (
        layout.MAX_BARS if position.age + (terms.fill != layout.SAME_CLOSE) >= terms.max_bars else 0
    )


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
