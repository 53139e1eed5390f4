"""Digest an object with all that it holds. ``contents`` and ``strategy`` say how code counts."""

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
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).resolve().parents[2]
_INSTALLED = (
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_BOOKKEEPING = ("_abc_impl", "_sklearn_auto_wrap_output_keys")


def digest(data: Any) -> str:
    """Digest numbers and text in lists and mappings."""
    return Walk().digest(data)


class Walk:
    """Visits all that an object holds, depth first, and digests what it meets."""

    def __init__(self) -> None:
        # Each object is kept beside its number, so that its id is not used again.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._numbers = itertools.count()

    def digest(self, thing: Any) -> str:
        return hashlib.sha256("\0".join(self.parts(thing)).encode()).hexdigest()

    def parts(self, thing: Any) -> Iterator[str]:
        """Yield the texts that stand for an object."""
        if isinstance(thing, np.generic):
            yield repr(thing.item())
        elif thing is None or isinstance(thing, str | bytes | int | float):
            yield repr(thing)
        elif isinstance(thing, set | frozenset):
            # A set has no order, so no item's digest may depend on those before it.
            yield from sorted(type(self)().digest(item) for item in thing)
        elif id(thing) in self._seen:
            yield f"again {self._seen[id(thing)][0]}"
        else:
            self._seen[id(thing)] = (next(self._numbers), thing)
            yield "("
            for part in self.contents(thing):
                yield from self.parts(part)
            yield ")"
            # Equal values must match whether or not they are one object. Code is visited once.
            if not isinstance(thing, type | FunctionType | ModuleType):
                del self._seen[id(thing)]

    def contents(self, thing: Any) -> list[Any]:
        """List what counts of an object that is no plain value."""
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
        if isinstance(thing, property):
            return [thing.fget]
        if isinstance(thing, functools.cached_property):
            return [thing.func]
        return self.contents_of_other(thing)

    def contents_of_other(self, thing: Any) -> list[Any]:
        """List what counts of a module, class, function or instance."""
        return [repr(thing)]


@functools.cache
def code_version(*packages: str) -> str:
    """Digest the source of some of our own packages."""
    files = sorted(file for package in packages for file in (_PACKAGE / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def is_installed(module_name: str | None) -> bool:
    """Whether a module is Python's, a library's or ours, and so not the user's own."""
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    if file is None or module_name == "__main__":
        return module_name in sys.builtin_module_names
    return any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in _INSTALLED)


def function_contents(function: FunctionType) -> list[Any]:
    """List a function's code, then all the values that the code can name."""
    codes = list(nested_code(function.__code__))
    names = {name for code in codes for name in code.co_names}
    named = {name: value for name, value in function.__globals__.items() if name in names}
    imported = [module for code in codes for module in _imports(code, function.__globals__)]
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__code__, *defaults, named, imported, closure(function)]


def closure(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that was never assigned.
            values.append(cell.cell_contents)
    return values


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _imports(code: CodeType, namespace: dict[str, Any]) -> list[ModuleType]:
    """Run a function's own import statements, as it may not have been called yet."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    modules = []
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception):  # The function will meet the same error, if it gets that far.
                modules.append(__import__(step.argval, namespace, None, names.argval, level.argval))
    return modules


def public(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a class's or module's own names, without those that Python adds."""
    return {
        name: value
        for name, value in namespace.items()
        if name not in _BOOKKEEPING
        and not name.startswith("__annotate")
        and (not name.startswith("__") or isinstance(value, FunctionType))
    }
