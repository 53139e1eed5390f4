"""The files of charts/. matplotlib is slow, so only a chart that has changed is drawn."""

import hashlib
from collections.abc import Sequence
from importlib.resources import files

from quantbag.report import pnl_plots
from quantbag.report.page import Page
from quantbag.report.reuse import Reuse
from quantbag.report.shapes import Plot

ALWAYS_SAVED = "mse_vs_estimators"
_BESIDE = {"mse_vs_estimators": "train_mse", "error_vs_estimators": "train_error"}
"""Plots that share a picture with another."""


def add_pictures(reuse: Reuse, page: Page) -> None:
    """Add the pictures that have something to show to the files of a save."""
    plots = page.plots | {"gross_vs_net": pnl_plots.gross_and_net(page.result, page.best)}
    if page.record:
        pnl = page.record.table("forward_pnl")
        plots["forward_pnl"] = pnl_plots.forward_pnl(page.result, pnl, page.best)
    changed = {}
    for name, plot in plots.items():
        if name in _BESIDE.values() or (plot.empty and name != ALWAYS_SAVED):
            continue
        picture = [plot, plots[_BESIDE[name]]] if name in _BESIDE else [plot]
        if not reuse.kept(f"charts/{name}.png", _recipe(picture)):
            changed[f"charts/{name}.png"] = picture
    if changed:
        from quantbag.report import drawing

        for file, png in drawing.pictures(changed).items():
            reuse.add(file, _recipe(changed[file]), png)


def _recipe(plots: Sequence[Plot]) -> bytes:
    """Digest the code that draws, and all that it reads."""
    digest = hashlib.sha256()
    for module in ("drawing.py", "palette.py", "shapes.py"):
        digest.update(files(__package__).joinpath(module).read_bytes())
    for plot in plots:
        digest.update(repr((plot.title, plot.x, plot.y)).encode())
        for series in plot.series:
            digest.update(repr((series.label, series.pen, series.kind, len(series.x))).encode())
            for values in (series.x, *series.edges):
                digest.update(values.tobytes())
    return digest.digest()
