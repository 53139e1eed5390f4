"""Locks that the operating system releases when their process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from quantbag.errors import TryAgainError
from quantbag.storage import safe_name, writing


@contextmanager
def locked(root: Path, job: str, wait_seconds: float = 0) -> Iterator[None]:
    """Be the only process doing ``job`` in the workspace. A lock file that stays behind locks nothing."""
    path = root / "data" / "locks" / f"{safe_name(job)}.lock"
    lock = FileLock(path, timeout=wait_seconds)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise TryAgainError(f"Another process is busy with {job} in {root}. Try again when it has ended.") from None
    try:
        yield
    finally:
        lock.release()
