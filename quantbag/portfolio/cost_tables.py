"""A cost in basis points as a user gives it: one number, a figure by ticker, a time x ticker frame,
or a file.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market import Prices, ReadOptions
from quantbag.market.point_in_time.series import panel_of
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import as_in_prices
from quantbag.portfolio.frames import as_times
from quantbag.portfolio.ledger.layout import Charge
from quantbag.settings import beside_study, unknown

DEFAULT = "DEFAULT"
"""The name of the figure for tickers that a table leaves out."""


@dataclass(frozen=True, eq=False)
class CostTable:
    """Basis points by ticker, or by time and ticker.

    A dated figure holds from its own bar until the next one.
    """

    source: dict[str, float] | pd.DataFrame | Path
    strict: bool = True
    """A name that is no ticker, beside a ticker that has no figure, is taken for a misspelling."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CostTable) or type(self.source) is not type(other.source):
            return False
        return (
            self.source.equals(other.source)
            if isinstance(self.source, pd.DataFrame)
            else self.source == other.source
        )

    def __hash__(self) -> int:
        return hash(type(self.source))

    def described(self) -> dict[str, float] | str:
        """As a study file would have it, or as near as text comes."""
        if isinstance(self.source, pd.DataFrame):
            return f"a table of {len(self.source):,} times x {self.source.shape[1]:,} tickers"
        return self.source if isinstance(self.source, dict) else str(self.source)

    def on(self, prices: Prices, name: str) -> Charge:
        """The basis points for each ticker and bar; NaN where there is no figure."""
        given = self.source
        if isinstance(given, Path):
            try:
                given = _read(given, name, tuple(prices.tickers), given.stat().st_mtime_ns)
            except OSError as error:
                raise DataError(
                    f"Cannot read {name} from {given}: {error.strerror}. Check the path."
                ) from None
        if isinstance(given, dict):
            table = pd.DataFrame([given])
            column = np.zeros(len(prices), np.int64)
        elif (given.index.tz is None) != (prices.index.tz is None):
            raise DataError(
                f"The time zone of {name} is {given.index.tz}, and that of the prices "
                f"{prices.index.tz}."
            )
        else:
            table = given.reset_index(drop=True).reindex(range(-1, len(given))).ffill()
            column = (
                given.index.as_unit("ns")
                .searchsorted(prices.index.as_unit("ns"), side="right")
                .astype(np.int64)
            )
        tickers = prices.close.columns
        table.columns = as_in_prices(table.columns, list(dict.fromkeys([*tickers, DEFAULT])))
        if table.columns.has_duplicates:
            raise DataError(
                f"{table.columns[table.columns.duplicated()][0]} stands twice in {name}. Keep one."
            )
        values = table.reindex(columns=tickers).to_numpy().T
        if DEFAULT in table:
            return Charge(np.where(np.isnan(values), table[DEFAULT].to_numpy(), values), column)
        strangers = table.columns.difference(tickers)
        left_out = tickers.difference(table.columns)
        if self.strict and len(strangers) and len(left_out):
            raise DataError(
                f"{name} has no figure for {left_out[0]}, and an "
                f"{unknown('ticker', strangers[0], left_out[:20])} Or add a figure named default, "
                "for the tickers that it leaves out."
            )
        return Charge(values, column)


def as_cost(given: Any) -> float | CostTable:
    """Check a setting. A validator raises ``ValueError``."""
    if isinstance(given, CostTable):
        return given
    if isinstance(given, os.PathLike) or (
        isinstance(given, str) and Path(given).suffix[1:2].isalpha()
    ):
        return CostTable(beside_study(given).absolute())
    if isinstance(given, pd.Series):
        given = (
            given.to_frame(DEFAULT)
            if isinstance(given.index, pd.DatetimeIndex)
            else given.dropna().to_dict()
        )
    if isinstance(given, Mapping):
        return CostTable(
            {str(ticker).strip(): _figure(bps, f" for {ticker}") for ticker, bps in given.items()}
        )
    if not isinstance(given, pd.DataFrame):
        return _figure(given)
    if given.empty:
        raise ValueError("the table is empty. Give at least one time and one ticker.")
    table = (
        given.astype(float)
        .set_axis(as_times(given.index, "table of costs"))
        .rename(columns=str)
        .sort_index()
    )
    for row, column in np.argwhere(((table < 0) | (table == np.inf)).to_numpy())[:1]:
        _figure(table.iat[row, column], f" for {table.columns[column]} on {table.index[row]}")
    return CostTable(table)


def _figure(given: Any, place: str = "") -> float:
    try:
        bps = float(given)
    except (TypeError, ValueError, OverflowError):
        bps = np.nan
    if isinstance(given, bool) or not 0 <= bps < np.inf:
        raise ValueError(
            f"{given!r}{place} is not a cost. Give basis points from 0 up, such as 5: one number, "
            "a table or a file."
        )
    return bps


@lru_cache(maxsize=8)
def _read(
    path: Path, name: str, tickers: tuple[str, ...], changed_at: int
) -> dict[str, float] | pd.DataFrame:
    """Read a file of tickers and their figures, or one by time and ticker, wide or long."""
    sheet = Sheet.of(path, ReadOptions(), name, expect=(name, "bps"))
    is_dated = sheet.time_column() is not None
    given = panel_of(sheet, name, tickers) if is_dated else _by_ticker(sheet, name, tickers)
    try:
        checked = as_cost(given)
    except ValueError as error:
        raise DataError(f"{path}: {error}") from None
    assert isinstance(checked, CostTable)
    return checked.source


def _by_ticker(sheet: Sheet, name: str, tickers: tuple[str, ...]) -> pd.Series:
    """Read the column headed ``name`` or bps, or else the only column of numbers."""
    ticker = sheet.ticker_column([*tickers, DEFAULT])
    others = [column for column in sheet.names if column != ticker and sheet.sample(column)]
    numeric = [column for column in others if not sheet.is_text(column)] or others
    figures = sheet.named(name, "bps")
    if figures is None and len(numeric) == 1:
        figures = numeric[0]
    if ticker is None or figures is None:
        raise DataError(
            f"{sheet.place} has the columns {', '.join(sheet.names.values())}. It needs one "
            f"headed ticker and one headed {name}, or a column of dates."
        )
    if any("%" in str(cell) for cell in sheet.sample(figures)):
        raise DataError(f"{sheet.place} has figures in percent. Give basis points: 5 for 0.05%.")
    bps = pd.Series(sheet.numbers(figures, finite=True).to_numpy(), sheet.texts(ticker)).dropna()
    if bps.index.has_duplicates:
        twice = bps.index[bps.index.duplicated()][0]
        raise DataError(f"{twice} stands twice in {sheet.place}. Keep one row.")
    return bps
