"""What the charts show, from a result's tables. Fractions, not percentages; returns are net of costs."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.errors import StudyError
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.measures import ROUNDING
from quantbag.settings import unknown
from quantbag.study.result import Result
from quantbag.study.stress import Stress
from quantbag.timing import Floats

Rows = Literal["test", "train"]
Loss = Literal["mse", "error"]
PERIODS = 12
LEAST_WINDOW = 20


def model_names(result: Result) -> list[str]:
    return result.models


def find_model(result: Result, model: str | None) -> str:
    """``model`` if the study has it; by default, the one that the verdict speaks of."""
    if model is not None and model not in model_names(result):
        raise StudyError(unknown("model", model, model_names(result)))
    return result.evidence.best if model is None else model


def tuned(result: Result) -> list[tuple[str, str]]:
    """Each model and parameter that was tuned."""
    return list(dict.fromkeys(zip(result.tuning["model"], result.tuning["parameter"], strict=True)))


def find_tuned(result: Result, model: str | None, parameter: str | None) -> tuple[str, str]:
    """The first tuned model and parameter that agree with those given."""
    for pair in tuned(result):
        if model in (None, pair[0]) and parameter in (None, pair[1]):
            return pair
    raise StudyError(
        f"No tuning for model = {model!r} and parameter = {parameter!r}; this study tuned "
        f"{tuned(result) or 'nothing'}. A parameter is tuned when it is given as a list."
    )


def _by_size(result: Result, model: str) -> dict[str, Floats]:
    """A model's columns of the curves, as ensemble size x fold. A fold with fewer sizes keeps its largest."""
    table = result.curves
    own = table[table["model"] == model].drop(columns="model")
    columns = dict(zip(own.columns, own.to_numpy(float).T, strict=True))
    sizes, row = np.unique(columns["n_estimators"], return_inverse=True)
    folds, place = np.unique(columns["fold"], return_inverse=True)
    source = np.full((len(sizes), len(folds)), -1)
    source[row, place] = np.arange(len(own))
    source = np.maximum.accumulate(source)
    return {name: values[source[(source >= 0).all(axis=1)]] for name, values in columns.items()} if len(own) else {}


def error_curve(result: Result, model: str, rows: Rows = "test", loss: Loss = "mse") -> pd.DataFrame:
    """By ensemble size: the error in each fold (by its number), ``pooled`` over their rows, and that figure's
    ``standard_error`` across folds. The MSE is a multiple of the training mean's; ``error`` is the share of wrong
    directions."""
    if (key := f"{rows}_{loss}") not in result.curves or not (own := _by_size(result, model)):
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


def curve_ends(result: Result) -> pd.DataFrame:
    """By model, at its largest ``n_estimators``: ``train`` and ``test`` as in ``error_curve``, the folds' ``test_low``
    and ``test_high``, the number of ``folds_won`` against the training mean, the ``test_mse`` itself, and the mean
    ``oob_score`` of the folds that have one."""
    rows = {}
    for model in result.curves["model"].unique():
        last = {name: values[-1] for name, values in _by_size(result, model).items()}
        test, train = (error_curve(result, model, side).to_numpy()[-1] for side in get_args(Rows))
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


def baseline_error(result: Result) -> float:
    """The share of the folds' test rows on which the commoner direction in training is wrong."""
    folds = result.curves.drop_duplicates("fold")
    return (
        float(np.average(folds["baseline_error"], weights=folds["test_rows"])) if "baseline_error" in folds else np.nan
    )


def member_spread(result: Result, model: str) -> pd.DataFrame:
    """By ensemble size, averaged over folds: the members' ``correlation``, and the ``variance`` of their average as a
    share of one member's."""
    if "member_variance" not in (own := _by_size(result, model)):
        return pd.DataFrame(columns=["correlation", "variance"], dtype=float)
    single = own["member_variance"]
    figures = np.array([own["member_correlation"], own["ensemble_variance"] / np.where(single > 0, single, np.nan)])
    means = np.ma.masked_invalid(figures).mean(axis=2).filled(np.nan)
    return pd.DataFrame(means.T, own["n_estimators"].max(axis=1), ["correlation", "variance"])


def error_saved(result: Result) -> pd.DataFrame:
    """Time of the decision x model: the squared error saved so far against the training mean, as a share of the mean's
    error over the whole run. It ends at the out-of-sample R²."""
    saved = {}
    for model, own in _predictions(result):
        if len(own := own.dropna(subset=["baseline", "actual"])):
            ours, baseline = ((own[name] - own["actual"]) ** 2 for name in ("forecast", "baseline"))
            saved[model] = (baseline - ours).groupby(own["time"]).sum().cumsum() / (baseline.sum() or np.nan)
    return pd.DataFrame(saved).ffill()


def _predictions(result: Result) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each model's rows, without holding them all."""
    for part in result.parts("predictions"):
        first, last = part["model"].iloc[[0, -1]]
        yield from [(first, part)] if first == last else part.groupby("model", sort=False)


def forecasts_of(result: Result, model: str, ticker: str | None = None) -> pd.DataFrame:
    """By time of the decision: one ``ticker``'s ``forecast``, ``members_low`` and ``members_high``, among others.

    By default it is the first ticker among those with the newest forecast.
    """
    own = next(rows for name, rows in _predictions(result) if name == model)
    tickers = result.provenance["data"]["tickers"]
    if ticker is None:
        ticker = own["ticker"].iloc[own["time"].searchsorted(own["time"].iloc[-1])]
    elif not (alike := [each for each in tickers if each.upper() == ticker.upper()]):
        raise StudyError(unknown("ticker", ticker, tickers))
    elif ticker not in alike:
        ticker = alike[0]
    return own[own["ticker"] == ticker].set_index("time")


def importances(result: Result, method: str) -> pd.DataFrame:
    """Feature x model: the mean over fits, the most important feature first."""
    table = result.importances
    means = table[table["method"] == method].groupby(["feature", "model"], sort=False)["importance"].mean().unstack()
    return _largest_first(means[[model for model in model_names(result) if model in means]])


def importance_drift(result: Result, model: str) -> pd.DataFrame:
    """Feature x first refit of a period: the mean share of the impurity removed."""
    table = result.importances
    own = table[(table["model"] == model) & (table["method"] == "impurity")]
    return _largest_first(own.groupby(["feature", _periods(own["time"])], sort=False)["importance"].mean().unstack())


def tuning_shares(result: Result, model: str, parameter: str) -> pd.DataFrame:
    """Value x first refit of a period: the share of fits that chose it. Many numbers are gathered into ranges."""
    table = result.tuning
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


def confusion(result: Result, model: str) -> pd.DataFrame:
    """Direction called x direction seen: counts of forecasts. Empty unless the target is a direction."""
    figures = result.evidence.forecasts.loc[model]
    if pd.isna(figures.get("true_up")):
        return pd.DataFrame()
    counts = figures[["true_up", "false_up", "false_down", "true_down"]].to_numpy(float).reshape(2, 2)
    return pd.DataFrame(counts, ["called up", "called down"], ["went up", "did not"])


def equity(result: Result, column: str = "equity") -> pd.DataFrame:
    """Time x model, the benchmark last."""
    return result.by_time(column)


def drawdown(result: Result) -> pd.DataFrame:
    """Time x model: the fall from the highest equity so far."""
    curves = equity(result)
    return curves / curves.cummax() - 1


def rolling_sharpe(result: Result) -> tuple[pd.DataFrame, int]:
    """Time x model: the annual Sharpe ratio over a window, and its bars: a year's, or a quarter of a shorter run's."""
    curves, per_year = equity(result), _bars_per_year(result)
    window = max(LEAST_WINDOW, round(np.fmin(per_year, len(curves) / 4)))
    excess = curves.apply(portfolio.excess_returns, risk_free=result.risk_free).where(curves.iloc[1:] > 0)
    deviation = excess.rolling(window).std()
    return excess.rolling(window).mean() / deviation.where(deviation > ROUNDING**0.5) * per_year**0.5, window


def sharpe_by_cost(result: Result) -> pd.DataFrame:
    """One-way cost in basis points x model: the Sharpe ratio of the same weights at that cost; NaN after ruin.

    Each bar's return moves by its turnover times the change of cost, which spares a simulation for each point. Where
    costs differ by ticker, the cost is their mean over the value traded.
    """
    paid, curves, per_year = one_way_bps(result), equity(result), _bars_per_year(result)
    bps = np.linspace(0, max(20.0, 4 * paid.max()), 21)
    ratios = {}
    for name, turnover in result.by_time("turnover", "activity").items():
        if len(curves) > 2 and curves[name].iloc[-1] > 0:
            saving = (paid[name] - bps) * BASIS_POINT
            excess, traded = (
                portfolio.excess_returns(curves[name], result.risk_free).to_numpy(),
                turnover.to_numpy()[1:],
            )
            (own, shared), (_, theirs) = np.cov(excess, traded)
            deviation = np.sqrt(np.maximum(own + 2 * saving * shared + saving**2 * theirs, 0))
            ratios[name] = (excess.mean() + saving * traded.mean()) / np.where(deviation > ROUNDING, deviation, np.nan)
    return pd.DataFrame(ratios, bps) * per_year**0.5


def one_way_bps(result: Result) -> pd.Series:
    """By model, what it paid in commission and spread, in basis points of the value traded; 0 if it never traded."""
    if len(result.execution):
        return result.execution.set_index("model")["cost_bps"].fillna(0.0)
    costs = result.provenance["study"]["costs"]  # A result saved without that table paid one rate throughout.
    return pd.Series(costs["trade_bps"] + costs["spread_bps"] / 2, result.models)


def period_returns(curves: pd.DataFrame, unit: Literal["M", "Y"]) -> pd.DataFrame:
    """Month or year x model, from time x model equity; NaN after ruin."""
    periods = curves.index[1:].tz_localize(None).to_period(unit)
    last = np.flatnonzero(~periods.duplicated(keep="last"))
    ends = curves.to_numpy()[[0, *(last + 1)]]
    return pd.DataFrame(ends[1:] / np.where(ends[:-1] > 0, ends[:-1], np.nan) - 1, periods[last], curves.columns)


def monthly_returns(result: Result, model: str) -> pd.DataFrame:
    """Year x month, from 1 to 12."""
    returns = period_returns(equity(result)[[model]], "M").iloc[:, 0]
    return returns.set_axis([returns.index.year, returns.index.month]).unstack().reindex(columns=range(1, 13))


def activity(result: Result, model: str, points: int = 120) -> tuple[pd.DataFrame, int]:
    """``long``, ``short``, ``net`` and ``turnover`` (a year) as multiples of equity, averaged over blocks of bars and
    dated by their first; and the bars in a block."""
    table = result.table("activity")
    table = table[table["model"] == model].set_index("time")[["long", "short", "turnover"]].astype(float)
    table = table[["long", "short"]].assign(
        net=table["long"] - table["short"], turnover=table["turnover"] * _bars_per_year(result)
    )
    bars = -(-len(table) // points) or 1
    return table.groupby(np.arange(len(table)) // bars).mean().set_axis(table.index[::bars]), bars


def costs_by_kind(result: Result) -> pd.DataFrame:
    """Model x kind: the money paid over the run. ``interest`` is negative where cash earned it."""
    return _wide(result.table("costs"), "model", "kind", "paid")


def _wide(table: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """A long table as a grid, in its own order."""
    grid = table.pivot(index=rows, columns=columns, values=values).astype(float)
    return grid.reindex(index=table[rows].unique(), columns=table[columns].unique()).rename_axis(
        index=None, columns=None
    )


def trading(result: Result) -> pd.DataFrame:
    """By model: the number of ``fills`` and the ``gross_return``, before costs, over the whole run."""
    gross = equity(result, "gross_equity")
    counts = pd.concat(part["model"].value_counts() for part in result.parts("trades"))
    fills = counts.reindex(result.models, fill_value=0)
    return pd.DataFrame({"gross_return": gross.iloc[-1] / gross.iloc[0] - 1}).assign(fills=fills)


def pnl_by_ticker(result: Result) -> pd.DataFrame:
    """Ticker x model: the gain in money after the cost of its trades, before borrow fees, financing and interest. The
    best ticker of the verdict's model comes first."""
    gains = _wide(result.table("ticker_pnl"), "ticker", "model", "pnl").rename_axis("ticker")
    return gains.sort_values(result.evidence.best, ascending=False, kind="stable") if len(gains) else gains


def latest_signals(result: Result) -> pd.DataFrame:
    """The decisions at the last close: ``time``, ``ticker``, ``model``, ``forecast``, ``members_low``,
    ``members_high`` and ``weight`` (NaN is hold)."""
    last, keys = equity(result).index[-1], ["time", "ticker", "model"]
    forecasts, weights = (
        pd.concat(part[part["time"] == last] for part in result.parts(name)) for name in ("predictions", "weights")
    )
    return forecasts[[*keys, "forecast", "members_low", "members_high"]].merge(weights, "left", keys)


def best_alpha_t(stress: Stress) -> tuple[Floats, float]:
    """The best model's t-statistic of net alpha in each shuffle, in rising order, and on the real prices."""
    return np.sort(stress.shuffled.fillna(0).max(axis=1)), float(stress.observed.fillna(0).max())


def _bars_per_year(result: Result) -> float:
    return float(result.performance[result.evidence.best].bars_per_year)
