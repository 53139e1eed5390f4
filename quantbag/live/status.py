"""How each study's last step or run ended, and where its report is."""

import hashlib
import json
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, ValidationError

from quantbag import clock
from quantbag.errors import QuantbagError, StorageError
from quantbag.live.signals import Stored
from quantbag.storage import job_lock, locked, named

OK = "ok"
REPORT = "report.html"
_REPORT_FILES = ("*.csv", "*.parquet", REPORT, "summary.json", "charts/*")


class Status(Stored):
    name: str
    status: str
    """``OK``, or the message of the failure."""
    at: AwareDatetime
    folder: str | None = None
    """Of the last good report, relative to the workspace unless it is on another drive."""
    saved: str | None = None
    """A digest of what that report shows, and of the size and time of its files."""
    logged: int = 0
    """How many files the signal log has had.

    A log that is put back to an earlier day cannot show that by itself.
    """


def step_lock(root: Path, name: str) -> AbstractContextManager[None]:
    """Be the only process that may add to a study's signal log."""
    return locked(job_lock(root, f"the update of {name}"), f"with the update of {name} in {root}")


def status_of(root: Path, name: str) -> Status | None:
    return _read(_path(root, name))


def statuses(root: Path) -> list[Status]:
    return list(filter(None, map(_read, sorted((root / "data" / "status").glob("*.json")))))


def note_success(root: Path, name: str, folder: Path, content: Any) -> None:
    _note(root, name, status=OK, folder=relative(folder, root), saved=_digest(folder, content))


def note_failure(root: Path, name: str, error: Exception) -> None:
    _note(root, name, status=str(error) if isinstance(error, QuantbagError) else repr(error))


def note_logged(root: Path, name: str, count: int) -> None:
    """Note the signal log's length, as a second witness. A fault in that stops no step."""
    last = status_of(root, name) or Status(name=name, status=OK, at=clock.now().floor("s"))
    if last.logged != count:
        with suppress(StorageError):
            last.model_copy(update={"logged": count}).write(_path(root, name))


def is_saved(root: Path, name: str, folder: Path, content: Any) -> bool:
    """Whether ``folder`` holds a whole report of this ``content``, untouched since."""
    last = status_of(root, name)
    return last is not None and last.saved == _digest(folder, content)


def relative(path: Path, start: Path) -> str:
    """``path`` as seen from ``start``.

    On Windows no such way leads to another drive, so that path stays absolute.
    """
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def _note(root: Path, name: str, **changes: Any) -> None:
    facts = (
        dict(status_of(root, name) or {}) | changes | {"name": name, "at": clock.now().floor("s")}
    )
    Status.model_validate(facts).write(_path(root, name))


def _digest(folder: Path, content: Any) -> str:
    """Digest ``content`` with the names, sizes and times of a folder's report files."""
    paths = sorted(path for kind in _REPORT_FILES for path in folder.glob(kind))
    files = [(path.name, path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths]
    return hashlib.sha256(json.dumps([content, files], default=str).encode()).hexdigest()


def _path(root: Path, name: str) -> Path:
    return named(root / "data" / "status", name, ".json")


def _read(path: Path) -> Status | None:
    """A damaged status is no loss: the next step writes another."""
    try:
        return Status.read(path)
    except (OSError, ValidationError):
        return None
