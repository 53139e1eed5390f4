"""``Closes``: which bar's close first sees something that was published at a given time."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag.market.exchanges import sessions
from quantbag.market.listings import standard_offset
from quantbag.market.point_in_time import periods
from quantbag.market.point_in_time.periods import DAY, micros
from quantbag.market.prices import Listing
from quantbag.market.tabular.dates import Times
from quantbag.timing import Bools, Ints, is_intraday

HOUR = DAY // 24
MICROSECOND = pd.Timedelta(microseconds=1)
EARLIEST_LOCAL_CLOSE = 12 * HOUR
EARLIEST_UTC_CLOSE = 3 * HOUR
"""No market closes before these, so they stand in where a ticker's market is not known."""


@dataclass(frozen=True, eq=False)
class Closes:
    """The bars of the tickers of one market. Times are microseconds on that market's clock."""

    index: pd.DatetimeIndex
    listing: Listing = field(default_factory=Listing)

    @cached_property
    def intraday(self) -> bool:
        return is_intraday(self.index)

    @cached_property
    def zone(self) -> str | None:
        if self.intraday:
            return self.index.tz and (self.listing.timezone or str(self.index.tz))
        return self.listing.timezone

    @cached_property
    def months(self) -> int:
        """How many months a bar covers; 0 for shorter bars."""
        if self.intraday or len(self.index) < 2:
            return 0
        return periods.months_a_row(micros(self.index))

    @cached_property
    def times(self) -> Ints:
        """An intraday bar's stamp, or the date on which a longer one closes.

        March's bar may be stamped 1 March.
        """
        is_zoned = self.intraday and self.index.tz is not None
        times = micros(self.index.tz_convert(self.zone) if is_zoned else self.index)
        if self.months and periods.stamped_at_start(times):
            days = (periods.period_ends(times, self.months) // DAY).astype("M8[D]")
            return np.asarray(np.busday_offset(days, 0, "backward").astype(np.int64) * DAY)
        return np.maximum.accumulate(times)

    def on_or_after(self, dates: Ints) -> Ints:
        """Return the first row to close once each of these days has been traded.

        A monthly bar covers its last weekend.
        """
        if self.intraday:
            return self.times.searchsorted(dates + DAY)
        last_days = periods.month_end(self.times) if self.months else self.times
        return np.asarray(last_days.searchsorted(dates))

    def from_day(self, times: Ints) -> Ints:
        """Return the first row on or after each time, for what takes effect as a day begins."""
        return self.times.searchsorted(times if self.intraday else times // DAY * DAY)

    def up_to_day(self, times: Ints) -> Ints:
        """Return the row after the last one up to each time. A bare date covers its whole day."""
        return np.asarray(self.times.searchsorted(times + (DAY - 1) * (times % DAY == 0), "right"))

    def first_to_see(self, stamps: Times, bare: Bools) -> tuple[Ints, Ints]:
        """Return the first row that sees each moment or ``bare`` date, and its time here."""
        wall = micros(stamps.wall)
        next_day_rows = self.times.searchsorted(wall // DAY * DAY + DAY)
        if bare.all():
            return next_day_rows, wall
        local = wall
        if stamps.utc is not None:
            converted = stamps.utc.tz_localize("UTC").tz_convert(self.zone or "UTC")
            local = np.where(bare, wall, micros(converted))
        if not self.intraday:
            on_utc = stamps.utc is not None and self.zone is None
            rows = self._closing_times(on_utc=on_utc).searchsorted(local)
            return np.where(bare, next_day_rows, rows), local // DAY * DAY
        if stamps.utc is not None and self.index.tz:
            rows = micros(self.index.tz_convert(None)).searchsorted(micros(stamps.utc))
        else:
            rows = self.times.searchsorted(local)
        return np.where(bare, next_day_rows, rows), local

    def _closing_times(self, *, on_utc: bool) -> Ints:
        if self.listing.closes_utc is not None:
            return self.times + self._hours
        return self.times + (EARLIEST_UTC_CLOSE if on_utc else EARLIEST_LOCAL_CLOSE)

    @cached_property
    def _hours(self) -> Ints:
        """How long after midnight each daily bar closes; earlier on a known half-day."""
        assert self.listing.closes_utc is not None
        usual = round((self.listing.closes_utc + standard_offset(self.zone or "UTC")) * HOUR)
        zone = None if self.listing.round_the_clock else self.zone
        days = (self.times // DAY).astype("M8[D]").tolist()
        calendar = (sessions(zone, day.year).get(day) for day in days)
        return np.array(
            [session.closes // MICROSECOND if session else usual for session in calendar]
        )
