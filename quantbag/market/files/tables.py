"""A file or a frame as one table: its header rows, and its cells by line."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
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
TEXT, PARQUET, WORKBOOKS = (".csv", ".tsv", ".txt"), (".parquet", ".pq"), (".xlsx", ".xlsm")
UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".zip")
_HEAD_ROWS = 200
Row = Sequence[Any]


class NoTableError(DataError):
    """A file with neither a price header nor dated rows. In a folder it is passed over."""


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


def read_table(path: Path, options: ReadOptions) -> Table:
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise DataError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV or .xlsx.")
    try:
        limits.check_bytes(path, path.stat().st_size)
        if suffix in PARQUET:
            return _parquet(path)
        return _workbook(path, options) if suffix in WORKBOOKS else _text(path, options)
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {options.encoding} text. Save it as CSV in UTF-8, or name its encoding with "
            f'{option("encoding", "cp1252")} (Windows) or encoding="utf-16" (Excel\'s Unicode text).'
        ) from error
    except (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        raise DataError(f"Cannot read {path}: {reason}. Check the path, or export the file again.") from error


def frame_table(frame: pd.DataFrame, place: str) -> Table:
    """A frame's index levels and columns. Two column levels are fields and tickers, in either order."""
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
        limits.check_bars(path, about.num_rows)
        limits.check_bytes(path, about.num_rows * about.num_columns * 8)
        limits.check_bytes(path, sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)))
        return replace(frame_table(file.read().to_pandas(), str(path)), form="parquet")


def _workbook(path: Path, options: ReadOptions) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with pd.ExcelFile(path, engine="openpyxl") as book:
            names = book.sheet_names
            if options.sheet is not None and options.sheet not in names:
                raise DataError(f"{path} has no sheet {options.sheet!r}. It has {', '.join(names)}.")
            sheets = book.parse([options.sheet] if options.sheet else None, header=None, dtype=object, na_filter=False)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise DataError(f"{path} is not a readable .xlsx workbook ({error}). Save it again, or as CSV.") from error
    heads = {
        name: _head(cells.head(_HEAD_ROWS).fillna("").to_numpy().tolist(), options) for name, cells in sheets.items()
    }
    found = {name: head for name, head in heads.items() if head}
    if not found:
        raise _no_table(path)
    name, (header, neighbours, first) = next(iter(found.items()))
    if len(found) > 1:
        raise DataError(f"{path} has tables on the sheets {', '.join(found)}. Pick one with {option('sheet', name)}.")
    body = sheets[name].iloc[first:]
    return Table(f"{path}, sheet {name}", header, body.set_axis(body.index + 1), neighbours, form="workbook")


def _text(path: Path, options: ReadOptions) -> Table:
    content = _content(path).decode(options.encoding).removeprefix("\ufeff")
    if not content or content.isspace():
        raise DataError(f"{path} is empty. Export it again.")
    if "\0" in content[:1000]:
        raise UnicodeError
    lines = list(islice(io.StringIO(content[:4_000_000], newline=None), _HEAD_ROWS))
    separator = _separator(lines)
    rows = [_cells(line, separator) for line in lines]
    if not (head := _head(rows, options)):
        raise _no_table(path)
    header, neighbours, first = head
    if first == len(rows):
        return Table(str(path), header, pd.DataFrame(columns=range(len(header))))
    named = _filled(header or rows[first])
    width = max(named, len(rows[first])) if _filled(rows[first]) <= len(header or rows[first]) else len(header)

    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = _cells(row.text, separator)
        return "skip"

    names = [str(position) for position in range(width)]
    body = pyarrow.csv.read_csv(
        pa.BufferReader(content.encode()),
        pyarrow.csv.ReadOptions(skip_rows=first, column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).to_pandas()
    body.columns = range(width)
    body.index = pd.RangeIndex(first + 1, first + 1 + len(body) + len(odd)).difference(list(odd))
    if odd:
        if swallowed := [line for line, cells in odd.items() if "".join(cells).count("\n") > 1]:
            raise DataError(f"{path}, line {swallowed[0]}: a quotation mark is never closed. Remove it.")
        padded = [(cells + [""] * width)[:width] for cells in odd.values()]
        body = pd.concat([body, pd.DataFrame(padded, index=list(odd), dtype="str")]).sort_index()
    ragged = {line: len(cells) for line, cells in odd.items() if _filled(cells) > width or 1 < len(cells) < named}
    return Table(str(path), header, body, neighbours, ragged, "text", separator)


def _content(path: Path) -> bytes:
    """The unpacked bytes. They are measured in pieces first, so that a file past the limits is never held."""
    opener = OPENERS.get(path.suffix.lower(), open)
    if path.is_file():
        size = lines = 0
        with opener(path, "rb") as file:
            while piece := file.read(1 << 24):
                size, lines = size + len(piece), lines + piece.count(b"\n")
                limits.check_bytes(path, size)
                limits.check_bars(path, lines - 1)
    with opener(path, "rb") as file:
        content: bytes = file.read() if path.is_file() else file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(path, len(content))
    return content


def _separator(lines: list[str]) -> str:
    """The first mark that splits most lines with digits. The comma comes last, as it may be a decimal mark."""
    data = [line for line in lines if any(map(str.isdigit, line))][-20:] or lines
    return next((mark for mark in "\t;|" if sum(mark in line.strip() for line in data) * 2 >= len(data)), ",")


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _filled(row: Row) -> int:
    """The length of a row without its trailing empty cells."""
    return next((len(row) - n for n, cell in enumerate(reversed(row)) if _label(cell)), 0)


def _label(cell: object) -> str:
    return "" if cell is None else str(cell).strip().strip("\ufeff")


def _head(rows: Sequence[Row], options: ReadOptions) -> tuple[list[str], list[list[str]], int] | None:
    """The header, its neighbours and the position of the first row of data; None where there is no table.

    The header is the row that names the most fields or, in a file of closes by ticker, the fullest row of words just
    above the dates.
    """
    texts = [[_label(cell) for cell in row] for row in rows]
    given = set(options.columns.values()) if isinstance(options.columns, dict) else set()
    worded = [n for n, row in enumerate(texts) if any(row[1:]) and not any(map(looks_dated, rows[n][:12]))]
    scores = {n: {cell if cell in given else field_of(cell) for cell in texts[n]} - {None} for n in worded[:50]}
    top = max(scores, key=lambda n: (len(scores[n]), "date" in scores[n]), default=None)
    if top is not None and (len(scores[top]) < 2 and "date" not in scores[top]):
        top = None

    below = range(0 if top is None else top + 1, len(rows))
    dated = [(n, column) for n in below for column, cell in enumerate(rows[n][:12]) if looks_dated(cell)]
    if top is None or not any(texts[top][1:]):
        if not dated:
            return None
        column = Counter(column for _, column in dated).most_common(1)[0][0]
        first = next(n for n, where in dated if where == column)
        top = max((n for n in worded if first - 4 <= n < first), key=lambda n: sum(map(bool, texts[n])), default=None)
        if top is None:
            return ([], [], first) if any(_filled(row) > 1 for row in texts[first:]) else None
    else:
        numbered = (n for n in below if any(cell[:1].isdigit() and not cell.isupper() for cell in texts[n]))
        first = min(dated[0][0] if dated else len(rows), max(top + 3, next(numbered, len(rows))))
        first = first if dated else next((n for n in below if any(map(str.isdigit, "".join(texts[n])))), len(rows))
    return texts[top], [texts[n] for n in (top + 1, top - 1) if 0 <= n < first], first


def _no_table(path: Path) -> NoTableError:
    return NoTableError(
        f"{path} holds no table of prices. It needs a column of dates and a column of closes, separated by commas, "
        "semicolons or tabs."
    )
