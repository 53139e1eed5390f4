"""A study's settings as the TOML that runs it again."""

from collections.abc import Mapping
from typing import Any

import tomli_w


def as_toml(study: Mapping[str, Any]) -> str:
    """Write the ``study`` of a result's provenance as a study file.

    Only an estimator or function that has no import path cannot be run from it.
    """
    settings = dict(study)
    if settings["holdout"]:
        del settings["refit_every"]
    return tomli_w.dumps(_without_none(settings))


def _without_none(item: Any, *, is_parameter: bool = False) -> Any:
    """Leave out a setting that is None or empty, as TOML has no None. A parameter says "none"."""
    if isinstance(item, Mapping):
        return {
            key: _without_none(value, is_parameter=is_parameter or key == "params")
            for key, value in item.items()
            if is_parameter or value not in (None, [], {})
        }
    if isinstance(item, list):
        return [_without_none(value, is_parameter=is_parameter) for value in item]
    return "none" if item is None else item
