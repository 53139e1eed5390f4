"""Finding the days that a whole load leaves out, as when one day's file is missing.

A previous close or a return then refers to a day that is not there, and its difference from the
close before looks like a payout. One ticker cannot tell that from a dividend after a holiday. Many
can: after a holiday most agree with their last close, and after a missing day few do.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag.market.checks.bars import Bars, Note, some
from quantbag.market.checks.sources import DAY_MISSING, STATED, stated_steps
from quantbag.timing import Bools, Ints

_ENOUGH_WITNESSES = 20


@dataclass(frozen=True)
class _Tally:
    """What the witnesses say of each calendar day, counted from the load's first."""

    n_stated: Ints
    n_above: Ints
    """The witnesses whose stated return exceeds the move of their close."""
    n_below: Ints
    day_before: Ints
    """The latest day from which any witness's close moves to this one."""


def mark_missing_days(load: Collection[Bars]) -> list[Note]:
    """Give the column ``DAY_MISSING`` to the bars that state returns or previous closes."""
    stating = [bars for bars in load if _is_witness(bars)]
    if len(stating) < 2:
        return []
    dates = [bars.times.astype("datetime64[D]").astype(np.int64) for bars in stating]
    first = min(own.min() for own in dates)
    days = [own - first for own in dates]
    tally = _tally(stating, days)
    is_missing = _follows_missing_day(tally, first)
    n_agreeing = tally.n_stated - tally.n_above - tally.n_below
    is_whole = 2 * n_agreeing >= np.maximum(tally.n_stated, 1)
    is_whole &= 4 * tally.n_below < tally.n_stated
    for bars, own in zip(stating, days, strict=True):
        is_cleared = is_whole[own] & (np.roll(own, 1) == tally.day_before[own])
        bars[DAY_MISSING] = np.select([is_missing[own], is_cleared], [1.0, 0.0], np.nan)
    if not is_missing.any():
        return []
    after = pd.DatetimeIndex((np.flatnonzero(is_missing) + first).astype("datetime64[D]"))
    text = (
        f"On {some(after, 'date')}, the stated returns or previous closes do not follow from the "
        "closes before, as when a day's file is missing. The closes' own moves were used there, "
        "without any dividend."
    )
    return [Note("Days seem to be missing", text)]


def _is_witness(bars: Bars) -> bool:
    states = "close" in bars and "adj_close" not in bars and any(name in bars for name in STATED)
    return states and len(bars) > 1 and bars.days_apart().min() > 0.9


def _tally(stating: list[Bars], days: list[Ints]) -> _Tally:
    """Hear the longest histories first, and no more than enough for each day."""
    n_days = max(own[-1] for own in days) + 1
    tally = _Tally(*np.zeros((4, n_days), np.int64))
    for n in sorted(range(len(stating)), key=lambda n: -len(days[n])):
        bars = stating[n]
        if tally.n_stated[days[n][1:]].min() >= _ENOUGH_WITNESSES:
            continue
        name = next((name for name in STATED if np.isfinite(bars.get(name)).any()), None)
        stated = stated_steps(bars, name) if name else None
        if stated is None:
            continue
        rows = np.flatnonzero(~np.isnan(stated.steps))
        at = days[n][rows]
        tally.n_stated[at] += 1
        tally.n_above[at] += stated.steps[rows] > 0
        tally.n_below[at] += stated.steps[rows] < 0
        tally.day_before[at] = np.maximum(tally.day_before[at], days[n][rows - 1])
    return tally


def _follows_missing_day(tally: _Tally, first: int) -> Bools:
    """Flag the days on which too many witnesses disagree with their last close."""
    days = np.arange(len(tally.n_stated))
    apart = days - tally.day_before
    usual = np.median(apart[tally.n_stated > 0]) if tally.n_stated.any() else 1
    dates = (first + days).astype("datetime64[D]")
    skips = np.busday_count(dates - apart, dates) > 1 if usual < 5 else apart > 1.5 * usual

    n_differing = tally.n_above + tally.n_below
    is_common = (n_differing >= 2) & (3 * n_differing > tally.n_stated)
    is_next_day = (apart == 1) & (tally.n_stated > 0)
    if 2 * is_common[is_next_day].sum() > is_next_day.sum():  # The column holds something else.
        return np.zeros(len(days), bool)
    # No payout lowers a return. Markets sometimes open on a Saturday.
    lowered = is_common & (4 * tally.n_below >= n_differing) & (apart > 1)
    # The funds of one family pay on the same dates, and most of those follow no holiday.
    raised = is_common & ~lowered & (2 * n_differing > tally.n_stated)
    pay_together = (raised & ~skips).sum() >= max((raised & skips).sum(), 1)
    return np.asarray(lowered | (raised & skips & ~pay_together))
