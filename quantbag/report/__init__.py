"""The saved result: the page, the tables and the charts.

The page is made of ``sections``, from the result's tables alone. matplotlib is imported only where
a picture is drawn.
"""

from quantbag.report.failure import mark_failed
from quantbag.report.index import refresh_index, save_index
from quantbag.report.rendering import notebook_html
from quantbag.report.saving import save, save_with_record

__all__ = [
    "mark_failed",
    "notebook_html",
    "refresh_index",
    "save",
    "save_index",
    "save_with_record",
]
