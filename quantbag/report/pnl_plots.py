"""The charts of the money, the stress tests and the forward record."""

import calendar
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.live.forward import Forward
from quantbag.report import figures
from quantbag.report.palette import BASELINE, COLOURS, GREY, INK, Pen, pens
from quantbag.report.shapes import TIME, Axis, Grid, Plot, Series, band, line, plot
from quantbag.study import BENCHMARK, Result, views

ZERO = ("", 0.0)
MOST_YEARS = 60
MOST_CELLS = 6000


def _lines(result: Result, table: pd.DataFrame) -> list[Series]:
    """In a crowd, the verdict's model and the benchmark are bold and the rest are thin."""
    pen = pens(result)
    if len(result.models) > len(COLOURS):
        pen = {
            name: replace(own, width=2 if name in (result.evidence.best, BENCHMARK) else 0.6)
            for name, own in pen.items()
        }
    return [line(name, pen[name], table[name]) for name in table]


def _money(table: pd.DataFrame) -> Axis:
    """A log scale cannot show ruin."""
    low = table.min(axis=None)
    high = table.max(axis=None)
    log = bool(low > 0 and high > 3 * low)
    return Axis("Account value" + " (log scale)" * log, log=log, decimals=2)


def equity(result: Result) -> Plot:
    table = views.equity(result)
    study = result.provenance["study"]
    data = result.provenance["data"]
    held = study["benchmark"] or ("the ticker" if len(data["tickers"]) == 1 else "equal stakes")
    reading = f"After all costs. Grey buys and holds {figures.shortened(held, 24)}."
    series = _lines(result, table)
    if "always_long" in result.equity:
        comparator = views.equity(result, "always_long")[result.evidence.best]
        table = pd.concat([table, comparator], axis=1)
        series.append(line("always long", BASELINE, comparator))
        reading += (
            " Dashed is always long, the comparator of "
            f"{figures.shortened(result.evidence.best, 32)}."
        )
    return plot("Net equity against buy-and-hold", reading, series, TIME, _money(table))


def drawdown(result: Result) -> Plot:
    reading = "How far each account stands below its highest value so far."
    return plot(
        "Drawdown",
        reading,
        _lines(result, views.drawdown(result)),
        TIME,
        Axis("From the peak", "percent"),
    )


def rolling_sharpe(result: Result) -> Plot:
    table, window = views.rolling_sharpe(result)
    reading = (
        "Windows this short swing widely by chance; a lasting edge stays above zero in most of "
        "them."
    )
    axis = Axis(f"Annual Sharpe ratio over {window:,} bars")
    return plot("Rolling Sharpe ratio", reading, _lines(result, table), TIME, axis, ZERO)


def sharpe_by_cost(result: Result) -> Plot:
    table = views.sharpe_by_cost(result)
    pen = pens(result)
    series = _lines(result, table)
    paid = views.one_way_bps(result)
    series += [
        Series(
            "",
            replace(pen[name], width=7),
            paid[[name]].to_numpy(),
            np.array([result.performance[name].sharpe]),
            dots=True,
        )
        for name in table
    ]
    reading = (
        "The same trades at other costs; dots mark what was paid. The steeper a line, the more "
        "costs matter."
    )
    axes = Axis("One-way cost (bp of the value traded)"), Axis("Annual Sharpe ratio")
    return plot("Sharpe ratio against cost", reading, series, *axes, ZERO)


def capacity(result: Result) -> Plot:
    reading = (
        "The same weights in accounts of other sizes. A large one cannot fill all its orders, so "
        "it holds more cash: that shrinks a loss as well as a gain."
    )
    axes = (
        Axis("Starting cash (log scale)", "count", log=True, decimals=2),
        Axis("Net return a year", "percent", decimals=4),
    )
    table = views.capacity(result)
    pen = pens(result)
    sharpes = result.capacity.set_index("model")["sharpe"]
    series = [
        line(model, pen[model], table[model], {"Sharpe": sharpes[model]})
        for model in table
        if len(table)
    ]
    return plot("Capacity", reading, series, *axes, ZERO)


def gross_and_net(result: Result, model: str) -> Plot:
    lines = {
        "equity": (f"{model}, net", pens(result)[model]),
        "gross_equity": ("before costs", Pen(INK, width=0.8)),
        "always_long": ("always long", replace(GREY, dashes=BASELINE.dashes)),
    }
    table = pd.DataFrame(
        {name: views.equity(result, name)[model] for name in lines if name in result.equity}
    )
    series = [line(*lines[name], table[name]) for name in table]
    reading = (
        "The gap between net and before costs is what trading cost. Always long is what alpha is "
        "measured against."
    )
    return plot("Gross against net", reading, series, TIME, _money(table))


def exposure(result: Result, model: str) -> Plot:
    pen = pens(result)[model]

    def lines(table: pd.DataFrame) -> list[Series]:
        return [
            line(f"{model}, net", pen, table["net"]),
            band("short to long", pen, -table["short"], table["long"]),
        ]

    reading = "Long positions are above zero and shorts below. The line is their sum."
    return _of_activity(
        result, model, "Exposure", reading, lines, Axis("Share of equity", "percent", decimals=4)
    )


def turnover(result: Result, model: str) -> Plot:
    def lines(table: pd.DataFrame) -> list[Series]:
        return [line(model, pens(result)[model], table["turnover"])]

    reading = "The value bought and sold. At 5 bp a trade, 100 times a year costs 5% a year."
    return _of_activity(
        result, model, "Turnover", reading, lines, Axis("Times equity a year", decimals=1)
    )


def _of_activity(
    result: Result,
    model: str,
    title: str,
    reading: str,
    lines: Callable[[pd.DataFrame], list[Series]],
    axis: Axis,
) -> Plot:
    """Bar by bar, years of these lines would be one block of ink, so their means are drawn."""
    (means, bars) = views.activity(result, model)
    (each, _) = views.activity(result, model, sys.maxsize)
    axis = replace(axis, label=axis.label + f", mean of {bars:,} bars" * (bars > 1))
    return replace(plot(title, reading, lines(means), TIME, axis, ZERO), bars=lines(each))


def members(result: Result) -> Plot:
    series = [line("members with prices", Pen(INK), views.members(result))]
    reading = (
        "Only these could be held. Members that the prices lack are left out, which flatters the "
        "result."
    )
    return plot("Size of the universe", reading, series, TIME, Axis("Tickers", "count", decimals=0))


def rates(result: Result) -> Plot:
    series = [
        line("risk-free rate", Pen(INK), result.table("rates").set_index("time")["risk_free"])
    ]
    reading = "Cash earns it and debt pays it. Sharpe ratios and alphas are of returns above it."
    return plot("The risk-free rate", reading, series, TIME, Axis("A year", "percent"))


def monthly_returns(result: Result, model: str) -> Grid:
    table = (
        views.monthly_returns(result, model)
        .tail(MOST_YEARS)
        .set_axis(calendar.month_abbr[1:], axis=1)
    )
    reading = "Net return in each calendar month. Blue is a gain and orange a loss."
    return Grid("Monthly returns, %", reading, "Year", table, figures.number(1, scale=100))


def yearly_returns(result: Result) -> Grid:
    table = views.period_returns(views.equity(result), "Y").tail(MOST_YEARS)
    reading = "Net return in each calendar year. The first and last may be part years."
    return Grid("Yearly returns", reading, "Year", table, figures.GAIN)


def costs_by_kind(result: Result) -> Grid:
    table = views.costs_by_kind(result)
    reading = "Money paid over the whole run; kinds that came to nothing are left out."
    reading += " Interest is negative where cash earned it." * bool(
        "interest" in table and table["interest"].any()
    )
    return Grid(
        "Costs by kind", reading, "Model", table.loc[:, table.any()], figures.WHOLE, losses=True
    )


def pnl_by_ticker(result: Result, most: int = MOST_CELLS) -> Grid:
    table = views.pnl_by_ticker(result)
    reading = (
        "Money made after trading costs, before borrow fees and interest. See whether a few "
        "tickers carry it all."
    )
    half = max(5, min(most, MOST_CELLS // len(result.models)) // 2)
    title = "PnL by ticker"
    if len(table) > 2 * half:
        title += f": the best and worst {half} of {len(table):,}"
        table = pd.concat([table.head(half), table.tail(half)])
    return Grid(title, reading, "Ticker", table, figures.number(0, sign=True))


def stress(result: Result) -> Plot:
    table = views.reruns(result)
    row, tests = pd.factorize(table["test"])
    models = views.model_names(result)
    series = []
    points = []
    for place, model in enumerate(models):
        own = (table["model"] == model).to_numpy() & table["sharpe"].notna().to_numpy()
        y = row[own] + 0.6 * ((place + 0.5) / len(models) - 0.5)
        pen = replace(pens(result)[model], width=7 if len(models) < 8 else 5)
        series.append(Series(model, pen, table["sharpe"].to_numpy(float)[own], y, dots=True))
        for rerun, height in zip(table[own].itertuples(), y, strict=True):
            found = (
                f"Sharpe {figures.RATIO(rerun.sharpe)}, total return "
                f"{figures.GAIN(rerun.total_return)}"
            )
            points.append(
                (rerun.sharpe, height, f"{figures.shortened(model, 32)}, {rerun.variant}: {found}")
            )
    ticks = {
        float(place): {"base": "as run", "refit dates": "refits"}.get(test, test)
        for place, test in enumerate(tests)
    }
    reading = (
        "Each dot is a rerun with one thing changed. A result that a seed or a refit date can "
        "undo was luck. Higher costs are charged on the same weights."
    )
    reading += " A path's fits saw other parts of the history, later ones too." * ("paths" in tests)
    axes = (
        Axis("Annual Sharpe ratio, net"),
        Axis("What changed", limits=(len(tests) - 0.5, -0.5), ticks=ticks),
    )
    return replace(plot("Sharpe ratio under stress", reading, series, *axes), points=points)


def shuffles(result: Result) -> Plot:
    series = []
    points = []
    found = result.stress
    if found and len(found.shuffled):
        best, observed = views.best_alpha_t(found)
        share = np.arange(len(best), 0, -1) / len(best)
        series = [
            Series("shuffled prices", replace(GREY, width=6), best, share, dots=True),
            Series(
                "real prices",
                replace(BASELINE, width=1.6),
                np.full(2, observed),
                np.array([0.0, 1.0]),
            ),
        ]
        points = [
            (t, y, f"Shuffled prices: t = {figures.RATIO(t)}")
            for t, y in zip(best, share, strict=True)
        ]
        points.append((observed, 0.5, f"Real prices: t = {figures.RATIO(observed)}"))
    reading = (
        "The whole study rerun on shuffled bars, where no edge can exist. A real one lies to the "
        "right of the dots."
    )
    axes = (
        Axis("The best model's t-statistic of net alpha"),
        Axis("Shuffles that did at least this well", "percent"),
    )
    return replace(plot("Against shuffled prices", reading, series, *axes), points=points)


def forward_pnl(result: Result, forward: Forward, model: str) -> Plot:
    table = forward.pnl[forward.pnl["model"] == model].set_index("time")
    pen = pens(result)[model]
    series = [
        line(f"{model}, as published", replace(pen, width=2), table["forward"]),
        line("expected", replace(GREY, dashes=(4, 3)), table["median"]),
        band("95% of outcomes", GREY, table["low"], table["high"]),
    ]
    reading = (
        "What the published signals earned, beside the range that the backtest led one to expect."
    )
    series = series if len(table) > 1 else []
    axis = Axis("Cumulative net return", "percent", decimals=5)
    return plot("Forward record against the backtest", reading, series, TIME, axis)
