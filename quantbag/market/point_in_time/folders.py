"""A table's source as one ``Sheet``, whether it is a frame, a file or a folder of files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.table import Table
from quantbag.market.tabular.formats import bare_name, table_files
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import NO_MATCH, match_tickers
from quantbag.storage import MANIFEST


def read_sheet(table: Table, tickers: Sequence[str], place: str) -> Sheet:
    """Read a table's source, and keep the rows that ``where`` asks for."""
    assert table.source
    source = table.source.given
    if isinstance(source, Path) and source.is_dir():
        sheet = _stacked(source, table, tickers)
    else:
        sheet = Sheet.of(source, table.read, place)
    for header, words in (table.where or {}).items():
        texts = sheet.texts(sheet.find(header, "where"))
        wanted = [word.strip().casefold() for word in words]
        kept = texts.str.casefold().isin(wanted).to_numpy(bool)
        if not kept.any():
            raise DataError(
                f"{sheet.place} has no row with {' or '.join(map(repr, words))} under {header!r}, "
                f"which where asks for. It has {', '.join(texts.unique()[:8])}."
            )
        sheet = sheet[kept]
    return sheet


def _stacked(folder: Path, table: Table, tickers: Sequence[str]) -> Sheet:
    """Stack a folder's files. One named after a ticker, with no ticker column, is that ticker's."""
    paths = table_files(folder, "*")
    if not paths or (folder / MANIFEST).exists():
        raise DataError(
            f"{folder} holds no table. Name a folder of CSV, Parquet or Excel files, or one file."
        )
    stems = [bare_name(path) for path in paths]
    by_ticker = (match_tickers(stems, tickers) != NO_MATCH).any() and not table.layout
    frames = []
    for path, stem in zip(paths, stems, strict=True):
        sheet = Sheet.of(path, table.read, "")
        frame = _typed(sheet, table)
        if by_ticker and sheet.ticker_column(tickers) is None:
            frame = frame.assign(ticker=stem)
        frames.append(frame)
    return Sheet.of(pd.concat(frames, ignore_index=True), table.read, str(folder))


def _typed(sheet: Sheet, table: Table) -> pd.DataFrame:
    """Parse one file of a folder, since each has its own spelling of dates and numbers."""
    known_at = None if table.known_at is None else sheet.find(table.known_at, "known_at")
    date = sheet.time_column(table.time, besides=[known_at])
    ticker = sheet.ticker_column([], table.ticker)
    passed_over = {*sheet.date_columns, *(() if date is None else sheet.parts_of_time(date))}
    frame: dict[str, Any] = {}
    for column, name in sheet.names.items():
        if table.known_at and column == known_at:
            frame[table.known_at] = _stamps(sheet, column)
        elif column == date:
            frame[table.time or "date"] = _stamps(sheet, column)
        elif name and column not in passed_over:
            as_written = column == ticker or sheet.is_text(column)
            cells = sheet.table.body[column] if as_written else sheet.numbers(column)
            frame[name] = cells.to_numpy()
    return pd.DataFrame(frame)


def _stamps(sheet: Sheet, column: int) -> pd.DatetimeIndex:
    times = sheet.times(column, empty=())
    if times.utc is None or times.wall.dropna().is_normalized:
        return times.wall
    return times.utc.tz_localize("UTC")
