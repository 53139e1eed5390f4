"""A broker's positions and executions, read from its own exports."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.live import broker_tables, sides
from quantbag.live.broker_tables import FILLED, PRICE, QUANTITY, TICKER, TIME, Section
from quantbag.market import ReadOptions
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.numbers import parse_count
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.vocabulary import squeezed
from quantbag.settings import plain
from quantbag.storage import user_path
from quantbag.timing import Floats

MOST_MEGABYTES = {"holdings": 1, "fills": 20}
LARGEST = 1e15

_EXECUTION_ID = (
    "execution id", "exec id", "execid", "ibexecid", "trade id", "tradeid", "fill id",
    "transaction id",
)  # fmt: skip
_ORDER_ID = ("id", "order id", "orderid", "order number", "order no")
_MONTH = ("contract month", "delivery month", "expiry", "expiration", "exp")
_BARE_MONTH = r"20\d\d-?[01]\d|[A-Za-z]{3}-?(20)?\d\d"
_NO_TRADE = re.compile(
    r"(?i)div|split|interest|transfer|journal|deposit|withdraw|tax|fee|hold|merger|lieu|spin"
)
_NOT_FILLED = re.compile(
    r"(?i)cancel|reject|expire|fail|queued|pending|working|submitted|^open$|^new$"
)
_FEE = re.compile(r"(?i)comm(ission)?s?\b|commission|\bfees?\b|brokerage|stamp duty")
_NO_FEE = re.compile(r"(?i)currency|ccy|asset|rate|%|bps|(net of|after|before) (fee|comm)")
_SUMMARY = re.compile(r"(?i)\b(sub|grand )?totals?\b")
_HOLDING_KEY = re.compile(
    r"(?i)account|acct|portfolio|\blot\b|acquired|(open|purchase|trade).?date"
)
_ALL_OF_THEM = re.compile(r"(?i)|-+|multiple|various|all( .*)?|.*\btotals?\b.*")
"""What stands for the account or the lot on a row that adds up the others."""


def read_holdings(given: Any, options: ReadOptions) -> dict[str, float]:
    """Give shares by ticker, negative for a short.

    ``given`` is a mapping, a table, a file, or a list of files and ``TICKER=SHARES`` items. The
    shares are NaN where a file has none, as for cash.
    """
    if isinstance(given, Mapping | pd.Series):
        return {str(name).strip(): _checked(name, shares) for name, shares in given.items()}
    holdings: dict[str, float] = {}
    items = given if isinstance(given, list | tuple) else [given]
    files = [user_path(item).resolve() for item in items if _is_path(item)]
    if len(set(files)) < len(files):
        raise DataError("A file of holdings is given twice, which would double them. Remove one.")
    typed = [_typed_holding(item) for item in items if isinstance(item, str) and not is_file(item)]
    for item in items:
        if _is_path(item) or not isinstance(item, str):  # Each is another account.
            for ticker, shares in _positions(_sections(item, options, "holdings", QUANTITY)):
                holdings[ticker] = holdings.get(ticker, 0.0) + shares
    for ticker, shares in typed:
        if ticker in holdings:
            raise DataError(f"{ticker} stands twice in the holdings. Give its total once.")
        holdings[ticker] = shares
    return holdings


def read_fills(given: Any, options: ReadOptions) -> list[tuple[pd.DataFrame, Times]]:
    """Read executions from a table, a file or a list of them.

    Each gives a table of ``ticker``, ``shares`` (negative if sold), ``price``, ``fee``, ``id``,
    what the id ``names`` and the row's ``place``, beside the rows' times. An id comes after its
    header and a colon, and names one "execution", all that is filled of an "order" so far, or
    nothing for certain.
    """
    items = given if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, Mapping) for item in items):
        items = [pd.DataFrame(given)]
    sources = [
        item for item in items if _is_path(item) or not hasattr(item, "__len__") or len(item)
    ]
    sheets = [
        section.sheet
        for source in sources
        for section in _sections(source, options, "fills", QUANTITY + FILLED)
    ]
    return list(filter(None, map(_fills_in, sheets)))


def is_file(item: str) -> bool:
    """Whether an item of the holdings names a file."""
    return "=" not in item or item.lower().endswith((".csv", ".tsv", ".txt", ".xlsx"))


def _is_path(item: Any) -> bool:
    return isinstance(item, os.PathLike) or (isinstance(item, str) and is_file(item))


def _checked(name: Any, shares: Any) -> float:
    if not (isinstance(shares, Real) and abs(float(shares)) < LARGEST):
        raise DataError(
            f"The holding of {name} is {shares!r}. Give a number of shares, negative for a short."
        )
    return float(shares)


def _typed_holding(item: str) -> tuple[str, float]:
    ticker, _, text = item.rpartition("=")
    if not ticker.strip() or re.search(r"[,;]|=\s*[-+.\d]", ticker):
        raise DataError(
            f"--holdings {item:.80}: {ticker!r:.80} is not a ticker. Give one ticker for each "
            "number of shares."
        )
    shares = parse_count(text)
    if not abs(shares) < LARGEST:
        raise DataError(f"--holdings {item:.80} has no number of shares. Write 1200, -40 or 0.5.")
    return ticker.strip(), shares


def _sections(source: Any, options: ReadOptions, what: str, expect: Iterable[str]) -> list[Section]:
    found = None
    if isinstance(source, str | os.PathLike):
        path: Path = user_path(source)
        if path.is_file() and path.stat().st_size > MOST_MEGABYTES[what] * 10**6:
            raise DataError(
                f"{path} is over {MOST_MEGABYTES[what]} MB, too large for {what}. Export less."
            )
        if path.is_file():
            found = broker_tables.sections(path, options, what)
    elif not hasattr(source, "columns"):
        raise DataError(f"{what} = {source!r:.80}: give a file or a DataFrame.")
    if found is None:
        place = f"The {what}"
        sheet = Sheet.of(
            source, options, place, expect=expect, needs_rows=False, every_section=True
        )
        found = [Section("", sheet)]
    return [Section(title, broker_tables.counted_once(sheet)) for title, sheet in found]


def _column(sheet: Sheet, headers: Iterable[str], *, numbers: bool = False) -> int | None:
    """Find the first of these headers. "Position" may hold a side, and "Filled" a time."""
    for header in headers:
        column = sheet.named(header)
        if column is None:
            continue
        cells = sheet.texts(column)
        has_digits = cells.str.contains(r"\d").any() or not cells.str.contains(r"[^\W\d]").any()
        if not numbers or (has_digits and column not in sheet.date_columns):
            return column
    return None


def _required(sheet: Sheet, column: int | None, name: str, example: str) -> int:
    if column is None:
        headers = ", ".join(filter(None, sheet.names.values()))[:200]
        raise DataError(
            f"{sheet.place} needs a header with a column of {name}, such as {example}. "
            f"It has: {headers or 'none'}."
        )
    return column


def _quantities(sheet: Sheet, column: int) -> Floats:
    quantities: Floats = sheet.numbers(column, counts=True, finite=True).to_numpy(float)
    if (np.abs(quantities) >= LARGEST).any():
        row = int(np.nanargmax(np.abs(quantities)))
        raise DataError(f"{sheet.at(row)} has {quantities[row]:g} shares. Correct the cell.")
    return quantities


def _names(sheet: Sheet, ticker_column: int) -> pd.Series:
    """Give each row's ticker, and after a future's root any month that stands in its own column."""
    tickers = sheet.texts(ticker_column)
    month_column = sheet.named(*_MONTH)
    if month_column is None:
        return tickers
    months = sheet.texts(month_column).str.replace(r"[ ']", "", regex=True)
    is_root = (tickers != "") & ~tickers.str.contains(r"\d$")
    return tickers.mask(is_root & months.str.fullmatch(_BARE_MONTH), tickers + " " + months)


def _positions(sections: list[Section]) -> Iterator[tuple[str, float]]:
    for section in sections:
        for ticker, shares in _holdings_in(section.sheet):
            yield ticker, -abs(shares) if section.is_of_shorts else shares


def _holdings_in(sheet: Sheet) -> Iterator[tuple[str, float]]:
    ticker_column = _required(sheet, _column(sheet, TICKER), "tickers", "ticker or symbol")
    long_column = sheet.named("long quantity", "long qty", "long")
    short_column = sheet.named("short quantity", "short qty", "short")
    if long_column is not None and short_column is not None:
        shorts = np.nan_to_num(np.abs(_quantities(sheet, short_column)))
        shares = np.nan_to_num(_quantities(sheet, long_column)) - shorts
    else:
        column = _column(sheet, QUANTITY, numbers=True)
        column = _required(sheet, column, "shares", "shares or quantity")
        words = sides.side_words(sheet, ticker_column, of_fills=False)
        shares = sides.signed(sheet, _quantities(sheet, column), words, of_fills=False)
        if words is None:
            sides.refuse_signs_in_money(sheet, shares, of_fills=False)

    # One ticker may have several rows, if something shows that they are different holdings.
    keys = [column for column, name in sheet.names.items() if _HOLDING_KEY.search(name)]
    lines = pd.Series(sheet.table.body.index)
    sections = (lines.diff() > 1).cumsum() if lines.dtype.kind == "i" else lines.map(lambda _: 0)
    rows = zip(_names(sheet, ticker_column), shares, sections, *map(sheet.texts, keys), strict=True)
    parts: dict[str, list[float]] = defaultdict(list)
    totals: dict[str, list[float]] = defaultdict(list)
    seen = set()
    for row, (ticker, quantity, section, *where) in enumerate(rows):
        if not ticker or _SUMMARY.search(ticker):
            label = " ".join(sheet.texts(column)[row] for column in sheet.names)
            if abs(quantity) > 0 and not re.search(r"(?i)total|cash|\bsum\b", label):
                raise DataError(f"{sheet.at(row)} has {quantity:g} shares and no ticker. Add it.")
            continue
        key = (ticker, quantity < 0, section, *where)
        if key in seen and not math.isnan(quantity):
            raise DataError(
                f"{sheet.at(row)}: {ticker} stands twice in the holdings. Give its total once, or "
                "add a column that names the accounts."
            )
        seen.add(key)
        may_be_total = any(map(_ALL_OF_THEM.fullmatch, where))
        (totals if may_be_total else parts)[ticker].append(quantity)
    for ticker in {**parts, **totals}:
        in_parts = sum(parts[ticker])
        in_totals = sum(totals[ticker])
        yield ticker, in_totals if math.isclose(in_parts, in_totals) else in_parts + in_totals


def _fills_in(sheet: Sheet) -> tuple[pd.DataFrame, Times] | None:
    ticker_column = _required(sheet, _column(sheet, TICKER), "tickers", "ticker or symbol")
    if not len(sheet):
        return None
    filled_column = _column(sheet, FILLED, numbers=True)
    quantity_column = _column(sheet, FILLED + QUANTITY, numbers=True)
    quantity_column = _required(sheet, quantity_column, "quantities", "quantity")
    price_column = _required(sheet, _column(sheet, PRICE, numbers=True), "prices", "price")
    words = sides.side_words(sheet, ticker_column, of_fills=True)

    # An export of activity also has dividends, transfers, totals and orders that never filled.
    tickers = sheet.texts(ticker_column)
    is_trade = (tickers != "") & ~tickers.map(_SUMMARY.search).astype(bool)
    if words is not None:
        is_trade &= words.map(sides.side_of).notna() | ~words.map(_NO_TRADE.search).astype(bool)
    status_column = sheet.named("status", "order status", "state")
    if status_column is not None and filled_column is None:
        is_trade &= ~sheet.texts(status_column).map(_NOT_FILLED.search).astype(bool)
    kept = is_trade.to_numpy(bool, copy=True)
    if kept.any():
        kept[kept] = np.abs(_quantities(sheet[kept], quantity_column)) > 0
    id_column = sheet.named(*_EXECUTION_ID, *_ORDER_ID)
    names = _what_ids_name(sheet, has_filled=filled_column is not None)
    if id_column is not None and names:  # Exports that overlap may have been pasted together.
        kept &= (
            ~sheet.table.body.duplicated().to_numpy() | (sheet.texts(id_column) == "").to_numpy()
        )
    if not kept.any():
        return None
    sheet = sheet[kept]
    quantities = _quantities(sheet, quantity_column)
    if words is not None:
        words = words[kept].reset_index(drop=True)
    elif (quantities > 0).all():
        sides.refuse_unread_sides(sheet, ticker_column)
        sides.refuse_signs_in_money(sheet, quantities, of_fills=True)

    prices = sheet.numbers(price_column, finite=True).to_numpy(float)
    if np.isnan(prices).any():
        raise DataError(f"{sheet.at(int(np.isnan(prices).argmax()))} has no price. Add it.")
    ids = pd.Series("", range(len(sheet))) if id_column is None else sheet.texts(id_column)
    if id_column is not None:  # Only ids under one header can be compared.
        ids = ids.mask(ids != "", f"{squeezed(sheet.names[id_column])}:" + ids)
    table = {
        "ticker": _names(sheet, ticker_column),
        "shares": sides.signed(sheet, quantities, words, of_fills=True),
        "price": prices,
        "fee": _fees(sheet),
        "id": ids,
        "names": names,
        "place": [sheet.at(row) for row in range(len(sheet))],
    }
    dated = (sheet.named(header) for header in TIME)
    time_column = next((column for column in dated if column in sheet.date_columns), None)
    if time_column is None:
        time_column = sheet.time_column() if sheet.date_columns else sheet.named(*TIME)
    return pd.DataFrame(table), sheet.times(_required(sheet, time_column, "dates", "date"))


def _what_ids_name(sheet: Sheet, *, has_filled: bool) -> str:
    """A list of orders has the quantity filled beside the quantity ordered."""
    if sheet.named(*_EXECUTION_ID) is not None:
        return "execution"
    has_ordered = sheet.named(*QUANTITY, "total qty", "order qty") is not None
    has_status = sheet.named("status", "order status") is not None
    return "order" if has_filled and (has_ordered or has_status) else ""


def _fees(sheet: Sheet) -> Floats:
    """Add up the commissions and fees. Some brokers write them as negative amounts."""
    columns = [
        column
        for column, name in sheet.names.items()
        if _FEE.search(name.replace("_", " ")) and not _NO_FEE.search(name.replace("_", " "))
    ]
    totals = [column for column in columns if "total" in plain(sheet.names[column])]
    fees = np.zeros(len(sheet))
    for column in totals[:1] or columns:
        amounts = np.nan_to_num(sheet.numbers(column, finite=True).to_numpy(float))
        fees += amounts if amounts.sum() >= 0 else -amounts
    return fees
