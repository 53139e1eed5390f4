"""Classic rules, as formulas by name.

Each reads a ticker's own bars; the lengths suit daily ones.
"""

from collections.abc import Callable

import pandas as pd

from quantbag.forecast.features.spells import of_closes
from quantbag.market import Prices
from quantbag.market.futures.carry import known_carry


def momentum(prices: Prices, window: int = 252, skip: int = 21) -> pd.DataFrame:
    """The return over the last year, leaving out the last month (Jegadeesh and Titman 1993)."""
    if not 0 <= skip < window:
        raise ValueError(f"skip = {skip} must be from 0 to under window = {window}")
    return of_closes(prices, lambda close: close.shift(skip) / close.shift(window) - 1)


def reversal(prices: Prices, window: int = 21) -> pd.DataFrame:
    """The last month's return, with its sign changed (Jegadeesh 1990)."""
    return of_closes(prices, lambda close: -close.pct_change(window))


def crossover(prices: Prices, fast: int = 50, slow: int = 200) -> pd.DataFrame:
    """How far the fast moving average of the close is above the slow one."""
    return of_closes(
        prices, lambda close: close.rolling(fast).mean() / close.rolling(slow).mean() - 1
    )


def carry(prices: Prices, window: int = 1) -> pd.DataFrame:
    """The yearly carry of a future or a currency pair, averaged over ``window`` bars (Koijen,
    Moskowitz, Pedersen and Vrugt 2018).
    """
    if window < 1:
        raise ValueError(f"window = {window} must be at least 1")
    means = {
        ticker: values[prices.close[ticker].notna()].rolling(window, min_periods=1).mean()
        for ticker, values in known_carry(prices).items()
    }
    return pd.DataFrame(means, prices.index)


BASELINES: dict[str, Callable[..., pd.DataFrame]] = {
    "momentum": momentum,
    "reversal": reversal,
    "crossover": crossover,
    "carry": carry,
}
