"""A test of a forward record that stays valid however often it is read.

Imagine betting on each bar's alpha, with stakes set from earlier bars alone. With no alpha the bet
is fair, and by Ville's inequality a fair bet ever multiplies its stake by 20 at most one time in
20. So one over the highest wealth so far is a p-value that may be read after every bar.

References
----------
Ramdas, Grünwald, Vovk and Shafer (2023), "Game-theoretic statistics and safe anytime-valid
inference".
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from quantbag.evidence.looks import LEVEL
from quantbag.evidence.trial import LIKENESS, STILL, Trial
from quantbag.evidence.verdict import p_digits
from quantbag.timing import Floats
from quantbag.words import counted

WARM_UP = 20
"""Bars that only measure beta and risk."""
STAKES = np.geomspace(0.02, 0.32, 5)
"""The money is split evenly among bets that are each best for one Sharpe ratio a bar."""
LEAST_RISK = 0.25
"""A quiet model may wake, so its risk is taken to be at least this share of the comparator's."""


@dataclass(frozen=True, eq=False)
class ForwardTest:
    """Whether a forward record has shown an alpha. ``forward_test`` makes one.

    Attributes
    ----------
    p
        Time x model. It never rises, and already allows for the number of models.
    """

    p: pd.DataFrame

    @property
    def edge(self) -> list[str]:
        """The models whose forward alpha has been significant at 5%."""
        return list(self.p.columns[(self.p <= LEVEL).any()])

    @property
    def sentence(self) -> str:
        """The finding, in words."""
        if self.p.empty:
            return "The forward record is new: nothing has traded yet."
        best = self.p.iloc[-1].idxmin()
        p = self.p.iloc[-1].min()
        finding = "has not ruled out luck"
        if self.edge:
            finding = "has shown an alpha that luck is unlikely to explain"
        return (
            f"Over {counted(len(self.p), 'forward bar')}, {best} {finding} (p = {p_digits(p)}, by "
            f"a test that may be read every day; it needs {LEVEL} or less)."
        )


def forward_test(trials: Mapping[str, Trial]) -> ForwardTest:
    """Test the returns earned since the models were fixed for an alpha over the comparator.

    Parameters
    ----------
    trials
        By model, its returns on the forward bars alone.

    Returns
    -------
    ``ForwardTest``: ``p`` at each bar, the models with an ``edge``, and a ``sentence``.
    """
    p = {}
    for model, trial in trials.items():
        returns = trial.returns[["excess", "comparator"]].astype(float)
        returns = returns[np.isfinite(returns).all(axis=1)]
        log_wealth = _log_wealth(returns["excess"].to_numpy(), returns["comparator"].to_numpy())
        highest = np.maximum.accumulate(log_wealth)
        p[model] = pd.Series(np.minimum(len(trials) * np.exp(-highest), 1), returns.index)
    return ForwardTest(pd.DataFrame(p).ffill().fillna(1.0))


def _log_wealth(y: Floats, x: Floats) -> Floats:
    """The log wealth from betting on each bar's alpha of ``y`` over the comparator ``x``."""
    if len(y) <= WARM_UP:
        return np.zeros(len(y))

    def mean_before(values: Floats) -> Floats:
        return np.cumsum(values)[WARM_UP - 1 : -1] / np.arange(WARM_UP, len(values))

    mean_x = mean_before(x)
    mean_xx = mean_before(x * x)
    mean_xy = mean_before(x * y)
    mean_yy = mean_before(y * y)
    variance = mean_xx - mean_x**2
    covariance = mean_xy - mean_x * mean_before(y)
    beta = np.where(variance > STILL**2, covariance / np.maximum(variance, STILL**2), 1.0)
    hedged_risk = np.sqrt(np.maximum(mean_yy - 2 * beta * mean_xy + beta**2 * mean_xx, 0))
    # There is no bet on a model that has so far been cash, or the comparator in all but size.
    has_departed = hedged_risk > LIKENESS * np.sqrt(mean_yy) + STILL
    risk = np.where(has_departed, np.maximum(hedged_risk, LEAST_RISK * np.sqrt(mean_xx)), np.inf)
    gains = np.clip(STAKES[:, None] * (y[WARM_UP:] - beta * x[WARM_UP:]) / risk, -1, 1)
    with np.errstate(divide="ignore"):
        wealth = logsumexp(np.log1p(gains).cumsum(axis=1), axis=0) - np.log(len(STAKES))
    return np.concatenate([np.zeros(WARM_UP), wealth])
