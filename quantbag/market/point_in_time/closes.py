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
        return (
            0 if self.intraday or len(self.index) < 2 else periods.months_a_row(micros(self.index))
        )

    @cached_property
    def times(self) -> Ints:
        """An intraday bar's stamp, or the date on which a longer one closes: March's bar may be
        stamped 1 March.
        """
        times = micros(
            self.index.tz_convert(self.zone) if self.index.tz and self.intraday else self.index
        )
        if self.months and periods.stamped_at_start(times):
            days = (periods.period_ends(times, self.months) // DAY).astype("M8[D]")
            return np.asarray(np.busday_offset(days, 0, "backward").astype(np.int64) * DAY)
        return np.maximum.accumulate(times)

    def on_or_after(self, dates: Ints) -> Ints:
        """The first row to close once each of these days has been traded.

        A monthly bar covers its last weekend.
        """
        if self.intraday:
            return self.times.searchsorted(dates + DAY)
        return np.asarray(
            (periods.month_end(self.times) if self.months else self.times).searchsorted(dates)
        )

    def from_day(self, times: Ints) -> Ints:
        """The first row on or after each time, for what takes effect as a day begins."""
        return self.times.searchsorted(times if self.intraday else times // DAY * DAY)

    def up_to_day(self, times: Ints) -> Ints:
        """The row after the last one up to each time. A bare date covers its whole day."""
        return np.asarray(self.times.searchsorted(times + (DAY - 1) * (times % DAY == 0), "right"))

    def first_to_see(self, stamps: Times, bare: Bools) -> tuple[Ints, Ints]:
        """For each moment, or ``bare`` date, the first row that sees it, and its time as ``times``
        are.
        """
        wall = micros(stamps.wall)
        rows = self.times.searchsorted(wall // DAY * DAY + DAY)
        if bare.all():
            return rows, wall
        local = wall
        on_utc = stamps.utc is not None and self.zone is None
        if stamps.utc is not None:
            local = np.where(
                bare, wall, micros(stamps.utc.tz_localize("UTC").tz_convert(self.zone or "UTC"))
            )
        if self.intraday and stamps.utc is not None and self.index.tz:
            return np.where(
                bare, rows, micros(self.index.tz_convert(None)).searchsorted(micros(stamps.utc))
            ), local
        if self.intraday:
            return np.where(bare, rows, self.times.searchsorted(local)), local
        if self.listing.closes_utc is None:
            closes = self.times + (EARLIEST_UTC_CLOSE if on_utc else EARLIEST_LOCAL_CLOSE)
        else:
            closes = self.times + self._hours
        return np.where(bare, rows, closes.searchsorted(local)), local // DAY * DAY

    @cached_property
    def _hours(self) -> Ints:
        """How long after midnight each daily bar closes: early on a half-day, where the calendar is
        known.
        """
        assert self.listing.closes_utc is not None
        usual = round((self.listing.closes_utc + standard_offset(self.zone or "UTC")) * HOUR)
        zone = None if self.listing.round_the_clock else self.zone
        days = (self.times // DAY).astype("M8[D]").tolist()
        known = (sessions(zone, day.year).get(day) for day in days)
        return np.array([each.closes // MICROSECOND if each else usual for each in known])
