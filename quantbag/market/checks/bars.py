"""One ticker's rows on their way through the checks, with what the checks have found.

A check never stops at a fault that leaves usable bars. It takes the safe course and records an
objection or a doubt, and the load decides at its end whether to refuse. Columns are plain arrays,
since a market has thousands of tickers.
"""

import datetime as dt
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.market.checks.decisions import Decided
from quantbag.timing import Bools, Floats, Ints

PRICES = ("open", "high", "low", "close")
GOOD_START = 60
"""A ticker whose first so many rows are usable keeps them in a large load, whatever comes later."""


class Note(NamedTuple):
    kind: str
    """What a summary of many such notes says."""
    text: str


class Suspicion(NamedTuple):
    size: float
    """The part of the log return into a bar that may be false."""
    reason: str
    message: str
    """What a refusal says, with the remedy."""


@dataclass
class Bars:
    ticker: str
    index: pd.DatetimeIndex
    columns: dict[str, Floats]
    perhaps_adjusted: bool = False
    """yfinance lists "Dividends" beside closes that, by default, already include them."""
    vouched: bool = False
    """Whether ``total_return`` is a vendor's own record, and not something worked out from the
    closes.
    """
    as_quoted: bool = True
    """False where the source has only an adjusted close, which then stands for the close."""
    is_future: bool = False
    """Whether these are a future's return index, which has no splits."""
    decided: Decided = field(default_factory=Decided)
    notes: list[Note] = field(default_factory=list)
    objections: list[Note] = field(default_factory=list)
    """Faults that refuse a small load. The kind says what a large one does about them."""
    doubts: dict[pd.Timestamp, Suspicion] = field(default_factory=dict)

    @classmethod
    def of(cls, ticker: str, frame: pd.DataFrame) -> Self:
        return cls(
            ticker, frame.index, {name: column.to_numpy(float) for name, column in frame.items()}
        )

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name]

    def __setitem__(self, name: str, values: Floats) -> None:
        self.columns[name] = values

    def get(self, name: str, otherwise: float = np.nan) -> Floats:
        return self.columns[name] if name in self.columns else np.full(len(self), otherwise)

    def first_row_from(self, date: dt.date) -> int:
        """Find the first bar on or after a date of the market's own calendar."""
        return int(self.index.tz_localize(None).searchsorted(pd.Timestamp(date)))

    def keep(self, rows: Bools | Ints | slice) -> None:
        self.index = self.index[rows]
        self.columns = {name: values[rows] for name, values in self.columns.items()}

    def copy(self) -> Self:
        """Copy the bars for checks that may fail part-way.

        The arrays are shared, since no check writes into one.
        """
        return replace(
            self,
            columns=dict(self.columns),
            notes=list(self.notes),
            objections=list(self.objections),
            doubts=dict(self.doubts),
        )

    @property
    def times(self) -> NDArray[np.datetime64]:
        """The index as an array, in UTC if it has a zone."""
        times: NDArray[np.datetime64] = self.index.asi8.view(f"datetime64[{self.index.unit}]")
        return times

    def days_apart(self) -> Floats:
        """Return the days from each bar to the next."""
        units_a_day = np.timedelta64(1, "D") / np.timedelta64(1, self.index.unit)
        days: Floats = np.diff(self.index.asi8) / units_a_day
        return days

    def note(self, kind: str, text: str) -> None:
        self.notes.append(Note(kind, f"{self.ticker}: {text}"))

    def object(self, kind: str, message: str) -> None:
        self.objections.append(Note(kind, message))

    def is_real(self, row: int) -> bool:
        return self.decided.is_real(self.index[row].date())

    def doubt(self, row: int, size: float, reason: str, message: str) -> None:
        """Doubt the move into ``row``, unless the user has said that it happened."""
        if 0 < row < len(self) and not self.is_real(row):
            # Beyond 30, a fall rounds to -100%.
            size = float(np.clip(np.nan_to_num(size), -30, 30))
            self.doubts.setdefault(self.index[row], Suspicion(size, reason, message))


def stamp(time: pd.Timestamp) -> str:
    """Word a time, as a bare date if it is midnight."""
    return str(time.date() if time == time.normalize() else time)


def some(times: pd.DatetimeIndex, noun: str) -> str:
    """Word a count with its first date, as in "3 bars (the first on 2020-01-31)"."""
    first = stamp(times[0])
    if len(times) == 1:
        return f"1 {noun} ({first})"
    return f"{len(times):,} {noun}s (the first on {first})"


def moves(prices: Floats) -> Floats:
    """Return the log change into each bar; zero for the first."""
    logs = np.log(prices)
    change = np.zeros(len(prices))
    np.subtract(logs[1:], logs[:-1], out=change[1:])
    return change


def usual_moves(move: Floats, rows: Ints) -> Floats:
    """Estimate the standard deviation of a move at each of ``rows``.

    It comes from the 60 moves before the row or, early on, from the first 20 but its own.
    """
    running_size = np.r_[0, np.cumsum(np.minimum(abs(move), 0.25))]
    first = np.maximum(rows - 60, 1)
    stop = np.maximum(rows, min(len(move), 21))
    in_window = rows < stop
    size_at_row = running_size[rows + 1] - running_size[rows]
    total = running_size[stop] - running_size[first] - in_window * size_at_row
    n_moves = np.maximum(stop - first - in_window, 1)
    # A normal variable's standard deviation is 1.25 times its mean absolute value.
    usual: Floats = np.maximum(1.25 * total / n_moves, 0.003)
    return usual


def log_odds(seen: Floats, one: Floats | float, other: Floats | float, usual: Floats) -> float:
    """Return the log odds that the moves ``seen`` were ``one`` plus noise, and not ``other``.

    The noise is Student's t with 6 degrees of freedom, so one wild day cannot settle it.
    """
    misses = [np.log1p(((seen - expected) / usual) ** 2 / 6) for expected in (one, other)]
    return float(3.5 * np.sum(misses[1] - misses[0]))


def on_grid(prices: Floats, tick: float) -> Bools:
    """Flag the prices that are whole ticks, to the precision of a 32-bit float."""
    ticks = prices / tick
    whole: Bools = abs(ticks - np.round(ticks)) <= 1e-4 + 2e-7 * np.round(ticks)
    return whole


def on_ticks(prices: Floats) -> bool:
    """Tell whether prices are in whole cents or the old fractions.

    Traded prices are, and adjusted ones are not.
    """
    return bool(np.mean(on_grid(prices, 0.01) | on_grid(prices, 1 / 64)) >= 0.8)
