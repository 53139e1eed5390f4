"""Forecasts of volatility in a study: sizing by them, and scoring them beside the classic ones.

References
----------
Corsi (2009), "A simple approximate long-memory model of realized volatility".
Diebold and Mariano (1995), "Comparing predictive accuracy".
"""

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
"""The fewest bars whose volatility is forecast for sizing. One bar's move is a poor measure."""
PLAUSIBLE_RATIO = 4


def sizing_forecast(spec: Spec, market: MarketData, cache: FitCache) -> pd.DataFrame | None:
    """Time x ticker: what the study's ``volatility_model`` forecasts; 0 where that has lapsed."""
    model = spec.volatility_model
    if model is None:
        return None
    of_volatility = spec.replace(
        target="volatility",
        horizon=max(spec.horizon, LEAST_HORIZON),
        models=[model],
        folds=0,
        volatility_model=None,
        sample_weight=(),
        positions={},
        vouch=(),
        neutralise=(),
    )
    prediction = forecast(of_volatility, market, cache).predictions[model.name]
    if model.unfitted:
        _check_units(prediction)
    sizing = prediction.sizing()
    return sizing if prediction.lapsed is None else sizing.mask(prediction.lapsed, 0.0)


def _check_units(prediction: fc.Prediction) -> None:
    """Refuse forecasts that are far from the trailing volatility, as annual figures are."""
    trailing = volatility.trailing(prediction.prices)[prediction.row, prediction.column]
    ratio = pd.Series(prediction.forecast / trailing).median()
    if ratio > PLAUSIBLE_RATIO or ratio < 1 / PLAUSIBLE_RATIO:
        raise StudyError(
            f"The values of volatility_model are typically {ratio:.3g} times the trailing "
            "volatility. Give that of one bar, as a fraction: about 0.01 for daily bars of a "
            "stock index."
        )


def scores(spec: Spec, backtest: Backtest) -> pd.DataFrame:
    """A row for each model of volatility and for each rival, on the bars that they all forecast.

    ``har_t`` is Diebold and Mariano's statistic on squared errors: above 2, the row beats the HAR
    regression.
    """
    predictions = {
        name: prediction
        for name, prediction in backtest.predictions.items()
        if prediction.labels.units.is_risk
    }
    if not predictions:
        return pd.DataFrame(columns=COLUMNS)
    first = next(iter(predictions.values()))
    cells = (first.row, first.column)
    mean = first.baseline
    forecasts = [(name, made.panel().to_numpy()[cells]) for name, made in predictions.items()]
    har = _har(spec, backtest.market, first.labels)[cells]
    ewma = volatility.ewma(first.prices)[cells]
    forecasts += [(HAR, har), (EWMA, ewma), (MEAN, mean)]
    actual = first.actual
    scored = np.isfinite([actual, *(values for _, values in forecasts)]).all(axis=0)
    moved = scored & (actual > 0) & (mean > 0)  # QLIKE is infinite where the price never moved.

    def squared_errors(values: Floats) -> pd.Series:
        return pd.Series((values[scored] - actual[scored]) ** 2)

    rivals_mse = np.array([squared_errors(rival).mean() or np.nan for rival in (mean, har, ewma)])
    rows = []
    for name, values in forecasts:
        errors = squared_errors(values)
        losses = volatility.qlike(volatility.floored(values, mean)[moved], actual[moved])
        saved = (squared_errors(har) - errors).groupby(first.row[scored]).mean().to_numpy()
        t = mean_test(saved, first.labels.horizon).t if saved.any() else np.nan
        r2 = 1 - errors.mean() / rivals_mse
        rows.append((name, errors.mean(), pd.Series(losses).mean(), *r2, t))
    return pd.DataFrame(rows, columns=COLUMNS)


def remark(table: pd.DataFrame) -> str:
    figures = "; ".join(
        f"{row.model} {row.r2_oos:.3f} and {row.qlike:.3f}" for row in table.itertuples()
    )
    return (
        "Volatility forecasts, by R² against the training mean and by QLIKE (lower is better): "
        f"{figures}. Their alpha is against a long position that is sized by trailing volatility."
    )


def _har(spec: Spec, market: MarketData, labels: fc.Labels) -> Floats:
    """Time x ticker: the HAR regression's forecasts, refitted whenever the models are."""
    data = fc.build_dataset((), labels, market)
    data = data[np.flatnonzero(~np.isnan(data.X).any(axis=1))]
    forecasts = np.full(labels.outcome.shape, np.nan)
    n_terms = len(volatility.HAR_WINDOWS)
    blocks = make_walk(spec, market.traded).blocks

    def design(rows: fc.Dataset) -> Floats:
        return np.asarray(np.c_[np.ones(len(rows)), rows.X[:, :n_terms]])

    for places in group_rows(spec, market.traded, data).values():
        group = data[places]
        for block in blocks:
            train = block.training_rows(group)
            test = block.test_rows(group)
            if len(train) > n_terms and len(test):
                past = design(train)
                coefficients = np.linalg.lstsq(past.T @ past, past.T @ train.y, rcond=None)[0]
                forecasts[test.row, test.column] = design(test) @ coefficients
    return forecasts
