"""Orders that take an account to the model's present book, in quoted shares at quoted prices."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, PositiveFloat

from quantbag.errors import DataError
from quantbag.live import contracts
from quantbag.live.broker_files import LARGEST
from quantbag.live.levels import LEVELS
from quantbag.market import Prices
from quantbag.portfolio import valuation
from quantbag.portfolio.exits import from_percent
from quantbag.portfolio.valuation import last_values
from quantbag.settings import Settings
from quantbag.workspace.tables import json_rows

Share = Annotated[float, BeforeValidator(from_percent), Field(ge=0, lt=1)]
_ORDER_LEVELS = ["limit", "stop", "take_profit", "stop_distance", "profit_distance"]
SHEET = [
    "date", "ticker", "side", "quantity", "at", *_ORDER_LEVELS, "price", "held", "weight", "reason",
    "due", "model",
]  # fmt: skip
"""The columns of ``orders.csv``."""
_EXITS = {
    "stop_loss": "its stop loss was reached",
    "trailing_stop": "its trailing stop was reached",
    "take_profit": "its profit target was reached",
    "max_bars": "its longest holding time is up",
    "stay_flat": "an exit has closed the model's position",
}


class OrderRules(Settings):
    """How targets become orders.

    Parameters
    ----------
    {fields}
    """

    band: Share = 0.05
    """A holding within this fraction of its target, or within one lot, is left alone."""
    cash_buffer: Share = 0.0
    """The fraction of the capital that is kept out of the book."""
    min_trade: float = Field(0.0, ge=0)
    """The least value of an order, unless it closes a position."""
    lot: PositiveFloat | dict[str, PositiveFloat] | None = None
    """The shares in a lot, for all tickers or by ticker. Unset, the instrument's own, or 1."""
    model: str | None = None
    """The model that the account follows. Unset, the one that it last followed, or the best."""


@dataclass(frozen=True, eq=False)
class Orders:
    """The trades that ``Update.orders`` asks for."""

    table: pd.DataFrame
    """A row for each ``model`` and ``ticker``: its ``weight`` in the model's book, the last quoted
    ``price``, the shares ``held``, the ``shares`` to buy, negative to sell, and the ``reason``.
    ``unfilled`` is what the cap on volume leaves for later bars, and the levels are those of
    ``Update.targets``. Models are alternatives: each starts from the same holdings. A future's row
    names its ``contract``, and another row closes any that is to be rolled.
    """
    outside: dict[str, float]
    """Holdings in tickers for which the study has no signal. They get no order."""
    currency: str | None
    """Of the capital, where it is known. Prices are in it too, unless they have a ``currency``."""
    withheld: list[str]
    """The tickers that would have an order, but for their stale prices."""
    too_small: list[str]
    """The tickers that the followed model holds, and of which the capital buys under one lot."""
    model: str
    """The model that the account follows."""
    capital: float
    holdings: dict[str, float]
    """What the orders start from, by ticker, or by ticker and contract."""

    @property
    def sheet(self) -> pd.DataFrame:
        """``orders.csv``: the followed model's orders, with sales first, since they free cash.

        A position with no order has the side ``hold`` if it has levels, and otherwise no row.
        """
        table = self.table[self.table["model"] == self.model]
        has_levels = table.reindex(columns=["stop", "take_profit"]).notna().any(axis=1)
        table = table[(table["shares"] != 0) | (has_levels & (table["held"] != 0))]
        signs = np.sign(table["shares"])
        sides = signs.map({-1: "sell", 0: "hold", 1: "buy"})
        table = table.assign(side=sides, quantity=table["shares"].abs())
        order = np.argsort(signs.map({-1: 0, 1: 1, 0: 2}).to_numpy(), kind="stable")
        further = [name for name in ("contract", "currency") if name in table]
        columns = [*SHEET[:2], *further, *SHEET[2:]]
        return table.iloc[order].reindex(columns=columns).reset_index(drop=True)

    def to_dict(self) -> dict[str, Any]:
        """What an account adds to the output of ``quantbag update --json``.

        :meta private:
        """
        return {
            "orders": json_rows(self.table),
            "followed_model": self.model,
            "capital": self.capital,
            "outside_holdings": self.outside,
            "currency": self.currency,
            "withheld": self.withheld,
            "too_small": self.too_small,
        }


def make_orders(
    book: pd.DataFrame,
    prices: Prices,
    capital: float,
    holdings: Mapping[str, float],
    rules: OrderRules,
    *,
    stale: Collection[str] = (),
) -> Orders:
    """Give the orders that take ``holdings`` to each model's ``book``.

    ``book`` has a ``weight`` for each ``model`` and ``ticker``, NaN to order nothing, and says if
    it ``is_new``. Targets are rounded towards zero, so that none exceeds its weight.
    """
    check_capital(capital)
    tickers = book["ticker"]
    contracts.check_multipliers(tickers.unique(), prices)
    by_contract = match_holdings(holdings, prices)
    held = contracts.by_ticker(by_contract, prices)
    table = book.filter(["model", "ticker", "weight", *LEVELS, "date", "at", "due"]).assign(
        price=tickers.map(last_values(prices.quoted_close)).astype(float),
        held=tickers.map(held).astype(float).fillna(0.0),
    )
    if prices.rates is not None:
        table["currency"] = tickers.map(prices.instruments["currency"]).fillna(prices.currency)
    ledger_value = valuation.last_unit_values(prices)
    share_value = tickers.map(ledger_value * last_values(valuation.to_quoted(prices))).astype(float)
    lot = tickers.map(_lots(prices, rules)).astype(float)
    exact = table["weight"] * capital * (1 - rules.cash_buffer) / share_value
    wanted = _in_lots(_in_lots(exact, lot) - table["held"], lot).fillna(0.0)

    is_under_lot = (exact.abs() > 0) & (_in_lots(exact, lot) == 0) & (table["held"] == 0)

    # Within a lot of its target, a small position would cross a rounding step back and forth.
    tolerance = np.maximum(rules.band * exact.abs(), lot * (1 - 1e-9))
    is_near = (table["held"] - exact).abs() <= tolerance
    is_small = wanted.abs() * share_value < rules.min_trade
    wanted = wanted.mask(is_near | is_small, 0.0)
    # A position that is closed goes whole, odd lots and fractions included.
    wanted = wanted.mask(table["weight"] == 0, -table["held"])

    is_stale = tickers.isin(stale)
    due = wanted.mask(is_stale, 0.0)
    most = _in_lots(table.get("most_shares", pd.Series(np.nan, table.index)), lot).fillna(np.inf)
    allowed = due.clip(-most, most)
    table = table.assign(shares=allowed, unfilled=_whole_if_all_are(due - allowed))
    held_weight = table["held"] * share_value / capital
    rows = table.assign(held_weight=held_weight, is_new=book.get("is_new", True)).itertuples()
    table = table.assign(reason=[_reason(row) for row in rows])
    table = contracts.with_rolls(table, by_contract, prices, is_stale)
    followed = rules.model or str(book["model"].iloc[0])
    return Orders(
        table=table.assign(shares=_whole_if_all_are(table["shares"])),
        outside={name: n for name, n in held.items() if abs(n) > 0 and name not in set(tickers)},
        currency=_currency(prices),
        withheld=sorted(set(tickers[is_stale & (wanted != 0)])),
        too_small=sorted(tickers[is_under_lot & (book["model"] == followed)]),
        model=followed,
        capital=float(capital),
        holdings=by_contract,
    )


def check_capital(capital: float) -> None:
    if not (isinstance(capital, Real) and 0 < capital < LARGEST):
        raise DataError(
            f"The capital is {capital!r}. Give the account's value as a positive number, such as "
            "25000."
        )


def match_holdings(holdings: Mapping[str, float], prices: Prices) -> dict[str, float]:
    """Spell each holding as its ticker, and drop rows with no shares that are none, such
    as cash.
    """
    held: dict[str, float] = {}
    names = map(str, contracts.identify(holdings, prices))
    for ticker, shares in zip(names, holdings.values(), strict=True):
        if ticker in held:
            raise DataError(f"{ticker} stands twice in the holdings. Give its total once.")
        if np.isnan(shares) and ticker in prices.close:
            raise DataError(f"The holding of {ticker} has no number of shares. Write 0 for none.")
        if not np.isnan(shares):
            held[ticker] = float(shares)
    return held


def _currency(prices: Prices) -> str | None:
    """Return the currency of the capital: the account's, or the one that all prices are in."""
    if prices.currency:
        return prices.currency
    by_currency = {prices.instrument(ticker).currency: ticker for ticker in prices.tickers}
    by_currency.pop(None, None)
    if len(by_currency) > 1:
        examples = ", ".join(f"{ticker} in {currency}" for currency, ticker in by_currency.items())
        raise DataError(
            f"Orders need one currency, and the quotes have several: {examples}. Give the study a "
            "currency and fx."
        )
    return next(iter(by_currency), None)


def _lots(prices: Prices, rules: OrderRules) -> pd.Series:
    lots = prices.instruments["lot"].astype(float).fillna(1.0)
    if isinstance(rules.lot, dict):
        lots[[prices.find(name) for name in rules.lot]] = list(rules.lot.values())
    elif rules.lot:
        lots[:] = rules.lot
    return lots


def _in_lots(shares: pd.Series, lot: pd.Series) -> pd.Series:
    """Round towards zero, but not for an error in the last digits."""
    return (np.trunc((shares / lot).round(9)) * lot).round(9)


def _whole_if_all_are(shares: pd.Series) -> pd.Series:
    is_whole = (shares % 1 == 0).all() and shares.abs().max() < LARGEST
    return shares.astype("int64") if is_whole else shares + 0.0


def _reason(row: Any) -> str:
    """Say what an order does to the holding, and why."""
    if not row.shares:
        return ""
    exit_due = getattr(row, "exit", "")
    if exit_due in _EXITS and row.weight == 0:
        return f"Closes the position: {_EXITS[exit_due]}."
    if row.weight == 0:
        action = "Closes the position"
    elif row.held == 0:
        action = "Opens a long position" if row.weight > 0 else "Opens a short position"
    elif row.held * row.weight < 0:
        action = "Reverses the position"
    else:
        action = "Adds to the position" if row.shares * row.held > 0 else "Trims the position"
    cause = "the model's new target is" if row.is_new else "the model's book holds"
    return f"{action}: {cause} {row.weight:.1%}, and the account has {row.held_weight:.1%}."
