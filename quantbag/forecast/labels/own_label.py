"""Calling a user's function that may read ahead, as a label or a weight does, but no further than
its horizon.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import LookAheadError, StudyError
from quantbag.market import Prices
from quantbag.market.lookahead import Frames, computed_from_the_past
from quantbag.market.own_function import called
from quantbag.market.untraded import with_untraded_apart, with_untraded_changed, with_untraded_cut
from quantbag.settings import short_name
from quantbag.timing import Floats, Ints


def checked_values(
    role: str,
    function: Callable[..., Any],
    loaded: Prices,
    traded: Prices,
    horizon: int,
    fill: timing.Fill,
) -> Floats:
    """Time x traded ticker, by the row of the decision; NaN where the exit fill has not come.

    Moved to the bar of its exit fill, such a value is an ordinary function of the past, and is
    checked as one.
    """
    name = short_name(function)

    def by_exit(prices: Prices) -> Frames:
        row, column, end = _ends(
            prices.close[traded.tickers], horizon, fill
        )  # before the function can edit them
        if fill == "next_open":
            prices = _unsure_after_last_open(with_untraded_cut(prices))
            prices = with_untraded_changed(prices, _unsure_after_last_open)
        frames = called(role, function, name, prices)
        if len(frames) != 1:
            raise StudyError(
                f"A {role} is one frame, and {name!r} gave {list(frames)}. Return one of them."
            )
        values = next(iter(frames.values())).reindex(columns=traded.tickers)
        moved = np.full(values.shape, np.nan)
        moved[end, column] = values.to_numpy()[row, column]
        return {
            name: pd.DataFrame(
                np.where(np.isfinite(moved), moved, np.nan), values.index, values.columns
            )
        }

    handed = with_untraded_apart(loaded, traded.tickers)
    try:
        moved = (
            computed_from_the_past(f"The {role} {name!r}", by_exit, handed)[name]
            .reindex(traded.index)
            .to_numpy()
        )
    except LookAheadError as error:
        last = (
            f"the {'open' if fill == 'next_open' else 'close'} of bar t + "
            f"{horizon + timing.fill_lag(fill)}"
        )
        raise LookAheadError(
            f"The {role} {name!r} reads past its horizon of {horizon}: its value for a bar t "
            f"changes with prices that come after {last}, the exit fill. Raise horizon, or use no "
            "later bar, statistic of the whole sample, data but its argument, or unseeded "
            "randomness."
        ) from error
    row, column, end = _ends(traded.close, horizon, fill)
    values = np.full(moved.shape, np.nan)
    values[row, column] = moved[end, column]
    if np.isnan(values).all():
        raise StudyError(
            f"The {role} {name!r} has no value on any bar of {traded!r}. Check its windows and "
            "columns."
        )
    return values


def _ends(close: pd.DataFrame, horizon: int, fill: timing.Fill) -> tuple[Ints, Ints, Ints]:
    """The row and column of each decision whose exit fill has come, and that fill's row."""
    end = timing.label_returns(close.to_numpy(), fill, horizon)[1]
    row, column = np.nonzero(end < timing.NEVER)
    return row, column, end[row, column]


def _unsure_after_last_open(prices: Prices) -> Prices:
    """An exit at the last bar's open has not seen the rest of that bar, so a label must survive a
    change to it.

    Where that open is absent or copied, the exit is at the close.
    """
    scale = np.ones(prices.close.shape)
    scale[-1] = np.where(prices.unusable_opens()[-1], 1, 3.0 if len(prices) % 2 else 1 / 3)
    later: dict[str, Any] = {
        name: getattr(prices, name) * scale
        for name in ("high", "low", "close", "quoted_close", "volume")
    }
    return replace(prices, **later)
