"""``Sheet``: the one reader of tables that are not prices. Cells are read as those of price files are."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files import tables
from quantbag.market.files.dates import looks_dated, parse_times
from quantbag.market.files.headers import meaning
from quantbag.market.files.numbers import MISSING, decimal_mark, parse_numbers
from quantbag.market.options import ReadOptions
from quantbag.settings import plain, unknown
from quantbag.timing import Bools, Floats, Ints

SAMPLE = 200
_DATE_WORDS = re.compile(r"date|period|quarter|month|year|yyyy|as_?of|time|^end$")
_YEAR_OR_MONTH = re.compile(r"(1[7-9]|2[01])\d\d(\.0|0[1-9](\.0)?|1[0-2](\.0)?|[-_ ]?[QqMm]\d\d?)?|[Qq][1-4]\W?\d{4}")
_IDS = ("permno", "gvkey", "id", "sid", "secid", "security_id", "figi", "cusip", "sedol")
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Times:
    wall: pd.DatetimeIndex
    """The clock as written; NaT where a cell is empty."""
    utc: pd.DatetimeIndex | None = None
    """The same moments in UTC, without a zone, where the source or the ``timezone`` option gives one."""

    def __getitem__(self, rows: Ints | Bools) -> "Times":
        return Times(self.wall[rows], None if self.utc is None else self.utc[rows])


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns go by position."""

    table: tables.Table
    options: ReadOptions

    @classmethod
    def of(cls, source: Any, options: ReadOptions, place: str) -> Self:
        """``source`` is a file or a frame, and ``place`` is what messages call a frame."""
        if isinstance(source, str | os.PathLike):
            try:
                table = tables.read_table(Path(os.path.expanduser(source)), options, _find_head)
            except tables.NoTableError:
                raise tables.NoTableError(f"{source} holds no table. It needs a header above its rows.") from None
        else:
            table = _frame_table(source, place)
        if table.body.empty:
            raise DataError(f"{table.place} has no rows. Export it again.")
        sheet = cls(table, options)
        return sheet if table.form in ("frame", "parquet") else sheet._without_text_rows()

    @property
    def place(self) -> str:
        return self.table.place

    @cached_property
    def names(self) -> dict[int, str]:
        """Each column's header; empty where it has none."""
        header = [re.sub(r"^Unnamed: \d+$", "", name) for name in self.table.header]
        return dict(zip(self.table.body, header + [""] * self.table.body.shape[1], strict=False))

    def __len__(self) -> int:
        return len(self.table.body)

    def __getitem__(self, rows: Bools) -> Self:
        return replace(self, table=replace(self.table, body=self.table.body[rows]))

    def at(self, row: int) -> str:
        """The place of the row at this position, for a message."""
        return self.table.at(self.table.body.index[row])

    def named(self, *names: str) -> int | None:
        """The column with the first of these headers that there is, in whatever case."""
        exact = {name: n for n, name in reversed(self.names.items())}
        loose = {plain(name): n for name, n in exact.items()}
        return next((n for name in names if (n := exact.get(name, loose.get(plain(name)))) is not None), None)

    def find(self, name: str, setting: str) -> int:
        if (column := self.named(name)) is None:
            raise DataError(
                f"{self.place}: {setting} names an {unknown('column', name, filter(None, self.names.values()))}"
            )
        return column

    def sample(self, column: int) -> list[Any]:
        """Some cells that are not empty, from all through the column."""
        cells = self.table.body[column]
        for some in (cells.iloc[:: len(cells) // SAMPLE + 1], cells):
            some = some.dropna()
            if not pd.api.types.is_numeric_dtype(some):
                some = some[~some.astype("str").str.strip().str.lower().isin(MISSING)]
            if len(some):
                break
        return list(some.iloc[:: len(some) // SAMPLE + 1])

    @cached_property
    def date_columns(self) -> list[int]:
        """Revenue may look like a date, so numbers count only in the first column or under a header that says so."""
        found = []
        for n, name in self.names.items():
            may_be_number = bool(
                _DATE_WORDS.search(plain(name)) or _field(name) == "date" or (n == 0 and not _is_id(name))
            )
            if not may_be_number and pd.api.types.is_numeric_dtype(self.table.body[n]):
                continue
            cells = self.sample(n)[:: SAMPLE // 20]
            dated = [_is_date(cell) and (may_be_number or not _is_number(cell) or _is_compact(cell)) for cell in cells]
            if 2 * sum(dated) > len(dated):
                found.append(n)
        return found

    def time_column(self, given: str | None = None, besides: Iterable[int | None] = ()) -> int | None:
        """The column that dates the rows: the one given, else the only one, else the one with the plainest header."""
        if given:
            return self.find(given, "time")
        found = [n for n in self.date_columns if n not in besides]
        days = [n for n in found if not all(len(str(cell).removesuffix(".0")) == 4 for cell in self.sample(n))] or found
        usual = [n for n in days if _field(self.names[n]) in ("date", "time") or "period" in plain(self.names[n])]
        if len(days) > 1 and not usual and self.names[days[0]]:
            listed = ", ".join(repr(self.names[n]) for n in days)
            raise DataError(f"{self.place} has dates under {listed}. Say which dates the rows, with time=.")
        return min(usual, key=lambda n: _rank(self.names[n])) if usual else next(iter(days), None)

    def ticker_column(self, tickers: Sequence[str], given: str | None = None) -> int | None:
        """The column given, else the one that holds some of ``tickers``, else one whose header says that it should."""
        if given:
            return self.find(given, "ticker")
        headed = sorted((n for n, name in self.names.items() if _is_id(name)), key=lambda n: _rank(self.names[n]))
        others = [n for n in self.names if n not in (*headed, *self.date_columns) and self.is_text(n)]
        for n in (*headed, *others):
            matched = match_tickers(self.words(n)[1], tickers) >= 0
            if matched.any() if n in headed else 2 * matched.sum() > min(len(matched), len(tickers)):
                return n
        return next(
            (n for n in headed if self.is_text(n) or _rank(self.names[n]) < 4 or plain(self.names[n]) in _IDS), None
        )

    def parts_of_time(self, column: int) -> list[int]:
        """The column that completes this one: the time of day beside a date, or the month or quarter beside a year."""
        if plain(self.names[column]) in ("year", "yr"):
            return [n for n in [self.named("month", "quarter", "qtr")] if n is not None]
        clocks = (n for n, name in self.names.items() if _field(name) == "time" and n not in self.date_columns)
        return [n for n in clocks if _field(self.names[column]) == "date" and ":" in str(self.sample(n)[:1])][:1]

    def times(self, column: int, *, empty: Sequence[str] | None = None) -> Times:
        """``empty`` allows cells with no date: the usual marks of a missing value, and any that begin with these."""
        cells, clock = self.table.body[column], None
        parts = self.parts_of_time(column)
        if all(_YEAR_OR_MONTH.fullmatch(str(cell).strip()) for cell in self.sample(column)[:20]):
            if not isinstance(cells.dtype, pd.PeriodDtype | pd.DatetimeTZDtype) and cells.dtype.kind != "M":
                cells = self._as_months(column, parts)
        elif parts:
            clock = self.table.body[parts[0]]
        missing = np.asarray(cells.isna())
        if empty is not None:
            text = cells.astype("str").fillna("").str.strip().str.lower()
            missing = missing | np.asarray(text.isin((*MISSING, "nat")) | text.str.startswith(tuple(empty)))
            cells = cells.mask(missing)
        if missing.all() and empty is not None:
            return Times(pd.DatetimeIndex([pd.NaT] * len(cells)).as_unit("us"))
        stamps = parse_times(cells, clock, self.place, self.options)
        if (unread := stamps.wall.isna() & (~missing if empty is not None else True)).any():
            row = int(unread.argmax())
            cell = "an empty cell" if missing[row] else repr(str(self.table.body[column].iloc[row])[:40])
            raise DataError(
                f"{self.at(row)}, column {self.names[column]!r}: cannot read {cell} as a date. Correct the row, or "
                "remove it."
            )
        wall = stamps.wall.as_unit("us").rename(None)
        if stamps.offsets is not None:
            return Times(wall, (wall - stamps.offsets).as_unit("us"))
        if isinstance(zone := stamps.zone or self.options.timezone, str):
            local = wall.tz_localize(zone, ambiguous=np.zeros(len(wall), bool), nonexistent="shift_forward")
            return Times(wall, local.tz_convert(None))
        return Times(wall)

    def _as_months(self, column: int, parts: list[int]) -> pd.Series:
        """Years, 202003, 2020M03 and a year beside its month or quarter, in a spelling that ``parse_times`` reads."""
        text = _as_words(self.table.body[column])
        for part in parts:
            mark = " Q" if plain(self.names[part]).startswith("q") else "-"
            text = text + mark + _as_words(self.table.body[part]).str.lstrip("Qq")
        text = text.str.replace(r"^(\d{4})[-_ ]?[Mm]?(\d\d?)$", r"\1-\2", regex=True)
        return text.str.replace(r"^(\d{4})$", r"\1-01", regex=True)

    def words(self, column: int) -> tuple[Ints, list[str]]:
        """Each row's place in a list of the distinct texts; -1 where the cell is empty."""
        codes, cells = pd.factorize(self.table.body[column])
        texts = _as_words(pd.Series(cells))
        places, distinct = pd.factorize(texts.where(texts != ""))
        return np.append(places, -1)[codes], list(distinct)

    def is_text(self, column: int) -> bool:
        cells = self.table.body[column]
        if pd.api.types.is_numeric_dtype(cells):
            return False
        some = self.sample(column)
        return isinstance(cells.dtype, pd.CategoricalDtype) or 2 * sum(map(_is_number, some)) < len(some)

    def numbers(self, column: int, *, percent: bool = False, finite: bool = False) -> pd.Series:
        """NaN where a cell is empty. ``5%`` is 0.05, ``(5)`` is -5 and ``true`` is 1. ``finite`` refuses infinity."""
        cells = self.table.body[column]
        if not pd.api.types.is_numeric_dtype(cells):
            values, unread = self._from_text(cells, percent)
            unread = unread & (
                finite or ~cells.astype("str").str.fullmatch(r"(?i)\s*[+-]?inf(inity)?\s*").to_numpy(bool)
            )
            numbers = pd.Series(values)
        else:
            numbers = cells if cells.dtype in (np.float32, np.float64) else cells.astype("Float64").astype(float)
            numbers = numbers / 100 if percent else numbers
            unread = np.isinf(numbers.to_numpy()) if finite else np.zeros(1, bool)
        if unread.any():
            row = int(unread.argmax())
            raise DataError(
                f"{self.at(row)}, column {self.names[column]!r}: cannot read {str(cells.iloc[row])[:40]!r} as a finite "
                "number. Correct the cell, or leave it empty."
            )
        return numbers

    def _from_text(self, cells: pd.Series, percent: bool) -> tuple[Floats, Bools]:
        values, unread = parse_numbers(cells, self._decimal_mark, "")
        values, unread = values / (100 if percent else 1), np.array(unread)
        if unread.any():
            odd = cells[unread].astype("str").str.strip()
            again = parse_numbers(_bare(odd), self._decimal_mark, "")[0] / np.where(
                odd.str.contains("%") | percent, 100, 1
            )
            values[unread] = np.where(np.isnan(again), odd.str.lower().map(_FLAGS).to_numpy(float), again)
            unread &= np.isnan(values)
        return values, unread

    @cached_property
    def _decimal_mark(self) -> str:
        body = self.table.body
        columns = [n for n in self.names if n not in self.date_columns and not self.is_text(n)]
        some = (pd.Series([cell for cell in self.sample(n) if isinstance(cell, str)], dtype="str") for n in columns)
        texts = (_bare(cells) for cells in some) if len(body) else ()
        return self.options.decimal or decimal_mark(texts, self.place, semicolons=self.table.separator == ";")

    def _without_text_rows(self) -> Self:
        """Without empty rows, footers and repeated headers, and cut at the title of a second table."""
        body, named = self.table.body, [n for n, name in self.names.items() if name]
        filled = np.zeros(len(body), int)
        for _, cells in body.items():
            filled += np.asarray(cells.notna() & (cells.astype("str").str.strip() != ""))
        repeats = np.ones(len(body), bool)
        for n in named[:3]:
            repeats &= np.asarray(body[n].astype("str").str.strip() == self.names[n])
        first = body[0].astype("str").fillna("").str.strip()
        lone = np.flatnonzero((filled == 1) & (first != ""))
        prose = np.zeros(len(body), bool)
        prose[lone] = [(" " in cell or cell[0] == "#") and not _is_date(cell) for cell in first.iloc[lone]]
        kept = (filled > 0) & ~repeats & ~prose
        written = np.flatnonzero(filled > 0)
        titles = written[:-1][prose[written[:-1]] & repeats[written[1:]]]
        if len(titles) and kept[: titles[0]].any():
            kept[titles[0] :] = False
        for line in body.index[kept].intersection(list(self.table.ragged))[:1]:
            raise DataError(
                f"{self.table.at(line)} has {self.table.ragged[line]} cells under a header of "
                f"{len(self.table.header)}. Correct the row, and put quotes around text that holds the separator."
            )
        if not kept.any():
            raise DataError(f"{self.place} has no rows. Export it again.")
        return self if kept.all() else self[kept]


def match_tickers(names: Sequence[str], tickers: Sequence[str]) -> Ints:
    """Each name's place in ``tickers``, or -1. Case does not count, and BRK.B, BRK-B and BRK/B are one."""

    def loosely(name: str) -> str:
        return re.sub(r"[-./ ]", ".", name.upper())

    places = {loosely(ticker): n for n, ticker in enumerate(tickers)} | {ticker: n for n, ticker in enumerate(tickers)}
    return np.array([places.get(name, places.get(loosely(name), -1)) for name in names], dtype=np.int64)


def no_match(place: str, names: Sequence[str], tickers: Sequence[str]) -> DataError:
    return DataError(
        f"{place} matches no ticker: it has {', '.join(names[:5]) or 'none'}, and the prices have "
        f"{', '.join(tickers[:5])}. Spell each ticker as the prices do."
    )


def _frame_table(source: Any, place: str) -> tables.Table:
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if not isinstance(source, pd.DataFrame):
        if not hasattr(source, "to_pandas"):
            raise DataError(f"{place} must be a DataFrame or the path of a file, not a {type(source).__name__}.")
        source = source.to_pandas()
    if source.columns.nlevels == 2:
        level = next((n for n, name in enumerate(source.columns.names) if _is_id(str(name))), 1)
        source = source.rename_axis(columns=["ticker" if n == level else None for n in range(2)])
        source = source.stack(level, future_stack=True)
    levels = source.index.names
    if len(levels) > 1 or (levels[0] is not None and not isinstance(source.index, pd.RangeIndex)):
        twice = [name for name in levels if name is not None and name in source.columns]
        source = source.drop(columns=twice).reset_index(
            names=["" if n is None else n for n in levels], allow_duplicates=True
        )
    return tables.frame_table(source, place)


def _find_head(rows: Sequence[tables.Row]) -> tables.Head | None:
    """The header is the fullest row of those just above the dates or, with no dates, the first full row."""
    texts = [["" if cell is None else str(cell).strip().strip("\ufeff") for cell in row] for row in rows]
    written = [n for n, row in enumerate(texts) if any(row)]
    counts = {n: sum(map(bool, texts[n])) for n in written}
    dated = {n: {c for c, cell in enumerate(rows[n][:12]) if _is_date(cell)} for n in written}
    if common := Counter(c for columns in dated.values() for c in columns).most_common(1):
        column = common[0][0]
        runs = (
            n
            for n, after in zip(written, [*written[1:], written[-1]], strict=True)
            if column in dated[n] & dated[after]
        )
        first = next((n for n in runs if n > written[0]), None) if 2 * common[0][1] >= len(written) - 20 else None
    else:
        first = None
    above = [n for n in written if (first is None or n < first)]
    if not above or (first is not None and column in dated[above[-1]] and len(above) == 1):
        return None

    def merit(n: int) -> tuple[bool, int, int]:
        keyed = any(_field(cell) in ("date", "ticker") for cell in texts[n][:12])
        full = first is not None or counts[n] >= np.median(list(counts.values()))
        return full and keyed and counts[n] > (first is not None), counts[n], n if first is not None else -n

    top = max(above[-30:] if first is not None else above[:30], key=merit)
    header = texts[top]
    start = next((n for n in written if n > top), len(rows))
    if first is not None and _field(header[0]) != "ticker" and not _is_id(header[0]):
        start = first
    if first is not None and column == 0 and len(texts[first]) == len(header) + 1 and texts[first][-1]:
        header = ["", *header]  # R and Kenneth French's library give the dates no header.
    return header, [], start


def _as_words(cells: pd.Series) -> pd.Series:
    """A whole number that a frame holds as a float loses its ".0"."""
    return cells.astype("str").fillna("").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _bare(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"\s*%", "", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _field(header: str) -> str | None:
    return (meaning(header) or [None])[0]


def _rank(header: str) -> int:
    return (meaning(header) or ("", 5))[1]


def _is_id(header: str) -> bool:
    return _field(header) == "ticker" or plain(header) in _IDS


def _is_date(cell: Any) -> bool:
    text = str(cell).strip()
    if re.search(r"[^\W\d_]{10}|^#", text) or len(re.findall(r"[^\W\d_]{3,}", text)) > 3:  # a title that holds a date
        return False
    return cell is not pd.NaT and (looks_dated(cell) or bool(_YEAR_OR_MONTH.fullmatch(text)))


def _is_compact(cell: Any) -> bool:
    return isinstance(cell, str) and bool(re.fullmatch(r"\s*(19|20)\d\d[01]\d[0-3]\d\s*", cell))


def _is_number(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, int | float | np.number | np.bool_) or type(cell).__name__ == "Decimal"
    text = cell.strip()
    number = r"[^\w]{0,3}(?:[A-Z]{3} ?)?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?(?: [A-Z]{3})?[^\w]{0,3}"
    return text.lower() in _FLAGS or bool(
        re.fullmatch(number, text) and not re.search(r"\d([./])\d+\1\d{4}|^\d{4}\.\d\d\.\d\d|^\d\d\.\d\d\.\d\d$", text)
    )
