"""Finding the column that dates a table's rows, and any that completes it."""

import re
from collections.abc import Collection, Iterator, Mapping

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.tabular.cells import is_number, sample
from quantbag.market.tabular.dates import is_date, looks_dated, looks_like_clock
from quantbag.market.tabular.vocabulary import field_of, header_rank, is_id
from quantbag.settings import plain

NO_END = ("9999", "present", "current", "now", "today", "ongoing")
"""How a spell that goes on is written, in place of its last date."""
_OF_ACCOUNTS = (
    r"(fiscal|fisc|financial|fin|accounting|statement|report(ing)?|period|calendar|cal|f)?_?"
)
_DATE_HEADER = re.compile(
    r".*(date|datetime|timestamp|_at|_on|yyyy\w*)|date.*"
    r"|as_?of|start|end|from|to|thru|reported|filed|published|known"
    rf"|{_OF_ACCOUNTS}(period|quarter|month|year|yr)(_?end(ed|ing)?)?|fy|fyearq"
)
YEAR_HEADER = re.compile(rf"{_OF_ACCOUNTS}(year|yr)q?|fy")
QUARTER_HEADER = re.compile(rf"{_OF_ACCOUNTS}(quarter|qtr|period|q|half)|fp")
MONTH_HEADER = re.compile(rf"{_OF_ACCOUNTS}(month|mon)")
_COMPACT_DATE = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d)(\.0)?")
_NUMBER_AS_DATE = re.compile(
    r"(1[7-9]|2[01])\d\d((0[1-9]|1[0-2])([0-3]\d)?)?(\.0)?"
    r"|(1[7-9]|2[01])\d\d\.(0[1-9]|1[0-2]?)"
    r"|([2-7]\d{4}|\d{9,19})(\.\d*)?"
)
"""A year, 202003, 20200331, 2020.03, a spreadsheet's serial day, or time since 1970."""


def date_columns(names: Mapping[int, str], body: pd.DataFrame) -> Iterator[int]:
    """Yield the columns that hold dates, from the left.

    Revenue may look like a date, so most numbers count as one only under a header that says so.
    """
    for column, name in names.items():
        is_unnamed_index = column == 0 and not name
        is_headed = (
            is_unnamed_index
            or field_of(name) in ("date", "time")
            or bool(_DATE_HEADER.fullmatch(plain(name)))
        )
        is_plain_number = column and not is_headed and pd.api.types.is_numeric_dtype(body[column])
        if is_id(name) or is_plain_number:
            continue
        if _holds_dates(body[column], _NUMBER_AS_DATE if is_headed else _COMPACT_DATE):
            yield column


def time_column(
    place: str,
    names: Mapping[int, str],
    body: pd.DataFrame,
    candidates: Collection[int],
    *,
    finest: bool = False,
) -> int | None:
    """Choose the one of the ``candidates`` that dates the rows.

    Years give way to any other dates. Then the plainest header wins or, with ``finest``, the column
    with the most distinct times. Several columns with no plain header are refused.
    """
    if len(candidates) < 2:
        return next(iter(candidates), None)
    columns = [n for n in candidates if not holds_years(body[n])] or list(candidates)
    plainly_headed = [
        n for n in columns if field_of(names[n]) in ("date", "time") or "period" in plain(names[n])
    ]
    plainly_headed.sort(key=lambda n: header_rank(names[n]))
    if finest:
        return max(plainly_headed or columns, key=lambda n: body[n].head(100).nunique())
    if plainly_headed:
        return plainly_headed[0]
    effective = [n for n in columns if "effective" in plain(names[n])]
    if len(effective) == 1:
        return effective[0]
    if len(columns) > 1 and names[columns[0]]:
        listed = ", ".join(repr(names[n]) for n in columns)
        raise DataError(
            f"{place} has dates under {listed}. Head the one that dates the rows 'date' or, in a "
            "Table, name it with time=."
        )
    return columns[0]


def clock_column(names: Mapping[int, str], body: pd.DataFrame) -> int | None:
    """Return the column of times of day that stands beside the dates, if there is one."""
    headed = [n for n, name in names.items() if field_of(name) == "time"]
    for column in sorted(headed, key=lambda n: header_rank(names[n])):
        cells = sample(body[column].head(100))
        if cells and looks_like_clock(cells[0]):
            return column
    return None


def holds_years(cells: pd.Series) -> bool:
    """Say whether a column of dates gives nothing but the year."""
    return all(len(str(cell).strip().removesuffix(".0")) == 4 for cell in sample(cells))


def is_written_date(cell: object) -> bool:
    """Say whether a cell is a date that could not also be a volume."""
    return looks_dated(cell) and not str(cell).strip().replace(".", "", 1).isdigit()


def _holds_dates(column: pd.Series, numbers_as_dates: re.Pattern[str]) -> bool:
    cells = [cell for cell in sample(column) if not str(cell).lower().startswith(NO_END)]
    cells = cells[:: len(cells) // 20 + 1]
    n_dated = 0
    for cell in cells:
        is_counted = numbers_as_dates.fullmatch(str(cell).strip())
        n_dated += bool(is_counted) or (is_date(cell) and not is_number(cell))
    return 2 * n_dated > len(cells)
