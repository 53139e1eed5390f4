"""Opens that may be misprints: far from both the close before and the bar's own close."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from quantbag.market.checks.bars import moves, usual_moves
from quantbag.market.doubts import STRAY_OPEN, DoubtfulMove

LEAST_GAP = 0.05
USUAL_MOVES = 6
"""A stray open lies at least this far beyond both closes: as a log return, and in usual moves."""
UNDONE = 2 / 3
"""The share of the gap that the close has taken back. After news, less of it goes."""


def stray_opens(ticker: str, bars: pd.DataFrame) -> Iterator[DoubtfulMove]:
    """Yield the stray opens among a ticker's adjusted bars, each with its gap as the move."""
    if "open" not in bars:
        return
    open_ = bars["open"].to_numpy()
    close = bars["close"].to_numpy()
    far = np.exp(LEAST_GAP)
    is_above = open_[1:] > far * np.maximum(close[1:], close[:-1])
    is_below = far * open_[1:] < np.minimum(close[1:], close[:-1])
    rows = np.flatnonzero((is_above | is_below) & (open_[1:] > 0)) + 1
    if not len(rows) or not close.min() > 0:
        return
    move = moves(close)
    gap = np.log(open_[rows] / close[rows - 1])
    beyond = np.minimum(abs(gap), abs(gap - move[rows]))
    is_stray = (beyond > USUAL_MOVES * usual_moves(move, rows)) & (beyond > UNDONE * abs(gap))
    for row, size in zip(rows[is_stray], gap[is_stray], strict=True):
        yield DoubtfulMove(bars.index[row], ticker, float(np.expm1(size)), STRAY_OPEN)
