"""The pieces of long CSV files that the last save wrote, and that this one can copy.

A night adds a few rows to tables of millions, and to turn numbers into text takes far longer than
to copy it. The list of pieces only saves time: each is checked before it is used.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from quantbag.errors import StorageError
from quantbag.storage import write_atomically
from quantbag.workspace.tables import csv_content

PIECES = ".quantbag-pieces.json"
Place = tuple[int, int, int]
"""A piece's offset in its file, its length, and a checksum of its text."""


class Pieces:
    """By file, and by the digest of their rows, where the pieces are."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._new: dict[str, dict[str, Place]] = {}
        try:
            self._old = json.loads((folder / PIECES).read_bytes())
        except (OSError, ValueError):
            self._old = {}

    def csv(
        self, file: str, parts: Iterable[pd.DataFrame], calendar: pd.DatetimeIndex
    ) -> Iterator[bytes]:
        """Yield the bytes of ``csv_content``, copying what the folder's ``file`` has already."""
        offset = 0

        def recall(digest: bytes, make: Callable[[], bytes]) -> bytes:
            text = self._earlier(file, digest.hex()) or make()
            self._new.setdefault(file, {})[digest.hex()] = (offset, len(text), zlib.crc32(text))
            return text

        for piece in csv_content(parts, calendar, recall)():
            yield piece
            offset += len(piece)

    def save(self) -> None:
        """List the pieces for the next save, if there are any."""
        with suppress(OSError, StorageError):
            if self._new:
                write_atomically(self._folder / PIECES, json.dumps(self._new).encode())
            else:
                (self._folder / PIECES).unlink(missing_ok=True)

    def _earlier(self, file: str, digest: str) -> bytes | None:
        with suppress(OSError, LookupError, TypeError, ValueError):
            offset, length, checksum = self._old[file][digest]
            with (self._folder / file).open("rb") as earlier:
                earlier.seek(offset)
                text = earlier.read(length)
            if zlib.crc32(text) == checksum:
                return text
        return None
