"""Writes a result's folder."""

import json
from pathlib import Path, PurePosixPath

import pandas as pd

from quantbag.live.forward import Forward, record_beside
from quantbag.report.index import link_to_index, refresh_index, workspace_of
from quantbag.report.page import Page
from quantbag.report.pictures import add_pictures
from quantbag.report.record import Record
from quantbag.report.rendering import report_html
from quantbag.report.repeats import RECIPE, made_from, recipe_content, recipe_of
from quantbag.report.reuse import Reuse
from quantbag.study import Result, views
from quantbag.study.result.known_ics import KnownICs
from quantbag.study.result.saved import SUMMARY, FolderStore, read_table
from quantbag.study.result.store import RunStore
from quantbag.study.result.tables import TABLES
from quantbag.workspace.outputs import Content, LongContent, save_files, text_content
from quantbag.workspace.parquet import parquet_content
from quantbag.workspace.tables import csv_content, csv_pieces

PAGE = "report.html"
EXPLANATIONS = "details/explanations.csv"
KNOWN_ICS = "details/known_ics.bin"
_OF_BOOKS = ("positions", "costs", "cash")
"""Settings that change an explanation only if they change the forecasts."""


def save_with_record(
    result: Result, folder: Path, root: Path | None = None, file_type: str | None = None
) -> Path:
    """Save a result with its forward record: the one it was loaded with, or its workspace's.

    Without ``root``, a folder under a workspace's ``reports`` implies that workspace, whose index
    then lists it.
    """
    implied = None if root else workspace_of(folder)
    root = root or implied
    store = result.store
    if isinstance(store, FolderStore):
        # These two are saved beside the tables, and take a run to make again.
        explanations = store.read(EXPLANATIONS) if store.has(EXPLANATIONS) else _no_explanations()
        reuse = Reuse(folder)
        reuse.files[EXPLANATIONS] = csv_content([explanations], store.calendar)
        path = _write(result, Record.saved_in(store), explanations, reuse, root, file_type)
    else:
        forward = record_beside(result.run, root) if root else None
        path = save(result, folder, forward=forward, root=root, file_type=file_type)
    if implied:
        refresh_index(implied)
    return path


def save(
    result: Result,
    folder: Path,
    *,
    forward: Forward | None = None,
    root: Path | None = None,
    file_type: str | None = None,
) -> Path:
    """Write a run's page, tables and charts into ``folder``, and return the page's path.

    The page links to the index of the workspace ``root``, if one is given.
    """
    folder = Path(folder)
    file_type = file_type or result.store.save_as
    record = Record.of(forward, result.backtest) if forward else None
    recipe = None if record else recipe_of(result, file_type, _index_link(folder, root))
    kept = made_from(recipe, folder) if recipe else {}
    # The summary alone tells a repeat from the run before: by its number, and its cached fits.
    if kept and save_files(folder, {SUMMARY: _summary(result, None, file_type)}, beside=kept):
        return folder / PAGE
    reuse = Reuse(folder)
    _carry_over_ics(result, reuse)
    return _write(result, record, _explanations(result, reuse), reuse, root, file_type, recipe)


def _write(
    result: Result,
    record: Record | None,
    explanations: pd.DataFrame,
    reuse: Reuse,
    root: Path | None,
    file_type: str | None,
    recipe: str | None = None,
) -> Path:
    folder = reuse.folder
    file_type = file_type or result.store.save_as
    files: dict[str, LongContent] = {}
    filled = [EXPLANATIONS] if len(explanations) else []
    for name, kind in TABLES.items():
        file = kind.file_as(file_type)
        files[file] = _content(result, name, file)
        if result.store.has_rows(name):
            filled.append(file)
    if record:
        files |= record.files
        filled += filter(record.has_rows, record.files)

    links = {PurePosixPath(file).stem: file for file in filled}
    page = Page(result, record, explanations, links, _index_link(folder, root))
    html = report_html(page)
    add_pictures(reuse, page)
    files |= reuse.files
    files[SUMMARY] = _summary(result, record, file_type)
    files[PAGE] = text_content(html)
    if recipe:
        files[RECIPE] = recipe_content(recipe, list(files))
    save_files(folder, files, stale=("charts/*", "details/*"))
    return folder / PAGE


def _index_link(folder: Path, root: Path | None) -> str | None:
    return link_to_index(folder, root) if root else None


def _summary(result: Result, record: Record | None, file_type: str) -> Content:
    summary = result.to_dict() | {"tables": file_type}
    if result.counted_at is not None:
        summary["counted_at"] = result.counted_at.isoformat()
    if record:
        summary["forward"] = record.facts
    return text_content(json.dumps(summary, indent=2, allow_nan=False) + "\n")


def _content(result: Result, table: str, file: str) -> LongContent:
    """Return what writes a table. A long one is made only as it is written."""
    if file.endswith(".parquet"):
        return lambda: parquet_content(result.parts(table))()
    return lambda: csv_pieces(result.parts(table), result.store.calendar)


def _carry_over_ics(result: Result, reuse: Reuse) -> None:
    """Make the table of ICs from those of the last save that still hold, and keep them all."""
    if not isinstance(result.store, RunStore) or len(result.run.prices.tickers) < 2:
        return
    recipe = KnownICs.recipe()
    known = KnownICs(reuse.earlier(KNOWN_ICS, recipe) or b"")
    result.store.make_ic_from(known)
    reuse.add(KNOWN_ICS, recipe, known.to_bytes())


def _explanations(result: Result, reuse: Reuse) -> pd.DataFrame:
    """Explain the newest forecasts. That takes a fit, so the last save's serve if they can."""
    model = views.explained_model(result)
    provenance = result.run.provenance
    settings = {key: value for key, value in provenance["study"].items() if key not in _OF_BOOKS}
    features = result.run.forecasting.training.features
    recipe = json.dumps([model, features, provenance | {"study": settings}], default=str).encode()
    if model:
        recipe += result.backtest.predictions[model].forecast.tobytes()
    if reuse.kept(EXPLANATIONS, recipe):
        return read_table(reuse.folder / EXPLANATIONS, result.provenance)
    table = views.explanations(result)
    reuse.add(EXPLANATIONS, recipe, b"".join(csv_content([table], result.store.calendar)()))
    return table


def _no_explanations() -> pd.DataFrame:
    return pd.DataFrame(columns=views.EXPLANATION_COLUMNS)
