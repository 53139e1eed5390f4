"""Rules that rank the tickers.

Tied ones share the places left, so the order of the columns never matters.
"""

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.portfolio.signals import Signals
from quantbag.timing import Floats, Ints


def top_k(signals: Signals, n_long: int, n_short: int, buffer: int = 0) -> pd.DataFrame:
    """Long the highest forecasts and short the lowest, with equal money a side and a gross exposure
    of 1.
    """
    n_tickers = signals.latest.shape[1]
    if n_long + n_short + buffer > n_tickers:
        raise StudyError(
            f"The top_k rule wants {n_long} long and {n_short} "
            f"short{f' and a buffer of {buffer}' * bool(buffer)}, from {n_tickers} in all. Lower "
            "k, or add tickers."
        )
    each_row = np.ones(len(signals.index), np.int64)
    return _both_ends(signals.latest, n_long * each_row, n_short * each_row, buffer)


def quantile(
    signals: Signals, quantiles: int, buffer: int = 0, long_only: bool = False
) -> pd.DataFrame:
    """``top_k``, where k is one in ``quantiles`` of the tickers that have a forecast, rounded down
    but at least 1.
    """
    places = np.maximum(signals.latest.count(axis=1).to_numpy() // quantiles, 1)
    return _both_ends(signals.latest, places, places * (not long_only), buffer)


def rank(signals: Signals, long_only: bool = False) -> pd.DataFrame:
    """Every ticker, in proportion to how far its rank is from the middle one, with a gross exposure
    of 1.
    """
    latest = signals.latest
    lean = latest.rank(axis=1).sub((latest.count(axis=1) + 1) / 2, axis=0)
    lean = lean.clip(lower=0) if long_only else lean
    return lean.div(lean.abs().sum(axis=1), axis=0).fillna(0.0)


def _both_ends(latest: pd.DataFrame, n_long: Ints, n_short: Ints, buffer: int) -> pd.DataFrame:
    """Equal forecasts all round are flat."""
    below = latest.rank(axis=1, method="min").to_numpy() - 1
    up_to = latest.rank(axis=1, method="max").to_numpy()
    tied = up_to - below
    above = latest.count(axis=1).to_numpy()[:, None] - up_to
    long, short = (
        _places(ahead, tied, n[:, None], buffer) / np.maximum(n[:, None], 1)
        for n, ahead in ((n_long, above), (n_short, below))
    )
    weights = (long - short) / (2 if n_long.any() and n_short.any() else 1)
    return pd.DataFrame(np.where(above + below > 0, weights, 0.0), latest.index, latest.columns)


def _places(ahead: Floats, tied: Floats, n: Ints, buffer: int) -> Floats:
    """Each ticker's share of one of a side's ``n`` places, from the number of tickers ahead of it
    and level with it.

    A ticker that holds a place goes to the front of the queue while it ranks in the first
    ``n + buffer``.
    """
    shares: Floats = np.clip((n - ahead) / tied, 0, 1)
    for row in range(1, len(shares) if buffer else 0):
        stays = (shares[row - 1] > 0) & (ahead[row] < n[row] + buffer)
        turn = ahead[row] - stays * shares.shape[1]
        queue = np.sort(turn)
        before = queue.searchsorted(turn)
        up_to = queue.searchsorted(turn, "right")
        shares[row] = np.where(
            np.isnan(turn), np.nan, np.clip((n[row] - before) / (up_to - before), 0, 1)
        )
    return shares
