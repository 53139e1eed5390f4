"""What a caller asks of Yahoo: a bar length and a range, checked before any request is made."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.prices import When
from quantbag.market.yahoo.calendar import DAY, MINUTE, Market, midnight
from quantbag.market.yahoo.chart import FEEDS, Feed

# Yahoo adjusts a weekly or monthly bar as a whole, even for an event inside it, so these are built
# from shorter bars.
BUILT_FROM = {"30m": "15m", "1wk": "1d", "1mo": "1d", "3mo": "1d"}
_LONGEST_BUILT_BAR = {"30m": 30 * MINUTE, "1wk": 7 * DAY, "1mo": 31 * DAY, "3mo": 92 * DAY}
INTERVALS = ("1m", "2m", "5m", "15m", "30m", "1h", "90m", "1d", "1wk", "1mo", "3mo")
INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Range:
    """Bars of one length that start from ``start`` to ``end``, inclusive.

    Naive times are on the exchange's clock.
    """

    interval: str
    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def of(cls, interval: str, start: When | None = None, end: When | None = None) -> Self:
        interval = "1h" if interval == "60m" else interval
        if interval not in INTERVALS:
            raise DataError(
                f"Yahoo has no interval {interval!r}. Use one of {', '.join(INTERVALS)}."
            )
        daily = cls(interval).feed.step == DAY
        first = None if start is None else _span("start", start, daily)[0]
        last = None if end is None else _span("end", end, daily)[1]
        if first and last and first.replace(tzinfo=None) > last.replace(tzinfo=None):
            raise DataError(f"The start, {start}, is after the end, {end}. Swap them.")
        return cls(interval, first, last)

    @property
    def feed(self) -> Feed:
        """The bars that are downloaded and cached."""
        return FEEDS[BUILT_FROM.get(self.interval, self.interval)]

    def __str__(self) -> str:
        edges = (
            f" {word} {self.show(edge)}"
            for word, edge in (("from", self.start), ("up to", self.end))
            if edge
        )
        return f"{self.interval} bars{''.join(edges)}"

    def show(self, moment: datetime) -> str:
        return f"{moment:%Y-%m-%d}" if self.feed.step == DAY else f"{moment:%Y-%m-%d %H:%M}"

    def remedy(self) -> str:
        if self.feed.reach:
            return (
                f"It keeps {self.interval} bars for {self.feed.reach.days + 1} days; change the "
                "range or interval."
            )
        return "Check the ticker, or change the range."

    def first(self, market: Market) -> datetime | None:
        return None if self.start is None else market.local(self.start)

    def stop(self, market: Market, now: datetime) -> datetime:
        """Return the time before which every cached bar is needed.

        It is never past what can have finished by ``now``.
        """
        possible = self.bar_of(market.first_unfinished(now, self.feed.step), market)
        if self.end is None:
            return possible
        return min(possible, self.after(market.local(self.end), market))

    def bars_of(self, times: pd.DatetimeIndex, market: Market) -> pd.DatetimeIndex:
        """Return the start of the bar that each cached bar is part of."""
        if self.interval not in BUILT_FROM:
            return times
        if self.interval == "30m":
            return times - (times - times.normalize() - market.opens) % (30 * MINUTE)
        week = "W-SAT" if 6 in market.weekdays and 5 not in market.weekdays else "W-SUN"
        periods = times.to_period({"1wk": week, "1mo": "M", "3mo": "Q"}[self.interval])
        return periods.start_time.as_unit("us")

    def bar_of(self, moment: datetime, market: Market) -> datetime:
        bar: datetime = self.bars_of(pd.DatetimeIndex([moment]), market)[0].to_pydatetime()
        return bar

    def after(self, moment: datetime, market: Market) -> datetime:
        """Return the earliest start of a bar later than the one that holds ``moment``."""
        step = self.feed.step
        if self.interval in BUILT_FROM:
            longest = _LONGEST_BUILT_BAR[self.interval]
            return self.bar_of(self.bar_of(moment, market) + longest, market)
        if step == DAY:
            return midnight(moment) + DAY
        return moment - (moment - midnight(moment) - market.opens) % step + step


def _span(name: str, when: When, daily: bool) -> tuple[datetime, datetime]:
    """Return the first and last instants of a year, month, day or time.

    Only the order year, month, day is read.
    """
    text = str(when).strip()
    try:
        if not re.match(r"(1[89]|2\d)\d\d($|[-/.]\d|\d{4}$)", text):
            raise ValueError(text)
        stamp = pd.Timestamp(text)
        first: datetime = stamp.to_pydatetime(warn=False)
        if re.fullmatch(r"\d{4}([-/.]\d\d?)?", text):
            return first, (pd.Period(text) + 1).start_time.to_pydatetime() - INSTANT
    except ValueError:
        raise DataError(f"Cannot read {name}={when!r} as a date. Write it as 2020-01-31.") from None
    if daily:
        first = midnight(first)
    return first, (first + DAY - INSTANT if first.time() == datetime.min.time() else first)
