"""A study's description of one model."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, field_serializer, model_validator

from quantbag.forecast.features.resolution import Feature
from quantbag.forecast.models.model_kinds import ModelKind, model_kind, pop_kind
from quantbag.forecast.models.presets import PRESETS, Preset
from quantbag.forecast.models.starts import STARTS
from quantbag.forecast.models.unfitted import Forecasts, Formula
from quantbag.portfolio import Positions
from quantbag.settings import Settings, as_list, import_path, plain, unknown


def _a_start(name: Any) -> str | None:
    if name is not None and plain(name) not in STARTS:
        raise ValueError(unknown("start", name, STARTS))
    return name and plain(name)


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
    start_from: Annotated[str | None, BeforeValidator(_a_start)] = None
    """A simple model whose errors this one learns: "ridge", "har", or "mean" for none.

    Unset, the default trees take the one that suits the target, and other models none.
    """

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, written: Any) -> Any:
        table = dict(written) if isinstance(written, Mapping) else {"kind": written}
        field_keys = [key for key in table if plain(key) in cls.model_fields]
        fields = {plain(key): table.pop(key) for key in field_keys}
        if "kind" not in fields:
            fields["kind"] = pop_kind(table) or fields.get("name")
        kind = fields["kind"]
        if isinstance(kind, Mapping):
            kind = pop_kind(dict(kind))
        kind, default_name = model_kind(kind).resolve(kind)
        params = fields.get("params", {})
        if not isinstance(params, Mapping):
            raise ValueError("params must be a table, as in params = {max_depth = 3}.")
        name = fields.get("name", default_name)
        return fields | {"name": name, "kind": kind, "params": {**params, **table}}

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.features and not self.is_fitted:
            raise ValueError(f"{self.name!r} is not fitted, so it has no features. Remove them.")
        if self.start_from and not self.is_fitted:
            raise ValueError(f"{self.name!r} is not fitted, so it has no start_from. Remove it.")
        accepted = self.traits.parameters(self.kind, self.params)
        for key in self.params:
            if key not in accepted:
                raise ValueError(unknown("parameter", key, accepted or ["none"]))
        return self

    @field_serializer("kind", "params", when_used="json")
    def _as_text(self, value: Any) -> Any:
        as_written = model_kind(value).as_written
        if as_written:
            return as_written(value)
        if isinstance(value, dict):
            return {key: self._as_text(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range | np.ndarray):
            return [self._as_text(item) for item in value]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if hasattr(value, "__qualname__"):
            return import_path(value)
        return " ".join(repr(value).split())

    @property
    def traits(self) -> ModelKind:
        """Its row in the table of the kinds of model."""
        return model_kind(self.kind)

    @property
    def is_fitted(self) -> bool:
        return self.traits.is_fitted

    @property
    def combines(self) -> bool:
        return self.traits.combines

    @property
    def blends(self) -> bool:
        return self.traits.blends

    @property
    def preset(self) -> Preset | None:
        """Its row among the built-in fitted models; None for any other model."""
        return PRESETS.get(self.kind) if self.traits.is_built_in else None

    @property
    def unfitted(self) -> Formula | Forecasts | None:
        """The formula with its keywords filled in, or the forecasts made elsewhere; else None."""
        return self.traits.source(self.kind, self.params)
