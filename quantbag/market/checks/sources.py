"""Adjusting closes by a source's returns, previous closes or factors.

A header does not say whether a return is in percent, or which way a factor goes, and a user's own
column may have the same name. So each column is read in every plausible way, and used only where
the prices bear one reading out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantbag.errors import DataError
from quantbag.market.checks.bars import Bars, log_odds, moves, on_grid, some, stamp, usual_moves
from quantbag.market.checks.payouts import Payouts
from quantbag.market.sessions import LONG_BARS
from quantbag.timing import Bools, Floats

STATED = {"total_return": "returns", "previous_close": "previous closes"}
"""The columns that state each bar's return, the more exact first."""
DAY_MISSING = "day_missing"
"""A column with 1 where the load lacks a day before the bar, 0 where it plainly lacks none."""
_ADJUSTING_COLUMNS = {*STATED, "adj_factor", "share_factor"}
_LARGEST_PAYOUT = np.log(1.15)
"""A step beyond this is a split or a spin-off."""


class Stated(NamedTuple):
    """By how much each stated return exceeds the close's move; NaN where none is stated."""

    steps: Floats
    """Zero where rounding explains the difference."""
    typical: float
    """The median size of the differences, with their rounding."""


@dataclass(frozen=True)
class Steps:
    """The log of what events multiply a holding by on each bar."""

    sizes: Floats
    source: str
    with_payouts: bool
    vouched: Bools
    """The bars whose return the source states."""


def compound_returns(bars: Bars) -> None:
    """Give closes to a ticker that has only returns, from 100 before its first."""
    bars.keep(~np.isnan(bars["total_return"]) | ~np.isnan(bars.get("final_return")))
    times = bars.times
    returns = bars["total_return"]
    twice = np.flatnonzero(times[1:] == times[:-1])
    differing = twice[returns[twice] != returns[twice + 1]]
    if len(differing):
        raise DataError(
            f"{bars.ticker} has two returns for {stamp(bars.index[differing[0]])}. Remove the "
            "wrong one."
        )
    bars.keep(~np.isin(np.arange(len(bars)), twice))
    returns = bars["total_return"]
    ruin = np.flatnonzero(returns <= -1)
    if len(ruin):
        if returns[ruin[0]] < -1 or not np.isnan(returns[ruin[0] + 1 :]).all():
            raise DataError(
                f"{bars.ticker} has a return of {returns[ruin[0]]:.0%} on "
                f"{stamp(bars.index[ruin[0]])}, which leaves nothing to hold. Correct it, or set "
                'returns="percent" if that is its unit.'
            )
        bars["final_return"] = np.where(returns == -1, -1, np.nan)
    with np.errstate(over="ignore"):
        bars["close"] = np.where(returns > -1, 100 * np.nancumprod(1 + returns), np.nan)
    bars.columns.pop("total_return")


def final_return(bars: Bars) -> float | None:
    """Return the delisting return, from the last row with a close or one after it.

    Values below -1 are codes for unknown.
    """
    if "final_return" not in bars and not bars.vouched:
        return None
    last = np.flatnonzero(bars.get("close") > 0)[-1:].sum()
    stated = bars.get("final_return")
    values = stated[last:]
    if bars.vouched and not (values >= -1).any():
        # Newer CRSP files give it as a last return with no price.
        values = bars["total_return"][last + 1 :]
    values = values[values >= -1]
    zeros_mean_empty = np.sum(stated == 0) > 1
    if not len(values) or (values[-1] == 0 and zeros_mean_empty):
        return None
    return float(values[-1])


def find_steps(bars: Bars, interval: str) -> Steps | None:
    """Find what the source's columns add to each bar's move; None if they add nothing."""
    if len(bars) < 2 or _ADJUSTING_COLUMNS.isdisjoint(bars.columns):
        return None
    move = moves(bars["close"])
    payouts = _factor_steps(bars, "adj_factor", move)
    factors = _factor_steps(bars, "share_factor", move) + payouts
    for name, words in STATED.items():
        # A factor is exact, where a previous close is rounded to a tick.
        if not np.isfinite(bars.get(name)).any() or (name == "previous_close" and payouts.any()):
            continue
        stated = _credible_steps(bars, name, move, interval)
        if stated is None:
            continue
        known = ~np.isnan(stated)
        if stated[known].any() or (bars.vouched and name == "total_return"):
            return Steps(np.where(known, stated, factors), f"the source's {words}", True, known)
    if not factors.any():
        return None
    with_payouts = bool(((payouts > 0) & (payouts < _LARGEST_PAYOUT)).any())
    return Steps(factors, "the source's adjustment factor", with_payouts, np.zeros(len(bars), bool))


@np.errstate(all="ignore")
def stated_steps(bars: Bars, name: str) -> Stated | None:
    """Read one of the ``STATED`` columns in the unit that best fits the closes."""
    close = bars["close"]
    move = moves(close)
    values = bars[name]
    scored: list[tuple[float, int, Floats, Floats]] = []
    for stated, rounding in _in_each_unit(bars, name):
        steps = np.where(np.isfinite(stated), stated - move, np.nan)
        steps[0] = np.nan
        known = ~np.isnan(steps)
        if known.sum() >= 0.5 * np.isfinite(values[1:]).sum() and known.any():
            scored.append(
                (float(np.minimum(abs(steps[known]), 0.02).mean()), len(scored), steps, rounding)
            )
            if np.mean(abs(steps) < 1e-6) > 0.9 and np.mean(abs(move) > 0.003) > 0.2:
                break  # No other unit could fit so exactly.
    if not scored:
        return None
    _, _, steps, rounding = min(scored)
    sizes = abs(steps[~np.isnan(steps)])
    # Returns may have been worked out from finer prices than the file shows.
    of_prices = np.minimum(
        _rounding(close) * (1 / close + 1 / np.roll(close, 1)), 8 * np.quantile(sizes, 0.6)
    )
    steps[abs(steps) <= 1.01 * (rounding + of_prices) + 3e-7] = 0
    is_evidence = ~np.isnan(steps) & (bars.get(DAY_MISSING) != 1)
    typical = np.median(sizes[is_evidence[~np.isnan(steps)]]) if is_evidence.any() else 0
    return Stated(steps, float(typical))


def _in_each_unit(bars: Bars, name: str) -> Iterator[tuple[Floats, Floats]]:
    """Yield the log returns that a column may state, each with its error of rounding."""
    values = bars[name]
    unit = np.full(len(bars), _rounding(values))
    if name == "previous_close":
        yield np.log(bars["close"] / values), unit / values
        return
    for scale in (1, 100):
        yield np.log1p(values / scale), unit / scale / (1 + values / scale)
    for scale in (1, 100):  # log returns
        yield values / scale, unit / scale
    yield moves(values), 2 * unit / values  # an index of total return


def _credible_steps(bars: Bars, name: str, move: Floats, interval: str) -> Floats | None:
    """Return the stated steps that are events; NaN where the column does not say.

    Return None if the column is not what its header says.
    """
    stated = stated_steps(bars, name)
    if stated is None:
        return None
    steps = stated.steps
    day_missing = bars.get(DAY_MISSING)
    steps[day_missing == 1] = np.nan
    n_stated = np.sum(~np.isnan(steps))
    if not n_stated:
        return None

    # After rows that the file leaves out, a return covers less time than the move does.
    after_gap = np.zeros(len(bars), bool)
    small_loss = (steps < 0) & (steps > -_LARGEST_PAYOUT)
    if interval == "daily":
        days = bars.times.astype("datetime64[D]")
        after_gap[1:] = np.busday_count(days[:-1], days[1:]) > 1
    elif interval in LONG_BARS:
        after_gap[1:] = bars.days_apart() > 1.5 * np.median(bars.days_apart())
    may_lack_rows = after_gap & np.isnan(day_missing)
    if (small_loss & may_lack_rows).any() or (day_missing == 1).any():
        steps[may_lack_rows & (abs(steps) < _LARGEST_PAYOUT)] = np.nan
    steps[small_loss & after_gap] = np.nan
    # A payout can only add to a return, so a column that often falls short is something else.
    few_rows = n_stated < 12
    as_large_as_moves = stated.typical > np.median(abs(move[1:])) / 2
    unlike = stated.typical > 0.02 or (
        few_rows and as_large_as_moves and np.fmin.reduce(steps) != 0
    )
    if bars.vouched and few_rows:
        unlike = False  # In so few rows, a split may be most of them.
    if unlike or np.sum(small_loss & ~after_gap) > n_stated // 20:
        text = f"the {name.replace('_', ' ')}s do not agree with the closes, and were not used."
        if bars.vouched:
            bars.object(
                "Returns that do not agree with the closes were not used",
                f"{bars.ticker}: {text} Check them.",
            )
        else:
            bars.note(
                "Returns or previous closes that do not agree with the closes were not used", text
            )
        return None
    if not bars.vouched:
        _doubt_payouts_after_gaps(bars, steps, may_lack_rows)
    return steps


def _doubt_payouts_after_gaps(bars: Bars, steps: Floats, may_lack_rows: Bools) -> None:
    """Doubt a payout that follows a weekday with no row, if it is unlike the ticker's others."""
    is_payout = (steps > 0) & (steps < _LARGEST_PAYOUT)
    largest_usual = steps[is_payout & ~may_lack_rows].max(initial=0)
    rows = np.flatnonzero(is_payout & may_lack_rows & (steps > 2 * largest_usual))
    reason = "It is a payout, unless the price fell on a day whose row is missing."
    Payouts(bars, daily=True).doubt_each(rows, steps[rows], reason)


def _rounding(values: Floats) -> float:
    """Return half of the last decimal place that the values use."""
    sizes = abs(values[np.isfinite(values)])
    some_sizes = sizes[:: len(sizes) // 100 + 1]
    for places in range(2, 9):
        tick = 10.0**-places
        if on_grid(some_sizes, tick).mean() > 0.8 and on_grid(sizes, tick).mean() > 0.98:
            return 10.0**-places / 2
    return 0.0


def _factor_steps(bars: Bars, name: str, move: Floats) -> Floats:
    """Return a factor's log steps.

    It may multiply or divide, and may accumulate or mark single days.
    """
    stated = bars.get(name) > 0
    if not stated.any():
        return np.zeros(len(bars))
    latest_stated = np.maximum.accumulate(np.where(stated, np.arange(len(bars)), np.argmax(stated)))
    logs = np.log(bars[name][latest_stated])
    marks = np.where(stated, logs, 0)
    if np.mean(marks == 0) > 0.5 and not (marks[1:] * marks[:-1]).any() and marks[1:-1].any():
        steps: Floats = np.r_[0, marks[1:]]
    else:
        steps = np.diff(logs, prepend=logs[0])
    rows = np.flatnonzero(abs(steps) > 1e-9)
    if not len(rows):
        return np.zeros(len(bars))
    usual = usual_moves(move, rows)
    large = abs(steps[rows]) > _LARGEST_PAYOUT
    if large.any():
        backwards = log_odds(move[rows], steps[rows], -steps[rows], usual) > 0
    else:  # dividends and stock dividends only ever add to a holding
        backwards = np.sum(np.sign(steps[rows])) < 0
    steps = -steps if backwards else steps
    if log_odds(move[rows], 0, -steps[rows], usual) > 4:
        text = (
            f"the closes show none of the factor's {some(bars.index[rows], 'change')}, so it was "
            "not applied again."
        )
        bars.note(
            "Closes that already include their adjustment factor were not adjusted again", text
        )
        return np.zeros(len(bars))
    return steps
