"""Fitting any estimator with weights, and stopping it early on rows later than all it learns."""

import copy
from typing import Any, NamedTuple

import numpy as np

from quantbag import timing
from quantbag.forecast import lazy
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.models import abilities
from quantbag.timing import Bools, Floats, Ints

VALIDATION_SHARE = 0.2
"""Of the training dates, for an estimator that has no ``validation_fraction``."""


class FitInput(NamedTuple):
    X: Any
    y: Floats
    weight: Floats | None
    dates: Ints
    """The number of each row's date, from 0."""


def validation_slice(estimator: Any, train: Dataset) -> tuple[Bools, Bools]:
    """Split the rows into those to learn from and the last dates', to stop on.

    No label of the first reaches into the second.
    """
    last_step = estimator[-1] if isinstance(estimator, lazy.Pipeline) else estimator
    size = getattr(last_step, "validation_fraction", VALIDATION_SHARE)
    share = size if size < 1 else size / len(train)
    dates = np.unique(train.row)
    n_dates = int(np.clip(np.ceil(len(dates) * share), 1, len(dates)))
    first_date = dates[-n_dates]
    to_learn = timing.trainable(train.row, train.known, first_date, None)
    if not to_learn.any():
        raise ValueError(
            f"{len(dates)} training dates leave none before its validation slice. Raise min_train "
            "or window, shorten the horizon, or turn early stopping off."
        )
    return to_learn, train.row >= first_date


def fit_weighted(estimator: Any, rows: FitInput, **keywords: Any) -> Any:
    """Call ``fit``, with the weights and the dates if it takes them."""
    weight_keyword = abilities.weight_keyword(estimator)
    if weight_keyword and rows.weight is not None:
        keywords[weight_keyword] = rows.weight
    if abilities.takes_dates(estimator):
        keywords["groups"] = rows.dates
    if abilities.ranks(estimator):
        keywords["group"] = np.bincount(rows.dates)
    estimator.fit(rows.X, rows.y, **keywords)
    return estimator


def fit_stopping(estimator: Any, rows: FitInput, later: FitInput) -> Any:
    """Fit on ``rows``, and keep the round that does best on ``later``."""
    if isinstance(estimator, lazy.Pipeline):
        front = estimator[:-1]
        name, last_step = estimator.steps[-1]
        if front.steps:
            rows = rows._replace(X=front.fit_transform(rows.X, rows.y))
            later = later._replace(X=front.transform(later.X))
        stopped = fit_stopping(last_step, rows, later)
        return estimator.set_params(steps=[*front.steps, (name, stopped)])
    if abilities.fits_as_scikit_learn(estimator):
        return _stop_scikit_learn(estimator, rows, later)
    keywords: dict[str, Any] = {"eval_set": [(later.X, later.y)]}
    if lazy.has_fit_parameter(estimator, "eval_X"):
        keywords = {"eval_X": later.X, "eval_y": later.y}
    weights = None if later.weight is None else [later.weight]
    optional: dict[str, Any] = {
        "eval_sample_weight": weights,
        "sample_weight_eval_set": weights,
        "verbose": False,
    }
    optional["eval_group"] = [np.bincount(later.dates)]
    for name, value in optional.items():
        if lazy.has_fit_parameter(estimator, name):
            keywords[name] = value
    return fit_weighted(estimator, rows, **keywords)


def _stop_scikit_learn(estimator: Any, rows: FitInput, later: FitInput) -> Any:
    """Stop on ``later`` in place of its own random rows, whose neighbours' labels it has seen."""
    patience = estimator.n_iter_no_change
    if "early_stopping" in estimator.get_params():
        estimator.set_params(early_stopping=False)
    else:
        estimator.set_params(n_iter_no_change=None)
    classifies = lazy.is_classifier(estimator) and abilities.gives_probabilities(estimator)
    method = "predict_proba" if classifies else "predict"
    if hasattr(estimator, "staged_predict"):
        return _best_stage(estimator, method, rows, later, patience)
    return _best_epoch(estimator, method, rows, later, patience)


def _best_stage(estimator: Any, method: str, rows: FitInput, later: FitInput, patience: int) -> Any:
    """Fit a booster whole, find its best size, and fit it again at that size."""
    whole = fit_weighted(lazy.clone(estimator), rows)
    errors: list[float] = []
    for forecast in getattr(whole, f"staged_{method}")(later.X):
        errors.append(_validation_error(forecast, later))
        if _rounds_since_best(errors) >= patience:
            break
    size = "n_estimators" if "n_estimators" in estimator.get_params() else "max_iter"
    estimator.set_params(**{size: int(np.argmin(errors)) + 1})
    return fit_weighted(estimator, rows)


def _best_epoch(estimator: Any, method: str, rows: FitInput, later: FitInput, patience: int) -> Any:
    """Train one pass at a time, and keep a copy from the best."""
    keywords: dict[str, Any] = {}
    if lazy.is_classifier(estimator):
        keywords["classes"] = np.unique(rows.y)
    if rows.weight is not None:
        keywords["sample_weight"] = rows.weight
    errors: list[float] = []
    best = estimator
    for _ in range(estimator.max_iter):
        estimator.partial_fit(rows.X, rows.y, **keywords)
        errors.append(_validation_error(getattr(estimator, method)(later.X), later))
        if _rounds_since_best(errors) == 0:
            best = copy.deepcopy(estimator)
        if _rounds_since_best(errors) >= patience:
            break
    return best


def _validation_error(forecast: Floats, later: FitInput) -> float:
    """The weighted mean squared error. Of class probabilities, the last column counts."""
    values = forecast.reshape(len(later.y), -1)[:, -1]
    return float(np.average((values - later.y) ** 2, weights=later.weight))


def _rounds_since_best(errors: list[float]) -> int:
    return len(errors) - 1 - int(np.argmin(errors))
