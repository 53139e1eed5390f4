"""Joins a result to the report, which lies a layer above it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from quantbag.storage import user_path
from quantbag.study.result.result import Result, open_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ReportPublisher:
    """Imports the report only when one is wanted."""

    def save(self, result: Result, folder: Path, file_type: str) -> Path:
        from quantbag import report

        return report.save_with_record(result, folder, file_type=file_type)

    def notebook_html(self, result: Result) -> str:
        from quantbag import report

        return report.notebook_html(result)

    def plot(self, result: Result, ax: "Axes | None") -> "Axes":
        from quantbag.report import charts

        return charts.equity(result, ax)


def with_report(result: Result) -> Result:
    """Let a result be saved and shown. Every result that reaches a user passes through here."""
    return replace(result, publisher=ReportPublisher())


def load_result(folder: str | os.PathLike[str]) -> Result:
    """Open a saved result, with no refit and no pickle.

    Parameters
    ----------
    folder
        Where ``Result.save`` or the command line wrote it, such as ``reports/amzn``.

    Returns
    -------
    A ``Result`` with the verdict, figures and tables as they were saved, which can be drawn and
    saved again. It has no prices, features or models. A file that has changed since it was saved is
    refused.

    Examples
    --------
    >>> import quantbag as qb
    >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
    >>> page = result.save("reports/momentum")
    >>> qb.load_result("reports/momentum").models
    ['momentum']
    """
    return open_result(user_path(folder), ReportPublisher())
