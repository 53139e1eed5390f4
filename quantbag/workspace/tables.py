"""Tables as CSV and JSON, and CSV read back."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quantbag.errors import StorageError
from quantbag.workspace.outputs import Content
from quantbag.workspace.pieces import Piece

CSV_ROWS = 50_000
_TEXT_FORMAT = 1
"""It rises with any change to how rows are written, so that no older piece is copied."""
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_COUNTS = ("fold", "n_estimators", "_rows", "id", "record", "horizon", "quantile")
"""Ends of the names of columns of whole numbers.

Others are floats, even where every value is whole.
"""
_TIME_COLUMN = re.compile(r"(^|_)(time|start|end|at)$")


def csv_content(parts: Iterable[pd.DataFrame], calendar: pd.DatetimeIndex | None = None) -> Content:
    """UTF-8. Floats read back exactly, NaN is empty, daily times are dates, and no text can run as
    a formula.

    The times in all ``parts`` are written alike if ``calendar`` holds them.
    """
    return lambda: (
        piece.make() if isinstance(piece, Piece) else piece for piece in csv_pieces(parts, calendar)
    )


def csv_pieces(
    parts: Iterable[pd.DataFrame], calendar: pd.DatetimeIndex | None
) -> Iterator[bytes | Piece]:
    """Yield the bytes of ``csv_content``, with a ``Piece`` for each full run of ``CSV_ROWS``."""
    for number, table in enumerate(parts):
        if not number:
            yield (",".join(table.columns) + "\n").encode()
        units = {
            name: _time_unit(pd.DatetimeIndex(column).dropna() if calendar is None else calendar)
            for name, column in table.items()
            if pd.api.types.is_datetime64_any_dtype(column)
        }
        for start in range(0, len(table), CSV_ROWS):
            rows = table.iloc[start : start + CSV_ROWS]
            if len(rows) == CSV_ROWS:
                yield Piece(_digest(rows, units), partial(_text, rows, units))
            else:
                yield _text(rows, units)


def _time_unit(times: pd.DatetimeIndex) -> str:
    """Choose how times are written: as dates, to the second, or in full."""
    if times.tz is None and times.is_normalized:
        return "date"
    return "second" if (times.as_unit("s") == times).all() else "full"


def _text(rows: pd.DataFrame, units: Mapping[str, str]) -> bytes:
    cells = {name: _cells(column, units.get(name)) for name, column in rows.items()}
    words = (
        word
        for column in cells.values()
        if pa.types.is_dictionary(column.type)
        for word in column.dictionary.to_pylist()
    )
    quoting = "needed" if any(map(_NEEDS_QUOTES.search, words)) else "none"
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(cells), sink, options)
    text: bytes = sink.getvalue()
    return text


def _digest(rows: pd.DataFrame, units: Mapping[str, str]) -> str:
    """Digest all that the text of some rows is made from."""
    table = pa.table({name: _as_it_is(column) for name, column in rows.items()})
    digest = hashlib.sha256(f"{_TEXT_FORMAT} {pa.__version__} {units}".encode())
    sink = SimpleNamespace(write=digest.update, closed=False)
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return digest.hexdigest()


def _as_it_is(column: pd.Series) -> pa.Array:
    """Hand a column to Arrow, with no copy where it needs none."""
    if column.dtype == object:
        return _cells(column, None)
    is_plain = isinstance(column.dtype, np.dtype)
    return pa.array(column.to_numpy() if is_plain else column)


def _cells(column: pd.Series, time_unit: str | None) -> pa.Array:
    if time_unit == "date":
        return pa.array(column).cast(pa.date32())
    if time_unit == "second":
        return pa.array(column.dt.as_unit("s"))
    if time_unit or pd.api.types.is_numeric_dtype(column):
        return pa.array(column)
    codes, words = pd.factorize(column)
    safe = [f"'{word}" if _FORMULA.match(word) else word for word in map(str, words)]
    return pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0), pa.array(safe, pa.string())
    )


def read_csv(
    path: Path, columns: Sequence[str], words: Sequence[str], zone: str | None
) -> pd.DataFrame:
    """A table as ``csv_content`` wrote it, with at least these ``columns``.

    The columns ``words`` are text, whatever they look like. Times that have an offset come in
    ``zone``, or in UTC.
    """
    options = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(words, pa.string()), null_values=[""], strings_can_be_null=True
    )
    try:
        table = pyarrow.csv.read_csv(
            path, None, pyarrow.csv.ParseOptions(newlines_in_values=True), options
        ).to_pandas()
        absent = [name for name in columns if name not in table]
        if absent:
            raise ValueError(f"it has no column {absent[0]!r}")
        for name, cells in table.items():
            if name in words or _is_text(cells, name):
                table[name] = cells.replace(
                    {word: word[1:] for word in cells.dropna().unique() if _was_escaped(word)}
                )
            elif _TIME_COLUMN.search(name):
                times = pd.to_datetime(cells).dt.as_unit("us")
                table[name] = times.dt.tz_convert(zone or "UTC") if times.dt.tz else times
            elif cells.dtype.kind != "b" and not (
                name.endswith(_COUNTS) and cells.dtype.kind == "i"
            ):
                table[name] = cells.astype(float)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise StorageError(
            f"Cannot read {path}: {error}. Restore the file, or run the study again."
        ) from None
    return table


def _is_text(cells: pd.Series, name: str) -> bool:
    """Whether a column that the caller did not name as text holds some."""
    return pd.api.types.infer_dtype(cells) == "string" and not _TIME_COLUMN.search(name)


def _was_escaped(word: str) -> bool:
    return word.startswith("'") and bool(_FORMULA.match(word[1:]))


def json_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as JSON can hold it: times as text, and None where a value is missing or infinite."""
    columns = [_json_cells(column) for _, column in table.items()]
    return [dict(zip(table.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _json_cells(column: pd.Series) -> list[Any]:
    is_missing = column.isna().tolist()
    cells = column.astype(str) if column.dtype.kind == "M" else column
    values = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells.tolist()]
    return [
        None if missing or value in (np.inf, -np.inf) else value
        for value, missing in zip(values, is_missing, strict=True)
    ]
