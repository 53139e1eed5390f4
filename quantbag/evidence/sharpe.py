"""The probabilistic and deflated Sharpe ratios, and the probability of backtest overfitting.

Ratios are a bar, and kurtosis is 3 when normal.

References
----------
Bailey and López de Prado (2012), "The Sharpe ratio efficient frontier".
Bailey and López de Prado (2014), "The deflated Sharpe ratio".
Bailey, Borwein, López de Prado and Zhu (2017), "The probability of backtest overfitting".
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import ndtr, ndtri

from quantbag import timing
from quantbag.evidence.means import average, rms
from quantbag.evidence.trial import STILL, TrialReturns
from quantbag.timing import Floats

SLICES = 12
HALVES_AT_ONCE = 66


def probabilistic_sharpe(
    sharpe: float, n_bars: int, skew: float, kurtosis: float, hurdle: float = 0.0
) -> float:
    """The confidence that the true ratio is above ``hurdle``."""
    z = (sharpe - hurdle) * np.sqrt((n_bars - 1) / _variance(sharpe, skew, kurtosis))
    return float(ndtr(z))


def minimum_track_record(sharpe: float, skew: float, kurtosis: float, hurdle: float = 0.0) -> float:
    """The bars needed for 95% confidence in a ratio above ``hurdle``; NaN if it is not above."""
    if not sharpe > hurdle:
        return np.nan
    return float(1 + _variance(sharpe, skew, kurtosis) * (ndtri(0.95) / (sharpe - hurdle)) ** 2)


def expected_maximum_sharpe(spread: float, n_trials: int) -> float:
    """The expected best ratio of trials without skill, whose ratios deviate by ``spread``."""
    if n_trials < 2:
        return 0.0
    gamma = np.euler_gamma
    lower_quantile = ndtri(1 - 1 / n_trials)
    upper_quantile = ndtri(1 - 1 / (n_trials * np.exp(1)))
    return float(spread * ((1 - gamma) * lower_quantile + gamma * upper_quantile))


def _variance(sharpe: float, skew: float, kurtosis: float) -> float:
    """The asymptotic variance of a measured ratio, times the number of bars."""
    variance = 1 - skew * sharpe + (kurtosis - 1) * sharpe**2 / 4
    return variance if variance > 0 else np.nan


def overfitting_probability(moments: Floats) -> float:
    """How often the best trial in half of the slices is at or below the median in the rest.

    ``moments`` is trial x slice x (bars, sum of returns, sum of their squares). Identical trials
    count once.
    """
    moments = np.unique(moments, axis=0)
    n_trials, n_slices, _ = moments.shape
    if n_trials < 2:
        return np.nan
    halves = np.eye(n_slices)[list(combinations(range(n_slices), n_slices // 2))].sum(axis=1)
    failures = 0
    for chunk in np.array_split(halves, math.ceil(len(halves) / HALVES_AT_ONCE)):
        winner = _sharpe_by_half(chunk, moments).argmax(axis=1)
        out_of_sample = _sharpe_by_half(1 - chunk, moments)
        of_winner = out_of_sample[np.arange(len(chunk)), winner][:, None]
        n_worse = (out_of_sample < of_winner).sum(axis=1)
        n_better = (out_of_sample > of_winner).sum(axis=1)
        failures += int((n_worse <= n_better).sum())
    return failures / len(halves)


def _sharpe_by_half(halves: Floats, moments: Floats) -> Floats:
    """Half x trial: the Sharpe ratio over the slices that each row of ``halves`` marks."""
    n, total, squares = halves @ moments.T
    variance = squares / n - (total / n) ** 2
    ratios: Floats = total / n / np.sqrt(np.where(variance > STILL**2, variance, np.inf))
    return ratios


class Rivals:
    """A few numbers from each trial, for the deflated Sharpe ratio and the chance of
    overfitting.
    """

    def __init__(self, first: TrialReturns) -> None:
        """The slices divide the dates of ``first``."""
        self._edges = None
        if len(first.times) >= 2 * SLICES:
            self._edges = first.times[np.arange(SLICES + 1) * (len(first.times) - 1) // SLICES]
        self._yearly_ratios: list[float] = []
        self._moments: list[Floats] = []

    def add(self, bars: TrialReturns) -> None:
        if not bars.flat and bars.times[-1] > bars.times[0]:
            years = (bars.times[-1] - bars.times[0]) / 1e6 / timing.YEAR.total_seconds()
            self._yearly_ratios.append(
                _sharpe(bars.excess) * np.sqrt((len(bars.times) - 1) / years)
            )
        if self._edges is not None:
            rows = np.searchsorted(bars.times, self._edges)
            n_bars = rows[1:] - rows[:-1]
            if n_bars.all():
                excess = bars.excess[: rows[-1]]
                sums = [np.add.reduceat(values, rows[:-1]) for values in (excess, excess**2)]
                self._moments.append(np.array([n_bars, *sums]).T)

    def noting(self, trials: Iterable[TrialReturns]) -> Iterator[TrialReturns]:
        """Add each trial on its way to another reader, so that stored trials are loaded once."""
        for bars in trials:
            self.add(bars)
            yield bars

    @cached_property
    def overfitting(self) -> float:
        """The probability of overfitting among the trials that have bars in every slice."""
        return overfitting_probability(np.array(self._moments)) if self._moments else np.nan

    def figures(self, bars: TrialReturns, per_year: float, n_trials: int) -> dict[str, float]:
        """One model's probabilistic and deflated Sharpe ratios, and minimum track record."""
        if bars.flat or bars.ruined:
            return dict.fromkeys(("psr", "dsr", "min_track_years"), np.nan)
        sharpe = _sharpe(bars.excess)
        n_bars = len(bars.excess)
        scores = (bars.excess - bars.excess.mean()) / bars.excess.std()
        skew = float((scores**2 * scores).mean())
        kurtosis = float(np.square(scores**2).mean())
        spread = 0.0
        if len(self._yearly_ratios) > 1:
            spread = np.std(self._yearly_ratios, ddof=1) / per_year**0.5
        best_by_luck = expected_maximum_sharpe(spread, n_trials)
        return {
            "psr": probabilistic_sharpe(sharpe, n_bars, skew, kurtosis),
            "dsr": probabilistic_sharpe(sharpe, n_bars, skew, kurtosis, best_by_luck),
            "min_track_years": minimum_track_record(sharpe, skew, kurtosis) / per_year,
        }


def _sharpe(excess: Floats) -> float:
    mean = average(excess)
    return float(mean / rms(excess - mean) * np.sqrt(1 - 1 / len(excess)))
