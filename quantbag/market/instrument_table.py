"""Reading a user's table of instruments."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.instruments import Kind, as_currency
from quantbag.market.options import ReadOptions
from quantbag.market.prices import Listing
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import NO_MATCH, match_tickers, no_match
from quantbag.settings import plain, unknown

Facts = dict[str, Any]
"""What the table says of one ticker, as fields of ``Listing``."""
DEFAULT = "default"
"""The row for what the other rows leave out."""
HEADERS = {
    "kind": ("kind", "type", "instrument_type", "security_type", "sec_type"),
    "currency": ("currency", "ccy"),
    "multiplier": ("multiplier", "point_value", "pointsize", "point_size", "contract_size"),
    "lot": ("lot", "lot_size", "board_lot"),
    "margin": ("margin", "initial_margin"),
}
KINDS: dict[str, Kind] = {
    **{kind: kind for kind in get_args(Kind)},
    **dict.fromkeys(("shares", "stock", "stk", "equity", "etf", "fund", "mutualfund"), "share"),
    **dict.fromkeys(("futures", "fut"), "future"),
    **dict.fromkeys(("fx", "forex", "pair", "currency_pair"), "currency"),
    **dict.fromkeys(("crypto", "cryptocurrency"), "coin"),
}
"""By the words of users, brokers and Yahoo."""
_TICKER_HEADERS = ("ticker", "symbol", "instrument", "root", "code", "name")


def read_instruments(options: ReadOptions) -> dict[str, Facts]:
    """Return what the option ``instruments`` says of each name in it."""
    source: Any = options.instruments
    if not source:
        return {}
    if not isinstance(source, str | os.PathLike):
        source = pd.DataFrame.from_dict(source, orient="index").rename_axis("ticker")
    expected = [header for headers in HEADERS.values() for header in headers]
    reading = ReadOptions(encoding=options.encoding)
    sheet = Sheet.of(source, reading, "The instruments", expect=expected)
    columns = {field: sheet.named(*headers) for field, headers in HEADERS.items()}
    fields = {field: column for field, column in columns.items() if column is not None}
    _check_headers(sheet, fields)
    named = sheet.named(*_TICKER_HEADERS)
    names = sheet.texts(0 if named is None else named)
    if names.duplicated().any():
        row = int(names.duplicated().argmax())
        raise DataError(f"{sheet.at(row)} repeats {names[row]!r}. Keep one row for each ticker.")
    table: dict[str, Facts] = {name: {} for name in names}
    for field, column in fields.items():
        for name, value in zip(names, _values(sheet, field, column), strict=True):
            if value is not None:
                table[name][field] = value
    return table


def facts_by_ticker(table: Mapping[str, Facts], tickers: list[str]) -> dict[str, Facts]:
    """Match the table's rows to ``tickers``. It may have others, but must have one of them."""
    names = [name for name in table if plain(name) != DEFAULT]
    default = next((table[name] for name in table if plain(name) == DEFAULT), {})
    positions = match_tickers(tickers, names)
    if names and not default and (positions == NO_MATCH).all():
        raise no_match("The table of instruments", names, tickers)
    return {
        ticker: default if position == NO_MATCH else default | table[names[position]]
        for ticker, position in zip(tickers, positions, strict=True)
    }


def with_facts(listing: Listing, facts: Facts) -> Listing:
    """Return the listing with what the table says in place of what was inferred."""
    return replace(listing, **facts) if facts else listing


def _check_headers(sheet: Sheet, fields: dict[str, int]) -> None:
    """Refuse a table with none of the fields, or with a header that is nearly one of them."""
    others = [name for column, name in sheet.names.items() if column not in fields.values()]
    for name in others:
        if difflib.get_close_matches(plain(name), set(HEADERS) - set(fields), cutoff=0.8):
            raise DataError(f"{sheet.place} has an {unknown('column', name, HEADERS)}")
    if not fields:
        raise DataError(
            f"{sheet.place} has the columns {', '.join(others)}. Give a row for each ticker, and "
            f"any of the columns {', '.join(HEADERS)}."
        )


def _values(sheet: Sheet, field: str, column: int) -> list[Any]:
    """Parse one column; None where a cell is empty."""
    if field in ("kind", "currency"):
        cells: list[Any] = [text or None for text in sheet.texts(column)]
    else:
        numbers = sheet.numbers(column, finite=True, counts=True)
        cells = [None if np.isnan(number) else float(number) for number in numbers]
    for row, cell in enumerate(cells):
        try:
            cells[row] = None if cell is None else _checked(field, cell)
        except ValueError as error:
            raise DataError(f"{sheet.at(row)}: {str(error).rstrip('.')}.") from None
    return cells


def _checked(field: str, value: Any) -> Any:
    if field == "currency":
        return as_currency(value)
    if field == "kind":
        if plain(value) not in KINDS:
            raise ValueError(unknown("kind", value, get_args(Kind)))
        return KINDS[plain(value)]
    if not value > 0:
        raise ValueError(f"the {field} is {value:g}. Give a number above zero, or leave it empty")
    return value
