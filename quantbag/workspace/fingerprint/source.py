"""A function as it is written: the same on every release of Python, whose bytecode differs."""

import ast
import functools
import linecache
import warnings
from types import CodeType
from typing import Any

from quantbag.workspace.fingerprint.digest import nested_code

_WITHOUT_EFFECT = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
"""Fields of a syntax tree that change nothing that the code does."""
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def as_written(code: CodeType) -> list[str]:
    """Give a function's arguments and body as text, without comments or docstring.

    The list is empty if the source is gone, or has been edited since it was imported.
    """
    return _as_written(code, code.co_filename)  # Equal code objects may be of different files.


@functools.lru_cache(maxsize=4096)
def _as_written(code: CodeType, filename: str) -> list[str]:
    linecache.checkcache(filename)
    definitions, outlines = _parse("".join(linecache.getlines(filename)))
    matches = [node for node in definitions if _is_source_of(node, code)]
    if not matches or _outline(code) not in outlines:
        return []
    innermost = matches[-1]
    if isinstance(innermost, ast.Lambda) or not ast.get_docstring(innermost):
        return [_text(innermost.args), _text(innermost.body)]
    return [_text(innermost.args), _text(innermost.body[1:])]


def _is_source_of(node: _Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first_line = min(part.lineno for part in (node, *node.decorator_list))
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    # Several lambdas may share a line, so the instructions must come from this one's body.
    start = (node.body.lineno, node.body.col_offset)
    end = (node.body.end_lineno, node.body.end_col_offset)
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]
    inside = [span for span in spans if start <= span[0] and span[1] <= end]
    return bool(inside) and ((start, end) in inside or inside == spans)


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> tuple[list[_Definition], set[str]]:
    """Find a file's functions, and the outlines of the code that it compiles to."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return [], set()
    definitions = [node for node in ast.walk(tree) if isinstance(node, _Definition)]
    return definitions, set(map(_outline, nested_code(compiled)))


def _outline(code: CodeType) -> str:
    constants = [
        _outline(constant) if isinstance(constant, CodeType) else constant
        for constant in code.co_consts
        if not isinstance(constant, frozenset)  # It prints in no fixed order.
    ]
    return repr((code.co_name, code.co_firstlineno, code.co_names, constants))


def _text(node: Any) -> str:
    """Like ``ast.dump``, but without empty fields, which each release of Python adds to."""
    if isinstance(node, list):
        return f"[{','.join(map(_text, node))}]"
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [
        f"{name}={_text(value)}"
        for name, value in ast.iter_fields(node)
        if name not in _WITHOUT_EFFECT and value not in (None, [])
    ]
    return f"{type(node).__name__}({','.join(fields)})"
