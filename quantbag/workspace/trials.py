"""The registry's trials: which of them a run repeats or extends, and the arrays that hold their
returns.
"""

import hashlib
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from quantbag.evidence.means import rms
from quantbag.evidence.trial import COLUMN_INDEX, COLUMNS, Trial, columns_of, microseconds
from quantbag.market.derived import Recent
from quantbag.timing import Floats, Ints

ARRAYS = ("times", *COLUMNS, "market_times", "market")
IDENTITY_PREFIX = "v3-"
"""Identities of earlier releases are bare hexadecimal, and so sort before it."""
SAME_RETURN = 1e-8
SAME_PRICES = 1e-13
RECENT_ARRAYS = 64
Series = tuple[Ints, Floats]


@dataclass(frozen=True)
class MarketReturns:
    """What the registry knows of a run's prices: each bar's equal-weight return, and a digest of
    the tickers.
    """

    times: Ints
    returns: Floats
    tickers: str

    @classmethod
    def of(cls, returns: pd.Series, tickers: Sequence[str]) -> Self:
        values = returns.to_numpy(float)
        if not np.isfinite(values).all():
            values = np.nan_to_num(values, posinf=0.0)
        return cls(
            microseconds(returns.index),
            values,
            hashlib.sha256(repr(sorted(tickers)).encode()).hexdigest(),
        )


@dataclass(frozen=True)
class Written:
    """What a transaction has stored, so that it is neither stored again nor read back."""

    digests: Recent = field(default_factory=lambda: Recent(RECENT_ARRAYS))
    """Of the latest arrays. A sweep's trials share their times, comparators and market."""
    trials: WeakValueDictionary[int, Trial] = field(default_factory=WeakValueDictionary)
    """By number, for as long as the caller holds them."""


def keep_trial(
    db: sqlite3.Connection,
    written: Written,
    identity: str,
    trial: Trial,
    market: MarketReturns,
    continuing: str | None,
    confirms: bool,
) -> int:
    """Store a trial and give its number. It keeps the copy of its returns that reaches furthest.

    ``continuing`` names the study whose forward record this run is a step of. A trial that
    ``confirms`` is never one of those made before the seal.
    """
    times = microseconds(trial.returns.index)
    columns = columns_of(trial)
    last = int(market.times[-1])
    match = None
    surest = 0.0
    for row in _candidates(db, identity, trial.label, last, continuing, confirms):
        kinship = _kinship(db, row, identity, (times, columns[0]), market)
        if kinship > surest:
            match = row
            surest = kinship
    # Prices cut at an end that was never run before are a choice made with hindsight, and so a new
    # trial.
    trial_id = None
    if match and (match["repeated"] or last > match["reach"]):
        trial_id = int(match["id"])
        if last < match["reach"]:
            return trial_id
    contents = map(_content, (times, *columns, market.times, market.returns))
    digests = [written.digests.value_of(one, partial(_store, db, one)) for one in contents]
    facts = (trial_id, identity, trial.label, int(trial.horizon), bool(trial.tradable))
    values = (*facts, *digests, market.tickers, confirms)
    cursor = db.execute(f"REPLACE INTO trials VALUES ({', '.join('?' * len(values))})", values)
    trial_id = cursor.lastrowid or 0
    written.trials[trial_id] = trial
    return trial_id


def _candidates(
    db: sqlite3.Connection,
    identity: str,
    label: str,
    last: int,
    continuing: str | None,
    confirms: bool,
) -> list[sqlite3.Row]:
    """Find the trials of this identity or, failing those, any that may be it under another.

    An upgrade may change an identity. So a trial of an earlier release goes by its label, and so
    does that of a forward record, which has checked for itself that the strategy is the same.
    """
    query = (
        "SELECT trials.*, max(last_time) AS reach, max(last_time = :last) AS repeated,"
        " max(name = :continuing) AS continued"
        " FROM trials JOIN looks ON trial = trials.id JOIN runs ON run = runs.id"
        " WHERE confirms = :confirms AND {}"
        " GROUP BY trials.id ORDER BY repeated DESC, reach DESC, trials.id"
    )
    values = {
        "identity": identity,
        "label": label,
        "last": last,
        "continuing": continuing,
        "confirms": confirms,
    }
    rows = db.execute(query.format("identity = :identity"), values).fetchall()
    if rows:
        return rows
    earlier = f"trials.id IN (SELECT id FROM trials WHERE identity < '{IDENTITY_PREFIX}')"
    by_label = "label = :label" if continuing else f"label = :label AND {earlier}"
    return db.execute(query.format(by_label), values).fetchall()


def _kinship(
    db: sqlite3.Connection, row: sqlite3.Row, identity: str, net: Series, market: MarketReturns
) -> float:
    """Score how surely a run is a stored trial; 0 if it is not.

    When unsure it makes a new trial, which costs little: the verdict counts near copies as hardly
    more than one.
    """
    old_net = _series(db, row["times"], row["net"])
    old_market = _series(db, row["market_times"], row["market"])
    new_market = (market.times, market.returns)
    likeness = _likeness(net, old_net)
    revised = _revised(new_market, old_market)
    # Models that stay in cash have equal returns on any prices.
    if _equal(net, old_net, SAME_RETURN) and (revised or likeness > 0):
        return 4
    if row["identity"] != identity:
        return 2 + likeness if row["continued"] and (revised or likeness > 0) else 0
    same_tickers = row["tickers"] == market.tickers
    if same_tickers and _equal(new_market, old_market, SAME_PRICES):
        return 0
    if revised and same_tickers and market.times[0] == old_market[0][0]:
        return 2 + likeness
    return _likeness(new_market, old_market) if row["continued"] else 0


def _shared(new: Series, old: Series) -> tuple[Floats, Floats, int]:
    """The values on the bars that both have, and the number that only one has before the earlier
    one ends.
    """
    _, rows, old_rows = np.intersect1d(new[0], old[0], assume_unique=True, return_indices=True)
    end = min(new[0][-1], old[0][-1]) if len(rows) else np.inf
    unmatched = int((new[0] <= end).sum() + (old[0] <= end).sum()) - 2 * len(rows)
    return np.nan_to_num(new[1][rows]), np.nan_to_num(old[1][old_rows]), unmatched


def _equal(new: Series, old: Series, tolerance: float) -> bool:
    ours, theirs, unmatched = _shared(new, old)
    return not unmatched and bool((abs(ours - theirs) <= tolerance).all())


def _revised(new: Series, old: Series) -> bool:
    """Whether two markets agree but for rounding and a few bars revised, added or dropped."""
    ours, theirs, unmatched = _shared(new, old)
    if not len(ours):
        return False
    change = ours - theirs
    scale = rms(theirs)
    revised = unmatched + int((abs(change) > 0.05 * scale).sum())
    return revised <= max(3, 0.01 * len(ours)) and rms(change) <= 0.25 * scale


def _likeness(new: Series, old: Series) -> float:
    """The cosine of the two on their shared bars, where it is over a half; else 0."""
    ours, theirs, _ = _shared(new, old)
    cosine = float(ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) or 1.0))
    return cosine if cosine > 0.5 else 0.0


def load_trial(db: sqlite3.Connection, trial_id: int, arrays: dict[str, bytes]) -> Trial:
    """A trial, indexed by UTC time without a zone.

    ``arrays`` keeps what is loaded, since trials share much of it.
    """
    row = db.execute("SELECT * FROM trials WHERE id = ?", (trial_id,)).fetchone()
    if row is None:
        raise sqlite3.DatabaseError(f"trial {trial_id} has gone")
    arrays |= {
        digest: load_array(db, digest)
        for digest in {row[name] for name in ARRAYS[:4]}
        if digest not in arrays
    }
    values = np.array([np.frombuffer(arrays[row[name]], "<f8") for name in COLUMNS])
    index = pd.DatetimeIndex(np.frombuffer(arrays[row["times"]], "<M8[us]"), name="time")
    returns = pd.DataFrame(values.T, index=index, columns=COLUMN_INDEX, copy=False)
    return Trial(row["label"], returns, row["horizon"], bool(row["tradable"]))


def drop_unused_arrays(db: sqlite3.Connection) -> None:
    columns = [f"{name} FROM trials" for name in ARRAYS]
    columns += [f"{name} FROM screened" for name in ("times", "returns", "market")]
    unused = " EXCEPT SELECT ".join(["SELECT digest FROM arrays", *columns])
    db.execute(f"DELETE FROM arrays WHERE digest IN ({unused})")


def _series(db: sqlite3.Connection, times: str, values: str) -> Series:
    return np.frombuffer(load_array(db, times), "<i8"), np.frombuffer(load_array(db, values), "<f8")


def store_array(db: sqlite3.Connection, array: np.ndarray) -> str:
    """Keep an array once, and give the digest by which it is found."""
    return _store(db, _content(array))


def _content(array: np.ndarray) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _store(db: sqlite3.Connection, content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    db.execute("INSERT OR IGNORE INTO arrays VALUES (?, ?)", (digest, content))
    return digest


def load_array(db: sqlite3.Connection, digest: str) -> bytes:
    row = db.execute(
        "SELECT CAST(content AS BLOB) FROM arrays WHERE digest = ?", (digest,)
    ).fetchone()
    if row is None or hashlib.sha256(row[0]).hexdigest() != digest:
        raise sqlite3.DatabaseError("stored returns do not match their checksum")
    return bytes(row[0])
