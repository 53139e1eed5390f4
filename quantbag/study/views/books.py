"""What was held, and when."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.market.prices import When, rows_between
from quantbag.portfolio.valuation import unit_values
from quantbag.study.result.result import Result
from quantbag.study.result.standing import traded_closes
from quantbag.study.views.names import find_model

NEUTRAL_NET = 0.25
LEAST_HEDGED = 0.75
"""A book is neutral if, over its gross exposure, its net averages less than the first, and the part
that is offset on the same bar more than the second. Two tickers traded apart are offset half
of the time, by chance.
"""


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
    By ``ticker``, the largest first: ``shares`` and ``close`` (both adjusted), their ``value``, its
    ``weight`` in the account, and ``close_time``, which is older than ``at`` for a halted ticker.

    Examples
    --------
    >>> import quantbag as qb
    >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
    >>> holdings(result, at="2008-10-10")["weight"].round().to_dict()
    {'NASDAQ': -1.0}
    """
    book = result.books[find_model(result, model)]
    equity = book.equity.iloc[rows_between(book.equity.index, None, at)]
    if equity.empty or equity.iloc[-1] <= 0:
        columns = ["shares", "close", "value", "weight", "close_time"]
        return pd.DataFrame(columns=columns, dtype=float).rename_axis("ticker")
    time = equity.index[-1]
    shares = _positions(book.trades[book.trades["time"] <= time])
    close = book.prices.close
    closes = pd.DataFrame(traded_closes(book.prices), close.index, close.columns)
    closes = closes.loc[:time, shares.index]
    table = pd.DataFrame({"shares": shares, "close": closes.ffill().iloc[-1]})
    table["value"] = shares * unit_values(book.prices).loc[time, shares.index]
    table["weight"] = table["value"] / equity.iloc[-1]
    table["close_time"] = closes.notna()[::-1].idxmax()
    return table.rename_axis("ticker").sort_values("value", key=abs, ascending=False)


def _positions(trades: pd.DataFrame) -> pd.Series:
    """Return the shares of each ticker that is held after these trades."""
    shares = trades.drop_duplicates("ticker", keep="last").set_index("ticker")["position"]
    return shares[shares != 0]


class History(NamedTuple):
    """With the table ``closes``, all that it takes to show any book from ``start`` on."""

    start: pd.Timestamp
    fills: dict[str, pd.DataFrame]
    """By model, its trades from the start on."""
    opening: dict[str, pd.Series]
    """By model, the shares of each ticker before those."""


def history(result: Result, models: Sequence[str], most_fills: int) -> History:
    """Cover as many of the latest bars as have ``most_fills`` fills, and always the last."""
    times = result.times
    closes = result.table("closes")
    complete = closes.loc[closes["complete"].astype(bool), "time"]
    first_complete = times.searchsorted(complete.min()) if len(complete) else len(times) - 1
    trades = {model: result.rows_of("trades", model) for model in models}

    fills_by_bar = np.zeros(len(times))
    for table in trades.values():
        fills_by_bar += np.bincount(times.searchsorted(table["time"]), minlength=len(times))
    n_bars = max(int(np.cumsum(fills_by_bar[::-1]).searchsorted(most_fills, "right")), 1)
    start = times[max(len(times) - n_bars, first_complete)]

    fills = {}
    opening = {}
    for model, table in trades.items():
        n_earlier = table["time"].searchsorted(start) if len(table) else 0
        fills[model] = table.iloc[n_earlier:]
        opening[model] = _positions(table.iloc[:n_earlier])
    return History(start, fills, opening)


def notable_trips(trips: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep at most so many round trips: the latest, and the extremes of every figure."""
    if len(trips) <= most:
        return trips
    figures = trips[["pnl", "return", "largest_loss"]]
    from_the_ends = np.minimum(figures.rank(), figures.rank(ascending=False)).min(axis=1)
    longest = trips["bars"].rank(ascending=False, method="first")
    latest = trips["entry_time"].rank(ascending=False, method="first")
    places = pd.concat([from_the_ends, 4 * longest, latest], axis=1).min(axis=1)
    return trips.loc[places.nsmallest(most).index.sort_values()]


def with_prices(trips: pd.DataFrame, trades: pd.DataFrame) -> pd.DataFrame:
    """Add each round trip's ``entry_price`` and ``exit_price``, from one model's trades."""
    ends = pd.concat([trips["entry_time"], trips["exit_time"]]).dropna()
    trades = trades[trades["time"].isin(ends)]
    side_after = np.sign(trades["position"])
    side_before = np.sign(trades["position"] - trades["shares"])
    turns = (side_after != side_before) & (trades["reason"] != "roll")
    fills = trades[turns]
    for end, sides in (("entry", side_after), ("exit", side_before)):
        keys = [f"{end}_time", "ticker", "side"]
        columns = [fills["time"], fills["ticker"], sides[turns].map({1: "long", -1: "short"})]
        prices = fills["price"].groupby(columns).first().rename_axis(keys)
        trips = trips.assign(
            **{f"{end}_price": prices.reindex(pd.MultiIndex.from_frame(trips[keys])).to_numpy()}
        )
    return trips


def is_neutral(result: Result, model: str) -> bool:
    """Whether a model holds longs and shorts together, and on average as much of each."""
    sides = result.rows_of("activity", model)[["long", "short"]].to_numpy(float)
    long, short = sides.sum(axis=0)
    hedged = 2 * sides.min(axis=1).sum()
    gross = long + short
    return bool(abs(long - short) < NEUTRAL_NET * gross and hedged > LEAST_HEDGED * gross)


def holdable_tickers(result: Result) -> list[str]:
    """List the tickers that ever had a bar as members. Without that table, all that were loaded."""
    members = result.table("ticker_pnl")["ticker"].unique().tolist()
    return members or result.provenance["data"]["tickers"]
