"""The orders of a scheduled step, as ``orders.csv`` has them."""

from collections.abc import Iterator

import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import FINE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Notice, Part, Section
from quantbag.report.tables import TICKER, Column, table_of
from quantbag.words import counted


def answer(page: Page, model: str) -> str:
    """The account follows one model, whichever the reader has chosen."""
    orders = _orders(page)
    trades = orders[orders["side"] != "hold"]
    if trades.empty:
        return f"There is nothing to trade after the close of {figures.bar(page.result.times[-1])}."
    sides = [f"{count:,} to {side}" for side, count in trades["side"].value_counts().items()]
    return (
        f"To follow {shortened(trades['model'].iloc[0])}, there "
        f"{'is' if len(trades) == 1 else 'are'} {counted(len(trades), 'order')} for "
        f"{trades['date'].min()}: {' and '.join(sides)}."
    )


def parts(page: Page) -> Iterator[Part]:
    orders = _orders(page)
    due = pd.to_datetime(orders.loc[orders["side"] != "hold", "due"], utc=True).min()
    if pd.notna(due):
        text = f"The fill that these orders were made for was at {figures.moment(due)}."
        yield Notice("Past their time.", text, shown_from=due)
    columns = [
        TICKER,
        Column("side", "Side"),
        Column("quantity", "Quantity", figures.exact),
        Column("contract", "Contract"),
        Column("date", "For"),
        Column("at", "At"),
        Column("limit", "Limit", figures.exact),
        Column("stop", "Stop", figures.exact),
        Column("take_profit", "Profit target", figures.exact),
        Column("price", "Last price", figures.exact),
        Column("held", "Held", figures.exact),
        Column("weight", "Model's weight", FINE),
        Column("reason", "Why this order", prose=True),
    ]
    reading = "In shares and prices as quoted. Sales come first, since they free cash."
    yield Figure(table_of("For the next fill", reading, orders, columns), "wide", "orders")


def _orders(page: Page) -> pd.DataFrame:
    rows = page.record.facts["orders"] if page.record else []
    return pd.DataFrame(rows or {"side": [], "due": []})


def _has_orders(page: Page) -> bool:
    return page.record is not None and page.record.facts.get("orders") is not None


SECTION = Section("orders", "Orders", 5, answer, parts, _has_orders)
