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
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.holding import gaps_by_bar, hold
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


class _Arrivals(NamedTuple):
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
    _arrivals: dict[tuple[Listing, int], _Arrivals] = field(default_factory=dict)

    def check(self) -> None:
        """Refuse now what would otherwise fail, or be silently empty, when a column is
        first read.
        """
        for name in self.table.categories or ():
            if name not in self.rows.cells or not self.is_text(name):
                texts = [name for name in self.rows.cells if self.is_text(name)] or ["none"]
                raise DataError(
                    f"{self.rows.place}: categories names an {unknown('text column', name, texts)}"
                )
        stamps = self.rows.known or self.rows.time
        if (
            self._timed
            and stamps.utc is None
            and self.shared
            and len({each.zone for each, _ in self._markets}) > 1
        ):
            raise DataError(
                f"{self.rows.place} has times of day with no zone, and the tickers trade in several. Name its zone, "
                "as read={'timezone': 'America/New_York'}."
            )
        if (
            self._timed
            and stamps.utc is not None
            and self.prices.intraday
            and self.prices.index.tz is None
        ):
            raise DataError(
                f"The times of {self.rows.place} have a zone and those of the prices have none, so they cannot be "
                'lined up. Load the prices with the read option timezone="America/New_York", or their own.'
            )
        months = self._months(np.ones(len(self.rows.series), bool))
        if all(
            self._arrive(closes, months).bar.min() >= len(self.prices)
            for closes, _ in self._markets
        ):
            raise DataError(
                f"No row of {self.rows.place} is known by the last bar of {self.prices!r}: its "
                f"first is dated {self.rows.time.wall.min().date()}. Check its dates."
            )

    @property
    def shared(self) -> bool:
        return self.rows.series_of is None

    @property
    def notes(self) -> list[str]:
        notes = list(self.rows.notes)
        if (
            self._timed
            and not self.prices.intraday
            and any(each.listing.closes_utc is None for each, _ in self._markets)
        ):
            hour = "noon" if (self.rows.known or self.rows.time).utc is None else "03:00 UTC"
            notes.append(
                f"{self.rows.place} has times of day, and some tickers' markets are not known, so "
                f"for them a row published after {hour} waits for the next day. Load the prices "
                "with their timezone to use the close."
            )
        return notes

    def is_text(self, name: str) -> bool:
        return any(
            isinstance(dtype, pd.CategoricalDtype)
            for dtype in pd.DataFrame(self.rows.cells[name]).dtypes
        )

    def numbers(self, name: str) -> pd.DataFrame:
        """Time x ticker. A text is its place in ``texts``."""
        return self._frame(self._laid_out(self._values(name)))

    def frame(self, name: str) -> pd.DataFrame:
        """Time x ticker, with texts as they are written."""
        if not self.is_text(name):
            return self.numbers(name)
        places = np.nan_to_num(self._laid_out(self._values(name)), nan=-1).astype(np.intp)
        return self._frame(np.array([*self.texts(name), np.nan], dtype=object)[places])

    def ages(self, name: str) -> pd.DataFrame:
        """Time x ticker: the days since each value became known."""
        return self._frame(self._laid_out(self._values(name), ages=True))

    def texts(self, name: str) -> list[str]:
        """In the order in which they became known, so that a later row renumbers none; or in a
        category's own order.
        """
        cells = self.rows.cells[name]
        if isinstance(cells, pd.Series) and cells.cat.ordered:
            return list(cells.cat.categories)
        published = np.empty(len(cells), np.int64)
        published[self.rows.order] = micros((self.rows.known or self.rows.time).wall)
        firsts = [
            pd.Series(published).groupby(each.to_numpy(), sort=False).min()
            for _, each in pd.DataFrame(cells).items()
        ]
        arrivals = sorted((at, str(text)) for each in firsts for text, at in each.items())
        return list(dict.fromkeys(text for _, text in arrivals))

    def _frame(self, values: NDArray[Any]) -> pd.DataFrame:
        """Series that all tickers share are held once."""
        close = self.prices.close
        return pd.DataFrame(
            np.broadcast_to(values.T, close.shape) if len(values) < close.shape[1] else values.T,
            close.index,
            close.columns,
            dtype=values.dtype,
            copy=False,
        )

    def _values(self, name: str) -> Floats:
        """In the order of the rows: one line of them, or one for each column of a wide table."""
        cells = pd.DataFrame(self.rows.cells[name])
        if self.is_text(name):
            texts = pd.Index(self.texts(name), dtype=object)
            codes = np.array(
                [texts.get_indexer(each.astype(object)) for _, each in cells.items()], dtype=float
            )
            return np.where(codes < 0, np.nan, codes).take(self.rows.order, axis=1)
        return np.asarray(cells.to_numpy().T.take(self.rows.order, axis=1), dtype=float)

    def _laid_out(self, values: Floats, *, ages: bool = False) -> Floats:
        """Ticker x time, or one line where every ticker has the same."""
        rows = self.rows
        n_tickers = len(self.prices.tickers)
        given = (
            np.isfinite(values[0])
            if len(values) == 1
            else np.asarray(np.isfinite(values).any(axis=0))
        )
        months = self._months(given)
        once = self.shared and len(self._markets) == 1
        out = np.empty((1 if once else n_tickers, len(self.prices)))
        line = np.zeros(n_tickers, np.int64)
        first = line.copy()
        end = np.full(n_tickers, len(rows.series))
        if isinstance(next(iter(rows.cells.values())), pd.DataFrame) and rows.series_of is not None:
            line = np.maximum(rows.series_of, 0)
            end = end * (rows.series_of >= 0)
        elif rows.series_of is not None:
            first, end = (
                rows.series.searchsorted(rows.series_of, side) for side in ("left", "right")
            )
        for closes, columns in self._markets:
            bar, known = self._arrive(closes, months)
            born, oldest = self._lifetimes(closes, bar, known, given)
            now = closes.times if ages else closes.times[:0]
            hold(
                out,
                columns[: len(out)],
                first,
                end,
                line,
                values,
                self._dated,
                bar,
                born,
                oldest,
                known,
                now,
            )
        return out

    @cached_property
    def _dated(self) -> Ints:
        time = self.rows.time
        return micros(time.wall if time.utc is None or time.wall.is_normalized else time.utc)

    @cached_property
    def _timed(self) -> bool:
        return not (self.rows.known or self.rows.time).wall.is_normalized

    @cached_property
    def _markets(self) -> list[tuple[Closes, Ints]]:
        """The tickers by the clock of their market, which matters only to times of day."""
        columns: dict[Listing, list[int]] = {}
        for column, ticker in enumerate(self.prices.tickers):
            listing = (
                self.prices.listing(ticker) if self._timed or self.prices.intraday else Listing()
            )
            columns.setdefault(replace(listing, currency=None), []).append(column)
        return [
            (Closes(self.prices.index, listing), np.array(each))
            for listing, each in columns.items()
        ]

    def _months(self, given: Bools) -> int:
        """How many months each row of a column covers, where that moves the day from which the lag
        counts.
        """
        if self.table.lag is None or self.table.period:
            return periods.MONTHS[self.table.period or "day"]
        dated = micros(self.rows.time.wall)
        series = self.rows.series
        some = np.flatnonzero(given)[:SAMPLE]
        months = periods.months_a_row(dated[some], series[some])
        if not periods.stamped_at_start(dated[some]) if len(some) else True:
            months = periods.months_a_row(
                dated[:SAMPLE], series[:SAMPLE]
            )  # A sparse column is not a slower series.
        row = periods.first_longer_period(dated[some], series[some], months)
        if row is not None:
            raise DataError(
                f"{self.rows.place} changes frequency: from "
                f"{self.rows.time.wall[some[row]].date()} its rows cover longer periods than "
                "elsewhere, and the lag counts from a period's end. Split the table, give "
                "known_at, or set period to the longest."
            )
        return months

    def _arrive(self, closes: Closes, months: int) -> _Arrivals:
        if (closes.listing, months) not in self._arrivals:
            known = self.rows.known
            self._arrivals[closes.listing, months] = (
                _Arrivals(*closes.first_to_see(known, micros(known.wall) % DAY == 0))
                if known
                else self._after_lag(closes, months)
            )
        return self._arrivals[closes.listing, months]

    def _after_lag(self, closes: Closes, months: int) -> _Arrivals:
        lag = self.table.lag or 0
        time = self.rows.time
        if isinstance(lag, int) and lag and months > closes.months:
            raise DataError(
                f"{self.rows.place} has a row every {months} months, so lag={lag} could mean "
                f"bars, days or periods. Write the unit, as lag='{lag}D' or lag='{lag * months} "
                "months'."
            )
        wall = periods.period_ends(micros(time.wall), months) if months else micros(time.wall)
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
            at = np.append(closes.times, 0)
            known = np.where(bar > lag, known + at[bar] - at[bar - lag], known)
        return _Arrivals(bar, known)

    def _lifetimes(self, closes: Closes, bar: Ints, known: Ints, given: Bools) -> tuple[Ints, Ints]:
        """A number for each row and one for each bar: a value holds while its own is at least the
        bar's.
        """
        max_age = self.table.max_age
        n_bars = len(closes.times)
        if isinstance(max_age, int):
            before = (bar == 0) & (
                known < closes.times[0]
            )  # Weekdays stand in for the bars before the first.
            born = bar.copy()
            born[before] = np.busday_count(
                closes.times[0].astype("M8[us]").astype("M8[D]"),
                (known[before] // DAY).astype("M8[D]"),
            )
            return born, np.arange(n_bars) - max_age
        if max_age is None and self.table.period:
            max_age = "3 business days" if self.table.period == "day" else f"3 {self.table.period}s"
        if max_age is not None:
            return known, periods.moved(closes.times, max_age, -1)
        # The period is the median gap among the rows known so far, so that later rows move nothing.
        so_far = (
            gaps_by_bar(self.rows.series, self._dated, bar, given, n_bars, _BETWEEN_PERIODS)
            .cumsum(0)
            .cumsum(1)
        )
        period = np.where(so_far[:, -1] > 0, (2 * so_far >= so_far[:, -1:]).argmax(axis=1), -1)
        oldest = np.full(n_bars, EARLIEST)
        for place, lifetime in enumerate(_LIFETIMES.values()):
            rows = period == place
            if rows.any():
                oldest[rows] = periods.moved(closes.times[rows], lifetime, -1)
        return known, oldest
