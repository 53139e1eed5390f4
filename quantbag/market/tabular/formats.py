"""Opening a file of any supported format as a ``RawTable``."""

import csv
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.delimited import OPENERS, read_delimited
from quantbag.market.tabular.frames import frame_table
from quantbag.market.tabular.header_row import Expected
from quantbag.market.tabular.raw_table import OwnFileError, RawTable
from quantbag.market.tabular.workbook import read_workbook

TEXT = (".csv", ".tsv", ".txt")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ZIP = ".zip"
_BY_START = {
    b"PK\x03\x04": ("a workbook or an archive", ".xlsx or .zip"),
    b"\xd0\xcf\x11\xe0": ("a workbook", ".xls"),
    b"PAR1": ("Parquet", ".parquet"),
    b"\x1f\x8b": ("compressed", ".csv.gz"),
}
_DOCUMENT = re.compile(
    r"(?i)(readme|licen[cs]e|changelog|requirements|notes|sources|signals-before)\b"
)
_DAMAGE = (
    *(OSError, EOFError, csv.Error, pa.ArrowException),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError),
)


def read_table(path: Path, options: ReadOptions, expected: Expected) -> RawTable:
    """Read a text file, a Parquet file, a workbook, or a zip that holds one of them."""
    try:
        limits.check_bytes(path, path.stat().st_size)
        if not path.is_file():
            raise DataError(f"{path} is not a regular file. Save the table to one.")
        if path.suffix.lower() == ZIP:
            return _read_zip(path, options, expected)
        return _read_file(path, str(path), options, expected)
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        raise DataError(
            f"Cannot read {path}: {reason}. Check the path, or export the file again."
        ) from error


def table_files(folder: Path, pattern: str) -> list[Path]:
    """List the tables in a folder, without hidden files and documents.

    Zips count only where there is nothing else, since they are more often backups.
    """
    files = [path for path in sorted(folder.glob(pattern)) if path.is_file()]
    tables = [path for path in files if _is_table_file(path.relative_to(folder))]
    return tables or [path for path in files if path.suffix.lower() == ZIP]


def _is_table_file(path: Path) -> bool:
    """Say whether a path, relative to the folder that is searched, is named as a table is."""
    is_hidden = any(part.startswith((".", "~$", "__")) for part in path.parts)
    if is_hidden or _DOCUMENT.match(path.name):
        return False
    if path.suffix.lower() in OPENERS:
        path = path.with_suffix("")
    return path.suffix.lower() in (*TEXT, *PARQUET, *WORKBOOKS)


def bare_name(path: Path) -> str:
    """Return a file's name without its format or compression: AAPL for AAPL.csv.gz."""
    inner = path.with_suffix("")
    is_packed = path.suffix.lower() in (*OPENERS, ZIP)
    has_format = inner.suffix.lower() in (*TEXT, *PARQUET, *WORKBOOKS)
    return inner.stem if is_packed and has_format else inner.name


def _read_file(path: Path, place: str, options: ReadOptions, expected: Expected) -> RawTable:
    suffix = path.suffix.lower()
    if suffix == ".numbers":
        raise DataError(f"{place}: .numbers files are not read. Save it as CSV or .xlsx.")
    if suffix in PARQUET:
        return _read_parquet(path, place)
    if suffix in WORKBOOKS:
        return read_workbook(path, place, options.sheet, expected)
    try:
        return read_delimited(path, place, options, expected)
    except UnicodeError as error:
        raise _not_text(path, place, options.encoding) from error


def _read_zip(path: Path, options: ReadOptions, expected: Expected) -> RawTable:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _is_table_file(Path(member.filename))]
        if len(archive.infolist()) == 1:  # pandas gives it no ending.
            members = archive.infolist()
        if len(members) != 1:
            raise DataError(
                f"{path} holds {len(members)} tables, and a zip is read only if it holds one. "
                "Unpack it, and name the file or the folder."
            )
        member = members[0]
        limits.check_bytes(path, member.file_size)
        if member.flag_bits & 1:
            raise DataError(f"{path} needs a password. Unpack it, and name the file.")
        with tempfile.TemporaryDirectory() as folder:
            unpacked = Path(folder, "table" + Path(member.filename).suffix)
            with archive.open(member) as source, unpacked.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return _read_file(unpacked, str(path), options, expected)


def _read_parquet(path: Path, place: str) -> RawTable:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        if b"quantbag" in (about.metadata or {}):
            raise OwnFileError(
                f"{place} is part of the price cache. Ask for its ticker with download or --ticker."
            )
        row_groups = map(about.row_group, range(about.num_row_groups))
        limits.check_bars(place, about.num_rows)
        limits.check_bytes(place, about.num_rows * about.num_columns * 8)
        limits.check_bytes(place, sum(group.total_byte_size for group in row_groups))
        frame = file.read().to_pandas(date_as_object=False)
    return replace(frame_table(frame, place), form="parquet")


def _not_text(path: Path, place: str, encoding: str) -> DataError:
    with path.open("rb") as file:
        start = file.read(4)
    for mark, (kind, ending) in _BY_START.items():
        if start.startswith(mark) and path.suffix.lower() not in OPENERS:
            return DataError(f"{place} is {kind}, not text. Rename it to end in {ending}.")
    return DataError(
        f"{place} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding with "
        f"{option('encoding', 'cp1252')} (Western Windows). Any encoding can be named, such as "
        '"utf-16" (Excel\'s Unicode text), "gbk" (Chinese), "cp932" (Japanese), "cp949" (Korean) '
        'or "cp1251" (Cyrillic).'
    )
