"""report.html: what goes on the page, in the order of reading."""

from collections.abc import Mapping

from quantbag.live.forward import Forward, stamps
from quantbag.report import drawing, model_plots, pnl_plots, svg, tables
from quantbag.report.palette import pens
from quantbag.report.rendering import render
from quantbag.report.shapes import Plot
from quantbag.report.study_file import as_toml
from quantbag.study import Result, views
from quantbag.workspace.outputs import Content

MOST_MODELS = 20
"""With charts of their own. Every model is in the tables and the shared charts."""
MOST_NOTES, MOST_DAYS = 300, 30
PICTURES = (
    *("mse_vs_estimators", "error_vs_estimators", "cumulative_error"),
    *("equity", "drawdown", "rolling_sharpe", "sharpe_vs_cost", "stress", "shuffles"),
)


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


def pictures(result: Result, plots: Mapping[str, Plot], forward: Forward | None) -> dict[str, Content]:
    """The files of charts/. One with nothing to show is left out, but for the curves of MSE."""
    best = result.evidence.best
    chosen = {name: [plot] for name, plot in plots.items() if name in PICTURES}
    chosen["mse_vs_estimators"].append(plots["train_mse"])
    chosen["error_vs_estimators"].append(plots["train_error"])
    chosen["gross_vs_net"] = [pnl_plots.gross_and_net(result, best)]
    if forward:
        chosen["forward_pnl"] = [pnl_plots.forward_pnl(result, forward, best)]
    return drawing.pictures({name: own for name, own in chosen.items() if not own[0].empty or name == PICTURES[0]})


def report_html(result: Result, plots: Mapping[str, Plot], forward: Forward | None) -> str:
    best, models = result.evidence.best, views.model_names(result)
    detailed = [best, *(model for model in models if model != best)][:MOST_MODELS]
    return render(
        "report.html",
        result=result,
        forward=forward,
        pens=pens(result),
        models=[model for model in models if model in detailed],
        plots=plots,
        tested=stamps(result.books[best].equity.index[[0, -1]]),
        tested_bars=len(result.books[best].equity) - 1,
        tuned=views.tuned(result),
        settings=as_toml(result.provenance["study"]),
        record=forward and {"missed": stamps(forward.missed), "late": stamps(forward.late)},
        most_notes=MOST_NOTES,
        most_days=MOST_DAYS,
        model_plots=model_plots,
        pnl_plots=pnl_plots,
        tables=tables,
        svg=svg,
    )
