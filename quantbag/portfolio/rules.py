"""The table of rules. A rule turns forecasts into weights.

To add one, write its function, give it a row in ``RULES``, and put its settings, if it has any, in
``RuleSettings``. Validation, sizing, limits, the comparator and the invariant's tests follow from
the row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from quantbag.errors import StudyError
from quantbag.portfolio import selection
from quantbag.portfolio.band import Band
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.signals import Signals
from quantbag.settings import Importable

FULL_SHARPE = 3.0
"""High, so that few forecasts are cut off at a full position, and size still tells them apart."""
FULL_SHARPE_RELATIVE = 1.0
"""Lower, since each ticker is one small bet of many, and the market's risk is hedged."""


class RuleSettings(BaseModel):
    """The keys of ``[positions]`` that choose a rule and set its parameters."""

    rule: str | Importable = "default"
    """A built-in rule, or your own function of ``Signals``: in a study file, "module:function"."""
    full_sharpe: float | None = Field(default=None, gt=0)
    """sized, sized_relative: the annual Sharpe ratio of a forecast that takes a full position.

    Lower it to hold more. Unset, 3 and 1.
    """
    threshold_bps: float | None = Field(default=None, ge=0)
    """threshold: the forecast beyond which a position is held. Unset, the cost of a round trip."""
    scale_bps: float | None = Field(default=None, gt=0)
    """proportional: the forecast at which a position is full. Unset, 20."""
    k: int | None = Field(default=None, ge=1)
    """top_k: the number of tickers on each side. Unset, 1."""
    n_long: int | None = Field(default=None, ge=0)
    """top_k: the number held long, in place of k. Given alone, nothing is shorted."""
    n_short: int | None = Field(default=None, ge=0)
    """top_k: the number held short, in place of k. Given alone, nothing is held long."""
    quantiles: int | None = Field(default=None, ge=2)
    """quantile: the number of equal bins. The highest is bought and the lowest sold. Unset, 5."""
    buffer: int | None = Field(default=None, ge=0)
    """top_k, quantile: a holding is kept until it ranks more than this many places outside."""
    long_only: bool = False
    """quantile, rank, optimiser: nothing is shorted."""
    risk_aversion: float | None = Field(default=None, gt=0)
    """optimiser: half of this times the variance is taken off the expected return. Unset, 10."""
    min_agreement: float | None = Field(default=None, ge=0.5, le=1)
    """agreement: the share of members under which no position is held. Unset, 0.5."""
    min_probability: float | None = Field(default=None, ge=0.5, le=1)
    """probability: how likely a direction must be for a position. Unset, 0.5."""

    @property
    def places(self) -> tuple[int, int]:
        """The numbers of tickers that ``top_k`` holds long and short.

        :meta private:
        """
        if self.n_long is None and self.n_short is None:
            return self.k or 1, self.k or 1
        return self.n_long or 0, self.n_short or 0


class Decision(NamedTuple):
    """One ticker at the last close: what a rule needs to explain its choice."""

    forecast: float
    median: float
    """The median forecast of the tickers."""
    rank: float
    """1 for the highest forecast."""
    n_ranked: int
    cost: float
    """The cost of a trade one way, as a fraction."""
    side: float
    """The sign of the weight that the rule asked for."""


Weights = Callable[[Signals, RuleSettings], pd.DataFrame]


def always_long(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Hold 1 / N of each eligible ticker, from its first forecast on."""
    return signals.share_out(signals.forecast * 0 + 1)


@dataclass(frozen=True)
class RuleKind:
    """All that differs from one rule to the next."""

    weights: Weights | None
    """Decision x ticker, with NaN for hold. None for the optimiser, which chooses the weights and
    meets the limits in one step."""
    reason: str | Callable[[Decision], str]
    """Why a ticker has its target, in words, with no full stop."""
    settings: tuple[str, ...] = ()
    """The fields of ``RuleSettings`` that it reads."""
    comparator: Weights = always_long
    """The book that alpha is measured against. Its signals have no values in ``forecast``, only
    the model's ``baseline``."""
    any_scale: bool = False
    """It can use values that are not expected returns. Under any other rule, a formula's values
    are the positions."""
    needs_returns: bool = True
    """It makes no sense for a target that gives neither returns nor ranks, such as volatility."""
    keeps_bet_size: bool = False
    """A triple barrier's bets reach it already sized, and not as expected gains."""
    shorts: bool = True
    needs_members: bool = False
    """It reads ``signals.agreement``, which only an ensemble gives."""
    reads_risk: bool = False
    """It reads betas, volatilities or covariances, over ``risk_window`` bars."""
    values_are_weights: bool = False
    """Its values are weights already: they are traded when they come, even on a holiday."""

    @property
    def optimises(self) -> bool:
        return self.weights is None

    def explain(self, decision: Decision) -> str:
        return self.reason if isinstance(self.reason, str) else self.reason(decision)


def sized(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Size by the forecast over its variance, inside a no-trade band."""
    band = Band(signals, settings.full_sharpe or FULL_SHARPE)
    return signals.share_out(band.positions(signals.forecast, signals.baseline))


def sized_by_the_mean(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Apply ``sized`` to the training mean; be always long if the model has none."""
    if signals.baseline is None:
        return always_long(signals, settings)
    mean = signals.baseline.fillna(0.0).where(signals.forecast.notna())
    return sized(replace(signals, forecast=mean), settings)


def sized_relative(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Apply ``sized`` to each forecast less the date's median, with equal money a side."""
    over_median = signals.forecast.sub(signals.latest.median(axis=1), axis=0)
    band = Band(signals, settings.full_sharpe or FULL_SHARPE_RELATIVE)
    weights = signals.share_out(band.positions(over_median)).to_numpy()
    sides = (weights.clip(min=0), weights.clip(max=0))
    money = [np.abs(side).sum(axis=1, keepdims=True) for side in sides]
    smaller = np.minimum(*money)
    balanced = np.zeros(weights.shape)
    for side, total in zip(sides, money, strict=True):
        balanced += side * (smaller / np.where(total > 0, total, 1.0))
    return pd.DataFrame(balanced, signals.index, signals.forecast.columns)


def absolute(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Hold the p in {-1, 0, 1} with the largest p x forecast - cost x |p - previous p|.

    From any previous position, that is the forecast's side once it exceeds the cost, and no change
    until then.
    """
    return signals.share_out(_side_worth_taking(signals))


def long_only(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Apply ``absolute`` with p in {0, 1}."""
    return signals.share_out(np.maximum(_side_worth_taking(signals), 0.0))


def relative(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Apply ``absolute`` to each forecast less the date's median, with equal money a side.

    Returns are skewed, so the mean return over the median is above zero, and most forecasts of it
    are too. Without the centring, the book would be mostly long.
    """
    over_median = signals.forecast.sub(signals.latest.median(axis=1), axis=0)
    weights = absolute(replace(signals, forecast=over_median), settings)
    n_long = (weights > 0).sum(axis=1)
    n_short = (weights < 0).sum(axis=1)
    smaller_side = np.minimum(n_long, n_short)
    longs = weights.clip(lower=0).mul(smaller_side / np.maximum(n_long, 1), axis=0)
    shorts = weights.clip(upper=0).mul(smaller_side / np.maximum(n_short, 1), axis=0)
    return longs + shorts


def _side_worth_taking(signals: Signals) -> pd.DataFrame:
    """The sign of each forecast that exceeds the cost of a trade; NaN, for no change, elsewhere."""
    return np.sign(signals.forecast).where(signals.forecast.abs() > signals.cost)


def threshold(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Take the forecast's side while it is beyond the threshold, and be flat otherwise."""
    if settings.threshold_bps is None:
        level = 2 * signals.cost
    else:
        level = settings.threshold_bps * BASIS_POINT
    too_small = signals.forecast.abs() <= level
    return signals.share_out(np.sign(signals.forecast).mask(too_small, 0.0))


def proportional(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Size in proportion to the forecast, up to a full position at ``scale_bps``."""
    scale = (settings.scale_bps or 20) * BASIS_POINT
    return signals.share_out(np.clip(signals.forecast / scale, -1.0, 1.0))


def agreement(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Take the forecast's side, sized by the members' majority: 2 x agreement - 1."""
    if signals.agreement is None:
        raise StudyError(
            "The agreement rule needs each member's forecast. Use an ensemble, or another rule."
        )
    divided = signals.agreement < (settings.min_agreement or 0.5)
    size = (2 * signals.agreement - 1).mask(divided, 0.0)
    return signals.share_out(np.sign(signals.forecast) * size)


def probability(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Hold 2 x the probability of a rise - 1, once either direction is likely enough."""
    if signals.probability is None:
        raise StudyError(
            "The probability rule needs a classifier's forecasts. Use the direction target."
        )
    rise = signals.probability
    unsure = np.maximum(rise, 1 - rise) < (settings.min_probability or 0.5)
    return signals.share_out((2 * rise - 1).mask(unsure, 0.0))


def top_k(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Buy the highest forecasts and short the lowest, with equal money a side."""
    n_long, n_short = settings.places
    buffer = settings.buffer or 0
    n_decisions, n_tickers = signals.latest.shape
    if n_long + n_short + buffer > n_tickers:
        with_buffer = f" and a buffer of {buffer}" if buffer else ""
        raise StudyError(
            f"The top_k rule wants {n_long} long and {n_short} short{with_buffer}, from "
            f"{n_tickers} in all. Lower k, or add tickers."
        )
    return selection.both_ends(
        signals.latest, np.full(n_decisions, n_long), np.full(n_decisions, n_short), buffer
    )


def quantile(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Apply ``top_k`` with k as one bin of the tickers that have a forecast, and at least 1."""
    n_ranked = signals.latest.count(axis=1).to_numpy()
    n_long = np.maximum(n_ranked // (settings.quantiles or 5), 1)
    n_short = np.zeros_like(n_long) if settings.long_only else n_long
    return selection.both_ends(signals.latest, n_long, n_short, settings.buffer or 0)


def rank(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Weight each ticker by how far its rank is from the middle one, for a gross exposure of 1."""
    middle = (signals.latest.count(axis=1) + 1) / 2
    distance = signals.latest.rank(axis=1).sub(middle, axis=0)
    if settings.long_only:
        distance = distance.clip(lower=0)
    return distance.div(distance.abs().sum(axis=1), axis=0).fillna(0.0)


def as_weights(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Take the values as the weights themselves."""
    return signals.forecast.where(signals.eligible, 0.0)


def as_positions(signals: Signals, settings: RuleSettings) -> pd.DataFrame:
    """Take the values as positions from -1 to 1, or from 0 if the chosen rule never shorts."""
    lowest = -1.0 if kind_of(settings).shorts else 0.0
    forecast = signals.forecast
    positions = np.clip(forecast.to_numpy(), lowest, 1.0)
    return signals.share_out(pd.DataFrame(positions, forecast.index, forecast.columns, copy=False))


def _against_cost(decision: Decision, subject: str = "The forecast") -> str:
    """The reason of a rule that changes side only for a forecast larger than the cost."""
    price = f"{decision.cost / BASIS_POINT:,.3g} bp a trade"
    if abs(decision.forecast) > decision.cost:
        return f"{subject} is worth more than the cost, {price}"
    if decision.forecast * decision.side < 0:
        return f"{subject} does not pay for the switch, at {price}, so the old side is kept"
    return f"{subject} does not pay for a change, at {price}"


def _relative_reason(decision: Decision) -> str:
    over_median = decision._replace(forecast=decision.forecast - decision.median)
    return _against_cost(over_median, "The forecast's gap to the median")


def _long_only_reason(decision: Decision) -> str:
    if decision.forecast < -decision.cost:
        return "The forecast is of a fall, and the rule never shorts"
    return _against_cost(decision)


def _ranking_reason(decision: Decision) -> str:
    return f"Ranks {decision.rank:,.0f} of {decision.n_ranked:,} from the top"


_SIZED = RuleKind(
    sized,
    "Sized by the forecast over its risk, as far as a trade pays",
    ("full_sharpe",),
    comparator=sized_by_the_mean,
    needs_returns=False,
    keeps_bet_size=True,
)
RULES: dict[str, RuleKind] = {
    # A study puts a sized rule in its place where it can: see ``Positions.in_study``.
    "default": RuleKind(absolute, _against_cost, needs_returns=False, keeps_bet_size=True),
    "sized": _SIZED,
    "sized_relative": RuleKind(
        sized_relative,
        "Sized by the forecast's gap to the median over its risk, as far as a trade pays",
        ("full_sharpe",),
    ),
    "absolute": RuleKind(absolute, _against_cost, needs_returns=False),
    "relative": RuleKind(relative, _relative_reason),
    "long_only": RuleKind(
        long_only, _long_only_reason, needs_returns=False, keeps_bet_size=True, shorts=False
    ),
    "threshold": RuleKind(
        threshold, "Held only while the forecast is beyond the threshold", ("threshold_bps",)
    ),
    "proportional": RuleKind(proportional, "In proportion to the forecast", ("scale_bps",)),
    "agreement": RuleKind(
        agreement, "Sized by how many members agree", ("min_agreement",), needs_members=True
    ),
    "probability": RuleKind(
        probability, "Sized by the chance of a rise", ("min_probability",), keeps_bet_size=True
    ),
    "top_k": RuleKind(top_k, _ranking_reason, ("k", "n_long", "n_short", "buffer"), any_scale=True),
    "quantile": RuleKind(
        quantile, _ranking_reason, ("quantiles", "buffer", "long_only"), any_scale=True
    ),
    "rank": RuleKind(rank, _ranking_reason, ("long_only",), any_scale=True),
    "optimiser": RuleKind(
        None,
        "The optimiser's balance of forecast, risk and cost",
        ("risk_aversion", "long_only"),
        reads_risk=True,
    ),
    "positions": RuleKind(as_positions, "The model's value is the position"),
    "weights": RuleKind(
        as_weights, "The model gives the weight itself", any_scale=True, values_are_weights=True
    ),
}
AS_POSITIONS = RULES["positions"]
"""Stands in for a rule that needs expected returns, when the values are a formula's."""


def kind_of(settings: RuleSettings, *, scores: bool = False) -> RuleKind:
    """The rule that ``settings`` choose. ``scores`` are values that are not expected returns."""
    chosen = settings.rule
    if callable(chosen):
        return RuleKind(
            lambda signals, _: chosen(signals),
            "Your rule's choice",
            any_scale=True,
            reads_risk=True,
        )
    kind = RULES["sized" if chosen == "default" and settings.full_sharpe else chosen]
    if kind.any_scale or not scores:
        return kind
    if kind.optimises:
        raise StudyError(
            "The optimiser weighs expected returns against risk and cost, and a formula gives only "
            "scores. Use Formula(function, returns=True), or give that model positions of its own "
            'with rule = "rank".'
        )
    return AS_POSITIONS
