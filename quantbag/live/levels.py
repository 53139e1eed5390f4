"""What the next orders must honour: exit levels, limit prices and the cap on volume, in quoted
prices and shares.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio import Book, valuation

PRICES = ["entry_price", "stop", "take_profit", "limit"]
LEVELS = ["exit", *PRICES, "stop_distance", "profit_distance", "bars_left", "most_shares"]


def with_levels(signals: pd.DataFrame, books: Mapping[str, Book], prices: Prices) -> pd.DataFrame:
    """``signals`` with the columns ``LEVELS``, and with a weight of 0 where an exit overrules the
    published one.
    """
    to_quoted = valuation.last_values(valuation.to_quoted(prices))
    tables = {}
    for model, book in books.items():
        standing = book.standing
        stopped = (standing["weight"] == 0) & (book.weights.ffill().iloc[-1].abs() > 0)
        entering = (standing["weight"].abs() > 0) & ~(standing["weight"] * standing["shares"] > 0)
        tables[model] = standing.assign(
            **standing[PRICES].mul(to_quoted, axis=0),
            **standing[["stop_distance", "profit_distance"]].where(entering, axis=0),
            most_shares=np.floor(standing["most_shares"] / to_quoted),
            exit=standing["exit"].mask(stopped & (standing["exit"] == ""), "stay_flat"),
            flat=stopped | ((standing["exit"] != "") & ~entering),
        )
    table = signals.join(pd.concat(tables)[[*LEVELS, "flat"]], on=["model", "ticker"])
    return table.assign(weight=table["weight"].mask(table["flat"], 0.0)).drop(columns="flat")
