"""Statistics of ranks across tickers, a date at a time.

Each panel is sorted once, however often it is compared.

References
----------
Spearman (1904), "The proof and measurement of association between two things".
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import kernel
from quantbag.timing import Floats


class Sorted(NamedTuple):
    """A panel, with the order of its values on each date."""

    values: Floats
    """Date x ticker; NaN where there is none."""
    order: NDArray[np.int32]
    """Each date's columns, from the lowest value to the highest, then those with none."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        values = np.array(values, float, order="C")
        # NumPy's fastest sort is not used on rows that hold NaN.
        order = np.argsort(np.where(np.isnan(values), np.inf, values), axis=1)
        return cls(values, order.astype(np.int32))


@kernel
def _rank(values: Floats, order: NDArray[np.int32], other: Floats, ranks: Floats) -> int:
    """Fill ``ranks``, from 0, among the tickers that also have an ``other``, and count those.

    Tied values share their mean rank. The other tickers get NaN.
    """
    ranks[:] = np.nan
    both = np.empty(len(order), np.int32)
    count = 0
    for column in order:
        if not (np.isnan(values[column]) or np.isnan(other[column])):
            both[count] = column
            count += 1
    first = 0
    for last in range(count):
        if last + 1 == count or values[both[last + 1]] != values[both[last]]:
            for place in range(first, last + 1):
                ranks[both[place]] = (first + last) / 2
            first = last + 1
    return count


@kernel
def correlations(one: Sorted, other: Sorted) -> Floats:
    """Spearman's correlation on each date; NaN where either side's values are all alike."""
    n_dates, n_tickers = one.values.shape
    ic = np.full(n_dates, np.nan)
    x = np.empty(n_tickers)
    y = np.empty(n_tickers)
    for date in range(n_dates):
        middle = (_rank(one.values[date], one.order[date], other.values[date], x) - 1) / 2
        _rank(other.values[date], other.order[date], one.values[date], y)
        xx = xy = yy = 0.0
        for ticker in range(n_tickers):
            if not np.isnan(x[ticker]):
                dx = x[ticker] - middle
                dy = y[ticker] - middle
                xx += dx * dx
                xy += dx * dy
                yy += dy * dy
        if xx * yy > 0:
            ic[date] = xy / np.sqrt(xx * yy)
    return ic


@kernel
def means_by_quantile(forecast: Sorted, outcome: Floats, n_bins: int) -> Floats:
    """Date x quantile: the mean outcome, in the bins that ``pandas.qcut`` makes.

    Tied forecasts stay in one bin, and the lowest and highest go in the first and last.
    """
    means = np.full((len(outcome), n_bins), np.nan)
    ranks = np.empty(outcome.shape[1])
    for date in range(len(outcome)):
        count = _rank(forecast.values[date], forecast.order[date], outcome[date], ranks)
        if count < n_bins:
            continue
        sums = np.zeros(n_bins)
        counts = np.zeros(n_bins)
        lowest = np.nanmin(ranks)
        highest = np.nanmax(ranks)
        for ticker in range(len(ranks)):
            if not np.isnan(ranks[ticker]):
                place = max(int(np.ceil(ranks[ticker] * n_bins / (count - 1))), 1) - 1
                if lowest < highest == ranks[ticker]:
                    place = n_bins - 1
                elif highest > lowest == ranks[ticker]:
                    place = 0
                sums[place] += outcome[date, ticker]
                counts[place] += 1
        for place in range(n_bins):
            if counts[place]:
                means[date, place] = sums[place] / counts[place]
    return means
