"""Returns from one fill to a later one, which end with the final return where a ticker delists."""

import numpy as np

from quantbag import timing
from quantbag.market.derived import derived
from quantbag.market.eligibility import Eligibility
from quantbag.market.prices import Prices
from quantbag.timing import Floats, Ints


@derived
def forward_returns(prices: Prices, fill: timing.Fill, horizon: int) -> tuple[Floats, Ints]:
    """Return ``timing.label_returns`` of the prices, with the trades that a delisting ended."""
    breaks = Eligibility(prices).resumed
    returns, end = timing.label_returns(prices.fill_prices(fill), fill, horizon, breaks)
    rows, columns, final_returns, ends = delisted_trades(prices, fill, horizon)
    returns[rows, columns] = final_returns
    end[rows, columns] = ends
    return returns, end


def delisted_trades(
    prices: Prices, fill: timing.Fill, horizon: int
) -> tuple[Ints, Ints, Floats, Ints]:
    """List the trades that a final return ends before their horizon.

    It gives each one's decision as a row and a column, its return, and the row on which it ends.
    That is the row after the ticker's last bar, as in the ledger.
    """
    trades: list[tuple[int, int, float, int]] = []
    if prices.final_returns:
        fill_prices = prices.fill_prices(fill)
        close = prices.close.to_numpy()
        breaks = Eligibility(prices).resumed
        lag = timing.fill_lag(fill)
        for ticker, final_return in prices.final_returns.items():
            column = prices.close.columns.get_loc(ticker)
            rows = np.flatnonzero(~np.isnan(close[:, column]))
            rows = rows[rows >= np.flatnonzero(breaks[:, column]).max(initial=0)]
            if not len(rows) or rows[-1] == len(prices) - 1:
                continue
            proceeds = close[rows[-1], column] * (1 + final_return)
            for entry in range(max(len(rows) - horizon, lag), len(rows)):
                gain = proceeds / fill_prices[rows[entry], column] - 1
                trades.append((rows[entry - lag], column, gain, rows[-1] + 1))
    table = np.array(trades, float).reshape(-1, 4).T
    return table[0].astype(int), table[1].astype(int), table[2], table[3].astype(int)
