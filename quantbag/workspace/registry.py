"""The record of every run in a workspace, and of the distinct trials among them. docs/evidence.md gives the format."""

import hashlib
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
from quantbag.evidence.means import rms
from quantbag.evidence.trial import COLUMNS, Trial, microseconds
from quantbag.storage import check_format, locked, write_atomically, writing
from quantbag.timing import Floats, Ints

FORMAT = 1
WAIT_SECONDS = 60.0
BATCH_BYTES = 16_000_000
ARRAYS = ("times", *COLUMNS, "market_times", "market")
SCHEMA = f"""
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, recorded_at TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL,
    identities TEXT NOT NULL, fingerprint TEXT NOT NULL, versions TEXT NOT NULL,
    first_bar TEXT NOT NULL, last_bar TEXT NOT NULL, summary TEXT
);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY, identity TEXT NOT NULL, label TEXT NOT NULL, horizon INTEGER NOT NULL,
    tradable INTEGER NOT NULL, {", ".join(f"{name} TEXT NOT NULL" for name in ARRAYS)}
);
CREATE TABLE looks (
    run INTEGER NOT NULL REFERENCES runs, model TEXT NOT NULL, trial INTEGER NOT NULL REFERENCES trials,
    last_time INTEGER NOT NULL, PRIMARY KEY (run, model)
);
CREATE TABLE arrays (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE INDEX trials_by_identity ON trials (identity);
CREATE INDEX looks_by_trial ON looks (trial, last_time);
PRAGMA user_version = {FORMAT};
"""


@dataclass(frozen=True)
class Recorded:
    """A recorded run, the workspace's other trials (read from disk as they are used), and the count of all trials."""

    run_id: int
    others: Sequence[Trial]
    n_trials: int


class Registry:
    """The runs of the workspace at ``root``. Any number of processes may share it; reading creates nothing."""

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
    ) -> Recorded:
        """Record a run whole or not at all, before its verdict is known, so that an interrupted look still counts.

        ``identities`` digests, by model, all that defines a trial but the data's values and last bar. ``market`` is the
        panel's equal-weight return on every bar, by which the same data are recognised. With ``once``, a run with the
        same ``spec``, ``identities`` and ``fingerprint`` as an earlier one is that run.
        """
        key = (_to_json(spec), _to_json(identities), fingerprint)
        with _transaction(self.path, write=True) as db:
            same = "SELECT max(id) FROM runs WHERE spec = ? AND identities = ? AND fingerprint = ?"
            run_id: Any = db.execute(same, key).fetchone()[0] if once else None
            if run_id is None:
                now = datetime.now(UTC).isoformat(timespec="seconds")
                row = (now, name, *key, _to_json(versions), _stamp(market.index, 0), _stamp(market.index, -1))
                run_id = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", row).lastrowid
                _record_trials(db, run_id, identities, trials, market)
            rest = "SELECT id FROM trials WHERE id NOT IN (SELECT trial FROM looks WHERE run = ?) ORDER BY id"
            others = [row["id"] for row in db.execute(rest, (run_id,))]
            return Recorded(run_id, _StoredTrials(self.path, others), _count_trials(db))

    def conclude(self, run_id: int, summary: Mapping[str, Any]) -> None:
        """Store a recorded run's verdict and headline figures."""
        with _transaction(self.path, write=True) as db:
            self._find(db, run_id)
            db.execute("UPDATE runs SET summary = ? WHERE id = ?", (_to_json(summary), int(run_id)))

    def count_trials(self) -> int:
        with _transaction(self.path) as db:
            return _count_trials(db)

    def runs(self) -> pd.DataFrame:
        """A row for each run, oldest first, indexed by ``run_id``, with the top-level single values of its summary.

        ``verdict`` is missing for a run that never concluded.
        """
        columns = ["run_id", "recorded_at", "name", "first_bar", "last_bar", "models", "verdict"]
        with _transaction(self.path) as db:
            runs = [_describe(row) for row in db.execute("SELECT * FROM runs ORDER BY id")]
        rows = [
            {key: value for key, value in run["summary"].items() if not isinstance(value, dict | list)}
            | {key: run[key] for key in columns[:5]}
            | {"models": ", ".join(run["identities"])}
            for run in runs
        ]
        table = pd.DataFrame(rows)
        return table.reindex(columns=list(dict.fromkeys([*columns, *table.columns]))).set_index("run_id")

    def run(self, run_id: int) -> dict[str, Any]:
        """All that is recorded of a run but its returns. ``trials`` numbers each model's trial."""
        with _transaction(self.path) as db:
            run = _describe(self._find(db, run_id))
            looks = db.execute("SELECT model, trial FROM looks WHERE run = ? ORDER BY rowid", (run["run_id"],))
            return run | {"trials": {look["model"]: look["trial"] for look in looks}}

    def compare(self, run_ids: Sequence[int]) -> pd.DataFrame:
        """A column for each run: the settings, data and versions that differ, then every figure of the summaries."""
        runs = {run_id: self.run(run_id) for run_id in run_ids}
        facts = ("name", "first_bar", "last_bar", "fingerprint", "versions")
        settings = _side_by_side({i: run["spec"] | {key: run[key] for key in facts} for i, run in runs.items()})
        figures = _side_by_side({i: run["summary"] for i, run in runs.items()})
        differing = {key: values for key, values in settings.items() if len(set(map(_to_json, values))) > 1}
        rows = [*differing.items(), *figures.items()]
        index, columns = pd.Index([key for key, _ in rows], name="item"), pd.Index(list(runs), name="run_id")
        return pd.DataFrame([values for _, values in rows], index=index, columns=columns, dtype=object)

    def _find(self, db: sqlite3.Connection, run_id: int) -> sqlite3.Row:
        row: sqlite3.Row | None = db.execute("SELECT * FROM runs WHERE id = ?", (str(run_id),)).fetchone()
        if row is None:
            raise QuantbagError(f"{self.path} has no run {run_id}. `quantbag runs` lists those it has.")
        return row


class _StoredTrials(Sequence[Trial]):
    """Trials read a batch at a time, so that thousands neither fill memory nor keep other processes waiting."""

    def __init__(self, path: Path, ids: list[int]) -> None:
        self._path, self._ids = path, ids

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
            batch, size = [], 0
            with _transaction(self._path) as db:
                arrays: dict[str, bytes] = {}
                while waiting and size < BATCH_BYTES:
                    batch.append(_load_trial(db, waiting.pop(), arrays))
                    size += 32 * len(batch[-1].returns)
            yield from batch


@contextmanager
def _transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction, rolled back unless it ends well. A registry that does not exist reads as an empty one."""
    try:
        with writing(path):
            if write and not path.exists():
                _create(path)
            db = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None) if path.exists() else _empty()
        with closing(db):
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            found = db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path, found, FORMAT)
            if found < 1:
                raise sqlite3.DatabaseError("it is empty or not a quantbag registry")
            yield db
            db.commit()
    except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise TryAgainError(f"{path} is in use by another process. Try again when it has finished.") from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise StorageError(f"Cannot use {path}: {error}. Free some space or check its permissions.") from error
        raise StorageError(
            f"{path} is damaged: {error}. It was left untouched. Restore it from a backup, or move it away to start "
            "again; verdicts will then no longer allow for the trials in it."
        ) from error


def _empty() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.executescript(SCHEMA)
    return db


def _create(path: Path) -> None:
    """The file appears with its tables in it, so an empty one is always damage and never a fresh start."""
    with locked(path.with_suffix(".lock"), f"creating {path}", WAIT_SECONDS), closing(_empty()) as db:
        if not path.exists():
            Path(f"{path}-journal").unlink(missing_ok=True)  # SQLite would replay a removed registry's into this one.
            write_atomically(path, db.serialize())


def _count_trials(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM trials").fetchone()[0])


def _record_trials(
    db: sqlite3.Connection, run_id: int, identities: Mapping[str, str], trials: Mapping[str, Trial], market: pd.Series
) -> None:
    """Tie each model to its trial, and keep one copy of each trial's returns: the one that reaches furthest."""
    times, returns = microseconds(market.index), np.nan_to_num(market.to_numpy(float), posinf=0.0)
    market_digests = [_store(db, times), _store(db, returns)]
    for model, trial in trials.items():
        trial_id, furthest = _match(db, identities[model], times, returns)
        if furthest:
            arrays = [microseconds(trial.returns.index), *(trial.returns[name].to_numpy(float) for name in COLUMNS)]
            digests = [*(_store(db, array) for array in arrays), *market_digests]
            row = (trial_id, identities[model], trial.label, int(trial.horizon), bool(trial.tradable), *digests)
            trial_id = db.execute(f"REPLACE INTO trials VALUES ({', '.join('?' * len(row))})", row).lastrowid
        db.execute("INSERT INTO looks VALUES (?, ?, ?, ?)", (run_id, model, trial_id, int(times[-1])))
    in_use = " UNION ".join(f"SELECT {name} FROM trials" for name in ARRAYS)
    db.execute(f"DELETE FROM arrays WHERE digest IN (SELECT digest FROM arrays EXCEPT SELECT * FROM ({in_use}))")


def _match(db: sqlite3.Connection, identity: str, times: Ints, market: Floats) -> tuple[int | None, bool]:
    """The trial that a run repeats or extends, else None; and whether the run reaches as far as any of that trial."""
    last = int(times[-1])
    candidates = db.execute(
        "SELECT id, market_times, market, max(last_time) AS reach, max(last_time = ?) AS repeated"
        " FROM trials JOIN looks ON trial = id WHERE identity = ? GROUP BY id ORDER BY repeated DESC, reach DESC, id",
        (last, identity),
    )
    for row in candidates.fetchall():
        stored = np.frombuffer(_load(db, row["market_times"]), "<i8"), np.frombuffer(_load(db, row["market"]), "<f8")
        if _same_data(times, market, *stored):
            if row["repeated"] or last > row["reach"]:
                return row["id"], last >= row["reach"]
            break
    return None, True


def _same_data(times: Ints, market: Floats, old_times: Ints, old_market: Floats) -> bool:
    """Whether two markets agree up to the earlier last bar, but for rounding and a few bars revised, added or dropped.

    Doubt makes a new trial, which costs little: the verdict counts near copies as hardly more than one.
    """
    _, rows, old_rows = np.intersect1d(times, old_times, assume_unique=True, return_indices=True)
    if not len(rows):
        return False
    end = min(times[-1], old_times[-1])
    unmatched = int((times <= end).sum() + (old_times <= end).sum()) - 2 * len(rows)
    change, scale = market[rows] - old_market[old_rows], rms(old_market[old_rows])
    revised = unmatched + int((abs(change) > 0.05 * scale).sum())
    return revised <= max(3, 0.01 * len(rows)) and rms(change) <= 0.25 * scale


def _store(db: sqlite3.Connection, array: Floats | Ints) -> str:
    content = array.astype(array.dtype.newbyteorder("<")).tobytes()
    digest = hashlib.sha256(content).hexdigest()
    db.execute("INSERT OR IGNORE INTO arrays VALUES (?, ?)", (digest, content))
    return digest


def _load(db: sqlite3.Connection, digest: str) -> bytes:
    row = db.execute("SELECT CAST(content AS BLOB) FROM arrays WHERE digest = ?", (digest,)).fetchone()
    if row is None or hashlib.sha256(row[0]).hexdigest() != digest:
        raise sqlite3.DatabaseError("stored returns do not match their checksum")
    return bytes(row[0])


def _load_trial(db: sqlite3.Connection, trial_id: int, arrays: dict[str, bytes]) -> Trial:
    """A trial, indexed by UTC time without a zone. ``arrays`` keeps what is loaded, since trials share much of it."""
    row = db.execute("SELECT * FROM trials WHERE id = ?", (trial_id,)).fetchone()
    if row is None:
        raise sqlite3.DatabaseError(f"trial {trial_id} has gone")
    arrays |= {digest: _load(db, digest) for digest in {row[name] for name in ARRAYS[:4]} if digest not in arrays}
    values = np.array([np.frombuffer(arrays[row[name]], "<f8") for name in COLUMNS])
    index = pd.DatetimeIndex(np.frombuffer(arrays[row["times"]], "<M8[us]"), name="time")
    returns = pd.DataFrame(values.T, index=index, columns=COLUMNS, copy=False)
    return Trial(row["label"], returns, row["horizon"], bool(row["tradable"]))


def _describe(row: sqlite3.Row) -> dict[str, Any]:
    plain = {key: row[key] for key in ("recorded_at", "name", "first_bar", "last_bar", "fingerprint")}
    nested = {key: json.loads(row[key] or "{}") for key in ("spec", "identities", "versions", "summary")}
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
    return json.dumps(value, sort_keys=True, default=lambda v: v.item() if isinstance(v, np.generic) else str(v))
