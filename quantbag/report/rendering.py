"""The templates. They escape every value, so a name is only ever text."""

from functools import cache
from typing import Any

import jinja2

from quantbag.evidence.verdict import counted
from quantbag.report import figures, palette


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
    environment.globals.update(figures=figures, palette=palette)
    environment.filters.update(short=figures.shortened, counted=counted)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
