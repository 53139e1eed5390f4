"""What is held and what comes next.

These need a run's prices, so a loaded result has none of them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.market.prices import When, rows_between
from quantbag.portfolio import Book
from quantbag.study.result.result import Result
from quantbag.study.views.names import find_model
from quantbag.study.views.reasons import reasons
from quantbag.timing import Bools, Floats, Ints

FILL_WEIGHT = 4
"""A fill has about as many digits as this many closes."""


def holdings(result: Result, model: str | None = None, at: When | None = None) -> pd.DataFrame:
    """What one model held at a close.

    Parameters
    ----------
    result
        Just run, not loaded.
    model
        By default, the one that the verdict speaks of.
    at
        A date; the book is that of the last close by then. By default the newest.

    Returns
    -------
    By ``ticker``, the largest first: ``shares`` and ``close`` (both adjusted), their ``value``, and its ``weight`` in
    the account.

    Examples
    --------
    >>> import quantbag as qb
    >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
    >>> holdings(result, at="2008-10-10")["weight"].round().to_dict()
    {'NASDAQ': -1.0}
    """
    book = result.books[find_model(result, model)]
    equity = book.equity.iloc[rows_between(book.equity.index, None, at)]
    time = equity.index.max()
    fills = book.trades.iloc[
        : book.trades["time"].searchsorted(time, "right") if equity[-1:].any() else 0
    ]
    shares = (
        fills.drop_duplicates("ticker", keep="last")
        .set_index("ticker")["position"]
        .loc[lambda held: held != 0]
    )
    close = _last_close(book, time)[shares.index] if len(shares) else shares
    table = pd.DataFrame({"shares": shares, "close": close, "value": shares * close}).rename_axis(
        "ticker"
    )
    return table.assign(weight=table["value"] / equity[-1:].sum()).sort_values(
        "value", key=abs, ascending=False
    )


def _last_close(book: Book, time: pd.Timestamp) -> pd.Series:
    close = book.prices.close.loc[:time]
    return pd.Series(
        close.to_numpy()[_last_row(close.notna().to_numpy()), np.arange(close.shape[1])],
        close.columns,
    )


def _last_row(flags: Bools) -> Ints:
    """For each column, the last row that is flagged; the last of all if none is."""
    rows: Ints = len(flags) - 1 - flags[::-1].argmax(axis=0)
    return rows


def next_orders(result: Result, books: Mapping[str, Book]) -> pd.DataFrame:
    """Where each of ``books``, by model, stands after the last close, and why.

    A row for each ``model`` and ``ticker`` that was ever forecast. ``held``, ``target`` and
    ``order`` are shares of equity, and ``held_value`` and ``order_value`` are money. The target was
    ``decided`` at that time, for that ``reason``. ``forecast``, ``members_low`` and
    ``members_high`` are the newest.
    """
    cost = np.asarray(portfolio.one_way_cost(result.prices, result.backtest.costs))
    tables = []
    for model, book in books.items():
        own = result.backtest.predictions[model]
        standing = book.standing
        equity = book.equity.iloc[-1]
        newest = np.full(len(standing), -1)
        np.maximum.at(newest, own.column, np.arange(len(own)))
        has_weight = book.weights.notna().to_numpy()
        close = _last_close(book, book.equity.index[-1])
        decided = _last_row(has_weight)
        held, order = (
            (standing[name] * close).fillna(0) * (equity > 0) for name in ("shares", "order")
        )
        table = pd.DataFrame(
            {
                "model": model,
                "held": held / (equity or 1),
                "held_value": held,
                "target": standing["weight"].where(np.full(len(standing), equity > 0)),
                "order": order / (equity or 1),
                "order_value": order,
                "decided": book.weights.index[decided].where(has_weight.any(axis=0)),
                **{
                    name: getattr(own, name)[newest]
                    for name in ("forecast", "members_low", "members_high")
                },
            }
        )
        asked = book.weights.to_numpy()[decided, np.arange(len(table))]
        table["reason"] = reasons(result.backtest, model, book, standing.assign(asked=asked), cost)
        tables.append(table[newest >= 0].rename_axis("ticker").reset_index())
    return pd.concat(tables, ignore_index=True)


class History(NamedTuple):
    """All that it takes to show any book from one bar on.

    ``row`` and ``column`` count ``times`` and ``tickers``.
    """

    times: pd.DatetimeIndex
    tickers: pd.Index
    """Those that a model held in that time."""
    closes: pd.DataFrame
    """``column``, ``row`` and ``close``, by ticker and then time."""
    stride: int
    """While no model holds a ticker, it has a close on one bar in this many."""
    fills: dict[str, pd.DataFrame]
    """By model, its trades in the same order, with a ``column`` and a ``row``."""
    opening: dict[str, Floats]
    """By model, the shares of each ticker before the first of those."""


def history(result: Result, models: Sequence[str], most: int, most_bars: int) -> History:
    """As many of the latest bars as ``most`` numbers can describe, and always the last."""
    index = result.backtest.index
    books = {model: result.books[model] for model in models}
    trades = {model: book.trades for model, book in books.items()}
    rows = {model: index.searchsorted(table["time"]) for model, table in trades.items()}
    n_fills = sum(np.bincount(own, minlength=len(index)) for own in rows.values())
    n_held = sum(
        np.bincount(rows[model], _opened(trades[model]), len(index)).cumsum() for model in models
    )
    sizes = FILL_WEIGHT * n_fills + np.minimum(n_held, len(result.prices.tickers))
    start = len(index) - int(
        np.clip(np.cumsum(sizes[::-1]).searchsorted(most, "right"), 1, most_bars)
    )

    times = index[start:]
    tickers = result.prices.close.columns
    needed = np.zeros((len(times), len(tickers)), bool)
    fills = {}
    opening = {}
    for model, book in books.items():
        first = rows[model].searchsorted(start)
        own = trades[model].iloc[first:]
        own = own.assign(column=tickers.get_indexer(own["ticker"]), row=rows[model][first:] - start)
        fills[model] = own = own.sort_values("column", kind="stable")
        earliest = own.drop_duplicates("column")
        opening[model] = book.standing["shares"].to_numpy(copy=True)
        opening[model][earliest["column"]] = earliest["position"] - earliest["shares"]
        changes = np.zeros(needed.shape, np.int8)
        changes[0] = opening[model] != 0
        np.add.at(changes, (own["row"], own["column"]), _opened(own))
        needed |= changes.cumsum(axis=0, dtype=np.int8) > 0
        needed[own["row"], own["column"]] = True

    used = np.flatnonzero(needed.any(axis=0))
    close = result.prices.close.loc[times[0] :].to_numpy()[:, used]
    needed = needed[:, used]
    close[0] = _last_close(books[models[0]], times[0]).to_numpy()[used]
    stride = max(-(-2 * close.size // most), 1)
    needed[::stride] = needed[-1] = True
    column, row = np.nonzero((needed & ~np.isnan(close)).T)
    return History(
        times,
        tickers[used],
        pd.DataFrame({"column": column, "row": row, "close": close[row, column]}),
        stride,
        {
            model: own.assign(column=used.searchsorted(own["column"]))
            for model, own in fills.items()
        },
        {model: shares[used] for model, shares in opening.items()},
    )


def _opened(trades: pd.DataFrame) -> Ints:
    """1 for a fill that opens a position, -1 for one that leaves none, and otherwise 0."""
    after = trades["position"].to_numpy()
    change = trades["shares"].to_numpy()
    opened: Ints = (after != 0).astype(np.int8) - (after != change)
    return opened


def members(result: Result) -> pd.Series:
    """By time, how many of the universe's members have a bar.

    Empty for a study with no universe.
    """
    prices = result.prices
    if prices.members is None:
        return pd.Series(dtype=float)
    return (prices.members.gt(0) & prices.close.notna()).sum(axis=1).loc[result.backtest.index[0] :]


def doubts(result: Result) -> pd.DataFrame:
    """``Prices.doubts`` with the ``pnl`` of the verdict's model on each one's bar and ticker, the
    largest first.
    """
    table = result.prices.doubts
    if table.empty:
        return table
    pnl = result.books[result.evidence.best].pnl
    rows = pnl.index.get_indexer(table["time"])
    columns = pnl.columns.get_indexer(table["ticker"])
    table = table.assign(pnl=np.where(rows >= 0, pnl.to_numpy()[rows, columns], 0.0))
    return table.sort_values("pnl", key=abs, ascending=False, kind="stable", ignore_index=True)
