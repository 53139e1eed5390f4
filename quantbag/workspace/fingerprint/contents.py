"""All that decides a model's fit, where that can be known. A fit is cached only if it can.

Code from the numerical libraries counts by name and release. Any other code, installed or not,
counts by its bytecode and all that it can reach. A model that can reach a file, the environment or
anything else outside is opaque.
"""

import copyreg
import functools
import inspect
import os
import re
import sys
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from quantbag.workspace.fingerprint.digest import (
    Walk,
    closure,
    digest,
    function_contents,
    is_installed,
    public,
)

LIBRARIES = {
    "quantbag", "numpy", "scipy", "pandas", "sklearn", "numba", "statsmodels",
    "lightgbm", "xgboost", "catboost",
    "builtins", "abc", "bisect", "cmath", "collections", "contextlib", "copy", "copyreg",
    "dataclasses", "enum", "functools", "heapq", "itertools", "logging", "math", "numbers",
    "operator", "re", "statistics", "types", "typing", "warnings", "__future__",
}  # fmt: skip
"""They compute from their arguments alone, but for the names below."""
_OUTSIDE = re.compile(
    r"open|input|eval|exec|globals|__import__|now|today|memmap|fromfile|genfromtxt|fromregex"
    r"|io|datasets|(load|read|fetch)(_.*|txt|mat)?|HDFStore|ExcelFile|Booster|DataSource"
)


@dataclass(frozen=True)
class Contents:
    digest: str
    opaque: str
    """What it can reach that cannot be identified; empty if nothing.

    The digest then proves nothing.
    """
    libraries: dict[str, str]
    """The release of each library that it uses."""
    modules: frozenset[str]
    """The other modules that its code comes from."""
    names: frozenset[str]
    """Every global and attribute that this code names."""


def contents_of(thing: Any) -> Contents:
    walk = _Contents()
    try:
        whole = walk.digest(thing)
    except RecursionError:
        whole = ""
        walk.opaque = "objects nested too deeply to follow"
    modules = frozenset(walk.modules)
    return Contents(whole, walk.opaque, walk.libraries, modules, frozenset(walk.names))


def release(library: str) -> str:
    return str(getattr(sys.modules.get(library), "__version__", ""))


def _is_of_library(instance: Any) -> bool:
    return type(instance).__module__.partition(".")[0] in LIBRARIES


class _Contents(Walk):
    def __init__(self) -> None:
        super().__init__()
        self.opaque = ""
        self.libraries: dict[str, str] = {}
        self.modules: set[str] = set()
        self.names: set[str] = set()

    def parts(self, thing: Any) -> Iterator[str]:
        yield type(thing).__qualname__
        if isinstance(thing, set | frozenset):
            thing = sorted(thing, key=repr)
        holds_objects = getattr(getattr(thing, "dtype", None), "kind", "") == "O"
        if holds_objects and hasattr(type(thing), "tolist"):
            # A pickle would name the functions among them, and no more.
            yield from self.parts(thing.tolist())
        if isinstance(thing, np.ndarray | pd.DataFrame | pd.Series):
            yield joblib.hash(thing)
        else:
            yield from super().parts(thing)

    def contents(self, thing: Any) -> list[Any]:
        if type(thing) is dict or isinstance(thing, MappingProxyType):
            return list(thing.items())  # Their order may decide a fit.
        if isinstance(thing, CodeType):
            self._check(*thing.co_names)
            self.names.update(thing.co_names)
            arguments = (thing.co_varnames, thing.co_argcount, thing.co_kwonlyargcount)
            return [*super().contents(thing), arguments, thing.co_flags, thing.co_exceptiontable]
        is_container = isinstance(thing, list | tuple | Mapping | functools.partial)
        if is_container and type(thing) not in (list, tuple):  # It may have attributes too.
            return [type(thing), self._state(thing)]
        return super().contents(thing)

    def contents_of_other(self, thing: Any) -> list[Any]:
        if isinstance(thing, ModuleType):
            return self._named(thing.__name__, "") or [public(vars(thing))]
        if isinstance(thing, FunctionType):
            name = self._named(thing.__globals__.get("__name__"), thing.__qualname__)
            if not name:
                return [*function_contents(thing), vars(thing)]
            if "<locals>" in thing.__code__.co_qualname:  # It holds its factory's arguments.
                return [name, closure(thing), thing.__defaults__, thing.__kwdefaults__]
            return name
        if isinstance(thing, type):
            name = self._named(thing.__module__, thing.__qualname__)
            return name or [thing.__bases__, public(vars(thing))]
        if _is_of_library(thing) and "__wrapped__" in dir(thing):
            return [type(thing), thing.__wrapped__]
        if inspect.isroutine(thing) and hasattr(thing, "__qualname__"):
            owner = getattr(thing, "__self__", None)
            name = self._named(getattr(thing, "__module__", None) or "builtins", thing.__qualname__)
            return [name, None if isinstance(owner, ModuleType) else owner]
        return [type(thing), self._state(thing)]

    def _state(self, instance: Any) -> Any:
        """Give what a pickle of an instance would hold."""
        if inspect.isdatadescriptor(instance) and not hasattr(instance, "__dict__"):
            return None
        if _is_of_library(instance) and hasattr(instance, "get_params"):
            for name, value in instance.get_params(deep=False).items():
                if "file" in name and isinstance(value, str) and os.path.exists(value):
                    self._refuse(f"the file {value}")
        try:
            reducer = copyreg.dispatch_table.get(type(instance))
            recipe = reducer(instance) if reducer else instance.__reduce_ex__(4)
        except Exception:
            return self._refuse(f"a {type(instance).__name__}")
        if isinstance(recipe, str):
            recipe = [recipe]
        parts = [list(part) if isinstance(part, Iterator) else part for part in recipe]
        # A user's class may leave out of its pickle what it still uses.
        return parts if _is_of_library(instance) else [parts, getattr(instance, "__dict__", None)]

    def _named(self, module: str | None, name: str) -> list[str]:
        """Say how code from this module is known without reading it; nothing if it must be read."""
        package = (module or "__main__").partition(".")[0]
        if package in LIBRARIES or package.lstrip("_") in LIBRARIES:
            self._check(name.rpartition(".")[2])
            self.libraries[package] = release(package)
            return [str(module), name, release(package)]
        file = str(getattr(sys.modules.get(module or ""), "__file__", None) or ".py")
        is_compiled = not file.endswith(".py")
        if is_installed(module) and (package in sys.stdlib_module_names or is_compiled):
            self._refuse(f"the module {package}")
            return [package]
        self.modules.add(module or "__main__")
        if is_compiled and module != "__main__":
            self._refuse(f"the module {package}")
        # Once the model is opaque, reading a whole library would gain nothing.
        return [package] if self.opaque and is_installed(module) else []

    def _check(self, *names: str) -> None:
        for name in filter(_OUTSIDE.fullmatch, names):
            self._refuse(f"a call of {name}")

    def _refuse(self, what: str) -> None:
        self.opaque = self.opaque or what


def outline(module_name: str, constants: Container[str]) -> dict[str, str] | None:
    """Digest each function, class and named constant of a module, as this process has loaded it.

    What differs between machines or fills up with use is left out: paths, empty containers and
    private values. The answer is None for a module that is not loaded.
    """
    module = sys.modules.get(module_name)
    if module is None or module_name == "__main__":
        return None
    digests = {}
    for name, value in public(vars(module)).items():
        shape = _shape(value, module_name)
        if shape and (callable(value) or (name in constants and not name.startswith("_"))):
            digests[name] = digest(shape)
    return digests


def _shape(value: Any, module: str) -> list[Any]:
    if isinstance(value, staticmethod | classmethod | property):
        return _shape(value.fget if isinstance(value, property) else value.__func__, module)
    if callable(value) and getattr(value, "__module__", None) == module:
        if isinstance(value, type):
            members = sorted(public(vars(value)).items())
            # scikit-learn adds the methods set_output and set_fit_request.
            written = [(name, member) for name, member in members if not name.startswith("set_")]
            return [(name, _shape(member, module)) for name, member in written]
        value = inspect.unwrap(value)
        if isinstance(value, FunctionType):
            return [value.__code__, _shape([value.__defaults__, value.__kwdefaults__], module)]
    if isinstance(value, list | tuple | Mapping):
        items = value.items() if isinstance(value, Mapping) else value
        return [_shape(item, module) for item in items]
    is_word = isinstance(value, str) and not {"/", "\\"} & set(value)
    return [value] if is_word or isinstance(value, int | float) else []
