"""What the ledger works out from a ticker's own bars, each from the rows up to the one
asked about.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import folder_kernel, inline, routine
from quantbag.portfolio.ledger.layout import LOCKED_DOWN, LOCKED_UP, NO_RANGE
from quantbag.timing import SAME_PRICE, Floats

VOLUME_BARS = 21
MEMORY_ROWS = 252
LEAST_RETURNS = 10
LEAST_LIMIT = 0.045
"""The narrowest common price limit is 5%, and rounding to a tick takes a little off it."""
QUIET_ROWS = 1000
"""A ticker has no locked bars while it has had two quiet bars of one price within this
many rows.
"""


@inline
def median(values: NDArray[Any], n: int) -> float:
    """Return the median of the first ``n`` values, which are positive.

    For so few, counting ranks is quicker than sorting.
    """
    lower = 0.0
    upper = 0.0
    for i in range(n):
        below = 0
        for j in range(n):
            below += values[j] < values[i]
        lower = max(lower, values[i] if below <= (n - 1) // 2 else 0.0)
        upper = max(upper, values[i] if below <= n // 2 else 0.0)
    return (lower + upper) / 2


@routine
def usual_volume(volume: Floats, ticker: int, last: int, scratch: Floats) -> float:
    """Return the median of the last 21 volumes above zero; infinite with none of late."""
    n = 0
    for t in range(last, max(last - MEMORY_ROWS, -1), -1):
        if volume[ticker, t] > 0:
            scratch[n] = volume[ticker, t]
            n += 1
            if n == VOLUME_BARS:
                break
    return median(scratch, n) if n else np.inf


@routine
def volatility(close: Floats, ticker: int, last: int, window: int) -> float:
    """Return the root mean square of the last ``window`` returns; NaN with too few, or while the
    price has not moved.
    """
    n = 0
    squares = 0.0
    later = np.nan
    for t in range(last, -1, -1):
        if not np.isnan(close[ticker, t]):
            if not np.isnan(later):
                n += 1
                squares += (later / close[ticker, t] - 1) ** 2
                if n == window:
                    break
            later = close[ticker, t]
    has_moved = squares > 1e-16 * n
    if n < min(window, LEAST_RETURNS) or not has_moved:
        return np.nan
    return float(np.sqrt(squares / n))


@folder_kernel
def survey(
    high: Floats,
    low: Floats,
    close: Floats,
    volume: Floats,
    flags: NDArray[np.uint8],
    least_volume: Floats,
) -> None:
    """Flag the bars that have no range to test a level on, and those that are locked at a price
    limit.

    On the way, lower ``least_volume`` to each ticker's least volume above zero.

    A locked bar has one price, far from the close before. A fund's bars have one price too, and so
    have a thin share's with a single trade; but those also have one after small moves, which gives
    them away.
    """
    for ticker in range(len(close)):
        last_close = np.nan
        ranged = False
        last_quiet = -QUIET_ROWS
        quiet_before = -QUIET_ROWS
        for t in range(close.shape[1]):
            price = close[ticker, t]
            top = high[ticker, t]
            bottom = low[ticker, t]
            if top > bottom > 0:
                ranged = True
            elif not (ranged and top == bottom):
                flags[ticker, t] |= NO_RANGE
            elif abs(price / last_close - 1) < LEAST_LIMIT:
                # A vendor's filler for a halt has no move and no volume, and shows nothing.
                if abs(price / last_close - 1) > SAME_PRICE or volume[ticker, t] > 0:
                    quiet_before = last_quiet
                    last_quiet = t
            elif t - quiet_before >= QUIET_ROWS:
                flags[ticker, t] |= LOCKED_UP if price > last_close else LOCKED_DOWN
            if not np.isnan(price):
                last_close = price
            if 0 < volume[ticker, t] < least_volume[ticker]:
                least_volume[ticker] = volume[ticker, t]
