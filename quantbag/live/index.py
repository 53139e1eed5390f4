"""The rows of ``reports/index.html``."""

import os
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from pydantic import AliasPath, BaseModel, Field, ValidationError

from quantbag.evidence import Verdict
from quantbag.live.forward import IndexEntry
from quantbag.live.status import OK, REPORT, relative, statuses
from quantbag.study.saved import FORMAT


class _Summary(BaseModel):
    format: int = Field(le=FORMAT)
    name: str
    verdict: Verdict
    last_bar: str = Field(validation_alias=AliasPath("provenance", "data", "last"))


def index_entries(root: Path) -> list[IndexEntry]:
    """Every report under ``reports/``, each study's last one wherever it is, and every study that has only failed."""
    reports = root / "reports"
    waiting = {status.name: status for status in statuses(root)}
    found = (relative(path.parent, root) for path in reports.rglob("summary.json"))
    folders = {folder for folder in found if "/." not in folder} | {each.folder for each in waiting.values()}
    entries = []
    for folder in sorted(filter(None, folders)):
        page = Path(os.path.normpath(root / folder / REPORT))
        try:
            summary = _Summary.model_validate_json(page.with_name("summary.json").read_bytes())
            status, at = OK, pd.Timestamp(int(page.stat().st_mtime), unit="s", tz="UTC")
        except (OSError, ValidationError):
            continue  # Not ours, or not this release's.
        if (last := waiting.get(summary.name)) and last.folder in (folder, None):
            status, at = waiting.pop(summary.name).status, pd.Timestamp(last.at)
        way = relative(page, reports)
        link = page.as_uri() if os.path.isabs(way) else quote(os.fsencode(way))
        entries.append(IndexEntry(summary.name, summary.verdict, summary.last_bar, status, at, link))
    failed = [each for each in waiting.values() if each.status != OK]
    entries += [IndexEntry(each.name, None, None, each.status, pd.Timestamp(each.at), None) for each in failed]
    return sorted(entries, key=lambda entry: entry.name.casefold())
