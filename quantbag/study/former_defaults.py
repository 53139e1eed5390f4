"""The defaults of earlier releases, with which a forward record goes on.

A change of default that moves trades needs a row in ``FORMER_DEFAULTS``, and a setting that
restores the old behaviour. A mended fault needs neither.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from quantbag.forecast import Model, TripleBarrier, label_kind
from quantbag.market.point_in_time.rates import Rates
from quantbag.market.point_in_time.table import Table
from quantbag.portfolio import Costs, Exits, Positions
from quantbag.settings import Settings, plain
from quantbag.study.spec import Spec

RELEASES = ("0.1.0", "0.2.0", "0.3.0")
"""Oldest first, ending with this one."""


def _always(table: Any, spec: Spec) -> bool:
    return True


@dataclass(frozen=True)
class FormerDefault:
    """Settings that restore what ``release``, and those before it, did when they were left out.

    They go into every table of the class ``table`` in a study, if ``applies`` to that table and
    study, with older releases' settings. A key that is no field of a ``Model`` is a parameter.
    """

    release: str
    table: type[Settings]
    settings: Mapping[str, Any]
    applies: Callable[[Any, Spec], bool] = _always


def _is_preset(model: Model, *kinds: str) -> bool:
    return isinstance(model.kind, str) and model.kind in kinds


def _has_default_leaves(model: Model, *kinds: str) -> bool:
    is_sized = {"min_samples_leaf", "min_weight_fraction_leaf"} & set(model.params)
    return _is_preset(model, *kinds) and not is_sized


def _chooses_its_shape(model: Model, *kinds: str) -> bool:
    is_automatic = plain(model.params.get("shrinkage", "auto")) == "auto"
    return _has_default_leaves(model, *kinds) and is_automatic and "max_depth" not in model.params


def _is_default_adaboost(model: Model, spec: Spec) -> bool:
    """Whether it is the default AdaBoost regressor. The classifier has not changed."""
    is_regressor = model is spec.volatility_model or not label_kind(spec.target).units.is_chance
    return is_regressor and _chooses_its_shape(model, "adaboost")


def _models_under(positions: Positions, spec: Spec) -> list[Model]:
    return [model for model in spec.models if (model.positions or spec.positions) is positions]


def _is_sized(positions: Positions, spec: Spec, *, relative: bool) -> bool:
    """Whether the default rule would size some model's expected returns under these positions."""
    label = label_kind(spec.target)
    if positions.needs_whole_positions or label.exits or label.relative != relative:
        return False
    traded = _models_under(positions, spec)
    return any(model.unfitted.returns if model.unfitted else not model.blends for model in traded)


def _gives_positions(positions: Positions, spec: Spec) -> list[Model]:
    """List the formulas whose values these settings read as positions."""
    if positions.kind.any_scale or label_kind(spec.target).exits:
        return []
    traded = _models_under(positions, spec)
    return [model for model in traded if model.unfitted and not model.unfitted.returns]


def _read_once_a_horizon(positions: Positions, spec: Spec) -> bool:
    return spec.horizon > 1 and bool(_gives_positions(positions, spec))


def _divided_unasked(positions: Positions, spec: Spec) -> bool:
    return any(not model.traits.is_built_in for model in _gives_positions(positions, spec))


def _gives_features(table: Table, spec: Spec) -> bool:
    return not isinstance(table, Rates) and not any(table is other for other in spec.tables)


_TREES = (
    "bagging",
    "forest",
    "gradient_boosting",
    "block_bagging",
    "stationary_bagging",
    "subagging",
    "smearing",
    "tree",
)

FORMER_DEFAULTS = (
    FormerDefault("0.2.0", Exits, {"intrabar": "simple"}),
    FormerDefault("0.2.0", TripleBarrier, {"intrabar": "simple"}),
    FormerDefault("0.2.0", Costs, {"borrow_bps": 50, "spread_needs_volume": True}),
    FormerDefault("0.2.0", Spec, {"learn_from_doubts": True}),
    FormerDefault("0.2.0", Positions, {"rebalance_every": "horizon"}, _read_once_a_horizon),
    FormerDefault("0.2.0", Spec, {"fx": "none"}, lambda spec, _: spec.currency is None),
    FormerDefault("0.2.0", Positions, {"instrument_risk": "none"}),
    FormerDefault("0.2.0", Table, {"keep_codes": True}, _gives_features),
    FormerDefault(
        "0.1.0",
        Model,
        {"min_samples_leaf": 0.1},
        lambda model, spec: _has_default_leaves(model, *_TREES),
    ),
    FormerDefault(
        "0.1.0",
        Model,
        {"min_samples_leaf": 1},
        lambda model, spec: _has_default_leaves(model, "adaboost"),
    ),
    FormerDefault(
        "0.1.0",
        Model,
        {"max_bins": "none"},
        lambda model, spec: _is_preset(model, *_TREES, "adaboost", "iterated_bagging"),
    ),
    FormerDefault("0.1.0", Costs, {"spread_bps": 0, "max_participation": None}),
    FormerDefault("0.1.0", Positions, {"rebalance_every": 1}),
    FormerDefault(
        "0.1.0",
        Positions,
        {"rule": "absolute"},
        lambda positions, spec: spec.target in ("over_median", "beats_median"),
    ),
    FormerDefault(
        "0.2.0",
        Model,
        {"max_depth": 6},
        lambda model, spec: _chooses_its_shape(model, *set(_TREES) - {"gradient_boosting"}),
    ),
    FormerDefault(
        "0.2.0",
        Model,
        {"max_depth": 3},
        lambda model, spec: _chooses_its_shape(model, "gradient_boosting"),
    ),
    FormerDefault("0.2.0", Model, {"max_depth": 3, "shrinkage": "auto"}, _is_default_adaboost),
    FormerDefault("0.2.0", Positions, {"rule": "absolute"}, partial(_is_sized, relative=False)),
    FormerDefault("0.2.0", Positions, {"rule": "relative"}, partial(_is_sized, relative=True)),
    FormerDefault("0.2.0", Positions, {"rule": "absolute"}, _divided_unasked),
    FormerDefault("0.2.0", Spec, {"adaptive_defaults": False}),
)


def with_former_defaults(spec: Spec, release: str) -> Spec:
    """Give a study the defaults of ``release`` for the settings that it leaves out."""
    # Of two rows for one setting, that of the older release describes this one.
    releases = RELEASES[RELEASES.index(release) :] if release in RELEASES else ()
    for name in releases:
        spec = _restored(spec, [row for row in FORMER_DEFAULTS if row.release == name])
    return spec


def _restored(spec: Spec, rows: list[FormerDefault]) -> Spec:
    def restore(value: Any) -> Any:
        if isinstance(value, tuple):
            items = tuple(map(restore, value))
            is_changed = any(new is not old for new, old in zip(items, value, strict=True))
            return items if is_changed else value
        if not isinstance(value, Settings):
            return value
        changes: dict[str, Any] = {}
        for row in rows:
            if isinstance(value, row.table) and row.applies(value, spec):
                for key, former in row.settings.items():
                    if _is_left_out(value, key):
                        changes.setdefault(key, former)
        for key, inner in value:
            restored = restore(inner)
            if restored is not inner:
                changes.setdefault(key, restored)
        return value.replace(**changes) if changes else value

    restored: Spec = restore(spec)
    return restored


def _is_left_out(table: Settings, key: str) -> bool:
    if key not in type(table).model_fields:
        return key not in getattr(table, "params", {})
    value = getattr(table, key)
    return key not in table.model_fields_set or (isinstance(value, str) and value == "default")
