"""Saving a set of files into a folder that may also hold the user's own.

A manifest lists the SHA-256 of each file that quantbag wrote; any other file, or one edited since,
is the user's. Every new file is drafted before the first is renamed in, and meanwhile the manifest
lists both the old and the new hashes, so the next save can take over from a kill at any moment.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from quantbag.errors import StorageError
from quantbag.storage import (
    DRAFTS,
    MANIFEST,
    check_format,
    draft_of,
    locked,
    write_atomically,
    writing,
)
from quantbag.workspace.pieces import Piece, Places, SavedFile, read_places, write_places

FORMAT = 3
"""Of the manifest. It rises with a saved result's, so that no older release saves half over one."""
LOCK = ".quantbag-lock"
WAIT_SECONDS = 60
_NAME = re.compile(r"(\w+/)?\w[\w.]*")

Content = Callable[[], Iterable[bytes]]
"""Makes a file's bytes, piece by piece. It is called on another thread."""
LongContent = Callable[[], Iterable[bytes | Piece]]
"""The same, where some pieces may be copied from the file that it replaces."""
Hashes = dict[str, list[str]]


class _Draft(NamedTuple):
    path: Path
    sha256: str
    places: Places


def save_files(
    folder: Path,
    files: Mapping[str, LongContent],
    *,
    stale: Sequence[str] = (),
    beside: Hashes | None = None,
) -> bool:
    """Replace ``files``, by their paths within ``folder``, in order, and say whether it was done.

    Our earlier files stay, but for those that match a pattern of ``stale`` or that are now in
    another format. Nothing is done unless the folder holds the files ``beside``, with those hashes.
    """
    with writing(folder):
        # What can be refused without the lock leaves no lock file behind.
        present = [name for name in files if os.path.lexists(folder / name)]
        listed = read_manifest(folder)
        _refuse(folder, [name for name in present if name not in listed])
        folder.mkdir(parents=True, exist_ok=True)
        with (
            locked(folder / LOCK, f"saving into {folder}", WAIT_SECONDS),
            ThreadPoolExecutor(2) as pool,
        ):
            listed = read_manifest(folder)
            places = read_places(folder)
            readings = {
                name: pool.submit(SavedFile, folder / name, places.get(name, {}))
                for name in {**listed, **files}
            }
            saved = {name: reading.result() for name, reading in readings.items()}
            ours = {
                name: [saved[name].sha256] for name in listed if saved[name].sha256 in listed[name]
            }
            if any(ours.get(name) != hashes for name, hashes in (beside or {}).items()):
                return False
            _refuse(
                folder,
                [name for name in files if name not in ours and os.path.lexists(folder / name)],
            )
            _remove_drafts(folder, [*listed, *files])
            try:
                jobs = [
                    pool.submit(_draft, saved[name], content) for name, content in files.items()
                ]
                drafts = {name: job.result() for name, job in zip(files, jobs, strict=True)}
                _rename_in(folder, drafts, ours, stale)
            finally:
                pool.shutdown(cancel_futures=True)
                _remove_drafts(folder, files)
            untouched = {name: places.get(name, {}) for name in ours}
            write_places(folder, untouched | {name: draft.places for name, draft in drafts.items()})
    return True


def _rename_in(
    folder: Path, drafts: Mapping[str, _Draft], ours: Hashes, stale: Sequence[str]
) -> None:
    new = {name: [draft.sha256] for name, draft in drafts.items()}
    _write_manifest(folder, ours | {name: ours.get(name, []) + new[name] for name in new})
    for name, draft in drafts.items():
        draft.path.replace(folder / name)
    stems = {name.rpartition(".")[0] for name in new if name.endswith((".csv", ".parquet"))}
    for name in ours.keys() - new.keys():
        in_another_format = name.rpartition(".")[0] in stems
        if in_another_format or any(fnmatchcase(name, pattern) for pattern in stale):
            (folder / name).unlink(missing_ok=True)
            del ours[name]
    _write_manifest(folder, ours | new)


def _refuse(folder: Path, names: list[str]) -> None:
    if names:
        raise StorageError(
            f"Nothing was saved in {folder}: it holds {', '.join(names)}, which quantbag did not "
            "write or which changed since. Move or rename what you want to keep, or save into "
            "another folder."
        )


def read_manifest(folder: Path) -> Hashes:
    """Return each listed file's SHA-256: the old and the new, in the middle of a save."""
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        check_format(path, manifest["format"], FORMAT)
        return {
            name: list(hashes)
            for name, hashes in manifest["files"].items()
            if _NAME.fullmatch(name)
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        raise StorageError(
            f"{path} is damaged, so quantbag cannot tell its files from yours. Move the folder "
            "away, or save elsewhere."
        ) from None


def _write_manifest(folder: Path, hashes: Hashes) -> None:
    manifest = {"format": FORMAT, "files": hashes}
    write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1).encode())


def file_hash(path: Path) -> str:
    """Return a file's SHA-256, or nothing if it is not a plain file."""
    return SavedFile(path, {}).sha256


def _draft(earlier: SavedFile, content: LongContent) -> _Draft:
    draft = draft_of(earlier.path)
    draft.parent.mkdir(exist_ok=True)
    with draft.open("wb") as file:
        sha256, places = earlier.write_anew(content(), file)
        file.flush()
        os.fsync(file.fileno())
    return _Draft(draft, sha256, places)


def _remove_drafts(folder: Path, names: Iterable[str]) -> None:
    for parent in {folder, *((folder / name).parent for name in names)}:
        for draft in parent.glob(DRAFTS):
            draft.unlink()


def text_content(text: str) -> Content:
    return lambda: [text.encode(errors="replace")]
