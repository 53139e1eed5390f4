"""One pass over the bars."""

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import by_type, folder_kernel, inline, routine
from quantbag.portfolio.ledger import baskets, funding, layout, stops, tickets, valuation
from quantbag.portfolio.ledger.fills import (
    Pass,
    PlainPass,
    book,
    cost_row,
    fill_at_market,
    fill_order,
    trade,
)
from quantbag.portfolio.ledger.layout import Bar, Position, Quote
from quantbag.portfolio.ledger.reference import refer_to
from quantbag.timing import Floats

ROWS_AT_ONCE = 8
LEAST_TRADE = 1e-5
"""Of the starting cash: one unit of money in the default account."""
LEAST_CHANGE = 1e-3
"""Of a position. An order that is under both of these is what rounding left, and is not placed."""


@inline
def _copy_quotes(run: Pass, weights: Floats, bar: Bar, quotes: NDArray[np.void]) -> None:
    """Copy the next few bars of every ticker side by side.

    Each ticker's bars lie apart in memory, and on a wide panel it is far quicker to visit them once
    for several rows.
    """
    market = run.market
    for ticker in range(len(weights)):
        for ahead in range(min(len(quotes), weights.shape[1] - bar.row)):
            quote = quotes[ahead, ticker]
            t = np.uint32(bar.t + ahead)
            quote.close = market.close[ticker, t]
            quote.flags = market.flags[ticker, t]
            quote.weight = weights[ticker, bar.row + ahead]
            quote.open = market.open[ticker, t]
            if run.terms.has_exits:
                quote.high = market.high[ticker, t]
                quote.low = market.low[ticker, t]


@inline
def _open_account(run: Pass, first: int) -> None:
    """Start with no positions, and each ticker marked at its last close before row ``first``."""
    for ticker, position in enumerate(run.entries.positions):
        position.order = np.nan
        position.limit = np.nan
        position.target = np.nan
        position.gone = True
        position.most_shares = np.inf
        position.lot = run.market.tickets.lot[ticker] if len(run.market.tickets.lot) else 0.0
        position.sure_room = run.terms.participation * run.market.least_volume[ticker]
        valuation.start(run.market.valuation, position, ticker, first)
        for t in range(first - 1, -1, -1):
            if not np.isnan(run.market.close[ticker, t]):
                position.mark = run.market.close[ticker, t]
                if position.margined:
                    position.mark = run.market.valuation.settlement[ticker, t]
                position.gone = False
                break


@inline
def _take_rates(run: Pass, bar: Bar) -> None:
    """Give each position this bar's rates, if they may differ from the last bar's."""
    terms = run.terms
    t = bar.t
    t_before = np.uint32(t - 1)
    commission = run.market.commission
    spread = run.market.spread
    borrow = run.market.borrow
    if (
        bar.row == 0
        or commission.column[t] != commission.column[t_before]
        or spread.column[t] != spread.column[t_before]
        or borrow.column[t] != borrow.column[t_before]
    ):
        for ticker, position in enumerate(run.entries.positions):
            commission_rate = commission.values[ticker, commission.column[t]]
            position.commission = terms.trading * commission_rate + terms.flat
            position.spread = terms.trading * spread.values[ticker, spread.column[t]]
            position.borrow = terms.borrowing * borrow.values[ticker, borrow.column[t]]


@inline
def _accrue(run: Pass, bar: Bar, cash: float, borrow_fee: float) -> float:
    """Book what the balances cost since the bar before, and return the sum."""
    years = run.market.years[bar.t]
    costs = run.entries.costs
    interest = -cash * run.market.accrual[bar.t]
    borrow = borrow_fee * years
    financing = max(-cash, 0.0) * run.terms.financing * years
    row = cost_row(run, bar)
    costs[row, layout.INTEREST] += interest
    costs[row, layout.BORROW] += borrow
    costs[row, layout.FINANCING] += financing
    total: float = interest + borrow + financing
    return total


@inline
def _write_off(run: Pass, bar: Bar, ticker: int) -> None:
    """Close a position at its last price, with its final return or else the assumed loss, and
    remember its shares.
    """
    position = run.entries.positions[ticker]
    held = position.shares
    has_final_return = position.flags & layout.FINAL
    position.gone = True
    position.frozen = held
    position.limit = np.nan
    if not held or position.order * held < 0:
        position.order = 0.0 if held else np.nan
    if held:
        change = 0.0
        if has_final_return:
            change = run.market.write_off_return[ticker]
        elif held > 0 and not position.margined:  # A future's prices stop with no failure.
            change = -run.terms.write_off_loss
        position.pnl += held * position.mark * change * position.point_value
        position.accrued += position.mark * change * position.point_value
        position.mark *= 1 + change
        book(run, bar, ticker, 0.0, position.mark, layout.WRITE_OFF, layout.OPEN, 0.0)
        run.entries.counts[layout.WRITE_OFFS] += not has_final_return


@inline
def _mark(run: Pass, bar: Bar, ticker: int, quote: Quote) -> bool:
    """Move a ticker to this close, and say whether it has a bar.

    A holder cannot leave during a halt. So when a ticker that was written off comes back, the
    write-off is undone at its own price, and the position earns the whole gap on this bar.
    """
    position = run.entries.positions[ticker]
    flags = quote.flags
    close = quote.close
    position.pnl = 0.0
    position.cost = 0.0
    position.traded = 0.0
    position.flags = flags
    if position.converted:
        valuation.take_exchange_rate(run.market.valuation, position, ticker, bar.t)
    if flags & (layout.GONE | layout.RELISTED) and not position.gone:
        _write_off(run, bar, ticker)
    if np.isnan(close):
        return False
    if position.gone:
        if flags & layout.RELISTED:
            position.order = np.nan
            position.side = 0.0
            position.leaving = 0
            position.barred = 0.0
        elif position.frozen:
            book(run, bar, ticker, position.frozen, position.mark, layout.RESUMED, layout.OPEN, 0.0)
            run.entries.counts[layout.WRITE_OFFS] -= 1
        position.gone = False
        position.frozen = 0.0
    if position.margined:
        valuation.follow_contract(position, close)
    position.pnl += position.shares * (close - position.mark) * position.point_value
    position.mark = close
    position.age += 1
    return True


@routine
def _exit(run: Pass, bar: Bar, ticker: int, moment: int, just_entered: bool) -> None:
    """Take the exit, if any, that the open or the range sets off."""
    position = run.entries.positions[ticker]
    price = run.market.open[ticker, bar.t]
    if moment == layout.OPEN:
        reason = stops.reason_at(run.terms, position, price)
    else:
        reason, price = stops.reason_within(run, bar, ticker, just_entered)
    if reason:
        stops.leave(run, bar, ticker, reason)
        trade(run, bar, ticker, 0.0, price, position.leaving, moment)
    stops.set_quiet_range(run.terms, position)


@inline
def _through_any_bar(run: Pass, bar: Bar, ticker: int, quote: Quote) -> None:
    """Take the exits and fill the orders of the open, the range and the close, in turn."""
    terms = run.terms
    position = run.entries.positions[ticker]
    flags = quote.flags
    open_ = quote.open
    has_open = not flags & layout.BAD_OPEN
    watched = terms.has_exits and not flags & layout.NO_RANGE
    at_open = has_open and terms.fill == layout.NEXT_OPEN
    just_entered = False
    watched_at_open = watched and has_open and position.side != 0
    if watched_at_open and not stops.passes_quietly(terms, position, open_, open_):
        _exit(run, bar, ticker, layout.OPEN, False)
    if at_open and not np.isnan(position.order):
        just_entered = fill_order(run, bar, ticker, run.market.open[ticker, bar.t], layout.OPEN)
    if watched and position.side:
        low = min(quote.low, quote.close)
        high = max(quote.high, quote.close)
        if just_entered or not stops.passes_quietly(terms, position, low, high):
            _exit(run, bar, ticker, layout.WITHIN, just_entered)
    if not (at_open or terms.fill == layout.SAME_CLOSE or np.isnan(position.order)):
        fill_order(run, bar, ticker, position.mark, layout.CLOSE)
    if terms.has_exits and position.side and not position.leaving:
        reason = stops.reason_at_close(run, bar, ticker)
        if reason:
            stops.leave(run, Bar(bar.t, bar.row, np.int64(bar.t)), ticker, reason)
    if position.margined:
        _settle(run, bar, ticker)


@inline
def _through_plain_bar(run: Pass, bar: Bar, ticker: int, quote: Quote) -> None:
    """Fill a waiting order at the open, or else at the close."""
    position = run.entries.positions[ticker]
    if np.isnan(position.order):
        return
    at_open = run.terms.fill == layout.NEXT_OPEN and not quote.flags & layout.BAD_OPEN
    price = quote.open if at_open else position.mark
    moment = layout.OPEN if at_open else layout.CLOSE
    fill_at_market(run, bar, ticker, position.order, price, moment)


@inline
def _ration(run: Pass, bar: Bar, quotes: NDArray[np.void], equity: float) -> None:
    if run.terms.max_gross < np.inf and run.terms.fill != layout.SAME_CLOSE:
        funding.ration(run, bar, quotes, equity)


@inline
def _watch_baskets(run: Pass, bar: Bar, quotes: NDArray[np.void], equity: float) -> None:
    if run.terms.n_baskets:
        baskets.watch(run, bar, quotes)


@inline
def _nothing(run: Pass, bar: Bar, first: object, second: object) -> None:
    pass


_through_bar = by_type(PlainPass, _through_plain_bar, _through_any_bar)
_before_fills = by_type(PlainPass, _nothing, _ration)
_after_fills = by_type(PlainPass, _nothing, _watch_baskets)


@routine
def _settle(run: Pass, bar: Bar, ticker: int) -> None:
    """Carry a margined position over the close. A roll trades out of one contract, into another."""
    position = run.entries.positions[ticker]
    rolled = position.shares if position.flags & layout.ROLLS else 0.0
    if rolled:
        book(run, bar, ticker, 0.0, position.mark, layout.ROLL, layout.CLOSE, 0.0)
    valuation.shift(position, run.market.valuation.settlement[ticker, bar.t])
    if rolled:
        book(run, bar, ticker, rolled, position.mark, layout.ROLL, layout.CLOSE, 0.0)


@inline
def _decide(
    run: Pass, bar: Bar, ticker: int, weight: float, capital: float, least_trade: float
) -> None:
    """Turn a weight into an order, unless an exit keeps the ticker flat."""
    terms = run.terms
    position = run.entries.positions[ticker]
    if not np.isnan(weight):
        position.target = weight
    if position.paused:
        return
    if position.barred:
        weight = np.nan
        target_left_side = position.target * position.barred <= 0
        has_waited = not position.leaving and position.age >= terms.reenter_after
        if target_left_side or has_waited:
            weight = position.target
            position.barred = 0.0
    if np.isnan(weight):
        return
    if position.leaving and weight * position.side > 0:
        weight = 0.0
    if position.gone:
        run.entries.counts[layout.IGNORED] += weight != 0
        position.order = 0.0 if position.frozen and weight * position.frozen <= 0 else np.nan
        return
    unit_value = valuation.unit_value(position, position.mark, layout.CLOSE)
    position.order = weight * capital / unit_value
    if position.lot and position.order:
        lot = tickets.lot_size(run.market.tickets, position, ticker, bar.t)
        position.order = tickets.rounded_down(position.order, lot)
        run.entries.counts[layout.UNDER_LOT] += not position.order
    change = abs(position.order - position.shares)
    # One branch for both, since either alone may be hard for the processor to predict.
    if (change < LEAST_CHANGE * abs(position.shares)) & (change * unit_value < least_trade):
        position.order = position.shares
    position.limit = np.nan
    if terms.limit >= 0 and position.order and not weight * position.side > 0:
        position.limit = position.mark * (1 - np.copysign(terms.limit, weight * position.mark))
    if len(run.market.illiquidity):
        position.illiquidity = run.market.illiquidity[ticker, bar.t]


@inline
def _fill_at_same_close(run: Pass, bar: Bar, ticker: int, quote: Quote) -> None:
    """Fill a waiting order at the close that decided it, if those are the terms."""
    position = run.entries.positions[ticker]
    if run.terms.fill != layout.SAME_CLOSE or np.isnan(position.order) or np.isnan(quote.close):
        return
    at_close = Bar(bar.t, bar.row, np.int64(bar.t))
    if trade(run, at_close, ticker, position.order, position.mark, position.leaving, layout.CLOSE):
        position.order = np.nan


_after_decision = by_type(PlainPass, _nothing, _fill_at_same_close)


@inline
def _is_idle(position: Position, quote: Quote) -> bool:
    """Whether a ticker has no position, gain, order or new weight. Most of a panel's have none."""
    has_news = position.shares != 0 or position.pnl != 0 or position.cost != 0
    has_wish = position.barred != 0 or not (np.isnan(quote.weight) and np.isnan(position.order))
    return not (has_news or has_wish)


@folder_kernel
def walk(
    one_pass: Pass, weights: Floats, equity: float, capital: Floats, quotes: NDArray[np.void]
) -> float:
    """Fill in the pass's entries and return the last equity, stopping early if that is not a
    positive number.

    ``capital`` and ``quotes`` are room to work in.
    """
    run = refer_to(one_pass)
    market = run.market
    entries = run.entries
    first = market.close.shape[1] - weights.shape[1]
    least_trade = LEAST_TRADE * equity
    _open_account(run, first)
    long = short = margined = borrow_fee = 0.0
    for row in range(weights.shape[1]):
        bar = Bar(np.uint32(first + row), np.uint32(row), first + row - 1)
        if row > 0:
            equity -= _accrue(run, bar, equity - long + short + margined, borrow_fee)
        _take_rates(run, bar)
        slot = row % ROWS_AT_ONCE
        if slot == 0:
            _copy_quotes(run, weights, bar, quotes)
        _before_fills(run, bar, quotes[slot], equity)
        # Each group is sized on the equity before, plus the gains that it can see. Adding those,
        # not taking the others away, keeps even rounding from leaking.
        for group in range(len(capital)):
            capital[group] = equity
        for ticker, position in enumerate(entries.positions):
            if _mark(run, bar, ticker, quotes[slot, ticker]):
                _through_bar(run, bar, ticker, quotes[slot, ticker])
            if position.pnl != position.cost:
                for group in range(len(capital)):
                    if not market.unseen[group, ticker]:
                        capital[group] += position.pnl - position.cost
        _after_fills(run, bar, quotes[slot], equity)
        gain = long = short = margined = borrow_fee = 0.0
        for ticker, position in enumerate(entries.positions):
            quote = quotes[slot, ticker]
            if _is_idle(position, quote):
                continue
            money = max(capital[np.uint64(market.group[ticker])], 0.0)
            _decide(run, bar, ticker, quote.weight, money, least_trade)
            _after_decision(run, bar, ticker, quote)
            gain += position.pnl - position.cost
            value = position.shares * valuation.unit_value(position, position.mark, layout.CLOSE)
            long += max(value, 0.0)
            short += max(-value, 0.0)
            if position.margined:
                margined += value
            else:
                borrow_fee += max(-value, 0.0) * position.borrow
            if entries.panels.shape[1]:
                entries.panels[0, row, ticker] = position.shares
                entries.panels[1, row, ticker] = position.pnl
        equity += gain
        entries.counts[layout.ROWS] += 1
        if not 0 < equity < np.inf:
            break
        totals = entries.totals
        totals[row, layout.EQUITY] = equity
        totals[row, layout.LONG] = long
        totals[row, layout.SHORT] = short
    return equity
