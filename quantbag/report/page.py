"""report.html: what goes on the page. templates/report.html has the order of reading."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import PurePosixPath

import pandas as pd

from quantbag import clock
from quantbag.live.forward import Forward, stamps
from quantbag.report import (
    data_tables,
    diagnostic_plots,
    embedding,
    evidence_tables,
    holdings,
    model_plots,
    pnl_plots,
    pnl_tables,
    svg,
)
from quantbag.report.palette import BEST_FEW, is_crowded, pens
from quantbag.report.rendering import render
from quantbag.report.shapes import Plot
from quantbag.report.study_file import as_toml
from quantbag.study import BENCHMARK, Result, views
from quantbag.study.result.cross_section import QUANTILES

MOST_MODELS = 30
MOST_DETAILED_BARS = 110_000
"""Models with charts and holdings of their own, and their bars in all.

The shared charts have every model.
"""
MOST_SIGNALS = 1500
MOST_NOTES = 300
MOST_DAYS = 30


def main_plots(result: Result) -> dict[str, Plot]:
    """The plots of all the models together, by the names of their files."""
    correlation, variance = model_plots.member_spread(result)
    return {
        "equity": pnl_plots.equity(result),
        "mse_vs_estimators": model_plots.error_by_size(result),
        "train_mse": model_plots.error_by_size(result, "train"),
        "error_vs_estimators": model_plots.error_by_size(result, "test", "error"),
        "train_error": model_plots.error_by_size(result, "train", "error"),
        "folds": model_plots.folds(result),
        "cumulative_error": model_plots.error_saved(result),
        "member_correlation": correlation,
        "member_variance": variance,
        "drawdown": pnl_plots.drawdown(result),
        "rolling_sharpe": pnl_plots.rolling_sharpe(result),
        "sharpe_vs_cost": pnl_plots.sharpe_by_cost(result),
        "stress": pnl_plots.stress(result),
        "shuffles": pnl_plots.shuffles(result),
    }


def report_html(
    result: Result,
    plots: Mapping[str, Plot],
    forward: Forward | None = None,
    *,
    explanations: pd.DataFrame | None = None,
    files: Iterable[str] = (),
    index: str | None = None,
) -> str:
    """``files`` are saved beside the page, and ``index`` is the address of its workspace's list of
    studies.
    """
    ranking = views.ranking(result)
    times = result.backtest.index
    numbers = embedding.Numbers()
    bars = min(len(times), embedding.MOST_OF_A_LINE)
    detailed = ranking[: min(MOST_MODELS, MOST_DETAILED_BARS // bars)]
    detailed = (
        detailed if is_crowded(result) else [model for model in result.models if model in detailed]
    )
    books = forward.books if forward and forward.books else result.books
    holds_verdict = bool(forward and forward.holds_verdict)
    return render(
        "report.html",
        result=result,
        forward=forward,
        holds_verdict=holds_verdict,
        written_at=clock.now(),
        counted_at=forward.began_at if forward and holds_verdict else result.counted_at,
        pens=pens(result),
        models=detailed,
        pinned=ranking[:BEST_FEW] if is_crowded(result) else [],
        order=[ranking[0], BENCHMARK, *ranking[1:]] if is_crowded(result) else [],
        plots=plots,
        tested=stamps(times[[0, -1]]),
        tested_bars=len(times) - 1,
        blends={
            model.name: model.kind.as_written() for model in result.study.models if model.blends
        },
        tuned=views.tuned(result),
        orders=views.next_orders(result, {model: books[model] for model in detailed}),
        most_signals=MOST_SIGNALS // len(detailed),
        books=holdings.books(result, detailed, numbers),
        explanations=model_plots.explanations(
            result, pd.DataFrame() if explanations is None else explanations
        ),
        settings=as_toml(result.provenance["study"]),
        record=forward and {"missed": stamps(forward.missed), "late": stamps(forward.late)},
        files={PurePosixPath(name).stem: name for name in files},
        index=index,
        numbers=numbers,
        chart=partial(embedding.chart, numbers=numbers),
        most_notes=MOST_NOTES,
        most_days=MOST_DAYS,
        quantiles=QUANTILES,
        doubts=len(result.prices.doubts),
        model_plots=model_plots,
        pnl_plots=pnl_plots,
        diagnostic_plots=diagnostic_plots,
        evidence_tables=evidence_tables,
        pnl_tables=pnl_tables,
        data_tables=data_tables,
        svg=svg,
    )
