"""Panels for the portfolio tests."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.market import Listing, Prices
from quantbag.portfolio import Costs
from tests.synthetic import random_prices

FREE = Costs(trade_bps=0, borrow_bps=0, financing_bps=0)
DEAR = Costs(
    trade_bps=5, spread_bps=4, impact=0.3, borrow_bps=200, financing_bps=150, risk_free=0.04
)
HOURS = {"T0": 6, "T1": 21, "T2": 16.5, "T3": 6, "T4": 21}
ZONES = {ticker: Listing(closes_utc=hour) for ticker, hour in HOURS.items()}
NAN = np.nan


def paper(close, open_=None, *, times=None, listings=None, volume=NAN):
    """Prices from lists, one a ticker, on consecutive days. A bare list is the ticker A."""
    close, open_ = (
        pd.DataFrame(x if isinstance(x, dict) else {"A": x}, dtype=float)
        for x in (close, open_ or [])
    )
    times = (
        pd.date_range("2020-01-01", periods=len(close))
        if times is None
        else pd.DatetimeIndex(times)
    )
    bars = {
        ticker: pd.DataFrame(
            {"close": close[ticker], "open": open_.get(ticker), "volume": volume}
        ).set_axis(times)
        for ticker in close
    }
    return Prices.from_bars(bars, listings=listings)


def table(prices, values):
    """Rows of values from the first bar."""
    return pd.DataFrame(
        values, index=prices.index[: len(values)], columns=prices.tickers, dtype=float
    )


def world(seed):
    """A late listing, a delisting, a halt and holidays, in three time zones."""
    return random_prices(120, 5, seed, ragged=True, listings=ZONES)


def noise(prices, seed, scale, missing=0.0):
    rng = np.random.default_rng(seed)
    shape = prices.close.shape
    return table(prices, np.where(rng.random(shape) < missing, NAN, rng.normal(0, scale, shape)))


def after_close(prices, row, hour):
    """The cells that are still unknown at ``hour`` on ``row``."""
    rows = np.arange(len(prices))[:, None]
    return (rows > row) | ((rows == row) & (np.array(list(HOURS.values())) > hour))


def rewritten(prices, cells):
    """Other prices and volumes in ``cells``, and some of those bars gone."""
    factor = np.exp(noise(prices, 99, 0.05, missing=0.2)).where(cells, 1.0)
    return prices.map(lambda frame: frame * factor)


def rescaled(prices, factors):
    """The same market in other units: dearer shares, and fewer of them."""
    return replace(prices.map(lambda frame: frame * factors), volume=prices.volume / factors)
