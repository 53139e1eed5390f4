"""What was made, and at what risk."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan

import pandas as pd

from quantbag import portfolio
from quantbag.evidence.verdict import MIN_BARS
from quantbag.report import figures, pnl_plots
from quantbag.report.figures import GAIN, MONEY, RATIO, SHARE, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Facts, Figure, Fold, Part, Section, each_model
from quantbag.report.shapes import Grid
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import BENCHMARK, Result, views
from quantbag.words import counted

MOST_DRAWDOWNS = 5
MOST_CORRELATED = 10
BEST_BARS = 10
FEWEST_MONTHS = 3


def answer(page: Page, model: str) -> str:
    result = page.result
    equity = result.by_time("equity")
    # A short run has no CAGR.
    is_short = isnan(page.figure(model, "cagr"))
    gain, span = ("total_return", "in all") if is_short else ("cagr", "a year")
    sentences = [
        f"{shortened(model)} turned {WHOLE(equity[model].iloc[0])} into "
        f"{WHOLE(equity[model].iloc[-1])}, or {GAIN(page.figure(model, gain))} {span}, where "
        f"holding {pnl_plots.benchmark_words(result)} made {GAIN(page.figure(BENCHMARK, gain))}."
    ]
    drawdowns = _deepest_drawdowns(result, model)
    if len(drawdowns):
        deepest = drawdowns.iloc[0]
        recovery = deepest["recovery"]
        end = "it has not recovered"
        if pd.notna(recovery):
            end = f"it recovered by {figures.bar(recovery)}"
        sentences.append(
            f"Its deepest fall was {SHARE(deepest['depth'])}, from {figures.bar(deepest['peak'])} "
            f"to {figures.bar(deepest['trough'])}, and {end}."
        )
    years = page.once(_yearly_returns)[model].dropna()
    if len(years) > 1:
        sentences.append(
            f"It gained in {(years > 0).sum()} of {len(years)} years: the best was "
            f"{years.idxmax()} ({GAIN(years.max())}), and the worst {years.idxmin()} "
            f"({GAIN(years.min())})."
        )
    return " ".join(filter(None, [*sentences, _halves(page, model), _legs(result, model)]))


def _halves(page: Page, model: str) -> str:
    """Say whether it has kept working."""
    result = page.result
    equity = result.by_time("equity")[model]
    middle = len(equity) // 2
    if middle < MIN_BARS or equity.iloc[-1] <= 0:
        return ""
    halves = (equity.iloc[: middle + 1], equity.iloc[middle:])
    early, late = (
        portfolio.performance(half, risk_free=result.risk_free).sharpe for half in halves
    )
    if isnan(early + late):
        return ""
    return (
        f"Its Sharpe ratio was {RATIO(early)} up to {figures.bar(equity.index[middle])}, and "
        f"{RATIO(late)} since."
    )


def _legs(result: Result, model: str) -> str:
    long, short = result.rows_of("legs", model)[["long", "short"]].sum()
    if min(abs(long), abs(short)) < 0.5:
        return ""
    return f"Before costs, its longs made {MONEY(long)} and its shorts {MONEY(short)}."


def _yearly_returns(result: Result) -> pd.DataFrame:
    return views.period_returns(result.by_time("equity"), "Y")


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    if views.is_neutral(result, page.best):
        yield Figure(page.plots["equity"], "wide", "equity")
    yield Figure(page.plots["drawdown"], "low")
    yield Figure(page.plots["rolling_sharpe"], "low")
    yield each_model(page, "The account of", _account)
    years = Figure(pnl_plots.yearly_returns(result), "wide" if page.pinned else "wide narrow")
    every_model = [Figure(_risk(result), "wide"), years, Figure(_correlations(page))]
    yield Fold("Every model's risk, yearly returns and correlations", every_model)


def _correlations(page: Page) -> Grid:
    names = [*views.ranking(page.result)[:MOST_CORRELATED], BENCHMARK]
    equity = page.result.by_time("equity")[names]
    table = equity.pct_change(fill_method=None).corr()
    reading = "Of net returns, bar by bar. Models near 1 are one bet, and gain little by a blend."
    return Grid("Correlations", reading, "Model", table, RATIO)


def _account(page: Page, model: str) -> Iterator[Part]:
    result = page.result
    yield Facts(
        [
            ("Under water", _longest_drawdown(result, model)),
            ("Falling markets", _falling_markets(page, model)),
            ("Best bars", _without_best_bars(result, model)),
        ]
    )
    is_on_first_screen = model == page.best and views.is_neutral(result, model)
    if not is_on_first_screen:
        legs = pnl_plots.legs(result, model)
        yield Figure(pnl_plots.gross_and_net(result, model), "wide" if legs.empty else "", "equity")
        yield Figure(legs, saved="legs")
    yield Figure(_months_and_years(page, model))
    yield Figure(_drawdowns(result, model), "wide narrow")


def _longest_drawdown(result: Result, model: str) -> str:
    drawdowns = result.performance[model].drawdowns
    if drawdowns.empty:
        return ""
    longest = drawdowns.loc[drawdowns["bars"].idxmax()]
    end = ", and it has not recovered"
    if pd.notna(longest["recovery"]):
        end = f" to {figures.bar(longest['recovery'])}"
    return (
        f"Its longest time below a peak was {counted(longest['bars'], 'bar')}, from "
        f"{figures.bar(longest['peak'])}{end}."
    )


def _falling_markets(page: Page, model: str) -> str:
    """Set the months in which buy-and-hold lost against the others."""
    months = page.once(_monthly_returns)[[model, BENCHMARK]].dropna()
    down = months[months[BENCHMARK] < 0]
    up = months[months[BENCHMARK] >= 0]
    if min(len(down), len(up)) < FEWEST_MONTHS:
        return ""
    mean = figures.percent(2, sign=True)
    return (
        f"In the {len(down):,} months when buy-and-hold lost, averaging "
        f"{mean(down[BENCHMARK].mean())}, it averaged {mean(down[model].mean())}. In the other "
        f"{len(up):,} it averaged {mean(up[model].mean())}, against {mean(up[BENCHMARK].mean())}."
    )


def _without_best_bars(result: Result, model: str) -> str:
    """Say how much rests on a few bars. Any risky holding looks so, hence the worst bars too."""
    equity = result.by_time("equity")[model]
    growth = (equity / equity.shift()).dropna().sort_values()
    if len(growth) < MIN_BARS or equity.min() <= 0 or growth.iloc[0] == growth.iloc[-1]:
        return ""
    return (
        f"Its total return of {GAIN(growth.prod() - 1)} would be "
        f"{GAIN(growth.iloc[:-BEST_BARS].prod() - 1)} without its {BEST_BARS} best bars, and "
        f"{GAIN(growth.iloc[BEST_BARS:].prod() - 1)} without its {BEST_BARS} worst."
    )


def _monthly_returns(result: Result) -> pd.DataFrame:
    return views.period_returns(result.by_time("equity"), "M")


def _months_and_years(page: Page, model: str) -> Grid:
    months = pnl_plots.monthly_returns(page.result, model)
    years = page.once(_yearly_returns)[model].tail(len(months.table))
    return replace(months, table=months.table.assign(Year=years.to_numpy()), corner="", totals=True)


def _deepest_drawdowns(result: Result, model: str) -> pd.DataFrame:
    return result.performance[model].drawdowns.sort_values("depth").head(MOST_DRAWDOWNS)


def _drawdowns(result: Result, model: str) -> Table:
    table = _deepest_drawdowns(result, model)
    recovered = ["not yet" if pd.isna(time) else figures.bar(time) for time in table["recovery"]]
    columns = [
        Column("peak", "Peak"),
        Column("trough", "Trough"),
        Column("recovery", "Recovered"),
        Column("depth", "Depth", SHARE),
        Column("bars", "Bars", WHOLE),
    ]
    reading = "From a peak until equity is back at it."
    return table_of("Deepest drawdowns", reading, table.assign(recovery=recovered), columns)


def _risk(result: Result) -> Table:
    columns = [
        MODEL,
        Column("volatility", "Volatility a year", SHARE),
        Column("max_drawdown", "Max drawdown", SHARE, interval=True),
        Column("sortino", "Sortino", RATIO),
        Column("calmar", "Calmar", RATIO),
        Column("var", "Value at risk", figures.percent(2)),
        Column("expected_shortfall", "Expected shortfall", figures.percent(2)),
        Column("hit_rate", "Winning bars", SHARE),
        Column("benchmark_beta", "Beta to buy-and-hold", RATIO),
        Column("information_ratio", "Information ratio", RATIO),
    ]
    reading = (
        "One bar in twenty does worse than the value at risk; the expected shortfall is the mean "
        "of those bars."
    )
    return table_of("Risk", reading, result.summary, columns)


SECTION = Section("pnl", "PnL", 40, answer, parts)
