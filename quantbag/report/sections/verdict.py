"""The first screen: the verdict, the models side by side, and their accounts."""

from collections.abc import Iterator

from quantbag.report import pnl_plots
from quantbag.report.figures import FINE, GAIN, RATIO, SHARE, p_value
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Part, Section, Widget
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import Result, views


def answer(page: Page, model: str) -> str:
    return page.result.evidence.sentence


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    yield Figure(comparison(result), "wide lead many" if page.pinned else "wide lead")
    if views.is_neutral(result, page.best):
        # A neutral book is not trying to beat the market, but its own costs.
        yield Figure(pnl_plots.gross_and_net(result, page.best), "first", "equity")
        yield Figure(pnl_plots.legs(result, page.best), "first", "legs")
    else:
        yield Figure(page.plots["equity"], "wide first", "equity")
    yield Widget("hint.html")


def comparison(result: Result) -> Table:
    columns = [
        MODEL,
        Column("alpha", "Alpha a year", GAIN, interval=True),
        Column("alpha_t", "t", RATIO),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("sharpe", "Sharpe", RATIO, interval=True),
        Column("cagr", "CAGR", GAIN, interval=True),
        Column("always_long_cagr", "CAGR, always long", GAIN),
        Column("total_return", "Total return", GAIN),
        Column("max_drawdown", "Max drawdown", SHARE),
        Column("r2_oos", "R² out of sample", FINE),
    ]
    reading = (
        "After costs, with 95% intervals. Alpha is the return that market exposure does not "
        "explain, and p is the chance of such an alpha by luck, in any trial."
    )
    if len(result.models) > 1:
        reading += " Best has the strongest evidence of alpha, not the highest return."
    return table_of("The models compared", reading, result.summary, columns)


SECTION = Section("verdict", "Verdict", 0, answer, parts, opening="verdict.html")
