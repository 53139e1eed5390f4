"""A trial, and its alpha over the comparator that needs no forecast."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from quantbag import timing
from quantbag.evidence.means import ROUNDING, MeanTest, average, mean_test, median, rms
from quantbag.evidence.sums import hindsight_bias, line
from quantbag.market.derived import derived
from quantbag.timing import Floats, Ints

COLUMNS = ("net", "excess", "comparator")
COLUMN_INDEX = pd.Index(COLUMNS)
STILL = 1e-12
"""Returns that vary by less than this a bar do not vary."""
DUST = 1e-6
"""Returns under this share of the comparator's come from no position worth the name."""
LIKENESS = 0.01
"""A model only scales the comparator if its residual is under this share of its returns."""
MIN_DEPARTURES = 30
BULK = 0.95
"""A test needs this share of the variance around the comparator to span ``MIN_DEPARTURES`` bars."""
RUIN = 0.01
"""The share of its starting capital at which a model is ruined."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One model under one set of settings, with its out-of-sample returns.

    Parameters
    ----------
    label
        What to call it.
    returns
        Fractions a bar, indexed by time: ``net`` of costs, that in ``excess`` of the risk-free
        rate, and the always-long ``comparator``'s excess return.
    horizon
        The bars that a forecast covers.
    tradable
        False for same-close fills, which never give an edge.

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> market = qb.sample_prices().close["NASDAQ"].pct_change()
    >>> returns = pd.DataFrame({"net": market / 2, "excess": market / 2, "comparator": market})
    >>> round(alpha(Trial("half invested", returns)).beta, 6)
    0.5
    """

    label: str
    returns: pd.DataFrame
    horizon: int = 1
    tradable: bool = True

    def digest(self) -> str:
        """Digest the returns and their bars, so that a repeat is recognised under any name.

        :meta private:
        """
        bars = bars_of(self)
        # Another library's model may repeat itself only to rounding. Adding 0 turns -0.0 into 0.0.
        values = np.round([bars.net, bars.excess, bars.comparator], 8) + 0.0
        content = bars.times.astype("<i8").tobytes() + values.astype("<f8").tobytes()
        return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, eq=False)
class TrialReturns:
    """A trial's returns as arrays, without the bars on which any is missing.

    ``times`` are microseconds, UTC.
    """

    times: Ints
    net: Floats
    excess: Floats
    comparator: Floats

    @cached_property
    def flat(self) -> bool:
        if len(self.net) < 2:
            return True
        return any(rms(values - average(values)) < STILL for values in (self.net, self.excess))

    @cached_property
    def n_days(self) -> int:
        """The number of days on which it has a bar."""
        days = self.times // timing.TICKS_A_DAY["us"]
        return int(np.count_nonzero(days[1:] != days[:-1])) + min(len(days), 1)

    @cached_property
    def ruined(self) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            return not (np.cumprod(1 + self.net) > RUIN + ROUNDING).all()

    @cached_property
    def departs_rarely(self) -> bool:
        return _departs_rarely(self.excess, self.comparator)


@dataclass(frozen=True, eq=False)
class Regression:
    """The regression of a trial's excess returns on the comparator's, a bar."""

    alpha: float
    beta: float
    influence: Floats | None = None
    """Each bar's part in the error of alpha, that of beta included.

    None if there is nothing to test.
    """
    obstacle: str = ""
    """Why not, as words that follow the model's name."""


@dataclass(frozen=True)
class Alpha:
    """A trial's net alpha and its standard error, as fractions a year, with no allowance for
    others.

    ``t`` and the one-sided ``p`` are those of the weaker of two tests, with and without
    ``hindsight_bias``. Where ``obstacle`` says why there is nothing to test, ``t`` is 0 and ``p``
    is 1.
    """

    alpha: float
    beta: float
    error: float = np.nan
    degrees_of_freedom: float = np.nan
    t: float = 0.0
    p: float = 1.0
    obstacle: str = ""
    skew: float = 0.0
    """Of the estimate. Where it is negative, a given p-value takes a higher t."""

    def t_needed(self, p: float) -> float:
        """The t at which these returns would have a p-value of ``p``."""
        if self.obstacle:
            return float(-ndtri(p))
        return MeanTest(degrees_of_freedom=self.degrees_of_freedom, skew=self.skew).t_needed(p)


def alpha(trial: Trial) -> Alpha:
    """Test whether a trial has a positive alpha over its comparator.

    Parameters
    ----------
    trial
        Its excess returns are regressed on the comparator's.

    Returns
    -------
    ``alpha`` (a fraction a year), ``beta``, the standard ``error``, ``t`` and the one-sided ``p``,
    with no allowance for other trials. Where there is nothing to test, ``obstacle`` says why.

    References
    ----------
    Jensen (1968), "The performance of mutual funds in the period 1945-1964".
    """
    bars = bars_of(trial)
    regression = regress(bars)
    per_year = timing.bars_per_year(trial.returns.index)
    yearly_alpha = regression.alpha * per_year
    if regression.influence is None:
        return Alpha(yearly_alpha, regression.beta, obstacle=regression.obstacle)
    plain, corrected = _tests_of_alpha(bars, regression, trial.horizon)
    if np.isnan(plain.p) or np.isnan(corrected.p):
        obstacle = "has returns too few or regular to test"
        return Alpha(yearly_alpha, regression.beta, obstacle=obstacle)
    weaker = corrected if corrected.p > plain.p else plain
    return Alpha(
        alpha=yearly_alpha,
        beta=regression.beta,
        error=weaker.error * per_year,
        degrees_of_freedom=weaker.degrees_of_freedom,
        t=weaker.t,
        p=weaker.p,
        skew=weaker.skew,
    )


def has_alpha(trial: Trial, level: float) -> bool:
    """Whether ``alpha(trial).p`` is at most a ``level`` under 1. It stops at the first no."""
    bars = bars_of(trial)
    regression = _least_squares(bars)
    if regression.influence is None:
        return False
    tests = _tests_of_alpha(bars, regression, trial.horizon)
    return all(test.p <= level for test in tests) and not bars.departs_rarely


def _tests_of_alpha(bars: TrialReturns, regression: Regression, horizon: int) -> Iterator[MeanTest]:
    """Test the alpha as it is, and then without ``hindsight_bias``."""
    assert regression.influence is not None
    alpha_by_bar = regression.alpha + regression.influence
    yield mean_test(alpha_by_bar, horizon)
    bias = hindsight_bias(bars.excess, bars.comparator, regression.alpha, regression.beta)
    yield mean_test(alpha_by_bar - bias, horizon)


def columns_of(trial: Trial) -> list[Floats]:
    """A trial's ``COLUMNS`` as arrays."""
    frame = trial.returns
    if frame.columns is not COLUMN_INDEX:
        frame = frame[COLUMN_INDEX]
    return list(frame.to_numpy(float).T)


@derived
def bars_of(trial: Trial) -> TrialReturns:
    """A trial's returns as arrays, on the bars that have all three."""
    columns = columns_of(trial)
    times = microseconds(trial.returns.index)
    known = np.isfinite(columns[0] + columns[1] + columns[2])
    if known.all():
        return TrialReturns(times, *columns)
    return TrialReturns(times[known], *(column[known] for column in columns))


def microseconds(index: pd.DatetimeIndex) -> Ints:
    """Stamps as microseconds since 1970 in UTC; those without a zone count as UTC."""
    moments = index.asi8.view(f"datetime64[{index.unit}]")
    stamps: Ints = moments.astype("datetime64[us]", copy=False).view(np.int64)
    return stamps


def log_growth(returns: Floats) -> Floats:
    """The logarithm of one plus each return, kept finite where all is lost."""
    return np.log(np.maximum(1 + returns, np.finfo(float).tiny))


def regress(bars: TrialReturns) -> Regression:
    """Fit excess returns to the comparator's by least squares, or say why there is no test."""
    regression = _least_squares(bars)
    if regression.influence is not None and bars.departs_rarely:
        obstacle = "departs from the always-long comparator on too few bars to test"
        return Regression(regression.alpha, regression.beta, obstacle=obstacle)
    return regression


def _least_squares(bars: TrialReturns) -> Regression:
    if len(bars.net) < 3:
        return Regression(np.nan, np.nan, obstacle="has too few bars to test")
    fit, influence = line(bars.excess, bars.comparator, STILL**2)
    if bars.flat or fit.y_size < DUST * fit.x_size:
        return Regression(0.0, 0.0, obstacle="stays out of the market")
    if fit.hedged_size <= LIKENESS * fit.y_size:
        return Regression(0.0, fit.slope, obstacle="only follows the always-long comparator")
    if fit.residual_size <= ROUNDING * fit.y_size:
        obstacle = "differs from the always-long comparator only by a constant"
        return Regression(fit.intercept, fit.slope, obstacle=obstacle)
    return Regression(fit.intercept, fit.slope, influence)


def _departs_rarely(y: Floats, x: Floats) -> bool:
    """Whether a few bars hold nearly all that sets ``y`` apart from its usual multiple of ``x``."""
    moved = abs(x) > STILL
    usual_multiple = median(y[moved] / x[moved]) if moved.any() else 0.0
    departure = y - x * usual_multiple
    squares = np.square(departure - median(departure))
    n_small = max(len(squares) - MIN_DEPARTURES, 0)
    largest = np.partition(squares, n_small)[n_small:]
    return bool(largest.sum() >= BULK * squares.sum())
