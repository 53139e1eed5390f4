"""A study's description of one model, and the learner that it stands for."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from pydantic import field_serializer, model_validator
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid

from quantbag.errors import StudyError
from quantbag.forecast.presets import COMBINATIONS, PRESETS, Preset
from quantbag.settings import Settings, import_path, plain, resolve, unknown

MAX_MEMBERS = 100_000


class Model(Settings):
    """A bare name, import path or estimator is short for ``kind``. Any other key is a parameter of the estimator."""

    name: str
    """What the model is called in the results."""
    kind: Any
    """A built-in model's name, or a scikit-learn estimator or its class (in a study file, by import path)."""
    params: dict[str, Any]
    """The estimator's parameters. A list of values is tuned inside each training window."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        table = dict(given) if isinstance(given, Mapping) else {"kind": given}
        own = {plain(key): table.pop(key) for key in list(table) if plain(key) in cls.model_fields}
        kind = own.get("kind", own.get("name"))
        if isinstance(kind, str) and not {":", "."} & set(kind):
            if plain(kind) not in (*PRESETS, *COMBINATIONS):
                hint = " Your own is a scikit-learn estimator, or its import path as 'module:Class'."
                raise ValueError(unknown("model", kind, [*PRESETS, *COMBINATIONS]) + hint)
            kind = label = plain(kind)
        else:
            kind = resolve(kind)
            if not {"fit", "get_params", "predict"} <= set(dir(kind if isinstance(kind, type) else type(kind))):
                raise ValueError(f"{kind!r} is not a model. Give a built-in name or a scikit-learn estimator as kind.")
            label = (kind if isinstance(kind, type) else type(kind)).__name__
        return {"name": own.get("name", label), "kind": kind, "params": {**own.get("params", {}), **table}}

    @model_validator(mode="after")
    def _parameters_of_a_combination(self) -> Self:
        if self.combines and (others := set(self.params) - {"members"}):
            raise ValueError(unknown("parameter", others.pop(), ["members"]))
        return self

    @field_serializer("kind", "params", when_used="json")
    def _as_text(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._as_text(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range | np.ndarray):
            return [self._as_text(item) for item in value]
        if value is None or isinstance(value, str | int | float | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        return import_path(value) if hasattr(value, "__qualname__") else " ".join(repr(value).split())

    @property
    def combines(self) -> bool:
        return isinstance(self.kind, str) and self.kind in COMBINATIONS


@dataclass(frozen=True)
class Learner:
    """Everything that decides a fit, but for its rows and date."""

    estimator: Any
    candidates: tuple[dict[str, Any], ...]
    """The combinations of parameters to choose among in each training window; one empty one if nothing is tuned."""
    auto_size: bool
    """Whether the number of members is chosen too, up to the estimator's own."""
    curve_size: int | None
    """The members of a fit for the curves; None where the estimator has no such parameter."""
    probabilities: bool
    fits_size: bool
    """It learns from the real-valued outcome even though it forecasts a direction."""
    seed: tuple[int, ...]

    @property
    def has_one_size(self) -> bool:
        """Whether a fit for the curves is the very fit that forecasts."""
        tuned = self.auto_size or "n_estimators" in self.candidates[0]
        return not tuned and self.curve_size in (None, getattr(self.estimator, "n_estimators", None))

    def seed_for(self, time: int) -> int:
        return int(np.random.SeedSequence([*self.seed, time % 2**64]).generate_state(1)[0])


def make_learner(
    model: Model, *, probabilities: bool, n_estimators: int | str, curve_estimators: int, horizon: int, seed: int
) -> Learner:
    """``n_estimators`` and ``curve_estimators`` are the study's. A slow preset or an instance keeps its own size."""
    preset = PRESETS[model.kind] if isinstance(model.kind, str) else None
    try:
        estimator = _blank(model, preset, probabilities)
        own_size = preset.own_size if preset else not isinstance(model.kind, type)
        sized = "n_estimators" in estimator.get_params(deep=False)
        params = {key: _value(key, value) for key, value in model.params.items()}
        if sized and not own_size:
            params.setdefault("n_estimators", n_estimators)
        auto_size = sized and plain(params.get("n_estimators")) == "auto"
        if auto_size:
            params["n_estimators"] = estimator.n_estimators if own_size else curve_estimators
        candidates = _configure(estimator, params, horizon)
    except (TypeError, ValueError) as error:
        raise StudyError(f"Model {model.name!r}: {error}") from error
    sizes = [candidate.get("n_estimators", getattr(estimator, "n_estimators", 1)) for candidate in candidates]
    if sized and not all(isinstance(size, Integral) and 1 <= int(size) <= MAX_MEMBERS for size in sizes):
        raise StudyError(f"Model {model.name!r}: n_estimators = {sizes} must be 'auto' or from 1 to {MAX_MEMBERS:,}.")
    curve_size = max(*sizes, 1 if own_size else curve_estimators) if sized else None
    kind = model.kind if preset else type(estimator).__name__
    own_seeds = [value for key, value in estimator.get_params().items() if key.endswith("random_state")]
    seeds = (seed, zlib.crc32(kind.encode()), *(int(own) % 2**64 for own in own_seeds if isinstance(own, Integral)))
    return Learner(
        estimator, candidates, auto_size, curve_size, probabilities, bool(preset and preset.fits_size), seeds
    )


def _blank(model: Model, preset: Preset | None, probabilities: bool) -> Any:
    if preset:
        make = preset.classifier if probabilities else preset.regressor
        if make is None:
            raise ValueError(f"it needs target = {'return' if probabilities else 'direction'!r}, or the like.")
        return make()
    estimator = model.kind() if isinstance(model.kind, type) else clone(model.kind)
    if is_classifier(estimator) and not probabilities:
        raise ValueError("a classifier needs target = 'direction' or 'beats_median'.")
    return estimator


def _value(key: str, value: Any) -> Any:
    """A study file has no None, so writes "none", and names an ensemble's member by its import path."""
    if isinstance(value, list):
        return [_value(key, item) for item in value]
    if isinstance(value, str) and plain(value) == "none":
        return None
    if key.rpartition("__")[2] != "estimator" or value is None:
        return value
    member = resolve(value)
    return member() if isinstance(member, type) else clone(member)


def _configure(estimator: Any, params: Mapping[str, Any], horizon: int) -> tuple[dict[str, Any], ...]:
    """Set the fixed parameters, and return the combinations of the listed ones."""
    grid = {}
    for key, value in sorted(params.items()):
        if key not in estimator.get_params():
            raise ValueError(unknown("parameter", key, estimator.get_params()))
        values = list(value) if isinstance(value, list | range | np.ndarray) else [value]
        if isinstance(estimator.get_params()[key], tuple) and values and np.isscalar(values[0]):
            values = [tuple(values)]
        if not values:
            raise ValueError(f"{key} = [] leaves nothing to choose from. List some values.")
        estimator.set_params(**{key: values[0]})
        if len(values) > 1:
            grid[key] = values
    # The study spreads whole fits over the cores, and knows how far its labels overlap.
    managed = {"n_jobs": None, "label_span": horizon}
    leaves = {key: key.rpartition("__")[2] for key in estimator.get_params()}
    estimator.set_params(**{key: managed[leaf] for key, leaf in leaves.items() if leaf in managed})
    return tuple(ParameterGrid(grid))
