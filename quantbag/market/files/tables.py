"""A file or a frame as one table: its header rows, and its cells by line."""

import bz2
import csv
import gzip
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.files.dates import looks_dated
from quantbag.market.files.headers import field_of
from quantbag.market.options import ReadOptions, option

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TEXT, PARQUET, WORKBOOKS = (".csv", ".tsv", ".txt"), (".parquet", ".pq"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED = (".numbers", ".zip")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SHEET_SIZE = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')
_LETTER, _DIGIT = re.compile(r"[^\W\d_]"), re.compile(r"\d")
_HEAD_ROWS = 200
_PIECE = 1 << 22
_NUMBER = re.compile(r"[^\w\s]{0,2}\d[\d.,]*")
Row = Sequence[Any]
Head = tuple[list[str], list[list[str]], int]
"""The header, its neighbours and the position of the first row of data."""
FindHead = Callable[[Sequence[Row]], Head | None]


class NoTableError(DataError):
    """A file with neither a price header nor dated rows. In a folder it is passed over."""


class OwnFileError(DataError):
    """A file that quantbag keeps for itself. In a folder it is ignored."""


@dataclass(frozen=True)
class Table:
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


def read_table(path: Path, options: ReadOptions, find_head: FindHead | None = None) -> Table:
    """``find_head`` finds the header among the first rows, for a table that has no dates."""
    find_head = find_head or partial(_head, options=options)
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise DataError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV or .xlsx.")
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
                    f"{path} is a workbook or an archive, not text. Rename it to end in .xlsx or .xls."
                ) from None
        raise DataError(
            f"{path} is not {options.encoding} text. Save it as CSV in UTF-8, or name its encoding with "
            f'{option("encoding", "cp1252")} (Western Windows). Any encoding can be named, such as "utf-16" (Excel\'s '
            'Unicode text), "gbk" (Chinese), "cp932" (Japanese), "cp949" (Korean) or "cp1251" (Cyrillic).'
        ) from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        raise DataError(f"Cannot read {path}: {reason}. Check the path, or export the file again.") from error


def is_frame(source: object) -> bool:
    """Whether ``source`` is a pandas frame, or a table that gives itself in Arrow's form, as those of Polars do."""
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def frame_table(frame: Any, place: str) -> Table:
    """A frame's index levels and columns. Two column levels are fields and tickers, in either order."""
    if not isinstance(frame, pd.DataFrame):
        try:
            frame = pa.table(frame).to_pandas(date_as_object=False)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise DataError(
                f"{place} is not a table with named columns ({error}). Give one, with its dates."
            ) from error
    limits.check_bars(place, len(frame))
    levels = [[_label(name) for name in frame.columns.get_level_values(n)] for n in range(frame.columns.nlevels)]
    levels.sort(key=lambda names: -np.mean([field_of(name) is not None for name in names or [""]]))
    index = frame.index.to_frame(index=False)
    if isinstance(frame.index, pd.RangeIndex) or (frame.index.name is None and _counts_rows(frame.index)):
        index = index.iloc[:, :0]
    names = [_label(name) for name in frame.index.names[: index.shape[1]]]
    if len(names) == 2 and len(frame):
        names = ["date" if looks_dated(cell) else "ticker" for cell in index.iloc[0]]
    body = pd.concat([index, frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)], axis=1)
    body = body.set_axis(range(body.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(body) + 1))
    return Table(place, names + levels[0], body, [[""] * len(names) + level for level in levels[1:2]])


def _counts_rows(index: pd.Index) -> bool:
    return bool(pd.api.types.is_integer_dtype(index) and not (len(index) and looks_dated(index[-1])))


def _parquet(path: Path) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        if b"quantbag" in (about.metadata or {}):
            raise OwnFileError(f"{path} is part of the price cache. Ask for its ticker with download or --ticker.")
        limits.check_bars(path, about.num_rows)
        limits.check_bytes(path, about.num_rows * about.num_columns * 8)
        limits.check_bytes(path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
        return replace(frame_table(file.read().to_pandas(date_as_object=False), str(path)), form="parquet")


def _workbook(path: Path, options: ReadOptions, find_head: FindHead) -> Table:
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(path):
            _measure_workbook(path)
        with pd.ExcelFile(path, engine="calamine") as book:
            names = book.sheet_names
            if options.sheet is not None and options.sheet not in names:
                raise DataError(f"{path} has no sheet {options.sheet!r}. It has {', '.join(names)}.")
            sheets = pd.read_excel(book, options.sheet and [options.sheet], header=None, dtype=object, na_filter=False)
    except (CalamineError, zipfile.BadZipFile, KeyError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise DataError(
            f"{path} is not a readable workbook ({error}). Save it again, or as CSV. If it is text, rename it to .csv."
        ) from error
    heads = {name: find_head(cells.head(_HEAD_ROWS).fillna("").to_numpy().tolist()) for name, cells in sheets.items()}
    found = {name: head for name, head in heads.items() if head}
    if not found:
        raise _no_table(path)
    name, (header, neighbours, first) = next(iter(found.items()))
    if len(found) > 1:
        raise DataError(f"{path} has tables on the sheets {', '.join(found)}. Pick one with {option('sheet', name)}.")
    body = sheets[name].iloc[first:]
    return Table(f"{path}, sheet {name}", header, body.set_axis(body.index + 1), neighbours, form="workbook")


def _measure_workbook(path: Path) -> None:
    """A sheet is held whole up to its last cell, so one stray cell far from the table can take all the memory."""
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(name) as sheet:
                if last := _SHEET_SIZE.search(sheet.read(4096)):
                    n_columns = sum(26**n * (letter - 64) for n, letter in enumerate(reversed(last[1])))
                    limits.check_sheet(path, (last[1] + last[2]).decode(), n_columns * int(last[2]))


def _text(path: Path, options: ReadOptions, find_head: FindHead) -> Table:
    opener = OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rt", encoding=options.encoding) as file:
        start = file.read(_PIECE).removeprefix("\ufeff")
        n_lines = _measure(path, chain([start], iter(partial(file.read, _PIECE), "")))
    if not start.strip():
        raise DataError(f"{path} is empty. Export it again.")
    if "\0" in start[:1000]:
        raise UnicodeError
    lines = [line + "\n" for line in start.split("\n", _HEAD_ROWS)[:_HEAD_ROWS]]
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    if not (head := find_head(rows)):
        raise _no_table(path)
    header, neighbours, first = head
    if first == len(rows):
        return Table(str(path), header, pd.DataFrame())
    named = _filled(header or rows[first])
    width = max(named, len(rows[first])) if _filled(rows[first]) <= len(header or rows[first]) else len(header)
    skip = ends[first - 1] if first else 0
    with opener(path, "rb") as file:
        body, odd = _body(file, separator, skip, width, options.encoding)
    if skip + len(body) < n_lines:  # some cell spans lines, which is harmless unless they are rows of the table
        for _, cells in body.items():
            if (swallowed := cells.str.contains(r"\n(?:[^\n]*[" + separator + f"]){{{min(named - 1, 5)}}}")).any():
                raise DataError(f"{path}, line {swallowed.idxmax()}: a quotation mark is never closed. Remove it.")
    ragged = {line: len(cells) for line, cells in odd.items() if _filled(cells) > width or 1 < len(cells) < named}
    return Table(str(path), header, body, neighbours, ragged, "text", separator)


def _measure(path: Path, pieces: Iterable[str]) -> int:
    """The number of lines. They are counted in pieces, so that a file past the limits is never held."""
    size = n_lines = 0
    for piece in pieces:
        size, n_lines = size + len(piece), n_lines + piece.count("\n")
        limits.check_bytes(path, size)
        limits.check_bars(path, n_lines - 1)
    return n_lines + (not piece.endswith("\n"))


def _body(file: Any, separator: str, skip: int, width: int, encoding: str) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """Every cell as text, by line, and the rows that had to be cut or padded to ``width``."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = next(csv.reader([row.text[:100_000]], delimiter=separator, skipinitialspace=True), [])
        return "skip"

    names = [str(position) for position in range(width)]
    body = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(
            skip_rows=skip, column_names=names, use_threads=False, block_size=_PIECE, encoding=encoding
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).to_pandas()
    body.columns = range(width)
    body.index = pd.RangeIndex(skip + 1, skip + 1 + len(body))
    if odd:
        body.index = pd.RangeIndex(skip + 1, skip + 1 + len(body) + len(odd)).difference(list(odd))
        padded = [(cells + [""] * width)[:width] for cells in odd.values()]
        body = pd.concat([body, pd.DataFrame(padded, index=list(odd), dtype="str")]).sort_index()
    return body, odd


def _separator(lines: list[str]) -> str:
    """The first mark that splits most lines with digits. The comma comes last, as it may be a decimal mark."""
    data = list(filter(_DIGIT.search, lines))[-20:] or lines
    return next((mark for mark in "\t;|" if sum(mark in line.strip() for line in data) * 2 >= len(data)), ",")


def _filled(row: Row) -> int:
    """The length of a row without its trailing empty cells."""
    return next((len(row) - n for n, cell in enumerate(reversed(row)) if _label(cell)), 0)


def _label(cell: object) -> str:
    return "" if cell is None else str(cell).strip().strip("\ufeff")


def _head(rows: Sequence[Row], options: ReadOptions) -> Head | None:
    """None where there is no table.

    The header is the row that names the most fields or, in a file of closes by ticker, the fullest row of words just
    above the dates.
    """

    @cache
    def texts(n: int) -> list[str]:
        return [_label(cell) for cell in rows[n]]

    given = set(options.columns.values()) if isinstance(options.columns, dict) else set()

    def dated(n: int) -> list[int]:
        ends = {*range(min(len(rows[n]), 12)), len(rows[n]) - 1} - {-1}
        return [column for column in sorted(ends) if looks_dated(rows[n][column])]

    def score(n: int) -> tuple[int, bool]:
        if not given and not _LETTER.search("".join(map(str, rows[n]))):
            return 0, False
        named = {cell if cell in given else field_of(cell) for cell in texts(n) if not _NUMBER.fullmatch(cell)} - {None}
        enough = len(named) > 2 or ((len(named) == 2 or "date" in named) and _filled(texts(n)) > 1 and not dated(n))
        return (len(named), "date" in named) if enough else (0, False)

    top = max(range(min(len(rows), 60)), key=score, default=0)
    if rows and score(top)[0]:
        numbers = (n for n in range(top + 1, len(rows)) if dated(n) or any(map(_NUMBER.fullmatch, texts(n))))
        first = next((n for n in numbers if n > top + 1 or dated(n) or field_of(texts(n)[0]) != "ticker"), len(rows))
    else:
        dates = [(n, column) for n in range(len(rows)) if _filled(texts(n)) > 1 for column in dated(n)]
        dates = dates or [(n, column) for n in range(1, len(rows)) for column in dated(n)]
        if not dates:
            return None
        column = Counter(column for _, column in dates).most_common(1)[0][0]
        first = next(n for n, where in dates if where == column)
        while first and _filled(texts(first - 1)) == 1 and column in dated(first - 1):  # dates with no value yet
            first -= 1
        above = [n for n in range(max(0, first - 4), first) if _filled(texts(n)) > 1]
        if not above:
            return [], [], first
        top = max(above, key=lambda n: sum(map(bool, texts(n))))
    header = texts(top)
    if first - 1 > top and sum(map(bool, texts(first - 1))) == 1:  # pandas names the index on a row of its own
        labels = zip(header, chain(texts(first - 1), repeat("")), strict=False)
        header = [label if field_of(label) == "date" else name for name, label in labels]
    one_short = first < len(rows) and _filled(texts(first)) == len(header) + 1 and 0 in dated(first)
    if one_short and header[0] and "date" not in map(field_of, header):  # R gives the dates no header at all
        header = ["", *header]
    return header, [texts(n) for n in (top + 1, top - 1) if 0 <= n < first], first


def _no_table(path: Path) -> NoTableError:
    return NoTableError(
        f"{path} holds no table. It needs a column of dates and a column of numbers, separated by commas, "
        "semicolons or tabs."
    )
