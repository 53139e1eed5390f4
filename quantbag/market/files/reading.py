"""A table as each ticker's raw bars. Nothing is adjusted or repaired here."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.files.dates import Stamps, parse_times
from quantbag.market.files.headers import plain
from quantbag.market.files.layout import Layout, find_layout, no_close
from quantbag.market.files.numbers import decimal_mark, parse_numbers
from quantbag.market.files.tables import Table
from quantbag.market.options import ReadOptions, option
from quantbag.market.sessions import bar_times
from quantbag.timing import Bools, Floats, Ints


@dataclass(frozen=True)
class RawBars:
    """One ticker's rows from one source, oldest first as far as the source's order goes."""

    ticker: str
    place: str
    named: bool
    """Whether the source's content gives the ticker, and not merely its file name."""
    bars: pd.DataFrame
    """Columns as ``check_bars`` takes them, and ``fault``: what is unreadable on a row, if any row has something."""
    zone: str | None
    perhaps_adjusted: bool
    """yfinance lists "Dividends" beside closes that, by default, already include them."""


@dataclass(frozen=True)
class Reading:
    tickers: list[RawBars]
    notes: list[str]
    how: dict[str, Any]


def read_bars(table: Table, name: str, options: ReadOptions) -> Reading:
    """Every ticker in ``table``. ``name`` is the ticker where the table gives none."""
    if table.body.empty:
        raise _no_rows(table)
    layout = find_layout(table, options)
    body = table.body
    limits.check_cells(len(body), len(layout.fields))
    clock = None if layout.clock is None else body[layout.clock]
    stamps = parse_times(body[layout.date], clock, table.place, options)
    used = {n: field for fields in layout.fields.values() for field, n in fields.items()}
    mark = options.decimal or decimal_mark((body[n] for n in used), table.place, semicolons=table.separator == ";")
    parsed = {n: parse_numbers(body[n], mark, field) for n, field in used.items()}

    closes = {owner: _has_price(fields, parsed) for owner, fields in layout.fields.items()}
    notes = _undated(table, layout, stamps, np.any(list(closes.values()), axis=0))
    _check_repeated_headers(table, layout, stamps, list(used))
    if layout.kind == "wide" and _is_one_ticker([values for values, _ in parsed.values()]):
        raise no_close(table, layout.header)

    owners = {owner: fields for owner, fields in layout.fields.items() if closes[owner].any() or len(closes) == 1}
    # A file's one column of numbers, perhaps beside some of words, is named by the file.
    worded = sum(bad.any() and np.isnan(values).all() for values, bad in parsed.values())
    alone = layout.kind == "wide" and table.form != "frame" and len(parsed) - worded == 1
    tickers = []
    for owner, fields in owners.items():
        columns = pd.DataFrame({field: parsed[n][0] for field, n in fields.items()}, copy=False)
        faults = _faults(table, layout, fields, {field: parsed[n] for field, n in fields.items()}, mark)
        keep = stamps.wall.notna()
        if len(layout.fields) > 1:  # a shared calendar leaves empty rows that say nothing of this ticker
            events = (columns.filter(["dividend", "split"]).to_numpy() > 0).any(axis=1)
            keep &= closes[owner] | events | columns.index.isin(faults.index)
        if len(faults):
            columns["fault"] = faults
        if alone:
            notes.append(f"{options.ticker or name}: the only column, {owner!r}, was taken to hold prices.")
        yfinance = "dividend" in fields and layout.header[fields["dividend"]].lower() == "dividends"
        for ticker, rows in _rows_by_ticker(table, layout, "" if alone else owner, keep, closes[owner]).items():
            label = ticker or name
            if stamps.wall[rows[0]] > stamps.wall[rows[-1]]:
                rows = rows[::-1]
            own = stamps.take(rows)
            index, zone = bar_times(label, own.wall, own.offsets, own.zone, options.zone_of(options.ticker or label))
            bars = columns.take(rows).set_axis(index)
            tickers.append(RawBars(label, table.place, bool(ticker), bars, zone, yfinance))
    if not tickers:
        raise _no_rows(table)
    if empty := [owner for owner in layout.fields if owner not in owners]:
        notes.append(f"Left out for having no prices: {', '.join(empty)}.")
    how = _how(table, layout, stamps, mark)
    taken, others = how["columns"], ", ".join(how["ignored"][:8])
    # The columns may be tickers, one of which is named "Value".
    if taken.keys() == {"date", "close"} and others and "close" not in taken["close"].lower() and not options.columns:
        notes.append(f"{options.ticker or name}: {taken['close']!r} was taken as the close, and not {others}.")
    return Reading(tickers, notes, how)


def _no_rows(table: Table) -> DataError:
    return DataError(f"{table.place} has no rows of prices. Export it again with a range that has some.")


def _has_price(fields: dict[str, int], parsed: dict[int, tuple[Floats, Bools]]) -> Bools:
    closes = [parsed[n][0] for field, n in fields.items() if field in ("close", "adj_close")]
    return np.asarray(~np.isnan(closes).all(axis=0))


def _check_repeated_headers(table: Table, layout: Layout, stamps: Stamps, used: list[int]) -> None:
    """Exports joined end to end repeat the header, which is harmless only if the columns keep their order."""
    names = dict(enumerate(name.casefold() for name in table.header))
    above_prices = np.logical_or.accumulate(stamps.wall.notna()[::-1])[::-1]
    for line, cells in table.body.loc[stamps.wall.isna() & above_prices, used].drop_duplicates().iterrows():
        for n, cell in cells.items():
            if (text := str(cell).strip().casefold()) and text != names.get(n) and text in names.values():
                raise DataError(
                    f"{table.at(line)} repeats the header in another order, with {cell!r} under "
                    f"{layout.header[n]!r}. Give every part of the file the same columns."
                )


def _undated(table: Table, layout: Layout, stamps: Stamps, priced: Bools) -> list[str]:
    """Refuse a price with no readable time, unless it is a labelled total at the foot of the table."""
    cells = table.body[layout.date]
    dated = np.flatnonzero(stamps.wall.notna())
    lost = np.flatnonzero(stamps.wall.isna() & priced)
    for row in lost:
        text = str(cells.iloc[row]).strip()
        words = " ".join(map(str, table.body.iloc[row])).lower()
        total = text.replace(" ", "").rstrip(":").isalpha() and text != "NaT" if text else "total" in words
        if not (len(dated) and row > dated[-1] and total):
            if layout.clock is not None:
                text += f" {table.body[layout.clock].iloc[row]}"
            raise DataError(
                f"{table.at(cells.index[row])}: cannot read {text[:40]!r} as a date"
                + (f" like the others ({stamps.how}). Correct or remove the row." if len(dated) else ".")
                + f" For another form of date, set {option('date_format', '%d/%m/%Y')} to match it."
            )
    return [f"{table.at(cells.index[lost[0]])}: a summary below the prices was left out."] if len(lost) else []


def _faults(
    table: Table, layout: Layout, fields: dict[str, int], parsed: dict[str, tuple[Floats, Bools]], mark: str
) -> pd.Series:
    """By position, a message for each row that cannot be read. It refuses the load only if the row is in range."""
    faults: dict[int, str] = {}
    close, bad_close = parsed.get("close") or parsed["adj_close"]
    for field, (_, bad) in parsed.items():
        matters = bad if field in ("dividend", "split") else bad & (bad_close | ~np.isnan(close))
        cells = table.body[fields[field]][matters].items() if matters.any() else ()
        for row, (line, cell) in zip(np.flatnonzero(matters).tolist(), cells, strict=True):
            faults[row] = (
                f"{table.at(line)}, column {layout.header[fields[field]]!r}: cannot read {str(cell)[:40]!r} as a "
                f"number with the decimal mark {mark!r}. Correct the cell or leave it empty."
            )
    for row, (line, count) in zip(table.body.index.get_indexer(list(table.ragged)), table.ragged.items(), strict=True):
        faults[row] = (
            f"{table.at(line)} has {count} cells where the header has {len(layout.header)}. Complete or remove the "
            f"line, and put quotes round any number that holds a {table.separator!r}."
        )
    return pd.Series(faults, dtype="str")


def _rows_by_ticker(table: Table, layout: Layout, owner: str, keep: Bools, priced: Bools) -> dict[str, Ints]:
    rows = np.flatnonzero(keep)
    if layout.ticker is None:
        return {owner: rows} if len(rows) else {}
    names = table.body[layout.ticker].iloc[rows].astype("str").fillna("").str.strip(' \t"')
    groups = {str(name): rows[positions] for name, positions in names.groupby(names, sort=False).indices.items()}
    if len(groups) > 1 and "" in groups:
        nameless = groups.pop("")
        if priced[nameless].any():
            line = table.body.index[nameless[priced[nameless]][0]]
            raise DataError(f"{table.at(line)} has a price but no ticker. Fill it in, or remove the row.")
    spellings: dict[str, str] = {}
    for name, own in groups.items():
        other = spellings.setdefault(re.sub(r"^\W+|\W+$", "", plain(name)) if name[:1] != "^" else name, name)
        if other != name or not name.isprintable():
            raise DataError(
                f"{table.at(table.body.index[own[0]])}: the ticker {name[:40]!r} looks mistyped"
                f"{f', since the file also has {other!r}' if other != name else ''}. Correct it."
            )
    return groups


def _is_one_ticker(columns: list[Floats]) -> bool:
    """Whether columns under unknown headers behave as one ticker's open, high, low and close."""
    full = [values for values in columns if np.isfinite(values).mean() > 0.9]
    if not 4 <= len(full) <= 12 or len(full[0]) < 10:
        return False
    values = pd.DataFrame(np.column_stack(full)).dropna().head(1000).to_numpy()
    values = values[:, np.argsort(values.sum(axis=0))].T
    for low, one, other, high in zip(values, values[1:], values[2:], values[3:], strict=False):
        inside = (low <= np.minimum(one, other)) & (np.maximum(one, other) <= high) & (high < low * 1.3)
        if inside.sum() > 0.9 * len(inside) and min((one > other).sum(), (one < other).sum()) > 0.2 * len(inside):
            return True
    return False


def _how(table: Table, layout: Layout, stamps: Stamps, mark: str) -> dict[str, Any]:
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
