"""Sizing each position by its own instrument's risk.

A future takes no cash, so equal money in two-year notes and in natural gas would be a bet on gas
alone.

References
----------
Moskowitz, Ooi and Pedersen (2012), "Time series momentum".
"""

import numpy as np

from quantbag import timing
from quantbag.market import Prices
from quantbag.portfolio.construction.volatility_target import measurable
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.risk import Risk
from quantbag.timing import Floats

FUTURES_RISK = 0.2
"""The yearly volatility of a full position in a future, unless the positions say otherwise."""


def targets(positions: Positions, prices: Prices) -> Floats:
    """Return the yearly volatility that each ticker is scaled to; NaN where it is not scaled."""
    setting = positions.instrument_risk
    if not isinstance(setting, str):
        return np.full(len(prices.tickers), setting)
    kind = positions.kind
    is_sized = kind.values_are_weights or kind.optimises or callable(positions.rule)
    if setting == "none" or is_sized or positions.weighting != "equal" or not prices.margined.any():
        return np.full(prices.close.shape[1], np.nan)
    is_future = [prices.instrument(ticker).kind == "future" for ticker in prices.tickers]
    return np.where(is_future, FUTURES_RISK, np.nan)


def scales(ticker_targets: Floats, risk: Risk) -> Floats:
    """Decision x ticker: what each weight is multiplied by. It is 0 until risk can be measured."""
    bars_a_year = timing.bars_per_year_so_far(risk.prices.index)[risk.rows]
    yearly = risk.volatility * np.sqrt(bars_a_year)[:, None]
    scale = np.where(measurable(risk), ticker_targets / yearly, 0.0)
    return np.where(np.isnan(ticker_targets), 1.0, scale)
