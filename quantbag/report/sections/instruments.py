"""What futures and other currencies add: leverage and margin, rolls, and exchange rates."""

from collections.abc import Iterator

import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import MONEY, ROUND_SHARE, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.palette import BASELINE, pens
from quantbag.report.parts import Figure, Fold, Part, Section, each_model
from quantbag.report.shapes import TIME, ZERO, Axis, Plot, line, plot
from quantbag.report.tables import TICKER, Column, Table, table_of
from quantbag.study import Result
from quantbag.words import counted

_TABLES = ("margin", "rolls", "currency_pnl")


def answer(page: Page, model: str) -> str:
    sentences = [_leverage(page.result, model), _rolling(page, model), _rates(page, model)]
    return " ".join(filter(None, sentences)) or f"{shortened(model)} held none of them."


def _leverage(result: Result, model: str) -> str:
    table = _margin(result, model)
    if not (table["notional"] > 0).any():
        return ""
    notional = table["notional"]
    sentence = (
        f"{shortened(model)} held a notional value of {ROUND_SHARE(notional.mean())} of its equity "
        f"on average, and {ROUND_SHARE(notional.max())} at most, on "
        f"{figures.bar(notional.idxmax())}."
    )
    if not (table["margin"] > 0).any():
        return f"{sentence} No margins were given."
    return f"{sentence} Margin took at most {ROUND_SHARE(table['margin'].max())} of equity."


def _rolling(page: Page, model: str) -> str:
    rolls = page.result.rows_of("rolls", model)
    if rolls.empty:
        return ""
    return (
        f"Its {counted(len(rolls), 'roll')} cost {WHOLE(rolls['cost'].sum())}, of "
        f"{WHOLE(page.figure(model, 'total_cost'))} in all costs."
    )


def _rates(page: Page, model: str) -> str:
    table = page.result.rows_of("currency_pnl", model)
    if not table["currency_pnl"].any():
        return ""
    return (
        f"Before costs, exchange rates made {MONEY(table['currency_pnl'].sum())} and prices "
        f"{MONEY(table['asset_pnl'].sum())}."
    )


def parts(page: Page) -> Iterator[Part]:
    yield each_model(page, "The leverage, rolls and currencies of", _model_parts)
    yield Fold("What each ticker is", [Figure(_instruments(page), "wide", "instruments")])


def _model_parts(page: Page, model: str) -> Iterator[Part]:
    yield Figure(_margin_plot(page.result, model), "wide low", "margin")
    yield Figure(_rolls(page.result, model), "brief", saved="rolls")
    yield Figure(_currencies(page.result, model), saved="currency_pnl")


def _margin(result: Result, model: str) -> pd.DataFrame:
    return result.rows_of("margin", model).set_index("time")[["notional", "margin"]].astype(float)


def _margin_plot(result: Result, model: str) -> Plot:
    table = _margin(result, model)
    series = [line("notional", pens(result)[model], table["notional"])]
    if (table["margin"] > 0).any():
        series.append(line("margin", BASELINE, table["margin"]))
    reading = "Futures and currency pairs take no cash, so their value can be many times equity."
    axis = Axis("Share of equity", "percent", decimals=3)
    return plot("Notional value and margin", reading, series, TIME, axis, ZERO)


def _rolls(result: Result, model: str) -> Table:
    by_ticker = result.rows_of("rolls", model).groupby("ticker")
    table = by_ticker.agg(
        rolls=("cost", "size"),
        cost=("cost", "sum"),
        last=("time", "last"),
        contract=("to_contract", "last"),
    )
    columns = [
        TICKER,
        Column("rolls", "Rolls", WHOLE),
        Column("cost", "Their cost", WHOLE),
        Column("last", "Last roll"),
        Column("contract", "Into"),
    ]
    reading = "A roll pays for two trades. The gap between the contracts is no gain or loss."
    return table_of("Rolls", reading, table.sort_values("cost", ascending=False), columns)


def _currencies(result: Result, model: str) -> Table:
    columns = [
        Column("currency", "Currency"),
        Column("asset_pnl", "From prices", MONEY),
        Column("currency_pnl", "From the rate", MONEY),
    ]
    reading = "Before costs, in the account's currency. A future's notional bears no currency risk."
    return table_of("PnL by currency", reading, result.rows_of("currency_pnl", model), columns)


def _instruments(page: Page) -> Table:
    table = page.result.table("instruments")
    columns = [
        TICKER,
        Column("kind", "Kind"),
        Column("currency", "Currency"),
        Column("multiplier", "Multiplier", figures.exact),
        Column("lot", "Lot", figures.exact),
        Column("margin", "Margin", figures.exact),
    ]
    reading = "A margin below 1 is a share of the notional value; any other is money a contract."
    return table_of("Instruments", reading, table[table["ticker"].isin(page.tickers)], columns)


def _applies(page: Page) -> bool:
    return any(page.result.store.has_rows(name) for name in _TABLES)


SECTION = Section("instruments", "Futures & FX", 65, answer, parts, _applies)
