"""A file or a frame of one number by time and ticker, wide or long, read as price files are."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.dates import looks_dated, parse_times
from quantbag.market.files.headers import field_of
from quantbag.market.files.numbers import decimal_mark, parse_numbers
from quantbag.market.files.tables import Table, frame_table, read_table
from quantbag.market.options import ReadOptions
from quantbag.settings import plain


def read_panel(source: Any, value: str, options: ReadOptions, only: Mapping[str, str]) -> pd.DataFrame:
    """Time x ticker, oldest first. Times with an offset from UTC come in UTC; others have no zone.

    A long table has its numbers under the header ``value``, or in its only other column. ``only`` keeps the rows with
    these words under these headers. Without a ticker column, each other header is a ticker.
    """
    if isinstance(source, str | os.PathLike):
        table = read_table(Path(source).expanduser(), options)
    else:
        table = frame_table(source.to_frame(source.name or value) if source.ndim == 1 else source, f"The {value}s")
    names, body = [plain(name) for name in table.header], table.body
    for header, word in only.items():
        if header not in names or not (kept := _words(body[names.index(header)]) == word).any():
            raise DataError(f"{table.place} has no row with {word!r} under {header!r}. Check the spelling.")
        body = body[kept]
    date = next((n for n in body if body[n].head(100).map(looks_dated).any()), None)
    if date is None or not names:
        raise DataError(f"{table.place} needs a header and a column of dates: time, ticker, {value}.")
    ticker = next((n for n in body if n < len(names) and plain(names[n]) in ("ticker", "symbol")), None)
    columns = [n for n in body if n not in (date, ticker) and n < len(names) and names[n]]
    if ticker is None and value in names:
        ticker = next((n for n in columns if field_of(names[n]) == "ticker"), None)
    if value in names:
        columns = [names.index(value)]
    if not columns or (ticker is not None and len(columns) > 1):
        raise DataError(f"{table.place} has the columns {', '.join(table.header)}. Name one of them {value!r}.")
    numbers = _numbers(table, body[columns], options)
    filled = numbers.notna().any(axis=1).to_numpy()
    body, numbers = body[filled], numbers[filled]
    times = _times(table, body[date], options)
    keys = pd.Index(times) if ticker is None else pd.MultiIndex.from_arrays([times, _words(body[ticker])])
    if keys.has_duplicates:
        raise DataError(
            f"{table.at(body.index[keys.duplicated()][0])} repeats the time and ticker of an earlier row. Keep one"
            + (', as with model="NAME".' if "model" in names else ".")
        )
    numbers = numbers.set_axis(keys).set_axis([table.header[n] for n in columns], axis=1)
    return (numbers if ticker is None else numbers.iloc[:, 0].unstack()).sort_index()


def _words(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.strip()


def _numbers(table: Table, cells: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    columns = dict(cells.items())
    mark = options.decimal or decimal_mark(columns.values(), table.place, semicolons=table.separator == ";")
    for n, column in columns.items():
        columns[n], unreadable = parse_numbers(column, mark, "")
        if (unreadable := unreadable | cells.index.isin(list(table.ragged))).any():
            line = cells.index[unreadable][0]
            raise DataError(
                f"{table.at(line)}, column {table.header[n]!r}: cannot read {str(column[line])[:40]!r} as a finite "
                "number in a whole row. Write 0.01 for 1%, or leave the cell empty."
            )
    return pd.DataFrame(columns)


def _times(table: Table, cells: pd.Series, options: ReadOptions) -> pd.DatetimeIndex:
    stamps = parse_times(cells, None, table.place, options)
    if stamps.wall.hasnans:
        line = cells.index[np.argmax(stamps.wall.isna())]
        raise DataError(f"{table.at(line)}: cannot read {str(cells[line])[:40]!r} as a date. Correct the row.")
    if stamps.offsets is None or stamps.wall.is_normalized:
        return stamps.wall
    return (stamps.wall - stamps.offsets).tz_localize("UTC")
