"""Fills the templates. They escape every value, so a name is only ever text."""

import re
from functools import cache, partial
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from quantbag.report import embedding, figures, palette, svg
from quantbag.report.failure import FAILURE_SLOT
from quantbag.report.page import Page
from quantbag.report.sections import SECTIONS, verdict
from quantbag.study import BENCHMARK, Result, views
from quantbag.words import counted

LONG_NAME = 14


def report_html(page: Page) -> str:
    """Render the report: each section of the table that the study has figures for."""
    result = page.result
    order = []
    if palette.is_crowded(result):
        best, *others = views.ranking(result)
        order = [best, BENCHMARK, *others]
    return render(
        "report.html",
        page=page,
        sections=[section for section in SECTIONS.values() if section.applies(page)],
        pens=palette.pens(result),
        order=order,
        chart=partial(embedding.chart, numbers=page.numbers),
        guidance=verdict.guidance,
        seal_words=verdict.seal_words,
        failure_slot=FAILURE_SLOT,
    )


def notebook_html(result: Result) -> str:
    """Render the verdict and the table, with no style or script that could touch a notebook."""
    return render("notebook.html", result=result, table=verdict.comparison(result))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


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
    environment.globals.update(figures=figures, palette=palette, svg=svg, source=_source)
    environment.filters.update(
        short=figures.shortened,
        counted=counted,
        breakable=_breakable,
        moment=figures.moment,
        name=_name,
        with_code=_with_code,
        whole_dates=_whole_dates,
        kind=lambda part: type(part).__name__,
    )
    return environment


def _source(name: str) -> Markup:
    """Return one of our own files, as it is."""
    return Markup(files(__package__).joinpath("templates", name).read_text("utf-8"))


def _breakable(name: str) -> Markup:
    """Let a long name wrap between its words, which underscores often join."""
    return Markup("<wbr>").join(map(escape, re.split(r"(?<=[_/])(?=[^_/])", name)))


def _name(text: str) -> str:
    """Shorten a long name in a table, and keep more of it as a tooltip."""
    if len(text) <= LONG_NAME:
        return text
    shortened = _breakable(figures.shortened(text))
    return Markup('<span class="name" title="{}">{}</span>').format(text[:200], shortened)


def _with_code(text: str) -> Markup:
    """Set the words between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _whole_dates(text: str) -> Markup:
    """Keep a line from breaking inside a date."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", str(escape(text))))
