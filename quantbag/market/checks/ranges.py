"""Whether a bar's open, high, low and close agree with one another."""

import numpy as np

from quantbag import timing
from quantbag.market.checks.bars import PRICES, Bars, some, stamp
from quantbag.market.listings import listing_for
from quantbag.market.options import option


def check_ranges(bars: Bars) -> None:
    """Blank any open, high or low that the rest of its bar contradicts, and doubt a close that is
    contradicted.
    """
    open_, high, low, close = (bars[name] for name in PRICES)
    inside = (
        (low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high) & (high < 4 * low)
    )
    if inside.all():
        return
    open_, high, low, close = (np.log(bars[name]) for name in PRICES)
    previous = np.r_[np.nan, close[:-1]]
    close_out, open_out = (np.fmax(price - high, low - price) for price in (close, open_))
    # Such as adjusted closes beside unadjusted opens.
    mismatched = np.sum(close_out > 0.005) > max(3, 0.4 * len(bars))
    wrong = np.flatnonzero(close_out > (0.005 if mismatched else 0.2))
    if not mismatched:
        wrong = wrong[
            ~(abs(close[wrong] - open_[wrong]) < 0.2) & ~(abs(close[wrong] - previous[wrong]) < 0.2)
        ]
    for row in wrong.tolist():
        if bars.is_real(row):
            continue
        message = (
            f"{bars.ticker} closes at {bars['close'][row]:g} on {stamp(bars.index[row])}, outside "
            f"that bar's low of {bars['low'][row]:g} and high of {bars['high'][row]:g}, as "
            f"{len(wrong):,} of its {len(bars):,} bars do. Check the columns and that they are "
            "adjusted alike. If it is right, set "
            f"{option('real_moves', f'{bars.ticker}:{bars.index[row].date()}')}."
        )
        if mismatched:
            bars.object(
                "Opens, highs and lows on another scale than the closes were left out", message
            )
            bars.columns |= {name: np.full(len(bars), np.nan) for name in PRICES[:3]}
            return
        beyond = close_out[row] if close[row] > high[row] else -close_out[row]
        for at, size in ((row, beyond), (row + 1, -beyond)):
            bars.doubt(at, size, "A close lies far outside its bar's range.", message)

    far = np.fmin(abs(open_ - close), abs(open_ - previous))
    bad_open = ((open_out > 0.02) & ~(close_out > 0.02) & (far > 1e-9)) | (
        far > np.where(open_out <= 0, 1.5, 0.4)
    )
    stretch = np.fmax(
        high - np.fmax(np.where(bad_open, np.nan, open_), close), np.fmin(open_, close) - low
    )
    bad_range = (close_out > 0.02) | (high < low) | (stretch > 1.5)
    for names, bad, what in (
        (["open"], bad_open, "the open"),
        (["high", "low"], bad_range, "the high and low"),
    ):
        if bad.any():
            bars.columns |= {name: np.where(bad, np.nan, bars[name]) for name in names}
            text = (
                f"dropped {what} of {some(bars.index[bad], 'bar')}, at odds with the other prices."
            )
            bars.note("Opens, highs or lows at odds with their bar were dropped", text)


def note_copied_opens(bars: Bars, *, intraday: bool) -> None:
    open_ = bars["open"][:, None]
    close = bars["close"][:, None]
    copied = (timing.unusable_opens(open_, close, close, np.array([intraday])) & (open_ > 0))[:, 0]
    if copied.any() and not listing_for(bars.ticker, index=bars.index).round_the_clock:
        bars.note(
            "Opens copy the previous close, and orders there fill at the close",
            f"the opens copy the previous close on {some(bars.index[copied], 'bar')}; orders "
            "there fill at the close.",
        )
