"""The table of the kinds of model: all that differs between an estimator, a formula and the rest.

A ``Model`` keeps what its user wrote as ``kind``. ``model_kind`` finds the row that explains it.
"""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import pandas as pd

from quantbag.forecast.models.baselines import BASELINES
from quantbag.forecast.models.blend import Blend
from quantbag.forecast.models.combine import COMBINATIONS
from quantbag.forecast.models.presets import PRESETS
from quantbag.forecast.models.unfitted import Forecasts, Formula
from quantbag.settings import (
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
Params = Mapping[str, Any]


@dataclass(frozen=True)
class ModelKind:
    """A row of the table. Its functions take the model's ``kind``, and some its ``params``."""

    matches: Callable[[Any], bool]
    resolve: Callable[[Any], tuple[Any, str]]
    """Checks it, finds its import path or file, and gives it with the model's default name."""
    parameters: Callable[[Any, Params], Collection[str]] = lambda kind, params: ()
    """The parameters that it takes."""
    source: Callable[[Any, Params], Formula | Forecasts | None] = lambda kind, params: None
    """What gives its values, if they need neither a fit nor other models."""
    make: Callable[..., Any] | None = None
    keys: tuple[str, ...] = ()
    """In a study file, the keys that ``make`` takes. The first marks a table as of this kind."""
    as_written: Callable[[Any], dict[str, Any]] | None = None
    """Gives those keys back, for a saved result."""
    is_fitted: bool = False
    combines: bool = False
    """Its forecasts are made of other models' forecasts."""
    blends: bool = False
    """Its weights are made of other models' weights."""
    is_built_in: bool = False
    """It is our own code, which reads only what it is handed."""
    is_data: bool = False
    """It is a table that grows from day to day, so a strategy's identity holds only its name."""


def _named_in(table: Collection[str]) -> Callable[[Any], bool]:
    return lambda kind: isinstance(kind, str) and plain(kind) in table


def _by_name(name: str) -> tuple[str, str]:
    return plain(name), plain(name)


def _resolve_estimator(kind: Any) -> tuple[Any, str]:
    if isinstance(kind, str) and not {":", "."} & set(kind):
        raise ValueError(
            f"{unknown('model', kind, NAMES)} Your own is a scikit-learn estimator, or its import "
            "path as 'module:Class'."
        )
    estimator = resolve(kind)
    estimator_class = estimator if isinstance(estimator, type) else type(estimator)
    if not {"fit", "get_params", "predict"} <= set(dir(estimator_class)):
        raise ValueError(
            f"{str(estimator)[:80]!r} is not a model. Give a built-in name, a scikit-learn "
            "estimator, Formula(function) or Forecasts(frame) as kind."
        )
    return estimator, estimator_class.__name__


def _resolve_formula(formula: Formula) -> tuple[Formula, str]:
    function = resolve(formula.function)
    if not callable(function):
        raise ValueError(
            f"a formula is a function of Prices, not a {type(function).__name__}. Use Forecasts."
        )
    return replace(formula, function=function), short_name(function)


def _resolve_forecasts(forecasts: Forecasts) -> tuple[Forecasts, str]:
    source = forecasts.source
    if isinstance(source, pd.DataFrame | pd.Series):
        return forecasts, "forecasts"
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"forecasts are a DataFrame or the path of a file, not a {type(source).__name__}."
        )
    path = beside_study(source)
    return replace(forecasts, source=path), path.stem


def _resolve_blend(blend: Blend) -> tuple[Blend, str]:
    members = [(part.source, part.model) for part in blend.parts]
    shares = [part.share for part in blend.parts]
    return Blend(members, shares=shares, folder=study_folder.get(blend.folder)), "blend"


def _keywords_of(formula: Formula, params: Params) -> list[str]:
    """The keywords that a formula's function takes after the prices."""
    declared = inspect.signature(formula.function).parameters
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in declared.values()):
        return list(params)
    return list(declared)[1:]


def _with_keywords(formula: Formula, params: Params) -> Formula:
    """Fill in a formula's keywords. A number may be typed in quotes where the default is one."""
    if not params:
        return formula
    keywords = dict(params)
    for key, value in params.items():
        if isinstance(value, str):
            parameter = inspect.signature(formula.function).parameters.get(key)
            if parameter and isinstance(parameter.default, int | float):
                keywords[key] = unquoted(value)
    return Formula(partial(formula.function, **keywords), returns=formula.returns)


def _formula_as_written(formula: Formula) -> dict[str, Any]:
    return {"formula": import_path(formula.function), "returns": formula.returns}


def _forecasts_as_written(forecasts: Forecasts) -> dict[str, Any]:
    source = forecasts.source
    where = os.fspath(source) if isinstance(source, str | os.PathLike) else "a frame"
    options = {"model": forecasts.model, "read": forecasts.read}
    return {"forecasts": where} | {key: value for key, value in options.items() if value}


_BASELINE_KEYWORDS = {name: _keywords_of(Formula(rule), {}) for name, rule in BASELINES.items()}
MODEL_KINDS = {
    "preset": ModelKind(
        _named_in(PRESETS),
        _by_name,
        parameters=lambda name, params: params,  # The estimator checks them.
        is_fitted=True,
        is_built_in=True,
    ),
    "combination": ModelKind(
        _named_in(COMBINATIONS),
        _by_name,
        parameters=lambda name, params: ["members"],
        combines=True,
        is_built_in=True,
    ),
    "baseline": ModelKind(
        _named_in(BASELINES),
        _by_name,
        parameters=lambda name, params: _BASELINE_KEYWORDS[name],
        source=lambda name, params: _with_keywords(Formula(BASELINES[name]), params),
        is_built_in=True,
    ),
    "formula": ModelKind(
        lambda kind: isinstance(kind, Formula),
        _resolve_formula,
        parameters=_keywords_of,
        source=_with_keywords,
        make=Formula,
        keys=("formula", "returns"),
        as_written=_formula_as_written,
    ),
    "forecasts": ModelKind(
        lambda kind: isinstance(kind, Forecasts),
        _resolve_forecasts,
        source=lambda forecasts, params: forecasts,
        make=Forecasts,
        keys=("forecasts", "model", "read"),
        as_written=_forecasts_as_written,
        is_data=True,
    ),
    "blend": ModelKind(
        lambda kind: isinstance(kind, Blend),
        _resolve_blend,
        make=Blend,
        keys=("blend", "shares"),
        as_written=Blend.as_written,
        blends=True,
    ),
    "estimator": ModelKind(
        lambda kind: True,
        _resolve_estimator,
        parameters=lambda estimator, params: params,
        is_fitted=True,
    ),
}
"""The first row that matches is taken, so the estimator's comes last."""


def model_kind(kind: Any) -> ModelKind:
    """Find the row for what a user wrote as a model's ``kind``."""
    return _row_of_name(kind) if isinstance(kind, str) else _row_of(kind)


def _row_of(kind: Any) -> ModelKind:
    return next(row for row in MODEL_KINDS.values() if row.matches(kind))


_row_of_name = lru_cache(_row_of)


def pop_kind(table: dict[str, Any]) -> Any:
    """Make a formula, forecasts or a blend from a study file's keys, and remove those keys.

    Returns None if the table has none.
    """
    as_typed = {plain(key): key for key in table}
    for row in MODEL_KINDS.values():
        if row.make and row.keys[0] in as_typed:
            options = {key: table.pop(as_typed[key]) for key in row.keys if key in as_typed}
            return row.make(options.pop(row.keys[0]), **options)
    return None
