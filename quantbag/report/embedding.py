"""What the page's script reads: every number in one compressed block, and each chart's account of
where its own are.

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

MOST_POINTS = 160_000
MOST_OF_A_LINE = 30_000
"""In one chart."""
LARGEST = 1e15
"""A script's numbers are exact up to about nine times this."""
LEAST_WIDTH = 1.3
Place = list[int]
"""Of an array in the block: its first byte, its length, the bytes of each step, and its
decimals.
"""


class Numbers:
    """The block. Equal arrays are kept once."""

    def __init__(self) -> None:
        self._starts: dict[bytes, int] = {}
        self._size = 0

    def add(self, values: ArrayLike, decimals: int = 0) -> Place:
        values = np.asarray(values, float)
        known = np.isfinite(values)
        largest = np.abs(values[known]).max(initial=0)
        if largest:
            decimals = min(decimals, int(np.floor(np.log10(LARGEST) - np.log10(largest))))
        steps = np.diff(np.rint(values[known] * 10.0**decimals).astype(np.int64), prepend=0)
        codes = np.zeros(
            len(values), "<u8"
        )  # 0 is a missing value; then come steps of 0, -1, 1, -2 and so on.
        codes[known] = 2 * np.abs(steps) + (steps >= 0)
        width = -(-int(codes.max(initial=0)).bit_length() // 8)
        piece = codes.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
        if piece not in self._starts:
            self._starts[piece] = self._size
            self._size += len(piece)
        return [self._starts[piece], len(values), width, decimals]

    def add_times(self, days: Floats) -> Place:
        """As seconds."""
        seconds = days * DAY
        return self.add(
            seconds, 0 if np.allclose(seconds, seconds.round(), rtol=0, atol=1e-4) else 3
        )

    def text(self) -> str:
        return base64.b64encode(zlib.compress(b"".join(self._starts), 4)).decode()


def decimals_for(sizes: ArrayLike, digits: int) -> np.ndarray:
    """Those that give numbers of these sizes so many significant digits."""
    sizes = np.abs(np.asarray(sizes, float))
    decimals: np.ndarray = np.clip(
        digits - 1 - np.floor(np.log10(np.where(sizes > 0, sizes, 1))), 0, 20
    ).astype(int)
    return decimals


def chart(plot: Plot, numbers: Numbers) -> dict[str, Any]:
    """All that templates/charts.js needs to draw a plot again, and to read it."""
    by_bar = bool(plot.bars) and len(plot.bars[0].x) <= MOST_OF_A_LINE
    drawn = [*plot.bars, *plot.series[len(plot.bars) :]] if by_bar else plot.series
    series, thinned = _within_limits([*drawn, *plot.aside])
    x = _axis(plot.x)
    y = _axis(plot.y)
    if by_bar:
        y |= {"label": plot.y.label.partition(", mean of")[0], "means": views.ACTIVITY_POINTS}
    lines = [
        _series(each, plot, numbers) | {"aside": place >= len(drawn)}
        for place, each in enumerate(series)
    ]
    lines = [{key: value for key, value in each.items() if value} for each in lines]
    points = [
        (float(x) * (DAY if plot.x.kind == "time" else 1), float(y), text)
        for x, y, text in plot.points
    ]
    return {"x": x, "y": y, "series": lines, "points": points, "thinned": thinned}


def _within_limits(series: Sequence[Series]) -> tuple[list[Series], bool]:
    """Lines that are too long all keep the same bars: those on which any of them is at the extreme
    of a stretch.
    """
    most = min(MOST_OF_A_LINE, MOST_POINTS // len(series))
    long = [each for each in series if len(each.x) > most and not each.dots]
    if not long:
        return list(series), False
    kept = np.concatenate([each.x[each.turns(max(most // len(long), 4))] for each in long])
    return [each[np.isin(each.x, kept)] if each in long else each for each in series], True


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
    beside = [
        (heading, numbers.add(values, int(decimals_for(np.nanmedian(np.abs(np.r_[values, 0])), 5))))
        for heading, values in series.beside.items()
    ]
    return {
        "label": figures.shortened(series.name or series.label, 40),
        "kind": series.kind,
        "model": pen.model,
        "colour": pen.colour,
        "dashes": pen.dashes,
        "width": pen.width,
        "level": series.level,
        "x": numbers.add_times(series.x)
        if plot.x.kind == "time"
        else numbers.add(series.x, _decimals(plot.x)),
        "y": numbers.add(series.y, decimals),
        "low": None if series.low is None else numbers.add(series.low, decimals),
        "beside": beside,
    }
