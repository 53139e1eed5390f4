"""Files of the last save that would come out the same, and so need not be made again."""

import hashlib
import json
from pathlib import Path

from quantbag.workspace.outputs import Content

STAMPS = "details/stamps.json"


class Reuse:
    """A file's stamp digests its recipe (all that it is made from) with its bytes, so no other file
    can pass for it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._new = dict[str, str]()
        try:
            self._old = dict(json.loads((folder / STAMPS).read_bytes())["files"])
        except (OSError, ValueError, TypeError, KeyError):
            self._old = {}
        self.files: dict[str, Content] = {}

    def kept(self, name: str, recipe: bytes) -> bool:
        """Keep the folder's file if it was made from this recipe."""
        path = self._folder / name
        if (
            name not in self._old
            or not path.is_file()
            or self._old[name] != _stamp(recipe, data := path.read_bytes())
        ):
            return False
        self.add(name, recipe, data)
        return True

    def add(self, name: str, recipe: bytes, data: bytes) -> None:
        self._new[name] = _stamp(recipe, data)
        self.files[name] = lambda: [data]
        self.files[STAMPS] = lambda: [
            json.dumps({"format": 1, "files": self._new}, indent=1, sort_keys=True).encode()
        ]


def _stamp(recipe: bytes, data: bytes) -> str:
    return hashlib.sha256(hashlib.sha256(recipe).digest() + data).hexdigest()
