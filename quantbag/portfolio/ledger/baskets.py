"""Exits on a basket: the whole book, or the positions of one group.

A basket's return on a bar is its gain over the gross value that it had at work, and those returns
compound from its entry. A trade lasts for as long as some holding carries over from bar to bar.
The legs' highs and lows do not come together, so a basket is judged at each close, and all its legs
leave by ordinary orders.
"""

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import inline, routine
from quantbag.portfolio.ledger import layout, stops, valuation
from quantbag.portfolio.ledger.exit_levels import beyond, touches
from quantbag.portfolio.ledger.fills import Pass
from quantbag.portfolio.ledger.layout import Bar, Basket, Terms


@routine
def watch(run: Pass, bar: Bar, quotes: NDArray[np.void]) -> None:
    """Close the baskets that meet an exit at this close, and free those that may enter again.

    ``quotes`` hold this close's weights. A basket that is freed has its newest targets put there.
    """
    _add_up(run, bar)
    any_stopped = False
    for basket in run.entries.baskets:
        _compound(basket)
        basket.exit = layout.NO_EXIT
        if basket.gross and not basket.stopped:
            basket.exit = _reason(run.terms, basket)
        if basket.exit:
            basket.stopped = True
            basket.level = 1.0
            basket.peak = 1.0
            basket.age = 0
            basket.bars_flat = -1
        any_stopped |= basket.stopped
    if any_stopped:
        _keep_flat(run, bar, quotes)
        _free(run, quotes)


@inline
def _add_up(run: Pass, bar: Bar) -> None:
    """Sum each basket's gains and values on this bar."""
    baskets = run.entries.baskets
    for basket in baskets:
        basket.gross_before = basket.gross
        basket.gross = 0.0
        basket.gross_at_start = 0.0
        basket.pnl = 0.0
        basket.pnl_since_entry = 0.0
        basket.oldest = 0
        basket.carried = False
    for ticker, position in enumerate(run.entries.positions):
        # A position stays in the basket in which it was opened, even if its group changes.
        if not (position.last_side or position.paused):
            position.basket = run.market.basket[ticker, bar.t]
        basket = baskets[position.basket]
        side = np.sign(position.shares)
        basket.pnl += position.pnl
        if side:
            value = position.shares * valuation.unit_value(position, position.mark, layout.CLOSE)
            gain = position.pnl
            if side == position.last_side:
                basket.carried = True
            else:
                gain = position.shares * (position.mark - position.entry) * position.point_value
            basket.gross += abs(value)
            basket.gross_at_start += abs(value - gain)
            basket.pnl_since_entry += gain
            basket.oldest = max(basket.oldest, position.age)
        position.last_side = side


@inline
def _compound(basket: Basket) -> None:
    """Carry a basket's level to this close, or start it afresh for a new trade."""
    if basket.carried:
        basket.level *= 1 + basket.pnl / max(basket.gross_before, basket.gross_at_start)
        basket.age += 1
    elif basket.gross:
        basket.level = 1 + basket.pnl_since_entry / basket.gross_at_start
        basket.peak = 1.0
        basket.age = basket.oldest
    basket.peak = max(basket.peak, basket.level)


@inline
def _reason(terms: Terms, basket: Basket) -> int:
    """Return the exit that a basket's level or age sets off."""
    if touches(basket.level, 1 - terms.stop_loss, 1.0):
        return layout.STOP_LOSS
    if touches(basket.level, basket.peak * (1 - terms.trailing_stop), 1.0):
        return layout.TRAILING_STOP
    if beyond(basket.level, 1 + terms.take_profit, 1.0):
        return layout.TAKE_PROFIT
    age_at_fill = basket.age if terms.fill == layout.SAME_CLOSE else basket.age + 1
    return layout.MAX_BARS if age_at_fill >= terms.max_bars else layout.NO_EXIT


@inline
def _keep_flat(run: Pass, bar: Bar, quotes: NDArray[np.void]) -> None:
    """Order the legs of newly stopped baskets closed, and note which baskets are still barred."""
    baskets = run.entries.baskets
    for basket in baskets:
        basket.barred = False
    for ticker, position in enumerate(run.entries.positions):
        basket = baskets[position.basket]
        if not basket.stopped:
            continue
        if basket.exit and position.shares:
            stops.leave(run, Bar(bar.t, bar.row, np.int64(bar.t)), ticker, basket.exit)
        if not position.paused:
            position.paused = True
            position.order = 0.0
            position.limit = np.nan
        if not np.isnan(quotes[ticker].weight):
            position.target = quotes[ticker].weight
        is_leaving = position.leaving != 0 and position.target * position.side > 0
        if position.target * position.barred <= 0:
            position.barred = 0.0
        basket.barred |= is_leaving or position.barred != 0


@inline
def _free(run: Pass, quotes: NDArray[np.void]) -> None:
    """Let a basket trade once each stopped leg's target has left its side, or it has waited."""
    baskets = run.entries.baskets
    for basket in baskets:
        if basket.stopped and not basket.gross:
            basket.bars_flat += 1
        if not basket.barred or basket.bars_flat >= run.terms.reenter_after:
            basket.stopped = False
    for ticker, position in enumerate(run.entries.positions):
        if position.paused and not baskets[position.basket].stopped:
            position.paused = False
            position.barred = 0.0
            quotes[ticker].weight = position.target
