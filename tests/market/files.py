"""Small price files for the reader's tests."""

import pandas as pd

from quantbag.market import load_prices
from tests.synthetic import random_bars


def quotes(n_bars=40, seed=0, scale=12, **walk):
    """Bars in cents and above 1,000, under Yahoo's headers."""
    bars = random_bars(n_bars, seed, **walk)
    bars[["open", "high", "low", "close"]] *= scale
    return bars.round(2).astype({"volume": int}).rename(columns=str.title).rename_axis("Date")


def load_text(folder, text, name="X.csv", **options):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return load_prices(folder / name, **options)


def daily(**columns):
    """A frame of weekday bars from Monday 2024-01-01."""
    frame = pd.DataFrame(columns, dtype=float)
    return frame.set_axis(pd.bdate_range("2024-01-01", periods=len(frame)))


def returns(prices):
    return prices.close.iloc[:, 0].pct_change().iloc[1:]


def dates(prices):
    return [prices.stamp(time) for time in prices.index]


def assert_same_bars(prices, frame, ticker=None):
    """The loaded bars are exactly those of ``frame``."""
    own = prices.select([ticker or prices.tickers[0]])
    assert list(own.index) == list(frame.index)
    for name in frame:
        assert getattr(own, name.lower()).iloc[:, 0].tolist() == frame[name].tolist(), name
