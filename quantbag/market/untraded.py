"""Series that a study loads and does not trade, such as its benchmark.

They are no columns of the prices that a user's function is handed, so they take no place in its
ranks and add no dates to its calendar. The function asks for one by name.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.market.columns import own_copy
from quantbag.market.prices import Prices


def with_untraded_apart(loaded: Prices, traded: Collection[str]) -> Prices:
    """Keep the ``traded`` tickers as columns, in the order loaded, and set the others aside."""
    is_traded = loaded.close.columns.isin(traded)
    if is_traded.all() and loaded.close.notna().to_numpy().any(axis=1).all():
        return loaded
    prices = loaded.select(loaded.close.columns[is_traded])
    if is_traded.all():
        return prices
    # They keep every loaded date, so that running a row late never turns on their own next bar.
    others = loaded.without_hindsight().map(lambda frame: frame.loc[:, ~is_traded])
    return replace(prices, untraded=others)


def with_untraded_changed(prices: Prices, change: Callable[[Prices], Prices]) -> Prices:
    """Apply ``change`` to the untraded series, if there are any."""
    if prices.untraded is None:
        return prices
    return replace(prices, untraded=change(prices.untraded))


def with_untraded_cut(prices: Prices) -> Prices:
    """Give the untraded series frames of their own, which end where the traded bars do."""

    def cut(frame: pd.DataFrame) -> pd.DataFrame:
        return own_copy(frame.loc[: prices.index[-1]])

    return with_untraded_changed(prices, lambda others: others.map(cut))


def as_seen_by(prices: Prices, together: timing.Bools, hidden: timing.Bools) -> Prices:
    """Return what one of ``closing_groups`` knows: all that closes later runs a row late."""
    seen = prices.map(partial(timing.delayed, unseen=hidden))
    others = prices.untraded
    if others is None or prices.intraday:
        return seen
    names = [prices.tickers[together.argmax()], *others.tickers]
    hours = np.array([prices.listing(name).closes_utc for name in names], dtype=float)
    later = next(later for group, later in timing.closing_groups(hours) if group[0])
    return replace(seen, untraded=others.map(partial(timing.delayed, unseen=later[1:])))


def untraded_among(prices: Prices, names: Collection[object]) -> str | None:
    """Return the first untraded ticker that is one of ``names``."""
    others = prices.untraded.tickers if prices.untraded is not None else []
    return next((ticker for ticker in others if ticker in names), None)
