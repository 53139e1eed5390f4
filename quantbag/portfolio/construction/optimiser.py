"""Mean-variance optimisation with trading costs, solved by cvxpy."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.portfolio.construction.limits import NEAR, Limits
from quantbag.portfolio.risk import Risk
from quantbag.timing import Floats

RISK_AVERSION = 10.0
NOISE = 1e-6
"""A weight or a trade under this is the solver's rounding."""
_TOLERANCES = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def require_cvxpy() -> Any:
    try:
        import cvxpy
    except ImportError:
        raise StudyError(
            'rule = "optimiser" needs cvxpy, which is not installed. Run: pip install '
            '"quantbag[optimiser]"'
        ) from None
    return cvxpy


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Finds the weights w with the largest expected return, less risk and the cost of trading.

    The objective is forecast @ w - aversion / 2 x variance over the horizon - cost @ |w - held|.

    References
    ----------
    Boyd, Busseti, Diamond, Kahn, Koh, Nystrup and Speth (2017), "Multi-period trading via convex
    optimization".
    """

    forecast: pd.DataFrame
    """Decision x ticker: the expected return over the horizon."""
    cost: Floats
    """Decision x ticker: the cost of a trade one way."""
    risk: Risk
    columns: np.ndarray
    """Where these tickers are among those of ``risk``."""
    horizon: int
    aversion: float
    long_only: bool
    benchmark: Floats | None = None
    """By ticker: the weights from which none may differ by more than ``max_active_weight``."""
    max_active_weight: float | None = None

    def __call__(self, decision: int, limits: Limits, held: Floats) -> Floats:
        cp = require_cvxpy()
        book = np.zeros(len(held))
        free = np.flatnonzero(limits.allowed)
        if not len(free):
            return book
        forecast = np.nan_to_num(self.forecast.iloc[decision].to_numpy()[free])
        cost = self.cost[decision, free]
        covariance = self.risk.covariance(decision, self.columns[free])
        weights = cp.Variable(len(free), nonneg=self.long_only)
        trades = cp.abs(weights - held[free])

        # Returns are tiny numbers. In units of the largest, the solver's tolerances mean the same
        # in any market.
        unit = max(np.abs(forecast).max(), cost.max(), 1e-8)
        root = np.sqrt(self.aversion * self.horizon / 2 / unit)
        penalty = cp.sum_squares(root * covariance.loadings @ weights)
        penalty += cp.sum_squares(cp.multiply(root * np.sqrt(covariance.specific), weights))
        objective = cp.Maximize(forecast / unit @ weights - penalty - cost / unit @ trades)
        constraints = _constraints(weights, trades, limits, held)
        if self.benchmark is not None and self.max_active_weight:
            # The other limits come first, so the nearest book that they allow is always in reach.
            nearest = limits.towards(held, limits.fitted(self.benchmark))
            slack = NOISE + NEAR * np.abs(nearest - held)
            reach = np.maximum(self.max_active_weight, np.abs(nearest - self.benchmark) + slack)
            constraints.append(cp.abs(weights - self.benchmark[free]) <= reach[free])
        problem = cp.Problem(objective, constraints)

        status = _solve(problem)
        if status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            raise StudyError(
                "The optimiser found no book on "
                f"{self.risk.prices.stamp(self.forecast.index[decision])} (the solver says "
                f"{status!r}), where the largest forecast is {unit:.3g}. Forecasts must be "
                "returns, as fractions; check those and the prices."
            )
        unchanged = np.abs(weights.value - held[free]) < NOISE
        book[free] = np.where(unchanged, held[free], weights.value)
        # What rounding leaves is hedged among the tickers chosen, so that it opens no position in
        # the others.
        return replace(limits, allowed=np.abs(book) >= NOISE).fitted(book)


def _constraints(weights: Any, trades: Any, limits: Limits, held: Floats) -> list[Any]:
    """``limits`` as cvxpy's constraints on the allowed tickers' ``weights`` and ``trades``."""
    cp = require_cvxpy()
    free = limits.allowed
    sizes = cp.abs(weights)
    # The trades that the other limits force are always allowed, so there is always an answer.
    forced_turnover = np.abs(limits.fitted(held) - held).sum()
    turnover = max(limits.max_turnover * (1 - NEAR), forced_turnover + NOISE)
    caps = (
        (sizes, limits.max_position),
        (cp.sum(sizes), limits.max_gross),
        (_members(limits.group[free]) @ sizes, limits.max_group),
        (cp.sum(trades), turnover - np.abs(held[~free]).sum()),
    )
    constraints = [amount <= cap for amount, cap in caps if np.isfinite(cap)]
    if limits.pools is not None:
        constraints.append(_members(limits.pools[free]) @ weights == 0)
    if "beta" in limits.neutral:
        constraints.append(limits.beta[free] @ weights == 0)
    return constraints


def _solve(problem: Any) -> str:
    """Solve ``problem``, and return the solver's status.

    A solver that runs out of iterations still hands back weights, so only the status tells.
    """
    cp = require_cvxpy()
    with warnings.catch_warnings():
        # An answer just short of these tight tolerances serves: it is fitted to the limits after.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            problem.solve(solver=cp.CLARABEL, **_TOLERANCES)
        except cp.SolverError:
            return "solver_error"
    return str(problem.status)


def _members(codes: np.ndarray) -> Floats:
    """Set x ticker: 1 where a ticker is in the set."""
    return np.asarray(np.unique(codes)[:, None] == codes, float)
