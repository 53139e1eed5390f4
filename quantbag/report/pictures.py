"""The files of charts/. matplotlib is slow to import and to draw, so only a chart that has changed
is drawn.
"""

import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files

from quantbag.live.forward import Forward
from quantbag.report import pnl_plots
from quantbag.report.reuse import Reuse
from quantbag.report.shapes import Plot
from quantbag.study import Result

PICTURES = (
    *("mse_vs_estimators", "error_vs_estimators", "cumulative_error"),
    *("equity", "drawdown", "rolling_sharpe", "sharpe_vs_cost", "stress", "shuffles"),
)


def add_pictures(
    reuse: Reuse, result: Result, plots: Mapping[str, Plot], forward: Forward | None
) -> None:
    """One with nothing to show is left out, but for the curves of MSE."""
    best = result.evidence.best
    chosen = {name: [plots[name]] for name in PICTURES}
    chosen["mse_vs_estimators"].append(plots["train_mse"])
    chosen["error_vs_estimators"].append(plots["train_error"])
    chosen["gross_vs_net"] = [pnl_plots.gross_and_net(result, best)]
    if forward:
        chosen["forward_pnl"] = [pnl_plots.forward_pnl(result, forward, best)]
    wanted = {
        f"charts/{name}.png": own
        for name, own in chosen.items()
        if not own[0].empty or name == PICTURES[0]
    }
    recipes = {name: _recipe(own) for name, own in wanted.items()}
    changed = {name: own for name, own in wanted.items() if not reuse.kept(name, recipes[name])}
    if changed:
        from quantbag.report import drawing

        for name, png in drawing.pictures(changed).items():
            reuse.add(name, recipes[name], png)


def _recipe(plots: Sequence[Plot]) -> bytes:
    """A digest of the code that draws, and all that it reads."""
    parts = [
        files(__package__).joinpath(name).read_bytes()
        for name in ("drawing.py", "palette.py", "shapes.py")
    ]
    for plot in plots:
        parts.append(repr((plot.title, plot.x, plot.y)).encode())
        for each in plot.series:
            parts.append(repr((each.label, each.pen, each.kind, len(each.x))).encode())
            parts += [
                values.tobytes() for values in (each.x, each.y, each.low) if values is not None
            ]
    return hashlib.sha256(b"".join(parts)).digest()
