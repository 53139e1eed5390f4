"""The time of day by which a decision must be published to get its fill. Where it is unsure, it errs early."""

import datetime as dt

import pandas as pd

from quantbag import timing
from quantbag.market import Prices
from quantbag.market.listings import NEW_YORK
from quantbag.market.yahoo.calendar import DAY, HOUR, Market, midnight

RECENT_BARS = 2000
SHORTEST_SESSION = 3.5 * HOUR
EARLIEST_OPEN, LONGEST_LEAD, NEW_YORK_OPEN = 8 * HOUR, 7.5 * HOUR, 9.5 * HOUR
EARLIEST_ZONE = "Pacific/Kiritimati"


class Hours:
    """One ticker's hours, as far as its listing and its recent bars show them. Every answer is in UTC."""

    def __init__(self, prices: Prices, ticker: str) -> None:
        self._listing, self._intraday = prices.listing(ticker), prices.intraday
        own = prices.index[prices.close[ticker].notna().to_numpy()]
        bars = (own if len(own) > 1 else prices.index)[-RECENT_BARS:]
        local = bars.tz_localize(None)
        self._step = (bars[1:] - bars[:-1]).median().to_pytimedelta()
        self._long = self._step >= 5 * DAY
        weekdays = set(range(7 if self._listing.round_the_clock else 5)) if self._long else set(local.day_of_week)
        self._zone = bars.tz or self._listing.timezone or (EARLIEST_ZONE if self._intraday else "UTC")
        hours = local - local.normalize()
        self._market = Market(
            timezone=self._listing.timezone or "UTC",
            kind="CRYPTOCURRENCY" if self._listing.round_the_clock else None,
            weekdays=tuple(weekdays),
            opens=hours.min(),
            closes=hours.max() + self._step if self._intraday else DAY,
        )

    def next_open(self, bar: pd.Timestamp, seen: pd.Timestamp | None = None) -> pd.Timestamp:
        """When the bar after ``bar`` opens. An intraday bar ``seen`` before it can be over is stamped by its end."""
        start = bar.tz_localize(None).to_pydatetime()
        if self._intraday:
            stamp = self._market.first_bar_from(start + self._step, self._step, skip_holidays=True)
            by_its_end = seen is not None and seen < self._utc(start + self._step)
            return self._utc(stamp - self._step if by_its_end else stamp)
        # A week's or a month's bar may bear its first date or its last.
        end = bar.to_period("M" if self._step >= 25 * DAY else "W").end_time if self._long else start
        day = self._market.first_bar_from(midnight(end) + DAY, DAY, skip_holidays=True)
        listing = self._listing
        if listing.closes_utc is None:
            return self._utc(day)
        close = pd.Timestamp(day + listing.closes_utc * HOUR, tz="UTC")
        if listing.round_the_clock:
            return min(close - DAY, self._utc(day))
        if listing.timezone == NEW_YORK:
            return self._utc(day + NEW_YORK_OPEN)
        return min(close - LONGEST_LEAD, self._utc(day + EARLIEST_OPEN))

    def due(self, opens: pd.Timestamp, fill: timing.Fill) -> pd.Timestamp:
        """When an order fills on the bar that ``opens`` then."""
        if fill == "next_open":
            return opens
        listing = self._listing
        if not self._intraday:
            return opens + (20 * HOUR if listing.round_the_clock else SHORTEST_SESSION)
        if listing.closes_utc is None:
            return opens + self._step
        # The close cuts a session's last bar short.
        close = opens.normalize() + listing.closes_utc * HOUR - opens.tz_convert(listing.timezone or "UTC").dst()
        return opens + min(self._step, (close - opens) % DAY or DAY)

    def _utc(self, moment: dt.datetime) -> pd.Timestamp:
        return (
            pd.Timestamp(moment).tz_localize(self._zone, ambiguous=True, nonexistent="shift_backward").tz_convert("UTC")
        )
