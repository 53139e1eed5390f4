"""Doubtful moves: those that may be faults in the data.

They are judged with hindsight, so no decision may see them.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

STRAY_OPEN = "The open lies far from the close before and from the bar's own close."
"""The reason of a doubt about an open alone, which leaves the closes as they are."""


class DoubtfulMove(NamedTuple):
    time: pd.Timestamp
    ticker: str
    move: float
    """The return into that bar that may be false, as a fraction.

    On an ex-date it is only the part in question.
    """
    reason: str


def doubts_table(doubts: Iterable[DoubtfulMove] = ()) -> pd.DataFrame:
    """Build the table that ``Prices.doubts`` holds."""
    rows = sorted(doubts)
    columns = {
        "time": pd.DatetimeIndex([row[0] for row in rows]).as_unit("us"),
        "ticker": pd.Series([row[1] for row in rows], dtype="str"),
        "move": np.array([row[2] for row in rows], float),
        "reason": pd.Series([row[3] for row in rows], dtype="str"),
    }
    return pd.DataFrame(columns)


def doubts_within(doubts: pd.DataFrame, close: pd.DataFrame) -> pd.DataFrame:
    """Keep the doubts about the times and tickers of ``close``."""
    if doubts.empty:
        return doubts
    return doubts[
        doubts["time"].isin(close.index) & doubts["ticker"].isin(close.columns)
    ].reset_index(drop=True)


def moves_taken_out(
    doubts: pd.DataFrame, frames: Mapping[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Rescale the adjusted ``frames``, by field, from each doubtful bar on; drop stray opens.

    The money traded stays as it was.
    """
    close = frames["close"]
    doubts = doubts_within(doubts, close)
    rows = close.index.get_indexer(doubts["time"])
    columns = close.columns.get_indexer(doubts["ticker"])
    # Only the doubted tickers are worked on.
    doubted, columns = np.unique(columns, return_inverse=True)
    is_open = (doubts["reason"] == STRAY_OPEN).to_numpy()
    strays = rows[is_open], columns[is_open]
    rows = rows[~is_open]
    columns = columns[~is_open]
    steps = np.ones((len(close), len(doubted)), order="F")
    np.divide.at(steps, (rows, columns), 1 + doubts["move"].to_numpy()[~is_open])
    scale = steps.cumprod(axis=0)
    open_, high, low, last = (
        frames[name].to_numpy()[:, doubted] * scale for name in ("open", "high", "low", "close")
    )

    # A move that came after the open, as a mistyped close does, left that bar's open on the old
    # scale.
    cells = rows, columns
    closes_before = pd.DataFrame(last).ffill().shift().to_numpy()
    before = closes_before[cells]
    old_open = open_[cells] / steps[cells]
    after_open = abs(np.log(old_open / before)) < abs(np.log(open_[cells] / before))
    cells = rows[after_open], columns[after_open]
    open_[cells] = old_open[after_open]
    high[cells] = np.maximum(open_[cells], last[cells])
    low[cells] = np.minimum(open_[cells], last[cells])

    # A stray open is its bar's high or low too.
    was_high = open_[strays] > last[strays]
    high[strays] = np.where(was_high, np.fmax(closes_before[strays], last[strays]), high[strays])
    low[strays] = np.where(was_high, low[strays], np.fmin(closes_before[strays], last[strays]))
    open_[strays] = np.nan

    volume = frames["volume"].to_numpy()[:, doubted] / scale
    rescaled = {"open": open_, "high": high, "low": low, "close": last, "volume": volume}
    whole = {}
    for name, values in rescaled.items():
        panel = np.array(frames[name], float, order="F")
        panel[:, doubted] = values
        whole[name] = pd.DataFrame(panel, close.index, close.columns, copy=False)
    return whole
