"""``Sheet``: any table that is not a price file, with its keys found and its cells parsed."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.options import ReadOptions
from quantbag.market.tabular import cells, shape, time_columns
from quantbag.market.tabular.cells import MISSING, TEXT, TOTALS, as_text, as_words, is_number
from quantbag.market.tabular.dates import YEAR_OR_MONTH, Times, is_date, parse_times
from quantbag.market.tabular.formats import read_table
from quantbag.market.tabular.frames import named_index_table
from quantbag.market.tabular.header_row import Expected
from quantbag.market.tabular.numbers import decimal_mark, parse_numbers
from quantbag.market.tabular.raw_table import RawTable, no_table
from quantbag.market.tabular.vocabulary import field_of, is_id, spellings
from quantbag.settings import plain, unknown
from quantbag.storage import user_path
from quantbag.timing import Bools, Floats, Ints

_INFINITY = r"(?i)\s*[+-]?inf(inity)?\s*"


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table without its titles and footers. Columns and rows go by position."""

    table: RawTable
    options: ReadOptions

    @classmethod
    def of(
        cls,
        source: Any,
        options: ReadOptions,
        place: str,
        *,
        expect: Iterable[str] = (),
        needs_header: bool = True,
        needs_rows: bool = True,
        every_section: bool = False,
    ) -> Self:
        """Read a file or a frame.

        ``place`` is what messages call a frame. ``expect`` lists headers that the table may have,
        which help to find its header below a preamble. ``every_section`` reads on where a title and
        the header come again, as for each account of a statement.
        """
        if isinstance(source, str | os.PathLike):
            table = read_table(user_path(source), options, Expected(tuple(expect)))
        else:
            table = named_index_table(source, place)
        if needs_header and not table.header and not table.is_typed:
            raise no_table(table.place, of_prices=False)
        if table.body.shape[1] == 0:
            table = replace(table, body=pd.DataFrame(columns=range(len(table.header)), dtype=TEXT))
        sheet = cls(table, options)
        if len(sheet) and not table.is_typed:
            sheet = sheet._without_text_rows(every_section)
        if needs_rows and not len(sheet):
            raise DataError(f"{table.place} has no rows. Export it again.")
        return sheet

    @property
    def place(self) -> str:
        """The source, as messages name it."""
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
        """Name the row at this position, for a message."""
        return self.table.at(self.table.body.index[row])

    def named(self, *names: str) -> int | None:
        """Return the column with the first of these headers that there is.

        Case does not count, and "Qty (Quantity)" answers to either word.
        """
        for name in names:
            if name in self.names.values():
                return next(n for n, header in self.names.items() if header == name)
            if plain(name) in self._columns_by_spelling:
                return self._columns_by_spelling[plain(name)]
        return None

    def find(self, name: str, setting: str) -> int:
        """Return the column that a ``setting`` names, or refuse it."""
        column = self.named(name)
        if column is None:
            headers = filter(None, self.names.values())
            raise DataError(f"{self.place}: {setting} names an {unknown('column', name, headers)}")
        return column

    def sample(self, column: int) -> list[Any]:
        """Return some cells that are not empty, from all through the column."""
        return cells.sample(self.table.body[column])

    def is_text(self, column: int) -> bool:
        """Say whether a column holds more words than numbers."""
        dtype = self.table.body[column].dtype
        if pd.api.types.is_numeric_dtype(dtype):
            return False
        some = self.sample(column)
        return isinstance(dtype, pd.CategoricalDtype) or 2 * sum(map(is_number, some)) < len(some)

    @cached_property
    def date_columns(self) -> list[int]:
        """Every column that holds dates."""
        return list(time_columns.date_columns(self.names, self.table.body))

    def time_column(
        self, given: str | None = None, besides: Iterable[int | None] = ()
    ) -> int | None:
        """Return the column that dates the rows: the one given, or else the plainest."""
        if given:
            return self.find(given, "time")
        candidates = [n for n in self.date_columns if n not in besides]
        if not candidates and self.options.date_format:
            headed = [n for n, name in self.names.items() if field_of(name) == "date"]
            candidates = [n for n in headed if n not in besides]
        return time_columns.time_column(self.place, self.names, self.table.body, candidates)

    def parts_of_time(self, column: int) -> list[int]:
        """Return the time of day beside a date, or the month or quarter beside a year."""
        if plain(self.names[column]) in ("year", "yr"):
            part = self.named("month", "quarter", "qtr")
        elif field_of(self.names[column]) == "date":
            part = time_columns.clock_column(self.names, self.table.body)
            if part is not None and ":" not in str(self.sample(part)[0]):
                part = None  # Digits alone may as well be a value that is called "time".
        else:
            part = None
        return [] if part is None else [part]

    def ticker_column(self, tickers: Sequence[str], given: str | None = None) -> int | None:
        """Return the column given, or else the one that holds ``tickers`` or is headed so."""
        if given:
            return self.find(given, "ticker")
        texts = [n for n in self.names if n not in self.date_columns and self.is_text(n)]
        column = shape.ticker_column(self.names, self.table.body, tickers, texts)
        header = "" if column is None else self.names[column]
        if header in tickers and not is_id(header) and self.table.form != "frame":
            raise DataError(
                f"{self.place} begins with {header}. Put a header, such as ticker, above it."
            )
        return column

    def without_totals(self, date: int) -> Self:
        """Drop the last rows that are labelled as a summary and have nothing under ``date``."""
        body = self.table.body
        end = len(self)
        while end > 1 and not re.search(r"\d", str(body[date].iloc[end - 1])):
            if not any(plain(cell).rstrip(":") in TOTALS for cell in body.iloc[end - 1]):
                break
            end -= 1
        return self if end == len(self) else self[np.arange(len(self)) < end]

    def texts(self, column: int) -> pd.Series:
        """Return each cell as trimmed text; empty where it is missing."""
        return as_words(self.table.body[column]).str.strip('"').reset_index(drop=True)

    def words(self, column: int, *, loosely: bool = False) -> tuple[Ints, list[str]]:
        """Return each row's place in a list of the distinct texts, or -1 where it is empty.

        ``loosely`` takes spellings that differ only in case or a final point for the first of them.
        """
        codes, distinct_cells = pd.factorize(self.table.body[column])
        texts = as_words(pd.Series(distinct_cells))
        if loosely:
            loose_spellings = texts.str.normalize("NFKC").str.casefold().str.rstrip(".")
            texts = texts.groupby(loose_spellings).transform("first")
        places, distinct = pd.factorize(texts.where(texts != ""))
        return np.append(places, -1)[codes], list(distinct)

    def numbers(
        self, column: int, *, percent: bool = False, finite: bool = False, counts: bool = False
    ) -> pd.Series:
        """Parse a column of numbers; NaN where a cell is empty.

        ``5%`` is 0.05, ``(5)`` is -5 and ``true`` is 1. With ``percent`` a bare 5 is 0.05 too.
        ``finite`` refuses infinity. ``counts`` says that 1,500 is no decimal fraction, unless other
        cells show that the file writes them so.
        """
        column_cells = self.table.body[column]
        if pd.api.types.is_numeric_dtype(column_cells):
            numbers = column_cells
            if numbers.dtype not in (np.float32, np.float64):
                numbers = numbers.astype("Float64").astype(float)
            numbers = numbers / 100 if percent else numbers
            unread = np.isinf(numbers.to_numpy()) if finite else np.zeros(1, bool)
        else:
            values, unread = self._parse(column_cells, percent, counts)
            if not finite and unread.any():
                unread = unread & ~as_text(column_cells).str.fullmatch(_INFINITY).to_numpy(bool)
            numbers = pd.Series(values)
        if unread.any():
            row = int(unread.argmax())
            raise DataError(
                f"{self.at(row)}, column {self.names[column]!r}: cannot read "
                f"{str(column_cells.iloc[row])[:40]!r} as a finite number. Correct the cell, or "
                "leave it empty."
            )
        return numbers

    def times(self, column: int, *, empty: Sequence[str] | None = None) -> Times:
        """Parse a column of dates or times.

        ``empty`` allows cells with no date: the usual marks of a missing value, and any that begin
        with these.
        """
        dates, clock = self._dates_and_clock(column)
        missing = np.asarray(dates.isna())
        if empty is not None and dates.dtype.kind != "M":
            text = as_text(dates).str.strip().str.lower()
            is_mark = text.isin((*MISSING, "nat")) | text.str.startswith(tuple(empty))
            missing = missing | np.asarray(is_mark)
            dates = dates.mask(missing)
        elif empty:  # A frame may hold 9999-12-31 as a date.
            missing = missing | np.asarray(as_text(dates).str.startswith(tuple(empty)))
            dates = dates.mask(missing)
        if empty is not None and missing.all():
            return Times(pd.DatetimeIndex([pd.NaT] * len(dates)).as_unit("us"))
        stamps = parse_times(dates, clock, self.place, self.options)
        unread = stamps.wall.isna() if empty is None else stamps.wall.isna() & ~missing
        if unread.any():
            row = int(unread.argmax())
            written = str(self.table.body[column].iloc[row]).strip()[:40]
            cell = repr(written) if written and not missing[row] else "an empty cell"
            raise DataError(
                f"{self.at(row)}, column {self.names[column]!r}: cannot read {cell} as a date. "
                "Correct the row, or remove it."
            )
        zone = self.options.timezone
        return stamps.times(zone if isinstance(zone, str) else None)

    @cached_property
    def _columns_by_spelling(self) -> dict[str, int]:
        """The first column for each spelling. A whole header comes before a part of one."""
        from_the_right = list(reversed(self.names.items()))
        by_part = {part: n for n, name in from_the_right for part in spellings(name)}
        return by_part | {plain(name): n for n, name in from_the_right}

    def _dates_and_clock(self, column: int) -> tuple[pd.Series, pd.Series | None]:
        """Return the cells of dates as ``parse_times`` reads them, and any times of day."""
        body = self.table.body
        dates = body[column]
        parts = self.parts_of_time(column)
        is_typed = isinstance(dates.dtype, pd.PeriodDtype) or dates.dtype.kind == "M"
        some = self.sample(column)[:20]
        if is_typed or not all(YEAR_OR_MONTH.fullmatch(str(cell).strip()) for cell in some):
            return dates, body[parts[0]] if parts else None
        # Years, 202003, 2020M03, and a year beside its month or quarter.
        text = as_words(dates)
        for part in parts:
            joint = " Q" if plain(self.names[part]).startswith("q") else "-"
            text = text + joint + as_words(body[part]).str.lstrip("Qq")
        text = text.str.replace(r"^(\d{4})[-_ ]?[Mm]?(\d\d?)$", r"\1-\2", regex=True)
        return text.str.replace(r"^(\d{4})$", r"\1-01", regex=True), None

    def _parse(self, column_cells: pd.Series, percent: bool, counts: bool) -> tuple[Floats, Bools]:
        mark = self._decimal_mark_of_counts if counts else self._decimal_mark
        values, unread = parse_numbers(column_cells, mark)
        if percent:
            has_sign = as_text(column_cells).str.contains("%").to_numpy(bool)
            values = np.where(has_sign, values, values / 100)
        return values, unread

    @cached_property
    def _decimal_mark(self) -> str:
        return self._find_decimal_mark(counts=False)

    @cached_property
    def _decimal_mark_of_counts(self) -> str:
        return self._find_decimal_mark(counts=True)

    def _find_decimal_mark(self, *, counts: bool) -> str:
        if self.options.decimal:
            return self.options.decimal
        samples = [
            pd.Series([cell for cell in self.sample(n) if isinstance(cell, str)], dtype=TEXT)
            for n in self.names
            if n not in self.date_columns and not self.is_text(n)
        ]
        semicolons = self.table.separator == ";"
        return decimal_mark(samples, self.place, semicolons=semicolons, counts=counts)

    def _without_text_rows(self, every_section: bool) -> Self:
        """Drop empty rows, footers and repeated headers, and cut at the title of a second table."""
        body = self.table.body
        named = [n for n, name in self.names.items() if name or not self.table.header]
        n_filled = np.zeros(len(body), int)
        for _, column_cells in body.items():
            n_filled += np.asarray(as_text(column_cells).str.strip() != "")
        repeats_header = np.ones(len(body), bool)
        for column in named[:3]:
            repeats_header &= np.asarray(as_text(body[column]).str.strip() == self.names[column])

        first_cells = as_text(body[0]).str.strip()
        lone = np.flatnonzero((n_filled == 1) & (first_cells != "") & (len(named) > 1))
        is_prose = np.zeros(len(body), bool)
        is_prose[lone] = [_is_prose(cell) for cell in first_cells.iloc[lone]]
        kept = (n_filled > 0) & ~repeats_header & ~is_prose

        written = np.flatnonzero(n_filled > 0)
        titles = written[:-1][is_prose[written[:-1]] & repeats_header[written[1:]]]
        if not every_section and len(titles) and kept[: titles[0]].any():
            kept[titles[0] :] = False
        ragged = body.index[kept].intersection(list(self.table.ragged))
        if len(ragged):
            raise DataError(
                f"{self.table.at(ragged[0])} has {self.table.ragged[ragged[0]]} cells under a "
                f"header of {len(self.table.header) or len(named)}. Correct the row, and put "
                "quotes around text that holds the separator."
            )
        return self if kept.all() else self[kept]


def _is_prose(cell: str) -> bool:
    return (" " in cell or cell.startswith("#")) and not is_date(cell)
