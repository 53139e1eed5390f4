"""``reports/index.html``: a workspace's studies side by side."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from quantbag import clock
from quantbag.errors import QuantbagError
from quantbag.live.index import IndexEntry, index_entries
from quantbag.live.status import relative
from quantbag.report.rendering import render
from quantbag.storage import job_lock, locked
from quantbag.workspace.outputs import save_files, text_content
from quantbag.workspace.registry import Registry

INDEX = Path("reports", "index.html")
WAIT_SECONDS = 10
log = logging.getLogger(__name__)


def save_index(path: Path, entries: Iterable[IndexEntry]) -> None:
    """Write the page that lists a workspace's studies."""
    html = render("index.html", entries=list(entries), written_at=clock.now())
    save_files(path.parent, {path.name: text_content(html)})


def refresh_index(root: Path) -> None:
    """Write the index again.

    It is a convenience, so a fault here hides no result or other error.
    """
    try:
        with locked(job_lock(root, "the index"), f"with the index of {root}", WAIT_SECONDS):
            save_index(root / INDEX, index_entries(root))
    except QuantbagError as error:
        log.warning("The index of reports is out of date. %s", error)


def workspace_of(folder: Path) -> Path | None:
    """Find the workspace under whose ``reports`` a folder lies."""
    roots = (path.parent for path in folder.absolute().parents if path.name == INDEX.parent.name)
    return next((root for root in roots if Registry(root).path.exists()), None)


def link_to_index(folder: Path, root: Path) -> str:
    way = relative(root / INDEX, folder)
    return Path(way).as_uri() if os.path.isabs(way) else "./" + quote(os.fsencode(way))
