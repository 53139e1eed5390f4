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


def signal_of(prediction: Prediction, positions: Positions, one_way_cost: Floats) -> RuleInput:
    """Turn forecasts into expected returns where their units allow, and else into scores."""
    labels = prediction.labels
    forecast = prediction.by_bar()
    if labels.trades:
        return _bets(prediction, labels.trades, forecast, positions, one_way_cost)
    probability = forecast if labels.probabilities else None
    position = labels.units.position
    if position is None:
        return RuleInput(labels.expected_return(forecast), prediction.scores, probability)
    if positions.kind.any_scale:
        return RuleInput(forecast, True, probability)
    return RuleInput(position(forecast, prediction.panel("baseline").to_numpy()), True)


class _Bets(NamedTuple):
    """The bet that each decision would place. Arrays are time x ticker."""

    side: Floats
    size: Floats
    """From 0, at the chance that breaks even, to 1 for a certain win."""
    gain: Floats
    """The expected return."""
    chance: Floats | None = None
    """That of a win."""


def _bets_by_chance(trades: Trades, chance: Floats) -> _Bets:
    won, lost = trades.stakes
    gain = chance * won - (1 - chance) * lost
    target = trades.target
    if target.side or target.profit != target.loss:
        return _Bets(trades.side, gain / won, gain, chance)
    # With equal barriers a short trade ends where the long one does, so it wins what that loses.
    is_short = gain < 0
    size = np.abs(gain) / np.where(is_short, lost, won)
    return _Bets(np.sign(gain), size, np.abs(gain), np.where(is_short, 1 - chance, chance))


def _bets(
    prediction: Prediction,
    trades: Trades,
    forecast: Floats,
    positions: Positions,
    one_way_cost: Floats,
) -> RuleInput:
    """Take each bet whose expected gain pays for the round trip, and hold it until its label ends.

    The formula alone always bets 1.
    """
    if prediction.scores:
        bets = _Bets(trades.side, np.abs(np.sign(forecast)), np.abs(forecast))
        taken = (bets.size > 0) & ~np.isnan(trades.volatility)
    else:
        bets = _bets_by_chance(trades, forecast)
        is_likely = np.asarray(bets.chance) >= (positions.min_probability or 0)
        taken = (bets.gain > 2 * one_way_cost) & is_likely
    taken &= (bets.side != 0) if positions.kind.shorts else (bets.side > 0)
    eligibility = Eligibility(prediction.prices)
    opened_at = open_trades(trades, taken, _next_row_where(eligibility.resumed))
    has_begun = np.logical_or.accumulate(~np.isnan(forecast))
    active = has_begun & eligibility.forecastable()

    def standing(values: Floats, flat: float = 0.0) -> Floats:
        """Each cell's value as of the decision whose trade is open."""
        of_open_trade = np.take_along_axis(values, opened_at, axis=0)
        return np.where(active, np.where(opened_at >= 0, of_open_trade, flat), np.nan)

    rise = None
    if bets.chance is not None:
        rise = standing(0.5 + bets.side * (bets.chance - 0.5), 0.5)
    sizes_bets = prediction.scores or positions.kind.keeps_bet_size
    if sizes_bets and not positions.kind.any_scale:
        return RuleInput(standing(bets.side * bets.size), True, rise)
    return RuleInput(standing(bets.side * bets.gain), prediction.scores, rise)


def _next_row_where(flags: timing.Bools) -> timing.Ints:
    """For each cell, the first later row that is flagged; ``NEVER`` if none is."""
    later = np.where(flags, np.arange(len(flags))[:, None], timing.NEVER)
    later = np.vstack([later[1:], np.full((1, flags.shape[1]), timing.NEVER)])
    return np.asarray(np.minimum.accumulate(later[::-1])[::-1])
