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

from quantbag.workspace.fingerprint.digest import Walk, closure, is_installed, of_function, public

LIBRARIES = {
    *(
        "quantbag",
        "numpy",
        "scipy",
        "pandas",
        "sklearn",
        "numba",
        "statsmodels",
        "lightgbm",
        "xgboost",
        "catboost",
    ),
    *(
        "builtins",
        "abc",
        "bisect",
        "cmath",
        "collections",
        "contextlib",
        "copy",
        "copyreg",
        "dataclasses",
        "enum",
    ),
    *(
        "functools",
        "heapq",
        "itertools",
        "logging",
        "math",
        "numbers",
        "operator",
        "re",
        "statistics",
        "types",
    ),
    *("typing", "warnings", "__future__"),
}
"""They compute from their arguments alone, but for the names below."""
_OUTSIDE = re.compile(
    r"open|input|eval|exec|globals|__import__|now|today|memmap|fromfile|genfromtxt|fromregex|io|datasets"
    r"|(load|read|fetch)(_.*|txt|mat)?|HDFStore|ExcelFile|Booster|DataSource"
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
    walk = _Full()
    try:
        digest = walk.digest(thing)
    except RecursionError:
        digest = ""
        walk.opaque = "objects nested too deeply to follow"
    return Contents(
        digest, walk.opaque, walk.libraries, frozenset(walk.modules), frozenset(walk.names)
    )


def release(library: str) -> str:
    return str(getattr(sys.modules.get(library), "__version__", ""))


def _is_of_library(instance: Any) -> bool:
    return type(instance).__module__.partition(".")[0] in LIBRARIES


class _Full(Walk):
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
        elif getattr(getattr(thing, "dtype", None), "kind", "") == "O" and hasattr(
            type(thing), "tolist"
        ):
            yield from self.parts(
                thing.tolist()
            )  # A pickle would name the functions among them, and no more.
        yield from super().parts(thing)

    def contents(self, thing: Any) -> list[Any]:
        if type(thing) in (list, tuple):
            return list(thing)
        if type(thing) is dict or isinstance(thing, MappingProxyType):
            return list(thing.items())
        if isinstance(thing, CodeType):
            self._check(*thing.co_names)
            self.names.update(thing.co_names)
            signature = (
                thing.co_varnames,
                thing.co_argcount,
                thing.co_kwonlyargcount,
                thing.co_flags,
            )
            return [*super().contents(thing), signature, thing.co_exceptiontable]
        if isinstance(thing, ModuleType):
            return self._named(thing.__name__, "") or [public(vars(thing))]
        if isinstance(thing, FunctionType):
            name = self._named(thing.__globals__.get("__name__"), thing.__qualname__)
            if not name:
                return [*of_function(thing), vars(thing)]
            made = "<locals>" in thing.__code__.co_qualname
            return (
                [name, closure(thing), thing.__defaults__, thing.__kwdefaults__] if made else name
            )
        if isinstance(thing, type):
            return self._named(thing.__module__, thing.__qualname__) or [
                thing.__bases__,
                public(vars(thing)),
            ]
        if inspect.ismethod(thing) or isinstance(thing, property | functools.cached_property):
            return super().contents(thing)
        if (
            _is_of_library(thing)
            and not isinstance(thing, functools.partial)
            and "__wrapped__" in dir(thing)
        ):
            return [type(thing), thing.__wrapped__]
        if inspect.isroutine(thing) and hasattr(thing, "__qualname__"):
            owner = getattr(thing, "__self__", None)
            name = self._named(getattr(thing, "__module__", None) or "builtins", thing.__qualname__)
            return [name, None if isinstance(owner, ModuleType) else owner]
        return [type(thing), self._state(thing)]

    def _state(self, instance: Any) -> Any:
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
        parts = (
            [recipe]
            if isinstance(recipe, str)
            else [list(p) if isinstance(p, Iterator) else p for p in recipe]
        )
        # A user's class may leave out of its pickle what it still uses.
        return parts if _is_of_library(instance) else [parts, getattr(instance, "__dict__", None)]

    def _named(self, module: str | None, name: str) -> list[str]:
        """How code from this module is known without reading it; nothing if it must be read."""
        package = (module or "__main__").partition(".")[0]
        if package in LIBRARIES or package.lstrip("_") in LIBRARIES:
            self._check(name.rpartition(".")[2])
            self.libraries[package] = release(package)
            return [str(module), name, release(package)]
        file = str(getattr(sys.modules.get(module or ""), "__file__", None) or ".py")
        if is_installed(module) and (
            package in sys.stdlib_module_names or not file.endswith(".py")
        ):
            self._refuse(f"the module {package}")
            return [package]
        self.modules.add(module or "__main__")
        if not file.endswith(".py") and module != "__main__":
            self._refuse(f"the module {package}")
        return (
            [package] if self.opaque and is_installed(module) else []
        )  # Reading a whole library would gain nothing.

    def _check(self, *names: str) -> None:
        for name in filter(_OUTSIDE.fullmatch, names):
            self._refuse(f"a call of {name}")

    def _refuse(self, what: str) -> None:
        self.opaque = self.opaque or what


def outline(module: str, constants: Container[str]) -> dict[str, str] | None:
    """A digest of each function, class and named constant of a module as this process holds it, if
    it does.

    What differs between machines or fills up with use is left out: paths, empty containers, private
    values.
    """
    if module == "__main__" or (held := sys.modules.get(module)) is None:
        return None
    return {
        name: Walk().digest(shape)
        for name, value in public(vars(held)).items()
        if (shape := _shape(value, module))
        and (callable(value) or (name in constants and not name.startswith("_")))
    }


def _shape(value: Any, module: str) -> list[Any]:
    if isinstance(value, staticmethod | classmethod | property):
        return _shape(value.fget if isinstance(value, property) else value.__func__, module)
    if callable(value) and getattr(value, "__module__", None) == module:
        if isinstance(value, type):
            return [
                (name, _shape(member, module))
                for name, member in sorted(public(vars(value)).items())
                if name[:4] != "set_"
            ]
        value = inspect.unwrap(value)
        if isinstance(value, FunctionType):
            return [value.__code__, _shape([value.__defaults__, value.__kwdefaults__], module)]
    if isinstance(value, list | tuple | Mapping):
        return [
            _shape(item, module)
            for item in (value.items() if isinstance(value, Mapping) else value)
        ]
    return (
        [value]
        if isinstance(value, int | float)
        or (isinstance(value, str) and not {"/", "\\"} & set(value))
        else []
    )
