"""When a ticker's bars open and close, and so by when a decision must be published.

Where the hours are not known, a deadline errs early.
"""

import datetime as dt
from collections.abc import Hashable
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.market import Prices, exchanges
from quantbag.market.exchanges import NEW_YORK
from quantbag.market.listings import home_zone, zone_by_name
from quantbag.market.yahoo.calendar import DAY, HOUR, Market, midnight

RECENT_BARS = 2000
A_YEAR_OF_BARS = 260
FEWEST_BARS = 10
"""Fewer than this do not show a ticker's week, so the panel's bars stand in for them."""
SHORTEST_SESSION = 3.5 * HOUR
EARLIEST_OPEN = 8 * HOUR
LONGEST_LEAD = 7.5 * HOUR
EARLIEST_ZONE = "Pacific/Kiritimati"
_PERIODS = {"W": 25 * DAY, "M": 80 * DAY, "Q": dt.timedelta.max}
GRACE = DAY
GRACE_WITH_UNKNOWN_HOLIDAYS = 5 * DAY
"""How long after its close a bar may take to reach a file."""
GRACE_WITH_ENDED_CALENDAR = 10 * DAY
"""The calendars that end are those of lunar holidays, which may shut an exchange for nine days."""


class PanelHours(dict[str, "Hours"]):
    """Each ticker's ``Hours``, made when first asked for.

    They take milliseconds, so tickers with the same listing and recent bars share them.
    """

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._shared: dict[Hashable, Hours] = {}
        self._has_bar = prices.close.notna().to_numpy()

    def rows_of(self, ticker: str) -> timing.Ints:
        """Give the rows of a ticker's bars."""
        return np.flatnonzero(self._has_bar[:, self._prices.close.columns.get_loc(ticker)])

    def __missing__(self, ticker: str) -> "Hours":
        recent = self.rows_of(ticker)[-RECENT_BARS:]
        likeness = (self._prices.listing(ticker), zone_by_name(ticker), recent.tobytes())
        if likeness not in self._shared:
            self._shared[likeness] = Hours(self._prices, ticker)
        self[ticker] = self._shared[likeness]
        return self[ticker]


class Hours:
    """One ticker's hours, from its exchange's calendar, its listing and its recent bars.

    Every answer is in UTC.
    """

    def __init__(self, prices: Prices, ticker: str) -> None:
        self._listing = prices.listing(ticker)
        self._intraday = prices.intraday
        traded = prices.index[prices.close[ticker].notna().to_numpy()]
        bars = (traded if len(traded) >= FEWEST_BARS else prices.index)[-RECENT_BARS:]
        local = bars.tz_localize(None)
        self._local_bars = local
        self._step = (bars[1:] - bars[:-1]).median().to_pytimedelta() if len(bars) > 1 else DAY
        self._long = self._step >= 5 * DAY
        weekdays = set(local.day_of_week.unique())
        if self._long:
            weekdays = set(range(7 if self._listing.round_the_clock else 5))
        self._zone = (
            bars.tz or self._listing.timezone or (EARLIEST_ZONE if self._intraday else "UTC")
        )
        hours = pd.to_timedelta(local.values - local.values.astype("datetime64[D]"))
        # A calendar's dates and hours are on the exchange's clock, so it cannot serve stamps in
        # another zone.
        same_clock = bars.tz is None or str(bars.tz) == self._listing.timezone
        home = home_zone(ticker, self._listing)
        self._exchange_is_known = home in (NEW_YORK, zone_by_name(ticker))
        self._market = Market(
            timezone=(same_clock and home) or "UTC",
            kind="CRYPTOCURRENCY" if self._listing.round_the_clock else None,
            weekdays=tuple(weekdays),
            opens=hours.min(),
            closes=hours.max() + self._step if self._intraday else DAY,
        )

    def next_open(self, bar: pd.Timestamp, seen: pd.Timestamp | None = None) -> pd.Timestamp:
        """When the bar after ``bar`` opens.

        An intraday bar ``seen`` before it can be over is stamped by its end.
        """
        start = self._next_bar(bar)
        listing = self._listing
        if self._intraday:
            by_its_end = seen is not None and seen < self._utc(bar.tz_localize(None) + self._step)
            return self._utc(start - self._step if by_its_end else start)
        session = self._market.session_on(start)
        if session:
            return self._utc(start + session.opens)
        if listing.closes_utc is None:
            return self._utc(start)
        close = pd.Timestamp(start + listing.closes_utc * HOUR, tz="UTC")
        if listing.round_the_clock:
            return min(close - DAY, self._utc(start))
        return min(close - LONGEST_LEAD, self._utc(start + EARLIEST_OPEN))

    def due(self, opens: pd.Timestamp, fill: timing.Fill) -> pd.Timestamp:
        """When an order fills on the bar that ``opens`` then."""
        if fill == "next_open":
            return opens
        listing = self._listing
        local = opens.tz_convert(self._market.timezone).tz_localize(None)
        session = self._market.session_on(local)
        left = midnight(local) + session.closes - local if session else -DAY
        if left > dt.timedelta(0):  # The close cuts a session's last intraday bar short.
            return opens + (min(self._step, left) if self._intraday else left)
        if not self._intraday:
            return opens + (20 * HOUR if listing.round_the_clock else SHORTEST_SESSION)
        if listing.closes_utc is None:
            return opens + self._step
        close = opens.normalize() + listing.closes_utc * HOUR - self._summer_time(opens)
        return opens + min(self._step, (close - opens) % DAY or DAY)

    def is_overdue(self, bar: pd.Timestamp, now: pd.Timestamp) -> bool:
        """Whether the bar after ``bar`` ended so long ago that a file which lacks it has stopped
        growing.
        """
        start = self._next_bar(bar)
        end = self._utc(start + self._step if self._intraday else self._last_day(start) + DAY)
        if exchanges.has_run_out(self._market.timezone, start.year):
            return bool(now > end + GRACE_WITH_ENDED_CALENDAR)
        known = self._keeps_holidays or self._listing.round_the_clock
        return bool(now > end + (GRACE if known else GRACE_WITH_UNKNOWN_HOLIDAYS))

    def span(self, bar: pd.Timestamp) -> tuple[pd.Timestamp, pd.Timestamp]:
        """Give a time by which a bar has begun, and the time from which it is final."""
        start = bar.tz_localize(None).to_pydatetime()
        if self._intraday:
            session = self._market.session_on(start)
            if session and self._is_stamped_by_end(session):
                return self._utc(start - self._step), self._utc(start)
            end = start + self._step
            if session and start < midnight(start) + session.closes < end:
                end = midnight(start) + session.closes  # The close cuts the last bar short.
            return self._utc(start), self._utc(end)
        day = midnight(start)
        # Weeks that end on another day than Friday or Sunday are stamped by that end.
        usual_weekday = self._local_bars.day_of_week.value_counts().index[0]
        if self._long and not (self._step < 25 * DAY and 0 < usual_weekday < 4):
            day = self._last_day(start)
            while day.weekday() not in self._market.weekdays or self._market.is_holiday(day):
                day -= DAY
        return self._utc(min(day, midnight(start))), self._close_of(day)

    def session(self, day: pd.Timestamp) -> tuple[pd.Timestamp, pd.Timestamp]:
        """Give a time by which a day's trading has not begun, and its close."""
        start = day.to_pydatetime()
        closes = self._close_of(start)
        session = self._market.session_on(start)
        if self._listing.round_the_clock:
            return closes - DAY, closes
        return self._utc(start + session.opens) if session else closes - LONGEST_LEAD, closes

    def _close_of(self, day: dt.datetime) -> pd.Timestamp:
        """Return a day's close in UTC. With no known zone it is New York's, which is latest."""
        listing = self._listing
        if listing.closes_utc is None:
            return (pd.Timestamp(day) + 16 * HOUR).tz_localize(NEW_YORK).tz_convert("UTC")
        session = None if listing.round_the_clock else self._market.session_on(day)
        if session:
            return self._utc(day + session.closes)
        close = pd.Timestamp(day + listing.closes_utc * HOUR, tz="UTC")
        return close - self._summer_time(close)

    def _summer_time(self, moment: pd.Timestamp) -> dt.timedelta:
        return moment.tz_convert(self._listing.timezone or "UTC").dst() or dt.timedelta(0)

    def _is_stamped_by_end(self, session: exchanges.Session) -> bool:
        """Whether no bar bears the time of the open, and some bear that of the close."""
        last_stamp = self._market.closes - self._step
        return self._market.opens > session.opens and last_stamp == session.usual_close

    def lacks_a_bar(self, bar: pd.Timestamp, newest: pd.Timestamp, now: pd.Timestamp) -> bool:
        """Whether a ticker whose prices end at ``bar`` should by now have had another, dated
        ``newest`` or before.
        """
        start = self._next_bar(bar)
        return bool(
            start <= newest.tz_localize(None) and self.due(self.next_open(bar), "next_close") <= now
        )

    def is_in_the_future(self, bar: pd.Timestamp, now: pd.Timestamp) -> bool:
        """Whether ``bar`` cannot exist yet.

        A stamp may be a bar's end, and a finished week's may be its Sunday.
        """
        zone = bar.tz or self._listing.timezone or EARLIEST_ZONE
        local = now.tz_convert(zone).tz_localize(None)
        stamp = bar.tz_localize(None)
        if self._long:
            stamp = pd.offsets.BDay().rollback(stamp)
        return bool(stamp > local + (self._step if self._intraday else dt.timedelta(0)))

    @cached_property
    def _keeps_holidays(self) -> bool:
        """A time zone may hold several exchanges.

        A bar on a holiday of the main one shows that it is another.
        """
        days = self._local_bars[-A_YEAR_OF_BARS:].normalize().unique().to_pydatetime()
        market = self._market
        trusted = self._exchange_is_known or self._long
        return market.knows_holidays(days[-1]) and (
            trusted or not any(map(market.is_holiday, days))
        )

    def _next_bar(self, bar: pd.Timestamp) -> dt.datetime:
        start = bar.tz_localize(None).to_pydatetime()
        if self._intraday:
            return self._market.first_bar_from(
                start + self._step, self._step, skip_holidays=self._keeps_holidays
            )
        return self._market.first_bar_from(
            self._last_day(start) + DAY, DAY, skip_holidays=self._keeps_holidays
        )

    def _last_day(self, day: dt.datetime) -> dt.datetime:
        """Of the bar that holds ``day``.

        A week's or a month's bar may bear its first date or its last.
        """
        if not self._long:
            return midnight(day)
        period = next(name for name, longest in _PERIODS.items() if self._step < longest)
        return midnight(pd.Period(day, period).end_time)

    def _utc(self, moment: dt.datetime) -> pd.Timestamp:
        return (
            pd.Timestamp(moment)
            .tz_localize(self._zone, ambiguous=True, nonexistent="shift_backward")
            .tz_convert("UTC")
        )
