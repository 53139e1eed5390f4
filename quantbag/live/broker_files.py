"""A broker's positions and executions, read from its own exports."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market import ReadOptions
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.numbers import parse_count
from quantbag.market.tabular.sheet import Sheet
from quantbag.settings import plain
from quantbag.storage import user_path
from quantbag.timing import Floats

MOST_MEGABYTES = {"holdings": 1, "fills": 20}
LARGEST = 1e15

# Of several headers in one file, the earlier one here is used.
_TICKER = (
    "ticker", "symbol", "sym", "tradingsymbol", "instrument", "financial instrument", "code",
    "security", "stock", "contract", "asset",
)  # fmt: skip
_QUANTITY = (
    "shares", "quantity", "qty", "qty #", "qty.", "net quantity", "net qty", "shares held",
    "no. of shares", "number of shares", "units", "position", "pos", "size", "holding",
)  # fmt: skip
_FILLED = (
    "filled quantity", "filled qty", "fill quantity", "fill qty", "executed quantity",
    "executed qty", "exec qty", "quantity filled", "qty filled", "filled",
)  # fmt: skip
_PRICE = (
    "fill price", "filled price", "execution price", "exec price", "executed price", "trade price",
    "tradeprice", "t. price", "filled avg price", "avg fill price", "average fill price",
    "avg price", "average price", "price / share", "price per share", "share price", "price",
)  # fmt: skip
_TIME = (
    "filled at", "filled time", "fill time", "executed at", "execution time", "exec time",
    "trade date", "tradedate", "date/time", "datetime", "transaction date", "activity date",
    "run date", "date", "time",
)  # fmt: skip
_SIDE = ("side", "long/short", "l/s", "buy/sell", "b/s", "direction", "action", "trans code")
_ID = ("execution id", "exec id", "execid", "trade id", "tradeid", "fill id", "id", "order id")

_LONG = re.compile(r"(?i)\b(long|buy|bought|bot|cover|purchased?|reinvest\w*|bt[oc])\b|^[bl]$")
_SHORT = re.compile(r"(?i)\b(short|sell|sold|sld|sale|sshort|st[oc])\b|^ss?$")
_COVER = re.compile(r"(?i)\b(cover|buy|bought)\b")
_NO_TRADE = re.compile(
    r"(?i)div|split|interest|transfer|journal|deposit|withdraw|tax|fee|hold|merger|lieu|spin"
)
_NOT_FILLED = re.compile(r"(?i)cancel|reject|expire|pending|working|submitted|^open$|^new$")
_FEE = re.compile(r"(?i)comm(ission)?s?\b|commission|\bfees?\b|brokerage|stamp duty")
_SUMMARY = re.compile(r"(?i)\b(sub|grand )?totals?\b")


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
            for ticker, shares in _holdings_in(
                _sheet(item, options, "holdings", _QUANTITY)
            ).items():
                holdings[ticker] = holdings.get(ticker, 0.0) + shares
    for ticker, shares in typed:
        if ticker in holdings:
            raise DataError(f"{ticker} stands twice in the holdings. Give its total once.")
        holdings[ticker] = shares
    return holdings


def read_fills(given: Any, options: ReadOptions) -> list[tuple[pd.DataFrame, Times]]:
    """Read executions from a table, a file or a list of them.

    Each gives a table of ``ticker``, ``shares`` (negative if sold), ``price``, ``fee``, ``id`` and
    the row's ``place``, beside the rows' times.
    """
    items = given if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, Mapping) for item in items):
        items = [pd.DataFrame(given)]
    sources = [
        item for item in items if _is_path(item) or not hasattr(item, "__len__") or len(item)
    ]
    sheets = [_sheet(source, options, "fills", _QUANTITY + _FILLED) for source in sources]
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


def _sheet(source: Any, options: ReadOptions, what: str, expect: Iterable[str]) -> Sheet:
    if isinstance(source, str | os.PathLike):
        path: Path = user_path(source)
        if path.is_file() and path.stat().st_size > MOST_MEGABYTES[what] * 10**6:
            raise DataError(
                f"{path} is over {MOST_MEGABYTES[what]} MB, too large for {what}. Export less."
            )
    elif not hasattr(source, "columns"):
        raise DataError(f"{what} = {source!r:.80}: give a file or a DataFrame.")
    return Sheet.of(
        source, options, f"The {what}", expect=expect, needs_rows=False, every_section=True
    )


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


def _side_of(text: str) -> float:
    """Give 1 for long or buy, -1 for short or sell, and NaN for anything else."""
    words = text.replace("_", " ")
    is_long = _LONG.search(words)
    is_short = _SHORT.search(words)
    if is_long and is_short:  # "Buy to cover short", but "Sell long".
        return 1.0 if _COVER.search(words) and is_long.start() < is_short.start() else -1.0
    if is_long or is_short:
        return 1.0 if is_long else -1.0
    return math.nan


def _side_column(sheet: Sheet, ticker_column: int) -> int | None:
    """Find it by its header, or else by its short words, as under "Type"."""
    column = sheet.named(*_SIDE)
    if column is not None:
        return column
    for column, name in sheet.names.items():
        if column == ticker_column or re.search(r"(?i)desc|name|term|period|symbol", name):
            continue
        words = [word for word in sheet.texts(column).unique() if 0 < len(word) <= 15]
        if any(len(word) > 1 and not math.isnan(_side_of(word)) for word in words):
            return column
    return None


def _signed(sheet: Sheet, quantities: Floats, column: int | None) -> Floats:
    """Give each quantity the sign of its row's side. With no side it keeps its own."""
    if column is None:
        return quantities
    words = sheet.texts(column)
    sides = words.map(_side_of).to_numpy(float)
    is_unknown = np.isnan(sides) & (np.abs(quantities) > 0) & (words != "").to_numpy()
    if sheet.named(*_SIDE) == column and is_unknown.any():
        row = int(is_unknown.argmax())
        raise DataError(
            f"{sheet.at(row)}: cannot tell the side from {words[row]!r:.40}. Write long, short, "
            "buy or sell."
        )
    clashes = (sides > 0) & (quantities < 0)
    if clashes.any():
        row = int(clashes.argmax())
        raise DataError(
            f"{sheet.at(row)} says {words[row]!r:.40} beside a quantity of {quantities[row]:g}. "
            "Correct one of them."
        )
    return np.where(sides < 0, -np.abs(quantities), quantities)


def _quantities(sheet: Sheet, column: int) -> Floats:
    quantities: Floats = sheet.numbers(column, counts=True, finite=True).to_numpy(float)
    if (np.abs(quantities) >= LARGEST).any():
        row = int(np.nanargmax(np.abs(quantities)))
        raise DataError(f"{sheet.at(row)} has {quantities[row]:g} shares. Correct the cell.")
    return quantities


def _holdings_in(sheet: Sheet) -> dict[str, float]:
    ticker_column = _required(sheet, _column(sheet, _TICKER), "tickers", "ticker or symbol")
    long_column = sheet.named("long quantity", "long qty", "long")
    short_column = sheet.named("short quantity", "short qty", "short")
    side_column = None
    if long_column is not None and short_column is not None:
        shorts = np.nan_to_num(np.abs(_quantities(sheet, short_column)))
        shares = np.nan_to_num(_quantities(sheet, long_column)) - shorts
    else:
        column = _column(sheet, _QUANTITY, numbers=True)
        column = _required(sheet, column, "shares", "shares or quantity")
        side_column = _side_column(sheet, ticker_column)
        shares = _signed(sheet, _quantities(sheet, column), side_column)

    # One ticker may have several rows, if something shows that they are different holdings.
    keys = [
        column
        for column, name in sheet.names.items()
        if re.search(
            r"(?i)account|acct|portfolio|\blot\b|acquired|(open|purchase|trade).?date", name
        )
    ]
    lines = pd.Series(sheet.table.body.index)
    sections = (lines.diff() > 1).cumsum() if lines.dtype.kind == "i" else lines.map(lambda _: 0)
    rows = zip(sheet.texts(ticker_column), shares, sections, *map(sheet.texts, keys), strict=True)
    holdings: dict[str, float] = {}
    seen = set()
    for row, (ticker, quantity, *where) in enumerate(rows):
        if not ticker or _SUMMARY.search(ticker):
            label = " ".join(sheet.texts(column)[row] for column in sheet.names)
            if abs(quantity) > 0 and not re.search(r"(?i)total|cash|\bsum\b", label):
                raise DataError(f"{sheet.at(row)} has {quantity:g} shares and no ticker. Add it.")
            continue
        key = (ticker, quantity < 0, *where)
        if key in seen and not math.isnan(quantity):
            raise DataError(
                f"{sheet.at(row)}: {ticker} stands twice in the holdings. Give its total once, or "
                "add a column that names the accounts."
            )
        seen.add(key)
        holdings[ticker] = holdings.get(ticker, 0.0) + quantity
    return holdings


def _fills_in(sheet: Sheet) -> tuple[pd.DataFrame, Times] | None:
    ticker_column = _required(sheet, _column(sheet, _TICKER), "tickers", "ticker or symbol")
    if not len(sheet):
        return None
    filled_column = _column(sheet, _FILLED, numbers=True)
    quantity_column = _column(sheet, _FILLED + _QUANTITY, numbers=True)
    quantity_column = _required(sheet, quantity_column, "quantities", "quantity")
    price_column = _required(sheet, _column(sheet, _PRICE, numbers=True), "prices", "price")
    side_column = _side_column(sheet, ticker_column)

    # An export of activity also has dividends, transfers, totals and orders that never filled.
    tickers = sheet.texts(ticker_column)
    is_trade = (tickers != "") & ~tickers.map(_SUMMARY.search).astype(bool)
    if side_column is not None:
        words = sheet.texts(side_column)
        is_trade &= words.map(_side_of).notna() | ~words.map(_NO_TRADE.search).astype(bool)
    status_column = sheet.named("status", "order status")
    if status_column is not None and filled_column is None:
        is_trade &= ~sheet.texts(status_column).map(_NOT_FILLED.search).astype(bool)
    sheet = sheet[is_trade.to_numpy(bool)]
    if len(sheet):
        sheet = sheet[np.abs(_quantities(sheet, quantity_column)) > 0]
    if not len(sheet):
        return None

    prices = sheet.numbers(price_column, finite=True).to_numpy(float)
    if np.isnan(prices).any():
        raise DataError(f"{sheet.at(int(np.isnan(prices).argmax()))} has no price. Add it.")
    id_column = sheet.named(*_ID)
    table = {
        "ticker": sheet.texts(ticker_column),
        "shares": _signed(sheet, _quantities(sheet, quantity_column), side_column),
        "price": prices,
        "fee": _fees(sheet),
        "id": "" if id_column is None else sheet.texts(id_column),
        "place": [sheet.at(row) for row in range(len(sheet))],
    }
    dated = (sheet.named(header) for header in _TIME)
    time_column = next((column for column in dated if column in sheet.date_columns), None)
    if time_column is None:
        time_column = sheet.time_column() if sheet.date_columns else sheet.named(*_TIME)
    return pd.DataFrame(table), sheet.times(_required(sheet, time_column, "dates", "date"))


def _fees(sheet: Sheet) -> Floats:
    """Add up the commissions and fees. Some brokers write them as negative amounts."""
    columns = [
        column
        for column, name in sheet.names.items()
        if _FEE.search(name.replace("_", " "))
        and not re.search(r"(?i)currency|ccy|asset|rate", name)
    ]
    totals = [column for column in columns if "total" in plain(sheet.names[column])]
    fees = np.zeros(len(sheet))
    for column in totals[:1] or columns:
        amounts = np.nan_to_num(sheet.numbers(column, finite=True).to_numpy(float))
        fees += amounts if amounts.sum() >= 0 else -amounts
    return fees
