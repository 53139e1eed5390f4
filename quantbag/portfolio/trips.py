"""Round trips, from the log of fills."""

import numpy as np
import pandas as pd

from quantbag.portfolio.ledger import layout
from quantbag.timing import Floats, Ints

MEANS = ("return", "bars", "largest_gain", "largest_loss")
FIGURES = (
    "round_trips",
    "win_rate",
    "payoff",
    "profit_factor",
    *(f"mean_{name}" for name in MEANS),
)


def round_trips(
    fills: np.ndarray,
    high: pd.DataFrame,
    low: pd.DataFrame,
    close: pd.DataFrame,
    *,
    last_worth: Floats,
    ruined_at: pd.Timestamp | None,
) -> tuple[pd.DataFrame, Floats]:
    """Group the fills into positions, and return their table and the largest value of each.

    Those left open are valued at their ticker's ``last_worth``.

    A trade has up to two legs: one in the trip that was open, and one that starts the next. They
    share its cost. The fills' prices are adjusted ones, as the bars are.
    """
    column = fills["ticker"].astype(np.min_scalar_type(close.shape[1]))  # Small ones sort by radix.
    by_ticker = np.argsort(column, kind="stable")
    shares, after = _without_interruptions(fills, by_ticker)
    trip, starts, ends, still_open = _find_trips(column, after, by_ticker)
    n_trips = len(starts)
    is_start = np.zeros(len(fills), bool)
    is_start[starts] = True
    flips = ends[is_start[ends]]
    new_share = np.divide(after, shares, out=np.ones(len(trip)), where=is_start)

    def total(amount: np.ndarray) -> np.ndarray:
        """Sum an amount for each fill by trip. A reversal is split between its two trips."""
        sums = np.bincount(trip, amount * new_share, n_trips).astype(float)
        sums[trip[flips] - 1] += amount[flips] * (1 - new_share[flips])
        return sums

    def at_exit(values: np.ndarray, if_open: float) -> np.ndarray:
        """Return, for each trip, the value of the fill that ended it."""
        by_trip = np.full(n_trips, if_open)
        by_trip[trip[ends] - is_start[ends]] = values[ends]
        return by_trip

    row = fills["row"]
    price = fills["price"]
    entry_row = row[starts].astype(np.int64)
    entry_column = column[starts].astype(np.int64)
    exit_row = at_exit(row, len(close) - 1)
    reason = at_exit(fills["reason"], -1)
    paid = total(fills["cost"])
    largest = np.zeros(n_trips)
    pnl = total(-shares * fills["worth"]) - paid
    pnl[trip[still_open]] += after[still_open] * last_worth[column[still_open]]
    np.maximum.at(largest, trip, np.abs(after) * fills["unit_value"])

    # The prices that a position surely saw: its entry, its exit, the bars it held whole, and its
    # first close.
    first = entry_row + (fills["moment"][starts] != layout.OPEN)
    end = exit_row + (at_exit(fills["moment"], layout.CLOSE) == layout.CLOSE)
    entry = price[starts]
    first_close = np.where(end > entry_row, close.to_numpy()[entry_row, entry_column], np.nan)
    seen = [entry, at_exit(price, np.nan), first_close]
    highest = np.fmax.reduce([*seen, _extreme(np.fmax, high, close, entry_column, first, end)])
    lowest = np.fmin.reduce([*seen, _extreme(np.fmin, low, close, entry_column, first, end)])
    rise = highest / entry - 1
    fall = lowest / entry - 1
    long = after[starts] > 0
    table = {
        "ticker": close.columns[entry_column],
        "side": pd.Index(["short", "long"])[long.astype(int)],
        "entry_time": close.index[entry_row],
        "exit_time": close.index[exit_row].where(reason >= 0, ruined_at),
        "bars": exit_row - entry_row,
        "cost": paid,
        "pnl": pnl,
        "return": pnl / largest,
        "exit_reason": pd.Index([*layout.REASONS, "open" if ruined_at is None else "ruin"])[reason],
        "largest_gain": np.where(long, rise, 0 - fall),
        "largest_loss": np.where(long, fall, 0 - rise),
    }
    order = np.argsort(entry_row, kind="stable")
    return pd.DataFrame(table).iloc[order].reset_index(drop=True), largest[order]


def _without_interruptions(fills: np.ndarray, by_ticker: Ints) -> tuple[Floats, Floats]:
    """Cancel each roll, and each write-off that was undone, so that the position is one trip.

    Their fills stay only for their costs. Return each fill's shares, and the position after it.
    """
    reason = fills["reason"].copy()[by_ticker]
    undone = np.flatnonzero(reason == layout.RESUMED) - 1
    rolled_out = np.flatnonzero(reason == layout.ROLL)[::2]
    places = np.concatenate([undone, rolled_out])
    left = by_ticker[places]
    came_back = by_ticker[places + 1]
    shares = fills["shares"].copy()
    after = fills["position"].copy()
    after[left] = after[came_back]
    shares[left] = 0.0
    shares[came_back] = 0.0
    return shares, after


def _find_trips(column: Ints, after: Floats, by_ticker: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Number the trips by ticker and then time, from the position ``after`` each fill.

    Return each fill's trip, which for a reversal is the new one; then the fills that start a trip,
    those that end one, and those that leave one open at the last.
    """
    side = np.sign(after).astype(np.int8)[by_ticker]
    tickers = column[by_ticker].astype(np.int32)
    side_before = np.where(np.diff(tickers, prepend=-1) == 0, np.roll(side, 1), 0)
    turns = side != side_before
    is_start = turns & (side != 0)
    is_end = turns & (side_before != 0)
    is_open = (np.diff(tickers, append=-1) != 0) & (side != 0)
    trip = np.empty(len(side), np.int64)
    trip[by_ticker] = np.cumsum(is_start) - 1
    return trip, by_ticker[is_start], by_ticker[is_end], by_ticker[is_open]


def _extreme(
    pick: np.ufunc, bars: pd.DataFrame, close: pd.DataFrame, column: Ints, first: Ints, end: Ints
) -> Floats:
    """Return the highest or lowest price in each column's rows from ``first`` up to ``end``; NaN
    where there are none.
    """
    levels = bars.to_numpy()
    prices = np.append(pick(np.where(levels > 0, levels, np.nan), close.to_numpy()).T, np.nan)
    spans = np.column_stack([first, end]) + (column * len(close))[:, None]
    return np.where(end > first, pick.reduceat(prices, spans.ravel())[::2], np.nan)


def summary(trips: pd.DataFrame) -> pd.Series:
    """Return the ``FIGURES`` of the closed trips. A ratio with nothing to divide by is NaN."""
    closed = trips[trips["exit_time"].notna()]
    pnl = closed["pnl"]
    returns = closed["return"]
    win = pnl > 0
    loss = pnl < 0
    payoff = returns[win].mean() / -returns[loss].mean()
    profit_factor = pnl[win].sum() / (-pnl[loss].sum() or np.nan)
    means = closed[list(MEANS)].mean()
    return pd.Series([len(closed), win.mean(), payoff, profit_factor, *means], FIGURES, dtype=float)
