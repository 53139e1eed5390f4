"""Cells to times: dates, times of day, zones, and times written as one number."""

import datetime as dt
import re
import zoneinfo
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quantbag.errors import DataError
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.cells import as_text
from quantbag.market.tabular.day_order import month_in, parse_days
from quantbag.timing import Bools, Floats, Ints, zone_name

YEAR_OR_MONTH = re.compile(
    r"(1[7-9]|2[01])\d\d(\.0|0[1-9](\.0)?|1[0-2](\.0)?|:(0[1-9]|1[0-2])|[-_ :]?[QqMm]\d\d?)?"
    r"|[Qq][1-4]\W?(\d{4}|'?\d\d|FY\W?\d{2,4})|[1-4]Q\W?(FY)?(\d\d|\d{4})"
    r"|FY\W?(\d\d|\d{4})(\W?Q[1-4])?"
)
"""2020, 202003, 2020:03, 2020M3, 2020Q1, Q1 2020, 1Q20 or FY20 Q1."""
_STAMP = (
    r"(?i)^(?P<day>.*?)"
    r"(?:[T\s,;_]+(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\.?)?|\d{6})"
    r"\s*(?P<zone>[a-z]+/[a-z_]+|[a-z]{0,4}\s*(?:[+-]\d\d?(?::?\d\d)?)?))?$"
)
_CLOCK = re.compile(r"(?i)(\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?")
_ZONE = re.compile(r"([A-Z]*)\s*(?:([+-])(\d\d?):?(\d\d)?)?")
_ZONE_HOURS = {
    **dict.fromkeys(("", "Z", "UTC", "GMT"), 0),
    "EST": -5,
    "EDT": -4,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}
_LOOKS_DATED = re.compile(
    r"(?<![\d.,])\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}(?![\d.])"  # 2020-03-31, 31.3.20
    r"|^\d{4}[-/]\d\d$|^\d\d?/\d{4}$|\d{4}[年년]"  # 2020-03, 3/2020
    r"|^(19|20)\d\d[01]\d[0-3]\d(\D|$)"  # 20200331
    r"|^(18|19|20)\d\d[mM]?(0[1-9]|1[0-2])$|^\d{4}[mM]\d$"  # 202003, 2020M3
    r"|^\d{9,19}(\.0*)?$"  # time since 1970
)
_LONG_WORD = re.compile(r"(?i)\b(?!septiembre|donnerstag)[^\W\d_]{10}")
_COUNT = r"(?:-?\d{5,19}(?:[.,]\d+)?(?:[eE]\+?\d\d)?|-?\d\.\d+[eE]\+?\d\d|0)"
_ROUNDED_COUNT = r"\d[.,]\d{1,5}[eE]\+?\d\d"
_SERIAL_DAY_OF_1970 = 25_569
_LAST_SERIAL_DAY = 80_000
_US = "datetime64[us]"
_EARLIEST = np.datetime64("1700-01-01", "us").astype(np.int64)
_LATEST = np.datetime64("2200-01-01", "us").astype(np.int64)


@dataclass(frozen=True)
class Times:
    """The time of each row of a table."""

    wall: pd.DatetimeIndex
    """The clock as written; NaT where a cell is empty."""
    utc: pd.DatetimeIndex | None = None
    """The same moments in UTC, where the source or the ``timezone`` option gives a zone."""

    def __getitem__(self, rows: Ints | Bools) -> "Times":
        return Times(self.wall[rows], None if self.utc is None else self.utc[rows])


@dataclass(frozen=True)
class Stamps:
    """The time of each row as it was written, and how it was read."""

    wall: pd.DatetimeIndex
    """The clock as written; NaT where a cell is not a time."""
    how: str
    offsets: pd.TimedeltaIndex | None = None
    """How far that clock is ahead of UTC, where the source says."""
    zone: str | None = None

    def take(self, rows: Ints | slice) -> "Stamps":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Stamps(self.wall[rows], self.how, offsets, self.zone)

    def times(self, default_zone: str | None) -> Times:
        """Work out the moments in UTC, by the source's own zone or else ``default_zone``."""
        wall = self.wall.as_unit("us").rename(None)
        if self.offsets is not None:
            return Times(wall, (wall - self.offsets).as_unit("us"))
        zone = self.zone or default_zone
        if zone is None:
            return Times(wall)
        in_summer = np.zeros(len(wall), bool)  # Of an hour that comes twice, take the later.
        local = wall.tz_localize(zone, ambiguous=in_summer, nonexistent="shift_forward")
        return Times(wall, local.tz_convert(None))


def looks_dated(cell: object) -> bool:
    """Say whether a cell probably holds a day or a month; enough to tell data from headers."""
    if isinstance(cell, dt.date | pd.Period):
        return True
    text = str(cell).strip()
    if len(text) >= 50:
        return False
    if _LOOKS_DATED.search(text):
        return True
    return bool(re.search(r"\b\d\d(\d\d)?\b", text) and month_in(text))


def is_date(cell: object) -> bool:
    """Say whether a cell is probably a date, a quarter or a year, and not a title with one."""
    text = str(cell).strip()
    if cell is pd.NaT or not (looks_dated(cell) or YEAR_OR_MONTH.fullmatch(text)):
        return False
    n_words = len(re.findall(r"[^\W\d_]{3,}", text))
    return not (text.startswith("#") or n_words > 3 or _LONG_WORD.search(text))


def looks_like_clock(cell: object) -> bool:
    """Say whether a cell could be a time of day, such as 09:30 or 93000."""
    text = str(cell).strip()
    return bool(re.fullmatch(r"\d{1,6}", text) or _CLOCK.fullmatch(text))


def parse_times(
    column: pd.Series,
    clock: pd.Series | None,
    place: str,
    options: ReadOptions,
    *,
    may_be_sparse: bool = False,
) -> Stamps:
    """Parse the times in ``column``. ``clock`` has the time of day, where that stands apart.

    ``may_be_sparse`` says that rows are often months or years apart, as prices seldom are.
    """
    stamps = _parse_column(column, place, options, clock is not None, may_be_sparse)
    if clock is None:
        return stamps
    codes, texts = pd.factorize(as_text(clock).str.strip())
    # Digits alone are hours, then minutes, then seconds, and may have lost their leading zeros.
    width = max((len(text) + len(text) % 2 for text in texts if text.isdigit()), default=0)
    padded = [text.zfill(width).ljust(4, "0") if text.isdigit() else text for text in texts]
    since_midnight = _durations([_seconds(text) for text in padded])
    return replace(stamps, wall=stamps.wall.normalize() + since_midnight[codes])


def _parse_column(
    column: pd.Series, place: str, options: ReadOptions, has_clock: bool, may_be_sparse: bool
) -> Stamps:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType):
        return _from_index(pd.DatetimeIndex(column.array), "dates")
    stamps = None if options.date_format else _from_iso(column)
    if stamps:
        return stamps
    cells = as_text(column).str.strip(" \t\"'\xa0")
    if options.date_format:
        return _from_pattern(cells, options.date_format)
    return (
        _from_iso(cells)
        or _from_digits(cells, place)
        or _from_words(cells, place, options.date_order, has_clock, may_be_sparse)
    )


def _from_index(index: pd.DatetimeIndex, how: str) -> Stamps:
    if index.tz is None:
        return Stamps(index if index.unit == "us" else index.as_unit("us"), how)
    wall = index.tz_localize(None).as_unit("us")
    return Stamps(wall, how, wall - index.tz_convert(None).as_unit("us"), zone_name(index))


def _from_iso(cells: pd.Series) -> Stamps | None:
    """Parse the quick way text that is all ISO dates, or times with no offset."""
    with suppress(pa.ArrowException, OverflowError):
        texts = pa.array(cells.array)
        if pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type):
            texts[:1].cast(pa.timestamp("us"))  # Arrow is slow to fail on a whole column.
            return Stamps(_plausible(np.asarray(texts.cast(pa.timestamp("us")))), "ymd")
    return None


def _from_pattern(cells: pd.Series, pattern: str) -> Stamps:
    try:
        parsed = pd.to_datetime(cells, format=pattern, errors="coerce", utc="%z" in pattern)
    except (ValueError, re.error) as error:
        raise DataError(f"Cannot use {option('date_format', pattern)}: {error}.") from error
    return _from_index(pd.DatetimeIndex(parsed), pattern)


def _from_digits(cells: pd.Series, place: str) -> Stamps | None:
    """Parse a column most of whose times are written as one number; else return None."""
    is_count = cells.str.fullmatch(_COUNT)
    if is_count.sum() <= cells.str.contains(r"\d").sum() / 2:
        return None
    rounded = cells[cells.str.fullmatch(_ROUNDED_COUNT)]
    if rounded.size > is_count.sum() / 2:
        raise DataError(
            f"{place}: times such as {rounded.iloc[0]!r} have lost their last digits, as happens "
            "when a spreadsheet saves long numbers. Export the file again from its source."
        )
    codes, distinct = pd.factorize(cells.where(is_count))
    numbers = pd.to_numeric(distinct.str.replace(",", "."))
    values = np.append(numbers.to_numpy(float, na_value=np.nan), np.nan)[codes]
    typical = np.nanmedian(np.abs(values))
    if typical < _LAST_SERIAL_DAY:
        return _from_serial_days(values)
    return _from_compact(values, n_digits=len(str(int(typical)))) or _from_epoch(values)


def _from_serial_days(values: Floats) -> Stamps:
    days = np.where(np.abs(values) < _LAST_SERIAL_DAY, values, np.nan) - _SERIAL_DAY_OF_1970
    # Serial days that all fall before 1970 are some other count, such as R's days since 1970.
    seconds = np.round(days * (86_400 if np.nanmax(days) >= 0 else np.nan))
    wall = pd.DatetimeIndex(seconds.astype("datetime64[s]").astype(_US))
    return Stamps(wall, "spreadsheet serial days")


def _from_compact(values: Floats, n_digits: int) -> Stamps | None:
    """Parse numbers such as 20200331. Under nine digits they are never time since 1970."""
    patterns = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
    pattern = "%Y%m" if n_digits < 8 else patterns.get(n_digits)
    if pattern is None:
        return None
    codes, distinct = pd.factorize(np.where(np.abs(values) < 1e15, values, 0).astype(np.int64))
    texts = pd.Series(distinct).astype("str")
    wall = _plausible(pd.to_datetime(texts, format=pattern, errors="coerce").to_numpy(_US))[codes]
    return _from_index(wall, pattern) if n_digits < 12 or wall.notna().mean() > 0.9 else None


def _from_epoch(values: Floats) -> Stamps:
    """Parse seconds, milliseconds, microseconds or nanoseconds since 1970."""
    # Some files change unit part-way. Rows are judged singly unless milliseconds run back into the
    # early 1970s.
    size = np.abs(values)
    if ((size > 5e9) & (size < 1e11)).any():
        size = np.nanmax(size)
    units = [size < 1e10, size < 1e13, size < 1e16, size < 1e19]
    microseconds = values * np.select(units, [1e6, 1e3, 1, 1e-3], np.nan)
    wall = pd.DatetimeIndex(np.round(microseconds, -3).astype(_US))
    return Stamps(wall, "time since 1970", wall - wall)


def _from_words(
    cells: pd.Series, place: str, order: str | None, has_clock: bool, may_be_sparse: bool
) -> Stamps:
    """Parse any other text. Each distinct day, time of day and zone is read once."""
    texts = cells.str.normalize("NFKC").str.replace("\n", " ")
    texts = texts.str.replace(r"^.*\d as of ", "", regex=True)  # A broker's late booking.
    parts = pc.extract_regex(pa.array(texts), _STAMP)
    day_codes, days = pd.factorize(pc.struct_field(parts, "day").to_pandas())
    clock_codes, clocks = pd.factorize(pc.struct_field(parts, "clock").to_pandas())
    zone_codes, zones = pd.factorize(pc.struct_field(parts, "zone").to_pandas())

    intraday = has_clock or len(clocks) > 2
    dates, how = parse_days(
        list(days), place, order, intraday=intraday, may_be_sparse=may_be_sparse
    )
    since_midnight = _durations([_seconds(text or "0:00") for text in clocks])
    wall = dates[day_codes] + since_midnight[clock_codes]
    named = zones[zones != ""]
    if not len(named):
        return Stamps(wall, how)
    if len(named) == 1 and "/" in named[0] and named[0] in zoneinfo.available_timezones():
        return Stamps(wall, how, zone=named[0])
    offsets = _durations([_offset_seconds(text) for text in zones])[zone_codes]
    lacks_zone = np.asarray(zones == "")[zone_codes] & (wall != wall.normalize())
    return Stamps(wall.where(offsets.notna() & ~lacks_zone), how, offsets)


def _plausible(times: np.typing.NDArray[np.datetime64]) -> pd.DatetimeIndex:
    ticks = times.view(np.int64)
    inside = (ticks > _EARLIEST) & (ticks < _LATEST)
    if not inside.all():
        times = np.where(inside, times, np.array("NaT", _US))
    return pd.DatetimeIndex(times)


def _seconds(clock: str) -> float:
    """Return the seconds since midnight, or NaN."""
    match = _CLOCK.fullmatch(clock)
    if not match:
        return np.nan
    hour = int(match[1])
    minute = int(match[2])
    second = float((match[3] or "0").replace(",", "."))
    if match[4]:
        hour = hour % 12 + (12 if match[4].lower() == "p" else 0)
    if hour > 24 or minute >= 60 or second >= 61:
        return np.nan
    return hour * 3600 + minute * 60 + second


def _offset_seconds(zone: str) -> float:
    """Return how far a zone such as "GMT+02:00" is ahead of UTC, or NaN."""
    match = _ZONE.fullmatch(zone.upper())
    if not match or match[1] not in _ZONE_HOURS:
        return np.nan
    shift = int(match[3] or 0) * 3600 + int(match[4] or 0) * 60
    return _ZONE_HOURS[match[1]] * 3600 + (-shift if match[2] == "-" else shift)


def _durations(seconds: list[float]) -> pd.TimedeltaIndex:
    microseconds = np.round(np.array(seconds, dtype=float) * 1e6)
    return pd.TimedeltaIndex(microseconds.astype("timedelta64[us]"))
