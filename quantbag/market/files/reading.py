"""A table as each ticker's raw bars. Nothing is adjusted or repaired here."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.checks.bars import Bars, Note
from quantbag.market.files import faults
from quantbag.market.files.layout import Fields, Layout, find_layout
from quantbag.market.files.securities import rows_by_ticker
from quantbag.market.files.series import Labels, read_series, series_column
from quantbag.market.files.values import Values, is_vouched, read_values
from quantbag.market.files.volume import count_in_shares, unread_volume
from quantbag.market.futures.columns import find_contract_columns, read_contract_columns
from quantbag.market.options import ReadOptions
from quantbag.market.sessions import bar_times, stray_rows
from quantbag.market.tabular.cells import as_text
from quantbag.market.tabular.dates import Stamps, parse_times
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import PERMANENT_ID, squeezed
from quantbag.market.tickers import one_form
from quantbag.timing import Floats, Ints
from quantbag.words import listed

_EVENT_FIELDS = ("dividend", "capital_gain", "split")


@dataclass(frozen=True)
class RawBars:
    """One ticker's rows from one source, oldest first as far as the source's order goes."""

    bars: Bars
    """If some row is unreadable, the column ``fault`` has its position in the table."""
    place: str
    named: bool
    """Whether the source's content gives the ticker, and not merely its file name."""
    zone: str | None
    tick_volume: bool
    describe_fault: Callable[[int], str] | None
    contracts: pd.DataFrame | None = None
    """The columns that only futures have, with a row for each of ``bars``."""
    series: Labels | None = None
    """Each row's series, where one symbol may stand for several securities."""


@dataclass
class Reading:
    """What one file or frame gave."""

    tickers: list[RawBars] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    objections: list[Note] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)
    how: dict[str, Any] = field(default_factory=dict)
    """What ``quantbag inspect`` shows of it."""


@dataclass(frozen=True)
class _Parsed:
    """A table with its dates and numbers parsed."""

    table: RawTable
    layout: Layout
    stamps: Stamps
    values: Values
    options: ReadOptions
    name: str
    """The ticker, where the table gives none."""


def read_bars(table: RawTable, name: str, options: ReadOptions) -> Reading:
    """Read every ticker in ``table``. ``name`` is the ticker where the table gives none."""
    if table.body.empty:
        raise _no_rows(table)
    reading = Reading()
    layout = find_layout(table, options)
    if options.returns and layout.kind == "wide":
        table = _first_table(table, layout, reading)
    limits.check_cells(len(table.body), len(layout.fields))
    clock = None if layout.clock is None else table.body[layout.clock]
    stamps = parse_times(table.body[layout.date], clock, table.place, options)
    values = read_values(table, layout, options)
    reading.notes += count_in_shares(table, layout, values, stamps.wall, options)
    parsed = _Parsed(table, layout, stamps, values, options, name)

    closes = {heading: _closes(fields, values) for heading, fields in layout.fields.items()}
    if stamps.wall.hasnans:
        faults.check_repeated_headers(table, layout, stamps, list(values.numbers))
        priced = np.asarray(~np.isnan(list(closes.values())).all(axis=0))
        notes, objections = faults.undated_rows(table, layout, stamps, priced)
        reading.notes += notes
        reading.objections += objections

    # A file's one column of numbers, perhaps beside some of words, is named by the file.
    n_worded = sum(np.isnan(values.numbers[n]).all() for n in values.unreadable)
    is_only = layout.kind == "wide" and table.form != "frame" and len(closes) - n_worded == 1
    empty = []
    for heading, close in closes.items():
        if len(closes) > 1 and np.isnan(close).all():
            empty.append(heading)
            continue
        if is_only:
            reading.notes.append(_only_column_note(parsed, heading))
        _add_tickers(reading, parsed, layout.fields[heading], "" if is_only else heading, close)
    if not reading.tickers and not reading.unusable:
        raise _no_rows(table)
    if empty:
        text = f"Left out for having no prices: {listed(empty, 20)}."
        reading.notes.append(Note("Columns with no prices", text))
    reading.how = _how(parsed)
    reading.notes += _notes_on_columns(parsed, reading.how)
    if not options.returns:
        reading.notes += unread_volume(table, layout, reading.how["ignored"], values.mark)
    return reading


def _add_tickers(
    reading: Reading, parsed: _Parsed, fields: Fields, heading: str, close: Floats
) -> None:
    """Add the bars under one set of ``fields``: one ticker's, or all of a long table's."""
    table = parsed.table
    layout = parsed.layout
    columns = {name: parsed.values.numbers[n] for name, n in fields.items()}
    priced = ~np.isnan(close)
    faulty = faults.unreadable_rows(table, fields, parsed.values, priced)
    kept = np.asarray(parsed.stamps.wall.notna())
    if len(layout.fields) > 1:  # A shared calendar has rows that say nothing of this ticker.
        events = [columns[name] > 0 for name in _EVENT_FIELDS if name in columns]
        kept = kept & np.any([priced, faulty, *events], axis=0)
    describe_fault = None
    if faulty.any():
        ragged = table.body.index.isin(list(table.ragged))
        columns = {name: np.where(ragged, np.nan, column) for name, column in columns.items()}
        columns["fault"] = np.where(faulty, np.arange(len(faulty)), np.nan)
        describe_fault = partial(faults.describe_unreadable, table, layout, fields, parsed.values)

    headers = {name: layout.header[n].lower() for name, n in fields.items()}
    from_yfinance = headers.get("dividend") == "dividends"
    tick_volume = "tick" in headers.get("volume", "")
    vouched = is_vouched(layout, fields)
    if vouched:
        columns.pop("dividend", None)  # The returns include them.

    of_futures = find_contract_columns(layout, parsed.options)
    contracts = read_contract_columns(table, of_futures, parsed.options) if of_futures else None
    of_series = None if of_futures else series_column(layout)
    series = None if of_series is None else read_series(table, of_series)

    groups, objections = rows_by_ticker(table, layout, heading, kept, priced)
    reading.objections += objections
    for written_ticker, unordered_rows in groups.items():
        ticker = one_form(written_ticker or parsed.name)
        rows = _in_order(ticker, parsed.stamps, unordered_rows, reading)
        stamps = parsed.stamps.take(rows)
        user_zone = parsed.options.zone_of(parsed.options.ticker or ticker)
        try:
            index, zone = bar_times(
                ticker, stamps.wall, stamps.offsets, stamps.zone, user_zone, close[rows]
            )
        except DataError as error:
            reading.unusable[ticker] = str(error)
            continue
        ticker_columns = {name: column[rows] for name, column in columns.items()}
        bars = Bars(ticker, index, ticker_columns, from_yfinance, vouched)
        named = bool(written_ticker)
        raw = RawBars(bars, table.place, named, zone, tick_volume, describe_fault)
        if contracts is not None:
            raw = replace(raw, contracts=contracts.iloc[rows])
        if series is not None:
            raw = replace(raw, series=series[rows])
        reading.tickers.append(raw)


def _no_rows(table: RawTable) -> DataError:
    return DataError(
        f"{table.place} has no rows of prices. Export it again with a range that has some."
    )


def _closes(fields: Fields, values: Values) -> Floats:
    """Return each row's close, or what stands for it."""
    prices = [values.numbers[fields[name]] for name in ("close", "adj_close") if name in fields]
    if not prices:
        return values.numbers[fields["total_return"]]
    return np.where(np.isnan(prices[0]), prices[-1], prices[0])


def _first_table(table: RawTable, layout: Layout, reading: Reading) -> RawTable:
    """Cut a file of factors where it goes on to a table of years or other weights."""
    column = next(iter(layout.fields.values()))["total_return"]
    repeats = np.flatnonzero(as_text(table.body[column]).str.strip() == layout.header[column])
    if not len(repeats) or not repeats[0]:
        return table
    title_row = repeats[0] - 1
    title = as_text(table.body[layout.date]).iloc[title_row]
    if not re.search(r"[^\W\d]{4}", title):  # Exports joined end to end have no title between them.
        return table
    place = table.at(table.body.index[repeats[0]])
    text = f"{place} begins another table; only the first was read."
    reading.notes.append(Note("Only a file's first table was read", text))
    body = table.body.iloc[:title_row]
    ragged = {line: n_cells for line, n_cells in table.ragged.items() if line in body.index}
    return replace(table, body=body, ragged=ragged)


def _in_order(ticker: str, stamps: Stamps, rows: Ints, reading: Reading) -> Ints | slice:
    """Return the rows from the oldest, without any whose date is plainly mistyped."""
    times = stamps.wall.asi8[rows]
    if (times[1:] >= times[:-1]).all():
        return slice(None) if len(rows) == len(stamps.wall) else rows
    rows = rows[::-1] if times[0] > times[-1] else rows
    wall = stamps.wall[rows]
    stray = stray_rows(wall)
    for row in np.flatnonzero(stray):
        text = (
            f"{ticker} has a row dated {wall[row].date()} next to one dated "
            f"{wall[row - 1].date()}, and far from all the others. Correct the date."
        )
        reading.objections.append(Note("Rows dated far from their neighbours were left out", text))
    return rows[~stray]


def _only_column_note(parsed: _Parsed, heading: str) -> Note:
    held = "returns" if parsed.options.returns else "prices"
    ticker = parsed.options.ticker or parsed.name
    text = f"{ticker}: the only column, {heading!r}, was taken to hold {held}."
    return Note(f"A file's only column was taken to hold {held}", text)


def _notes_on_columns(parsed: _Parsed, how: dict[str, Any]) -> list[Note]:
    """Point out the choices of column that a user might not expect."""
    notes = []
    taken = how["columns"]
    if PERMANENT_ID.fullmatch(squeezed(taken.get("ticker", ""))):
        text = (
            f"{parsed.table.place}: securities are named by {taken['ticker']!r}, as no column of "
            "tickers tells them apart."
        )
        notes.append(Note("Securities are named by their permanent identifier", text))
    # The columns may be tickers, one of which is named "Value".
    is_guess = taken.keys() == {"date", "close"} and "close" not in taken["close"].lower()
    if is_guess and how["ignored"] and not parsed.options.columns:
        text = (
            f"{parsed.options.ticker or parsed.name}: {taken['close']!r} was taken as the close, "
            f"and not {', '.join(how['ignored'][:8])}."
        )
        notes.append(Note("One of several columns was taken as the close", text))
    return notes


def _how(parsed: _Parsed) -> dict[str, Any]:
    table = parsed.table
    layout = parsed.layout
    positions = {"date": layout.date, "time": layout.clock, "ticker": layout.ticker}
    if layout.kind != "wide":
        positions |= next(iter(layout.fields.values()))
    of_futures = find_contract_columns(layout, parsed.options)
    if "contract" in of_futures:
        positions |= of_futures
    used = {*positions.values(), *parsed.values.numbers}
    return {
        "source": table.place,
        "format": table.form,
        "separator": table.separator,
        "layout": layout.kind,
        "rows": len(table.body),
        "dates": parsed.stamps.how,
        "decimal": parsed.values.mark,
        "columns": {name: layout.header[n] for name, n in positions.items() if n is not None},
        "ignored": [name for n, name in enumerate(layout.header) if name and n not in used],
    }
