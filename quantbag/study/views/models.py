"""The models' errors, and what they learnt."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market.tickers import as_in_prices
from quantbag.portfolio.curves import ROUNDING
from quantbag.settings import unknown
from quantbag.study.result.result import Result
from quantbag.timing import Floats, Ints

Rows = Literal["test", "train"]
Loss = Literal["mse", "error"]
PERIODS = 12
_BASELINE_COLUMN = {"test": "baseline_mse", "train": "train_baseline_mse"}


def _by_size(result: Result, model: str) -> dict[str, Floats]:
    """Return each column of a model's curves as ensemble size x fold.

    A fold that stopped early keeps its largest ensemble at the later sizes.
    """
    curves = result.rows_of("curves", model)
    if curves.empty:
        return {}
    columns = {name: cells.to_numpy(float) for name, cells in curves.items() if name != "model"}
    sizes, size_numbers = np.unique(columns["n_estimators"], return_inverse=True)
    folds, fold_numbers = np.unique(columns["fold"], return_inverse=True)
    rows = np.full((len(sizes), len(folds)), -1)
    rows[size_numbers, fold_numbers] = np.arange(len(curves))
    rows = np.maximum.accumulate(rows)
    rows = rows[(rows >= 0).all(axis=1)]
    return {name: values[rows] for name, values in columns.items()}


def error_curve(
    result: Result, model: str, rows: Rows = "test", loss: Loss = "mse"
) -> pd.DataFrame:
    """Return a model's error by ensemble size: in each fold, and ``pooled`` over their rows.

    ``standard_error`` is the pooled figure's, across folds. The MSE is a multiple of the training
    mean's, and ``error`` is the share of wrong directions.
    """
    curves = _by_size(result, model) if f"{rows}_{loss}" in result.curves else {}
    if not curves:
        return pd.DataFrame(columns=["pooled", "standard_error"], dtype=float)
    errors = curves[f"{rows}_{loss}"]
    counts = curves[f"{rows}_rows"]
    scale = curves[_BASELINE_COLUMN[rows]] if loss == "mse" else np.ones_like(errors)
    n_folds = errors.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        total = (scale * counts).sum(axis=1)
        pooled = (errors * counts).sum(axis=1) / total
        # The standard error of a ratio of sums, from each fold's residual.
        residuals = (errors - pooled[:, None] * scale) * counts
        spread = np.linalg.norm(residuals, axis=1) / total
        standard_error = spread * np.sqrt(np.divide(n_folds, n_folds - 1))
        values = np.column_stack([errors / scale, pooled, standard_error])
    values[~np.isfinite(values)] = np.nan
    columns = [*curves["fold"][0].astype(int).tolist(), "pooled", "standard_error"]
    return pd.DataFrame(values, curves["n_estimators"].max(axis=1), columns)


def raw_errors(result: Result, model: str, rows: Rows = "test") -> pd.DataFrame:
    """Return the ``mse`` itself and the training mean's, ``baseline_mse``, by ensemble size."""
    curves = _by_size(result, model)
    counts = curves[f"{rows}_rows"]
    means = {
        "mse": np.average(curves[f"{rows}_mse"], axis=1, weights=counts),
        "baseline_mse": np.average(curves[_BASELINE_COLUMN[rows]], axis=1, weights=counts),
    }
    return pd.DataFrame(means, curves["n_estimators"].max(axis=1))


def curve_ends(result: Result) -> pd.DataFrame:
    """Return a row for each model, at its largest ``n_estimators``.

    ``train`` and ``test`` are as in ``error_curve``, and ``folds_won`` counts the folds that beat
    the training mean.
    """
    rows = {}
    for model in result.curves["model"].unique():
        largest = {name: values[-1] for name, values in _by_size(result, model).items()}
        test = error_curve(result, model, "test").iloc[-1]
        by_fold = test.drop(["pooled", "standard_error"])
        rows[model] = {
            "n_estimators": largest["n_estimators"].max(),
            "train": error_curve(result, model, "train")["pooled"].iloc[-1],
            "test": test["pooled"],
            "test_low": by_fold.min(),
            "test_high": by_fold.max(),
            "folds_won": (by_fold < 1 - ROUNDING).sum(),
            "test_mse": np.average(largest["test_mse"], weights=largest["test_rows"]),
            "oob_score": pd.Series(largest.get("oob_score"), dtype=float).mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def baseline_error(result: Result) -> float:
    """Return the share of the folds' test rows on which the commoner direction is wrong."""
    folds = result.curves.drop_duplicates("fold")
    if "baseline_error" not in folds:
        return np.nan
    return float(np.average(folds["baseline_error"], weights=folds["test_rows"]))


def member_spread(result: Result, model: str) -> pd.DataFrame:
    """Return how alike a model's members are, by ensemble size and averaged over folds.

    ``variance`` is that of their average, as a share of one member's.
    """
    curves = _by_size(result, model)
    if "member_variance" not in curves:
        return pd.DataFrame(columns=["correlation", "variance"], dtype=float)
    of_one = np.where(curves["member_variance"] > 0, curves["member_variance"], np.nan)
    by_fold = np.array([curves["member_correlation"], curves["ensemble_variance"] / of_one])
    means = np.ma.masked_invalid(by_fold).mean(axis=2).filled(np.nan)
    return pd.DataFrame(means.T, curves["n_estimators"].max(axis=1), ["correlation", "variance"])


def error_saved(result: Result) -> pd.DataFrame:
    """Return time x model: the squared error saved so far against the training mean.

    It is a share of the mean's error over the whole run, so it ends at the out-of-sample R².
    """
    saved = {}
    for model in result.summary["r2_oos"].dropna().index:
        table = result.rows_of("predictions", model)
        actual = table["actual"].to_numpy()
        baseline_error = (table["baseline"].to_numpy() - actual) ** 2
        model_error = (table["forecast"].to_numpy() - actual) ** 2
        known = ~np.isnan(baseline_error)
        times, dates = _distinct(table["time"].array[known])
        by_date = np.bincount(dates, (baseline_error - model_error)[known])
        saved[model] = pd.Series(by_date.cumsum() / (baseline_error[known].sum() or np.nan), times)
    return pd.DataFrame(saved).rename_axis("time").ffill()


def _distinct(times: Any) -> tuple[pd.Index, Ints]:
    """Return the distinct ones of some times that are in order, and each time's place in those."""
    is_new = np.ones(len(times), bool)
    is_new[1:] = times[1:] != times[:-1]
    return pd.Index(times[is_new]), is_new.cumsum() - 1


def forecasts_of(result: Result, model: str, ticker: str | None = None) -> pd.DataFrame:
    """Return one ticker's predictions by time; by default, the first with the newest forecast."""
    table = result.rows_of("predictions", model)
    tickers = result.provenance["data"]["tickers"]
    if ticker is None:
        ticker = table["ticker"].iloc[table["time"].searchsorted(table["time"].iloc[-1])]
    else:
        (ticker,) = as_in_prices([ticker], tickers)
        if ticker not in tickers:
            raise StudyError(unknown("ticker", ticker, tickers))
    return table[table["ticker"] == ticker].set_index("time")


def importances(result: Result, method: str) -> pd.DataFrame:
    """Return feature x model: the mean over fits, the most important feature first."""
    table = result.importances[result.importances["method"] == method]
    means = table.groupby(["feature", "model"], sort=False)["importance"].mean().unstack()
    return _largest_first(means[[model for model in result.models if model in means]])


def clusters(result: Result) -> list[list[str]]:
    """List the features that are shuffled together, in the first model's newest fold."""
    table = result.importances[result.importances["method"] == "cluster"]
    if table.empty:
        return []
    is_first_model = table["model"] == table["model"].iloc[0]
    newest = table[is_first_model & (table["time"] == table["time"].max())]
    features = newest.groupby("cluster", sort=False)["feature"].agg(list)
    return [names for names in features if len(names) > 1]


def importance_drift(result: Result, model: str) -> pd.DataFrame:
    """Return feature x first refit of a period: the mean share of the impurity removed."""
    table = result.rows_of("importances", model)
    table = table[table["method"] == "impurity"]
    if table.empty:
        return pd.DataFrame()
    means = table.groupby(["feature", _periods(table["time"])], sort=False)["importance"].mean()
    return _largest_first(means.unstack())


def tuning_shares(result: Result, model: str, parameter: str) -> pd.DataFrame:
    """Return value x first refit of a period: the share of fits that chose it.

    Many numbers are gathered into ranges.
    """
    table = result.tuning
    chosen = table[(table["model"] == model) & (table["parameter"] == parameter)]
    names = chosen["value"].map(str)
    numbers = pd.to_numeric(names, errors="coerce")
    if numbers.notna().all() and numbers.nunique() > PERIODS:
        ranges = numbers.groupby(pd.qcut(numbers, PERIODS // 2, duplicates="drop"), observed=True)
        lowest = ranges.transform("min").map("{:g}".format)
        highest = ranges.transform("max").map("{:g}".format)
        names = lowest + " to " + highest
    counts = chosen.groupby([names, _periods(chosen["time"])]).size().unstack(fill_value=0)
    in_order = names[numbers.sort_values(kind="stable").index].unique()
    return (counts / counts.sum()).reindex(in_order)


def _periods(times: pd.Series) -> pd.Series:
    """Cut the distinct times into a dozen periods, and give each time the first of its period."""
    places, distinct = pd.factorize(times, sort=True)
    step = max(int(np.ceil(len(distinct) / PERIODS)), 1)
    return pd.Series(distinct[places // step * step], times.index, name="time")


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[table.mean(axis=1).sort_values(ascending=False, kind="stable").index]


def confusion(result: Result, model: str) -> pd.DataFrame:
    """Count the forecasts by direction called x direction seen. It is empty for other targets."""
    figures = result.evidence.forecasts.loc[model]
    if pd.isna(figures.get("true_up")):
        return pd.DataFrame()
    counts = figures[["true_up", "false_up", "false_down", "true_down"]].to_numpy(float)
    return pd.DataFrame(counts.reshape(2, 2), ["called up", "called down"], ["went up", "did not"])
