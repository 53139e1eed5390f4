"""The workspace's seal: the date from which bars are held back for a confirmation."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from quantbag.errors import StudyError
from quantbag.workspace.registry_file import registry_path, timestamp, transaction


@dataclass(frozen=True)
class Seal:
    """A workspace's seal. ``qb.seal`` sets it.

    Attributes
    ----------
    date
        The first date that is sealed, as ``2020-01-01``.
    shown_until
        The last sealed date that the workspace has shown outside a confirmation, or None.
    confirmed
        Whether a confirmation has been made under it.
    """

    date: str
    shown_until: str | None = None
    confirmed: bool = False

    def __repr__(self) -> str:
        words = f"The bars from {self.date} on are sealed."
        if self.shown_until:
            words += (
                f" This workspace has already shown those up to {self.shown_until}, so only later "
                "ones can earn a confirmation's lower bar."
            )
        if self.confirmed:
            words += " A confirmation has seen them, so the next needs more."
        return words

    @property
    def last_open_date(self) -> str:
        """The day before ``date``."""
        return _days_after(self.date, -1)

    @property
    def first_unseen_date(self) -> str:
        """The first date that only confirmations have shown."""
        return _days_after(self.shown_until, 1) if self.shown_until else self.date


def read_seal(root: Path | None) -> Seal | None:
    """The seal of the workspace at ``root``, if there is a workspace and it has one."""
    if root is None or not registry_path(root).exists():
        return None
    with transaction(registry_path(root)) as db:
        return current_seal(db)


def place_seal(root: Path, date: str) -> Seal:
    """Set the workspace's seal, or move it where that regains nothing."""
    with transaction(registry_path(root), write=True) as db:
        old = current_seal(db)
        if old and old.date == date:
            return old
        if old:
            _check_move(old, date, _last_shown(db, except_under=None))
        db.execute("INSERT INTO seals VALUES (NULL, ?, ?)", (timestamp("microseconds"), date))
        return _seal_at(db, date)


def current_seal(db: sqlite3.Connection) -> Seal | None:
    row = db.execute("SELECT date FROM seals ORDER BY id DESC LIMIT 1").fetchone()
    return _seal_at(db, row["date"]) if row else None


def _seal_at(db: sqlite3.Connection, date: str) -> Seal:
    last_shown = _last_shown(db, except_under=date)
    confirmations = "SELECT 1 FROM runs WHERE kind = 'confirmation' AND sealed_from = ?"
    confirmed = db.execute(confirmations, (date,)).fetchone() is not None
    return Seal(date, last_shown if last_shown >= date else None, confirmed)


def _last_shown(db: sqlite3.Connection, except_under: str | None) -> str:
    """The last date of any run or screen, but for the confirmations under one seal; or "".

    Tickers are not told apart: one market's years say much about another's.
    """
    query = (
        "SELECT ifnull(max(last_bar), '') FROM (SELECT last_bar FROM screened UNION ALL"
        " SELECT last_bar FROM runs WHERE kind = 'try' OR sealed_from IS NOT ?)"
    )
    return str(db.execute(query, (except_under,)).fetchone()[0])[:10]


def _check_move(old: Seal, date: str, last_shown: str) -> None:
    """Refuse a move that would seal seen bars afresh, or pick among those already confirmed on."""
    if date > last_shown or (date > old.date and not old.confirmed):
        return
    raise StudyError(
        f"The seal cannot move from {old.date} to {date}, since this workspace has shown the bars "
        f"up to {last_shown}. It stays where it is. A new seal may start on "
        f"{_days_after(last_shown, 1)} or later."
    )


def _days_after(date: str, days: int) -> str:
    return str((pd.Timestamp(date) + pd.Timedelta(days=days)).date())
