"""``Labels``, what models are asked to predict, and ``Units``, what their forecasts mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from quantbag.forecast.labels.barriers import Trades
from quantbag.timing import Floats, Ints


@dataclass(frozen=True)
class Units:
    """What a forecast is measured in, how it is shown, and what a rule can do with it."""

    name: str
    """As in a result's ``provenance["units"]``."""
    symbol: str = ""
    """Written after a forecast in the report. Unset, the name."""
    scale: float = 1
    """What a forecast is multiplied by to be shown."""
    is_chance: bool = False
    """Models forecast the chance that the outcome is above zero."""
    is_risk: bool = False
    """Forecasts are of one bar's volatility, and size the positions."""
    position: Callable[[Floats, Floats], Floats] | None = None
    """Gives positions from -1 to 1, from forecasts and the training mean.

    Only for units from which no expected return follows; for others see ``Labels.unit``.
    """
    reason: str = ""
    """What ``position`` does, in words, for the table of newest signals."""
    note: str = ""
    """A remark for the result of a model that trades by ``position``."""

    @property
    def gives_returns(self) -> bool:
        """Whether an expected return follows from a forecast."""
        return self.position is None


RETURN = Units("return", "bp", 1e4)


@dataclass(frozen=True)
class Labels:
    """Arrays of time x ticker, by the row of the decision."""

    outcome: Floats
    """The real-valued outcome; NaN until it is known."""
    end: Ints
    """The row of the last price that it reads; ``timing.NEVER`` until that has come."""
    known: Ints
    """The row by whose close every ticker's model may use it."""
    horizon: int
    """The most bars from a label's entry to its end."""
    units: Units = RETURN
    unit: Floats | float = 1.0
    """The return that one unit of forecast stands for, known at the decision.

    Where it is NaN, no forecast is made.
    """
    relative: bool = False
    """The outcome compares a ticker with the others on its date."""
    weight: Floats | None = None
    """How much each label counts in a fit; None where all count alike."""
    features: Mapping[str, Floats] = field(default_factory=dict)
    """What every model of this label is given beside its own features, known at the decision."""
    held: Ints | None = None
    """The ticker's own bars that each label covers; None where all cover the horizon."""
    trades: Trades | None = None
    """For a triple barrier, the trade that each label describes."""

    @property
    def probabilities(self) -> bool:
        """Whether models forecast the chance that the outcome is above zero."""
        return self.units.is_chance

    @property
    def are_returns(self) -> bool:
        return self.units is RETURN

    @cached_property
    def value(self) -> Floats:
        """What models learn, and are scored on."""
        if not self.probabilities:
            return self.outcome
        return np.where(np.isnan(self.outcome), np.nan, self.outcome > 0)

    def expected_return(self, forecast: Floats) -> Floats:
        """Convert time x ticker forecasts to returns over the horizon."""
        if self.probabilities:
            return (2 * forecast - 1) * self.unit
        return forecast * self.unit
