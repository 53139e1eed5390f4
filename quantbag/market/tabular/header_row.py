"""Finding the header among a file's first rows, and the row on which the data begin."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from quantbag.market.tabular.cells import MISSING, is_number, label_of
from quantbag.market.tabular.dates import is_date, looks_dated
from quantbag.market.tabular.vocabulary import field_of, is_id, spellings
from quantbag.settings import plain

HEAD_ROWS = 200
"""How many of a file's first rows are looked at."""
_HEADER_ROWS = 60
"""The header is among this many."""
_KEY_COLUMNS = 12
"""Dates and tickers are among this many first columns, or in the last."""
_LETTER = re.compile(r"[^\W\d_]")
_UNITS_LABEL = re.compile(r"(?i)units?|currency|freq(uency)?|source|multiplier|.*:")
Row = Sequence[Any]


@dataclass(frozen=True)
class Expected:
    """What a reader knows of a table before it is opened."""

    headers: tuple[str, ...] = ()
    """Headers that it may have, beside those of the vocabulary."""
    prices: bool = False
    """Whether it is a price file, which must have dates and has numbers on every row."""


class Head(NamedTuple):
    header: list[str]
    """Empty where the data begin with no header."""
    neighbours: list[list[str]]
    """The rows just below and above the header."""
    first_data_row: int


def find_header(rows: Sequence[Row], expected: Expected) -> Head | None:
    """Find the header, or return None where the rows hold no table.

    The header is the first of these that there is:

    1. the row that names the most known columns;
    2. the fullest row above the dates;
    3. in a table with no dates, the first full row.
    """
    top = _TopRows(rows, expected)
    header_row = top.row_of_known_names()
    if header_row is None and top.first_dated is not None:
        header_row = top.row_above_dates()
        if header_row is None:
            return Head([], [], top.first_dated)
        if expected.prices:
            return top.head(header_row, top.first_dated)
    if header_row is None and not expected.prices:
        header_row = top.first_full_row()
    if header_row is None:
        return None
    return top.head(header_row, top.first_data_row(header_row))


def is_plain_start(rows: list[list[str]]) -> bool:
    """Say whether a price header stands right above rows of numbers.

    No later row need then be looked at.
    """
    header, *data = rows
    if len(data) < 2 or not {"date", "close"} <= set(map(field_of, header)):
        return False
    return all(
        len(row) == len(header) and row[0] and not _LETTER.search("".join(row)) for row in data
    )


def filled_width(row: Row) -> int:
    """Return the length of a row without its trailing empty cells."""
    width = len(row)
    while width and not label_of(row[width - 1]):
        width -= 1
    return width


class _TopRows:
    """A file's first rows. Each fact about a row is worked out only when it is asked for."""

    def __init__(self, rows: Sequence[Row], expected: Expected) -> None:
        self._rows = rows
        self._of_prices = expected.prices
        self._expected = {plain(header) for header in expected.headers}
        self._texts: dict[int, list[str]] = {}
        self._dated: dict[int, list[int]] = {}
        self._written = [n for n, row in enumerate(rows) if any(map(label_of, row))]

    def row_of_known_names(self) -> int | None:
        """Return the row that names the most known columns, if one names enough."""
        best_row = None
        best_score: tuple[int, ...] = ()
        n_dated_in_turn = 0
        for row in self._written[:_HEADER_ROWS]:
            n_dated_in_turn = n_dated_in_turn + 1 if self._dated_columns(row) else 0
            if n_dated_in_turn > 5:  # The data have begun; a later header is another table's.
                break
            score = self._score(row)
            if score > best_score:
                best_row = row
                best_score = score
        return best_row

    def row_above_dates(self) -> int | None:
        """Return the fullest row above the first dated one."""
        assert self.first_dated is not None
        above = [
            row
            for row in self._written
            if row < self.first_dated and self._date_column not in self._dated_columns(row)
        ]
        if self._of_prices:
            near = [row for row in above if row >= self.first_dated - 4]
            rows = [row for row in near if filled_width(self._rows[row]) > 1]
            return max(rows, key=self._n_filled, default=None)

        def merit(row: int) -> tuple[bool, int, bool, int]:
            keyed = self._n_filled(row) > 1 and self._names_a_key(row)
            is_second = self._has_values(row) or _UNITS_LABEL.fullmatch(self._cells(row)[0])
            return keyed, self._n_filled(row), not is_second, row

        return max(above[-30:], key=merit, default=None)

    def first_full_row(self) -> int | None:
        """Return the first of the fullest rows. One that names a key comes before any other."""
        if not self._written:
            return None
        usual_fill = median(map(self._n_filled, self._written))

        def merit(row: int) -> tuple[bool, int]:
            keyed = self._n_filled(row) >= usual_fill and self._names_a_key(row)
            return keyed, self._n_filled(row)

        return max(self._written[:30], key=merit)

    def first_data_row(self, header_row: int) -> int:
        """Return the first row below the header that is not one of units, codes or tickers."""
        below = [row for row in self._written if row > header_row]
        if not self._of_prices:
            # Beside tickers, a row of words or with no date may well be data.
            by_ticker = any(map(is_id, self._cells(header_row)))
            if self.first_dated is None or (by_ticker and self._date_column != 0):
                return below[0] if below else len(self._rows)
        for row in below:
            if self._has_values(row) and not self._is_labelled(row):
                return row
        return len(self._rows)

    def head(self, header_row: int, first_data_row: int) -> Head:
        """Complete the header from the rows around it."""
        header = self._cells(header_row)
        last_above = first_data_row - 1
        if last_above > header_row and sum(map(bool, self._cells(last_above))) == 1:
            # pandas names the index on a row of its own.
            labels = dict(enumerate(self._cells(last_above)))
            header = [
                labels[column] if field_of(labels.get(column, "")) == "date" else name
                for column, name in enumerate(header)
            ]
        if first_data_row < len(self._rows) and self._lacks_date_header(header, first_data_row):
            header = ["", *header]
        beside = (header_row + 1, header_row - 1)
        neighbours = [self._cells(row) for row in beside if 0 <= row < first_data_row]
        return Head(header, neighbours, first_data_row)

    @cached_property
    def first_dated(self) -> int | None:
        """The first row of data in the column of dates; None where there is no such column."""
        if self._date_column is None:
            return None
        rows = self._below_preamble
        dated = [self._date_column in self._dated_columns(row) for row in rows]
        # A title may hold a date, so the data are where two rows in turn do.
        in_turn = (n for n in range(len(rows)) if all(dated[n : n + 2]))
        start = next(in_turn, dated.index(True) if self._of_prices else None)
        if start is None:
            return None
        for earlier in reversed(range(start)):  # One of the first dates may be mistyped.
            if not self._has_values(rows[earlier]):
                break
            if dated[earlier]:
                start = earlier
        return rows[start]

    @cached_property
    def _date_column(self) -> int | None:
        """The column in which the most rows have a date."""
        rows = self._below_preamble
        beside_values = [row for row in rows if filled_width(self._rows[row]) > 1]
        counts = Counter(column for row in beside_values for column in self._dated_columns(row))
        if not counts:
            counts = Counter(column for row in rows[1:] for column in self._dated_columns(row))
        if not counts:
            return None
        column, n_dated = counts.most_common(1)[0]
        is_sparse = 2 * n_dated < len(rows) - 20
        return None if is_sparse and not self._of_prices else column

    @cached_property
    def _below_preamble(self) -> list[int]:
        """The written rows, without a preamble such as "Holdings as of, 31 Dec 2020".

        It ends at a row of words that names a key and is fuller than every row above it.
        """
        start = 0
        widest = 0
        n_dated = 0
        for n, row in enumerate(self._written[:_HEADER_ROWS]):
            is_wider = self._n_filled(row) > widest
            if n_dated and 2 * n_dated <= n + 1 and is_wider and self._is_key_header(row):
                start = n
            widest = max(widest, self._n_filled(row))
            n_dated += bool(self._dated_columns(row))
        return self._written[start:]

    def _score(self, row: int) -> tuple[int, ...]:
        """Rank a row as a header by the known columns that it names; empty if they are too few."""
        cells = self._cells(row)
        if not self._expected and not _LETTER.search("".join(cells)):
            return ()
        expected = {cell for cell in cells if self._expected.intersection(spellings(cell))}
        fields = {field_of(cell) for cell in cells if cell not in expected} - {None}
        n_known = len(fields) + len(expected)
        if not n_known or filled_width(cells) < 2:
            return ()
        if n_known <= 2 or not self._of_prices:
            if self._dated_columns(row) and not expected:
                return ()
            # LOW, Stock and Month are values as well as headers. Dates below tell them apart.
            is_hint = n_known >= 2 or "date" in fields
            if not (expected or (is_hint and (self._of_prices or self._is_above_dates(row)))):
                return ()
        following = next((n for n in self._written if n > row), row)
        n_expected = 0 if self._of_prices else len(expected)
        return n_expected, n_known, "date" in fields, self._has_values(following)

    def _is_above_dates(self, row: int) -> bool:
        """Say whether a row could head the dated rows: it is above them, and about as wide."""
        if self.first_dated is None or row >= self.first_dated:
            return False
        return filled_width(self._rows[row]) >= filled_width(self._rows[self.first_dated]) - 1

    def _is_labelled(self, row: int) -> bool:
        """Say whether a row above the dates has a label, such as "Ticker", in place of a date."""
        cells = self._cells(row)
        if self._dated_columns(row)[:1] == [0]:
            return False
        if field_of(cells[0]) == "ticker":
            return True
        if self.first_dated is None or row >= self.first_dated or self._date_column != 0:
            return False
        is_missing = cells[0].lower() in MISSING
        return not is_missing and not re.search(r"\d", cells[0])

    def _lacks_date_header(self, header: list[str], data_row: int) -> bool:
        """Say whether the header is one cell short, as R and Kenneth French's library write it."""
        is_one_short = filled_width(self._rows[data_row]) == len(header) + 1
        if not is_one_short or 0 not in self._dated_columns(data_row):
            return False
        return bool(header[0]) and "date" not in map(field_of, header)

    def _cells(self, row: int) -> list[str]:
        if row not in self._texts:
            self._texts[row] = [label_of(cell) for cell in self._rows[row]]
        return self._texts[row]

    def _dated_columns(self, row: int) -> list[int]:
        """Return the columns in which a row has a date. A bare year dates no price."""
        if row not in self._dated:
            cells = self._rows[row]
            columns = [n for n in range(len(cells)) if n < _KEY_COLUMNS or n == len(cells) - 1]
            dates = looks_dated if self._of_prices else is_date
            self._dated[row] = [column for column in columns if dates(cells[column])]
        return self._dated[row]

    def _n_filled(self, row: int) -> int:
        cells = self._cells(row)
        # pandas gives its index no header.
        is_unnamed_index = row == self._written[0] and not cells[0] and all(cells[1:])
        return sum(map(bool, cells)) + (is_unnamed_index and not self._has_values(row))

    def _has_values(self, row: int) -> bool:
        return bool(self._dated_columns(row)) or any(map(is_number, self._cells(row)))

    def _names_a_key(self, row: int) -> bool:
        return any(field_of(cell) in ("date", "ticker") for cell in self._cells(row)[:_KEY_COLUMNS])

    def _is_key_header(self, row: int) -> bool:
        return self._names_a_key(row) and not self._has_values(row)
