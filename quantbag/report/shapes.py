"""What a chart shows, apart from how it is drawn. ``svg`` draws it in the page and ``drawing`` with matplotlib."""

# matplotlib.dates has no annotations.
# mypy: allow-untyped-calls

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, num2date
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from quantbag.report import figures
from quantbag.report.palette import BASELINE, Pen
from quantbag.timing import Floats

POINTS = 1200
"""The most that a line keeps."""
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@dataclass(frozen=True, eq=False)
class Series:
    """A line, dots, or the band from ``low`` up to ``y``. With no label it has no place in the legend."""

    label: str
    pen: Pen
    x: Floats
    y: Floats
    low: Floats | None = None
    dots: bool = False

    @property
    def kind(self) -> Literal["line", "dots", "band"]:
        return "band" if self.low is not None else "dots" if self.dots or len(self.x) == 1 else "line"


@dataclass(frozen=True)
class Axis:
    """``plot`` works out the limits and ticks that are not given. Times are days since 1970 on the exchange's clock."""

    label: str = ""
    kind: Literal["number", "count", "percent", "time"] = "number"
    log: bool = False
    limits: tuple[float, float] = (np.nan, np.nan)
    ticks: Mapping[float, str] = field(default_factory=dict)

    def place(self, values: ArrayLike) -> Floats:
        """From 0 at the first limit to 1 at the second."""
        scaled = np.array([*self.limits, *np.atleast_1d(values)], dtype=float)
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

    @property
    def empty(self) -> bool:
        return not self.series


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

    @property
    def empty(self) -> bool:
        return not self.table.notna().to_numpy().any()

    @property
    def heat(self) -> Floats:
        """From -1 to 1. The few largest values share the deepest shade, so that they do not pale the rest."""
        values = np.nan_to_num(self.table.to_numpy(float)) * (-1 if self.losses else 1)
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


def line(label: str, pen: Pen, values: pd.Series, points: int = POINTS) -> Series:
    x, y = along(values.index), values.to_numpy(float)
    kept = extremes(y, points)
    return Series(label, pen, x[kept], y[kept])


def band(label: str, pen: Pen, low: pd.Series, high: pd.Series) -> Series:
    kept = np.union1d(*(extremes(edge.to_numpy(float), POINTS // 4) for edge in (low, high)))
    return Series(label, pen, along(low.index)[kept], high.to_numpy(float)[kept], low.to_numpy(float)[kept])


def along(index: pd.Index) -> Floats:
    values: Floats
    if isinstance(index, pd.DatetimeIndex):
        values = index.tz_localize(None).as_unit("us").asi8 / 86_400e6
    else:
        values = index.to_numpy(float)
    return values


def extremes(values: Floats, points: int) -> np.ndarray:
    """About ``points`` positions at most: both ends, and the lowest and highest of each stretch between."""
    if len(values) <= points:
        return np.arange(len(values))
    step = -(-len(values) // (points // 2))
    stretches = np.pad(values, (0, -len(values) % step), constant_values=np.nan).reshape(-1, step)
    missing, starts = np.isnan(stretches), np.arange(0, len(values), step)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], starts + lowest, starts + highest]))


def plot(
    title: str, reading: str, series: Iterable[Series], x: Axis, y: Axis, level: tuple[str, float] | None = None
) -> Plot:
    """Drop the series with nothing to show and fit the axes. ``level`` labels and places a line to compare with."""
    shown = [each for each in series if np.isfinite(each.y).any()]
    if not shown:
        return Plot(title, reading, [], x, y)
    x = _fitted(x, [each.x for each in shown], margin=0.04 if any(each.dots for each in shown) else 0)
    shown = [_across(each, x) if len(each.x) == 1 and x.log else each for each in shown]
    if level and np.isfinite(level[1]):
        shown.append(Series(level[0], BASELINE, np.array(x.limits), np.full(2, level[1])))
    heights = [values for each in shown for values in (each.y, each.low) if values is not None]
    return Plot(title, reading, shown, x, _fitted(y, heights, margin=0.04))


def _across(series: Series, x: Axis) -> Series:
    """A model with one ensemble size is a level line."""
    low = None if series.low is None else series.low.repeat(2)
    return replace(series, x=np.array(x.limits), y=series.y.repeat(2), low=low)


def _fitted(axis: Axis, arrays: list[Floats], margin: float) -> Axis:
    if axis.ticks:
        return axis
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    values = np.clip(values, np.fmax(axis.limits[0], -1e100), np.fmin(axis.limits[1], 1e100))
    low, high = np.log([values.min(), values.max()]) if axis.log else (values.min(), values.max())
    alike = high - low <= 1e-11 * max(abs(low), abs(high), 1e-3)
    pad = (1.0 if axis.log or axis.kind == "time" else abs(low) / 100 or 0.01) if alike else (high - low) * margin
    low, high = np.exp([low - pad, high + pad]) if axis.log else (low - pad, high + pad)
    if axis.kind == "time":
        ticks, label = _time_ticks(low, high)
        return replace(axis, label=label, limits=(low, high), ticks=ticks)
    wide = axis.log and high > 8 * low
    return replace(axis, limits=(low, high), ticks=_log_ticks(low, high) if wide else _ticks(low, high, axis.kind))


def _ticks(low: float, high: float, kind: str) -> dict[float, str]:
    locator = MaxNLocator(7, steps=[1, 2, 5, 10], integer=kind == "count")
    places = np.asarray(locator.tick_values(low, high))
    scale, unit = (100, "%") if kind == "percent" else (1, "")
    step = (places[1] - places[0]) * scale
    form = figures.number(max(0, int(np.ceil(-np.log10(step) - 1e-6))), unit, scale=scale)
    form = _brief if step >= 1000 and not unit else form
    return {float(place): form(place) for place in places if low <= place <= high}


def _log_ticks(low: float, high: float) -> dict[float, str]:
    decades = np.log10(high / low)
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1, np.ceil(decades / 6))
    places = np.outer(powers, [1, 2, 5] if decades < 2.1 else [1, 3] if decades < 3.1 else [1]).ravel()
    return {float(place): _brief(place) for place in places if low * 0.999 <= place <= high * 1.001}


def _brief(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1000:
            return f"{value / size:g}{letter}".replace("-", "−")
    return f"{value:,g}".replace("-", "−")


@lru_cache(64)
def _time_ticks(low: float, high: float) -> tuple[dict[float, str], str]:
    """The ticks, and the span's dates where their labels leave the year out."""
    locator = AutoDateLocator(dt.UTC, minticks=2, maxticks=7)
    start, end = (_EPOCH + dt.timedelta(days=float(day)) for day in (low, high))
    numbers = [number for number in locator.tick_values(start, end) if start <= num2date(number, dt.UTC) <= end]
    formatter = ConciseDateFormatter(locator, dt.UTC, usetex=False)
    labels = formatter.format_ticks(numbers) if numbers else []
    days = [(num2date(number, dt.UTC) - _EPOCH) / dt.timedelta(days=1) for number in numbers]
    span = " to ".join(dict.fromkeys(str(time.date()) for time in (start, end)))
    return dict(zip(days, labels, strict=True)), span if formatter.get_offset() else ""
