"""The pens and marks. The colours are Okabe and Ito's and Paul Tol's, for colour-blind readers."""

from dataclasses import dataclass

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
"""With more models than ``MOST_AT_ONCE``, the page's charts start with this many of the best."""


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[float, ...] = ()
    width: float = 1.4
    """In the page's pixels."""
    model: str = ""
    """The model whose pen it is. A reader can pin its lines; lines of no model stay in view."""


BASELINE = Pen(INK, (4, 3), 1.0)
GREY = Pen("#8d96a3")
HOLDING = Pen("#b0b8c3")
"""The benchmark's. It is pale, and drawn behind the other lines."""


@dataclass(frozen=True)
class Mark:
    """A mark on a ticker's price. Each differs in shape as well as in colour."""

    colour: str
    corners: tuple[tuple[float, float], ...]
    """In pixels from its centre, with y downwards."""


_PLUS = ((-2, -6), (2, -6), (2, -2), (6, -2), (6, 2), (2, 2))
_CROSS = ((0, -2.5), (3.5, -6), (6, -3.5), (2.5, 0), (6, 3.5), (3.5, 6))
_STAR = ((0, -7), (2, -2), (7, 0), (2, 2))


def _symmetric(half: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    return (*half, *((-x, -y) for x, y in half))


MARKS = {
    "bought": Mark(COLOURS[0], ((0, -5), (5, 4), (-5, 4))),
    "sold": Mark(COLOURS[1], ((0, 5), (5, -4), (-5, -4))),
    "resized": Mark(MUTED, _symmetric(((-1.2, -1.2), (1.2, -1.2)))),
    "roll": Mark(COLOURS[3], _symmetric(((-1, -4), (1, -4)))),
    "stop_loss": Mark("#b3001b", _symmetric(_CROSS)),
    "trailing_stop": Mark(COLOURS[6], _symmetric(((0, -6.5), (6.5, 0)))),
    "take_profit": Mark(COLOURS[2], _symmetric(_PLUS)),
    "max_bars": Mark(COLOURS[4], _symmetric(((-4.5, -4.5), (4.5, -4.5)))),
    "write_off": Mark(INK, _symmetric(_STAR)),
    "ruin": Mark(COLOURS[7], ((-5, -6), (5, -6), (-5, 6), (5, 6))),
}
"""By the reason for a fill. One whose reason has no mark is bought, sold or resized."""


def pens(result: Result) -> dict[str, Pen]:
    """Give each model a pen for the whole report, and then the benchmark."""
    models = views.ranking(result) if is_crowded(result) else result.models
    by_model = {model: nth_pen(place, model=model) for place, model in enumerate(models)}
    return by_model | {BENCHMARK: HOLDING}


def nth_pen(place: int, width: float = 1.4, model: str = "") -> Pen:
    """Colours come round again with other dashes."""
    lap, colour = divmod(place, len(COLOURS))
    return Pen(COLOURS[colour], DASHES[lap % len(DASHES)], width, model)


def is_crowded(result: Result) -> bool:
    return len(result.models) > MOST_AT_ONCE
