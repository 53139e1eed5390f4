"""The one test behind the others: is a mean above zero, when neighbouring values overlap and tails
are fat?
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.special import stdtr

from quantbag.evidence.resampling import block_starts
from quantbag.timing import Floats

ROUNDING = 1e-9
"""A difference this small, as a share of the values it comes from, is arithmetic and not data."""


@dataclass(frozen=True)
class MeanTest:
    """A mean with its standard error.

    All but the mean are NaN where the values are too few or do not vary.
    """

    mean: float = np.nan
    error: float = np.nan
    freedom: float = np.nan
    skew: float = np.nan
    """The skewness of the mean itself, which shrinks as values are added."""

    @property
    def t(self) -> float:
        return self.mean / self.error

    @property
    def p(self) -> float:
        """One-sided, for a mean above zero.

        Many small gains and rare large losses inflate t, since a sample short of losses has both a
        high mean and a low variance. Hall's cubic transformation takes that out. It is only ever
        allowed to raise p.
        """
        t = self.t
        skew = min(self.skew, 0.0)
        return float(
            stdtr(self.freedom, -min(t, t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6))
        )

    @property
    def p_two_sided(self) -> float:
        return float(2 * stdtr(self.freedom, -abs(self.t)))


def mean_test(values: Floats, horizon: int) -> MeanTest:
    """Test the mean of values in time order, each of which may overlap the next ``horizon - 1``.

    The long-run variance is the mean square of the slowest cosine waves in the values (the
    equal-weighted cosine estimator). The fastest has a period of at least six horizons. Each wave
    is a degree of freedom, less what fat tails cost by Satterthwaite's rule.
    """
    n = len(values)
    if n == 0:
        return MeanTest()
    mean = float(values.mean())
    centred = values - mean
    waves = int(min(0.4 * n ** (2 / 3), n / (3 * horizon)))
    deviation = rms(dct(centred, norm="ortho")[1 : waves + 1]) if waves >= 2 else 0.0
    if deviation <= ROUNDING * rms(values):
        return MeanTest(mean)
    single = centred / np.sqrt(n) / rms(centred)
    sums = np.add.reduceat(single, block_starts(n, horizon))
    skew = min(
        (single**2 * single).sum(), (sums**2 * sums).sum() / max((sums**2).sum(), ROUNDING) ** 1.5
    )
    skew -= np.sqrt(
        np.square(single**2 * single).sum()
    )  # One standard error: a lucky sample hides its own skew.
    excess_kurtosis = max(np.square(single**2).sum() - 3 / n, 0.0)
    return MeanTest(
        mean, deviation / n**0.5, float(1 / (1 / waves + excess_kurtosis / 2)), float(skew)
    )


def rms(values: Floats) -> float:
    """The root mean square."""
    return float(np.sqrt(np.square(values).mean()))
