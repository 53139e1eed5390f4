"""The standard error of a bagged forecast, by the jackknife after the bootstrap.

References
----------
Wager, Hastie and Efron (2014). Confidence Intervals for Random Forests: The Jackknife and the
Infinitesimal Jackknife.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from quantbag.ensembles.bagging import BaggingClassifier, BaggingRegressor
from quantbag.ensembles.forests import (
    BaggedTreesClassifier,
    BaggedTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from quantbag.ensembles.resampling import member_seeds, plan_sampling, row_counts
from quantbag.jit import Array

_BAGGED = (
    *(BaggingRegressor, BaggedTreesRegressor, RandomForestRegressor),
    *(BaggingClassifier, BaggedTreesClassifier, RandomForestClassifier),
)


def jackknife_standard_error(estimator: Any, X: ArrayLike, y: ArrayLike, X_new: ArrayLike) -> Array:
    """How far a bagged forecast would move with another training sample of independent rows.

    It is the standard error of the forecast, and not an interval for the outcome, which is far
    wider. It says nothing of bias, and is too small where labels overlap or tickers move together.

    Parameters
    ----------
    estimator
        A forest, bagged trees or bagging, with the ordinary bootstrap. A copy is fitted. The
        estimate needs about as many members as there are rows.
    X, y
        The training rows.
    X_new
        The rows to forecast.

    Returns
    -------
    A figure for each new row (and for each class, with more than two). It is NaN where the noise of
    too few members hides it.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> y = np.arange(30.0)  # The standard error of its mean is 1.6.
    >>> bagged_mean = BaggingRegressor(DummyRegressor(), 1000, random_state=0)
    >>> jackknife_standard_error(bagged_mean, y[:, None], y, [[0]]).round()
    array([2.])
    """
    settings = estimator.get_params(deep=False)
    ordinary = {"bootstrap": True, "resampling": "iid", "max_samples": None}
    if (
        type(estimator) not in _BAGGED
        or settings.get("class_weight")
        or any(settings[k] != ordinary[k] for k in ordinary)
    ):
        raise ValueError(
            f"The jackknife needs a forest or bagging with {ordinary} and no weights, got "
            f"{estimator!r}."
        )
    seed = settings["random_state"] if isinstance(settings["random_state"], Integral) else 0
    forecasts = clone(estimator).set_params(random_state=seed).fit(X, y).member_predictions(X_new)
    n_members = len(forecasts)
    n_rows = len(np.asarray(y))
    plan = plan_sampling(n_rows)
    departures = (forecasts - forecasts.mean(axis=0)).reshape(n_members, -1)
    unseen = np.array([row_counts(plan, member) == 0 for member in member_seeds(seed, n_members)])
    squares = np.zeros(departures.shape[1])
    for part in np.array_split(unseen.T, math.ceil(n_rows / 1000)):
        # The forecast without each row, less the whole one.
        n_unseen = np.maximum(part.sum(axis=1, keepdims=True), 1)
        squares += ((part @ departures / n_unseen) ** 2).sum(axis=0)
    monte_carlo_bias = np.expm1(1) * n_rows * departures.var(axis=0) / n_members
    variance = (n_rows - 1) / n_rows * squares - monte_carlo_bias
    standard_error = np.sqrt(np.where(variance >= 0, variance, np.nan))
    return np.asarray(standard_error.reshape(forecasts.shape[1:]))
