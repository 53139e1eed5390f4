"""Checking a source's adjusted close against the payouts that it lists.

Where the two disagree, the witnesses are the fall of the price on the ex-date and the size of the
neighbouring payouts. A fault of a known kind that they settle is repaired. Any other disagreement
that matters is doubtful, unless they show the adjusted close to be right.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from quantbag.market.checks.bars import moves, on_ticks, some
from quantbag.market.checks.payout_history import check_history, neighbour_odds
from quantbag.market.checks.payouts import MATERIAL, SURE, Payouts
from quantbag.timing import Bools, Floats, Ints

_GAIN_TWICE = "counts a capital gain twice"
_MISSING = "leaves out the listed dividend"
_TOO_SMALL = "allows for a hundredth of the listed dividend"
_TOO_LARGE = "allows for a hundred times the listed dividend"
_OTHER = "disagrees with the listed dividend"
_LARGEST_USUAL = 0.1
"""Few payouts are over a tenth of the price, or under a hundredth of that."""


def reconcile(payouts: Payouts, adjusted: bool | None) -> Floats:
    """Return what to add to each log return of the source's adjusted close.

    ``adjusted`` is the read option.
    """
    bars = payouts.bars
    mends = np.zeros(len(bars))
    if not payouts.cash.any() or payouts.not_payments():
        return mends
    steps = moves(bars["adj_close"] / bars["close"])
    repeats = payouts.drop_repeats()
    # An adjustment on the day of a split may hold the split too.
    holds_split = (bars.get("split", 1) != 1) & _moves_with_split(payouts)
    rows = np.flatnonzero((payouts.cash > 0) & ~holds_split)
    listed = np.zeros(len(bars))
    listed[rows] = payouts.size(payouts.cash, rows)
    for row in repeats:  # Where the adjusted close has only one of the two, that one stays.
        pair = slice(max(row - 2, 0), row + 3)
        if steps[pair].sum() > 1.5 * listed[pair].sum():
            mends[row] = -steps[row]

    # Vendors divide a payout by the close before it, or by the close after it.
    by_close_after = np.log1p(payouts.cash[rows] / bars["close"][rows])
    miss = np.minimum(abs(steps - listed)[rows], abs(steps[rows] - by_close_after))
    differs = miss > 0.01 * listed[rows] + 1e-5
    if differs.any():
        _Disagreements(payouts, steps, listed, rows[~differs], mends).settle(
            rows[differs], adjusted
        )
    payouts.doubt_unsettled_gains(steps + mends)
    likeliest = steps + mends
    if bars.doubts:
        for row in rows.tolist():
            if bars.index[row] in bars.doubts:
                likeliest[row] -= bars.doubts[bars.index[row]].size
    check_history(payouts, rows, likeliest[rows])
    return mends


def _moves_with_split(payouts: Payouts) -> Bools:
    """Flag the bars on which the quoted close moves by about the listed split."""
    size = np.log(payouts.bars.get("split", 1))
    return np.asarray((abs(payouts.move + size) < abs(size) / 2) | (abs(size) < np.log(1.4)))


@dataclass(frozen=True)
class _Disagreements:
    """The ex-dates on which the adjustment is not the listed payout. Sizes are log falls."""

    payouts: Payouts
    steps: Floats
    """What the adjusted close adds on each bar."""
    listed: Floats
    agreed: Ints
    """The other ex-dates."""
    mends: Floats
    """The repairs, which ``settle`` fills in."""

    def settle(self, rows: Ints, adjusted: bool | None) -> None:
        """Judge together the rows with one kind of fault, since a vendor repeats its faults."""
        groups = defaultdict(list)
        outsize = min(2 * _LARGEST_USUAL, 30 * np.median(self.listed[self.listed > 0]))
        for row in rows.tolist():
            fault = None if self.payouts.bars.is_real(row) else self._fault(row)
            if fault:
                # One dividend may be listed in pence while the others are adjusted for in pounds.
                is_outsize = max(self.listed[row], self.steps[row]) > outsize
                groups[fault, is_outsize and fault == _TOO_SMALL].append(row)
        for (fault, _), group in groups.items():
            at = np.array(group)
            if fault == _OTHER:
                self._doubt_others(at)
            else:
                self._decide(fault, at, self._odds_for_listed(fault, at, adjusted))

    def _fault(self, row: int) -> str | None:
        """Name how the adjustment on ``row`` differs from the listed payout; None if harmlessly."""
        payouts = self.payouts
        bars = payouts.bars
        step = self.steps[row]
        size = self.listed[row]
        near = slice(max(row - 50, 0), row + 50)
        unlisted = np.where(self.listed[near] == 0, self.steps[near], 0)
        rounding = 3 * np.quantile(abs(unlisted), 0.9) + 1e-5
        if abs(step - size) < rounding:
            return None
        gain = bars.get("capital_gain", 0)
        if gain[row] and payouts.cash[row] == bars.get("dividend", 0)[row]:
            with_gain_again = payouts.size(payouts.cash + gain, np.array([row]))[0]
            if abs(step - with_gain_again) < 0.1 * (with_gain_again - size) + rounding:
                return _GAIN_TWICE
        ratio = self._ratio(row)
        if step > rounding / 3 and abs(abs(np.log(ratio)) - np.log(100)) < 0.35:
            return _TOO_SMALL if ratio < 1 else _TOO_LARGE
        if abs(step) < rounding:
            # It may have been applied on another day, as when payment dates are listed.
            return None if (abs(unlisted - size) < 0.3 * size).any() else _MISSING
        return _OTHER

    def _ratio(self, row: int) -> float:
        """Return the cash that the adjustment allows for, over the cash that is listed."""
        allowed = -np.expm1(-self.steps[row]) * self.payouts.bars["close"][row - 1]
        return float(allowed / self.payouts.cash[row])

    def _evidence(self, rows: Ints) -> float:
        """Return the log odds, by the price and the neighbours, that the listed payouts
        are right.
        """
        listed = self.listed[rows]
        applied = self.steps[rows]
        by_price = self.payouts.odds(rows, listed, applied)
        return by_price + neighbour_odds(
            rows, listed, applied, self.agreed, self.listed[self.agreed]
        )

    def _odds_for_listed(self, fault: str, rows: Ints, adjusted: bool | None) -> float:
        if fault == _GAIN_TWICE:
            return np.inf
        odds = self._evidence(rows)
        if fault == _MISSING:
            return self._odds_of_omission(odds, rows, adjusted)
        larger_is_usual = np.median(np.maximum(self.listed, self.steps)[rows]) < _LARGEST_USUAL
        listed_is_larger = fault == _TOO_SMALL
        return odds + (5 if larger_is_usual == listed_is_larger else -5)

    def _odds_of_omission(self, odds: float, rows: Ints, adjusted: bool | None) -> float:
        """Revise the ``odds`` that the adjusted close wrongly leaves out the payouts on
        ``rows``.
        """
        if (self.steps[self.listed > 0] > 1e-4).any() or len(self.agreed):
            return np.inf if odds > -SURE else 0.0
        # It has none of them, so the closes themselves may include them all.
        if adjusted is not None:
            return -np.inf if adjusted else np.inf
        close = self.payouts.bars["close"]
        last = rows[-1]
        by_open = self.payouts.opening_odds(rows, self.listed[rows], 0)
        if on_ticks(close[max(last - 20, 0) : last]):
            return max(odds, by_open)
        # Closes that were adjusted backwards are back on whole cents from the last ex-date.
        return -np.inf if on_ticks(close[last:]) and odds < 0 else max(odds, by_open)

    def _decide(self, fault: str, rows: Ints, odds: float) -> None:
        """Repair, keep or doubt the adjusted close. ``odds`` are those that it is wrong."""
        bars = self.payouts.bars
        excess = (self.steps - self.listed)[rows]
        finding = f"the adjusted close {fault} on {some(bars.index[rows], 'ex-date')}"
        if odds > SURE:
            self.mends[rows] = -excess
            bars.note("The adjusted close was repaired on ex-dates", f"{finding}; repaired.")
        elif odds < -SURE or abs(excess).sum() <= MATERIAL:
            reason = "the prices bear it out" if odds < -SURE else "the difference is small"
            kind = "Adjusted closes that disagree with the listed dividends were kept"
            bars.note(kind, f"{finding}, and was kept, as {reason}.")
        else:
            self.payouts.doubt_each(rows, excess, f"The adjusted close {fault}.")

    def _doubt_others(self, rows: Ints) -> None:
        """Doubt disagreements of no known kind, unless there is an innocent cause.

        Dividends may be listed in another currency, or for the shares before a later split.
        """
        ratios = np.array([self._ratio(row) for row in rows.tolist()])
        later_splits = np.cumprod(self.payouts.bars.get("split", 1)[::-1])[::-1][rows]
        by_split = (later_splits != 1) & (abs(ratios * later_splits - 1) < 0.05)
        by_split |= (later_splits != 1) & (abs(ratios / later_splits - 1) < 0.05)
        # A rate of exchange applies to every dividend, and is no whole number.
        is_whole = np.all(abs(ratios - np.round(ratios)) < 0.01)
        is_currency = len(rows) > 1 and not len(self.agreed) and not is_whole and ratios.min() > 0
        if is_currency or by_split.all():
            is_innocent = self._evidence(rows) < SURE
        else:
            is_innocent = self._evidence(rows) < -SURE
        if not is_innocent:
            excess = (self.steps - self.listed)[rows]
            self.payouts.doubt_each(rows, excess, f"The adjusted close {_OTHER}.")
