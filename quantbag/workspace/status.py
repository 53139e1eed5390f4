"""How each study's last step or run ended, and where its report is."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, ValidationError

from quantbag import clock
from quantbag.errors import QuantbagError
from quantbag.storage import safe_name
from quantbag.workspace.signals import Stored

OK = "ok"
REPORT = "report.html"


class Status(Stored):
    name: str
    status: str
    """``OK``, or the message of the failure."""
    at: AwareDatetime
    folder: str | None = None
    """Of the last good report, relative to the workspace."""
    files: dict[str, tuple[int, int]] | None = None
    """The size and the time of each file in it."""
    content: str | None = None
    """A digest of what it shows."""


def status_of(root: Path, name: str) -> Status | None:
    return _read(_path(root, name))


def statuses(root: Path) -> list[Status]:
    return list(filter(None, map(_read, sorted((root / "data" / "status").glob("*.json")))))


def note_success(root: Path, name: str, folder: Path, content: Any) -> None:
    status_of(root, name)  # It refuses a newer format.
    report: dict[str, Any] = {"folder": relative(folder, root), "files": _files(folder), "content": _digest(content)}
    Status(name=name, status=OK, at=clock.now().floor("s"), **report).write(_path(root, name))


def note_failure(root: Path, name: str, error: Exception) -> None:
    last = status_of(root, name)
    report = last.model_dump(include={"folder", "files", "content"}) if last else {}
    message = str(error) if isinstance(error, QuantbagError) else repr(error)
    Status(name=name, status=message, at=clock.now().floor("s"), **report).write(_path(root, name))


def is_saved(root: Path, name: str, folder: Path, content: Any) -> bool:
    """Whether ``folder`` holds a whole report of this ``content``, untouched since."""
    last = status_of(root, name)
    if last is None or (last.folder, last.content) != (relative(folder, root), _digest(content)):
        return False
    return last.files == _files(folder)


def relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def _files(folder: Path) -> dict[str, tuple[int, int]]:
    """Those of the kinds that a report has; the folder may hold much else."""
    paths = [path for kind in ("*.csv", REPORT, "summary.json", "charts/*") for path in folder.glob(kind)]
    return {relative(path, folder): (path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths}


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


def _path(root: Path, name: str) -> Path:
    return root / "data" / "status" / f"{safe_name(name)}.json"


def _read(path: Path) -> Status | None:
    """A damaged status is no loss: the next step writes another."""
    try:
        return Status.read(path)
    except (OSError, ValidationError):
        return None
