"""Ranks across a date's tickers, from 0 to 1. The mean is a half, however many there are."""

import numpy as np

from quantbag.jit import kernel
from quantbag.timing import NEVER, Floats, Ints


def ranks(values: Floats, known: Ints | None = None) -> Floats:
    """Rank each value in its row. Tied values share their mean rank, and NaN has none.

    With ``known``, the time at which each value is known, it is ranked only among those that are
    known no later.
    """
    values = np.array(values, float, order="C")
    is_missing = np.isnan(values)
    values[is_missing] = np.inf  # NumPy's fastest sort is not used on rows that hold NaN.
    times = np.where(is_missing, NEVER, 0 if known is None else known)
    out = np.full(values.shape, np.nan)
    _fill_ranks(values, np.argsort(values, axis=1), np.ascontiguousarray(times), out)
    return out


@kernel
def _fill_ranks(values: Floats, order: Ints, known: Ints, out: Floats) -> None:
    """Pass over each sorted row once for each time at which some of its values are known."""
    rising = np.empty(values.shape[1], np.int64)
    for row in range(len(values)):
        now = -1
        while now < NEVER:
            count = 0
            next_time = NEVER
            for column in order[row]:
                if known[row, column] <= now:
                    rising[count] = column
                    count += 1
                else:
                    next_time = min(next_time, known[row, column])
            first = 0
            for end in range(1, count + 1):
                if end == count or values[row, rising[end]] != values[row, rising[first]]:
                    for place in range(first, end):
                        if known[row, rising[place]] == now:
                            out[row, rising[place]] = (first + end) / 2 / count
                    first = end
            now = next_time
