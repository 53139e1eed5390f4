"""Bailey and López de Prado's statistics of the Sharpe ratio.

Ratios are a bar, and kurtosis is 3 when normal.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
from scipy.special import ndtr, ndtri

from quantbag import timing
from quantbag.evidence.trial import STILL, TrialReturns
from quantbag.timing import Floats

SLICES = 12
CHUNK = 66


def probabilistic_sharpe(
    sharpe: float, n_bars: int, skew: float, kurtosis: float, hurdle: float = 0.0
) -> float:
    """The confidence that the true ratio is above ``hurdle``."""
    return float(
        ndtr((sharpe - hurdle) * np.sqrt((n_bars - 1) / _variance(sharpe, skew, kurtosis)))
    )


def minimum_track_record(sharpe: float, skew: float, kurtosis: float, hurdle: float = 0.0) -> float:
    """The bars needed for 95% confidence that the true ratio is above ``hurdle``; NaN if the
    measured one is not.
    """
    if not sharpe > hurdle:
        return np.nan
    return float(1 + _variance(sharpe, skew, kurtosis) * (ndtri(0.95) / (sharpe - hurdle)) ** 2)


def luckiest_sharpe(spread: float, n_trials: int) -> float:
    """The expected best ratio of trials without skill, whose ratios have the standard deviation
    ``spread``.
    """
    if n_trials < 2:
        return 0.0
    gamma = np.euler_gamma
    return float(
        spread
        * ((1 - gamma) * ndtri(1 - 1 / n_trials) + gamma * ndtri(1 - 1 / (n_trials * np.exp(1))))
    )


def _variance(sharpe: float, skew: float, kurtosis: float) -> float:
    variance = 1 - skew * sharpe + (kurtosis - 1) * sharpe**2 / 4
    return variance if variance > 0 else np.nan


def overfitting_probability(moments: Floats) -> float:
    """How often the best trial in one half of the slices ranks at or below the median in the other
    half.

    ``moments`` is trial x slice x (bars, sum of returns, sum of their squares). Identical trials
    count once.
    """
    moments = np.unique(moments, axis=0)
    n_trials, n_slices, _ = moments.shape
    if n_trials < 2:
        return np.nan
    halves = np.eye(n_slices)[list(combinations(range(n_slices), n_slices // 2))].sum(axis=1)
    failures = 0
    for chunk in np.array_split(halves, -(-len(halves) // CHUNK)):
        chosen = _ratios(chunk, moments).argmax(axis=1)
        later = _ratios(1 - chunk, moments)
        its_own = later[np.arange(len(chunk)), chosen][:, None]
        failures += int(((later < its_own).sum(axis=1) <= (later > its_own).sum(axis=1)).sum())
    return failures / len(halves)


def _ratios(halves: Floats, moments: Floats) -> Floats:
    n, total, squares = halves @ moments.T
    variance = squares / n - (total / n) ** 2
    ratios: Floats = total / n / np.sqrt(np.where(variance > STILL**2, variance, np.inf))
    return ratios


class Rivals:
    """What the deflated Sharpe ratio and the probability of overfitting need from each trial, in a
    few numbers.
    """

    def __init__(self, first: TrialReturns) -> None:
        enough = len(first.times) >= 2 * SLICES
        self._edges = (
            first.times[np.arange(SLICES + 1) * (len(first.times) - 1) // SLICES]
            if enough
            else None
        )
        self._yearly_ratios: list[float] = []
        self._moments: list[Floats] = []

    def add(self, bars: TrialReturns) -> None:
        if not bars.flat and bars.times[-1] > bars.times[0]:
            years = (bars.times[-1] - bars.times[0]) / 1e6 / timing.YEAR.total_seconds()
            self._yearly_ratios.append(_ratio(bars.excess) * np.sqrt((len(bars.times) - 1) / years))
        if self._edges is not None:
            rows = np.searchsorted(bars.times, self._edges)
            if np.diff(rows).all():
                excess = bars.excess[: rows[-1]]
                sums = [np.add.reduceat(values, rows[:-1]) for values in (excess, excess**2)]
                self._moments.append(np.column_stack([np.diff(rows), *sums]))

    def noting(self, trials: Iterable[TrialReturns]) -> Iterator[TrialReturns]:
        """Add each trial on its way to another reader, so that stored trials are loaded once."""
        for bars in trials:
            self.add(bars)
            yield bars

    def overfitting(self) -> float:
        """The probability of overfitting among the trials with bars in every slice of the first
        one's dates.
        """
        return overfitting_probability(np.array(self._moments)) if self._moments else np.nan

    def figures(self, bars: TrialReturns, per_year: float, n_trials: int) -> dict[str, float]:
        """One model's probabilistic and deflated Sharpe ratios, and its minimum track record in
        years.
        """
        if bars.flat or bars.ruined:
            return dict.fromkeys(("psr", "dsr", "min_track_years"), np.nan)
        sharpe = _ratio(bars.excess)
        n_bars = len(bars.excess)
        scores = (bars.excess - bars.excess.mean()) / bars.excess.std()
        shape = float((scores**2 * scores).mean()), float(np.square(scores**2).mean())
        spread = (
            np.std(self._yearly_ratios, ddof=1) / per_year**0.5
            if len(self._yearly_ratios) > 1
            else 0.0
        )
        return {
            "psr": probabilistic_sharpe(sharpe, n_bars, *shape),
            "dsr": probabilistic_sharpe(sharpe, n_bars, *shape, luckiest_sharpe(spread, n_trials)),
            "min_track_years": minimum_track_record(sharpe, *shape) / per_year,
        }


def _ratio(excess: Floats) -> float:
    return float(excess.mean() / excess.std(ddof=1))
