"""``Sourced``: the base of the settings that name a file, a folder or a frame."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import PlainSerializer, PlainValidator, field_serializer, model_validator

from quantbag.errors import StudyError
from quantbag.market.options import ReadOptions
from quantbag.settings import Settings, beside_study, import_path, plain, resolve

SOURCE_KEYS = ("source", "table")
MOST_WRITTEN = 100
"""A list or a mapping of up to this many entries is written out in a result's provenance."""


@dataclass(frozen=True, eq=False)
class Source:
    """A path, a frame, a list, a mapping or a function.

    Two are equal if they are one path or one object.
    """

    given: Any

    @classmethod
    def of(cls, given: Any) -> Self:
        """A path or a module is looked for beside the study file."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str) and names_function(given):
            return cls(resolve(given))
        if isinstance(given, str | os.PathLike):
            return cls(beside_study(given))
        return cls(given)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(self.written())

    @property
    def _key(self) -> object:
        return self.given if isinstance(self.given, Path) else id(self.given)

    def written(self) -> Any:
        """As a study file would name it. A frame cannot be written there."""
        given = self.given
        if isinstance(given, Path):
            return str(given)
        if callable(given):
            return import_path(given)
        if isinstance(given, Mapping | list | tuple | set) and len(given) <= MOST_WRITTEN:
            return _as_text(given)
        return "a frame"


def names_function(text: str) -> bool:
    """Whether it is written as ``module:function``, and is not the path of a file."""
    module, colon, name = text.partition(":")
    return bool(colon and name.isidentifier() and all(map(str.isidentifier, module.split("."))))


def _as_text(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {str(key): _as_text(each) for key, each in given.items()}
    if isinstance(given, list | tuple | set):
        return [
            _as_text(each) for each in (sorted(given, key=str) if isinstance(given, set) else given)
        ]
    return "" if pd.isna(given) is True else str(given)


AnySource = Annotated[
    Source, PlainValidator(Source.of), PlainSerializer(Source.written, when_used="json")
]


class Sourced(Settings):
    """The source may come first with no keyword, or stand alone for the whole table of settings."""

    source: AnySource | None = None
    """A file, a folder or a frame."""
    read: ReadOptions = ReadOptions()
    """Options for reading a file, as for prices."""

    def __init__(self, source: Any = None, /, **settings: Any) -> None:
        super().__init__(**settings, **({} if source is None else {"source": source}))

    def __hash__(self) -> int:
        return hash(self.source)

    @model_validator(mode="before")
    @classmethod
    def _table_is_the_source(cls, given: Any) -> Any:
        """Read ``{ table = "cpi.csv" }``, as a study file names a source."""
        if not isinstance(given, Mapping):
            return given
        return {"source" if plain(key) == "table" else key: value for key, value in given.items()}

    @classmethod
    def of(cls, given: Any) -> Self | None:
        """From its settings, or from its source alone.

        :meta private:
        """
        if given is None or isinstance(given, cls):
            return given
        try:
            return (
                cls(**given)
                if isinstance(given, Mapping) and cls.are_settings(given)
                else cls(given)
            )
        except StudyError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def are_settings(cls, given: Mapping[Any, Any]) -> bool:
        """A mapping may also be the data itself.

        :meta private:
        """
        return all(isinstance(key, str) for key in given)

    @field_serializer("read", when_used="json")
    def _only_what_is_set(self, read: ReadOptions) -> dict[str, Any]:
        return read.model_dump(mode="json", exclude_defaults=True)

    def identity(self) -> dict[str, Any]:
        """What it adds to a trial's identity.

        The data may grow or move, so only a function of the user's counts.

        :meta private:
        """
        defaults = type(self).model_fields
        chosen = {
            name: each
            for name, each in self
            if name not in ("source", "read") and each != defaults[name].default
        }
        return chosen | (
            {"function": self.source.given} if self.source and callable(self.source.given) else {}
        )
