"""The table of latest signals, which the forward record shows, or else the holdings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from quantbag.portfolio.curves import ROUNDING
from quantbag.report import figures
from quantbag.report.figures import FINE, RATIO, WHOLE
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Part, Text, each_model
from quantbag.report.tables import MODEL, MOST_ROWS, TICKER, Column, Table, in_units, table_of
from quantbag.study import Result

FEW_SIGNALS = 40
MOST_SIGNALS = 1500
"""Shared among the models, with a double share for the best."""


def signal_parts(page: Page, orders: pd.DataFrame) -> Iterator[Part]:
    """Show a few signals in one table. Of many, each model has its own."""
    orders = orders[orders["model"].isin(page.models)]
    saved = "signals" if page.record else "next_orders"

    def of_model(page: Page, model: str) -> Iterator[Part]:
        most = MOST_SIGNALS // len(page.models) * (2 if model == page.best else 1)
        table = signals(page.result, orders[orders["model"] == model], most)
        yield Text("It has no position, target or order." if table.empty else "")
        yield Figure(table, "wide", saved)

    if len(orders) > FEW_SIGNALS:
        yield each_model(page, "What comes next for", of_model)
    elif len(orders):
        yield Figure(signals(page.result, orders), "wide", saved)


def signals(result: Result, orders: pd.DataFrame, most: int = MOST_ROWS) -> Table:
    """Format rows of ``next_orders``. Of many, leave out those with no position or target."""
    is_published = "published_at" in orders
    reading = "Shares of equity, negative for a short. "
    if is_published:
        reading += "They are of the account that trades the published signals."
        orders = orders.assign(
            timing=orders["late"].map({True: "late", False: "in time"}),
            published=orders["published_at"].map(figures.moment),
        )
    else:
        reading += "They are the backtest's: nothing was published."
        if orders["members_low"].notna().any():
            reading += " Under a forecast is the range of 95% of its members, not of the return."
    sizes = orders[["held", "target"]].abs().max(axis=1)
    if len(orders) > FEW_SIGNALS and not sizes.all():
        reading += f" Left out, with no position or target: {(sizes == 0).sum():,}."
        sizes = sizes[sizes > 0]
    model_places = pd.factorize(orders.loc[sizes.index, "model"])[0]
    orders = orders.loc[sizes.index[np.lexsort([-sizes.to_numpy(), model_places])]]

    bounds = {"members_low": "forecast_low", "members_high": "forecast_high"}
    table, unit = in_units(result, orders.rename(columns=bounds))
    for name in table.columns.intersection(["held_value", "order_value"]):
        table[name] = table[name].map(_money)
    table["last_close"] = table["close_time"].where(table["close_time"] < result.times[-1])
    forecast_form = figures.general if "score" in unit else RATIO
    columns = [
        TICKER,
        Column("held", "Held", FINE, under="held_value"),
        Column("target", "Target", FINE, always=True),
        Column("order", "Order", _order, under="order_value"),
        Column("forecast", f"Forecast ({unit})", forecast_form, interval=not is_published),
        Column("decided_at", "Target set"),
        Column("last_close", "No bar since"),
        Column("timing", "Published", under="published"),
        Column("reason", "Why this target", prose=True),
    ]
    if table["model"].nunique() > 1:
        columns.insert(0, MODEL)
    return table_of("Latest signals", reading, table, columns, most)


def _money(value: float) -> str:
    return WHOLE(abs(value)) if round(value) else ""


def _order(share: float) -> str:
    if abs(share) < ROUNDING:
        return "none"
    size = figures.percent(2)(abs(share)) if abs(share) >= 5e-5 else "<0.01%"
    return f"{'buy' if share > 0 else 'sell'} {size}"
