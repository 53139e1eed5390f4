"""Volatility, beta and covariance, each from the returns up to a decision's close."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag.market import Eligibility, Prices
from quantbag.timing import Floats, Ints

RISK_WINDOW = 252
FEWEST_RETURNS = 20
COMPONENTS = 25
"""The principal components that a covariance keeps.

What they leave of a ticker's variance counts as its own.
"""
LARGEST_MOVE = 0.5
"""The most that one ticker's return counts for in the market's, so that one bad price does not move
every beta.
"""
LEAST_SHRINKAGE = 0.01


@dataclass(frozen=True, eq=False)
class Covariance:
    """``loadings.T @ loadings + diag(own)``, of one bar's returns.

    The whole matrix is never formed.
    """

    loadings: Floats
    own: Floats

    def times(self, weights: Floats) -> Floats:
        return np.asarray(self.loadings.T @ (self.loadings @ weights) + self.own * weights)


@dataclass(frozen=True, eq=False)
class Risk:
    """Arrays are decision x ticker.

    ``rows`` are the decisions' places among the bars, and ``window`` is in bars.
    """

    prices: Prices
    rows: Ints
    window: int = RISK_WINDOW
    forecast: pd.DataFrame | None = None
    """A forecast of each ticker's volatility a bar, where a model gives one."""

    @cached_property
    def returns(self) -> Floats:
        """Bar x ticker; NaN where there is no bar, or where a break lies before it."""
        close = self.prices.close
        return np.ascontiguousarray(
            (close / close.ffill().shift() - 1).mask(Eligibility(self.prices).resumed)
        )

    @cached_property
    def volatility(self) -> Floats:
        """A bar: the newest forecast, or else the trailing figure."""
        if self.forecast is None:
            return self.trailing
        newest = self.forecast.ffill().to_numpy()
        return np.where(newest > 0, newest, self.trailing)

    @cached_property
    def trailing(self) -> Floats:
        """A bar's root mean square return.

        With too few returns, or no move, the median of the others stands in.
        """
        variance = self._sums(self.returns**2) / np.maximum(self._counts, 1)
        known = pd.DataFrame(np.where(self._enough & (variance > 1e-14), variance, np.nan))
        typical = known.where(Eligibility(self.prices).member[self.rows]).median(axis=1).fillna(1.0)
        return np.asarray(np.sqrt(np.where(known.isna(), typical.to_numpy()[:, None], known)))

    @cached_property
    def beta(self) -> Floats:
        """The slope of a ticker's returns on the members' mean return; 1 while it has too few."""
        has_return = ~np.isnan(self.returns)
        counted = has_return & Eligibility(self.prices).member
        moves = np.where(counted, np.clip(self.returns, -LARGEST_MOVE, LARGEST_MOVE), 0.0)
        market = has_return * (moves.sum(axis=1) / np.maximum(counted.sum(axis=1), 1))[:, None]
        count = np.maximum(self._counts, 1)
        total = self._sums(market)
        covariance = self._sums(market * self.returns) - total * self._sums(self.returns) / count
        variance = self._sums(market**2) - total**2 / count
        return np.divide(
            covariance,
            variance,
            out=np.ones(variance.shape),
            where=self._enough & (variance > 1e-14),
        )

    def covariance(self, decision: int, columns: Ints) -> Covariance:
        """The correlations are shrunk towards zero by Ledoit and Wolf's (2004) rule; the variances
        are kept.
        """
        from sklearn.covariance import ledoit_wolf_shrinkage

        row = self.rows[decision]
        volatility = self.volatility[decision, columns]
        returns = np.nan_to_num(self.returns[max(row + 1 - self.window, 0) : row + 1, columns])
        if len(returns) < 3 or len(columns) < 2:
            return Covariance(np.zeros((1, len(columns))), volatility**2)
        scores = returns / np.maximum(
            np.sqrt(np.mean(returns**2, axis=0)), self.trailing[decision, columns]
        )
        shrinkage = np.clip(ledoit_wolf_shrinkage(scores, assume_centered=True), LEAST_SHRINKAGE, 1)
        _, sizes, directions = np.linalg.svd(scores, full_matrices=False)
        shared = (sizes[:, None] * directions)[:COMPONENTS] * np.sqrt((1 - shrinkage) / len(scores))
        return Covariance(shared * volatility, (1 - (shared**2).sum(axis=0)) * volatility**2)

    @cached_property
    def _counts(self) -> Floats:
        return self._sums(np.isfinite(self.returns).astype(float))

    @property
    def _enough(self) -> np.ndarray:
        return self._counts >= min(self.window, FEWEST_RETURNS)

    def _sums(self, values: Floats) -> Floats:
        """Over each decision's window, leaving out NaN."""
        so_far = np.nancumsum(values, axis=0)
        before = self.rows - self.window
        return np.asarray(
            so_far[self.rows] - so_far[np.maximum(before, 0)] * (before >= 0)[:, None]
        )
