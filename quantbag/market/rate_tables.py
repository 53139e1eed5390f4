"""Reading exchange rates and rates of interest, and finding the one known at each close."""

import os
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market.instruments import as_currency, rate_pair
from quantbag.market.options import ReadOptions
from quantbag.market.point_in_time.series import read_panel
from quantbag.market.prices import Prices
from quantbag.market.tabular.formats import bare_name, table_files
from quantbag.storage import user_path
from quantbag.timing import Floats

Pair = tuple[str, str]
"""The currency that is priced, and the one that it is priced in."""
Quotes: TypeAlias = pd.Series | float
"""Rates by time, or one that never changes."""
LARGEST_STEP = 5
"""An exchange rate that moves by more than this factor from one row to the next is a fault."""
_DEAR = {"USD", "EUR", "GBP"}
_CHEAP = {
    "JPY", "KRW", "INR", "IDR", "CNY", "CNH", "HKD", "TWD", "THB", "PHP", "VND",
    "SEK", "NOK", "DKK", "CZK", "HUF", "CLP",
    "MXN", "ZAR", "BRL", "RUB", "PLN", "ILS", "MYR", "SAR", "AED", "COP",
}  # fmt: skip
"""Since currencies began to float, a unit of these has been worth less than one of ``_DEAR``."""
_LOW_RATES = {"USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "SEK", "DKK"}
"""These have paid between -1.5% and 10% a year since 1995."""


def read_fx(source: Any) -> dict[Pair, Quotes]:
    """Read exchange rates by pair, from tables, files named as pairs, a folder or a mapping."""
    rates = {}
    for name, quotes in _by_name(source, "fx", rate_pair).items():
        pair = rate_pair(name)
        if pair is None:
            raise DataError(
                f"fx has {name!r}, which is not a currency pair. Name each column as one, such as "
                "EURUSD for dollars a euro, or so name a file that has one column of rates."
            )
        _check_exchange_rates(name, quotes)
        _check_direction(name, pair, quotes)
        rates[pair] = quotes
    return rates


def read_interest(source: Any) -> dict[str, Quotes]:
    """Read yearly rates of interest by currency, in the forms that ``read_fx`` takes."""
    rates = {}
    for name, quotes in _by_name(source, "interest_rates", lambda name: len(name) == 3).items():
        largest = float(np.max(np.abs(quotes)))
        is_impossible = not largest < 0.5
        if isinstance(quotes, pd.Series) and name.upper() in _LOW_RATES:
            recent = quotes[quotes.index.year >= 1995]
            is_impossible |= not recent.between(-0.015, 0.1).all()
        if is_impossible:
            raise DataError(
                f"interest_rates reaches {largest:g} for {name}, which would be {largest:.0%} a "
                "year. Write 0.04 for 4%."
            )
        try:
            rates[as_currency(name)] = quotes
        except ValueError as error:
            raise DataError(f"interest_rates: {error}.") from None
    return rates


def known_at(quotes: Quotes, index: pd.DatetimeIndex) -> Floats:
    """Return the newest rate at each bar's close; NaN before the first.

    A daily bar takes the last rate of its own date. An intraday bar sees a daily rate only from the
    next day on.
    """
    if not isinstance(quotes, pd.Series):
        return np.full(len(index), quotes)
    rows = _newest_rows(quotes.index, index)
    return np.where(rows >= 0, quotes.to_numpy()[rows], np.nan)


def first_stale(quotes: Quotes, index: pd.DatetimeIndex) -> pd.Timestamp | None:
    """Return the first of these bars at which the newest rate is too old to use, if any."""
    if not isinstance(quotes, pd.Series):
        return None
    stamps = quotes.index.tz_localize(None)
    rows = _newest_rows(quotes.index, index)
    age = index.tz_localize(None) - stamps[rows]
    spacing = (stamps[1:] - stamps[:-1]).median() if len(stamps) > 1 else pd.Timedelta(0)
    # A hole may be a long holiday, but rates that have ended will not come back.
    too_old = (age > timing.WRITE_OFF) | (
        (age > timing.LONGEST_HOLIDAY) & (rows == len(stamps) - 1)
    )
    is_stale = (rows >= 0) & too_old & (age > 2 * spacing)
    return index[is_stale][0] if is_stale.any() else None


def _newest_rows(stamps: pd.DatetimeIndex, index: pd.DatetimeIndex) -> np.ndarray:
    if not timing.is_intraday(index):
        stamps = stamps.tz_localize(None).normalize()
    elif not timing.is_intraday(stamps):
        stamps = stamps.tz_localize(None) + pd.Timedelta(days=1)
        index = index.tz_localize(None)
    elif (stamps.tz is None) != (index.tz is None):
        raise DataError(
            f"The time zone of the rates is {stamps.tz}, and that of the prices {index.tz}. Give "
            "both a zone, or neither."
        )
    return np.asarray(stamps.as_unit("us").searchsorted(index.as_unit("us"), side="right") - 1)


def _by_name(source: Any, setting: str, is_name: Callable[[str], object]) -> dict[str, Quotes]:
    """Gather named series. ``is_name`` tells whether a file is named after its one series."""
    if isinstance(source, Prices):
        return {name: column.dropna() for name, column in source.quoted_close.items()}
    if isinstance(source, Mapping):
        return {str(name): _one_series(str(name), value, setting) for name, value in source.items()}
    if isinstance(source, list | tuple):
        tables = [_by_name(item, setting, is_name) for item in source]
        return {name: quotes for table in tables for name, quotes in table.items()}
    if isinstance(source, pd.Series) and all(is_name(str(label)) for label in source.index[:9]):
        return _by_name(source.to_dict(), setting, is_name)
    if isinstance(source, str | os.PathLike):
        path = user_path(source)
        if path.is_dir():
            files = [file for file in table_files(path, "*") if is_name(bare_name(file))]
            return _by_name(files, setting, is_name)
        columns = _columns(path)
        if is_name(bare_name(path)) and not all(map(is_name, columns)) and len(columns) == 1:
            return {bare_name(path): next(iter(columns.values()))}
        return columns
    return _columns(source)


def _one_series(name: str, source: Any, setting: str) -> Quotes:
    if isinstance(source, Real):
        return float(source)
    columns = _columns(source)
    if len(columns) != 1:
        raise DataError(f"{setting} has {len(columns)} columns for {name}. Give one.")
    return next(iter(columns.values()))


def _columns(source: pd.DataFrame | pd.Series | Path) -> dict[str, Quotes]:
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "rate")
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        source = source.rename_axis("time")
    panel = read_panel(source, "close", ReadOptions(), {})
    return {str(name): column.dropna() for name, column in panel.items() if column.notna().any()}


def _check_exchange_rates(name: str, quotes: Quotes) -> None:
    values = np.atleast_1d(np.asarray(quotes, float))
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(np.log(values), prepend=np.log(values[:1])))
    wrong = np.flatnonzero(~(steps < np.log(LARGEST_STEP)))
    if len(wrong):
        row = wrong[0]
        when = f" on {quotes.index[row].date()}" if isinstance(quotes, pd.Series) else ""
        after = f", after {values[row - 1]:g}" if row else ""
        raise DataError(
            f"fx has {values[row]:g} for {name}{when}{after}, which cannot be its rate. Correct "
            "the cell, or leave it empty."
        )


def _check_direction(name: str, pair: Pair, quotes: Quotes) -> None:
    """Refuse a rate that is plainly upside down, as 150 is for JPYUSD."""
    priced, unit = pair
    usual = float(np.median(quotes))
    is_too_high = priced in _CHEAP and unit in _DEAR and usual > 1
    is_too_low = priced in _DEAR and unit in _CHEAP and usual < 1
    if is_too_high or is_too_low:
        raise DataError(
            f"fx has about {usual:.4g} for {name}, which would be the price of one {priced} in "
            f"{unit}. If it is that of one {unit} in {priced}, name it {unit}{priced}."
        )
