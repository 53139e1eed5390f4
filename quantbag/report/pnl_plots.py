"""The charts of the money, the stress tests and the forward record."""

import calendar
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.live.forward import Forward
from quantbag.report import figures
from quantbag.report.model_plots import budget
from quantbag.report.palette import BASELINE, COLOURS, GREY, INK, Pen, pens
from quantbag.report.shapes import TIME, Axis, Grid, Plot, Series, band, line, plot
from quantbag.study import BENCHMARK, Result, views

ZERO = ("", 0.0)
MOST_YEARS, MOST_CELLS = 60, 6000


def _lines(result: Result, table: pd.DataFrame) -> list[Series]:
    """In a crowd, the verdict's model and the benchmark are bold and the rest are thin."""
    pen = pens(result)
    if len(result.models) > len(COLOURS):
        pen = {
            name: replace(own, width=2 if name in (result.evidence.best, BENCHMARK) else 0.6)
            for name, own in pen.items()
        }
    return [line(name, pen[name], table[name], budget(result)) for name in table]


def _money(table: pd.DataFrame) -> Axis:
    """A log scale cannot show ruin."""
    low, high = table.min(axis=None), table.max(axis=None)
    log = bool(low > 0 and high > 3 * low)
    return Axis("Account value" + " (log scale)" * log, log=log)


def equity(result: Result) -> Plot:
    table = views.equity(result)
    study, data = result.provenance["study"], result.provenance["data"]
    held = study["benchmark"] or ("the ticker" if len(data["tickers"]) == 1 else "equal stakes")
    reading = (
        f"Out of sample, after all costs. The grey line buys and holds {held} over the same bars, at the same costs."
    )
    series = _lines(result, table)
    if "always_long" in result.equity:
        comparator = views.equity(result, "always_long")[result.evidence.best]
        table = pd.concat([table, comparator], axis=1)
        series.append(line("always long", BASELINE, comparator, budget(result)))
        reading += f" The dashed line is always long, with the tickers, sizing and costs of {result.evidence.best}."
    return plot("Net equity against buy-and-hold", reading, series, TIME, _money(table))


def drawdown(result: Result) -> Plot:
    reading = "How far each account stands below its highest value so far."
    return plot("Drawdown", reading, _lines(result, views.drawdown(result)), TIME, Axis("From the peak", "percent"))


def rolling_sharpe(result: Result) -> Plot:
    table, window = views.rolling_sharpe(result)
    reading = "Windows this short swing widely by chance; a lasting edge stays above zero in most of them."
    axis = Axis(f"Annual Sharpe ratio over {window:,} bars")
    return plot("Rolling Sharpe ratio", reading, _lines(result, table), TIME, axis, ZERO)


def sharpe_by_cost(result: Result) -> Plot:
    table, pen = views.sharpe_by_cost(result), pens(result)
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
    reading = "The same trades at other costs; dots mark what was paid. The steeper a line, the more costs matter."
    axes = Axis("One-way cost (bp of the value traded)"), Axis("Annual Sharpe ratio")
    return plot("Sharpe ratio against cost", reading, series, *axes, ZERO)


def gross_and_net(result: Result, model: str) -> Plot:
    table = pd.DataFrame({"gross": views.equity(result, "gross_equity")[model], "net": views.equity(result)[model]})
    series = [
        line(f"{model}, net", pens(result)[model], table["net"], budget(result)),
        line("before costs", Pen(INK, width=0.8), table["gross"], budget(result)),
    ]
    return plot("Gross against net", "The gap between the lines is what trading cost.", series, TIME, _money(table))


def exposure(result: Result, model: str) -> Plot:
    (table, bars), pen = views.activity(result, model), pens(result)[model]
    series = [line(f"{model}, net", pen, table["net"]), band("short to long", pen, -table["short"], table["long"])]
    reading = "Long positions are above zero and shorts below. The line is their sum."
    return plot("Exposure", reading, series, TIME, Axis(f"Share of equity{_averaged(bars)}", "percent"), ZERO)


def turnover(result: Result, model: str) -> Plot:
    table, bars = views.activity(result, model)
    series = [line(model, pens(result)[model], table["turnover"])]
    reading = "The value bought and sold. At 5 bp a trade, 100 times a year costs 5% a year."
    return plot("Turnover", reading, series, TIME, Axis(f"Times equity a year{_averaged(bars)}"), ZERO)


def _averaged(bars: int) -> str:
    return f", mean of {bars:,} bars" * (bars > 1)


def monthly_returns(result: Result, model: str) -> Grid:
    table = views.monthly_returns(result, model).tail(MOST_YEARS).set_axis(calendar.month_abbr[1:], axis=1)
    reading = "Net return in each calendar month. Blue is a gain and orange a loss."
    return Grid("Monthly returns, %", reading, "Year", table, figures.number(1, scale=100))


def yearly_returns(result: Result) -> Grid:
    table = views.period_returns(views.equity(result), "Y").tail(MOST_YEARS)
    reading = "Net return in each calendar year. The first and last may be part years."
    return Grid("Yearly returns", reading, "Year", table, figures.GAIN)


def costs_by_kind(result: Result) -> Grid:
    table = views.costs_by_kind(result)
    reading = "Money paid over the whole run; kinds that came to nothing are left out."
    reading += " Interest is negative where cash earned it." * bool("interest" in table and table["interest"].any())
    return Grid("Costs by kind", reading, "Model", table.loc[:, table.any()], figures.WHOLE, losses=True)


def pnl_by_ticker(result: Result, most: int = MOST_CELLS) -> Grid:
    table = views.pnl_by_ticker(result)
    reading = "Money made after trading costs, before borrow fees and interest. See whether a few tickers carry it all."
    half = max(5, min(most, MOST_CELLS // len(result.models)) // 2)
    title = "PnL by ticker"
    if len(table) > 2 * half:
        title += f": the best and worst {half} of {len(table):,}"
        table = pd.concat([table.head(half), table.tail(half)])
    return Grid(title, reading, "Ticker", table, figures.number(0, sign=True))


def stress(result: Result) -> Plot:
    table = result.stress.variants if result.stress else pd.DataFrame(columns=["test", "model", "sharpe"])
    row, tests = pd.factorize(table["test"])
    models, series = views.model_names(result), []
    for place, model in enumerate(models):
        own = (table["model"] == model).to_numpy() & table["sharpe"].notna().to_numpy()
        y = row[own] + 0.6 * ((place + 0.5) / len(models) - 0.5)
        pen = replace(pens(result)[model], width=7 if len(models) < 8 else 5)
        series.append(Series(model, pen, table["sharpe"].to_numpy(float)[own], y, dots=True))
    ticks = {
        float(place): {"base": "as run", "refit dates": "refits"}.get(test, test) for place, test in enumerate(tests)
    }
    reading = (
        "Each dot is a rerun with one thing changed. A result that a seed or a refit date can undo was luck. "
        "Higher costs are charged on the same weights."
    )
    axes = Axis("Annual Sharpe ratio, net"), Axis("What changed", limits=(len(tests) - 0.5, -0.5), ticks=ticks)
    return plot("Sharpe ratio under stress", reading, series, *axes)


def shuffles(result: Result) -> Plot:
    series, found = [], result.stress
    if found and len(found.shuffled):
        best, observed = views.best_alpha_t(found)
        share = np.arange(len(best), 0, -1) / len(best)
        series = [
            Series("shuffled prices", replace(GREY, width=6), best, share, dots=True),
            Series("real prices", replace(BASELINE, width=1.6), np.full(2, observed), np.array([0.0, 1.0])),
        ]
    reading = (
        "The whole study rerun on shuffled bars, where no edge can exist. A real one lies to the right of the dots."
    )
    axes = Axis("The best model's t-statistic of net alpha"), Axis("Shuffles that did at least this well", "percent")
    return plot("Against shuffled prices", reading, series, *axes)


def forward_pnl(result: Result, forward: Forward, model: str) -> Plot:
    table, pen = forward.pnl[forward.pnl["model"] == model].set_index("time"), pens(result)[model]
    series = [
        line(f"{model}, as published", replace(pen, width=2), table["forward"], budget(result)),
        line("expected", replace(GREY, dashes=(4, 3)), table["median"], 100),
        band("95% of outcomes", GREY, table["low"], table["high"]),
    ]
    reading = "What the published signals earned, beside the range that the backtest led one to expect."
    series = series if len(table) > 1 else []
    return plot("Forward record against the backtest", reading, series, TIME, Axis("Cumulative net return", "percent"))
