"""Dated numbers that need no rule for when they were known: forecasts, factor returns and costs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.values import FRENCH_CODES
from quantbag.market.options import ReadOptions
from quantbag.market.point_in_time.folders import read_sheet
from quantbag.market.point_in_time.table import EVERY_COLUMN, Table
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import NO_MATCH, match_tickers


def read_series(
    source: Any, *, percent: bool | None = None, read: Mapping[str, Any] | ReadOptions | None = None
) -> pd.DataFrame:
    """Read returns by date, oldest first, as fractions, from a file, a frame or a ``Table``.

    Kenneth French's files are read as they come. With ``percent`` unset, the numbers are taken as
    percent if any is below -1, which no return written as a fraction is. A ``Table``'s ``known_at``
    and ``lag`` play no part.
    """
    table = source if isinstance(source, Table) else Table(source, lag=0, read=read or {})
    sheet = read_sheet(table.replace(layout="shared"), [], "The series")
    known_at = None if table.known_at is None else sheet.find(table.known_at, "known_at")
    date = sheet.time_column(table.time, besides=[known_at])
    if date is None:
        raise _no_dates(sheet, "date, then a name for each series")
    columns = [sheet.find(name, "columns") for name in table.columns] or _value_columns(sheet, date)
    in_percent = columns
    if not percent and EVERY_COLUMN not in table.percent:
        in_percent = [sheet.find(name, "percent") for name in table.percent]
    returns = _by_key(sheet, date, None, columns, in_percent)

    missing_codes = list(FRENCH_CODES)
    if in_percent:
        missing_codes += [code / 100 for code in FRENCH_CODES]
    returns = returns.mask(returns.isin(missing_codes))
    if percent is None and not in_percent and (returns < -1).any(axis=None):
        return returns / 100
    return returns


def read_panel(
    source: Any,
    value: str,
    options: ReadOptions,
    only: Mapping[str, str],
    tickers: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a file or a frame as ``panel_of`` does.

    ``only`` keeps the rows with these words under these headers.
    """
    if isinstance(source, pd.Series) and source.name is None:
        source = source.rename(value)
    sheet = Sheet.of(source, options, f"The {value}s")
    for header, word in only.items():
        column = sheet.named(header)
        kept = np.zeros(0, bool) if column is None else (sheet.texts(column) == word).to_numpy(bool)
        if not kept.any():
            raise DataError(
                f"{sheet.place} has no row with {word!r} under {header!r}. Check the spelling."
            )
        sheet = sheet[kept]
    return panel_of(sheet, value, tickers)


def panel_of(sheet: Sheet, value: str, tickers: Sequence[str]) -> pd.DataFrame:
    """Lay out a long or wide sheet as time x ticker, oldest first.

    A long table has its numbers under the header ``value``, or in its only other column. Times with
    a zone come in UTC; others have none.
    """
    date = sheet.time_column()
    if date is None:
        raise _no_dates(sheet, f"time, ticker, {value}")
    ticker = sheet.ticker_column(tickers)
    named = sheet.named(value)
    others = _value_columns(sheet, date)
    is_ticker = match_tickers([sheet.names[n] for n in others], tickers) != NO_MATCH
    headed_by_tickers = {n for n, matches in zip(others, is_ticker, strict=True) if matches}
    if named is None and ticker is not None and headed_by_tickers:
        holds_tickers = (match_tickers(sheet.words(ticker)[1], tickers) != NO_MATCH).any()
        ticker = ticker if holds_tickers else None  # A column of names may be beside a wide table.

    # A column of remarks is passed over. Words under a ticker are a fault, which reading will name.
    others = [n for n in others if n != ticker]
    numeric = [n for n in others if n in headed_by_tickers or not sheet.is_text(n)]
    columns = (numeric or others) if named is None else [named]
    if not columns or (ticker is not None and len(columns) > 1):
        raise DataError(
            f"{sheet.place} has the columns {', '.join(sheet.table.header)}. Name one of them "
            f"{value!r}."
        )
    numbers = _by_key(sheet, date, ticker, columns)
    return numbers if ticker is None else numbers.iloc[:, 0].unstack()


def _no_dates(sheet: Sheet, header: str) -> DataError:
    return DataError(f"{sheet.place} needs a header and a column of dates: {header}.")


def _value_columns(sheet: Sheet, date: int) -> list[int]:
    keys = {date, *sheet.date_columns, *sheet.parts_of_time(date)}
    return [n for n, name in sheet.names.items() if name and n not in keys]


def _by_key(
    sheet: Sheet, date: int, ticker: int | None, columns: list[int], percent: Collection[int] = ()
) -> pd.DataFrame:
    """Return the numbers of ``columns``, indexed by time, or by time and ticker."""
    sheet = sheet.without_totals(date)
    numbers = pd.DataFrame(
        {n: sheet.numbers(n, percent=n in percent, finite=True).to_numpy(float) for n in columns}
    )
    filled = numbers.notna().any(axis=1).to_numpy()
    if not filled.any():
        raise DataError(f"{sheet.place} has no numbers beside its dates. Export it again.")
    sheet = sheet[filled]

    times = sheet.times(date)
    keys = times.wall
    if times.utc is not None and not times.wall.is_normalized:
        keys = times.utc.tz_localize("UTC")
    if ticker is not None:
        codes, names = sheet.words(ticker)
        keys = pd.MultiIndex.from_arrays([keys, np.array([*names, ""], dtype=object)[codes]])
    if keys.has_duplicates:
        key = "time" if ticker is None else "time and ticker"
        hint = "" if sheet.named("model") is None else ', as with model="NAME"'
        row = int(keys.duplicated().argmax())
        raise DataError(f"{sheet.at(row)} repeats the {key} of an earlier row. Keep one{hint}.")
    names = [sheet.names[n] for n in columns]
    return numbers[filled].set_axis(keys).set_axis(names, axis=1).sort_index()
