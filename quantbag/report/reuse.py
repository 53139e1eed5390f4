"""Files of the last save that would come out the same, and so need not be made again."""

import hashlib
import json
from pathlib import Path

from quantbag.workspace.outputs import Content

STAMPS = "details/stamps.json"


class Reuse:
    """Keeps a stamp for each file: a digest of its bytes and its recipe, all that it is made from.

    As the bytes are in the stamp, no other file can pass for it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, Content] = {}
        self._stamps: dict[str, str] = {}
        try:
            self._old_stamps = dict(json.loads((folder / STAMPS).read_bytes())["files"])
        except (OSError, ValueError, TypeError, KeyError):
            self._old_stamps = {}

    def kept(self, name: str, recipe: bytes) -> bool:
        """Keep the folder's file if it was made from this recipe, and say whether it was."""
        data = self.earlier(name, recipe)
        if data is not None:
            self.add(name, recipe, data)
        return data is not None

    def earlier(self, name: str, recipe: bytes) -> bytes | None:
        """Read the folder's file, if it was made from this recipe."""
        path = self.folder / name
        if name not in self._old_stamps or not path.is_file():
            return None
        data = path.read_bytes()
        return data if self._old_stamps[name] == _stamp(recipe, data) else None

    def add(self, name: str, recipe: bytes, data: bytes) -> None:
        self._stamps[name] = _stamp(recipe, data)
        self.files[name] = lambda: [data]
        self.files[STAMPS] = self._stamps_content

    def _stamps_content(self) -> list[bytes]:
        stamps = {"format": 1, "files": self._stamps}
        return [json.dumps(stamps, indent=1, sort_keys=True).encode()]


def _stamp(recipe: bytes, data: bytes) -> str:
    return hashlib.sha256(hashlib.sha256(recipe).digest() + data).hexdigest()
