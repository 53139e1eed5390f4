"""Splits and dividends: each counts once, whether or not the source has already applied it."""

from dataclasses import dataclass

import numpy as np

from quantbag.errors import DataError
from quantbag.market.checks.adjusted_close import reconcile
from quantbag.market.checks.bars import Bars, Suspicion, moves, on_ticks
from quantbag.market.checks.payout_history import check_included_history
from quantbag.market.checks.payouts import Payouts
from quantbag.market.checks.sources import find_steps
from quantbag.timing import Bools, Floats

PLAIN_SPLIT = np.log(1.45)
"""A split at least this large cannot be mistaken for an ordinary day."""
_SLIP = 3
"""How many bars from its listed date a split may show."""
AS_QUOTED = "none: no adjusted close, dividends or splits"


@dataclass(frozen=True)
class Adjustment:
    close: Floats
    volume_factor: Floats
    method: str
    by_source: bool
    """Whether the source did the adjusting."""
    vouched: Bools
    """The bars whose return the source states."""


def adjust(bars: Bars, interval: str, adjusted: bool | None) -> Adjustment:
    """Work out total-return closes.

    They come from the source's adjusted close, or else its returns, factors or dividends, and from
    any split still in them. ``adjusted`` is the read option.

    What is applied here runs forward from the first bar, so a later event changes no earlier value.
    """
    quoted = bars["close"]
    payouts = Payouts(bars, daily=interval == "daily")
    listed = "dividend" in bars or "capital_gain" in bars
    vendor = "adj_close" in bars and _tracks_the_close(bars)
    steps = None if vendor else find_steps(bars, interval)
    if vendor:
        base = bars["adj_close"]
        method = "the source's adjusted close"
        if listed and payouts.daily and bars.as_quoted:
            base = base * np.exp(np.cumsum(reconcile(payouts, adjusted)))
        volume_factor = _share_counts(bars, base)
    elif steps:
        held = np.exp(np.cumsum(steps.sizes))
        base = quoted * held
        method = steps.source
        volume_factor = 1 / held
    else:
        base = quoted
        method = AS_QUOTED
        volume_factor = np.ones(len(bars))
    by_source = method != AS_QUOTED
    splits = _splits_to_apply(bars, base, by_source)
    any_split = bool((splits != 1).any())
    shares = np.cumprod(splits) if any_split else splits
    close = base * shares
    if any_split and not by_source:
        method = "splits"

    if listed and not vendor and not (steps and steps.with_payouts) and payouts.cash.any():
        may_be_included = bars.perhaps_adjusted and not any_split and not by_source
        growth, how = _pay(payouts, adjusted, may_be_included)
        close = close * growth
        method = f"{method} and dividends" if by_source else how
    elif method == AS_QUOTED and (listed or adjusted):
        method = "none needed"
    vouched = steps.vouched if steps else np.zeros(len(bars), bool)
    return Adjustment(close, volume_factor / shares, method, by_source, vouched)


def _pay(
    payouts: Payouts, included: bool | None, may_be_included: bool
) -> tuple[Floats | float, str]:
    """Return what the listed payouts multiply the closes by, and the method in words."""
    bars = payouts.bars
    unsure = None
    if included is None:
        objection = payouts.not_payments()
        if objection:
            bars.object("Dividends that look like yields were left out", objection)
            return 1.0, AS_QUOTED
        payouts.drop_repeats()
        try:
            included = may_be_included and payouts.included()
            if not included:
                payouts.check_not_included()
        except DataError as error:
            unsure = str(error)
    if included:
        text = "the closes already include the listed dividends, which were not added again."
        bars.note("Closes that already include their dividends were not given them again", text)
        payouts.doubt_gains_in_closes()
        if may_be_included and payouts.daily:
            check_included_history(payouts)
        return 1.0, "none: the closes already include the dividends"
    growth: Floats = np.asarray(1 + payouts.cash / bars["close"], float)
    if unsure:
        reason = "The closes may already include this dividend."
        for row in np.flatnonzero(payouts.cash).tolist():
            # Calling every move real does not answer this, so only named dates count.
            if bars.index[row].date() not in bars.decided.real:
                bars.doubts[bars.index[row]] = Suspicion(np.log(growth[row]), reason, unsure)
    payouts.doubt_unsettled_gains(np.log(growth))
    return np.asarray(np.cumprod(growth), float), "the source's dividends and splits"


def _share_counts(bars: Bars, adj_close: Floats) -> Floats:
    """Return what brings each volume to the last bar's shares, across the source's splits."""
    steps = moves(adj_close / bars["close"])
    splits = steps * (abs(steps) > PLAIN_SPLIT)
    if "split" in bars:
        listed = np.log(bars["split"])
        splits = np.where(abs(steps - listed) < abs(listed) / 4, listed, splits)
    counts: Floats = (
        np.exp(splits.sum() - np.cumsum(splits)) if splits.any() else np.ones(len(bars))
    )
    return counts


def _splits_to_apply(bars: Bars, base: Floats, by_source: bool) -> Floats:
    """Return new shares per old on each bar where a split still shows in the ``base`` prices."""
    listed = bars.get("split", 1)
    splits = np.ones(len(bars))
    events = {int(row): float(listed[row]) for row in np.flatnonzero(listed != 1) if row}
    declared = {}
    for date, ratio in bars.decided.splits.items():
        row = bars.first_row_from(date)
        if 0 < row < len(bars):
            declared[row] = ratio
    events = events | declared
    if not events:
        return splits
    move = moves(base)

    def shows_at(row: int, size: float) -> int | None:
        if abs(move[row] + size) < abs(move[row]):
            return row
        near = range(max(1, row - _SLIP), min(len(move), row + _SLIP + 1))
        best = min(near, key=lambda n: abs(move[n] + size))
        fits = abs(move[best] + size) < min(abs(size) / 4, 0.2)
        return best if abs(size) > PLAIN_SPLIT and fits else None

    shown_at = {row: shows_at(row, np.log(ratio)) for row, ratio in events.items()}
    # A stock dividend of a few percent hides in a day's move, so it is treated as the source treats
    # its plain splits.
    plain_ones_show = [
        shown_at[row] is not None
        for row, ratio in events.items()
        if abs(np.log(ratio)) > PLAIN_SPLIT
    ]
    for row, ratio in events.items():
        at = shown_at[row]
        if abs(np.log(ratio)) < np.log(1.15):
            unadjusted = not by_source and (
                all(plain_ones_show) if plain_ones_show else on_ticks(bars["close"][:row][-20:])
            )
            at = row if row in declared or unadjusted else None
        if at is not None:
            splits[at] = ratio
        elif row in declared:
            text = f"the split declared for {bars.index[row].date()} is not in the prices; ignored."
            bars.note("Declared splits that are not in the prices were ignored", text)
    rows = np.flatnonzero(splits != 1)
    if len(rows):
        applied = ", ".join(f"{bars.index[row].date()} ({splits[row]:g} for 1)" for row in rows)
        noun = "splits" if len(rows) > 1 else "split"
        bars.note("Prices were adjusted for splits", f"adjusted for the {noun} of {applied}.")
    return splits


def _tracks_the_close(bars: Bars) -> bool:
    """Tell whether the adjusted close is usable, and drop it if not.

    Only a reverse split can make it lose ground to the close, so it must seldom do so.
    """
    ratio = bars["adj_close"] / bars["close"]
    rows = np.flatnonzero(ratio[1:] < ratio[:-1] * np.exp(-0.005)) + 1
    if len(rows) <= max(5, len(bars) / 10):
        return True
    bars.object(
        "Adjusted closes that do not move with the closes were not used",
        f"{bars.ticker}: the adjusted close does not move with the close on {len(rows):,} bars "
        f"from {bars.index[rows[0]].date()} to {bars.index[rows[-1]].date()}. It may be a factor, "
        "or rounded too far. Remove the column, or choose a start or end that leaves those bars "
        "out.",
    )
    del bars.columns["adj_close"]
    return False
