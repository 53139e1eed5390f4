"""From target weights to orders that a person can send: whole quoted shares at quoted prices."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.live.levels import LEVELS
from quantbag.market import Prices, ReadOptions
from quantbag.market.tabular.cells import TOTALS
from quantbag.market.tabular.grid import read_table
from quantbag.market.tabular.header_row import Head, Row
from quantbag.market.tickers import match_tickers
from quantbag.settings import plain
from quantbag.storage import user_path
from quantbag.workspace.tables import json_rows

MAX_FILE_BYTES = 1_000_000
LARGEST = 1e15
TICKER_HEADERS = ("ticker", "symbol")
SHARES_HEADERS = ("shares", "quantity", "qty")


@dataclass(frozen=True, eq=False)
class Orders:
    """The trades that ``Update.orders`` asks for.

    Examples
    --------
    >>> import quantbag as qb
    >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
    >>> step.orders(100_000, {"SPY": 10}).outside
    {'SPY': 10.0}
    """

    table: pd.DataFrame
    """A row for each ``model`` and ``ticker``: its ``weight``, the last quoted ``price``, the
    shares ``held`` and the ``shares`` to buy, negative to sell. ``unfilled`` is what the cap on
    volume leaves for later bars, and the levels are those of ``Update.targets``. Models are
    alternatives: each starts from the same holdings.
    """
    outside: dict[str, float]
    """Holdings in tickers for which the study has no signal. They get no order."""
    currency: str | None
    """Of the prices, and so of the capital, where the source says."""
    withheld: list[str]
    """The tickers that would have an order, but for their stale prices."""

    def to_dict(self) -> dict[str, Any]:
        """What ``--capital`` adds to the output of ``quantbag update --json``.

        :meta private:
        """
        facts = {
            "outside_holdings": self.outside,
            "currency": self.currency,
            "withheld": self.withheld,
        }
        return {"orders": json_rows(self.table)} | facts


def make_orders(
    signals: pd.DataFrame,
    prices: Prices,
    capital: float,
    holdings: Mapping[str, float],
    *,
    stale: Collection[str] = (),
) -> Orders:
    """Targets are rounded towards zero, so that none exceeds its weight.

    A weight of NaN orders nothing.
    """
    check_capital(capital)
    currencies = {
        currency: ticker
        for ticker in prices.tickers
        if (currency := prices.listing(ticker).currency)
    }
    if len(currencies) > 1:
        examples = ", ".join(f"{ticker} in {currency}" for currency, ticker in currencies.items())
        raise DataError(
            f"Orders need one currency, and the quotes have several: {examples}. Use the weights "
            "instead."
        )
    signalled = set(signals["ticker"])
    tickers = sorted(signalled)
    held: dict[str, float] = {}
    places = match_tickers([str(name).strip() for name in holdings], tickers)
    for (name, shares), place in zip(holdings.items(), places, strict=True):
        ticker = tickers[place] if place >= 0 else name
        if not (isinstance(shares, Real) and abs(float(shares)) < LARGEST):
            raise DataError(
                f"The holding of {name} is {shares!r}. Give a number of shares, negative for a "
                "short."
            )
        if ticker in held:
            raise DataError(f"{ticker} stands twice in the holdings. Give its total once.")
        held[ticker] = float(shares)
    table = signals.filter(["model", "ticker", "weight", *LEVELS]).assign(
        price=signals["ticker"].map(prices.quoted_close.ffill().iloc[-1]).astype(float),
        held=signals["ticker"].map(held).astype(float).fillna(0.0),
    )
    target = _whole(table["weight"] * capital / table["price"])
    wanted = _whole(target - table["held"]).fillna(0)
    is_stale = table["ticker"].isin(stale)
    due = wanted.mask(is_stale, 0)
    most = table.get("most_shares", np.inf)
    allowed = due.clip(-most, most)
    table = table.assign(shares=allowed.map(int), unfilled=(due - allowed).map(int))
    withheld = sorted(set(table.loc[is_stale & (wanted != 0), "ticker"]))
    outside = {
        ticker: shares for ticker, shares in held.items() if shares and ticker not in signalled
    }
    return Orders(table, outside, next(iter(currencies), None), withheld)


def _whole(shares: pd.Series) -> pd.Series:
    return np.trunc(shares.round(9))


def check_capital(capital: float) -> None:
    if not (isinstance(capital, Real) and 0 < capital < LARGEST):
        raise DataError(
            f"The capital is {capital!r}. Give the account's value as a positive number, such as "
            "25000."
        )


def read_holdings(items: Iterable[str], encoding: str = "utf-8") -> dict[str, float]:
    """Shares by ticker, from items that are each ``TICKER=SHARES`` or the path of a CSV file."""
    holdings: dict[str, float] = {}
    for item in items:
        ticker, _, text = item.rpartition("=")
        rows = (
            _rows(user_path(item), encoding)
            if is_file(item)
            else [(f"--holdings {item:.80}", ticker.strip(), text)]
        )
        own: list[float] = []
        for place, ticker, text in rows:
            if not ticker or re.search(r"[,;]|=\s*[-+.\d]", ticker):
                raise DataError(
                    f"{place}: {ticker!r:.80} is not a ticker. Give one ticker for each number of "
                    "shares."
                )
            shares = _shares(place, text)
            if plain(ticker) in TOTALS and own and math.isclose(shares, sum(own)):
                continue
            if ticker in holdings:
                raise DataError(
                    f"{place}: {ticker} stands twice in the holdings. Give its total once."
                )
            holdings[ticker] = shares
            own.append(shares)
    return holdings


def _shares(place: str, text: str) -> float:
    """As statements print them.

    A lone comma before three digits could be a decimal mark, and is refused.
    """
    number = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text.strip().replace("−", "-"))
    number = re.sub(r"^\((.*)\)$|^([^-]*)-$", r"-\1\2", number)
    if re.fullmatch(r"[+-]?\d{1,3}((,\d{3}){2,}|(,\d{3})+\.\d*)", number):
        number = number.replace(",", "")
    if not (
        re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", number)
        and abs(float(number)) < LARGEST
    ):
        raise DataError(
            f"{place}: {text!r:.40} is not a plain number of shares. Write it as 1200, -40 or 0.5."
        )
    return float(number)


def is_file(item: str) -> bool:
    """Whether an item of the holdings names a file."""
    return "=" not in item or item.lower().endswith((".csv", ".tsv", ".txt"))


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, str, str]]:
    """Each line's place, ticker and shares."""

    def find_head(rows: Sequence[Row]) -> Head:
        for number, row in enumerate(rows):
            if all(len(found) == 1 for found in _columns(row)):
                return [str(cell).strip() for cell in row], [], number + 1
        raise DataError(f"{path} needs a header with one column ticker and one column shares.")

    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{path} is over 1 MB, too large for holdings. Give a row for each ticker.")
    table = read_table(path, ReadOptions(encoding=encoding), find_head)
    for line, count in table.ragged.items():
        raise DataError(
            f"{table.at(line)} has {count} cells under {len(table.header)} headings. Write 1200, "
            "not 1,200."
        )
    for line, row in table.body.iterrows():
        ticker, shares = (str(row[column]).strip(' "') for (column,) in _columns(table.header))
        if table.separator == ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", shares):
            raise DataError(
                f"{table.at(line)}: {shares} could be thousands or a fraction. Add a final 0 to a "
                "fraction."
            )
        if ticker or shares:
            yield (
                table.at(line),
                ticker,
                shares.replace(",", ".") if table.separator == ";" else shares,
            )


def _columns(header: Row) -> list[list[int]]:
    """The places of the headers that name tickers, and of those that name shares."""
    return [
        [n for n, cell in enumerate(header) if plain(cell) in names]
        for names in (TICKER_HEADERS, SHARES_HEADERS)
    ]
