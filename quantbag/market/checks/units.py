"""Bars quoted in the wrong unit: pence among pounds, or a few bars beside a split that got its
ratio wrongly.
"""

import numpy as np

from quantbag.market.checks.bars import PRICES, Bars, moves
from quantbag.timing import Floats

_NEAR_SPLIT = 10
_LONGEST_BLIP = 5


def mend_units(bars: Bars) -> None:
    for column, names in (("close", PRICES), ("adj_close", ("adj_close",))):
        if (
            column not in bars
            or len(bars) < 3
            or (bars[column][1:] / bars[column][:-1]).min() > 0.6
        ):
            continue  # a flip and its way back always include a fall
        move = moves(bars[column])
        for unit, level in [(100.0, _flips(bars, move)), *_blips(bars, move)]:
            if level.any():
                bars.columns |= {name: bars[name] * unit**-level for name in names}
                first = bars.index[np.flatnonzero(level)[0]].date()
                text = (
                    f"{np.count_nonzero(level):,} bars from {first} on were off by a unit of "
                    f"{unit:g}; rescaled."
                )
                if not any(note.text.endswith(text) for note in bars.notes):
                    bars.note("Bars quoted in another unit were rescaled", text)


def _jumps_by(bars: Bars, move: Floats, unit: float) -> Floats:
    """1 where the price rises by the unit, and -1 where it falls by it."""
    jumps: Floats = np.sign(move) * (abs(abs(move) - np.log(unit)) < min(0.2, np.log(unit) / 7))
    for row in np.flatnonzero(jumps).tolist():
        jumps[row] *= not bars.is_real(row)
    return jumps


def _flips(bars: Bars, move: Floats) -> Floats:
    """The power of 100 by which each bar is off from the first, where prices flip by it
    and back.
    """
    flips = _jumps_by(bars, move, 100)
    level = np.cumsum(flips)
    return level if np.count_nonzero(flips) >= 2 and np.ptp(level) == 1 else np.zeros(len(move))


def _blips(bars: Bars, move: Floats) -> list[tuple[float, Floats]]:
    """For each large split, its ratio, and the power of it by which each bar near its
    date is off.
    """
    found = []
    splits = bars.get("split", 1)
    for at in np.flatnonzero(abs(np.log(splits)) > 0.65):
        unit = max(splits[at], 1 / splits[at])
        level = np.zeros(len(move))
        jumps = _jumps_by(bars, move, unit) * (abs(np.log(unit / 100)) > 0.4)
        rows = [row for row in np.flatnonzero(jumps) if abs(row - at) <= _NEAR_SPLIT]
        while len(rows) > 1:
            first = rows.pop(0)
            if jumps[first] == -jumps[rows[0]] and rows[0] - first <= _LONGEST_BLIP:
                level[first : rows.pop(0)] = jumps[first]
        found.append((float(unit), level))
    return found
