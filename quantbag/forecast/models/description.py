"""A study's description of one model."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, field_serializer, model_validator

from quantbag.forecast.features.resolution import Feature
from quantbag.forecast.models.baselines import BASELINES
from quantbag.forecast.models.blend import Blend
from quantbag.forecast.models.presets import COMBINATIONS, PRESETS
from quantbag.forecast.models.unfitted import Forecasts, Formula
from quantbag.portfolio import Positions
from quantbag.settings import (
    Settings,
    as_list,
    beside_study,
    import_path,
    plain,
    resolve,
    short_name,
    study_folder,
    unknown,
    unquoted,
)

NAMES = (*PRESETS, *COMBINATIONS, *BASELINES)


class Model(Settings):
    """A bare name, import path or estimator is short for ``kind``.

    Any other key is one of its parameters.
    """

    name: str
    """What the model is called in the results."""
    kind: Any
    """A built-in model's name, a ``Formula``, ``Forecasts``, a ``Blend``, or a scikit-learn
    estimator or its class (in a study file, by import path).
    """
    params: dict[str, Any]
    """The estimator's parameters, or a formula's keywords.

    A list of values is tuned inside each training window.
    """
    features: Annotated[tuple[Feature, ...], BeforeValidator(as_list)] = ()
    """All of this model's features, in place of the study's lags and features."""
    positions: Positions | None = None
    """In place of the study's."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        table = dict(given) if isinstance(given, Mapping) else {"kind": given}
        own = {plain(key): table.pop(key) for key in list(table) if plain(key) in cls.model_fields}
        kind = own.get("kind") if "kind" in own else _unfitted(table) or own.get("name")
        kind = _unfitted(dict(kind)) if isinstance(kind, Mapping) else kind
        if isinstance(kind, Formula | Forecasts | Blend):
            kind, label = _resolved(kind)
        elif isinstance(kind, str) and not {":", "."} & set(kind):
            if plain(kind) not in NAMES:
                hint = (
                    " Your own is a scikit-learn estimator, or its import path as 'module:Class'."
                )
                raise ValueError(unknown("model", kind, NAMES) + hint)
            kind = label = plain(kind)
        else:
            kind = resolve(kind)
            if not {"fit", "get_params", "predict"} <= set(
                dir(kind if isinstance(kind, type) else type(kind))
            ):
                raise ValueError(
                    f"{str(kind)[:80]!r} is not a model. Give a built-in name, a scikit-learn "
                    "estimator, Formula(function) or Forecasts(frame) as kind."
                )
            label = (kind if isinstance(kind, type) else type(kind)).__name__
        if not isinstance(own.get("params", {}), Mapping):
            raise ValueError("params must be a table, as in params = {max_depth = 3}.")
        return own | {
            "name": own.get("name", label),
            "kind": kind,
            "params": {**own.get("params", {}), **table},
        }

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.is_fitted:
            return self
        if self.features:
            raise ValueError(f"{self.name!r} is not fitted, so it has no features. Remove them.")
        known = ["members"] if self.combines else []
        if self.is_baseline or isinstance(self.kind, Formula):
            signature = inspect.signature(
                BASELINES[self.kind] if self.is_baseline else self.kind.function
            )
            takes_any = any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values())
            known = list(self.params) if takes_any else list(signature.parameters)[1:]
        others = set(self.params) - set(known)
        if others:
            raise ValueError(unknown("parameter", others.pop(), known or ["none"]))
        return self

    @field_serializer("kind", "params", when_used="json")
    def _as_text(self, value: Any) -> Any:
        if isinstance(value, Formula):
            return {"formula": import_path(value.function), "returns": value.returns}
        if isinstance(value, Blend):
            return value.as_written()
        if isinstance(value, Forecasts):
            source = value.source
            where = os.fspath(source) if isinstance(source, str | os.PathLike) else "a frame"
            return {"forecasts": where} | {
                key: each for key in ("model", "read") if (each := getattr(value, key))
            }
        if isinstance(value, dict):
            return {key: self._as_text(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range | np.ndarray):
            return [self._as_text(item) for item in value]
        if value is None or isinstance(value, str | int | float | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        return (
            import_path(value) if hasattr(value, "__qualname__") else " ".join(repr(value).split())
        )

    @property
    def combines(self) -> bool:
        return isinstance(self.kind, str) and self.kind in COMBINATIONS

    @property
    def blends(self) -> bool:
        return isinstance(self.kind, Blend)

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.kind, str) and self.kind in BASELINES

    @property
    def is_fitted(self) -> bool:
        return not (self.combines or self.blends) and self.unfitted is None

    @property
    def unfitted(self) -> Formula | Forecasts | None:
        """The formula, with its keywords filled in, or the forecasts made elsewhere; None for any
        other model.
        """
        kind = Formula(BASELINES[self.kind]) if self.is_baseline else self.kind
        if isinstance(kind, Formula) and self.params:
            declared = inspect.signature(kind.function).parameters
            numbers = {
                key for key, each in declared.items() if isinstance(each.default, int | float)
            }
            keywords = {
                key: unquoted(value) if key in numbers else value
                for key, value in self.params.items()
            }
            return replace(kind, function=partial(kind.function, **keywords))
        return kind if isinstance(kind, Formula | Forecasts) else None


def _unfitted(table: dict[str, Any]) -> Formula | Forecasts | Blend | None:
    """Take the keys of a formula, forecasts or a blend, as a study file writes them, out of
    ``table``.
    """
    keys = {plain(key): key for key in table}
    written = {
        Formula: ("formula", "returns"),
        Forecasts: ("forecasts", "model", "read"),
        Blend: ("blend", "shares"),
    }
    for kind, names in written.items():
        if names[0] in keys:
            given = {name: table.pop(keys[name]) for name in names if name in keys}
            made: Formula | Forecasts | Blend = kind(given.pop(names[0]), **given)
            return made
    return None


def _resolved(kind: Formula | Forecasts | Blend) -> tuple[Formula | Forecasts | Blend, str]:
    """With its import path or file found beside the study file, and its default name."""
    if isinstance(kind, Blend):
        parts = kind.parts
        folder = study_folder.get(kind.folder)
        return Blend(
            [part[:2] for part in parts], shares=[part.share for part in parts], folder=folder
        ), "blend"
    if isinstance(kind, Formula):
        function = resolve(kind.function)
        if not callable(function):
            raise ValueError(
                f"a formula is a function of Prices, not a {type(function).__name__}. Use "
                "Forecasts."
            )
        return replace(kind, function=function), short_name(function)
    if isinstance(kind.source, pd.DataFrame | pd.Series):
        return kind, "forecasts"
    if not isinstance(kind.source, str | os.PathLike):
        raise ValueError(
            f"forecasts are a DataFrame or the path of a file, not a {type(kind.source).__name__}."
        )
    path = beside_study(kind.source)
    return replace(kind, source=path), path.stem
