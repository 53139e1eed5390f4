"""quantbag: do tree ensembles on these prices make money after costs, or is it luck?

Names load on first use, so that ``import quantbag`` and ``quantbag --help`` stay instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quantbag.errors import QuantbagError
from quantbag.interpreter import call_with_room, collection_paused

if TYPE_CHECKING:
    from quantbag.api import Study
    from quantbag.evidence import Verdict
    from quantbag.exploring import EventStudy, Screen, event_study, screen
    from quantbag.forecast import Blend, Forecasts, Formula, Label, TripleBarrier
    from quantbag.forecast.fitting.combinatorial import CombinatorialSplit
    from quantbag.forecast.fitting.purged import PurgedSplit
    from quantbag.market import Prices, Table, Universe, download, load_prices, sample_prices
    from quantbag.portfolio import Costs, Exits, Positions, Signals, performance, simulate
    from quantbag.research import runs, seal
    from quantbag.results import load_result
    from quantbag.study import Result

_HOMES = {
    "api": ("Study",),
    "evidence": ("Verdict",),
    "exploring": ("EventStudy", "Screen", "event_study", "screen"),
    "forecast": ("Blend", "Forecasts", "Formula", "Label", "TripleBarrier"),
    "forecast.fitting.combinatorial": ("CombinatorialSplit",),
    "forecast.fitting.purged": ("PurgedSplit",),
    "market": ("Prices", "Table", "Universe", "download", "load_prices", "sample_prices"),
    "portfolio": ("Costs", "Exits", "Positions", "Signals", "performance", "simulate"),
    "research": ("runs", "seal"),
    "results": ("load_result",),
    "study": ("Result",),
}
__all__ = [
    "Blend",
    "CombinatorialSplit",
    "Costs",
    "EventStudy",
    "Exits",
    "Forecasts",
    "Formula",
    "Label",
    "Positions",
    "Prices",
    "PurgedSplit",
    "QuantbagError",
    "Result",
    "Screen",
    "Signals",
    "Study",
    "Table",
    "TripleBarrier",
    "Universe",
    "Verdict",
    "download",
    "event_study",
    "load_prices",
    "load_result",
    "performance",
    "runs",
    "sample_prices",
    "screen",
    "seal",
    "simulate",
]


def __getattr__(name: str) -> Any:
    for package, names in _HOMES.items():
        if name in names:
            with collection_paused():
                module = call_with_room(import_module, f"quantbag.{package}")
            return getattr(module, name)
    raise AttributeError(f"module 'quantbag' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
