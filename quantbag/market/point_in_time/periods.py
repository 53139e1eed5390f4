"""Lengths of time in a table: its lag, its own period, and where each period ends."""

import datetime as dt
import re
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


def length(given: Any) -> int | str:
    """A number of bars, or a length of time in one spelling, such as "45 days"."""
    if isinstance(given, pd.offsets.BusinessDay):
        given = f"{given.n} business days"
    elif isinstance(given, pd.DateOffset):
        given = "".join(f"{n} {unit}" for unit, n in given.kwds.items()) or given.freqstr
    elif isinstance(given, dt.timedelta | np.timedelta64):
        given = _of_seconds(pd.Timedelta(given).total_seconds())
    text = str(given).strip()
    match = re.fullmatch(r"\+?(\d{1,6})(?:\.0)?\s*([A-Za-z ]*)", text)
    if match:
        count = int(match[1])
        word = match[2].lower().replace(" ", "") or "bar"
        if match[2] == "m":
            raise ValueError(
                f"{text!r} could be minutes or months. Write '{count} min' or '{count} months'."
            )
        unit = _UNIT.get(word) or _UNIT.get(word.removesuffix("s"))
        if unit and count <= {
            "weeks": 5000,
            "months": 1200,
            "quarters": 400,
            "years": 100,
            "days": 36525,
        }.get(unit, count):
            return count if unit == "bars" or not count else f"{count} {unit}"
    elif re.fullmatch(r"[\d.]+\s*[A-Za-z][\w .:]*", text):
        try:
            return length(pd.Timedelta(text))
        except (ValueError, OverflowError):
            pass
    raise ValueError(
        f"{given!r} is not a length of time from zero to 100 years. Write it as '45D', '2 months' "
        "or '12h', or as a number of bars."
    )


def _of_seconds(seconds: float) -> str:
    size, unit = next(
        ((s, u) for s, u in ((86400, "days"), (3600, "hours"), (60, "min")) if seconds % s == 0),
        (1, "s"),
    )
    return f"{int(np.ceil(seconds / size))} {unit}"


def moved(times: Ints, by: str, sign: int = 1) -> Ints:
    """``times`` later by a ``length`` of time, or earlier with a sign of -1. A month's last day
    stays one.
    """
    number, unit = by.split(" ", 1)
    count = sign * int(number)
    if unit == "business days":
        days = np.busday_offset(
            (times // DAY).astype("M8[D]"), count, "backward" if sign > 0 else "forward"
        )
        return days.astype(np.int64) * DAY + times % DAY
    months = MONTHS.get(unit[:-1], 0) * count
    if months:
        codes, distinct = pd.factorize(times)
        index = pd.DatetimeIndex(distinct.astype("M8[us]"))
        later = micros(index + pd.DateOffset(months=months))
        return np.asarray(
            np.where(index.is_month_end, month_end(later) + distinct % DAY, later)[codes]
        )
    return times + count * int(pd.Timedelta(**{unit: 1}) / pd.Timedelta(microseconds=1))


def micros(index: pd.DatetimeIndex) -> Ints:
    """The clock as written."""
    return np.asarray(index.tz_localize(None).as_unit("us").asi8)


def month_end(times: Ints, months_on: Ints | int = 0) -> Ints:
    return np.asarray(
        (_month(times) + months_on + 1).astype("M8[M]").astype("M8[us]").astype(np.int64) - DAY
    )


def months_a_row(times: Ints, series: Ints | None = None) -> int:
    """1, 3, 6 or 12 where rows come one a month, quarter, half year or year; else 0.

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
    """The first of six rows in a row that start periods longer than ``months``, as where a series
    changes frequency.
    """
    firsts = _day_of_month(times) == 1
    longer = firsts[1:] & firsts[:-1] & (np.diff(series) == 0) & (np.diff(_month(times)) > months)
    runs = np.flatnonzero(np.convolve(np.append(longer, np.zeros(5)), np.ones(5), "valid") == 5)
    return int(runs[0]) if len(runs) else None


def stamped_at_start(times: Ints) -> bool:
    """Whether these are first days of months, or first business days."""
    return bool(np.mean(_day_of_month(times) <= 4) >= 0.9)


def period_ends(times: Ints, months: int) -> Ints:
    """The last day of the period of ``months`` months that each time stands for.

    A stamp in the last week of a month ends its period, be that a calendar or a fiscal one. A table
    stamped by first days starts its periods on them, unless they name a calendar period by its last
    month. Any other stamp stands for the calendar period that holds it.
    """
    codes, distinct = pd.factorize(times)
    day = _day_of_month(distinct)
    to_calendar_end = months - 1 - _month(distinct) % months
    if stamped_at_start(distinct):
        ends = month_end(distinct, np.where(to_calendar_end == 0, 0, months - 1))
    else:
        ends = month_end(distinct, np.where(day >= 24, 0, to_calendar_end))
        if (
            months > 1 and np.mean((day >= 24) | (day <= 7)) >= 0.9
        ):  # Quarters of 13 weeks spill into the next month.
            ends = np.where(day <= 7, distinct // DAY * DAY, ends)
    return np.asarray(ends[codes])


def _month(times: Ints) -> Ints:
    return times.astype("M8[us]").astype("M8[M]").astype(np.int64)


def _day_of_month(times: Ints) -> Ints:
    return np.asarray(
        times // DAY - _month(times).astype("M8[M]").astype("M8[D]").astype(np.int64) + 1
    )
