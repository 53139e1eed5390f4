"""The templates. They escape every value, so a name is only ever text."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from quantbag.report import figures, palette
from quantbag.words import counted


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quantbag.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # Each template is used once, so compiling is what costs.
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(figures=figures, palette=palette, source=_source)
    environment.filters.update(
        short=figures.shortened, counted=counted, breakable=_breakable, moment=figures.moment
    )
    return environment


def _source(name: str) -> Markup:
    """One of our own files, as it is."""
    return Markup(files(__package__).joinpath("templates", name).read_text("utf-8"))


def _breakable(name: str) -> Markup:
    """A long name may wrap between its words, which underscores often join."""
    return Markup("<wbr>").join(map(escape, re.split(r"(?<=[_/])(?=[^_/])", name)))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
