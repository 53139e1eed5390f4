"""A model keeps one pen throughout. The colours are Okabe and Ito's and Paul Tol's, for colour-blind readers."""

from dataclasses import dataclass

from quantbag.study import BENCHMARK, Result

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
DASHES = ((), (5, 2), (2.5, 1.2), (7, 2, 1.5, 2))
INK, MUTED, RULE = "#1c2430", "#5b6675", "#e3e7ec"
ABOVE, BELOW = "#6fb0dc", "#eda262"
SHADES, BAND_OPACITY = 8, 0.14


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[float, ...] = ()
    width: float = 1.4
    """In the page's pixels."""

    @property
    def key(self) -> str:
        """The same for a model's line, band and dots."""
        return self.colour + "-".join(map(str, self.dashes))


BASELINE, GREY = Pen(INK, (4, 3), 1.0), Pen("#8d96a3")


def pens(result: Result) -> dict[str, Pen]:
    """By model, then the benchmark's. Colours come round again with other dashes."""
    own = {
        model: Pen(COLOURS[place % len(COLOURS)], DASHES[place // len(COLOURS) % len(DASHES)])
        for place, model in enumerate(result.models)
    }
    return own | {BENCHMARK: GREY}
