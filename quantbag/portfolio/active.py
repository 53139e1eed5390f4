"""A book against a benchmark's weights."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio.book import Book
from quantbag.portfolio.construction.rebalancing import on_schedule
from quantbag.portfolio.valuation import unit_values
from quantbag.timing import Floats


def mix_weights(prices: Prices, mix: Mapping[str, float], first: pd.Timestamp) -> pd.DataFrame:
    """Hold a mix such as 60/40 from ``first`` on, and restore it at the end of each month."""
    is_due = on_schedule(prices, "month_end") | (prices.index == first)
    weights = np.where(is_due[:, None], [mix[ticker] for ticker in prices.tickers], np.nan)
    return pd.DataFrame(weights, prices.index, prices.close.columns).loc[first:]


def active_weights(book: Book, benchmark: Book) -> pd.DataFrame:
    """Time x ticker: the share of equity held at each close, less the benchmark's."""
    held = _held_weights(book)
    return held.sub(_held_weights(benchmark).reindex(held.index), fill_value=0.0)


def _held_weights(book: Book) -> pd.DataFrame:
    values = book.positions * unit_values(book.prices).ffill().reindex_like(book.positions)
    return values.div(book.equity.where(book.equity > 0), axis=0).fillna(0.0)


def near_benchmark(weights: Floats, benchmark: Floats, limit: float) -> Floats:
    """Bring a book, or each row of books, to within ``limit`` of the benchmark in every ticker.

    Clipping alone could raise the underweights by more than it cuts the overweights, and so borrow.
    The side that is then too large is scaled back, which keeps the net exposure between the book's
    and the benchmark's.
    """
    active = weights - benchmark
    net = active.sum(axis=-1, keepdims=True)
    over = np.clip(active, 0, limit)
    under = np.clip(-active, 0, limit)
    total_over = over.sum(axis=-1, keepdims=True)
    total_under = under.sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        over = over * np.fmin((total_under + np.maximum(net, 0)) / total_over, 1)
        under = under * np.fmin((total_over + np.maximum(-net, 0)) / total_under, 1)
    return np.asarray(benchmark + over - under)
