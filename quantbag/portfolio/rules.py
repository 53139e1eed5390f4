"""Rules turn forecasts into weights. Any function from ``Signals`` to a frame of weights is one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.portfolio.signals import Signals


def default(signals: Signals) -> pd.DataFrame:
    """The position p in {-1, 0, 1} with the largest p x forecast - cost x |p - previous p|; a tie
    keeps the previous.

    From any previous position that comes to the forecast's side once it exceeds the cost, and no
    change until then.
    """
    return signals.share_out(_side_worth_taking(signals))


def long_only(signals: Signals) -> pd.DataFrame:
    """The default rule with p in {0, 1}."""
    return signals.share_out(np.maximum(_side_worth_taking(signals), 0.0))


def relative(signals: Signals) -> pd.DataFrame:
    """The default rule on each forecast less the date's median, with the larger side cut to the
    smaller one's money.

    Returns are skewed, so the mean return over the median is above zero, and most forecasts of it
    are too.
    """
    lead = signals.forecast.sub(signals.latest.median(axis=1), axis=0)
    weights = signals.share_out(_side_worth_taking(replace(signals, forecast=lead)))
    long = (weights > 0).sum(axis=1)
    short = (weights < 0).sum(axis=1)
    of_longs, of_shorts = (np.minimum(long, short) / np.maximum(side, 1) for side in (long, short))
    return weights.clip(lower=0).mul(of_longs, axis=0) + weights.clip(upper=0).mul(
        of_shorts, axis=0
    )


def _side_worth_taking(signals: Signals) -> pd.DataFrame:
    return np.sign(signals.forecast).where(signals.forecast.abs() > signals.cost)


def as_weights(signals: Signals) -> pd.DataFrame:
    """The values are the weights themselves."""
    return signals.forecast.where(signals.eligible, 0.0)


def as_given(signals: Signals, least: float) -> pd.DataFrame:
    """A formula's values are the positions themselves, from ``least`` to 1."""
    return signals.share_out(np.clip(signals.forecast, least, 1.0))


def threshold(signals: Signals, level: float | None) -> pd.DataFrame:
    """The forecast's side while it is beyond ``level``, by default the cost of a round trip;
    otherwise flat.
    """
    least = 2 * signals.cost if level is None else level
    return signals.share_out(np.sign(signals.forecast).mask(signals.forecast.abs() <= least, 0.0))


def proportional(signals: Signals, scale: float) -> pd.DataFrame:
    """In proportion to the forecast, and full from ``scale`` on."""
    return signals.share_out(np.clip(signals.forecast / scale, -1.0, 1.0))


def agreement(signals: Signals, least: float) -> pd.DataFrame:
    """The forecast's side, sized by the members' majority: 2 x agreement - 1. Flat under
    ``least``.
    """
    if signals.agreement is None:
        raise StudyError(
            "The agreement rule needs each member's forecast. Use an ensemble, or another rule."
        )
    size = (2 * signals.agreement - 1).mask(signals.agreement < least, 0.0)
    return signals.share_out(np.sign(signals.forecast) * size)


def probability(signals: Signals, least: float) -> pd.DataFrame:
    """2 x the probability of a rise - 1. Flat while neither direction reaches ``least``."""
    if signals.probability is None:
        raise StudyError(
            "The probability rule needs a classifier's forecasts. Use the direction target."
        )
    rise = signals.probability
    return signals.share_out((2 * rise - 1).mask(np.maximum(rise, 1 - rise) < least, 0.0))
