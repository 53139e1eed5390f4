"""Shapes placed for the page, which stretches a plot's SVG paths to any width and sets its labels
as text.
"""

from collections.abc import Collection
from math import isnan

import numpy as np

from quantbag.report.palette import SHADES
from quantbag.report.shapes import Axis, Grid, Plot, Series

WIDTH = 2000
HEIGHT = 1000


def path(plot: Plot, series: Series) -> str:
    """Whole-number steps from point to point, with a break wherever a value is missing."""
    series = series.thinned()
    x = plot.x.place(series.x) * WIDTH
    edges = [
        HEIGHT * (1 - plot.y.place(edge)) for edge in (series.y, series.low) if edge is not None
    ]
    present = np.flatnonzero(np.isfinite(sum(edges)))
    runs = (
        present[:, None]
        if series.dots
        else np.split(present, np.flatnonzero(np.diff(present) > 1) + 1)
    )
    parts = []
    for run in filter(len, runs):
        points = np.vstack(
            [
                np.column_stack([x[run], edge[run]])[::way]
                for edge, way in zip(edges, (1, -1), strict=False)
            ]
        )
        points = np.rint(points.clip(-1e6, 1e6)).astype(int)
        steps = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())).replace(" -", "-")
        parts.append(f"M{points[0, 0]} {points[0, 1]}l{steps or '.01 0'}")
    return "".join(parts)


def shown(plot: Plot, pinned: Collection[str]) -> list[Series]:
    """What is drawn at first, the bands at the back: of several models the ``pinned`` ones, or all
    if none is.
    """
    models = plot.models & set(pinned) or plot.models
    own = [series for series in plot.series if series.pen.model in {"", *models}]
    return sorted(own, key=lambda series: series.kind != "band")


def ticks(axis: Axis) -> list[tuple[float, str]]:
    """Each label, with its place in percent."""
    return list(
        zip(
            (100 * axis.place(list(axis.ticks))).round(2).tolist(), axis.ticks.values(), strict=True
        )
    )


def heat_rows(grid: Grid) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each row's name, with the text of each cell and the class of its shade."""
    shades = np.rint(grid.heat * SHADES).astype(int).tolist()
    return [
        (
            str(name),
            [
                ("" if isnan(value) else grid.form(value), f"{'ab'[step < 0]}{abs(step)}")
                for value, step in zip(values, steps, strict=True)
            ],
        )
        for name, values, steps in zip(
            grid.table.index, grid.table.to_numpy(float).tolist(), shades, strict=True
        )
    ]
