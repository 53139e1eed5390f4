"""Opens at which no order can fill."""

import numpy as np

from quantbag.jit import folder_kernel
from quantbag.timing import SAME_PRICE, Bools, Floats, Ints

COPIED_OPENS = 16
COPIED_WINDOW = 20


def unusable_opens(open_: Floats, close: Floats, quoted_close: Floats, exempt: Bools) -> Bools:
    """Flag bars whose open is absent, zero or copied: a next-open order fills at their close.

    Opens count as copied while 16 of the last 20 equal the previous close as quoted. ``exempt``
    marks the tickers for which that is natural: intraday bars and round-the-clock markets.
    """
    opens, closes, quoted = map(_by_ticker, (open_, close, quoted_close))
    unusable: Bools = ~(np.isnan(closes) | (opens > 0))
    _flag_copied(opens, closes, quoted, np.flatnonzero(~exempt), SAME_PRICE, unusable)
    return unusable.T


def _by_ticker(panel: Floats) -> Floats:
    """Give ticker x time, in the one layout that the kernel is compiled for."""
    view = np.ascontiguousarray(panel.T, float).view()
    view.flags.writeable = False
    return view


@folder_kernel
def _flag_copied(
    opens: Floats, closes: Floats, quoted: Floats, tickers: Ints, tolerance: float, out: Bools
) -> None:
    for ticker in tickers:
        last_close = np.nan
        history = 0  # A bit for each of the ticker's latest bars, set if its open was a copy.
        n_copied = 0
        for t in range(np.uint64(closes.shape[1])):
            if np.isnan(closes[ticker, t]):
                continue
            quoted_open = opens[ticker, t] * quoted[ticker, t] / closes[ticker, t]
            is_copy = abs(quoted_open - last_close) <= tolerance * last_close
            history = (history << 1) | is_copy
            n_copied += is_copy - (history >> COPIED_WINDOW & 1)
            if n_copied >= COPIED_OPENS:
                out[ticker, t] = True
            last_close = quoted[ticker, t]
