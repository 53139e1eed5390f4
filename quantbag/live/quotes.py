"""Prices as a broker's statement has them: quoted, with splits in shares and dividends in cash."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio import valuation
from quantbag.timing import Floats, Ints

LEAST_SPLIT = 1.2
SPLIT_TOLERANCE = 0.03
"""A split may come with a dividend of up to this share of the price."""


@dataclass(frozen=True, eq=False)
class Quotes:
    """Arrays of time x ticker. A ticker with no bar keeps its last close."""

    index: pd.DatetimeIndex
    tickers: pd.Index
    close: Floats
    to_quoted: Floats
    """What turns an adjusted price into a quoted one."""
    from_ledger: Floats
    """Likewise for the ledger's prices, which for a future are quoted ones already."""
    point_value: Floats
    """What one point of price is worth in the account's money."""
    shares: Floats
    """What one share of the first bar has become by splits."""
    dividend: Floats
    """The cash paid on each bar for a share held at the close before.

    For a future it is what makes the change of its quoted value into a holder's gain.
    """

    @classmethod
    def of(cls, prices: Prices, tickers: Sequence[str]) -> Self:
        columns = pd.Index(tickers)
        adjusted = prices.close[columns]
        quoted = prices.quoted_close[columns].fillna(adjusted)
        close = quoted.ffill().bfill().to_numpy()
        to_quoted = (quoted / adjusted).ffill().bfill().to_numpy()
        # What the adjustment multiplies a holding by, from one bar to the next.
        with np.errstate(divide="ignore", invalid="ignore"):  # A future may close at zero.
            growth = np.vstack([np.ones_like(close[:1]), to_quoted[:-1] / to_quoted[1:]])
        margined = prices.margined[prices.close.columns.get_indexer(columns)]
        growth = np.where(margined, 1.0, growth)
        splits = split_ratio(growth)
        last_close = np.vstack([close[:1], close[:-1]])
        dividend = last_close * (1 - splits / growth)
        points = prices.point_values
        point_value = np.ones_like(close)
        if points is not None:
            point_value = points[columns].ffill().bfill().to_numpy()
        if margined.any():
            # Neither the gap of a roll nor the exchange rate on the notional value is a gain.
            gaps = valuation.settlement_gaps(prices)[columns].fillna(0.0).to_numpy()
            last_point_value = np.vstack([point_value[:1], point_value[:-1]])
            settled = -gaps - last_close * (1 - last_point_value / point_value)
            dividend = np.where(margined, settled, dividend)
        from_ledger = np.where(margined, 1.0, to_quoted)
        shares = splits.cumprod(axis=0)
        return cls(
            prices.index, columns, close, to_quoted, from_ledger, point_value, shares, dividend
        )

    def rows_of_bars(self, bars: pd.DatetimeIndex) -> Ints:
        """Find each bar's row or, if the vendor has withdrawn it, the row before."""
        return np.asarray(np.maximum(self.index.searchsorted(bars, side="right") - 1, 0))


def split_ratio(growth: Floats) -> Floats:
    """Give the split, such as 3 for 2 or 1 for 10, that explains a factor; 1 where none does."""
    ratios = np.ones(np.shape(growth))
    size = np.maximum(growth, 1 / growth)
    is_large = size > LEAST_SPLIT * (1 - SPLIT_TOLERANCE)
    large = size[is_large]
    nearest = np.ones_like(large)
    for denominator in (5, 4, 3, 2, 1):  # The simplest that fits is taken.
        ratio = np.round(large * denominator) / denominator
        nearest = np.where(np.abs(large / ratio - 1) <= SPLIT_TOLERANCE, ratio, nearest)
    ratios[is_large] = np.where(growth[is_large] > 1, nearest, 1 / nearest)
    return ratios
