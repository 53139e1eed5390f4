"""A digest of what an object does: its settings, and the user's code that it can reach."""

import dis
import functools
import hashlib
import inspect
import itertools
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd
from pydantic import BaseModel

_PACKAGE = Path(__file__).resolve().parents[2]
_INSTALLED = (
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_BOOKKEEPING = ("_abc_impl", "_sklearn_auto_wrap_output_keys")


def digest(thing: Any) -> str:
    """Installed code counts by name, and the user's own by content.

    Content is the bytecode of a function or class with the constants, globals, closures and helpers
    that it names, so that an edit in another module or in a notebook cell shows, and a comment does
    not. Stored trials and records hold these digests, so what goes into one must not change.
    """
    return Walk().digest(thing)


@functools.cache
def code_version(*packages: str) -> str:
    """A digest of the source of some of our own packages."""
    files = sorted(file for package in packages for file in (_PACKAGE / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def is_installed(module_name: str | None) -> bool:
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    if file is None or module_name == "__main__":
        return module_name in sys.builtin_module_names
    return any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in _INSTALLED)


class Walk:
    """Visits all that an object holds. A subclass says what else counts, or what does not."""

    def __init__(self) -> None:
        self.seen: dict[int, tuple[int, Any]] = {}
        self.numbers = itertools.count()

    def digest(self, thing: Any) -> str:
        return hashlib.sha256("\0".join(self.parts(thing)).encode()).hexdigest()

    def parts(self, thing: Any) -> Iterator[str]:
        if thing is None or isinstance(thing, str | bytes | int | float | np.generic):
            yield repr(thing.item() if isinstance(thing, np.generic) else thing)
        elif isinstance(thing, set | frozenset):
            yield from sorted(self.of_set_item(item) for item in thing)
        elif isinstance(thing, np.ndarray | pd.DataFrame | pd.Series):
            yield joblib.hash(thing)
        elif id(thing) in self.seen:
            yield f"again {self.seen[id(thing)][0]}"
        else:
            self.seen[id(thing)] = next(self.numbers), thing
            yield "("
            for part in self.contents(thing):
                yield from self.parts(part)
            yield ")"
            if not isinstance(thing, type | FunctionType | ModuleType):
                del self.seen[
                    id(thing)
                ]  # equal values must match whether or not they are one object

    def of_set_item(self, item: Any) -> str:
        """A set has no order, so no item's digest may depend on those before it."""
        return type(self)().digest(item)

    def contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, list | tuple):
            return list(thing)
        if isinstance(thing, Mapping):
            return sorted(thing.items(), key=lambda item: str(item[0]))
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_names, thing.co_consts]
        if isinstance(thing, functools.partial):
            return [thing.func, thing.args, thing.keywords]
        if inspect.ismethod(thing):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, property | functools.cached_property):
            return [thing.fget if isinstance(thing, property) else thing.func]
        if isinstance(thing, ModuleType):
            return (
                _by_name(thing.__name__) if is_installed(thing.__name__) else [public(vars(thing))]
            )
        if not isinstance(thing, type) and hasattr(thing, "__wrapped__"):
            return [
                thing.__wrapped__,
                _own_function(thing) if isinstance(thing, FunctionType) else None,
            ]
        if callable(thing) and hasattr(thing, "__qualname__"):
            module = getattr(thing, "__module__", None) or "builtins"
            if isinstance(thing, FunctionType) and not is_installed(module):
                return _own_function(thing)
            if isinstance(thing, type) and not is_installed(module):
                return [thing.__bases__, public(vars(thing))]
            return [thing.__qualname__, *_by_name(module)]
        return [type(thing), _state(thing)]


def _by_name(module: str) -> list[Any]:
    return [module.partition(".")[0], None]


def _own_function(function: FunctionType) -> list[Any]:
    return [] if is_installed(function.__globals__.get("__name__")) else of_function(function)


def of_function(function: FunctionType) -> list[Any]:
    """Its code, then all the values that the code can name."""
    codes = list(nested(function.__code__))
    names = {name for code in codes for name in code.co_names}
    named = {name: value for name, value in function.__globals__.items() if name in names}
    imported = [module for code in codes for module in _imports(code, function.__globals__)]
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        named,
        imported,
        closure(function),
    ]


def closure(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that was never assigned
            values.append(cell.cell_contents)
    return values


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _imports(code: CodeType, namespace: dict[str, Any]) -> list[ModuleType]:
    """What a function's own import statements give.

    They are run here, as the function may not have been called yet.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    modules = []
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception):  # the function will meet the same error, if it gets that far
                modules.append(__import__(step.argval, namespace, None, names.argval, level.argval))
    return modules


def public(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """A class's or module's own names, without those that Python adds."""
    return {
        name: value
        for name, value in namespace.items()
        if name not in _BOOKKEEPING
        and (not name.startswith("__") or isinstance(value, FunctionType))
    }


def _state(instance: Any) -> Any:
    if isinstance(instance, BaseModel):
        return {
            name: value
            for name, value in instance
            if value != type(instance).model_fields[name].default
        }
    if is_dataclass(instance):
        return {field.name: getattr(instance, field.name) for field in fields(instance)}
    if hasattr(instance, "get_params") and type(instance).__name__ != "FrozenEstimator":
        # Defaults are left out, so that a release that adds a parameter makes no new trial.
        defaults = {
            name: each.default
            for name, each in inspect.signature(type(instance)).parameters.items()
        }
        given = instance.get_params(deep=False).items()
        return {
            name: value for name, value in given if not _is_default(value, defaults.get(name, ...))
        }
    if not is_installed(type(instance).__module__) and hasattr(instance, "__dict__"):
        return vars(instance)
    try:
        return joblib.hash(instance)
    except Exception:  # locks, connections and the like cannot be pickled, and decide no forecast
        return None


def _is_default(value: Any, default: Any) -> bool:
    return (
        type(value) is type(default)
        and isinstance(value, str | int | float | None)
        and value == default
    )
