"""Made-up prices for tests."""

import numpy as np
import pandas as pd

from quantbag.market import Prices


def random_bars(n_bars=400, seed=0, *, start="2015-01-01", freq="B", drift=0.0, volatility=0.01):
    """One ticker's random walk, with an overnight gap and a volume."""
    rng = np.random.default_rng(seed)
    steps = rng.normal(drift / 2, volatility / np.sqrt(2), (n_bars, 2))
    open_, close = (100 * np.exp(np.cumsum(steps.ravel()))).reshape(-1, 2).T
    reach = 1 + rng.uniform(0, volatility, n_bars)
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) * reach,
        "low": np.minimum(open_, close) / reach,
        "close": close,
        "volume": rng.integers(500_000, 2_000_000, n_bars).astype(float),
    }
    return pd.DataFrame(columns, index=pd.date_range(start, periods=n_bars, freq=freq))


def random_prices(n_bars=400, n_tickers=1, seed=0, *, ragged=False, listings=None, **walk):
    """Tickers T0, T1, ... Where ``ragged``, T1 lists late, T2 is delisted, T3 halts, and all but T0
    miss some days.
    """
    bars = {f"T{i}": random_bars(n_bars, seed * 1000 + i, **walk) for i in range(n_tickers)}
    if ragged:
        rows = np.arange(n_bars)
        alive = {
            "T1": rows >= n_bars // 4,
            "T2": rows < n_bars * 3 // 4,
            "T3": abs(rows - n_bars * 0.6) > 15,
        }
        rng = np.random.default_rng(seed)
        for ticker in list(bars)[1:]:
            bars[ticker] = bars[ticker][alive.get(ticker, True) & (rng.random(n_bars) > 0.03)]
    return Prices.from_bars(bars, listings=listings)
