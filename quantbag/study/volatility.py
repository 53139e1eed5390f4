"""Forecasts of volatility in a study: those that size its positions, and how they score beside the
classic ones.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag.errors import StudyError
from quantbag.evidence.means import mean_test
from quantbag.forecast.labels import volatility
from quantbag.market import MarketData
from quantbag.study.backtest import Backtest
from quantbag.study.forecasting import forecast, group_rows, make_walk
from quantbag.study.spec import Spec
from quantbag.timing import Floats
from quantbag.workspace.fits import FitCache

COLUMNS = ("model", "mse", "qlike", "r2_oos", "r2_har", "r2_ewma", "har_t")
HAR = "HAR"
EWMA = "EWMA"
MEAN = "training mean"
LEAST_HORIZON = 5
"""The fewest bars whose volatility is forecast for sizing: one bar's move is a poor
measure of it.
"""
PLAUSIBLE_RATIO = 4


def sizing_forecast(spec: Spec, market: MarketData, cache: FitCache) -> pd.DataFrame | None:
    """Time x ticker: what the study's ``volatility_model`` forecasts; 0 where that has lapsed."""
    model = spec.volatility_model
    if model is None:
        return None
    changes = {
        "target": "volatility",
        "horizon": max(spec.horizon, LEAST_HORIZON),
        "models": [model],
        "folds": 0,
    }
    own = spec.replace(**changes, volatility_model=None, sample_weight=(), positions={}, vouch=())
    made = forecast(own, market, cache).predictions[model.name]
    if model.unfitted:
        ratio = pd.Series(
            made.forecast / volatility.trailing(market.traded)[made.row, made.column]
        ).median()
        if ratio > PLAUSIBLE_RATIO or ratio < 1 / PLAUSIBLE_RATIO:
            raise StudyError(
                f"The values of volatility_model are typically {ratio:.3g} times the trailing "
                "volatility. Give that of one bar, as a fraction: about 0.01 for daily bars of a "
                "stock index."
            )
    return made.sizing() if made.lapsed is None else made.sizing().mask(made.lapsed, 0.0)


def scores(spec: Spec, backtest: Backtest) -> pd.DataFrame:
    """A row for each model of volatility and for each rival, on the bars that they all forecast.

    ``har_t`` is Diebold and Mariano's statistic on squared errors: above 2, the row beats the HAR
    regression.
    """
    made = {name: each for name, each in backtest.predictions.items() if each.labels.units.is_risk}
    if not made:
        return pd.DataFrame(columns=COLUMNS)
    first = next(iter(made.values()))
    labels = first.labels
    cells = (first.row, first.column)
    mean = first.baseline
    rivals = {
        HAR: _har(spec, backtest.market, labels)[cells],
        EWMA: volatility.ewma(first.prices)[cells],
        MEAN: mean,
    }
    forecasts = [each.panel().to_numpy()[cells] for each in made.values()] + list(rivals.values())
    kept = np.isfinite([first.actual, *forecasts]).all(axis=0)
    actual = first.actual[kept]
    row = first.row[kept]
    errors = [pd.Series((each[kept] - actual) ** 2) for each in forecasts]
    har, ewma, of_mean = (each.mean() or np.nan for each in errors[-3:])
    moved = kept & (first.actual > 0) & (mean > 0)  # QLIKE is infinite where the price never moved

    def rows() -> Iterator[tuple[object, ...]]:
        for name, each, error in zip([*made, *rivals], forecasts, errors, strict=True):
            qlike = pd.Series(
                volatility.qlike(volatility.floored(each, mean)[moved], first.actual[moved])
            ).mean()
            saved = (errors[-3] - error).groupby(row).mean().to_numpy()
            mse = error.mean()
            t = mean_test(saved, labels.horizon).t if saved.any() else np.nan
            yield name, mse, qlike, 1 - mse / of_mean, 1 - mse / har, 1 - mse / ewma, t

    return pd.DataFrame(rows(), columns=COLUMNS)


def remark(table: pd.DataFrame) -> str:
    figures = "; ".join(
        f"{row.model} {row.r2_oos:.3f} and {row.qlike:.3f}" for row in table.itertuples()
    )
    return (
        "Volatility forecasts, by R² against the training mean and by QLIKE (lower is better): "
        f"{figures}. Their alpha is against a long position that is sized by trailing volatility."
    )


def _har(spec: Spec, market: MarketData, labels: fc.Labels) -> Floats:
    """Time x ticker: least squares on the last day's, week's and month's volatility, refitted as
    the models are.
    """
    data = fc.build_dataset((), labels, market)
    answer = np.full(labels.outcome.shape, np.nan)
    data = data[np.flatnonzero(~np.isnan(data.X).any(axis=1))]
    n_terms = len(volatility.HAR_WINDOWS)
    blocks = make_walk(spec, market.traded).blocks
    for rows in group_rows(spec, market.traded, data).values():
        own = data[rows]
        for block in blocks:
            train = block.training_rows(own)
            test = block.test_rows(own)
            if len(train) > n_terms and len(test):
                past, future = (
                    np.c_[np.ones(len(each)), each.X[:, :n_terms]] for each in (train, test)
                )
                answer[test.row, test.column] = (
                    future @ np.linalg.lstsq(past.T @ past, past.T @ train.y, rcond=None)[0]
                )
    return answer
