"""Which column of a price table holds what: for one ticker, long, wide, or under two headers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.meanings import Headed, quoted, read_header
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.cells import as_text, is_number, sample
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.shape import ticker_column
from quantbag.market.tabular.time_columns import is_written_date
from quantbag.market.tabular.vocabulary import (
    NUMERIC,
    RETURNS,
    SOURCES,
    Meaning,
    field_of,
    header_rank,
    likely_source,
    meaning,
    ticker_and_field,
)

_NOT_TICKERS = re.compile(
    r"(?i)^(ask|offer|vwap)(\b|_|close|price)|open.?int|market.?cap|outstanding|net.?assets"
)
_NOT_PRICES = re.compile(r"(?i)return|(?<!ex)change|\bchg|(\b|_)(pct|rets?)(\b|_)|yield|%")
Fields = dict[str, int]
"""The column of each numeric field."""


@dataclass(frozen=True)
class Layout:
    """Positions of columns in a table."""

    kind: Literal["one ticker", "long", "wide", "fields by ticker"]
    header: list[str]
    date: int
    clock: int | None
    ticker: int | None
    fields: dict[str, Fields]
    """Each ticker's fields. The ticker is "" where a column or the source's name gives it."""


def find_layout(table: RawTable, options: ReadOptions) -> Layout:
    """Work out how a table of prices, or of returns, is laid out."""
    headed = read_header(table, options)
    if options.returns:
        layout = _returns_layout(table, headed)
    else:
        layout = (
            _under_two_headers(table, headed)
            or _with_a_close(table, headed, options)
            or _under_joined_headers(table, headed)
            or _wide_closes(table, headed)
        )
    _check_one_calendar(table, layout)
    return layout


def no_close(table: RawTable, header: list[str]) -> DataError:
    """Build the error for a table in which no column is plainly the close."""
    return DataError(
        f"{table.place}: cannot tell which of the columns {quoted(header)} holds the close. Name "
        f"it with {option('columns', 'close:HEADER')}, and likewise the open, high, low and "
        "volume."
    )


def not_prices(table: RawTable, column: str) -> DataError:
    """Build the error for a column that seems to hold returns."""
    return DataError(
        f"{table.place}: the column {column!r} seems to hold returns or rates, not prices. If they "
        f'are returns, set {option("returns", "fraction")} (0.01 for 1%) or returns="percent" (1 '
        'for 1%). If a column does hold prices, name it with columns="close:HEADER".'
    )


def _returns_layout(table: RawTable, headed: Headed) -> Layout:
    """Find a column headed as returns, perhaps beside tickers; or else one for each ticker."""
    plainest: dict[str, int] = {}
    for column in sorted(headed.meanings, key=lambda n: (headed.meanings[n], n)):
        plainest.setdefault(headed.meanings[column].field, column)
    ticker = plainest.get("ticker")
    others = [n for n in headed.others if _is_named(headed.header[n]) and n != ticker]
    if len(others) == 1 and (ticker is not None or others[0] in headed.meanings):
        plainest["total_return"] = others[0]
    if "total_return" in plainest:
        return _by_rows(
            headed, ticker, {name: plainest[name] for name in RETURNS if name in plainest}
        )
    if ticker is not None or not others:
        raise DataError(
            f"{table.place}: cannot tell which of the columns {quoted(headed.header)} holds the "
            f"returns. Name it with {option('columns', 'total_return:HEADER')}."
        )
    return _by_columns(table, headed, others, "total_return")


def _under_two_headers(table: RawTable, headed: Headed) -> Layout | None:
    """Find fields in the header with their tickers on the row beside it, as yfinance writes."""
    row = _ticker_row(table, headed)
    if not row:
        return None
    merged_header = _spread(headed.header)
    header = [merged_header[n] if row[n] else name for n, name in enumerate(headed.header)]
    meanings = {n: headed.meanings.get(n) or meaning(header[n]) for n in headed.others}
    tickers = _spread(row)
    fields = _fields_by_ticker(table, header, meanings, {n: tickers[n] for n in headed.others})
    if not fields:
        return None
    return Layout("fields by ticker", header, headed.date, headed.clock, None, fields)


def _with_a_close(table: RawTable, headed: Headed, options: ReadOptions) -> Layout | None:
    """Find the fields of one ticker, or of a long table."""
    header = headed.header
    fields = _best_fields(table, header, headed.meanings, headed.others)
    if not _has_close(fields):
        return None
    for column in headed.others:
        source = None if column in headed.meanings else likely_source(header[column])
        if source is None or (source == "volume" and _holds_words(table, column)):
            continue
        if source not in fields or (_is_any_return(header[fields[source]]) and not options.columns):
            fields[source] = column
    names = headed.canonical_names
    ticker = ticker_column({n: names[n] for n in headed.others}, table.body, None)
    return _by_rows(headed, ticker, fields)


def _under_joined_headers(table: RawTable, headed: Headed) -> Layout | None:
    """Find headers that each name a ticker and a field, such as ``AAPL.Close``."""
    tickers = {}
    meanings = {}
    for column in headed.others:
        halves = ticker_and_field(headed.header[column])
        if halves:
            tickers[column] = halves[0]
            meanings[column] = meaning(halves[1])
    fields = _fields_by_ticker(table, headed.header, meanings, tickers)
    if not fields:
        return None
    return Layout("fields by ticker", headed.header, headed.date, headed.clock, None, fields)


def _wide_closes(table: RawTable, headed: Headed) -> Layout:
    """Take each header for a ticker, unless one of them is plainly something else."""
    header = headed.header
    known = {n: headed.meanings[n].field for n in headed.others if n in headed.meanings}
    columns = [n for n in headed.others if n not in known and _is_named(header[n])]
    returns = [n for n, field in known.items() if field in RETURNS]
    if returns:
        raise not_prices(table, header[returns[0]])
    has_other_fields = any(field not in ("date", "time") for field in known.values())
    if has_other_fields or not columns or any(_NOT_TICKERS.search(header[n]) for n in columns):
        raise no_close(table, header)
    for column in columns:
        if _NOT_PRICES.search(header[column]):
            raise not_prices(table, header[column])
    return _by_columns(table, headed, columns, "close")


def _by_rows(headed: Headed, ticker: int | None, fields: Fields) -> Layout:
    if ticker is None:
        return Layout("one ticker", headed.header, headed.date, headed.clock, None, {"": fields})
    return Layout("long", headed.header, headed.date, headed.clock, ticker, {"": fields})


def _by_columns(table: RawTable, headed: Headed, columns: list[int], field: str) -> Layout:
    tickers = pd.Index([headed.header[n] for n in columns])
    if tickers.has_duplicates:
        twice = tickers[tickers.duplicated()][0]
        raise DataError(f"{table.place}: two columns are named {twice!r}. Remove or rename one.")
    fields = {headed.header[n]: {field: n} for n in columns}
    return Layout("wide", headed.header, headed.date, headed.clock, None, fields)


def _best_fields(
    table: RawTable,
    header: list[str],
    meanings: Mapping[int, Meaning | None],
    columns: Iterable[int],
) -> Fields:
    """Choose for each numeric field the one of ``columns`` with the plainest header."""
    known_columns = [(meanings.get(n), n) for n in columns]
    ranked = sorted((known, n) for known, n in known_columns if known and known.field in NUMERIC)
    fields: Fields = {}
    for known, column in ranked:
        first = fields.setdefault(known.field, column)
        is_tie = first != column and meanings[first] == known
        if is_tie and known.field not in ("volume", *SOURCES):
            raise DataError(
                f"{table.place}: columns {first + 1} and {column + 1} both hold the {known.field}. "
                "Remove one, or name every column in order with "
                f"{option('columns', 'date,open,high,low,close,skip')}."
            )
    adjusted_for = header[fields["adj_close"]].lower() if "adj_close" in fields else ""
    if "dividend" in fields and "split" in adjusted_for and "div" not in adjusted_for:
        fields["close"] = fields.pop("adj_close")  # Its dividends are still to be added.
    return fields


def _fields_by_ticker(
    table: RawTable,
    header: list[str],
    meanings: Mapping[int, Meaning | None],
    tickers: dict[int, str],
) -> dict[str, Fields]:
    """Choose the fields of each ticker that has a close. ``tickers`` gives each column's."""
    columns_of = defaultdict(list)
    for column, ticker in tickers.items():
        if ticker:
            columns_of[ticker].append(column)
    fields_of = {
        ticker: _best_fields(table, header, meanings, columns)
        for ticker, columns in columns_of.items()
    }
    return {ticker: fields for ticker, fields in fields_of.items() if _has_close(fields)}


def _has_close(fields: Fields) -> bool:
    return "close" in fields or "adj_close" in fields


def _holds_words(table: RawTable, column: int) -> bool:
    cells = sample(table.body[column].head(20))
    return 2 * sum(map(is_number, cells)) < len(cells)


def _is_any_return(header: str) -> bool:
    """Say whether a column is only called "return" or the like, and so may omit dividends."""
    return field_of(header) == "total_return" and header_rank(header) >= header_rank("return")


def _is_named(header: str) -> bool:
    return bool(header) and not re.match(r"Unnamed: \d|index$", header)


def _check_one_calendar(table: RawTable, layout: Layout) -> None:
    """Refuse tables pasted side by side whose dates differ.

    One's prices would be filed under the other's dates.
    """
    header = layout.header
    body = table.body
    has_many_tickers = len(layout.fields) > 1
    if not has_many_tickers and header.count(header[layout.date]) == 1:
        return
    used = {n for fields in layout.fields.values() for n in fields.values()}
    for column, cells in enumerate(body.head(5).to_numpy(object).T):
        is_twin = header[column] == header[layout.date] != ""
        if not (is_twin or (has_many_tickers and any(map(is_written_date, cells)))):
            continue
        left, right = sorted((column, layout.date))
        if any(left < n < right for n in used) and right < max(used):
            differs = as_text(body[left]) != as_text(body[right])
            if differs.any():
                raise DataError(
                    f"{table.at(differs.idxmax())}: columns {left + 1} and {right + 1} hold "
                    "different dates, as when tables are pasted side by side. Save each to its "
                    "own file, or line them up on one column of dates."
                )


def _ticker_row(table: RawTable, headed: Headed) -> list[str] | None:
    """Return a second header row that is labelled as tickers or tells repeated fields apart.

    A row of units is neither.
    """
    header = headed.header
    others = set(headed.others)
    closes = [header[n] for n in others if field_of(header[n]) in ("close", "adj_close")]
    repeats_a_close = len(set(closes)) < len(closes)
    for neighbour in table.neighbours:
        row = (neighbour + [""] * len(header))[: len(header)]
        is_labelled = field_of(row[headed.date]) == "ticker"
        if (is_labelled or table.is_typed or repeats_a_close) and any(row[n] for n in others):
            # Tables side by side have each ticker's name above its dates.
            return [name if n in others or not is_labelled else "" for n, name in enumerate(row)]
    return None


def _spread(row: list[str]) -> list[str]:
    """Fill merged cells: each name stands for the empty cells after it."""
    names = row.copy()
    for n in range(1, len(names)):
        names[n] = names[n] or names[n - 1]
    return names
