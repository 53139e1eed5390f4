"""The ``[positions.exits]`` table."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from quantbag.portfolio.baskets import Scope
from quantbag.settings import BarCount, Settings

LARGEST = {"stop_loss": 1, "trailing_stop": 1, "take_profit": 5}
"""A fraction this large was surely meant as a percentage."""


def from_percent(value: Any) -> Any:
    """Read ``"5%"`` as 0.05. Other values pass unchanged."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


Distance = Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(from_percent)]


class Exits(Settings):
    """Orders that close a position whatever its target.

    Levels count from the entry's fill, and are live from then on.

    Parameters
    ----------
    stop_loss, take_profit
        The move against the position, and for it, at which it is closed: 0.05 is 5%.
    trailing_stop
        The move back from the best price since the entry.
    max_bars
        The most of the ticker's bars from the entry's fill to the exit's.
    reenter_after
        After an exit the ticker stays flat until its target has been zero or changed side, or for
        this many bars.
    units
        With ``"volatility"``, the three distances are multiples of one bar's volatility as known at
        the entry.
    volatility_window
        The bars over which that is measured.
    scope
        With ``"book"`` or ``"group"``, the distances are returns of those positions together, on
        their gross value. They are judged at each close, and all leave together.
    intrabar
        ``"unbiased"`` fills as the ticks within a bar would on average: a stop slips past its
        level. ``"simple"`` fills at the level, and assumes the worse order of a bar's prices.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices().between("2000-03-10", "2000-12-31")
    >>> book = qb.simulate(prices, prices.close * 0 + 1, exits=qb.Exits(stop_loss=0.05))
    >>> book.round_trips[["exit_reason", "bars"]].values.tolist()
    [['stop_loss', 2]]
    """

    stop_loss: Distance = None
    """Close a position once the price has moved this far against its entry: 0.05 is 5%."""
    take_profit: Distance = None
    """Close it once the price has moved this far in its favour."""
    trailing_stop: Distance = None
    """Close it once the price has come this far back from its best since the entry."""
    max_bars: BarCount | None = None
    """Close it this many bars after its entry."""
    reenter_after: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """The bars to stay flat after an exit.

    Unset, until the target has been zero or changed side.
    """
    units: Literal["fraction", "volatility"] = "fraction"
    """What the three distances are in: fractions of the price, or multiples of one bar's
    volatility.
    """
    volatility_window: Annotated[int, Field(ge=2, le=10**9)] = 63
    """The bars over which that volatility is measured."""
    scope: Scope = "position"
    """What an exit judges and closes: one position, a group's positions, or the whole book."""
    intrabar: Literal["unbiased", "simple"] = "unbiased"
    """How exits fill within a bar: as its ticks would on average, or simply at their levels."""

    @model_validator(mode="after")
    def _a_basket_has_fractions(self) -> Self:
        if self.scope != "position" and self.units != "fraction":
            raise ValueError(
                f'With scope = "{self.scope}" the distances are fractions of the gross value. '
                "Remove units."
            )
        return self

    @model_validator(mode="after")
    def _in_the_right_units(self) -> Self:
        if self.units == "fraction":
            for name, largest in LARGEST.items():
                distance = getattr(self, name) or 0
                if distance >= largest:
                    raise ValueError(
                        f"{name} = {distance:g} would be {distance:.0%}. For {distance:g}%, write "
                        f"{distance / 100:g}; for multiples of volatility, add "
                        'units = "volatility".'
                    )
            if self.volatility_window != Exits.model_fields["volatility_window"].default:
                raise ValueError(
                    'volatility_window is read only with units = "volatility". Set that, or '
                    "remove it."
                )
        return self
