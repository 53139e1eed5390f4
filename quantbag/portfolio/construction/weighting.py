"""How the money on each side of a book is spread over the tickers that the rule chose.

A side keeps its total.
"""

from typing import Literal

import numpy as np

from quantbag.portfolio.risk import Covariance, Risk
from quantbag.timing import Floats

Weighting = Literal["equal", "inverse_volatility", "equal_risk"]


def weighted(weights: Floats, weighting: Weighting, risk: Risk) -> Floats:
    """Resize each side so that the rule's sizes become the tickers' shares of its risk."""
    resized = np.zeros(weights.shape)
    for decision, row in enumerate(weights):
        for side in (np.flatnonzero(row > 0), np.flatnonzero(row < 0)):
            if not len(side):
                continue
            money = row[side].sum()
            budgets = row[side] / money
            if weighting == "equal_risk" and len(side) > 1:
                sizes = risk_budgeted(risk.covariance(decision, side), budgets)
            else:
                sizes = budgets / risk.volatility[decision, side]
            resized[decision, side] = sizes * (money / sizes.sum())
    return resized


def risk_budgeted(covariance: Covariance, budgets: Floats) -> Floats:
    """The weights w > 0 at which each risk contribution, w x (covariance @ w), is its budget.

    They minimise half the variance less the sum of budget x log(w). The search is over log(w).

    References
    ----------
    Spinu (2013), "An algorithm for computing risk parity weights".
    """
    from scipy.optimize import minimize

    n_tickers = len(budgets)

    def loss_and_gradient(log_sizes: Floats) -> tuple[float, Floats]:
        sizes = np.exp(log_sizes)
        contributions = sizes * covariance.times(sizes)
        loss = float(contributions.sum() / 2 - budgets @ log_sizes)
        return n_tickers * loss, n_tickers * (contributions - budgets)

    variances = (covariance.loadings**2).sum(axis=0) + covariance.specific
    start = budgets / np.sqrt(variances)
    start /= np.sqrt(start @ covariance.times(start))
    tolerances = {"ftol": 0, "gtol": 1e-7}
    solution = minimize(
        loss_and_gradient, np.log(start), jac=True, method="L-BFGS-B", options=tolerances
    )
    return np.asarray(np.exp(solution.x))
