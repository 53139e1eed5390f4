"""A test of a forward record that stays valid however often it is read.

Imagine betting on each bar's alpha, with stakes set from earlier bars alone. With no alpha the bet
is fair, and by Ville's inequality a fair bet ever multiplies its stake by 20 at most one time in
20. So one over the highest wealth so far is a p-value that may be read after every bar.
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
"""A model that has been quiet may wake, so its risk is taken to be at least this share of the
comparator's.
"""


@dataclass(frozen=True, eq=False)
class ForwardTest:
    """Whether a forward record has shown an alpha. ``forward_test`` makes one.

    Attributes
    ----------
    p
        Time x model. It never rises, and already allows for the number of models.

    Examples
    --------
    >>> import quantbag as qb
    >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
    >>> step.forward.test.edge
    []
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
        reading = (
            "has shown an alpha that luck is unlikely to explain"
            if self.edge
            else "has not ruled out luck"
        )
        return (
            f"Over {counted(len(self.p), 'forward bar')}, {best} {reading} (p = {p_digits(p)}, by "
            f"a test that may be read every day; it needs {LEVEL} or less)."
        )


def forward_test(trials: Mapping[str, Trial]) -> ForwardTest:
    """Whether returns earned since the models were fixed show an alpha over the always-long
    comparator.

    Parameters
    ----------
    trials
        By model, its returns on the forward bars alone.

    Returns
    -------
    ``ForwardTest``: ``p`` at each bar, the models with an ``edge``, and a ``sentence``.

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> market = qb.sample_prices().close.iloc[:, 0].pct_change()
    >>> returns = pd.DataFrame({"net": market, "excess": market, "comparator": market})
    >>> forward_test({"long": Trial("long", returns)}).edge
    []
    """
    p = {}
    for model, trial in trials.items():
        returns = (
            trial.returns[["excess", "comparator"]].replace([np.inf, -np.inf], np.nan).dropna()
        )
        highest = np.maximum.accumulate(_log_wealth(*returns.to_numpy(float).T))
        p[model] = pd.Series(np.minimum(len(trials) * np.exp(-highest), 1), returns.index)
    return ForwardTest(pd.DataFrame(p).ffill().fillna(1.0))


def _log_wealth(y: Floats, x: Floats) -> Floats:
    if len(y) <= WARM_UP:
        return np.zeros(len(y))
    n = np.arange(WARM_UP, len(y))
    mx, my, xx, xy, yy = (
        np.cumsum(term)[WARM_UP - 1 : -1] / n for term in (x, y, x * x, x * y, y * y)
    )
    variance = xx - mx**2
    covariance = xy - mx * my
    beta = np.where(variance > STILL**2, covariance / np.maximum(variance, STILL**2), 1.0)
    left = np.sqrt(np.maximum(yy - 2 * beta * xy + beta**2 * xx, 0))
    # There is no bet on a model that has so far been cash, or the comparator in all but size.
    risk = np.where(
        left > LIKENESS * np.sqrt(yy) + STILL, np.maximum(left, LEAST_RISK * np.sqrt(xx)), np.inf
    )
    gains = np.clip(STAKES[:, None] * (y[WARM_UP:] - beta * x[WARM_UP:]) / risk, -1, 1)
    with np.errstate(divide="ignore"):
        wealth = logsumexp(np.log1p(gains).cumsum(axis=1), axis=0) - np.log(len(STAKES))
    return np.concatenate([np.zeros(WARM_UP), wealth])
