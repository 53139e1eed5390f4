"""What a chart shows, apart from how it is drawn.

``svg`` draws it in the page and ``drawing`` with matplotlib.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from quantbag.report import figures, ticks
from quantbag.report.palette import BASELINE, HOLDING, Pen
from quantbag.timing import Floats

POINTS = 1200
"""The most of a line that is drawn without a script."""
MARGIN = 0.04


@dataclass(frozen=True, eq=False)
class Series:
    """A line, dots, or the band from ``low`` up to ``y``.

    With no label it has no place in the legend.
    """

    label: str
    pen: Pen
    x: Floats
    y: Floats
    low: Floats | None = None
    dots: bool = False
    beside: Mapping[str, Floats] = field(default_factory=dict)
    """Other figures to read at each point, by their headings."""
    level: bool = False
    """It has one value, which holds all along the axis."""
    name: str = ""
    """What it is called where it is read, if not by its label."""

    def __getitem__(self, points: np.ndarray) -> "Series":
        low = None if self.low is None else self.low[points]
        beside = {name: values[points] for name, values in self.beside.items()}
        return replace(self, x=self.x[points], y=self.y[points], low=low, beside=beside)

    @property
    def edges(self) -> list[Floats]:
        """Its heights: a band has two."""
        return [self.y] if self.low is None else [self.y, self.low]

    def turns(self, points: int) -> np.ndarray:
        """Pick about ``points`` positions at most, with the lowest and highest of each stretch."""
        share = points // len(self.edges)
        return np.unique(np.concatenate([extremes(edge, share) for edge in self.edges]))

    def thinned(self, points: int = POINTS) -> "Series":
        return self if self.dots else self[self.turns(points)]

    @property
    def kind(self) -> Literal["line", "dots", "band"]:
        if self.low is not None:
            return "band"
        return "dots" if self.dots or len(self.x) == 1 else "line"

    @property
    def depth(self) -> int:
        """Its place from the back: bands, then the benchmark's broad line, then the rest."""
        if self.kind == "band":
            return 0
        return 1 if self.pen.colour == HOLDING.colour else 2


@dataclass(frozen=True)
class Axis:
    """``plot`` works out the limits and ticks that are not given.

    Times are days since 1970 on the exchange's clock.
    """

    label: str = ""
    kind: Literal["number", "count", "percent", "time"] = "number"
    log: bool = False
    limits: tuple[float, float] = (np.nan, np.nan)
    ticks: Mapping[float, str] = field(default_factory=dict)
    decimals: int | None = None
    """To which its values are read. By default, enough for a thousandth of the span."""

    def place(self, values: ArrayLike) -> Floats:
        """Scale values from 0 at the first limit to 1 at the second."""
        scaled = np.concatenate([self.limits, np.atleast_1d(values)], dtype=float)
        scaled = np.log(scaled) if self.log else scaled
        places: Floats = (scaled[2:] - scaled[0]) / (scaled[1] - scaled[0])
        return places


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    reading: str
    """A line on how to read it."""
    series: list[Series]
    x: Axis
    y: Axis
    aside: Sequence[Series] = ()
    """Lines that would flatten the rest. The page shows one only when it is pinned."""
    bars: Sequence[Series] = ()
    """Where ``series`` are means over several bars, the same lines bar by bar."""
    points: Sequence[tuple[float, float, str]] = ()
    """Where a chart is not read from left to right: each place to point at, and what it says."""

    @property
    def empty(self) -> bool:
        return not self.series

    @property
    def level(self) -> bool:
        """Whether nothing in it changes along the axis."""
        return all(series.level for series in self.series)

    @property
    def models(self) -> set[str]:
        return {series.pen.model for series in self.series} - {""}


@dataclass(frozen=True, eq=False)
class Grid:
    """A heat map: blue above zero and orange below."""

    title: str
    reading: str
    corner: str
    """What the rows are."""
    table: pd.DataFrame
    form: figures.Format
    losses: bool = False
    """More is worse, so the colours change places."""
    periods: Literal["", "years", "months"] = ""
    """Its rows are years, and perhaps its columns months, which a reader can choose as a span."""
    totals: bool = False
    """Its last column is of totals, which are not shaded."""

    @property
    def empty(self) -> bool:
        return not self.table.notna().to_numpy().any()

    @property
    def is_crowded(self) -> bool:
        """Whether its headings must stand on end to fit across a page."""
        letters = sum(min(len(str(name)), 20) for name in self.table.columns)
        return self.table.shape[1] > 13 or letters > 100

    @property
    def heat(self) -> Floats:
        """From -1 to 1. The few largest share the deepest shade, so as not to pale the rest."""
        values = np.nan_to_num(self.table.to_numpy(float)) * (-1 if self.losses else 1)
        if self.totals:
            values[:, -1] = 0
        sizes = np.abs(values[values != 0])
        heat: Floats = np.clip(values / (np.quantile(sizes, 0.97) if len(sizes) else 1), -1, 1)
        return heat


@dataclass(frozen=True)
class Node:
    rule: str
    detail: str
    children: list["Node"] = field(default_factory=list)


@dataclass(frozen=True)
class Tree:
    title: str
    reading: str
    root: Node | None

    @property
    def empty(self) -> bool:
        return self.root is None


Shape = Plot | Grid | Tree
TIME = Axis(kind="time")
ZERO = ("", 0.0)
"""A level at zero, with no label."""


def line(
    label: str, pen: Pen, values: pd.Series, beside: Mapping[str, pd.Series] | None = None
) -> Series:
    more = {name: column.to_numpy(float) for name, column in (beside or {}).items()}
    return Series(label, pen, along(values.index), values.to_numpy(float), beside=more)


def band(label: str, pen: Pen, low: pd.Series, high: pd.Series) -> Series:
    return Series(label, pen, along(low.index), high.to_numpy(float), low.to_numpy(float))


def along(index: pd.Index) -> Floats:
    """Place an index on an axis: times become days since 1970 on the exchange's clock."""
    values: Floats
    if isinstance(index, pd.DatetimeIndex):
        values = index.tz_localize(None).as_unit("us").asi8 / 86_400e6
    else:
        values = index.to_numpy(float)
    return values


def extremes(values: Floats, points: int) -> np.ndarray:
    """Pick about ``points`` positions: both ends, and the lowest and highest of each stretch."""
    if len(values) <= points:
        return np.arange(len(values))
    step = int(np.ceil(len(values) / (points // 2)))
    stretches = np.pad(values, (0, -len(values) % step), constant_values=np.nan).reshape(-1, step)
    missing = np.isnan(stretches)
    starts = np.arange(0, len(values), step)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], starts + lowest, starts + highest]))


def plot(
    title: str,
    reading: str,
    series: Iterable[Series],
    x: Axis,
    y: Axis,
    level: tuple[str, float] | None = None,
) -> Plot:
    """Drop the series with nothing to show and fit the axes.

    ``level`` labels and places a line to compare with.
    """
    shown = [one for one in series if np.isfinite(one.y).any()]
    if not shown:
        return Plot(title, reading, [], x, y)
    has_dots = any(one.dots for one in shown)
    x = _fitted(x, [one.x for one in shown], MARGIN if has_dots else 0)
    shown = [across(one, x) for one in shown]
    if level and np.isfinite(level[1]):
        label, height = level
        shown.append(Series(label, BASELINE, np.array(x.limits), np.full(2, height), level=True))
    heights = [edge for one in shown for edge in one.edges]
    return Plot(title, reading, shown, x, _fitted(y, heights, MARGIN))


def across(series: Series, x: Axis) -> Series:
    """Stretch the one point of a model with one ensemble size into a level line."""
    if len(series.x) > 1 or not x.log:
        return series
    return replace(series[np.zeros(2, int)], x=np.array(x.limits), level=True)


def _fitted(axis: Axis, arrays: list[Floats], margin: float) -> Axis:
    """Give an axis limits that hold all these values, and ticks, unless it has its own."""
    if axis.ticks:
        return axis
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    values = np.clip(values, np.fmax(axis.limits[0], -1e100), np.fmin(axis.limits[1], 1e100))
    low, high = np.log([values.min(), values.max()]) if axis.log else (values.min(), values.max())
    if high - low > 1e-11 * max(abs(low), abs(high), 1e-3):
        pad = (high - low) * margin
    elif axis.log or axis.kind == "time":
        pad = 1.0
    else:
        pad = abs(low) / 100 or 0.01
    low, high = np.exp([low - pad, high + pad]) if axis.log else (low - pad, high + pad)
    if axis.kind == "time":
        marks, label = ticks.times(low, high)
        return replace(axis, label=label, limits=(low, high), ticks=marks)
    if axis.log and high > 8 * low:
        return replace(axis, limits=(low, high), ticks=ticks.logarithmic(low, high))
    return replace(axis, limits=(low, high), ticks=ticks.linear(low, high, axis.kind))
