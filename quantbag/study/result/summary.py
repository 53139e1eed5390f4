"""``result.summary``, and the evidence as ``summary.json`` holds it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.evidence import Evidence, Verdict, forecasts
from quantbag.evidence.assessment import by_model, challenge_table
from quantbag.portfolio import Performance
from quantbag.study.backtest import Backtest
from quantbag.study.result import periods
from quantbag.study.run import Run
from quantbag.study.spec import BENCHMARK
from quantbag.study.stress import FIGURES
from quantbag.workspace.tables import json_rows

HEADLINE = (
    "mse",
    "r2_oos",
    "total_return",
    "cagr",
    "sharpe",
    "max_drawdown",
    "always_long_cagr",
    "alpha",
    "alpha_p_adjusted",
)
"""The first columns of the summary, and those that are printed."""
DIRECTION_FIGURES = {
    name: f"direction_{name}" for name in forecasts.COLUMNS if name.startswith("hit_rate")
}
"""The summary's names for them, since its ``hit_rate`` is the share of winning bars."""


def summary_of(
    run: Run,
    evidence: Evidence,
    performance: Mapping[str, Performance],
    always_long: Mapping[str, Performance],
) -> pd.DataFrame:
    """Return a row of figures for each model and the benchmark."""
    figures = periods.figures(performance)
    comparator_figures = periods.figures(always_long)
    table = figures.join(
        [
            comparator_figures[list(FIGURES)].drop(BENCHMARK).add_prefix("always_long_"),
            _gross_sharpe(run.backtest),
            _trading_figures(run.backtest),
            evidence.forecasts.rename(columns=DIRECTION_FIGURES),
            evidence.returns,
        ]
    )
    if len(run.volatility_scores):
        scores = run.volatility_scores.drop_duplicates("model").set_index("model")
        table = table.join(scores[["qlike", "r2_har", "r2_ewma"]])
    other_columns = table.columns.drop(list(HEADLINE))
    return table[[*HEADLINE, *other_columns]].rename_axis("model")


def _gross_sharpe(backtest: Backtest) -> pd.Series:
    curves = {model: curve["gross_equity"] for model, curve in backtest.curves.items()}
    curves[BENCHMARK] = backtest.benchmark.gross_equity
    rate = backtest.costs.risk_free
    ratios = {
        name: portfolio.performance(curve, risk_free=rate).sharpe for name, curve in curves.items()
    }
    return pd.Series(ratios, name="gross_sharpe")


def _trading_figures(backtest: Backtest) -> pd.DataFrame:
    rows = {}
    for name, book in (backtest.books | {BENCHMARK: backtest.benchmark}).items():
        rows[name] = {
            "turnover": book.yearly_turnover,
            "gross_exposure": book.exposure["gross"].mean(),
            "total_cost": book.total_cost,
            "break_even_bps": np.nan if name == BENCHMARK else book.break_even_bps,
        }
    return pd.DataFrame(rows).T


def evidence_to_json(evidence: Evidence) -> dict[str, Any]:
    """Return the evidence's keys of ``summary.json``. Its figures by model are the summary's."""
    return {
        "verdict": evidence.verdict.value,
        "sentence": evidence.sentence,
        "best": evidence.best,
        "diagnosis": evidence.diagnosis.to_dict(),
        "advice": evidence.advice.to_dict(),
        "remedy": evidence.remedy.to_dict(),
        "sealed_from": evidence.sealed_from,
        "confirms_from": evidence.confirms_from,
        "trials": evidence.trials,
        "look": evidence.look,
        "level": None if pd.isna(evidence.level) else evidence.level,
        "next_try": evidence.next_try,
        "challenges": json_rows(evidence.challenges),
        "pbo": None if pd.isna(evidence.pbo) else evidence.pbo,
        "pairs": json_rows(evidence.pairs),
    }


def evidence_from_json(facts: Mapping[str, Any]) -> Evidence:
    """Rebuild the evidence from a ``summary.json`` of any format: newer keys may be absent."""
    figures = table_from_json(facts["models"])
    evidence_names = {saved: name for name, saved in DIRECTION_FIGURES.items()}
    tests = figures.drop(columns="hit_rate").rename(columns=evidence_names)
    forecast_columns = tests.columns.intersection(forecasts.COLUMNS, sort=False)
    ranked = figures.assign(solvent=~figures["ruined"]).sort_values(
        ["edge", "solvent", "alpha_t"], ascending=False
    )
    return Evidence(
        verdict=Verdict(facts["verdict"]),
        sentence=facts["sentence"],
        trials=facts["trials"],
        best=facts.get("best", ranked.index[0]),
        returns=tests.drop(columns=forecast_columns),
        diagnosis=by_model("diagnosis", facts.get("diagnosis") or dict.fromkeys(facts["models"])),
        advice=by_model("advice", facts.get("advice") or dict.fromkeys(facts["models"], "")),
        remedy=by_model("remedy", facts.get("remedy") or dict.fromkeys(facts["models"], "")),
        sealed_from=facts.get("sealed_from"),
        confirms_from=facts.get("confirms_from"),
        forecasts=tests[forecast_columns],
        pairs=pd.DataFrame(facts.get("pairs", []), columns=forecasts.PAIR_COLUMNS),
        pbo=np.nan if facts["pbo"] is None else facts["pbo"],
        challenges=challenge_table(facts.get("challenges", [])),
        look=facts.get("look", 1),
        level=facts.get("level") or np.nan,
        next_try=facts.get("next_try", ""),
    )


def table_from_json(figures_by_model: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """Return a row for each model, with NaN for null."""
    rows = [
        {name: np.nan if value is None else value for name, value in figures.items()}
        for figures in figures_by_model.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(figures_by_model), name="model"))
