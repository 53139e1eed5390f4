"""A page of parts that belongs to no study, with its tables saved beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from quantbag.report import embedding
from quantbag.report.index import refresh_index, workspace_of
from quantbag.report.parts import Part
from quantbag.report.rendering import render
from quantbag.workspace.outputs import save_files, text_content
from quantbag.workspace.tables import csv_content


@dataclass(frozen=True)
class _Page:
    """What the macros of parts.html read of a ``Page``."""

    files: Mapping[str, str]
    pinned: Sequence[str] = ()
    numbers: embedding.Numbers = field(default_factory=embedding.Numbers)


def save_page(
    path: Path,
    title: str,
    answer: str,
    sections: Mapping[str, Sequence[Part]],
    tables: Mapping[str, pd.DataFrame],
) -> Path:
    """Write the page at ``path``, and a CSV file for each table. ``sections`` are by title."""
    page = _Page({name: f"{path.stem}_{name}.csv" for name in tables})
    html = render(
        "plain_page.html",
        title=title,
        answer=answer,
        sections={
            heading: parts
            for heading, parts in sections.items()
            if not all(part.empty for part in parts)
        },
        page=page,
        chart=partial(embedding.chart, numbers=page.numbers),
    )
    files = {
        page.files[name]: csv_content([table.rename(columns=str)]) for name, table in tables.items()
    }
    save_files(path.parent, files | {path.name: text_content(html)})
    root = workspace_of(path.parent)
    if root:
        refresh_index(root)
    return path
