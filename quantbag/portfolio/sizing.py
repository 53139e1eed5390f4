"""From forecasts to target weights, and the weights that need no forecast.

Tickers that close together are decided together, from a view of the panel in which every close that they cannot yet
see is a bar old. Each group keeps only its own columns of the weights that its view gives.
"""

import numpy as np
import pandas as pd
from numba import njit

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market import Eligibility, Prices
from quantbag.portfolio import rules
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.frames import aligned, bar_rows
from quantbag.portfolio.own_rule import checked
from quantbag.portfolio.positions import Positions
from quantbag.timing import Bools, Floats, Ints

VOLATILITY_WINDOW, MAX_LEVERAGE, FEWEST_RETURNS = 63, 2.0, 20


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
) -> pd.DataFrame:
    """The weights decided at each close from the first forecast on, time x ticker; NaN means hold.

    The three inputs are time x ticker and known at their row's close. The newest forecast replaces earlier ones,
    whatever its horizon. With ``scores`` the forecasts are a formula's values and not expected returns. ``lapsed``,
    shaped as the prices, marks where a ticker's last forecast no longer holds, so that it is not eligible.
    """
    rule = checked(positions.rule, prices) if callable(positions.rule) else positions.as_rule(costs, scores=scores)
    given = {"forecast": forecast, "agreement": agreement, "probability": probability}
    return _weights(prices, rule, positions, costs, lapsed, **given)


def always_long_weights(
    prices: Prices, forecast: pd.DataFrame, positions: Positions, costs: Costs, lapsed: Bools | None = None
) -> pd.DataFrame:
    """What a model that always forecast a large rise would hold under the default rule, with the same sizing.

    Only where ``forecast`` is missing matters, not its values.
    """
    return _weights(prices, rules.default, positions, costs, lapsed, forecast=forecast * 0 + 1 + costs.one_way)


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
    rule: rules.Rule,
    positions: Positions,
    costs: Costs,
    lapsed: Bools | None,
    **given: pd.DataFrame | None,
) -> pd.DataFrame:
    inputs = {
        name: aligned(prices, frame, name).reindex(prices.index).where(prices.close.notna())
        for name, frame in given.items()
        if frame is not None
    }
    started = np.logical_or.accumulate(inputs["forecast"].notna().to_numpy())
    if not started.any():
        raise DataError("There is no forecast on any bar, so there is nothing to trade. Use more bars.")
    first = int(started.any(axis=1).argmax())
    rows = np.arange(first, len(prices))
    rows = rows[(rows == first) | (rows % positions.rebalance_every == 0)]
    trading = Eligibility(prices).trading
    covered = pd.DataFrame(
        started & trading & (True if lapsed is None else ~lapsed), prices.index, prices.close.columns
    )

    weights = np.full((len(rows), len(prices.tickers)), np.nan)
    for together, unseen in prices.closing_groups():
        eligible = timing.delayed(covered, unseen).iloc[rows]
        if first > 0:  # Markets that close later have no forecast yet, but their share of the money is kept for them.
            eligible.iloc[0, unseen] = trading[first - 1, unseen]
        frames = {name: _newest(timing.delayed(frame, unseen), rows) for name, frame in inputs.items()}
        wanted = rule(rules.Signals(eligible=eligible, cost=costs.one_way, **frames))
        if positions.volatility_target or positions.max_gross:
            wanted = wanted.ffill().fillna(0.0)
        sized = _sized(wanted.to_numpy(), timing.delayed(prices.close, unseen), rows, positions)[:, together]
        if positions.max_gross:  # Markets that closed earlier have already used part of the limit.
            taken = np.nansum(np.abs(weights[:, ~unseen]), axis=1)
            sized = _within(sized, np.maximum(positions.max_gross - taken, 0))
        weights[:, together] = sized
    return pd.DataFrame(weights, prices.index[rows], prices.close.columns).reindex(prices.index[first:])


def _newest(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """At each of ``rows``, the newest value since the one before: a holiday then costs a ticker no rebalancing."""
    span = frame.iloc[rows[0] : rows[-1] + 1]
    if len(span) == len(rows):
        return span
    return span.groupby(np.searchsorted(rows, np.arange(rows[0], rows[-1] + 1))).last().set_axis(frame.index[rows])


def _sized(weights: Floats, close: pd.DataFrame, rows: Ints, positions: Positions) -> Floats:
    if positions.volatility_target:
        window = positions.volatility_window or VOLATILITY_WINDOW
        returns = close.ffill().pct_change().to_numpy()
        n_returns = np.minimum(np.cumsum(~np.isnan(returns), axis=0)[rows], window)
        weights = np.where(n_returns >= min(window, FEWEST_RETURNS), weights, 0.0)
        # Dividing by each ticker's own count keeps the bars before it listed from passing as calm ones.
        stakes = np.ascontiguousarray(weights / np.sqrt(np.maximum(n_returns, 1)))
        variance = _sum_of_squares(stakes, np.ascontiguousarray(np.nan_to_num(returns)), rows, window)
        volatility = np.sqrt(variance * timing.bars_per_year_so_far(close.index)[rows])
        most = (positions.max_leverage or MAX_LEVERAGE) / np.maximum(np.abs(weights).sum(axis=1), 1)
        with np.errstate(divide="ignore"):
            weights = weights * np.fmin(positions.volatility_target / volatility, most)[:, None]
    if positions.max_position:
        weights = np.clip(weights, -positions.max_position, positions.max_position)
    return _within(weights, positions.max_gross) if positions.max_gross else weights


def _within(weights: Floats, limit: Floats | float) -> Floats:
    """Each row scaled down to a gross exposure of at most ``limit``."""
    gross = np.abs(weights).sum(axis=1)
    scaled: Floats = weights * np.divide(limit, gross, out=np.ones(len(gross)), where=gross > limit)[:, None]
    return scaled


@njit(cache=True, nogil=True)
def _sum_of_squares(stakes: Floats, returns: Floats, rows: Ints, window: int) -> Floats:
    """For each decision, the squared returns that its stakes would have made over the ``window`` bars up to it."""
    sums = np.zeros(len(rows))
    for decision, row in enumerate(rows):
        for t in range(max(row + 1 - window, 0), row + 1):
            gain = 0.0
            for ticker in range(stakes.shape[1]):
                gain += stakes[decision, ticker] * returns[t, ticker]
            sums[decision] += gain * gain
    return sums
