"""From target weights to orders that a person can send: whole quoted shares at quoted prices."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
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
from quantbag.market.tabular.numbers import parse_count
from quantbag.market.tabular.sheet import Sheet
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
            else [(f"--holdings {item:.80}", ticker.strip(), parse_count(text))]
        )
        own: list[float] = []
        for place, ticker, shares in rows:
            if not ticker or re.search(r"[,;]|=\s*[-+.\d]", ticker):
                raise DataError(
                    f"{place}: {ticker!r:.80} is not a ticker. Give one ticker for each number of "
                    "shares."
                )
            if not abs(shares) < LARGEST:
                raise DataError(f"{place} has no number of shares. Write it as 1200, -40 or 0.5.")
            if plain(ticker) in TOTALS and own and math.isclose(shares, sum(own)):
                continue
            if ticker in holdings:
                raise DataError(
                    f"{place}: {ticker} stands twice in the holdings. Give its total once."
                )
            holdings[ticker] = shares
            own.append(shares)
    return holdings


def is_file(item: str) -> bool:
    """Whether an item of the holdings names a file."""
    return "=" not in item or item.lower().endswith((".csv", ".tsv", ".txt"))


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, str, float]]:
    """Yield each line's place, ticker and shares."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{path} is over 1 MB, too large for holdings. Give a row for each ticker.")
    options = ReadOptions(encoding=encoding)
    sheet = Sheet.of(path, options, "The holdings", expect=SHARES_HEADERS, needs_rows=False)
    ticker_column = sheet.named(*TICKER_HEADERS)
    shares_column = sheet.named(*SHARES_HEADERS)
    if ticker_column is None or shares_column is None:
        raise DataError(f"{path} needs a header with one column ticker and one column shares.")
    tickers = sheet.texts(ticker_column)
    counts = sheet.numbers(shares_column, counts=True, finite=True)
    for row, (ticker, shares) in enumerate(zip(tickers, counts, strict=True)):
        if ticker or not math.isnan(shares):
            yield sheet.at(row), ticker, shares
