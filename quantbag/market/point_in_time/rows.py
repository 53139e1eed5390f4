"""``TableRows``: a table's cells, checked and put in the order in which they became known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time import contents, versions
from quantbag.market.point_in_time.folders import read_sheet
from quantbag.market.point_in_time.keys import (
    Keys,
    find_keys,
    is_headed_as_ends,
    read_times,
    row_keys,
)
from quantbag.market.point_in_time.table import Table
from quantbag.market.point_in_time.vintages import stack_vintages
from quantbag.market.tabular import shape
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import NO_MATCH, as_in_prices, match_tickers, no_match
from quantbag.timing import Bools, Ints
from quantbag.words import listed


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
    """Numbers or categories in the source's order, by column. A wide table has one frame."""
    series_of: Ints | None
    """For each ticker of the prices, its series or its column of a wide table, or -1.

    None where all tickers share one series.
    """
    unmatched: dict[str, int]
    """The number of rows of each ticker that has no prices."""
    notes: tuple[str, ...] = ()
    codes: frozenset[str] = frozenset()
    """The ``cells`` that are identifiers or constant codes, and so no features."""
    headed_as_ends: bool = False
    """Whether the header says that the dates are the ends of periods."""

    @property
    def published(self) -> Times:
        """When each row was known or, in a table with a lag, its own date."""
        return self.known or self.time

    @property
    def is_wide(self) -> bool:
        """Whether the table has a column for each ticker."""
        return isinstance(next(iter(self.cells.values())), pd.DataFrame)


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """A table's rows beside the cells as they were written."""

    rows: TableRows
    sheet: Sheet
    keys: Keys


@dataclass(eq=False)
class _Draft:
    """The rows that are still in, as one check after another leaves some out."""

    sheet: Sheet
    cells: dict[int, pd.Series]
    notes: list[str]

    def keep(self, rows: Bools) -> None:
        if not rows.all():
            self.sheet = self.sheet[rows]
            self.cells = {n: column[rows] for n, column in self.cells.items()}

    def leave_out(self, rows: Bools, lacking: str) -> None:
        """Leave out and count the ``rows`` that lack a key."""
        if rows.all():
            raise DataError(f"No row of {self.sheet.place} has {lacking}. Fill them in.")
        if rows.any():
            first = self.sheet.at(int(rows.argmax())).rpartition(", ")[2]
            self.notes.append(
                f"{self.sheet.place}: {rows.sum():,} of {len(rows):,} rows were left out for "
                f"lack of {lacking}, the first on {first}."
            )
            self.keep(~rows)


def read_rows(
    table: Table, tickers: Sequence[str], place: str, sealed_from: str | None = None
) -> TableRows:
    """Read a table's rows from before any seal. ``place`` is what messages call a frame."""
    return parse_table(table, tickers, place, sealed_from=sealed_from).rows


def parse_table(
    table: Table,
    tickers: Sequence[str],
    place: str,
    *,
    as_text: bool = False,
    sealed_from: str | None = None,
) -> ParsedTable:
    """Read a table's rows, and keep its sheet. With ``as_text``, numbers are names too."""
    table, sheet, notes = stack_vintages(table, read_sheet(table, tickers, place))
    keys = find_keys(table, sheet, tickers)
    sheet = _without_row_of_codes(sheet.without_totals(keys.date), keys, notes)
    if sealed_from:
        sheet = _before_seal(table, sheet, keys, sealed_from)
    columns = _value_columns(table, sheet, keys)
    wide = keys.ticker is None and _is_wide(table, sheet, columns, tickers, notes)
    cells = contents.read_cells(table, sheet, columns, as_text=as_text)
    if not wide and not table.columns:
        cells = {n: column for n, column in cells.items() if column.notna().any()}
    draft = _Draft(sheet, cells, notes)
    filled = contents.filled_rows(cells, len(sheet))
    if not filled.any():
        raise DataError(
            f"{sheet.place} has no values beside its dates. It has "
            f"{', '.join(sheet.names.values())}."
        )
    draft.keep(filled)

    series = np.zeros(len(draft.sheet), np.int64)
    series_of = None
    unmatched: dict[str, int] = {}
    if keys.ticker is not None:
        series, series_of, unmatched = _by_ticker(draft, keys.ticker, tickers)
    elif wide:
        series_of, unmatched = _by_header(draft, tickers)
    series, time, known = _timed_rows(table, draft, keys, series)
    order = _order(draft, keys, row_keys(series, time, known))

    named_cells = contents.name_cells(table, draft.sheet, draft.cells, wide=wide)
    codes = [] if wide else _codes(table, draft, list(named_cells), series)
    rows = TableRows(
        sheet.place,
        series[order],
        time[order],
        known and known[order],
        order,
        named_cells,
        series_of,
        unmatched,
        tuple(draft.notes),
        frozenset(codes),
        is_headed_as_ends(sheet.names[keys.date]),
    )
    return ParsedTable(rows, draft.sheet, keys)


def _without_row_of_codes(sheet: Sheet, keys: Keys, notes: list[str]) -> Sheet:
    """Leave out a file's first row if it has no key at all: it holds codes or units."""
    if sheet.table.is_typed or len(sheet) < 2:
        return sheet
    first_row = sheet.table.body.iloc[0].fillna("")
    columns = [n for n in (keys.date, keys.known_at, keys.ticker) if n is not None]
    if any(str(first_row[n]).strip() for n in columns):
        return sheet
    notes.append(f"{sheet.at(0)} has no date, and was left out as a row of codes.")
    return sheet[np.arange(len(sheet)) > 0]


def _before_seal(table: Table, sheet: Sheet, keys: Keys, date: str) -> Sheet:
    """Drop the rows from a date on before any value is read, so that no note tells of them."""
    time, known = read_times(table, sheet, keys)
    is_sealed = np.asarray((known or time).wall >= pd.Timestamp(date))
    if is_sealed.all():
        raise DataError(
            f"{sheet.place} has no rows from before the workspace's seal, {date}. Add earlier "
            "ones, or move the seal later."
        )
    return sheet[~is_sealed]


def _value_columns(table: Table, sheet: Sheet, keys: Keys) -> list[int]:
    if table.columns:
        return [sheet.find(name, "columns") for name in table.columns]
    passed_over = {keys.date, keys.known_at, keys.ticker, *sheet.parts_of_time(keys.date)}
    passed_over.update(sheet.date_columns, map(sheet.named, table.where or ()))
    return [n for n, name in sheet.names.items() if name and n not in passed_over]


def _is_wide(
    table: Table, sheet: Sheet, columns: list[int], tickers: Sequence[str], notes: list[str]
) -> bool:
    """Say whether the headers are tickers. A case that is not clear adds to the ``notes``."""
    headers = [sheet.names[n] for n in columns]
    if table.layout == "wide" and (match_tickers(headers, tickers) == NO_MATCH).all():
        raise no_match(sheet.place, headers, tickers)
    if table.layout:
        return table.layout == "wide"
    wide = shape.is_wide(sheet.place, headers, tickers, named=bool(table.name))
    if not wide and shape.look_like_tickers(headers):
        notes.append(
            f"{sheet.place} matches no ticker, so its columns {', '.join(headers)} are series "
            "that all tickers share."
        )
    return wide


def _by_ticker(
    draft: _Draft, column: int, tickers: Sequence[str]
) -> tuple[Ints, Ints, dict[str, int]]:
    """Return each row's series, each ticker's series, and the rows of tickers with no prices."""
    codes, names = draft.sheet.words(column)
    is_nameless = codes < 0
    if is_nameless.mean() > 0.2:  # Perhaps each ticker is written only on its first row.
        row = int(is_nameless.argmax())
        raise DataError(f"{draft.sheet.at(row)} has no ticker. Fill it in, or remove the row.")
    draft.leave_out(is_nameless, "a ticker")
    codes = codes[~is_nameless]
    places = match_tickers(names, tickers)
    if (places == NO_MATCH).all():
        raise no_match(draft.sheet.place, names, tickers)
    counts = np.bincount(codes, minlength=len(names))
    unmatched = {names[n]: int(counts[n]) for n in np.flatnonzero(places == NO_MATCH)}
    # Series go by name, so that neither the order of the rows nor that of the prices matters.
    distinct, series = np.unique(as_in_prices(names, tickers), return_inverse=True)
    return series[codes], pd.Index(distinct).get_indexer(tickers), unmatched


def _by_header(draft: _Draft, tickers: Sequence[str]) -> tuple[Ints, dict[str, int]]:
    """Return each ticker's column of a wide table, and the rows of tickers with no prices."""
    headers = [draft.sheet.names[n] for n in draft.cells]
    series_of = np.full(len(tickers), NO_MATCH)
    unmatched = {}
    places = match_tickers(headers, tickers)
    for line, (place, column) in enumerate(zip(places, draft.cells.values(), strict=True)):
        if place == NO_MATCH:
            if column.count():
                unmatched[headers[line]] = int(column.count())
        elif series_of[place] != NO_MATCH:
            raise DataError(
                f"{draft.sheet.place} has two columns for {tickers[place]}. Remove one."
            )
        else:
            series_of[place] = line
    return series_of, unmatched


def _timed_rows(
    table: Table, draft: _Draft, keys: Keys, series: Ints
) -> tuple[Ints, Times, Times | None]:
    """Parse the times, and leave out the rows whose time of publication is missing or false."""
    time, known = read_times(table, draft.sheet, keys)
    if known is None:
        return series, time, None
    kept = np.asarray(known.wall.notna())
    draft.leave_out(~kept, f"a date under {table.known_at!r}")
    backdated, notes = versions.backdated_rows(
        draft.sheet, keys, series[kept], time[kept], known[kept]
    )
    draft.notes += notes
    draft.keep(~backdated)
    rows = np.flatnonzero(kept)[~backdated]
    return series[rows], time[rows], known[rows]


def _order(draft: _Draft, keys: Keys, row_key: Ints) -> Ints:
    """Sort the rows by their keys. Rows may share a key only where they agree."""
    sheet = draft.sheet
    order = np.argsort(row_key, kind="stable")
    repeats = np.flatnonzero(np.diff(row_key[order]) == 0)
    if not len(repeats):
        return order
    rows = order[np.union1d(repeats, repeats + 1)]
    for column, cells in draft.cells.items():
        n_values = cells.iloc[rows].groupby(row_key[rows]).nunique()
        if n_values.max() < 2:
            continue
        clashing = rows[row_key[rows] == n_values.idxmax()]
        remedy = versions.version_remedy(sheet, keys, clashing) or (
            "Keep one. A revision needs a later time of its own under known_at, and several "
            "periods published at once need a column of their dates."
        )
        raise DataError(
            f"{sheet.at(clashing[-1])} is a duplicate of "
            f"{sheet.at(clashing[0]).rpartition(', ')[2]}: it repeats the time and ticker, with "
            f"another value of {sheet.names[column]!r}. {remedy}"
        )
    return order


def _codes(table: Table, draft: _Draft, names: list[str], series: Ints) -> list[str]:
    """List the columns that are no features, unless the user asked for them or they are all."""
    if table.columns:
        return []
    codes = [
        name
        for name, (column, cells) in zip(names, draft.cells.items(), strict=True)
        if name not in (table.categories or ())
        and contents.is_code(draft.sheet.names[column], cells, series)
    ]
    if not codes or len(codes) == len(names):
        return []
    draft.notes.append(
        f"{draft.sheet.place}: identifiers and constant codes are not features "
        f"({listed(codes, 8)}). Name one under columns to make it one."
    )
    return codes
