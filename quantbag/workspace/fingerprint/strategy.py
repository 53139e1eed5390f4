"""A digest of a strategy: its settings and its code as written, without its data.

It stays the same while a table that the code names grows, and on another release of Python, whose
bytecode differs.
"""

import ast
import datetime as dt
import enum
import functools
import hashlib
import inspect
import linecache
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.workspace.fingerprint.digest import (
    Walk,
    closure,
    is_installed,
    nested,
    of_function,
    public,
)

_DATE = re.compile(r"\d{4}[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d|(19|20)\d\d(Q\d|[01]\d([0-3]\d)?)$")
_UNSAID = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
"""Parts of a syntax tree that change nothing that the code does."""
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def strategy_digest(thing: Any) -> str:
    return _Strategy().digest(thing)


class _Strategy(Walk):
    def parts(self, thing: Any) -> Iterator[str]:
        if _is_data(thing):
            yield "data"
        elif isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
            yield f"{thing.shape} {hashlib.sha256(thing.astype('<f8').tobytes()).hexdigest()}"
        elif isinstance(thing, np.ndarray | pd.Series | pd.DataFrame):
            yield from self.parts(
                thing.tolist() if isinstance(thing, np.ndarray) else thing.to_dict()
            )
        else:
            yield from super().parts(thing)

    def contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, CodeType):
            return _as_written(thing) or super().contents(thing)
        if isinstance(thing, PurePath):  # A workspace may move.
            return [thing.name]
        if isinstance(thing, enum.EnumType):
            return [list[Any](thing)]
        if isinstance(thing, enum.Enum):
            return [thing.name, thing.value]
        if isinstance(thing, type):
            if is_installed(thing.__module__):
                return [thing.__qualname__, thing.__module__.partition(".")[0].lstrip("_")]
            return [
                thing.__bases__,
                {
                    name: each
                    for name, each in public(vars(thing)).items()
                    if _is_written(name, each)
                },
            ]
        if type(thing).__module__.startswith("quantbag.") and hasattr(thing, "identity"):
            return [type(thing), thing.identity()]
        if isinstance(thing, FunctionType) and not hasattr(thing, "__wrapped__"):
            if not is_installed(thing.__module__):
                return [*of_function(thing), vars(thing)]
            if (
                "<locals>" in thing.__qualname__
            ):  # Made by an installed factory, whose arguments it holds.
                return [
                    *super().contents(thing),
                    closure(thing),
                    thing.__defaults__,
                    thing.__kwdefaults__,
                ]
        if inspect.isbuiltin(thing):
            return [thing.__qualname__]
        return super().contents(thing)


def _is_data(thing: Any) -> bool:
    """Whether it is a table that grows with the market: one with dates in it, or one that only
    sorts names.
    """
    if isinstance(thing, Prices) or type(thing).__module__.startswith(("polars.", "pyarrow.")):
        return not callable(thing)
    if isinstance(thing, pd.Series | pd.DataFrame):
        table = pd.DataFrame(thing.iloc[:1])
        firsts = [
            *table.index.to_frame().to_numpy(object).flat,
            *table.columns[:1],
            *table.to_numpy(object).flat,
        ]
        return any(map(_is_date, firsts)) or len(thing) > 250 or table.select_dtypes("number").empty
    if isinstance(thing, pd.Index) or (isinstance(thing, np.ndarray) and thing.ndim):
        return len(thing) > 250 or any(map(_is_date, thing[:1]))
    # A few dates are a setting, such as the ends of a period.
    return (
        isinstance(thing, Mapping | list | set) and len(thing) > 20 and _is_date(next(iter(thing)))
    )


def _is_date(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_date, value))
    if isinstance(value, str | int | np.integer):
        return bool(_DATE.match(str(value)))
    return isinstance(value, dt.date | np.datetime64 | pd.Period)


def _is_written(name: str, member: Any) -> bool:
    """Python adds methods to a class, as to a dataclass, and each release adds others."""
    if not name.startswith("__"):
        return True
    code = getattr(inspect.unwrap(member), "__code__", member.__code__)
    return not (is_installed(member.__module__) or code.co_qualname.startswith("__"))


@functools.lru_cache(maxsize=4096)
def _as_written(code: CodeType) -> list[str]:
    """The function's syntax tree; nothing if its source is gone, or has been edited since it was
    imported.
    """
    linecache.checkcache(code.co_filename)
    definitions, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    if _outline(code) not in compiled:
        return []
    found = [
        node
        for line, node in definitions
        if line == code.co_firstlineno and _is_source_of(node, code)
    ]
    if not found:
        return []
    node = found[-1]  # the innermost
    body = node.body if isinstance(node, ast.Lambda) else node.body[bool(ast.get_docstring(node)) :]
    return [_text(node.args), _text(body)]


def _is_source_of(node: _Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return node.name == code.co_name
    # Several lambdas may share a line.
    first = (node.body.lineno, node.body.col_offset)
    last = (node.body.end_lineno, node.body.end_col_offset)
    spans = [
        ((line, column), (end_line, end))
        for line, end_line, column, end in code.co_positions()
        if end
    ]
    inside = [span for span in spans if first <= span[0] and span[1] <= last]
    return (
        code.co_name == "<lambda>" and bool(inside) and ((first, last) in inside or inside == spans)
    )


@functools.lru_cache(maxsize=64)
def _parsed(source: str) -> tuple[list[tuple[int, _Definition]], set[str]]:
    """Each function of a file with its first line, and the outlines of the code that the file
    compiles to.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return [], set()
    definitions = [
        (min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]), node)
        for node in ast.walk(tree)
        if isinstance(node, _Definition)
    ]
    return definitions, set(map(_outline, nested(compiled)))


def _outline(code: CodeType) -> str:
    constants = [_outline(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return repr(
        (
            code.co_name,
            code.co_firstlineno,
            code.co_names,
            [each for each in constants if not isinstance(each, frozenset)],
        )
    )


def _text(node: Any) -> str:
    """Like ``ast.dump``, but without empty fields, which each release of Python adds to."""
    if isinstance(node, list):
        return f"[{','.join(map(_text, node))}]"
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return repr(node)
    said = [
        (name, value)
        for name, value in ast.iter_fields(node)
        if name not in _UNSAID and value not in (None, [])
    ]
    return f"{type(node).__name__}({','.join(f'{name}={_text(value)}' for name, value in said)})"
