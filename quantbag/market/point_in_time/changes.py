"""Lists of index changes: who was added and who was removed on each date."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.spells import ENDS, span_column
from quantbag.market.tabular.cells import MISSING
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.vocabulary import is_id
from quantbag.market.tickers import NO_MATCH, match_tickers
from quantbag.settings import plain
from quantbag.timing import Bools, Ints

_ADDED = (
    r"add(s|ed|itions?)?|in|inclu(de|ded|sions?)|join(s|ed|ers?)?|enter(s|ed)?|entr(y|ies|ants?)"
    r"|纳入|调入"
)
_REMOVED = (
    r"remov(es?|ed|als?)|del(et(es?|ed|ions?))?|drop(s|ped)?|out|exclu(de|ded|sions?)"
    r"|le(ft|aves?|avers?)|exit(s|ed)?|剔除|调出"
)
_STAYS = r"current|historical|existing|unchanged"
"""Rows that list the members on a date, among the changes."""
FLAG_HEADERS = ("member", "is_member", "in_index", "in_universe", "included")
_ACTION_HEADERS = ("action", "event", "change")
_CODES = (("a", "d"), ("a", "r"), ("i", "o"), ("i", "e"), ("+", "-"), ("1", "-1"), ("+1", "-1"))
"""Pairs of marks for joining and leaving, which mean that only where a column has just the two."""
_FLAGS = (("1", "0"), ("true", "false"), ("y", "n"), ("yes", "no"))
_MOST_ACTIONS = 20
_LIKE_TICKERS = r"(?!\S+ [AB]$)[A-Z0-9.-]+( +[A-Z0-9.-]+)+"


class Changes(NamedTuple):
    """An entry for each ticker that joins or leaves."""

    rows: Ints
    """Its row of the sheet."""
    names: list[str]
    joins: Bools
    """Whether it is a member afterwards."""
    was_member: Bools
    columns: list[int]
    """The columns that say so."""


def read_changes(sheet: Sheet, tickers: Sequence[str]) -> Changes | None:
    """Read a list of changes, or return None if the sheet is none.

    It has a column of tickers added and one of tickers removed; or one of tickers, and one that
    says which was done.
    """
    texts = [n for n in sheet.names if n not in sheet.date_columns]
    added = _column_of(sheet, texts, _ADDED, tickers)
    removed = _column_of(sheet, texts, _REMOVED, tickers)
    ticker = sheet.ticker_column(tickers)
    has_added = added is not None and _n_priced(sheet, added, tickers) > 0
    has_removed = removed is not None and _n_priced(sheet, removed, tickers) > 0
    if has_removed and not has_added and ticker not in (None, removed):
        added = ticker  # Each row names a joiner, and whom it replaced.
    if added is not None and removed is not None and added != removed:
        joiners = names_by_row(sheet, added, tickers)
        leavers = names_by_row(sheet, removed, tickers)
        both = pd.concat([leavers, joiners])
        joins = np.arange(len(both)) >= len(leavers)
        if (match_tickers(both.unique(), tickers) != NO_MATCH).any():
            return Changes(both.index.to_numpy(), list(both), joins, ~joins, [added, removed])
    if ticker is None or not sheet.date_columns:
        return None
    if ticker in (added, removed) and not is_id(sheet.names[ticker]):
        raise DataError(
            f"{sheet.place} has tickers only under {sheet.names[ticker]!r}. If they are changes, "
            "give it the columns added and removed, though one be empty. If each date lists all "
            "the members, head them ticker."
        )
    if {span_column(sheet), span_column(sheet, ENDS)} <= set(sheet.date_columns):
        return None
    for column in texts:
        joins_by_row = None if column == ticker else _actions(sheet, column, ticker)
        if joins_by_row is not None:
            names = names_by_row(sheet, ticker, tickers)
            rows = names.index.to_numpy()
            stays = sheet.texts(column).str.lower().str.fullmatch(_STAYS).to_numpy(bool)
            was_member = (~joins_by_row | stays)[rows]
            return Changes(rows, list(names), joins_by_row[rows], was_member, [ticker, column])
    return None


def _seldom_repeats(sheet: Sheet, date: int, ticker: int, *, if_one_date: bool) -> bool:
    """Say whether few of a date's tickers come again on the next date, as members would."""
    days, distinct = pd.factorize(sheet.times(date, empty=()).wall, sort=True)
    names = names_by_row(sheet, ticker)
    codes, tickers = pd.factorize(names)
    keys = np.unique(days[names.index] * len(tickers) + codes)
    earlier = keys[keys < (len(distinct) - 1) * len(tickers)]
    if not len(earlier):
        return if_one_date
    return bool(np.isin(earlier + len(tickers), keys).mean() < 0.3)


def members_after(
    changes: Changes, times: Ints, bars: Ints, n_bars: int
) -> tuple[list[str], Bools]:
    """Return the tickers, and time x ticker whether each is a member.

    ``times`` and ``bars`` say when each row of the sheet takes effect. A ticker whose first change
    is a removal was a member from the start. One that leaves and joins at once stays.
    """
    codes, names = pd.factorize(pd.Index(changes.names))
    flags = np.zeros((n_bars, len(names)), bool, order="F")
    is_seen = np.zeros(len(names), bool)
    for entry in np.lexsort((changes.was_member, changes.joins, times[changes.rows])).tolist():
        code = codes[entry]
        if not is_seen[code]:
            flags[:, code] = changes.was_member[entry]
            is_seen[code] = True
        flags[bars[changes.rows[entry]] :, code] = changes.joins[entry]
    return list(names), flags


def names_by_row(sheet: Sheet, column: int, tickers: Sequence[str] = ()) -> pd.Series:
    """Return the tickers in a column, indexed by row. A cell may list several.

    Spaces part them too, unless the whole is one of the prices' ``tickers``, or is like "BRK B".
    """
    codes, cells = sheet.words(column)
    if not re.search(r"[,;|\s\[\]'\"]", "".join(cells)):
        names = [cell if _is_name(cell) else None for cell in cells]
        return pd.Series(np.array([*names, None], object)[codes]).dropna()
    listed = pd.Series(cells, dtype=object).str.split(r"[,;|\n]", regex=True).explode()
    listed = listed.str.strip(" []'\"").rename("name")
    is_spaced = listed.str.fullmatch(_LIKE_TICKERS).to_numpy(bool)
    if len(tickers) and is_spaced.any():
        is_spaced = is_spaced & (match_tickers(list(listed), tickers) == NO_MATCH)
        listed = pd.concat([listed[~is_spaced], listed[is_spaced].str.split().explode()])
    listed = listed[listed.map(_is_name).to_numpy(bool)]
    return pd.DataFrame({"code": codes}).join(listed, on="code")["name"].dropna()


def _is_name(text: str) -> bool:
    return text in ("NA", "ND") or text.lower() not in MISSING


def _column_of(sheet: Sheet, columns: list[int], words: str, tickers: Sequence[str]) -> int | None:
    """Return the column with one of ``words`` in its header that holds the most tickers.

    The word may stand on the row above or below, as over "Ticker" and "Security".
    """
    headed = []
    for column in columns:
        beside = [row[column] for row in sheet.table.neighbours if column < len(row)]
        label = "_".join(map(plain, [sheet.names[column], *beside]))
        if any(re.fullmatch(words, word) for word in re.split(r"[\W_]+|(?=ticker|symbol)", label)):
            headed.append(column)
    return max(headed, key=lambda column: _n_priced(sheet, column, tickers), default=None)


def _n_priced(sheet: Sheet, column: int, tickers: Sequence[str]) -> int:
    """Count the prices' tickers in a column. A company's name may begin as a ticker does."""
    is_names = re.search("name|security|company", plain(sheet.names[column]))
    names = names_by_row(sheet, column, () if is_names else tickers).unique()
    return int((match_tickers(names, tickers) != NO_MATCH).sum())


def _actions(sheet: Sheet, column: int, ticker: int) -> Bools | None:
    """Return whether each row is an addition, if the column says what was done."""
    header = sheet.names[column]
    is_headed = plain(header) in _ACTION_HEADERS
    if not is_headed and len(set(sheet.sample(column))) > _MOST_ACTIONS:
        return None
    codes, cells = sheet.words(column)
    words = pd.Series([*cells, ""], dtype=object).str.lower()
    marks = set(words.iloc[np.unique(codes)])
    date = sheet.date_columns[0]
    is_dated_once = len(sheet.date_columns) == 1 and span_column(sheet) is None
    is_flag = is_headed or plain(header) in (*FLAG_HEADERS, "flag")
    for joins_mark, leaves_mark in (*_CODES, *_FLAGS) if is_flag else _CODES:
        if marks != {joins_mark, leaves_mark}:
            continue
        if is_headed or (
            is_dated_once and _seldom_repeats(sheet, date, ticker, if_one_date=not is_flag)
        ):
            return np.asarray((words == joins_mark).to_numpy()[codes])
    if not sheet.is_text(column) and not (is_headed and marks <= {"1", "+1", "-1"}):
        return None

    first_words = words.str.replace(r"(?<=\w)[\W_].*", "", regex=True)  # "Inclusion into Index"
    joins = first_words.str.fullmatch(rf"{_ADDED}|\+1?|1").to_numpy(bool)[codes]
    leaves = first_words.str.fullmatch(rf"{_REMOVED}|-1?|0").to_numpy(bool)[codes]
    if (joins | leaves).any():
        joins = joins | words.str.fullmatch(_STAYS).to_numpy(bool)[codes]
    is_clear = joins | leaves
    is_action = words.str.match(r"add|remov|del|drop").to_numpy(bool)[codes].all()
    has_both = joins.any() and leaves.any()
    if is_clear.all() and (has_both or is_headed or is_action):
        return np.asarray(joins)
    if is_headed or (has_both and is_clear.mean() > 0.5):
        row = int(is_clear.argmin())
        raise DataError(
            f"{sheet.at(row)}: cannot tell whether {sheet.texts(column)[row]!r} under {header!r} "
            "is a change of members. Write added or removed, or remove the row."
        )
    return None
