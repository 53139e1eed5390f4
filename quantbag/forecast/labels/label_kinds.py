"""The table of labels: all that differs from one ``target`` to another.

To add one, write a function from ``Request`` to ``Labels`` and give it a row of ``TARGETS``, with
``Units`` of its own if no others fit. The purge follows from the ``known`` rows that it returns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.labels import peers, volatility
from quantbag.forecast.labels.barriers import Trades, barrier_trades
from quantbag.forecast.labels.outcomes import RETURN, Labels, Units
from quantbag.forecast.labels.own_label import checked_values
from quantbag.forecast.labels.sample_weights import Weight
from quantbag.forecast.labels.targets import SIDE, Label, TripleBarrier
from quantbag.market import Eligibility, MarketData, Prices
from quantbag.market.delistings import forward_returns
from quantbag.portfolio import Exits
from quantbag.settings import plain, unknown
from quantbag.timing import Floats

RANK_SLOPE = 6 / np.sqrt(np.pi)
"""The slope of a normal variable, in standard deviations, on its rank from 0 to 1."""


@dataclass(frozen=True, eq=False)
class Request:
    """What a label is made from."""

    target: Any
    """The study's setting: a name, a ``Label`` or a ``TripleBarrier``."""
    prices: Prices
    """The traded tickers' bars."""
    loaded: Prices
    """Those and the series that are only read, which is what a user's function is given."""
    horizon: int
    fill: timing.Fill

    @cached_property
    def returns(self) -> Labels:
        """The returns from entry fill to exit fill. Most labels are these with another outcome."""
        returns, end = forward_returns(self.prices, self.fill, self.horizon)
        return Labels(returns, end, end, self.horizon)

    @property
    def risk(self) -> Floats:
        """Time x ticker: the trailing volatility, scaled to the horizon."""
        return np.asarray(volatility.trailing(self.prices) * np.sqrt(self.horizon))

    @property
    def mean_move(self) -> Floats:
        """Time x ticker: the mean size of a normal return over the horizon."""
        return np.asarray(volatility.trailing(self.prices) * np.sqrt(self.horizon * 2 / np.pi))

    def values_of(self, role: str, function: Callable[..., Any]) -> Floats:
        """Call a user's function, and refuse it if it reads past the horizon."""
        return checked_values(role, function, self.loaded, self.prices, self.horizon, self.fill)


@dataclass(frozen=True)
class LabelKind:
    """A row of the table of labels."""

    make: Callable[[Request], Labels]
    units: Units
    relative: bool = False
    """It compares a ticker with the others on its date, so the default rule trades the gap."""
    has_features: bool = False
    """It brings ``Labels.features``, so a model needs no others."""
    start: str = "mean"
    """The row of ``STARTS`` from which the default trees start."""
    is_users: bool = False
    """A user's function makes it, so it is screened for leaks."""
    exits: Callable[[Any, int], Exits] | None = None
    """Gives, from the target and the horizon, the orders that end its models' trades."""
    is_duration: bool = False
    """It is the time until an event, as survival models need."""


def _above_the_mean(forecast: Floats, training_mean: Floats) -> Floats:
    return np.asarray(np.sign(forecast - training_mean))


def _always_long(forecast: Floats, training_mean: Floats) -> Floats:
    return np.where(np.isnan(forecast), np.nan, 1.0)


CHANCE = Units("probability", "% chance", 100, is_chance=True)
VOLATILITY = Units(
    "volatility",
    "% a bar",
    100,
    is_risk=True,
    position=_always_long,
    reason="Always long, and sized by the forecast of volatility",
)
ANY_LABEL = Units(
    "label",
    position=_above_the_mean,
    reason="On the side of the forecast less the training mean",
    note="It buys where its forecast of your label is above the training mean. top_k would rank.",
)
ANY_CHANCE = replace(
    CHANCE, position=ANY_LABEL.position, reason=ANY_LABEL.reason, note=ANY_LABEL.note
)


def _returns(request: Request) -> Labels:
    return request.returns


def _scaled_returns(request: Request) -> Labels:
    risk = request.risk
    return replace(request.returns, outcome=request.returns.outcome / risk, unit=risk)


def _against_peers(compare: peers.Comparison, request: Request) -> Labels:
    returns = request.returns
    outcome = peers.against_peers(
        compare, request.prices, request.target, returns.outcome, returns.end
    )
    return replace(returns, outcome=outcome)


def _ranks(request: Request) -> Labels:
    return replace(_against_peers(peers.centred_rank, request), unit=RANK_SLOPE * request.risk)


def _chance_of_a_gain(make: Callable[[Request], Labels], request: Request) -> Labels:
    return replace(make(request), unit=request.mean_move)


def _volatility(request: Request) -> Labels:
    prices = request.prices
    horizon = request.horizon
    breaks = Eligibility(prices).resumed
    _, end = timing.label_returns(prices.close.to_numpy(), "same_close", horizon, breaks)
    features = {
        f"{volatility.PAST}{window}": volatility.past(prices, window)
        for window in (*volatility.HAR_WINDOWS, volatility.WINDOW)
    }
    return Labels(volatility.realised(prices, horizon), end, end, horizon, features=features)


def _users_values(request: Request) -> Labels:
    values = request.values_of("label", request.target.function)
    has_ended = request.returns.end < timing.NEVER
    return replace(request.returns, outcome=np.where(has_ended, values, np.nan))


def _barrier_trades(request: Request) -> Trades:
    prices = request.prices
    target = request.target
    side = np.ones(prices.close.shape)
    if target.side:
        values = target.side.unfitted.values(MarketData(request.loaded, prices))
        side = np.sign(np.nan_to_num(values))
    if not side.any():
        raise StudyError(
            f"The side is zero or missing on every bar of {prices!r}. Check its windows."
        )
    return barrier_trades(prices, target, side, request.horizon, request.fill)


def _barrier_gains(request: Request) -> Labels:
    trades = _barrier_trades(request)
    return Labels(
        trades.gain,
        trades.end,
        trades.end,
        request.horizon,
        unit=np.where(trades.side == 0, np.nan, trades.volatility),
        features={SIDE: trades.side} if request.target.side else {},
        held=trades.held,
        trades=trades,
    )


def _barrier_times(request: Request) -> Labels:
    """Label each decision with how long its trade waits for a barrier, once the trade has ended."""
    trades = _barrier_trades(request)
    wait = np.where(trades.end < timing.NEVER, trades.wait, np.nan)
    # With no volatility yet there are no barriers, and a unit of NaN means no forecast.
    unit = np.where(np.isnan(trades.volatility), np.nan, 1.0)
    return Labels(wait, trades.end, trades.end, request.horizon, unit=unit, held=trades.held)


_over_median = partial(_against_peers, peers.over_median)
_over_group = partial(_against_peers, peers.over_group_median)

TARGETS = {
    "return": LabelKind(_returns, RETURN),
    "scaled_return": LabelKind(_scaled_returns, Units("volatilities")),
    "direction": LabelKind(partial(_chance_of_a_gain, _returns), CHANCE),
    "volatility": LabelKind(_volatility, VOLATILITY, has_features=True, start="har"),
    "over_median": LabelKind(_over_median, RETURN, relative=True, start="ridge"),
    "beats_median": LabelKind(partial(_chance_of_a_gain, _over_median), CHANCE, relative=True),
    "over_group_median": LabelKind(_over_group, RETURN, relative=True, start="ridge"),
    "beats_group_median": LabelKind(partial(_chance_of_a_gain, _over_group), CHANCE, relative=True),
    "over_beta": LabelKind(
        partial(_against_peers, peers.over_beta), RETURN, relative=True, start="ridge"
    ),
    "rank": LabelKind(_ranks, Units("rank"), relative=True, start="ridge"),
}
"""The labels that a study names."""

_OF_A_BARRIER = {
    "gain": LabelKind(_barrier_gains, CHANCE, exits=TripleBarrier.exits),
    "time": LabelKind(_barrier_times, ANY_LABEL, is_duration=True),
}
"""By a ``TripleBarrier``'s ``predict``."""

_OF_A_FUNCTION = {
    (False, False): LabelKind(_users_values, ANY_LABEL, is_users=True),
    (False, True): LabelKind(_users_values, ANY_CHANCE, is_users=True),
    (True, False): LabelKind(_users_values, RETURN, is_users=True),
    (True, True): LabelKind(partial(_chance_of_a_gain, _users_values), CHANCE, is_users=True),
}
"""By a ``Label``'s ``returns`` and ``probabilities``."""


def label_kind(target: str | Label | TripleBarrier | Mapping[str, Any]) -> LabelKind:
    """Find a target's row. A mapping is a target as a saved result holds it."""
    if isinstance(target, str):
        return TARGETS[target]
    settings = dict(target)
    if "function" in settings:
        return _OF_A_FUNCTION[settings["returns"], settings["probabilities"]]
    return _OF_A_BARRIER[settings["predict"]]


def units_named(name: str) -> Units:
    """Find the units that a result's provenance names. Unknown ones are shown as they are."""
    for kind in TARGETS.values():
        if kind.units.name == name:
            return kind.units
    return Units(name)


def as_target(written: Any) -> Any:
    """Read any way of writing a target, in Python or in a study file."""
    if isinstance(written, Label | TripleBarrier):
        return written
    if isinstance(written, Mapping):
        return _from_table({plain(key): value for key, value in written.items()})
    if callable(written) or (isinstance(written, str) and ":" in written):
        return Label.model_validate({"function": written})
    name = plain(written)
    if name == "triple_barrier":
        return TripleBarrier()
    if name not in TARGETS:
        refusal = unknown("target", str(written)[:80], [*TARGETS, "triple_barrier"])
        raise ValueError(f"{refusal} Your own is qb.Label(function, horizon).")
    return name


def _from_table(table: dict[str, Any]) -> Label | TripleBarrier:
    kind = plain(table.pop("kind", "label" if "function" in table else "triple_barrier"))
    if kind == "label":
        return Label.model_validate(table)
    if kind == "triple_barrier":
        return TripleBarrier.model_validate(table)
    raise ValueError(
        f'a table is a label or a triple_barrier. For any other, write target = "{kind}".'
    )


Target = Annotated[str | Label | TripleBarrier, BeforeValidator(as_target)]


def make_labels(
    prices: Prices,
    target: Target,
    horizon: int,
    fill: timing.Fill,
    *,
    weights: Sequence[Weight] = (),
    loaded: Prices | None = None,
) -> Labels:
    """Make a target's labels for the traded ``prices``, with the weights of a user's functions."""
    kind = label_kind(target)
    request = Request(target, prices, prices if loaded is None else loaded, horizon, fill)
    labels = replace(kind.make(request), units=kind.units, relative=kind.relative)
    functions = [weight.function for weight in weights if weight.function]
    for function in functions:
        labels = _weighted_by(function, labels, request)
    # Across time zones, a price of date D may come after another market's decision of that date.
    prices_read = request.loaded if functions or kind.is_users else prices
    if len(list(prices_read.closing_groups())) > 1:
        return replace(labels, known=labels.known + 1)
    return labels


def _weighted_by(function: Callable[..., Any], labels: Labels, request: Request) -> Labels:
    weight = np.nan_to_num(request.values_of("weight", function))
    if weight.min() < 0:
        prices = request.prices
        row, column = np.unravel_index(weight.argmin(), weight.shape)
        raise StudyError(
            f"sample_weight is {weight.min():g} for {prices.tickers[column]} on "
            f"{prices.stamp(prices.index[row])}. A weight is 0 or more: take its absolute "
            "value, or clip it."
        )
    if labels.weight is not None:
        weight = labels.weight * weight
    # It may read to the end of the horizon, even where a barrier ends the label sooner.
    return replace(labels, known=np.maximum(labels.known, request.returns.end), weight=weight)
