"""The base of every table of settings: frozen, checked, and wrong only with a message that says how
to mend it.
"""

import difflib
import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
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
    if "\0" in (text := os.path.expanduser(path)):
        raise ValueError(
            f"{text!r:.100} cannot be a path, since it holds a null character. Remove that."
        )
    return study_folder.get(Path()) / text


def short_name(function: Any) -> str:
    """What messages and default names call a user's function."""
    return import_path(function).replace(":", ".").rpartition(".")[2]


def import_path(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else getattr(thing, "func", type(thing))
    return f"{named.__module__}:{named.__qualname__}"


def as_list(value: Any) -> list[Any]:
    """One value stands for a list of one, and None for an empty one.

    An estimator or a table is one value.
    """
    if (
        isinstance(value, str | Mapping)
        or hasattr(value, "get_params")
        or not isinstance(value, Collection | Iterator)
    ):
        return [] if value is None else [value]
    return value.tolist() if hasattr(value, "tolist") else list(value)


BarCount = Annotated[int, Field(ge=1, le=10**9)]
Importable = Annotated[
    Callable[..., Any], BeforeValidator(resolve), PlainSerializer(import_path, when_used="json")
]


def _explain(error: ValidationError) -> str:
    """One line a mistake.

    A value that fits no member of a union is reported once, by its first complaint.
    """
    lines: dict[str, str] = {}
    for fault in error.errors():
        keys = [key for key in fault["loc"] if isinstance(key, int) or _is_key(key)]
        place = "".join(
            f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys
        ).lstrip(".")
        if fault["type"] == "value_error":
            line = f"{place}: " * bool(place) + str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            line = f"{place} is required."
        else:
            line = f"{place} = {_shown(fault['input'])}: {fault['msg'].replace('Input', 'it', 1)}."
        if not any(
            inner.startswith(f"{place}[") for inner in lines
        ):  # a list is "too short" once its items fail
            lines.setdefault(place, line)
    return "\n".join(lines.values())


def _shown(value: Any) -> str:
    try:
        text = repr(value)
    except (
        ValueError,
        RecursionError,
    ):  # Python prints no number of thousands of digits, and no list that deep.
        return f"a vast {type(value).__name__}"
    return text if len(text) <= 200 else f"{text[:200]}..."


def _is_key(part: str) -> bool:
    """pydantic puts the names of a union's members in an error's location, among the keys."""
    return (
        part.isidentifier()
        and part.islower()
        and part not in ("int", "float", "str", "bool", "date", "callable")
    )


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for member in get_args(annotation) for choice in _choices(member)]


def _misplaced(table: type[BaseModel], key: str) -> str | None:
    """Where a key that this table lacks belongs.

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
    """Only the outermost table is built through its class, so a nested mistake is reported with its
    whole path.
    """

    def __call__(cls, *args: Any, **settings: Any) -> Any:
        try:
            return super().__call__(*args, **settings)
        except ValidationError as error:
            raise StudyError(_explain(error)) from None


class Settings(BaseModel, metaclass=_Explaining):
    """Keys and choices may be typed in any case.

    A validator raises ``ValueError``; the user sees a ``StudyError``.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """``{fields}`` in a class's docstring stands for its fields' own docstrings, as a list of
        parameters.
        """
        if cls.__doc__ and "{fields}" in cls.__doc__:
            listed = "\n".join(
                f"{name}\n    {field.description}" for name, field in cls.model_fields.items()
            )
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{fields}", listed)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        table: dict[str, Any] = {}
        for key, value in given.items():
            name = plain(key)
            if name not in cls.model_fields:
                raise ValueError(_misplaced(cls, name) or unknown("key", key, cls.model_fields))
            if isinstance(value, bool) and cls.model_fields[name].annotation is not bool:
                raise ValueError(
                    f"{name} = {str(value).lower()} is not a number or a name. Give one, or leave "
                    "it out."
                )
            if name in table:
                raise ValueError(f"{name} is given twice. Remove one.")
            is_choice = isinstance(value, str) and plain(value) in _choices(
                cls.model_fields[name].annotation
            )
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
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)
