"""What makes a model under a study's settings a trial of its own, and what makes its data the same data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast import Dataset, Forecasts, Learner, Model
from quantbag.market import Prices
from quantbag.study.spec import Spec
from quantbag.workspace.digest import digest

_NO_PART_OF_A_TRIAL = {
    *("name", "prices", "tickers", "exclude", "benchmark", "start", "interval", "read", "models", "n_estimators"),
    *("folds", "curve_estimators", "cash", "jobs", "scheduler", "cache_mb"),
}
"""Settings that change no return, or that enter a trial's identity by their effect."""
_OF_FEATURES = {"lags", "volume_lags", "features"}
_OF_FITTING = {*_OF_FEATURES, "target", "pooled", "seed", "min_train", "refit_every", "window"}


def identities(spec: Spec, prices: Prices, learners: Mapping[str, Learner]) -> dict[str, str]:
    """By model, a digest of all that makes it a trial of its own, but for the prices' values and last bar."""
    defaults = Spec()

    def shared(model: Model) -> str:
        unused = _NO_PART_OF_A_TRIAL | (_OF_FITTING if model.unfitted else _OF_FEATURES if model.features else set())
        given = dict(spec) | {"positions": spec.positions_of(model)}
        settings = {key: value for key, value in given.items() if key not in unused and value != getattr(defaults, key)}
        return digest([settings, prices.tickers, str(prices.index[0]), spec.costs.impact and spec.cash])

    def own(model: Model) -> str:
        parts: list[Any]
        if model.combines:
            parts = [model.kind, sorted(map(own, spec.members_of(model)))]
        elif isinstance(model.kind, Forecasts):  # They grow from day to day, so they go by name.
            parts = ["forecasts", model.name]
        elif model.unfitted:
            parts = [model.unfitted]
        else:
            learner = learners[model.name]
            parts = [learner.estimator, learner.candidates, learner.auto_size, learner.seed, *model.features]
        return digest(parts)

    return {model.name: digest([shared(model), own(model)]) for model in spec.models}


def feature_signature(market: pd.Series, data: Dataset, first: int) -> pd.Series:
    """The panel's mean return, plus the mean z-score of features that may read other data, scaled like a return."""
    early = pd.DataFrame(data.between(0, first).X)
    centres, spreads = early.mean().fillna(0), early.std().where(lambda spread: spread > 0, 1)
    scores = sum(np.nan_to_num((data.X[:, column] - centres[column]) / spreads[column]) for column in early)
    totals, counts = (np.bincount(data.row, weights, len(market)) for weights in (scores, None))
    return market + market.iloc[:first].std() * totals / np.maximum(counts, 1) / np.sqrt(early.shape[1])
