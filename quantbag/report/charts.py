"""The report's charts, for a notebook or a script.

Each draws a result on ``ax``, or on a new pyplot figure, and returns the axes. ``model`` defaults
to the one that the verdict speaks of. A chart for which the study has no figures says so.
"""

from matplotlib.axes import Axes

from quantbag.live.forward import Forward
from quantbag.report import chart_docs, diagnostic_plots, model_plots, pnl_plots
from quantbag.report.chart_docs import described
from quantbag.report.drawing import draw
from quantbag.study import Result
from quantbag.study.views import Rows, find_model, find_tuned


@described(chart_docs.TREES)
def mse_vs_estimators(result: Result, ax: Axes | None = None, *, rows: Rows = "test") -> Axes:
    """MSE (for a direction, the Brier score) over the training mean's, on the folds' ``test`` or
    ``train`` rows.
    """
    return draw(model_plots.error_by_size(result, rows), ax)


@described(chart_docs.DIRECTION)
def error_vs_estimators(result: Result, ax: Axes | None = None, *, rows: Rows = "test") -> Axes:
    """The share of wrong directions, where the target is a direction."""
    return draw(model_plots.error_by_size(result, rows, "error"), ax)


@described(chart_docs.TREES)
def fold_curves(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """One model's test MSE against estimators in each fold."""
    return draw(model_plots.fold_curves(result, find_model(result, model)), ax)


@described(chart_docs.TREES)
def folds(result: Result, ax: Axes | None = None) -> Axes:
    """The spans on which each fold is trained and tested."""
    return draw(model_plots.folds(result), ax)


@described(chart_docs.TREES)
def cumulative_error(result: Result, ax: Axes | None = None) -> Axes:
    """The squared error saved against the training mean, through time."""
    return draw(model_plots.error_saved(result), ax)


@described(chart_docs.TREES)
def importances(result: Result, ax: Axes | None = None, *, method: str = "permutation") -> Axes:
    """Feature x model, by ``permutation``, ``cluster``, ``impurity`` or ``splits``."""
    return draw(model_plots.importances(result, method), ax)


@described(chart_docs.TREES)
def importance_drift(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """One model's importances from refit to refit."""
    return draw(model_plots.importance_drift(result, find_model(result, model)), ax)


@described(chart_docs.TREES, 'feature="lag_1"')
def partial_dependence(
    result: Result,
    ax: Axes | None = None,
    *,
    feature: str,
    model: str | None = None,
    ticker: str | None = None,
) -> Axes:
    """One model's mean forecast against one feature.

    It needs the models, so a loaded result has none.
    """
    return draw(
        model_plots.partial_dependence(result, find_model(result, model), feature, ticker), ax
    )


@described(chart_docs.TREES)
def member_correlation(result: Result, ax: Axes | None = None) -> Axes:
    """The members' mean correlation against estimators."""
    return draw(model_plots.member_spread(result)[0], ax)


@described(chart_docs.TREES)
def member_variance(result: Result, ax: Axes | None = None) -> Axes:
    """The variance of the members' average over one member's, against estimators."""
    return draw(model_plots.member_spread(result)[1], ax)


@described(chart_docs.TREES)
def disagreement(
    result: Result, ax: Axes | None = None, *, model: str | None = None, ticker: str | None = None
) -> Axes:
    """One ticker's recent forecasts, in the band that holds 95% of the members' own."""
    return draw(model_plots.disagreement(result, find_model(result, model), ticker), ax)


@described(chart_docs.TREES)
def tree(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """The top levels of the first tree of one model's newest fit."""
    return draw(model_plots.tree(result, find_model(result, model)), ax)


@described(chart_docs.TREES)
def tuning(
    result: Result,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    parameter: str | None = None,
) -> Axes:
    """The values chosen for a parameter through time; by default, for the first that was tuned."""
    return draw(model_plots.tuning(result, *find_tuned(result, model, parameter)), ax)


@described(chart_docs.DIRECTION)
def confusion_matrix(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """Directions called against directions seen, where the target is a direction."""
    return draw(model_plots.confusion(result, find_model(result, model)), ax)


@described(chart_docs.RULE)
def equity(result: Result, ax: Axes | None = None) -> Axes:
    """Net equity against buy-and-hold."""
    return draw(pnl_plots.equity(result), ax)


@described(chart_docs.RULE)
def drawdown(result: Result, ax: Axes | None = None) -> Axes:
    """Each account's fall from its peak."""
    return draw(pnl_plots.drawdown(result), ax)


@described(chart_docs.RULE)
def rolling_sharpe(result: Result, ax: Axes | None = None) -> Axes:
    """The Sharpe ratio over a moving year, or a quarter of a shorter run."""
    return draw(pnl_plots.rolling_sharpe(result), ax)


@described(chart_docs.RULE)
def sharpe_vs_cost(result: Result, ax: Axes | None = None) -> Axes:
    """The Sharpe ratio of the same trades at other costs."""
    return draw(pnl_plots.sharpe_by_cost(result), ax)


@described(chart_docs.LARGE)
def capacity(result: Result, ax: Axes | None = None) -> Axes:
    """The net return a year against the size of the account."""
    return draw(pnl_plots.capacity(result), ax)


@described(chart_docs.RULE)
def gross_vs_net(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """One model's equity before and after costs."""
    return draw(pnl_plots.gross_and_net(result, find_model(result, model)), ax)


@described(chart_docs.RULE)
def exposure(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """One model's long, short and net positions, as shares of equity."""
    return draw(pnl_plots.exposure(result, find_model(result, model)), ax)


@described(chart_docs.RULE)
def turnover(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """The value that one model trades, as a multiple of equity a year."""
    return draw(pnl_plots.turnover(result, find_model(result, model)), ax)


@described(chart_docs.RULE)
def monthly_returns(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """Year x month: one model's net returns."""
    return draw(pnl_plots.monthly_returns(result, find_model(result, model)), ax)


@described(chart_docs.RULE)
def yearly_returns(result: Result, ax: Axes | None = None) -> Axes:
    """Year x model: net returns."""
    return draw(pnl_plots.yearly_returns(result), ax)


@described(chart_docs.RULE)
def costs_by_kind(result: Result, ax: Axes | None = None) -> Axes:
    """Model x kind: the money paid."""
    return draw(pnl_plots.costs_by_kind(result), ax)


@described(chart_docs.RULE)
def pnl_by_ticker(result: Result, ax: Axes | None = None, *, most: int = 30) -> Axes:
    """Ticker x model: the money made. Of more than ``most`` tickers, the best and the worst."""
    return draw(pnl_plots.pnl_by_ticker(result, most), ax)


@described(chart_docs.STRESSED)
def stress(result: Result, ax: Axes | None = None) -> Axes:
    """The Sharpe ratio of each rerun of ``Study.stress``."""
    return draw(pnl_plots.stress(result), ax)


@described(chart_docs.STRESSED)
def shuffles(result: Result, ax: Axes | None = None) -> Axes:
    """The real result beside those of ``Study.stress`` on shuffled prices."""
    return draw(pnl_plots.shuffles(result), ax)


@described(chart_docs.FORWARD, "forward=step.forward")
def forward_pnl(
    result: Result, ax: Axes | None = None, *, forward: Forward, model: str | None = None
) -> Axes:
    """What one model's published signals earned, beside the backtest's expected range."""
    return draw(pnl_plots.forward_pnl(result, forward.pnl, find_model(result, model)), ax)


@described(chart_docs.PANEL)
def ic(result: Result, ax: Axes | None = None) -> Axes:
    """The rank IC through time, at the study's horizon."""
    return draw(diagnostic_plots.ic(result), ax)


@described(chart_docs.PANEL)
def ic_decay(result: Result, ax: Axes | None = None) -> Axes:
    """The mean rank IC against the horizon."""
    return draw(diagnostic_plots.ic_decay(result), ax)


@described(chart_docs.GROUPS)
def ic_by_group(result: Result, ax: Axes | None = None) -> Axes:
    """Group x model: the mean rank IC within each group.

    Of more than 40 groups, those with the most dates.
    """
    return draw(diagnostic_plots.ic_by_group(result), ax)


@described(chart_docs.PANEL)
def quantile_returns(result: Result, ax: Axes | None = None, *, n: int = 5) -> Axes:
    """The mean return of each of ``n`` quantiles of the forecast, over the mean of them all."""
    return draw(diagnostic_plots.quantile_returns(result, n), ax)


@described(chart_docs.PANEL)
def quantile_spread(result: Result, ax: Axes | None = None, *, n: int = 5) -> Axes:
    """The return of the highest of ``n`` quantiles less the lowest's, through time."""
    return draw(diagnostic_plots.quantile_spread(result, n), ax)


@described(chart_docs.PANEL)
def autocorrelation(result: Result, ax: Axes | None = None) -> Axes:
    """The rank correlation of each date's forecasts with the ones before."""
    return draw(diagnostic_plots.autocorrelation(result), ax)


@described(chart_docs.FACTORS)
def factor_betas(result: Result, ax: Axes | None = None) -> Axes:
    """Factor x model: the betas of net returns."""
    return draw(diagnostic_plots.factor_betas(result), ax)


@described(chart_docs.FACTORS)
def factor_pnl(result: Result, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """One model's cumulative PnL, split among the factors and alpha."""
    return draw(diagnostic_plots.factor_pnl(result, find_model(result, model)), ax)
