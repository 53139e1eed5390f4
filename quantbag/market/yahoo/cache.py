"""The price cache: one Parquet file for each ticker and bar length, and how a download joins it.

Yahoo rewrites its whole history at every split and dividend. The cache holds what never changes:
each bar as it was quoted, with the ``split`` (new shares per old) and the ``payout`` (what
distributions multiply a holding by) since the bar before. Both are NaN on the first bar. Adjusting
runs forward, so no later bar can move an earlier one.
"""

import hashlib
import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from quantbag import storage
from quantbag.errors import StorageError
from quantbag.market.yahoo.calendar import Freshness, Market
from quantbag.timing import Bools, Floats

FORMAT = 1
OHLC = ["open", "high", "low", "close"]
EVENTS = ["split", "payout"]
COLUMNS = [*OHLC, "volume", *EVENTS]
LOCK_WAIT_SECONDS = 120

NOISE = 2e-4
"""Two downloads of a price differ by rounding below this share of it, and by a revision above."""
RESCALED = 0.05
"""Where a revised history joins older bars, a step above this is a change of units and no
correction of a price.
"""


class Listed(BaseModel):
    """The distributions that Yahoo lists, by daily bar, each as a share of the close before."""

    after: datetime
    """Nothing is known of this bar and earlier ones."""
    dividend: dict[datetime, float]
    capital_gain: dict[datetime, float]


class Header(BaseModel):
    """What is known besides the bars. Naive times are on the exchange's clock."""

    ticker: str
    market: Market
    start: datetime | None
    """Yahoo was asked for every bar from here on; None for the whole history."""
    until: datetime
    """No bar before this time is still awaited."""
    checked: datetime
    audited: datetime
    """When every bar was last compared with Yahoo's."""
    freshness: Freshness
    notes: tuple[tuple[datetime, str], ...] = ()
    listed: Listed | None = None


@dataclass(frozen=True)
class Entry:
    header: Header
    bars: pd.DataFrame


class DamagedError(Exception):
    """A cache file that is not as it was written."""


def path_of(root: Path, ticker: str, feed: str) -> Path:
    return storage.named(root / "data" / "prices" / feed, ticker, ".parquet")


def load(path: Path) -> Entry | None:
    """Read the entry at ``path``; None if there is no file."""
    from pyarrow import parquet

    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StorageError(
            f"Cannot read {path}: {error.strerror}. Make it readable, or move it away."
        ) from error
    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        stored = json.loads(file.metadata.metadata[b"quantbag"])
        storage.check_format(path, stored["format"], FORMAT)
        table = file.read(use_threads=False)
        index = pd.DatetimeIndex(table["time"].to_numpy(), name="time")
        entry = Entry(
            Header.model_validate(stored["header"]),
            pd.DataFrame({name: table[name].to_numpy() for name in COLUMNS}, index),
        )
        if stored["digest"] != _digest(stored["header"], entry.bars):
            raise DamagedError
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedError from error
    return entry


def save(path: Path, entry: Entry) -> None:
    from pyarrow import parquet

    header = entry.header.model_dump(mode="json")
    stored = {"format": FORMAT, "header": header, "digest": _digest(header, entry.bars)}
    columns = {
        "time": entry.bars.index.to_numpy(),
        **{name: entry.bars[name].to_numpy() for name in COLUMNS},
    }
    sink = pa.BufferOutputStream()
    parquet.write_table(
        pa.table(columns, metadata={"quantbag": json.dumps(stored)}), sink, use_dictionary=False
    )
    storage.write_atomically(path, sink.getvalue().to_pybytes())


def set_aside(path: Path) -> Path:
    """Copy a file that is about to be replaced: it may hold bars that Yahoo no longer serves."""
    with storage.writing(path):
        content = path.read_bytes()
    copy = path.with_suffix(f".{hashlib.sha256(content).hexdigest()[:8]}.old")
    storage.write_atomically(copy, content)
    return copy


def locked(path: Path) -> AbstractContextManager[None]:
    """Be the only writer of ``path``. Readers need no lock."""
    return storage.locked(path.parent / ".locks" / path.stem, f"writing {path}", LOCK_WAIT_SECONDS)


def adjusted_forward(bars: pd.DataFrame) -> pd.DataFrame:
    """Put stored bars in a vendor's columns, in the shares of the first bar.

    Prices allow for splits, and ``adj_close`` for payouts too.
    """
    shares, payouts = _levels(bars).T
    forward = bars[OHLC].mul(shares, axis=0)
    forward["adj_close"] = forward["close"] * payouts
    forward["volume"] = bars["volume"] / shares
    forward["split"] = np.r_[1.0, bars["split"].to_numpy()[1:]]
    return forward


def relisted(old: Listed | None, new: Listed | None) -> Listed | None:
    """Replace what is listed within the span of a new reply.

    An amount that differs only by rounding keeps its older bits.
    """
    if old is None or new is None:
        return old or new

    def joined(ours: dict[datetime, float], theirs: dict[datetime, float]) -> dict[datetime, float]:
        same = {day for day in ours.keys() & theirs.keys() if abs(ours[day] - theirs[day]) < NOISE}
        return theirs | {
            day: share for day, share in ours.items() if day <= new.after or day in same
        }

    return Listed(
        after=min(old.after, new.after),
        dividend=joined(old.dividend, new.dividend),
        capital_gain=joined(old.capital_gain, new.capital_gain),
    )


def with_listed(forward: pd.DataFrame, listed: Listed | None) -> pd.DataFrame:
    """Add the columns ``dividend`` and ``capital_gain``, in cash: 0 for none, NaN if unknown."""
    if listed is None:
        return forward
    before = forward["close"].shift().where(forward.index > listed.after)
    shares = {"dividend": listed.dividend, "capital_gain": listed.capital_gain}
    return forward.assign(
        **{
            name: pd.Series(by_day, dtype=float).reindex(forward.index).fillna(0) * before
            for name, by_day in shares.items()
        }
    )


def only(bars: pd.DataFrame, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Keep the bars at ``times``. The events of a bar that is left out pass to the next."""
    if times.empty:
        return bars.iloc[:0]
    rows = bars.index.get_indexer(times)
    kept = bars.iloc[rows].copy()
    kept[EVENTS] = np.multiply.reduceat(
        bars[EVENTS].to_numpy()[: rows[-1] + 1], np.r_[0, rows[:-1] + 1]
    )
    return kept


def differences(
    stored: pd.DataFrame, fresh: pd.DataFrame, blanks: pd.DatetimeIndex
) -> pd.DatetimeIndex:
    """Find the bars in the shared span that ``fresh`` changes, adds, or drops without a blank."""
    first = max(stored.index[0], fresh.index[0])
    last = min(stored.index[-1], fresh.index[-1])
    old = stored[first:last]
    new = fresh[first:last]
    common = old.index.intersection(new.index)
    changed = common[~_alike(only(old, common), only(new, common))]
    return changed.union(old.index.symmetric_difference(new.index).difference(blanks))


def only_rescaled(stored: pd.DataFrame, fresh: pd.DataFrame) -> bool:
    """Tell whether the shared bars give the same returns, as after an unlisted split."""
    common = stored.index.intersection(fresh.index)
    if len(common) < 2:
        return False
    old, new = (
        adjusted_forward(only(bars, common))[[*OHLC, "adj_close"]] for bars in (stored, fresh)
    )
    scale = old["close"].iloc[0] / new["close"].iloc[0]
    return bool(np.allclose(old, new * scale, rtol=NOISE, atol=0, equal_nan=True))


def merge(stored: pd.DataFrame, fresh: pd.DataFrame, *, revised: bool) -> pd.DataFrame:
    """Join every bar of either, with no false return at a join. They must share a bar.

    A shared bar is taken from ``stored``, unless the history is ``revised`` and ``fresh`` quotes
    that bar otherwise.
    """
    base, other = (fresh, stored) if revised else (stored, fresh)
    common = base.index.intersection(other.index)
    extra = ~other.index.isin(common)
    base_levels = _levels(base)
    other_levels = _levels(other)
    in_base = base.index.get_indexer(common)
    in_other = other.index.get_indexer(common)

    # Bring the other's bars to the base's units, at the shared bar before each, or else the first
    # one.
    scale = base_levels[in_base] / other_levels[in_other]
    units = base["close"].to_numpy()[in_base] / other["close"].to_numpy()[in_other]
    scale[:, 0] *= np.where(np.abs(np.log(units)) > (RESCALED if revised else NOISE), units, 1)
    nearest = np.maximum(common.searchsorted(other.index[extra]) - 1, 0)
    merged = pd.concat([base, other[extra]])
    merged[EVENTS] = np.vstack([base_levels, other_levels[extra] * scale[nearest]])
    merged = merged.sort_index()
    merged[EVENTS] = merged[EVENTS] / merged[EVENTS].shift()

    # Wherever that came to what was downloaded, keep the downloaded bits, and the older ones for
    # preference.
    for source, tolerance in ((fresh, 1e-12), (stored, NOISE)):
        rows = merged.index.get_indexer(source.index)
        values = merged.to_numpy(copy=True)
        same = _alike(merged.iloc[rows], source, tolerance)
        kept = source.to_numpy()[same]
        kept[:, -2:] = np.where(np.isnan(kept[:, -2:]), values[rows[same], -2:], kept[:, -2:])
        values[rows[same]] = kept
        merged = pd.DataFrame(values, merged.index, COLUMNS)
    return merged


def _levels(bars: pd.DataFrame) -> Floats:
    """Return the running products of the splits and of the payouts, from 1 at the first bar."""
    steps = bars[EVENTS].to_numpy(copy=True)
    steps[:1] = 1
    levels: Floats = np.cumprod(steps, axis=0)
    return levels


def _alike(one: pd.DataFrame, other: pd.DataFrame, tolerance: float = NOISE) -> Bools:
    """Flag the rows in which two downloads agree.

    Volume is left out, as Yahoo adds late trades to it every night, and so are unknown events.
    """
    ours = one.to_numpy()
    theirs = other.to_numpy()
    prices = np.isclose(ours[:, :4], theirs[:, :4], rtol=tolerance, atol=0, equal_nan=True)
    events = ~(np.abs(ours[:, -2:] / theirs[:, -2:] - 1) > tolerance)
    alike: Bools = prices.all(axis=1) & events.all(axis=1)
    return alike


def _digest(header: object, bars: pd.DataFrame) -> str:
    content = (
        json.dumps(header).encode()
        + bars.index.to_numpy().tobytes()
        + bars[COLUMNS].to_numpy().tobytes()
    )
    return hashlib.sha256(content).hexdigest()
