"""A study's settings as the TOML that runs it again."""

import json
from collections.abc import Mapping
from typing import Any


def as_toml(study: Mapping[str, Any]) -> str:
    """``study`` is as in a result's provenance. Only an estimator or function that has no import path is not rerun."""
    unused = ("refit_every",) if study["holdout"] else ()
    lines = _pairs({key: item for key, item in study.items() if not isinstance(item, Mapping) and key not in unused})
    for key, item in study.items():
        if isinstance(item, Mapping):
            lines += ["", f"[{key}]", *_pairs(item)]
    return "\n".join(lines)


def _pairs(table: Mapping[str, Any], *, parameters: bool = False) -> list[str]:
    """A setting that is None or empty is left out, where a model's parameter is written whatever it is."""
    return [
        f"{key if key.isascii() and key.isidentifier() else _value(key)} = {_value(item, key == 'params')}"
        for key, item in table.items()
        if parameters or item not in (None, [], {})
    ]


def _value(item: Any, parameters: bool = False) -> str:
    if isinstance(item, Mapping):
        return "{" + ", ".join(_pairs(item, parameters=parameters)) + "}"
    if isinstance(item, list) and any(isinstance(part, Mapping) for part in item):
        return "[" + "".join(f"\n  {_value(part)}," for part in item) + "\n]"
    if isinstance(item, list):
        return "[" + ", ".join(map(_value, item)) + "]"
    return json.dumps("none" if item is None else item, ensure_ascii=False)
