"""The closes that the report needs, to value the books and to draw the trades on their prices."""

import numpy as np
import pandas as pd

from quantbag.portfolio import Book
from quantbag.portfolio.valuation import last_rows, unit_values
from quantbag.study.result.shared import trade_cells
from quantbag.study.result.standing import traded_closes
from quantbag.study.run import Run
from quantbag.timing import Bools

COLUMNS = ("time", "ticker", "close", "complete")
MOST_HELD = 180_000
MOST_SAMPLED = 80_000
MOST_BARS = 30_000
LARGEST_TRIPS = 100
TRIP_POINTS = 100


def closes(run: Run) -> pd.DataFrame:
    """Return closes of the tickers that were ever traded, by ticker and then time.

    Over the latest bars, which are ``complete``, it has every close of every position. Elsewhere
    it has a sample, which is denser along the largest round trips. With futures or other
    currencies, ``unit_value`` is what one share or contract is worth in the account's money. Both
    leave out any doubtful moves. If a model keeps those, each has a twin that ends ``_as_loaded``.
    """
    times = run.backtest.index
    books = list(run.backtest.books.values())
    prices = next(iter(run.backtest.readings[-1].books.values())).prices
    close = traded_closes(prices)
    first_row = len(close) - len(times)
    wanted = np.zeros(close.shape, bool)
    for book in books:
        wanted[first_row:] |= _held_or_traded(book)
    traded = wanted.any(axis=0)

    held_since = np.cumsum(wanted[first_row:].sum(axis=1)[::-1])
    n_complete = np.clip(held_since.searchsorted(MOST_HELD, "right"), 1, MOST_BARS)
    start = len(close) - n_complete
    wanted[:start] = False
    # A ticker with no bar at the start is valued at its last close before.
    wanted[last_rows(~np.isnan(close[: start + 1])), np.arange(close.shape[1])] = True

    stride = np.ceil(max(len(times) * traded.sum() / MOST_SAMPLED, len(times) / MOST_BARS))
    wanted[first_row :: int(stride)] = True
    wanted[-1] = True
    if stride > 1:
        for book in books:
            _mark_largest_trips(wanted[first_row:], book, LARGEST_TRIPS // len(books))

    columns, rows = np.nonzero((wanted & traded & ~np.isnan(close)).T)
    table = pd.DataFrame(
        {
            "time": run.prices.index[rows],
            "ticker": run.prices.close.columns[columns],
            "close": close[rows, columns],
            "complete": rows >= start,
        }
    )
    has_units = run.prices.point_values is not None or run.prices.margined.any()
    if has_units:
        table["unit_value"] = unit_values(prices).to_numpy()[rows, columns]
    if run.backtest.models_that_keep_doubts:
        table["close_as_loaded"] = traded_closes(run.prices)[rows, columns]
        if has_units:
            table["unit_value_as_loaded"] = unit_values(run.prices).to_numpy()[rows, columns]
    return table


def _held_or_traded(book: Book) -> Bools:
    """Return time x ticker: where a position was open at the close, or changed on the bar."""
    trades = book.trades
    rows, columns = trade_cells(book)
    is_open = (trades["position"] != 0).to_numpy(np.int8)
    was_open = (trades["position"] != trades["shares"]).to_numpy(np.int8)
    changes = np.zeros(book.weights.shape, np.int8)
    turns = np.flatnonzero(is_open != was_open)
    np.add.at(changes, (rows[turns], columns[turns]), is_open[turns] - was_open[turns])
    flags: Bools = changes.cumsum(axis=0, dtype=np.int8) > 0
    flags[rows, columns] = True
    return flags


def _mark_largest_trips(wanted: Bools, book: Book, count: int) -> None:
    trips = book.round_trips
    largest = trips.loc[trips["pnl"].abs().nlargest(count).index]
    entries = book.weights.index.searchsorted(largest["entry_time"])
    columns = book.weights.columns.get_indexer(largest["ticker"])
    for entry, bars, column in zip(entries, largest["bars"].astype(int), columns, strict=True):
        margin = bars // 2 + 5
        step = (bars + 2 * margin) // TRIP_POINTS + 1
        wanted[max(entry - margin, 0) : entry + bars + margin + 1 : step, column] = True
