"""Lots and commissions by the share, in the form that the ledger reads."""

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.ledger.layout import Tickets
from quantbag.portfolio.spreads import by_ticker


def tickets_of(prices: Prices, costs: Costs) -> Tickets:
    """Lay out each ticker's lot and fee. A lot in the instruments table comes before ``costs``."""
    lots = prices.instruments["lot"].fillna(costs.lot or 0.0).to_numpy(float, copy=True)
    multipliers = prices.instruments["multiplier"].fillna(1.0).to_numpy(float)
    share_size = np.empty((0, 0))
    if lots.any() or costs.per_share or costs.min_commission:
        adjustment = (prices.quoted_close / prices.close).ffill().fillna(1.0)
        share_size = np.where(prices.margined, 1.0, adjustment)
    return Tickets(lots, costs.per_share / multipliers, by_ticker(share_size))


def per_share_rate(prices: Prices, costs: Costs) -> pd.DataFrame:
    """Time x ticker: the commission by the share as a fraction of the value traded."""
    multipliers = prices.instruments["multiplier"].fillna(1.0).to_numpy(float)
    share_value = prices.quoted_close.fillna(prices.close).abs() * multipliers
    return (costs.per_share / share_value.where(share_value > 0)).ffill().fillna(0.0)
