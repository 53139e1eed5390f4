"""What the page's script reads: every number in one compressed block, and where each chart's are.

A number is kept to the decimals at which the page shows it, as a whole number less the one before.
The bytes of those steps are grouped by rank, which compresses well. templates/numbers.js reads them
back.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantbag.report import figures
from quantbag.report.shapes import Axis, Plot, Series
from quantbag.report.ticks import DAY
from quantbag.study import views
from quantbag.timing import Floats

MOST_POINTS = 70_000
MOST_OF_A_LINE = 30_000
"""In one chart."""
LARGEST = 1e15
"""A script's numbers are exact up to about nine times this."""
LEAST_WIDTH = 1.3
Place = list[int]
"""Of an array in the block: its first byte, its length, the bytes of a step, and its decimals."""


class Numbers:
    """The block. Equal arrays are kept once."""

    def __init__(self) -> None:
        self._starts: dict[bytes, int] = {}
        self._size = 0

    def add(self, values: ArrayLike, decimals: int = 0) -> Place:
        """Keep an array to so many decimals, and return its place."""
        values = np.asarray(values, float)
        known = np.isfinite(values)
        largest = np.abs(values[known]).max(initial=0)
        if largest:
            decimals = min(decimals, int(np.floor(np.log10(LARGEST) - np.log10(largest))))
        steps = np.diff(np.rint(values[known] * 10.0**decimals).astype(np.int64), prepend=0)
        # Zigzag codes: 0 is a missing value, and then come steps of 0, -1, 1, -2 and so on.
        codes = np.zeros(len(values), "<u8")
        codes[known] = 2 * np.abs(steps) + (steps >= 0)
        width = (int(codes.max(initial=0)).bit_length() + 7) // 8
        piece = codes.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
        if piece not in self._starts:
            self._starts[piece] = self._size
            self._size += len(piece)
        return [self._starts[piece], len(values), width, decimals]

    def add_times(self, days: Floats) -> Place:
        """Keep days since 1970 as seconds."""
        seconds = days * DAY
        is_whole = np.abs(seconds - seconds.round()).max(initial=0) <= 1e-4
        return self.add(seconds, 0 if is_whole else 3)

    def text(self) -> str:
        return base64.b64encode(zlib.compress(b"".join(self._starts), 4)).decode()


def decimals_for(sizes: ArrayLike, digits: int) -> np.ndarray:
    """Count the decimals that give numbers of these sizes so many significant digits."""
    sizes = np.abs(np.asarray(sizes, float))
    magnitudes = np.floor(np.log10(np.where(sizes > 0, sizes, 1)))
    decimals: np.ndarray = np.clip(digits - 1 - magnitudes, 0, 20).astype(int)
    return decimals


def chart(plot: Plot, numbers: Numbers, most: int | None = None) -> dict[str, Any]:
    """Gather all that templates/charts.js needs to draw a plot again, and to read it.

    A line keeps about ``most`` points at most.
    """
    most = most or MOST_OF_A_LINE
    drawn = plot.series
    y = _axis(plot.y)
    if plot.bars and len(plot.bars[0].x) <= most:
        # The script takes its own means, over the bars in view.
        drawn = [*plot.bars, *plot.series[len(plot.bars) :]]
        y |= {"label": plot.y.label.partition(", mean of")[0], "means": views.ACTIVITY_POINTS}
    kept, thinned = _within_limits([*drawn, *plot.aside], most)
    lines = []
    for place, series in enumerate(kept):
        fields = _series(series, plot, numbers) | {"aside": place >= len(drawn)}
        lines.append({key: value for key, value in fields.items() if value})
    x_scale = DAY if plot.x.kind == "time" else 1
    points = [(float(x) * x_scale, float(height), text) for x, height, text in plot.points]
    return {"x": _axis(plot.x), "y": y, "series": lines, "points": points, "thinned": thinned}


def _within_limits(lines: Sequence[Series], most: int) -> tuple[list[Series], bool]:
    """Thin the lines that are too long, and say whether any was.

    They all keep the same bars: an even sample, and those on which any of them is at the extreme
    of a stretch.
    """
    most = min(most, MOST_POINTS // len(lines))
    long = [line for line in lines if len(line.x) > most and not line.dots]
    if not long:
        return list(lines), False
    turns = [line.x[line.turns(max(most // 2 // len(long), 4))] for line in long]
    longest = max((line.x for line in long), key=len)
    kept = np.concatenate([*turns, longest[:: len(longest) // (most // 2) + 1]])
    return [line[np.isin(line.x, kept)] if line in long else line for line in lines], True


def _decimals(axis: Axis) -> int:
    if axis.decimals is not None:
        return axis.decimals
    return 0 if axis.kind == "count" else int(decimals_for(np.diff(axis.limits)[0], 4))


def _axis(axis: Axis) -> dict[str, Any]:
    scale = DAY if axis.kind == "time" else 1
    ticks = [(place * scale, label) for place, label in axis.ticks.items()]
    limits = [float(limit) * scale for limit in axis.limits]
    return {
        "label": axis.label,
        "kind": axis.kind,
        "log": axis.log,
        "limits": limits,
        "ticks": ticks,
    }


def _series(series: Series, plot: Plot, numbers: Numbers) -> dict[str, Any]:
    decimals = _decimals(plot.y)
    pen = series.pen
    if pen.model:
        pen = replace(pen, width=max(pen.width, LEAST_WIDTH))
    beside = []
    for heading, values in series.beside.items():
        usual_size = np.nanmedian(np.abs(np.r_[values, 0]))
        beside.append((heading, numbers.add(values, int(decimals_for(usual_size, 5)))))
    if plot.x.kind == "time":
        x = numbers.add_times(series.x)
    else:
        x = numbers.add(series.x, _decimals(plot.x))
    return {
        "label": figures.shortened(series.name or series.label, 40),
        "kind": series.kind,
        "model": pen.model,
        "colour": pen.colour,
        "dashes": pen.dashes,
        "width": pen.width,
        "level": series.level,
        "depth": series.depth,
        "x": x,
        "y": numbers.add(series.y, decimals),
        "low": None if series.low is None else numbers.add(series.low, decimals),
        "beside": beside,
    }
