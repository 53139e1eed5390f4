"""The saved result: the page, the tables and the charts. matplotlib is imported only where something is drawn."""

import json
from collections.abc import Iterable
from pathlib import Path

from quantbag.live.forward import Forward, IndexEntry, record_beside
from quantbag.report import tables
from quantbag.report.rendering import render
from quantbag.study import Result
from quantbag.study.run import Run
from quantbag.study.saved import SUMMARY
from quantbag.study.tables import TABLES
from quantbag.workspace.outputs import save_files, text_content
from quantbag.workspace.tables import csv_content

__all__ = ["notebook_html", "save", "save_index", "save_with_record"]

PAGE = "report.html"


def save(result: Result, folder: Path, *, forward: Forward | None = None) -> Path:
    """Write the page, the tables and the charts into ``folder``, and return the page's path."""
    from quantbag.report import page

    calendar, summary, plots = result.prices.index, result.to_dict(), page.main_plots(result)
    files = {kind.file: csv_content(result.parts(name), calendar) for name, kind in TABLES.items()}
    if forward:
        summary["forward"] = forward.to_dict()
        files["signals.csv"] = csv_content([forward.signals])
    files |= {f"charts/{name}.png": png for name, png in page.pictures(result, plots, forward).items()}
    files[SUMMARY] = text_content(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    files[PAGE] = text_content(page.report_html(result, plots, forward))
    save_files(Path(folder), files, stale="charts/*")
    return Path(folder) / PAGE


def save_with_record(result: Result, folder: Path, root: Path | None = None) -> Path:
    """Save a run, with any forward record that its workspace has of it. ``reports/NAME`` implies the workspace."""
    if root is None and folder.absolute().parent.name == "reports":
        root = folder.absolute().parents[1]
    forward = record_beside(result.source, root) if root and isinstance(result.source, Run) else None
    return save(result, folder, forward=forward)


def notebook_html(result: Result) -> str:
    """The verdict and the table, with no style sheet or script that could touch the rest of a notebook."""
    return render("notebook.html", evidence=result.evidence, table=tables.comparison(result))


def save_index(path: Path, entries: Iterable[IndexEntry]) -> None:
    """Write the page that lists a workspace's studies."""
    save_files(path.parent, {path.name: text_content(render("index.html", entries=list(entries)))})
