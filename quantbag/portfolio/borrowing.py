"""Each share's borrow fee, estimated from its past bars.

Most shares can be borrowed for under 1% a year. The dear ones are mostly cheap or thinly traded,
and cost from a few per cent to tens of per cent. The scale here is a rule of thumb on those lines,
and is fitted to no data.

References
----------
D'Avolio (2002), "The market for borrowing stock".
"""

import numpy as np

from quantbag import timing
from quantbag.jit import folder_kernel
from quantbag.market import Prices
from quantbag.market.derived import derived
from quantbag.portfolio.spreads import BLOCK, by_ticker, counts_shares
from quantbag.timing import Floats

EASY_FEE = 0.005
HIGHEST_FEE = 0.3
CHEAP = 10.0
"""Below this quoted price the fee rises, fourfold with each halving."""
THIN = 2e6
"""Below this value traded in a day it doubles with each halving."""
DEEP = 20e6
"""From this value a share is easy to borrow at any price, which may only reflect later splits."""
REBASED = 0.15
"""Series with no volume that all begin this near to 1 are indices, and not prices."""
TRADING_DAYS = 252


@derived
def estimated_fees(prices: Prices) -> Floats:
    """Estimate the yearly fee, as a fraction, ticker x block of rows.

    A block's estimate rests on its first close and the bars before it.
    """
    panels = prices.quoted_close, prices.close, prices.traded_shares
    quoted, close, shares = map(by_ticker, panels)
    price, value = np.empty((2, len(close), -(-len(prices) // BLOCK)))
    _price_and_value(quoted, close, shares, price, value)
    value *= timing.bars_per_year_so_far(prices.index)[::BLOCK] / TRADING_DAYS
    value[~counts_shares(prices)] = np.nan
    first_closes = prices.quoted_close.iloc[0].dropna()
    if (abs(first_closes - 1) < REBASED).all():
        price[np.isnan(value)] = np.nan
    by_price = np.where(value >= DEEP, 1.0, (CHEAP / price) ** 2)
    multiple = np.fmax(np.fmax(by_price, THIN / value), 1.0)
    multiple[[prices.instrument(ticker).kind != "share" for ticker in prices.tickers]] = 1.0
    return np.asarray(np.minimum(EASY_FEE * multiple, HIGHEST_FEE))


@folder_kernel
def _price_and_value(
    quoted: Floats, close: Floats, shares: Floats, prices: Floats, values: Floats
) -> None:
    """Fill in the quoted close and the mean value traded a bar, as known at each block's start.

    Both are ticker x block, with NaN where one is not known.
    """
    n_tickers, n_rows = close.shape
    for ticker in range(n_tickers):
        price = np.nan
        value = np.nan
        for block in range(prices.shape[1]):
            start = np.uint64(block * BLOCK)
            prices[ticker, block] = quoted[ticker, start] if quoted[ticker, start] > 0 else price
            values[ticker, block] = value
            total = 0.0
            n_bars = 0
            for t in range(start, np.uint64(min((block + 1) * BLOCK, n_rows))):
                if quoted[ticker, t] > 0:
                    price = quoted[ticker, t]
                traded = close[ticker, t] * shares[ticker, t]
                if traded >= 0:
                    total += traded
                    n_bars += 1
            if total > 0:
                value = total / n_bars
