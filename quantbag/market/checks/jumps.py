"""Large moves: which are the market's, and which are an unlisted split, a change of unit or a bad price.

A split happens between two bars, by a round ratio, and the money traded stays ordinary. A crash brings many times the
usual trading, or takes place while the market is open.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks.adjustment import moves, on_ticks
from quantbag.market.doubts import Doubt
from quantbag.market.options import ReadOptions, option
from quantbag.market.sessions import LONG_BARS, is_intraday
from quantbag.timing import Floats

_NOTABLE = 0.2
_LARGE = np.log(1.35)
_HUGE = np.log(2.75)
_BEYOND_BELIEF = np.log(30)
_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000])


def unit_factors(ticker: str, close: pd.Series, options: ReadOptions) -> tuple[Floats, list[str]]:
    """What brings each bar to the first bar's unit, where prices flip by 100 and back, as between pence and pounds."""
    move = moves(close.to_numpy())
    flips = np.sign(move) * (abs(abs(move) - np.log(100)) < 0.2)
    for row in np.flatnonzero(flips):
        flips[row] *= not options.is_real(ticker, close.index[row].date())
    level = np.cumsum(flips)
    if np.count_nonzero(flips) < 2 or np.ptp(level) != 1:
        return np.ones(len(close)), []
    first = close.index[np.flatnonzero(level)[0]].date()
    return 100.0**-level, [
        f"{ticker}: {np.count_nonzero(level):,} bars from {first} on were off by a unit of 100; rescaled."
    ]


@dataclass(frozen=True)
class Jumps:
    """The moves in one ticker's adjusted ``bars``, whose closes were quoted as ``quoted``."""

    ticker: str
    bars: pd.DataFrame
    quoted: Floats
    interval: str
    vendor_adjusted: bool

    @cached_property
    def move(self) -> Floats:
        return moves(self.bars["close"].to_numpy())

    def check(self, options: ReadOptions, doubts: list[Doubt] | None) -> list[str]:
        """Refuse the first move that looks like a fault, and note the largest that do not."""
        ticker, move, times = self.ticker, self.move, self.bars.index
        large = np.flatnonzero(abs(move) > _NOTABLE).tolist()
        for row in large:
            date = times[row].date()
            if not options.is_real(ticker, date) and (fault := self._fault(row)):
                if doubts is not None:
                    doubts.append(Doubt(times[row], ticker, float(np.expm1(move[row])), fault))
                    continue
                raise DataError(
                    f"{ticker} moves {np.expm1(move[row]):+.1%} on {date}, quoted from {self.quoted[row - 1]:.6g} to "
                    f"{self.quoted[row]:.6g}. {fault} If it happened, set {option('real_moves', f'{ticker}:{date}')}."
                )
        kept = sorted((row for row in large if abs(move[row]) > _LARGE), key=lambda row: -abs(move[row]))
        listed = ", ".join(f"{np.expm1(move[row]):+.0%} on {times[row].date()}" for row in sorted(kept[:3]))
        more = f" and {len(kept) - 3} more" if len(kept) > 3 else ""
        return [f"{ticker}: large moves kept as real: {listed}{more}."] if kept else []

    def _fault(self, row: int) -> str | None:
        """What seems wrong with the move into ``row``, and the remedy; None if it seems real."""
        move, (before, after) = self.move[row], self.quoted[row - 1 : row + 1]
        as_quoted = np.log(after / before)
        if abs(as_quoted) < abs(move - as_quoted) / 3:
            return "The source's dividend or adjusted close looks wrong: correct it, or start after it."
        if abs(move) < _LARGE:
            return None
        one_tick = abs(after - before) < 0.0101 and abs(move) < _HUGE and on_ticks(np.array([before, after]))
        heavy = self._surge(row) > (2.5 if abs(move) < np.log(1.75) else 4) and abs(move) < _BEYOND_BELIEF
        if one_tick or heavy:
            return None
        if row + 1 < len(self.move) and abs(move + self.move[row + 1]) < 0.05 and self.interval not in LONG_BARS:
            return "It then goes straight back, which looks like a bad price: correct or remove the row."
        if ratio := self._split_ratio(row):
            text = f"{self.ticker}:{self.bars.index[row].date()}:{'1/' if move > 0 else ''}{ratio:g}"
            return f"That looks like an unlisted split or a change of unit: declare it with {option('splits', text)}."
        return None

    def _surge(self, row: int) -> float:
        """Volume over the usual, beyond what a split would explain; NaN within a day, whose open always surges."""
        if is_intraday(self.interval):
            return np.nan
        return _over_usual(self.bars["volume"].to_numpy()[_before(row).start : row + 1]) / max(
            1, np.exp(-self.move[row])
        )

    def _split_ratio(self, row: int) -> float | None:
        """The round ratio, above 1, of a split that would explain the move into ``row``."""
        move, past = self.move[row], _before(row)
        open_, high, low, close = self.bars[["open", "high", "low", "close"]].iloc[past.start : row + 1].to_numpy().T
        gap = np.log(open_[-1] / close[-2])
        as_traded = on_ticks(self.quoted[past])
        long_bars = self.interval in LONG_BARS
        # The open says nothing where it copies the last close, or where a split may fall inside an unadjusted bar.
        opened = abs(gap) > 1e-9 or low[-1] <= open_[-1] <= high[-1]
        opened = opened and not (long_bars and as_traded and not self.vendor_adjusted)
        overnight = opened and abs(gap) > abs(move) / 2
        if opened and not overnight and abs(move) < _BEYOND_BELIEF:
            return None
        size = abs(gap if overnight else move)
        ratio = float(_RATIOS[np.argmin(abs(np.log(_RATIOS) - size))])
        miss = abs(np.log(ratio) - size)
        if size > _HUGE:
            return ratio
        wild = self.interval == "daily" and _over_usual(np.log(high / low)) > 2.5
        quiet = not long_bars and self._surge(row) > 0
        calm = np.median(abs(self.move[past])) < 0.02
        if ratio == 1.5:  # real falls of a third are common, and no one splits 2 for 3
            tolerance = 0.04 if quiet and (opened or calm) else 0.02 if calm and (opened or as_traded) else 0
            return ratio if move < 0 and miss < tolerance and not wild else None
        if quiet:
            return ratio if miss < 0.12 or (opened and not wild) else None
        # Closes off the grid of cents were adjusted once already, so on their own they need a closer match.
        loose = opened or (as_traded and not long_bars and abs(self.move[past]).max() < _NOTABLE)
        return ratio if miss < (0.1 if loose and not wild else 0.035) else None


def _before(row: int) -> slice:
    return slice(max(0, row - 20), row)


def _over_usual(values: Floats) -> float:
    """The last value over the median of the positive ones before it."""
    usual = values[:-1][values[:-1] > 0]
    return float(values[-1] / np.median(usual)) if len(usual) else np.nan
