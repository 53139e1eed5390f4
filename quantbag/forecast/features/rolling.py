"""Statistics of the last ``n`` values of a series, compiled. Each is NaN until its window is full.

Most loop over the window's lags on the outside and over time on the inside, so that the processor
works on several bars at once. A value then depends on its own window alone, and no rounding error
carries over from earlier bars.
"""

import numpy as np

from quantbag.jit import inline, kernel, routine
from quantbag.timing import Floats, Ints

_TILE = 512
"""Bars whose sums stay in the processor's nearest cache."""


def shifted(x: Floats, n: int) -> Floats:
    """The value ``n`` bars before."""
    if not n:
        return x
    out = np.empty(len(x))
    out[:n] = np.nan
    out[n:] = x[:-n]
    return out


def mean(x: Floats, n: int, least: int) -> Floats:
    """The mean of the finite values, where there are ``least`` of them.

    It rounds as pandas' rolling mean does.

    That is a running sum with Kahan's correction, which is exact for equal values and never takes
    the wrong sign.
    """
    return resumed_mean(x, n, least, np.zeros(0, np.int64), np.zeros((3, 0)))


@kernel
def resumed_mean(x: Floats, n: int, least: int, bars: Ints, sums: Floats) -> Floats:
    """As ``mean``, but each of these ``bars`` takes up a column of ``running_sums``.

    So a series can go on from there, if the ``n`` values before that bar are its own.
    """
    out = np.empty(len(x))
    total = lost_adding = lost_removing = 0.0
    count = negatives = repeats = n_resumed = 0
    last = np.nan
    for t in range(len(x)):
        if n_resumed < len(bars) and t == bars[n_resumed]:
            total = sums[0, n_resumed]
            lost_adding = sums[1, n_resumed]
            lost_removing = sums[2, n_resumed]
            n_resumed += 1
        if n == 1:
            total = 0.0
            lost_adding = 0.0
            count = 0
            negatives = 0
        elif t >= n and np.isfinite(x[t - n]):
            total, lost_removing = _kahan_sum(total, lost_removing, -x[t - n])
            count = count - 1
            negatives = negatives - np.signbit(x[t - n])
        if np.isfinite(x[t]):
            total, lost_adding = _kahan_sum(total, lost_adding, x[t])
            count = count + 1
            negatives = negatives + np.signbit(x[t])
            repeats = repeats * (x[t] == last) + 1
            last = x[t]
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
def running_sums(x: Floats, n: int) -> Floats:
    """Three rows: the total that ``mean`` ends on for each column of ``x``, and what rounding lost
    in adding and in removing.

    Each step of one sum waits for the last, so many series side by side take far less time.
    """
    sums = np.zeros((3, x.shape[1]))
    totals = sums[0]
    lost_adding = sums[1]
    lost_removing = sums[2]
    nothing = np.full(x.shape[1], np.nan)
    for t in range(len(x)):
        old = x[t - n] if t >= n else nothing
        new = x[t]
        for i in range(len(new)):
            total, lost_removing[i] = _kahan_sum(totals[i], lost_removing[i], -old[i])
            totals[i], lost_adding[i] = _kahan_sum(total, lost_adding[i], new[i])
    return sums


@inline
def _kahan_sum(total: float, lost: float, value: float) -> tuple[float, float]:
    """Add a value, if finite, less what rounding ``lost``. Give the sum and what is lost now."""
    step = value - lost
    new_total = total + step
    new_lost = new_total - total - step
    counts = abs(value) < np.inf
    return (new_total if counts else total), (new_lost if counts else lost)


@kernel
def smoothed(x: Floats, first: int, start: float, n: int) -> Floats:
    """Wilder's average: ``start`` at bar ``first``, and then 1 / ``n`` of the way to each new
    value.
    """
    out = np.full(len(x), np.nan)
    share = 1 / (1 + (1 - 1 / n) / (1 / n))  # 1 / n, rounded as pandas rounds it
    for t in range(first, len(x)):
        if t > first and start != x[t]:
            start = ((1 - share) * start + share * x[t]) / ((1 - share) + share)
        out[t] = start
    return out


@kernel
def moments(x: Floats, y: Floats, n: int) -> Floats:
    """Four rows: the newest ``x`` less the window's mean; and the sums of xx, yy and xy about the
    means.

    Values are measured from the newest, so a window of equal values gives exactly 0.
    """
    out = np.full((4, len(x)), np.nan)
    for first in range(n - 1, len(x), _TILE):
        end = min(first + _TILE, len(x))
        sums = np.zeros((5, end - first))
        _add_lags(x[first - n + 1 : end], y[first - n + 1 : end], sums)
        for i in range(end - first):
            sx = sums[0, i]
            sy = sums[1, i]
            out[0, first + i] = -sx / n
            out[1, first + i] = sums[2, i] - sx * sx / n
            out[2, first + i] = sums[3, i] - sy * sy / n
            out[3, first + i] = sums[4, i] - sx * sy / n
    return out


@routine
def _add_lags(x: Floats, y: Floats, sums: Floats) -> None:
    """The sums of x, y, xx, yy and xy over each window that ends in the last ``sums.shape[1]``
    bars.
    """
    size = sums.shape[1]
    new_x = x[-size:]
    new_y = y[-size:]
    sx = sums[0]
    sy = sums[1]
    xx = sums[2]
    yy = sums[3]
    xy = sums[4]
    for start in range(len(x) - size - 1, -1, -1):
        old_x = x[start:]
        old_y = y[start:]
        for i in range(size):
            step = old_x[i] - new_x[i]
            sx[i] += step
            xx[i] += step * step
        for i in range(size):
            step = old_y[i] - new_y[i]
            sy[i] += step
            yy[i] += step * step
        for i in range(size):
            xy[i] += (old_x[i] - new_x[i]) * (old_y[i] - new_y[i])


@kernel
def highest(x: Floats, n: int) -> Floats:
    """Two rows: the largest value, and how many bars ago it last occurred.

    NaN where the window holds one.
    """
    out = np.full((2, len(x)), np.nan)
    for first in range(n - 1, len(x), _TILE):
        end = min(first + _TILE, len(x))
        best = x[first:end].copy()
        age = np.zeros(end - first)
        _look_back(x[first - n + 1 : end], best, age)
        for i in range(end - first):
            # Adding 0 times the other carries its NaN over.
            out[0, first + i] = best[i] + 0 * age[i]
            out[1, first + i] = age[i] + 0 * best[i]
    return out


@routine
def _look_back(x: Floats, best: Floats, age: Floats) -> None:
    """Raise ``best`` to the largest value in each bar's window, and set ``age`` to its lag.

    The terms that add 0 carry a NaN into ``age``. A branch would stop the loop being vectorised.
    """
    for lag in range(1, len(x) - len(best) + 1):
        old = x[len(x) - len(best) - lag :]
        for i in range(len(best)):
            value = old[i]
            so_far = best[i]
            known = age[i]
            age[i] = (float(lag) if value > so_far else known) + (known - known) + 0 * value
            best[i] = max(so_far, value)


@kernel
def rank(x: Floats, n: int) -> Floats:
    """The newest value's rank over ``n``; equal values share their mean rank. ``x`` has no NaN."""
    out = np.full(len(x), np.nan)
    for first in range(n - 1, len(x), _TILE):
        end = min(first + _TILE, len(x))
        new = x[first:end]
        place = np.ones(end - first)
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
    rising = np.full(n + 1, np.inf)
    rest = np.full(n + 1, np.inf)
    rest[0] = -np.inf
    for t in range(len(x)):
        leaving = x[t - n] if t >= n else np.inf
        new = x[t]
        for i in range(n - 1):
            here = rising[i]
            above = rising[i + 1]
            rest[i + 1] = here if here < leaving else above
        for i in range(n):
            rising[i] = max(rest[i], min(rest[i + 1], new))
        for row in range(2 * (t >= n - 1)):
            place = (0.8 if row else 0.2) * (n - 1)
            low = int(place)
            out[row, t] = rising[low] + (rising[min(low + 1, n - 1)] - rising[low]) * (place - low)
    return out
