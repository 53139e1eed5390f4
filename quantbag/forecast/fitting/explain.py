"""Why a model forecast what it did.

Both methods only ask it for forecasts, so they serve any estimator.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.models.adapter import FittedModel

BACKGROUND_ROWS = 500


def contributions(model: FittedModel, train: Dataset, x: NDArray[np.float32]) -> pd.Series:
    """Each feature's Shapley value for the row ``x``, by sampling, and ``baseline``; they sum to
    the forecast.

    A walk starts at a training row and takes on ``x``'s features one at a time, in a random order
    and then in its reverse. A feature is credited with the change of forecast at its step, so each
    walk's credits add up exactly.
    """
    starts = np.repeat(train.thinned(BACKGROUND_ROWS).X, 2, axis=0)
    walks = np.arange(len(starts))
    n_features = len(x)
    order = np.random.default_rng(0).permuted(
        np.tile(np.arange(n_features), (len(starts), 1)), axis=1
    )
    order[1::2] = order[::2, ::-1]
    forecast = model.predict(starts)
    baseline = forecast.mean()
    credit = np.zeros(n_features)
    for features in order.T:
        starts[walks, features] = x[features]
        before = forecast
        forecast = model.predict(starts)
        credit += np.bincount(features, forecast - before, n_features)
    return pd.Series(
        [*(credit / len(starts)), baseline], pd.Index([*train.names, "baseline"], name="feature")
    )


def partial_dependence(model: FittedModel, train: Dataset, feature: str, points: int) -> pd.Series:
    """The mean forecast over training rows with ``feature`` set to each of its quantiles (Friedman
    2001).
    """
    column = train.names.index(feature)
    rows = train.thinned(4 * BACKGROUND_ROWS).X.copy()
    grid = np.unique(
        np.nanquantile(train.feature(feature), (np.arange(points) + 0.5) / points, method="nearest")
    )
    means = []
    for value in grid:
        rows[:, column] = value
        means.append(model.predict(rows).mean())
    return pd.Series(means, pd.Index(grid.astype(float), name=feature), name="forecast")
