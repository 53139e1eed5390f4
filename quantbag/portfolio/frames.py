"""Input validation for a user's time x ticker tables."""

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market import Prices
from quantbag.market.columns import own_copy
from quantbag.market.derived import recall
from quantbag.market.tickers import as_in_prices
from quantbag.settings import unknown


def as_times(labels: pd.Index, what: str) -> pd.DatetimeIndex:
    """Times, dates or ISO text as an index in which each time stands once."""
    remedy = "Index by time, as pd.read_csv(path, index_col=0, parse_dates=True) does."
    if pd.api.types.is_numeric_dtype(labels) or isinstance(labels, pd.MultiIndex):
        raise DataError(f"The index of the {what} holds {labels[0]}, which is not a time. {remedy}")
    times = labels
    try:
        if not isinstance(labels, pd.DatetimeIndex):
            times = pd.to_datetime(labels, format="ISO8601")
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The index of the {what}, from {labels[0]!r}, is not all times. {remedy}"
        ) from error
    if times.hasnans:
        raise DataError(f"Row {times.isna().argmax() + 1} of the {what} has no time. Remove it.")
    if not times.is_unique:
        raise DataError(
            f"{times[times.duplicated()][0]} stands twice in the {what}. Keep one row for each "
            "time."
        )
    return times


def bar_rows(prices: Prices, labels: pd.Index, what: str) -> np.ndarray:
    """The row of the prices that each time names."""
    times = as_times(labels, what)
    if (times.tz is None) != (prices.index.tz is None):
        raise DataError(
            f"The time zone of the {what} is {times.tz}, and that of the prices {prices.index.tz}. "
            "Take the times from prices.index."
        )
    rows: np.ndarray = prices.index.get_indexer(times)
    if (rows < 0).any():
        raise DataError(
            f"{times[rows < 0][0]}, in the {what}, is not a bar of {prices!r} "
            f"({(rows < 0).sum():,} such in all). A decision is made at a bar's close: take the "
            "times from prices.index."
        )
    return rows


def bars_from(prices: Prices, first_row: int) -> pd.DatetimeIndex:
    """The times from a row on. Books that start together share them, and all that is known of
    them.
    """
    return recall(prices, ("bars_from", int(first_row)), (), lambda: prices.index[first_row:])


def _is_aligned(prices: Prices, table: pd.DataFrame) -> bool:
    """Whether a table is already floats, by the prices' own tickers and their last bars."""
    times = table.index
    tickers = prices.close.columns
    if not (times.dtype == prices.index.dtype and table.columns.equals(tickers)):
        return False
    values = table.to_numpy()
    on_last_bars = times is prices.index or np.array_equal(
        times.asi8, prices.index.asi8[-len(times) :]
    )
    return on_last_bars and values.dtype == np.float64 and not np.isinf(values).any()


def aligned(prices: Prices, table: pd.DataFrame | pd.Series, what: str) -> pd.DataFrame:
    """``table`` as floats, with every ticker of ``prices`` and every bar from its first row on.

    Cells that it does not give are NaN.
    """
    if not isinstance(prices, Prices):
        raise DataError(
            f"The prices are a {type(prices).__name__}. Pass them through quantbag.load_prices "
            "first."
        )
    if isinstance(table, pd.Series):
        (name,) = as_in_prices([table.name], prices.tickers)
        if len(prices.tickers) > 1 and name not in prices.tickers:
            raise DataError(
                f"A Series of {what} must be named after its ticker, one of {prices!r}: use "
                ".rename()."
            )
        table = table.to_frame(name if len(prices.tickers) > 1 else prices.tickers[0])
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"The {what} must be a DataFrame, time x ticker, not a {type(table).__name__}."
        )
    if table.empty:
        raise DataError(f"The table of {what} is empty. Give at least one time and one ticker.")
    if _is_aligned(prices, table):
        return own_copy(table)
    if not table.columns.equals(prices.close.columns):
        table = table.set_axis(as_in_prices(table.columns, prices.tickers), axis=1)
    strangers = table.columns.difference(prices.close.columns, sort=False)
    if len(strangers):
        raise DataError(f"In the {what}: {unknown('ticker', strangers[0], prices.tickers)}")
    if not table.columns.is_unique:
        raise DataError(
            f"{table.columns[table.columns.duplicated()][0]} has two columns in the {what}. Keep "
            "one."
        )
    rows = bar_rows(prices, table.index, what)
    if (table.dtypes != np.float64).any():
        try:
            table = pd.DataFrame(table.to_numpy(float, na_value=np.nan), columns=table.columns)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"The {what} must be numbers, such as 0.25 for 25%: {error}."
            ) from error
    values = table.to_numpy()
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise DataError(
            f"In the {what}, {table.columns[column]} is {values[row, column]} on "
            f"{prices.stamp(prices.index[rows[row]])}. Look for a division by zero."
        )
    bars = bars_from(prices, rows.min())
    table = table.set_axis(prices.index[rows])
    return table.reindex(index=bars, columns=prices.close.columns).set_axis(bars)


def on_all_bars(prices: Prices, table: pd.DataFrame | pd.Series, what: str) -> np.ndarray:
    """``aligned``, as an array with every bar of the prices."""
    is_ready = isinstance(table, pd.DataFrame) and len(table) and _is_aligned(prices, table)
    values = (table if is_ready else aligned(prices, table, what)).to_numpy()
    if len(values) == len(prices):
        return np.asarray(values)
    whole = np.full(prices.close.shape, np.nan, order="F")
    whole[-len(values) :] = values
    return whole
