"""A backtest's decisions, as a step publishes them and as they compare with those it published."""

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.forecast import Prediction
from quantbag.market import Prices
from quantbag.portfolio import Book, valuation
from quantbag.portfolio.valuation import last_values
from quantbag.study.backtest import Backtest
from quantbag.timing import Floats, Ints

SAME_WEIGHT = 1e-4
"""Vendors round their prices anew after each dividend, which moves a weight by less than this."""
KEY = ["time", "ticker", "model"]


def newest_decisions(
    backtest: Backtest, published: pd.DataFrame, awaited: list[str]
) -> pd.DataFrame:
    """Give each ticker's newest decision, unless it is published.

    That is the decision on its own last bar, or a later rebalancing that fell on one of its
    holidays. A missing bar counts as a holiday only once the ticker's market would have closed that
    day, and it is no ``awaited`` mutual fund.
    """
    prices = backtest.market.traded
    has_weight = [book.weights.reindex(prices.index).notna() for book in backtest.books.values()]
    weighted = np.any(has_weight, axis=0)
    if not prices.intraday:
        hours = [prices.listing(ticker).closes_utc for ticker in prices.tickers]
        closes = prices.index[-1].tz_localize("UTC") + pd.to_timedelta(hours, unit="h")
        weighted[-1] &= ~(closes > clock.now())
    decided = backtest.decided | weighted
    for ticker in awaited:
        decided[ticker] &= prices.close[ticker].notna()
    newest = decided.loc[::-1, decided.any()].idxmax()
    last_published = published.groupby("ticker")["time"].max().reindex(newest.index)
    newest = newest[~(newest <= last_published)]
    new = _decisions(backtest, newest.reset_index(drop=True), pd.Series(newest.index))
    # A ticker that has just appeared has weights of 0 on earlier bars. Nobody decided those.
    active = new.loc[new["forecast"].notna() | (new["weight"].abs() > 0), "ticker"]
    is_stranger = ~new["ticker"].isin([*published["ticker"].unique(), *active])
    return new[~(is_stranger & new["time"].isin(published["time"]))]


def catch_up(backtest: Backtest, published: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    """Give the weight now held, for each of the ``new`` signals that holds an unpublished decision.

    A record that begins between two rebalances, or misses the night of one, would otherwise wait
    for the next.
    """
    weights = pd.Series(np.nan, new.index)
    for model, holds in new[new["weight"].isna()].groupby("model"):
        book = backtest.as_loaded.books[str(model)]
        has_weight = book.weights.notna()
        decided = has_weight.loc[::-1, has_weight.any()].idxmax()
        targets = published[(published["model"] == model) & published["target"].notna()]
        followed = targets.groupby("ticker")["time"].max().reindex(decided.index)
        behind = decided.index[~(followed >= decided)]
        weights[holds.index] = holds["ticker"].map(present_weights(book)[behind])
    return weights.dropna()


def present_weights(book: Book) -> pd.Series:
    """Give each ticker's share of a book at the last close, once its waiting orders have filled."""
    standing = book.standing
    values = (standing["shares"] + standing["order"]) * valuation.last_unit_values(book.prices)
    equity = book.equity.iloc[-1]
    return values.fillna(0.0) / (equity if equity > 0 else np.nan)


def point_values(prices: Prices) -> pd.Series:
    """Give what one point of each ticker's price is now worth in the account's money."""
    points = prices.point_values
    return pd.Series(1.0, prices.close.columns) if points is None else last_values(points)


def beside_today(backtest: Backtest, signals: pd.DataFrame) -> pd.DataFrame:
    """Add to published signals the ``revised_forecast`` and ``revised_weight`` of today's run."""
    signals = in_prices(signals, backtest.market.traded)
    pairs = signals.drop_duplicates(["time", "ticker"])
    today = _decisions(backtest, pairs["time"], pairs["ticker"])
    today = today.rename(columns={"forecast": "revised_forecast", "weight": "revised_weight"})
    return signals[[*KEY, "forecast", "weight"]].merge(today, on=KEY)


def in_prices(signals: pd.DataFrame, prices: Prices) -> pd.DataFrame:
    return signals[(signals["time"] <= prices.index[-1]) & signals["ticker"].isin(prices.tickers)]


def _decisions(backtest: Backtest, times: pd.Series, tickers: pd.Series) -> pd.DataFrame:
    """Look up each model's ``forecast`` and ``weight`` for pairs of time and ticker."""
    pairs = pd.DataFrame({"time": times, "ticker": tickers})
    bars = pd.DatetimeIndex(times.unique())
    cells = (bars.get_indexer(times), backtest.market.traded.close.columns.get_indexer(tickers))
    rows = backtest.market.traded.index.get_indexer(times)
    tables = [
        pairs.assign(
            model=model,
            forecast=_forecasts_at(backtest.predictions[model], rows, cells[1]),
            weight=book.weights.reindex(bars).to_numpy()[cells],
        )
        for model, book in backtest.books.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _forecasts_at(prediction: Prediction, rows: Ints, columns: Ints) -> Floats:
    """Look up some cells of a model's forecasts. A row of -1 has none."""
    n_rows, n_tickers = prediction.prices.close.shape
    first_row = int(rows[rows >= 0].min(initial=n_rows))
    latest = prediction[prediction.row.searchsorted(first_row) :]
    panel = np.full((n_rows - first_row + 1, n_tickers), np.nan)
    panel[latest.row - first_row, latest.column] = latest.forecast
    return np.asarray(panel[np.where(rows >= 0, rows - first_row, -1), columns])
