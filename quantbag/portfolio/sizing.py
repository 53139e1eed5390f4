"""From forecasts to target weights, and the weights that need no forecast.

Tickers that close together are decided together, from a view of the panel in which every close that
they cannot yet see is a bar old. Each group keeps only its own columns of the weights that its view
gives.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market import Eligibility, Prices
from quantbag.market.tickers import as_in_prices
from quantbag.portfolio.charges import one_way_cost
from quantbag.portfolio.construction import rebalancing
from quantbag.portfolio.construction.steps import Construction
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.frames import bar_rows, bars_from, on_all_bars
from quantbag.portfolio.own_rule import checked
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.risk import RISK_WINDOW
from quantbag.portfolio.rules import Weights, kind_of
from quantbag.portfolio.signals import Signals
from quantbag.timing import Bools, Floats, Ints

TINY = 1e-9
"""Keeps a market's part of a limit above zero."""
SMOOTHED = {"forecast", "probability", "baseline"}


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
    baseline: pd.DataFrame | None = None,
    benchmark: Mapping[str, float] | None = None,
    fill: timing.Fill = "next_open",
) -> pd.DataFrame:
    """Turn forecasts into weights, as a study does.

    Each frame is time x ticker, and known at its row's close.

    Parameters
    ----------
    prices
        The tickers' bars.
    forecast
        Expected returns. The newest replaces earlier ones.
    positions, costs
        The rule, sizing and limits; and the costs that a rule weighs a trade against.
    agreement, probability
        For the rules of those names.
    scores
        The forecasts are a formula's values, and not expected returns.
    lapsed
        Shaped as the prices: where a ticker's last forecast no longer holds, so that it is not
        eligible.
    horizon
        The bars that a forecast covers.
    volatility
        A forecast of each ticker's, a bar. It replaces the trailing figure wherever sizing uses
        that.
    baseline
        The mean return that the model was trained on, for a rule that reads it.
    benchmark
        Weights by ticker, for ``max_active_weight``.
    fill
        Where orders fill, which tells the limits what a halted ticker is left holding.

    Returns
    -------
    Time x ticker: the weights decided at each close from the first forecast on. NaN means hold.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices().head(3)
    >>> forecast = (prices.close * 0).add([0.001, -0.0004, -0.0006], axis=0)
    >>> target_weights(prices, forecast, qb.Positions(), qb.Costs(trade_bps=5))["NASDAQ"].tolist()
    [1.0, 1.0, -1.0]
    """
    if callable(positions.rule):
        positions = positions.model_copy(update={"rule": checked(positions.rule, prices)})
    frames = {
        "forecast": forecast,
        "agreement": agreement,
        "probability": probability,
        "volatility": volatility,
        "baseline": baseline,
    }
    rule = kind_of(positions, scores=scores).weights
    return _weights(prices, rule, positions, costs, lapsed, horizon, frames, benchmark, fill)


def always_long_weights(
    prices: Prices,
    forecast: pd.DataFrame,
    positions: Positions,
    costs: Costs,
    lapsed: Bools | None = None,
    *,
    horizon: int = 1,
    volatility: pd.DataFrame | None = None,
    baseline: pd.DataFrame | None = None,
    scores: bool = False,
    benchmark: Mapping[str, float] | None = None,
    fill: timing.Fill = "next_open",
) -> pd.DataFrame:
    """The comparator's weights: what the same sizing and limits would hold with no forecast.

    Parameters
    ----------
    prices, positions, costs, lapsed, horizon, volatility, baseline, scores, benchmark, fill
        As in ``target_weights``. The book is never made neutral, which would leave nothing.
    forecast
        Only where it is missing matters, not its values.

    Returns
    -------
    Time x ticker weights.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices().head(3)
    >>> capped = qb.Positions(max_position=0.5)
    >>> always_long_weights(prices, -prices.close, capped, qb.Costs())["NASDAQ"].tolist()
    [0.5, 0.5, 0.5]
    """
    frames = {"forecast": forecast * 0, "volatility": volatility, "baseline": baseline}
    rule = kind_of(positions, scores=scores).comparator
    never_neutral = positions.model_copy(update={"neutral": ()})
    return _weights(prices, rule, never_neutral, costs, lapsed, horizon, frames, benchmark, fill)


def buy_and_hold_weights(prices: Prices, first_time: pd.Timestamp | str) -> pd.DataFrame:
    """Equal stakes, bought once. A ticker that lists later is never bought.

    Parameters
    ----------
    prices
        The tickers' bars.
    first_time
        The bar at whose close the stakes are decided.

    Returns
    -------
    One row of weights, for the tickers that are trading then.

    Examples
    --------
    >>> import quantbag as qb
    >>> buy_and_hold_weights(qb.sample_prices(), "2008-01-02").values.tolist()
    [[1.0]]
    """
    row = bar_rows(prices, pd.Index([first_time]), "start of buy-and-hold")[0]
    trading = Eligibility(prices.head(row + 1)).trading[-1]
    if not trading.any():
        raise DataError(
            f"Nothing in {prices!r} is trading on {prices.stamp(prices.index[row])}, so nothing "
            "can be held."
        )
    return pd.DataFrame(
        trading[None] / trading.sum(), index=prices.index[[row]], columns=prices.close.columns
    )


def _weights(
    prices: Prices,
    rule: Weights | None,
    positions: Positions,
    costs: Costs,
    lapsed: Bools | None,
    horizon: int,
    frames: Mapping[str, pd.DataFrame | None],
    benchmark: Mapping[str, float] | None,
    fill: timing.Fill,
) -> pd.DataFrame:
    """Apply ``rule``, the sizing and the limits to ``frames``, one closing time after another."""
    # A forecast needs a bar to be made from. A weight that is decided on a ticker's holiday waits
    # for its next bar.
    eligibility = Eligibility(prices)
    usable = eligibility.has_bar | positions.kind.values_are_weights
    inputs = {
        name: np.where(usable, on_all_bars(prices, frame, name), np.nan)
        for name, frame in frames.items()
        if frame is not None
    }
    if positions.smoothing:
        for name in inputs.keys() & SMOOTHED:
            inputs[name] = _smoothed(inputs[name], positions.smoothing)
    has_forecast = ~np.isnan(inputs["forecast"])
    if not has_forecast.any():
        raise DataError(
            "There is no forecast on any bar, so there is nothing to trade. Use more bars."
        )
    rows = _decision_rows(prices, np.asarray(has_forecast.any(axis=1)), positions, horizon)
    first = rows[0]
    trading = eligibility.trading
    covered = np.logical_or.accumulate(has_forecast) & trading
    if lapsed is not None:
        covered &= ~lapsed

    markets = list(prices.closing_groups())
    # At the start, each market keeps a share of the money for the tickers that it cannot see.
    announced = np.concatenate([covered[-1:], covered[:-1]])
    announced[first] = trading[first - 1] if first else True
    if len(markets) > 1 and not positions.kind.values_are_weights:
        # A newcomer waits for the bar on which every market knows of it, and has made room.
        is_hidden = np.any([unseen for _, unseen in markets], axis=0)
        covered &= announced | ~is_hidden

    times = bars_from(prices, first)
    tickers = prices.close.columns
    is_every_bar = len(rows) == len(times)
    decision_times = times if is_every_bar else prices.index[rows]
    decisions = slice(first, None) if is_every_bar else rows  # A slice is far quicker.
    panel = partial(pd.DataFrame, index=decision_times, columns=tickers, copy=False)
    cost = one_way_cost(prices, costs)
    benchmark_weights = _benchmark_weights(prices, positions, benchmark)
    weights = np.full((len(rows), len(tickers)), np.nan, order="F")
    constructions: list[Construction] = []
    for together, unseen in markets:
        as_seen = partial(timing.delayed_values, unseen=unseen)
        newest = {
            name: panel(rebalancing.newest(as_seen(values), rows))
            for name, values in inputs.items()
        }
        volatility = newest.pop("volatility", None)
        eligible = np.where(unseen, announced, covered) if unseen.any() else covered
        signals = Signals(
            eligible=panel(eligible[decisions]),
            cost=cost.iloc[decisions] if isinstance(cost, pd.DataFrame) else cost,
            stopped=panel(as_seen(eligibility.stopped)[decisions]),
            find_prices=partial(_prices_as_seen, prices, unseen, callable(positions.rule)),
            risk_window=positions.risk_window or RISK_WINDOW,
            horizon=horizon,
            **newest,
        )
        limit_share = _share_of_limits(trading, rows, together)
        construction = Construction(
            rule, signals, positions, rows, together, limit_share, volatility, benchmark_weights
        )
        gross_taken = np.zeros(len(rows))
        if constructions:
            gross_taken = np.nansum(np.abs(weights[:, ~unseen]), axis=1)
        weights[:, together] = construction.weights(gross_taken)
        constructions.append(construction)
    decided = weights
    if not is_every_bar:
        decided = np.full((len(times), len(tickers)), np.nan, order="F")
        decided[rows - first] = weights
    by_bar = eligibility.confined(pd.DataFrame(decided, times, tickers, copy=False))
    if not positions.limits_the_book or eligibility.has_bar[first:].all():
        return by_bar
    refitted = by_bar.to_numpy(copy=True)
    for construction in constructions:
        together = construction.in_market
        halted = _halted(prices, eligibility.has_bar[:, together])[first:]
        refitted[:, together] = construction.around_halts(
            refitted[:, together], halted, timing.fill_lag(fill)
        )
    return pd.DataFrame(refitted, by_bar.index, by_bar.columns)


def _prices_as_seen(prices: Prices, unseen: Bools, for_a_user: bool) -> Prices:
    """The prices that a market's rule may read. A user's rule gets frames of its own."""
    if not (unseen.any() or for_a_user):
        return prices
    return prices.map(partial(timing.delayed, unseen=unseen))


def _halted(prices: Prices, has_bar: Bools) -> Bools:
    """Where a ticker of one market missed that market's last bar, and is not yet written off."""
    market_is_open = has_bar.any(axis=1)
    last_session = np.maximum.accumulate(np.where(market_is_open, np.arange(len(has_bar)), 0))
    has_listed = np.logical_or.accumulate(has_bar)
    is_written_off = timing.written_off(prices.index, has_bar)
    return np.asarray(has_listed & ~has_bar[last_session] & ~is_written_off)


def _benchmark_weights(
    prices: Prices, positions: Positions, benchmark: Mapping[str, float] | None
) -> Floats | None:
    """By ticker, the weights that ``max_active_weight`` counts from; None without that limit."""
    if not positions.max_active_weight:
        return None
    if not benchmark:
        raise StudyError(
            "max_active_weight counts from the benchmark's weights. Give one, such as benchmark = "
            '{"SPY": 0.6, "AGG": 0.4}.'
        )
    names = as_in_prices(list(benchmark), prices.tickers)
    untraded = [name for name in names if name not in prices.close]
    if untraded:
        raise StudyError(
            f"max_active_weight keeps the book near the benchmark, whose {untraded[0]} is not "
            "traded. Trade it, or remove the limit."
        )
    by_ticker = pd.Series(list(benchmark.values()), names, dtype=float)
    return np.asarray(by_ticker.reindex(prices.close.columns, fill_value=0.0))


def _smoothed(forecast: Floats, half_life: float) -> Floats:
    """Replace each forecast by the exponential average of its ticker's forecasts so far."""
    average = pd.DataFrame(forecast).ewm(halflife=half_life, ignore_na=True).mean()
    return np.where(np.isnan(forecast), np.nan, average)


def _share_of_limits(trading: Bools, rows: Ints, together: Bools) -> Floats:
    """At each decision, the share of the trading tickers that are in the market ``together``.

    Every market knows who was trading a bar ago, so they can divide a limit by that without
    seeing each other.
    """
    if together.all():
        return np.ones(len(rows))
    known_to_all = trading[rows - 1] & (rows[:, None] > 0)
    n_in_market = known_to_all[:, together].sum(axis=1) + TINY * together.mean()
    return np.asarray(n_in_market / (known_to_all.sum(axis=1) + TINY))


def _decision_rows(prices: Prices, has_forecast: Bools, positions: Positions, horizon: int) -> Ints:
    """The first bar with a forecast, and those after it on which the book is rebalanced."""
    every = positions.rebalance_every
    if positions.kind.values_are_weights and every in (None, "horizon"):
        due = has_forecast
    elif every == "horizon":
        due = rebalancing.on_schedule(prices, max(horizon // positions.tranches, 1))
        due = due | rebalancing.after_silence(has_forecast)
    else:
        due = rebalancing.on_schedule(prices, every or 1)
    first = has_forecast.argmax()
    later = np.flatnonzero(due[first + 1 :]) + (first + 1)
    return np.concatenate(([first], later), dtype=np.int64)
