"""What a section of the page is made of. templates/parts.html lays each kind out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from quantbag.report.page import Page
from quantbag.report.shapes import Shape
from quantbag.report.tables import Table


@dataclass(frozen=True)
class Figure:
    """A plot, heat map, tree or table. One with nothing to show is left out."""

    shape: Shape | Table
    style: str = ""
    """Classes of page.css: ``wide`` takes both columns, and ``low`` or ``tall`` sets a height."""
    saved: str = ""
    """The saved table that holds its figures, to link to."""

    @property
    def empty(self) -> bool:
        return self.shape.empty


@dataclass(frozen=True)
class Text:
    """A paragraph. Words between backticks are set as code."""

    text: str

    @property
    def empty(self) -> bool:
        return not self.text


@dataclass(frozen=True)
class Notice:
    """A warning that stands out."""

    title: str
    text: str
    shown_from: pd.Timestamp | None = None
    """It is hidden until then, by the reader's own clock."""
    empty: bool = False


@dataclass(frozen=True)
class Facts:
    """Terms, each with a sentence or two. A term with no text is left out."""

    texts: Sequence[tuple[str, str]]

    @property
    def empty(self) -> bool:
        return not any(text for _, text in self.texts)


@dataclass(frozen=True)
class Bullets:
    texts: Sequence[str]

    @property
    def empty(self) -> bool:
        return not self.texts


@dataclass(frozen=True)
class Fold:
    """Fine print, closed until the reader opens it."""

    title: str
    parts: Sequence["Part"]

    @property
    def empty(self) -> bool:
        return all(part.empty for part in self.parts)


@dataclass(frozen=True)
class EachModel:
    """The same parts for each model, of which the reader's choice is shown."""

    title: str
    parts: Mapping[str, Sequence["Part"]]

    @property
    def empty(self) -> bool:
        return all(part.empty for parts in self.parts.values() for part in parts)


@dataclass(frozen=True)
class Widget:
    """A template of its own, for what a script fills in."""

    template: str
    values: Mapping[str, Any] = field(default_factory=dict)
    empty: bool = False


Part = Figure | Text | Notice | Facts | Bullets | Fold | EachModel | Widget


def each_model(page: Page, title: str, parts: Callable[[Page, str], Iterable[Part]]) -> EachModel:
    """Make ``parts`` for each model that the page has in detail. The title leads up to its name."""
    return EachModel(title, {model: list(parts(page, model)) for model in page.models})


@dataclass(frozen=True)
class Section:
    """A row of ``SECTIONS``."""

    name: str
    """Its address within the page."""
    title: str
    place: int
    """Sections are shown in rising order of it."""
    answer: Callable[[Page, str], str]
    """The sentences that it opens with, made from one model's figures."""
    parts: Callable[[Page], Iterable[Part]]
    applies: Callable[[Page], bool] = lambda page: True
    """Whether the study has the figures for it."""
    opening: str = "opening.html"
    """The template of its heading and answer."""
