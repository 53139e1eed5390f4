"""Made-up prices with a known signal in them, to show what a real edge looks like."""

import numpy as np
import pandas as pd

from quantbag.market.prices import Prices

VOLATILITY = 0.012
SIGNAL = 0.15
"""In daily standard deviations. That is far more than a liquid market offers."""
OVERNIGHT_SHARE = 0.2
"""Of a day's variance."""


def planted_prices(seed: int = 0) -> Prices:
    """Draw twenty years of one ticker, in which each session leans the way of the day before.

    The lean is between the open and the close, so an order at the next open earns it.
    """
    days = pd.bdate_range("1999-01-01", "2018-12-31")
    rng = np.random.default_rng(seed)
    nights = rng.normal(0, VOLATILITY * np.sqrt(OVERNIGHT_SHARE), len(days))
    sessions = rng.normal(0, VOLATILITY * np.sqrt(1 - OVERNIGHT_SHARE), len(days))
    for day in range(1, len(days)):
        sessions[day] += SIGNAL * VOLATILITY * np.sign(nights[day - 1] + sessions[day - 1])
    close = 100 * np.exp(np.cumsum(nights + sessions))
    bars = pd.DataFrame({"open": close / np.exp(sessions), "close": close}, days)
    return Prices.from_bars({"MADE-UP": bars}, source="made-up prices with a planted signal")
