"""Filling an order: what a bar allows of it, what it costs, and its line in the log."""

from typing import NamedTuple

import numpy as np

from quantbag.jit import inline
from quantbag.portfolio.ledger import layout, tickets, valuation
from quantbag.portfolio.ledger.bars import usual_volume, volatility
from quantbag.portfolio.ledger.exit_levels import DUST, better, beyond
from quantbag.portfolio.ledger.layout import Bar, Entries, MarketArrays, Terms
from quantbag.timing import Floats


class Pass(NamedTuple):
    """All that one pass over the bars has at hand."""

    market: MarketArrays
    terms: Terms
    entries: Entries
    scratch: Floats


class PlainPass(Pass):
    """A pass with shares alone, bought at a later bar's market: no exits, limits or rationing.

    Most passes are such. Their code is a third of the whole, so it is quicker to compile and run.
    """


@inline
def cost_row(run: Pass, bar: Bar) -> np.uint32:
    """Return the row that takes a bar's costs: its own, unless the pass keeps only their sums."""
    return np.uint32(min(bar.row, len(run.entries.costs) - 1))


@inline
def book(
    run: Pass,
    bar: Bar,
    ticker: int,
    goal: float,
    price: float,
    reason: int | np.int64,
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
    unit_value = valuation.unit_value(position, price, moment)
    value = 0.0 if reason == layout.RESUMED else abs(size) * unit_value
    commission = position.commission * value
    if run.market.tickets.share_size.size and reason < layout.WRITE_OFF:
        commission += tickets.fee(run.market.tickets, terms, position, ticker, bar.t, size, moment)
    spread = position.spread * value
    row = cost_row(run, bar)
    impact = 0.0
    if terms.impact and reason < layout.WRITE_OFF:
        impact = terms.impact * position.illiquidity * value * np.sqrt(value)
        entries.costs[row, layout.IMPACT] += impact
    position.shares = goal
    position.pnl += size * valuation.gain_to_close(position, price, moment)
    position.cost += commission + spread + impact
    entries.totals[bar.row, layout.TRADED] += value
    entries.costs[row, layout.COMMISSION] += commission
    entries.costs[row, layout.SPREAD] += spread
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
        fill.unit_value = unit_value
        fill.worth = valuation.worth(position, price, moment)
    entries.counts[layout.FILLS] += 1


@inline
def trade(
    run: Pass, bar: Bar, ticker: int, goal: float, price: float, reason: int, moment: int
) -> bool:
    """Move towards ``goal`` shares as far as the bar allows. Return whether it got there."""
    market = run.market
    terms = run.terms
    entries = run.entries
    position = entries.positions[ticker]
    held = position.shares
    lot = tickets.lot_size(market.tickets, position, ticker, bar.t)
    is_funded = not abs(goal) > position.most_shares
    if not is_funded:
        entries.counts[layout.HELD_BACK] += 1
        goal = np.copysign(position.most_shares, goal)
    if lot:
        goal = tickets.reachable(goal, held, lot)
    size = abs(goal - held)
    if not size > DUST * abs(held):
        return is_funded
    if position.traded == np.inf:
        return False
    room = np.inf
    flags = position.flags
    locked = flags & (layout.LOCKED_UP if goal > held else layout.LOCKED_DOWN)
    if locked:
        room = 0.0
    elif position.traded + size > position.sure_room:
        volume = usual_volume(market.volume, ticker, bar.t - 1, run.scratch)
        room = terms.participation * volume - position.traded
    whole = size <= room * (1 + DUST)
    reached = goal
    position.traded += size
    if not whole:
        if lot:
            room = tickets.rounded_down(room, lot)
        entries.counts[layout.LOCKED if locked else layout.CUT] += 1
        unit_value = valuation.unit_value(position, price, moment)
        entries.totals[bar.row, layout.UNFILLED] += (size - room) * unit_value
        position.traded = np.inf
        reached = held + np.copysign(room, goal - held)
        if room <= DUST * size:
            return False
    book(run, bar, ticker, reached, price, np.int64(reason), moment, goal - reached)
    if flags & layout.BAD_OPEN and terms.fill == layout.NEXT_OPEN and moment == layout.CLOSE:
        entries.counts[layout.AT_CLOSE] += 1
    if not reached * position.side > 0:  # The position was opened, closed or reversed.
        position.side = np.sign(reached)
        position.age = 0
        position.leaving = 0
        position.entry = price
        position.peak = price
        position.unit = 1.0
        position.floor = np.inf
        if terms.volatility_window and reached:
            position.unit = volatility(
                market.adjusted_close, ticker, bar.known, terms.volatility_window
            )
    return bool(whole and is_funded)


@inline
def fill_at_market(
    run: Pass, bar: Bar, ticker: int, goal: float, price: float, moment: int
) -> bool:
    """Trade towards ``goal``, leave the rest waiting, and say whether it got there."""
    position = run.entries.positions[ticker]
    done = trade(run, bar, ticker, goal, price, position.leaving, moment)
    position.order = np.nan if done else goal
    return done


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
    # A position on the other side is closed at the market before a limit can open the new one.
    market_goal = order if at_market else 0.0
    done = fill_at_market(run, bar, ticker, market_goal, price, moment)
    position.limit = np.nan
    if at_market or not done:
        return False
    side = np.sign(order)
    if beyond(limit, price, side):
        if moment == layout.CLOSE and run.terms.fill == layout.NEXT_OPEN:
            # With no open to fill at, the order rested until the price came through it.
            price = limit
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
    """Return a bar's low for a side of 1, and its high for -1; with no range, its close."""
    close: float = market.close[ticker, t]
    if market.flags[ticker, t] & layout.NO_RANGE:
        return close
    extreme = market.low[ticker, t] if side > 0 else market.high[ticker, t]
    return better(extreme, close, -side)
