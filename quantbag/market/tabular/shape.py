"""Whether a table is long, with a column of tickers, or wide, with a column for each ticker."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.tabular.cells import as_words
from quantbag.market.tabular.vocabulary import IDS, PERMANENT_ID, header_rank, is_id, squeezed
from quantbag.market.tickers import NO_MATCH, match_tickers, no_match
from quantbag.settings import plain

_FIRST_CHANGING = header_rank("ticker")
"""Headers before this one name identifiers that are never used again."""
_FIRST_LOOSE = header_rank("code")
"""From this header on, a column may hold something other than tickers."""
_LIKE_A_TICKER = re.compile(r"[A-Z]{1,5}([-./][A-Z]{1,2})?|\d+")


def ticker_column(
    names: Mapping[int, str],
    body: pd.DataFrame,
    tickers: Sequence[str] | None,
    text_columns: Sequence[int] = (),
) -> int | None:
    """Return the column of tickers that makes a table long, or None.

    ``tickers`` are those of the prices. The column is one that holds some of them, or else one
    whose header says that it should. In a price file, where ``tickers`` is None, only the header
    can tell.
    """
    headed = [n for n, name in names.items() if is_id(name)]
    headed.sort(key=lambda n: header_rank(names[n]))
    if tickers is None:
        return _security_column(names, body, [n for n in headed if plain(names[n]) not in IDS])
    for column in headed:
        if (match_tickers(_distinct(body[column]), tickers) != NO_MATCH).any():
            return column
    for column in text_columns:
        is_match = match_tickers(_distinct(body[column]), tickers) != NO_MATCH
        if 2 * is_match.sum() > min(len(is_match), len(tickers)):
            return column
    for column in headed:
        is_identifier = header_rank(names[column]) < _FIRST_CHANGING or plain(names[column]) in IDS
        if is_identifier or column in text_columns:
            return column
    return None


def is_wide(place: str, headers: Sequence[str], tickers: Sequence[str], *, named: bool) -> bool:
    """Say whether the ``headers`` of a table with no ticker column are tickers.

    If not, they are series that all tickers share. A table that could be either is refused.
    ``named`` says that the user gave the values one name, as a wide table needs.
    """
    positions = match_tickers(headers, tickers)
    matched = [name for name, at in zip(headers, positions, strict=True) if at != NO_MATCH]
    exact = set(headers) & set(tickers)
    if 2 * len(matched) > len(headers) or 2 * len(exact) > len(tickers):
        return True
    if exact:
        raise DataError(
            f"{place}: of its {len(headers)} headers only {', '.join(matched[:5])} are "
            "tickers of the prices. Set layout='wide' if each column is a ticker's, or "
            "layout='shared' if they are series that all tickers share."
        )
    known = set(tickers)
    roots = [part for name in headers for part in re.split(r"[ .:_]", name) if part in known]
    has_suffixes = len(roots) == len(headers) > 1  # AAPL US Equity
    is_panel_sized = named or len(headers) >= min(8, max(len(tickers), 4))
    if has_suffixes or (look_like_tickers(headers) and is_panel_sized):
        error = no_match(place, headers, tickers)
        raise DataError(f"{error} If these are series that all tickers share, set layout='shared'.")
    return False


def look_like_tickers(headers: Sequence[str]) -> bool:
    """Say whether several headers are all spelled as tickers are."""
    return len(headers) > 1 and all(map(_LIKE_A_TICKER.fullmatch, headers))


def _security_column(names: Mapping[int, str], body: pd.DataFrame, headed: list[int]) -> int | None:
    """Return the column that tells a price file's securities apart.

    That is their permanent identifier, if a ticker changes or is used again.
    """
    ticker = next(iter(headed), None)
    if ticker is not None:
        rank = header_rank(names[ticker])
        if rank < _FIRST_CHANGING:
            return ticker
        if rank >= _FIRST_LOOSE and body[ticker].nunique() < 2:
            ticker = None
    permanent = [n for n, name in names.items() if PERMANENT_ID.fullmatch(squeezed(name))]
    if not permanent:
        return ticker
    identifier = permanent[0]
    pairs = body[[identifier, identifier if ticker is None else ticker]]
    pairs = pairs.set_axis(["id", "name"], axis=1).drop_duplicates().apply(as_words)
    pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
    is_one_to_one = ticker is not None and pairs["id"].is_unique and pairs["name"].is_unique
    return identifier if len(pairs) > 1 and not is_one_to_one else ticker


def _distinct(cells: pd.Series) -> list[str]:
    words = as_words(pd.Series(cells.unique()))
    return list(words[words != ""].unique())
