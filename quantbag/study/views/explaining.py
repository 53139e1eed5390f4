"""What made the newest forecasts.

That takes one more fit, so it is done only where the fit is known to be quick.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.forecast.models.abilities import is_tree_ensemble
from quantbag.study.result import inspection
from quantbag.study.result.result import Result
from quantbag.study.views.names import ranking

EXPLANATION_COLUMNS = ("time", "ticker", "model", "feature", "contribution")
MOST_WORK = 1e8
"""Bars x tickers x features x members."""
LEAST_MEMBERS = 20
"""Making the features again costs about as much as this many members."""
EACH_END = 2
log = logging.getLogger(__name__)


def explained_model(result: Result) -> str | None:
    """Name the best of the built-in tree ensembles and ``linear`` that is within ``MOST_WORK``."""
    forecasting = result.run.forecasting
    presets = {model.name: model.preset for model in result.study.models}
    for model in ranking(result):
        preset = presets[model]
        if preset is None:
            continue
        learner = forecasting.learners[model]
        if not (preset.is_quick or is_tree_ensemble(learner.estimator)):
            continue
        members = [getattr(learner.estimator, "n_estimators", 1), LEAST_MEMBERS]
        members += [candidate.get("n_estimators", 1) for candidate in learner.candidates]
        n_features = len(forecasting.training.features[model])
        if result.prices.close.size * n_features * max(members) <= MOST_WORK:
            return model
    return None


def explanations(result: Result) -> pd.DataFrame:
    """Explain the two highest and two lowest of ``explained_model``'s newest forecasts.

    The table is empty where there is no such model, or where it cannot be fitted again.
    """
    model = explained_model(result)
    try:
        tables = list(_explain_extremes(result, model)) if model else []
    # A user's feature runs again here, and nothing that it does may lose the report.
    except Exception as error:
        log.info("The report leaves out the explanations. %s", error)
        tables = []
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return table.reindex(columns=EXPLANATION_COLUMNS)


def _explain_extremes(result: Result, model: str) -> Iterator[pd.DataFrame]:
    prediction = result.backtest.predictions[model]
    row = prediction.row[-1]
    newest = prediction[int(prediction.row.searchsorted(row)) :]
    highest_first = newest.column[np.argsort(-newest.forecast, kind="stable")]
    fit = None
    for column in dict.fromkeys([*highest_first[:EACH_END], *highest_first[-EACH_END:]]):
        ticker = result.prices.tickers[column]
        if fit and result.study.pooled:  # One fit serves every ticker.
            fit = replace(fit, entry=fit.data[(fit.data.row == row) & (fit.data.column == column)])
        else:
            fit = inspection.refit(result.run, model, ticker, None)
        table = fit.explain().reset_index(name="contribution")
        yield table.assign(time=result.prices.index[row], ticker=ticker, model=model)


def contributions(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """Lay out ``explanations`` with a column a ticker.

    The rows are the baseline, the ``most`` largest features, the rest, and their sum.
    """
    by_ticker = {
        ticker: rows.set_index("feature")["contribution"]
        for ticker, rows in table.groupby("ticker", sort=False)
    }
    baseline = pd.Series({ticker: values.iloc[-1] for ticker, values in by_ticker.items()})
    features = pd.DataFrame({ticker: values.iloc[:-1] for ticker, values in by_ticker.items()})
    features = features.iloc[np.argsort(-features.abs().sum(axis=1).to_numpy(), kind="stable")]
    rows = [baseline.to_frame("the usual forecast").T, features[:most]]
    if len(features) > most:
        rows.append(features[most:].sum().to_frame("the other features").T)
    rows.append((baseline + features.sum()).to_frame("the forecast").T)
    return pd.concat(rows)
