"""Plain dated numbers that need no rule for when they were known: forecasts, factor returns and
rates.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.values import FRENCH_CODES
from quantbag.market.options import ReadOptions
from quantbag.market.point_in_time.rows import read_sheet
from quantbag.market.point_in_time.sheet import Sheet
from quantbag.market.point_in_time.table import EVERY_COLUMN, Table
from quantbag.market.tickers import match_tickers


def read_series(
    source: Any, *, percent: bool | None = None, read: Mapping[str, Any] | ReadOptions | None = None
) -> pd.DataFrame:
    """Returns by date, oldest first, as fractions: a column for each series of a file, a frame or a
    ``Table``.

    Kenneth French's files are read as they come. With ``percent`` unset, the numbers are taken as
    percent if any is below -1, which no return written as a fraction is. A ``Table``'s ``known_at``
    and ``lag`` play no part.
    """
    table = source if isinstance(source, Table) else Table(source, lag=0, read=read or {})
    sheet = read_sheet(table.replace(layout="shared"), [], "The series")
    known_at = None if table.known_at is None else sheet.find(table.known_at, "known_at")
    date = _date_column(
        sheet,
        sheet.time_column(table.time, besides=[known_at]),
        "date, then a name for each series",
    )
    columns = [sheet.find(name, "columns") for name in table.columns] or _other_columns(sheet, date)
    in_percent = (
        columns
        if percent or EVERY_COLUMN in table.percent
        else [sheet.find(n, "percent") for n in table.percent]
    )
    numbers = _by_key(sheet, date, None, columns, in_percent)
    numbers = numbers.mask(
        numbers.isin([*FRENCH_CODES, *(mark / 100 for mark in FRENCH_CODES if in_percent)])
    )
    return (
        numbers / 100
        if percent is None and not in_percent and (numbers < -1).any(axis=None)
        else numbers
    )


def read_panel(
    source: Any,
    value: str,
    options: ReadOptions,
    only: Mapping[str, str],
    tickers: Sequence[str] = (),
) -> pd.DataFrame:
    """Time x ticker, oldest first. Times with a zone come in UTC; others have none.

    A long table has its numbers under the header ``value``, or in its only other column. ``only``
    keeps the rows with these words under these headers. Without a ticker column, each other header
    is a ticker.
    """
    if isinstance(source, pd.Series) and source.name is None:
        source = source.rename(value)
    sheet = Sheet.of(source, options, f"The {value}s")
    for header, word in only.items():
        column = sheet.named(header)
        if column is None or word not in (words := sheet.words(column))[1]:
            raise DataError(
                f"{sheet.place} has no row with {word!r} under {header!r}. Check the spelling."
            )
        sheet = sheet[words[0] == words[1].index(word)]
    date = _date_column(sheet, sheet.time_column(), f"time, ticker, {value}")
    ticker = sheet.ticker_column(tickers)
    named = sheet.named(value)
    others = _other_columns(sheet, date)
    of_tickers = [
        n
        for n, place in zip(
            others, match_tickers([sheet.names[n] for n in others], tickers), strict=True
        )
        if place >= 0
    ]
    if (
        named is None
        and ticker is not None
        and of_tickers
        and (match_tickers(sheet.words(ticker)[1], tickers) < 0).all()
    ):
        ticker = None  # a column of names beside a wide table
    # A column of remarks is passed over. Words under a ticker are a fault, which reading them will
    # name.
    numeric = [n for n in others if n != ticker and (n in of_tickers or not sheet.is_text(n))]
    columns = numeric or [n for n in others if n != ticker] if named is None else [named]
    if not columns or (ticker is not None and len(columns) > 1):
        raise DataError(
            f"{sheet.place} has the columns {', '.join(sheet.table.header)}. Name one of them "
            f"{value!r}."
        )
    numbers = _by_key(sheet, date, ticker, columns)
    return numbers if ticker is None else numbers.iloc[:, 0].unstack()


def _date_column(sheet: Sheet, found: int | None, header: str) -> int:
    if found is None:
        raise DataError(f"{sheet.place} needs a header and a column of dates: {header}.")
    return found


def _other_columns(sheet: Sheet, date: int) -> list[int]:
    keys = {date, *sheet.date_columns, *sheet.parts_of_time(date)}
    return [n for n, name in sheet.names.items() if name and n not in keys]


def _by_key(
    sheet: Sheet, date: int, ticker: int | None, columns: list[int], percent: Sequence[int] = ()
) -> pd.DataFrame:
    sheet = sheet.without_totals(date)
    numbers = pd.DataFrame(
        {n: sheet.numbers(n, percent=n in percent, finite=True).to_numpy(float) for n in columns}
    )
    filled = numbers.notna().any(axis=1).to_numpy()
    if not filled.any():
        raise DataError(f"{sheet.place} has no numbers beside its dates. Export it again.")
    sheet = sheet[filled]
    numbers = numbers[filled]
    stamps = sheet.times(date)
    keys = (
        stamps.wall
        if stamps.utc is None or stamps.wall.is_normalized
        else stamps.utc.tz_localize("UTC")
    )
    if ticker is not None:
        codes, names = sheet.words(ticker)
        keys = pd.MultiIndex.from_arrays([keys, np.array([*names, ""], dtype=object)[codes]])
    if keys.has_duplicates:
        raise DataError(
            (
                f"{sheet.at(int(keys.duplicated().argmax()))} repeats the "
                f"time{' and ticker' * (ticker is not None)} of an earlier row. Keep one"
            )
            + (', as with model="NAME".' if sheet.named("model") is not None else ".")
        )
    return numbers.set_axis(keys).set_axis([sheet.names[n] for n in columns], axis=1).sort_index()
