"""The real account, rebuilt from its fills, and why it differs from the paper record."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.live.statement import Statement
from quantbag.portfolio import Book
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.timing import Floats
from quantbag.words import counted, listed
from quantbag.workspace.tables import json_rows

TRADING_COSTS = ["commission", "spread", "impact"]
DUST = 1e-6
"""Fewer shares than this are an error of rounding."""
NOTABLE_BPS = 0.1


@dataclass(frozen=True, eq=False)
class Account:
    """The account that the fills describe, beside the paper record of the model that it follows.

    Amounts are in money, and shares and prices as quoted today.
    """

    model: str
    values: pd.DataFrame
    """By ``time``: the value of the ``account``, and of the ``paper`` record from the
    same start.
    """
    gap: pd.Series
    """The account less the paper record at the last bar, by cause. docs/account.md lists them."""
    fills: pd.DataFrame
    """``time``, ``ticker``, ``shares``, ``price`` and ``fee``; the ``model_price`` at which the
    paper record fills on that bar; and the ``slippage`` against it, positive where it cost money,
    also as ``slippage_bps``.
    """
    unfilled: pd.DataFrame
    """Orders not carried out: the ``time`` of their fill, ``ticker``, the shares ``ordered`` and
    ``filled``, and the ``effect`` on the account until the next orders.
    """
    real_cost_bps: float
    assumed_cost_bps: float
    """Fees and slippage, and what the backtest charges for the same trades, over their value."""
    notes: tuple[str, ...] = ()

    @property
    def returns(self) -> pd.Series:
        """Of the ``account`` and the ``paper`` record, since their common start."""
        values = self.values[["account", "paper"]]
        return values.iloc[-1] / values.iloc[0] - 1

    @property
    def costs_are_higher(self) -> bool:
        """Whether trading has cost more than the backtest assumed."""
        return bool(self.real_cost_bps > self.assumed_cost_bps + NOTABLE_BPS)

    @property
    def sentence(self) -> str:
        """The two returns, the largest cause of the gap, and the costs."""
        returns = self.returns
        start = self.values["time"].iloc[0]
        said = (
            f"Since {start.date()} the account has made {returns['account']:+.2%}, and the paper "
            f"record of {self.model} {returns['paper']:+.2%}."
        )
        if self.gap.abs().max() >= 0.005:
            largest = self.gap.abs().idxmax()
            said += (
                f" The gap is {self.gap.sum():+,.2f}, and its largest part is {largest}, "
                f"{self.gap[largest]:+,.2f}."
            )
        if self.costs_are_higher:
            said += (
                f" Real costs are above the backtest's: {self.real_cost_bps:.1f} bp of the value "
                f"traded in {counted(len(self.fills), 'fill')}, against "
                f"{self.assumed_cost_bps:.1f} bp."
            )
        return said

    def to_dict(self) -> dict[str, Any]:
        """What ``summary.json`` holds under ``forward.account``.

        :meta private:
        """
        figures = {
            "value": self.values["account"].iloc[-1],
            "account_return": self.returns["account"],
            "paper_return": self.returns["paper"],
            "real_cost_bps": self.real_cost_bps,
            "assumed_cost_bps": self.assumed_cost_bps,
        }
        return {
            "model": self.model,
            "sentence": self.sentence,
            **json_rows(pd.DataFrame([figures]))[0],
            "costs_are_higher": self.costs_are_higher,
            "gap": json_rows(self.gap.to_frame().T)[0],
            "n_fills": len(self.fills),
            "n_unfilled": len(self.unfilled),
            "notes": list(self.notes),
        }


class _Comparison:
    """A statement beside a paper book, over the bars that both cover."""

    def __init__(self, statement: Statement, book: Book, growth: pd.Series) -> None:
        self.statement = statement
        self.quotes = statement.quotes
        self.book = book
        index = statement.prices.index
        self.start = max(statement.start, int(index.searchsorted(growth.index[0])))
        self.times = index[self.start :]
        fills = statement.fills
        self.fills = fills[(fills["row"] > self.start) & (fills["row"] < len(index))]
        self.cells = (self.fills["row"].to_numpy(), self.fills["column"].to_numpy())
        paper = growth.reindex(self.times) * book.cash
        self.scale = statement.value[self.start] / paper.iloc[0] if paper.iloc[0] > 0 else 0.0
        self.paper = statement.value[self.start] + self.scale * (paper - paper.iloc[0])

    @cached_property
    def usual_price(self) -> Floats:
        """Time x ticker: the quoted price at which the model's orders fill."""
        quotes = self.quotes
        if self.book.fill != "next_open":
            return quotes.close
        opens = self.statement.prices.open[quotes.tickers].to_numpy() * quotes.to_quoted
        return np.where(np.isnan(opens), quotes.close, opens)

    @cached_property
    def paper_trades(self) -> pd.DataFrame:
        """The paper book's own, with their quoted ``price`` and their ``cost`` over their value."""
        trades = self.book.trades
        trades = trades[trades["ticker"].isin(self.quotes.tickers) & ~trades["write_off"]]
        trades = trades[trades["reason"] != "roll"]
        rows = self.quotes.index.get_indexer(trades["time"])
        columns = self.quotes.tickers.get_indexer(trades["ticker"])
        value = (trades["shares"] * trades["price"]).abs() * self.quotes.point_value[rows, columns]
        to_quoted = self.quotes.from_ledger[rows, columns]
        table = {
            "row": rows,
            "column": columns,
            "is_buy": trades["shares"] > 0,
            "units": trades["shares"] / to_quoted / self.quotes.shares[rows, columns],
            "price": trades["price"] * to_quoted,
            "cost": trades["cost"] / value,
        }
        return pd.DataFrame(table)

    @cached_property
    def priced_fills(self) -> pd.DataFrame:
        """Each fill beside the paper book's on the same bar and side, which may be at a stop."""
        keys = ["row", "column", "is_buy"]
        wanted = pd.MultiIndex.from_frame(self.fills.assign(is_buy=self.fills["shares"] > 0)[keys])
        twins = self.paper_trades.groupby(keys)[["price", "cost"]].first().reindex(wanted)
        usual_cost = portfolio.one_way_cost(self.statement.prices, self.book.terms)
        if isinstance(usual_cost, pd.DataFrame):
            usual_cost = usual_cost[self.quotes.tickers].to_numpy()[self.cells]
        model_price = np.where(twins["price"].isna(), self.usual_price[self.cells], twins["price"])
        money = self.fills["shares"] * self.quotes.point_value[self.cells]
        value = (money * model_price).abs()
        slippage = money * (self.fills["price"] - model_price)
        return self.fills.assign(
            model_price=model_price,
            slippage=slippage,
            slippage_bps=slippage / value / BASIS_POINT,
            value=value,
            assumed=value * np.where(twins["cost"].isna(), usual_cost, twins["cost"]),
            gain=money * (self.quotes.close[self.cells] - model_price),
        )

    def _orders(self) -> list[tuple[int, Floats]]:
        """List the row and the units of each night's orders.

        Until an account was stated, they were the paper record's trades.
        """
        statement = self.statement
        logged = [
            (int(row), statement.in_units(sheet.orders, place))
            for place, (row, sheet) in enumerate(
                zip(statement.sheet_rows, statement.sheets, strict=True)
            )
            if row >= self.start
        ]
        first = logged[0][0] if logged else len(statement.prices)
        trades = self.paper_trades[self.paper_trades["row"].between(self.start + 1, first)]
        earlier = []
        for row, of_bar in trades.groupby("row"):
            units = np.bincount(of_bar["column"], of_bar["units"], len(self.quotes.tickers))
            splits = self.quotes.shares[row]
            # The paper record holds fractions, and an order could not.
            earlier.append((row - 1, np.trunc(units * splits * self.scale) / splits))
        return [*earlier, *logged]

    @cached_property
    def unfilled(self) -> pd.DataFrame:
        """An order is open until the next night's orders, which make up for it."""
        statement = self.statement
        quotes = self.quotes
        last = len(quotes.index) - 1
        has_bar = statement.prices.close[quotes.tickers].notna().to_numpy()
        fill_value = self.usual_price * quotes.shares * quotes.point_value
        orders = self._orders()
        ends = [row for row, _ in orders[1:]] + [last]
        found = []
        for (row, ordered), end in zip(orders, ends[: len(orders)], strict=True):
            # Fills since the last bar were for the last orders, unless newer ones were given.
            until = end + 2 if end == last and orders[-1][0] < last else end + 1
            filled = statement.bought[row + 1 : until].sum(axis=0)
            short = np.sign(ordered) * np.clip(
                np.sign(ordered) * (ordered - filled), 0, np.abs(ordered)
            )
            for column in np.flatnonzero(
                (np.abs(short) > DUST) & has_bar[row + 1 : end + 1].any(axis=0)
            ):
                due = row + 1 + int(has_bar[row + 1 :, column].argmax())
                later = (
                    fill_value[end + 1, column]
                    if end < last
                    else statement.unit_value[last, column]
                )
                splits = quotes.shares[due, column]
                effect = -short[column] * (later - fill_value[due, column])
                shares = (round(ordered[column] * splits, 6), round(filled[column] * splits, 6))
                found.append((quotes.index[due], quotes.tickers[column], *shares, effect))
        return pd.DataFrame(found, columns=["time", "ticker", "ordered", "filled", "effect"])

    def gap(self) -> pd.Series:
        """Split the gap. Each part is worked out for itself, and none is what the others leave."""
        statement = self.statement
        start = self.start
        fills = self.priced_fills
        moves = np.diff(statement.unit_value[start:], axis=0)
        held_gain = (statement.units[start:-2] * moves).sum() + statement.dividends[
            start + 1 :
        ].sum()
        later = self.times[1:]
        paper_gain = self.scale * self.book.pnl.loc[later].to_numpy().sum()
        costs = self.scale * self.book.costs.loc[later].sum()
        missed = float(self.unfilled["effect"].sum())
        equity = self.book.equity
        as_loaded = self.scale * (equity.iloc[-1] - equity[self.times[0]])
        parts = {
            "slippage": -fills["slippage"].sum(),
            "fees": -fills["fee"].sum(),
            "assumed costs": costs[TRADING_COSTS].sum(),
            "orders not carried out": missed,
            "other differences of holdings": held_gain + fills["gain"].sum() - paper_gain - missed,
            "interest and borrowing": costs.drop(TRADING_COSTS).sum(),
            "doubtful prices": as_loaded - (self.paper.iloc[-1] - self.paper.iloc[0]),
            "debt at ruin": -self.scale * self.book.shortfall,
        }
        gap = pd.Series(parts, dtype=float, name="amount").rename_axis("cause") + 0.0
        is_rare = gap.index.isin(["doubtful prices", "debt at ruin"])
        return gap[~is_rare | (gap.abs() > DUST)]


def reconcile(statement: Statement, model: str, book: Book, growth: pd.Series) -> Account:
    """Set an account beside a model's paper ``book``, whose record shows this ``growth``."""
    comparison = _Comparison(statement, book, growth)
    fills = comparison.priced_fills
    traded = fills["value"].sum() * BASIS_POINT or np.nan
    values = {
        "time": comparison.times,
        "account": statement.value[comparison.start :],
        "paper": comparison.paper.to_numpy(),
    }
    notes = []
    if statement.outside:
        notes.append(
            f"Fills in {listed(statement.outside, 10)} are in the log, and are left out of the "
            "account, as the study has no prices for them."
        )
    shown = ["time", "ticker", "shares", "price", "fee", "model_price", "slippage", "slippage_bps"]
    return Account(
        model=model,
        values=pd.DataFrame(values),
        gap=comparison.gap(),
        fills=fills[shown].sort_values("time", kind="stable").reset_index(drop=True),
        unfilled=comparison.unfilled,
        real_cost_bps=float((fills["slippage"].sum() + fills["fee"].sum()) / traded),
        assumed_cost_bps=float(fills["assumed"].sum() / traded),
        notes=tuple(notes),
    )
