"""From forecasts to target weights, and the weights that need no forecast.

Tickers that close together are decided together, from a view of the panel in which every close that they cannot yet
see is a bar old. Each group keeps only its own columns of the weights that its view gives.
"""

from functools import partial

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market import Eligibility, Prices
from quantbag.portfolio import rebalancing, rules
from quantbag.portfolio.charges import one_way_cost
from quantbag.portfolio.construction import Construction
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.frames import aligned, bar_rows
from quantbag.portfolio.own_rule import checked
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.risk import RISK_WINDOW
from quantbag.portfolio.signals import Rule, Signals
from quantbag.timing import Bools, Ints

TINY = 1e-9
"""Keeps a market's part of a limit above zero."""


def target_weights(
    prices: Prices,
    forecast: pd.DataFrame,
    positions: Positions,
    costs: Costs,
    *,
    agreement: pd.DataFrame | None = None,
    probability: pd.DataFrame | None = None,
    scores: bool = False,
    lapsed: Bools | None = None,
    horizon: int = 1,
    volatility: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The weights decided at each close from the first forecast on, time x ticker; NaN means hold.

    The inputs are time x ticker and known at their row's close. The newest forecast replaces earlier ones. With
    ``scores`` the forecasts are a formula's values and not expected returns. ``lapsed``, shaped as the prices, marks
    where a ticker's last forecast no longer holds, so that it is not eligible. ``horizon`` is the bars that a forecast
    covers. ``volatility`` forecasts each ticker's, a bar, and replaces the trailing figure wherever sizing uses that.
    """
    rule = checked(positions.rule, prices) if callable(positions.rule) else positions.as_rule(scores=scores)
    given = {"forecast": forecast, "agreement": agreement, "probability": probability, "volatility": volatility}
    return _weights(prices, rule, positions, costs, lapsed, horizon, **given)


def always_long_weights(
    prices: Prices,
    forecast: pd.DataFrame,
    positions: Positions,
    costs: Costs,
    lapsed: Bools | None = None,
    *,
    horizon: int = 1,
    volatility: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """What a model that always forecast a large rise would hold under the default rule, with the same sizing.

    Only where ``forecast`` is missing matters, not its values. It is never made neutral, which would leave nothing.
    """
    given = {"forecast": forecast * 0 + 2, "volatility": volatility}
    return _weights(
        prices, rules.default, positions.model_copy(update={"neutral": ()}), costs, lapsed, horizon, **given
    )


def buy_and_hold_weights(prices: Prices, first_time: pd.Timestamp | str) -> pd.DataFrame:
    """One row: equal stakes in the tickers that are trading at ``first_time``. One that lists later is never bought."""
    row = bar_rows(prices, pd.Index([first_time]), "start of buy-and-hold")[0]
    trading = Eligibility(prices.head(row + 1)).trading[-1]
    if not trading.any():
        raise DataError(
            f"Nothing in {prices!r} is trading on {prices.stamp(prices.index[row])}, so nothing can be held."
        )
    return pd.DataFrame([trading / trading.sum()], index=prices.index[[row]], columns=prices.close.columns)


def _weights(
    prices: Prices,
    rule: Rule | None,
    positions: Positions,
    costs: Costs,
    lapsed: Bools | None,
    horizon: int,
    **given: pd.DataFrame | None,
) -> pd.DataFrame:
    # A forecast needs a bar to be made from. A weight that is decided on a ticker's holiday waits for its next bar.
    usable = prices.close.notna() | (positions.rule == "weights")
    inputs = {
        name: aligned(prices, frame, name).reindex(prices.index).where(usable)
        for name, frame in given.items()
        if frame is not None
    }
    has_forecast = inputs["forecast"].notna().to_numpy()
    if not has_forecast.any():
        raise DataError("There is no forecast on any bar, so there is nothing to trade. Use more bars.")
    rows = _decision_rows(prices.index, has_forecast.any(axis=1), positions, horizon)
    first, eligibility = rows[0], Eligibility(prices)
    trading = eligibility.trading
    covered = np.logical_or.accumulate(has_forecast) & trading & (True if lapsed is None else ~lapsed)
    # Every market knows who was trading a bar ago, so they can share a limit by that without seeing each other.
    known_to_all = trading[rows - 1] & (rows[:, None] > 0)

    cost, stopped = one_way_cost(prices, costs), pd.DataFrame(eligibility.stopped, prices.index, prices.close.columns)

    weights = np.full((len(rows), len(prices.tickers)), np.nan)
    for together, unseen in prices.closing_groups():
        as_seen = partial(timing.delayed, unseen=unseen)
        eligible = as_seen(pd.DataFrame(covered, prices.index, prices.close.columns)).iloc[rows]
        if first > 0:  # Markets that close later have no forecast yet, but their share of the money is kept for them.
            eligible.iloc[0, unseen] = trading[first - 1, unseen]
        frames = {name: rebalancing.newest(as_seen(frame), rows) for name, frame in inputs.items()}
        volatility = frames.pop("volatility", None)
        signals = Signals(
            eligible=eligible,
            cost=cost.iloc[rows] if isinstance(cost, pd.DataFrame) else cost,
            stopped=as_seen(stopped).iloc[rows],
            find_prices=partial(prices.map, as_seen),
            risk_window=positions.risk_window or RISK_WINDOW,
            **frames,
        )
        part = (known_to_all[:, together].sum(axis=1) + TINY * together.mean()) / (known_to_all.sum(axis=1) + TINY)
        construction = Construction(rule, signals, positions, rows, together, part, horizon, volatility)
        weights[:, together] = construction.weights(np.nansum(np.abs(weights[:, ~unseen]), axis=1))
    decided = pd.DataFrame(weights, prices.index[rows], prices.close.columns)
    return eligibility.confined(decided.reindex(prices.index[first:]))


def _decision_rows(index: pd.DatetimeIndex, has_forecast: Bools, positions: Positions, horizon: int) -> Ints:
    """The first bar with a forecast, and those after it on which the book is rebalanced."""
    every = positions.rebalance_every
    if positions.rule == "weights" and every in (None, "horizon"):
        due = has_forecast
    elif every == "horizon":
        due = rebalancing.on_schedule(index, max(horizon // positions.tranches, 1))
        due = due | rebalancing.after_silence(has_forecast)
    else:
        due = rebalancing.on_schedule(index, every or 1)
    first, rows = has_forecast.argmax(), np.flatnonzero(due)
    return np.asarray(np.r_[first, rows[rows > first]], np.int64)
