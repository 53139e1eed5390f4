"""A study's settings as the TOML that runs it again."""

from collections.abc import Mapping
from typing import Any

import tomli_w


def as_toml(study: Mapping[str, Any]) -> str:
    """``study`` is as in a result's provenance.

    Only an estimator or function that has no import path is not rerun.
    """
    unused = ("refit_every",) if study["holdout"] else ()
    return tomli_w.dumps(_written({key: item for key, item in study.items() if key not in unused}))


def _written(item: Any, *, parameter: bool = False) -> Any:
    """TOML has no None.

    A setting that is None or empty is left out; a model's parameter is written as "none".
    """
    if isinstance(item, Mapping):
        kept = {key: each for key, each in item.items() if parameter or each not in (None, [], {})}
        return {
            key: _written(each, parameter=parameter or key == "params")
            for key, each in kept.items()
        }
    if isinstance(item, list):
        return [_written(each, parameter=parameter) for each in item]
    return "none" if item is None else item
