"""Prices with their bars in a random order: the same returns, with nothing left to forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.market.columns import changed
from quantbag.market.prices import Prices
from quantbag.timing import Ints


def shuffle_bars(prices: Prices, rng: np.random.Generator, boundary: pd.Timestamp) -> Prices:
    """Move whole bars, each as its ratios to the close before, but never across ``boundary``.

    All tickers move together, which keeps their correlation, and a date trades places only with one
    on which the same tickers have a bar, which keeps each one's calendar and last price.
    """
    before = prices.close.ffill().shift()
    moves = (prices.close.notna() & before.notna()).to_numpy()
    pattern = np.column_stack([moves, prices.close.notna(), prices.index > boundary])
    alike = np.unique(np.packbits(pattern, axis=1), axis=0, return_inverse=True)[1].ravel()
    source = _permutation_within(alike, rng)

    def moved(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.iloc[source].set_axis(prices.index)

    close = moved((prices.close / before).fillna(prices.close)).cumprod()
    # An open that could not be traded must not become one that can.
    shape = {
        "open": prices.open.mask(prices.unusable_opens()),
        "high": prices.high,
        "low": prices.low,
    }
    bars = {name: close * moved(frame / prices.close) for name, frame in shape.items()}
    quoted = close * prices.quoted_close / prices.close
    return replace(
        _with_tables_dealt(prices, rng),
        **bars,
        close=close,
        quoted_close=quoted,
        volume=moved(prices.volume),
    )


def _with_tables_dealt(prices: Prices, rng: np.random.Generator) -> Prices:
    """Give each ticker the tables of another that is listed over the same years.

    Tables stay on their dates while the bars move, which breaks any link in time. A ticker keeps
    its mean return, though, and a value that seldom changes would still forecast that.
    """
    if not prices.tables:
        return prices
    has_bar = prices.close.notna().to_numpy()
    years = prices.index.year.to_numpy()
    first_year = years[has_bar.argmax(axis=0)]
    last_year = years[::-1][has_bar[::-1].argmax(axis=0)]
    source = _permutation_within(first_year * 10_000 + last_year, rng)

    def dealt(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.iloc[:, source].set_axis(frame.columns, axis=1)

    return replace(prices, tables=changed(prices.tables, dealt))


def _permutation_within(groups: Ints, rng: np.random.Generator) -> Ints:
    """Draw a permutation that moves each position only among those of its own group."""
    source = np.empty(len(groups), dtype=np.int64)
    source[np.argsort(groups, kind="stable")] = np.lexsort((rng.random(len(groups)), groups))
    return source
