"""A record's settings: how they are stored, compared with a study's, and filled into it again."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from quantbag.forecast import Model
from quantbag.live.signals import Strategy
from quantbag.market.point_in_time.source import Sourced
from quantbag.settings import Settings
from quantbag.study import blending
from quantbag.study.former_defaults import with_former_defaults
from quantbag.study.identity import CHANGE_NO_TRADE
from quantbag.study.spec import Spec
from quantbag.workspace.fingerprint.strategy import strategy_digest

DIGEST = "digest "
"""Begins the stored value of a setting that is code or a table."""


def strategy_of(written: Spec, resolved: Spec, release: str) -> Strategy:
    """Describe a study, given as the user wrote it and with every default filled in."""
    given = {name: value for name, value, is_given in _settings(written) if is_given}
    settings = {name: value for name, value, _ in _settings(resolved)}
    # What followed from the data is among the settings, and must not move when the data do.
    settings["adaptive_defaults"] = False
    return Strategy(release=release, settings=settings | given, given=list(given))


def with_defaults_of(stored: Strategy, spec: Spec) -> Spec:
    """Fill in what a study leaves out as a record had it, whatever today's defaults are."""
    given = {*stored.given, *(name for name, _, is_given in _settings(spec) if is_given)}
    defaults = {name: value for name, value in stored.settings.items() if name not in given}
    filled: Spec = _filled(with_former_defaults(spec, stored.release), "", defaults)
    return filled


def differences(stored: Strategy, today: Strategy) -> list[str]:
    """Say how the settings differ that the user gave, then or now."""
    said = []
    for name in dict.fromkeys([*stored.given, *today.given]):
        old = stored.settings.get(name)
        new = today.settings.get(name)
        if old == new:
            continue
        if is_digest(old) and is_digest(new):
            said.append(f"{name}, or something that it names, was edited")
        else:
            said.append(f"{name} was {_shown(old)} and is {_shown(new)}")
    return said


def has_same_plain_settings(stored: Strategy, today: Strategy) -> bool:
    """Whether any difference lies in digests, which an upgrade can change as an edit does."""
    pairs = [
        (stored.settings.get(name), today.settings.get(name))
        for name in (*stored.given, *today.given)
    ]
    return all(old == new or (is_digest(old) and is_digest(new)) for old, new in pairs)


def is_digest(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(DIGEST)


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    return "your own" if is_digest(value) else f"{json.dumps(value):.80}"


def _settings(spec: Spec) -> Iterator[tuple[str, Any, bool]]:
    """Yield the dotted name and value of each setting that may move trades, and if it was given."""
    for key, value in spec:
        is_given = key in spec.model_fields_set
        if key == "tickers" and spec.universe is not None:
            continue  # Members come and go.
        if key in ("tickers", "exclude"):
            yield key, sorted(value), is_given
        elif key == "benchmark" and spec.follows_benchmark:
            yield key, spec.benchmark_weights, is_given
        elif key not in CHANGE_NO_TRADE or (key == "cash" and spec.costs.impact):
            yield from _leaves(spec, key, value, is_given)


def _leaves(spec: Spec, name: str, value: Any, is_given: bool) -> Iterator[tuple[str, Any, bool]]:
    if _is_plain(value):
        yield name, _as_json(value), is_given
        return
    parts = _parts(value)
    if parts is None:
        yield name, DIGEST + strategy_digest(value)[:16], is_given
        return
    if isinstance(value, Model) and value.blends:
        parts["kind"] = blending.identity(spec, value, lambda member: member.name)
    elif isinstance(value, Model) and value.traits.is_data:  # It may grow, or move.
        parts["kind"] = ["forecasts", value.kind.model]
    set_keys = value.model_fields_set if isinstance(value, Settings) else parts
    for key, part in parts.items():
        yield from _leaves(spec, f"{name}.{key}", part, is_given and key in set_keys)


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, float):
        return abs(value) < float("inf")
    return value is None or isinstance(value, str | int)


def _parts(value: Any) -> dict[str, Any] | None:
    """Split a table of settings by key, models by name and other lists by place, from 1."""
    if isinstance(value, Settings) and not isinstance(value, Sourced):
        return dict(value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return dict(value)
    if isinstance(value, tuple) and all(isinstance(item, Model) for item in value):
        return {model.name: model for model in value}
    if isinstance(value, tuple):
        return {str(place): item for place, item in enumerate(value, 1)}
    return None


def _filled(value: Any, prefix: str, defaults: Mapping[str, Any]) -> Any:
    """Copy a part of a study with the ``defaults`` under ``prefix``; itself if they change none."""
    parts = None if _is_plain(value) else _parts(value)
    if parts is None:
        return value
    changes = {}
    for name, default in defaults.items():
        key = name.removeprefix(prefix)
        is_here = name.startswith(prefix) and "." not in key and not is_digest(default)
        is_known = key in parts or isinstance(value, dict)  # A model's parameters may be any.
        current = parts.get(key)
        if is_here and is_known and _is_plain(current) and _as_json(current) != default:
            changes[key] = default
    for key, part in parts.items():
        filled = _filled(part, f"{prefix}{key}.", defaults)
        if filled is not part:
            changes[key] = filled
    if not changes:
        return value
    if isinstance(value, Settings):
        return value.replace(**changes)
    return parts | changes if isinstance(value, dict) else tuple((parts | changes).values())
