"""When an exchange's bars open and finish, and whether the newest one is as new as it should be.

Times here are naive, on the exchange's own clock. A bar is named by its start, and a daily bar by
its midnight. ``step`` is the length of a bar.
"""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict

from quantbag import timing
from quantbag.market import exchanges

MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
LONGEST_HOLIDAY = 3
SHORTEST_HALT = 6
"""Both count sessions."""
FUND_WAIT = 17 * HOUR
"""How long after the close a mutual fund's price may come: until the next morning.

It usually takes four hours.
"""

Freshness = Literal["current", "unsure", "stale", "ended"]
"""``unsure``: bars are missing, as they would be on a holiday or a delayed feed.

``ended``: the ticker has stopped.
"""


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
        """How long after a bar's end Yahoo may still change it: feeds lag, and auctions run on."""
        return 2 * MINUTE if self.never_closes else 30 * MINUTE

    @property
    def stopped_early(self) -> bool:
        """Whether the last trade came well before the current session's close.

        Futures end their week early.
        """
        if self.session is None or self.last_trade is None:
            return False
        quiet = HOUR
        if self.round_the_clock and not self.never_closes:
            quiet = 11 * HOUR if self.kind == "FUTURE" and self.session.weekday() == 4 else 4 * HOUR
        return self.last_trade < self.close_of(self.session) - quiet

    def knows_holidays(self, day: date) -> bool:
        return bool(self._calendar(day))

    def is_holiday(self, day: date) -> bool:
        return self.knows_holidays(day) and self.session_on(day) is None

    def session_on(self, day: date) -> exchanges.Session | None:
        """Return the day's hours in the exchange's calendar; None if it is shut or not known."""
        return self._calendar(day).get(date(day.year, day.month, day.day))

    def close_of(self, day: date) -> datetime:
        """Return when the day's session closes.

        A ticker may keep other hours than its exchange, so the calendar is asked only about
        half-days.
        """
        closes = self.closes
        session = None if self.round_the_clock else self.session_on(day)
        if session:
            described = self.session and self.session_on(self.session)
            if described and described.closes < described.usual_close:
                # Yahoo's hours were those of a half-day.
                closes = max(closes, session.usual_close)
            if session.closes < session.usual_close and closes <= session.usual_close + HOUR:
                closes = min(closes, session.closes)
        return midnight(day) + closes

    def awaits_fund_price(self, last_bar: datetime, now: datetime) -> bool:
        """Tell whether this is a mutual fund whose next price may yet come in the usual way."""
        if self.kind != "MUTUALFUND":
            return False
        next_bar = self.first_bar_from(last_bar + DAY, DAY, skip_holidays=True)
        return now < self.close_of(next_bar) + FUND_WAIT

    def local(self, moment: datetime) -> datetime:
        """Put a moment on the exchange's clock; a naive one is taken to be on it already."""
        if moment.tzinfo is None:
            return moment
        return moment.astimezone(ZoneInfo(self.timezone)).replace(tzinfo=None)

    def utc(self, moment: datetime) -> datetime:
        return moment.replace(tzinfo=ZoneInfo(self.timezone)).astimezone(UTC)

    def bar_opens(self, bar: datetime, step: timedelta) -> datetime:
        return bar + self.opens if step == DAY else bar

    def bar_ends(self, bar: datetime, step: timedelta) -> datetime:
        """Return when a bar is over. A daily bar includes the wait for its final prices."""
        close = self.close_of(bar)
        if step == DAY:
            return close + self.delay
        return min(bar + step, close) if bar < close else bar + step

    def first_bar_from(
        self, moment: datetime, step: timedelta, *, skip_holidays: bool = False
    ) -> datetime:
        """Return the first bar that the exchange's week and hours allow at or after ``moment``."""
        day = midnight(moment)
        if moment >= self.close_of(day):
            day += DAY
        while day.weekday() not in self.weekdays or (skip_holidays and self.is_holiday(day)):
            day += DAY
        return day if step == DAY else max(moment, day + self.opens)

    def first_unfinished(self, now: datetime, step: timedelta) -> datetime:
        """Return the earliest bar that cannot be over by ``now``."""
        if step < DAY:
            moment = self.first_bar_from(now, step)
            return moment - (moment - midnight(moment) - self.opens) % step
        bar = self.first_bar_from(midnight(now) - 2 * DAY, step)
        while self.bar_ends(bar, step) <= now:
            bar = self.first_bar_from(bar + DAY, step)
        return bar

    def freshness(
        self, last_bar: datetime, now: datetime, step: timedelta, *, resumed: bool = False
    ) -> Freshness:
        """Judge a history that ends at ``last_bar``.

        ``resumed`` says that a later bar is under way, with none between.

        A missing session is stale if the ticker traded in it, if Yahoo lists it as a session, or if
        the exchange's calendar does. Where there is no calendar, a few missing sessions get the
        benefit of the doubt.
        """
        unfinished = self.first_unfinished(now, step)
        expected = self.first_bar_from(last_bar + step, step, skip_holidays=True)
        traded = max(self.last_trade or last_bar, last_bar)
        if step < DAY and expected < unfinished:
            pause = self._longest_pause(last_bar)
            close = self.close_of(last_bar)
            if expected < close and now >= close + self.delay:
                # The session is over. Once Yahoo has moved on, only the last trade shows if it was
                # a half day.
                ended = close if self.session == last_bar.date() else traded
                if midnight(ended) == midnight(last_bar) and ended - expected > pause + step:
                    return "stale"
                expected = self.first_bar_from(close, step, skip_holidays=True)
            if expected < unfinished and now - self.bar_ends(expected, step) <= pause:
                return "unsure"
        if expected >= unfinished:
            return "current"
        if self.awaits_fund_price(last_bar, now):
            return "unsure"

        calendar_is_live = self.session is not None and now.date() - self.session <= 4 * DAY
        if now - traded >= timing.WRITE_OFF or (
            calendar_is_live and self._sessions(traded + DAY, unfinished) >= SHORTEST_HALT
        ):
            return "ended"
        missed = self._sessions(expected, unfinished)
        if resumed and missed <= 2 * LONGEST_HOLIDAY + 1:
            return "unsure"
        listed = self.session is not None and (
            expected.date() <= self.session
            and self.bar_opens(midnight(self.session), DAY) < unfinished
        )
        known = self.knows_holidays(expected) or self.never_closes
        was_open = listed or known or traded >= self.bar_opens(expected, step)
        return "stale" if was_open or missed > LONGEST_HOLIDAY else "unsure"

    def _sessions(self, first: datetime, stop: datetime) -> int:
        days = (first + number * DAY for number in range((stop.date() - first.date()).days))
        return sum(day.weekday() in self.weekdays and not self.is_holiday(day) for day in days)

    def _calendar(self, day: date) -> Mapping[date, exchanges.Session]:
        """Return the exchange's sessions. Coins and currencies have none, whatever their zone."""
        if self.never_closes or self.kind == "CURRENCY":
            return {}
        return exchanges.sessions(self.timezone, day.year)

    def _longest_pause(self, bar: datetime) -> timedelta:
        """Return how long intraday bars may fail to come: a delay, a lunch or an early Friday."""
        if self.round_the_clock and not self.never_closes:
            return 8 * HOUR if bar.weekday() == 4 else 2 * HOUR
        return 3 * HOUR if self.timezone.startswith("Asia/") else self.delay


def midnight(moment: date) -> datetime:
    return datetime.combine(moment, time())
