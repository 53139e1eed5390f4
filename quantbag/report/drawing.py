"""Shapes drawn with matplotlib.

No text is read as mathematics, and no global setting is left changed.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import NullLocator
from PIL import Image

from quantbag.report.figures import shortened
from quantbag.report.palette import ABOVE, BAND_OPACITY, BELOW, INK, MUTED, RULE
from quantbag.report.shapes import Grid, Node, Plot, Series, Shape, Tree

DPI = 125
WIDTH_INCHES = 8.0
PLOT_INCHES = 3.0
NAME_LETTERS = 24
MOST_IN_LEGEND = 32
MOST_PRINTED_CELLS = 500
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "PingFang SC",
    "Microsoft YaHei",
    "Malgun Gothic",
)


def draw(shape: Shape, ax: Axes | None) -> Axes:
    """Draw a shape on ``ax``, or in a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        rows = len(shape.table) if isinstance(shape, Grid) else 12
        ax = pyplot.subplots(figsize=(WIDTH_INCHES, 1.6 + 0.24 * rows), layout="constrained")[1]
    _draw(shape, ax)
    return ax


def _draw(shape: Shape, ax: Axes, *, legend: bool = True) -> None:
    ax.set_title(
        shortened(shape.title, 80), loc="left", y=1, pad=8, **_text(11, INK), fontweight="bold"
    )
    if shape.empty:
        ax.set_axis_off()
        ax.text(
            0.5,
            0.5,
            "This study has nothing to show here.",
            ha="center",
            transform=ax.transAxes,
            **_text(10),
        )
    elif isinstance(shape, Plot):
        _plot(shape, ax, legend)
    elif isinstance(shape, Grid):
        _grid(shape, ax)
    else:
        _tree(shape, ax)


def _text(size: float, colour: str = MUTED) -> dict[str, Any]:
    return {"fontsize": size, "color": colour, "parse_math": False, "usetex": False}


def _plot(plot: Plot, ax: Axes, legend: bool) -> None:
    ax.set(xscale="log" if plot.x.log else "linear", yscale="log" if plot.y.log else "linear")
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(MUTED)
    ax.tick_params(color=MUTED, left=False)
    ax.grid(axis="y", color=RULE)
    if plot.x.kind == "time":
        ax.xaxis_date()
    for axis, layout in ((ax.xaxis, plot.x), (ax.yaxis, plot.y)):
        axis.set_minor_locator(NullLocator())
        axis.set_ticks(list(layout.ticks), list(layout.ticks.values()), **_text(9))
        axis.set_label_text(layout.label, **_text(9))
    ax.set(xlim=plot.x.limits, ylim=plot.y.limits)
    drawn = [(_series(series.thinned(), ax), series.label) for series in plot.series]
    named = [(artist, label) for artist, label in drawn if label][:MOST_IN_LEGEND]
    if legend and named:
        box = ax.legend(
            [artist for artist, _ in named],
            [shortened(label, NAME_LETTERS) for _, label in named],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4.2 if plot.x.label else 2.6,
            ncols=_legend_size(plot)[1],
            frameon=False,
            fontsize=9,
            columnspacing=1.2,
        )
        for text in box.get_texts():
            text.set(**_text(9, INK))


def _legend_size(plot: Plot) -> tuple[int, int]:
    """Count the legend's rows and columns."""
    labels = [series.label for series in plot.series if series.label][:MOST_IN_LEGEND]
    widest = min(max(map(len, labels), default=0), NAME_LETTERS)
    columns = 100 // (widest + 8)
    return int(np.ceil(len(labels) / columns)), columns


def _series(series: Series, ax: Axes) -> Artist:
    pen = series.pen
    if series.low is not None:
        return ax.fill_between(
            series.x, series.low, series.y, color=pen.colour, alpha=BAND_OPACITY, linewidth=0
        )
    style: dict[str, Any] = {
        "linewidth": 0.75 * pen.width,
        "dashes": pen.dashes,
        "solid_capstyle": "butt",
    }
    if series.kind == "dots":
        style = {
            "linestyle": "",
            "marker": "o",
            "markersize": 0.75 * max(pen.width, 5),
            "markeredgewidth": 0,
        }
    style["zorder"] = 1.8 + series.depth / 10
    return ax.plot(series.x, series.y, color=pen.colour, label=series.label, **style)[0]


def _grid(grid: Grid, ax: Axes) -> None:
    shades = LinearSegmentedColormap.from_list("heat", [BELOW, "white", ABOVE])
    ax.imshow(grid.heat, cmap=shades, vmin=-1, vmax=1, aspect="auto", interpolation="none")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.grid(False)
    rows, columns = (
        [shortened(str(name), NAME_LETTERS) for name in names] for names in grid.table.axes
    )
    slant: dict[str, Any] = (
        {"rotation": 40, "ha": "right"} if len(columns) * max(map(len, columns)) > 70 else {}
    )
    ax.set_xticks(range(len(columns)), columns, **_text(9), **slant)
    ax.set_yticks(range(len(rows)), rows, **_text(9))
    ax.set_ylabel(grid.corner, **_text(9))
    if len(columns) <= 12 and grid.table.size <= MOST_PRINTED_CELLS:
        for (row, column), value in np.ndenumerate(grid.table.to_numpy(float)):
            if np.isfinite(value):
                ax.text(column, row, grid.form(value), ha="center", va="center", **_text(8, INK))


def _tree(tree: Tree, ax: Axes) -> None:
    """Draw a tree from left to right, a leaf to a row."""
    leaves = count()

    def place(node: Node, depth: int) -> float:
        below = [place(child, depth + 1) for child in node.children]
        row = float(np.mean(below)) if below else next(leaves)
        for end in below:
            ax.plot(
                [depth, depth + 0.5, depth + 0.5, depth + 1],
                [row, row, end, end],
                color=MUTED,
                linewidth=0.8,
            )
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": RULE}
        ax.text(
            depth,
            row,
            f"{node.rule}\n{node.detail}",
            ha="center",
            va="center",
            bbox=box,
            **_text(8, INK),
        )
        return row

    if tree.root:
        place(tree.root, 0)
    ax.set(xlim=(-0.4, 3.5), ylim=(next(leaves) - 0.5, -0.5))
    ax.set_axis_off()


def pictures(charts: Mapping[str, Sequence[Plot]]) -> dict[str, bytes]:
    """Draw PNG files, each of one plot or of several side by side."""
    with _house_style():
        canvas = FigureCanvasAgg(Figure(dpi=DPI))
        return {name: _png(_picture(canvas, plots)) for name, plots in charts.items()}


@contextmanager
def _house_style() -> Iterator[None]:
    """Use matplotlib's defaults, whatever the user's.

    A letter that no font has is drawn as a box, without a warning.
    """
    fonts = [
        "DejaVu Sans",
        *sorted(set(_FALLBACK_FONTS) & {font.name for font in fontManager.ttflist}),
    ]
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update({"font.family": fonts})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _picture(canvas: Any, plots: Sequence[Plot]) -> Image.Image:
    """Draw plots side by side, with fixed margins and on the axes of the picture before.

    A layout engine would draw everything twice, and new axes cost as much as a drawing.
    """
    left = 0.95
    right = 0.3
    top = 0.45
    bottom = (0.72 if plots[0].x.label else 0.5) + 0.2 * _legend_size(plots[0])[0]
    share = WIDTH_INCHES if len(plots) == 1 else 0.7 * WIDTH_INCHES
    width = share * len(plots)
    height = top + PLOT_INCHES + bottom
    figure = canvas.figure
    figure.set_size_inches(width, height)
    for ax in figure.axes:
        for artist in filter(None, [*ax.lines, *ax.collections, *ax.texts, ax.get_legend()]):
            artist.remove()
        ax.set_visible(False)
    for place, plot in enumerate(plots):
        box = (
            (place * share + left) / width,
            bottom / height,
            (share - left - right) / width,
            PLOT_INCHES / height,
        )
        ax = figure.axes[place] if place < len(figure.axes) else figure.add_axes(box)
        ax.set(position=box, visible=True)
        ax.set_axis_on()
        _draw(plot, ax, legend=not place)
        ax.xaxis.set_label_coords(0.5, -0.3 / PLOT_INCHES)
        ax.yaxis.set_label_coords(-0.7 / (share - left - right), 0.5)
        legend = ax.get_legend()
        if legend:
            legend.set_bbox_to_anchor((0.5, bottom / height), figure.transFigure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "png", compress_level=1, dpi=(DPI, DPI))
    return file.getvalue()
