"""``Joined``: a table's columns on the prices' calendar.

Row t of each depends only on what was known by its close.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.errors import DataError
from quantbag.market.point_in_time import periods
from quantbag.market.point_in_time.as_of import gaps_by_bar, join_as_of
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.periods import DAY, micros
from quantbag.market.point_in_time.rows import TableRows
from quantbag.market.point_in_time.table import Table
from quantbag.market.prices import Listing, Prices
from quantbag.market.tabular.dates import Times
from quantbag.settings import unknown
from quantbag.timing import Bools, Floats, Ints

EARLIEST = np.iinfo(np.int64).min
SAMPLE = 20_000
# A table's period is the nearest of these, in minutes, and a value holds for three of them.
_LIFETIMES = {
    **{minutes: f"{3 * minutes} minutes" for minutes in (1, 5, 15, 30, 60, 240)},
    1440: "3 business days",
    **{1440 * days: f"{3 * days} days" for days in (4, 7, 14)},
    **{43_830 * months: f"{3 * months} months" for months in (1, 2, 3, 6, 12, 24, 60)},
}
_MINUTES = np.array(list(_LIFETIMES), dtype=float)
_BETWEEN_PERIODS = (np.sqrt(_MINUTES[1:] * _MINUTES[:-1]) * 60e6).astype(np.int64)


class Arrivals(NamedTuple):
    """For each of a table's rows, in one market."""

    bar: Ints
    """The first bar that sees it."""
    known: Ints
    """The time from which its age counts."""


@dataclass(frozen=True, eq=False)
class Joined:
    """It holds the table's own rows, and lays out a column each time that one is asked for."""

    table: Table
    rows: TableRows
    prices: Prices
    _arrivals: dict[tuple[Listing, int], Arrivals] = field(default_factory=dict)

    def check(self) -> None:
        """Refuse now what would fail, or be silently empty, when a column is first read."""
        for name in self.table.categories or ():
            if name not in self.rows.cells or not self.is_text(name):
                texts = [name for name in self.rows.cells if self.is_text(name)] or ["none"]
                raise DataError(
                    f"{self.rows.place}: categories names an {unknown('text column', name, texts)}"
                )
        if self._timed:
            self._check_zones()
        months = self.months_a_row(np.ones(len(self.rows.series), bool))
        first_bars = [self.arrivals(closes, months).bar.min() for closes, _ in self.markets]
        if min(first_bars) >= len(self.prices):
            raise DataError(
                f"No row of {self.rows.place} is known by the last bar of {self.prices!r}: its "
                f"first is dated {self.rows.time.wall.min().date()}. Check its dates."
            )

    def _check_zones(self) -> None:
        has_zone = self.rows.published.utc is not None
        if not has_zone and self.shared and len({closes.zone for closes, _ in self.markets}) > 1:
            raise DataError(
                f"{self.rows.place} has times of day with no zone, and the tickers trade in "
                "several. Name its zone, as read={'timezone': 'America/New_York'}."
            )
        if has_zone and self.prices.intraday and self.prices.index.tz is None:
            raise DataError(
                f"The times of {self.rows.place} have a zone and those of the prices have none, so "
                "they cannot be lined up. Load the prices with the read option "
                'timezone="America/New_York", or their own.'
            )

    @property
    def shared(self) -> bool:
        """Whether all tickers share the table's series."""
        return self.rows.series_of is None

    @property
    def notes(self) -> list[str]:
        """What a reader of the result should know of how the table was read."""
        notes = list(self.rows.notes)
        knows_closes = all(closes.listing.closes_utc is not None for closes, _ in self.markets)
        if self._timed and not self.prices.intraday and not knows_closes:
            hour = "noon" if self.rows.published.utc is None else "03:00 UTC"
            notes.append(
                f"{self.rows.place} has times of day, and some tickers' markets are not known, so "
                f"for them a row published after {hour} waits for the next day. Load the prices "
                "with their timezone to use the close."
            )
        return notes

    def is_text(self, name: str) -> bool:
        """Say whether a column holds texts."""
        dtypes = pd.DataFrame(self.rows.cells[name]).dtypes
        return any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes)

    def numbers(self, name: str) -> pd.DataFrame:
        """Lay out a column as time x ticker. A text is its place in ``texts``."""
        return self._frame(self._laid_out(self._values(name)))

    def frame(self, name: str) -> pd.DataFrame:
        """Lay out a column as time x ticker, with texts as they are written."""
        if not self.is_text(name):
            return self.numbers(name)
        places = np.nan_to_num(self._laid_out(self._values(name)), nan=-1).astype(np.intp)
        return self._frame(np.array([*self.texts(name), np.nan], dtype=object)[places])

    def ages(self, name: str) -> pd.DataFrame:
        """Lay out as time x ticker the days since each value became known."""
        return self._frame(self._laid_out(self._values(name), ages=True))

    def texts(self, name: str) -> list[str]:
        """List a column's texts in a category's own order, or else as they became known.

        A later row then renumbers none.
        """
        cells = self.rows.cells[name]
        if isinstance(cells, pd.Series) and cells.cat.ordered:
            return list(cells.cat.categories)
        published = np.empty(len(cells), np.int64)
        published[self.rows.order] = micros(self.rows.published.wall)
        arrivals = []
        for _, column in pd.DataFrame(cells).items():
            first_times = pd.Series(published).groupby(column.to_numpy(), sort=False).min()
            arrivals += [(time, str(text)) for text, time in first_times.items()]
        return list(dict.fromkeys(text for _, text in sorted(arrivals)))

    def _frame(self, values: NDArray[Any]) -> pd.DataFrame:
        """Turn ticker x time into a frame. A series that all tickers share is held once."""
        close = self.prices.close
        by_time = values.T
        if len(values) < close.shape[1]:
            by_time = np.broadcast_to(by_time, close.shape)
        return pd.DataFrame(by_time, close.index, close.columns, dtype=values.dtype, copy=False)

    def _values(self, name: str) -> Floats:
        """Return a column in the rows' order: one line, or one for each header of a wide table."""
        cells = pd.DataFrame(self.rows.cells[name])
        if not self.is_text(name):
            return np.asarray(cells.to_numpy().T.take(self.rows.order, axis=1), dtype=float)
        texts = pd.Index(self.texts(name), dtype=object)
        lines = [texts.get_indexer(column.astype(object)) for _, column in cells.items()]
        codes = np.array(lines, dtype=float)
        return np.where(codes < 0, np.nan, codes).take(self.rows.order, axis=1)

    def _laid_out(self, values: Floats, *, ages: bool = False) -> Floats:
        """Return ticker x time, or one line where every ticker has the same."""
        finite = np.isfinite(values)
        filled = finite[0] if len(values) == 1 else np.asarray(finite.any(axis=0))
        months = self.months_a_row(filled)
        is_one_line = self.shared and len(self.markets) == 1
        out = np.empty((1 if is_one_line else len(self.prices.tickers), len(self.prices)))
        line, first, end = self._rows_of_tickers()
        for closes, columns in self.markets:
            bar, known = self.arrivals(closes, months)
            born, oldest = self._lifetimes(closes, bar, known, filled)
            now = closes.times if ages else closes.times[:0]
            joined = columns[: len(out)]
            dated = self._dated
            join_as_of(out, joined, first, end, line, values, dated, bar, born, oldest, known, now)
        return out

    def _rows_of_tickers(self) -> tuple[Ints, Ints, Ints]:
        """Return each ticker's line of values, its first row, and the row after its last."""
        rows = self.rows
        zeros = np.zeros(len(self.prices.tickers), np.int64)
        all_rows = zeros + len(rows.series)
        if rows.series_of is None:
            return zeros, zeros, all_rows
        if rows.is_wide:
            return np.maximum(rows.series_of, 0), zeros, all_rows * (rows.series_of >= 0)
        first = rows.series.searchsorted(rows.series_of, "left")
        return zeros, first, rows.series.searchsorted(rows.series_of, "right")

    @cached_property
    def _dated(self) -> Ints:
        time = self.rows.time
        return micros(time.wall if time.utc is None or time.wall.is_normalized else time.utc)

    @cached_property
    def _timed(self) -> bool:
        return not self.rows.published.wall.is_normalized

    @cached_property
    def markets(self) -> list[tuple[Closes, Ints]]:
        """The tickers by the clock of their market, which matters only to times of day."""
        columns_of: dict[Listing, list[int]] = {}
        clock_matters = self._timed or self.prices.intraday
        for column, ticker in enumerate(self.prices.tickers):
            listing = self.prices.listing(ticker) if clock_matters else Listing()
            columns_of.setdefault(replace(listing, currency=None), []).append(column)
        return [
            (Closes(self.prices.index, listing), np.array(columns))
            for listing, columns in columns_of.items()
        ]

    def months_a_row(self, filled: Bools) -> int:
        """Return how many months each ``filled`` row covers, where a lag counts from their end."""
        if self.table.lag is None or self.table.period or self.rows.known:
            return periods.MONTHS[self.table.period or "day"]
        dated = micros(self.rows.time.wall)
        series = self.rows.series
        some = np.flatnonzero(filled)[:SAMPLE]
        if len(some) and periods.stamped_at_start(dated[some]):
            months = periods.months_a_row(dated[some], series[some])
        else:  # A sparse column is not a slower series.
            months = periods.months_a_row(dated[:SAMPLE], series[:SAMPLE])
        row = periods.first_longer_period(dated[some], series[some], months)
        if row is not None:
            raise DataError(
                f"{self.rows.place} changes frequency: from "
                f"{self.rows.time.wall[some[row]].date()} its rows cover longer periods than "
                "elsewhere, and the lag counts from a period's end. Split the table, give "
                "known_at, or set period to the longest."
            )
        return months

    def arrivals(self, closes: Closes, months: int) -> Arrivals:
        """Work out when one market first sees each row."""
        key = (closes.listing, months)
        known = self.rows.known
        if key not in self._arrivals and known:
            is_bare_date = micros(known.wall) % DAY == 0
            self._arrivals[key] = Arrivals(*closes.first_to_see(known, is_bare_date))
        elif key not in self._arrivals:
            self._arrivals[key] = self._after_lag(closes, months)
        return self._arrivals[key]

    def period_ends(self, months: int) -> Ints:
        """Return the time from which each row's lag counts."""
        dated = micros(self.rows.time.wall)
        if not months:
            return dated
        return periods.period_ends(dated, months, headed_as_ends=self.rows.headed_as_ends)

    def _after_lag(self, closes: Closes, months: int) -> Arrivals:
        lag = self.table.lag or 0
        time = self.rows.time
        if isinstance(lag, int) and lag and months > closes.months:
            raise DataError(
                f"{self.rows.place} has a row every {months} months, so lag={lag} could mean "
                f"bars, days or periods. Write the unit, as lag='{lag}D' or lag='{lag * months} "
                "months'."
            )
        wall = self.period_ends(months)
        later = periods.moved(wall, lag) if isinstance(lag, str) else wall
        if self._timed and not months:
            delay = pd.TimedeltaIndex((later - wall).astype("m8[us]"))
            stamps = Times(time.wall + delay, None if time.utc is None else time.utc + delay)
            bar, known = closes.first_to_see(stamps, np.zeros(len(wall), bool))
        else:
            bar = closes.on_or_after(later)
            known = later + DAY * closes.intraday
        if isinstance(lag, int) and lag:
            bar = np.minimum(bar + lag, len(closes.times))
            bar_times = np.append(closes.times, 0)
            known = np.where(bar > lag, known + bar_times[bar] - bar_times[bar - lag], known)
        return Arrivals(bar, known)

    def _lifetimes(
        self, closes: Closes, bar: Ints, known: Ints, filled: Bools
    ) -> tuple[Ints, Ints]:
        """Return when each row was born, and the oldest birth that each bar still accepts."""
        max_age = self.table.max_age
        n_bars = len(closes.times)
        if isinstance(max_age, int):
            # Weekdays stand in for the bars before the first.
            early = (bar == 0) & (known < closes.times[0])
            first_day = (closes.times[0] // DAY).astype("M8[D]")
            born = bar.copy()
            born[early] = np.busday_count(first_day, (known[early] // DAY).astype("M8[D]"))
            return born, np.arange(n_bars) - max_age
        # The period "day" only says that the dates count as written, however far apart they are.
        if max_age is None and self.table.period not in (None, "day"):
            max_age = f"3 {self.table.period}s"
        if max_age is not None:
            return known, periods.moved(closes.times, max_age, -1)
        # The period is the median gap among the rows known so far, so that later rows move nothing.
        gaps = gaps_by_bar(self.rows.series, self._dated, bar, filled, n_bars, _BETWEEN_PERIODS)
        so_far = gaps.cumsum(axis=0).cumsum(axis=1)
        period = np.where(so_far[:, -1] > 0, (2 * so_far >= so_far[:, -1:]).argmax(axis=1), -1)
        oldest = np.full(n_bars, EARLIEST)
        for place, lifetime in enumerate(_LIFETIMES.values()):
            rows = period == place
            if rows.any():
                oldest[rows] = periods.moved(closes.times[rows], lifetime, -1)
        return known, oldest
