"""One pass over the bars."""

import numpy as np

from quantbag.portfolio.jit import folder_kernel, inline
from quantbag.portfolio.ledger import layout, stops
from quantbag.portfolio.ledger.fills import Pass, book, fill_order, rate, trade
from quantbag.portfolio.ledger.layout import Bar, Entries, Market, Terms
from quantbag.timing import Floats


@inline
def _open_account(run: Pass, first: int) -> None:
    """No positions, and each ticker's last close before row ``first``."""
    for ticker, position in enumerate(run.entries.positions):
        position.order, position.limit, position.target, position.gone = np.nan, np.nan, np.nan, True
        for t in range(first - 1, -1, -1):
            if not np.isnan(run.market.close[ticker, t]):
                position.mark, position.gone = run.market.close[ticker, t], False
                break


@inline
def _accrue(run: Pass, bar: Bar, cash: float, borrow_fee: float) -> float:
    """Book what the balances cost since the bar before, and return the sum."""
    years, costs = run.market.years[bar.t], run.entries.costs
    interest, borrow = -cash * run.market.accrual[bar.t], borrow_fee * years
    financing = max(-cash, 0.0) * run.terms.financing * years
    costs[bar.row, layout.INTEREST] += interest
    costs[bar.row, layout.BORROW], costs[bar.row, layout.FINANCING] = borrow, financing
    total: float = interest + borrow + financing
    return total


@inline
def _write_off(run: Pass, bar: Bar, ticker: int) -> None:
    """Close a position at its last price, with its final return or else the assumed loss, and remember its shares."""
    position = run.entries.positions[ticker]
    held, known = position.shares, run.market.flags[ticker, bar.t] & layout.FINAL
    position.gone, position.frozen, position.limit = True, held, np.nan
    if not held or position.order * held < 0:
        position.order = 0.0 if held else np.nan
    if held:
        change = run.market.write_off_return[ticker] if known else -run.terms.write_off_loss * (held > 0)
        position.pnl += held * position.mark * change
        position.mark *= 1 + change
        book(run, bar, ticker, 0.0, position.mark, layout.WRITE_OFF, layout.OPEN, 0.0)
        run.entries.counts[layout.WRITE_OFFS] += not known


@inline
def _mark(run: Pass, bar: Bar, ticker: int) -> bool:
    """Move a ticker to this close, and say whether it has a bar.

    A holder cannot leave during a halt. So when a ticker that was written off comes back, the write-off is undone at
    its own price, and the position earns the whole gap on this bar.
    """
    position, flags = run.entries.positions[ticker], run.market.flags[ticker, bar.t]
    position.pnl = position.cost = position.traded = 0.0
    if flags & (layout.GONE | layout.RELISTED) and not position.gone:
        _write_off(run, bar, ticker)
    close = run.market.close[ticker, bar.t]
    if np.isnan(close):
        return False
    if position.gone:
        if flags & layout.RELISTED:
            position.order, position.side, position.leaving, position.barred = np.nan, 0.0, 0, 0.0
        elif position.frozen:
            book(run, bar, ticker, position.frozen, position.mark, layout.RESUMED, layout.OPEN, 0.0)
            run.entries.counts[layout.WRITE_OFFS] -= 1
        position.gone, position.frozen = False, 0.0
    position.pnl += position.shares * (close - position.mark)
    position.mark = close
    position.age += 1
    return True


@inline
def _through_bar(run: Pass, bar: Bar, ticker: int) -> None:
    """The open, the range and the close in turn: at each, the exits that it sets off and the order that fills there."""
    market, terms, position = run.market, run.terms, run.entries.positions[ticker]
    flags = market.flags[ticker, bar.t]
    has_open, watched = not flags & layout.BAD_OPEN, terms.has_exits and not flags & layout.NO_RANGE
    fills_at = layout.OPEN if has_open and terms.fill == layout.NEXT_OPEN else layout.CLOSE
    just_entered = False
    for moment in range(layout.OPEN, layout.CLOSE + 1):
        price, reason = market.open[ticker, bar.t] if moment == layout.OPEN else position.mark, 0
        if watched and position.side:
            if moment == layout.WITHIN:
                reason, price = stops.reason_within(run, bar, ticker, just_entered)
            elif moment == layout.OPEN and has_open:
                reason = stops.reason_at(terms, position, price)
        if reason:
            stops.leave(run, bar, ticker, reason)
            trade(run, bar, ticker, 0.0, price, position.leaving, moment)
        if moment == fills_at and terms.fill != layout.SAME_CLOSE and not np.isnan(position.order):
            just_entered = fill_order(run, bar, ticker, price, moment)
    if terms.has_exits and position.side and not position.leaving:
        reason = stops.reason_at_close(run, bar, ticker)
        if reason:
            stops.leave(run, Bar(bar.t, bar.row, bar.t), ticker, reason)


@inline
def _size_groups(run: Pass, before: float, capital: Floats) -> None:
    """Each group is sized on ``before`` plus the gains that it can see.

    Adding those, not taking the others away, keeps even rounding from leaking.
    """
    for group in range(len(capital)):
        total = before
        for ticker, position in enumerate(run.entries.positions):
            if not run.market.unseen[group, ticker]:
                total += position.pnl - position.cost
        capital[group] = max(total, 0.0)


@inline
def _decide(run: Pass, bar: Bar, ticker: int, weight: float, capital: float) -> None:
    """Turn a weight into an order, unless an exit keeps the ticker flat."""
    terms, position = run.terms, run.entries.positions[ticker]
    if not np.isnan(weight):
        position.target = weight
    if position.barred:
        weight = np.nan
        if position.target * position.barred <= 0 or (not position.leaving and position.age >= terms.reenter_after):
            weight, position.barred = position.target, 0.0
    if np.isnan(weight):
        return
    if position.leaving and weight * position.side > 0:
        weight = 0.0
    if position.gone:
        run.entries.counts[layout.IGNORED] += weight != 0
        position.order = 0.0 if position.frozen and weight * position.frozen <= 0 else np.nan
        return
    position.order, position.limit = weight * capital / position.mark, np.nan
    if position.order and not weight * position.side > 0:
        position.limit = position.mark * (1 - np.copysign(terms.limit, weight))
    if len(run.market.illiquidity):
        position.illiquidity = run.market.illiquidity[ticker, bar.t]


@folder_kernel
def walk(
    market: Market, terms: Terms, entries: Entries, weights: Floats, equity: float, capital: Floats, scratch: Floats
) -> float:
    """Fill in ``entries`` and return the last equity, stopping early if that is not a positive number."""
    run, first = Pass(market, terms, entries, scratch), market.close.shape[1] - weights.shape[1]
    same_close = terms.fill == layout.SAME_CLOSE
    _open_account(run, first)
    long = short = borrow_fee = 0.0
    for row in range(weights.shape[1]):
        bar = Bar(first + row, row, first + row - 1)
        if row > 0:
            equity -= _accrue(run, bar, equity - long + short, borrow_fee)
        for ticker in range(len(weights)):
            if _mark(run, bar, ticker):
                _through_bar(run, bar, ticker)
        _size_groups(run, equity, capital)
        gain = long = short = borrow_fee = 0.0
        for ticker, position in enumerate(entries.positions):
            _decide(run, bar, ticker, weights[ticker, row], capital[market.group[ticker]])
            if same_close and not np.isnan(position.order + market.close[ticker, bar.t]):
                goal = position.order
                if trade(run, Bar(bar.t, row, bar.t), ticker, goal, position.mark, position.leaving, layout.CLOSE):
                    position.order = np.nan
            gain += position.pnl - position.cost
            value = position.shares * position.mark
            long, short = long + max(value, 0.0), short + max(-value, 0.0)
            borrow_fee += max(-value, 0.0) * terms.borrowing * rate(market.borrow, ticker, bar.t)
            if entries.panels.size:
                entries.panels[0, row, ticker], entries.panels[1, row, ticker] = position.shares, position.pnl
        equity += gain
        entries.counts[layout.ROWS] += 1
        if not 0 < equity < np.inf:
            break
        totals = entries.totals
        totals[row, layout.EQUITY], totals[row, layout.LONG], totals[row, layout.SHORT] = equity, long, short
    return equity
