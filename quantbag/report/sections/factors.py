"""How much of the return is known factors."""

from collections.abc import Iterator

from quantbag.report import diagnostic_plots, figures
from quantbag.report.figures import GAIN, ROUND_SHARE, T_VALUE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section, each_model
from quantbag.report.tables import Column, table_of
from quantbag.study.result.factors import ALPHA, CASH

SIGNIFICANT_T = 2
BETA = figures.number(2, sign=True)


def answer(page: Page, model: str) -> str:
    result = page.result
    table = result.rows_of("factors", model).set_index("factor")
    factors = table.drop([ALPHA, CASH])
    alpha = table.loc[ALPHA]
    largest = factors["variance_share"].fillna(0).idxmax()
    times = result.rows_of("factor_pnl", model)["time"]
    size = "beyond" if abs(alpha["t"]) >= SIGNIFICANT_T else "within"
    return (
        f"The factors explain {ROUND_SHARE(factors['variance_share'].sum())} of the variance of "
        f"{shortened(model)}, {shortened(largest)} the most (beta "
        f"{BETA(factors.loc[largest, 'beta'])}), and {GAIN(factors['return'].sum())} a year of its "
        f"return. They leave {GAIN(alpha['return'])} a year (t {T_VALUE(alpha['t'])}), which is "
        f"{size} what chance gives. They cover {figures.bar(times.min())} to "
        f"{figures.bar(times.max())}."
    )


def parts(page: Page) -> Iterator[Part]:
    yield each_model(page, "The factors behind", _model_parts)
    if len(page.result.models) > 1:
        yield Fold("Every model's betas", [Figure(diagnostic_plots.factor_betas(page.result))])


def _model_parts(page: Page, model: str) -> Iterator[Part]:
    yield Figure(diagnostic_plots.factor_pnl(page.result, model), saved="factor_pnl")
    columns = [
        Column("factor", "Factor"),
        Column("beta", "Beta", BETA),
        Column("t", "t", T_VALUE),
        Column("return", "Return a year", GAIN),
        Column("variance_share", "Share of risk", ROUND_SHARE),
    ]
    reading = (
        "The net return, split. This alpha is what the factors leave; the verdict's is what the "
        "always-long account leaves."
    )
    table = page.result.rows_of("factors", model)
    yield Figure(table_of("What the factors explain", reading, table, columns), saved="factors")


def _has_factors(page: Page) -> bool:
    return page.result.store.has_rows("factors")


SECTION = Section("factors", "Factors", 50, answer, parts, _has_factors)
