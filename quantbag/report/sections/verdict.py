"""The first screen: the verdict, its diagnosis, the next step, and the models side by side."""

from collections.abc import Iterator
from typing import NamedTuple

from quantbag.evidence.diagnosis import Diagnosis
from quantbag.report import figures, pnl_plots
from quantbag.report.figures import FINE, GAIN, IC, RATIO, SHARE, T_VALUE, p_value
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Part, Section, Widget
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import Result, views

_OTHER_INPUTS = "Try other inputs (`quantbag screen` tests many at once), or more tickers or years."


_SETTLE = "Settle that doubt before you trade it. Evidence says how much rests on it."


class Guidance(NamedTuple):
    """What the first screen says of one model, under the verdict."""

    diagnosis: str
    finding: str
    remedy: str


def answer(page: Page, model: str) -> str:
    """The verdict, less the advice that ``guidance`` sets apart."""
    evidence = page.result.evidence
    if page.holds_verdict:
        return evidence.sentence
    finding, remedy = evidence.advice_on(model)
    return evidence.sentence.replace(remedy, "").replace(finding, "").strip()


def guidance(page: Page, model: str) -> Guidance | None:
    """Diagnose a model. A result that was saved before there were diagnoses has none."""
    evidence = page.result.evidence
    diagnosis = evidence.diagnosis[model]
    if diagnosis is None:
        return None
    # A record's verdict has the advice of its own day, whose figures today's would contradict.
    if page.holds_verdict and model == page.best:
        return Guidance(diagnosis, "", "")
    finding, remedy = evidence.advice_on(model)
    if diagnosis == Diagnosis.no_signal and not views.failed_challenges(page.result, model):
        return Guidance(diagnosis, evidence.advice[model], _OTHER_INPUTS)
    if diagnosis == Diagnosis.unproven:
        return Guidance(diagnosis, finding, remedy or _SETTLE)
    return Guidance(diagnosis, finding, remedy)


def seal_words(page: Page) -> str:
    """Say which side of the workspace's seal the page is on."""
    evidence = page.result.evidence
    if evidence.confirms_from:
        return (
            f"This is confirmation {evidence.look:,}, judged only on the bars from "
            f"{evidence.confirms_from}. The tries before the seal do not count against it."
        )
    if not evidence.sealed_from:
        return ""
    if figures.bar(page.result.times[-1]) >= evidence.sealed_from:
        return f"This page shows bars that were sealed from {evidence.sealed_from}."
    return (
        f"Nothing here has seen the bars from {evidence.sealed_from} on. `quantbag confirm` tests "
        "a study on them."
    )


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    table = comparison(result, page.holds_verdict)
    yield Figure(table, "wide lead many" if page.pinned else "wide lead")
    if views.is_neutral(result, page.best):
        # A neutral book is not trying to beat the market, but its own costs.
        yield Figure(pnl_plots.gross_and_net(result, page.best), "first", "equity")
        yield Figure(pnl_plots.legs(result, page.best), "first", "legs")
    else:
        yield Figure(page.plots["equity"], "wide first", "equity")
    yield Widget("hint.html")


def comparison(result: Result, holds_verdict: bool = False) -> Table:
    """Set the models side by side. ``holds_verdict`` is that of ``Page``."""
    diagnoses = result.evidence.diagnosis.map(figures.diagnosis, na_action="ignore")
    table = result.summary.assign(diagnosis=diagnoses)
    reading = "After costs, with 95% intervals. Alpha is what market exposure does not explain"
    if holds_verdict:
        # Today's alpha would sit under a verdict that gives another.
        tests = [Column("alpha_t", "t, as judged", T_VALUE)]
        reading = "The backtest to its last bar, after costs, with 95% intervals. Its t is of alpha"
    else:
        tests = [
            Column("alpha", "Alpha a year", figures.alpha, interval=True),
            Column("alpha_t", "t", T_VALUE),
        ]
    if "t_needed" in table and table["t_needed"].notna().any():
        tests.append(Column("t_needed", "t\xa0needed", T_VALUE))
        reading += ", and the t needed allows for every trial."
    else:
        tests.append(Column("alpha_p_adjusted", "p, all trials", p_value))
        reading += ", and p is the chance of such an alpha by luck, in any trial."
    if len(result.models) > 1:
        reading += " Best has the strongest evidence of alpha, not the highest return."
    skill = Column("r2_oos", "R² out of sample", FINE)
    if "r2_har" in table:
        skill = Column("r2_har", "R² against HAR", GAIN)
    columns = [
        MODEL,
        Column("diagnosis", "Diagnosis"),
        *tests,
        Column("sharpe", "Sharpe", RATIO, interval=True),
        Column("gross_sharpe", "Gross Sharpe", RATIO),
        Column("cagr", "CAGR", GAIN, interval=True),
        Column("always_long_cagr", "CAGR, always long", GAIN),
        Column("total_return", "Total return", GAIN),
        Column("max_drawdown", "Max drawdown", SHARE),
        skill,
        Column("rank_ic", "Rank IC", IC),
    ]
    return table_of("The models compared", reading, table, columns)


SECTION = Section("verdict", "Verdict", 0, answer, parts, opening="verdict.html")
