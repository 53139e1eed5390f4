"""Each book's PnL taken apart: by period and ticker, by kind of cost, and by side."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio import Book
from quantbag.study.result.shared import trade_cells
from quantbag.study.result.standing import traded_closes
from quantbag.study.run import Run
from quantbag.timing import Floats, Ints

PERIOD_PNL = ("time", "ticker", "model", "group", "pnl", "cost", "fills")
LEGS = ("time", "model", "long", "short")
MOST_CELLS = 120_000
"""Over all the models. The periods are the shortest that need no more rows than this."""
_CALENDAR_PERIODS = ("D", "M", "Q", "Y")
"""Each lies within the next, so that any year is a whole number of them."""


def period_pnl(run: Run) -> Iterator[pd.DataFrame]:
    """Yield each ticker's ``pnl`` before costs, with the ``cost`` and the number of its ``fills``.

    A period is dated by its last bar, and a ticker has the ``group`` that it had then.
    """
    times = run.backtest.index
    tickers = run.prices.close.columns
    starts = _period_starts(run)
    ends = _period_ends(starts, times)
    for model, book in run.backtest.books.items():
        pnl = np.add.reduceat(book.pnl.to_numpy(), starts)
        fill_rows, fill_columns = trade_cells(book)
        cells = ends.searchsorted(np.arange(len(times)))[fill_rows] * len(tickers) + fill_columns
        fills = np.bincount(cells, minlength=pnl.size).reshape(pnl.shape)
        cost = np.bincount(cells, book.trades["cost"], pnl.size).reshape(pnl.shape)
        periods, columns = np.nonzero((pnl != 0) | (fills > 0))
        yield pd.DataFrame(
            {
                "time": times[ends[periods]],
                "ticker": tickers[columns],
                "model": model,
                "group": _groups(run, ends[periods], columns),
                "pnl": pnl[periods, columns],
                "cost": cost[periods, columns].astype(float),
                "fills": fills[periods, columns],
            }
        )


def period_costs(run: Run) -> Iterator[pd.DataFrame]:
    """Yield a row for every period of ``period_pnl``, with a column for each kind of cost."""
    times = run.backtest.index
    starts = _period_starts(run)
    for model, book in run.backtest.books.items():
        costs = book.costs
        paid = np.add.reduceat(costs.to_numpy(), starts)
        keys = pd.DataFrame({"time": times[_period_ends(starts, times)], "model": model})
        yield keys.join(pd.DataFrame(paid, columns=costs.columns))


def _period_starts(run: Run) -> Ints:
    """Return each period's first row. The opening bar, which has no return, joins the next."""
    times = run.backtest.index
    active = [book.pnl.to_numpy() != 0 for book in run.backtest.books.values()]
    starts: Ints = np.r_[0, 2 : len(times)]
    for unit in _CALENDAR_PERIODS:
        # A period's costs take about as much room as two tickers.
        cells = (np.logical_or.reduceat(flags, starts).sum() + 2 * len(starts) for flags in active)
        if sum(cells) <= MOST_CELLS:
            break
        periods = times[1:].tz_localize(None).to_period(unit).asi8
        starts = np.r_[0, np.flatnonzero(np.diff(periods)) + 2]
    return starts


def _period_ends(starts: Ints, times: pd.Index) -> Ints:
    ends: Ints = np.r_[starts[1:], len(times)] - 1
    return ends


def _groups(run: Run, rows: Ints, columns: Ints) -> pd.Series:
    """Return the names of the groups at these cells of the backtest; missing where it has none."""
    prices = run.prices
    codes = np.full(len(rows), -1)
    if prices.groups is not None:
        first_row = len(prices) - len(run.backtest.index)
        codes = np.nan_to_num(np.asarray(prices.groups)[rows + first_row, columns], nan=-1)
    names = pd.Series([*prices.group_names, None], dtype="string")
    return names.iloc[codes.astype(int)].reset_index(drop=True)


def legs(run: Run) -> Iterator[pd.DataFrame]:
    """Yield each bar's PnL before costs, of the ``long`` positions and of the ``short``."""
    for model, book in run.backtest.books.items():
        total = book.pnl.sum(axis=1).to_numpy()
        long = _long_pnl(book)
        yield pd.DataFrame(
            {"time": book.equity.index, "model": model, "long": long, "short": total - long}
        )


def _long_pnl(book: Book) -> Floats:
    """Sum the PnL of what was long when each bar began, or was first bought during it."""
    trades = book.trades
    rows, columns = trade_cells(book)
    after = trades["position"].to_numpy()
    before = after - trades["shares"].to_numpy()
    sides = np.sign(book.positions.shift(fill_value=0).to_numpy())
    from_flat = np.flatnonzero(before == 0)
    opens = from_flat[sides[rows[from_flat], columns[from_flat]] == 0]
    sides[rows[opens], columns[opens]] = np.sign(after[opens])
    long: Floats = np.where(sides > 0, book.pnl.to_numpy(), 0).sum(axis=1)

    # Where a position changes side, that fill and the bar's later ones move PnL to the new side.
    bought_long = np.maximum(after, 0) - np.maximum(before, 0)
    misplaced = bought_long - np.where(sides[rows, columns] > 0, after - before, 0)
    turned = np.flatnonzero(misplaced)
    gains = _gains_to_the_close(book.prices, trades.iloc[turned], columns[turned])
    np.add.at(long, rows[turned], np.nan_to_num(misplaced[turned] * gains))
    return long


def _gains_to_the_close(prices: Prices, trades: pd.DataFrame, columns: Ints) -> Floats:
    """Return what a share or contract bought at each fill had gained by that bar's close."""
    cells = (prices.index.get_indexer(trades["time"]), columns)
    closes = traded_closes(prices)[cells]
    moves: Floats = closes - trades["price"].to_numpy()
    if prices.point_values is None:
        return moves
    point_values = prices.point_values.to_numpy()[cells]
    # Shares are paid for, so the exchange rate also moves the money that is in them.
    paid = (trades["value"] / trades["shares"]).to_numpy()
    of_shares = closes * point_values - paid
    return np.asarray(np.where(prices.margined[columns], moves * point_values, of_shares))
