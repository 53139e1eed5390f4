"""A broker's names for futures contracts, and the orders that roll them.

A holding or a fill in a named contract goes by the ticker and the contract, as in ``ES 202403``.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.live.signals import Fill
from quantbag.market import Prices
from quantbag.market.futures.names import parse_contract, same_contract
from quantbag.market.tickers import NO_MATCH, as_in_prices, match_tickers
from quantbag.portfolio.valuation import settlement_gaps


class Held(NamedTuple):
    """What a name stands for."""

    ticker: str
    contract: str | None = None

    def __str__(self) -> str:
        return self.ticker if self.contract is None else f"{self.ticker} {self.contract}"


def identify(names: Iterable[str], prices: Prices) -> list[Held]:
    """Match names to tickers, and those such as ``ESH24`` or ``ES 202403`` to contracts too."""
    futures = [ticker for ticker in prices.tickers if prices.instrument(ticker).kind == "future"]
    return [
        Held(name) if name in prices.close or not futures else _as_contract(name, futures, prices)
        for name in as_in_prices(names, prices.tickers)
    ]


def by_ticker(holdings: Mapping[str, float], prices: Prices) -> dict[str, float]:
    """Add up the holdings in each future's contracts."""
    totals: dict[str, float] = {}
    for held, shares in zip(identify(holdings, prices), holdings.values(), strict=True):
        totals[held.ticker] = totals.get(held.ticker, 0.0) + shares
    return totals


def named_by_fills(
    holdings: Mapping[str, float], fills: Sequence[Fill], prices: Prices
) -> dict[str, float]:
    """Name each future's holding after the contract of the last fill that added to it."""
    in_order = sorted(fills, key=lambda fill: fill.time)
    identities = identify([fill.ticker for fill in in_order], prices)
    names = {
        held.ticker: str(held)
        for held, fill in zip(identities, in_order, strict=True)
        if fill.shares * holdings.get(held.ticker, 0.0) > 0
    }
    return {names.get(ticker, ticker): shares for ticker, shares in holdings.items()}


def in_held_contracts(fills: Sequence[Fill], prices: Prices) -> list[Fill]:
    """Restate each fill in a named contract as one in the contract that its bar quotes."""
    restated = []
    for held, fill in zip(identify([fill.ticker for fill in fills], prices), fills, strict=True):
        if held.contract is not None:
            price = fill.price + _gap_since(held, pd.Timestamp(fill.time), prices)
            fill = fill.model_copy(update={"ticker": held.ticker, "price": price})
        restated.append(fill)
    return restated


def with_rolls(
    table: pd.DataFrame, holdings: Mapping[str, float], prices: Prices, is_stale: pd.Series
) -> pd.DataFrame:
    """Name the contract of each order, and add the orders that move holdings into it.

    A holding with no contract is taken to be in the one that the model held into the last bar.
    """
    contracts = {ticker: _contracts_of(ticker, prices) for ticker in table["ticker"].unique()}
    current = {ticker: names.iloc[-1] for ticker, names in contracts.items() if len(names)}
    if not current:
        return table
    table = table.assign(contract=table["ticker"].map(current))
    closings = []
    for held, shares in zip(identify(holdings, prices), holdings.values(), strict=True):
        if held.ticker not in current or not shares:
            continue
        old = held.contract or contracts[held.ticker].iloc[-2:].iloc[0]
        if old == current[held.ticker]:
            continue
        rows = (table["ticker"] == held.ticker) & ~is_stale
        closings.append(_closing_orders(table[rows], old, shares, current[held.ticker]))
        table["shares"] = table["shares"].mask(rows, table["shares"] + shares)
        table["held"] = table["held"].mask(rows, table["held"] - shares)
        opening = f"Opens the contract that follows {old}. " + table["reason"]
        table["reason"] = table["reason"].mask(
            rows, opening.str.strip().where(table["shares"] != 0, "")
        )
    return pd.concat([table, *closings], ignore_index=True)


def check_multipliers(tickers: Iterable[str], prices: Prices) -> None:
    """Refuse to size an order in a future whose multiplier is not known."""
    for ticker in tickers:
        if np.isnan(prices.instrument(ticker).multiplier):
            raise DataError(
                f"Orders in {ticker} need its multiplier, the money that a contract makes for each "
                "point. Give it in the read option instruments."
            )


def _closing_orders(rows: pd.DataFrame, old: str, shares: float, new: str) -> pd.DataFrame:
    kept = rows.filter(["model", "ticker", "currency", "date", "at", "due"])
    reason = f"Closes a contract that the model has rolled out of, into {new}."
    return kept.assign(
        contract=old, weight=0.0, held=shares, shares=-shares, unfilled=0, reason=reason
    )


def _contracts_of(ticker: str, prices: Prices) -> pd.Series:
    """Return the contract held after each of the ticker's bars; empty if none is named."""
    if prices.contracts is None:
        return pd.Series(dtype=object)
    return prices.contracts[ticker][prices.close[ticker].notna()].dropna()


def _as_contract(name: str, futures: list[str], prices: Prices) -> Held:
    year = prices.index[-1].year
    roots = [ticker.removesuffix("=F") for ticker in futures]
    parsed = parse_contract(name, year)
    readings = [tuple(re.split(r"[ :](?=[^ :]+$)", name, maxsplit=1))]
    if parsed:
        readings.append((parsed.root, name))
    for root, *contract in readings:
        position = match_tickers([root.lstrip("/").removesuffix("=F")], roots)[0]
        if contract and position != NO_MATCH:
            ticker = futures[position]
            known = _contracts_of(ticker, prices).unique()[::-1]
            alike = [label for label in known if same_contract(label, contract[0], year)]
            return Held(ticker, alike[0] if alike else contract[0])
    owners = [ticker for ticker in futures if name in _contracts_of(ticker, prices).to_numpy()]
    return Held(owners[0], name) if len(owners) == 1 else Held(name)


def _gap_since(held: Held, time: pd.Timestamp, prices: Prices) -> float:
    """Sum the gaps of the rolls from a contract to the one that is quoted at ``time``."""
    names = _contracts_of(held.ticker, prices)
    bars_held = names.index[names == held.contract]
    if bars_held.empty:
        return 0.0
    gaps = settlement_gaps(prices.select([held.ticker]))[held.ticker].fillna(0.0).cumsum()
    quoted_row = max(gaps.index.tz_localize(None).searchsorted(time, side="right") - 1, 0)
    return float(gaps.iloc[quoted_row] - gaps[bars_held[-1]])
