"""Lists of members in each of their forms: spells, changes, dated lists and masks."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.options import ReadOptions
from quantbag.market.point_in_time.changes import (
    FLAG_HEADERS,
    Changes,
    members_after,
    names_by_row,
    read_changes,
)
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.inspection import sample_row
from quantbag.market.point_in_time.periods import micros
from quantbag.market.point_in_time.spells import ListedSpells, as_frame, span_column
from quantbag.market.prices import Prices
from quantbag.market.tabular.dates import is_date
from quantbag.market.tabular.formats import TEXT
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.time_columns import is_written_date
from quantbag.market.tabular.vocabulary import is_id
from quantbag.market.tickers import NO_MATCH, match_tickers
from quantbag.timing import Bools, Ints
from quantbag.words import listed

_SPELL = ["ticker", "start", "end"]
_DATED_LISTS = "a list of members for each date"
_LONGEST_BARE_LIST = 1_000_000
"""In bytes."""
_MASK = "a mask"
_FLAGS = (*FLAG_HEADERS, "weight", "value")


class Members(NamedTuple):
    names: list[str]
    """The source's own tickers."""
    flags: Bools
    """Time x those tickers."""
    notes: tuple[str, ...]
    how: dict[str, Any]
    """What ``quantbag inspect`` shows of it."""
    renewed_on: Ints | None
    """The first bar of each whole list, where the source has one for each date."""


class _Form(NamedTuple):
    """What one form of list gave."""

    layout: str
    names: list[str]
    flags: Bools
    dates: list[int]
    tickers: list[int]
    bars: Ints
    """The first bar on which each row takes effect."""


def read_members(source: Any, options: ReadOptions, prices: Prices) -> Members:
    """Read a list of members, in whichever form it has, on the bars of ``prices``."""
    table = as_frame(_bare_list(source, options, prices.tickers) or source, _SPELL)
    sheet = Sheet.of(table, options, "The universe", needs_header=False)
    if not sheet.table.header:
        sheet = sheet.headed(_missing_header(sheet))
    if not sheet.date_columns and sum(map(is_date, sheet.names.values())) > 1:
        raise DataError(
            f"{sheet.place} has a column for each date. Give it a row for each, with flags under "
            "the tickers; or the columns date and ticker."
        )
    closes = Closes(prices.index)
    notes = []
    changes = read_changes(sheet, prices.tickers)
    ticker = None if changes else sheet.ticker_column(prices.tickers)
    if changes:
        form = _from_changes(sheet, changes, closes)
        notes += _on_unlisted(sheet, form.names, prices.tickers)
    elif ticker is None:
        form = _from_mask(sheet, closes)
    else:
        is_nameless = sheet.words(ticker)[0] < 0
        if is_nameless.mean() > 0.5:
            row = int(is_nameless.argmax())
            raise DataError(f"{sheet.at(row)} has no ticker. Fill it in, or remove the row.")
        if is_nameless.any():  # A fund's holdings list its cash too.
            notes.append(f"{sheet.place}: {is_nameless.sum():,} rows with no ticker were left out.")
            sheet = sheet[~is_nameless]
        form = _by_ticker(sheet, ticker, closes, prices.tickers)
        if form.layout == _DATED_LISTS and _few_stay(form):
            notes.append(
                f"{sheet.place} was read as all the members on each date, and few stay from one "
                "date to the next. If it lists changes, give it a column action, of added or "
                "removed."
            )
    n_priced = (match_tickers(form.names, prices.tickers) != NO_MATCH).sum()
    date_columns = ", ".join(sheet.names[n] or "the first column" for n in form.dates)
    ticker_columns = ", ".join(sheet.names[n] for n in form.tickers) or "the headers"
    how = {
        "source": sheet.place,
        "layout": form.layout,
        "dates": date_columns or "none",
        "tickers": f"{ticker_columns}: {n_priced:,} of {len(form.names):,} have prices",
        **sample_row(sheet, form.bars, prices.index),
    }
    renewed_on = np.unique(form.bars) if form.layout in (_DATED_LISTS, _MASK) else None
    return Members(form.names, form.flags, tuple(notes), how, renewed_on)


def _bare_list(source: Any, options: ReadOptions, tickers: list[str]) -> list[str]:
    """Read a file of nothing but tickers, in one line or one column; else return none."""
    if not (isinstance(source, Path) and source.suffix.lower() in TEXT and source.is_file()):
        return []
    if source.stat().st_size > _LONGEST_BARE_LIST:
        return []
    text = source.read_text(options.encoding, errors="replace").removeprefix("\ufeff")
    lines = [line.strip(' \t,;"') for line in text.splitlines() if not line.startswith("#")]
    names = list(filter(None, lines))
    if len(names) == 1 and names[0] not in tickers:
        names = re.split(r'[\s"]*[,;\t][\s"]*' if re.search(r"[,;\t]", text) else " +", names[0])
    if not names or any(re.search(r"[,;\t|]", name) or is_written_date(name) for name in names):
        return []
    is_priced = match_tickers(names[:1], tickers)[0] != NO_MATCH
    has_header = is_id(names[0]) or not (is_priced or (names[0].isalpha() and names[0].isupper()))
    return [] if has_header else names


def _few_stay(form: _Form) -> bool:
    """Say whether most members are gone at the next date, as they would be in a list of changes."""
    bars = np.unique(form.bars)
    lists = form.flags[bars[bars < len(form.flags)]]
    return bool((lists[:-1] & lists[1:]).sum() < 0.3 * lists[:-1].sum())


def _missing_header(sheet: Sheet) -> list[str]:
    """Name the columns of spells, as Qlib writes them, or of dated lists."""
    is_dated = [any(map(is_written_date, sheet.sample(n))) for n in sheet.names]
    if is_dated == [True, False]:
        return ["date", "ticker"]
    ends_are_dates = len(is_dated) == 3 and (2 in sheet.date_columns or not sheet.sample(2))
    if not is_dated[0] and 1 in sheet.date_columns and ends_are_dates:
        return _SPELL
    raise DataError(
        f"{sheet.place} has no header. Put one above its rows, such as ticker,start,end or "
        "date,added,removed."
    )


def _from_changes(sheet: Sheet, changes: Changes, closes: Closes) -> _Form:
    """Read changes.

    Each takes effect as its date begins, so a leaver's last bar is the one before.
    """
    date = sheet.time_column()
    if date is None:
        raise DataError(f"{sheet.place} lists changes, and needs their dates. Add a column date.")
    times = micros(sheet.times(date).wall)
    bars = closes.from_day(times)
    names, flags = members_after(changes, times, bars, len(closes.times))
    return _Form("a list of changes", names, flags, [date], changes.columns, bars)


def _on_unlisted(sheet: Sheet, names: list[str], tickers: list[str]) -> list[str]:
    places = set(match_tickers(names, tickers).tolist())
    unlisted = [ticker for place, ticker in enumerate(tickers) if place not in places]
    if not unlisted:
        return []
    note = (
        f"{sheet.place} lists changes, and never names {len(unlisted):,} of the prices' tickers "
        f"({listed(unlisted)}), so they are never members. If some were members throughout, the "
        "universe favours those that were to leave: list them as added on a first date."
    )
    return [note]


def _from_mask(sheet: Sheet, closes: Closes) -> _Form:
    """Read a mask. Each row holds from its date until the next row's."""
    date = sheet.time_column()
    if date is None:
        raise DataError(
            f"{sheet.place} has the columns {', '.join(sheet.names.values())}. It needs "
            "ticker, start and end; or dates, and a column of flags for each ticker."
        )
    columns = [n for n, name in sheet.names.items() if name and n not in sheet.date_columns]
    mask = np.zeros((len(sheet) + 1, len(columns)), bool)
    times = sheet.times(date)
    twice = times.wall.duplicated()
    if twice.any() and times.utc is None:
        raise DataError(
            f"{sheet.at(int(twice.argmax()))} repeats the time of an earlier row. Keep one."
        )
    if closes.intraday and not times.wall.is_normalized:
        bars = closes.first_to_see(times, np.zeros(len(sheet), bool))[0]
    else:
        bars = closes.from_day(micros(times.wall))
    order = np.lexsort((micros(times.wall), bars))
    for place, column in enumerate(columns):
        mask[1:, place] = _is_set(sheet, column)[order]
    rows = bars[order].searchsorted(np.arange(len(closes.times)), "right")
    return _Form(_MASK, [sheet.names[n] for n in columns], mask[rows], [date], [], bars)


def _by_ticker(sheet: Sheet, ticker: int, closes: Closes, tickers: list[str]) -> _Form:
    codes, names = sheet.words(ticker)
    layout = "spells"
    spells = ListedSpells.read(sheet, closes, any_headers=True)
    if not spells:
        date = sheet.time_column()
        if date is not None and date != span_column(sheet):
            _check_one_column_of_tickers(sheet, ticker, tickers)
            return _from_dated_lists(sheet, ticker, date, closes)
        layout = "today's members"
        spells = _until_today(sheet, date, closes, pd.Index(names)[codes])
    steps = np.zeros((len(closes.times) + 1, len(names)), np.int32)
    np.add.at(steps, (spells.first, codes), 1)
    np.add.at(steps, (np.maximum(spells.end, spells.first), codes), -1)
    flags = steps.cumsum(axis=0, dtype=np.int32)[:-1] > 0
    return _Form(layout, names, flags, list(spells.columns), [ticker], spells.first)


def _until_today(sheet: Sheet, joined: int | None, closes: Closes, names: pd.Index) -> ListedSpells:
    """Read a list of today's members, perhaps with the day on which each ``joined``."""
    end = np.full(len(sheet), len(closes.times))
    if joined is None:
        return ListedSpells(np.zeros_like(end), end, ())
    if names.has_duplicates:
        row = int(names.duplicated().argmax())
        raise DataError(
            f"{sheet.at(row)} starts a second spell of {names[row]}, and no column says when the "
            "first ended. Add one headed end."
        )
    starts = sheet.times(joined, empty=()).wall.fillna(pd.Timestamp("1700"))
    return ListedSpells(closes.from_day(micros(starts)), end, (joined,))


def _from_dated_lists(sheet: Sheet, ticker: int, date: int, closes: Closes) -> _Form:
    """Read a whole list of members for each date: a row for each, or all in one cell."""
    times = micros(sheet.times(date).wall)
    days = np.unique(times)
    members = names_by_row(sheet, ticker)
    flag = sheet.named(*_FLAGS)
    if flag is not None:
        members = members[_is_set(sheet, flag)[members.index]]
    codes, names = pd.factorize(members)
    lists = np.zeros((len(days) + 1, len(names)), bool)
    lists[days.searchsorted(times[members.index]) + 1, codes] = True
    rows = closes.from_day(days).searchsorted(np.arange(len(closes.times)), "right")
    return _Form(_DATED_LISTS, list(names), lists[rows], [date], [ticker], closes.from_day(times))


def _check_one_column_of_tickers(sheet: Sheet, ticker: int, tickers: list[str]) -> None:
    """Refuse dated rows with other tickers in a second column: they may be changes."""
    for column in sheet.names:
        if column == ticker or column in sheet.date_columns or not sheet.is_text(column):
            continue
        names = names_by_row(sheet, column).unique()
        n_tickers = np.sum(match_tickers(names, tickers) != NO_MATCH)
        holds_tickers = n_tickers > 0.3 * min(len(names), len(tickers))
        if holds_tickers and (sheet.texts(column) != sheet.texts(ticker)).mean() > 0.5:
            raise DataError(
                f"{sheet.place} has tickers under both {sheet.names[ticker]!r} and "
                f"{sheet.names[column]!r}. If they are changes, head them added and removed. If "
                "not, remove one."
            )


def _is_set(sheet: Sheet, column: int) -> Bools:
    return np.asarray(sheet.numbers(column) > 0)
