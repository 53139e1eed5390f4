"""What stored files share: the workspace, atomic writes, locks, safe names and format versions."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from quantbag.errors import StorageError, TryAgainError

MANIFEST = ".quantbag-manifest.json"
"""Lists the files that quantbag saved in its folder."""
DRAFTS = f".{'[0-9a-f]' * 32}.quantbag-draft"
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
"""Names that Windows keeps for devices, whatever follows the dot."""


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user typed it, with ``~`` made the home folder."""
    text = os.path.expanduser(path)
    if "\0" in text:
        raise StorageError(
            f"{text!r:.100} cannot be a path, since it holds a null character. Remove that."
        )
    if re.match(r"~[\w.-]*[/\\]", text) and not os.path.exists(Path(text).parts[0]):
        raise StorageError(
            f"{text} names a home folder that this machine lacks. Write ~/ for your own."
        )
    return Path(text)


def workspace_root(path: str | os.PathLike[str] | None = None) -> Path:
    """``path``, else ``QUANTBAG_WORKSPACE``, else the current folder, made absolute."""
    return user_path(path or os.environ.get("QUANTBAG_WORKSPACE") or ".").absolute()


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a message."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {place}: {error.strerror or error}. Free some space, close any program "
            "that has the file open, or choose a folder you can write to."
        ) from error


@contextmanager
def locked(lock_file: Path, doing: str, wait_seconds: float = 0) -> Iterator[None]:
    """Be the only process ``doing`` something.

    The lock ends with its process; a file left behind locks nothing.
    """
    lock = FileLock(lock_file, timeout=wait_seconds)
    with writing(lock_file):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise TryAgainError(
                f"Another process is busy {doing}. Try again when it has ended."
            ) from None
    try:
        yield
    finally:
        lock.release()


def job_lock(root: Path, job: str) -> Path:
    """The lock file of a job that one process at a time may do in a workspace."""
    return root / "data" / "locks" / f"{safe_name(job)}.lock"


def draft_of(path: Path) -> Path:
    """A new name beside ``path``, to write under before renaming. It matches ``DRAFTS``."""
    return path.with_name(f".{uuid.uuid4().hex}.quantbag-draft")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace ``path`` whole or not at all. It returns once the disk has it."""
    draft = draft_of(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def safe_name(text: str) -> str:
    """A file name for any text.

    Different texts get different names, even where the file system ignores case.
    """
    name = _plain_name(text)
    return f"_{name}" if _DEVICE.match(name) else name


def named(folder: Path, text: str, suffix: str = "") -> Path:
    """The place of ``text`` in ``folder``.

    What release 0.1.0 stored there under a device's name stays where it is.
    """
    unescaped = _plain_name(text) + suffix
    if _DEVICE.match(unescaped) and folder.is_dir() and unescaped in os.listdir(folder):
        return folder / unescaped
    return folder / (safe_name(text) + suffix)


def _plain_name(text: str) -> str:
    """The text itself if it is a safe name; else its safe letters, and a digest of the whole."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", text):
        return text
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:48] or "_"
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return f"{readable}.{digest[:8]}"


def check_format(path: Path, version: int, supported: int) -> None:
    """Refuse a file that a newer release wrote."""
    if version > supported:
        raise StorageError(
            f"{path} has format {version}, and this release reads up to {supported}. "
            "It was left untouched; upgrade quantbag to open it."
        )
