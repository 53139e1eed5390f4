"""Positions that are judged together: the whole book, or each group."""

from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.settings import unknown

Scope = Literal["position", "group", "book"]


def basket_codes(prices: Prices, scope: Scope) -> tuple[NDArray[np.int32], list[str]]:
    """Time x ticker: the number of each ticker's basket. Also the baskets' names.

    A ticker with no group is a basket of its own.
    """
    if scope == "book":
        return np.zeros(prices.close.shape, np.int32), ["book"]
    if scope != "group":
        raise StudyError(unknown("scope", scope, get_args(Scope)))
    if prices.groups is None:
        raise StudyError(
            'scope = "group" needs each ticker\'s group. Give the study groups, such as '
            '{"KO": "drinks", "PEP": "drinks"}.'
        )
    alone = len(prices.group_names) + np.arange(len(prices.tickers))
    codes = np.where(prices.groups.isna(), alone, prices.groups)
    return codes.astype(np.int32), [*prices.group_names, *prices.tickers]


def joined_trips(
    trips: pd.DataFrame, sizes: np.ndarray, prices: Prices, scope: Scope, last_time: pd.Timestamp
) -> pd.DataFrame:
    """Join the round trips of a basket's tickers wherever they overlap in time.

    ``sizes`` are the trips' largest values, and ``last_time`` is the end of those still open.
    """
    codes, names = basket_codes(prices, scope)
    entry_row = prices.index.get_indexer(trips["entry_time"])
    exit_row = prices.index.get_indexer(trips["exit_time"].fillna(last_time))
    is_open = trips["exit_time"].isna().to_numpy()
    legs = trips.assign(
        basket=codes[entry_row, prices.close.columns.get_indexer(trips["ticker"])],
        entry_row=entry_row,
        exit_row=exit_row,
        end=exit_row + is_open,
        size=sizes,
    ).sort_values(["basket", "entry_row"], kind="stable")

    # A leg starts a trip if every earlier leg had left by its entry, and none came in with it.
    latest_end = legs.groupby("basket")["end"].cummax().groupby(legs["basket"]).shift(fill_value=-1)
    enters_later = legs["entry_row"] != legs.groupby("basket")["entry_row"].shift()
    legs["trip"] = ((legs["entry_row"] >= latest_end) & enters_later).cumsum()

    by_trip = legs.groupby("trip")
    first = legs.drop_duplicates("trip").set_index("trip")
    by_end = legs.sort_values(["trip", "end"], kind="stable")
    last = by_end.drop_duplicates("trip", keep="last").set_index("trip")
    pnl = by_trip["pnl"].sum()
    table = {
        "basket": pd.Series(np.array(names, object)[first["basket"]], first.index),
        "legs": by_trip.size(),
        "entry_time": first["entry_time"],
        "exit_time": last["exit_time"],
        "bars": last["exit_row"] - first["entry_row"],
        "cost": by_trip["cost"].sum(),
        "pnl": pnl,
        "return": pnl / _largest_value(legs),
        "exit_reason": last["exit_reason"],
    }
    return pd.DataFrame(table).sort_values("entry_time", kind="stable", ignore_index=True)


def _largest_value(legs: pd.DataFrame) -> pd.Series:
    """By trip, the largest sum of the sizes of legs that were open together."""
    opened = legs[["trip", "size"]].assign(row=legs["entry_row"])
    closed = legs[["trip"]].assign(
        size=-legs["size"], row=np.maximum(legs["end"], legs["entry_row"] + 1)
    )
    changes = pd.concat([opened, closed]).groupby(["trip", "row"])["size"].sum()
    return changes.groupby("trip").cumsum().groupby("trip").max()
