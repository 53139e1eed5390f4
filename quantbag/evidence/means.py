"""The t-test of a mean under overlap and fat tails, on which the other tests are built."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from quantbag.evidence.cosines import slowest_cosines
from quantbag.evidence.resampling import block_starts
from quantbag.evidence.sums import Moments, moments
from quantbag.timing import Floats

ROUNDING = 1e-9
"""A difference this small, as a share of the values it comes from, is floating-point error."""
LONGEST_ON_ONE_THREAD = 10_000
"""OpenBLAS shares a longer sum of products among the cores."""


@dataclass(frozen=True)
class MeanTest:
    """A mean with its standard error.

    All but the mean are NaN where the values are too few or do not vary.
    """

    mean: float = np.nan
    error: float = np.nan
    degrees_of_freedom: float = np.nan
    skew: float = np.nan
    """The skewness of the mean itself, which shrinks as values are added."""

    @property
    def t(self) -> float:
        return self.mean / self.error

    @property
    def p(self) -> float:
        """The one-sided p-value, for a mean above zero.

        Many small gains and rare large losses inflate t, since a sample short of losses has both a
        high mean and a low variance. Hall's cubic transformation takes that out. It is only ever
        allowed to raise p.

        References
        ----------
        Hall (1992), "On the removal of skewness by transformation".
        """
        t = self.t
        skew = min(self.skew, 0.0)
        transformed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        return float(stdtr(self.degrees_of_freedom, -min(t, transformed)))

    def t_needed(self, p: float) -> float:
        """The t at which values like these would have a one-sided p-value of ``p``."""
        plain = float(-stdtrit(self.degrees_of_freedom, p))
        skew = min(self.skew, 0.0)
        if skew > -ROUNDING:
            return plain
        # Hall's transformation is a shifted cube, so it has an exact inverse.
        return max(plain, float(3 / skew * (np.cbrt(1 + skew * (plain - skew / 6)) - 1)))

    @property
    def p_two_sided(self) -> float:
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.t)))


def mean_test(values: Floats, horizon: int) -> MeanTest:
    """Test the mean of values in time order, each of which may overlap the next ``horizon - 1``.

    The HAC variance is the equal-weighted cosine estimator: the mean square of the lowest-frequency
    terms of the cosine transform, the fastest of which has a period of at least six horizons. Each
    term is a degree of freedom, less what fat tails cost by Satterthwaite's approximation.

    References
    ----------
    Lazarus, Lewis, Stock and Watson (2018), "HAR inference: recommendations for practice".
    Satterthwaite (1946), "An approximate distribution of estimates of variance components".
    """
    n = len(values)
    if n == 0:
        return MeanTest()
    sums = moments(values, block_starts(n, horizon))
    mean = sums.mean
    n_cosines = int(min(0.4 * n ** (2 / 3), n / (3 * horizon)))
    if n_cosines < 2:
        return MeanTest(mean)
    long_run_deviation = rms(slowest_cosines(values - mean, n_cosines))
    if long_run_deviation <= ROUNDING * rms(values):
        return MeanTest(mean)
    excess_kurtosis = max(sums.fourth_powers - 3 / n, 0.0)
    degrees_of_freedom = 1 / (1 / n_cosines + excess_kurtosis / 2)
    error = long_run_deviation / n**0.5
    return MeanTest(mean, error, degrees_of_freedom, _cautious_skew(sums))


def _cautious_skew(sums: Moments) -> float:
    """Estimate the skewness of a mean.

    It takes the lower of the estimates from single values and from blocks, less one standard
    error, because a lucky sample hides its own skew.
    """
    block_skew: float = sums.block_cubes / max(sums.block_squares, ROUNDING) ** 1.5
    return min(sums.cubes, block_skew) - math.sqrt(sums.sixth_powers)


# A sweep tests thousands of series, and NumPy's own statistics spend most of their time on checks.


def dot(one: Floats, other: Floats) -> float:
    """The sum of products, on one thread and so the same on any number of cores."""
    if len(one) <= LONGEST_ON_ONE_THREAD:
        return float(one.dot(other))
    return float(np.einsum("i,i", one, other))


def average(values: Floats) -> float:
    return float(np.add.reduce(values) / len(values))


def rms(values: Floats) -> float:
    """The root mean square of an array of any shape."""
    flat = values.ravel()
    return math.sqrt(dot(flat, flat) / len(flat)) if len(flat) else np.nan


def median(values: Floats) -> float:
    middle = len(values) // 2
    halves = np.partition(values, middle)
    if len(values) % 2:
        return float(halves[middle])
    return float((halves[:middle].max() + halves[middle]) / 2)
