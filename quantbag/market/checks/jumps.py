"""Large moves: which are the market's, and which are an unlisted split or spin-off, a bad price or
a bad adjustment.

A split happens between two bars, by a round ratio, and the money traded stays ordinary. A crash
brings many times the usual trading, or takes place while the market is open. A move of one tick is
real, however large.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag.market.checks.adjustment import Adjustment
from quantbag.market.checks.bars import PRICES, Bars, moves, on_grid, on_ticks, usual_moves
from quantbag.market.options import option
from quantbag.market.sessions import LONG_BARS, within_a_day
from quantbag.timing import Floats

_NOTABLE = 0.2
_LARGE = np.log(1.35)
_HUGE = np.log(2.75)
_BEYOND_BELIEF = np.log(30)
_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000])
_FINE_TICKS = (0.005, 0.001, 0.0005, *(10.0**-places for places in range(4, 9)))
_UNDONE_WITHIN = 10
Fault = tuple[str, str]
"""What seems wrong, and the remedy."""


@dataclass(frozen=True)
class Jumps:
    """The moves in one ticker's ``adjusted`` columns.

    ``bars`` has the same bars as they were quoted.
    """

    bars: Bars
    adjusted: dict[str, Floats]
    adjustment: Adjustment
    interval: str

    @cached_property
    def move(self) -> Floats:
        return moves(self.adjusted["close"])

    def check(self) -> None:
        """Doubt each move that looks like a fault, and note the largest that do not."""
        bars = self.bars
        move = self.move
        self._check_adjustments()
        large = np.flatnonzero(abs(move) >= _LARGE).tolist()
        open_ = [
            row
            for row in large
            if not self.adjustment.vouched[row] and bars.index[row] not in bars.doubts
        ]
        faults = {
            row: fault for row in open_ if not bars.is_real(row) and (fault := self._fault(row))
        }
        for row, fault in faults.items():
            self._doubt(row, move[row], fault)
        # If a price is false, so is the move back from it. Taking out only one of the two would
        # leave a false return.
        for row in faults:
            near = [
                n
                for n in open_
                if abs(n - row) <= _UNDONE_WITHIN and abs(move[n] + move[row]) < abs(move[row]) / 4
            ]
            if near and not any(n in faults for n in near):
                other = min(near, key=lambda n: abs(n - row))
                remedy = f"Decide it as you decide that of {bars.index[row].date()}."
                self._doubt(other, move[other], ("It mirrors a doubtful move nearby.", remedy))
        kept = [row for row in large if bars.index[row] not in bars.doubts]
        if kept:
            largest = sorted(sorted(kept, key=lambda row: -abs(move[row]))[:3])
            listed = ", ".join(
                f"{np.expm1(move[row]):+.0%} on {bars.index[row].date()}" for row in largest
            )
            more = f" and {len(kept) - 3} more" if len(kept) > 3 else ""
            bars.note("Large moves were kept as real", f"large moves kept as real: {listed}{more}.")

    def _doubt(self, row: int, size: float, fault: Fault) -> None:
        bars, quoted = self.bars, self.bars["close"]
        ticker = bars.ticker
        date = bars.index[row].date()
        message = (
            f"{ticker} moves {np.expm1(self.move[row]):+.1%} on {date}, quoted from "
            f"{quoted[row - 1]:.6g} to {quoted[row]:.6g}. {' '.join(fault)} If it happened, set "
            f"{option('real_moves', f'{ticker}:{date}')}."
        )
        bars.doubt(row, size, fault[0], message)

    def _check_adjustments(self) -> None:
        """Doubt a return that comes from the adjustment: the quoted price did not fall by what was
        added back.
        """
        move = self.move
        close = self.adjusted["close"]
        steps = move - moves(self.bars["close"])
        rows = np.flatnonzero((abs(steps) > 0.08) & ~self.adjustment.vouched)
        for row, usual in zip(
            rows.tolist(), usual_moves(move, rows) if len(rows) else (), strict=True
        ):
            step = steps[row]
            gain = np.fmin(move[row], np.log(self.adjusted["open"][row] / close[row - 1]))
            fall = step - gain
            unpaid = gain > max(0.08, (4 if fall < step / 4 else 6) * usual) and fall < 0.65 * step
            unpaid = unpaid and self.interval == "daily" and self.bars.get("split", 1)[row] == 1
            if unpaid or (abs(move[row]) > _NOTABLE and abs(move[row] - step) < abs(step) / 3):
                remedy = f"Correct it, or take it out with {self._option('false_moves', row)}."
                fault = "The source's dividend or adjusted close looks wrong.", remedy
                self._doubt(row, min(step, move[row], key=abs), fault)

    def _option(self, name: str, row: int, *value: str) -> str:
        return option(name, ":".join([self.bars.ticker, str(self.bars.index[row].date()), *value]))

    def _fault(self, row: int) -> Fault | None:
        """None if the large move into ``row`` seems real."""
        move = self.move[row]
        if self._is_heavy(row) or self._is_a_tick(row):
            return None
        if (
            row + 1 < len(self.move)
            and abs(move + self.move[row + 1]) < 0.05
            and self.interval not in LONG_BARS
        ):
            if self._traded_through(row) and self._traded_through(row + 1):
                return None
            return (
                "It then goes straight back, which looks like a bad price.",
                "Correct or remove the row.",
            )
        found = self._split_ratio(row)
        if not found:
            return None
        size, ratio = found
        split = f"split with {self._option('splits', row, '1/' * bool(move > 0) + f'{ratio:g}')}"
        spin_off = f"spin-off with {self._option('spin_offs', row, f'{-np.expm1(-size):.2f}')}"
        is_round = abs(size - np.log(ratio)) < max(
            0.04, 2.5 * usual_moves(self.move, np.array([row]))[0]
        )
        if self._is_thin(row):
            return (
                "It may be a stray trade in a thin market, or an unlisted split.",
                f"Declare a {split}.",
            )
        if move > 0 or size > _BEYOND_BELIEF:
            return (
                "That looks like an unlisted split or a change of unit.",
                f"Declare it as a {split}.",
            )
        if is_round:
            return (
                "That looks like an unlisted split or a spin-off.",
                f"Declare a {split}, or a {spin_off}.",
            )
        remedy = (
            f"Declare a {spin_off}, with the true share of the value, or a split by its true "
            "ratio with splits."
        )
        return "That fits no round split, and looks like a spin-off or a large payout.", remedy

    def _surge(self, row: int) -> float:
        """Volume over the usual, beyond what a split would explain; NaN within a day, whose open
        always surges.
        """
        if within_a_day(self.interval):
            return np.nan
        return _over_usual(self.adjusted["volume"][_before(row).start : row + 1]) / max(
            1, np.exp(-self.move[row])
        )

    def _ranges(self, row: int) -> Floats:
        """The log ranges of the bars before ``row``, and its own."""
        rows = slice(_before(row).start, row + 1)
        return np.log(self.bars["high"][rows] / self.bars["low"][rows])

    def _is_heavy(self, row: int) -> bool:
        """Much trading, or a fall on more than usual over a wide range: a split or a spin-off
        leaves the day calm.
        """
        size = abs(self.move[row])
        surge = self._surge(row)
        stormy = (
            self.move[row] < 0
            and surge > 1.5
            and self._ranges(row)[-1] > 0.08
            and not self._is_thin(row)
        )
        return bool(
            size < _BEYOND_BELIEF and (stormy or surge > (2.5 if size < np.log(1.75) else 4))
        )

    def _is_thin(self, row: int) -> bool:
        return bool(np.mean(self.bars["volume"][_before(row)] == 0) >= 0.2)

    def _is_a_tick(self, row: int) -> bool:
        before, after = pair = self.bars["close"][row - 1 : row + 1]
        step = abs(after - before)
        if (
            abs(self.move[row]) > np.log(3.01)
            or abs(self.move[row] - np.log(after / before)) > 0.05
        ):
            return False
        if step < 0.0101 and abs(self.move[row]) < _HUGE and on_ticks(pair) and before >= 0.005:
            return True
        closes = self.bars["close"][max(row - 20, 0) : row + 20]
        tick = next(
            (
                tick
                for tick in _FINE_TICKS
                if tick < 1.01 * closes.min() and on_grid(closes, tick).all()
            ),
            0,
        )
        if step < 2.01 * tick and (closes.min() < 0.005 or not on_grid(closes, 0.01).all()):
            return True
        # Later reverse splits multiply the tick. It still shows as the step by which the price
        # keeps moving.
        sides = (
            self.bars["close"][max(row - back, 0) : row + on] / step
            for back, on in ((20, 2), (2, 20))
        )
        return any(
            np.sum(abs(abs(np.diff(ticks)) - 1) < 1e-3) >= 3 and on_grid(ticks, 1).all()
            for ticks in sides
        )

    def _traded_through(self, row: int) -> bool:
        """Whether most of the move was made while the market was open, on at least ordinary
        trading.
        """
        open_, high, low, close = (self.adjusted[name][row] for name in PRICES)
        gap = np.log(open_ / self.adjusted["close"][row - 1])
        inside = (
            low <= min(open_, close)
            and max(open_, close) <= high
            and abs(gap) < abs(self.move[row]) / 2
        )
        volume = self.adjusted["volume"][_before(row).start : row + 1]
        return bool(
            inside and abs(gap) > 1e-9 and _over_usual(volume) > 0.5 and not self._is_thin(row)
        )

    def _split_ratio(self, row: int) -> tuple[float, float] | None:
        """If a split could explain the move into ``row``: its log size, and the nearest round
        ratio, above 1.
        """
        move = self.move[row]
        past = _before(row)
        open_, high, low = (self.adjusted[name][row] for name in PRICES[:3])
        gap = np.log(open_ / self.adjusted["close"][row - 1])
        as_traded = on_ticks(self.bars["close"][past])
        long_bars = self.interval in LONG_BARS
        # The open says nothing where it copies the last close, or where a split may fall inside an
        # unadjusted bar.
        opened = abs(gap) > 1e-9 or low <= open_ <= high
        opened = opened and not (long_bars and as_traded and not self.adjustment.by_source)
        overnight = opened and abs(gap) > abs(move) / 2
        if opened and not overnight and abs(move) < _BEYOND_BELIEF:
            return None
        size = float(abs(gap if overnight else move))
        ratio = float(_RATIOS[np.argmin(abs(np.log(_RATIOS) - size))])
        miss = abs(np.log(ratio) - size)
        wild = self.interval == "daily" and _over_usual(self._ranges(row)) > 2.5
        quiet = not long_bars and self._surge(row) > 0
        calm = np.median(abs(self.move[past])) < 0.02
        if size > _HUGE:
            fits = True
        elif ratio == 1.5:  # real falls of a third are common, and no one splits 2 for 3
            tolerance = (
                0.04
                if quiet and (opened or calm)
                else 0.02
                if calm and (opened or as_traded)
                else 0
            )
            fits = move < 0 and miss < tolerance and not wild
        elif quiet:
            fits = miss < 0.12 or (opened and not wild)
        # closes off the grid of cents were adjusted once already, so on their own they need a
        # closer match
        else:
            loose = opened or (
                as_traded and not long_bars and abs(self.move[past]).max() < _NOTABLE
            )
            fits = miss < (0.1 if loose and not wild else 0.035)
        return (size, ratio) if fits else None


def _before(row: int) -> slice:
    return slice(max(0, row - 20), row)


def _over_usual(values: Floats) -> float:
    """The last value over the median of the positive ones before it."""
    usual = values[:-1][values[:-1] > 0]
    return float(values[-1] / np.median(usual)) if len(usual) else np.nan
