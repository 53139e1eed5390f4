"""Picking the highest and the lowest of the tickers.

Tied tickers share the places that are left, so the order of the columns never matters.
"""

import numpy as np
import pandas as pd

from quantbag.timing import Floats, Ints


def both_ends(values: pd.DataFrame, n_long: Ints, n_short: Ints, buffer: int) -> pd.DataFrame:
    """Weights long each row's ``n_long`` highest values and short its ``n_short`` lowest.

    The sides get equal money, for a gross exposure of 1. A row of equal values is flat, unless
    there is one side, with a place for each.
    """
    n_below = values.rank(axis=1, method="min").to_numpy() - 1
    n_up_to = values.rank(axis=1, method="max").to_numpy()
    n_tied = n_up_to - n_below
    n_above = values.count(axis=1).to_numpy()[:, None] - n_up_to
    long = _side(n_above, n_tied, n_long[:, None], buffer)
    short = _side(n_below, n_tied, n_short[:, None], buffer)
    n_sides = 2 if n_long.any() and n_short.any() else 1
    all_fit = (n_sides == 1) & (n_tied <= (n_long + n_short)[:, None])
    weights = np.where((n_above + n_below > 0) | all_fit, (long - short) / n_sides, 0.0)
    return pd.DataFrame(weights, values.index, values.columns)


def _side(n_ahead: Floats, n_tied: Floats, n_places: Ints, buffer: int) -> Floats:
    """Each ticker's share of one side's money, from how many tickers are ahead and level."""
    shares: Floats = np.clip((n_places - n_ahead) / n_tied, 0, 1)
    if buffer:
        for row in range(1, len(shares)):
            was_held = shares[row - 1] > 0
            shares[row] = _with_buffer(n_ahead[row], was_held, int(n_places[row, 0]), buffer)
    return shares / np.maximum(n_places, 1)


def _with_buffer(n_ahead: Floats, was_held: np.ndarray, n_places: int, buffer: int) -> Floats:
    """One row's shares of a place, where holdings within the buffer go to the front of
    the queue.
    """
    stays = was_held & (n_ahead < n_places + buffer)
    turn = n_ahead - stays * len(n_ahead)
    queue = np.sort(turn)
    n_before = queue.searchsorted(turn)
    n_tied = queue.searchsorted(turn, "right") - n_before
    shares = np.clip((n_places - n_before) / n_tied, 0, 1)
    return np.where(np.isnan(turn), np.nan, shares)
