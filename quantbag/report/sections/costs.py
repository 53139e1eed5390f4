"""What trading cost, at what cost it breaks even, and how much money it could run."""

from collections.abc import Iterator
from math import isnan

from quantbag.report import figures, pnl_plots
from quantbag.report.figures import GAIN, TENTHS, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import Result, views

_ORDER_COUNTS = {
    "cut": "Cut by volume",
    "locked": "Met a locked bar",
    "expired": "Limits expired",
    "exits": "Exits",
    "ambiguous": "Worse price assumed",
    "write_offs": "Written off",
}


def answer(page: Page, model: str) -> str:
    name = shortened(model)
    break_even = page.figure(model, "break_even_bps")
    if isnan(break_even):
        return f"{name} never traded, so it paid nothing."
    paid = page.once(views.one_way_bps)[model]
    gross = page.once(views.gross_returns)[model]
    if break_even == 0:
        outcome = "never breaks even: it trails cash even when trading is free"
    else:
        outcome = f"breaks even at {figures.break_even(break_even)} bp"
    sentences = [
        f"{name} pays {TENTHS(paid)} bp a trade, and {outcome}.",
        f"It trades {TENTHS(page.figure(model, 'turnover'))} times its equity a year. With no "
        f"costs its total return of {GAIN(page.figure(model, 'total_return'))} would be "
        f"{GAIN(gross)}.",
        _capacity(page.result, model) if break_even > paid else "It has no gain to scale up.",
    ]
    return " ".join(filter(None, sentences))


def _capacity(result: Result, model: str) -> str:
    """Say how large the account can be before it loses half of its return."""
    returns = result.rows_of("capacity", model).set_index("cash")["cagr"].dropna()
    if returns.empty or returns.max() <= 0:
        return ""
    largest = WHOLE(returns.index[-1])
    if views.capacity(result).empty:
        return (
            f"Its return is the same in any account up to {largest}, as no limit on volume and no "
            "market impact bore on its orders."
        )
    beyond_best = returns.loc[returns.idxmax() :]
    halved = beyond_best[beyond_best < returns.max() / 2]
    if halved.empty:
        return (
            f"It could run {largest}, the largest account tried, at {GAIN(returns.iloc[-1])} a "
            "year."
        )
    size = returns.index[returns.index < halved.index[0]][-1]
    return (
        f"It could run {WHOLE(size)} at {GAIN(returns[size])} a year, but with "
        f"{WHOLE(halved.index[0])} it makes {GAIN(halved.iloc[0])}."
    )


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    yield Figure(_turnover(result), "wide")
    yield Figure(pnl_plots.return_by_cost(result))
    yield Figure(pnl_plots.capacity(result), saved="capacity")
    yield Figure(pnl_plots.costs_by_kind(result), saved="costs")
    yield Fold("How the orders fared", [Figure(_execution(result), "wide", "execution")])


def _turnover(result: Result) -> Table:
    table = result.summary.assign(
        gross_return=views.gross_returns(result), cost_bps=views.one_way_bps(result)
    )
    columns = [
        MODEL,
        Column("gross_return", "Return before costs", GAIN),
        Column("total_return", "After costs", GAIN),
        Column("total_cost", "Costs paid", WHOLE),
        Column("turnover", "Turnover a year", figures.number(1, "×")),
        Column("gross_exposure", "Mean exposure", figures.ROUND_SHARE),
        Column("cost_bps", "Cost a trade, bp", TENTHS),
        Column("break_even_bps", "Breaks even at, bp", figures.break_even),
    ]
    reading = "At the break-even cost a trade, the same weights earn just what cash would."
    return table_of("Turnover and costs", reading, table, columns)


def _execution(result: Result) -> Table:
    table = result.execution
    happened = [key for key in _ORDER_COUNTS if key in table and table[key].any()]
    columns = [MODEL, Column("fills", "Fills", WHOLE)]
    columns += [Column(key, _ORDER_COUNTS[key], WHOLE) for key in happened]
    reading = "The fills, and the orders that did not simply fill."
    if "cut" in happened:
        columns.append(Column("unfilled", "Equity left waiting", figures.percent(2)))
        reading += " What volume cuts from an order waits for later bars."
    return table_of("Orders", reading, table, columns)


SECTION = Section("trading", "Costs", 60, answer, parts)
