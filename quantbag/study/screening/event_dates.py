"""Reads events, in any of the forms that users keep them, and puts each on its bar."""

import datetime as dt
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError, StudyError
from quantbag.market import MarketData, Prices, ReadOptions, Table
from quantbag.market.own_function import checked_frames
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.periods import DAY, micros
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.frames import is_frame
from quantbag.market.tabular.shape import look_like_tickers
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import NO_MATCH, match_tickers, no_match
from quantbag.settings import as_list
from quantbag.timing import Ints
from quantbag.words import counted, listed

PLACE = "The table of events"
ALL = "all"
"""The kind of events that are not told apart."""
EVERY_TICKER = ""
MOST_KINDS = 12


def read_events(
    events: Any, market: MarketData, time: str | None, by: str | None, options: ReadOptions
) -> tuple[pd.DataFrame, list[str]]:
    """Give each event's ``row``, ``column`` and ``kind``, and notes on those that were left out.

    Events after the last bar are passed over without a word, since they may be sealed.
    """
    prices = market.traded
    if callable(events):
        if time or by:
            raise StudyError("time and by name columns of a table. Remove them for a function.")
        return _from_function(events, market), []
    sheet = Sheet.of(_as_table(events), options, PLACE)
    date = sheet.time_column(time)
    if date is None:
        raise DataError(f"{sheet.place} needs a column of dates. Name it with time=.")
    if time is None and len(sheet.date_columns) > 1:
        headers = listed(repr(sheet.names[n]) for n in sheet.date_columns)
        raise DataError(
            f"{sheet.place} has several columns of dates: {headers}. Name the one on which each "
            "event became known with time=."
        )
    sheet = sheet.without_totals(date)
    times = sheet.times(date)
    table = _long_table(sheet, date, prices.tickers, by)
    last_day = prices.index[-1].tz_localize(None).normalize()
    table = table[times.wall[table["line"]].normalize() <= last_day]
    places = match_tickers(table["ticker"].unique(), prices.tickers)
    table["column"] = table["ticker"].map(dict(zip(table["ticker"].unique(), places, strict=True)))
    is_shared = table["ticker"] == EVERY_TICKER
    unmatched = table.loc[(table["column"] == NO_MATCH) & ~is_shared, "ticker"]
    if len(table) and len(unmatched) == len(table):
        raise no_match(sheet.place, list(unmatched.unique()), prices.tickers)
    columns = pd.DataFrame({"column": range(len(prices.tickers))})
    shared = table[is_shared].drop(columns="column").merge(columns, how="cross")
    table = pd.concat([table[table["column"] != NO_MATCH], shared]).astype({"column": int})
    table["row"] = _rows(times[table["line"].to_numpy()], table["column"].to_numpy(), prices)
    notes = []
    if is_shared.any() and len(prices.tickers) > 1:
        notes.append("The events name no ticker, so each date is an event of every ticker.")
    if len(unmatched):
        notes.append(
            f"Left out for having no prices: {counted(len(unmatched), 'event')} of "
            f"{listed(unmatched.unique())}."
        )
    return _named_kinds(table[table["row"] < len(prices)]), notes


def _as_table(events: Any) -> Any:
    """Turn dates, pairs, and dates by ticker into a table. Files and frames stay as they are."""
    if isinstance(events, Table):
        raise StudyError(
            "A qb.Table holds each value until the next, so it marks no events. Give its file or "
            "frame itself, and name the column of the events' dates with time=."
        )
    if isinstance(events, dt.date) or (isinstance(events, str) and _is_date(events)):
        events = [events]
    if isinstance(events, str | os.PathLike) or is_frame(events):
        return events
    if isinstance(events, pd.Series):
        if isinstance(events.index, pd.DatetimeIndex | pd.MultiIndex):
            return events
        if pd.api.types.is_numeric_dtype(events.index):
            return pd.DataFrame({"date": events})
        return pd.DataFrame({"ticker": events.index, "date": events.array})
    if isinstance(events, Mapping):
        if any(str(key).lower() in ("date", "time", "ticker") for key in events):
            return dict(events)
        events = [
            {"ticker": name, "date": date}
            for name, dates in events.items()
            for date in _listed(dates)
        ]
    entries = _listed(events)
    if not entries:
        raise DataError("There are no events. Give their dates.")
    if isinstance(entries[0], tuple | list | Mapping):
        table = pd.DataFrame(entries)
        return table.rename(columns=lambda n: f"column {n + 1}" if isinstance(n, int) else n)
    return pd.DataFrame({"date": entries})


def _listed(dates: Any) -> list[Any]:
    return list(dates) if isinstance(dates, np.ndarray) else as_list(dates)


def _is_date(text: str) -> bool:
    return bool(pd.notna(pd.to_datetime(text, format="ISO8601", errors="coerce")))


def _long_table(sheet: Sheet, date: int, tickers: list[str], by: str | None) -> pd.DataFrame:
    """A row for each event: its ``line`` of the sheet, its ``ticker``, and its ``kind``.

    A table with a column for each ticker, or with one column of 0, 1 and -1, holds flags.
    """
    kind = sheet.find(by, "by") if by else None
    ticker = sheet.ticker_column(tickers)
    keys = {date, ticker, kind, *sheet.parts_of_time(date), *sheet.date_columns}
    numeric = [n for n in sheet.names if n not in keys and not sheet.is_text(n)]
    headers = [sheet.names[n] for n in numeric]
    if ticker is None and not by and (match_tickers(headers, tickers) != NO_MATCH).any():
        flags = np.nan_to_num(np.column_stack([sheet.numbers(n) for n in numeric]))
        line, place = np.nonzero(flags)
        owners = np.array(headers, object)[place]
        return pd.DataFrame({"line": line, "ticker": owners, "kind": np.sign(flags[line, place])})
    if ticker is None and len(numeric) > 1 and all(_are_flags(sheet, n) for n in numeric):
        raise no_match(sheet.place, headers, tickers)
    if ticker is None:
        for n in sheet.names.keys() - keys:
            names = list(map(str, dict.fromkeys(sheet.sample(n))))
            if sheet.is_text(n) and len(names) > 1 and look_like_tickers(names):
                raise no_match(sheet.place, names, tickers)
    table = pd.DataFrame({"line": np.arange(len(sheet)), "ticker": EVERY_TICKER, "kind": 1.0})
    if ticker is not None:
        table["ticker"] = sheet.texts(ticker).to_numpy(object)
        if (table["ticker"] == "").any():
            row = int((table["ticker"] == "").argmax())
            raise DataError(f"{sheet.at(row)} has no ticker. Fill it in, or remove the row.")
    if kind is not None:
        table["kind"] = sheet.texts(kind).replace("", "none").to_numpy(object)
    elif len(numeric) == 1 and _are_flags(sheet, numeric[0]):
        table["kind"] = sheet.numbers(numeric[0]).fillna(0).to_numpy(float)
        table = table[table["kind"] != 0]
    return table


def _are_flags(sheet: Sheet, column: int) -> bool:
    values = sheet.numbers(column).dropna()
    return len(values) > 0 and bool(values.isin([-1, 0, 1]).all())


def _rows(times: Times, columns: Ints, prices: Prices) -> Ints:
    """The first bar to close on or after each bare date, or at or after each time of day."""
    wall = micros(times.wall)
    is_bare = wall % DAY == 0
    listings = [prices.listing(ticker) for ticker in prices.tickers]
    rows = np.zeros(len(wall), np.int64)
    for listing in dict.fromkeys(listings):
        mine = np.array([other == listing for other in listings])[columns]
        closes = Closes(prices.index, listing)
        timed_rows, _ = closes.first_to_see(times[mine], is_bare[mine])
        dated_rows = closes.from_day(wall[mine])
        rows[mine] = np.where(is_bare[mine], dated_rows, timed_rows)
    return rows


def _from_function(function: Any, market: MarketData) -> pd.DataFrame:
    """The bars on which a function of the prices is not zero. Each frame of a dict is a kind."""
    frames = checked_frames("function of events", function, market.loaded)
    tables = []
    for name, frame in frames.items():
        flags = np.nan_to_num(frame.reindex_like(market.traded.close).to_numpy())
        row, column = np.nonzero(flags)
        kind = name if len(frames) > 1 else np.sign(flags[row, column])
        tables.append(pd.DataFrame({"row": row, "column": column, "kind": kind}))
    return _named_kinds(pd.concat(tables))


def _named_kinds(table: pd.DataFrame) -> pd.DataFrame:
    """Name the signs of flags, and keep one of any events that repeat each other."""
    kinds = table["kind"]
    if pd.api.types.is_float_dtype(kinds):
        has_both_signs = kinds.nunique() > 1
        kinds = np.where(kinds > 0, "positive", "negative") if has_both_signs else ALL
    table = table[["row", "column"]].assign(kind=kinds).drop_duplicates()
    if table["kind"].nunique() > MOST_KINDS:
        raise StudyError(
            f"The events are of {table['kind'].nunique():,} kinds, and a study has up to "
            f"{MOST_KINDS}. Put them in fewer classes first, as with pandas.qcut."
        )
    return table.sort_values(["kind", "row", "column"], ignore_index=True)
