"""Keeping the limits while a ticker is halted.

A halted ticker keeps the weight that it had when it last traded, whatever its target. The limits
are on the book that is really held, so the other tickers make room for it, and hedge it.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from quantbag.portfolio.construction.limits import SLACK, Limits
from quantbag.timing import Bools, Floats


def around_halts(
    weights: Floats, halted: Bools, limits_at: Callable[[int], Limits], fill_lag: int
) -> Floats:
    """Refit one market's weights wherever a halted holding would take the book past a limit.

    ``weights`` and ``halted`` are bar x ticker, with NaN for hold. The book is refitted as soon as
    a halt shows, even between decisions, and goes back to its targets once the halt is over. A
    halted ticker's own target stays, so that its order is waiting when it opens.
    """
    targets = pd.DataFrame(weights).ffill().fillna(0.0).to_numpy()
    refitted = weights.copy()
    ordered = targets.copy()
    frozen = np.zeros(weights.shape[1])
    was_refitted = False
    for row in range(1, len(weights)):
        if not (was_refitted or halted[row].any()):
            continue
        newly_halted = halted[row] & ~halted[row - 1]
        last_filled = row - 1 - fill_lag
        frozen[newly_halted] = ordered[last_filled, newly_halted] if last_filled >= 0 else 0.0
        held = np.where(halted[row], frozen, targets[row])
        was_refitted = np.abs(held - targets[row]).sum() > SLACK
        if was_refitted:
            book = limits_at(row).around(held, halted[row])
            ordered[row] = np.where(halted[row], targets[row], book)
        is_new = ~np.isnan(weights[row]) | (np.abs(ordered[row] - ordered[row - 1]) > SLACK)
        refitted[row, is_new] = ordered[row, is_new]
    return refitted
