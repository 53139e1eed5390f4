"""The registry's record of what was screened, since picking from a screen is selection too."""

import hashlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.evidence import Trial
from quantbag.evidence.trial import microseconds
from quantbag.workspace.registry_file import registry_path, timestamp, transaction
from quantbag.workspace.trials import load_array, store_array


class Screened(NamedTuple):
    """One test of a screen: a feature at a horizon."""

    name: str
    horizon: int
    returns: NDArray[np.floating[Any]]
    """What a book in proportion to it earned on each bar, before costs and at any scale."""


def record_screen(root: Path, market: pd.Series, tests: Iterable[Screened]) -> int:
    """Record a screen's tests, and count the earlier ones on any of its dates that it does not
    repeat.

    ``market`` is the equal-weight return on each of the bars that the screen saw.
    """
    first_bar = str(market.index[0].date())
    last_bar = str(market.index[-1].date())
    with transaction(registry_path(root), write=True) as db:
        times = store_array(db, microseconds(market.index))
        market_digest = store_array(db, market.to_numpy(float))
        digests = set()
        now = timestamp("microseconds")
        for test in tests:
            returns = store_array(db, test.returns.astype(np.float32))
            digest = hashlib.sha256(f"{times} {returns} {test.horizon}".encode()).hexdigest()
            facts = (digest, now, test.name, int(test.horizon), first_bar, last_bar)
            db.execute(
                "INSERT OR IGNORE INTO screened VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*facts, times, returns, market_digest),
            )
            digests.add(digest)
        return len(screened_between(db, first_bar, last_bar)) - len(digests)


def screened_between(db: sqlite3.Connection, first: str, last: str) -> list[int]:
    """The row numbers of the screened tests that saw any date from ``first`` to ``last``."""
    query = "SELECT rowid FROM screened WHERE last_bar >= ? AND first_bar <= ? ORDER BY rowid"
    return [row[0] for row in db.execute(query, (first[:10], last[:10]))]


def screened_under_a_seal(db: sqlite3.Connection) -> set[int]:
    """The row numbers of the tests that were first made after the workspace's first seal."""
    query = "SELECT rowid FROM screened WHERE recorded_at > (SELECT min(recorded_at) FROM seals)"
    return {row[0] for row in db.execute(query)}


def load_screened(db: sqlite3.Connection, number: int, arrays: dict[str, bytes]) -> Trial:
    """A screened test as a trial. ``arrays`` keeps what is loaded, since tests share much of it."""
    row = db.execute("SELECT * FROM screened WHERE rowid = ?", (number,)).fetchone()
    for digest in (row["times"], row["market"]):
        if digest not in arrays:
            arrays[digest] = load_array(db, digest)
    earned = np.frombuffer(load_array(db, row["returns"]), "<f4").astype(float)
    market = np.frombuffer(arrays[row["market"]], "<f8")
    index = pd.DatetimeIndex(np.frombuffer(arrays[row["times"]], "<M8[us]"), name="time")
    returns = pd.DataFrame({"net": earned, "excess": earned, "comparator": market}, index)
    return Trial(row["name"], returns, row["horizon"])
