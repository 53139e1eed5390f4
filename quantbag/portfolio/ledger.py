"""The compiled ledger: one pass over the bars.

On each bar, in order: interest and fees accrue on the last close's balances; waiting orders fill; positions are marked
at the close; tickers gone for 30 days are written off; new weights become orders. An order is a target number of
shares, and waits until its ticker has a bar.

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
FILLS, FILLS_AT_CLOSE, WRITE_OFFS, IGNORED = range(4)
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
    """FILLS, FILLS_AT_CLOSE, WRITE_OFFS, and weights IGNORED for want of a price."""
    ruin_row: int
    """-1 if the account survives."""
    shortfall: float
    unpriced: tuple[int, int]
    """The row of the prices and the ticker of an order whose impact is unknown, which ends the pass; else -1."""


@njit(cache=True, nogil=True, inline="always")
def _charge(costs: Floats, row: int, rates: Rates, value: float, illiquidity: float) -> float:
    """Book the costs of trading ``value``, and return their sum."""
    commission, spread = rates.commission * value, rates.spread * value
    impact = rates.impact * illiquidity * value * np.sqrt(value) if illiquidity > 0 else 0.0
    costs[row, COMMISSION] += commission
    costs[row, SPREAD] += spread
    costs[row, IMPACT] += impact
    return commission + spread + impact


@njit(cache=True, nogil=True)
def _last_closes(close: Floats, first: int) -> Floats:
    """Each ticker's last close before row ``first``; 0 if it has none."""
    marks = np.zeros(len(close))
    for ticker in range(len(close)):
        for t in range(first - 1, -1, -1):
            if not np.isnan(close[ticker, t]):
                marks[ticker] = close[ticker, t]
                break
    return marks


@njit(cache=True, nogil=True)
def _visible_equity(before: float, gains: Floats, unseen: Bools, visible: Floats) -> None:
    """Equity at each group's close. Adding what it can see, not removing the rest, keeps even rounding from leaking."""
    for group in range(len(unseen)):
        total = before
        for ticker in range(len(gains)):
            if not unseen[group, ticker]:
                total += gains[ticker]
        visible[group] = total


@njit(cache=True, nogil=True, error_model="numpy")
def run(market: Market, weights: Floats, rates: Rates, cash: float, detailed: bool) -> Entries:
    """Trade ``weights``, which cover the last rows of the market, from ``cash``."""
    close, open_, at_close, written_off = market.close, market.open, market.at_close, market.written_off
    n_tickers, n_rows = weights.shape
    first = close.shape[1] - n_rows
    totals, costs = np.zeros((n_rows, 4)), np.zeros((n_rows, len(COST_KINDS)))
    detail = np.zeros((4, n_rows if detailed else 0, n_tickers))
    counts = np.zeros(4, dtype=np.int64)
    shares, marks, gains = np.zeros(n_tickers), _last_closes(close, first), np.zeros(n_tickers)
    orders, illiquidity = np.full(n_tickers, np.nan), np.zeros(n_tickers)
    visible = np.empty(len(market.unseen))
    equity, long, short = cash, 0.0, 0.0

    for row in range(n_rows):
        t = first + row
        if row > 0:
            cash = equity - long + short
            costs[row, INTEREST] -= cash * market.accrual[t]
            costs[row, BORROW] = short * rates.borrow * market.years[t]
            costs[row, FINANCING] = max(-cash, 0.0) * rates.financing * market.years[t]
            equity -= costs[row, INTEREST] + costs[row, BORROW] + costs[row, FINANCING]

        for ticker in range(n_tickers):
            held, last, cost = shares[ticker], close[ticker, t], 0.0
            if not np.isnan(last):
                pnl = held * (last - marks[ticker])
                marks[ticker] = last
                target, price = orders[ticker], last if at_close[ticker, t] else open_[ticker, t]
                if not market.same_close:
                    orders[ticker] = np.nan
                    if abs(target - held) > DUST * abs(held):
                        value = abs(target - held) * price
                        cost = _charge(costs, row, rates, value, illiquidity[ticker])
                        pnl += (target - held) * (last - price)
                        shares[ticker] = target
                        totals[row, TRADED] += value
                        counts[FILLS] += 1
                        counts[FILLS_AT_CLOSE] += at_close[ticker, t]
            else:
                pnl, price = 0.0, marks[ticker]
                if written_off[ticker, t]:
                    cost = _charge(costs, row, rates, abs(held) * price, 0.0)
                    shares[ticker], orders[ticker] = 0.0, np.nan
                    totals[row, TRADED] += abs(held) * price
                    counts[WRITE_OFFS] += held != 0
            gains[ticker] = pnl - cost
            if detailed:
                detail[FILL_PRICE, row, ticker], detail[FILL_COST, row, ticker] = price, cost
                detail[PNL, row, ticker] = pnl

        _visible_equity(equity, gains, market.unseen, visible)
        equity += gains.sum()
        long = short = 0.0
        for ticker in range(n_tickers):
            weight, price, capital = weights[ticker, row], marks[ticker], visible[market.group[ticker]]
            has_bar = not np.isnan(close[ticker, t])
            if not has_bar and (price == 0 or written_off[ticker, t]):
                counts[IGNORED] += abs(weight) > 0
            elif not np.isnan(weight) and capital > 0:
                orders[ticker] = weight * capital / price
                if rates.impact > 0:
                    illiquidity[ticker] = market.illiquidity[ticker, t]
                    if weight != 0 and np.isnan(illiquidity[ticker]):
                        return Entries(totals, costs, detail, counts, -1, 0.0, (t, ticker))
            if market.same_close and has_bar:
                target, held = orders[ticker], shares[ticker]
                orders[ticker] = np.nan
                if abs(target - held) > DUST * abs(held):
                    value = abs(target - held) * price
                    cost = _charge(costs, row, rates, value, illiquidity[ticker])
                    equity -= cost
                    shares[ticker] = target
                    totals[row, TRADED] += value
                    counts[FILLS] += 1
                    if detailed:
                        detail[FILL_COST, row, ticker] = cost
            long += max(shares[ticker] * price, 0.0)
            short += max(-shares[ticker] * price, 0.0)
            if detailed:
                detail[SHARES, row, ticker] = shares[ticker]

        if equity <= 0:
            return Entries(totals, costs, detail, counts, row, -equity, (-1, -1))
        totals[row, EQUITY], totals[row, LONG], totals[row, SHORT] = equity, long, short
    return Entries(totals, costs, detail, counts, -1, 0.0, (-1, -1))
