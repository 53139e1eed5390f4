"""The sums behind the tests of a mean and of alpha, each in a few passes over the bars.

A sweep tests thousands of series, and NumPy would make an array for every step of these.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from quantbag.jit import kernel
from quantbag.timing import Floats, Ints

# Sums may be taken in any order, so that several terms are added at once.
_summing = partial(kernel, _nrt=False, fastmath={"reassoc"})


class Moments(NamedTuple):
    """A series' mean, and the sums of powers of its values once centred and scaled to length 1."""

    mean: float
    cubes: float
    fourth_powers: float
    sixth_powers: float
    block_squares: float
    block_cubes: float
    """These two are of the sums over blocks."""


class Line(NamedTuple):
    """The least-squares line of y on x. Sizes are root mean squares."""

    intercept: float
    slope: float
    """NaN where x does not vary. The intercept is then that of a slope of 1."""
    y_size: float
    x_size: float
    hedged_size: float
    """That of y less the slope times x."""
    residual_size: float


def moments(values: Floats, block_starts: Ints) -> Moments:
    """Measure at least one value. The powers are NaN if they do not vary."""
    return Moments(*_moments(_laid_out(values), block_starts))


def line(y: Floats, x: Floats, least_variance: float) -> tuple[Line, Floats]:
    """Fit the line, and give each bar's part in the error of its intercept."""
    influence = np.empty(len(y))
    return Line(*_line(_laid_out(y), _laid_out(x), least_variance, influence)), influence


def hindsight_bias(y: Floats, x: Floats, intercept: float, slope: float) -> Floats:
    """Give each bar's part in the intercept that comes only from using the whole sample's mean.

    After a fall, the bars still to come must average more than that mean, even on a random walk. So
    a model that slowly buys dips shows an alpha it never had. Measuring each tilt against the mean
    of the bars after it takes that out.

    References
    ----------
    Stambaugh (1999), "Predictive regressions", on this small-sample bias.
    """
    bias = np.zeros(len(y))
    if not np.isnan(slope):
        _hindsight_bias(_laid_out(y), _laid_out(x), intercept, slope, bias)
    return bias


def _laid_out(values: Floats) -> Floats:
    """View an array in the one form that the kernels are compiled for."""
    view = np.ascontiguousarray(values, float).view()
    view.flags.writeable = False
    return view


@_summing
def _moments(values: Floats, block_starts: Ints) -> tuple[float, ...]:
    n = len(values)
    total = 0.0
    for t in range(n):
        total += values[t]
    mean = total / n
    squares = 0.0
    for t in range(n):
        squares += (values[t] - mean) * (values[t] - mean)
    scale = 1 / np.sqrt(squares)
    cubes = fourth_powers = sixth_powers = 0.0
    for t in range(n):
        scaled = (values[t] - mean) * scale
        cube = scaled * scaled * scaled
        cubes += cube
        fourth_powers += cube * scaled
        sixth_powers += cube * cube
    block_squares = block_cubes = 0.0
    for block in range(len(block_starts)):
        end = block_starts[block + 1] if block + 1 < len(block_starts) else n
        block_sum = 0.0
        for t in range(block_starts[block], end):
            block_sum += (values[t] - mean) * scale
        block_squares += block_sum * block_sum
        block_cubes += block_sum * block_sum * block_sum
    return mean, cubes, fourth_powers, sixth_powers, block_squares, block_cubes


@_summing
def _line(y: Floats, x: Floats, least_variance: float, influence: Floats) -> tuple[float, ...]:
    n = len(y)
    x_total = x_squares = y_squares = 0.0
    for t in range(n):
        x_total += x[t]
        x_squares += x[t] * x[t]
        y_squares += y[t] * y[t]
    x_mean = x_total / n
    move_squares = products = 0.0
    for t in range(n):
        move = x[t] - x_mean
        move_squares += move * move
        products += move * y[t]
    varies = move_squares / n >= least_variance
    slope = products / move_squares if varies else 1.0
    leverage = x_mean * n / move_squares if varies else 0.0
    hedged_total = hedged_squares = 0.0
    for t in range(n):
        hedged = y[t] - slope * x[t]
        hedged_total += hedged
        hedged_squares += hedged * hedged
    intercept = hedged_total / n
    residual_squares = 0.0
    for t in range(n):
        residual = y[t] - slope * x[t] - intercept
        residual_squares += residual * residual
        influence[t] = residual * (1 - (x[t] - x_mean) * leverage)
    return (
        intercept,
        slope if varies else np.nan,
        np.sqrt(y_squares / n),
        np.sqrt(x_squares / n),
        np.sqrt(hedged_squares / n),
        np.sqrt(residual_squares / n),
    )


@_summing
def _hindsight_bias(y: Floats, x: Floats, intercept: float, slope: float, bias: Floats) -> None:
    n = len(y)
    x_total = move_squares = 0.0
    for t in range(n):
        x_total += x[t]
    x_mean = x_total / n
    for t in range(n):
        move_squares += (x[t] - x_mean) * (x[t] - x_mean)
    tilt_so_far = 0.0
    for t in range(n):
        move = x[t] - x_mean
        bias[t] = move * tilt_so_far
        tilt = (y[t] - intercept - slope * x[t]) * move * (n / move_squares)
        bars_left = max(n - 1.0 - t, n / 50)  # The last few bars alone are too noisy a mean.
        tilt_so_far += tilt / bars_left
