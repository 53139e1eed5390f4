"""A market's own days, weeks and months: the bars on which each begins and ends.

Every answer for a bar rests on the stamps up to it and on the exchange's published calendar, never
on the bar after.
"""

import datetime as dt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.market import Prices
from quantbag.market.exchanges import NEW_YORK, Session, sessions
from quantbag.market.listings import home_zone
from quantbag.timing import Bools, Ints, is_intraday

Dates = NDArray[np.datetime64]
DAY = np.timedelta64(1, "D")
HOUR = np.timedelta64(1, "h")
SATURDAY = 5
SUNDAY = 6
EVENING = 16 * HOUR
SHORTEST_PAUSE = np.timedelta64(45, "m")
"""Futures pause for an hour between sessions. A shorter gap is thin trading."""
MONTHS = {"month": 1, "quarter": 3, "year": 12}
NEVER_SHUTS = "no exchange"
"""Stands for the zone of currencies and coins, which has no calendar."""
RECENT_DAYS = 21
"""A market is expected to open on the days of the week on which it did within this many days."""


def period_starts(index: pd.DatetimeIndex, period: str) -> Bools:
    """Mark the first bar of each ``"day"``, ``"week"``, ``"month"``, ``"quarter"`` or
    ``"year"``.
    """
    numbers = _period_numbers(session_dates(index), period)
    return np.asarray(np.diff(numbers, prepend=numbers[0] - 1) > 0)


def period_ends(prices: Prices, period: str) -> Bools:
    """Mark the bar that is due to be the last of each period.

    Where a period ends sooner than was due, the first bar of the next one is marked in its place.
    """
    dates = session_dates(prices.index)
    numbers = _period_numbers(dates, period)
    next_dates, early_by = _next_sessions(prices, dates)
    if period == "week":
        next_numbers = _week_numbers(next_dates, seen_from=dates)
    else:
        next_numbers = _period_numbers(next_dates, period)
    is_due = (next_numbers > numbers) & _ends_its_day(prices.index, dates, early_by)

    marked = np.zeros(len(dates), bool)
    ended, first_due = np.unique(numbers[is_due], return_index=True)
    marked[np.flatnonzero(is_due)[first_due]] = True
    later_starts = np.flatnonzero(np.diff(numbers)) + 1
    marked[later_starts[~np.isin(numbers[later_starts - 1], ended)]] = True
    return marked


def session_dates(index: pd.DatetimeIndex) -> Dates:
    """The trading date of each bar. A session that opens in the evening has the next day's.

    A market is known to keep such sessions once one has opened on a Sunday, or has run through
    midnight. One that trades on Saturday afternoons has no sessions, and keeps the calendar's days.
    """
    clock = index.tz_localize(None).to_numpy("datetime64[s]")
    dates: Dates = clock.astype("datetime64[D]")
    if not is_intraday(index):
        return dates
    time_of_day = clock - dates
    weekday = _weekday(dates)
    gaps = np.diff(index.to_numpy("datetime64[s]"))
    after_pause = (gaps >= SHORTEST_PAUSE) & (gaps > 1.5 * np.minimum.accumulate(gaps))
    opens = np.r_[weekday[0] == SUNDAY, after_pause]
    opens_in_evening = opens & (time_of_day >= EVENING)

    last_open = _latest(opens)
    runs_through_midnight = opens_in_evening[last_open] & (dates > dates[last_open])
    shows_evening_sessions = runs_through_midnight | (opens_in_evening & (weekday == SUNDAY))
    never_shuts = (weekday == SATURDAY) & (time_of_day >= 12 * HOUR)
    has_evening_sessions = np.logical_or.accumulate(shows_evening_sessions)
    has_evening_sessions &= ~np.logical_or.accumulate(never_shuts)

    day_begins = time_of_day[_latest(opens_in_evening)]
    next_day = (clock - day_begins).astype("datetime64[D]") + DAY
    next_weekday = np.busday_offset(next_day, 0, roll="forward")
    return np.maximum.accumulate(np.where(has_evening_sessions, next_weekday, dates))


def _latest(flags: Bools) -> Ints:
    """At each row, the last flagged row so far; 0 before the first."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0))


def _weekday(dates: Dates) -> Ints:
    """Monday is 0. The first of January 1970 was a Thursday."""
    return (dates.astype(np.int64) + 3) % 7


def _period_numbers(dates: Dates, period: str) -> Ints:
    """A number for each date's period, rising with time."""
    if period == "day":
        return dates.astype(np.int64)
    if period == "week":
        return _week_numbers(dates, dates)
    return dates.astype("datetime64[M]").astype(np.int64) // MONTHS[period]


def _week_numbers(dates: Dates, seen_from: Dates) -> Ints:
    """A number for each date's week, as the bar dated ``seen_from`` can tell it.

    Saturday or Sunday ends a week if the market has been open every day since Friday, and otherwise
    begins one.
    """
    weekday = _weekday(dates)
    was_open_day_before = np.isin(dates - DAY, seen_from) & (dates - DAY <= seen_from)
    was_open_two_days_before = np.isin(dates - 2 * DAY, seen_from)
    begins_on_saturday = (weekday == SATURDAY) & ~was_open_day_before
    begins_by_sunday = (weekday == SUNDAY) & ~(was_open_day_before & was_open_two_days_before)
    weeks_from_monday = (dates.astype(np.int64) + 3) // 7
    return np.asarray(weeks_from_monday + (begins_on_saturday | begins_by_sunday))


def _next_sessions(prices: Prices, dates: Dates) -> tuple[Dates, NDArray[np.timedelta64]]:
    """The date on which a bar is next due after each of ``dates``, and how early each one closes.

    A market of no known exchange is given New York's calendar for as long as it keeps to it.
    """
    days, day_of_bar = np.unique(dates, return_inverse=True)
    zones = {_exchange_zone(prices, ticker) for ticker in prices.tickers}
    next_days = []
    early_by = []
    for zone in zones:
        calendar = _calendar(zone or NEW_YORK, days)
        by_calendar = _next_in_calendar(calendar, days)
        if zone is None:
            by_calendar[~_keeps_holidays(calendar, days)] = np.datetime64("NaT", "D")
        is_known = ~np.isnat(by_calendar)
        next_days.append(np.where(is_known, by_calendar, _next_by_habit(days)))
        early_by.append(_early_by(calendar, days) * is_known)
    next_day = _after_long_bars(days, np.min(next_days, axis=0))
    return next_day[day_of_bar], np.min(early_by, axis=0)[day_of_bar]


def _exchange_zone(prices: Prices, ticker: str) -> str | None:
    listing = prices.listing(ticker)
    return NEVER_SHUTS if listing.round_the_clock else home_zone(ticker, listing)


def _calendar(zone: str, days: Dates) -> dict[dt.date, Session]:
    """The sessions of the zone's exchange, from the first of ``days`` to past the last."""
    first, last = pd.DatetimeIndex([days[0], days[-1] + RECENT_DAYS * DAY]).year
    calendar: dict[dt.date, Session] = {}
    for year in range(first, last + 1):
        calendar.update(sessions(zone, year))
    return calendar


def _next_in_calendar(calendar: dict[dt.date, Session], days: Dates) -> Dates:
    """The session after each day; NaT where the calendar does not cover it."""
    open_days = np.array([*sorted(calendar), "NaT"], "datetime64[D]")
    following = open_days[np.searchsorted(open_days[:-1], days, "right")]
    following[following - days > RECENT_DAYS * DAY] = np.datetime64("NaT", "D")
    return following


def _keeps_holidays(calendar: dict[dt.date, Session], days: Dates) -> Bools:
    """Whether a market of no known exchange has so far been shut on this calendar's holidays.

    A few stray bars, such as a vendor's, are allowed for.
    """
    open_days = np.array(sorted(calendar), "datetime64[D]")
    n_strays = np.cumsum(~np.isin(days, open_days))
    years = (days - days[0]) / (365 * DAY)
    return np.asarray(n_strays <= years / 2)


def _next_by_habit(days: Dates) -> Dates:
    """The next day of the week on which the market has lately been open.

    In its first week, it is taken to open from Monday to Friday and on any day that it has shown.
    """
    following = days + 7 * DAY
    for ahead in range(6, 0, -1):
        candidate = days + ahead * DAY
        weeks_back = range(1, RECENT_DAYS // 7 + 1)
        was_open = np.any([np.isin(candidate - 7 * n * DAY, days) for n in weeks_back], axis=0)
        is_untried = candidate - 7 * DAY < days[0]
        is_due = was_open | (is_untried & (_weekday(candidate) < SATURDAY))
        following = np.where(is_due, candidate, following)
    return following


def _after_long_bars(days: Dates, next_day: Dates) -> Dates:
    """Put ``next_day`` a whole bar on, where the bars so far have been weeks or months apart."""
    bar_days = np.r_[1, np.minimum.accumulate(np.diff(days) // DAY)]
    n_months = np.rint(bar_days / 30.4).astype(np.int64)
    months_on = (days.astype("datetime64[M]") + n_months).astype("datetime64[D]")
    next_day = np.where(bar_days >= 5, days + 7 * DAY, next_day)
    return np.where(bar_days >= 25, np.maximum(months_on, next_day), next_day)


def _early_by(calendar: dict[dt.date, Session], days: Dates) -> NDArray[np.timedelta64]:
    """How long before its usual close the exchange shuts on each day."""
    half_days = {
        day: session.usual_close - session.closes
        for day, session in calendar.items()
        if session.closes < session.usual_close
    }
    return np.array([half_days.get(day, 0) for day in days.tolist()], "timedelta64[s]")


def _ends_its_day(
    index: pd.DatetimeIndex, dates: Dates, early_by: NDArray[np.timedelta64]
) -> Bools:
    """Mark the bars that are as late as the last bar of the days before, less any early close."""
    if not is_intraday(index):
        return np.ones(len(index), bool)
    offset = index.tz_localize(None).to_numpy("datetime64[s]") - dates
    seconds = pd.Series(offset / np.timedelta64(1, "s"))
    usual_last = seconds.groupby(dates).max().rolling(5, min_periods=1).quantile(0.5, "higher")
    due_at = usual_last.shift().reindex(dates).to_numpy() - early_by / np.timedelta64(1, "s")
    return np.asarray(seconds >= due_at)
