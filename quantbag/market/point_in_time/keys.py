"""A table's keys: the period, the time of publication and the ticker of each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.periods import DAY, micros
from quantbag.market.point_in_time.table import Table
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.time_columns import QUARTER_HEADER, YEAR_HEADER
from quantbag.market.tabular.vocabulary import field_of
from quantbag.settings import plain
from quantbag.timing import Bools, Ints

_FISCAL_HEADER = re.compile(r"(fiscal|fisc|financial|fin).*|fy|fyearq?|(data)?fq(tr)?")
_UNPUBLISHED = ("0000", "9999", "tba", "tbd")
"""How a date of publication that is not known may begin."""
_MOST_AHEAD = 366 * DAY
"""How far a fiscal year's name may run ahead of the calendar."""


@dataclass(frozen=True)
class Keys:
    """The columns that hold a table's keys."""

    date: int
    known_at: int | None
    ticker: int | None


def find_keys(table: Table, sheet: Sheet, tickers: Sequence[str]) -> Keys:
    """Find the key columns, where the table's settings do not name them."""
    known_at = None if table.known_at is None else sheet.find(table.known_at, "known_at")
    if table.time:
        date = sheet.time_column(table.time)
    elif known_at is None:
        date = _plainest_period(sheet, [])
    else:
        date = _period_column(sheet, known_at)
    if date is None:
        raise DataError(
            f"{sheet.place} needs a header and a column of dates. Name that column with time=."
        )
    ticker = None if table.layout else sheet.ticker_column(tickers, table.ticker)
    headed = sheet.named("ticker", "symbol") if ticker is None and not table.layout else None
    if headed is not None and not sheet.sample(headed):
        raise DataError(
            f"{sheet.place} has nothing under {sheet.names[headed]!r}. Fill it in, or set "
            "layout='shared' if all tickers share its series."
        )
    return Keys(date, known_at, ticker)


def read_times(table: Table, sheet: Sheet, keys: Keys) -> tuple[Times, Times | None]:
    """Parse each row's period and its time of publication, which may be missing."""
    if keys.known_at is None:
        if (
            _is_fiscal_label(sheet, keys.date)
            and _has_quarters(sheet, keys.date)
            and not table.period
        ):
            raise DataError(
                f"{sheet.place} names its rows by fiscal year and quarter, which do not say when "
                "each ended, so a lag cannot be counted. Give known_at, or a column of period "
                "ends; or period='quarter' if the fiscal year is the calendar year."
            )
        return sheet.times(keys.date), None
    known = sheet.times(keys.known_at, empty=_UNPUBLISHED)
    if keys.date == keys.known_at:
        return known, known
    try:
        time = sheet.times(keys.date, empty=() if known.wall.hasnans else None)
        if (time.wall.isna() & known.wall.notna()).any():
            sheet[np.asarray(known.wall.notna())].times(keys.date)  # This names the row.
    except DataError as error:
        remedy = f"If the rows have no period, set time={table.known_at!r}."
        raise DataError(f"{error} {remedy}") from None
    early = np.flatnonzero(_known_too_early(sheet, keys.date, time, known))
    if len(early):
        raise DataError(
            f"{sheet.at(early[0])} is dated {time.wall[early[0]].date()} but known on "
            f"{known.wall[early[0]].date()}, before its own date. Check that {table.known_at!r} "
            "is the later column. For estimates of periods still to come, set "
            f"time={table.known_at!r}."
        )
    return time, known


def is_headed_as_ends(header: str) -> bool:
    """Say whether a header such as ``period_end`` or ``fiscalDateEnding`` names periods' ends."""
    return bool(re.search(r"(^|_|period|quarter|year|date)end(ed|ing)?(_|date|$)", plain(header)))


def row_keys(series: Ints, time: Times, known: Times | None) -> Ints:
    """Number the rows by series, then by when they were known, then by period."""
    dated = _moments(time)
    published = dated
    if known is not None:  # A bare date stands for the end of its day.
        published = _moments(known) + np.where(micros(known.wall) % DAY == 0, DAY - 1, 0)
    publication_codes = pd.factorize(published, sort=True)[0]
    period_codes = pd.factorize(dated, sort=True)[0]
    pairs = publication_codes * (period_codes.max() + 1) + period_codes
    return np.asarray(pd.factorize(pairs, sort=True)[0] + series * len(series))


def _period_column(sheet: Sheet, known_at: int) -> int | None:
    """Return the column of periods, or ``known_at`` itself where the rows have none.

    A column that merely looks like dates is no period unless it can be read as one.
    """
    passed_over = [known_at]
    for column in sheet.date_columns:
        is_plain = _is_plain(sheet.names[column])
        if column != known_at and not is_plain and not _could_be_periods(sheet, column, known_at):
            passed_over.append(column)
    date = _plainest_period(sheet, passed_over)
    return known_at if date is None else date


def _plainest_period(sheet: Sheet, passed_over: list[int]) -> int | None:
    """Choose among the columns of dates. Failing a plainer header, take the periods' ends."""
    headers = {n: sheet.names[n] for n in sheet.date_columns if n not in passed_over}
    ends = [n for n, header in headers.items() if is_headed_as_ends(header)]
    if len(ends) == 1 and not any(map(_is_plain, headers.values())):
        is_of_validity = re.search("realtime|valid|effective", plain(headers[ends[0]]))
        if not is_of_validity:
            return ends[0]
    return sheet.time_column(besides=passed_over)


def _is_plain(header: str) -> bool:
    return field_of(header) in ("date", "time") or "period" in plain(header)


def _could_be_periods(sheet: Sheet, column: int, known_at: int) -> bool:
    step = len(sheet) // 2000 + 1
    some = sheet[np.arange(len(sheet)) % step == 0]
    known = some.times(known_at, empty=_UNPUBLISHED)
    try:
        time = some.times(column, empty=())
    except DataError:  # A mistyped period must not turn its column into something else.
        return _has_quarters(sheet, column) or is_headed_as_ends(sheet.names[column])
    is_unfit = (time.wall.isna() & known.wall.notna()) | _known_too_early(some, column, time, known)
    return bool(is_unfit.mean() < 0.2)  # A few faults in a true column of periods are refused.


def _known_too_early(sheet: Sheet, date: int, time: Times, known: Times) -> Bools:
    is_label = _is_fiscal_label(sheet, date) or _has_quarters(sheet, date)
    allowance = _MOST_AHEAD if is_label else 0
    is_early = micros(known.wall) // DAY < (micros(time.wall) - allowance) // DAY
    return np.asarray(is_early & known.wall.notna() & time.wall.notna())


def _is_fiscal_label(sheet: Sheet, date: int) -> bool:
    """Say whether a column names fiscal years or quarters, and does not date them."""
    header = plain(sheet.names[date])
    cells = [str(cell).upper() for cell in sheet.sample(date)[:5]]
    if any("FY" in cell for cell in cells):
        return True
    is_label = YEAR_HEADER.fullmatch(header) or any("Q" in cell for cell in cells)
    return bool(is_label and _FISCAL_HEADER.fullmatch(header))


def _has_quarters(sheet: Sheet, date: int) -> bool:
    beside = (QUARTER_HEADER.fullmatch(plain(sheet.names[n])) for n in sheet.parts_of_time(date))
    return any(beside) or any("Q" in str(cell).upper() for cell in sheet.sample(date)[:5])


def _moments(times: Times) -> Ints:
    return micros(times.wall if times.utc is None else times.utc)
