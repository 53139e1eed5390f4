"""The signal log: numbered files that appear whole, never change, and are chained by hashes."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

from quantbag.errors import StorageError
from quantbag.live.signals import FORMAT, Fills, LogHead, OrderSheet, Publication, Recovery
from quantbag.live.status import status_of
from quantbag.storage import check_format, named

LogEntry = Publication | Recovery | Fills | OrderSheet
_KINDS: dict[str, type[LogEntry]] = {
    "published_at": Publication,
    "recovered_at": Recovery,
    "received_at": Fills,
    "ordered_at": OrderSheet,
}
"""Each kind of file, by a key that only it has."""
Entry = TypeVar("Entry", bound=LogEntry)
LAST_NUMBER = 999_999
MAX_NAMED_FAULTS = 5


def open_log(root: Path, name: str) -> "SignalLog":
    last = status_of(root, name)
    return SignalLog(named(root / "data" / "signals", name), last.logged if last else 0)


class SignalLog:
    """A study's log, read and checked. Hold the study's lock from reading it to appending.

    ``least`` is how many files it is known to have had. A log that was deleted whole, head and all,
    begins again.
    """

    def __init__(self, folder: Path, least: int = 0) -> None:
        self.folder = folder
        self._head_path = folder.with_name(f"{folder.name}.head")
        self.entries: list[LogEntry] = []
        """The sound files, oldest first."""
        self.count = 0
        self.digest = ""
        """The number of the newest file, and a digest of it and all before it."""
        self._faults: list[str] = []
        # The head comes first: a step that runs meanwhile can then only put the log ahead of it.
        self._head = self._read_head()
        self._read_files()
        reached = self._head.count if self._head else 0
        if self.count and least < LAST_NUMBER:
            reached = max(reached, least)
        if reached > self.count:
            self._faults.append(_missing(self.count + 1, reached))
            self.count = reached

    @property
    def faults(self) -> list[str]:
        """The damage that no recovery has owned up to."""
        known = {fault for recovery in self.of_kind(Recovery) for fault in recovery.faults}
        return [fault for fault in self._faults if fault not in known]

    @property
    def is_sealed(self) -> bool:
        """Whether an edit or a loss of the newest file would show."""
        head = self._head
        return head is not None and (head.count, head.digest) == (self.count, self.digest)

    def of_kind(self, kind: type[Entry]) -> list[Entry]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def check(self) -> None:
        """Refuse a log that is damaged."""
        faults = self.faults
        if faults:
            unnamed = len(faults) - MAX_NAMED_FAULTS
            more = f"; and {unnamed} more" if unnamed > 0 else ""
            raise StorageError(
                f"The signal log in {self.folder} is damaged: "
                f"{'; '.join(faults[:MAX_NAMED_FAULTS])}{more}. It was left untouched. Restore "
                "data/signals from a backup. Failing that, `quantbag recover` keeps every file "
                "and lets a new record begin."
            )

    def append(self, entry: LogEntry) -> None:
        entry = entry.model_copy(update={"previous": self.digest})
        digest = _digest(json.loads(entry.model_dump_json()), self.digest)
        entry.model_copy(update={"digest": digest}).write(self.folder / _file(self.count + 1))
        self.entries.append(entry)
        self.count += 1
        self.digest = digest
        self.seal()

    def seal(self) -> None:
        """A kill before this leaves the head behind the log, which is no fault."""
        if self.count and not self.is_sealed:
            self._head = LogHead(count=self.count, digest=self.digest)
            self._head.write(self._head_path)

    def _read_head(self) -> LogHead | None:
        try:
            head = LogHead.read(self._head_path)
            if 0 < head.count < LAST_NUMBER:
                return head
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _unreadable(self._head_path, error) from error
        except ValueError:
            pass
        self._faults.append(
            f"{self._head_path.name} cannot be read (delete it, and the next update writes another)"
        )
        return None

    def _read_files(self) -> None:
        linked = True  # whether self.digest is that of the file before
        for number in sorted(int(path.stem) for path in self.folder.glob("[0-9]" * 6 + ".json")):
            if number > self.count + 1:
                self._faults.append(_missing(self.count + 1, number - 1))
                linked = False
            self.count = number
            linked = self._read_file(number, linked)
            head = self._head
            if linked and head and head.count == number and head.digest != self.digest:
                self._faults.append(f"{_file(number)} or an earlier file was changed")

    def _read_file(self, number: int, linked: bool) -> bool:
        """Add a file to ``entries``, or its fault to the list.

        The answer says whether its digest is known.
        """
        path = self.folder / _file(number)
        try:
            content = path.read_bytes()
            stored = json.loads(content)
            check_format(path, stored["format"], FORMAT)
            (key,) = _KINDS.keys() & stored.keys()
            entry = _KINDS[key].model_validate_json(content)
        except OSError as error:
            raise _unreadable(path, error) from error
        except (ValueError, TypeError, KeyError, RecursionError):
            self._faults.append(f"{path.name} cannot be read")
            return False
        digest = _digest(stored, self.digest if entry.previous is None else entry.previous)
        if entry.format > 1 and entry.digest != digest:
            self._faults.append(f"{path.name} was changed after it was published")
            return False
        # A recovery begins a new chain, so that a lost file may still be put back.
        follows = isinstance(entry, Recovery) or entry.previous in (None, self.digest)
        if linked and not follows:
            self._faults.append(f"{_file(number - 1)} or an earlier file was changed")
        self.entries.append(entry)
        self.digest = digest
        return linked or entry.format > 1


def _digest(stored: dict[str, Any], previous: str) -> str:
    """Digest the values and not the bytes, so that other line ends or indents are no damage."""
    content = {key: value for key, value in stored.items() if key != "digest"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256((previous + text).encode()).hexdigest()


def _file(number: int) -> str:
    return f"{number:06}.json"


def _missing(first: int, last: int) -> str:
    if first == last:
        return f"{_file(first)} is missing"
    return f"{_file(first)} to {_file(last)} are missing"


def _unreadable(path: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot read {path}, which is part of a signal log: {error.strerror}. Make it readable."
    )
