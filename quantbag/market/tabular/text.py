"""A text file's rows: its separator, its header, and its cells by line."""

import bz2
import csv
import gzip
import lzma
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.files.headers import field_of
from quantbag.market.options import ReadOptions
from quantbag.market.tabular.cells import TEXT
from quantbag.market.tabular.header_row import HEAD_ROWS, FindHead, filled, is_plain_start

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DIGIT = re.compile(r"\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FEW_ROWS = 5
_PIECE = 1 << 22
_PLAIN_FIELDS = ("open", "high", "low", "close", "adj_close", "volume")


@dataclass(frozen=True)
class Text:
    header: list[str]
    body: pd.DataFrame
    neighbours: list[list[str]]
    separator: str
    ragged: dict[int, int] = field(default_factory=dict)


def read_text(path: Path, options: ReadOptions, find_head: FindHead) -> Text | None:
    """None where ``find_head`` finds no table."""
    opener = OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rt", encoding=options.encoding) as file:
        start = file.read(_PIECE)
        whole = len(start) < _PIECE
        start = start.removeprefix("\ufeff")
        limits.check_bytes(path, len(start))
        # Only quotation marks can make a row of several lines.
        simple = whole and '"' not in start
        n_lines = (
            0 if simple else _measure(path, chain([start], iter(partial(file.read, _PIECE), "")))
        )
    if not start or start.isspace():
        raise DataError(f"{path} is empty. Export it again.")
    if "\0" in start[:1000]:
        raise UnicodeError
    separator, rows, ends = _first_rows(start, _FEW_ROWS)
    plain = separator == "," and is_plain_start(rows)
    if not plain:
        separator, rows, ends = _first_rows(start, HEAD_ROWS)
    head = find_head(rows)
    if not head:
        return None
    header, neighbours, first = head
    if first == len(rows):
        return Text(header, pd.DataFrame(), [], separator)
    named = filled(header or rows[first])
    width = (
        max(named, len(rows[first]))
        if filled(rows[first]) <= len(header or rows[first])
        else len(header)
    )
    skip = ends[first - 1] if first else 0

    def read(types: dict[int, pa.DataType]) -> tuple[pd.DataFrame, dict[int, list[str]]]:
        with pa.BufferReader(start.encode()) if whole else opener(path, "rb") as file:
            body, odd = _body(
                file, separator, skip, width, "utf8" if whole else options.encoding, types
            )
        limits.check_bars(path, len(body))
        return body, odd

    # Plain prices and dates are quickest read as such. Any other cell among them makes them all
    # text.
    if plain and options.decimal != "," and not options.columns and not options.date_format:
        with suppress(pa.ArrowInvalid):
            body, odd = read(_plain_types(header, rows[first]))
            if not odd and skip + len(body) >= n_lines:
                return Text(header, body, neighbours, separator)
    body, odd = read({})
    if (
        skip + len(body) < n_lines
    ):  # some cell spans lines, which is harmless unless they are rows of the table
        for _, cells in body.items():
            swallowed = cells.str.contains(
                r"\n(?:[^\n]*[" + separator + f"]){{{min(named - 1, 5)}}}"
            )
            if swallowed.any():
                raise DataError(
                    f"{path}, line {swallowed.idxmax()}: a quotation mark is never closed. Remove "
                    "it."
                )
    ragged = {
        line: len(cells)
        for line, cells in odd.items()
        if filled(cells) > width or 1 < len(cells) < named
    }
    return Text(header, body, neighbours, separator, ragged)


def _first_rows(start: str, n_lines: int) -> tuple[str, list[list[str]], list[int]]:
    """The separator, the rows on the first lines, and the line on which each ends."""
    lines = start.split("\n", n_lines)[:n_lines]
    separator = _separator(lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    return separator, list(rows), list(ends)


def _separator(lines: list[str]) -> str:
    """The first mark that splits most lines with digits.

    The comma comes last, as it may be a decimal mark.
    """
    data = list(islice(filter(_DIGIT.search, reversed(lines)), 20)) or lines
    return next(
        (mark for mark in "\t;|" if sum(mark in line.strip() for line in data) * 2 >= len(data)),
        ",",
    )


def _measure(path: Path, pieces: Iterable[str]) -> int:
    """The number of lines.

    They are counted in pieces, so that a file past the limits is never held.
    """
    size = n_lines = 0
    for piece in pieces:
        size = size + len(piece)
        n_lines = n_lines + piece.count("\n")
        limits.check_bytes(path, size)
        limits.check_bars(path, n_lines - 1)
    return n_lines + (not piece.endswith("\n"))


def _plain_types(header: list[str], row: list[str]) -> dict[int, pa.DataType]:
    types = {n: pa.float64() for n, name in enumerate(header) if field_of(name) in _PLAIN_FIELDS}
    return (
        types | {0: pa.date32()}
        if field_of(header[0]) == "date" and _ISO_DATE.fullmatch(row[0])
        else types
    )


def _body(
    file: Any, separator: str, skip: int, width: int, encoding: str, types: dict[int, pa.DataType]
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """The cells by line, as text unless ``types`` says otherwise, and the rows that were cut or
    padded to ``width``.
    """
    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = next(
            csv.reader([row.text[:100_000]], delimiter=separator, skipinitialspace=True), []
        )
        return "skip"

    all_types = {str(n): types.get(n, pa.large_string()) for n in range(width)}
    cells = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(
            skip_rows=skip,
            column_names=list(all_types),
            use_threads=False,
            block_size=_PIECE,
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=all_types, null_values=["", "null"]),
    )
    columns = {n: _array(column) for n, column in enumerate(cells.columns)}
    body = pd.DataFrame(columns, pd.RangeIndex(skip + 1, skip + 1 + len(cells)), copy=False)
    if odd and not types:
        body.index = pd.RangeIndex(skip + 1, skip + 1 + len(body) + len(odd)).difference(list(odd))
        padded = [(cells + [""] * width)[:width] for cells in odd.values()]
        body = pd.concat([body, pd.DataFrame(padded, index=list(odd), dtype=TEXT)]).sort_index()
    return body, odd


def _array(column: pa.ChunkedArray) -> Any:
    if pa.types.is_large_string(column.type):
        return pd.arrays.ArrowStringArray(column)
    values = column.to_numpy()
    if values.dtype.kind != "M":
        return values
    days = values.view(np.int64)
    if (
        len(days) and not -90_000 < days.min() <= days.max() < 80_000
    ):  # a message needs such a date as text
        raise pa.ArrowInvalid
    return (days * 86_400_000_000).view("datetime64[us]")
