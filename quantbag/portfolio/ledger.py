"""The compiled ledger: one pass over the bars.

On each bar, interest and fees accrue on the last close's balances, positions are marked at the new close, waiting
orders fill, and the bar's weights become orders. An order is a target number of shares, and waits until its ticker has
a bar. Equity is carried forward by each bar's gains and costs; cash is whatever of it is not in positions.

Panels here are ticker x time, which is how pandas holds a frame's values, so that none is copied.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from quantbag.timing import Bools, Floats, Ints

COST_KINDS = ("commission", "spread", "impact", "borrow", "financing", "interest")
COMMISSION, SPREAD, IMPACT, BORROW, FINANCING, INTEREST = range(len(COST_KINDS))
EQUITY, LONG, SHORT, TRADED = range(4)
SHARES, FILL_PRICE, FILL_COST, PNL = range(4)
ROWS, FILLS, FILLS_AT_CLOSE, WRITE_OFFS, IGNORED = range(5)
DUST = 1e-12
"""A change of position this small, relative to the position, is rounding and not a trade."""


class Market(NamedTuple):
    """Everything on the whole calendar of the prices."""

    close: Floats
    open: Floats
    """Where orders fill, unless ``at_close``."""
    at_close: Bools
    written_off: Bools
    illiquidity: Floats
    """Empty when there is no market impact."""
    years: Floats
    accrual: Floats
    group: Ints
    """Each ticker's closing group."""
    unseen: Bools
    """Group x ticker: the closes of the same date that come after the group's own."""
    same_close: bool


class Rates(NamedTuple):
    """Fractions: of traded value, then of the balance a year."""

    commission: float
    spread: float
    impact: float
    borrow: float
    financing: float


class Entries(NamedTuple):
    """What a pass wrote down, from the first row of the weights."""

    totals: Floats
    """Time x (EQUITY, LONG, SHORT, TRADED), in money."""
    costs: Floats
    """Time x COST_KINDS, in money."""
    detail: Floats
    """(SHARES, FILL_PRICE, FILL_COST, PNL) x time x ticker; empty unless asked for."""
    counts: Ints
    """ROWS up to the end or to ruin, FILLS, FILLS_AT_CLOSE, WRITE_OFFS, and weights IGNORED for want of a price."""
    shortfall: float = 0.0
    """The debt left at ruin. It is not finite if the pass ended on a trade that could not be valued."""


class Account(NamedTuple):
    """The state between steps, one value a ticker."""

    shares: Floats
    mark: Floats
    """The last close; 0 before the ticker lists and while it is written off."""
    order: Floats
    """The shares wanted; NaN if no order waits."""
    illiquidity: Floats
    """As known when the order was decided."""
    price: Floats
    """Where an order fills on this bar; NaN if the ticker has none."""
    pnl: Floats
    cost: Floats


@njit(inline="always")
def _open_account(close: Floats, first: int) -> Account:
    """No positions, and each ticker's last close before row ``first``."""
    n = len(close)
    mark = np.zeros(n)
    for ticker in range(n):
        for t in range(first - 1, -1, -1):
            if not np.isnan(close[ticker, t]):
                mark[ticker] = close[ticker, t]
                break
    return Account(np.zeros(n), mark, np.full(n, np.nan), np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n))


@njit(inline="always")
def _accrue(market: Market, t: int, rates: Rates, cash: float, short: float, costs: Floats, row: int) -> float:
    """Book what the balances cost since the bar before, and return the sum."""
    interest = -cash * market.accrual[t]
    borrow = short * rates.borrow * market.years[t]
    financing = max(-cash, 0.0) * rates.financing * market.years[t]
    costs[row, INTEREST] += interest
    costs[row, BORROW], costs[row, FINANCING] = borrow, financing
    total: float = interest + borrow + financing
    return total


@njit(inline="always")
def _mark(market: Market, t: int, account: Account, counts: Ints) -> None:
    """Move each ticker to this close. One that is written off gets an order to close at its last price."""
    for ticker in range(len(account.shares)):
        close = market.close[ticker, t]
        account.cost[ticker] = 0.0
        if np.isnan(close):
            account.pnl[ticker], account.price[ticker] = 0.0, np.nan
            if market.written_off[ticker, t]:
                account.price[ticker] = account.mark[ticker]
                account.order[ticker] = account.mark[ticker] = account.illiquidity[ticker] = 0.0
                account.pnl[ticker] = -account.shares[ticker] * account.price[ticker]  # The fill gives it back.
                counts[WRITE_OFFS] += account.shares[ticker] != 0
        else:
            account.pnl[ticker] = account.shares[ticker] * (close - account.mark[ticker])
            account.mark[ticker] = close
            account.price[ticker] = close if market.at_close[ticker, t] else market.open[ticker, t]


@njit(inline="always")
def _fill(market: Market, t: int, rates: Rates, account: Account, entries: Entries, row: int) -> None:
    """Fill the orders whose tickers have a price. The shares bought earn from that price to the close."""
    traded = impact = 0.0
    fills = at_close = 0
    for ticker in range(len(account.shares)):
        price, order, held = account.price[ticker], account.order[ticker], account.shares[ticker]
        if np.isnan(price):
            continue
        account.order[ticker] = np.nan
        if abs(order - held) > DUST * abs(held):
            value = abs(order - held) * price
            moved = rates.impact * account.illiquidity[ticker] * value * np.sqrt(value) if rates.impact else 0.0
            account.shares[ticker] = order
            account.pnl[ticker] += (order - held) * (account.mark[ticker] - price)
            account.cost[ticker] = (rates.commission + rates.spread) * value + moved
            traded, impact = traded + value, impact + moved
            fills, at_close = fills + 1, at_close + market.at_close[ticker, t]
    entries.totals[row, TRADED] = traded
    entries.costs[row, COMMISSION], entries.costs[row, SPREAD] = rates.commission * traded, rates.spread * traded
    entries.costs[row, IMPACT] = impact
    entries.counts[FILLS] += fills
    entries.counts[FILLS_AT_CLOSE] += at_close


@njit(inline="always")
def _decide(market: Market, t: int, weights: Floats, row: int, account: Account, before: float, capital: Floats) -> int:
    """Turn this row's weights into orders, and return how many are for tickers with no price.

    Each group is sized on ``before`` plus the gains that it can see. Adding those, not taking the others away, keeps
    even rounding from leaking.
    """
    for group in range(len(capital)):
        total = before
        for ticker in range(len(account.shares)):
            if not market.unseen[group, ticker]:
                total += account.pnl[ticker] - account.cost[ticker]
        capital[group] = max(total, 0.0)
    ignored = 0
    for ticker in range(len(account.shares)):
        weight, mark = weights[ticker, row], account.mark[ticker]
        if mark == 0:
            ignored += abs(weight) > 0
        elif not np.isnan(weight):
            account.order[ticker] = weight * capital[market.group[ticker]] / mark
            if len(market.illiquidity):
                account.illiquidity[ticker] = market.illiquidity[ticker, t]
    return ignored


@njit(inline="always")
def _value(account: Account) -> tuple[float, float, float]:
    """This bar's gain after trading costs, and the value of the longs and of the shorts."""
    gain = long = short = 0.0
    for ticker in range(len(account.shares)):
        gain += account.pnl[ticker] - account.cost[ticker]
        value = account.shares[ticker] * account.mark[ticker]
        long, short = long + max(value, 0.0), short + max(-value, 0.0)
    return gain, long, short


@njit(inline="always")
def _record(account: Account, detail: Floats, row: int) -> None:
    for ticker in range(len(account.shares)):
        detail[SHARES, row, ticker], detail[PNL, row, ticker] = account.shares[ticker], account.pnl[ticker]
        detail[FILL_PRICE, row, ticker], detail[FILL_COST, row, ticker] = account.price[ticker], account.cost[ticker]


@njit(cache=True, nogil=True, error_model="numpy")
def _walk(market: Market, weights: Floats, rates: Rates, equity: float, entries: Entries) -> float:
    """Fill in ``entries`` and return the last equity, stopping early if that is not a positive number."""
    first = market.close.shape[1] - weights.shape[1]
    account, capital = _open_account(market.close, first), np.empty(len(market.unseen))
    long = short = 0.0
    for row in range(weights.shape[1]):
        t = first + row
        if row > 0:
            equity -= _accrue(market, t, rates, equity - long + short, short, entries.costs, row)
        _mark(market, t, account, entries.counts)
        if not market.same_close:
            _fill(market, t, rates, account, entries, row)
        entries.counts[IGNORED] += _decide(market, t, weights, row, account, equity, capital)
        if market.same_close:
            _fill(market, t, rates, account, entries, row)
        gain, long, short = _value(account)
        equity += gain
        entries.counts[ROWS] += 1
        if entries.detail.size:
            _record(account, entries.detail, row)
        if not 0 < equity < np.inf:
            break
        entries.totals[row, EQUITY], entries.totals[row, LONG], entries.totals[row, SHORT] = equity, long, short
    return equity


def run(market: Market, weights: Floats, rates: Rates, cash: float, *, detailed: bool) -> Entries:
    """Trade ``weights``, which cover the last rows of the market, from ``cash``."""
    n_tickers, n_rows = weights.shape
    entries = Entries(
        totals=np.zeros((n_rows, 4)),
        costs=np.zeros((n_rows, len(COST_KINDS))),
        detail=np.zeros((4, n_rows if detailed else 0, n_tickers)),
        counts=np.zeros(5, dtype=np.int64),
    )
    last = _walk(market, weights, rates, cash, entries)
    # Equity starts at the cash, so what a same-close fill costs on the first bar is shown on the second.
    entries.totals[0, EQUITY] = cash
    entries.costs[1:2] += entries.costs[0]
    entries.costs[0] = 0
    return entries._replace(shortfall=0.0 if 0 < last < np.inf else abs(last))
