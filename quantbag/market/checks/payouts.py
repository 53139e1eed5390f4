"""Checking dividends and capital gains against the adjusted close and the fall on each ex-date.

Where two of the three agree and the fault is of a known kind, it is repaired. Otherwise the bar is
doubtful.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag.errors import DataError
from quantbag.market.checks.bars import Bars, log_odds, moves, on_ticks, some, stamp, usual_moves
from quantbag.market.options import option
from quantbag.timing import YEAR, Floats, Ints

SURE = 3.0
"""Log odds that settle a question: 20 to 1."""
_VERY_SURE = 7.0
"""Those that call a source into doubt when nothing else does: 1,000 to 1."""
MATERIAL = 0.01
"""A smaller disagreement, as a share of the price, is left as the source has it."""
_REPAIRED = "The adjusted close was repaired on ex-dates"


@dataclass
class Payouts:
    """One ticker's payouts. Sizes are log falls of the price, so that they add to moves."""

    bars: Bars
    daily: bool

    @cached_property
    def move(self) -> Floats:
        return moves(self.bars["close"])

    @cached_property
    def cash(self) -> Floats:
        """What each bar paid a share.

        Yahoo's dividend includes the day's capital gain, and others' does not.
        """
        dividend = self.bars.get("dividend", 0)
        gain = self.bars.get("capital_gain", 0)
        cash = dividend + gain
        rows = self.covered_gains
        if len(rows):
            counted_once = self.gains_odds > -SURE and "adj_close" not in self.bars
            once = (self.gains_odds > SURE) | (
                counted_once & (gain[rows] < MATERIAL * self.bars["close"][rows])
            )
            cash[rows[once]] = dividend[rows[once]]
        cash[0] = 0
        return cash

    @cached_property
    def covered_gains(self) -> Ints:
        """The rows whose dividend is large enough to include their capital gain."""
        gain = self.bars.get("capital_gain", 0)[1:]
        return np.flatnonzero((gain > 0) & (self.bars.get("dividend", 0)[1:] >= 0.995 * gain)) + 1

    @cached_property
    def gains_odds(self) -> float:
        """The log odds that those dividends do include them."""
        rows = self.covered_gains
        dividend = self.bars["dividend"]
        gain = self.bars["capital_gain"]
        # A dividend just above the gain is no coincidence. One below it shows that the source keeps
        # them apart.
        if len(rows) < np.sum(gain[1:] > 0):
            prior = -SURE
        elif np.median(gain[rows] / dividend[rows]) > 0.75:
            prior = SURE
        else:
            prior = 0.0
        return prior + self.odds(rows, self.size(dividend, rows), self.size(dividend + gain, rows))

    def size(self, cash: Floats, rows: Ints) -> Floats:
        """Return the log fall that paying ``cash`` would cause on each of ``rows``."""
        sizes: Floats = -np.log1p(-np.minimum(cash[rows] / self.bars["close"][rows - 1], 0.999))
        return sizes

    def odds(self, rows: Ints, one: Floats | float, other: Floats | float) -> float:
        """Return the log odds that the price fell by ``one`` on those rows, and not by
        ``other``.
        """
        return log_odds(-self.move[rows], one, other, usual_moves(self.move, rows))

    def doubt(self, row: int, size: float, reason: str) -> None:
        ticker = self.bars.ticker
        date = self.bars.index[row].date()
        message = (
            f"{ticker} has a return on {date} of which {np.expm1(size):+.1%} is in doubt. "
            f"{reason} Correct the source, or set {option('false_moves', f'{ticker}:{date}')} to "
            "take that part out, or real_moves to keep it."
        )
        self.bars.doubt(row, size, reason, message)

    def doubt_unsettled_gains(self, steps: Floats) -> None:
        """Doubt capital gains that may have been paid twice.

        ``steps`` are the payouts as applied.
        """
        rows = self.covered_gains
        if len(rows) and abs(self.gains_odds) <= SURE:
            extras = steps[rows] - self.size(self.bars["dividend"], rows)
            for row, extra in zip(rows, extras, strict=True):
                if extra > MATERIAL:
                    self.doubt(row, extra, "The dividend may already include the capital gain.")

    def doubt_gains_in_closes(self) -> None:
        """Doubt gains counted twice in closes that include their payouts: each is a rise of its
        size.
        """
        rows = self.covered_gains
        sizes = np.log1p(self.bars.get("capital_gain")[rows] / self.bars["close"][rows])
        if len(rows) and self.odds(rows, -sizes, 0) > SURE:
            for row, size in zip(rows, np.minimum(sizes, self.move[rows]), strict=True):
                if size > MATERIAL:
                    self.doubt(row, size, "The closes seem to count a capital gain twice.")

    def drop_repeats(self) -> Ints:
        """Of one dividend listed on two days running, keep the day on which the price fell.

        Returns the other days.
        """
        rows = np.flatnonzero(self.cash)
        apart = np.diff(rows, prepend=-99, append=len(self.bars) + 99)
        pairs = np.flatnonzero((apart[1:-1] <= 2) & (apart[:-2] > 10) & (apart[2:] > 10))
        dropped = []
        for first, second in zip(rows[pairs], rows[pairs + 1], strict=True):
            if (
                self.daily
                and len(self.bars) >= 20
                and abs(self.cash[first] / self.cash[second] - 1) < 1e-3
            ):
                row = first if self.move[first] > self.move[second] else second
                if not self.bars.is_real(row):
                    dropped.append(row)
        self.cash[dropped] = 0
        if dropped:
            text = (
                f"left out {some(self.bars.index[dropped], 'dividend')} listed twice within three "
                "bars."
            )
            self.bars.note("Dividends listed twice were paid once", text)
        return np.array(dropped, int)

    def not_payments(self) -> str | None:
        """Say why dividends on bar after bar seem to be a yield or a yearly rate, if they do."""
        cash = self.cash
        close = self.bars["close"]
        index = self.bars.index
        rows = np.flatnonzero((cash[1:] > 0) & (cash[:-1] > 0)) + 1
        if len(rows) < 3:
            return None
        rate = np.median(cash[rows] / close[rows] / ((index[rows] - index[rows - 1]) / YEAR))
        # Only funds of bonds and bills pay every day: a little, on a steady price.
        swing = np.mean(abs(self.move[rows]))
        unlike_a_fund = self.daily and (
            swing > 0.005 or (np.median(cash[rows]) >= 0.05 and swing > 1e-4)
        )
        change = np.log(cash[rows] / cash[rows - 1])
        against_price = np.sum((change + self.move[rows]) ** 2) < 0.3 * np.sum(self.move[rows] ** 2)
        if rate <= 0.15 and not (len(rows) >= 10 and (unlike_a_fund or against_price)):
            return None
        return (
            f"{self.bars.ticker} lists a dividend on bar after bar from "
            f"{index[rows[0] - 1].date()}, such as {cash[rows[0]]:g}, which looks like a yield or "
            "a yearly rate. Give each payment once, on its ex-date, or remove the column. If all "
            f"were paid and the closes leave them out, set {option('adjusted', 'false')}."
        )

    def reconcile(self, adjusted: bool | None) -> Floats:
        """Return what to add to each log return of the source's adjusted close.

        ``adjusted`` is the read option.
        """
        bars = self.bars
        steps = moves(bars["adj_close"] / bars["close"])
        mends = np.zeros(len(bars))
        if not self.cash.any() or self.not_payments():
            return mends
        repeats = self.drop_repeats()
        rows = np.flatnonzero((self.cash > 0) & (bars.get("split", 1) == 1))
        listed = np.zeros(len(bars))
        listed[rows] = self.size(self.cash, rows)
        for row in repeats:  # where the adjusted close has only one of the two, that one stays
            pair = np.arange(max(row - 2, 0), min(row + 3, len(bars)))
            if steps[pair].sum() > 1.5 * listed[pair].sum():
                mends[row] = -steps[row]
        # Vendors divide a payout by the close before it, or by the close after it.
        miss = np.minimum(
            abs(steps - listed)[rows],
            abs(steps[rows] - np.log1p(self.cash[rows] / bars["close"][rows])),
        )
        faults: dict[str, list[int]] = {}
        for row in rows[miss > 0.01 * listed[rows] + 1e-5].tolist():
            fault = None if bars.is_real(row) else self._fault(row, steps, listed)
            if fault:
                faults.setdefault(fault, []).append(row)
        for fault, fault_rows in faults.items():
            at = np.array(fault_rows)
            odds = self._odds_for_listed(fault, at, listed[at], steps[at])
            if fault == "missing":
                odds = self._odds_of_omission(odds, at, len(rows), adjusted)
            self._settle(fault, at, odds, (steps - listed)[at], mends)
        self.doubt_unsettled_gains(steps + mends)
        self.doubt_units(rows[abs(steps - listed)[rows] < 0.1 * listed[rows]], listed)
        return mends

    def _odds_for_listed(self, fault: str, rows: Ints, listed: Floats, applied: Floats) -> float:
        """Return the log odds that the listed payouts are right, and the adjusted close wrong."""
        if fault == "twice":
            return np.inf
        odds = self.odds(rows, listed, applied)
        if fault in ("too small", "too large"):
            # Few payouts are over a tenth of the price, or under a thousandth of it.
            larger_is_plausible = np.median(np.maximum(listed, applied)) < 0.1
            listed_is_larger = fault == "too small"
            odds += 5 if larger_is_plausible == listed_is_larger else -5
        return odds

    def _odds_of_omission(
        self, odds: float, rows: Ints, n_payouts: int, adjusted: bool | None
    ) -> float:
        """Revise the ``odds`` that the adjusted close wrongly leaves out the payouts on
        ``rows``.
        """
        if len(rows) < n_payouts:
            return np.inf if odds > -SURE else odds
        # It has none of them, so the closes themselves may include them all.
        if adjusted is not None:
            return -np.inf if adjusted else np.inf
        as_traded = on_ticks(self.bars["close"][: rows[-1]])
        return odds if as_traded or odds > SURE else -np.inf

    def doubt_units(self, rows: Ints, sizes: Floats) -> None:
        """Doubt payouts that the price shows to be in the wrong unit, such as pence for pounds."""
        large = rows[sizes[rows] > 0.03]
        tiny = rows[sizes[rows] < 0.0005]
        if len(large) >= 2 and self.odds(large, 0, sizes[large]) > _VERY_SURE:
            for row in large:
                self.doubt(
                    row,
                    sizes[row],
                    "The price does not fall on the ex-dates of such large dividends.",
                )
        if len(tiny) >= 4:
            # Most of the fall comes by the open, and less of the noise.
            gaps = np.log(self.bars["open"] / np.roll(self.bars["close"], 1))
            seen = np.r_[0, gaps[1:]] if np.mean(abs(gaps) > 1e-9) > 0.5 else self.move
            seen = np.where(np.isnan(seen), self.move, seen)
            if log_odds(-seen[tiny], 75 * sizes[tiny], 0, usual_moves(seen, tiny)) > SURE + 2:
                for row in tiny:
                    self.doubt(
                        row,
                        -99 * sizes[row],
                        "The price falls by a hundred times the listed dividends.",
                    )

    def _fault(self, row: int, steps: Floats, listed: Floats) -> str | None:
        """Name how the adjustment on ``row`` differs from the listed payout; None if harmlessly."""
        bars = self.bars
        step = steps[row]
        size = listed[row]
        near = slice(max(row - 50, 0), row + 50)
        unlisted = np.where(listed[near] == 0, steps[near], 0)
        rounding = 3 * np.quantile(abs(unlisted), 0.9) + 1e-5
        if abs(step - size) < rounding:
            return None
        gain = bars.get("capital_gain", 0)
        both = self.size(self.cash + gain, np.array([row]))[0]
        if (
            gain[row]
            and abs(step - both) < 0.1 * (both - size) + rounding
            and self.cash[row] == bars["dividend"][row]
        ):
            return "twice"
        ratio = -np.expm1(-step) * bars["close"][row - 1] / self.cash[row]
        if step > rounding / 3 and abs(abs(np.log(ratio)) - np.log(100)) < 0.35:
            return "too small" if ratio < 1 else "too large"
        if abs(step) < rounding:
            # It may have been applied on another day, as when payment dates are listed.
            return None if (abs(unlisted - size) < 0.3 * size).any() else "missing"
        later_splits = np.log(np.prod(bars.get("split", 1)[row:]))
        before_splits = (
            later_splits and ratio > 0 and abs(abs(np.log(ratio)) - abs(later_splits)) < 0.05
        )
        if (
            abs(step - size) > MATERIAL
            and not before_splits
            and self.odds(np.array([row]), size, step) > 0
        ):
            self.doubt(
                row,
                step - size,
                "The adjusted close disagrees with the listed dividend and with the price.",
            )
        return None

    def _settle(self, fault: str, rows: Ints, odds: float, excess: Floats, mends: Floats) -> None:
        """Repair, keep or doubt the adjusted close on the rows of one fault.

        ``odds`` are those that the listed payouts are right, and ``excess`` what the adjusted close
        adds to them.
        """
        what = {
            "twice": "counts a capital gain twice",
            "missing": "leaves out the listed dividend",
            "too small": "allows for a hundredth of the listed dividend",
            "too large": "allows for a hundred times the listed dividend",
        }[fault]
        where = some(self.bars.index[rows], "ex-date")
        if odds > SURE:
            mends[rows] = -excess
            self.bars.note(_REPAIRED, f"the adjusted close {what} on {where}; repaired.")
        elif odds < -SURE or abs(excess).sum() < MATERIAL:
            text = (
                f"the adjusted close {what} on {where}, and was kept, as the prices do not show "
                "it to be wrong."
            )
            self.bars.note(
                "Adjusted closes that disagree with the listed dividends were kept", text
            )
        else:
            for row, size in zip(rows, excess, strict=True):
                self.doubt(row, size, f"The adjusted close {what}.")

    def included(self) -> bool:
        """Tell whether closes in yfinance's layout include their payouts, and so are off whole
        cents.

        Closes that do have left the grid of cents.

        Raises ``DataError`` if there is no telling.
        """
        close = self.bars["close"]
        move = self.move
        paid = np.flatnonzero(self.cash)
        if not on_ticks(close[: paid[-1]]):
            return True
        if "split" not in self.bars:
            return False
        # Rounded to cents, they can still be told apart if the dividends are large beside the daily
        # noise.
        drop = np.log1p(self.cash[paid] / close[paid])
        others = np.delete(move, [0, *paid])
        variance = np.mean(others**2) if len(others) else 0.0
        fit = np.sum(move[paid] ** 2 - (move[paid] + drop) ** 2) / 2
        if abs(fit) > 5 * variance:
            return bool(fit < 0)
        raise DataError(
            f"{self.bars.ticker}: cannot tell whether the closes already include the listed "
            "dividends. Set the read option adjusted=true if they do, as yfinance's do by "
            f"default, or {option('adjusted', 'false')} if not."
        )

    def check_not_included(self) -> None:
        """Raise ``DataError`` for closes that seem to include their payouts.

        Closes adjusted backwards are off the grid of cents until the last ex-date, and on it from
        then. If they were rounded afterwards, they still fail to fall on their ex-dates.
        """
        close = self.bars["close"]
        paid = np.flatnonzero(self.cash)
        last = paid[-1]
        split = self.bars.get("split", 1) != 1
        without_split = paid[~split[paid]]
        # The eve of the ex-date tells nothing: it becomes the close less the dividend.
        off_before = last >= 4 and not any(
            on_ticks(close[row : row + 1]) for row in range(last - 4, last - 1)
        )
        if (
            not split[last:].any()
            and off_before
            and not on_ticks(close[:last])
            and on_ticks(close[last:])
        ):
            sign = (
                f"are in whole cents only from the last dividend, on {stamp(self.bars.index[last])}"
            )
        elif (
            self.daily
            and len(without_split) >= 4
            and self.odds(without_split, 0, self.size(self.cash, without_split)) > _VERY_SURE
        ):
            sign = f"do not fall on their {len(without_split)} ex-dates"
        else:
            return
        raise DataError(
            f"{self.bars.ticker}: the closes {sign}, so they seem to include the listed dividends "
            f"already. Set {option('adjusted', 'true')} if they do, or adjusted=false if not."
        )
