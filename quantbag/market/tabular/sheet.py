"""``Sheet``: any table that is not a price file, with its keys found and its cells parsed."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.options import ReadOptions
from quantbag.market.tabular import cells, shape, time_columns
from quantbag.market.tabular.cells import MISSING, TEXT, TOTALS, as_text, as_words, is_number
from quantbag.market.tabular.dates import YEAR_OR_MONTH, Times, parse_times
from quantbag.market.tabular.footers import without_text_rows
from quantbag.market.tabular.formats import read_table
from quantbag.market.tabular.frames import named_index_table
from quantbag.market.tabular.header_row import Expected
from quantbag.market.tabular.numbers import decimal_mark, parse_numbers
from quantbag.market.tabular.raw_table import RawTable, no_table
from quantbag.market.tabular.vocabulary import field_of, is_id, spellings
from quantbag.settings import plain, unknown
from quantbag.storage import user_path
from quantbag.timing import Bools, Floats, Ints

_RESPELLINGS = (
    (r"^([1-4])Q\W?(\d+)$", r"\2-Q\1"),
    (r"^Q([1-4])\W?(\d+)$", r"\2-Q\1"),
    (r"^([0-6]\d)(\W?Q[1-4])?$", r"20\1\2"),
    (r"^([7-9]\d)(\W?Q[1-4])?$", r"19\1\2"),
    (r"^(\d{4})[-_ :]?M?(\d\d?)$", r"\1-\2"),
    (r"^(\d{4})$", r"\1-01"),
)
"""Years, quarters and months, step by step into the forms 2020-03 and 2020-Q1."""
_LAST_PARTS = {"FY": "4", "H1": "M06", "H2": "M12"}
"""The quarter or the month with which a year or a half ends."""
_INFINITY = r"(?i)\s*[+-]?inf(inity)?\s*"


def _mostly_match(pattern: re.Pattern[str], some: list[Any]) -> bool:
    """Say whether most cells match. The others may be of a row of units, or mistyped."""
    return 2 * sum(bool(pattern.fullmatch(str(cell).strip())) for cell in some) > len(some)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table without its titles and footers. Columns and rows go by position."""

    table: RawTable
    options: ReadOptions
    _samples: dict[int, list[Any]] = field(default_factory=dict, init=False, repr=False)
    _words: dict[tuple[int, bool], tuple[Ints, list[str]]] = field(
        default_factory=dict, init=False, repr=False
    )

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
            sheet = cls(without_text_rows(table, every_section=every_section), options)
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

    def headed(self, header: list[str]) -> Self:
        """Return the sheet under another header."""
        return replace(self, table=replace(self.table, header=header))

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
        if column not in self._samples:
            self._samples[column] = cells.sample(self.table.body[column])
        return self._samples[column]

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
        if time_columns.YEAR_HEADER.fullmatch(plain(self.names[column])):
            part = self._part_of_year()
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
        is_a_ticker = header in tickers or (header.islower() and header.upper() in tickers)
        if is_a_ticker and not is_id(header) and self.table.form != "frame":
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
        if (column, loosely) in self._words:
            return self._words[column, loosely]
        codes, distinct_cells = pd.factorize(self.table.body[column])
        texts = as_words(pd.Series(distinct_cells))
        if loosely:
            loose_spellings = texts.str.normalize("NFKC").str.casefold().str.rstrip(".")
            texts = texts.groupby(loose_spellings).transform("first")
        places, distinct = pd.factorize(texts.where(texts != ""))
        self._words[column, loosely] = np.append(places, -1)[codes], distinct.tolist()
        return self._words[column, loosely]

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
        elif empty and not missing.all() and dates.max().year == 9999:
            missing = missing | np.asarray(dates.dt.year == 9999)
            dates = dates.mask(missing)
        if empty is not None and missing.all():
            return Times(pd.DatetimeIndex([pd.NaT] * len(dates)).as_unit("us"))
        stamps = parse_times(dates, clock, self.place, self.options, may_be_sparse=True)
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

    def _part_of_year(self) -> int | None:
        """Return the column of months or of quarters, where they are written without a year."""
        kinds = (
            (time_columns.MONTH_HEADER, r"(0?[1-9]|1[0-2])(\.0)?|[^\W\d]{3,10}"),
            (time_columns.QUARTER_HEADER, r"(?i)Q?[1-4](\.0|Q)?|FY|H[12]|M[01]\d"),
        )
        for header, spelling in kinds:
            for column, name in self.names.items():
                some = self.sample(column) if header.fullmatch(plain(name)) else []
                if _mostly_match(re.compile(spelling), some):
                    return column
        return None

    def _dates_and_clock(self, column: int) -> tuple[pd.Series, pd.Series | None]:
        """Return the cells of dates as ``parse_times`` reads them, and any times of day."""
        body = self.table.body
        dates = body[column]
        parts = self.parts_of_time(column)
        is_typed = isinstance(dates.dtype, pd.PeriodDtype) or dates.dtype.kind == "M"
        if is_typed or not _mostly_match(YEAR_OR_MONTH, self.sample(column)[:20]):
            return dates, body[parts[0]] if parts else None
        text = as_words(dates).str.upper().str.replace(r"FY\W?|'", "", regex=True)
        for part in parts:
            within = as_words(body[part]).str.upper()
            if time_columns.QUARTER_HEADER.fullmatch(plain(self.names[part])):
                quarters = "Q" + within.replace(_LAST_PARTS).str.strip("Q")
                within = quarters.str.removeprefix("QM")  # M03 is a month.
            text = text + "-" + within
        for written, respelled in _RESPELLINGS:
            text = text.str.replace(written, respelled, regex=True)
        return text, None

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
