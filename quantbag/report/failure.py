"""Marks the report that a failed step has left standing."""

import hashlib
import re
from pathlib import Path

from markupsafe import Markup

from quantbag import clock
from quantbag.report import figures
from quantbag.report.repeats import RECIPE
from quantbag.workspace.outputs import read_manifest, save_files, text_content

FAILURE_SLOT = Markup("<!--failure--><!--/failure-->")
_SLOT = re.compile("<!--failure-->.*?<!--/failure-->", re.DOTALL)
_NOTICE = Markup(
    '<!--failure--><p class="notice failure"><b>The last step failed</b>, at <time>{}</time>, so '
    "this page and its orders may be out of date. {}</p><!--/failure-->"
)


def mark_failed(page: Path, message: str) -> None:
    """Put a failure's message at the top of a report, if that is still as it was saved."""
    if page.name not in read_manifest(page.parent) or not page.is_file():
        return
    content = page.read_bytes()
    html = content.decode(errors="replace")
    if not _SLOT.search(html):
        return
    notice = _NOTICE.format(figures.moment(clock.now()), figures.shortened(message, 600))
    marked = _SLOT.sub(lambda slot: notice, html, count=1)
    as_read = {page.name: [hashlib.sha256(content).hexdigest()]}
    save_files(page.parent, {page.name: text_content(marked)}, stale=[RECIPE], beside=as_read)
