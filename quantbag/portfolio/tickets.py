"""Lots and commissions by the share, in the form that the ledger reads."""

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.portfolio.cost_tables import CostTable
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.ledger.layout import Tickets
from quantbag.portfolio.spreads import by_ticker
from quantbag.portfolio.valuation import units_in_money
from quantbag.timing import Floats
from quantbag.words import listed


def tickets_of(prices: Prices, costs: Costs) -> Tickets:
    """Lay out each ticker's lot and fee. A lot in the instruments table comes before ``costs``."""
    lots = prices.instruments["lot"].fillna(costs.lot or 0.0).to_numpy(float, copy=True)
    share_size = np.empty((0, 0))
    if lots.any() or costs.per_share or costs.min_commission:
        adjustment = (prices.quoted_close / prices.close).ffill().fillna(1.0)
        share_size = np.where(prices.margined, 1.0, adjustment)
    return Tickets(lots, _fee_in_points(prices, costs), by_ticker(share_size))


def per_share_rate(prices: Prices, costs: Costs) -> pd.DataFrame:
    """Time x ticker: the commission by the share as a fraction of the value traded."""
    price = prices.quoted_close.fillna(prices.close).abs()
    return (_fee_in_points(prices, costs) / price.where(price > 0)).ffill().fillna(0.0)


def _fee_in_points(prices: Prices, costs: Costs) -> Floats:
    """Return ``per_share`` by ticker, as the move of the price that would pay it."""
    if not costs.per_share:
        return np.zeros(len(prices.tickers))
    fees: Floats | float
    if isinstance(costs.per_share, CostTable):
        by_time = costs.per_share.on(prices, "per_share").values
        if by_time.shape[1] > 1:
            raise StudyError("per_share takes one figure for each ticker, and no dates.")
        fees = np.nan_to_num(by_time[:, 0]) * costs.scale
    else:
        fees = costs.per_share
    instruments = prices.instruments
    unknown = instruments.index[instruments["multiplier"].isna() & (np.asarray(fees) > 0)]
    if len(unknown):
        raise StudyError(
            f"per_share needs the multiplier of {listed(unknown)}. Give it in the read option "
            "instruments, or state the cost as trade_bps."
        )
    multipliers = instruments["multiplier"].fillna(1.0).to_numpy(float)
    return np.asarray(fees * units_in_money(prices) / multipliers)
