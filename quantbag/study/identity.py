"""What makes a model under a study's settings a trial of its own.

Data are no part of it: not the prices, their tickers, or a table's rows. The registry tells those
apart by returns.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from quantbag.forecast import Learner, Model
from quantbag.study import blending
from quantbag.study.spec import Spec
from quantbag.workspace.fingerprint.digest import digest
from quantbag.workspace.fingerprint.strategy import StrategyWalk
from quantbag.workspace.trials import IDENTITY_PREFIX

CHANGE_NO_TRADE = {
    "name", "prices", "read", "end", "benchmark", "cash", "folds", "vouch", "factors",
    "jobs", "scheduler", "cache_mb", "memory_gb", "save_as",
}  # fmt: skip
"""Settings that say where the data are, or how a study is run and judged."""
_CHOOSE_DATA = {"tickers", "exclude", "start", "interval", "fx", "interest_rates"}
_RESOLVED = {"adaptive_defaults"}
"""It has no effect but through the settings that it fills in."""
_IN_THE_LEARNER = {"models", "n_estimators", "curve_estimators"}
_OF_FEATURES = {"lags", "volume_lags", "features"}
_OF_FITTING = {
    "target", "pooled", "seed", "min_train", "refit_every", "window", "sample_weight",
    "learn_from_doubts",
}  # fmt: skip


def identities(
    spec: Spec, learners: Mapping[str, Learner], walk: type[StrategyWalk] = StrategyWalk
) -> dict[str, str]:
    """Digest each model's strategy."""

    def strategy_digest(parts: list[Any]) -> str:
        return walk().digest(parts)

    def of_settings(model: Model) -> str:
        return strategy_digest([_settings(spec, model), spec.costs.impact and spec.cash])

    def of_model(model: Model) -> str:
        if model.combines:
            return strategy_digest([model.kind, sorted(map(of_model, spec.members_of(model)))])
        if model.blends:
            return strategy_digest(blending.identity(spec, model, of_both))
        if model.traits.is_data:  # Forecasts grow from day to day, so they go by name.
            return strategy_digest(["forecasts", model.name])
        if model.unfitted:
            return strategy_digest([model.unfitted])
        learner = learners[model.name]
        fitting = [learner.estimator, learner.candidates, learner.auto_size, learner.seed]
        starts = [model.start_from] if model.start_from else []
        return strategy_digest([*fitting, *model.features, *starts])

    def of_both(model: Model) -> str:
        return digest([of_settings(model), of_model(model)])

    return {model.name: IDENTITY_PREFIX + of_both(model) for model in spec.models}


def _settings(spec: Spec, model: Model) -> dict[str, Any]:
    """Give the study's settings that a model reads.

    Defaults are left out, so that a release that adds a setting changes no identity.
    """
    settings = dict(spec) | {"positions": model.positions or spec.positions}
    unused = CHANGE_NO_TRADE | _CHOOSE_DATA | _RESOLVED | _IN_THE_LEARNER
    if settings["positions"].max_active_weight:
        unused -= {"benchmark"}
    sizing = spec.volatility_model
    if sizing and sizing.traits.is_data:
        settings["volatility_model"] = ["forecasts", sizing.name, sizing.kind.model]
    if sizing and not sizing.traits.is_data:  # Its fits read settings that the model may not.
        unused -= {"n_estimators"}
    elif model.unfitted:
        unused |= _OF_FEATURES | _OF_FITTING
    elif model.features:
        unused |= _OF_FEATURES
    defaults = _defaults()
    return {
        key: value
        for key, value in settings.items()
        if key not in unused and value != defaults[key]
    }


@cache
def _defaults() -> dict[str, Any]:
    return dict(Spec())
