"""A trial, and its alpha over the comparator that needs no forecast."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence.means import ROUNDING, MeanTest, mean_test, rms
from quantbag.timing import Floats, Ints

COLUMNS = ("net", "excess", "comparator")
STILL = 1e-12
"""Returns that vary by less than this a bar do not vary."""
LIKENESS = 0.01
"""A model is the comparator in all but size if what is left of its returns is under this share of them."""
MIN_DEPARTURES, BULK = 30, 0.95
"""A test needs the bulk of a model's variance around the comparator to be spread over this many bars."""
RUIN = 0.01
"""The share of its starting capital at which a model is ruined."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One model under one specification, with its out-of-sample returns.

    ``returns`` is indexed by time and holds fractions a bar: ``net`` of costs, that in ``excess`` of the risk-free
    accrual, and the always-long ``comparator``'s excess return. ``tradable`` is False for same-close fills.
    """

    label: str
    returns: pd.DataFrame
    horizon: int = 1
    tradable: bool = True


@dataclass(frozen=True, eq=False)
class Bars:
    """A trial's returns as arrays, without the bars on which any is missing. ``times`` are microseconds, UTC."""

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
    """Each bar's part in the error of alpha, that of beta included. None if there is nothing to test."""
    obstacle: str = ""
    """Why not, as words that follow the model's name."""


@dataclass(frozen=True)
class Alpha:
    """A trial's net alpha and its standard error, as fractions a year, before any allowance for other trials.

    ``p`` is one-sided. Where ``obstacle`` says why there is nothing to test, ``t`` is 0 and ``p`` is 1.
    """

    alpha: float
    beta: float
    error: float = np.nan
    freedom: float = np.nan
    t: float = 0.0
    p: float = 1.0
    obstacle: str = ""


def alpha(trial: Trial) -> Alpha:
    """Regress the trial's excess returns on the comparator's, and test whether the intercept is above zero."""
    line = regress(bars_of(trial))
    per_year = timing.bars_per_year(trial.returns.index)
    test = MeanTest() if line.influence is None else mean_test(line.alpha + line.influence, trial.horizon)
    if np.isnan(test.error):
        return Alpha(line.alpha * per_year, line.beta, obstacle=line.obstacle or "has returns too regular to test")
    return Alpha(line.alpha * per_year, line.beta, test.error * per_year, test.freedom, test.t, test.p)


def bars_of(trial: Trial) -> Bars:
    frame = trial.returns
    values = frame.to_numpy(float).T[[frame.columns.get_loc(column) for column in COLUMNS]]
    known = np.isfinite(values).all(axis=0)
    return Bars(microseconds(frame.index)[known], *(column[known] for column in values))


def microseconds(index: pd.DatetimeIndex) -> Ints:
    """Stamps as microseconds since 1970 in UTC; those without a zone count as UTC."""
    stamps: Ints = index.values.astype("datetime64[us]").view(np.int64)
    return stamps


def log_growth(returns: Floats) -> Floats:
    """The logarithm of one plus each return, kept finite where all is lost."""
    return np.log(np.maximum(1 + returns, np.finfo(float).tiny))


def regress(bars: Bars) -> Line:
    y, x, n = bars.excess, bars.comparator, len(bars.net)
    if n < 3:
        return Line(np.nan, np.nan, obstacle="has too few bars to test")
    if bars.flat:
        return Line(0.0, 0.0, obstacle="stays out of the market")
    centre = x.mean()
    moves = x - centre
    variance = np.square(moves).mean()
    if variance < STILL**2:
        beta, left, weight = np.nan, y - x, np.ones(n)
    else:
        beta = float((moves * y).mean() / variance)
        left, weight = y - beta * x, 1 - centre * moves / variance
    if rms(left) <= LIKENESS * rms(y):
        return Line(0.0, beta, obstacle="only follows the always-long comparator")
    intercept = float(left.mean())
    residual = left - intercept
    squares = residual**2
    largest = np.partition(squares, max(n - MIN_DEPARTURES, 0))[-MIN_DEPARTURES:]
    if largest.sum() >= BULK * squares.sum() or rms(residual) <= ROUNDING * rms(y):
        return Line(intercept, beta, obstacle="departs from the always-long comparator on too few bars to test")
    return Line(intercept, beta, residual * weight)
