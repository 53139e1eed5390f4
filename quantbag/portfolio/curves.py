"""``Curve``: an account's value by time, with its returns and its headline figures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.portfolio.costs import Rate, accrual
from quantbag.timing import Floats

NAN = float("nan")
SHORTEST_YEARS = 1 / 366
"""Less than a day is not compounded to a year."""
ROUNDING = 1e-12
"""A return this small is floating-point noise, and nothing is divided by it."""


@dataclass(frozen=True, eq=False)
class Curve:
    """An equity curve that is known to be sound. Each figure is worked out when it is asked for.

    Returns are fractions a bar, from the second bar on.
    """

    equity: Floats
    times: pd.DatetimeIndex
    risk_free: Rate
    periods_per_year: float | None = None
    """Bars a year, where they are not to be measured from the times."""

    @property
    def bars_per_year(self) -> float:
        return float(self.periods_per_year or timing.bars_per_year(self.times))

    @property
    def years(self) -> float:
        if self.periods_per_year:
            return (len(self.times) - 1) / self.periods_per_year
        return timing.years_spanned(self.times)

    @cached_property
    def earned(self) -> Floats:
        """The returns of cash."""
        return accrual(self.times, self.risk_free)[1:]

    @cached_property
    def returns(self) -> Floats:
        return bar_returns(self.equity)

    @cached_property
    def excess(self) -> Floats:
        """The returns over those of cash."""
        if isinstance(self.risk_free, float) and not self.risk_free:
            return self.returns
        return bar_returns(self.equity, self.earned)

    @property
    def is_ruined(self) -> bool:
        return bool(self.equity[-1] == 0)

    @property
    def growth(self) -> float:
        return float(self.equity[-1] / self.equity[0])

    @property
    def total_return(self) -> float:
        return self.growth - 1

    @cached_property
    def cagr(self) -> float:
        years = self.years
        if not years >= SHORTEST_YEARS:
            return NAN
        with np.errstate(over="ignore"):
            cagr = float(np.power(self.growth, 1 / years) - 1)
        return cagr if np.isfinite(cagr) else NAN

    @cached_property
    def deviation(self) -> float:
        """The standard deviation of the returns."""
        return deviation(self.returns)

    @property
    def reward(self) -> float:
        """The mean excess return.

        It says nothing of an account that ended at 0, and a curve that never varies has no risk to
        weigh it against, so those have NaN.
        """
        return mean(self.excess) if not self.is_ruined and self.deviation > ROUNDING else NAN

    @property
    def sharpe(self) -> float:
        reward = self.reward
        if np.isnan(reward):
            return NAN
        risk = self.deviation if self.excess is self.returns else deviation(self.excess)
        return float(ratio(reward, risk) * self.bars_per_year**0.5)

    @property
    def under_water(self) -> Floats:
        """Each close's fall from the peak before it."""
        return self.equity / np.maximum.accumulate(self.equity) - 1

    @property
    def max_drawdown(self) -> float:
        return float(self.under_water.min())

    def until_ruin(self) -> "Curve":
        """The curve without the bars after the one on which it reached 0."""
        if not self.is_ruined:
            return self
        n_bars = np.count_nonzero(self.equity) + 1
        return Curve(self.equity[:n_bars], self.times[:n_bars], self.risk_free, self.bars_per_year)


def bar_returns(equity: Floats, earned: Floats | None = None) -> Floats:
    """Each bar's return over ``earned``, which is added as the ledger adds interest."""
    before = equity[:-1]
    in_cash = before if earned is None else before + before * earned
    gains = equity[1:] - in_cash
    if not (before > 0).all():  # A ruined account stays at 0.
        before = np.where(before > 0, before, 1)
    returns: Floats = gains / before
    return returns


def deviation(returns: Floats) -> float:
    if len(returns) < 2:
        return NAN
    return float(np.sqrt(np.square(returns - mean(returns)).sum() / (len(returns) - 1)))


def mean(values: Floats | timing.Bools) -> float:
    return float(values.sum() / len(values)) if len(values) else NAN


def ratio(reward: float, risk: float) -> float:
    return reward / risk if risk > ROUNDING else NAN
