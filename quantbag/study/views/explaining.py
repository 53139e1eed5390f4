"""What made the newest forecasts.

That takes one more fit, so it is done only where the fit is known to be quick.
"""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.forecast.fitting.large import is_tree_ensemble
from quantbag.study.result import inspection
from quantbag.study.result.result import Result
from quantbag.study.views.names import ranking

EXPLANATION_COLUMNS = ("time", "ticker", "model", "feature", "contribution")
MOST_WORK = 1e8
LEAST_MEMBERS = 20
"""Bars x tickers x features x members.

Making the features again costs about as much as that many members.
"""
EACH_END = 2
log = logging.getLogger(__name__)


def explained_model(result: Result) -> str | None:
    """The best of the built-in tree ensembles and ``linear`` that is within ``MOST_WORK``."""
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
    """``Result.explain`` as a long table, for the two highest and two lowest of
    ``explained_model``'s newest forecasts.

    It is empty where there is no such model, or where it cannot be fitted again.
    """
    tables = []
    model = explained_model(result)
    if model:
        own = result.backtest.predictions[model]
        prices = result.prices
        fit = None
        newest = own[int(own.row.searchsorted(own.row[-1])) :]
        row = newest.row[0]
        columns = newest.column[np.argsort(-newest.forecast, kind="stable")]
        try:
            for column in dict.fromkeys([*columns[:EACH_END], *columns[-EACH_END:]]):
                if fit and result.study.pooled:
                    fit = replace(
                        fit, entry=fit.data[(fit.data.row == row) & (fit.data.column == column)]
                    )
                else:
                    fit = inspection.refit(result.run, model, prices.tickers[column], None)
                table = fit.explain().reset_index(name="contribution")
                tables.append(
                    table.assign(time=prices.index[row], ticker=prices.tickers[column], model=model)
                )
        # A user's feature runs again here, and nothing that it does may lose the report.
        except Exception as error:
            log.info("The report leaves out the explanations. %s", error)
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(
        columns=EXPLANATION_COLUMNS
    )


def contributions(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """Row x ticker, from ``explanations``: the baseline, the ``most`` largest features, the rest,
    and their sum.
    """
    own = {
        ticker: rows.set_index("feature")["contribution"]
        for ticker, rows in table.groupby("ticker", sort=False)
    }
    features = pd.DataFrame({ticker: values.iloc[:-1] for ticker, values in own.items()})
    features = features.iloc[np.argsort(-features.abs().sum(axis=1).to_numpy(), kind="stable")]
    baseline = pd.Series({ticker: values.iloc[-1] for ticker, values in own.items()})
    rest = [features[most:].sum().to_frame("the other features").T] * (len(features) > most)
    total = (baseline + features.sum()).to_frame("the forecast").T
    return pd.concat([baseline.to_frame("the usual forecast").T, features[:most], *rest, total])
