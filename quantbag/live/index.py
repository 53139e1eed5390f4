"""The rows of ``reports/index.html``."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from pydantic import AliasPath, BaseModel, Field, ValidationError

from quantbag.evidence import Verdict
from quantbag.live.status import OK, REPORT, relative, statuses
from quantbag.study.result.saved import FORMAT

FIGURES = ("alpha", "alpha_p_adjusted", "sharpe", "cagr", "max_drawdown")
LEAST_WAIT = pd.Timedelta(days=6)
BARS_OF_WAIT = 2.5
"""How long after its last bar a scheduled study is stale. A long weekend must not be enough."""


@dataclass(frozen=True)
class IndexEntry:
    """A study's row. What a study that has only ever failed lacks is None."""

    name: str
    verdict: Verdict | None
    last_bar: str | None
    status: str
    """``ok``, or the message with which the last step failed."""
    status_at: pd.Timestamp
    """When the last step or run ended, in UTC."""
    link: str | None
    """The report's URL, percent-encoded.

    It is relative to the index, or a ``file:`` URL on another drive.
    """
    best: str | None = None
    figures: Mapping[str, float | None] = field(default_factory=dict)
    """That model's ``FIGURES``, what it earned ``forward``, and the ``benchmark_cagr``."""
    stale_from: pd.Timestamp | None = None
    """For a study with a forward record: when its next bar will be long overdue."""
    diagnosis: str | None = None
    """The best model's."""
    confirms_from: str | None = None

    @property
    def failed(self) -> bool:
        return self.status != OK


class _Summary(BaseModel):
    format: int = Field(le=FORMAT)
    name: str
    verdict: Verdict
    first_bar: str = Field(validation_alias=AliasPath("provenance", "data", "first"))
    last_bar: str = Field(validation_alias=AliasPath("provenance", "data", "last"))
    bars: int = Field(gt=0, validation_alias=AliasPath("provenance", "data", "bars"))
    best: str | None = None
    diagnosis: dict[str, str | None] = {}
    confirms_from: str | None = None
    models: dict[str, dict[str, Any]] = Field(min_length=1)
    benchmark_cagr: float | None = Field(None, validation_alias=AliasPath("benchmark", "cagr"))
    forward: dict[str, dict[str, float | None]] | None = Field(
        None, validation_alias=AliasPath("forward", "pnl")
    )

    def entry(self, status: str, at: pd.Timestamp, link: str) -> IndexEntry:
        best = self.best or max(
            self.models, key=lambda model: self.models[model].get("alpha_t") or 0
        )
        figures = {name: self.models[best].get(name) for name in FIGURES} | {
            "benchmark_cagr": self.benchmark_cagr
        }
        stale_from = None
        if self.forward is not None:
            figures["forward"] = self.forward.get(best, {}).get("forward")
            stale_from = overdue_from(self.first_bar, self.last_bar, self.bars)
            stale_from = min(stale_from, at) if status.startswith("STALE") else stale_from
        return IndexEntry(
            *(self.name, self.verdict, self.last_bar, status, at, link, best, figures, stale_from),
            diagnosis=self.diagnosis.get(best),
            confirms_from=self.confirms_from,
        )


def overdue_from(first_bar: str, last_bar: str, n_bars: int) -> pd.Timestamp:
    """Return the time, in UTC, from which the bar after these is long overdue."""
    first = pd.to_datetime(first_bar, utc=True)
    last = pd.to_datetime(last_bar, utc=True)
    return last + max(LEAST_WAIT, (last - first) / n_bars * BARS_OF_WAIT).ceil("s")


def index_entries(root: Path) -> list[IndexEntry]:
    """Every report under ``reports/``, each study's last one wherever it is, and every study that
    has only failed.
    """
    reports = root / "reports"
    waiting = {status.name: status for status in statuses(root)}
    found = (relative(path.parent, root) for path in reports.rglob("summary.json"))
    folders = {folder for folder in found if "/." not in folder} | {
        each.folder for each in waiting.values()
    }
    entries = []
    for folder in sorted(filter(None, folders)):
        page = Path(os.path.normpath(root / folder / REPORT))
        try:
            summary = _Summary.model_validate_json(page.with_name("summary.json").read_bytes())
            status = OK
            at = pd.Timestamp(int(page.stat().st_mtime), unit="s", tz="UTC")
        except (OSError, ValidationError):
            continue  # Not ours, or not this release's.
        last = waiting.get(summary.name)
        if last and last.folder in (folder, None):
            status = waiting.pop(summary.name).status
            at = pd.Timestamp(last.at)
        way = relative(page, reports)
        link = page.as_uri() if os.path.isabs(way) else quote(os.fsencode(way))
        entries.append(summary.entry(status, at, link))
    failed = [each for each in waiting.values() if each.status != OK]
    entries += [
        IndexEntry(each.name, None, None, each.status, pd.Timestamp(each.at), None)
        for each in failed
    ]
    return sorted(entries, key=lambda entry: entry.name.casefold())
