"""The fit cache: named arrays by key, in SQLite. It only saves time, so no fault of its own ever stops a run."""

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
Arrays = dict[str, NDArray[Any]]
log = logging.getLogger(__name__)


class FitCache:
    """Past ``limit_bytes`` the entries unused for longest go. With no ``root`` it holds nothing."""

    def __init__(self, root: Path | None, limit_bytes: int) -> None:
        self._path = (root or Path()) / "data" / "fits.sqlite"
        self._limit_bytes = limit_bytes
        self._db: sqlite3.Connection | None = None
        self._new: list[tuple[bytes, int, bytes]] = []
        self._used: list[bytes] = []
        self._saved_at = time.monotonic()
        if root and limit_bytes:
            with self._tolerating_faults():
                self._open()

    @property
    def active(self) -> bool:
        return self._db is not None

    def get(self, key: bytes) -> Arrays | None:
        with self._tolerating_faults():
            found = self._db and self._db.execute("SELECT checksum, arrays FROM fits WHERE key = ?", (key,)).fetchone()
            if found and isinstance(found[1], bytes) and zlib.crc32(key + found[1]) == found[0]:
                self._used.append(key)
                return _decode(found[1])
        return None

    def put(self, key: bytes, arrays: Arrays) -> None:
        if self._db and sum(array.nbytes for array in arrays.values()) < min(self._limit_bytes / 4, 2**29):
            blob = _encode(arrays)
            self._new.append((key, zlib.crc32(key + blob), blob))
            if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
                self._save()

    def close(self) -> None:
        self._save()
        if self._db:
            self._db.close()
        self._db = None

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(self._path, timeout=30)
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        check_format(self._path, version, FORMAT)
        self._db.execute("PRAGMA synchronous = OFF")
        if not version:
            self._db.executescript(f"""
                PRAGMA auto_vacuum = FULL;
                BEGIN IMMEDIATE;
                CREATE TABLE IF NOT EXISTS fits (key BLOB PRIMARY KEY, checksum INTEGER, arrays BLOB);
                CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, used REAL) WITHOUT ROWID;
                PRAGMA user_version = {FORMAT};
                COMMIT;
            """)

    def _save(self) -> None:
        new, used, self._new, self._used = self._new, self._used, [], []
        with self._tolerating_faults():
            if self._db:
                with self._db as db:
                    db.executemany("REPLACE INTO fits VALUES (?, ?, ?)", new)
                    now = time.time()
                    db.executemany(
                        "REPLACE INTO uses VALUES (?, ?)", [(key, now) for key in used + [n[0] for n in new]]
                    )
                self._evict(db)
        self._saved_at = time.monotonic()

    def _evict(self, db: sqlite3.Connection) -> None:
        pages, page_size = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
        if (excess := pages * page_size - self._limit_bytes) > 0:
            oldest = db.execute(
                """SELECT key FROM (SELECT key, SUM(length(arrays)) OVER (ORDER BY used, key) - length(arrays) AS freed
                   FROM fits LEFT JOIN uses USING (key)) WHERE freed < ?""",
                (excess + self._limit_bytes // 10,),
            ).fetchall()
            with db:
                db.executemany("DELETE FROM fits WHERE key = ?", oldest)
                db.executemany("DELETE FROM uses WHERE key = ?", oldest)

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            log.warning("The fit cache %s is unusable (%s), which costs only time.", self._path, error)
            if self._db:
                self._db.close()
            self._db = None
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                with suppress(sqlite3.DatabaseError, OSError):
                    self._path.unlink()
                    self._open()


def _encode(arrays: Arrays) -> bytes:
    """A line of JSON that lists each array's name, type and shape, then their bytes."""
    header = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    return b"".join([json.dumps(header).encode(), b"\n", *(array.tobytes() for array in arrays.values())])


def _decode(blob: bytes) -> Arrays:
    offset = blob.index(b"\n") + 1
    arrays = {}
    for name, dtype, shape in json.loads(blob[:offset]):
        arrays[name] = np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    return arrays
