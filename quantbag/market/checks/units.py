"""Bars quoted in the wrong unit: pence among pounds, or a split's ratio applied a few bars off."""

import numpy as np

from quantbag.market.checks.bars import PRICES, Bars, moves
from quantbag.timing import Floats, Ints

_NEAR_SPLIT = 10
_LONGEST_BLIP = 5


def mend_units(bars: Bars) -> None:
    """Rescale the bars that are quoted in another unit than their neighbours."""
    if len(bars) < 3:
        return
    for column, names in (("close", PRICES), ("adj_close", ("adj_close",))):
        # A flip and its way back always include a large fall.
        if column not in bars or (bars[column][1:] / bars[column][:-1]).min() > 0.6:
            continue
        move = moves(bars[column])
        for unit, power in [(100.0, _flips(bars, move)), *_blips(bars, move)]:
            if power.any():
                bars.columns |= {name: bars[name] * unit**-power for name in names}
                _note_rescaling(bars, unit, np.flatnonzero(power))


def _note_rescaling(bars: Bars, unit: float, rows: Ints) -> None:
    first = bars.index[rows[0]].date()
    text = f"{len(rows):,} bars from {first} on were off by a unit of {unit:g}; rescaled."
    if not any(note.text.endswith(text) for note in bars.notes):
        bars.note("Bars quoted in another unit were rescaled", text)


def _jumps_by(bars: Bars, move: Floats, unit: float) -> Floats:
    """Mark with 1 where the price rises by the unit, and with -1 where it falls by it."""
    jumps: Floats = np.sign(move) * (abs(abs(move) - np.log(unit)) < min(0.2, np.log(unit) / 7))
    for row in np.flatnonzero(jumps).tolist():
        jumps[row] *= not bars.is_real(row)
    return jumps


def _flips(bars: Bars, move: Floats) -> Floats:
    """Find the power of 100 by which each bar is off, where prices flip by 100 and back."""
    flips = _jumps_by(bars, move, 100)
    level = np.cumsum(flips)
    return level if np.count_nonzero(flips) >= 2 and np.ptp(level) == 1 else np.zeros(len(move))


def _blips(bars: Bars, move: Floats) -> list[tuple[float, Floats]]:
    """For each large split, find its ratio and the power of it by which each nearby bar is off."""
    blips = []
    splits = bars.get("split", 1)
    for split_row in np.flatnonzero(abs(np.log(splits)) > 0.65):
        unit = max(splits[split_row], 1 / splits[split_row])
        level = np.zeros(len(move))
        jumps = _jumps_by(bars, move, unit) * (abs(np.log(unit / 100)) > 0.4)
        rows = [row for row in np.flatnonzero(jumps) if abs(row - split_row) <= _NEAR_SPLIT]
        while len(rows) > 1:
            first = rows.pop(0)
            if jumps[first] == -jumps[rows[0]] and rows[0] - first <= _LONGEST_BLIP:
                level[first : rows.pop(0)] = jumps[first]
        blips.append((float(unit), level))
    return blips
