"""Tables as CSV and JSON, and CSV read back."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quantbag.errors import StorageError
from quantbag.workspace.outputs import Content

CSV_ROWS = 100_000
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_COUNTS = ("fold", "n_estimators", "_rows", "id", "record", "horizon", "quantile")
"""Ends of the names of columns of whole numbers.

Others are floats, even where every value is whole.
"""
_TIME_COLUMN = re.compile(r"(^|_)(time|start|end|at)$")


Recall = Callable[[bytes, Callable[[], bytes]], bytes]
"""Takes a digest of some rows and what makes their text. It may give the text from elsewhere."""


def csv_content(
    parts: Iterable[pd.DataFrame],
    calendar: pd.DatetimeIndex | None = None,
    recall: Recall | None = None,
) -> Content:
    """UTF-8. Floats read back exactly, NaN is empty, daily times are dates, and no text can run as
    a formula.

    The times in all ``parts`` are written alike if ``calendar`` holds them. Each full piece of
    ``CSV_ROWS`` rows goes through ``recall``, if that is given.
    """

    def pieces() -> Iterator[bytes]:
        for number, table in enumerate(parts):
            cells = pa.table({name: _cells(column, calendar) for name, column in table.items()})
            words = (
                column.chunk(0).dictionary
                for column in cells.columns
                if pa.types.is_dictionary(column.type)
            )
            quoted = any(
                re.search(r'[",;\t\r\n]', word) for each in words for word in each.to_pylist()
            )
            quoting = "needed" if quoted else "none"
            if not number:
                yield (",".join(table.columns) + "\n").encode()
            for start in range(0, len(table), CSV_ROWS):
                rows = cells.slice(start, CSV_ROWS)
                if recall and len(rows) == CSV_ROWS:
                    yield recall(_digest(rows, quoting), partial(_text, rows, quoting))
                else:
                    yield _text(rows, quoting)

    return pieces


def _text(rows: pa.Table, quoting: str) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(rows, sink, options)
    text: bytes = sink.getvalue()
    return text


def _digest(rows: pa.Table, quoting: str) -> bytes:
    """Digest all that the text of some rows is made from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    digest = hashlib.sha256(f"{pa.__version__} {quoting}".encode())
    digest.update(sink.getvalue())
    return digest.digest()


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
