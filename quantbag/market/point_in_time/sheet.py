"""``Sheet``: the one reader of tables that are not prices.

Cells are read as those of price files are.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.headers import field_of
from quantbag.market.options import ReadOptions
from quantbag.market.point_in_time.heads import (
    FLAGS,
    IDS,
    YEAR_OR_MONTH,
    as_table,
    find_head,
    header_rank,
    is_date,
    is_id,
    is_number,
)
from quantbag.market.tabular import grid as tables
from quantbag.market.tabular.cells import TEXT, TOTALS, as_text
from quantbag.market.tabular.dates import parse_times
from quantbag.market.tabular.numbers import MISSING, decimal_mark, parse_numbers
from quantbag.market.tickers import match_tickers
from quantbag.settings import plain, unknown
from quantbag.storage import user_path
from quantbag.timing import Bools, Floats, Ints

SAMPLE = 200
NO_END = ("9999", "present", "current", "now", "today", "ongoing")
"""How a spell that goes on is written, in place of its last date."""
_DATE_HEADER = re.compile(
    r".*(date|datetime|timestamp|_at|_on|yyyy\w*)|date.*|as_?of|start|end|from|to|thru|reported|filed|published|known"
    r"|(fiscal_?|report_?)?(period|quarter|month|year)(_?end(ed|ing)?)?"
)
_COMPACT_DATE = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d)(\.0)?")
_NUMBER_AS_DATE = re.compile(
    r"(1[7-9]|2[01])\d\d((0[1-9]|1[0-2])([0-3]\d)?)?(\.0)?|([2-7]\d{4}|\d{9,19})(\.\d*)?"
)
"""A year, 202003, 20200331, a spreadsheet's serial day, or time since 1970."""


@dataclass(frozen=True)
class Times:
    wall: pd.DatetimeIndex
    """The clock as written; NaT where a cell is empty."""
    utc: pd.DatetimeIndex | None = None
    """The same moments in UTC, without a zone, where the source or the ``timezone`` option gives
    one.
    """

    def __getitem__(self, rows: Ints | Bools) -> "Times":
        return Times(self.wall[rows], None if self.utc is None else self.utc[rows])


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns go by position."""

    table: tables.RawTable
    options: ReadOptions

    @classmethod
    def of(cls, source: Any, options: ReadOptions, place: str) -> Self:
        """``source`` is a file or a frame, and ``place`` is what messages call a frame."""
        if isinstance(source, str | os.PathLike):
            try:
                table = tables.read_table(user_path(source), options, find_head)
            except tables.NoTableError:
                raise tables.NoTableError(
                    f"{source} holds no table. It needs a header above its rows."
                ) from None
        else:
            table = as_table(source, place)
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
        return next(
            (n for name in names if (n := exact.get(name, loose.get(plain(name)))) is not None),
            None,
        )

    def find(self, name: str, setting: str) -> int:
        column = self.named(name)
        if column is None:
            raise DataError(
                f"{self.place}: {setting} names an "
                f"{unknown('column', name, filter(None, self.names.values()))}"
            )
        return column

    def sample(self, column: int) -> list[Any]:
        """Some cells that are not empty, from all through the column."""
        cells = self.table.body[column]
        for some in (cells.iloc[:: len(cells) // SAMPLE + 1], cells):
            some = some.dropna()
            if not pd.api.types.is_numeric_dtype(some):
                some = some[~as_text(some).str.strip().str.lower().isin(MISSING)]
            if len(some):
                break
        return list(some.iloc[:: len(some) // SAMPLE + 1])

    @cached_property
    def date_columns(self) -> list[int]:
        """Revenue may look like a date, so most numbers count as one only under a header that says
        so.
        """
        found = []
        for n, name in self.names.items():
            headed = bool(
                _DATE_HEADER.fullmatch(plain(name))
                or field_of(name) in ("date", "time")
                or not (n or name)
            )
            if n and not headed and pd.api.types.is_numeric_dtype(self.table.body[n]):
                continue
            cells = [cell for cell in self.sample(n) if not str(cell).lower().startswith(NO_END)]
            cells = cells[:: len(cells) // 20 + 1]
            numbers = _NUMBER_AS_DATE if headed else _COMPACT_DATE
            dated = [
                bool(numbers.fullmatch(str(cell).strip()))
                or (is_date(cell) and not is_number(cell))
                for cell in cells
            ]
            if 2 * sum(dated) > len(dated) and not is_id(name):
                found.append(n)
        return found

    def time_column(
        self, given: str | None = None, besides: Iterable[int | None] = ()
    ) -> int | None:
        """The column that dates the rows: the one given, else the only one, else the one with the
        plainest header.
        """
        if given:
            return self.find(given, "time")
        found = [n for n in self.date_columns if n not in besides]
        days = [
            n
            for n in found
            if not all(len(str(cell).removesuffix(".0")) == 4 for cell in self.sample(n))
        ] or found
        usual = [
            n
            for n in days
            if field_of(self.names[n]) in ("date", "time") or "period" in plain(self.names[n])
        ]
        if len(days) > 1 and not usual and self.names[days[0]]:
            listed = ", ".join(repr(self.names[n]) for n in days)
            raise DataError(
                f"{self.place} has dates under {listed}. Say which dates the rows, with time=."
            )
        return (
            min(usual, key=lambda n: header_rank(self.names[n]))
            if usual
            else next(iter(days), None)
        )

    def ticker_column(self, tickers: Sequence[str], given: str | None = None) -> int | None:
        """The column given, else the one that holds some of ``tickers``, else one whose header says
        that it should.
        """
        if given:
            return self.find(given, "ticker")
        headed = sorted(
            (n for n, name in self.names.items() if is_id(name)),
            key=lambda n: header_rank(self.names[n]),
        )
        others = [
            n for n in self.names if n not in (*headed, *self.date_columns) and self.is_text(n)
        ]
        for n in (*headed, *others):
            matched = match_tickers(self.words(n)[1], tickers) >= 0
            if (
                matched.any()
                if n in headed
                else 2 * matched.sum() > min(len(matched), len(tickers))
            ):
                if n not in headed and self.names[n] in tickers and self.table.form != "frame":
                    raise DataError(
                        f"{self.place} begins with {self.names[n]}. Put a header, such as ticker, "
                        "above it."
                    )
                return n
        return next(
            (
                n
                for n in headed
                if self.is_text(n) or header_rank(self.names[n]) < 4 or plain(self.names[n]) in IDS
            ),
            None,
        )

    def without_totals(self, date: int) -> Self:
        """Without the last rows, where they are labelled as a summary and have no date in the
        column ``date``.
        """
        body = self.table.body
        end = len(self)
        while end > 1 and not re.search(r"\d", str(body[date].iloc[end - 1])):
            if not any(plain(cell).rstrip(":") in TOTALS for cell in body.iloc[end - 1]):
                break
            end -= 1
        return self if end == len(self) else self[np.arange(len(self)) < end]

    def parts_of_time(self, column: int) -> list[int]:
        """The column that completes this one: the time of day beside a date, or the month or
        quarter beside a year.
        """
        if plain(self.names[column]) in ("year", "yr"):
            return [n for n in [self.named("month", "quarter", "qtr")] if n is not None]
        clocks = (
            n
            for n, name in self.names.items()
            if field_of(name) == "time" and n not in self.date_columns
        )
        return [
            n
            for n in clocks
            if field_of(self.names[column]) == "date" and ":" in str(self.sample(n)[:1])
        ][:1]

    def times(self, column: int, *, empty: Sequence[str] | None = None) -> Times:
        """``empty`` allows cells with no date: the usual marks of a missing value, and any that
        begin with these.
        """
        cells = self.table.body[column]
        clock = None
        parts = self.parts_of_time(column)
        if all(YEAR_OR_MONTH.fullmatch(str(cell).strip()) for cell in self.sample(column)[:20]):
            if (
                not isinstance(cells.dtype, pd.PeriodDtype | pd.DatetimeTZDtype)
                and cells.dtype.kind != "M"
            ):
                cells = self._as_months(column, parts)
        elif parts:
            clock = self.table.body[parts[0]]
        missing = np.asarray(cells.isna())
        if empty is not None:
            text = as_text(cells).str.strip().str.lower()
            missing = missing | np.asarray(
                text.isin((*MISSING, "nat")) | text.str.startswith(tuple(empty))
            )
            cells = cells.mask(missing)
        if missing.all() and empty is not None:
            return Times(pd.DatetimeIndex([pd.NaT] * len(cells)).as_unit("us"))
        stamps = parse_times(cells, clock, self.place, self.options)
        unread = stamps.wall.isna() & (~missing if empty is not None else True)
        if unread.any():
            row = int(unread.argmax())
            written = str(self.table.body[column].iloc[row]).strip()[:40]
            cell = repr(written) if written and not missing[row] else "an empty cell"
            raise DataError(
                f"{self.at(row)}, column {self.names[column]!r}: cannot read {cell} as a date. "
                "Correct the row, or remove it."
            )
        wall = stamps.wall.as_unit("us").rename(None)
        if stamps.offsets is not None:
            return Times(wall, (wall - stamps.offsets).as_unit("us"))
        zone = stamps.zone or self.options.timezone
        if isinstance(zone, str):
            local = wall.tz_localize(
                zone, ambiguous=np.zeros(len(wall), bool), nonexistent="shift_forward"
            )
            return Times(wall, local.tz_convert(None))
        return Times(wall)

    def _as_months(self, column: int, parts: list[int]) -> pd.Series:
        """Years, 202003, 2020M03 and a year beside its month or quarter, in a spelling that
        ``parse_times`` reads.
        """
        text = _as_words(self.table.body[column])
        for part in parts:
            mark = " Q" if plain(self.names[part]).startswith("q") else "-"
            text = text + mark + _as_words(self.table.body[part]).str.lstrip("Qq")
        text = text.str.replace(r"^(\d{4})[-_ ]?[Mm]?(\d\d?)$", r"\1-\2", regex=True)
        return text.str.replace(r"^(\d{4})$", r"\1-01", regex=True)

    def words(self, column: int, *, loosely: bool = False) -> tuple[Ints, list[str]]:
        """Each row's place in a list of the distinct texts; -1 where the cell is empty.

        ``loosely`` takes spellings that differ only in case or a final point for the first of them.
        """
        codes, cells = pd.factorize(self.table.body[column])
        texts = _as_words(pd.Series(cells))
        if loosely:
            texts = texts.groupby(
                texts.str.normalize("NFKC").str.casefold().str.rstrip(".")
            ).transform("first")
        places, distinct = pd.factorize(texts.where(texts != ""))
        return np.append(places, -1)[codes], list(distinct)

    def is_text(self, column: int) -> bool:
        cells = self.table.body[column]
        if pd.api.types.is_numeric_dtype(cells):
            return False
        some = self.sample(column)
        return isinstance(cells.dtype, pd.CategoricalDtype) or 2 * sum(map(is_number, some)) < len(
            some
        )

    def numbers(self, column: int, *, percent: bool = False, finite: bool = False) -> pd.Series:
        """NaN where a cell is empty.

        ``5%`` is 0.05, ``(5)`` is -5 and ``true`` is 1. ``finite`` refuses infinity.
        """
        cells = self.table.body[column]
        if not pd.api.types.is_numeric_dtype(cells):
            values, unread = self._from_text(cells, percent)
            unread = unread & (
                finite
                or ~as_text(cells).str.fullmatch(r"(?i)\s*[+-]?inf(inity)?\s*").to_numpy(bool)
            )
            numbers = pd.Series(values)
        else:
            numbers = (
                cells
                if cells.dtype in (np.float32, np.float64)
                else cells.astype("Float64").astype(float)
            )
            numbers = numbers / 100 if percent else numbers
            unread = np.isinf(numbers.to_numpy()) if finite else np.zeros(1, bool)
        if unread.any():
            row = int(unread.argmax())
            raise DataError(
                f"{self.at(row)}, column {self.names[column]!r}: cannot read "
                f"{str(cells.iloc[row])[:40]!r} as a finite number. Correct the cell, or leave it "
                "empty."
            )
        return numbers

    def _from_text(self, cells: pd.Series, percent: bool) -> tuple[Floats, Bools]:
        values, unread = parse_numbers(cells, self._decimal_mark, "")
        values = values / (100 if percent else 1)
        unread = np.array(unread)
        if unread.any():
            odd = as_text(cells[unread]).str.strip()
            again = parse_numbers(_without_percent(odd), self._decimal_mark, "")[0] / np.where(
                odd.str.contains("%") | percent, 100, 1
            )
            values[unread] = np.where(
                np.isnan(again), odd.str.lower().map(FLAGS).to_numpy(float), again
            )
            unread &= np.isnan(values)
        return values, unread

    @cached_property
    def _decimal_mark(self) -> str:
        columns = [n for n in self.names if n not in self.date_columns and not self.is_text(n)]
        some = (
            pd.Series([cell for cell in self.sample(n) if isinstance(cell, str)], dtype=TEXT)
            for n in columns
        )
        return self.options.decimal or decimal_mark(
            map(_without_percent, some), self.place, semicolons=self.table.separator == ";"
        )

    def _without_text_rows(self) -> Self:
        """Without empty rows, footers and repeated headers, and cut at the title of a
        second table.
        """
        body = self.table.body
        named = [n for n, name in self.names.items() if name]
        filled = np.zeros(len(body), int)
        for _, cells in body.items():
            filled += np.asarray(as_text(cells).str.strip() != "")
        repeats = np.ones(len(body), bool)
        for n in named[:3]:
            repeats &= np.asarray(as_text(body[n]).str.strip() == self.names[n])
        first = as_text(body[0]).str.strip()
        lone = np.flatnonzero((filled == 1) & (first != "") & (len(named) > 1))
        prose = np.zeros(len(body), bool)
        prose[lone] = [
            (" " in cell or cell[0] == "#") and not is_date(cell) for cell in first.iloc[lone]
        ]
        kept = (filled > 0) & ~repeats & ~prose
        written = np.flatnonzero(filled > 0)
        titles = written[:-1][prose[written[:-1]] & repeats[written[1:]]]
        if len(titles) and kept[: titles[0]].any():
            kept[titles[0] :] = False
        for line in body.index[kept].intersection(list(self.table.ragged))[:1]:
            raise DataError(
                f"{self.table.at(line)} has {self.table.ragged[line]} cells under a header of "
                f"{len(self.table.header)}. Correct the row, and put quotes around text that "
                "holds the separator."
            )
        if not kept.any():
            raise DataError(f"{self.place} has no rows. Export it again.")
        return self if kept.all() else self[kept]


def _as_words(cells: pd.Series) -> pd.Series:
    """A whole number that a frame holds as a float loses its ".0"."""
    return as_text(cells).str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _without_percent(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"\s*%", "", regex=True)
