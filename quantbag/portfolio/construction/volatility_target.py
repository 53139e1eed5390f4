"""Scaling each decision's weights to a chosen volatility."""

import numpy as np

from quantbag import timing
from quantbag.jit import kernel
from quantbag.portfolio.risk import FEWEST_RETURNS, Risk
from quantbag.timing import Bools, Floats, Ints

VOLATILITY_WINDOW = 63
MAX_LEVERAGE = 2.0


def measurable(risk: Risk) -> Bools:
    """Decision x ticker: where a ticker has the returns that it takes to be held."""
    return _n_returns(risk) >= min(risk.window, FEWEST_RETURNS)


def scaled_to(
    target: float, weights: Floats, risk: Risk, max_leverage: float, scales: Floats | None = None
) -> Floats:
    """Scale each row of weights to the annual volatility ``target``.

    A row's volatility is judged by what its weights would have made over the window.
    ``max_leverage`` counts each weight as it was before it was multiplied by its ``scales``.
    """
    close = risk.prices.close
    rows = risk.rows
    weights = np.where(measurable(risk), weights, 0.0)
    # Dividing by each ticker's own count keeps the bars before it listed from passing as calm ones.
    stakes = weights / np.sqrt(np.maximum(_n_returns(risk), 1))
    if risk.forecast is not None:
        stakes = stakes * risk.volatility / risk.trailing
    returns = np.nan_to_num(close.ffill().pct_change(fill_method=None).to_numpy())
    variance = _sum_of_squares(
        np.ascontiguousarray(stakes), np.ascontiguousarray(returns), rows, risk.window
    )
    volatility = np.sqrt(variance * timing.bars_per_year_so_far(close.index)[rows])
    sizes = np.abs(weights) if scales is None else np.abs(weights) / np.where(scales, scales, 1)
    largest_scale = max_leverage / np.maximum(sizes.sum(axis=1), 1)
    with np.errstate(divide="ignore"):
        scale = np.fmin(target / volatility, largest_scale)
    return np.asarray(weights * scale[:, None])


def _n_returns(risk: Risk) -> Ints:
    """The bars since each ticker's first, holidays included, up to the window."""
    listed = np.logical_or.accumulate(risk.prices.close.notna().to_numpy())
    return np.asarray(np.clip(listed.cumsum(axis=0)[risk.rows] - 1, 0, risk.window))


@kernel
def _sum_of_squares(stakes: Floats, returns: Floats, rows: Ints, window: int) -> Floats:
    """Sum the squared returns that each decision's stakes would have made over its window."""
    sums = np.zeros(len(rows))
    for decision, row in enumerate(rows):
        for t in range(max(row + 1 - window, 0), row + 1):
            gain = 0.0
            for ticker in range(stakes.shape[1]):
                gain += stakes[decision, ticker] * returns[t, ticker]
            sums[decision] += gain * gain
    return sums
