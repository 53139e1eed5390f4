"""The base of every table of settings: frozen, and checked with messages that give the remedy."""

import ast
import difflib
import inspect
import linecache
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from quantbag.errors import StudyError

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)

study_folder: ContextVar[Path] = ContextVar("study_folder")
"""The folder of the study file being read, where its own modules are looked for."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """A sentence that refuses ``name`` and suggests the nearest known one."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return f"unknown {kind} {name!r}. {hint}"


def plain(word: object) -> str:
    """A key or a choice as it is spelled in the docs, whatever its case."""
    return str(word).strip().lower().replace("-", "_").replace(" ", "_")


def unquoted(value: Any) -> Any:
    """The number or truth value that a text spells, as ``"0.05"`` does.

    Other values pass unchanged.
    """
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\s*[+-]?\d{1,18}\s*", value):
        return int(value)
    if re.fullmatch(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", value):
        return float(value)
    return {"true": True, "false": False}.get(plain(value), value)


def resolve(value: Any) -> Any:
    """The object at an import path, ``module:name``, looked for beside the study file too.

    Others pass unchanged.
    """
    if not isinstance(value, str):
        return value
    folder = str(study_folder.get(Path.cwd()))
    sys.path.insert(0, folder)
    try:
        return pkgutil.resolve_name(value)
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"cannot import {value!r} ({type(error).__name__}: {error}). "
            "Write it as 'module:name', with module.py beside the study file or installed."
        ) from error
    finally:
        sys.path.remove(folder)


def beside_study(path: str | os.PathLike[str]) -> Path:
    """A path in a study's settings.

    A relative one starts at the study file, if one is being read.
    """
    text = os.path.expanduser(path)
    if "\0" in text:
        raise ValueError(
            f"{text!r:.100} cannot be a path, since it holds a null character. Remove that."
        )
    return study_folder.get(Path()) / text


def short_name(function: Any) -> str:
    """What messages and default names call a user's function."""
    return import_path(function).replace(":", ".").rpartition(".")[2]


def import_path(thing: Any) -> str:
    """Where a function or class is defined, as ``module:name``. A partial gives its function's."""
    named = thing if hasattr(thing, "__qualname__") else getattr(thing, "func", type(thing))
    return f"{named.__module__}:{named.__qualname__}"


def as_list(value: Any) -> list[Any]:
    """Make a list of a setting: one value is a list of one, and None is an empty one.

    An estimator or a table is one value.
    """
    if value is None:
        return []
    is_collection = isinstance(value, Collection | Iterator)
    if not is_collection or isinstance(value, str | Mapping) or hasattr(value, "get_params"):
        return [value]
    return value.tolist() if hasattr(value, "tolist") else list(value)


BarCount = Annotated[int, Field(ge=1, le=10**9)]
Importable = Annotated[
    Callable[..., Any], BeforeValidator(resolve), PlainSerializer(import_path, when_used="json")
]


def _explain(error: ValidationError) -> str:
    """Word pydantic's error, with a line for each mistake.

    A value that fits no member of a union is reported once, by its first complaint.
    """
    lines: dict[str, str] = {}
    for fault in error.errors():
        place = _place(fault["loc"])
        if fault["type"] == "value_error":
            complaint = str(fault["ctx"]["error"])
            line = f"{place}: {complaint}" if place else complaint
        elif fault["type"] == "missing":
            line = f"{place} is required."
        else:
            line = f"{place} = {_shown(fault['input'])}: {fault['msg'].replace('Input', 'it', 1)}."
        # Once its items have failed, a list is also called too short, which would only confuse.
        items_failed = any(reported.startswith(f"{place}[") for reported in lines)
        if not items_failed:
            lines.setdefault(place, line)
    return "\n".join(lines.values())


def _place(location: Iterable[int | str]) -> str:
    """Write a mistake's location as ``models[2].name``, counting items from 1."""
    place = ""
    for part in location:
        if isinstance(part, int):
            place += f"[{part + 1}]"
        elif _is_key(part):
            place += f".{part}"
    return place.lstrip(".")


def _shown(value: Any) -> str:
    """A value as a message quotes it, cut short if it is long."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):
        # Python prints no number of thousands of digits, and no list nested that deep.
        return f"a vast {type(value).__name__}"
    return text if len(text) <= 200 else f"{text[:200]}..."


def _is_key(part: str) -> bool:
    """Whether a part of a location is a key. pydantic also puts the types of a union there."""
    return (
        part.isidentifier()
        and part.islower()
        and part not in ("int", "float", "str", "bool", "date", "callable")
    )


def _choices(annotation: Any) -> list[Any]:
    """Every literal value that an annotation allows."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for member in get_args(annotation) for choice in _choices(member)]


def _misplaced(table: type[BaseModel], key: str) -> str | None:
    """Say where a key that this table lacks belongs, if another table has it.

    In TOML, a key typed at the end falls into the last table.
    """
    for outer in Settings.__subclasses__():
        for name, field in outer.model_fields.items():
            if outer in table.__mro__ and key in getattr(field.annotation, "model_fields", ()):
                return f"unknown key {key!r}. It belongs under [{name}]."
            if field.annotation is table and key in outer.model_fields:
                return f"unknown key {key!r}. It belongs above the first [table]."
    return None


class _Explaining(ModelMetaclass):
    """Turns pydantic's error into a ``StudyError``.

    Only the outermost table is built through its class, so a nested mistake has its whole path.
    """

    def __call__(cls, *args: Any, **settings: Any) -> Any:
        try:
            return super().__call__(*args, **settings)
        except ValidationError as error:
            raise StudyError(_explain(error)) from None


def _field_docstrings(table: type[BaseModel]) -> dict[str, str]:
    """The docstring under each field of a table. pydantic's own reading of them is far slower."""
    docstrings = {}
    for base in reversed(table.__mro__):
        if issubclass(base, BaseModel) and base is not BaseModel:
            for statement, following in pairwise(_class_body(base)):
                match statement, following:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings[name] = inspect.cleandoc(text)
    return docstrings


@cache
def _class_body(table: type) -> list[ast.stmt]:
    """The statements that define a class; none if its source cannot be found."""
    lines = linecache.getlines(getattr(sys.modules.get(table.__module__), "__file__", None) or "")
    for statement in ast.parse("".join(lines)).body:
        if isinstance(statement, ast.ClassDef) and statement.name == table.__name__:
            return statement.body
    return []


class Settings(BaseModel, metaclass=_Explaining):
    """A table of settings, whose keys and choices may be typed in any case.

    A validator raises ``ValueError``; the user sees a ``StudyError``.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Replace ``{fields}`` in a class's docstring with its fields' own docstrings."""
        if cls.__doc__ and "{fields}" in cls.__doc__:
            described = _field_docstrings(cls)
            listed = "\n".join(f"{name}\n    {described.get(name)}" for name in cls.model_fields)
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{fields}", listed)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, typed: Any) -> Any:
        """Respell the keys and choices as the fields have them, and refuse unknown keys."""
        if not isinstance(typed, Mapping):
            return typed
        fields = cls.model_fields
        table: dict[str, Any] = {}
        for key, value in typed.items():
            name = plain(key)
            if name not in fields:
                raise ValueError(_misplaced(cls, name) or unknown("key", key, fields))
            annotation = fields[name].annotation
            if isinstance(value, bool) and annotation is not bool:
                raise ValueError(
                    f"{name} = {str(value).lower()} is not a number or a name. Give one, or leave "
                    "it out."
                )
            if name in table:
                raise ValueError(f"{name} is given twice. Remove one.")
            is_choice = isinstance(value, str) and plain(value) in _choices(annotation)
            table[name] = plain(value) if is_choice else value
        return table

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed.

        Parameters
        ----------
        **changes
            The new settings, by name.

        Returns
        -------
        The copy. The original is unchanged.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.Study(lags=3).replace(horizon=5).lags
        3
        """
        settings = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**(settings | changes))
