"""``Groups``: each ticker's sector or other group, and figures taken across the tickers
of a date.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market.eligibility import Eligibility
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rows import read_rows
from quantbag.market.point_in_time.source import SOURCE_KEYS, Sourced
from quantbag.market.point_in_time.spells import ListedSpells, as_frame, span_column
from quantbag.market.point_in_time.table import Table
from quantbag.market.prices import Prices
from quantbag.market.tabular.cells import MISSING
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import match_tickers, no_match
from quantbag.settings import plain

Statistic = Literal["rank", "mean", "median", "over_median"]
_FOREVER = "100 years"


class Groups(Sourced):
    """A mapping or a table from ticker to group.

    With dates, or as spells, a ticker's group may change.
    """

    column: str | None = None
    """The column of groups.

    By default the only one, or the first whose header says group, sector or industry.
    """
    known_at: str | None = None
    lag: int | str | None = None
    """As for a ``Table``. By default a dated row holds from its own date."""

    @classmethod
    def of(cls, given: Any) -> Any:
        if isinstance(given, Table):
            kept = {name: getattr(given, name) for name in ("source", "read", "known_at", "lag")}
            given = kept | {"column": next(iter(given.columns), None)}
        return super().of(given)

    @classmethod
    def are_settings(cls, given: Mapping[Any, Any]) -> bool:
        return any(key in SOURCE_KEYS for key in given)


class Grouping(NamedTuple):
    codes: pd.DataFrame
    """Time x ticker: a place in ``names``, or NaN."""
    names: tuple[str, ...]
    dated: bool
    unmatched: Mapping[str, int]


def find_groups(groups: Groups, prices: Prices) -> Grouping:
    if groups.source is None or callable(groups.source.given):
        raise StudyError(
            "groups takes a mapping from ticker to group, a frame or a file. Give one of those."
        )
    source = as_frame(groups.source.given, ["ticker", "group", "start", "end"])
    sheet = Sheet.of(source, groups.read, "The groups")
    ticker = sheet.ticker_column(prices.tickers)
    spells = None if ticker is None else ListedSpells.read(sheet, Closes(prices.index))
    # The day on which a company joined an index or was founded does not date its sector.
    dates = [n for n in sheet.date_columns if _dates_a_group(sheet, n, ticker)]
    if ticker is None and not dates:
        raise DataError(
            f"{sheet.place} needs a column of tickers and one of groups. It has "
            f"{', '.join(sheet.names.values())}."
        )
    if ticker is None:
        return _dated(groups, source, sheet, None, dates[0], prices)
    column = _group_column(
        groups, sheet, {ticker, *sheet.date_columns, *(spells.columns if spells else ())}
    )
    if (dates or groups.known_at) and not spells:
        return _dated(groups, source, sheet, column, dates[0] if dates else None, prices)
    (owners, tickers) = sheet.words(ticker)
    (labels, names) = sheet.words(column, loosely=True)
    places = match_tickers(tickers, prices.tickers)
    if (places < 0).all():
        raise no_match(sheet.place, tickers, prices.tickers)
    first, end = (
        (spells.first, spells.end)
        if spells
        else (np.zeros(len(sheet), int), np.full(len(sheet), len(prices)))
    )
    rows = [
        row
        for row in np.argsort(first, kind="stable")
        if min(owners[row], labels[row]) >= 0 and places[owners[row]] >= 0
    ]
    rows = [
        row
        for row in rows
        if names[labels[row]].lower() not in MISSING or names[labels[row]] == "NA"
    ]
    by_arrival = list(
        dict.fromkeys(name for _, name in sorted((first[row], names[labels[row]]) for row in rows))
    )
    code = {name: n for n, name in enumerate(by_arrival)}
    codes = np.full(prices.close.shape, np.nan, np.float32, order="F")
    started: dict[tuple[int, int, int], int] = {}
    for row in rows:
        place = places[owners[row]]
        if (
            end[row] > first[row]
            and started.setdefault((place, first[row], end[row]), labels[row]) != labels[row]
        ):
            raise DataError(
                f"{sheet.at(row)} puts {tickers[owners[row]]} in a second group. Keep one, or "
                "date the rows."
            )
        if end[row] > first[row]:
            codes[first[row] : end[row], place] = code[names[labels[row]]]
    unmatched = {tickers[n]: int((owners == n).sum()) for n in np.flatnonzero(places < 0)}
    dated = spells is not None and bool(spells.first.any() or (spells.end < len(prices)).any())
    return Grouping(
        pd.DataFrame(codes, prices.index, prices.close.columns), tuple(by_arrival), dated, unmatched
    )


def _dates_a_group(sheet: Sheet, column: int, ticker: int | None) -> bool:
    name = plain(sheet.names[column])
    if ticker is None or name in (
        "",
        "date",
        "time",
        "datadate",
        "as_of",
        "asof",
        "effective",
        "effective_date",
    ):
        return True
    return bool(
        np.bincount(sheet.words(ticker)[0] + 1).max() > 1
        or (column == span_column(sheet) and "added" not in name)
    )


def _group_column(groups: Groups, sheet: Sheet, keys: set[int]) -> int:
    if groups.column:
        return sheet.find(groups.column, "column")
    others = [n for n, name in sheet.names.items() if name and n not in keys]
    named = [
        n
        for word in ("sector", "group", "industry")
        for n in others
        if word in plain(sheet.names[n])
    ]
    if len(others) != 1 and not named:
        raise DataError(
            f"{sheet.place} has the columns {', '.join(sheet.names.values())}. Say which holds the groups, as "
            "groups={'source': ..., 'column': 'NAME'}."
        )
    return (named or others)[0]


def _dated(
    groups: Groups, source: Any, sheet: Sheet, column: int | None, date: int | None, prices: Prices
) -> Grouping:
    """Joined as a table of text is, with no end to a value's life."""
    table = Table(
        source,
        read=groups.read,
        columns=[] if column is None else [sheet.names[column]],
        time=None if date is None or groups.known_at else sheet.names[date] or None,
        layout="wide" if column is None else None,
        max_age=_FOREVER,
        known_at=groups.known_at,
        lag=None if groups.known_at else groups.lag or 0,
        period="day" if not (groups.known_at or groups.lag) else None,
    )
    joined = Joined(table, read_rows(table, prices.tickers, "The groups", as_text=True), prices)
    name = next(iter(joined.rows.cells))
    return Grouping(
        joined.numbers(name).astype(np.float32),
        tuple(joined.texts(name)),
        True,
        joined.rows.unmatched,
    )


def across_tickers(
    frame: pd.DataFrame, prices: Prices, statistic: Statistic, *, by_group: bool
) -> pd.DataFrame:
    """A figure of each date's members, or of those in a ticker's group. A rank runs from 0 to 1.

    Tickers with no group are a group of their own, so that having none does not show as a missing
    value.
    """
    if by_group and prices.groups is None:
        raise StudyError(
            f"A feature takes the {statistic} within groups, and the study has none. Set groups."
        )
    own = frame.where(Eligibility(prices).member & np.isfinite(frame))
    out = np.full(frame.shape, np.nan)
    for together, hidden in prices.closing_groups():
        seen = timing.delayed(own, hidden)
        if prices.groups is None or not by_group:
            out[:, together] = _statistic(seen, statistic)[:, together]
            continue
        codes = np.nan_to_num(timing.delayed(prices.groups, hidden).to_numpy(), nan=-1)
        changed = np.vstack([codes[:1], codes[1:][(codes[1:] != codes[:-1]).any(axis=1)]])
        for code in np.unique(changed):
            columns = np.flatnonzero((changed == code).any(axis=0))
            inside = codes[:, columns] == code
            figures = _statistic(seen.iloc[:, columns].where(inside), statistic)
            out[:, columns] = np.where(inside & together[columns], figures, out[:, columns])
    return pd.DataFrame(out, frame.index, frame.columns)


def ranks(values: pd.DataFrame) -> timing.Floats:
    """Each value's rank in its row, from 0 to 1. Their mean is a half, however many there are."""
    return np.asarray((values.rank(axis=1) - 0.5).div(values.count(axis=1), axis=0))


def _statistic(values: pd.DataFrame, statistic: Statistic) -> timing.Floats:
    if statistic == "rank":
        return ranks(values)
    cells = values.to_numpy()
    counts = values.count(axis=1).to_numpy()
    if (
        statistic == "mean"
    ):  # Summed in order, so that a ticker that joins the group later moves no earlier digit.
        centre = np.nan_to_num(cells).cumsum(axis=1)[:, -1] / np.where(counts, counts, np.nan)
    else:
        ordered = np.sort(cells, axis=1)
        rows = np.arange(len(cells))
        centre = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return np.asarray(
        cells - centre[:, None]
        if statistic == "over_median"
        else np.broadcast_to(centre[:, None], cells.shape)
    )
