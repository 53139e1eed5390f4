"""What makes a model under a study's settings a strategy of its own.

Only a change to that starts a forward record.

Data are no part of it: not the prices, their tickers, or a table's rows. The registry tells those
apart by returns.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from quantbag.forecast import Learner, Model
from quantbag.market import Prices
from quantbag.settings import Settings
from quantbag.study import blending
from quantbag.study.spec import Spec
from quantbag.workspace.fingerprint.digest import digest
from quantbag.workspace.fingerprint.strategy import strategy_digest

if TYPE_CHECKING:
    from quantbag.study.run import Run

_NO_PART_OF_A_STRATEGY = {
    *(
        "name",
        "prices",
        "tickers",
        "exclude",
        "benchmark",
        "start",
        "interval",
        "read",
        "models",
        "n_estimators",
    ),
    *(
        "folds",
        "curve_estimators",
        "cash",
        "jobs",
        "scheduler",
        "cache_mb",
        "memory_gb",
        "save_as",
        "vouch",
        "factors",
    ),
}
"""Settings that change no return, that choose the data, or that enter the identity by
their effect.
"""
_OF_FEATURES = {"lags", "volume_lags", "features"}
_OF_FITTING = {
    *_OF_FEATURES,
    "target",
    "pooled",
    "seed",
    "min_train",
    "refit_every",
    "window",
    "sample_weight",
}
_FORMER_DEFAULTS = {
    "spread_bps": 0,
    "max_participation": None,
    "rebalance_every": 1,
    "rule": "absolute",
}
"""What version 1 of the stored formats left out of an identity, being the defaults of the time."""
_Table = TypeVar("_Table", bound=Settings)


def identities(spec: Spec, learners: Mapping[str, Learner]) -> dict[str, str]:
    """By model, a digest of its strategy."""

    def shared(model: Model) -> str:
        given = dict(spec) | {"positions": model.positions or spec.positions}
        return strategy_digest([_settings(given, model), spec.costs.impact and spec.cash])

    return _by_model(spec, learners, shared, strategy_digest)


def former_identities(
    spec: Spec, prices: Prices, learners: Mapping[str, Learner]
) -> dict[str, str]:
    """What version 1 of the registry and of the signal log hold for the same models, so that those
    go on.
    """

    def shared(model: Model) -> str:
        tables = {
            "positions": _as_formerly(model.positions or spec.positions),
            "costs": _as_formerly(spec.costs),
        }
        settings = _settings(dict(spec) | tables, model)
        return digest(
            [settings, prices.tickers, str(prices.index[0]), spec.costs.impact and spec.cash]
        )

    return _by_model(spec, learners, shared, digest)


def record_identity(run: "Run") -> str:
    """What a forward record keeps to: the strategies, and what the settings choose of the data."""
    spec = run.spec
    listed = sorted(spec.tickers) if run.prices.members is None else []
    return digest([run.identities, listed, sorted(spec.exclude), spec.start, spec.interval])


def former_record_identity(run: "Run") -> str:
    return digest(run.former_identities)


def _settings(given: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Defaults are left out, so that a release that adds a setting changes no identity."""
    unused = _NO_PART_OF_A_STRATEGY | (
        _OF_FITTING if model.unfitted else _OF_FEATURES if model.features else set()
    )
    defaults = dict(Spec())
    sizing = given["volatility_model"]
    if sizing and sizing.traits.is_data:  # They grow from day to day, so they go by name.
        given = {**given, "volatility_model": ["forecasts", sizing.name, sizing.kind.model]}
    elif sizing:
        unused = _NO_PART_OF_A_STRATEGY - {
            "n_estimators"
        }  # Its fits read these settings, even if the model's do not.
    return {
        key: value for key, value in given.items() if key not in unused and value != defaults[key]
    }


def _as_formerly(table: _Table) -> _Table:
    fields = type(table).model_fields
    unsaid = [
        name
        for name, former in _FORMER_DEFAULTS.items()
        if name in fields and getattr(table, name) == former
    ]
    return table.model_copy(update={name: fields[name].default for name in unsaid})


def _by_model(
    spec: Spec,
    learners: Mapping[str, Learner],
    shared: Callable[[Model], str],
    of_parts: Callable[[Any], str],
) -> dict[str, str]:
    def own(model: Model) -> str:
        parts: list[Any]
        if model.combines:
            parts = [model.kind, sorted(map(own, spec.members_of(model)))]
        elif model.blends:
            parts = blending.identity(
                spec, model, lambda member: digest([shared(member), own(member)])
            )
        elif model.traits.is_data:  # They grow from day to day, so they go by name.
            parts = ["forecasts", model.name]
        elif model.unfitted:
            parts = [model.unfitted]
        else:
            learner = learners[model.name]
            parts = [
                learner.estimator,
                learner.candidates,
                learner.auto_size,
                learner.seed,
                *model.features,
            ]
        return of_parts(parts)

    return {model.name: digest([shared(model), own(model)]) for model in spec.models}
