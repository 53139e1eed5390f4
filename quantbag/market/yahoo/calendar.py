"""When an exchange's bars open and finish, and whether the newest one is as new as it should be.

Times here are naive, on the exchange's own clock. A bar is named by its start, and a daily bar by its midnight.
``step`` is the length of a bar.
"""

from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
from pandas.tseries import holiday
from pydantic import BaseModel, ConfigDict

from quantbag import timing

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
LONGEST_HOLIDAY, SHORTEST_HALT = 3, 6  # in sessions

Freshness = Literal["current", "unsure", "stale", "ended"]
"""``unsure``: bars are missing, as they would be on a holiday or a delayed feed. ``ended``: the ticker has stopped."""


class Market(BaseModel):
    """What one reply from Yahoo says of a ticker's market."""

    model_config = ConfigDict(frozen=True)

    timezone: str
    currency: str | None = None
    kind: str | None = None
    weekdays: tuple[int, ...] = (0, 1, 2, 3, 4)
    opens: timedelta = timedelta(0)
    closes: timedelta = DAY
    session: date | None = None
    """The session that Yahoo called current."""
    last_trade: datetime | None = None

    @property
    def never_closes(self) -> bool:
        return self.kind == "CRYPTOCURRENCY"

    @property
    def round_the_clock(self) -> bool:
        return self.closes - self.opens >= 20 * HOUR

    @property
    def delay(self) -> timedelta:
        """How long after a bar's end Yahoo may still change it: feeds lag by up to 20 minutes, and auctions run on."""
        return 2 * MINUTE if self.never_closes else 30 * MINUTE

    @property
    def american(self) -> bool:
        return self.timezone in ("America/New_York", "America/Chicago") and not self.never_closes

    @property
    def stopped_early(self) -> bool:
        """Whether the last trade came well before the current session's close. Futures end their week early."""
        if self.session is None or self.last_trade is None:
            return False
        quiet = HOUR
        if self.round_the_clock and not self.never_closes:
            quiet = 11 * HOUR if self.kind == "FUTURE" and self.session.weekday() == 4 else 4 * HOUR
        return self.last_trade < midnight(self.session) + self.closes - quiet

    def local(self, moment: datetime) -> datetime:
        """A moment on the exchange's clock; a naive one is taken to be on it already."""
        return moment.astimezone(ZoneInfo(self.timezone)).replace(tzinfo=None) if moment.tzinfo else moment

    def utc(self, moment: datetime) -> datetime:
        return moment.replace(tzinfo=ZoneInfo(self.timezone)).astimezone(UTC)

    def bar_opens(self, bar: datetime, step: timedelta) -> datetime:
        return bar + self.opens if step == DAY else bar

    def bar_ends(self, bar: datetime, step: timedelta) -> datetime:
        """When a bar is over. A daily bar includes the wait for its final prices."""
        close = midnight(bar) + self.closes
        if step == DAY:
            return close + self.delay
        return min(bar + step, close) if bar < close else bar + step

    def first_bar_from(self, moment: datetime, step: timedelta, *, skip_holidays: bool = False) -> datetime:
        """The first bar that the exchange's week and hours allow at or after ``moment``."""
        day = midnight(moment)
        if moment >= day + self.closes:
            day += DAY
        while day.weekday() not in self.weekdays or (skip_holidays and self.american and _is_us_holiday(day)):
            day += DAY
        return day if step == DAY else max(moment, day + self.opens)

    def first_unfinished(self, now: datetime, step: timedelta) -> datetime:
        """The earliest bar that cannot be over by ``now``."""
        if step < DAY:
            moment = self.first_bar_from(now, step)
            return moment - (moment - midnight(moment) - self.opens) % step
        bar = self.first_bar_from(midnight(now) - 2 * DAY, step)
        while self.bar_ends(bar, step) <= now:
            bar = self.first_bar_from(bar + DAY, step)
        return bar

    def freshness(self, last_bar: datetime, now: datetime, step: timedelta, *, resumed: bool = False) -> Freshness:
        """Judge a history that ends at ``last_bar``. ``resumed`` says that a later bar is under way, with none between.

        A missing session is stale if the ticker traded in it, if Yahoo lists it as a session, or if it is no US
        holiday. Elsewhere holidays are not known, and a few missing sessions get the benefit of the doubt.
        """
        unfinished = self.first_unfinished(now, step)
        expected = self.first_bar_from(last_bar + step, step, skip_holidays=True)
        traded = max(self.last_trade or last_bar, last_bar)
        if step < DAY and expected < unfinished:
            pause = self._longest_pause(last_bar)
            close = midnight(last_bar) + self.closes
            if expected < close and now >= close + self.delay:
                # The session is over. Once Yahoo has moved on, only the last trade shows if it was a half day.
                ended = close if self.session == last_bar.date() else traded
                if midnight(ended) == midnight(last_bar) and ended - expected > pause + step:
                    return "stale"
                expected = self.first_bar_from(close, step, skip_holidays=True)
            if expected < unfinished and now - self.bar_ends(expected, step) <= pause:
                return "unsure"
        if expected >= unfinished:
            return "current"

        calendar_is_live = self.session is not None and now.date() - self.session <= 4 * DAY
        halted = calendar_is_live and self._sessions(traded + DAY, unfinished) >= SHORTEST_HALT
        if halted or now - traded >= timing.WRITE_OFF:
            return "ended"
        missed = self._sessions(expected, unfinished)
        if resumed and missed <= 2 * LONGEST_HOLIDAY + 1:
            return "unsure"
        listed = self.session is not None and (
            expected.date() <= self.session and self.bar_opens(midnight(self.session), DAY) < unfinished
        )
        was_open = listed or self.american or self.never_closes or traded >= self.bar_opens(expected, step)
        return "stale" if was_open or missed > LONGEST_HOLIDAY else "unsure"

    def _sessions(self, first: datetime, stop: datetime) -> int:
        return int(np.busday_count(first.date(), stop.date(), [day in self.weekdays for day in range(7)]))

    def _longest_pause(self, bar: datetime) -> timedelta:
        """How long intraday bars may fail to come: the delay, an Asian lunch, or the early Friday of futures."""
        if self.round_the_clock and not self.never_closes:
            return 8 * HOUR if bar.weekday() == 4 else 2 * HOUR
        return 3 * HOUR if self.timezone.startswith("Asia/") else self.delay


def midnight(moment: date) -> datetime:
    return datetime.combine(moment, time())


def _is_us_holiday(day: datetime) -> bool:
    return day.date() in _us_holidays(day.year)


@cache
def _us_holidays(year: int) -> frozenset[date]:
    """The days on which US stock exchanges close every year."""
    rules = [
        holiday.Holiday("New Year", month=1, day=1, observance=holiday.sunday_to_monday),
        holiday.USMartinLutherKingJr,
        holiday.USPresidentsDay,
        holiday.GoodFriday,
        holiday.USMemorialDay,
        holiday.Holiday("Juneteenth", month=6, day=19, start_date="2022-01-01", observance=holiday.nearest_workday),
        holiday.Holiday("Independence Day", month=7, day=4, observance=holiday.nearest_workday),
        holiday.USLaborDay,
        holiday.USThanksgivingDay,
        holiday.Holiday("Christmas", month=12, day=25, observance=holiday.nearest_workday),
    ]
    return frozenset(day.date() for rule in rules for day in rule.dates(f"{year}-01-01", f"{year}-12-31"))
