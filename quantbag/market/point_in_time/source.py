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
    """What the user gave, with a path resolved and a function imported."""

    @classmethod
    def of(cls, given: Any) -> Self:
        """Wrap a source. A path or a module is looked for beside the study file."""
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
        """Return the source as a study file would name it. A frame cannot be written there."""
        given = self.given
        if isinstance(given, Path):
            return str(given)
        if callable(given):
            return import_path(given)
        if isinstance(given, Mapping | list | tuple | set) and len(given) <= MOST_WRITTEN:
            return _as_text(given)
        return "a frame"


def names_function(text: str) -> bool:
    """Say whether a text is written as ``module:function``, and is not the path of a file."""
    module, colon, name = text.partition(":")
    return bool(colon and name.isidentifier() and all(map(str.isidentifier, module.split("."))))


def _as_text(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {str(key): _as_text(entry) for key, entry in data.items()}
    if isinstance(data, set):
        data = sorted(data, key=str)
    if isinstance(data, list | tuple):
        return [_as_text(entry) for entry in data]
    return "" if pd.isna(data) is True else str(data)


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
        """Build it from its settings, or from its source alone.

        :meta private:
        """
        if given is None or isinstance(given, cls):
            return given
        try:
            if isinstance(given, Mapping) and cls.are_settings(given):
                return cls(**given)
            return cls(given)
        except StudyError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def are_settings(cls, given: Mapping[Any, Any]) -> bool:
        """Say whether a mapping holds settings, and not the data itself.

        :meta private:
        """
        return all(isinstance(key, str) for key in given)

    @field_serializer("read", when_used="json")
    def _only_what_is_set(self, read: ReadOptions) -> dict[str, Any]:
        return read.model_dump(mode="json", exclude_defaults=True)

    def identity(self) -> dict[str, Any]:
        """Return what it adds to a trial's identity.

        The data may grow or move, so only a function of the user's counts.

        :meta private:
        """
        fields = type(self).model_fields
        chosen = {
            name: value
            for name, value in self
            if name not in ("source", "read") and value != fields[name].default
        }
        if self.source and callable(self.source.given):
            chosen["function"] = self.source.given
        return chosen
