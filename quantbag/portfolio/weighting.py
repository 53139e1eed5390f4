"""How the money on each side of a book is spread over the tickers that the rule chose.

A side keeps its total.
"""

from typing import Literal

import numpy as np

from quantbag.portfolio.risk import Covariance, Risk
from quantbag.timing import Floats

Weighting = Literal["equal", "inverse_volatility", "equal_risk"]


def weighted(weights: Floats, weighting: Weighting, risk: Risk) -> Floats:
    """The rule's own sizes become each ticker's share of its side's risk."""
    answer = np.zeros(weights.shape)
    for decision, row in enumerate(weights):
        for side in filter(len, (np.flatnonzero(row > 0), np.flatnonzero(row < 0))):
            shares = row[side] / row[side].sum()
            if weighting == "equal_risk" and len(side) > 1:
                sizes = risk_budgeted(risk.covariance(decision, side), shares)
            else:
                sizes = shares / risk.volatility[decision, side]
            answer[decision, side] = sizes * (row[side].sum() / sizes.sum())
    return answer


def risk_budgeted(covariance: Covariance, shares: Floats) -> Floats:
    """The weights w > 0 at which each w x (covariance @ w) is its share.

    They minimise half the variance less the sum of share x log(w) (Spinu 2013). The search is over
    log(w).
    """
    from scipy.optimize import minimize

    def loss(logs: Floats) -> tuple[float, Floats]:
        sizes = np.exp(logs)
        contributions = sizes * covariance.times(sizes)
        return len(shares) * float(contributions.sum() / 2 - shares @ logs), len(shares) * (
            contributions - shares
        )

    start = shares / np.sqrt((covariance.loadings**2).sum(axis=0) + covariance.own)
    start /= np.sqrt(start @ covariance.times(start))
    found = minimize(
        loss, np.log(start), jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-7}
    )
    return np.asarray(np.exp(found.x))
