"""The pieces of long files that the last save wrote, and that this one can copy.

A night adds a few rows to tables of millions, and to turn numbers into text takes far longer than
to copy it. The list of pieces only saves time: each is checked against the file before it is used.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from quantbag.errors import StorageError
from quantbag.storage import write_atomically

if TYPE_CHECKING:
    from hashlib import _Hash as Hash

PIECES = ".quantbag-pieces.json"
FORMAT = 1
BLOCK_BYTES = 2**18


class Piece(NamedTuple):
    """Some of a file's bytes, which need be made only if its earlier version lacks them."""

    key: str
    """A digest of all that they are made from."""
    make: Callable[[], bytes]


class Place(NamedTuple):
    """Where a piece is in its file."""

    start: int
    end: int
    check: str
    """A digest of its key, and of the file up to each of those offsets."""


Places = dict[str, Place]
"""By the pieces' keys."""


class SavedFile:
    """A file as the last save left it. One reading gives its hash, and checks its pieces."""

    def __init__(self, path: Path, places: Places) -> None:
        self.path = path
        self.sha256 = ""
        """Empty if it is not a plain file."""
        self._places: Places = {}
        self._hashes: dict[int, Hash] = {}
        if path.is_symlink() or not path.is_file():
            return
        size = path.stat().st_size
        inside = {
            key: place for key, place in places.items() if 0 <= place.start < place.end <= size
        }
        offsets = {offset for place in inside.values() for offset in (place.start, place.end)}
        self._hashes = self._hashes_up_to(sorted({0, *offsets, size}))
        self.sha256 = self._hashes[size].hexdigest()
        for key, place in inside.items():
            if place.check == _check(key, self._hashes[place.start], self._hashes[place.end]):
                self._places[key] = place

    def write_anew(self, pieces: Iterable[bytes | Piece], file: BinaryIO) -> tuple[str, Places]:
        """Write the next version to ``file``. Return its SHA-256, and where its pieces are."""
        so_far = hashlib.sha256()
        places = {}
        for piece in pieces:
            if not isinstance(piece, Piece):
                so_far = _append([piece], file, so_far)
                continue
            start = file.tell()
            before = so_far
            if piece.key in self._places:
                so_far = self._copy(self._places[piece.key], file, before)
            else:
                so_far = _append([piece.make()], file, before)
            places[piece.key] = Place(start, file.tell(), _check(piece.key, before, so_far))
        return so_far.hexdigest(), places

    def _copy(self, place: Place, file: BinaryIO, before: "Hash") -> "Hash":
        """As ``_append``. While the two versions agree, this one's hashes serve for both."""
        blocks = self._blocks(place.start, place.end)
        if before.digest() != self._hashes[place.start].digest():
            return _append(blocks, file, before)
        file.writelines(blocks)
        return self._hashes[place.end]

    def _hashes_up_to(self, offsets: list[int]) -> dict[int, "Hash"]:
        """Hash the file up to each of these offsets, which rise from 0."""
        hashes = {0: hashlib.sha256()}
        for start, end in pairwise(offsets):
            hashes[end] = hashes[start].copy()
            for block in self._blocks(start, end):
                hashes[end].update(block)
        return hashes

    def _blocks(self, start: int, end: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(start)
            for offset in range(start, end, BLOCK_BYTES):
                yield file.read(min(BLOCK_BYTES, end - offset))


def _append(blocks: Iterable[bytes], file: BinaryIO, before: "Hash") -> "Hash":
    """Add to a file whose hash is ``before``, and return its hash after."""
    after = before.copy()
    for block in blocks:
        file.write(block)
        after.update(block)
    return after


def _check(key: str, before: "Hash", after: "Hash") -> str:
    return hashlib.sha256(key.encode() + before.digest() + after.digest()).hexdigest()


def read_places(folder: Path) -> dict[str, Places]:
    """Return the places of the pieces in each file; none if the list is damaged or newer."""
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError):
        listed = json.loads((folder / PIECES).read_bytes())
        if listed["format"] == FORMAT:
            return {name: _parsed(places) for name, places in listed["files"].items()}
    return {}


def _parsed(places: Mapping[str, tuple[int, int, str]]) -> Places:
    return {key: Place(int(start), int(end), check) for key, (start, end, check) in places.items()}


def write_places(folder: Path, by_file: Mapping[str, Places]) -> None:
    """List the pieces for the next save, if there are any."""
    files = {name: places for name, places in by_file.items() if places}
    with suppress(OSError, StorageError):
        if files:
            listed = {"format": FORMAT, "files": files}
            write_atomically(folder / PIECES, json.dumps(listed).encode())
        else:
            (folder / PIECES).unlink(missing_ok=True)
