"""What published signals earned: each is traded at the first fill after its publication."""

from bisect import bisect_right
from functools import cache, partial

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.live.deadlines import Hours, PanelHours
from quantbag.live.decisions import in_prices
from quantbag.live.records import Record, Records
from quantbag.market import Prices
from quantbag.portfolio import Book
from quantbag.study.backtest import Backtest


def forward_books(
    backtest: Backtest, signals: pd.DataFrame, first_bar: pd.Timestamp
) -> dict[str, Book]:
    """Trade each model's signals from cash, with its costs, exits and limit entries."""
    prices = backtest.market.traded
    fill: timing.Fill = "next_close" if backtest.fill == "same_close" else backtest.fill
    orders = in_prices(signals, prices).dropna(subset="target")
    # An order whose turn has not come waits on the last bar, where it earns nothing and has its
    # levels worked out.
    rows = np.minimum(_acting_rows(orders, prices, fill), len(prices) - 1)
    orders = orders.assign(row=rows, column=prices.close.columns.get_indexer(orders["ticker"]))
    orders = orders.drop_duplicates(["row", "column", "model"], keep="last")
    first = int(orders["row"].to_numpy().min(initial=_row_of(first_bar, prices)))
    books = {}
    for model in backtest.predictions:
        placed = orders[orders["model"] == model]
        weights = np.full((len(prices) - first, len(prices.tickers)), np.nan)
        weights[placed["row"] - first, placed["column"]] = placed["target"]
        frame = pd.DataFrame(weights, prices.index[first:], prices.close.columns)
        books[model] = backtest.simulate(frame, model, fill)
    return books


def forward_growth(
    backtest: Backtest, books: dict[str, Book], records: Records, record: Record
) -> pd.DataFrame:
    """Time x model, from the record's first bar: what 1 has become.

    Removing a failed ticker's prices must not remove its losses. So where a ticker that was held is
    gone, the figures stand as they were logged at the time. As in the backtest, no gain may rest on
    a doubtful move.
    """
    prices = backtest.market.traded
    first_bar = records.first_bar(record)
    times = prices.index[_row_of(first_bar, prices) :]
    readings = [books]
    if has_doubts(prices, first_bar):
        readings.append(
            forward_books(backtest.under(prices.without_doubts()), records.of(record), first_bar)
        )
    equity = {
        model: np.min([reading[model].equity[times] for reading in readings], axis=0)
        for model in books
    }
    growth = pd.DataFrame(equity, times) / backtest.cash
    earnings = (publication.earned for publication in record.publications)
    logged = {earned.bar: earned.returns for earned in earnings if earned}
    if not (logged and held_and_gone(records.of(record), prices)):
        return growth
    then = 1 + pd.DataFrame(list(logged.values()), records.as_bars(list(logged)))
    return growth * (then.reindex_like(growth) / growth.where(growth > 0)).ffill().fillna(1)


def has_doubts(prices: Prices, first_bar: pd.Timestamp) -> bool:
    """Whether a move after ``first_bar`` is doubtful."""
    return bool(len(prices.doubts) and prices.doubts["time"].max() > first_bar)


def held_and_gone(signals: pd.DataFrame, prices: Prices) -> list[str]:
    return sorted(set(signals.loc[signals["target"].abs() > 0, "ticker"]) - set(prices.tickers))


def _row_of(bar: pd.Timestamp, prices: Prices) -> int:
    return min(int(prices.index.searchsorted(bar)), len(prices) - 1)


def _acting_rows(signals: pd.DataFrame, prices: Prices, fill: timing.Fill) -> timing.Ints:
    """The row whose order each signal becomes: its own, or if it was late the first whose fill was
    still to come.
    """
    # A bar that the vendor has since withdrawn leaves its order on the bar before, which has the
    # same next fill.
    rows: timing.Ints = np.maximum(prices.index.searchsorted(signals["time"], side="right") - 1, 0)
    late = np.flatnonzero(signals["published_at"] >= signals["due"])
    if not len(late):
        return rows
    published = pd.DatetimeIndex(signals["published_at"]).as_unit("ns").asi8
    hours = PanelHours(prices)

    @cache
    def due(of_ticker: Hours, row: int) -> int:
        return int(of_ticker.due(of_ticker.next_open(prices.index[row]), fill).value)

    for ticker, places in signals.iloc[late].groupby("ticker").indices.items():
        bars = hours.rows_of(str(ticker))
        acting_rows = np.append(bars, len(prices))
        deadline = partial(due, hours[str(ticker)])
        for place in late[places]:
            next_bar = int(bars.searchsorted(rows[place], side="right"))
            rows[place] = acting_rows[bisect_right(bars, published[place], next_bar, key=deadline)]
    return rows
