"""The fit cache: named arrays by key, in SQLite.

It only saves time, so no fault of its own ever stops a run.
"""

import json
import logging
import math
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantbag.storage import check_format

FORMAT = 1
SAVE_EVERY_SECONDS = 1.0
MOST_BYTES = 2**29
Arrays = dict[str, NDArray[Any]]
log = logging.getLogger(__name__)


class FitCache:
    """One run's use of the cache. With no ``root`` it holds nothing.

    When it is closed past ``limit_bytes``, the entries unused for longest go, and this run's go
    only with a warning.
    """

    def __init__(self, root: Path | None, limit_bytes: int) -> None:
        self.folder = root and root / "data"
        self._limit_bytes = limit_bytes
        self._connection: sqlite3.Connection | None = None
        self._unopened = bool(root and limit_bytes)
        self._new: list[tuple[bytes, int, bytes]] = []
        self._used: list[bytes] = []
        self._needed: dict[bytes, int] = {}
        self._left_out = False
        self._saved_at = time.monotonic()

    @property
    def _path(self) -> Path:
        return (self.folder or Path()) / "fits.sqlite"

    @property
    def active(self) -> bool:
        return self._db is not None

    @property
    def _db(self) -> sqlite3.Connection | None:
        """The database, opened on first use so that a study with no fits makes no file."""
        if self._unopened:
            self._unopened = False
            with self._tolerating_faults():
                self._open()
        return self._connection

    def get(self, key: bytes) -> Arrays | None:
        with self._tolerating_faults():
            found = (
                self._db
                and self._db.execute(
                    "SELECT checksum, arrays FROM fits WHERE key = ?", (key,)
                ).fetchone()
            )
            if found and isinstance(found[1], bytes) and _checksum(key, found[1]) == found[0]:
                self._used.append(key)
                self._needed[key] = len(found[1])
                return _decode(found[1])
        return None

    def put(self, key: bytes, arrays: Arrays) -> None:
        if not self._db:
            return
        self._needed[key] = size = sum(array.nbytes for array in arrays.values())
        if size > MOST_BYTES:
            log.warning(
                "A fit of %d MB is too large to cache, and is redone in each run.", size / 1e6
            )
        elif size > self._limit_bytes:
            self._left_out = True
        else:
            blob = _encode(arrays)
            self._needed[key] = len(blob)
            self._new.append((key, _checksum(key, blob), blob))
            if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
                self._save()

    def close(self) -> None:
        self._unopened = False
        self._save()
        with self._tolerating_faults():
            if self._db:
                self._evict(self._db)
                self._db.close()
        self._connection = None

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = db = sqlite3.connect(self._path, timeout=30)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        check_format(self._path, version, FORMAT)
        db.execute("PRAGMA synchronous = OFF")
        if not version:
            db.executescript(f"""
                PRAGMA auto_vacuum = FULL;
                BEGIN IMMEDIATE;
                CREATE TABLE IF NOT EXISTS fits
                    (key BLOB PRIMARY KEY, checksum INTEGER, arrays BLOB);
                CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, used REAL) WITHOUT ROWID;
                PRAGMA user_version = {FORMAT};
                COMMIT;
            """)

    def _save(self) -> None:
        new = self._new
        used = self._used
        self._new = []
        self._used = []
        with self._tolerating_faults():
            if self._db:
                with self._db as db:
                    db.executemany("REPLACE INTO fits VALUES (?, ?, ?)", new)
                    now = time.time()
                    db.executemany(
                        "REPLACE INTO uses VALUES (?, ?)",
                        [(key, now) for key in used + [n[0] for n in new]],
                    )
        self._saved_at = time.monotonic()

    def _evict(self, db: sqlite3.Connection) -> None:
        pages, page_size = (
            db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size")
        )
        excess = pages * page_size - self._limit_bytes
        if excess > 0:
            entries = db.execute(
                "SELECT key, length(arrays) FROM fits LEFT JOIN uses USING (key) ORDER BY used, key"
            )
            going = []
            for key, size in sorted(entries, key=lambda entry: entry[0] in self._needed):
                # Other studies' entries make some room to spare, so that the next run need not
                # evict again.
                if excess + (key not in self._needed) * self._limit_bytes // 10 > 0:
                    going.append((key,))
                    excess -= size or 0
                    self._left_out |= key in self._needed
            with db:
                db.executemany("DELETE FROM fits WHERE key = ?", going)
                db.executemany("DELETE FROM uses WHERE key = ?", going)
        if self._left_out:
            log.warning(
                "This study's fits do not all fit in cache_mb = %d, so some will be redone in "
                "every run. To keep them, set cache_mb = %d or more.",
                self._limit_bytes // 10**6,
                math.ceil(1.2 * sum(size + page_size for size in self._needed.values()) / 1e6),
            )

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            log.warning(
                "The fit cache %s is unusable (%s), which costs only time.", self._path, error
            )
            if self._db:
                self._db.close()
            self._connection = None
            if getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
            ):
                with suppress(sqlite3.DatabaseError, OSError):
                    self._path.unlink()
                    self._open()


def _checksum(key: bytes, blob: bytes) -> int:
    return zlib.crc32(blob, zlib.crc32(key))


def _encode(arrays: Arrays) -> bytes:
    """A line of JSON that lists each array's name, type and shape, then their bytes."""
    header = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    return b"".join(
        [json.dumps(header).encode(), b"\n", *(array.tobytes() for array in arrays.values())]
    )


def _decode(blob: bytes) -> Arrays:
    offset = blob.index(b"\n") + 1
    arrays = {}
    for name, dtype, shape in json.loads(blob[:offset]):
        arrays[name] = np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    return arrays
