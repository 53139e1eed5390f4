"""The steps of a research loop that belong to a workspace, and not to one study."""

import datetime as dt
import logging
import os

import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError
from quantbag.storage import workspace_root
from quantbag.study.fields import read_date
from quantbag.study.tries import tries_table
from quantbag.workspace.seals import Seal, place_seal

FURTHEST_AHEAD = pd.Timedelta(days=3653)
log = logging.getLogger(__name__)


def seal(date: str | dt.date, *, workspace: str | os.PathLike[str] = "") -> Seal:
    """Hold back everything known from a date on, until ``Study.confirm``.

    Runs, sweeps, stress tests, screens and event studies in the workspace then see nothing sealed.
    However many there are, the first confirmation needs only what a first try needs.

    Parameters
    ----------
    date
        The first sealed date, year first. A seal may move later until it has been confirmed on.
        Otherwise it may move only to bars that the workspace has never shown.
    workspace
        By default ``QUANTBAG_WORKSPACE``, else the current folder.

    Returns
    -------
    The ``Seal``.

    Examples
    --------
    >>> import quantbag as qb
    >>> qb.seal("2014-01-01")
    The bars from 2014-01-01 on are sealed.
    >>> qb.Study(models=["momentum"]).run(qb.sample_prices()).provenance["data"]["last"]
    '2013-12-31'
    """
    if workspace is None:
        raise StudyError("A seal is a fact of a workspace. Name a folder.")
    placed = place_seal(workspace_root(workspace), _whole_date(date))
    if placed.shown_until:
        log.warning("%r", placed)
    return placed


def _whole_date(date: str | dt.date) -> str:
    try:
        moment = pd.Timestamp(read_date(date)).tz_localize(None)
    except ValueError as error:
        raise StudyError(f"The seal's date: {error}") from None
    if moment != moment.normalize():
        raise StudyError(f"A seal starts with a whole day. Write {moment.date()}, with no time.")
    if moment.date() > (clock.now() + FURTHEST_AHEAD).date():
        raise StudyError(f"A seal from {moment.date()} would hold nothing back. Check the year.")
    return str(moment.date())


def runs(workspace: str | os.PathLike[str] = "") -> pd.DataFrame:
    """List every run recorded in a workspace, saved or not.

    Parameters
    ----------
    workspace
        By default ``QUANTBAG_WORKSPACE``, else the current folder.

    Returns
    -------
    A row for each run and model, oldest first: what ``changed`` since the last run of that name,
    its ``rank_ic``, ``gross_sharpe``, net ``sharpe``, ``turnover`` and ``break_even_bps``, and its
    ``diagnosis``. docs/research.md lists the other columns.

    Examples
    --------
    >>> import quantbag as qb
    >>> for horizon in (1, 5):
    ...     _ = qb.Study(models=["momentum"], horizon=horizon).run(qb.sample_prices())
    >>> qb.runs()["changed"].tolist()
    ['', 'horizon = 5']
    """
    return tries_table(workspace_root(workspace))
