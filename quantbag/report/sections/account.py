"""The real account, from the broker's fills, beside the paper record."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import TENTHS
from quantbag.report.page import Page
from quantbag.report.palette import GREY, INK, Pen
from quantbag.report.parts import Bullets, Figure, Notice, Part, Section
from quantbag.report.shapes import TIME, Axis, Plot, line, plot
from quantbag.report.tables import TICKER, Column, Table, table_of
from quantbag.words import counted

MOST_LISTED = 200
CENTS = figures.number(2, sign=True)


def answer(page: Page, model: str) -> str:
    """The account follows one model, whichever the reader has chosen."""
    account = _account(page)
    sentence = str(account["sentence"])
    if account["real_cost_bps"] is not None and not account["costs_are_higher"]:
        sentence += (
            f" Its fills cost {TENTHS(account['real_cost_bps'])} bp, within the "
            f"{TENTHS(account['assumed_cost_bps'])} bp that the backtest assumed."
        )
    if account["n_unfilled"]:
        sentence += f" It did not carry out {counted(account['n_unfilled'], 'order')} in full."
    return sentence


def parts(page: Page) -> Iterator[Part]:
    assert page.record is not None
    table = page.record.table
    account = _account(page)
    if account["costs_are_higher"]:
        text = "The backtest and its verdict assumed less. Run the study again at the real cost."
        yield Notice("Real costs are higher.", text)
    yield Figure(_values(table("account")), saved="account")
    yield Figure(_gap(account["gap"]), saved="account_gap")
    yield Figure(_fills(table("fills")), "wide", "fills")
    yield Figure(_unfilled(table("unfilled_orders")), "wide narrow", "unfilled_orders")
    yield Bullets(account["notes"])


def _account(page: Page) -> Mapping[str, Any]:
    return (page.record.facts.get("account") if page.record else None) or {}


def _values(table: pd.DataFrame) -> Plot:
    values = table.set_index("time")
    pens = {"paper": replace(GREY, dashes=(4, 3)), "account": Pen(INK, width=2)}
    series = [line(name, pen, values[name]) for name, pen in pens.items() if name in values]
    reading = "What the fills made, beside the published signals from the same start."
    return plot("Account against paper", reading, series, TIME, Axis("Value", decimals=2))


def _gap(amounts: Mapping[str, float]) -> Table:
    causes = pd.Series(amounts, dtype=float)
    rows = pd.concat([causes[causes.abs() >= 0.005], pd.Series({"in all": causes.sum()})])
    table = rows.rename_axis("cause").reset_index(name="amount")
    columns = [Column("cause", "Cause"), Column("amount", "Money", CENTS)]
    return table_of("The gap, by cause", "The account less the paper record.", table, columns)


def _fills(fills: pd.DataFrame) -> Table:
    columns = [
        TICKER,
        Column("time", "Bar"),
        Column("shares", "Shares", figures.exact),
        Column("price", "Price", figures.exact),
        Column("model_price", "Model's price", figures.exact),
        Column("fee", "Fee", figures.RATIO),
        Column("slippage", "Slippage", CENTS),
        Column("slippage_bps", "In bp", figures.number(1, sign=True)),
    ]
    reading = "Newest first. Slippage is against the model's price, and positive where it cost."
    return table_of("Your fills", reading, fills[::-1], columns, MOST_LISTED)


def _unfilled(orders: pd.DataFrame) -> Table:
    columns = [
        TICKER,
        Column("time", "Bar"),
        Column("ordered", "Ordered", figures.exact),
        Column("filled", "Filled", figures.exact),
        Column("effect", "Effect", CENTS),
    ]
    reading = "Newest first, with what each did to the account until the next orders."
    return table_of("Orders not carried out", reading, orders[::-1], columns, MOST_LISTED)


SECTION = Section("account", "Account", 15, answer, parts, lambda page: bool(_account(page)))
