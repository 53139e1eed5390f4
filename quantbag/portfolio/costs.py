"""What trading, shorting and borrowing cost, and what cash earns."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from quantbag import timing
from quantbag.market import Prices
from quantbag.settings import Settings

BASIS_POINT = 1e-4
IMPACT_WINDOW = 20


class Costs(Settings):
    """The ``[costs]`` table. Annual rates accrue by elapsed time, so a weekend costs three nights."""

    trade_bps: float = Field(5.0, ge=0, lt=10_000)
    """Commission and slippage, in basis points of the value bought or sold."""
    borrow_bps: float = Field(50.0, ge=0)
    """The fee on short positions, in basis points of their value a year."""
    financing_bps: float = Field(150.0, ge=0)
    """What borrowed cash costs over the risk-free rate, in basis points a year."""
    risk_free: float = 0.0
    """What cash earns in a year, as a fraction: 0.04 is 4%."""
    spread_bps: float = Field(0.0, ge=0, lt=10_000)
    """The whole bid-ask spread, in basis points. Each trade pays half of it."""
    impact: float = Field(0.0, ge=0)
    """Market impact: a trade pays this x a bar's volatility x the square root of its share of a bar's traded value."""

    @field_validator("risk_free")
    @classmethod
    def _a_fraction(cls, rate: float) -> float:
        if not -0.1 < rate < 0.5:
            raise ValueError(f"{rate:g} would be {rate:.0%} a year. For {rate:g}%, write {rate / 100:g}.")
        return rate

    @property
    def one_way(self) -> float:
        """The commission and half the spread, as a fraction of the value traded."""
        return (self.trade_bps + self.spread_bps / 2) * BASIS_POINT

    def scaled(self, factor: float) -> Self:
        """Every cost times ``factor``. The risk-free rate is no cost, and stays."""
        return self.replace(**{name: value * factor for name, value in self if name != "risk_free"})


def years_between(index: pd.DatetimeIndex) -> timing.Floats:
    """The time from the bar before to each bar, in years; 0 at the first."""
    years: timing.Floats = np.diff(index.asi8, prepend=index.asi8[:1]) / (timing.YEAR / pd.Timedelta(1, index.unit))
    return years


def accrual(index: pd.DatetimeIndex, risk_free: float) -> timing.Floats:
    """What a unit of cash earns from the bar before to each bar. It compounds to ``risk_free`` over a year."""
    earned: timing.Floats = np.expm1(np.log1p(risk_free) * years_between(index))
    return earned


def illiquidity(prices: Prices) -> timing.Floats:
    """Volatility over the square root of traded value, both a bar, from each ticker's last 20 bars up to each close.

    A stretch with no volume keeps the last known figure. On a ticker's first bar, the range stands in for the return.
    """
    columns = {}
    for ticker in prices.tickers:
        close = prices.close[ticker].dropna()
        reach = prices.high[ticker] / prices.low[ticker] - 1
        variance = (close.pct_change().fillna(reach.where(reach > 0)) ** 2).rolling(IMPACT_WINDOW, min_periods=1).mean()
        value = (close * prices.volume[ticker].loc[close.index]).rolling(IMPACT_WINDOW, min_periods=1).mean()
        columns[ticker] = np.sqrt(variance / value.where(value > 0))
    figures: timing.Floats = pd.DataFrame(columns, index=prices.index).ffill().to_numpy()
    return figures
