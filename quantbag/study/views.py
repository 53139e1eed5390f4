"""Series and tables derived from a run's findings, for charts. Fractions, not percentages; returns are net of costs."""

from typing import Literal, get_args

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.errors import StudyError
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.measures import ROUNDING
from quantbag.settings import unknown
from quantbag.study.findings import Findings
from quantbag.study.stress import Stress
from quantbag.timing import Floats

Rows = Literal["test", "train"]
Loss = Literal["mse", "error"]
PERIODS = 12
LEAST_WINDOW = 20


def model_names(findings: Findings) -> list[str]:
    return list(findings.backtest.forecasts.by_model)


def find_model(findings: Findings, model: str | None) -> str:
    """``model`` if the study has it; by default, the one that the verdict speaks of."""
    if model is not None and model not in model_names(findings):
        raise StudyError(unknown("model", model, model_names(findings)))
    return findings.evidence.best if model is None else model


def tuned(findings: Findings) -> list[tuple[str, str]]:
    """Each model and parameter that was tuned."""
    return list(dict.fromkeys(zip(findings.tuning["model"], findings.tuning["parameter"], strict=True)))


def find_tuned(findings: Findings, model: str | None, parameter: str | None) -> tuple[str, str]:
    """The first tuned model and parameter that agree with those given."""
    for pair in tuned(findings):
        if model in (None, pair[0]) and parameter in (None, pair[1]):
            return pair
    raise StudyError(
        f"No tuning for model = {model!r} and parameter = {parameter!r}; this study tuned "
        f"{tuned(findings) or 'nothing'}. A parameter is tuned when it is given as a list."
    )


def _by_size(findings: Findings, model: str) -> dict[str, Floats]:
    """A model's columns of the curves, as ensemble size x fold. A fold with fewer sizes keeps its largest."""
    table = findings.curves
    own = table[table["model"] == model].drop(columns="model")
    columns = dict(zip(own.columns, own.to_numpy(float).T, strict=True))
    sizes, row = np.unique(columns["n_estimators"], return_inverse=True)
    folds, place = np.unique(columns["fold"], return_inverse=True)
    source = np.full((len(sizes), len(folds)), -1)
    source[row, place] = np.arange(len(own))
    source = np.maximum.accumulate(source)
    return {name: values[source[(source >= 0).all(axis=1)]] for name, values in columns.items()} if len(own) else {}


def error_curve(findings: Findings, model: str, rows: Rows = "test", loss: Loss = "mse") -> pd.DataFrame:
    """By ensemble size: the error in each fold (by its number), ``pooled`` over their rows, and that figure's
    ``standard_error`` across folds. The MSE is a multiple of the training mean's; ``error`` is the share of wrong
    directions."""
    if (key := f"{rows}_{loss}") not in findings.curves or not (own := _by_size(findings, model)):
        return pd.DataFrame(columns=["pooled", "standard_error"], dtype=float)
    errors, counts = own[key], own[f"{rows}_rows"]
    scale = own["baseline_mse" if rows == "test" else "train_baseline_mse"] if loss == "mse" else np.ones_like(errors)
    n_folds = errors.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        total = (scale * counts).sum(axis=1)
        pooled = (errors * counts).sum(axis=1) / total
        spread = np.linalg.norm((errors - pooled[:, None] * scale) * counts, axis=1) / total
        values = np.column_stack([errors / scale, pooled, spread * np.sqrt(np.divide(n_folds, n_folds - 1))])
    columns = [*own["fold"][0].astype(int).tolist(), "pooled", "standard_error"]
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), own["n_estimators"].max(axis=1), columns)


def curve_ends(findings: Findings) -> pd.DataFrame:
    """By model, at its largest ``n_estimators``: ``train`` and ``test`` as in ``error_curve``, the folds' ``test_low``
    and ``test_high``, the number of ``folds_won`` against the training mean, the ``test_mse`` itself, and the mean
    ``oob_score`` of the folds that have one."""
    rows = {}
    for model in findings.curves["model"].unique():
        last = {name: values[-1] for name, values in _by_size(findings, model).items()}
        test, train = (error_curve(findings, model, side).to_numpy()[-1] for side in get_args(Rows))
        rows[model] = {
            "n_estimators": last["n_estimators"].max(),
            "train": train[-2],
            "test": test[-2],
            "test_low": np.fmin.reduce(test[:-2]),
            "test_high": np.fmax.reduce(test[:-2]),
            "folds_won": (test[:-2] < 1 - ROUNDING).sum(),
            "test_mse": np.average(last["test_mse"], weights=last["test_rows"]),
            "oob_score": pd.Series(last.get("oob_score"), dtype=float).mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def baseline_error(findings: Findings) -> float:
    """The share of the folds' test rows on which the commoner direction in training is wrong."""
    folds = findings.curves.drop_duplicates("fold")
    return (
        float(np.average(folds["baseline_error"], weights=folds["test_rows"])) if "baseline_error" in folds else np.nan
    )


def member_spread(findings: Findings, model: str) -> pd.DataFrame:
    """By ensemble size, averaged over folds: the members' ``correlation``, and the ``variance`` of their average as a
    share of one member's."""
    if "member_variance" not in (own := _by_size(findings, model)):
        return pd.DataFrame(columns=["correlation", "variance"], dtype=float)
    single = own["member_variance"]
    figures = np.array([own["member_correlation"], own["ensemble_variance"] / np.where(single > 0, single, np.nan)])
    means = np.ma.masked_invalid(figures).mean(axis=2).filled(np.nan)
    return pd.DataFrame(means.T, own["n_estimators"].max(axis=1), ["correlation", "variance"])


def error_saved(findings: Findings) -> pd.DataFrame:
    """Time of the decision x model: the squared error saved so far against the training mean, as a share of the mean's
    error over the whole run. It ends at the out-of-sample R²."""
    forecasts = findings.backtest.forecasts
    actual = forecasts.labels.value[forecasts.row, forecasts.column]
    known = ~np.isnan(actual)
    rows, date = np.unique(forecasts.row[known], return_inverse=True)
    saved = {}
    for model, arrays in forecasts.by_model.items():
        own, baseline = (np.nan_to_num((arrays[name] - actual)[known] ** 2) for name in ("forecast", "baseline"))
        saved[model] = np.bincount(date, baseline - own, len(rows)).cumsum() / (baseline.sum() or np.nan)
    return pd.DataFrame(saved, findings.prices.index[rows])


def forecasts_of(findings: Findings, model: str, ticker: str) -> pd.DataFrame:
    """By time of the decision: one ticker's ``forecast``, ``members_low`` and ``members_high``, among others."""
    forecasts, prices = findings.backtest.forecasts, findings.prices
    own = np.flatnonzero(forecasts.column == prices.tickers.index(prices.find(ticker)))
    arrays = {name: values[own] for name, values in forecasts.by_model[model].items()}
    return pd.DataFrame(arrays, prices.index[forecasts.row[own]])


def newest_ticker(findings: Findings) -> str:
    """The first ticker among those with the newest forecast."""
    forecasts = findings.backtest.forecasts
    return findings.prices.tickers[int(forecasts.column[forecasts.row == forecasts.row.max()].min())]


def importances(findings: Findings, method: str) -> pd.DataFrame:
    """Feature x model: the mean over fits, the most important feature first."""
    table = findings.importances
    means = table[table["method"] == method].groupby(["feature", "model"], sort=False)["importance"].mean().unstack()
    return _largest_first(means[[model for model in model_names(findings) if model in means]])


def importance_drift(findings: Findings, model: str) -> pd.DataFrame:
    """Feature x first refit of a period: the mean share of the impurity removed."""
    table = findings.importances
    own = table[(table["model"] == model) & (table["method"] == "impurity")]
    return _largest_first(own.groupby(["feature", _periods(own["time"])], sort=False)["importance"].mean().unstack())


def tuning_shares(findings: Findings, model: str, parameter: str) -> pd.DataFrame:
    """Value x first refit of a period: the share of fits that chose it. Many numbers are gathered into ranges."""
    table = findings.tuning
    own = table[(table["model"] == model) & (table["parameter"] == parameter)]
    numbers, names = pd.to_numeric(own["value"].map(str), errors="coerce"), own["value"].map(str)
    if numbers.notna().all() and numbers.nunique() > PERIODS:
        ranges = numbers.groupby(pd.qcut(numbers, PERIODS // 2, duplicates="drop"))
        names = ranges.transform("min").map("{:g}".format) + " to " + ranges.transform("max").map("{:g}".format)
    shares = pd.crosstab(names, _periods(own["time"]), normalize="columns")
    return shares.reindex(names[numbers.sort_values(kind="stable").index].unique())


def _periods(times: pd.Series) -> pd.Series:
    """For each time, the first of its period, when the distinct times are cut into a dozen."""
    place, distinct = pd.factorize(times, sort=True)
    step = -(-len(distinct) // PERIODS) or 1
    return pd.Series(distinct[place // step * step], times.index, name="time")


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[table.mean(axis=1).sort_values(ascending=False, kind="stable").index]


def confusion(findings: Findings, model: str) -> pd.DataFrame:
    """Direction called x direction seen: counts of forecasts. Empty unless the target is a direction."""
    figures = findings.evidence.forecasts.loc[model]
    if "true_up" not in figures:
        return pd.DataFrame()
    counts = figures[["true_up", "false_up", "false_down", "true_down"]].to_numpy(float).reshape(2, 2)
    return pd.DataFrame(counts, ["called up", "called down"], ["went up", "did not"])


def equity(findings: Findings, column: str = "equity") -> pd.DataFrame:
    """Time x model, the benchmark last."""
    return pd.DataFrame(findings.on_our_bars(column), copy=False)


def drawdown(findings: Findings) -> pd.DataFrame:
    """Time x model: the fall from the highest equity so far."""
    curves = equity(findings)
    return curves / curves.cummax() - 1


def rolling_sharpe(findings: Findings) -> tuple[pd.DataFrame, int]:
    """Time x model: the annual Sharpe ratio over a window, and its bars: a year's, or a quarter of a shorter run's."""
    curves, per_year = equity(findings), _bars_per_year(findings)
    window = max(LEAST_WINDOW, round(np.fmin(per_year, len(curves) / 4)))
    excess = curves.apply(portfolio.excess_returns, risk_free=findings.study.costs.risk_free).where(curves.iloc[1:] > 0)
    deviation = excess.rolling(window).std()
    return excess.rolling(window).mean() / deviation.where(deviation > ROUNDING**0.5) * per_year**0.5, window


def sharpe_by_cost(findings: Findings) -> pd.DataFrame:
    """One-way cost in basis points x model: the Sharpe ratio of the same weights at that cost; NaN after ruin.

    Each bar's return moves by its turnover times the change of cost, which spares a simulation for each point.
    """
    costs, per_year = findings.study.costs, _bars_per_year(findings)
    bps = np.linspace(0, max(20.0, 4 * costs.one_way / BASIS_POINT), 21)
    saving, ratios = costs.one_way - bps * BASIS_POINT, {}
    for name, book in findings.backtest.books.items():
        excess = findings.backtest.trials[name].returns["excess"].to_numpy()
        if len(excess) > 1 and book.ruined_at is None:
            traded = book.turnover.to_numpy()[1:]
            (own, shared), (_, theirs) = np.cov(excess, traded)
            deviation = np.sqrt(np.maximum(own + 2 * saving * shared + saving**2 * theirs, 0))
            ratios[name] = (excess.mean() + saving * traded.mean()) / np.where(deviation > ROUNDING, deviation, np.nan)
    return pd.DataFrame(ratios, bps) * per_year**0.5


def period_returns(curves: pd.DataFrame, unit: Literal["M", "Y"]) -> pd.DataFrame:
    """Month or year x model, from time x model equity; NaN after ruin."""
    periods = curves.index[1:].tz_localize(None).to_period(unit)
    last = np.flatnonzero(~periods.duplicated(keep="last"))
    ends = curves.to_numpy()[[0, *(last + 1)]]
    return pd.DataFrame(ends[1:] / np.where(ends[:-1] > 0, ends[:-1], np.nan) - 1, periods[last], curves.columns)


def monthly_returns(findings: Findings, model: str) -> pd.DataFrame:
    """Year x month, from 1 to 12."""
    returns = period_returns(findings.books[model].equity.to_frame(), "M").iloc[:, 0]
    return returns.set_axis([returns.index.year, returns.index.month]).unstack().reindex(columns=range(1, 13))


def activity(findings: Findings, model: str, points: int = 120) -> tuple[pd.DataFrame, int]:
    """``long``, ``short``, ``net`` and ``turnover`` (a year) as multiples of equity, averaged over blocks of bars and
    dated by their first; and the bars in a block."""
    book = findings.books[model]
    table = book.exposure[["long", "short", "net"]].assign(turnover=book.turnover * _bars_per_year(findings))
    bars = -(-len(table) // points)
    return table.groupby(np.arange(len(table)) // bars).mean().set_axis(table.index[::bars]), bars


def costs_by_kind(findings: Findings) -> pd.DataFrame:
    """Model x kind: the money paid over the run. ``interest`` is negative where cash earned it."""
    return pd.DataFrame({name: book.costs_by_kind for name, book in findings.books.items()}).T


def trading(findings: Findings) -> pd.DataFrame:
    """By model: the number of ``fills`` and the ``gross_return``, before costs, over the whole run."""
    gross, names = equity(findings, "gross_equity"), findings.backtest.books
    fills = pd.Series({name: len(book.trades) for name, book in names.items()})
    return pd.DataFrame({"gross_return": gross.iloc[-1] / gross.iloc[0] - 1}).assign(fills=fills)


def pnl_by_ticker(findings: Findings) -> pd.DataFrame:
    """Ticker x model: the gain in money after the cost of its trades, before borrow fees, financing and interest. The
    best ticker of the verdict's model comes first."""
    gains = {
        name: book.pnl.sum().sub(book.trades.groupby("ticker")["cost"].sum(), fill_value=0)
        for name, book in findings.backtest.books.items()
    }
    return pd.DataFrame(gains).sort_values(findings.evidence.best, ascending=False, kind="stable")


def latest_signals(findings: Findings) -> pd.DataFrame:
    """The decisions at the last close: ``time``, ``ticker``, ``model``, ``forecast``, ``members_low``,
    ``members_high`` and ``weight`` (NaN is hold)."""
    forecasts, prices = findings.backtest.forecasts, findings.prices
    newest = np.flatnonzero(forecasts.row == len(prices) - 1)
    tickers = prices.close.columns[forecasts.column[newest]]
    tables = [
        pd.DataFrame(
            {"time": prices.index[-1], "ticker": tickers, "model": model}
            | {name: arrays[name][newest] for name in ("forecast", "members_low", "members_high")}
            | {"weight": findings.books[model].weights.iloc[-1].reindex(tickers).to_numpy()}
        )
        for model, arrays in forecasts.by_model.items()
    ]
    return pd.concat(tables, ignore_index=True)


def best_alpha_t(stress: Stress) -> tuple[Floats, float]:
    """The best model's t-statistic of net alpha in each shuffle, in rising order, and on the real prices."""
    return np.sort(stress.shuffled.fillna(0).max(axis=1)), float(stress.observed.fillna(0).max())


def _bars_per_year(findings: Findings) -> float:
    return float(findings.performance[findings.evidence.best].bars_per_year)
