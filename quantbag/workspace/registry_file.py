"""The registry's SQLite file: its schema, transactions and migrations. See docs/formats.md."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from quantbag.errors import QuantbagError, StorageError, TryAgainError
from quantbag.storage import check_format, draft_of, locked, writing
from quantbag.workspace.trials import load_trial

FORMAT = 3
WAIT_SECONDS = 60.0
_VERSION_2 = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, recorded_at TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL,
    identities TEXT NOT NULL, fingerprint TEXT NOT NULL, versions TEXT NOT NULL,
    first_bar TEXT NOT NULL, last_bar TEXT NOT NULL, summary TEXT
);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY, identity TEXT NOT NULL, label TEXT NOT NULL, horizon INTEGER NOT NULL,
    tradable INTEGER NOT NULL, times TEXT NOT NULL, net TEXT NOT NULL, excess TEXT NOT NULL,
    comparator TEXT NOT NULL, market_times TEXT NOT NULL, market TEXT NOT NULL, tickers TEXT
);
CREATE TABLE looks (
    run INTEGER NOT NULL REFERENCES runs, model TEXT NOT NULL,
    trial INTEGER NOT NULL REFERENCES trials, last_time INTEGER NOT NULL, look INTEGER,
    returns TEXT, PRIMARY KEY (run, model)
);
CREATE TABLE arrays (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE INDEX trials_by_identity ON trials (identity);
CREATE INDEX looks_by_trial ON looks (trial, last_time);
CREATE INDEX looks_by_returns ON looks (returns);
"""
_ADDED_IN_3 = """
ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'try';
ALTER TABLE runs ADD COLUMN sealed_from TEXT;
ALTER TABLE runs ADD COLUMN confirms_from TEXT;
ALTER TABLE trials ADD COLUMN confirms INTEGER NOT NULL DEFAULT 0;
CREATE TABLE seals (id INTEGER PRIMARY KEY, recorded_at TEXT NOT NULL, date TEXT NOT NULL);
CREATE TABLE screened (
    digest TEXT PRIMARY KEY, recorded_at TEXT NOT NULL, name TEXT NOT NULL,
    horizon INTEGER NOT NULL, first_bar TEXT NOT NULL, last_bar TEXT NOT NULL,
    times TEXT NOT NULL, returns TEXT NOT NULL, market TEXT NOT NULL
);
PRAGMA user_version = 3;
"""
SCHEMA = _VERSION_2 + _ADDED_IN_3
_UNUSABLE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)


def registry_path(root: Path) -> Path:
    return Path(root) / "data" / "registry.sqlite"


def timestamp(precision: str = "seconds") -> str:
    """The time now, as the column ``recorded_at`` holds it."""
    return datetime.now(UTC).isoformat(timespec=precision)


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open one transaction, which is rolled back unless it ends well.

    A registry that does not exist reads as an empty one. One of an earlier version is migrated by
    the first write; until then each reading migrates a copy in memory.
    """
    try:
        with closing(_connect(path, write)) as db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path, version, FORMAT)
            if version < 1:
                raise sqlite3.DatabaseError("it is empty or not a quantbag registry")
            if write or version == FORMAT:
                _migrate(db, version)
                yield db
                db.commit()
            else:
                with closing(_open(":memory:")) as copy:
                    db.backup(copy)
                    _migrate(copy, version)
                    yield copy
    except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
        raise _explained(path, error) from error


def _explained(path: Path, error: Exception) -> QuantbagError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return TryAgainError(
            f"{path} is in use by another process. Try again when it has finished."
        )
    if code in _UNUSABLE:
        return StorageError(
            f"Cannot use {path}: {error}. Free some space or check its permissions."
        )
    return StorageError(
        f"{path} is damaged: {error}. It was left untouched. Restore it from a backup, or move it "
        "away to start again; verdicts will then no longer allow for the trials in it."
    )


def _connect(path: Path, write: bool) -> sqlite3.Connection:
    with writing(path):
        if write and not path.exists():
            _create(path)
        if path.exists():
            return _open(path)
    empty = _open(":memory:")
    empty.executescript(SCHEMA)
    return empty


def _open(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None)
    db.row_factory = sqlite3.Row
    return db


def _create(path: Path) -> None:
    """Make the file appear with its tables in it, so that an empty one is always damage."""
    with locked(path.with_suffix(".lock"), f"creating {path}", WAIT_SECONDS):
        if path.exists():
            return
        # SQLite would replay a removed registry's journal into this one.
        Path(f"{path}-journal").unlink(missing_ok=True)
        draft = draft_of(path)
        try:
            with closing(_open(draft)) as db:
                db.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {SCHEMA} COMMIT;")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _migrate(db: sqlite3.Connection, version: int) -> None:
    if version < 2:
        _add_looks(db)
    if version < 3:
        # One at a time, since executescript would end the transaction.
        for statement in _ADDED_IN_3.split(";"):
            db.execute(statement)


def _add_looks(db: sqlite3.Connection) -> None:
    """Bring version 1 up to 2, counting a look for each run that began a trial.

    It kept no looks, and could not tell a scheduled step from a rerun.
    """
    db.execute("ALTER TABLE trials ADD COLUMN tickers TEXT")
    db.execute("ALTER TABLE looks ADD COLUMN look INTEGER")
    db.execute("ALTER TABLE looks ADD COLUMN returns TEXT")
    db.execute("CREATE INDEX looks_by_returns ON looks (returns)")
    beginnings = "SELECT trial, min(run), max(last_time) FROM looks GROUP BY 1 ORDER BY 2"
    looks_by_run: dict[int, int] = {}
    for trial, run, reach in db.execute(beginnings).fetchall():
        look = looks_by_run.setdefault(run, len(looks_by_run) + 1)
        db.execute(
            "UPDATE looks SET look = ?, returns = CASE WHEN last_time = ? THEN ? END"
            " WHERE trial = ?",
            (look, reach, load_trial(db, trial, {}).digest(), trial),
        )
