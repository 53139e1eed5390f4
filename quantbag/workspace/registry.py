"""The record of every run in a workspace, and of the trials and looks among them. docs/formats.md
gives the format.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd

from quantbag.errors import QuantbagError, StorageError, TryAgainError
from quantbag.evidence import Look, Trial
from quantbag.storage import check_format, draft_of, locked, writing
from quantbag.workspace.trials import (
    ARRAYS,
    MarketReturns,
    drop_unused_arrays,
    keep_trial,
    load_trial,
)

FORMAT = 2
WAIT_SECONDS = 60.0
BATCH_BYTES = 16_000_000
SCHEMA = f"""
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, recorded_at TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL,
    identities TEXT NOT NULL, fingerprint TEXT NOT NULL, versions TEXT NOT NULL,
    first_bar TEXT NOT NULL, last_bar TEXT NOT NULL, summary TEXT
);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY, identity TEXT NOT NULL, label TEXT NOT NULL, horizon INTEGER NOT NULL,
    tradable INTEGER NOT NULL, {", ".join(f"{name} TEXT NOT NULL" for name in ARRAYS)}, tickers TEXT
);
CREATE TABLE looks (
    run INTEGER NOT NULL REFERENCES runs, model TEXT NOT NULL, trial INTEGER NOT NULL REFERENCES trials,
    last_time INTEGER NOT NULL, look INTEGER, returns TEXT, PRIMARY KEY (run, model)
);
CREATE TABLE arrays (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE INDEX trials_by_identity ON trials (identity);
CREATE INDEX looks_by_trial ON looks (trial, last_time);
CREATE INDEX looks_by_returns ON looks (returns);
PRAGMA user_version = {FORMAT};
"""


@dataclass(frozen=True)
class Recorded:
    """A recorded run, the workspace's other trials (read from disk as they are used), and the count
    of all trials.
    """

    run_id: int
    others: Sequence[Trial]
    n_trials: int
    look: Look
    opened: bool = False
    """Whether it showed returns that no look had shown."""


class Registry:
    """The runs of the workspace at ``root``.

    Any number of processes may share it; reading creates nothing.
    """

    def __init__(self, root: Path) -> None:
        self.path = Path(root) / "data" / "registry.sqlite"

    def record(
        self,
        *,
        name: str,
        spec: Mapping[str, Any],
        fingerprint: str,
        versions: Mapping[str, Any],
        identities: Mapping[str, str],
        trials: Mapping[str, Trial],
        market: pd.Series,
        once: bool = False,
        look: bool = True,
        within: int | None = None,
    ) -> Recorded:
        """Record a run whole or not at all, before its verdict is known, so that an interrupted
        look still counts.

        ``identities`` digests each model's strategy. ``market`` is the panel's equal-weight return
        on every bar, by which the same prices are recognised. With ``once``, an exact repeat of a
        run is that run. Returns never seen before open a look, or join the look ``within``.
        ``look`` is False for a step of a forward record, whose verdict nobody is shown.
        """
        key = (_to_json(spec), _to_json(identities), fingerprint)
        digests = {model: trial.digest() for model, trial in trials.items()}
        with _transaction(self.path, write=True) as db:
            if once and (run_id := _repeated(db, key, digests, look)):
                return self._recorded(db, run_id)
            now = datetime.now(UTC).isoformat(timespec="seconds")
            row = (
                now,
                name,
                *key,
                _to_json(versions),
                _stamp(market.index, 0),
                _stamp(market.index, -1),
            )
            run_id = (
                db.execute(
                    "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", row
                ).lastrowid
                or 0
            )
            prices = MarketReturns.of(market, spec.get("tickers", ()))
            new_look = within or _count_looks(db) + 1
            opened = False
            for model, trial in trials.items():
                continuing = None if look else name
                trial_id = keep_trial(db, identities[model], trial, prices, continuing)
                seen = db.execute(
                    "SELECT min(look) FROM looks WHERE returns = ?", (digests[model],)
                ).fetchone()[0]
                opened |= look and not seen
                entry = (
                    run_id,
                    model,
                    trial_id,
                    int(prices.times[-1]),
                    seen or (new_look if look else None),
                )
                db.execute("INSERT INTO looks VALUES (?, ?, ?, ?, ?, ?)", (*entry, digests[model]))
            drop_unused_arrays(db)
            return self._recorded(db, run_id, opened)

    def recorded(self, run_id: int) -> Recorded:
        """A run that was just recorded, in the light of those recorded since."""
        with _transaction(self.path) as db:
            return self._recorded(db, run_id)

    def _recorded(self, db: sqlite3.Connection, run_id: int, opened: bool = False) -> Recorded:
        own = "(SELECT trial FROM looks WHERE run = :run)"
        queries = (
            f"SELECT id FROM trials WHERE id NOT IN {own} ORDER BY id",
            f"SELECT DISTINCT trial FROM looks WHERE trial NOT IN {own}"
            " AND look IN (SELECT look FROM looks WHERE run = :run) ORDER BY trial",
        )
        others, peers = (
            _StoredTrials(self.path, [row[0] for row in db.execute(q, {"run": run_id})])
            for q in queries
        )
        latest = _count_looks(db)
        number = db.execute(
            "SELECT max(ifnull(look, ?)) FROM looks WHERE run = ?", (latest + 1, run_id)
        ).fetchone()[0]
        return Recorded(run_id, others, _count_trials(db), Look(number, latest, peers), opened)

    def conclude(self, run_id: int, summary: Mapping[str, Any]) -> None:
        """Store a recorded run's verdict and headline figures."""
        with _transaction(self.path, write=True) as db:
            self._find(db, run_id)
            db.execute("UPDATE runs SET summary = ? WHERE id = ?", (_to_json(summary), int(run_id)))

    def count_trials(self) -> int:
        with _transaction(self.path) as db:
            return _count_trials(db)

    def runs(self) -> pd.DataFrame:
        """A row for each run, oldest first, indexed by ``run_id``, with the top-level single values
        of its summary.

        ``verdict`` is missing for a run that never concluded.
        """
        columns = ["run_id", "recorded_at", "name", "first_bar", "last_bar", "models", "verdict"]
        with _transaction(self.path) as db:
            runs = [_describe(row) for row in db.execute("SELECT * FROM runs ORDER BY id")]
        rows = [
            {
                key: value
                for key, value in run["summary"].items()
                if not isinstance(value, dict | list)
            }
            | {key: run[key] for key in columns[:5]}
            | {"models": ", ".join(run["identities"])}
            for run in runs
        ]
        table = pd.DataFrame(rows)
        return table.reindex(columns=list(dict.fromkeys([*columns, *table.columns]))).set_index(
            "run_id"
        )

    def run(self, run_id: int) -> dict[str, Any]:
        """All that is recorded of a run but its returns. ``trials`` numbers each model's trial."""
        with _transaction(self.path) as db:
            run = _describe(self._find(db, run_id))
            looks = db.execute(
                "SELECT model, trial FROM looks WHERE run = ? ORDER BY rowid", (run["run_id"],)
            )
            return run | {"trials": {look["model"]: look["trial"] for look in looks}}

    def trial(self, trial_id: int) -> Trial:
        with _transaction(self.path) as db:
            return load_trial(db, trial_id, {})

    def compare(self, run_ids: Sequence[int]) -> pd.DataFrame:
        """A column for each run: the settings, data and versions that differ, then every figure of
        the summaries.
        """
        runs = {run_id: self.run(run_id) for run_id in run_ids}
        facts = ("name", "first_bar", "last_bar", "fingerprint", "versions")
        settings = _side_by_side(
            {i: run["spec"] | {key: run[key] for key in facts} for i, run in runs.items()}
        )
        figures = _side_by_side({i: run["summary"] for i, run in runs.items()})
        differing = {
            key: values for key, values in settings.items() if len(set(map(_to_json, values))) > 1
        }
        rows = [*differing.items(), *figures.items()]
        index = pd.Index([key for key, _ in rows], name="item")
        columns = pd.Index(list(runs), name="run_id")
        return pd.DataFrame(
            [values for _, values in rows], index=index, columns=columns, dtype=object
        )

    def _find(self, db: sqlite3.Connection, run_id: int) -> sqlite3.Row:
        row: sqlite3.Row | None = db.execute(
            "SELECT * FROM runs WHERE id = ?", (str(run_id),)
        ).fetchone()
        if row is None:
            raise QuantbagError(
                f"{self.path} has no run {run_id}. `quantbag runs` lists those it has."
            )
        return row


class _StoredTrials(Sequence[Trial]):
    """Trials read a batch at a time, so that thousands neither fill memory nor keep other processes
    waiting.
    """

    def __init__(self, path: Path, ids: list[int]) -> None:
        self._path = path
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, position: int) -> Trial: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Trial]: ...
    def __getitem__(self, position: int | slice) -> Trial | Sequence[Trial]:
        if isinstance(position, slice):
            return _StoredTrials(self._path, self._ids[position])
        return next(iter(_StoredTrials(self._path, [self._ids[position]])))

    def __iter__(self) -> Iterator[Trial]:
        waiting = self._ids[::-1]
        while waiting:
            batch = []
            size = 0
            with _transaction(self._path) as db:
                arrays: dict[str, bytes] = {}
                while waiting and size < BATCH_BYTES:
                    batch.append(load_trial(db, waiting.pop(), arrays))
                    size += 32 * len(batch[-1].returns)
            yield from batch


@contextmanager
def _transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction, rolled back unless it ends well.

    A registry that does not exist reads as an empty one.
    """
    try:
        with writing(path):
            if write and not path.exists():
                _create(path)
            db = (
                sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None)
                if path.exists()
                else _empty()
            )
        with closing(db):
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            found = db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path, found, FORMAT)
            if found < 1:
                raise sqlite3.DatabaseError("it is empty or not a quantbag registry")
            if write and found == 1:
                _migrate(db)
            yield db
            db.commit()
    except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise TryAgainError(
                f"{path} is in use by another process. Try again when it has finished."
            ) from error
        if code in (
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR,
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_CANTOPEN,
        ):
            raise StorageError(
                f"Cannot use {path}: {error}. Free some space or check its permissions."
            ) from error
        raise StorageError(
            f"{path} is damaged: {error}. It was left untouched. Restore it from a backup, or "
            "move it away to start again; verdicts will then no longer allow for the trials in "
            "it."
        ) from error


def _empty() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.executescript(SCHEMA)
    return db


def _create(path: Path) -> None:
    """The file appears with its tables in it, so an empty one is always damage and never a fresh
    start.
    """
    with locked(path.with_suffix(".lock"), f"creating {path}", WAIT_SECONDS):
        if not path.exists():
            Path(f"{path}-journal").unlink(
                missing_ok=True
            )  # SQLite would replay a removed registry's into this one.
            draft = draft_of(path)
            try:
                with closing(sqlite3.connect(draft, isolation_level=None)) as db:
                    db.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {SCHEMA} COMMIT;")
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def _migrate(db: sqlite3.Connection) -> None:
    """Version 1 kept no looks, and could not tell a scheduled step from a rerun.

    Each run that began a trial is one.
    """
    for table, column in (
        ("trials", "tickers TEXT"),
        ("looks", "look INTEGER"),
        ("looks", "returns TEXT"),
    ):
        db.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    db.execute("CREATE INDEX looks_by_returns ON looks (returns)")
    numbers: dict[int, int] = {}
    for trial, run, reach in db.execute(
        "SELECT trial, min(run), max(last_time) FROM looks GROUP BY 1 ORDER BY 2"
    ).fetchall():
        db.execute(
            "UPDATE looks SET look = ?, returns = CASE WHEN last_time = ? THEN ? END WHERE trial "
            "= ?",
            (
                numbers.setdefault(run, len(numbers) + 1),
                reach,
                load_trial(db, trial, {}).digest(),
                trial,
            ),
        )
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _repeated(
    db: sqlite3.Connection, key: tuple[str, ...], digests: Mapping[str, str], look: bool
) -> int | None:
    """The newest run with these settings and prices, if it gave these returns too."""
    same = "SELECT max(id) FROM runs WHERE spec = ? AND identities = ? AND fingerprint = ?"
    run_id: int | None = db.execute(same, key).fetchone()[0]
    rows = db.execute(
        "SELECT model, returns FROM looks WHERE run = ? AND (look OR NOT ?)", (run_id, look)
    )
    return run_id if dict(map(tuple, rows)) == digests else None


def _count_trials(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM trials").fetchone()[0])


def _count_looks(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT ifnull(max(look), 0) FROM looks").fetchone()[0])


def _describe(row: sqlite3.Row) -> dict[str, Any]:
    plain = {
        key: row[key] for key in ("recorded_at", "name", "first_bar", "last_bar", "fingerprint")
    }
    nested = {
        key: json.loads(row[key] or "{}") for key in ("spec", "identities", "versions", "summary")
    }
    return {"run_id": row["id"], **plain, **nested}


def _side_by_side(records: Mapping[int, Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each dotted key of any record, with its value in every record."""
    flat = [dict(_flatten(record)) for record in records.values()]
    return {key: [record.get(key) for record in flat] for record in flat for key in record}


def _flatten(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _stamp(index: pd.DatetimeIndex, row: int) -> str:
    return str(index[row].date() if index.is_normalized else index[row])


def _to_json(value: Any) -> str:
    return json.dumps(
        value, sort_keys=True, default=lambda v: v.item() if isinstance(v, np.generic) else str(v)
    )
