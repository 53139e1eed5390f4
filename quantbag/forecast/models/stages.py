"""Forecasts from the first few members of an ensemble, whichever library it comes from."""

from collections.abc import Callable
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from quantbag.forecast import lazy
from quantbag.timing import Floats, Ints

Between = Callable[[int, int, bool], Floats]
"""A booster's forecast from its trees ``first`` to ``end``, raw or through its link function."""


def count(estimator: Any) -> int | None:
    """The number of members, or None if its first members are not the model of that size."""
    if hasattr(estimator, "booster_"):
        return _lightgbm_rounds(estimator)
    if hasattr(estimator, "get_booster"):
        return _xgboost_rounds(estimator)
    has_stages = hasattr(estimator, "staged_curve") or hasattr(estimator, "staged_predict")
    if has_stages or _trees(estimator):
        return int(getattr(estimator, "n_iter_", 0) or getattr(estimator, "n_estimators", 1))
    return None


def _lightgbm_rounds(estimator: Any) -> int | None:
    """DART has no stages: each of its rounds rescales the trees before it."""
    settings = estimator.get_params()
    if any(settings.get(name) == "dart" for name in ("boosting_type", "boosting", "boost")):
        return None
    return int(estimator.booster_.current_iteration())


def _xgboost_rounds(estimator: Any) -> int | None:
    """DART has no stages, and nor has a forest, whose trees are all grown in one round."""
    settings = estimator.get_params()
    drops_trees = (
        estimator.booster == "dart" or settings.get("rate_drop") or settings.get("one_drop")
    )
    n_rounds = estimator.get_booster().num_boosted_rounds()
    is_forest = n_rounds == 1 and estimator.get_xgb_params().get("num_parallel_tree")
    if estimator.booster == "gblinear" or drops_trees or is_forest:
        return None
    return int(getattr(estimator, "best_iteration", n_rounds - 1)) + 1


def staged(estimator: Any, X: Any, sizes: Ints, probabilities: bool) -> Floats:
    """Sizes x rows. A size past the last member means them all."""
    if hasattr(estimator, "staged_curve"):
        return np.asarray(estimator.staged_curve(X, sizes))
    if hasattr(estimator, "booster_") or hasattr(estimator, "get_booster"):
        return _boosted(
            _between(estimator, X, probabilities), np.minimum(sizes, count(estimator) or 1)
        )
    forecasts = members(estimator, X)
    if forecasts is not None:
        counts = np.minimum(sizes, len(forecasts))
        if hasattr(estimator, "estimator_weights_"):
            return _medians(forecasts, estimator.estimator_weights_, counts)
        return np.asarray(forecasts.cumsum(axis=0)[counts - 1] / counts[:, None])
    if probabilities:
        steps = (chances[:, 1] for chances in estimator.staged_predict_proba(X))
    else:
        steps = estimator.staged_predict(X)
    stages = np.array(list(islice(steps, int(sizes[-1]))), dtype=float)
    return np.asarray(stages[np.minimum(sizes, len(stages)) - 1])


def members(estimator: Any, X: Any) -> Floats | None:
    """Members x rows: each member's own forecast; None for a model that is not made of such."""
    if hasattr(estimator, "member_predictions"):
        return np.asarray(estimator.member_predictions(X), dtype=float)
    trees = _trees(estimator)
    if not trees:
        return None
    subspaces = getattr(estimator, "estimators_features_", [slice(None)] * len(trees))
    return np.array(
        [tree.predict(np.asarray(X)[:, own]) for tree, own in zip(trees, subspaces, strict=True)]
    )


def _trees(estimator: Any) -> list[Any]:
    """The members of scikit-learn's forests and bagging, which have no stages, and of its AdaBoost,
    whose are slow.
    """
    module = type(estimator).__module__.removeprefix("sklearn.ensemble._")
    has_members = module in ("forest", "bagging", "weight_boosting")
    return estimator.estimators_ if has_members and not lazy.is_classifier(estimator) else []


def _medians(members: Floats, weights: Floats, counts: Ints) -> Floats:
    """Counts x rows: the weighted median of the first members."""
    order = members.T.argsort(axis=1)
    rising = np.take_along_axis(members.T, order, axis=1)
    says = weights[order]
    so_far = ((says * (order < count)).cumsum(axis=1) for count in counts)
    return np.array(
        [
            rising[np.arange(len(order)), (sums >= sums[:, -1:] / 2).argmax(axis=1)]
            for sums in so_far
        ]
    )


def _between(estimator: Any, X: Any, probabilities: bool) -> Between:
    def forecast(first: int, end: int, raw: bool) -> Floats:
        if hasattr(estimator, "booster_"):  # LightGBM
            trees = {"start_iteration": first, "num_iteration": end - first}
            return np.asarray(
                estimator.booster_.predict(np.asarray(X), raw_score=raw, num_threads=1, **trees)
            )
        if probabilities and not raw:  # XGBoost
            return np.asarray(
                estimator.predict_proba(X, iteration_range=(first, end))[:, 1], dtype=float
            )
        return np.asarray(
            estimator.predict(X, output_margin=raw, iteration_range=(first, end)), dtype=float
        )

    return forecast


def _boosted(between: Between, sizes: Ints) -> Floats:
    """Add up the trees between one size and the next, which visits each once.

    Where that sum does not lead to the model's own forecast, as with an unusual link, each size is
    asked for whole.
    """
    distinct, place = np.unique(sizes, return_inverse=True)
    whole = between(0, int(distinct[-1]), False)
    if len(distinct) > 1:
        # XGBoost adds its intercept to every range of trees, and LightGBM keeps it in the first
        # tree.
        intercept = between(0, 1, True) + between(1, 2, True) - between(0, 2, True)
        pieces = [
            between(first, end, True) - intercept
            for first, end in pairwise([0, *distinct.tolist()])
        ]
        raw = intercept + np.cumsum(pieces, axis=0)
        for linked in (raw, expit(raw)):
            if np.allclose(linked[-1], whole, rtol=0, atol=1e-4 * np.abs(whole).max()):
                return np.asarray(linked[place])
    return np.array([*(between(0, int(size), False) for size in distinct[:-1]), whole])[place]
