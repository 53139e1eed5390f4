"""What a model is asked to predict, and how its forecast becomes an expected return."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.timing import Floats, Ints

Target = Literal["return", "scaled_return", "over_median", "direction", "beats_median"]
PROBABILITY_TARGETS = ("direction", "beats_median")
VOLATILITY_BARS, LEAST_VOLATILITY_BARS = 63, 10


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
    unit: Floats | float = 1.0
    """The return that one unit of forecast stands for, known at the decision."""
    probabilities: bool = False
    """Models forecast the chance that the outcome is above zero."""
    weight: Floats | None = None
    """How much each label counts in a fit; None where all count alike."""

    @cached_property
    def value(self) -> Floats:
        """What models learn, and are scored on."""
        return np.where(np.isnan(self.outcome), np.nan, self.outcome > 0) if self.probabilities else self.outcome

    @property
    def are_returns(self) -> bool:
        return not self.probabilities and np.isscalar(self.unit)

    def expected_return(self, forecast: Floats) -> Floats:
        return (2 * forecast - 1 if self.probabilities else forecast) * self.unit


def make_labels(prices: Prices, target: Target, horizon: int, fill: timing.Fill) -> Labels:
    outcome, end = timing.label_returns(prices.fill_prices(fill), fill, horizon)
    unit: Floats | float = 1.0
    if target in ("over_median", "beats_median"):
        if len(prices.tickers) < 2:
            raise StudyError(f"target = {target!r} compares tickers, and there is one. Add tickers or use 'return'.")
        outcome = outcome - _median_known_by_then(outcome, end)
    if target == "scaled_return":
        unit = _volatility(prices) * np.sqrt(horizon)
        outcome = outcome / unit
    if target in PROBABILITY_TARGETS:
        unit = _volatility(prices) * np.sqrt(horizon * 2 / np.pi)  # the mean size of a normal move
    # Across time zones, a price of date D may come after another market's decision of that date.
    known = end + 1 if len(list(prices.closing_groups())) > 1 else end
    return Labels(outcome, end, known, horizon, unit, target in PROBABILITY_TARGETS)


def _volatility(prices: Prices) -> Floats:
    """Root mean square return over each ticker's last bars; NaN until there are enough, or while it has not moved."""
    squares = {
        ticker: (close.dropna().pct_change() ** 2).rolling(VOLATILITY_BARS, min_periods=LEAST_VOLATILITY_BARS).mean()
        for ticker, close in prices.close.items()
    }
    variance = pd.DataFrame(squares).reindex_like(prices.close).to_numpy()
    return np.sqrt(np.where(variance > 1e-16, variance, np.nan))


def _median_known_by_then(returns: Floats, known: Ints) -> Floats:
    """For each label, the median of its date's labels that are known no later than it is.

    The median of them all would wait on a halted ticker, and so reveal whether it ever trades again.
    """
    wait = np.where(np.isnan(returns), timing.NEVER, known - np.arange(len(known))[:, None])
    median = np.full(returns.shape, np.nan)
    for bars in np.unique(wait[wait < timing.NEVER]):
        rows = (wait == bars).any(axis=1)
        so_far = np.nanmedian(np.where(wait[rows] <= bars, returns[rows], np.nan), axis=1, keepdims=True)
        median[rows] = np.where(wait[rows] == bars, so_far, median[rows])
    return median
