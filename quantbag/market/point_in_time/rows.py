"""``TableRows``: a table's cells, checked and put in the order in which each ticker's
became known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.periods import DAY, micros
from quantbag.market.point_in_time.table import EVERY_COLUMN, Table
from quantbag.market.tabular import shape
from quantbag.market.tabular.cells import MISSING
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.formats import bare_name, table_files
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import match_tickers, no_match
from quantbag.storage import MANIFEST
from quantbag.timing import Bools, Ints


@dataclass(frozen=True, eq=False)
class TableRows:
    """Arrays are sorted by series, then by when a row became known.

    A series is a ticker's rows, or all the rows.
    """

    place: str
    series: Ints
    time: Times
    known: Times | None
    order: Ints
    """Each sorted row's place among the ``cells``."""
    cells: dict[str, pd.Series | pd.DataFrame]
    """By column, numbers or categories in the source's order.

    A wide table has one frame, by ticker.
    """
    series_of: Ints | None
    """For each of the prices' tickers, its series or its column of a wide table, or -1. None where
    all share one.
    """
    unmatched: dict[str, int]
    """The number of rows of each ticker that has no prices."""
    notes: tuple[str, ...] = ()


def read_rows(
    table: Table, tickers: Sequence[str], place: str, *, as_text: bool = False
) -> TableRows:
    """``place`` is what messages call a frame. With ``as_text``, numbers are names too."""
    sheet = read_sheet(table, tickers, place)
    known_at = None if table.known_at is None else sheet.find(table.known_at, "known_at")
    date = sheet.time_column(table.time, besides=[known_at])
    date = known_at if date is None else date
    if date is None:
        raise DataError(
            f"{sheet.place} needs a header and a column of dates. Name that column with time=."
        )
    sheet = sheet.without_totals(date)
    ticker = None if table.layout else sheet.ticker_column(tickers, table.ticker)
    keys = {date, known_at, ticker, *sheet.parts_of_time(date), *sheet.date_columns}
    columns = [sheet.find(name, "columns") for name in table.columns]
    columns = columns or [n for n, name in sheet.names.items() if name and n not in keys]
    wide, notes = _is_wide(table, sheet, columns, tickers) if ticker is None else (False, [])
    cells = _cells(table, sheet, columns, wide, as_text)
    filled = _filled(cells, len(sheet))
    if not filled.any():
        raise DataError(
            f"{sheet.place} has no values beside its dates. It has "
            f"{', '.join(sheet.names.values())}."
        )
    if not filled.all():
        sheet = sheet[filled]
        cells = {name: each[filled] for name, each in cells.items()}

    series = np.zeros(len(sheet), np.int64)
    series_of = None
    unmatched: dict[str, int] = {}
    if ticker is not None:
        series, series_of, unmatched = _by_ticker(sheet, ticker, tickers)
    elif wide:
        frame = next(iter(cells.values()))
        series_of, unmatched = _by_header(sheet, frame, tickers)
    time = sheet.times(date)
    known = None if known_at is None else sheet.times(known_at)
    if known and len(early := np.flatnonzero(micros(known.wall) // DAY < micros(time.wall) // DAY)):
        raise DataError(
            f"{sheet.at(early[0])} is dated {time.wall[early[0]].date()} but known on "
            f"{known.wall[early[0]].date()}, before its own date. Check that {table.known_at!r} "
            "is the later column. For estimates of periods still to come, set "
            f"time={table.known_at!r}."
        )
    order = _order(sheet, series, time, known or time, cells)
    rows = TableRows(
        sheet.place,
        series[order],
        time[order],
        known and known[order],
        order,
        cells,
        series_of,
        unmatched,
    )
    return replace(rows, notes=tuple(notes))


def read_sheet(table: Table, tickers: Sequence[str], place: str) -> Sheet:
    """A folder's files are stacked.

    One that is named after a ticker and has no ticker column is that ticker's.
    """
    assert table.source
    source = table.source.given
    if not (isinstance(source, Path) and source.is_dir()):
        return Sheet.of(source, table.read, place)
    paths = table_files(source, "*")
    if not paths or (source / MANIFEST).exists():
        raise DataError(
            f"{source} holds no table. Name a folder of CSV, Parquet or Excel files, or one file."
        )
    stems = [bare_name(path) for path in paths]
    by_ticker = (match_tickers(stems, tickers) >= 0).any() and not table.layout
    frames = []
    for path, stem in zip(paths, stems, strict=True):
        sheet = Sheet.of(path, table.read, place)
        frame = _typed(sheet, table)
        frames.append(
            frame.assign(ticker=stem)
            if by_ticker and sheet.ticker_column(tickers) is None
            else frame
        )
    return Sheet.of(pd.concat(frames, ignore_index=True), table.read, str(source))


def _typed(sheet: Sheet, table: Table) -> pd.DataFrame:
    """One file of a folder as a frame, since each has its own spelling of dates and numbers."""
    known_at = None if table.known_at is None else sheet.find(table.known_at, "known_at")
    date = sheet.time_column(table.time, besides=[known_at])
    frame: dict[str, Any] = {}
    for n, name in sheet.names.items():
        if n in (date, known_at):
            times = sheet.times(n, empty=())
            zoned = times.utc is not None and not times.wall.dropna().is_normalized
            stamps = times.utc.tz_localize("UTC") if times.utc is not None and zoned else times.wall
            frame[table.known_at if n == known_at and table.known_at else table.time or "date"] = (
                stamps
            )
        elif (
            name
            and n not in sheet.date_columns
            and (date is None or n not in sheet.parts_of_time(date))
        ):
            as_written = sheet.is_text(n) or n == sheet.ticker_column([], table.ticker)
            frame[name] = (sheet.table.body[n] if as_written else sheet.numbers(n)).to_numpy()
    return pd.DataFrame(frame)


def _is_wide(
    table: Table, sheet: Sheet, columns: list[int], tickers: Sequence[str]
) -> tuple[bool, list[str]]:
    """Whether the headers are tickers, and what to say of a doubtful case."""
    names = [sheet.names[n] for n in columns]
    matched = [
        name for name, place in zip(names, match_tickers(names, tickers), strict=True) if place >= 0
    ]
    if table.layout == "wide" and not matched:
        raise no_match(sheet.place, names, tickers)
    if table.layout:
        return table.layout == "wide", []
    if shape.is_wide(sheet.place, names, tickers, named=bool(table.name)):
        return True, []
    note = (
        f"{sheet.place} matches no ticker, so its columns {', '.join(names)} are series that all "
        "tickers share."
    )
    return False, [note] if shape.look_like_tickers(names) else []


def _cells(
    table: Table, sheet: Sheet, columns: list[int], wide: bool, as_text: bool
) -> dict[str, Any]:
    names = [sheet.names[n] for n in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{sheet.place} has two columns named {twice!r}. Rename or remove one.")
    percent = {sheet.find(name, "percent") for name in table.percent if name != EVERY_COLUMN}
    cells = {
        name: _categories(sheet, n)
        if as_text or sheet.is_text(n)
        else sheet.numbers(n, percent=n in percent or EVERY_COLUMN in table.percent)
        for n, name in zip(columns, names, strict=True)
    }
    if wide:
        frame = pd.DataFrame({name: each.array for name, each in cells.items()})
        assert table.source
        return {table.name or getattr(table.source.given, "stem", "value"): frame}
    cells = {name: each for name, each in cells.items() if table.columns or each.notna().any()}
    if table.name and len(cells) > 1:
        return {f"{table.name}_{name}": each for name, each in cells.items()}
    return {table.name or name: each for name, each in cells.items()}


def _categories(sheet: Sheet, column: int) -> pd.Series:
    cells = sheet.table.body[column]
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        return cells.cat.rename_categories(str)
    codes, texts = sheet.words(column, loosely=True)
    categories = pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))
    # NA is North America in a frame, where a missing value has a mark of its own.
    missing = [
        text
        for text in texts
        if text.lower() in MISSING and sheet.table.form in ("text", "workbook")
    ]
    return pd.Series(categories.remove_categories(missing))


def _filled(cells: dict[str, Any], n_rows: int) -> Bools:
    filled = np.zeros(n_rows, bool)
    for each in cells.values():
        filled |= each.notna().to_numpy().reshape(n_rows, -1).any(axis=1)
        if filled.all():
            break
    return filled


def _by_ticker(
    sheet: Sheet, column: int, tickers: Sequence[str]
) -> tuple[Ints, Ints, dict[str, int]]:
    codes, names = sheet.words(column)
    if (codes < 0).any():
        raise DataError(
            f"{sheet.at(int(codes.argmin()))} has no ticker. Fill it in, or remove the row."
        )
    places = match_tickers(names, tickers)
    if (places < 0).all():
        raise no_match(sheet.place, names, tickers)
    counts = np.bincount(codes, minlength=len(names))
    unmatched = {names[n]: int(counts[n]) for n in np.flatnonzero(places < 0)}
    # Series go by name, so that neither the order of the rows nor that of the prices matters.
    spelled = np.array(
        [tickers[place] if place >= 0 else name for name, place in zip(names, places, strict=True)]
    )
    distinct, series = np.unique(spelled, return_inverse=True)
    return series[codes], pd.Index(distinct).get_indexer(tickers), unmatched


def _by_header(
    sheet: Sheet, frame: pd.DataFrame, tickers: Sequence[str]
) -> tuple[Ints, dict[str, int]]:
    places = match_tickers(list(frame.columns), tickers)
    found = np.flatnonzero(places >= 0)
    twice = pd.Index(places[found]).duplicated()
    if twice.any():
        raise DataError(
            f"{sheet.place} has two columns for {tickers[places[found][twice][0]]}. Remove one."
        )
    series_of = np.full(len(tickers), -1)
    series_of[places[found]] = found
    return series_of, frame.loc[:, places < 0].count().to_dict()


def _order(sheet: Sheet, series: Ints, time: Times, known: Times, cells: dict[str, Any]) -> Ints:
    """Rows may repeat a key only where they agree."""
    dated, published = (
        micros(each.wall if each.utc is None else each.utc) for each in (time, known)
    )
    published = published + (DAY - 1) * (micros(known.wall) % DAY == 0) * (known is not time)
    keys = [pd.factorize(each, sort=True)[0] for each in (published, dated)]
    key = pd.factorize(keys[0] * (keys[1].max() + 1) + keys[1], sort=True)[0] + series * len(series)
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    rows = order[np.union1d(repeats, repeats + 1)]
    for name, each in cells.items() if len(rows) else ():
        counts = pd.DataFrame(each).iloc[rows].groupby(key[rows]).nunique().max(axis=1)
        if (counts > 1).any():
            first, *others = rows[key[rows] == counts.idxmax()]
            raise DataError(
                f"{sheet.at(others[-1])} is a duplicate of {sheet.at(first).rpartition(', ')[2]}: "
                f"it repeats the time and ticker, with another value of {name!r}. Keep one. A "
                "revision needs a later time of its own under known_at, and several periods "
                "published at once need a column of their dates."
            )
    return order
