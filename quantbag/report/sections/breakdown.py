"""From a total to its cause: the PnL, costs and trades of any span. See templates/breakdown.js."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from quantbag.report import pnl_plots
from quantbag.report.figures import MONEY, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section, Widget
from quantbag.report.shapes import along
from quantbag.study.result.breakdown import MOST_CELLS
from quantbag.timing import Floats

FEW_TICKERS = 5


def answer(page: Page, model: str) -> str:
    result = page.result
    equity = result.by_time("equity")[model]
    cells = result.rows_of("period_pnl", model)
    gross = cells["pnl"].sum()
    net = equity.iloc[-1] - equity.iloc[0]
    sentence = (
        f"Over the whole run, the positions of {shortened(model)} made {MONEY(gross)}, or "
        f"{MONEY(net)} after costs and interest."
    )
    by_ticker = (cells["pnl"] - cells["cost"]).groupby(cells["ticker"]).sum()
    if len(by_ticker) > 1:
        sentence += (
            f" Of {len(by_ticker):,} tickers traded, {(by_ticker > 0).sum():,} gained: the best "
            f"was {shortened(by_ticker.idxmax())} ({MONEY(by_ticker.max())}), and the worst "
            f"{shortened(by_ticker.idxmin())} ({MONEY(by_ticker.min())})."
        )
    if net > 0 and len(by_ticker) > 4 * FEW_TICKERS:
        rest = net - by_ticker.nlargest(FEW_TICKERS).sum()
        outcome = f"still have made {WHOLE(rest)}" if rest > 0 else f"have lost {WHOLE(-rest)}"
        sentence += f" Without the PnL of its best {FEW_TICKERS} it would {outcome}."
    return sentence


def parts(page: Page) -> Iterator[Part]:
    yield Widget("breakdown.html", {"data": _data(page)})
    if len(page.tickers) > 1:
        by_ticker = Figure(pnl_plots.pnl_by_ticker(page.result), saved="ticker_pnl")
        yield Fold("Every model's PnL by ticker", [by_ticker])


def _data(page: Page) -> dict[str, Any]:
    """Gather each model's cells, by ticker and then period, until the page has enough."""
    result = page.result
    numbers = page.numbers
    ends = pd.DatetimeIndex(result.rows_of("period_costs", page.best)["time"])
    boundaries = ends.insert(0, result.times[0])
    table = result.table("period_pnl")
    tickers = pd.Index(table["ticker"].unique())
    groups = pd.Index(table["group"].dropna().unique())
    equity = result.by_time("equity").loc[boundaries]
    accounts: dict[str, Any] = {}
    room = MOST_CELLS
    for model in sorted(page.models, key=lambda model: model != page.best):
        cells = result.rows_of("period_pnl", model)
        room -= len(cells)
        if accounts and room < 0:
            break
        columns = tickers.get_indexer(cells["ticker"])
        order = np.argsort(columns, kind="stable")
        cells = cells.iloc[order]
        costs = result.rows_of("period_costs", model).drop(columns=["time", "model"])
        accounts[model] = {
            "equity": numbers.add(equity[model], 2),
            "costs": [
                (kind, numbers.add(_in_cents(paid), 2))
                for kind, paid in costs.items()
                if paid.any()
            ],
            "cells": {
                "ticker": numbers.add(columns[order]),
                "period": numbers.add(ends.get_indexer(cells["time"])),
                "group": numbers.add(groups.get_indexer(cells["group"])),
                "pnl": numbers.add(_in_cents(cells["pnl"]), 2),
                "cost": numbers.add(_in_cents(cells["cost"]), 2),
                "fills": numbers.add(cells["fills"]),
            },
        }
    return {
        "boundaries": numbers.add_times(along(boundaries)),
        "byBar": len(boundaries) == len(result.times),
        "tickers": [shortened(ticker) for ticker in tickers],
        "groups": [shortened(group) for group in groups],
        "accounts": [accounts.get(model) for model in page.models],
    }


def _in_cents(money: pd.Series) -> Floats:
    """Round amounts so that any run of them still sums to within a cent."""
    cents: Floats = np.diff(money.to_numpy(float).cumsum().round(2), prepend=0)
    return cents


def _has_periods(page: Page) -> bool:
    return page.result.store.has_rows("period_pnl")


SECTION = Section("breakdown", "Breakdown", 45, answer, parts, _has_periods)
