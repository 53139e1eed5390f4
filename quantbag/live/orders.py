"""From target weights to orders that a person can send: whole quoted shares at quoted prices."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.live.forward import rows_of
from quantbag.market import Prices
from quantbag.settings import plain

MAX_FILE_BYTES = 1_000_000
TICKER_HEADERS = ("ticker", "symbol")
SHARES_HEADERS = ("shares", "quantity", "qty")


@dataclass(frozen=True, eq=False)
class Orders:
    table: pd.DataFrame
    """A row for each ``model`` and ``ticker``: its ``weight``, the last quoted ``price``, the shares ``held`` and the
    ``shares`` to buy, negative to sell. Models are alternatives: each starts from the same holdings."""
    outside: dict[str, float]
    """Holdings in tickers for which the study has no signal. They get no order."""
    currency: str | None
    """Of the prices, and so of the capital, where the source says."""

    def to_dict(self) -> dict[str, Any]:
        return {"orders": rows_of(self.table), "outside_holdings": self.outside, "currency": self.currency}


def make_orders(signals: pd.DataFrame, prices: Prices, capital: float, holdings: Mapping[str, float]) -> Orders:
    """Targets are rounded towards zero, so that none exceeds its weight. A weight of NaN orders nothing."""
    check_capital(capital)
    currencies = {currency: ticker for ticker in prices.tickers if (currency := prices.listing(ticker).currency)}
    if len(currencies) > 1:
        examples = ", ".join(f"{ticker} in {currency}" for currency, ticker in currencies.items())
        raise DataError(f"Orders need one currency, and the quotes have several: {examples}. Use the weights instead.")
    signalled = set(signals["ticker"])
    by_capitals = {ticker.upper(): ticker for ticker in signalled}
    held: dict[str, float] = {}
    for name, shares in holdings.items():
        ticker = name if name in signalled else by_capitals.get(str(name).strip().upper(), name)
        if not (isinstance(shares, Real) and math.isfinite(shares)):
            raise DataError(f"The holding of {name} is {shares!r}. Give a number of shares, negative for a short.")
        if ticker in held:
            raise DataError(f"{ticker} stands twice in the holdings. Give its total once.")
        held[ticker] = float(shares)
    table = signals[["model", "ticker", "weight"]].assign(
        price=signals["ticker"].map(prices.quoted_close.ffill().iloc[-1]).astype(float),
        held=signals["ticker"].map(held).astype(float).fillna(0.0),
    )
    target = _whole(table["weight"] * capital / table["price"])
    table = table.assign(shares=_whole(target - table["held"]).fillna(0).map(int))
    outside = {ticker: shares for ticker, shares in held.items() if shares and ticker not in signalled}
    return Orders(table, outside, next(iter(currencies), None))


def _whole(shares: pd.Series) -> pd.Series:
    return np.trunc(shares.round(9))


def check_capital(capital: float) -> None:
    if not (isinstance(capital, Real) and 0 < capital < 1e15):
        raise DataError(f"The capital is {capital!r}. Give the account's value as a positive number, such as 25000.")


def read_holdings(items: Iterable[str]) -> dict[str, float]:
    """Shares by ticker, from items that are each ``TICKER=SHARES`` or the path of a CSV file."""
    holdings: dict[str, float] = {}
    for item in items:
        ticker, _, shares = item.rpartition("=")
        rows = _rows(Path(item).expanduser()) if is_file(item) else [(f"--holdings {item}", ticker.strip(), shares)]
        for place, ticker, shares in rows:
            if not ticker or re.search(r"[,;]|=\s*[-+.\d]", ticker):
                raise DataError(f"{place}: {ticker!r} is not a ticker. Give one ticker for each number of shares.")
            if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", shares.strip()):
                raise DataError(f"{place}: {shares!r} is not a plain number of shares. Write it as 1200, -40 or 0.5.")
            if ticker in holdings:
                raise DataError(f"{place}: {ticker} stands twice in the holdings. Give its total once.")
            holdings[ticker] = float(shares)
    return holdings


def is_file(item: str) -> bool:
    """Whether an item of the holdings names a file."""
    return "=" not in item or item.lower().endswith((".csv", ".tsv", ".txt"))


def _rows(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each line's place, ticker and shares."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"{path} is over 1 MB, too large for holdings. Give a row for each ticker.")
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        delimiter = max(",;\t", key=next(filter(str.strip, lines), "").count)
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except OSError as error:
        raise DataError(f"Cannot read the holdings {path}: {error.strerror}. Give a file, or TICKER=SHARES.") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} is not CSV text in UTF-8 ({error}). Save it as CSV UTF-8.") from None
    numbered = [(number, row) for number, row in enumerate(rows, 1) if any(row)]
    header = [plain(cell) for cell in numbered[0][1]] if numbered else []
    columns = [[n for n, name in enumerate(header) if name in names] for names in (TICKER_HEADERS, SHARES_HEADERS)]
    if list(map(len, columns)) != [1, 1]:
        raise DataError(f"{path} needs a header with one column ticker and one column shares. It has {header}.")
    for number, row in numbered[1:]:
        place = f"{path}, line {number}"
        if len(row) <= max(columns)[0] or any(row[len(header) :]):
            raise DataError(f"{place} has {len(row)} cells under {len(header)} headings. Write 1200, not 1,200.")
        ticker, shares = (row[column] for (column,) in columns)
        if delimiter == ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", shares):
            raise DataError(f"{place}: {shares} could be thousands or a fraction. Drop the point, or add a final 0.")
        yield place, ticker, shares
