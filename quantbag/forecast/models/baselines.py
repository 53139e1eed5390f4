"""Classic rules, as formulas by name.

Each reads a ticker's own bars; the lengths suit daily ones.
"""

from collections.abc import Callable
from numbers import Integral

import pandas as pd

from quantbag.forecast.features.rolling import mean, shifted
from quantbag.forecast.features.spells import change, of_closes
from quantbag.market import Prices
from quantbag.market.futures.carry import known_carry

LONGEST = 10**9


def momentum(prices: Prices, window: int = 252, skip: int = 21) -> pd.DataFrame:
    """The return over the last year, leaving out the last month (Jegadeesh and Titman 1993)."""
    _check_length("window", window)
    _check_length("skip", skip, least=0)
    if skip >= window:
        raise ValueError(f"skip = {skip} must be from 0 to under window = {window}")
    return of_closes(prices, lambda close: shifted(close, skip) / shifted(close, window) - 1)


def reversal(prices: Prices, window: int = 21) -> pd.DataFrame:
    """The last month's return, with its sign changed (Jegadeesh 1990)."""
    _check_length("window", window)
    return of_closes(prices, lambda close: -change(close, window))


def crossover(prices: Prices, fast: int = 50, slow: int = 200) -> pd.DataFrame:
    """How far the fast moving average of the close is above the slow one."""
    _check_length("fast", fast)
    _check_length("slow", slow)
    return of_closes(prices, lambda close: mean(close, fast, fast) / mean(close, slow, slow) - 1)


def carry(prices: Prices, window: int = 1) -> pd.DataFrame:
    """The yearly carry of a future or a currency pair, averaged over ``window`` bars (Koijen,
    Moskowitz, Pedersen and Vrugt 2018).
    """
    _check_length("window", window)
    means = {
        ticker: values[prices.close[ticker].notna()].rolling(window, min_periods=1).mean()
        for ticker, values in known_carry(prices).items()
    }
    return pd.DataFrame(means, prices.index)


def _check_length(name: str, n_bars: object, least: int = 1) -> None:
    if not (isinstance(n_bars, Integral) and least <= int(n_bars) <= LONGEST):
        raise ValueError(f"{name} = {n_bars!r} must be a whole number of bars, at least {least}")


BASELINES: dict[str, Callable[..., pd.DataFrame]] = {
    "momentum": momentum,
    "reversal": reversal,
    "crossover": crossover,
    "carry": carry,
}
