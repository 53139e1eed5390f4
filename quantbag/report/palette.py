"""A model keeps one pen throughout.

The colours are Okabe and Ito's and Paul Tol's, for colour-blind readers.
"""

from dataclasses import dataclass, replace

from quantbag.study import BENCHMARK, Result, views

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
DASHES = ((), (5, 2), (2.5, 1.2), (7, 2, 1.5, 2))
INK = "#1c2430"
MUTED = "#5b6675"
RULE = "#e3e7ec"
ABOVE = "#6fb0dc"
BELOW = "#eda262"
SHADES = 8
BAND_OPACITY = 0.14
MOST_AT_ONCE = 6
BEST_FEW = 4
"""With more models than the first, the page's charts start with the second number of the best."""


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[float, ...] = ()
    width: float = 1.4
    """In the page's pixels."""
    model: str = ""
    """The model whose pen it is.

    A reader can pin that model's lines; all other lines stay in view.
    """


BASELINE = Pen(INK, (4, 3), 1.0)
GREY = Pen("#8d96a3")
TRADES = {
    "close": replace(GREY, width=1.2),
    "bought": Pen(COLOURS[0], width=7),
    "sold": Pen(COLOURS[1], width=7),
    "resized": Pen(MUTED, width=2.5),
    "exit": Pen(INK, width=9),
}
"""The marks on a ticker's price."""


def pens(result: Result) -> dict[str, Pen]:
    """By model, then the benchmark's.

    Colours come round again with other dashes; the best models have the first.
    """
    own = {
        model: Pen(
            COLOURS[place % len(COLOURS)], DASHES[place // len(COLOURS) % len(DASHES)], model=model
        )
        for place, model in enumerate(
            views.ranking(result) if is_crowded(result) else result.models
        )
    }
    return own | {BENCHMARK: GREY}


def is_crowded(result: Result) -> bool:
    return len(result.models) > MOST_AT_ONCE
