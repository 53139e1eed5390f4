"""The charts of the money, the stress tests and the forward record."""

import calendar
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import shortened
from quantbag.report.palette import BASELINE, COLOURS, GREY, INK, Pen, pens
from quantbag.report.shapes import TIME, ZERO, Axis, Grid, Plot, Series, band, line, plot
from quantbag.study import Result, views

MOST_YEARS = 60
MOST_CELLS = 6000
BEFORE_COSTS = Pen(INK, width=0.8)


def _lines(result: Result, table: pd.DataFrame) -> list[Series]:
    """Make a line of each column. In a crowd, the verdict's model is bold and the rest thin."""
    pen = pens(result)
    if len(result.models) > len(COLOURS):
        for model in result.models:
            pen[model] = replace(pen[model], width=2 if model == result.evidence.best else 0.6)
    return [line(name, pen[name], table[name]) for name in table]


def _dot(pen: Pen, x: float, y: float) -> Series:
    return Series("", replace(pen, width=7), np.array([x]), np.array([y]), dots=True)


def _money_axis(table: pd.DataFrame) -> Axis:
    """Use a log scale for a wide range, unless it would have to show ruin."""
    low = table.min(axis=None)
    if low > 0 and table.max(axis=None) > 3 * low:
        return Axis("Account value (log scale)", log=True, decimals=2)
    return Axis("Account value", decimals=2)


def benchmark_words(result: Result) -> str:
    """Say what the benchmark holds."""
    benchmark = result.provenance["study"]["benchmark"]
    if isinstance(benchmark, Mapping):
        shares = [f"{figures.ROUND_SHARE(share)} {name}" for name, share in benchmark.items()]
        return shortened(", ".join(shares), 60)
    tickers = result.provenance["data"]["tickers"]
    return shortened(benchmark or (tickers[0] if len(tickers) == 1 else "equal stakes"), 24)


def equity(result: Result) -> Plot:
    table = result.by_time("equity")
    best = result.evidence.best
    reading = f"After all costs. Broad grey buys and holds {benchmark_words(result)}."
    series = _lines(result, table)
    # Always long may lie right on the benchmark, which must still show around it.
    series[-1] = replace(series[-1], pen=replace(series[-1].pen, width=3.6))
    if "always_long" in result.equity:
        comparator = result.by_time("always_long")[best]
        table = pd.concat([table, comparator], axis=1)
        series.append(line("always long", BASELINE, comparator))
        reading += f" Dashed is always long, the comparator of {shortened(best)}."
    return plot("Net equity against buy-and-hold", reading, series, TIME, _money_axis(table))


def drawdown(result: Result) -> Plot:
    reading = "How far each account stands below its highest value so far."
    series = _lines(result, views.drawdown(result))
    return plot("Drawdown", reading, series, TIME, Axis("From the peak", "percent"))


def rolling_sharpe(result: Result) -> Plot:
    table, window = views.rolling_sharpe(result)
    reading = "Windows this short swing widely by chance; a lasting edge is above zero in most."
    axis = Axis(f"Annual Sharpe ratio over {window:,} bars")
    return plot("Rolling Sharpe ratio", reading, _lines(result, table), TIME, axis, ZERO)


def sharpe_by_cost(result: Result) -> Plot:
    table = views.sharpe_by_cost(result)
    pen = pens(result)
    paid = views.one_way_bps(result)
    series = _lines(result, table)
    series += [_dot(pen[model], paid[model], result.performance[model].sharpe) for model in table]
    reading = "The same trades at other costs; dots mark what was paid."
    x = Axis("One-way cost (bp of the value traded)")
    return plot("Sharpe ratio against cost", reading, series, x, Axis("Annual Sharpe ratio"), ZERO)


def return_by_cost(result: Result) -> Plot:
    table = views.return_by_cost(result)
    pen = pens(result)
    paid = views.one_way_bps(result)
    sharpes = views.sharpe_by_cost(result, table.index)
    series = [
        replace(curve, beside={"Sharpe": sharpes[curve.label].to_numpy()})
        for curve in _lines(result, table)
    ]
    for model, gains in table.items():
        series.append(_dot(pen[model], paid[model], np.interp(paid[model], table.index, gains)))
    reading = (
        "The same trades at other costs. A line meets zero at its break-even cost, and a dot marks "
        "what was paid."
    )
    x = Axis("One-way cost (bp of the value traded)")
    y = Axis("Net return a year, over cash", "percent", decimals=4)
    return plot("Return against cost", reading, series, x, y, ZERO)


def capacity(result: Result) -> Plot:
    reading = (
        "The same weights in accounts of other sizes. A large one cannot fill all its orders, so "
        "it holds more cash: that shrinks a loss as well as a gain."
    )
    x = Axis("Starting cash (log scale)", "count", log=True, decimals=2)
    y = Axis("Net return a year", "percent", decimals=4)
    table = views.capacity(result)
    pen = pens(result)
    series = []
    for model in table.dropna(axis=1, how="all"):
        sharpes = result.rows_of("capacity", model)["sharpe"]
        series.append(line(model, pen[model], table[model], {"Sharpe": sharpes}))
    return plot("Capacity", reading, series, x, y, ZERO)


def gross_and_net(result: Result, model: str) -> Plot:
    table = result.rows_of("equity", model).set_index("time")
    reading = "The gap between the two is what trading and borrowing cost."
    lines = {
        "equity": (f"{model}, net", pens(result)[model]),
        "gross_equity": ("before costs", BEFORE_COSTS),
    }
    # Beside a neutral book, the market's line would only flatten the two that matter.
    if "always_long" in table and not views.is_neutral(result, model):
        lines["always_long"] = ("always long", replace(GREY, dashes=BASELINE.dashes))
        reading += " Always long is what alpha is measured against."
    series = [line(label, pen, table[column]) for column, (label, pen) in lines.items()]
    return plot("Gross against net", reading, series, TIME, _money_axis(table[list(lines)]))


def legs(result: Result, model: str) -> Plot:
    table = result.rows_of("legs", model).set_index("time")[["long", "short"]].astype(float)
    totals = table.cumsum()
    series = [
        line("long leg", Pen(COLOURS[2]), totals["long"]),
        line("short leg", Pen(COLOURS[7]), totals["short"]),
        line("both", BEFORE_COSTS, totals.sum(axis=1)),
    ]
    reading = "What the long and the short positions made, before costs. Each carries the market."
    has_both = table.any().all()
    axis = Axis("Cumulative PnL", decimals=2)
    return plot("The two legs", reading, series if has_both else [], TIME, axis, ZERO)


def exposure(result: Result, model: str) -> Plot:
    pen = pens(result)[model]

    def lines(table: pd.DataFrame) -> list[Series]:
        return [
            line(f"{model}, net", pen, table["net"]),
            band("short to long", pen, -table["short"], table["long"]),
        ]

    reading = "Long positions are above zero and shorts below. The line is their sum."
    axis = Axis("Share of equity", "percent", decimals=4)
    return _plot_of_means("Exposure", reading, views.activity(result, model), lines, axis)


def turnover(result: Result, model: str) -> Plot:
    pen = pens(result)[model]

    def lines(table: pd.DataFrame) -> list[Series]:
        return [line(model, pen, table["turnover"])]

    reading = "The value bought and sold. At 5 bp a trade, 100 times a year costs 5% a year."
    axis = Axis("Times equity a year", decimals=1)
    return _plot_of_means("Turnover", reading, views.activity(result, model), lines, axis)


def _plot_of_means(
    title: str,
    reading: str,
    by_bar: pd.DataFrame,
    lines: Callable[[pd.DataFrame], list[Series]],
    axis: Axis,
) -> Plot:
    """Draw means over blocks of bars, since years of single bars would be one block of ink."""
    means, block_size = views.block_means(by_bar)
    if block_size > 1:
        axis = replace(axis, label=f"{axis.label}, mean of {block_size:,} bars")
    bars = lines(by_bar)
    # The last mean is dated by its first bar, and the axis must go on to the last.
    times = plot(title, reading, bars, TIME, axis).x
    return replace(plot(title, reading, lines(means), times, axis, ZERO), bars=bars)


def members(result: Result) -> Plot:
    counts = result.table("members").set_index("time")["members"]
    series = [line("members with prices", Pen(INK), counts)]
    reading = (
        "Only these could be held. Members that the prices lack are left out, which flatters the "
        "result."
    )
    return plot("Size of the universe", reading, series, TIME, Axis("Tickers", "count", decimals=0))


def rates(result: Result) -> Plot:
    rate = result.table("rates").set_index("time")["risk_free"]
    series = [line("risk-free rate", Pen(INK), rate)]
    reading = "Cash earns it and debt pays it. Sharpe ratios and alphas are of returns above it."
    return plot("The risk-free rate", reading, series, TIME, Axis("A year", "percent"))


def monthly_returns(result: Result, model: str) -> Grid:
    table = views.monthly_returns(result, model).tail(MOST_YEARS)
    table.columns = calendar.month_abbr[1:]
    reading = "Net return in each calendar month. Blue is a gain and orange a loss."
    form = figures.number(1, scale=100)
    return Grid("Monthly returns, %", reading, "Year", table, form, periods="months")


def yearly_returns(result: Result) -> Grid:
    table = views.period_returns(result.by_time("equity"), "Y").tail(MOST_YEARS)
    reading = "Net return in each calendar year. The first and last may be part years."
    return Grid("Yearly returns", reading, "Year", table, figures.GAIN, periods="years")


def costs_by_kind(result: Result) -> Grid:
    table = views.costs_by_kind(result)
    table = table.loc[:, table.any()]
    reading = "Money paid over the whole run; kinds that came to nothing are left out."
    if "interest" in table:
        reading += " Interest is negative where cash earned it."
    return Grid("Costs by kind", reading, "Model", table, figures.WHOLE, losses=True)


def pnl_by_ticker(result: Result, most: int = MOST_CELLS) -> Grid:
    table = views.pnl_by_ticker(result)
    reading = "Money made over the whole run, after trading costs and before fees and interest."
    half = max(5, min(most, MOST_CELLS // len(result.models)) // 2)
    title = "PnL by ticker"
    if len(table) > 2 * half:
        title += f": the best and worst {half} of {len(table):,}"
        table = pd.concat([table.head(half), table.tail(half)])
    return Grid(title, reading, "Ticker", table, figures.MONEY)


def stress(result: Result) -> Plot:
    table = views.reruns(result)
    rows, tests = pd.factorize(table["test"])
    table = table.assign(row=rows).dropna(subset="sharpe")
    pen = pens(result)
    dot_size = 7 if len(result.models) < 8 else 5
    series = []
    points = []
    for place, model in enumerate(result.models):
        reruns = table[table["model"] == model]
        # Within a row, each model has a height of its own.
        heights = reruns["row"].to_numpy() + 0.6 * ((place + 0.5) / len(result.models) - 0.5)
        sharpes = reruns["sharpe"].to_numpy(float)
        series.append(
            Series(model, replace(pen[model], width=dot_size), sharpes, heights, dots=True)
        )
        for rerun, height in zip(reruns.itertuples(), heights, strict=True):
            text = (
                f"{shortened(model)}, {rerun.variant}: Sharpe {figures.RATIO(rerun.sharpe)}, "
                f"total return {figures.GAIN(rerun.total_return)}"
            )
            points.append((rerun.sharpe, height, text))
    short_names = {"base": "as run", "refit dates": "refits"}
    ticks = {float(row): short_names.get(test, test) for row, test in enumerate(tests)}
    reading = (
        "Each dot is a rerun with one thing changed. A result that a seed or a refit date can "
        "undo was luck. Higher costs are charged on the same weights."
    )
    if "paths" in tests:
        reading += " A path's fits saw other parts of the history, later ones too."
    x = Axis("Annual Sharpe ratio, net")
    y = Axis("What changed", limits=(len(tests) - 0.5, -0.5), ticks=ticks)
    return replace(plot("Sharpe ratio under stress", reading, series, x, y), points=points)


def shuffles(result: Result) -> Plot:
    series = []
    points = []
    if result.stress and len(result.stress.shuffled):
        shuffled, observed = views.best_alpha_t(result.stress)
        shares = np.arange(len(shuffled), 0, -1) / len(shuffled)
        upright = np.array([0.0, 1.0])
        series = [
            Series("shuffled prices", replace(GREY, width=6), shuffled, shares, dots=True),
            Series("real prices", replace(BASELINE, width=1.6), np.full(2, observed), upright),
        ]
        for t, share in zip(shuffled, shares, strict=True):
            points.append((t, share, f"Shuffled prices: t = {figures.RATIO(t)}"))
        points.append((observed, 0.5, f"Real prices: t = {figures.RATIO(observed)}"))
    reading = (
        "The whole study rerun on shuffled bars, where no edge can exist. A real one lies to the "
        "right of the dots."
    )
    x = Axis("The best model's t-statistic of net alpha")
    y = Axis("Shuffles that did at least this well", "percent")
    return replace(plot("Against shuffled prices", reading, series, x, y), points=points)


def forward_pnl(result: Result, pnl: pd.DataFrame, model: str) -> Plot:
    """Plot one model's rows of ``Forward.pnl``."""
    table = pnl[pnl["model"] == model].set_index("time")
    series = []
    if len(table) > 1:
        series = [
            line(f"{model}, as published", replace(pens(result)[model], width=2), table["forward"]),
            line("expected", replace(GREY, dashes=(4, 3)), table["median"]),
            band("95% of outcomes", GREY, table["low"], table["high"]),
        ]
    reading = "What the published signals earned, beside the range that the backtest implies."
    axis = Axis("Cumulative net return", "percent", decimals=5)
    return plot("Forward record against the backtest", reading, series, TIME, axis)
