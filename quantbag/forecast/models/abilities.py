"""What an estimator can do, whichever library it comes from.

Only this module and ``stages`` look at an estimator's class or methods to find that out.
"""

from typing import Any

import numpy as np

from quantbag.forecast import lazy
from quantbag.timing import Floats

HISTOGRAM_STOPS_FROM = 10_000
"""The rows above which scikit-learn's ``early_stopping="auto"`` is on."""
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")


def library_of(estimator: Any) -> str:
    """The top-level package of its class, such as "sklearn"."""
    return type(estimator).__module__.partition(".")[0]


def is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("quantbag.ensembles.")


def is_tree_ensemble(estimator: Any) -> bool:
    """Whether it runs on our compiled trees, and so takes bins, threads and missing values.

    A user's subclass does not count, since its ``fit`` may read the features.
    """
    return is_ours(estimator) and isinstance(estimator, lazy.TreeEnsemble)


def fits_as_scikit_learn(estimator: Any) -> bool:
    """Whether its ``fit``, or one that it inherits, is scikit-learn's."""
    return any(
        base.__module__.startswith("sklearn.") and "fit" in vars(base)
        for base in type(estimator).__mro__
    )


def takes_every_core(estimator: Any) -> bool:
    """Whether it would, unless its ``n_jobs`` were set."""
    return library_of(estimator) in ("lightgbm", "xgboost")


def takes_missing_values(estimator: Any) -> bool:
    return is_tree_ensemble(estimator) or bool(lazy.get_tags(estimator).input_tags.allow_nan)


def takes_dates(estimator: Any) -> bool:
    """Whether ``fit`` takes each row's date as ``groups``."""
    return bool(lazy.has_fit_parameter(estimator, "groups"))


def ranks(estimator: Any) -> bool:
    """Whether it learns the order of the rows within queries, which ``fit`` takes as ``group``."""
    return bool(lazy.has_fit_parameter(estimator, "group"))


def gives_probabilities(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba")


def can_shrink(estimator: Any) -> bool:
    """Whether one fit gives the forecasts for every strength of shrinkage."""
    return hasattr(estimator, "shrinkage_curve")


def averages_members(estimator: Any) -> bool:
    """Whether one of our tree ensembles is bagged, and not boosted."""
    return hasattr(estimator, "bootstrap")


def can_be_drawn(estimator: Any) -> bool:
    """Whether it lists the top levels of its first tree."""
    return hasattr(estimator, "top_levels")


def can_score_out_of_bag(settings: dict[str, Any]) -> bool:
    """Whether an estimator with these parameters has rows that overlap none that it drew.

    Only our own bagging leaves overlapping labels out of its out-of-bag rows.
    """
    if not {"label_span", "oob_score"} <= set(settings):
        return False
    return bool(settings["bootstrap"] or settings["max_samples"])


def weight_keyword(estimator: Any) -> str | None:
    """The keyword by which weights reach the model in ``estimator.fit``; None if there is none."""
    # Pipeline is slow to import, and none of ours is one.
    if not is_ours(estimator) and isinstance(estimator, lazy.Pipeline):
        name, last_step = estimator.steps[-1]
        inner = weight_keyword(last_step)
        return inner and f"{name}__{inner}"
    is_search = hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")
    if is_search:
        return weight_keyword(estimator.estimator)
    return "sample_weight" if lazy.has_fit_parameter(estimator, "sample_weight") else None


def stops_early(estimator: Any, n_rows: int) -> bool:
    """Whether another library's estimator is set to stop on a validation slice."""
    if is_ours(estimator):
        return False
    if isinstance(estimator, lazy.Pipeline):
        return stops_early(estimator[-1], n_rows)
    settings = estimator.get_params(deep=False)
    if lazy.has_fit_parameter(estimator, "eval_set"):
        return any(settings.get(name) for name in _PATIENCE)
    if not (fits_as_scikit_learn(estimator) and settings.get("validation_fraction")):
        return False
    switch = settings.get("early_stopping", settings.get("n_iter_no_change"))
    if switch == "auto":
        return n_rows > HISTOGRAM_STOPS_FROM
    return bool(switch)


def importances(estimator: Any) -> tuple[Floats | None, Floats | None]:
    """Each feature's share of the impurity removed, and of the splits made; None if not kept."""
    if hasattr(estimator, "booster_"):  # LightGBM's own attribute counts splits by default.
        booster = estimator.booster_
        gains = booster.feature_importance("gain")
        return _shares(gains), _shares(booster.feature_importance("split"))
    if hasattr(estimator, "get_booster") and estimator.booster != "gblinear":
        # XGBoost's own attribute is the mean gain of a split, not their sum.
        return _xgboost_shares(estimator, "total_gain"), _xgboost_shares(estimator, "weight")
    impurity = getattr(estimator, "feature_importances_", None)
    splits = getattr(estimator, "split_counts_", None)
    return _shares(impurity), _shares(splits)


def _xgboost_shares(estimator: Any, kind: str) -> Floats | None:
    booster = estimator.get_booster()
    scores = booster.get_score(importance_type=kind)
    names = booster.feature_names or [f"f{number}" for number in range(booster.num_features())]
    return _shares(np.array([scores.get(name, 0.0) for name in names]))


def _shares(totals: Floats | None) -> Floats | None:
    return None if totals is None else np.asarray(totals / (totals.sum() or 1))
