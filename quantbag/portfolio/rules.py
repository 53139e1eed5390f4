"""Rules turn forecasts into weights. Any function from ``Signals`` to a frame of weights is one."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pandas as pd

from quantbag.errors import StudyError


@dataclass(frozen=True, eq=False)
class Signals:
    """What a rule may know. Frames are time x ticker, one row a decision, and a row is known at that bar's close."""

    forecast: pd.DataFrame
    """The expected return over the horizon, or a formula's value; NaN where a ticker has had no new one."""
    eligible: pd.DataFrame
    """Whether a ticker has had a forecast by then and is not written off."""
    cost: float = 0.0
    """What a trade costs one way, as a fraction of its value."""
    agreement: pd.DataFrame | None = None
    """The share of the ensemble's members that are on its side, from 0 to 1."""
    probability: pd.DataFrame | None = None
    """The probability of a rise, for a direction target."""

    @property
    def index(self) -> pd.DatetimeIndex:
        return self.forecast.index

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """The same change made to every frame."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: change(each) for name, each in values.items() if isinstance(each, pd.DataFrame)})

    @cached_property
    def latest(self) -> pd.DataFrame:
        """Each eligible ticker's newest forecast, carried over its holidays."""
        return self.forecast.ffill().where(self.eligible)

    def share_out(self, positions: pd.DataFrame) -> pd.DataFrame:
        """Weights from positions between -1 and 1: each over the number eligible. NaN keeps the position before."""
        held = positions.where(self.eligible, 0.0).ffill().fillna(0.0)
        return held.div(np.maximum(self.eligible.to_numpy().sum(axis=1), 1), axis=0)


class Rule(Protocol):
    def __call__(self, signals: Signals, /) -> pd.DataFrame:
        """Target weights, time x ticker, with NaN for hold. A row may depend only on the rows up to it."""


def default(signals: Signals) -> pd.DataFrame:
    """The position p in {-1, 0, 1} with the largest p x forecast - cost x |p - previous p|; a tie keeps the previous.

    From any previous position that comes to the forecast's side once it exceeds the cost, and no change until then.
    """
    return signals.share_out(_side_worth_taking(signals))


def long_only(signals: Signals) -> pd.DataFrame:
    """The default rule with p in {0, 1}."""
    return signals.share_out(np.maximum(_side_worth_taking(signals), 0.0))


def _side_worth_taking(signals: Signals) -> pd.DataFrame:
    return np.sign(signals.forecast).where(signals.forecast.abs() > signals.cost)


def as_given(signals: Signals, least: float) -> pd.DataFrame:
    """A formula's values are the positions themselves, from ``least`` to 1."""
    return signals.share_out(np.clip(signals.forecast, least, 1.0))


def threshold(signals: Signals, level: float) -> pd.DataFrame:
    """The forecast's side while it is beyond ``level``, otherwise flat."""
    return signals.share_out(np.sign(signals.forecast).mask(signals.forecast.abs() <= level, 0.0))


def proportional(signals: Signals, scale: float) -> pd.DataFrame:
    """In proportion to the forecast, and full from ``scale`` on."""
    return signals.share_out(np.clip(signals.forecast / scale, -1.0, 1.0))


def top_k(signals: Signals, n_long: int, n_short: int) -> pd.DataFrame:
    """Long the highest forecasts and short the lowest, with equal money a side and a gross exposure of 1.

    Tied tickers share the places left, so the order of the columns never matters. Equal forecasts all round are flat.
    """
    latest = signals.latest
    if n_long + n_short > latest.shape[1]:
        raise StudyError(
            f"The top_k rule wants {n_long} long and {n_short} short, from {latest.shape[1]} in all. "
            "Lower k, or add tickers."
        )
    below, up_to = latest.rank(axis=1, method="min") - 1, latest.rank(axis=1, method="max")
    tied, above = up_to - below, up_to.rsub(latest.count(axis=1), axis=0)
    long, short = (np.clip((n - ahead) / tied, 0, 1) / max(n, 1) for n, ahead in ((n_long, above), (n_short, below)))
    weights = (long - short) / (2 if n_long and n_short else 1)
    return weights.where(above + below > 0, 0.0)


def agreement(signals: Signals, least: float) -> pd.DataFrame:
    """The forecast's side, sized by the members' majority: 2 x agreement - 1. Flat under ``least``."""
    if signals.agreement is None:
        raise StudyError("The agreement rule needs each member's forecast. Use an ensemble, or another rule.")
    size = (2 * signals.agreement - 1).mask(signals.agreement < least, 0.0)
    return signals.share_out(np.sign(signals.forecast) * size)


def probability(signals: Signals, least: float) -> pd.DataFrame:
    """2 x the probability of a rise - 1. Flat while neither direction reaches ``least``."""
    if signals.probability is None:
        raise StudyError("The probability rule needs a classifier's forecasts. Use the direction target.")
    rise = signals.probability
    return signals.share_out((2 * rise - 1).mask(np.maximum(rise, 1 - rise) < least, 0.0))
