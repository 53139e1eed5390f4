"""A digest of a strategy: its settings and the user's code as written, without its data.

Installed code counts by name. An equal digest shows that nothing was edited. A different one may
only mean a new library, so trials and forward records then go by their returns.
"""

import datetime as dt
import enum
import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd
from pydantic import BaseModel

from quantbag.market import Prices
from quantbag.workspace.fingerprint.digest import (
    Walk,
    closure,
    function_contents,
    is_installed,
    public,
)
from quantbag.workspace.fingerprint.source import as_written

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DATE = re.compile(r"\d{4}[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d|(19|20)\d\d(Q\d|[01]\d([0-3]\d)?)$")
_LONGEST_SETTING = 250
"""A table or an array with more rows than this is data."""
_MOST_DATES = 20
"""A few dates are a setting, such as the ends of a period."""


def strategy_digest(thing: Any) -> str:
    return StrategyWalk().digest(thing)


class StrategyWalk(Walk):
    def parts(self, thing: Any) -> Iterator[str]:
        if _is_data(thing):
            yield "data"
        elif isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
            yield f"{thing.shape} {hashlib.sha256(thing.astype('<f8').tobytes()).hexdigest()}"
        elif isinstance(thing, np.ndarray | pd.Index):
            yield from self.parts(thing.tolist())
        elif isinstance(thing, pd.Series | pd.DataFrame):
            yield from self.parts(thing.to_dict())
        else:
            yield from super().parts(thing)

    def contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, CodeType):
            return as_written(thing) or super().contents(thing)
        return super().contents(thing)

    def contents_of_other(self, thing: Any) -> list[Any]:
        if isinstance(thing, PurePath):  # A workspace may move.
            return [thing.name]
        if isinstance(thing, np.ufunc):  # Only some releases give it a module.
            return [thing.__name__, "numpy", None]
        if isinstance(thing, enum.Enum):
            return [thing.name, thing.value]
        if isinstance(thing, enum.EnumType):
            return [list[Any](thing)]
        if isinstance(thing, type) and is_installed(thing.__module__):
            return [thing.__qualname__, _package(thing.__module__).lstrip("_")]
        if isinstance(thing, type):
            members = public(vars(thing)).items()
            return [thing.__bases__, dict(item for item in members if self.is_written(*item))]
        if isinstance(thing, ModuleType):
            is_library = is_installed(thing.__name__)
            return [_package(thing.__name__), None] if is_library else [public(vars(thing))]
        if hasattr(thing, "__wrapped__") or (callable(thing) and hasattr(thing, "__qualname__")):
            return _callable_contents(thing)
        return [type(thing), self._state(thing)]

    def _state(self, instance: Any) -> Any:
        """Give what an instance was made with. Defaults are left out, as releases add some."""
        cls = type(instance)
        if cls.__module__.startswith("quantbag.") and hasattr(instance, "identity"):
            return instance.identity()
        if isinstance(instance, BaseModel):
            defaults = type(instance).model_fields
            return {name: value for name, value in instance if value != defaults[name].default}
        if is_dataclass(instance):
            return {field.name: getattr(instance, field.name) for field in fields(instance)}
        if cls.__name__ == "FrozenEstimator":  # Its fit is what the user chose.
            return joblib.hash(instance)
        if hasattr(instance, "get_params"):
            parameters = inspect.signature(cls).parameters
            return {
                name: value
                for name, value in instance.get_params(deep=False).items()
                if name not in parameters or not self.is_default(value, parameters[name].default)
            }
        if not is_installed(cls.__module__) and hasattr(instance, "__dict__"):
            return vars(instance)
        return self.library_state(instance)

    def is_default(self, value: Any, default: Any) -> bool:
        is_plain = isinstance(value, str | int | float | tuple | None)
        return is_plain and type(value) is type(default) and repr(value) == repr(default)

    def is_written(self, name: str, member: Any) -> bool:
        """Whether the user wrote a member of a class. Dataclasses and scikit-learn add theirs."""
        if not name.startswith("__"):
            return type(member).__name__ != "RequestMethod"
        code = getattr(inspect.unwrap(member), "__code__", member.__code__)
        return not (is_installed(member.__module__) or code.co_qualname.startswith("__"))

    def library_state(self, instance: Any) -> Any:
        """Give the arguments of a library's object, without its caches and random states."""
        names = getattr(getattr(type(instance).__init__, "__code__", None), "co_varnames", ())
        attributes = getattr(instance, "__dict__", {})
        arguments = {name: value for name, value in attributes.items() if name in names}
        return arguments or _ADDRESS.sub("", repr(instance))


def _package(module: str) -> str:
    return module.partition(".")[0]


def _callable_contents(function: Any) -> list[Any]:
    is_python = isinstance(function, FunctionType)
    if hasattr(function, "__wrapped__"):
        if not is_python:
            return [function.__wrapped__, None]
        is_library = is_installed(function.__globals__.get("__name__"))
        return [function.__wrapped__, [] if is_library else function_contents(function)]
    if inspect.isbuiltin(function):
        return [function.__qualname__]
    if is_python and not is_installed(function.__module__):
        return [*function_contents(function), vars(function)]
    module = getattr(function, "__module__", None) or "builtins"
    by_name = [function.__qualname__, _package(module), None]
    if is_python and "<locals>" in function.__qualname__:  # It holds its factory's arguments.
        return [*by_name, closure(function), function.__defaults__, function.__kwdefaults__]
    return by_name


def _is_data(thing: Any) -> bool:
    """Whether it grows with the market: it has dates in it, is long, or only sorts names."""
    if isinstance(thing, Prices) or type(thing).__module__.startswith(("polars.", "pyarrow.")):
        return not callable(thing)
    if isinstance(thing, pd.Series | pd.DataFrame):
        top = pd.DataFrame(thing.iloc[:1])
        labels = [*top.index.to_frame().to_numpy(object).flat, *top.columns[:1]]
        has_dates = any(map(_is_date, [*labels, *top.to_numpy(object).flat]))
        return has_dates or len(thing) > _LONGEST_SETTING or top.select_dtypes("number").empty
    if isinstance(thing, pd.Index) or (isinstance(thing, np.ndarray) and thing.ndim):
        return len(thing) > _LONGEST_SETTING or any(map(_is_date, thing[:1]))
    is_long = isinstance(thing, Mapping | list | set) and len(thing) > _MOST_DATES
    return is_long and _is_date(next(iter(thing)))


def _is_date(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_date, value))
    if isinstance(value, str | int | np.integer):
        return bool(_DATE.match(str(value)))
    return isinstance(value, dt.date | np.datetime64 | pd.Period)
