"""``reports/index.html``: a workspace's studies side by side."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from quantbag import clock
from quantbag.errors import QuantbagError
from quantbag.live.index import IndexEntry, index_entries
from quantbag.live.status import relative
from quantbag.report import figures
from quantbag.report.figures import RATIO, TENTHS
from quantbag.report.rendering import render
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.storage import job_lock, locked
from quantbag.study.tries import tries_table
from quantbag.workspace.outputs import save_files, text_content
from quantbag.workspace.registry import TRY, Registry
from quantbag.workspace.seals import read_seal

INDEX = Path("reports", "index.html")
WAIT_SECONDS = 10
MOST_RUNS = 100
MOST_ROWS = 300
OTHER_PAGES = {"screen.html": "screen", "events.html": "event study"}
TRIES = [
    Column("run_id", "Run"),
    Column("name", "Study", under="kind"),
    MODEL,
    Column("changed", "What changed", prose=True),
    Column("rank_ic", "IC", figures.number(3, sign=True)),
    Column("gross_sharpe", "Gross Sharpe", RATIO),
    Column("sharpe", "Net Sharpe", RATIO),
    Column("turnover", "Turnover", TENTHS),
    Column("break_even_bps", "Break-even, bp", figures.break_even),
    Column("alpha_t", "t", TENTHS),
    Column("t_needed", "t needed", TENTHS),
    Column("diagnosis", "Diagnosis"),
]
log = logging.getLogger(__name__)


def save_index(
    path: Path,
    entries: Iterable[IndexEntry],
    tries: Table | None = None,
    pages: Mapping[str, str] | None = None,
) -> None:
    """Write the page that lists a workspace's studies, its tries, and other pages by address."""
    values: dict[str, Any] = {"entries": list(entries), "tries": tries, "pages": pages}
    html = render("index.html", **values, page={"files": {}}, written_at=clock.now())
    save_files(path.parent, {path.name: text_content(html)})


def refresh_index(root: Path) -> None:
    """Write the index again.

    It is a convenience, so a fault here hides no result or other error.
    """
    try:
        with locked(job_lock(root, "the index"), f"with the index of {root}", WAIT_SECONDS):
            save_index(root / INDEX, index_entries(root), _tries(root), _other_pages(root))
    except QuantbagError as error:
        log.warning("The index of reports is out of date. %s", error)


def _tries(root: Path) -> Table:
    tries = tries_table(root, MOST_RUNS)[::-1]
    # Runs from before 0.3.0 have a verdict but no diagnosis.
    diagnosis = (
        tries["diagnosis"].combine_first(tries["verdict"]).map(figures.label, na_action="ignore")
    )
    tries = tries.assign(diagnosis=diagnosis, kind=tries["kind"].where(tries["kind"] != TRY))
    reading = f"The latest {MOST_RUNS} runs at most, saved or not, the newest first."
    seal = read_seal(root)
    if seal:
        reading += f" {seal!r}"
    return table_of("Tries", reading, tries, TRIES, MOST_ROWS)


def _other_pages(root: Path) -> dict[str, str]:
    """The title of each saved screen and event study, by its address."""
    reports = root / INDEX.parent
    return {
        quote(os.fsencode(relative(page, reports))): f"{page.parent.name} ({kind})"
        for file, kind in OTHER_PAGES.items()
        for page in sorted(reports.rglob(file))
    }


def workspace_of(folder: Path) -> Path | None:
    """Find the workspace under whose ``reports`` a folder lies."""
    roots = (path.parent for path in folder.absolute().parents if path.name == INDEX.parent.name)
    return next((root for root in roots if Registry(root).path.exists()), None)


def link_to_index(folder: Path, root: Path) -> str:
    way = relative(root / INDEX, folder)
    return Path(way).as_uri() if os.path.isabs(way) else "./" + quote(os.fsencode(way))
