"""Text files as a ``RawTable``: the separator, the header, and the cells by line."""

import bz2
import csv
import gzip
import lzma
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.options import ReadOptions
from quantbag.market.tabular.cells import TEXT
from quantbag.market.tabular.header_row import (
    HEAD_ROWS,
    Expected,
    filled_width,
    find_header,
    is_plain_start,
)
from quantbag.market.tabular.raw_table import RawTable, no_table
from quantbag.market.tabular.vocabulary import field_of

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DIGIT = re.compile(r"\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_QUOTED = re.compile(r'"[^"]*"')
_DATE_AND_TIME = re.compile(r"(^|,)\d{4}-?\d\d-?\d\d;\d\d:?\d\d:?\d\d(?=,)")
_FEW_ROWS = 5
_PIECE = 1 << 22
_PLAIN_FIELDS = ("open", "high", "low", "close", "adj_close", "volume")
_MICROSECONDS_A_DAY = 86_400_000_000


class _Extent(NamedTuple):
    n_lines: int
    n_quotes: int


class _Start(NamedTuple):
    separator: str
    rows: list[list[str]]
    last_lines: list[int]
    """The line on which each row ends."""


@dataclass(frozen=True)
class _Body:
    """Where a file's rows of data are, and how they are written."""

    path: Path
    place: str
    text: str | None
    """The whole file, if it was short enough to be held."""
    encoding: str
    separator: str
    n_lines_above: int
    width: int

    def read(self, types: dict[int, pa.DataType]) -> tuple[pd.DataFrame, dict[int, list[str]]]:
        """Return the cells by line, and the rows that were cut or padded to the table's width.

        Cells are text unless ``types`` says otherwise.
        """
        odd_rows: dict[int, list[str]] = {}

        def set_aside(row: Any) -> str:
            lines = [row.text[:100_000]]
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            odd_rows[row.number] = next(reader, [])
            return "skip"

        all_types = {str(n): types.get(n, pa.large_string()) for n in range(self.width)}
        reading = pyarrow.csv.ReadOptions(
            skip_rows=self.n_lines_above,
            column_names=list(all_types),
            use_threads=False,
            block_size=_PIECE,
            encoding=self.encoding if self.text is None else "utf8",
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=all_types, null_values=["", "null"])
        with self._open() as file:
            cells = pyarrow.csv.read_csv(file, reading, parsing, converting)

        first_line = self.n_lines_above + 1
        columns = {n: _as_array(column) for n, column in enumerate(cells.columns)}
        body = pd.DataFrame(columns, pd.RangeIndex(first_line, first_line + len(cells)), copy=False)
        if odd_rows and not types:
            all_lines = pd.RangeIndex(first_line, first_line + len(body) + len(odd_rows))
            body.index = all_lines.difference(list(odd_rows))
            padded = [(row + [""] * self.width)[: self.width] for row in odd_rows.values()]
            body = pd.concat([body, pd.DataFrame(padded, list(odd_rows), dtype=TEXT)]).sort_index()
        limits.check_bars(self.place, len(body))
        return body, odd_rows

    def _open(self) -> Any:
        if self.text is None:
            return _opener(self.path)(self.path, "rb")
        return pa.BufferReader(self.text.encode())


def read_delimited(path: Path, place: str, options: ReadOptions, expected: Expected) -> RawTable:
    """Read a file of separated values, which may be compressed."""
    text, is_whole, extent = _read_start(path, place, options.encoding)
    start = _first_rows(text, _FEW_ROWS)
    is_plain = expected.prices and start.separator == "," and is_plain_start(start.rows)
    if not is_plain:
        start = _first_rows(text, HEAD_ROWS)
    head = find_header(start.rows, expected)
    if not head:
        raise no_table(place, of_prices=expected.prices)
    header, neighbours, first_data_row = head
    make_table = partial(RawTable, place, header, form="text", separator=start.separator)
    if first_data_row == len(start.rows):
        return make_table(pd.DataFrame())

    first_row = start.rows[first_data_row]
    n_named = filled_width(header or first_row)
    overflows = header and filled_width(first_row) > len(header)
    source = _Body(
        path,
        place,
        text if is_whole else None,
        options.encoding,
        start.separator,
        n_lines_above=start.last_lines[first_data_row - 1] if first_data_row else 0,
        width=len(header) if overflows else max(n_named, len(first_row)),
    )
    n_body_lines = extent.n_lines - source.n_lines_above

    # Plain prices and dates are quickest read as such. One other cell makes them all text.
    if is_plain and options.decimal != "," and not options.columns and not options.date_format:
        with suppress(pa.ArrowInvalid):
            body, odd_rows = source.read(_plain_types(header, first_row))
            if not odd_rows and len(body) >= n_body_lines:
                return make_table(body, neighbours)

    body, odd_rows = source.read({})
    if len(body) < n_body_lines:
        _check_quotes_close(make_table(body), n_named, is_balanced=extent.n_quotes % 2 == 0)
    ragged = {
        line: len(row)
        for line, row in odd_rows.items()
        if filled_width(row) > source.width or 1 < len(row) < n_named
    }
    return make_table(body, neighbours, ragged)


def _opener(path: Path) -> Callable[..., Any]:
    opener: Callable[..., Any] = OPENERS.get(path.suffix.lower(), open)
    return opener


def _read_start(path: Path, place: str, encoding: str) -> tuple[str, bool, _Extent]:
    """Return a file's first piece, whether that is all of it, and the file's extent."""
    with _opener(path)(path, "rt", encoding=encoding) as file:
        text = file.read(_PIECE)
        is_whole = len(text) < _PIECE
        text = text.removeprefix("\ufeff")
        limits.check_bytes(place, len(text))
        if is_whole and '"' not in text:  # Only quotation marks can make a row of several lines.
            extent = _Extent(0, 0)
        else:
            extent = _measure(place, chain([text], iter(partial(file.read, _PIECE), "")))
    if not text or text.isspace():
        raise DataError(f"{place} is empty. Export it again.")
    if "\0" in text[:1000]:
        raise UnicodeError
    return text, is_whole, extent


def _measure(place: str, pieces: Iterable[str]) -> _Extent:
    """Count in pieces, so that a file past the limits is never held."""
    size = 0
    n_lines = 0
    n_quotes = 0
    for piece in pieces:
        size += len(piece)
        n_lines += piece.count("\n")
        n_quotes += piece.count('"') if '"' in piece else 0
        limits.check_bytes(place, size)
        limits.check_bars(place, n_lines - 1)
    return _Extent(n_lines + (not piece.endswith("\n")), n_quotes)


def _first_rows(text: str, n_lines: int) -> _Start:
    lines = text.split("\n", n_lines)[:n_lines]
    start = _Start(_separator(lines), [], [])
    ended_lines = (line + "\n" for line in lines)
    reader = csv.reader(ended_lines, delimiter=start.separator, skipinitialspace=True)
    for row in reader:
        start.rows.append(row)
        start.last_lines.append(reader.line_num)
    return start


def _separator(lines: list[str]) -> str:
    """Return the first mark that splits most lines with digits.

    The comma comes last, as it may be a decimal mark.
    """
    data_lines = list(islice(filter(_DIGIT.search, reversed(lines)), 20))
    if len(data_lines) < 3:  # In a table of words, the few digits are in a title or a footer.
        data_lines = [line for line in lines if re.search(r"[\t;|,]", line.strip())] or lines
    data_lines = [_QUOTED.sub("", line) if '","' in line else line for line in data_lines]
    # Interactive Brokers put a semicolon between a date and its time.
    data_lines = [_DATE_AND_TIME.sub("", line) for line in data_lines]
    for mark in "\t;|":
        if 2 * sum(mark in line.strip() for line in data_lines) >= len(data_lines):
            return mark
    return ","


def _check_quotes_close(table: RawTable, n_named: int, *, is_balanced: bool) -> None:
    """Refuse a cell of several lines that has swallowed rows of the table.

    A closed notice that stands alone on its row, as below a fund's holdings, has not.
    """
    row_inside = rf"\n(?:[^\n]*[{table.separator}]){{{min(n_named - 1, 5)}}}"
    is_alone = (table.body.iloc[:, 1:].fillna("") == "").all(axis=1)
    is_prose = table.body[0].str.match(r"[^\n]*\pL+ \pL+ \pL+ \pL+")
    is_notice = is_alone & is_prose & is_balanced
    for _, cells in table.body.items():
        swallowed = cells.str.contains(row_inside) & ~is_notice
        if swallowed.any():
            raise DataError(
                f"{table.at(swallowed.idxmax())}: a quotation mark is never closed. Remove it."
            )


def _plain_types(header: list[str], row: list[str]) -> dict[int, pa.DataType]:
    types = {n: pa.float64() for n, name in enumerate(header) if field_of(name) in _PLAIN_FIELDS}
    if field_of(header[0]) == "date" and _ISO_DATE.fullmatch(row[0]):
        types[0] = pa.date32()
    return types


def _as_array(column: pa.ChunkedArray) -> Any:
    if pa.types.is_large_string(column.type):
        return pd.arrays.ArrowStringArray(column)
    values = column.to_numpy()
    if values.dtype.kind != "M":
        return values
    days = values.view(np.int64)
    if len(days) and not -90_000 < days.min() <= days.max() < 80_000:
        raise pa.ArrowInvalid  # A message needs such a date as text.
    return (days * _MICROSECONDS_A_DAY).view("datetime64[us]")
