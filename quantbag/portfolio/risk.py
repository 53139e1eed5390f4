"""Volatility, beta and covariance, each from the returns up to a decision's close."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag.jit import folder_kernel
from quantbag.market import Eligibility, Prices
from quantbag.market.derived import recall
from quantbag.timing import Floats, Ints

RISK_WINDOW = 252
FEWEST_RETURNS = 20
COMPONENTS = 25
"""The principal components that a covariance keeps. The rest is specific variance."""
LARGEST_MOVE = 0.5
"""Caps a ticker's return in the market's, so that one bad price does not move every beta."""
LEAST_SHRINKAGE = 0.01
HALF_LIVES = {8: 0.75, 126: 0.25}
"""The weights of the two averages in ``recent_variance``, by their half-lives in bars."""
USUAL_HALF_LIFE = 504
FEWEST_FOR_VARIANCE = 5
STILL = 1e-14
"""A variance this small is that of a price that has not moved."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of one bar's returns, as a factor model.

    It is ``loadings.T @ loadings + diag(specific)``. The whole matrix is never formed.
    """

    loadings: Floats
    specific: Floats

    def times(self, weights: Floats) -> Floats:
        return np.asarray(self.loadings.T @ (self.loadings @ weights) + self.specific * weights)


@dataclass(frozen=True, eq=False)
class Risk:
    """Trailing risk figures, as decision x ticker arrays.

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
        returns = np.full(close.shape, np.nan)
        with np.errstate(all="ignore"):
            np.divide(close.to_numpy()[1:], close.ffill().to_numpy()[:-1], out=returns[1:])
        returns -= 1
        returns[Eligibility(self.prices).resumed] = np.nan
        return returns

    @cached_property
    def volatility(self) -> Floats:
        """The volatility of one bar: the newest forecast, or else the trailing figure."""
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
        known = pd.DataFrame(np.where(self._enough & (variance > STILL), variance, np.nan))
        is_member = Eligibility(self.prices).member[self.rows]
        typical = known.where(is_member).median(axis=1).fillna(1.0).to_numpy()
        return np.asarray(np.sqrt(np.where(known.isna(), typical[:, None], known)))

    @cached_property
    def recent_variance(self) -> Floats:
        """A forecast of the next bar's variance; NaN with too few returns, or no move.

        It mixes a fast average of squared returns with a slow one, and so reacts to a shock and
        then reverts, much as a GARCH model does, with nothing to fit.

        References
        ----------
        Zumbach (2004), "Volatility processes and volatility forecast with long memory".
        """
        return np.asarray(recall(self.prices, "recent variance", (), self._of_every_bar)[self.rows])

    def _of_every_bar(self) -> Floats:
        """``recent_variance``, which the dataset and the rule both read."""
        variance = sum(weight * self._mean_square(bars) for bars, weight in HALF_LIVES.items())
        return np.where(variance > STILL, variance, np.nan)

    @cached_property
    def usual_variance(self) -> Floats:
        """A bar's variance over the last few years; NaN as in ``recent_variance``."""
        variance = self._mean_square(USUAL_HALF_LIFE)[self.rows]
        return np.where(variance > STILL, variance, np.nan)

    def _mean_square(self, half_life: int) -> Floats:
        """Bar x ticker: the exponential average of each ticker's own squared returns."""
        averages = np.empty(self.returns.shape)
        _average_squares(
            self.returns, 0.5 ** (1 / half_life), np.zeros((3, self.returns.shape[1])), averages
        )
        return averages

    @cached_property
    def beta(self) -> Floats:
        """The slope of a ticker's returns on the members' mean return; 1 while it has too few."""
        has_return = ~np.isnan(self.returns)
        counted = has_return & Eligibility(self.prices).member
        moves = np.where(counted, np.clip(self.returns, -LARGEST_MOVE, LARGEST_MOVE), 0.0)
        mean_move = moves.sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
        market = has_return * mean_move[:, None]
        count = np.maximum(self._counts, 1)
        total = self._sums(market)
        covariance = self._sums(market * self.returns) - total * self._sums(self.returns) / count
        variance = self._sums(market**2) - total**2 / count
        return np.divide(
            covariance,
            variance,
            out=np.ones(variance.shape),
            where=self._enough & (variance > STILL),
        )

    def covariance(self, decision: int, columns: Ints) -> Covariance:
        """The covariance of some tickers, with their correlations shrunk towards zero.

        References
        ----------
        Ledoit and Wolf (2004), "A well-conditioned estimator for large-dimensional covariance
        matrices".
        """
        from sklearn.covariance import ledoit_wolf_shrinkage

        row = self.rows[decision]
        volatility = self.volatility[decision, columns]
        returns = np.nan_to_num(self.returns[max(row + 1 - self.window, 0) : row + 1, columns])
        if len(returns) < 3 or len(columns) < 2:
            return Covariance(np.zeros((1, len(columns))), volatility**2)
        root_mean_square = np.sqrt(np.mean(returns**2, axis=0))
        scores = returns / np.maximum(root_mean_square, self.trailing[decision, columns])
        shrinkage = np.clip(ledoit_wolf_shrinkage(scores, assume_centered=True), LEAST_SHRINKAGE, 1)
        _, singular_values, directions = np.linalg.svd(scores, full_matrices=False)
        components = (singular_values[:, None] * directions)[:COMPONENTS]
        loadings = components * np.sqrt((1 - shrinkage) / len(scores))
        specific_share = 1 - (loadings**2).sum(axis=0)
        return Covariance(loadings * volatility, specific_share * volatility**2)

    @cached_property
    def _counts(self) -> Floats:
        return self._sums(np.isfinite(self.returns).astype(float))

    @property
    def _enough(self) -> np.ndarray:
        return self._counts >= min(self.window, FEWEST_RETURNS)

    def _sums(self, values: Floats) -> Floats:
        """Sum ``values`` over each decision's window, leaving out NaN."""
        so_far = np.nancumsum(values, axis=0)
        row_before = self.rows - self.window
        before_window = so_far[np.maximum(row_before, 0)] * (row_before >= 0)[:, None]
        return np.asarray(so_far[self.rows] - before_window)


@folder_kernel
def _average_squares(returns: Floats, decay: float, sums: Floats, out: Floats) -> None:
    """Fill ``out`` with exponential averages of the squares, each capped at 1. NaN is skipped.

    ``sums`` starts as zeros, 3 x ticker.
    """
    n_tickers = returns.shape[1]
    total = sums[0]
    weight = sums[1]
    count = sums[2]
    for bar in range(len(returns)):
        for ticker in range(n_tickers):
            if not np.isnan(returns[bar, ticker]):
                total[ticker] = decay * total[ticker] + min(returns[bar, ticker] ** 2, 1.0)
                weight[ticker] = decay * weight[ticker] + 1
                count[ticker] += 1
            is_enough = count[ticker] >= FEWEST_FOR_VARIANCE
            out[bar, ticker] = total[ticker] / weight[ticker] if is_enough else np.nan
