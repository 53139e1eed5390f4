"""Statistics of the last ``n`` values of a series, compiled. Each is NaN until its window is full.

Most loop over the window's lags on the outside and over time on the inside, so that the processor works on several
bars at once. A value then depends on its own window alone, and no rounding error carries over from earlier bars.
"""

import numpy as np

from quantbag.ensembles.core.jit import kernel
from quantbag.timing import Floats

_TILE = 512
"""Bars whose sums stay in the processor's nearest cache."""


def shifted(x: Floats, n: int) -> Floats:
    """The value ``n`` bars before."""
    if not n:
        return x
    out = np.empty(len(x))
    out[:n], out[n:] = np.nan, x[:-n]
    return out


@kernel
def mean(x: Floats, n: int, least: int) -> Floats:
    """The mean of the finite values, where there are ``least`` of them. It rounds as pandas' rolling mean does.

    That is a running sum with Kahan's correction, which is exact for equal values and never takes the wrong sign.
    """
    out = np.empty(len(x))
    total = lost_adding = lost_removing = 0.0
    count = negatives = repeats = 0
    last = np.nan
    for t in range(len(x)):
        if n == 1:
            total, lost_adding, count, negatives = 0.0, 0.0, 0, 0
        elif t >= n and np.isfinite(x[t - n]):
            step = -x[t - n] - lost_removing
            total, lost_removing = total + step, (total + step) - total - step
            count, negatives = count - 1, negatives - np.signbit(x[t - n])
        if np.isfinite(x[t]):
            step = x[t] - lost_adding
            total, lost_adding = total + step, (total + step) - total - step
            count, negatives = count + 1, negatives + np.signbit(x[t])
            repeats, last = repeats * (x[t] == last) + 1, x[t]
        if count < least:
            out[t] = np.nan
        elif repeats >= count:
            out[t] = last
        elif (negatives == 0 and total < 0) or (negatives == count and total > 0):
            out[t] = 0.0
        else:
            out[t] = total / count
    return out


@kernel
def smoothed(x: Floats, first: int, start: float, n: int) -> Floats:
    """Wilder's average: ``start`` at bar ``first``, and then 1 / ``n`` of the way to each new value."""
    out = np.full(len(x), np.nan)
    share = 1 / (1 + (1 - 1 / n) / (1 / n))  # 1 / n, rounded as pandas rounds it
    for t in range(first, len(x)):
        if t > first and start != x[t]:
            start = ((1 - share) * start + share * x[t]) / ((1 - share) + share)
        out[t] = start
    return out


@kernel
def moments(x: Floats, y: Floats, n: int) -> Floats:
    """Four rows: the newest ``x`` less the window's mean; and the sums of xx, yy and xy about the means.

    Values are measured from the newest, so a window of equal values gives exactly 0.
    """
    out = np.full((4, len(x)), np.nan)
    for first in range(n - 1, len(x), _TILE):
        end = min(first + _TILE, len(x))
        sums = np.zeros((5, end - first))
        for lag in range(1, n):
            _add_products(x[first - lag : end - lag], x[first:end], sums[0], sums[2])
            _add_products(y[first - lag : end - lag], y[first:end], sums[1], sums[3])
            _add_cross(x[first - lag : end - lag], x[first:end], y[first - lag : end - lag], y[first:end], sums[4])
        for i in range(end - first):
            sx, sy = sums[0, i], sums[1, i]
            out[0, first + i], out[1, first + i] = -sx / n, sums[2, i] - sx * sx / n
            out[2, first + i], out[3, first + i] = sums[3, i] - sy * sy / n, sums[4, i] - sx * sy / n
    return out


@kernel
def _add_products(old: Floats, new: Floats, sums: Floats, squares: Floats) -> None:
    for i in range(len(new)):
        step = old[i] - new[i]
        sums[i] += step
        squares[i] += step * step


@kernel
def _add_cross(old_x: Floats, x: Floats, old_y: Floats, y: Floats, sums: Floats) -> None:
    for i in range(len(x)):
        sums[i] += (old_x[i] - x[i]) * (old_y[i] - y[i])


@kernel
def highest(x: Floats, n: int) -> Floats:
    """Two rows: the largest value, and how many bars ago it last occurred. NaN where the window holds one."""
    out = np.full((2, len(x)), np.nan)
    for first in range(n - 1, len(x), _TILE):
        end = min(first + _TILE, len(x))
        best, age = out[0, first:end], out[1, first:end]
        for i in range(end - first):
            best[i] = -np.inf
        for lag in range(n):
            old = x[first - lag : end - lag]
            for i in range(len(old)):
                beats = (old[i] > best[i]) | (old[i] != old[i])
                best[i], age[i] = old[i] if beats else best[i], float(lag) if beats else age[i]
        for i in range(end - first):
            age[i] += 0 * best[i]
    return out


@kernel
def rank(x: Floats, n: int) -> Floats:
    """The newest value's rank over ``n``; equal values share their mean rank. ``x`` has no NaN."""
    out = np.full(len(x), np.nan)
    for first in range(n - 1, len(x), _TILE):
        end = min(first + _TILE, len(x))
        new, place = x[first:end], np.ones(end - first)
        for lag in range(1, n):
            old = x[first - lag : end - lag]
            for i in range(len(old)):
                place[i] += 0.5 * (old[i] < new[i]) + 0.5 * (old[i] <= new[i])
        for i in range(end - first):
            out[first + i] = place[i] / n
    return out


@kernel
def quintiles(x: Floats, n: int) -> Floats:
    """Two rows: the 20% and 80% points, interpolated. ``x`` is finite."""
    out = np.full((2, len(x)), np.nan)
    if n > len(x):
        return out
    # The window in rising order, and the same without its oldest value, between two stops.
    rising, rest = np.full(n + 1, np.inf), np.full(n + 1, np.inf)
    rest[0] = -np.inf
    for t in range(len(x)):
        leaving, new = x[t - n] if t >= n else np.inf, x[t]
        for i in range(n - 1):
            here, above = rising[i], rising[i + 1]
            rest[i + 1] = here if here < leaving else above
        for i in range(n):
            rising[i] = max(rest[i], min(rest[i + 1], new))
        for row in range(2 * (t >= n - 1)):
            place = (0.8 if row else 0.2) * (n - 1)
            low = int(place)
            out[row, t] = rising[low] + (rising[min(low + 1, n - 1)] - rising[low]) * (place - low)
    return out
