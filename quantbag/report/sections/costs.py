"""What trading cost, at what cost it breaks even, and how much money it could run."""

from collections.abc import Iterator
from math import isnan

from quantbag.evidence.diagnosis import NEUTRAL_BETA
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.report import figures, pnl_plots
from quantbag.report.figures import GAIN, TENTHS, WHOLE, rough, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import BENCHMARK, Result, views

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
        _where_alpha_ends(page, model),
        f"It trades {rough(page.figure(model, 'turnover'))} times its equity a year. With no "
        f"costs, and the savings reinvested, its total return of "
        f"{GAIN(page.figure(model, 'total_return'))} would be {GAIN(gross)}.",
        _delay(page, model),
        _capacity(page.result, model) if break_even > paid else "It has no gain to scale up.",
    ]
    return " ".join(filter(None, sentences))


def _where_alpha_ends(page: Page, model: str) -> str:
    """A book that holds the market breaks even at costs that no skill of its own could pay."""
    gross_alpha = page.figure(model, "gross_alpha")
    turnover = page.figure(model, "turnover")
    holds_market = abs(page.figure(model, "beta")) > NEUTRAL_BETA
    if isnan(gross_alpha) or not (holds_market and page.figure(model, "break_even_bps") > 0):
        return ""
    if gross_alpha <= 0:
        return "That is the market's doing: it has no alpha even before costs."
    bps = gross_alpha / turnover / BASIS_POINT
    return f"That counts what the market gave it: its alpha is gone at {rough(bps)} bp."


def _delay(page: Page, model: str) -> str:
    """Say what is left if every order goes in a bar later."""
    late = page.result.rows_of("delay", model)["total_return"]
    return f"Trading one bar late, it nets {GAIN(late.item())} in all." if len(late) else ""


def _capacity(result: Result, model: str) -> str:
    """Say how large the account can be before it loses half of its return over cash."""
    returns = result.rows_of("capacity", model).set_index("cash")["cagr"].dropna()
    # An account too large to fill its orders sits in cash, whose interest is no capacity.
    gains = returns - views.cash_growth(result)
    if returns.empty or gains.max() <= 0:
        return ""
    largest = WHOLE(returns.index[-1])
    if views.capacity(result).empty:
        return (
            f"Its return is the same in any account up to {largest}, as no limit on volume and no "
            "market impact bore on its orders."
        )
    halved = returns[(gains < gains.max() / 2) & (returns.index > gains.idxmax())]
    caveat = "" if result.provenance["study"]["costs"]["impact"] else ", with no market impact"
    if halved.empty:
        return (
            f"It could run {largest}, the largest account tried, at {GAIN(returns.iloc[-1])} a "
            f"year{caveat}."
        )
    size = returns.index[returns.index < halved.index[0]][-1]
    return (
        f"It could run {WHOLE(size)} at {GAIN(returns[size])} a year{caveat}, but with "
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
        gross_return=views.gross_returns(result),
        cost_bps=views.one_way_bps(result),
        break_even_bps=result.summary["break_even_bps"].drop(BENCHMARK),
    )
    columns = [
        MODEL,
        Column("gross_return", "Return before costs", GAIN),
        Column("total_return", "After costs", GAIN),
        Column("total_cost", "Costs paid", WHOLE),
        Column("turnover", "Turnover, times a year", rough),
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
