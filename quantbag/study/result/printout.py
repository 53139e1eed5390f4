"""A result as text: the verdict, each model's main figures, and the advice on each."""

import pandas as pd

from quantbag.evidence import Evidence
from quantbag.evidence.verdict import MIN_DAYS
from quantbag.study.spec import BENCHMARK

COLUMNS = {
    "r2_oos": ("R2", "{:+.2%}"),
    "rank_ic": ("IC", "{:+.3f}"),
    "cagr": ("CAGR", "{:+.1%}"),
    "always_long_cagr": ("always long", "{:+.1%}"),
    "gross_sharpe": ("gross Sharpe", "{:.2f}"),
    "sharpe": ("net Sharpe", "{:.2f}"),
    "max_drawdown": ("drawdown", "{:.1%}"),
    "gross_exposure": ("exposure", "{:.0%}"),
    "turnover": ("turnover", "{:,.1f}"),
    "alpha": ("alpha", "{:+z.1%}"),
    "alpha_t": ("t", "{:z.1f}"),
    "diagnosis": ("diagnosis", "{}"),
}
"""Each column of the summary that is printed where it has a value, with its heading and format."""
YEARLY = ("cagr", "always_long_cagr", "gross_sharpe", "sharpe", "turnover", "alpha")
LEGEND = (
    "Alpha, a year after costs, is the return that exposure to the market does not explain, not "
    "the return above holding. Turnover is the value traded a year, over equity. R2 is against "
    "the training mean."
)


def printout(
    evidence: Evidence, summary: pd.DataFrame, survivorship: tuple[str, ...], n_days: int
) -> str:
    """Word a result whose books span ``n_days``."""
    lines = [evidence.sentence]
    remedy = evidence.remedy[evidence.best]
    if evidence.diagnosis[evidence.best] == "unproven" and remedy not in evidence.sentence:
        lines.append(remedy)
    lines += [f"Survivorship: {sign}" for sign in survivorship]
    lines += ["", _table(summary.assign(diagnosis=evidence.diagnosis), n_days), ""]
    models_by_advice: dict[str, list[str]] = {}
    for model, advice in evidence.advice.items():
        # The best model's advice is in the sentence, and where nothing shows there is none to give.
        if advice and model != evidence.best and evidence.diagnosis[model] != "no_signal":
            models_by_advice.setdefault(advice, []).append(str(model))
    lines += [f"{', '.join(models)}: {advice}" for advice, models in models_by_advice.items()]
    return "\n".join([*lines, LEGEND, evidence.next_try]).rstrip()


def _table(summary: pd.DataFrame, n_days: int) -> str:
    columns = dict(COLUMNS)
    if n_days < MIN_DAYS:  # A year's worth of a few days is an absurd figure.
        columns = {name: column for name, column in columns.items() if name not in YEARLY}
        columns = {"total_return": ("return", "{:+.2%}")} | columns
    cells = {
        heading: summary[name].map(form.format, na_action="ignore")
        for name, (heading, form) in columns.items()
        if name in summary and summary[name].drop(BENCHMARK).notna().any()
    }
    return str(pd.DataFrame(cells).rename_axis(None).fillna("-").to_string())
