"""Large moves: which are the market's, and which are an unlisted split, a change of unit or a bad price.

A split happens between two bars, by a round ratio, and the money traded stays ordinary. A crash brings many times the
usual trading, or takes place while the market is open.
"""

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.adjustment import moves, on_ticks
from quantbag.market.options import ReadOptions, option
from quantbag.timing import Floats

LARGE = np.log(1.35)
HUGE = np.log(2.75)
_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000])
_BEFORE = 20


def unit_factors(ticker: str, close: pd.Series, options: ReadOptions) -> tuple[Floats, list[str]]:
    """What brings each bar to the first bar's unit, where prices flip by 100 and back, as between pence and pounds."""
    move = moves(close.to_numpy())
    flips = np.sign(move) * (abs(abs(move) - np.log(100)) < 0.2)
    for row in np.flatnonzero(flips):
        flips[row] *= not options.is_real(ticker, close.index[row].date())
    level = np.cumsum(flips)
    if np.count_nonzero(flips) < 2 or np.ptp(level) != 1:
        return np.ones(len(close)), []
    first = close.index[np.flatnonzero(level)[0]].date()
    return 100.0**-level, [
        f"{ticker}: {np.count_nonzero(level):,} bars from {first} on were off by a unit of 100; rescaled."
    ]


def check_jumps(ticker: str, bars: pd.DataFrame, quoted: Floats, interval: str, options: ReadOptions) -> list[str]:
    """Refuse the first move in the adjusted ``bars`` that looks like a fault, and note the largest that do not."""
    close = bars["close"].to_numpy()
    move, quoted_move = moves(close), moves(quoted)
    kept = []
    for row in np.flatnonzero(abs(move) > 0.2):
        date = bars.index[row].date()
        if not options.is_real(ticker, date):
            ratio = None
            if abs(quoted_move[row]) < abs(move[row] - quoted_move[row]) / 3:
                fault = "although the quoted close barely moves, so the source's dividend or adjusted close looks wrong"
            elif abs(move[row]) < LARGE or _traded_heavily(bars, row, move[row], interval):
                fault = None
            elif (
                abs(close[row] - close[row - 1]) <= 0.0101 and abs(move[row]) < HUGE and on_ticks(quoted[row - 1 :][:2])
            ):
                fault = None  # one tick of a penny stock
            elif row + 1 < len(move) and abs(move[row] + move[row + 1]) < 0.05 and interval_is_short(interval):
                fault = "and straight back, which looks like a bad price"
            elif ratio := _split_ratio(bars, quoted, move, row, interval):
                fault = "which looks like a split or a change of unit that the source does not list"
            else:
                fault = None
            if fault:
                split = f"If it is a split, set {option('splits', f'{ticker}:{date}:{ratio}')} (new shares per old)."
                raise DataError(
                    f"{ticker} moves {np.expm1(move[row]):+.1%} on {date}, from {close[row - 1]:.6g} to "
                    f"{close[row]:.6g}, {fault}. {split if ratio else 'Correct the row, or start after it.'} "
                    f"If the move happened, set {option('real_moves', f'{ticker}:{date}')}."
                )
        if abs(move[row]) > LARGE:
            kept.append(row)
    if not kept:
        return []
    largest = sorted(sorted(kept, key=lambda row: -abs(move[row]))[:3])
    listed = ", ".join(f"{np.expm1(move[row]):+.0%} on {bars.index[row].date()}" for row in largest)
    return [f"{ticker}: large moves kept as real: {listed}{f' and {len(kept) - 3} more' * (len(kept) > 3)}."]


def interval_is_short(interval: str) -> bool:
    return interval == "daily" or "-" in interval


def _usual(values: pd.Series, row: int) -> float:
    before = values.iloc[max(0, row - _BEFORE) : row]
    return float(before[before > 0].median())


def _traded_heavily(bars: pd.DataFrame, row: int, move: float, interval: str) -> bool:
    """Whether volume is several times what a split of this size would explain. An intraday open always is."""
    surge = bars["volume"].iloc[row] / _usual(bars["volume"], row) / max(1, np.exp(-move))
    return bool("-" not in interval and abs(move) < np.log(30) and surge > (2.5 if abs(move) < np.log(1.75) else 4))


def _split_ratio(bars: pd.DataFrame, quoted: Floats, move: Floats, row: int, interval: str) -> str | None:
    """The split that would explain the move into ``row``, as the ``splits`` option takes it; None if it seems real."""
    bar, before = bars.iloc[row], bars["close"].iloc[row - 1]
    gap = np.log(bar["open"] / before)
    # A split falls inside a weekly bar, and an open copied from the last close hides one, unless the range confirms it.
    opened = interval_is_short(interval) and (abs(gap) > 1e-9 or bar["low"] <= bar["open"] <= bar["high"])
    if opened and abs(gap) < abs(move[row]) / 2 and abs(move[row]) < np.log(30):
        return None
    size = abs(gap if opened and abs(gap) > abs(move[row]) / 2 else move[row])
    ratio = _RATIOS[np.argmin(abs(np.log(_RATIOS) - size))]
    miss = abs(np.log(ratio) - size)
    calm = np.median(abs(move[max(0, row - _BEFORE) : row])) < 0.02
    quiet_volume = opened and "-" not in interval and bar["volume"] / _usual(bars["volume"], row) > 0
    window = bars.iloc[max(0, row - _BEFORE) : row + 1]
    ranges = np.log(window["high"] / window["low"])
    wide = interval == "daily" and ranges.iloc[-1] > 2.5 * _usual(ranges, len(ranges) - 1)
    as_traded = on_ticks(quoted[max(0, row - _BEFORE) : row])

    if size > HUGE:
        suspect = True
    elif ratio == 1.5:  # real falls of a third are common, and no one splits 2 for 3
        tolerance = 0.04 if quiet_volume else 0.02 * (calm and (opened or as_traded))
        suspect = move[row] < 0 and miss < tolerance and not wide
    elif quiet_volume:
        suspect = miss < 0.12 or not wide
    else:  # closes that are off the grid of cents have been adjusted once already, so it takes a closer match
        suspect = not wide and miss < (0.1 if opened or (as_traded and interval_is_short(interval)) else 0.035)
    return (f"{ratio:g}" if move[row] < 0 else f"1/{ratio:g}") if suspect else None
