"""The saved result: the page, the tables and the charts. matplotlib is imported only where
something is drawn.
"""

import json
from pathlib import Path

import pandas as pd

from quantbag.live.forward import Forward, record_beside
from quantbag.report import evidence_tables, page
from quantbag.report.index import link_to_index, refresh_index, save_index, workspace_of
from quantbag.report.pictures import add_pictures
from quantbag.report.rendering import render
from quantbag.report.reuse import Reuse
from quantbag.study import Result, views
from quantbag.study.result.saved import SUMMARY
from quantbag.study.result.tables import TABLES
from quantbag.workspace.outputs import Content, save_files, text_content
from quantbag.workspace.parquet import parquet_content
from quantbag.workspace.tables import csv_content, read_csv

__all__ = ["notebook_html", "refresh_index", "save", "save_index", "save_with_record"]

PAGE = "report.html"
EXPLANATIONS = "details/explanations.csv"


def save(
    result: Result,
    folder: Path,
    *,
    forward: Forward | None = None,
    root: Path | None = None,
    file_type: str | None = None,
) -> Path:
    """Write the page, the tables and the charts into ``folder``, and return the page's path.

    The page links to the index of the workspace ``root``, if one is given.
    """
    folder = Path(folder)
    file_type = file_type or result.store.save_as
    summary = result.to_dict() | {"tables": file_type}
    plots = page.main_plots(result)
    reuse = Reuse(folder)
    explanations = _explanations(result, folder, reuse)
    files = {
        kind.file_as(file_type): _content(result, name, file_type) for name, kind in TABLES.items()
    }
    if forward:
        summary["forward"] = forward.to_dict()
        files["signals.csv"] = csv_content([forward.signals])
    names = [*files, EXPLANATIONS]
    index = link_to_index(folder, root) if root else None
    html = page.report_html(
        result, plots, forward, explanations=explanations, files=names, index=index
    )
    add_pictures(reuse, result, plots, forward)
    files |= reuse.files
    files[SUMMARY] = text_content(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    files[PAGE] = text_content(html)
    save_files(folder, files, stale=("charts/*", "details/*"))
    return folder / PAGE


def _content(result: Result, table: str, file_type: str) -> Content:
    if TABLES[table].file_as(file_type).endswith(".parquet"):
        return lambda: parquet_content(result.parts(table))()
    return lambda: csv_content(result.parts(table), result.store.calendar)()


def _explanations(result: Result, folder: Path, reuse: Reuse) -> pd.DataFrame:
    """They take a fit, so the last save's serve while the study, its data and its forecasts are the
    same.
    """
    model = views.explained_model(result)
    recipe = json.dumps([model, result.run.provenance], default=str).encode()
    recipe += result.backtest.predictions[model].forecast.tobytes() if model else b""
    if reuse.kept(EXPLANATIONS, recipe):
        zone = result.provenance["data"].get("timezone")
        return read_csv(folder / EXPLANATIONS, (), ("ticker", "model", "feature"), zone)
    table = views.explanations(result)
    reuse.add(EXPLANATIONS, recipe, b"".join(csv_content([table], result.prices.index)()))
    return table


def save_with_record(
    result: Result, folder: Path, root: Path | None = None, file_type: str | None = None
) -> Path:
    """Save a run, with any forward record that its workspace has of it.

    Without ``root``, a folder under a workspace's ``reports`` implies that workspace, whose index
    then lists it.
    """
    implied = None if root else workspace_of(folder)
    root = root or implied
    forward = record_beside(result.run, root) if root else None
    path = save(result, folder, forward=forward, root=root, file_type=file_type)
    if implied:
        refresh_index(implied)
    return path


def notebook_html(result: Result) -> str:
    """The verdict and the table, with no style sheet or script that could touch the rest of a
    notebook.
    """
    return render("notebook.html", result=result, table=evidence_tables.comparison(result))
