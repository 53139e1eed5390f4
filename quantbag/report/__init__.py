"""The saved result: the page, the tables and the charts. matplotlib is imported only where something is drawn."""

import json
from collections.abc import Iterable
from pathlib import Path

from quantbag.live.forward import Forward, IndexEntry
from quantbag.report import tables
from quantbag.report.rendering import render
from quantbag.study import Findings
from quantbag.workspace.outputs import csv_content, save_files, text_content

__all__ = ["notebook_html", "save", "save_index"]

PAGE = "report.html"


def save(findings: Findings, folder: Path, *, forward: Forward | None = None) -> Path:
    """Write the page, the tables and the charts into ``folder``, and return the page's path.

    With ``forward``, the verdict is the one from when that record began.
    """
    from quantbag.report import page

    summary, plots = findings.to_dict(), page.main_plots(findings)
    files = {f"{name}.csv": csv_content(parts, findings.prices.index) for name, parts in findings.parts().items()}
    files["curves.csv"] = csv_content([findings.curves])
    if forward:
        summary |= {"verdict": forward.verdict.value, "sentence": forward.sentence, "forward": forward.to_dict()}
        files["signals.csv"] = csv_content([forward.signals])
    files |= {f"charts/{name}.png": png for name, png in page.pictures(findings, plots, forward).items()}
    files["summary.json"] = text_content(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    files[PAGE] = text_content(page.report_html(findings, plots, forward))
    save_files(Path(folder), files, stale="charts/*")
    return Path(folder) / PAGE


def notebook_html(findings: Findings) -> str:
    """The verdict and the table, with no style sheet or script that could touch the rest of a notebook."""
    return render("notebook.html", evidence=findings.evidence, table=tables.comparison(findings))


def save_index(path: Path, entries: Iterable[IndexEntry]) -> None:
    """Write the page that lists a workspace's studies."""
    save_files(path.parent, {path.name: text_content(render("index.html", entries=list(entries)))})
