"""Telling the market's large moves from unlisted splits, spin-offs and bad prices.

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
LARGE = np.log(1.35)
_HUGE = np.log(2.75)
_BEYOND_BELIEF = np.log(30)
_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000])
_FINE_TICKS = (0.005, 0.001, 0.0005, *(10.0**-places for places in range(4, 9)))
UNDONE_WITHIN = 10
_STALE = 2
"""A close that is repeated this many times is stale."""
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
        self._check_adjustments()
        large = np.flatnonzero(abs(self.move) >= LARGE).tolist()
        unsettled = [
            row
            for row in large
            if not self.adjustment.vouched[row] and bars.index[row] not in bars.doubts
        ]
        faulty = []
        for row in unsettled:
            fault = None if bars.is_real(row) else self._fault(row)
            if fault:
                self._doubt(row, self.move[row], fault)
                faulty.append(row)
        self._doubt_mirrors(faulty, unsettled)
        self._note_real([row for row in large if bars.index[row] not in bars.doubts])

    def _doubt_mirrors(self, faulty: list[int], candidates: list[int]) -> None:
        """Doubt the move back from each false price: taking out only one would leave a return."""
        move = self.move
        for row in faulty:
            near = [other for other in candidates if abs(other - row) <= UNDONE_WITHIN]
            mirrors = [other for other in near if abs(move[other] + move[row]) < abs(move[row]) / 4]
            if mirrors and set(mirrors).isdisjoint(faulty):
                nearest = min(mirrors, key=lambda other: abs(other - row))
                remedy = f"Decide it as you decide that of {self.bars.index[row].date()}."
                self._doubt(nearest, move[nearest], ("It mirrors a doubtful move nearby.", remedy))

    def _note_real(self, rows: list[int]) -> None:
        if not rows:
            return
        largest = sorted(rows, key=lambda row: -abs(self.move[row]))[:3]
        listed = ", ".join(
            f"{np.expm1(self.move[row]):+.0%} on {self.bars.index[row].date()}"
            for row in sorted(largest)
        )
        more = f" and {len(rows) - 3} more" if len(rows) > 3 else ""
        self.bars.note(
            "Large moves were kept as real", f"large moves kept as real: {listed}{more}."
        )

    def _doubt(self, row: int, size: float, fault: Fault) -> None:
        bars = self.bars
        quoted = bars["close"]
        ticker = bars.ticker
        date = bars.index[row].date()
        message = (
            f"{ticker} moves {np.expm1(self.move[row]):+.1%} on {date}, quoted from "
            f"{quoted[row - 1]:.6g} to {quoted[row]:.6g}. {' '.join(fault)} If it happened, set "
            f"{option('real_moves', f'{ticker}:{date}')}."
        )
        bars.doubt(row, size, fault[0], message)

    def _check_adjustments(self) -> None:
        """Doubt a return that comes from the adjustment.

        There the quoted price did not fall by what was added back.
        """
        move = self.move
        close = self.adjusted["close"]
        steps = move - moves(self.bars["close"])
        rows = np.flatnonzero((abs(steps) > 0.08) & ~self.adjustment.vouched)
        if not len(rows):
            return
        for row, usual in zip(rows.tolist(), usual_moves(move, rows), strict=True):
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
        """Say what seems wrong with the large move into ``row``; None if it seems real."""
        move = self.move[row]
        if self._is_a_tick(row):
            return None
        if self._is_between_stale_closes(row):
            ratio = _RATIOS[np.argmin(abs(np.log(_RATIOS) - abs(move)))]
            new_per_old = f"1/{ratio:g}" if move > 0 else f"{ratio:g}"
            return (
                "The close stands still before and after it, as when a split is missed in a halt.",
                f"Declare a split with {self._option('splits', row, new_per_old)}.",
            )
        if self._is_heavy(row) and not self._opens_at_a_round_ratio(row):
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
        fitting_split = None if self.bars.is_future else self._split_ratio(row)
        if not fitting_split:
            return None
        size, ratio = fitting_split
        new_per_old = f"1/{ratio:g}" if move > 0 else f"{ratio:g}"
        split = f"split with {self._option('splits', row, new_per_old)}"
        spin_off = f"spin-off with {self._option('spin_offs', row, f'{-np.expm1(-size):.2f}')}"
        usual = usual_moves(self.move, np.array([row]))[0]
        is_round = abs(size - np.log(ratio)) < max(0.04, 2.5 * usual)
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
        """Return the volume over the usual, beyond what a split would explain.

        It is NaN for intraday bars, whose open always surges.
        """
        if within_a_day(self.interval):
            return np.nan
        volume = self.adjusted["volume"][_before(row).start : row + 1]
        split_ratio = max(1.0, float(np.exp(-self.move[row])))
        return _over_usual(volume) / split_ratio

    def _ranges(self, row: int) -> Floats:
        """Return the log ranges of the bars before ``row``, and its own."""
        rows = slice(_before(row).start, row + 1)
        return np.log(self.bars["high"][rows] / self.bars["low"][rows])

    def _is_heavy(self, row: int) -> bool:
        """Tell whether trading was heavy, or a fall was stormy. A split leaves the day calm."""
        size = abs(self.move[row])
        surge = self._surge(row)
        stormy = (
            self.move[row] < 0
            and surge > 1.5
            and self._ranges(row)[-1] > 0.08
            and not self._is_thin(row)
        )
        heavy = surge > (2.5 if size < np.log(1.75) else 4)
        return bool(size < _BEYOND_BELIEF and (stormy or heavy))

    def _is_between_stale_closes(self, row: int) -> bool:
        """Tell whether a price that had stood still about doubles or halves, and stands still
        again.

        Neither the volume nor the open can then vouch for the move, since no market made it.
        """
        if not _STALE < row < len(self.move) - _STALE or abs(self.move[row]) < np.log(1.9):
            return False
        close = self.bars["close"]
        before = close[row - 1 - _STALE : row]
        after = close[row : row + 1 + _STALE]
        return bool(np.ptp(before) == 0 and np.ptp(after) == 0)

    def _opens_at_a_round_ratio(self, row: int) -> bool:
        """Tell whether a calm day opens at a third of the last close, or at another such ratio.

        News that large makes a wild day, so here heavy trading is a coincidence.
        """
        gap = abs(np.log(self.adjusted["open"][row] / self.adjusted["close"][row - 1]))
        is_round = np.min(abs(np.log(_RATIOS) - gap)) < 0.04
        return bool(gap > _HUGE and is_round and self._ranges(row)[-1] < 0.1)

    def _is_thin(self, row: int) -> bool:
        return bool(np.mean(self.bars["volume"][_before(row)] == 0) >= 0.2)

    def _is_a_tick(self, row: int) -> bool:
        """Tell whether the move is only a tick or two of a very low price."""
        pair = self.bars["close"][row - 1 : row + 1]
        before, after = pair
        step = abs(after - before)
        if (
            abs(self.move[row]) > np.log(3.01)
            or abs(self.move[row] - np.log(after / before)) > 0.05
        ):
            return False
        if step < 0.0101 and abs(self.move[row]) < _HUGE and on_ticks(pair) and before >= 0.005:
            return True
        closes = self.bars["close"][max(row - 20, 0) : row + 20]
        possible = [tick for tick in _FINE_TICKS if tick < 1.01 * closes.min()]
        tick = next((tick for tick in possible if on_grid(closes, tick).all()), 0)
        if step < 2.01 * tick and (closes.min() < 0.005 or not on_grid(closes, 0.01).all()):
            return True
        # Later reverse splits multiply the tick. It still shows as the step by which the price
        # keeps moving.
        for n_before, n_after in ((20, 2), (2, 20)):
            ticks = self.bars["close"][max(row - n_before, 0) : row + n_after] / step
            n_single_steps = np.sum(abs(abs(np.diff(ticks)) - 1) < 1e-3)
            if n_single_steps >= 3 and on_grid(ticks, 1).all():
                return True
        return False

    def _traded_through(self, row: int) -> bool:
        """Tell whether most of the move came while the market was open, on ordinary trading."""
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
        """Return the log size and nearest round ratio of a split that would explain the move.

        The ratio is above 1. It is None if no split fits.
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
            if quiet and (opened or calm):
                tolerance = 0.04
            else:
                tolerance = 0.02 if calm and (opened or as_traded) else 0
            fits = move < 0 and miss < tolerance and not wild
        elif quiet:
            fits = miss < 0.12 or (opened and not wild)
        else:
            # Closes off the grid of cents were adjusted once already, so on their own they need a
            # closer match.
            steady = as_traded and not long_bars and abs(self.move[past]).max() < _NOTABLE
            loose = opened or steady
            fits = miss < (0.1 if loose and not wild else 0.035)
        return (size, ratio) if fits else None


def _before(row: int) -> slice:
    return slice(max(0, row - 20), row)


def _over_usual(values: Floats) -> float:
    """Return the last value over the median of the positive ones before it."""
    usual = values[:-1][values[:-1] > 0]
    return float(values[-1] / np.median(usual)) if len(usual) else np.nan
