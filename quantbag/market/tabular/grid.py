"""A file or a frame as one table: its header rows, and its cells by line."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.files.headers import field_of
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.dates import looks_dated
from quantbag.market.tabular.header_row import HEAD_ROWS, FindHead, find_header, label_of
from quantbag.market.tabular.text import read_text

TEXT = (".csv", ".tsv", ".txt")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED = (".numbers", ".zip")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SHEET_SIZE = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


class NoTableError(DataError):
    """A file with neither a price header nor dated rows. In a folder it is passed over."""


class OwnFileError(DataError):
    """A file that quantbag keeps for itself. In a folder it is ignored."""


@dataclass(frozen=True)
class RawTable:
    place: str
    """The source, as messages name it."""
    header: list[str]
    """Empty where the source has none."""
    body: pd.DataFrame
    """Columns by position, indexed by line or row number."""
    neighbours: list[list[str]] = field(default_factory=list)
    """The rows just below and above the header, one of which may name each column's ticker."""
    ragged: Mapping[int, int] = field(default_factory=dict)
    """The number of cells on each line that has too few or too many."""
    form: str = "frame"
    separator: str | None = None

    def at(self, line: int) -> str:
        return f"{self.place}, {'line' if self.separator else 'row'} {line}"


def read_table(path: Path, options: ReadOptions, find_head: FindHead | None = None) -> RawTable:
    """``find_head`` finds the header among the first rows, for a table that has no dates."""
    find_head = find_head or partial(find_header, options=options)
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise DataError(
            f"{path}: {suffix} files are not read. Unpack it, or save it as CSV or .xlsx."
        )
    try:
        limits.check_bytes(path, path.stat().st_size)
        if not path.is_file():
            raise DataError(f"{path} is not a regular file. Save the table to one.")
        if suffix in PARQUET:
            return _parquet(path)
        return (_workbook if suffix in WORKBOOKS else _text)(path, options, find_head)
    except UnicodeError as error:
        with path.open("rb") as file:
            if file.read(4) in _WORKBOOK_STARTS:
                raise DataError(
                    f"{path} is a workbook or an archive, not text. Rename it to end in .xlsx or "
                    ".xls."
                ) from None
        raise DataError(
            f"{path} is not {options.encoding} text. Save it as CSV in UTF-8, or name its encoding with "
            f'{option("encoding", "cp1252")} (Western Windows). Any encoding can be named, such as "utf-16" (Excel\'s '
            'Unicode text), "gbk" (Chinese), "cp932" (Japanese), "cp949" (Korean) or "cp1251" (Cyrillic).'
        ) from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        raise DataError(
            f"Cannot read {path}: {reason}. Check the path, or export the file again."
        ) from error


def is_frame(source: object) -> bool:
    """Whether ``source`` is a pandas frame, or a table that gives itself in Arrow's form, as those
    of Polars do.
    """
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def as_pandas(frame: Any, place: str) -> pd.DataFrame:
    """From a frame of any library, or a mapping from each column's name to its cells."""
    if isinstance(frame, pd.DataFrame):
        return frame
    try:
        return (
            pd.DataFrame(frame)
            if isinstance(frame, dict)
            else pa.table(frame).to_pandas(date_as_object=False)
        )
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(
            f"{place} is not a table with named columns ({error}). Give one, with its dates."
        ) from error


def frame_table(frame: Any, place: str) -> RawTable:
    """A frame's index levels and columns.

    Two column levels are fields and tickers, in either order.
    """
    frame = as_pandas(frame, place)
    limits.check_bars(place, len(frame))
    levels = [
        [label_of(name) for name in frame.columns.get_level_values(n)]
        for n in range(frame.columns.nlevels)
    ]
    levels.sort(key=lambda names: -np.mean([field_of(name) is not None for name in names or [""]]))
    index = frame.index.to_frame(index=False)
    if isinstance(frame.index, pd.RangeIndex) or (
        frame.index.name is None and _counts_rows(frame.index)
    ):
        index = index.iloc[:, :0]
    names = [label_of(name) for name in frame.index.names[: index.shape[1]]]
    if len(names) == 2 and len(frame):
        names = ["date" if looks_dated(cell) else "ticker" for cell in index.iloc[0]]
    body = pd.concat(
        [index, frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)], axis=1
    )
    body = body.set_axis(range(body.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(body) + 1))
    return RawTable(
        place, names + levels[0], body, [[""] * len(names) + level for level in levels[1:2]]
    )


def _counts_rows(index: pd.Index) -> bool:
    return bool(
        pd.api.types.is_integer_dtype(index) and not (len(index) and looks_dated(index[-1]))
    )


def _parquet(path: Path) -> RawTable:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        if b"quantbag" in (about.metadata or {}):
            raise OwnFileError(
                f"{path} is part of the price cache. Ask for its ticker with download or --ticker."
            )
        limits.check_bars(path, about.num_rows)
        limits.check_bytes(path, about.num_rows * about.num_columns * 8)
        limits.check_bytes(
            path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        )
        return replace(
            frame_table(file.read().to_pandas(date_as_object=False), str(path)), form="parquet"
        )


def _workbook(path: Path, options: ReadOptions, find_head: FindHead) -> RawTable:
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(path):
            _measure_workbook(path)
        with pd.ExcelFile(path, engine="calamine") as book:
            names = book.sheet_names
            if options.sheet is not None and options.sheet not in names:
                raise DataError(
                    f"{path} has no sheet {options.sheet!r}. It has {', '.join(names)}."
                )
            sheets = pd.read_excel(
                book, options.sheet and [options.sheet], header=None, dtype=object, na_filter=False
            )
    except (
        CalamineError,
        zipfile.BadZipFile,
        KeyError,
        ValueError,
        TypeError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise DataError(
            f"{path} is not a readable workbook ({error}). Save it again, or as CSV. If it is "
            "text, rename it to .csv."
        ) from error
    heads = {
        name: find_head(cells.head(HEAD_ROWS).fillna("").to_numpy().tolist())
        for name, cells in sheets.items()
    }
    found = {name: head for name, head in heads.items() if head}
    # A sheet of remarks may mention a date, but has no column beside it.
    found = {name: head for name, head in found.items() if sheets[name].shape[1] > 1} or found
    if not found:
        raise _no_table(path)
    name, (header, neighbours, first) = next(iter(found.items()))
    if len(found) > 1:
        raise DataError(
            f"{path} has tables on the sheets {', '.join(found)}. Pick one with "
            f"{option('sheet', name)}."
        )
    body = sheets[name].iloc[first:]
    return RawTable(
        f"{path}, sheet {name}", header, body.set_axis(body.index + 1), neighbours, form="workbook"
    )


def _measure_workbook(path: Path) -> None:
    """A sheet is held whole up to its last cell, so one stray cell far from the table can take all
    the memory.
    """
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(name) as sheet:
                last = _SHEET_SIZE.search(sheet.read(4096))
                if last:
                    n_columns = sum(
                        26**n * (letter - 64) for n, letter in enumerate(reversed(last[1]))
                    )
                    limits.check_sheet(path, (last[1] + last[2]).decode(), n_columns * int(last[2]))


def _text(path: Path, options: ReadOptions, find_head: FindHead) -> RawTable:
    text = read_text(path, options, find_head)
    if not text:
        raise _no_table(path)
    return RawTable(
        str(path), text.header, text.body, text.neighbours, text.ragged, "text", text.separator
    )


def _no_table(path: Path) -> NoTableError:
    return NoTableError(
        f"{path} holds no table. It needs a column of dates and a column of numbers, separated by "
        "commas, semicolons or tabs."
    )
