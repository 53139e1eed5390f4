"""Checking one ticker's bars.

What is certain is repaired, what could make a result wrong is recorded, and no price is invented.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks import rows
from quantbag.market.checks.adjustment import adjust
from quantbag.market.checks.bars import PRICES, Bars, Note, Suspicion, moves, some
from quantbag.market.checks.decisions import Decisions
from quantbag.market.checks.jumps import Jumps
from quantbag.market.checks.ranges import check_ranges, note_copied_opens
from quantbag.market.checks.sources import compound_returns, final_return
from quantbag.market.checks.units import mend_units
from quantbag.market.doubts import DoubtfulMove, doubts_table, moves_taken_out
from quantbag.market.options import ReadOptions
from quantbag.market.prices import FIELDS
from quantbag.market.sessions import interval_of, within_a_day
from quantbag.timing import Floats

_COLUMNS = pd.Index([*FIELDS, "money_factor"])


@dataclass(frozen=True)
class Checked:
    bars: pd.DataFrame
    """Adjusted, with the columns that ``Prices.from_bars`` takes."""
    interval: str
    adjustment: str
    notes: list[Note]
    objections: list[Note]
    doubts: dict[pd.Timestamp, Suspicion]
    final_return: float | None
    is_future: bool

    def problems(self) -> list[str]:
        """List what a small load is refused for."""
        # A future has no split to declare, and its index shows no price to correct. Its doubtful
        # moves are listed, as in a large load.
        refused = {} if self.is_future else self.doubts
        doubts = (doubt.message for _, doubt in sorted(refused.items()))
        return list(dict.fromkeys([*(objection.text for objection in self.objections), *doubts]))


def examine(bars: Bars, options: ReadOptions, decisions: Decisions) -> Checked:
    """Put ``bars`` through every check. It raises ``DataError`` only if none of them can be used.

    Their columns are among open, high, low, close, adj_close, volume, dividend and capital_gain
    (cash a share, on the ex-date) and split (new shares per old; 0 or 1 for none). Of two rows for
    one time, the lower is the later.
    """
    bars.decided = decisions.about(bars.ticker)
    bars.doubts = {
        time: doubt
        for time, doubt in bars.doubts.items()
        if time in bars.index[1:] and not bars.decided.is_real(time.date())
    }
    if not bars.index.is_monotonic_increasing:
        bars.keep(np.argsort(bars.times, kind="stable"))
    rows.leave_out_the_future(bars)
    from_returns = "total_return" in bars and "close" not in bars and "adj_close" not in bars
    if from_returns:
        compound_returns(bars)
    final = final_return(bars)
    events = rows.take_events(bars)
    rows.keep_priced(bars)
    rows.keep_one_row_a_time(bars)
    interval = interval_of(bars.index)
    if interval == "daily" and not from_returns:
        rows.leave_out_filler(bars)
    rows.place_events(bars, events)
    if not from_returns:
        rows.finish_last_period(bars, interval)
    rows.check_gaps(bars, interval)
    check_ranges(bars)

    printed = bars["close"]
    with np.errstate(over="ignore", under="ignore", divide="ignore", invalid="ignore"):
        mend_units(bars)
        adjustment = adjust(bars, interval, options.adjusted)
        factor = adjustment.close / bars["close"]
        adjusted = {name: bars[name] * factor for name in PRICES[:3]}
        adjusted |= {"close": adjustment.close, "volume": bars["volume"] * adjustment.volume_factor}
    if not (adjustment.close.min() > 0 and adjustment.close.max() < np.inf):
        raise DataError(
            f"{bars.ticker}: adjusting takes the closes to zero or infinity. Check its splits and "
            "payouts."
        )
    if not from_returns:
        Jumps(bars, adjusted, adjustment, interval).check()
    note_copied_opens(bars, intraday=within_a_day(interval))
    money_factor = 1 / (factor * adjustment.volume_factor)
    frame = pd.DataFrame(
        np.array([*adjusted.values(), printed, money_factor]).T, bars.index, _COLUMNS, copy=False
    )
    method = "the source's returns, compounded from 100" if from_returns else adjustment.method
    frame = _without_false_moves(bars, frame)
    return Checked(
        frame, interval, method, bars.notes, bars.objections, bars.doubts, final, bars.is_future
    )


def _without_false_moves(bars: Bars, frame: pd.DataFrame) -> pd.DataFrame:
    """Take out the moves that the user has declared false."""
    if not bars.decided.false:
        return frame
    sizes = _false_moves(bars, frame["close"].to_numpy())
    if not sizes:
        return frame
    times = pd.DatetimeIndex(sorted(sizes))
    text = f"took out {some(times, 'move')} declared false."
    bars.note("Moves declared false were taken out", text)
    doubts = doubts_table(
        DoubtfulMove(time, bars.ticker, np.expm1(size), "") for time, size in sizes.items()
    )
    mended = moves_taken_out(doubts, {name: frame[name].to_frame(bars.ticker) for name in FIELDS})
    return frame.assign(**{name: values[bars.ticker] for name, values in mended.items()})


def _false_moves(bars: Bars, close: Floats) -> dict[pd.Timestamp, float]:
    """Find the log moves on the dates declared false.

    They are the ones in doubt on that date or, if none is, the move into its first bar.
    """
    sizes = {}
    for date in bars.decided.false:
        doubted = [time for time in bars.doubts if time.date() == date]
        for time in doubted:
            sizes[time] = bars.doubts.pop(time).size
        row = bars.first_row_from(date)
        if doubted or not 0 < row < len(bars):
            continue
        if bars.index[row].date() == date:
            sizes[bars.index[row]] = moves(close)[row]
        else:
            text = f"there is no bar on {date}, whose move was declared false."
            bars.note("Moves declared false have no bar", text)
    return sizes
