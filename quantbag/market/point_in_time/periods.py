"""Lengths of time in a table: its lag, its own period, and where each period ends."""

import datetime as dt
import re
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd

from quantbag.timing import Ints

Period = Literal["day", "month", "quarter", "year"]
MONTHS: dict[str, int] = {"day": 0, "month": 1, "quarter": 3, "year": 12}
DAY = 86_400_000_000
"""In microseconds, as all times are here."""
_UNITS = {
    "seconds": "s sec second",
    "minutes": "min minute",
    "hours": "h hr hour",
    "days": "d day calendarday",
    "business days": "b bd bday businessday weekday",
    "weeks": "w wk week",
    "months": "m me mo month",
    "quarters": "q qe quarter",
    "years": "y ye yr year",
    "bars": "bar tradingday",
}
_UNIT = {alias: unit for unit, aliases in _UNITS.items() for alias in aliases.split()}
_LONGEST = {"days": 36525, "weeks": 5000, "months": 1200, "quarters": 400, "years": 100}
_MONDAY = 0
_SATURDAY = 5


def length(setting: Any) -> int | str:
    """Return a number of bars, or a length of time in one spelling, such as "45 days"."""
    text = _as_text(setting)
    match = re.fullmatch(r"\+?(\d{1,6})(?:\.0)?\s*([A-Za-z ]*)", text)
    if match:
        count = int(match[1])
        if match[2] == "m":
            raise ValueError(
                f"{text!r} could be minutes or months. Write '{count} min' or '{count} months'."
            )
        word = match[2].lower().replace(" ", "") or "bar"
        unit = _UNIT.get(word) or _UNIT.get(word.removesuffix("s"))
        if unit and count <= _LONGEST.get(unit, count):
            return count if unit == "bars" or not count else f"{count} {unit}"
    elif re.fullmatch(r"[\d.]+\s*[A-Za-z][\w .:]*", text):
        with suppress(ValueError, OverflowError):
            return length(pd.Timedelta(text))
    raise ValueError(
        f"{text!r} is not a length of time from zero to 100 years. Write it as '45D', '2 months' "
        "or '12h', or as a number of bars."
    )


def _as_text(setting: Any) -> str:
    if isinstance(setting, pd.offsets.BusinessDay):
        return f"{setting.n} business days"
    if isinstance(setting, pd.DateOffset):
        return "".join(f"{n} {unit}" for unit, n in setting.kwds.items()) or str(setting.freqstr)
    if not isinstance(setting, dt.timedelta | np.timedelta64):
        return str(setting).strip()
    seconds = pd.Timedelta(setting).total_seconds()
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "min")):
        if seconds % size == 0:
            return f"{int(seconds // size)} {unit}"
    return f"{np.ceil(seconds):.0f} s"


def moved(times: Ints, by: str, sign: int = 1) -> Ints:
    """Move ``times`` later by a ``length``, or earlier with a sign of -1.

    A month's last day stays one.
    """
    number, unit = by.split(" ", 1)
    count = sign * int(number)
    if unit == "business days":
        days = (times // DAY).astype("M8[D]")
        days = np.busday_offset(days, count, "backward" if sign > 0 else "forward")
        return days.astype(np.int64) * DAY + times % DAY
    months = MONTHS.get(unit[:-1], 0) * count
    if not months:
        return times + count * int(pd.Timedelta(**{unit: 1}) / pd.Timedelta(microseconds=1))
    codes, distinct = pd.factorize(times)
    index = pd.DatetimeIndex(distinct.astype("M8[us]"))
    later = micros(index + pd.DateOffset(months=months))
    later = np.where(index.is_month_end, month_end(later) + distinct % DAY, later)
    return np.asarray(later[codes])


def micros(index: pd.DatetimeIndex) -> Ints:
    """Return the clock as written, in microseconds."""
    return np.asarray(index.tz_localize(None).as_unit("us").asi8)


def month_end(times: Ints, months_on: Ints | int = 0) -> Ints:
    """Return the last day of each time's month, or of a later month."""
    next_month = (_month(times) + months_on + 1).astype("M8[M]")
    return np.asarray(next_month.astype("M8[us]").astype(np.int64) - DAY)


def months_a_row(times: Ints, series: Ints | None = None) -> int:
    """Return 1, 3, 6 or 12 where rows come one a month, quarter, half year or year; else 0.

    ``times`` are in order within each of the ``series``.
    """
    steps = np.diff(times)
    apart = (steps > 0) & (True if series is None else np.diff(series) == 0)
    if not apart.any():
        return int(len(times) > 0 and stamped_at_start(times))
    months = np.diff(_month(times))[apart]
    usual = int(np.quantile(months, 0.5, method="lower"))
    if np.mean(months == 0) > 0.02 or np.median(steps[apart]) < 26 * DAY:
        return 0
    return max(span for span in (1, 3, 6, 12) if span <= max(usual, 1))


def first_longer_period(times: Ints, series: Ints, months: int) -> int | None:
    """Find where a series changes frequency: six rows in turn start longer periods."""
    firsts = _day_of_month(times) == 1
    longer = firsts[1:] & firsts[:-1] & (np.diff(series) == 0) & (np.diff(_month(times)) > months)
    runs = np.flatnonzero(np.convolve(np.append(longer, np.zeros(5)), np.ones(5), "valid") == 5)
    return int(runs[0]) if len(runs) else None


def stamped_at_start(times: Ints) -> bool:
    """Say whether these are first days of months, or first business days.

    Quarters of 13 weeks may end on those days too, but do so on a weekend or always on one weekday.
    """
    day = _day_of_month(times)
    if np.mean(day <= 4) < 0.9:
        return False
    weekday = (times // DAY + 3) % 7  # 1970 began on a Thursday.
    if np.mean((day > 1) & (weekday >= _SATURDAY)) > 0.1:
        return False
    is_weekly = len(np.unique(times)) > 2 and np.ptp(weekday) == 0 and weekday[0] != _MONDAY
    return not (is_weekly and (day > 1).any())


def period_ends(times: Ints, months: int, *, headed_as_ends: bool = False) -> Ints:
    """Return the last day of the period of ``months`` months that each time stands for.

    A stamp in the last week of a month ends its period, be that a calendar or a fiscal one. A table
    stamped by first days starts its periods on them, unless they name a calendar period by its last
    month. Any other stamp stands for the calendar period that holds it, unless its column is headed
    as the period's end.
    """
    codes, distinct = pd.factorize(times)
    day = _day_of_month(distinct)
    to_calendar_end = months - 1 - _month(distinct) % months
    as_written = distinct // DAY * DAY
    if headed_as_ends and (day > 1).any():
        ends = np.where(day >= 24, month_end(distinct), as_written)
    elif stamped_at_start(distinct):
        ends = month_end(distinct, np.where(to_calendar_end == 0, 0, months - 1))
    else:
        ends = month_end(distinct, np.where(day >= 24, 0, to_calendar_end))
        # Quarters of 13 weeks spill into the next month.
        if months > 1 and np.mean((day >= 24) | (day <= 7)) >= 0.9:
            ends = np.where(day <= 7, as_written, ends)
    return np.asarray(ends[codes])


def _month(times: Ints) -> Ints:
    return times.astype("M8[us]").astype("M8[M]").astype(np.int64)


def _day_of_month(times: Ints) -> Ints:
    first_day = _month(times).astype("M8[M]").astype("M8[D]").astype(np.int64)
    return np.asarray(times // DAY - first_day + 1)
