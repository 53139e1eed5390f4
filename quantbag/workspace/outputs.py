"""Saving a set of files into a folder that may also hold the user's own.

A manifest lists the SHA-256 of each file that quantbag wrote; any other file, or one edited since, is the user's.
Every new file is drafted before the first is renamed in, and meanwhile the manifest lists both the old and the new
hashes, so the next save can take over from a kill at any moment.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quantbag.errors import StorageError
from quantbag.storage import DRAFTS, MANIFEST, check_format, draft_of, locked, write_atomically, writing

FORMAT = 1
"""Of the manifest and of the files that it lists."""
LOCK = ".quantbag-lock"
WAIT_SECONDS = 60
CSV_ROWS = 100_000
_NAME = re.compile(r"(\w+/)?\w[\w.]*")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")

Content = Callable[[], Iterable[bytes]]
"""Makes a file's bytes, piece by piece. It is called on another thread."""
Hashes = dict[str, list[str]]


def save_files(folder: Path, files: Mapping[str, Content], *, stale: str = "") -> None:
    """Replace ``files``, by their paths within ``folder``, in order.

    Our earlier files stay, but for those that match the pattern ``stale``.
    """
    with writing(folder):
        # What can be refused without the lock leaves no lock file behind.
        present = [name for name in files if os.path.lexists(folder / name)]
        listed = _read_manifest(folder)
        _refuse(folder, [name for name in present if name not in listed])
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / LOCK, f"saving into {folder}", WAIT_SECONDS), ThreadPoolExecutor(2) as pool:
            listed = _read_manifest(folder)
            found = zip(listed, pool.map(_hash, (folder / name for name in listed)), strict=True)
            ours = {name: [digest] for name, digest in found if digest in listed[name]}
            _refuse(folder, [name for name in files if name not in ours and os.path.lexists(folder / name)])
            _remove_drafts(folder, [*listed, *files])
            try:
                jobs = [pool.submit(_draft, folder / name, content) for name, content in files.items()]
                drafts = {name: job.result() for name, job in zip(files, jobs, strict=True)}
                _rename_in(folder, drafts, ours, stale)
            finally:
                pool.shutdown(cancel_futures=True)
                _remove_drafts(folder, files)


def _rename_in(folder: Path, drafts: Mapping[str, tuple[Path, str]], ours: Hashes, stale: str) -> None:
    new = {name: [digest] for name, (_, digest) in drafts.items()}
    _write_manifest(folder, ours | {name: ours.get(name, []) + new[name] for name in new})
    for name, (draft, _) in drafts.items():
        draft.replace(folder / name)
    for name in [name for name in ours if name not in new and fnmatchcase(name, stale)]:
        (folder / name).unlink(missing_ok=True)
        del ours[name]
    _write_manifest(folder, ours | new)


def _refuse(folder: Path, names: list[str]) -> None:
    if names:
        raise StorageError(
            f"Nothing was saved in {folder}: it holds {', '.join(names)}, which quantbag did not write or which "
            "changed since. Move or rename what you want to keep, or save into another folder."
        )


def _read_manifest(folder: Path) -> Hashes:
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        check_format(path, manifest["format"], FORMAT)
        return {name: list(hashes) for name, hashes in manifest["files"].items() if _NAME.fullmatch(name)}
    except (ValueError, TypeError, KeyError, AttributeError):
        raise StorageError(
            f"{path} is damaged, so quantbag cannot tell its files from yours. Move the folder away, or save elsewhere."
        ) from None


def _write_manifest(folder: Path, hashes: Hashes) -> None:
    write_atomically(folder / MANIFEST, json.dumps({"format": FORMAT, "files": hashes}, indent=1).encode())


def _hash(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _draft(path: Path, content: Content) -> tuple[Path, str]:
    draft, digest = draft_of(path), hashlib.sha256()
    path.parent.mkdir(exist_ok=True)
    with draft.open("wb") as file:
        for piece in content():
            file.write(piece)
            digest.update(piece)
        file.flush()
        os.fsync(file.fileno())
    return draft, digest.hexdigest()


def _remove_drafts(folder: Path, names: Iterable[str]) -> None:
    for parent in {folder, *((folder / name).parent for name in names)}:
        for draft in parent.glob(DRAFTS):
            draft.unlink()


def text_content(text: str) -> Content:
    return lambda: [text.encode(errors="replace")]


def csv_content(parts: Iterable[pd.DataFrame], calendar: pd.DatetimeIndex | None = None) -> Content:
    """UTF-8. Floats read back exactly, NaN is empty, daily times are dates, and no text can run as a formula.

    The times in all ``parts`` are written alike if ``calendar`` holds them.
    """

    def pieces() -> Iterator[bytes]:
        for number, table in enumerate(parts):
            cells = pa.table({name: _cells(column, calendar) for name, column in table.items()})
            words = (column.chunk(0).dictionary for column in cells.columns if pa.types.is_dictionary(column.type))
            quoted = any(re.search(r'[",;\t\r\n]', word) for each in words for word in each.to_pylist())
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
            if not number:
                yield (",".join(table.columns) + "\n").encode()
            for start in range(0, len(table), CSV_ROWS):
                sink = pa.BufferOutputStream()
                pyarrow.csv.write_csv(cells.slice(start, CSV_ROWS), sink, options)
                yield sink.getvalue()

    return pieces


def _cells(column: pd.Series, calendar: pd.DatetimeIndex | None) -> pa.Array:
    if pd.api.types.is_datetime64_any_dtype(column):
        times = pd.DatetimeIndex(column).dropna() if calendar is None else calendar
        if times.tz is None and times.is_normalized:
            return pa.array(column).cast(pa.date32())
        whole = (times.as_unit("s") == times).all()
        return pa.array(column.dt.as_unit("s") if whole else column)
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column)
    codes, words = pd.factorize(column)
    safe = [f"'{word}" if _FORMULA.match(word) else word for word in map(str, words)]
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(safe, pa.string()))
