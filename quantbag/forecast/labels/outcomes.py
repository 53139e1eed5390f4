"""What a model is asked to predict, and how its forecast becomes an expected return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.labels import volatility
from quantbag.forecast.labels.barriers import Trades, barrier_trades
from quantbag.forecast.labels.own_label import checked_values
from quantbag.forecast.labels.peers import against_peers
from quantbag.forecast.labels.sample_weights import Weight
from quantbag.forecast.labels.targets import (
    PROBABILITY_TARGETS,
    RELATIVE_TARGETS,
    SIDE,
    Label,
    Target,
    TripleBarrier,
)
from quantbag.market import Eligibility, MarketData, Prices
from quantbag.timing import Floats, Ints

Units = Literal["return", "volatilities", "probability", "rank", "volatility", "label"]
RANK_SLOPE = 6 / np.sqrt(np.pi)
"""The slope of a normal variable, in standard deviations, on its rank from 0 to 1."""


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
    units: Units = "return"
    """What forecasts are in.

    No expected return follows from a ``volatility`` or from a user's ``label``.
    """
    unit: Floats | float = 1.0
    """The return that one unit of forecast stands for, known at the decision.

    Where it is NaN, none is made.
    """
    probabilities: bool = False
    """Models forecast the chance that the outcome is above zero."""
    relative: bool = False
    """The outcome compares a ticker with the others on its date."""
    weight: Floats | None = None
    """How much a user's function makes each label count in a fit; None where all count alike."""
    features: Mapping[str, Floats] = field(default_factory=dict)
    """What every model of this label is given beside its own features, each known at the
    decision.
    """
    held: Ints | None = None
    """The ticker's own bars that each label covers; None where all cover the horizon."""
    trades: Trades | None = None
    """For a triple barrier, the trade that each label describes."""

    @cached_property
    def value(self) -> Floats:
        """What models learn, and are scored on."""
        return (
            np.where(np.isnan(self.outcome), np.nan, self.outcome > 0)
            if self.probabilities
            else self.outcome
        )

    @property
    def are_returns(self) -> bool:
        return self.units == "return"

    def expected_return(self, forecast: Floats) -> Floats:
        return (2 * forecast - 1 if self.probabilities else forecast) * self.unit


def make_labels(
    prices: Prices,
    target: Target | Label | TripleBarrier,
    horizon: int,
    fill: timing.Fill,
    *,
    weights: Sequence[Weight] = (),
    loaded: Prices | None = None,
) -> Labels:
    """``loaded`` also has the series that are only read, and is what a user's function is given."""
    loaded = prices if loaded is None else loaded
    breaks = Eligibility(prices).resumed
    returns, end = timing.label_returns(prices.fill_prices(fill), fill, horizon, breaks)
    labels = Labels(returns, end, end, horizon)
    functions = [weight.function for weight in weights if weight.function]
    if isinstance(target, Label):
        values = checked_values("label", target.function, loaded, prices, horizon, fill)
        units: Units = (
            "label" if not target.returns else "probability" if target.probabilities else "return"
        )
        labels = replace(labels, outcome=np.where(end < timing.NEVER, values, np.nan), units=units)
        labels = _as_chance(labels, prices) if units == "probability" else labels
        labels = replace(labels, probabilities=target.probabilities)
    elif isinstance(target, TripleBarrier):
        labels = _of_barriers(MarketData(loaded, prices), target, horizon, fill)
    elif target == "volatility":
        end_of_closes = timing.label_returns(
            prices.close.to_numpy(), "same_close", horizon, breaks
        )[1]
        windows = (*volatility.HAR_WINDOWS, volatility.WINDOW)
        past = {f"past_volatility_{window}": volatility.past(prices, window) for window in windows}
        outcome = volatility.realised(prices, horizon)
        labels = Labels(outcome, end_of_closes, end_of_closes, horizon, "volatility", features=past)
    else:
        labels = _of_returns(labels, prices, target)
    for function in functions:
        weight = np.nan_to_num(checked_values("weight", function, loaded, prices, horizon, fill))
        if weight.min() < 0:
            row, column = np.unravel_index(weight.argmin(), weight.shape)
            raise StudyError(
                f"sample_weight is {weight.min():g} for {prices.tickers[column]} on "
                f"{prices.stamp(prices.index[row])}. A weight is 0 or more: take its absolute "
                "value, or clip it."
            )
        # It may read to the end of the horizon, even where a barrier ends the label sooner.
        known = np.maximum(labels.known, end)
        labels = replace(
            labels, known=known, weight=weight if labels.weight is None else labels.weight * weight
        )
    # Across time zones, a price of date D may come after another market's decision of that date.
    read = loaded if functions or isinstance(target, Label) else prices
    return (
        replace(labels, known=labels.known + 1) if len(list(read.closing_groups())) > 1 else labels
    )


def _of_returns(labels: Labels, prices: Prices, target: Target) -> Labels:
    if target in RELATIVE_TARGETS:
        labels = replace(
            labels, outcome=against_peers(prices, target, labels.outcome, labels.end), relative=True
        )
    if target in ("scaled_return", "rank"):
        unit = volatility.trailing(prices) * np.sqrt(labels.horizon)
        if target == "rank":
            return replace(labels, units="rank", unit=RANK_SLOPE * unit)
        return replace(labels, outcome=labels.outcome / unit, units="volatilities", unit=unit)
    return _as_chance(labels, prices) if target in PROBABILITY_TARGETS else labels


def _as_chance(labels: Labels, prices: Prices) -> Labels:
    unit = volatility.trailing(prices) * np.sqrt(
        labels.horizon * 2 / np.pi
    )  # the mean size of a normal move
    return replace(labels, units="probability", unit=unit, probabilities=True)


def _of_barriers(
    market: MarketData, target: TripleBarrier, horizon: int, fill: timing.Fill
) -> Labels:
    formula = target.side and target.side.unfitted
    side = (
        np.sign(np.nan_to_num(formula.values(market)))
        if formula
        else np.ones(market.traded.close.shape)
    )
    if not side.any():
        raise StudyError(
            f"The side is zero or missing on every bar of {market.traded!r}. Check its windows."
        )
    trades = barrier_trades(market.traded, target, side, horizon, fill)
    if target.predict == "time":
        wait = np.where(trades.end < timing.NEVER, trades.wait, np.nan)
        unit = trades.volatility * 0 + 1
        return Labels(wait, trades.end, trades.end, horizon, "label", unit, held=trades.held)
    return Labels(
        trades.gain,
        trades.end,
        trades.end,
        horizon,
        units="probability",
        unit=np.where(side == 0, np.nan, trades.volatility),
        probabilities=True,
        features={SIDE: side} if formula else {},
        held=trades.held,
        trades=trades,
    )
