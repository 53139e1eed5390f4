"""Filling an order: what a bar allows of it, what it costs, and its line in the log."""

from typing import NamedTuple

import numpy as np

from quantbag.jit import inline
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.ledger.bars import usual_volume, volatility
from quantbag.portfolio.ledger.layout import Bar, Entries, MarketArrays, Terms
from quantbag.timing import Floats

DUST = 1e-12
"""A difference this small, relative to a position or a price, is rounding."""


class Pass(NamedTuple):
    """All that one pass over the bars has at hand."""

    market: MarketArrays
    terms: Terms
    entries: Entries
    scratch: Floats


@inline
def beyond(price: float, level: float, side: float) -> bool:
    """Whether ``price`` is above ``level`` for a side of 1, or below it for -1."""
    return side * (price - level) > DUST * price


@inline
def book(
    run: Pass,
    bar: Bar,
    ticker: int,
    goal: float,
    price: float,
    reason: int,
    moment: int,
    unfilled: float,
) -> None:
    """Change a position to ``goal`` shares at ``price``.

    The shares bought earn from that price to the close.
    """
    terms = run.terms
    entries = run.entries
    position = entries.positions[ticker]
    size = goal - position.shares
    value = 0.0 if reason == layout.RESUMED else abs(size) * price
    commission = position.commission * value
    spread = position.spread * value
    impact = 0.0
    if terms.impact and reason < layout.WRITE_OFF:
        impact = terms.impact * position.illiquidity * value * np.sqrt(value)
        entries.costs[bar.row, layout.IMPACT] += impact
    position.shares = goal
    position.pnl += size * (position.mark - price)
    position.cost += commission + spread + impact
    entries.totals[bar.row, layout.TRADED] += value
    entries.costs[bar.row, layout.COMMISSION] += commission
    entries.costs[bar.row, layout.SPREAD] += spread
    if len(entries.fills):
        fill = entries.fills[entries.counts[layout.FILLS]]
        fill.row = bar.row
        fill.ticker = ticker
        fill.reason = reason
        fill.moment = moment
        fill.shares = size
        fill.price = price
        fill.cost = commission + spread + impact
        fill.position = goal
        fill.unfilled = unfilled
    entries.counts[layout.FILLS] += 1


@inline
def trade(
    run: Pass, bar: Bar, ticker: int, goal: float, price: float, reason: int, moment: int
) -> bool:
    """Move towards ``goal`` shares as far as the bar allows, and say whether that was all
    the way.
    """
    market = run.market
    terms = run.terms
    entries = run.entries
    position = entries.positions[ticker]
    held = position.shares
    size = abs(goal - held)
    if not size > DUST * abs(held):
        return True
    if position.traded == np.inf:
        return False
    room = np.inf
    flags = position.flags
    locked = (flags & layout.LOCKED_UP and goal > held) or (
        flags & layout.LOCKED_DOWN and goal < held
    )
    if locked:
        room = 0.0
    elif position.traded + size > position.sure_room:
        room = (
            terms.participation * usual_volume(market.volume, ticker, bar.t - 1, run.scratch)
            - position.traded
        )
    whole = size <= room * (1 + DUST)
    reached = goal
    position.traded += size
    if not whole:
        entries.counts[layout.LOCKED if locked else layout.CUT] += 1
        entries.totals[bar.row, layout.UNFILLED] += (size - room) * price
        position.traded = np.inf
        reached = held + np.copysign(room, goal - held)
        if room <= DUST * size:
            return False
    book(run, bar, ticker, reached, price, reason, moment, goal - reached)
    if flags & layout.BAD_OPEN and terms.fill == layout.NEXT_OPEN and moment == layout.CLOSE:
        entries.counts[layout.AT_CLOSE] += 1
    if not reached * position.side > 0:
        position.side = np.sign(reached)
        position.age = 0
        position.leaving = 0
        position.entry = price
        position.peak = price
        position.unit = 1.0
        position.floor = np.inf
        if terms.volatility_window and reached:
            position.unit = volatility(market.close, ticker, bar.known, terms.volatility_window)
    return bool(whole)


@inline
def fill_order(run: Pass, bar: Bar, ticker: int, price: float, moment: int) -> bool:
    """Fill what the bar allows of a waiting order, and say whether a limit opened a position within
    the bar.

    What is left of a market order waits for the next bar. A limit is good for this one only.
    """
    market = run.market
    position = run.entries.positions[ticker]
    order = position.order
    limit = position.limit
    at_market = np.isnan(limit)
    done = trade(run, bar, ticker, order if at_market else 0.0, price, position.leaving, moment)
    position.order = np.nan if done else order if at_market else 0.0
    position.limit = np.nan
    if at_market or not done:
        return False
    side = np.sign(order)
    if beyond(limit, price, side):
        if moment == layout.CLOSE and run.terms.fill == layout.NEXT_OPEN:
            price = (
                limit  # With no open to fill at, the order rested until the price came through it.
            )
    elif moment == layout.OPEN and beyond(limit, worst_price(market, bar.t, ticker, side), side):
        price = limit
        moment = layout.WITHIN
    else:
        run.entries.counts[layout.EXPIRED] += 1
        return False
    trade(run, bar, ticker, order, price, layout.LIMIT, moment)
    return moment == layout.WITHIN


@inline
def worst_price(market: MarketArrays, t: int, ticker: int, side: float) -> float:
    """A bar's low for a side of 1, and its high for -1. Without a range it is the close."""
    close: float = market.close[ticker, t]
    if market.flags[ticker, t] & layout.NO_RANGE:
        return close
    extreme: float = (
        min(market.low[ticker, t], close) if side > 0 else max(market.high[ticker, t], close)
    )
    return extreme
