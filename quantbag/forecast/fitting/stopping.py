"""Fitting any estimator with sample weights, and stopping early on rows that come after all that it
trains on.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from quantbag import timing
from quantbag.forecast.dataset import Dataset
from quantbag.timing import Bools, Floats

VALIDATION_SHARE = 0.2
"""Of the training dates, for an estimator that has no ``validation_fraction``."""
HISTOGRAM_STOPS_FROM = 10_000
"""The rows above which scikit-learn's ``early_stopping="auto"`` is on."""
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")


class FitInput(NamedTuple):
    X: Any
    y: Floats
    weight: Floats | None


def weight_keyword(estimator: Any) -> str | None:
    """The keyword by which weights reach the model in ``estimator.fit``; None if there is none."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    if hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions"):
        return weight_keyword(estimator.estimator)
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def stops_early(estimator: Any, n_rows: int) -> bool:
    if isinstance(estimator, Pipeline):
        return stops_early(estimator[-1], n_rows)
    settings = estimator.get_params(deep=False)
    if has_fit_parameter(estimator, "eval_set"):
        return any(settings.get(name) for name in _PATIENCE)
    if not (_is_scikit_learns(estimator) and settings.get("validation_fraction")):
        return False
    switch = settings.get("early_stopping", settings.get("n_iter_no_change"))
    return n_rows > HISTOGRAM_STOPS_FROM if switch == "auto" else bool(switch)


def validation_slice(estimator: Any, train: Dataset) -> tuple[Bools, Bools]:
    """The rows to learn from, and the last dates' rows to stop on.

    No label of the first reaches into the second.
    """
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    share = getattr(last, "validation_fraction", VALIDATION_SHARE)
    dates = np.unique(train.row)
    first = dates[
        -int(
            np.clip(
                np.ceil(len(dates) * (share if share < 1 else share / len(train))), 1, len(dates)
            )
        )
    ]
    learning = timing.trainable(train.row, train.known, first, None)
    if not learning.any():
        raise ValueError(
            f"{len(dates)} training dates leave none before its validation slice. Raise min_train "
            "or window, shorten the horizon, or turn early stopping off."
        )
    return learning, train.row >= first


def fit_weighted(estimator: Any, rows: FitInput, **extras: Any) -> Any:
    keyword = None if rows.weight is None else weight_keyword(estimator)
    estimator.fit(rows.X, rows.y, **extras | ({keyword: rows.weight} if keyword else {}))
    return estimator


def fit_stopping(estimator: Any, rows: FitInput, later: FitInput) -> Any:
    """The estimator fitted on ``rows``, at the round that does best on ``later``."""
    if isinstance(estimator, Pipeline):
        front = estimator[:-1]
        (name, last) = estimator.steps[-1]
        if front.steps:
            rows = rows._replace(X=front.fit_transform(rows.X, rows.y))
            later = later._replace(X=front.transform(later.X))
        return estimator.set_params(steps=[*front.steps, (name, fit_stopping(last, rows, later))])
    if _is_scikit_learns(estimator):
        return _stop_scikit_learn(estimator, rows, later)
    given: dict[str, Any] = {"eval_set": [(later.X, later.y)]}
    if has_fit_parameter(estimator, "eval_X"):
        given = {"eval_X": later.X, "eval_y": later.y}
    weights = None if later.weight is None else [later.weight]
    optional = {"eval_sample_weight": weights, "sample_weight_eval_set": weights, "verbose": False}
    given |= {name: value for name, value in optional.items() if has_fit_parameter(estimator, name)}
    return fit_weighted(estimator, rows, **given)


def _is_scikit_learns(estimator: Any) -> bool:
    return any(
        kind.__module__.startswith("sklearn.") and "fit" in vars(kind)
        for kind in type(estimator).__mro__
    )


def _stop_scikit_learn(estimator: Any, rows: FitInput, later: FitInput) -> Any:
    """Its own early stopping holds out random rows, whose neighbours' labels it has seen.

    So that is turned off.
    """
    patience = estimator.n_iter_no_change
    settings = estimator.get_params()
    estimator.set_params(
        **{"early_stopping": False} if "early_stopping" in settings else {"n_iter_no_change": None}
    )
    classifies = is_classifier(estimator)
    method = "predict_proba" if classifies and hasattr(estimator, "predict_proba") else "predict"

    def error(forecast: Floats) -> float:
        return float(
            np.average(
                (forecast.reshape(len(later.y), -1)[:, -1] - later.y) ** 2, weights=later.weight
            )
        )

    errors: list[float] = []
    if hasattr(estimator, "staged_predict"):
        for forecast in getattr(fit_weighted(clone(estimator), rows), f"staged_{method}")(later.X):
            errors.append(error(forecast))
            if len(errors) - 1 - np.argmin(errors) >= patience:
                break
        size = "n_estimators" if "n_estimators" in settings else "max_iter"
        return fit_weighted(estimator.set_params(**{size: int(np.argmin(errors)) + 1}), rows)
    extras: dict[str, Any] = {"classes": np.unique(rows.y)} if classifies else {}
    extras |= {} if rows.weight is None else {"sample_weight": rows.weight}
    while len(errors) < estimator.max_iter and (
        not errors or len(errors) - 1 - np.argmin(errors) < patience
    ):
        errors.append(
            error(getattr(estimator.partial_fit(rows.X, rows.y, **extras), method)(later.X))
        )
        if np.argmin(errors) == len(errors) - 1:
            best = copy.deepcopy(estimator)
    return best
