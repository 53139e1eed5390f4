"""The record of every run in a workspace, and of the trials and looks among them."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd

from quantbag.errors import QuantbagError
from quantbag.evidence import Look, Trial
from quantbag.workspace.registry_file import registry_path, timestamp, transaction
from quantbag.workspace.screens import load_screened, screened_between, screened_under_a_seal
from quantbag.workspace.seals import current_seal
from quantbag.workspace.trials import (
    MarketReturns,
    Written,
    drop_unused_arrays,
    keep_trial,
    load_trial,
)

BATCH_BYTES = 16_000_000
TRY = "try"
CONFIRMATION = "confirmation"
UPDATE = "update"
"""A step of a forward record, on sealed bars for which a confirmation has been counted."""
_LOOKS = "looks JOIN trials ON trial = trials.id"
_NOT_ITS_OWN = "id NOT IN (SELECT trial FROM looks WHERE run = :run)"
AtHand = Mapping[int, Trial]
"""Stored trials that are in memory, by number."""


@dataclass(frozen=True, eq=False)
class Entry:
    """A run, as it is handed to the registry."""

    name: str
    spec: Mapping[str, Any]
    fingerprint: str
    versions: Mapping[str, Any]
    identities: Mapping[str, str]
    """A digest of each model's strategy."""
    trials: Mapping[str, Trial]
    market: pd.Series
    """The panel's equal-weight return on every bar, by which the same prices are recognised."""

    @cached_property
    def digests(self) -> dict[str, str]:
        return {model: trial.digest() for model, trial in self.trials.items()}


@dataclass(frozen=True)
class Recorded:
    """A recorded run, with what its verdict must allow for."""

    run_id: int
    others: Sequence[Trial]
    """The other trials, read from disk as they are used. Confirmations are a family apart."""
    n_trials: int
    look: Look
    opened: bool = False
    """Whether it showed returns that no look had shown."""


class Registry:
    """The runs of the workspace at ``root``.

    Any number of processes may share it; reading creates nothing.
    """

    def __init__(self, root: Path) -> None:
        self.path = registry_path(root)

    def record(
        self,
        entry: Entry,
        *,
        once: bool = False,
        look: bool = True,
        confirms_from: str | None = None,
    ) -> Recorded:
        """Record a run whole or not at all, before its verdict, so that an interrupted look counts.

        With ``once``, an exact repeat of a run is that run. Returns never seen before open a look.
        ``look`` is False for a step of a forward record, whose verdict nobody is shown. A
        confirmation gives the date that it ``confirms_from``.
        """
        row = _row_of(entry, confirms_from)
        with transaction(self.path, write=True) as db:
            repeated = _repeated(db, row, entry.digests, look) if once else None
            if repeated:
                return self._recorded(db, repeated)
            new_look = _count_looks(db, confirms_from is not None) + 1 if look else None
            run_id, opened = _insert(db, Written(), entry, row, new_look)
            drop_unused_arrays(db)
            return self._recorded(db, run_id, opened)

    def record_together(self, entries: Sequence[Entry]) -> list[Recorded]:
        """Record runs as one look, all or none.

        They are judged together, so the ``others`` and ``peers`` of each include its own trials.
        Runs that stand alike share one ``Look``.
        """
        with transaction(self.path, write=True) as db:
            new_look = _count_looks(db, confirms=False) + 1
            written = Written()
            run_ids = [_insert(db, written, one, _row_of(one), new_look)[0] for one in entries]
            drop_unused_arrays(db)
            trial_ids = [row[0] for row in db.execute("SELECT id FROM trials WHERE NOT confirms")]
            all_trials = _StoredTrials(self.path, trial_ids, at_hand=written.trials)
            looks: dict[Any, Look] = {}
            records = []
            for run_id in run_ids:
                run = self._find(db, run_id)
                numbers = db.execute("SELECT look FROM looks WHERE run = ?", (run_id,))
                standing = frozenset(row[0] for row in numbers), *_screened_on_its_dates(db, run)
                if standing not in looks:
                    looks[standing] = self._look(db, run, with_its_own=True, at_hand=written.trials)
                records.append(Recorded(run_id, all_trials, len(trial_ids), looks[standing]))
            return records

    def _recorded(self, db: sqlite3.Connection, run_id: int, opened: bool = False) -> Recorded:
        run = self._find(db, run_id)
        confirms = run["kind"] != TRY
        query = f"SELECT id FROM trials WHERE confirms = :confirms AND {_NOT_ITS_OWN} ORDER BY id"
        others = [row[0] for row in db.execute(query, {"run": run_id, "confirms": confirms})]
        look = self._look(db, run, with_its_own=False)
        n_trials = _count_trials(db, confirms)
        return Recorded(run_id, _StoredTrials(self.path, others), n_trials, look, opened)

    def _look(
        self,
        db: sqlite3.Connection,
        run: sqlite3.Row,
        with_its_own: bool,
        at_hand: AtHand | None = None,
    ) -> Look:
        """Where a run stands among the looks. Its own trials may be among its ``peers``."""
        confirms = run["kind"] != TRY
        latest = _count_looks(db, confirms)
        values = {"run": run["id"], "confirms": confirms, "next": latest + 1, "own": with_its_own}
        of_same_look = (
            f"SELECT DISTINCT id FROM {_LOOKS} WHERE confirms = :confirms"
            f" AND (:own OR {_NOT_ITS_OWN}) AND look IN (SELECT look FROM looks WHERE run = :run)"
            " ORDER BY id"
        )
        peers = [row[0] for row in db.execute(of_same_look, values)]
        its_number = "SELECT max(ifnull(look, :next)) FROM looks WHERE run = :run"
        screened = [] if confirms else _screened_on_its_dates(db, run)
        seal = current_seal(db) if run["sealed_from"] and not confirms else None
        # A seal gives nothing back: what was screened before it still counts.
        free = screened_under_a_seal(db) if seal else set()
        counted = [test for test in screened if test not in free]
        number = db.execute(its_number, values).fetchone()[0]
        first_looks = (
            f"SELECT min(look) AS first, id FROM {_LOOKS} WHERE confirms = ? AND look < ?"
            " GROUP BY id ORDER BY first, id"
        )
        by_look = groupby(db.execute(first_looks, (confirms, number)), key=itemgetter(0))
        return Look(
            number=number,
            earlier=tuple(
                _StoredTrials(self.path, [row[1] for row in rows]) for _, rows in by_look
            ),
            latest=latest,
            peers=_StoredTrials(self.path, peers, at_hand=at_hand),
            screened=_StoredTrials(self.path, counted, load_screened),
            n_free_screened=len(screened) - len(counted),
            unseen_from=seal.first_unseen_date if seal and not seal.confirmed else None,
            sealed_from=run["sealed_from"],
            confirms_from=run["confirms_from"],
        )

    def conclude(self, summaries: Mapping[int, Mapping[str, Any]]) -> None:
        """Store recorded runs' verdicts and headline figures, by run."""
        with transaction(self.path, write=True) as db:
            for run_id, summary in summaries.items():
                self._find(db, run_id)
                values = (_to_json(summary), int(run_id))
                db.execute("UPDATE runs SET summary = ? WHERE id = ?", values)

    def count_trials(self) -> int:
        """The number of trials, without those of confirmations."""
        with transaction(self.path) as db:
            return _count_trials(db, confirms=False)

    def has_confirmed(self, name: str, sealed_from: str) -> bool:
        """Whether the study of this name has had a confirmation under a seal."""
        query = "SELECT 1 FROM runs WHERE name = ? AND kind = ? AND sealed_from = ?"
        with transaction(self.path) as db:
            return db.execute(query, (name, CONFIRMATION, sealed_from)).fetchone() is not None

    def all_runs(self, newest: int | None = None) -> list[dict[str, Any]]:
        """Every run, or so many of the ``newest`` with a verdict, oldest first.

        The ``summary`` of one that never concluded is empty.
        """
        query = (
            "SELECT * FROM runs WHERE :newest IS NULL OR instr(summary, '\"verdict\":')"
            " ORDER BY id DESC LIMIT ifnull(:newest, -1)"
        )
        with transaction(self.path) as db:
            return [_describe(row) for row in db.execute(query, {"newest": newest})][::-1]

    def runs(self) -> pd.DataFrame:
        """A row for each run, by ``run_id``, with the single values of its summary.

        ``verdict`` is missing for a run that never concluded.
        """
        facts = ["run_id", "recorded_at", "name", "first_bar", "last_bar"]
        rows = []
        for run in self.all_runs():
            row = {key: run[key] for key in facts}
            row |= {"models": ", ".join(run["identities"]), "verdict": None}
            rows.append(
                row | {key: value for key, value in run["summary"].items() if key != "figures"}
            )
        return pd.DataFrame(rows or {key: [] for key in (*facts, "verdict")}).set_index("run_id")

    def run(self, run_id: int) -> dict[str, Any]:
        """All that is recorded of a run but its returns. ``trials`` numbers each model's trial."""
        with transaction(self.path) as db:
            run = _describe(self._find(db, run_id))
            query = "SELECT model, trial FROM looks WHERE run = ? ORDER BY rowid"
            trials = {look["model"]: look["trial"] for look in db.execute(query, (run["run_id"],))}
            return run | {"trials": trials}

    def trial(self, trial_id: int) -> Trial:
        with transaction(self.path) as db:
            return load_trial(db, trial_id, {})

    def returns(self, run_id: int) -> dict[str, pd.DataFrame]:
        """Each model's returns up to a run's last bar, indexed by UTC time without a zone."""
        with transaction(self.path) as db:
            self._find(db, run_id)
            query = "SELECT model, trial, last_time FROM looks WHERE run = ? ORDER BY rowid"
            returns = {}
            for model, trial_id, last_time in db.execute(query, (int(run_id),)).fetchall():
                furthest = load_trial(db, trial_id, {}).returns
                returns[model] = furthest.loc[: pd.Timestamp(last_time, unit="us")]
            return returns

    def _find(self, db: sqlite3.Connection, run_id: int) -> sqlite3.Row:
        query = "SELECT * FROM runs WHERE id = ?"
        row: sqlite3.Row | None = db.execute(query, (str(run_id),)).fetchone()
        if row is None:
            raise QuantbagError(
                f"{self.path} has no run {run_id}. `quantbag runs` lists those it has."
            )
        return row


class _StoredTrials(Sequence[Trial]):
    """Trials read a batch at a time, so that thousands neither fill memory nor hold the file."""

    def __init__(
        self,
        path: Path,
        ids: list[int],
        load: Callable[[sqlite3.Connection, int, dict[str, bytes]], Trial] = load_trial,
        at_hand: AtHand | None = None,
    ) -> None:
        self._path = path
        self._ids = ids
        self._load = load
        self._at_hand = at_hand or {}

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, position: int) -> Trial: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Trial]: ...
    def __getitem__(self, position: int | slice) -> Trial | Sequence[Trial]:
        if isinstance(position, slice):
            return _StoredTrials(self._path, self._ids[position], self._load)
        return next(iter(_StoredTrials(self._path, [self._ids[position]], self._load)))

    def __iter__(self) -> Iterator[Trial]:
        waiting = self._ids[::-1]
        while waiting:
            batch = []
            size = 0
            with transaction(self._path) as db:
                arrays: dict[str, bytes] = {}
                while waiting and size < BATCH_BYTES:
                    number = waiting.pop()
                    batch.append(self._at_hand.get(number) or self._load(db, number, arrays))
                    size += 32 * len(batch[-1].returns)
            yield from batch


def _row_of(entry: Entry, confirms_from: str | None = None) -> dict[str, Any]:
    """An entry's row of ``runs``."""
    return {
        "recorded_at": timestamp(),
        "name": entry.name,
        "spec": _to_json(entry.spec),
        "identities": _to_json(entry.identities),
        "fingerprint": entry.fingerprint,
        "versions": _to_json(entry.versions),
        "first_bar": _stamp(entry.market.index, 0),
        "last_bar": _stamp(entry.market.index, -1),
        "confirms_from": confirms_from,
    }


def _insert(
    db: sqlite3.Connection,
    written: Written,
    entry: Entry,
    row: Mapping[str, Any],
    new_look: int | None,
) -> tuple[int, bool]:
    """Add a run and its trials. Gives its number, and whether it had returns for the ``new_look``.

    That is None for a step of a forward record.
    """
    is_look = new_look is not None
    confirms = row["confirms_from"] is not None
    run_id = _insert_run(db, row, is_look)
    prices = MarketReturns.of(entry.market, entry.spec.get("tickers", ()))
    continuing = None if is_look else entry.name
    opened = False
    for model, trial in entry.trials.items():
        digest = entry.digests[model]
        identity = entry.identities[model]
        trial_id = keep_trial(db, written, identity, trial, prices, continuing, confirms)
        seen_in = _first_look(db, digest, confirms)
        opened |= is_look and not seen_in
        values = (run_id, model, trial_id, int(prices.times[-1]), seen_in or new_look, digest)
        db.execute("INSERT INTO looks VALUES (?, ?, ?, ?, ?, ?)", values)
    return run_id, opened


def _insert_run(db: sqlite3.Connection, row: Mapping[str, Any], look: bool) -> int:
    """Add a run, with its kind and its seal. A try that saw sealed bars is under no seal."""
    seal = current_seal(db)
    kind = TRY
    sealed_from = None
    if seal and row["confirms_from"]:
        kind = CONFIRMATION
        sealed_from = seal.date
    elif seal and row["last_bar"] < seal.date:
        sealed_from = seal.date
    elif seal and seal.confirmed and not look:
        kind = UPDATE
        sealed_from = seal.date
    values = {**row, "kind": kind, "sealed_from": sealed_from}
    places = ", ".join(f":{column}" for column in values)
    cursor = db.execute(f"INSERT INTO runs ({', '.join(values)}) VALUES ({places})", values)
    return cursor.lastrowid or 0


def _repeated(
    db: sqlite3.Connection, row: Mapping[str, Any], digests: Mapping[str, str], look: bool
) -> int | None:
    """The newest run with these settings and prices, if it gave these returns too."""
    same_run = (
        "SELECT max(id) FROM runs WHERE spec = :spec AND identities = :identities"
        " AND fingerprint = :fingerprint AND confirms_from IS :confirms_from"
    )
    run_id: int | None = db.execute(same_run, row).fetchone()[0]
    its_returns = "SELECT model, returns FROM looks WHERE run = ? AND (look OR NOT ?)"
    shown = dict(map(tuple, db.execute(its_returns, (run_id, look))))
    return run_id if shown == digests else None


def _first_look(db: sqlite3.Connection, digest: str, confirms: bool) -> int | None:
    """The look that first showed some returns, if one has."""
    query = f"SELECT min(look) FROM {_LOOKS} WHERE returns = ? AND confirms = ?"
    look: int | None = db.execute(query, (digest, confirms)).fetchone()[0]
    return look


def _screened_on_its_dates(db: sqlite3.Connection, run: sqlite3.Row) -> list[int]:
    """The screened tests that saw any of the bars on which a run is judged."""
    if not screened_between(db, run["first_bar"], run["last_bar"]):
        return []
    trial_id = db.execute("SELECT trial FROM looks WHERE run = ?", (run["id"],)).fetchone()[0]
    times = load_trial(db, trial_id, {}).returns.index
    return screened_between(db, str(times[0]), run["last_bar"]) if len(times) else []


def _count_trials(db: sqlite3.Connection, confirms: bool) -> int:
    query = "SELECT count(*) FROM trials WHERE confirms = ?"
    return int(db.execute(query, (confirms,)).fetchone()[0])


def _count_looks(db: sqlite3.Connection, confirms: bool) -> int:
    query = f"SELECT ifnull(max(look), 0) FROM {_LOOKS} WHERE confirms = ?"
    return int(db.execute(query, (confirms,)).fetchone()[0])


def _describe(row: sqlite3.Row) -> dict[str, Any]:
    """A row of ``runs`` as plain values."""
    run = dict(row)
    for key in ("spec", "identities", "versions", "summary"):
        run[key] = json.loads(run[key] or "{}")
    return {"run_id": run.pop("id"), **run}


def _stamp(index: pd.DatetimeIndex, row: int) -> str:
    return str(index[row].date() if index.is_normalized else index[row])


def _to_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=_plain_value)


def _plain_value(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)
