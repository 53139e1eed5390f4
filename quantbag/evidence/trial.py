"""A trial, and its alpha over the comparator that needs no forecast."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence.means import ROUNDING, mean_test, rms
from quantbag.timing import Floats, Ints

COLUMNS = ("net", "excess", "comparator")
STILL = 1e-12
"""Returns that vary by less than this a bar do not vary."""
DUST = 1e-6
"""Returns under this share of the comparator's come from no position worth the name."""
LIKENESS = 0.01
"""A model is the comparator in all but size if what is left of its returns is under this share of
them.
"""
MIN_DEPARTURES = 30
BULK = 0.95
"""A test needs the bulk of a model's variance around the comparator to be spread over this many
bars.
"""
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
    >>> half = Trial("half", pd.DataFrame({"net": market / 2, "excess": market / 2, "comparator": market}))
    >>> round(alpha(half).beta, 6)
    0.5
    """

    label: str
    returns: pd.DataFrame
    horizon: int = 1
    tradable: bool = True

    def digest(self) -> str:
        """The same for the same returns on the same bars, whatever they are called.

        :meta private:
        """
        bars = bars_of(self)
        # Another library's model may repeat itself only to rounding. Adding 0 turns -0.0 into 0.0.
        values = np.round([bars.net, bars.excess, bars.comparator], 8) + 0.0
        return hashlib.sha256(
            bars.times.astype("<i8").tobytes() + values.astype("<f8").tobytes()
        ).hexdigest()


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
        return len(self.net) < 2 or min(self.net.std(), self.excess.std()) < STILL

    @property
    def ruined(self) -> bool:
        return bool((np.cumsum(log_growth(self.net)) <= np.log(RUIN)).any())


@dataclass(frozen=True, eq=False)
class Line:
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
    """A trial's net alpha and its standard error, as fractions a year, before any allowance for
    other trials.

    ``t`` and the one-sided ``p`` are those of the weaker of two tests, with and without
    ``_hindsight``. Where ``obstacle`` says why there is nothing to test, ``t`` is 0 and ``p`` is 1.
    """

    alpha: float
    beta: float
    error: float = np.nan
    freedom: float = np.nan
    t: float = 0.0
    p: float = 1.0
    obstacle: str = ""


def alpha(trial: Trial) -> Alpha:
    """Regress the trial's excess returns on the comparator's, and test whether the intercept is
    above zero.

    Parameters
    ----------
    trial
        Its returns.

    Returns
    -------
    ``alpha`` (a fraction a year), ``beta``, the standard ``error``, ``t`` and the one-sided ``p``, with no allowance
    for other trials. Where there is nothing to test, ``obstacle`` says why.

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> market = qb.sample_prices().close["NASDAQ"].pct_change()
    >>> half = Trial("half", pd.DataFrame({"net": market / 2, "excess": market / 2, "comparator": market}))
    >>> round(alpha(half).beta, 6), alpha(half).p
    (0.5, 1.0)
    """
    bars = bars_of(trial)
    line = regress(bars)
    per_year = timing.bars_per_year(trial.returns.index)
    if line.influence is not None:
        earned = line.alpha + line.influence
        tests = [
            mean_test(values, trial.horizon) for values in (earned, earned - _hindsight(bars, line))
        ]
        if not np.isnan([test.p for test in tests]).any():
            test = max(tests, key=lambda test: test.p)
            return Alpha(
                line.alpha * per_year,
                line.beta,
                test.error * per_year,
                test.freedom,
                test.t,
                test.p,
            )
    return Alpha(
        line.alpha * per_year,
        line.beta,
        obstacle=line.obstacle or "has returns too few or regular to test",
    )


def _hindsight(bars: TrialReturns, line: Line) -> Floats:
    """Each bar's part in the alpha that comes only from measuring the market's mean over the whole
    sample.

    After a fall, the bars still to come must average more than that mean, even on a random walk. So
    a model that slowly buys dips shows an alpha it never had. Measuring each tilt against the mean
    of the bars after it takes that out.
    """
    n = len(bars.net)
    if np.isnan(line.beta):
        return np.zeros(n)
    moves = bars.comparator - bars.comparator.mean()
    tilt = (bars.excess - line.alpha - line.beta * bars.comparator) * moves / moves.var()
    share = tilt / np.maximum(
        np.arange(n)[::-1], n / 50
    )  # The last few bars alone are too noisy a mean.
    parts: Floats = moves * (np.cumsum(share) - share)
    return parts


def bars_of(trial: Trial) -> TrialReturns:
    frame = trial.returns
    values = frame.to_numpy(float).T[[frame.columns.get_loc(column) for column in COLUMNS]]
    known = np.isfinite(values).all(axis=0)
    return TrialReturns(microseconds(frame.index)[known], *(column[known] for column in values))


def microseconds(index: pd.DatetimeIndex) -> Ints:
    """Stamps as microseconds since 1970 in UTC; those without a zone count as UTC."""
    stamps: Ints = index.to_numpy("datetime64[us]").view(np.int64)
    return stamps


def log_growth(returns: Floats) -> Floats:
    """The logarithm of one plus each return, kept finite where all is lost."""
    return np.log(np.maximum(1 + returns, np.finfo(float).tiny))


def regress(bars: TrialReturns) -> Line:
    y = bars.excess
    x = bars.comparator
    n = len(bars.net)
    if n < 3:
        return Line(np.nan, np.nan, obstacle="has too few bars to test")
    if bars.flat or rms(y) < DUST * rms(x):
        return Line(0.0, 0.0, obstacle="stays out of the market")
    centre = x.mean()
    moves = x - centre
    variance = np.square(moves).mean()
    if variance < STILL**2:
        beta = np.nan
        left = y - x
        weight = np.ones(n)
    else:
        beta = float((moves * y).mean() / variance)
        left = y - beta * x
        weight = 1 - centre * moves / variance
    if rms(left) <= LIKENESS * rms(y):
        return Line(0.0, beta, obstacle="only follows the always-long comparator")
    intercept = float(left.mean())
    residual = left - intercept
    if rms(residual) <= ROUNDING * rms(y):
        return Line(
            intercept, beta, obstacle="differs from the always-long comparator only by a constant"
        )
    if _departs_rarely(y, x):
        return Line(
            intercept,
            beta,
            obstacle="departs from the always-long comparator on too few bars to test",
        )
    return Line(intercept, beta, residual * weight)


def _departs_rarely(y: Floats, x: Floats) -> bool:
    """Whether a few bars hold nearly all that sets the model apart from its usual multiple of the
    comparator.
    """
    moved = abs(x) > STILL
    departure = y - x * (np.median(y[moved] / x[moved]) if moved.any() else 0.0)
    squares = np.sort((departure - np.median(departure)) ** 2)
    return bool(squares[-MIN_DEPARTURES:].sum() >= BULK * squares.sum())
