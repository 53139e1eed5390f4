"""Reading a formula's values as its author meant them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.market.columns import own_copy
from quantbag.market.own_function import called
from quantbag.settings import short_name
from quantbag.timing import Bools, Floats

PROBES = ((0.02, 0.02), (-0.02, 0.02), (0.0, 0.1), (0.0, 0.1), (0.0, 0.1))
"""The drift and the volatility a bar of the made-up markets that a warm-up is measured in."""
LARGEST_LOG_MOVE = 50.0
MOST = 0.9
"""A pattern of values is the formula's habit if this share of its rows have it."""
ROUNDING = 0.021
"""Weights typed to two places, such as three of 0.33, sum to within this of 1."""


def warm_up(function: Callable[..., Any], prices: Prices, values: Floats) -> int:
    """Count the first rows on which a formula gives 0 only because its windows are not yet full.

    ``close > close.rolling(200).mean()`` is false on its first 199 rows whatever prices do, and may
    then be false by choice. To tell the two apart, the formula is handed a boom, a crash and wild
    markets in place of the rows before its first position. Its warm-up ends on the first row on
    which it takes a position in any of them.
    """
    first_position = _first_position(values)
    if np.isnan(values[:first_position]).all():
        return 0
    earliest = first_position
    head = prices.without_hindsight().head(first_position + 1)
    for seed, (drift, volatility) in enumerate(PROBES):
        steps = np.random.default_rng(seed).normal(drift, volatility, head.close.shape)
        scale = np.exp(np.clip(steps.cumsum(axis=0), -LARGEST_LOG_MOVE, LARGEST_LOG_MOVE))
        fields = ("open", "high", "low", "close", "quoted_close", "volume")
        scaled: dict[str, Any] = {name: getattr(head, name) * scale for name in fields}
        # A formula may fail on so few bars, or on such prices. That market then tells nothing.
        with suppress(StudyError):
            probe = replace(head.map(own_copy), **scaled)
            for frame in called("formula", function, short_name(function), probe).values():
                earliest = min(earliest, _first_position(frame.to_numpy()))
    return earliest if earliest < len(values) else 0


def _first_position(values: Floats) -> int:
    """The first row with a value other than 0 and NaN; the number of rows if there is none."""
    has_position = (np.abs(values) > 0).any(axis=1)
    return int(has_position.argmax()) if has_position.any() else len(values)


def on_own_bars(values: Floats, has_bar: Bools) -> Floats:
    """Move each value that is dated on a ticker's holiday to its next bar, unless that has one."""
    table = pd.DataFrame(values)
    n_values = table.notna().cumsum()
    n_by_last_bar = n_values.where(has_bar).ffill().shift().fillna(0)
    return np.asarray(table.ffill().where((n_values > n_by_last_bar) & has_bar))


def flat_until_told(values: Floats, may_hold: Bools) -> Floats:
    """Put 0 on each ticker's first cell in ``may_hold`` that comes before any value of its own.

    NaN means hold, and what is held at first is nothing. So a ticker has its share of the account
    from the formula's first row, and the first to get a signal does not take it all.
    """
    has_value = ~np.isnan(values) & may_hold
    has_begun = np.logical_or.accumulate(has_value.any(axis=1))
    is_live = may_hold & has_begun[:, None]
    is_first = is_live & (is_live.cumsum(axis=0) == 1)
    return np.where(is_first & ~has_value, 0.0, values)


def look_like_weights(values: Floats) -> bool:
    """Whether a formula's values are plainly shares of the account, not positions from -1 to 1.

    They are if their rows have the size of one account, and either sum to 1 or are made of
    fractions that only a whole book explains.
    """
    held = pd.DataFrame(values).ffill().dropna(how="all").fillna(0.0).to_numpy()
    books = held[held.any(axis=1)]
    if values.shape[1] < 2 or not len(books):
        return False
    sizes = np.abs(books)
    gross = sizes.sum(axis=1)

    def mostly(flags: Bools) -> bool:
        return bool(flags.mean() >= MOST)

    if not mostly(gross <= 2 + ROUNDING):
        return False
    fully_invested = mostly(np.abs(gross - 1) <= ROUNDING)
    if np.isin(sizes, (0, 1)).all():
        # One ticker at a time is a rotation if it goes on, and rare events if it does not.
        return fully_invested and len(books) >= len(held) / 2
    steady_gross = mostly(np.abs(gross / np.median(gross) - 1) <= ROUNDING)
    slots = np.unique(sizes[sizes > 0].round(9))
    equal_slots = len(slots) <= 2 and slots.max() <= 0.5
    fits_one_account = books.min() >= 0 and 0.5 <= gross.max() <= 1 + ROUNDING
    return fully_invested or steady_gross or equal_slots or bool(fits_one_account)
