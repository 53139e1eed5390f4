"""Which column of a table holds what, for one ticker, a long table, a wide one, or two
header rows.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.headers import (
    ALIASES,
    LETTERS,
    NUMERIC,
    PERMANENT_ID,
    RETURNS,
    SOURCES,
    field_of,
    likely_source,
    meaning,
    squeezed,
    ticker_and_field,
)
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.cells import as_text
from quantbag.market.tabular.dates import looks_dated, looks_like_clock
from quantbag.market.tabular.grid import RawTable

_LOOSE_TICKER = ALIASES["ticker"].split().index("code")
"""From this alias on, a column names tickers only if it has several values."""
_CHANGING_TICKER = ALIASES["ticker"].split().index("ticker")
_ANY_RETURN = ALIASES["total_return"].split().index("return")
_NOT_TICKERS = re.compile(
    r"(?i)^(ask|offer|vwap)(\b|_|close|price)|open.?int|market.?cap|outstanding|net.?assets"
)
_NOT_PRICES = re.compile(r"(?i)return|(?<!ex)change|\bchg|(\b|_)(pct|rets?)(\b|_)|yield|%")


@dataclass(frozen=True)
class Layout:
    """Positions of columns in a table."""

    kind: str
    header: list[str]
    date: int
    clock: int | None
    ticker: int | None
    fields: dict[str, dict[str, int]]
    """Each ticker's numeric fields.

    The ticker is "" where a column or the source's name gives it.
    """


def find_layout(table: RawTable, options: ReadOptions) -> Layout:
    layout = (_returns_layout if options.returns else _layout)(table, options)
    _check_one_calendar(table, layout)
    return layout


def _columns(
    table: RawTable, options: ReadOptions
) -> tuple[list[str], dict[int, tuple[str, int]], int, int | None]:
    """The header, what its known columns mean, and the columns of the date and of any
    time of day.
    """
    header = _header(table, options)
    chosen = _chosen(table, header, options)
    meanings = {n: found for n, found in _meanings(header).items() if found[0] not in chosen}
    meanings |= {n: (name, 0) for name, n in chosen.items()}
    return header, meanings, *_time_columns(table, header, meanings, chosen)


def _returns_layout(table: RawTable, options: ReadOptions) -> Layout:
    """A column headed as returns, perhaps beside tickers; or else a column of returns for each
    ticker.
    """
    header, meanings, date, clock = _columns(table, options)
    first = {
        field: n
        for (field, _), n in sorted(((found, n) for n, found in meanings.items()), reverse=True)
    }
    ticker = first.get("ticker")
    rest = [
        n for n, name in enumerate(header) if _is_named(name) and n not in (date, clock, ticker)
    ]
    if len(rest) == 1 and (ticker is not None or rest[0] in meanings):
        first["total_return"] = rest[0]
    if "total_return" in first:
        fields = {name: first[name] for name in RETURNS if name in first}
        return Layout(
            "one ticker" if ticker is None else "long", header, date, clock, ticker, {"": fields}
        )
    if ticker is not None or not rest:
        raise DataError(
            f"{table.place}: cannot tell which of the columns {_listed(header)} holds the returns. "
            f"Name it with {option('columns', 'total_return:HEADER')}."
        )
    return Layout(
        "wide", header, date, clock, None, _by_ticker(table, header, rest, "total_return")
    )


def _layout(table: RawTable, options: ReadOptions) -> Layout:
    header, meanings, date, clock = _columns(table, options)
    rest = [n for n in range(len(header)) if n not in (date, clock)]

    def best(columns: Iterable[int], fields: Iterable[str] = NUMERIC) -> dict[str, int]:
        ranked = sorted(
            (meanings[n], n) for n in columns if n in meanings and meanings[n][0] in fields
        )
        found: dict[str, int] = {}
        for (name, rank), n in ranked:
            if (
                name in found
                and rank == meanings[found[name]][1]
                and name not in ("volume", *SOURCES)
            ):
                raise DataError(
                    f"{table.place}: columns {found[name] + 1} and {n + 1} both hold the {name}. "
                    "Remove one, or name every column in order with "
                    f"{option('columns', 'date,open,high,low,close,skip')}."
                )
            found.setdefault(name, n)
        adjusted_for = header[found["adj_close"]].lower() if "adj_close" in found else ""
        if "dividend" in found and "split" in adjusted_for and "div" not in adjusted_for:
            found["close"] = found.pop("adj_close")  # its dividends are still to be added
        return found

    def grouped(owners: dict[int, str]) -> dict[str, dict[str, int]]:
        columns = defaultdict(list)
        for n, owner in owners.items():
            columns[owner].append(n)
        return {
            owner: fields
            for owner, ns in columns.items()
            if owner and _has_close(fields := best(ns))
        }

    row = _ticker_row(table, header, date, rest)
    if row:
        tickers = _spread(row)
        header = [merged if row[n] else header[n] for n, merged in enumerate(_spread(header))]
        meanings = {n: found for n in rest if (found := meanings.get(n) or meaning(header[n]))}
        groups = grouped({n: tickers[n] for n in rest})
        if groups:
            return Layout("fields by ticker", header, date, clock, None, groups)
    fields = best(rest)
    if _has_close(fields):
        ticker = best(rest, ["ticker"]).get("ticker")
        if (
            ticker is not None
            and meanings[ticker][1] >= _LOOSE_TICKER
            and table.body[ticker].nunique() < 2
        ):
            ticker = None
        unknown = [n for n in rest if n not in meanings]
        for n in unknown:
            name = likely_source(header[n])
            if name and (
                name not in fields or (_is_any_return(header[fields[name]]) and not options.columns)
            ):
                fields[name] = n
        if ticker is None or meanings[ticker][1] >= _CHANGING_TICKER:
            ticker = _identifier(
                table, ticker, [n for n in unknown if PERMANENT_ID.fullmatch(squeezed(header[n]))]
            )
        return Layout(
            "one ticker" if ticker is None else "long", header, date, clock, ticker, {"": fields}
        )
    halves = {n: pair for n in rest if (pair := ticker_and_field(header[n]))}
    unknown = [n for n in rest if n not in meanings]
    partial = any(meanings[n][0] not in ("date", "time") for n in rest if n in meanings)
    returns = [n for n in rest if n in meanings and meanings[n][0] in RETURNS]
    meanings = {n: found for n, (_, name) in halves.items() if (found := meaning(name))}
    groups = grouped({n: ticker for n, (ticker, _) in halves.items()})
    if groups:
        return Layout("fields by ticker", header, date, clock, None, groups)
    columns = [n for n in unknown if _is_named(header[n])]
    if returns:
        raise not_prices(table, header[returns[0]])
    if partial or not columns or any(_NOT_TICKERS.search(header[n]) for n in columns):
        raise no_close(table, header)
    suspect = next(filter(_NOT_PRICES.search, (header[n] for n in columns)), None)
    if suspect:
        raise not_prices(table, suspect)
    return Layout("wide", header, date, clock, None, _by_ticker(table, header, columns, "close"))


def _is_any_return(header: str) -> bool:
    """Whether it is only called "return" or the like, and so may leave out the dividends."""
    field, rank = meaning(header) or ("", 0)
    return field == "total_return" and rank >= _ANY_RETURN


def _identifier(table: RawTable, ticker: int | None, permanent: list[int]) -> int | None:
    """The column that tells securities apart: their permanent identifier, if a ticker changes or is
    used again.
    """
    for n in permanent[:1]:
        pairs = (
            table.body[[n, n if ticker is None else ticker]]
            .set_axis(["id", "name"], axis=1)
            .drop_duplicates()
        )
        pairs = pairs.apply(lambda cells: as_text(cells).str.strip())
        pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
        if len(pairs) > 1 and (
            ticker is None or not (pairs["id"].is_unique and pairs["name"].is_unique)
        ):
            return n
    return ticker


def _is_named(header: str) -> bool:
    return bool(header) and not re.match(r"Unnamed: \d|index$", header)


def _check_one_calendar(table: RawTable, layout: Layout) -> None:
    """Refuse tables pasted side by side whose dates differ: one's prices would be filed under the
    other's dates.
    """
    header = layout.header
    body = table.body
    if len(layout.fields) == 1 and header.count(header[layout.date]) == 1:
        return
    used = {n for fields in layout.fields.values() for n in fields.values()}
    for n, cells in enumerate(body.head(5).to_numpy(object).T):
        twin = header[n] == header[layout.date] != ""
        dated = twin or (len(layout.fields) > 1 and any(map(_is_date_text, cells)))
        left, right = sorted((n, layout.date))
        if dated and any(left < m < right for m in used) and right < max(used):
            differs = as_text(body[left]) != as_text(body[right])
            if differs.any():
                raise DataError(
                    f"{table.at(differs.idxmax())}: columns {left + 1} and {right + 1} hold "
                    "different dates, as when tables are pasted side by side. Save each to its "
                    "own file, or line them up on one column of dates."
                )


def no_close(table: RawTable, header: list[str]) -> DataError:
    return DataError(
        f"{table.place}: cannot tell which of the columns {_listed(header)} holds the close. Name "
        f"it with {option('columns', 'close:HEADER')}, and likewise the open, high, low and "
        "volume."
    )


def not_prices(table: RawTable, column: str) -> DataError:
    return DataError(
        f"{table.place}: the column {column!r} seems to hold returns or rates, not prices. If they are returns, "
        f'set {option("returns", "fraction")} (0.01 for 1%) or returns="percent" (1 for 1%). If a column does '
        'hold prices, name it with columns="close:HEADER".'
    )


def _meanings(header: list[str]) -> dict[int, tuple[str, int]]:
    """The field and rank of each known header. Among tickers, LOW and OPEN are tickers too."""
    meanings = {n: found for n, name in enumerate(header) if (found := meaning(name))}
    if {"o", "h", "l", "c"} <= {name.lower() for name in header} and len(header) < 15:
        return meanings | {
            n: (LETTERS[name.lower()], 0)
            for n, name in enumerate(header)
            if name.lower() in LETTERS
        }
    short = {n for n in meanings if re.fullmatch("(?!DATE|TIME)[A-Z]{1,4}", header[n])}
    others = {field for n, (field, _) in meanings.items() if n not in short} - {"date", "time"}
    if not others and sum(
        name.isupper() for n, name in enumerate(header) if n not in meanings
    ) >= len(short):
        return {n: found for n, found in meanings.items() if n not in short}
    return meanings


def _by_ticker(
    table: RawTable, header: list[str], columns: list[int], field: str
) -> dict[str, dict[str, int]]:
    names = [header[n] for n in columns]
    if len(set(names)) < len(names):
        twice = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise DataError(f"{table.place}: two columns are named {twice!r}. Remove or rename one.")
    return {header[n]: {field: n} for n in columns}


def _has_close(fields: dict[str, int]) -> bool:
    return "close" in fields or "adj_close" in fields


def _header(table: RawTable, options: ReadOptions) -> list[str]:
    width = table.body.shape[1]
    header = table.header
    if isinstance(options.columns, tuple):
        header = list(options.columns)
        if len(header) > width:
            raise DataError(
                f"{table.place} has {width} columns, but the read option columns names "
                f"{len(header)}."
            )
    elif not header and width == 2:
        header = ["date", "close"]
    elif not header:
        row = [str(cell) for cell in table.body.iloc[0]]
        guess = [
            "date",
            *["time"] * (":" in "".join(row[1:2])),
            "open",
            "high",
            "low",
            "close",
            "volume",
        ][:width]
        raise DataError(
            f"{table.place} has no header; it begins {_listed(row)}. Name the columns in their "
            f"order, for example with {option('columns', ','.join(guess))}."
        )
    return (header + [""] * width)[:width]


def _chosen(table: RawTable, header: list[str], options: ReadOptions) -> dict[str, int]:
    """The columns that the ``columns`` option maps, which it may write as field: header or as
    header: field.
    """
    chosen = {}
    folded = [name.casefold() for name in header]
    for key, value in options.columns.items() if isinstance(options.columns, dict) else ():
        readings = [
            (name, label) for name, label in ((key, value), (value, key)) if name.lower() in ALIASES
        ]
        if not readings:
            raise DataError(
                f"The read option columns maps {key!r} to {value!r}. One must be a field: "
                f"{', '.join(ALIASES)}."
            )
        for name, label in readings:
            if label.strip().casefold() in folded:
                # An adjusted close stays one when it is picked as the close, or dividends would be
                # added to it again.
                adjusted = name.lower() == "close" and field_of(label) == "adj_close"
                chosen["adj_close" if adjusted else name.lower()] = folded.index(
                    label.strip().casefold()
                )
                break
        else:
            raise DataError(
                f"{table.place} has no column {readings[0][1]!r}, which the read option columns "
                f"names. It has {_listed(header)}."
            )
    return chosen


def _time_columns(
    table: RawTable, header: list[str], meanings: dict[int, tuple[str, int]], chosen: dict[str, int]
) -> tuple[int, int | None]:
    """The column of dates and, if it is separate, that of the time of day.

    Of several, the finest dates are used.
    """
    named = sorted((found, n) for n, found in meanings.items() if found[0] in ("date", "time"))
    if len(named) == 1 and named[0][0][0] == "date":
        return named[0][1], None
    head = table.body.head(100)

    def cells(n: int) -> list[object]:
        return [cell for cell in head[n].dropna() if str(cell).strip()]

    clocks = [
        n for (name, _), n in named if name == "time" and cells(n) and looks_like_clock(cells(n)[0])
    ]
    dates = [n for _, n in named if n not in clocks]
    dated = [n for n in dates if any(map(looks_dated, cells(n)[:5]))]
    if "date" in chosen:
        date = chosen["date"]
    elif dates:
        date = max(dated or dates[:1], key=lambda n: head[n].nunique())
    else:
        texts = (n for n in range(len(header)) if any(map(_is_date_text, cells(n)[:5])))
        counted = (n for n in [0] if n not in meanings and any(map(looks_dated, cells(n)[:5])))
        found = next(chain(texts, counted), None)
        if found is None:
            raise DataError(
                f"{table.place}: none of the columns {_listed(header)} holds dates. Add them, or "
                f"name their column with {option('columns', 'date:HEADER')}."
            )
        date = found
    return date, clocks[0] if clocks else None


def _is_date_text(cell: object) -> bool:
    """A date that could not also be a volume."""
    return looks_dated(cell) and not str(cell).strip().replace(".", "", 1).isdigit()


def _ticker_row(table: RawTable, header: list[str], date: int, rest: list[int]) -> list[str] | None:
    """A second header row that is labelled as tickers or tells repeated fields apart.

    A row of units is neither.
    """
    names = [header[n] for n in rest if field_of(header[n]) in ("close", "adj_close")]
    for row in table.neighbours:
        row = (row + [""] * len(header))[: len(header)]
        labelled = field_of(row[date]) == "ticker"
        expected = labelled or table.form in ("frame", "parquet") or len(set(names)) < len(names)
        if expected and any(row[n] for n in rest):
            # Tables side by side have each ticker's name above its dates.
            return [name if n in rest or not labelled else "" for n, name in enumerate(row)]
    return None


def _spread(row: list[str]) -> list[str]:
    """Merged cells: each name stands for the empty cells after it."""
    names = row.copy()
    for n in range(1, len(names)):
        names[n] = names[n] or names[n - 1]
    return names


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:12]) + (", ..." if len(names) > 12 else "")
