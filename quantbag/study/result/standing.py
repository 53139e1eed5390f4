"""Where each book stands after the last close: what it holds, and what it orders next."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.market import Prices
from quantbag.portfolio import Book
from quantbag.portfolio.valuation import last_rows, last_unit_values
from quantbag.study.backtest import Backtest
from quantbag.study.result.reasons import reasons
from quantbag.timing import Floats

COLUMNS = (
    *("ticker", "model", "shares", "close", "close_time", "held", "held_value", "target"),
    *("order", "order_value", "decided_at", "forecast", "members_low", "members_high", "reason"),
)


def next_orders(backtest: Backtest, books: Mapping[str, Book]) -> pd.DataFrame:
    """Return a row for each of ``books``, by model, and each ticker that it ever forecast.

    ``held``, ``target`` and ``order`` are shares of equity, and ``held_value`` and ``order_value``
    are money, at the ticker's last ``close``, which is that of ``close_time``. The target was
    ``decided_at`` that time, for that ``reason``. The forecast and its members are the newest.
    """
    cost = np.asarray(portfolio.one_way_cost(backtest.market.traded, backtest.costs))
    tables = [_standing(backtest, model, book, cost) for model, book in books.items()]
    return pd.concat(tables, ignore_index=True)[list(COLUMNS)]


def _standing(backtest: Backtest, model: str, book: Book, cost: Floats) -> pd.DataFrame:
    prediction = backtest.predictions[model]
    standing = book.standing
    columns = np.arange(len(standing))
    equity = book.equity.iloc[-1]
    is_solvent = equity > 0

    closes = traded_closes(book.prices)
    close_rows = last_rows(~np.isnan(closes))
    unit_value = last_unit_values(book.prices)
    held_value = (standing["shares"] * unit_value).fillna(0) * is_solvent
    order_value = (standing["order"] * unit_value).fillna(0) * is_solvent

    has_weight = book.weights.notna().to_numpy()
    decision_rows = last_rows(has_weight)
    asked = book.weights.to_numpy()[decision_rows, columns]
    newest_forecast = np.full(len(standing), -1)
    np.maximum.at(newest_forecast, prediction.column, np.arange(len(prediction)))

    table = pd.DataFrame(
        {
            "model": model,
            "shares": standing["shares"],
            "close": closes[close_rows, columns],
            "close_time": book.prices.index[close_rows],
            "held": held_value / (equity or 1),
            "held_value": held_value,
            "target": standing["weight"] if is_solvent else np.nan,
            "order": order_value / (equity or 1),
            "order_value": order_value,
            "decided_at": book.weights.index[decision_rows].where(has_weight.any(axis=0)),
            "forecast": prediction.forecast[newest_forecast],
            "members_low": prediction.members_low[newest_forecast],
            "members_high": prediction.members_high[newest_forecast],
            "reason": reasons(backtest, model, book, standing.assign(asked=asked), cost),
        }
    )
    return table[newest_forecast >= 0].rename_axis("ticker").reset_index()


def traded_closes(prices: Prices) -> Floats:
    """Return time x ticker closes as a book's trades are priced: a future's are its contract's."""
    closes: Floats = prices.close.to_numpy()
    if prices.margined.any():
        return np.where(prices.margined, prices.quoted_close.to_numpy(), closes)
    return closes
