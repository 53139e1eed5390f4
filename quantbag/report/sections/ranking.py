"""Whether the forecasts put the tickers in the right order."""

from collections.abc import Iterator

import pandas as pd

from quantbag.report import diagnostic_plots, figures
from quantbag.report.figures import IC, ROUND_SHARE, T_VALUE, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section, Text
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import Result
from quantbag.study.result.cross_section import QUANTILES
from quantbag.words import counted

SIGNIFICANT_T = 2


def answer(page: Page, model: str) -> str:
    result = page.result
    name = shortened(model)
    horizon = result.provenance.get("horizons", {}).get(
        model, result.provenance["study"]["horizon"]
    )
    decay = page.once(Result.ic_decay)
    rows = decay[(decay["model"] == model) & (decay["horizon"] == horizon)]
    if rows.empty:
        return f"{name} has no IC: on no date did its forecasts tell the tickers apart."
    row = rows.iloc[0]
    ic = row["ic"]
    t = row["t"]
    ranks = page.is_skilled(model, "rank_ic_p")
    if ranks:
        outcome = "ranks the tickers"
    elif t <= -SIGNIFICANT_T:
        outcome = "ranks the tickers the wrong way round"
    else:
        outcome = "does not rank the tickers clearly better than chance"
    sentence = (
        f"{name} {outcome}: its mean IC over {counted(horizon, 'bar')} is {IC(ic)} "
        f"(t {T_VALUE(t)}), above zero on {ROUND_SHARE(row['positive'])} of dates."
    )
    spread = page.once(_mean_spreads).get(model)
    if spread is not None:
        unit, scale = diagnostic_plots.outcome_unit(result)
        form = figures.number(1 if scale > 1 else 3, sign=True, scale=scale)
        opening = "Yet its" if ranks and spread <= 0 else "Its"
        sentence += (
            f" {opening} top fifth less its bottom fifth made {form(spread)} {unit}, before costs."
        )
    return sentence


def _mean_spreads(result: Result) -> pd.Series:
    table = diagnostic_plots.quantile_spreads(result, QUANTILES)
    return table.groupby("model")["spread"].mean()


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    yield Text(
        "The IC (information coefficient) is the rank correlation of one date's forecasts with the "
        "returns that followed: 1 is the perfect order, and 0 is chance."
    )
    yield Figure(diagnostic_plots.ic(result), saved="ic")
    yield Figure(diagnostic_plots.ic_decay(result))
    yield Figure(diagnostic_plots.quantile_returns(result, QUANTILES), saved="quantiles")
    yield Figure(diagnostic_plots.quantile_spread(result, QUANTILES))
    yield Figure(diagnostic_plots.ic_by_group(result), saved="ic_by_group")
    autocorrelation = Figure(diagnostic_plots.autocorrelation(result), saved="autocorrelation")
    yield Fold(
        "The IC at each horizon, and how fast the order changes",
        [Figure(_decay(page)), autocorrelation],
    )


def _decay(page: Page) -> Table:
    columns = [
        MODEL,
        Column("horizon", "Bars ahead", WHOLE),
        Column("ic", "Mean IC", IC),
        Column("positive", "Dates above 0", ROUND_SHARE),
        Column("t", "t", T_VALUE),
    ]
    reading = (
        "A t within 2 of zero is what chance gives. It allows for overlapping returns, but not for "
        "other trials."
    )
    return table_of("The IC by horizon", reading, page.once(Result.ic_decay), columns)


def _has_ic(page: Page) -> bool:
    return page.result.store.has_rows("ic")


SECTION = Section("ranking", "Ranking", 30, answer, parts, _has_ic)
