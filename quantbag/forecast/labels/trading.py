"""What a model's forecasts hand to the rule, by the kind of label that they forecast."""

from typing import NamedTuple

import numpy as np

from quantbag import timing
from quantbag.forecast.labels.barriers import Trades, open_trades
from quantbag.forecast.prediction import Prediction
from quantbag.market import Eligibility
from quantbag.portfolio import Positions
from quantbag.timing import Floats


class RuleInput(NamedTuple):
    """Arrays are time x ticker."""

    values: Floats
    scores: bool
    """The values are ranks or positions, and not expected returns."""
    probability: Floats | None = None
    """The chance of a rise."""


def signal_of(own: Prediction, positions: Positions, one_way_cost: Floats) -> RuleInput:
    labels = own.labels
    forecast = own.panel().to_numpy()
    if labels.trades:
        return _bets(own, labels.trades, forecast, positions, one_way_cost)
    probability = forecast if labels.probabilities else None
    if labels.units not in ("volatility", "label"):
        return RuleInput(labels.expected_return(forecast), own.scores, probability)
    if positions.takes_any_scale:
        return RuleInput(forecast, True, probability)
    if labels.units == "volatility":  # always long: the forecast only sizes the position
        return RuleInput(forecast * 0 + 1, True)
    return RuleInput(np.sign(forecast - own.panel("baseline").to_numpy()), True)


def _bets(
    own: Prediction, trades: Trades, forecast: Floats, positions: Positions, one_way_cost: Floats
) -> RuleInput:
    """A bet is taken where its expected gain pays for the round trip, and stands until its label
    ends.

    Its size runs from 0, at the chance that breaks even, to 1 for a certain win. The formula alone
    always bets 1.
    """
    side = trades.side
    size = np.abs(np.sign(forecast))
    gain = np.abs(forecast)
    chance = None
    if own.scores:
        taken = (size > 0) & ~np.isnan(trades.volatility)
    else:
        won, lost = trades.stakes
        chance = forecast
        gain = forecast * won - (1 - forecast) * lost
        if not trades.target.side and trades.target.profit == trades.target.loss:
            # With equal barriers a short trade ends where the long one does, so it wins what that
            # loses.
            side = np.sign(gain)
            won = np.where(gain < 0, lost, won)
            chance = np.where(gain < 0, 1 - chance, chance)
            gain = np.abs(gain)
        size = gain / won
        taken = (gain > 2 * one_way_cost) & (chance >= (positions.min_probability or 0))
    taken &= (side > 0) if positions.rule == "long_only" else (side != 0)
    eligibility = Eligibility(own.prices)
    source = open_trades(trades, taken, _next_row_where(eligibility.resumed))
    active = np.logical_or.accumulate(~np.isnan(forecast)) & eligibility.forecastable()

    def standing(values: Floats, flat: float = 0.0) -> Floats:
        return np.where(
            active, np.where(source >= 0, np.take_along_axis(values, source, axis=0), flat), np.nan
        )

    rise = None if chance is None else standing(0.5 + side * (chance - 0.5), 0.5)
    if not positions.takes_any_scale and (
        own.scores or positions.rule in ("default", "long_only", "probability")
    ):
        return RuleInput(standing(side * size), True, rise)
    return RuleInput(standing(side * gain), own.scores, rise)


def _next_row_where(flags: timing.Bools) -> timing.Ints:
    """For each cell, the first later row that is flagged; ``NEVER`` if none is."""
    later = np.where(flags, np.arange(len(flags))[:, None], timing.NEVER)
    later = np.vstack([later[1:], np.full((1, flags.shape[1]), timing.NEVER)])
    return np.asarray(np.minimum.accumulate(later[::-1])[::-1])
