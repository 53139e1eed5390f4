"""Lists of index changes: who was added and who was removed on each date."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.tabular.cells import MISSING
from quantbag.market.tabular.sheet import Sheet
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
_ACTION_HEADERS = ("action", "event", "change")


class Changes(NamedTuple):
    """An entry for each ticker that joins or leaves."""

    rows: Ints
    """Its row of the sheet."""
    names: list[str]
    joins: Bools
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
    if added is not None and removed is not None:
        joiners = names_by_row(sheet, added)
        leavers = names_by_row(sheet, removed)
        both = pd.concat([leavers, joiners])
        joins = np.arange(len(both)) >= len(leavers)
        if (match_tickers(both.unique(), tickers) != NO_MATCH).any():
            return Changes(both.index.to_numpy(), list(both), joins, [added, removed])
    ticker = sheet.ticker_column(tickers)
    if ticker is None or not sheet.date_columns:
        return None
    for column in texts:
        joins_by_row = None if column == ticker else _actions(sheet, column)
        if joins_by_row is not None:
            names = names_by_row(sheet, ticker)
            rows = names.index.to_numpy()
            return Changes(rows, list(names), joins_by_row[rows], [ticker, column])
    return None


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
    for entry in np.lexsort((changes.joins, times[changes.rows])).tolist():
        code = codes[entry]
        if not is_seen[code]:
            flags[:, code] = not changes.joins[entry]
            is_seen[code] = True
        flags[bars[changes.rows[entry]] :, code] = changes.joins[entry]
    return list(names), flags


def names_by_row(sheet: Sheet, column: int) -> pd.Series:
    """Return the tickers in a column, indexed by row. A cell may list several."""
    codes, cells = sheet.words(column)
    listed = pd.Series(cells, dtype=object).str.split(r"[,;|\n]", regex=True).explode()
    listed = listed.str.strip(" []'\"").rename("name")
    listed = listed[~listed.str.lower().isin(MISSING) | listed.isin(["NA", "ND"])]
    return pd.DataFrame({"code": codes}).join(listed, on="code")["name"].dropna()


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

    def n_tickers(column: int) -> int:
        names = names_by_row(sheet, column).unique()
        return int((match_tickers(names, tickers) != NO_MATCH).sum())

    return max(headed, key=n_tickers, default=None)


def _actions(sheet: Sheet, column: int) -> Bools | None:
    """Return whether each row is an addition, if the column says what was done."""
    is_headed = plain(sheet.names[column]) in _ACTION_HEADERS
    if not sheet.is_text(column) and not is_headed:
        return None
    codes, cells = sheet.words(column)
    words = pd.Series([*cells, ""], dtype=object).str.lower()
    joins = words.str.fullmatch(rf"{_ADDED}|\+1?|1").to_numpy(bool)[codes]
    leaves = words.str.fullmatch(rf"{_REMOVED}|-1?|0").to_numpy(bool)[codes]
    is_clear = joins | leaves
    if is_clear.all():
        return np.asarray(joins)
    if (is_headed and sheet.is_text(column)) or (
        joins.any() and leaves.any() and is_clear.mean() > 0.5
    ):
        row = int(is_clear.argmin())
        raise DataError(
            f"{sheet.at(row)}: cannot tell whether {sheet.texts(column)[row]!r} under "
            f"{sheet.names[column]!r} is a change of members. Write added or removed, or remove "
            "the row."
        )
    return None
