"""The saved result: the page, the tables and the charts."""

import json
from html import escape
from pathlib import Path
from typing import Any

from quantbag.study import HEADLINE, Findings
from quantbag.workspace.outputs import csv_content, save_files, text_content

TABLES = ("predictions", "curves", "weights", "equity", "trades")


def save(findings: Findings, folder: Path, *, forward: Any = None) -> Path:
    files = {f"{name}.csv": csv_content(getattr(findings, name)) for name in TABLES}
    files["summary.json"] = text_content(json.dumps(findings.to_dict(), indent=2, allow_nan=False) + "\n")
    files["report.html"] = text_content(f"<!doctype html><meta charset=utf-8>{notebook_html(findings)}")
    save_files(folder, files, stale="charts/*")
    return folder / "report.html"


def notebook_html(findings: Findings) -> str:
    return f"<p>{escape(findings.evidence.sentence)}</p>{findings.summary[list(HEADLINE)].to_html()}"
