"""Checking each payout against the ticker's others, where the source's two columns agree.

A vendor that has a dividend in the wrong unit, or twice, adjusts its closes for the same mistake.
A dividend is often too small to show in one day's move, but companies pay much the same amount on
a regular schedule. Nothing is repaired on that evidence; the payout is doubted.
"""

from dataclasses import replace

import numpy as np

from quantbag.market.checks.bars import on_grid
from quantbag.market.checks.payouts import SURE, VERY_SURE, Payouts
from quantbag.timing import Bools, Floats, Ints

_TINY = 0.001
"""A hundred times a smaller payout is still a usual one."""
_NEIGHBOURS = 4
_LONGEST_ECHO = 10
"""How many bars apart a dividend and its repeat may be."""


def check_history(payouts: Payouts, rows: Ints, sizes: Floats) -> None:
    """Doubt payouts that are repeated or in the wrong unit. ``sizes`` are as they are applied."""
    is_paid = sizes > 1e-6
    rows = rows[is_paid]
    sizes = sizes[is_paid]
    if not len(rows):
        return
    _doubt_repeats(payouts, rows, sizes)
    _doubt_small(payouts, rows, sizes)
    _doubt_large(payouts, rows, sizes)
    _doubt_unsplit(payouts, rows, sizes)


def check_included_history(payouts: Payouts) -> None:
    """Check the payouts of closes that already include them, as yfinance's do by default.

    Taking the payouts out again, from the last, gives back the falls on their ex-dates.
    """
    bars = payouts.bars
    cash = bars.get("dividend", 0)
    rows = np.flatnonzero(cash[1:] > 0) + 1
    steps = np.zeros(len(bars))
    factor = 1.0
    for row in rows[::-1].tolist():
        quoted = bars["close"][row - 1] / factor + cash[row]
        steps[row] = -np.log1p(-cash[row] / quoted)
        factor *= np.exp(-steps[row])
    to_quoted = np.exp(steps.sum() - np.cumsum(steps))
    prices = {name: bars[name] * to_quoted for name in ("open", "close")}
    as_quoted = replace(bars, columns=bars.columns | prices)  # It shares the doubts.
    check_history(Payouts(as_quoted, daily=True), rows, steps[rows])


def neighbour_odds(
    rows: Ints, one: Floats, other: Floats, trusted_rows: Ints, trusted_sizes: Floats
) -> float:
    """Return the log odds that the payouts on ``rows`` have the sizes ``one`` and not ``other``.

    A size is likely if it is near that of one of the nearest trusted payouts. The rows are not
    independent witnesses, so together they count as one, worth at most 90 to 1.
    """
    if not len(trusted_rows):
        return 0.0
    odds = []
    for row, size, rival in zip(rows, one, other, strict=True):
        nearest = trusted_sizes[np.argsort(abs(trusted_rows - row))[:_NEIGHBOURS]]
        odds.append(4.5 * (_distance(rival, nearest) - _distance(size, nearest)))
    return float(np.median(odds))


def _distance(size: float, neighbours: Floats) -> float:
    """Return how far a size is from the nearest of ``neighbours``: 1 for a factor of 2 or more."""
    if size <= 0:
        return 1.0
    return float(min(np.min(abs(np.log2(size / neighbours))), 1))


def _doubt_repeats(payouts: Payouts, rows: Ints, sizes: Floats) -> None:
    """Doubt the second listing of about one amount, much sooner than payouts usually come."""
    apart = np.diff(rows)
    for first in np.flatnonzero(apart <= _LONGEST_ECHO):
        other_gaps = np.delete(apart, first)
        is_soon = not len(other_gaps) or 4 * apart[first] <= np.median(other_gaps)
        pair = rows[first : first + 2]
        pair_sizes = sizes[first : first + 2]
        if not is_soon or pair_sizes.max() > 1.3 * pair_sizes.min():
            continue
        odds_paid = [payouts.opening_odds(pair[[n]], pair_sizes[[n]], 0) for n in (0, 1)]
        false = [int(np.argmin(odds_paid))]
        if min(odds_paid) < VERY_SURE:
            reason = "About the same dividend is listed twice within a few days."
            payouts.doubt_each(pair[false], pair_sizes[false], reason)


def _doubt_small(payouts: Payouts, rows: Ints, sizes: Floats) -> None:
    """Doubt payouts that seem to be a hundredth of what was paid: pounds, on a price in pence."""
    is_tiny = sizes < _TINY
    if not is_tiny.any():
        return
    if is_tiny.mean() > 0.8 and sizes.max() < 3 * _TINY:  # Even its largest may be a hundredth.
        is_tiny[:] = True
    is_usual = ~is_tiny
    if is_usual.any():
        # A cut is seldom so deep, and a fund may add a small extra to its usual payouts.
        is_tiny &= (20 * sizes < np.median(sizes[is_usual])) & _on_schedule(rows)
    if not is_tiny.any():
        return
    tiny_rows = rows[is_tiny]
    tiny_sizes = sizes[is_tiny]
    # Prices fall by a little less than the dividend.
    odds = payouts.opening_odds(tiny_rows, 75 * tiny_sizes, 0)
    odds += _odds_of_amounts(payouts.cash[tiny_rows])
    if is_usual.sum() > 1 and _is_erratic(sizes[is_usual]):
        odds -= SURE
    else:
        odds += neighbour_odds(
            tiny_rows, 100 * tiny_sizes, tiny_sizes, rows[is_usual], sizes[is_usual]
        )
    if odds > SURE:
        reason = "The dividend paid seems to have been a hundred times the listed one."
        payouts.doubt_each(tiny_rows, np.log1p(100 * np.expm1(-tiny_sizes)) + tiny_sizes, reason)


def _odds_of_amounts(cash: Floats) -> float:
    """Return the log odds that amounts were divided by 100. Token dividends are whole cents."""
    if np.mean(on_grid(cash.round(6), 0.005)) > 0.5:
        return -2.0
    return 4.5 if np.median(cash) < 0.01 else 3.0


def _on_schedule(rows: Ints) -> Bools:
    """Flag the payouts without which the ticker would have skipped one."""
    apart = np.diff(rows)
    if len(apart) < 2:
        return np.ones(len(rows), bool)
    usual = np.median(apart)
    between_neighbours = np.r_[usual, apart] + np.r_[apart, usual]
    return np.asarray(between_neighbours > 1.3 * usual)


def _is_erratic(sizes: Floats) -> bool:
    """Say whether payouts often change by a large factor, as those that follow profits do."""
    return bool(np.mean(abs(np.diff(np.log(sizes))) > np.log(5)) > 0.15)


def _doubt_large(payouts: Payouts, rows: Ints, sizes: Floats) -> None:
    """Doubt large payouts by which the price did not fall: pence, on a price in pounds."""
    is_large = sizes > 0.03
    if is_large.sum() >= 2 and payouts.odds(rows[is_large], 0, sizes[is_large]) > VERY_SURE:
        reason = "The price does not fall on the ex-dates of such large dividends."
        payouts.doubt_each(rows[is_large], sizes[is_large], reason)
    is_outsize = sizes > 25 * np.quantile(sizes, 0.5, method="lower")
    if is_outsize.any():
        _doubt_multiples(payouts, rows, sizes, is_outsize, 100)


def _doubt_unsplit(payouts: Payouts, rows: Ints, sizes: Floats) -> None:
    """Doubt dividends that were not divided by a later split, as the prices were."""
    splits = payouts.bars.get("split", 1)
    for split_row in np.flatnonzero(splits >= 1.9):
        ratio = splits[split_row]
        is_before = rows <= split_row + _LONGEST_ECHO
        is_last = is_before & ~np.r_[is_before[1:], False]
        # The usual fault is in a dividend that was declared before the split and paid close to it.
        prior = 2.0 if (split_row - rows[is_last] < 30).any() else 0.0
        if is_last.any() and not _doubt_multiples(payouts, rows, sizes, is_last, ratio, prior):
            _doubt_multiples(payouts, rows, sizes, is_before, ratio)


def _doubt_multiples(
    payouts: Payouts, rows: Ints, sizes: Floats, suspects: Bools, ratio: float, prior: float = 0.0
) -> bool:
    """Doubt the ``suspects`` if they seem ``ratio`` times too large, and say whether they do."""
    at = rows[suspects]
    stated = sizes[suspects]
    likelier = -np.log1p(np.expm1(-stated) / ratio)
    odds = neighbour_odds(at, likelier, stated, rows[~suspects], sizes[~suspects])
    by_price = payouts.opening_odds(at, likelier, stated) + payouts.odds(at, likelier, stated)
    if prior + odds + by_price / 2 <= SURE or odds < 0:
        return False
    reason = f"The listed dividend seems to be {ratio:g} times the one paid."
    payouts.doubt_each(at, stated - likelier, reason)
    return True
