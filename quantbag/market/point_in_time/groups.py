"""``Groups``: each ticker's sector or other group, and figures across a date's tickers."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market.eligibility import Eligibility
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.inspection import describe_table, sample_row
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rows import parse_table
from quantbag.market.point_in_time.source import SOURCE_KEYS, Sourced
from quantbag.market.point_in_time.spells import ListedSpells, as_frame, span_column
from quantbag.market.point_in_time.table import Table
from quantbag.market.prices import Prices
from quantbag.market.ranks import ranks
from quantbag.market.tabular.cells import MISSING
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import NO_MATCH, match_tickers, no_match
from quantbag.settings import plain
from quantbag.words import listed

Statistic = Literal["rank", "mean", "median", "over_median"]
_FOREVER = "100 years"
_AS_OF = ("", "date", "time", "datadate", "as_of", "asof", "effective", "effective_date")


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
    how: Mapping[str, Any] = {}
    """What ``quantbag inspect`` shows of it."""


def find_groups(groups: Groups, prices: Prices, sealed_from: str | None = None) -> Grouping:
    """Put each ticker's group on the bars of ``prices``."""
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
        return _dated(groups, source, sheet, None, dates[0], prices, sealed_from)
    keys = {ticker, *sheet.date_columns, *(spells.columns if spells else ())}
    column = _group_column(groups, sheet, keys)
    if (dates or groups.known_at) and not spells:
        return _dated(
            groups, source, sheet, column, dates[0] if dates else None, prices, sealed_from
        )
    if not spells:
        spells = ListedSpells(np.zeros(len(sheet), int), np.full(len(sheet), len(prices)), ())
    has_begun = spells.first < len(prices)
    if sealed_from and has_begun.any():
        sheet = sheet[has_begun]
        spells = ListedSpells(spells.first[has_begun], spells.end[has_begun], spells.columns)
    return _over_spells(sheet, ticker, column, spells, prices)


def _over_spells(
    sheet: Sheet, ticker: int, column: int, spells: ListedSpells, prices: Prices
) -> Grouping:
    """Give each row's ticker its group over the row's spell; a later spell overrides."""
    ticker_codes, tickers = sheet.words(ticker)
    label_codes, labels = sheet.words(column, loosely=True)
    places = match_tickers(tickers, prices.tickers)
    if (places == NO_MATCH).all():
        raise no_match(sheet.place, tickers, prices.tickers)
    # The last entries are for empty cells. NA may be North America.
    row_places = np.append(places, NO_MATCH)[ticker_codes]
    is_label = [label.lower() not in MISSING or label == "NA" for label in labels]
    is_usable = (row_places != NO_MATCH) & np.array([*is_label, False])[label_codes]
    rows = [row for row in np.argsort(spells.first, kind="stable").tolist() if is_usable[row]]

    arrivals = sorted((spells.first[row], labels[label_codes[row]]) for row in rows)
    names = tuple(dict.fromkeys(label for _, label in arrivals))
    code_of = {name: n for n, name in enumerate(names)}
    codes = np.full(prices.close.shape, np.nan, np.float32, order="F")
    label_of_spell: dict[tuple[int, int, int], str] = {}
    for row in rows:
        first = spells.first[row]
        end = spells.end[row]
        label = labels[label_codes[row]]
        if end <= first:
            continue
        if label_of_spell.setdefault((row_places[row], first, end), label) != label:
            raise DataError(
                f"{sheet.at(row)} puts {tickers[ticker_codes[row]]} in a second group. Keep one, "
                "or date the rows."
            )
        codes[first:end, row_places[row]] = code_of[label]

    counts = np.bincount(ticker_codes[ticker_codes >= 0], minlength=len(tickers))
    unmatched = {tickers[n]: int(counts[n]) for n in np.flatnonzero(places == NO_MATCH)}
    dated = bool(spells.first.any() or (spells.end < len(prices)).any())
    how = {
        "source": sheet.place,
        "layout": "spells" if spells.columns else "one group for all time",
        "dates": " to ".join(sheet.names[n] for n in spells.columns) or "none",
        "tickers": f"{sheet.names[ticker]}: {len(tickers) - len(unmatched):,} of "
        f"{len(tickers):,} have prices",
        "groups": f"{sheet.names[column]}: {listed(names, 8)}",
        **sample_row(sheet, np.where(is_usable, spells.first, len(prices)), prices.index),
    }
    frame = pd.DataFrame(codes, prices.index, prices.close.columns)
    return Grouping(frame, names, dated, unmatched, how)


def _dates_a_group(sheet: Sheet, column: int, ticker: int | None) -> bool:
    name = plain(sheet.names[column])
    if ticker is None or name in _AS_OF:
        return True
    repeats_a_ticker = np.bincount(sheet.words(ticker)[0] + 1).max() > 1
    return bool(repeats_a_ticker or (column == span_column(sheet) and "added" not in name))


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
            f"{sheet.place} has the columns {', '.join(sheet.names.values())}. Say which holds the "
            "groups, as groups={'source': ..., 'column': 'NAME'}."
        )
    return (named or others)[0]


def _dated(
    groups: Groups,
    source: Any,
    sheet: Sheet,
    column: int | None,
    date: int | None,
    prices: Prices,
    sealed_from: str | None,
) -> Grouping:
    """Join the groups as a table of text, with no end to a value's life."""
    time = None
    lag = None
    period = None
    if not groups.known_at:
        lag = groups.lag or 0
        if date is not None:
            time = sheet.names[date] or None
        if not lag:
            period = "day"
    table = Table(
        source,
        read=groups.read,
        columns=[] if column is None else [sheet.names[column]],
        time=time,
        layout="wide" if column is None else None,
        max_age=_FOREVER,
        known_at=groups.known_at,
        lag=lag,
        period=period,
    )
    parsed = parse_table(table, prices.tickers, "The groups", as_text=True, sealed_from=sealed_from)
    joined = Joined(table, parsed.rows, prices)
    name = next(iter(joined.rows.cells))
    codes = joined.numbers(name).astype(np.float32)
    names = tuple(joined.texts(name))
    how = describe_table(parsed, joined) | {"groups": listed(names, 8)}
    return Grouping(codes, names, True, joined.rows.unmatched, how)


def across_tickers(
    frame: pd.DataFrame, prices: Prices, statistic: Statistic, *, by_group: bool
) -> pd.DataFrame:
    """Take a statistic across each date's members, or across those in a ticker's group.

    A rank runs from 0 to 1. Tickers with no group are a group of their own, so that having none
    does not show as a missing value.
    """
    if by_group and prices.groups is None:
        raise StudyError(
            f"A feature takes the {statistic} within groups, and the study has none. Set groups."
        )
    of_members = frame.where(Eligibility(prices).member & np.isfinite(frame))
    out = np.full(frame.shape, np.nan)
    for together, hidden in prices.closing_groups():
        seen = timing.delayed(of_members, hidden)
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


def _statistic(values: pd.DataFrame, statistic: Statistic) -> timing.Floats:
    cells = values.to_numpy()
    if statistic == "rank":
        return ranks(cells)
    counts = values.count(axis=1).to_numpy()
    if statistic == "mean":
        # Summed in order, so that a ticker that joins the group later moves no earlier digit.
        centre = np.nan_to_num(cells).cumsum(axis=1)[:, -1] / np.where(counts, counts, np.nan)
    else:
        ordered = np.sort(cells, axis=1)
        rows = np.arange(len(cells))
        centre = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    if statistic == "over_median":
        return np.asarray(cells - centre[:, None])
    return np.broadcast_to(centre[:, None], cells.shape)
