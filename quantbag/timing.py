"""The rules of time. Labels, purging and the ledger all derive from this module.

A decision is made at the close of bar t and fills on the ticker's own next bar. Arrays are time x
ticker, with NaN where a ticker has no bar, and a "row" is a position on the panel's calendar. Row t
of every result here depends only on rows up to t, except for labels, which come with the row at
which they become known.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Literal, NamedTuple, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Value = TypeVar("Value")
Fill = Literal["next_open", "next_close", "same_close"]

DAYS_A_YEAR = 365.25
YEAR = pd.Timedelta(days=DAYS_A_YEAR)
TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
THURSDAY = 3
"""The weekday of 1 January 1970, from which stamps count."""
WRITE_OFF = pd.Timedelta(days=30)
LONGEST_HOLIDAY = pd.Timedelta(days=10)
LONGEST_HALT = pd.Timedelta(days=365)
"""A name that comes back after longer than this is taken for another security."""
BREAK_BARS = 3.5
"""A break is also this many times a ticker's shortest gap, so that monthly bars have none."""
CALENDAR_SPAN = pd.Timedelta(days=91)
CALENDAR_CHANGE = 0.15
NEVER = np.iinfo(np.int64).max // 2
SAME_PRICE = 2e-6
"""Prices this close, as a share, are one price: vendors adjust in 32-bit floats."""


def fill_lag(fill: Fill) -> int:
    """How many of a ticker's own bars pass between a decision and its fill."""
    return 0 if fill == "same_close" else 1


def label_returns(
    fill_price: Floats, fill: Fill, horizon: int, breaks: Bools | None = None
) -> tuple[Floats, Ints]:
    """The return from each decision's fill to the fill ``horizon`` bars on, and the row it is
    known.

    Where the later fill has not happened the return is NaN and the row is ``NEVER``. So it is where
    one of the ``breaks``, which ``resumed`` gives, comes between the decision and that fill.
    """
    returns = np.full(fill_price.shape, np.nan, order="F")
    known = np.full(fill_price.shape, NEVER, order="F")
    lag = fill_lag(fill)
    for column in range(fill_price.shape[1]):
        rows = np.flatnonzero(~np.isnan(fill_price[:, column]))
        exits = rows[lag + horizon :]
        decisions = rows[: len(exits)]
        entries = rows[lag : lag + len(exits)]
        if breaks is not None and breaks[:, column].any():
            n_breaks = breaks[:, column].cumsum()
            unbroken = n_breaks[decisions] == n_breaks[exits]
            decisions = decisions[unbroken]
            entries = entries[unbroken]
            exits = exits[unbroken]
        prices = fill_price[:, column]
        decided = _as_slice(decisions)
        returns[decided, column] = prices[_as_slice(exits)] / prices[_as_slice(entries)] - 1
        known[decided, column] = exits
    return returns, known


def _as_slice(rows: Ints) -> Ints | slice:
    """Rising rows as a slice if they are adjacent, which is quicker to read."""
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return slice(rows[0], rows[-1] + 1)
    return rows


def trainable(decided: Ints, known: Ints, fit_row: int, window: int | None) -> Bools:
    """Purge the labels: mark those that a fit at the close of ``fit_row`` may use.

    With a ``window``, only those decided in that many of the latest bars.

    References
    ----------
    López de Prado (2018), "Advances in Financial Machine Learning", chapter 7.
    """
    first_row = 0 if window is None else fit_row - window
    return (known <= fit_row) & (decided >= first_row)


def totals_so_far(values: Floats, known: Ints, counted: Bools) -> tuple[Floats, Floats]:
    """The sum and the number of each ticker's ``counted`` labels known by each row's close."""
    cells = known[counted] * known.shape[1] + np.nonzero(counted)[1]
    sums = np.bincount(cells, values[counted], known.size).reshape(known.shape)
    counts = np.bincount(cells, minlength=known.size).reshape(known.shape)
    return sums.cumsum(axis=0, dtype=float), counts.cumsum(axis=0, dtype=float)


def refit_rows(n_bars: int, first: int, every: int) -> Ints:
    """The rows at which models are refitted.

    They count from the first bar, so new bars never move them.
    """
    return np.arange(first, n_bars, every, dtype=np.int64)


class _Gaps(NamedTuple):
    """The runs of rows on which a listed ticker has no bar, by ticker and then by time."""

    column: Ints
    last: Ints
    """The row of the bar before."""
    end: Ints
    """The row of the next bar, or the number of rows."""
    n_bars_before: Ints

    @classmethod
    def of(cls, has_bar: Bools) -> Self:
        n_rows, n_tickers = has_bar.shape
        padded = np.zeros((n_tickers, n_rows + 2), bool)
        padded[:, 1:-1] = has_bar.T
        edges = np.flatnonzero(padded[:, 1:] != padded[:, :-1])
        # Each run of bars has two edges, and a gap follows it unless it reaches the last row.
        column, first = np.divmod(edges[::2], n_rows + 1)
        after = edges[1::2] % (n_rows + 1)
        end = np.where(np.diff(column, append=-1) == 0, np.roll(first, -1), n_rows)
        n_bars = np.cumsum(after - first)
        n_bars -= np.r_[0, n_bars][column.searchsorted(column)]
        is_gap = after < n_rows
        return cls(column[is_gap], after[is_gap] - 1, end[is_gap], n_bars[is_gap])

    def rows_after(self, index: pd.DatetimeIndex, span: pd.Timedelta) -> Ints:
        """For each gap, the first row that is at least ``span`` after the bar before it."""
        moments = _moments(index)
        rows: Ints = moments.searchsorted(moments[self.last] + span.to_timedelta64())
        return rows

    def marked(self, first: Ints, shape: tuple[int, ...]) -> Bools:
        """Time x ticker: the rows of each gap from its ``first`` on."""
        n_rows, n_tickers = shape
        reached = first < self.end
        if not reached.any():
            return np.zeros(shape, bool, order="F")
        steps = np.zeros((n_tickers, n_rows + 1), np.int8)
        steps[self.column[reached], first[reached]] = 1
        steps[self.column[reached], self.end[reached]] = -1
        return steps[:, :-1].cumsum(axis=1, dtype=np.int8).view(bool).T


def written_off(index: pd.DatetimeIndex, has_bar: Bools) -> Bools:
    """Mark where a ticker has had no bar for 30 days.

    It is then ineligible, and positions close.
    """
    gaps = _Gaps.of(has_bar)
    return gaps.marked(gaps.rows_after(index, WRITE_OFF), has_bar.shape)


def stopped(index: pd.DatetimeIndex, has_bar: Bools) -> Bools:
    """Mark where tickers of one market seem to have stopped trading. A holiday does not count.

    That is once a ticker has missed more of the others' bars in a row than it ever did before, or
    had none for ten days. In its first 20 bars it has no such record, and may miss one.
    """
    gaps = _Gaps.of(has_bar)
    sessions = has_bar.any(axis=1).cumsum()
    missed = pd.Series(sessions[gaps.end - 1] - sessions[gaps.last])
    longest_before = missed.groupby(gaps.column).cummax().groupby(gaps.column).shift(fill_value=0)
    tolerated = np.maximum(longest_before.to_numpy(), gaps.n_bars_before < 20)
    beyond_record = sessions.searchsorted(sessions[gaps.last] + tolerated, "right")
    first = np.minimum(beyond_record, gaps.rows_after(index, LONGEST_HOLIDAY))
    return gaps.marked(first, has_bar.shape)


def zone_name(times: pd.Index) -> str | None:
    """The name of the time zone, as in "Europe/London", whether zoneinfo or pytz supplies the zone.

    A bare offset has no name.
    """
    zone = getattr(times, "tz", None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _moments(times: pd.DatetimeIndex) -> np.ndarray:
    """The stamps as a NumPy array, in UTC if they have a zone."""
    return np.asarray(times if times.tz is None else times.tz_convert(None))


def spells(times: pd.DatetimeIndex, gap: pd.Timedelta = WRITE_OFF) -> Ints:
    """Count the breaks up to each of one ticker's bars: gaps of 30 days, far longer than its bars.

    After a break the name may belong to another company, so no label or feature spans one.
    """
    steps = np.diff(_moments(times))
    breaks = steps >= gap.to_timedelta64()
    if breaks.any():
        breaks &= steps > BREAK_BARS * np.minimum.accumulate(steps)
    return np.asarray(np.r_[0, breaks.cumsum()][: len(times)], np.int64)


def resumed(index: pd.DatetimeIndex, has_bar: Bools, gap: pd.Timedelta = WRITE_OFF) -> Bools:
    """Each ticker's first bar after a break."""
    first = np.zeros_like(has_bar)
    gaps = _Gaps.of(has_bar)
    is_long = (gaps.rows_after(index, gap) <= gaps.end) & (gaps.end < len(index))
    may_break = np.full(has_bar.shape[1], spells(index, gap).any())
    may_break[gaps.column[is_long]] = True
    for column in np.flatnonzero(may_break):
        rows = np.flatnonzero(has_bar[:, column])
        first[rows[1:], column] = np.diff(spells(index[rows], gap))
    return first


def closing_groups(closes_utc: Floats) -> Iterator[tuple[Bools, Bools]]:
    """Yield each set of tickers that close together, with those whose close they cannot yet see.

    ``closes_utc`` is the hour of each ticker's close, NaN if unknown. Unknown ones are taken to
    close together; since they might close before or after a known one, neither sees the other.
    """
    for hour in np.unique(closes_utc):
        together = np.isnan(closes_utc) if np.isnan(hour) else closes_utc == hour
        yield together, ~together & ~(closes_utc < hour)


def delayed(frame: pd.DataFrame, unseen: Bools) -> pd.DataFrame:
    """``frame`` as a closing group knows it: the ``unseen`` tickers run a row late."""
    if not unseen.any():
        return frame.copy(deep=False)
    return pd.DataFrame(delayed_values(frame.to_numpy(), unseen), frame.index, frame.columns)


def delayed_values(values: np.ndarray, unseen: Bools) -> np.ndarray:
    """``delayed``, for a time x ticker array."""
    if not unseen.any():
        return values
    late = np.roll(values, 1, axis=0)
    late[0] = False if values.dtype == bool else np.nan
    return np.where(unseen, late, values)


def carried_forward(values: Floats) -> Floats:
    """Replace each NaN of a time x ticker array by the ticker's newest value before it."""
    if not np.isnan(values).any():
        return values
    return np.asarray(pd.DataFrame(values, copy=False).ffill())


def _kept_with_the_index(
    function: Callable[[pd.DatetimeIndex], Value],
) -> Callable[[pd.DatetimeIndex], Value]:
    """Work a function out once for an index, whose stamps never change. Many books share one."""
    name = f"_quantbag_{function.__name__}"

    @wraps(function)
    def remembering(index: pd.DatetimeIndex) -> Value:
        known = vars(index)
        if name not in known:
            known[name] = function(index)
        return cast(Value, known[name])

    return remembering


@_kept_with_the_index
def after_the_first(index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The bars that have a return."""
    return index[1:]


def is_intraday(index: pd.DatetimeIndex) -> bool:
    """Whether the stamps carry a time of day. Daily and longer bars carry only a date."""
    return not index.is_normalized


@_kept_with_the_index
def bars_per_year(index: pd.DatetimeIndex) -> float:
    """Bars a year, measured from the stamps; NaN with fewer than two.

    It reads them all, so sizing may not use it.

    A market that trades on weekdays only is measured in weekdays, and intraday bars in whole days,
    so that a short sample is not inflated by starting on a Monday morning and ending on a Friday
    evening.
    """
    if len(index) < 2:
        return float("nan")
    local = index if index.tz is None else index.tz_localize(None)
    day_of_bar = np.sort(local.asi8 // TICKS_A_DAY[local.unit], kind="stable")
    steps = day_of_bar[1:] - day_of_bar[:-1]
    day_ends = np.flatnonzero(steps > 0)
    n_days = len(day_ends) + 1
    if n_days == 1:
        return float(len(index) * YEAR.days * 5 / 7)
    first_day, last_day = day_of_bar[[0, -1]].astype("datetime64[D]")
    elapsed = float(day_of_bar[-1] - day_of_bar[0])
    on_weekdays = _weekdays(day_of_bar).max() < 5
    # The median need not be found where the mean is under half of the bound.
    if on_weekdays and (elapsed / len(day_ends) < 2.5 or np.median(steps[day_ends]) < 5):
        elapsed = float(np.busday_count(first_day, last_day)) * 7 / 5
    if n_days > 2:  # The first and last days may be partial.
        bars_a_day = (day_ends[-1] - day_ends[0]) / (n_days - 2)
    else:
        bars_a_day = max(day_ends[0] + 1, len(index) - day_ends[0] - 1)
    return float(bars_a_day * (n_days - 1) / elapsed * DAYS_A_YEAR)


@_kept_with_the_index
def years_spanned(index: pd.DatetimeIndex) -> float:
    """The years over which growth is compounded: by the calendar, or for intraday bars by count."""
    if is_intraday(index):
        return (len(index) - 1) / bars_per_year(index)
    return float((index[-1] - index[0]) / YEAR)


def _weekdays(days: Ints) -> Ints:
    """From 0 for Monday. NumPy divides by a constant far faster than it takes a remainder."""
    since_a_monday = days + THURSDAY
    return since_a_monday - since_a_monday // 7 * 7


def bars_per_year_so_far(index: pd.DatetimeIndex) -> Floats:
    """Bars a year as it could be measured at each row, from the stamps up to it; NaN at the first.

    Once the calendar has changed, as when a coin that trades at weekends joins shares, only the
    last quarter counts.
    """
    overall, recent, changed = _paces(index)
    return np.where(changed, recent, overall)


def calendar_changes(index: pd.DatetimeIndex) -> bool:
    """Whether bars come at one pace in one part of the stamps, and at another in another."""
    return bool(_paces(index)[2].any())


@_kept_with_the_index
def _paces(index: pd.DatetimeIndex) -> tuple[Floats, Floats, Bools]:
    """Bars a year since the first row, over the last quarter, and whether they have yet
    differed.
    """
    years = np.asarray((index - index[0]) / YEAR)
    rows = np.arange(len(index))
    start = np.maximum(index.searchsorted(index - CALENDAR_SPAN, side="right") - 1, 0)
    with np.errstate(invalid="ignore"):
        overall = rows / years
        recent = (rows - start) / (years - years[start])
    differs = np.abs(recent / overall - 1) > CALENDAR_CHANGE
    return overall, recent, np.logical_or.accumulate(differs)
