"""Shapes placed for the page, which stretches a plot's paths to any width."""

from collections.abc import Collection, Iterator
from math import isnan

import numpy as np

from quantbag.report.palette import SHADES
from quantbag.report.shapes import Axis, Grid, Plot, Series
from quantbag.report.tables import ranks

WIDTH = 2000
HEIGHT = 1000


def path(plot: Plot, series: Series) -> str:
    """Write an SVG path of whole-number steps, with a break wherever a value is missing."""
    series = series.thinned()
    x = plot.x.place(series.x) * WIDTH
    edges = [np.column_stack([x, HEIGHT * (1 - plot.y.place(edge))]) for edge in series.edges]
    present = np.flatnonzero(np.isfinite(edges).all(axis=(0, 2)))
    if series.dots:
        runs = list(present[:, None])
    else:
        runs = np.split(present, np.flatnonzero(np.diff(present) > 1) + 1)
    pieces = []
    for run in filter(len, runs):
        # A band goes out along its top and back along its bottom.
        points = np.vstack([edges[0][run], *(edge[run[::-1]] for edge in edges[1:])])
        points = np.rint(points.clip(-1e6, 1e6)).astype(int)
        steps = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())).replace(" -", "-")
        pieces.append(f"M{points[0, 0]} {points[0, 1]}l{steps or '.01 0'}")
    return "".join(pieces)


def shown(plot: Plot, pinned: Collection[str]) -> list[Series]:
    """List what is drawn at first, from back to front: the pinned models, or all if none is."""
    models = plot.models & set(pinned) or plot.models
    visible = [series for series in plot.series if series.pen.model in {"", *models}]
    return sorted(visible, key=lambda series: series.depth)


def ticks(axis: Axis) -> list[tuple[float, str]]:
    """List each tick's place, in percent, and its label."""
    places = (100 * axis.place(list(axis.ticks))).round(2).tolist()
    return list(zip(places, axis.ticks.values(), strict=True))


def heat_rows(grid: Grid) -> Iterator[tuple[str, list[tuple[str, str, int]]]]:
    """Yield each row's name, with each cell's text, the class of its shade, and its rank."""
    values = grid.table.to_numpy(float)
    shades = np.rint(grid.heat * SHADES).astype(int).tolist()
    rows = zip(values.tolist(), shades, ranks(values).tolist(), strict=True)
    for name, row in zip(grid.table.index, rows, strict=True):
        cells = [
            ("" if isnan(value) else grid.form(value), _shade_class(shade), rank)
            for value, shade, rank in zip(*row, strict=True)
        ]
        yield str(name), cells


def _shade_class(shade: int) -> str:
    return f"b{-shade}" if shade < 0 else f"a{shade}"
