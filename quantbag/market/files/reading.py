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
from quantbag.market.checks.bars import GOOD_START, Bars, Note
from quantbag.market.files.layout import Layout, find_layout
from quantbag.market.files.values import Values, is_vouched, read_values
from quantbag.market.options import ReadOptions, option
from quantbag.market.sessions import bar_times, stray_rows
from quantbag.market.tabular.cells import as_text
from quantbag.market.tabular.dates import Stamps, parse_times
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import PERMANENT_ID, folded, squeezed
from quantbag.market.tickers import one_form
from quantbag.timing import Bools, Floats, Ints
from quantbag.words import listed

ROWS_NAMED = 5
"""How many rows with one kind of fault are named, for each file or ticker."""


@dataclass(frozen=True)
class RawBars:
    """One ticker's rows from one source, oldest first as far as the source's order goes."""

    bars: Bars
    """If some row is unreadable, the column ``fault`` has its position in the table, and NaN on the
    other rows.
    """
    place: str
    named: bool
    """Whether the source's content gives the ticker, and not merely its file name."""
    zone: str | None
    tick_volume: bool
    describe_fault: Callable[[int], str] | None


@dataclass
class Reading:
    tickers: list[RawBars] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    objections: list[Note] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)
    how: dict[str, Any] = field(default_factory=dict)


def read_bars(table: RawTable, name: str, options: ReadOptions) -> Reading:
    """Every ticker in ``table``. ``name`` is the ticker where the table gives none."""
    if table.body.empty:
        raise _no_rows(table)
    reading = Reading()
    layout = find_layout(table, options)
    if options.returns and layout.kind == "wide":
        table = _first_table(table, layout, reading)
    body = table.body
    limits.check_cells(len(body), len(layout.fields))
    clock = None if layout.clock is None else body[layout.clock]
    stamps = parse_times(body[layout.date], clock, table.place, options)
    values = read_values(table, layout, options)
    closes = {owner: _closes(fields, values) for owner, fields in layout.fields.items()}
    priced = {owner: ~np.isnan(close) for owner, close in closes.items()}
    dated = np.asarray(stamps.wall.notna())
    if not dated.all():
        _check_repeated_headers(table, layout, dated, list(values.numbers))
        _check_undated(table, layout, stamps, np.any(list(priced.values()), axis=0), reading)

    owners = {
        owner: fields
        for owner, fields in layout.fields.items()
        if priced[owner].any() or len(closes) == 1
    }
    # A file's one column of numbers, perhaps beside some of words, is named by the file.
    worded = sum(np.isnan(values.numbers[n]).all() for n in values.unreadable)
    alone = layout.kind == "wide" and table.form != "frame" and len(values.numbers) - worded == 1
    for owner, fields in owners.items():
        columns = {field: values.numbers[n] for field, n in fields.items()}
        keep = dated
        faulty = _faulty_rows(table, fields, values, priced[owner])
        if (
            len(layout.fields) > 1
        ):  # a shared calendar leaves empty rows that say nothing of this ticker
            events = [
                columns[name] > 0
                for name in ("dividend", "capital_gain", "split")
                if name in columns
            ]
            keep = keep & np.any([priced[owner], faulty, *events], axis=0)
        describe = None
        if faulty.any():
            ragged = body.index.isin(list(table.ragged))
            columns = {field: np.where(ragged, np.nan, column) for field, column in columns.items()}
            columns["fault"] = np.where(faulty, np.arange(len(body)), np.nan)
            describe = partial(_describe_fault, table, layout, fields, values)
        if alone:
            held = "returns" if options.returns else "prices"
            text = (
                f"{options.ticker or name}: the only column, {owner!r}, was taken to hold {held}."
            )
            reading.notes.append(Note(f"A file's only column was taken to hold {held}", text))
        yfinance = "dividend" in fields and layout.header[fields["dividend"]].lower() == "dividends"
        ticks = "volume" in fields and "tick" in layout.header[fields["volume"]].lower()
        vouched = is_vouched(layout, fields)
        if vouched:
            columns.pop("dividend", None)  # the returns include them
        for ticker, own_rows in _rows_by_ticker(
            table, layout, "" if alone else owner, keep, priced[owner], reading
        ).items():
            label = one_form(ticker or name)
            rows = _in_order(label, stamps, own_rows, reading)
            own = stamps.take(rows)
            given = options.zone_of(options.ticker or label)
            try:
                index, zone = bar_times(
                    label, own.wall, own.offsets, own.zone, given, closes[owner][rows]
                )
            except DataError as error:
                reading.unusable[label] = str(error)
                continue
            bars = Bars(
                label,
                index,
                {field: column[rows] for field, column in columns.items()},
                yfinance,
                vouched,
            )
            reading.tickers.append(RawBars(bars, table.place, bool(ticker), zone, ticks, describe))
    if not reading.tickers and not reading.unusable:
        raise _no_rows(table)
    empty = [owner for owner in layout.fields if owner not in owners]
    if empty:
        reading.notes.append(
            Note("Columns with no prices", f"Left out for having no prices: {listed(empty, 20)}.")
        )
    if layout.ticker is not None and PERMANENT_ID.fullmatch(
        squeezed(identifier := layout.header[layout.ticker])
    ):
        text = (
            f"{table.place}: securities are named by {identifier!r}, as no column of tickers "
            "tells them apart."
        )
        reading.notes.append(Note("Securities are named by their permanent identifier", text))
    reading.how = _how(table, layout, stamps, values.mark)
    taken = reading.how["columns"]
    others = ", ".join(reading.how["ignored"][:8])
    # The columns may be tickers, one of which is named "Value".
    if (
        taken.keys() == {"date", "close"}
        and others
        and "close" not in taken["close"].lower()
        and not options.columns
    ):
        text = (
            f"{options.ticker or name}: {taken['close']!r} was taken as the close, and not "
            f"{others}."
        )
        reading.notes.append(Note("One of several columns was taken as the close", text))
    return reading


def _no_rows(table: RawTable) -> DataError:
    return DataError(
        f"{table.place} has no rows of prices. Export it again with a range that has some."
    )


def _closes(fields: dict[str, int], values: Values) -> Floats:
    """Each row's close, or what stands for it."""
    found = [values.numbers[fields[name]] for name in ("close", "adj_close") if name in fields]
    return (
        np.where(np.isnan(found[0]), found[-1], found[0])
        if found
        else values.numbers[fields["total_return"]]
    )


def _first_table(table: RawTable, layout: Layout, reading: Reading) -> RawTable:
    """Files of factors and portfolios go on to other tables, of years or other weights, each under
    its own title.
    """
    n = next(iter(layout.fields.values()))["total_return"]
    again = np.flatnonzero(as_text(table.body[n]).str.strip() == layout.header[n])
    if not len(again) or not again[0]:
        return table
    above = as_text(table.body[layout.date]).iloc[again[0] - 1]
    if not re.search(r"[^\W\d]{4}", above):  # exports joined end to end have no title between them
        return table
    text = f"{table.at(table.body.index[again[0]])} begins another table; only the first was read."
    reading.notes.append(Note("Only a file's first table was read", text))
    body = table.body.iloc[: again[0] - 1]
    return replace(
        table, body=body, ragged={line: n for line, n in table.ragged.items() if line in body.index}
    )


def _in_order(ticker: str, stamps: Stamps, rows: Ints, reading: Reading) -> Ints | slice:
    """The rows from the oldest, without any whose date is plainly mistyped."""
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


def _check_repeated_headers(table: RawTable, layout: Layout, dated: Bools, used: list[int]) -> None:
    """Exports joined end to end repeat the header, which is harmless only if the columns keep their
    order.
    """
    names = dict(enumerate(name.casefold() for name in table.header))
    above_prices = np.logical_or.accumulate(dated[::-1])[::-1]
    for line, cells in table.body.loc[~dated & above_prices, used].drop_duplicates().iterrows():
        for n, cell in cells.items():
            text = str(cell).strip().casefold()
            if text and text != names.get(n) and text in names.values():
                raise DataError(
                    f"{table.at(line)} repeats the header in another order, with {cell!r} under "
                    f"{layout.header[n]!r}. Give every part of the file the same columns."
                )


def _check_undated(
    table: RawTable, layout: Layout, stamps: Stamps, priced: Bools, reading: Reading
) -> None:
    """Object to a price with no readable time, unless it is a labelled total at the foot of the
    table.
    """
    cells = table.body[layout.date]
    dated = np.flatnonzero(stamps.wall.notna())
    lost = np.flatnonzero(stamps.wall.isna() & priced)
    named = 0
    ends = stamps.wall[:GOOD_START], stamps.wall[-GOOD_START:]  # The newest row may come first.
    starts_well = layout.kind == "one ticker" and not all(end.hasnans for end in ends)
    for row in lost:
        text = str(cells.iloc[row]).strip()
        words = " ".join(map(str, table.body.iloc[row])).lower()
        total = (
            text.replace(" ", "").rstrip(":").isalpha() and text != "NaT"
            if text
            else "total" in words
        )
        if len(dated) and row > dated[-1] and total:
            continue
        if layout.clock is not None:
            text += f" {table.body[layout.clock].iloc[row]}"
        message = (
            f"{table.at(cells.index[row])}: cannot read {text[:40]!r} as a date"
            + (
                f" like the others ({stamps.how}). Correct or remove the row."
                if len(dated)
                else "."
            )
            + f" For another form of date, set {option('date_format', '%d/%m/%Y')} to match it."
        )
        if len(lost) > len(dated) / 4 and not starts_well:
            raise DataError(message)
        reading.objections.append(Note("Rows with no readable date were left out", message))
        named = named + 1
        if named == ROWS_NAMED:
            break
    if len(lost) and not named:
        text = f"{table.at(cells.index[lost[0]])}: a summary below the prices was left out."
        reading.notes.append(Note("Summaries below the prices were left out", text))


def _faulty_rows(table: RawTable, fields: dict[str, int], values: Values, priced: Bools) -> Bools:
    """The rows that cannot be read. They matter only if they are between the start and the end."""
    faulty = (
        np.asarray(table.body.index.isin(list(table.ragged)))
        if table.ragged
        else np.zeros(len(priced), bool)
    )
    close = next(fields[name] for name in ("close", "adj_close", "total_return") if name in fields)
    for name, n in fields.items():
        if n in values.unreadable:
            always = n == close or name in ("dividend", "capital_gain", "split")
            faulty = faulty | (values.unreadable[n] & (always | priced))
    return faulty


def _describe_fault(
    table: RawTable, layout: Layout, fields: dict[str, int], values: Values, row: int
) -> str:
    line = table.body.index[row]
    if line in table.ragged:
        return (
            f"{table.at(line)} has {table.ragged[line]} cells where the header has "
            f"{len(layout.header)}. Complete or remove the line, and put quotes round any number "
            f"that holds a {table.separator!r}."
        )
    n = [n for n in fields.values() if n in values.unreadable and values.unreadable[n][row]][-1]
    return (
        f"{table.at(line)}, column {layout.header[n]!r}: cannot read "
        f"{str(table.body[n].iloc[row])[:40]!r} as a number with the decimal mark "
        f"{values.mark!r}. Correct the cell or leave it empty."
    )


def _names(cells: pd.Series) -> tuple[Ints, list[str]]:
    """Each cell as a place in a list of distinct names.

    An identifier held as a number loses its ".0".
    """
    codes, distinct = pd.factorize(cells)
    texts = [
        f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell)
        for cell in distinct
    ]
    merged, names = pd.factorize(
        np.array([*(one_form(text.strip(' \t"')) for text in texts), ""], dtype=object)
    )
    return merged[codes], list(names)


def _rows_by_ticker(
    table: RawTable, layout: Layout, owner: str, keep: Bools, priced: Bools, reading: Reading
) -> dict[str, Ints]:
    rows = np.flatnonzero(keep)
    if layout.ticker is None or not len(rows):
        return {owner: rows} if len(rows) else {}
    cells = table.body[layout.ticker].iloc[rows]
    header = [name.lower() for name in layout.header]
    if (
        header[layout.ticker] == "gvkey" and "iid" in header
    ):  # Compustat numbers a company's classes of shares
        companies, issues = (
            np.array(n, object)[c]
            for c, n in map(_names, (cells, table.body[header.index("iid")][keep]))
        )
        cells = pd.Series(
            np.where(np.isin(issues, ("01", "1", "")), companies, companies + "-" + issues)
        )
    codes, names = _names(cells)
    parts = np.split(
        rows[np.argsort(codes, kind="stable")],
        np.cumsum(np.bincount(codes, minlength=len(names)))[:-1],
    )
    groups = {name: part for name, part in zip(names, parts, strict=True) if len(part)}
    if len(groups) > 1 and len(nameless := groups.pop("", rows[:0])) and priced[nameless].any():
        line = table.body.index[nameless[priced[nameless]][0]]
        message = f"{table.at(line)} has a price but no ticker. Fill it in, or remove the row."
        if priced[nameless].sum() > len(rows) / 5:
            raise DataError(message)
        reading.objections.append(Note("Rows with no ticker were left out", message))
    spellings: dict[str, str] = {}
    for name, own in groups.items():
        other = spellings.setdefault(
            re.sub(r"^\W+|\W+$", "", folded(name)) if name[:1] != "^" else name, name
        )
        if other != name or not name.isprintable():
            message = (
                f"{table.at(table.body.index[own[0]])}: the ticker {name[:40]!r} looks mistyped"
                f"{f', since the file also has {other!r}' if other != name else ''}. Correct it."
            )
            reading.objections.append(Note("Tickers that look mistyped were kept apart", message))
    return groups


def _how(table: RawTable, layout: Layout, stamps: Stamps, mark: str) -> dict[str, Any]:
    positions = {"date": layout.date, "time": layout.clock, "ticker": layout.ticker}
    if layout.kind != "wide":
        positions |= next(iter(layout.fields.values()))
    used = {*positions.values(), *(n for fields in layout.fields.values() for n in fields.values())}
    return {
        "source": table.place,
        "format": table.form,
        "separator": table.separator,
        "layout": layout.kind,
        "rows": len(table.body),
        "dates": stamps.how,
        "decimal": mark,
        "columns": {field: layout.header[n] for field, n in positions.items() if n is not None},
        "ignored": [name for n, name in enumerate(layout.header) if name and n not in used],
    }
