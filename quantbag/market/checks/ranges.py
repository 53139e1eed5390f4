"""Whether a bar's open, high, low and close agree with one another."""

import numpy as np

from quantbag.market.checks.bars import PRICES, Bars, some, stamp
from quantbag.market.listings import listing_for
from quantbag.market.opens import unusable_opens
from quantbag.market.options import option
from quantbag.timing import Bools, Floats


def check_ranges(bars: Bars) -> None:
    """Doubt a close that its bar contradicts, and blank any such open, high or low."""
    open_, high, low, close = (bars[name] for name in PRICES)
    inside = (low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high)
    if (inside & (high < 4 * low)).all():
        return
    _check_closes(bars)
    _blank_contradicted(bars)


def _outside_range(bars: Bars, name: str) -> Floats:
    """Return the log distance of a price from its bar's range; negative inside it."""
    price = np.log(bars[name])
    distance: Floats = np.fmax(price - np.log(bars["high"]), np.log(bars["low"]) - price)
    return distance


def _check_closes(bars: Bars) -> None:
    close = np.log(bars["close"])
    outside = _outside_range(bars, "close")
    # Such as adjusted closes beside unadjusted opens.
    on_another_scale = np.sum(outside > 0.005) > max(3, 0.4 * len(bars))
    if on_another_scale:
        wrong = np.flatnonzero(outside > 0.005)
    else:
        near_open = abs(close - np.log(bars["open"])) < 0.2
        near_previous = abs(np.diff(close, prepend=np.nan)) < 0.2
        wrong = np.flatnonzero((outside > 0.2) & ~near_open & ~near_previous)
    for row in wrong.tolist():
        if bars.is_real(row):
            continue
        remedy = option("real_moves", f"{bars.ticker}:{bars.index[row].date()}")
        message = (
            f"{bars.ticker} closes at {bars['close'][row]:g} on {stamp(bars.index[row])}, outside "
            f"that bar's low of {bars['low'][row]:g} and high of {bars['high'][row]:g}, as "
            f"{len(wrong):,} of its {len(bars):,} bars do. Check the columns and that they are "
            f"adjusted alike. If it is right, set {remedy}."
        )
        if on_another_scale:
            kind = "Opens, highs and lows on another scale than the closes were left out"
            bars.object(kind, message)
            bars.columns |= {name: np.full(len(bars), np.nan) for name in PRICES[:3]}
            return
        size = outside[row] if bars["close"][row] > bars["high"][row] else -outside[row]
        reason = "A close lies far outside its bar's range."
        bars.doubt(row, size, reason, message)
        bars.doubt(row + 1, -size, reason, message)


def _blank_contradicted(bars: Bars) -> None:
    open_, high, low, close = (np.log(bars[name]) for name in PRICES)
    previous = np.r_[np.nan, close[:-1]]
    open_outside = _outside_range(bars, "open")
    close_is_outside = _outside_range(bars, "close") > 0.02

    from_closes = np.fmin(abs(open_ - close), abs(open_ - previous))
    alone_outside = (open_outside > 0.02) & ~close_is_outside & (from_closes > 1e-9)
    too_far = from_closes > np.where(open_outside <= 0, 1.5, 0.4)
    bad_open = alone_outside | too_far
    _blank(bars, ["open"], bad_open, "the open")

    upper_wick = high - np.fmax(np.where(bad_open, np.nan, open_), close)
    lower_wick = np.fmin(open_, close) - low
    bad_range = close_is_outside | (high < low) | (np.fmax(upper_wick, lower_wick) > 1.5)
    _blank(bars, ["high", "low"], bad_range, "the high and low")


def _blank(bars: Bars, names: list[str], wrong: Bools, what: str) -> None:
    if wrong.any():
        bars.columns |= {name: np.where(wrong, np.nan, bars[name]) for name in names}
        text = f"dropped {what} of {some(bars.index[wrong], 'bar')}, at odds with the other prices."
        bars.note("Opens, highs or lows at odds with their bar were dropped", text)


def note_copied_opens(bars: Bars, *, intraday: bool) -> None:
    """Note the opens that only repeat the close before, where that is not natural."""
    open_ = bars["open"][:, None]
    close = bars["close"][:, None]
    copied = (unusable_opens(open_, close, close, np.array([intraday])) & (open_ > 0))[:, 0]
    if copied.any() and not listing_for(bars.ticker, index=bars.index).round_the_clock:
        bars.note(
            "Opens copy the previous close, and orders there fill at the close",
            f"the opens copy the previous close on {some(bars.index[copied], 'bar')}; orders "
            "there fill at the close.",
        )
