"""Round trips, from a list of trades."""

import numpy as np
import pandas as pd


def round_trips(trades: pd.DataFrame, close: pd.DataFrame, ruined_at: pd.Timestamp | None) -> pd.DataFrame:
    """Group ``Book.trades`` into positions. Those left open are valued at the last of ``close``.

    A trade has up to two legs: one in the trip that was open, and one that starts the next. They share its cost.
    """
    column = close.columns.get_indexer(trades["ticker"])
    order = np.argsort(column, kind="stable")
    column, row = column[order], close.index.get_indexer(trades["time"])[order]
    shares, price, cost, after = (trades[name].to_numpy()[order] for name in ("shares", "price", "cost", "position"))
    before = np.where(np.diff(column, prepend=-1) == 0, np.roll(after, 1), 0.0)
    turns = np.sign(after) != np.sign(before)
    starts, ends = turns & (after != 0), turns & (before != 0)
    trip = np.cumsum(starts) - 1
    n_trips = int(starts.sum())

    def total(amount: np.ndarray) -> np.ndarray:
        """Each trip's part of an amount a trade."""
        new = np.divide(after, shares, out=np.ones(len(trip)), where=starts)
        sums = np.bincount(trip, amount * new, n_trips).astype(float)
        flips = starts & ends
        sums[trip[flips] - 1] += (amount * (1 - new))[flips]
        return sums

    exit_row = np.full(n_trips, len(close) - 1)
    exit_row[(trip - starts)[ends]] = row[ends]
    still_open = (np.diff(column, append=-1) != 0) & (after != 0)
    paid, largest = total(cost), np.zeros(n_trips)
    pnl = total(-shares * price) - paid
    pnl[trip[still_open]] += (after * close.ffill().to_numpy()[-1, column])[still_open]
    np.maximum.at(largest, trip, np.abs(after) * price)
    table = {
        "ticker": close.columns[column[starts]],
        "side": pd.Index(["short", "long"])[(after[starts] > 0).astype(int)],
        "entry_time": close.index[row[starts]],
        "exit_time": close.index[exit_row].where(~np.isin(np.arange(n_trips), trip[still_open]), ruined_at),
        "bars": exit_row - row[starts],
        "cost": paid,
        "pnl": pnl,
        "return": pnl / largest,
    }
    return pd.DataFrame(table).sort_values("entry_time", kind="stable", ignore_index=True)
