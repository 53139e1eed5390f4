"""The models' errors, and what they learnt."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market.tickers import as_in_prices
from quantbag.portfolio.measures import ROUNDING
from quantbag.settings import unknown
from quantbag.study.result.result import Result
from quantbag.study.views.names import model_names
from quantbag.timing import Floats

Rows = Literal["test", "train"]
Loss = Literal["mse", "error"]
PERIODS = 12


def _by_size(result: Result, model: str) -> dict[str, Floats]:
    """A model's columns of the curves, as ensemble size x fold.

    A fold with fewer sizes keeps its largest.
    """
    table = result.curves
    own = table[table["model"] == model].drop(columns="model")
    columns = dict(zip(own.columns, own.to_numpy(float).T, strict=True))
    sizes, row = np.unique(columns["n_estimators"], return_inverse=True)
    folds, place = np.unique(columns["fold"], return_inverse=True)
    source = np.full((len(sizes), len(folds)), -1)
    source[row, place] = np.arange(len(own))
    source = np.maximum.accumulate(source)
    return (
        {name: values[source[(source >= 0).all(axis=1)]] for name, values in columns.items()}
        if len(own)
        else {}
    )


def error_curve(
    result: Result, model: str, rows: Rows = "test", loss: Loss = "mse"
) -> pd.DataFrame:
    """By ensemble size: the error in each fold (by its number), ``pooled`` over their rows, and
    that figure's ``standard_error`` across folds. The MSE is a multiple of the training mean's;
    ``error`` is the share of wrong directions.
    """
    key = f"{rows}_{loss}"
    if key not in result.curves or not (own := _by_size(result, model)):
        return pd.DataFrame(columns=["pooled", "standard_error"], dtype=float)
    errors = own[key]
    counts = own[f"{rows}_rows"]
    scale = (
        own["baseline_mse" if rows == "test" else "train_baseline_mse"]
        if loss == "mse"
        else np.ones_like(errors)
    )
    n_folds = errors.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        total = (scale * counts).sum(axis=1)
        pooled = (errors * counts).sum(axis=1) / total
        spread = np.linalg.norm((errors - pooled[:, None] * scale) * counts, axis=1) / total
        values = np.column_stack(
            [errors / scale, pooled, spread * np.sqrt(np.divide(n_folds, n_folds - 1))]
        )
    columns = [*own["fold"][0].astype(int).tolist(), "pooled", "standard_error"]
    return pd.DataFrame(
        np.where(np.isfinite(values), values, np.nan), own["n_estimators"].max(axis=1), columns
    )


def raw_errors(result: Result, model: str, rows: Rows = "test") -> pd.DataFrame:
    """By ensemble size, pooled over the folds' rows: the ``mse`` itself and the training mean's,
    ``baseline_mse``.
    """
    own = _by_size(result, model)
    errors = {
        "mse": f"{rows}_mse",
        "baseline_mse": "baseline_mse" if rows == "test" else "train_baseline_mse",
    }
    means = {
        name: np.average(own[key], axis=1, weights=own[f"{rows}_rows"])
        for name, key in errors.items()
    }
    return pd.DataFrame(means, own["n_estimators"].max(axis=1))


def curve_ends(result: Result) -> pd.DataFrame:
    """By model, at its largest ``n_estimators``: ``train`` and ``test`` as in ``error_curve``, the
    folds' ``test_low`` and ``test_high``, the number of ``folds_won`` against the training mean,
    the ``test_mse`` itself, and the mean ``oob_score`` of the folds that have one.
    """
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
        float(np.average(folds["baseline_error"], weights=folds["test_rows"]))
        if "baseline_error" in folds
        else np.nan
    )


def member_spread(result: Result, model: str) -> pd.DataFrame:
    """By ensemble size, averaged over folds: the members' ``correlation``, and the ``variance`` of
    their average as a share of one member's.
    """
    if "member_variance" not in (own := _by_size(result, model)):
        return pd.DataFrame(columns=["correlation", "variance"], dtype=float)
    single = own["member_variance"]
    figures = np.array(
        [own["member_correlation"], own["ensemble_variance"] / np.where(single > 0, single, np.nan)]
    )
    means = np.ma.masked_invalid(figures).mean(axis=2).filled(np.nan)
    return pd.DataFrame(means.T, own["n_estimators"].max(axis=1), ["correlation", "variance"])


def error_saved(result: Result) -> pd.DataFrame:
    """Time of the decision x model: the squared error saved so far against the training mean, as a
    share of the mean's error over the whole run. It ends at the out-of-sample R².
    """
    saved = {}
    for model, own in _predictions(result):
        forecast, baseline, actual = (
            own[name].to_numpy() for name in ("forecast", "baseline", "actual")
        )
        known = ~np.isnan(baseline + actual)
        if known.any():
            ours, theirs = ((each - actual)[known] ** 2 for each in (forecast, baseline))
            place, times = pd.factorize(own["time"][known], sort=True)
            saved[model] = pd.Series(
                np.bincount(place, theirs - ours).cumsum() / (theirs.sum() or np.nan), times
            )
    return pd.DataFrame(saved).rename_axis("time").ffill()


def _predictions(result: Result) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each model's rows, without holding them all."""
    for part in result.parts("predictions"):
        first, last = part["model"].iloc[[0, -1]]
        yield from [(first, part)] if first == last else part.groupby("model", sort=False)


def forecasts_of(result: Result, model: str, ticker: str | None = None) -> pd.DataFrame:
    """By time of the decision: one ``ticker``'s ``forecast``, ``members_low`` and ``members_high``,
    among others.

    By default it is the first ticker among those with the newest forecast.
    """
    tickers = result.provenance["data"]["tickers"]
    if ticker is not None:
        (ticker,) = as_in_prices([ticker], tickers)
        if ticker not in tickers:
            raise StudyError(unknown("ticker", ticker, tickers))
    own = next(rows for name, rows in _predictions(result) if name == model)
    if ticker is None:
        ticker = own["ticker"].iloc[own["time"].searchsorted(own["time"].iloc[-1])]
    return own[own["ticker"] == ticker].set_index("time")


def latest_signals(result: Result) -> pd.DataFrame:
    """The decisions at the last close: ``time``, ``ticker``, ``model``, ``forecast``,
    ``members_low``, ``members_high`` and ``weight`` (NaN is hold).
    """
    last = result.by_time("equity").index[-1]
    keys = ["time", "ticker", "model"]
    forecasts, weights = (
        pd.concat(part[part["time"] == last] for part in result.parts(name))
        for name in ("predictions", "weights")
    )
    return forecasts[[*keys, "forecast", "members_low", "members_high"]].merge(
        weights, "left", keys
    )


def importances(result: Result, method: str) -> pd.DataFrame:
    """Feature x model: the mean over fits, the most important feature first."""
    table = result.importances
    means = (
        table[table["method"] == method]
        .groupby(["feature", "model"], sort=False)["importance"]
        .mean()
        .unstack()
    )
    return _largest_first(means[[model for model in model_names(result) if model in means]])


def clusters(result: Result) -> list[list[str]]:
    """The features that are shuffled together for the importance by cluster, in the first model's
    newest fold.
    """
    table = result.importances
    if "cluster" not in table or not len(table := table[table["method"] == "cluster"]):
        return []
    table = table[
        (table["model"] == table["model"].iloc[0]) & (table["time"] == table["time"].max())
    ]
    return [
        list(names)
        for _, names in table.groupby("cluster", sort=False)["feature"]
        if len(names) > 1
    ]


def importance_drift(result: Result, model: str) -> pd.DataFrame:
    """Feature x first refit of a period: the mean share of the impurity removed."""
    table = result.importances
    own = table[(table["model"] == model) & (table["method"] == "impurity")]
    return _largest_first(
        own.groupby(["feature", _periods(own["time"])], sort=False)["importance"].mean().unstack()
    )


def tuning_shares(result: Result, model: str, parameter: str) -> pd.DataFrame:
    """Value x first refit of a period: the share of fits that chose it.

    Many numbers are gathered into ranges.
    """
    table = result.tuning
    own = table[(table["model"] == model) & (table["parameter"] == parameter)]
    numbers = pd.to_numeric(own["value"].map(str), errors="coerce")
    names = own["value"].map(str)
    if numbers.notna().all() and numbers.nunique() > PERIODS:
        ranges = numbers.groupby(pd.qcut(numbers, PERIODS // 2, duplicates="drop"), observed=True)
        names = (
            ranges.transform("min").map("{:g}".format)
            + " to "
            + ranges.transform("max").map("{:g}".format)
        )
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
    """Direction called x direction seen: counts of forecasts.

    Empty unless the target is a direction.
    """
    figures = result.evidence.forecasts.loc[model]
    if pd.isna(figures.get("true_up")):
        return pd.DataFrame()
    counts = (
        figures[["true_up", "false_up", "false_down", "true_down"]].to_numpy(float).reshape(2, 2)
    )
    return pd.DataFrame(counts, ["called up", "called down"], ["went up", "did not"])
