"""The books through time, for templates/holdings.js."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from quantbag.portfolio.ledger.layout import REASONS
from quantbag.report import figures
from quantbag.report.embedding import Numbers, decimals_for
from quantbag.report.shapes import along
from quantbag.study import Result, views

MOST_NUMBERS = 450_000
MOST_BARS = 30_000
PRICE_DIGITS = 6


def books(result: Result, models: Sequence[str], numbers: Numbers) -> dict[str, Any]:
    """Prices differ by powers of ten from one ticker to the next, so each has its own decimals, and
    so has its shares.

    Those arrays hold whole numbers: the value times ten to its ticker's decimals.
    """
    found = views.history(result, models, MOST_NUMBERS, MOST_BARS)
    closes = found.closes.groupby("column")["close"]
    of_prices = np.maximum(decimals_for(closes.min(), PRICE_DIGITS), 2)
    # Enough to value a position to a hundredth of a basis point of the starting cash.
    of_shares = np.maximum(decimals_for(result.backtest.cash / closes.max(), PRICE_DIGITS), 2)

    def whole(table: pd.DataFrame, name: str, decimals: np.ndarray) -> list[int]:
        return numbers.add(table[name].to_numpy() * 10.0 ** decimals[table["column"].to_numpy()])

    def places(table: pd.DataFrame) -> dict[str, list[int]]:
        counts = np.bincount(table["column"], minlength=len(found.tickers))
        return {"ends": numbers.add(counts.cumsum()), "row": numbers.add(table["row"])}

    accounts = [
        places(fills)
        | {
            "model": model,
            "equity": numbers.add(result.books[model].equity.loc[found.times[0] :], 2),
            "opening": numbers.add(found.opening[model] * 10.0**of_shares),
            "shares": whole(fills, "shares", of_shares),
            "position": whole(fills, "position", of_shares),
            "price": whole(fills, "price", of_prices),
            "reason": numbers.add(pd.Index(REASONS).get_indexer(fills["reason"])),
        }
        for model, fills in found.fills.items()
    ]
    return {
        "times": numbers.add_times(along(found.times)),
        "since": result.prices.stamp(found.times[0])
        if len(found.times) < len(result.backtest.index)
        else None,
        "stride": found.stride,
        "tickers": [figures.shortened(ticker, 32) for ticker in found.tickers],
        "priceDecimals": numbers.add(of_prices),
        "shareDecimals": numbers.add(of_shares),
        "closes": places(found.closes) | {"close": whole(found.closes, "close", of_prices)},
        "reasons": [
            (figures.reason(word), word not in ("target", "limit", "resumed")) for word in REASONS
        ],
        "accounts": accounts,
    }
